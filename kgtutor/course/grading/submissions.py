"""From files to submissions: whose each notebook is, and what code it holds."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import commonprefix, normpath
from pathlib import Path, PurePosixPath

from kgtutor.course.grading.files import MB, File, Refused, files_in, on_disk
from kgtutor.errors import KgtutorError

# "Ada Lovelace_1815_assignsubmission_file_", as a folder or in front of the file's name
MOODLE = re.compile(r"(?P<name>.*?)_(?P<id>\d+)_assignsubmission_[a-z]+_?")
# "lovelaceada_LATE_1815_90210_" in front of the file's name: the user's id, then the file's
CANVAS = re.compile(r"(?P<name>.*?)(?P<late>_LATE|_late)?_(?P<id>[1-9]\d*)_[1-9]\d{2,}_")
LARGEST_CODE = 2 * MB
PROSE = ("markdown", "raw")  # a cell whose type is damaged may still hold an answer


@dataclass
class Submission:
    path: PurePosixPath
    student: str = ""
    student_id: str = ""
    late: bool = False
    cells: list[str] = field(default_factory=list)  # the code, without any output
    modules: dict[str, bytes] = field(default_factory=dict)  # the student's own .py files
    status: str = "graded"
    notes: list[str] = field(default_factory=list)


def collect(paths: Sequence[Path]) -> list[Submission]:
    """Every notebook once, and a placeholder for each student who handed in something else."""
    found: dict[object, Submission] = {}
    others: dict[str, Submission] = {}
    modules: dict[object, dict[str, bytes]] = defaultdict(dict)
    given = {on_disk(path).path for path in paths}
    for file, named in listed(paths):
        each, name = identify(file.path, given)
        if file.suffix in (".ipynb", ".zip") or named:
            read_into(each, file)
            # A zip can hold two files of one name, and one file can be asked for twice.
            found.setdefault((normpath(Path(file.path).absolute()), *each.cells), each)
            continue
        if file.suffix == ".py" and name[:-3].isidentifier():
            with suppress(Exception):  # then importing it fails, and the feedback says so
                modules[file.path.parent, each.student_id][name] = file.read(LARGEST_CODE)
        if each.student_id:
            each.status, each.notes = "no notebook", ["No .ipynb file was handed in."]
            others.setdefault(each.student_id, each)
    counts = Counter(each.student_id for each in found.values())
    for each in found.values():
        each.modules = modules[each.path.parent, each.student_id]
        if each.student_id and counts[each.student_id] > 1:
            each.notes.append(f"One of {counts[each.student_id]} notebooks from this student.")
    if not found:
        raise KgtutorError(f"There is no notebook (.ipynb) in {', '.join(map(str, paths))}.")
    name_by_path([each for each in found.values() if not each.student])
    return [*found.values(), *(each for key, each in others.items() if key not in counts)]


def listed(paths: Sequence[Path]) -> Iterator[tuple[File, bool]]:
    """Each file, and whether it was asked for by name."""
    for path in paths:
        if not path.exists():
            raise KgtutorError(f"There is no file or folder {path}.")
    for path in paths:
        named = path.is_file() and path.suffix.lower() != ".zip"
        yield from ((file, named) for file in files_in(path))
        if named:
            owner = identify(on_disk(path).path)[0].student_id
            beside = map(on_disk, path.parent.glob("*.py"))
            yield from ((x, False) for x in beside if identify(x.path)[0].student_id == owner)


def identify(path: PurePosixPath, given: Collection[PurePosixPath] = ()) -> tuple[Submission, str]:
    """Whose file it is, if Moodle or Canvas named it, and the name that the student gave it."""
    zips = [each for each in reversed(path.parents) if each.suffix.lower() == ".zip"]
    uploads = [each.name for each in zips if each not in given] + [path.name]
    # Moodle first, and outermost first: a student's own file name may look like anything.
    matches = [*map(MOODLE.match, path.parts), *map(CANVAS.match, uploads)]
    if match := next(filter(None, matches), None):
        late = bool(match.groupdict().get("late"))
        owner = Submission(path, match["name"] or match["id"], match["id"], late)
        return owner, path.name.removeprefix(match[0])
    return Submission(path), path.name


def name_by_path(submissions: list[Submission]) -> None:
    """Name each by what sets its path apart: ada.ipynb and ada/07_dura.ipynb are both ada's."""
    shared = len(commonprefix([each.path.parent.parts for each in submissions]))
    stems = Counter(each.path.stem for each in submissions)
    for each in submissions:
        folders = [part.removesuffix(".zip") for part in each.path.parent.parts[shared:]]
        stem = each.path.stem
        generic = folders and (stems[stem] > 1 or re.match(r"\d\d_", stem))
        each.student = "/".join(folders if generic else [*folders, stem]).lstrip("/")


def read_into(submission: Submission, file: File) -> None:
    try:
        submission.cells = code_cells(file.read())
    except Refused as error:
        submission.status, submission.notes = "refused", [str(error)]
    except Exception as error:
        kind = "zip" if file.suffix == ".zip" else "Jupyter notebook"
        problem = f"This cannot be read as a {kind}: {str(error)[:200].rstrip('.')}."
        submission.status, submission.notes = "unreadable", [problem]


def code_cells(content: bytes) -> list[str]:
    if not content.strip():
        raise ValueError("it is empty")
    notebook = json.loads(content)  # which knows UTF-8 and UTF-16, with or without a BOM
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list):
        raise ValueError("it has no list of cells")
    code = [x for x in cells if isinstance(x, dict) and x.get("cell_type") not in PROSE]
    sources = ["".join(cell.get("source") or "") for cell in code]
    if sum(map(len, sources)) > LARGEST_CODE:
        raise Refused(f"It holds more than {LARGEST_CODE // MB} MB of code.")
    return [re.sub(r"\r\n?", "\n", source) for source in sources]
