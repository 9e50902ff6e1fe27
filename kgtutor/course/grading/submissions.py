"""From files to submissions: each notebook's code, and the files that go with it."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile
from os.path import normpath
from pathlib import Path, PurePosixPath

from kgtutor.course.grading.files import MB, File, Refused, files_in, on_disk, walk
from kgtutor.course.grading.owners import Owner, identify
from kgtutor.errors import KgtutorError

NOTEBOOK = re.compile(r"(?i)\.ipynb(\.txt|\.json)?$")  # a browser may add the second ending
RESUBMITTED = re.compile(r"-(\d+)(\.\w+)$")  # Canvas calls a second helper.py helper-1.py
LARGEST_CODE = 2 * MB
MOST_FILES, MOST_BYTES = 200, 200 * MB  # beside one notebook
PROSE = ("markdown", "raw")  # a cell whose type is damaged may still hold an answer


@dataclass
class Submission:
    path: PurePosixPath
    student: str = ""
    student_id: str = ""
    late: bool = False
    cells: list[str] = field(default_factory=list)  # the code, without any output
    beside: dict[str, File] = field(default_factory=dict)  # modules and data, by relative path
    status: str = "graded"
    notes: list[str] = field(default_factory=list)

    def read_files(self) -> tuple[dict[str, bytes], list[str]]:
        """Modules first, then the nearest and smallest. And a note on any that are left out."""
        contents: dict[str, bytes] = {}
        room, left_out = MOST_BYTES, []
        for name, file in sorted(
            self.beside.items(), key=lambda x: (x[1].suffix != ".py", x[0].count("/"), x[1].size)
        ):
            try:
                if file.size > room or len(contents) == MOST_FILES:
                    raise Refused
                contents[name], room = file.read(), room - file.size
            except Exception:
                left_out.append(name)
        note = f"Left out, as too much or unreadable: {some(left_out)}."
        return contents, [note] if left_out else []


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def collect(paths: Sequence[Path]) -> list[Submission]:
    """Every notebook once, and a placeholder for each student who handed in something else."""
    files = list(listed(paths))
    exports = {on_disk(path).path for path in paths}
    found: dict[object, Submission] = {}
    uploads: dict[str, list[tuple[Owner, PurePosixPath, File]]] = defaultdict(list)
    # Outside an export, a file called run_1_100_loss.csv is not the work of a student called run.
    has_ids = any(identify(file.path, exports)[0].id for file, is_work in files if is_work)
    for file, is_work in files:
        owner, own_path = identify(file.path, exports) if has_ids else (Owner(), file.path)
        uploads[owner.id].append((owner, own_path, file))
        if is_work:
            read_into(each := Submission(file.path, owner.name, owner.id, owner.late), file)
            # A zip can hold two files of one name, and one file can be asked for twice.
            found.setdefault((normpath(Path(file.path).absolute()), *each.cells), each)
    if not found:
        raise KgtutorError(f"There is no notebook (.ipynb) in {', '.join(map(str, paths))}.")
    counts = Counter(each.student_id for each in found.values())
    for each in found.values():
        # What the instructor adds to an unpacked export is for everyone.
        unpacked = each.student_id and Path(each.path).is_file()
        common = [x[1:] for x in uploads[""] if unpacked and x[1].parent == each.path.parent]
        each.beside = beside(each, [*common, *(x[1:] for x in uploads[each.student_id])])
        if each.student_id and counts[each.student_id] > 1:
            each.notes.append(f"One of {counts[each.student_id]} notebooks from this student.")
    name_by_path([each for each in found.values() if not each.student])
    without = [each for key, each in uploads.items() if key and key not in counts]
    return [*found.values(), *map(placeholder, without)]


def listed(paths: Sequence[Path]) -> Iterator[tuple[File, bool]]:
    """Each file, and whether it is to be graded."""
    for path in paths:
        if not path.exists():
            raise KgtutorError(f"There is no file or folder {path}.")
        if path.is_file() and path.suffix.lower() != ".zip":
            yield on_disk(path), True
            owner = identify(on_disk(path).path)[0].id
            around = map(on_disk, islice(walk(path.parent), 10 * MOST_FILES))
            yield from (
                (x, False) for x in around if not owner or identify(x.path)[0].id in (owner, "")
            )
        else:
            for file in files_in(path):
                damaged = file.suffix == ".zip" and isinstance(file.source, Exception)
                yield file, damaged or bool(NOTEBOOK.search(file.path.name))


def beside(notebook: Submission, files: list[tuple[PurePosixPath, File]]) -> dict[str, File]:
    """The files in and under the notebook's folder, except those that are another student's."""
    home = notebook.path.parent
    near = {x.relative_to(home): file for x, file in files if x.is_relative_to(home)}
    # With no ids to go by, `bob.ipynb` claims `bob_data.csv`, `bob/` and any folder that it is in.
    work = [x for x in near if NOTEBOOK.search(x.name)]
    others = [x for x in work if not notebook.student_id and near[x].path != notebook.path]
    claimed = {x.parts[0].partition(".")[0] for x in others}
    mine = notebook.path.name.partition(".")[0]

    def is_anothers(path: PurePosixPath) -> bool:
        top = path.parts[0]
        starts = {top, *(top[: gap.start()] for gap in re.finditer(r"[\W_]", top))}
        return max(starts & {mine, *claimed}, key=len, default=mine) != mine

    kept = {str(x): file for x, file in near.items() if x not in work and not is_anothers(x)}
    copies = filter(None, map(RESUBMITTED.search, kept if notebook.student_id else ()))
    for copy in sorted(copies, key=lambda match: -int(match[1])):  # the latest takes the name
        kept.setdefault(RESUBMITTED.sub(r"\2", copy.string), kept[copy.string])
    return kept


def placeholder(files: list[tuple[Owner, PurePosixPath, File]]) -> Submission:
    (owner, _, file), names = files[0], [path.name for _, path, _ in files]
    note = f"No .ipynb file was handed in, only {some(names)}."
    return Submission(
        file.path, owner.name, owner.id, owner.late, status="no notebook", notes=[note]
    )


def name_by_path(submissions: list[Submission]) -> None:
    """Name each by what sets its path apart: ada.ipynb and ada/07_dura.ipynb are both ada's."""
    levels = zip(*(each.path.parent.parts for each in submissions), strict=False)
    shared = len([*takewhile(lambda names: len(set(names)) == 1, levels)])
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
