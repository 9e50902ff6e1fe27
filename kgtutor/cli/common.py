"""Options and ways of printing that several commands share."""

import json
import re
import shlex
import sys
from ast import literal_eval
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import kgtutor
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically

if TYPE_CHECKING:
    from kgtutor.data.tables import Table

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A saved run's folder.")]
Device = Annotated[str | None, Option(help="cpu or cuda; by default cuda if there is one.")]
OwnModel = Annotated[
    str | None, Option("--model", metavar="MODULE:CLASS", help="The run's model, if it is yours.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting, or KEY=MODULE:NAME for your own code."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Csv = Annotated[Path | None, Option("--csv", metavar="FILE", help="Write CSV; - prints it.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")]
Top = Annotated[int, Option(metavar="K", help="How many answers.")]
Columns = Annotated[
    str | None,
    Option(
        help="The head, relation, tail and any label columns, by heading (drug,effect,disease) "
        "or number (1,3,2); or each column's role in turn (skip,head,tail,relation). "
        "One heading alone names the entities of a table with a column for each relation."
    ),
]
Encoding = Annotated[str | None, Option(help="Such as utf-8, gbk or cp1252; guessed by default.")]
Sheet = Annotated[str | None, Option(help="Which sheet of a workbook to read.")]
ADVICE = r"""\b(columns|encoding|sheet)=((['"])(?:\\[\\'"nt]|[^\\\n])*?\3)"""
BARE_WORD = r"[\w,.:/-]+"  # needs no quotes, in any shell


def with_options(message: str) -> str:
    """The reader's advice as it is typed in a shell: columns='a,b,c' becomes --columns a,b,c."""

    def typed(found: re.Match[str]) -> str:
        value = literal_eval(found[2])
        return f"--{found[1]} {value if re.fullmatch(BARE_WORD, value) else shlex.quote(value)}"

    return re.sub(ADVICE, typed, message)


def say(remark: Any) -> None:
    """Print to stderr, so that stdout holds the result alone."""
    if remark:
        print(remark, file=sys.stderr)


def report(as_json: bool, data: Any, text: Any) -> None:
    print(json.dumps(data, indent=1) if as_json else text)


def settings_from(changes: list[str] | None, epochs: int | None = None) -> dict[str, Any]:
    settings: dict[str, Any] = {} if epochs is None else {"epochs": epochs}
    takers = kgtutor.train, kgtutor.compare, kgtutor.load_run
    for change in changes or []:
        key, equals, value = (part.strip() for part in change.partition("="))
        if not equals:
            raise KgtutorError(f"--set needs KEY=VALUE, such as dim=128, not {change!r}.")
        if any(key in signature(each).parameters for each in takers):
            raise KgtutorError(f"{key!r} is not one of the model's settings; see --help.")
        settings[key] = value
    return settings


def open_run(
    folder: Path, model: str | None, changes: list[str] | None, device: str | None
) -> "kgtutor.Run":
    return kgtutor.load_run(folder, model, device, **settings_from(changes))


def require_writable(path: Path | None, overwrite: bool) -> None:
    if path and path.is_dir():
        raise KgtutorError(f"{path} is a folder; give a file's name.")
    if path and path.exists() and not overwrite:
        raise KgtutorError(f"{path} exists; choose another name, or add --overwrite.")


def require_figure(path: Path | None, overwrite: bool) -> None:
    require_writable(path, overwrite)
    if path and path.suffix not in (".pdf", ".png", ".svg"):
        raise KgtutorError(f"{path} is for a figure, so it must end in .pdf, .png or .svg.")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)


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
        require_writable(self.csv, self.overwrite)

    @property
    def is_text(self) -> bool:
        return not self.as_json and self.csv is None

    def show(self, table: "Table", json_columns: list[str] | None = None) -> None:
        caveat = table.attrs.get("caveat")
        if self.is_text:
            text = table.to_string(index=False) if len(table) else "Nothing to list."
            return print("\n".join(filter(None, [text, caveat])))
        if self.csv is None:
            rows = table[json_columns or table.columns].astype(object)
            report(True, rows.where(rows.notna(), None).to_dict("records"), None)  # JSON has no NaN
        elif str(self.csv) == "-":
            sys.stdout.buffer.write(table.to_csv(index=False).encode())
        else:
            write_atomically(self.csv, table.to_csv(index=False).encode("utf-8-sig"))
            say(f"Wrote {len(table):,} rows to {self.csv}.")
        say(caveat)
