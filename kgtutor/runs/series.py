"""What the runs of a comparison or a recipe have in common: settings, a folder and caveats."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kgtutor.data import KnowledgeGraph
from kgtutor.errors import KgtutorError
from kgtutor.models import Model
from kgtutor.models.presets import checked_settings, preset, resolve_settings
from kgtutor.models.settings import flatten
from kgtutor.runs.storage import digest


class Entry(NamedTuple):
    label: str
    model: str | type[Model]
    settings: dict[str, Any]  # flattened, the shared ones included
    own: Collection[str]  # those that it shares only with the entries of its label


def used_by(entry: Entry, graph: KnowledgeGraph) -> set[str]:
    def spellings(names: Collection[str]) -> set[str]:
        return {*names, *(name.rpartition(".")[2] for name in names)} & entry.settings.keys()

    kind = preset(entry.model)[0]
    known = {name: entry.settings[name] for name in spellings(flatten(kind.Settings()))}
    settings = resolve_settings(entry.model, graph, known)
    return spellings(flatten(settings).keys() - kind.unused(settings).keys())


def left_out(entries: Sequence[Entry], graph: KnowledgeGraph) -> list[set[str]]:
    """For each entry, the settings that are there for others. One that none uses is refused."""
    graph = graph.for_training()
    used, found = [used_by(entry, graph) for entry in entries], []
    for entry, its_own in zip(entries, used, strict=True):
        for_others = {
            name
            for other, names in zip(entries, used, strict=True)
            for name in names - its_own
            if other.label == entry.label or name not in entry.own
        }
        kept = {name: x for name, x in entry.settings.items() if name not in for_others}
        try:
            checked_settings(entry.model, graph, kept)
        except KgtutorError as error:
            raise KgtutorError(f"{entry.label}: {error}") from None
        found.append(for_others)
    return found


def run_folder(parent: Path, name: str, seed: int, identity: Any) -> Path:
    """Named after what makes the run, so that changed settings never meet an earlier result."""
    mark = digest(json.dumps(identity, sort_keys=True, default=str).encode())[:8]
    safe = re.sub(r"[^\w-]+", "_", name)[:40]
    return parent / f"{safe}-seed{seed}-{mark}"


def joint_caveat(caveats: Mapping[str, Sequence[str | None]]) -> str | None:
    """One warning for each result that has any, given those of its seeds."""
    texts = []
    for label, seeds in caveats.items():
        if marked := list(filter(None, seeds)):
            share = f" ({len(marked)} of {len(seeds)} seeds)" * (len(marked) < len(seeds))
            texts.append(f"{label}{share}: {max(marked, key=len)}")
    return " ".join(texts) or None
