"""A run's folder, format version 2.

`run.json` describes the run and names its parts, which are safetensors files called after their
content. Parts are written first, and `run.json` is replaced last, in one step. So at every moment
the folder holds a whole run: the earlier one or the new one. Writers take a lock; readers do not.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from types import EllipsisType as Absent
from typing import Any

import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from kgtutor import __version__
from kgtutor.data import KnowledgeGraph, Names
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically
from kgtutor.runs.migration import from_version_1, settings_from_version_1

FORMAT = "kgtutor run"
FORMAT_VERSION = 2
MANIFEST = "run.json"
LOCK = ".lock"
PART_NAME = re.compile(r"[a-z_]+-[0-9a-f]{16}\.(safetensors|json)")
LEFTOVER = re.compile(rf"{PART_NAME.pattern}|\.({PART_NAME.pattern}|run\.json)\.\w+\.partial")
VOCABULARIES = ("entities", "relations", "attribute_types", "attribute_values")
GRAPH_DETAILS = ("name", "kinds", "num_unseen", "side", "notes", "dropped")
SHAPE = {  # of the manifest: a type, the choices, or what a list or a dictionary holds
    "files": dict,
    "status": ("finished", "interrupted", "running"),
    "model": str,
    "seed": range(2**63),
    "caveat": str | None,
    "doubt": str | None | Absent,
    "settings": dict,
    "position": {
        **dict.fromkeys(["stage", "epoch", "stale"], range(2**63)),
        "best_epoch": int | None,
        "best_score": float | int | None,
    },
    "history": [
        {
            "stage": str,
            "epoch": int,
            "seconds": float | int,
            **dict.fromkeys(["valid_mrr", "valid_accuracy"], float | int | Absent),
        }
    ],
}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return safetensors.torch.save(plain)


def pack_graph(graph: KnowledgeGraph, prefix: str = "") -> dict[str, bytes]:
    described: dict[str, Any] = {name: getattr(graph, name) for name in GRAPH_DETAILS}
    for name in VOCABULARIES:
        described[name] = {"names": getattr(graph, name), "keys": getattr(graph, name).keys}
    triples = {name: rows.to(torch.int32) for name, rows in graph.splits().items()}
    return {
        f"{prefix}names.json": json.dumps(described).encode(),
        f"{prefix}triples.safetensors": pack(triples),
    } | (pack_graph(graph.test_graph, f"{prefix}test_") if graph.test_graph else {})


def refuse_to_clobber(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise KgtutorError(f"{folder} is a file; a run is saved as a folder.")
    names = {each.name for each in folder.glob("*")} - {LOCK}
    if MANIFEST not in names:
        if not all(map(LEFTOVER.fullmatch, names)):
            raise KgtutorError(f"{folder} holds other files; save the run in a new or empty one.")
    elif not overwrite:
        raise KgtutorError(
            f"{folder} already holds a run. Choose another folder, or ask to resume "
            "(--resume, resume=True) or to overwrite it (--overwrite, overwrite=True)."
        )
    else:
        try:
            read_manifest(folder)  # someone else's run.json is never replaced
        except DamagedRun:
            if not any(map(PART_NAME.fullmatch, names)):
                raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock however the process ends."""
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True))
            TemporaryFile(dir=folder).close()  # fail now, not after an epoch
        except Timeout:
            raise KgtutorError(f"Another training is using {folder}; choose another.") from None
        except OSError as error:
            raise KgtutorError(f"Cannot write in {folder}: {error.strerror}.") from error
        yield


def write_run(folder: Path, description: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
    with locked(folder):
        files = {}
        for part, content in parts.items():
            role, suffix = part.split(".")
            path = folder / f"{role}-{digest(content)}.{suffix}"
            if not (path.exists() and path.read_bytes() == content):
                write_atomically(path, content)
            files[role] = path.name
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kgtutor": __version__}
        manifest = json.dumps({**header, "files": files, **description}, indent=1)
        write_atomically(folder / MANIFEST, manifest.encode())
        for path in folder.iterdir():
            if LEFTOVER.fullmatch(path.name) and path.name not in files.values():
                path.unlink()


class DamagedRun(KgtutorError):
    pass


def damaged(folder: Path, reason: str) -> DamagedRun:
    return DamagedRun(f"The run in {folder} is damaged: {reason}.")


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise KgtutorError(f"{folder} is not a saved run: there is no {MANIFEST} in it.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except ValueError as error:
        raise damaged(folder, f"{MANIFEST} is cut short or is not JSON ({error})") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise KgtutorError(f"{folder} is not a kgtutor run: another program wrote {MANIFEST}.")
    if (version := manifest.get("format_version")) not in (1, FORMAT_VERSION):
        raise KgtutorError(f"{folder} has format version {version}; upgrade kgtutor to open it.")
    return manifest


def fits(value: Any, shape: Any) -> bool:
    match shape:
        case dict():
            return type(value) is dict and all(fits(value.get(k, ...), shape[k]) for k in shape)
        case list():
            return type(value) is list and all(fits(each, shape[0]) for each in value)
        case range():
            return type(value) is int and value in shape
        case tuple():
            return value in shape
    return isinstance(value, shape)


class StoredRun:
    """A run as it was at one moment. Each part is checked against its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        while True:
            self.manifest = read_manifest(folder)
            for key, shape in SHAPE.items():
                if not fits(self.manifest.get(key, ...), shape):
                    raise damaged(folder, f"{key!r} in {MANIFEST} is missing or was changed")
            if self["format_version"] == 1:
                self.manifest["settings"] = settings_from_version_1(self["settings"])
            try:
                self.parts = {role: self.checked(role) for role in self["files"]}
                return
            except FileNotFoundError as error:
                # Training may have saved again meanwhile, and deleted the earlier parts.
                if read_manifest(folder)["files"] == self["files"]:
                    raise damaged(folder, f"{Path(error.filename).name} is missing") from None

    def __getitem__(self, key: str) -> Any:
        return self.manifest.get(key)

    def checked(self, role: str) -> bytes:
        name = str(self["files"][role])
        if not (PART_NAME.fullmatch(name) and name.startswith(f"{role}-")):
            raise damaged(self.folder, f"{name} cannot be its {role}")
        content = (self.folder / name).read_bytes()
        if digest(content) not in name:
            raise damaged(self.folder, f"{name} is cut short or was changed")
        return content

    def read(self, role: str) -> bytes:
        if role not in self.parts:
            raise damaged(self.folder, f"{MANIFEST} names no file of {role}")
        return self.parts[role]

    def tensors(self, role: str) -> dict[str, Tensor]:
        tensors = safetensors.torch.load(self.read(role))
        return from_version_1(self["model"], tensors) if self["format_version"] == 1 else tensors

    def keep_copy(self) -> None:
        """Copy the run into a folder inside its own, before further training replaces it."""
        manifest = (self.folder / MANIFEST).read_bytes()
        copy = self.folder / f"after-{len(self['history'])}-epochs-{digest(manifest)[:8]}"
        for role, name in self["files"].items():
            write_atomically(copy / name, self.read(role))
        write_atomically(copy / MANIFEST, manifest)

    def graph(self, prefix: str = "") -> KnowledgeGraph:
        described = json.loads(self.read(f"{prefix}names"))
        names = {name: Names(**described.pop(name)) for name in VOCABULARIES}
        triples = {name: rows.long() for name, rows in self.tensors(f"{prefix}triples").items()}
        other = self.graph(f"{prefix}test_") if f"{prefix}test_names" in self["files"] else None
        return KnowledgeGraph(**described | names | triples, test_graph=other)
