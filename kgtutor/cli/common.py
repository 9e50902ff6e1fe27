"""Options and ways of printing that several commands share."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically

if TYPE_CHECKING:
    from kgtutor.data.tables import Table

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A saved run's folder.")]
Device = Annotated[str | None, Option(help="cpu or cuda; by default cuda if there is one.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[Path | None, Option("--csv", metavar="FILE", help="Write CSV; - prints it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")]
Top = Annotated[int, Option(metavar="K", help="How many answers.")]
Columns = Annotated[
    str | None,
    Option(
        help="The head, relation, tail and any label columns, by heading (drug,effect,disease) "
        "or number (1,3,2); or each column's role in turn (skip,head,tail,relation)."
    ),
]
Encoding = Annotated[str | None, Option(help="Such as utf-8, gbk or cp1252; guessed by default.")]
Sheet = Annotated[str | None, Option(help="Which sheet of a workbook to read.")]


def say(remark: Any) -> None:
    """Print to stderr, so that stdout holds the result alone."""
    if remark:
        print(remark, file=sys.stderr)


def report(as_json: bool, data: Any, text: Any) -> None:
    print(json.dumps(data, indent=1) if as_json else text)


@dataclass(frozen=True)
class Output:
    """Where a table goes. Made before the work, so that a mistake here costs no time."""

    as_json: bool
    csv: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        if self.csv is None:
            return
        if self.as_json:
            raise KgtutorError("Choose --json or --csv, not both.")
        if self.csv.name.startswith("--"):
            raise KgtutorError("--csv needs a file's name after it, or - to print the CSV.")
        if self.csv.is_dir():
            raise KgtutorError(f"{self.csv} is a folder; give a file's name.")
        if self.csv.exists() and not self.overwrite:
            raise KgtutorError(f"{self.csv} exists; choose another name, or add --overwrite.")

    @property
    def is_text(self) -> bool:
        return not self.as_json and self.csv is None

    def show(self, table: "Table", json_columns: list[str] | None = None) -> None:
        caveat = table.attrs.get("caveat")
        if self.is_text:
            text = table.to_string(index=False) if len(table) else "Nothing to list."
            return print("\n".join(filter(None, [text, caveat])))
        if self.csv is None:
            report(True, table[json_columns or table.columns].to_dict("records"), None)
        elif str(self.csv) == "-":
            sys.stdout.buffer.write(table.to_csv(index=False).encode())
        else:
            write_atomically(self.csv, table.to_csv(index=False).encode("utf-8-sig"))
            say(f"Wrote {len(table):,} rows to {self.csv}.")
        say(caveat)
