"""Tables whose names stay text, in a notebook and in a spreadsheet."""

from html import escape
from typing import Any, Self

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Printed, a table keeps its names and reasons whole, however narrow the terminal.
IN_FULL = ("display.max_colwidth", None, "display.max_columns", 20, "display.width", 10_000)


def as_text(value: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula; a leading apostrophe stops them."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


class Table(pd.DataFrame):
    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def with_caveat(self, caveat: str | None) -> Self:
        """Show a warning under the table, and under any table made from it."""
        self.attrs["caveat"] = caveat
        return self

    def __repr__(self) -> str:
        with pd.option_context(*IN_FULL):
            return "\n".join(filter(None, [super().__repr__(), self.attrs.get("caveat")]))

    def _repr_html_(self) -> str:
        # Unlike pandas' own, it never cuts a name short, and leaves a missing number blank.
        is_long = len(self) > (pd.get_option("display.max_rows") or len(self))
        html = self.to_html(
            na_rep="",
            max_rows=pd.get_option("display.min_rows") if is_long else None,
            max_cols=pd.get_option("display.max_columns"),
            show_dimensions="truncate",
        )
        # Jupyter would typeset whatever lies between two dollar signs in one piece of text.
        html = html.replace("$", "<span>$</span>")
        caveat = self.attrs.get("caveat")
        warning = f"<p><b>{escape(caveat)}</b></p>" if caveat else ""
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}{warning}</div>'

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """As pandas, but safe to open in a spreadsheet: UTF-8 is marked, and formulas are text."""
        plain = pd.DataFrame(self).rename(index=as_text, columns=as_text)
        for column in plain.select_dtypes(exclude=["number", "bool"]):
            plain[column] = plain[column].map(as_text)
        if caveat := self.attrs.get("caveat"):
            plain["caveat"] = caveat
        return plain.to_csv(*arguments, **{"encoding": "utf-8-sig", **options})


class Report:
    """Shows itself as a rounded table of metrics, over a line that says how they were measured."""

    def _report(self) -> tuple[Table, str]:
        raise NotImplementedError

    def _rounded(self) -> tuple[Table, str]:
        table, method = self._report()
        return table.round(3).round({"mr": 1, "seconds": 1}), method

    def __repr__(self) -> str:
        table, method = self._rounded()
        text = "" if table.empty else table.to_string()
        return "\n".join(filter(None, [text, table.attrs.get("caveat"), method]))

    def _repr_html_(self) -> str:
        table, method = self._rounded()
        html = "" if table.empty else table._repr_html_()
        return f"{html}<p><small>{escape(method)}</small></p>"
