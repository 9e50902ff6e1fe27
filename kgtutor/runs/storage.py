"""A run's folder, format version 2.

`run.json` describes the run and names its parts, which are safetensors files called after their
content. Parts are written first, and `run.json` is replaced last, in one step. So at every moment
the folder holds a whole run: the earlier one or the new one.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from kgtutor import __version__
from kgtutor.data import KnowledgeGraph, Names
from kgtutor.errors import KgtutorError
from kgtutor.paths import write_atomically
from kgtutor.runs.migration import from_version_1

FORMAT = "kgtutor run"
FORMAT_VERSION = 2
MANIFEST = "run.json"
PART_NAME = re.compile(r"[a-z_]+-[0-9a-f]{16}\.(safetensors|json)")
LEFTOVER = re.compile(rf"{PART_NAME.pattern}|\.({PART_NAME.pattern}|run\.json)\.\w+\.partial")
VOCABULARIES = ("entities", "relations", "attribute_types", "attribute_values")
GRAPH_DETAILS = ("name", "kinds", "num_unseen", "side", "notes", "dropped")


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
    if (folder / MANIFEST).exists():
        if not overwrite:
            raise KgtutorError(
                f"{folder} already holds a run. Choose another folder, or ask to resume "
                "(--resume, resume=True) or to overwrite it (--overwrite, overwrite=True)."
            )
        StoredRun(folder)  # someone else's run.json is never replaced
    elif folder.exists() and not all(LEFTOVER.fullmatch(each.name) for each in folder.iterdir()):
        raise KgtutorError(f"{folder} holds other files; save the run in a new or empty folder.")


def write_run(folder: Path, description: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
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


class StoredRun:
    """A folder opened for reading. Each part is checked against its name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / MANIFEST).is_file():
            raise KgtutorError(f"{folder} is not a saved run: there is no {MANIFEST} in it.")
        try:
            self.manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        except ValueError as error:
            raise self.damaged(f"{MANIFEST} is cut short or is not JSON") from error
        if not isinstance(self.manifest, dict) or self.manifest.get("format") != FORMAT:
            raise KgtutorError(f"{folder} is not a kgtutor run: another program wrote {MANIFEST}.")
        self.version = self.manifest.get("format_version")
        if self.version not in (1, FORMAT_VERSION):
            raise KgtutorError(
                f"{folder} has format version {self.version}; upgrade kgtutor to open it."
            )

    def damaged(self, reason: str) -> KgtutorError:
        return KgtutorError(f"The run in {self.folder} is damaged: {reason}.")

    def __getitem__(self, key: str) -> Any:
        if key not in self.manifest:
            raise self.damaged(f"{MANIFEST} lacks {key!r}")
        return self.manifest[key]

    def read(self, role: str) -> bytes:
        name = self["files"].get(role, role)
        if not (PART_NAME.fullmatch(name) and (self.folder / name).is_file()):
            raise self.damaged(f"{name} is missing")
        content = (self.folder / name).read_bytes()
        if digest(content) not in name:
            raise self.damaged(f"{name} is cut short or was changed")
        return content

    def tensors(self, role: str) -> dict[str, Tensor]:
        tensors = safetensors.torch.load(self.read(role))
        return from_version_1(self["model"], tensors) if self.version == 1 else tensors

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
