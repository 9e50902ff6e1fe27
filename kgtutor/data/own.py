"""A user's own graph: one table to split, or a folder of splits to check."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from kgtutor.data.graph import KnowledgeGraph
from kgtutor.data.names import Names
from kgtutor.data.reading import Reading, lookalikes, read_triples
from kgtutor.data.splits import distinct, shares_a_pair, split, triple_keys
from kgtutor.errors import KgtutorError

SPLIT_WORDS = {
    "train": {"train", "training"},
    "valid": {"valid", "validation", "val", "dev"},
    "test": {"test", "testing"},
}


def load_table(source: Any, **options: Any) -> KnowledgeGraph:
    name = Path(source).name if isinstance(source, str | PathLike) else "graph"
    reading = read_triples(source, **options)
    return split(assemble(name, {"train": reading}, reading.notes))


def load_folder(folder: Path, **options: Any) -> KnowledgeGraph:
    """The splits stay as supplied, except that no fact is in two of them."""
    files = split_files(folder)
    readings = {
        part: read_triples(path, check_order=part == "train", **options)
        for part, path in files.items()
    }
    said = [(files[part].name, note) for part, each in readings.items() for note in each.notes]
    notes = [
        f"{', '.join(file for file, each in said if each == note)}: {note}"
        for note in dict.fromkeys(note for _, note in said)
    ]
    graph = assemble(folder.resolve().name, readings, notes)
    if len(files) == 1:
        return split(graph)
    for part, path in files.items():
        if torch.isin(getattr(graph, part)[:, 1], graph.train[:, 1]).float().mean() < 0.5:
            raise KgtutorError(
                f"Most relations in {path} are not in {files['train'].name}; "
                "give both files the same order of columns, or a header."
            )
    return audited(without_overlap(graph))


def split_files(folder: Path) -> dict[str, Path]:
    """Files such as train.txt, Dev.csv or films_test.tsv."""
    paths = sorted(p for p in folder.iterdir() if p.is_file() and p.name[0] not in ".~")
    files = {}
    for part, words in SPLIT_WORDS.items():
        found = [path for path in paths if path.stem.lower() in words] or [
            path for path in paths if words & set(re.findall("[a-z]+", path.stem.lower()))
        ]
        if len(found) > 1:
            names = ", ".join(path.name for path in found)
            raise KgtutorError(f"{folder} has several {part} files ({names}); keep one there.")
        if found:
            files[part] = found[0]
    if "train" not in files:
        raise KgtutorError(
            f"{folder} has no train file; give one file of triples, or a folder with files "
            "named train, valid and test, such as train.tsv."
        )
    return files


def assemble(name: str, readings: dict[str, Reading], notes: list[str]) -> KnowledgeGraph:
    """Number the true rows. A row labelled false anywhere is a fact nowhere."""
    rows = pd.concat({part: each.rows for part, each in readings.items()})
    facts = Reading(rows, Counter(), []).facts
    tables = {part: facts[facts.index.isin([part], level=0)] for part in readings}
    if not len(tables["train"]):
        raise KgtutorError(f"Every training row of {name} is labelled false; none can be learned.")
    graph = KnowledgeGraph.from_names(name, **tables)
    splits = {part: distinct(getattr(graph, part), graph.num_entities) for part in readings}
    dropped = sum((each.dropped for each in readings.values()), Counter[str]())
    dropped["duplicates"] = len(facts) - sum(map(len, splits.values()))
    dropped["labelled false"] = int((~rows["true"]).sum())
    dropped["labelled true, but false in another row"] = int(rows["true"].sum()) - len(facts)

    for part in sorted(readings.keys() - {"train"}):
        false = readings[part].rows.query("not true")
        known = false[["head", "tail"]].isin(graph.entities).all(axis=1)
        false = graph.ids(false[known & false["relation"].isin(graph.relations)])
        splits[f"{part}_false"] = distinct(false, graph.num_entities)
    notes = [*notes, *lookalikes(graph.entities, "Entities")]
    notes += lookalikes(graph.relations, "Relations")
    names = {kind: with_short_names(getattr(graph, kind)) for kind in ("entities", "relations")}
    return graph.replace(**splits, **names, dropped=dict(+dropped), notes=tuple(notes))


def with_short_names(names: Names) -> Names:
    """Let "Paris" find http://example.org/Paris, where it could mean nothing else."""
    if not any("://" in name for name in names):
        return names
    short = [re.split("[/#]", name)[-1] if "://" in name else name for name in names]
    uses = Counter(short)
    pairs = zip(short, names, strict=True)
    return Names(names, [key if key and uses[key] == 1 else name for key, name in pairs])


def without_overlap(graph: KnowledgeGraph) -> KnowledgeGraph:
    """A fact stays in the first split that has it, so that no score is earned by memory."""
    dropped, earlier, splits = Counter(graph.dropped), graph.train, {}
    for part, sources in (("valid", "train"), ("test", "train or valid")):
        triples = getattr(graph, part)
        again = torch.isin(*(triple_keys(each, graph.num_entities) for each in (triples, earlier)))
        dropped[f"{part} triples that overlap with {sources}"] = int(again.sum())
        splits[part], earlier = triples[~again], torch.cat([earlier, triples])
    return graph.replace(**splits, dropped=dict(+dropped))


def audited(graph: KnowledgeGraph) -> KnowledgeGraph:
    held_out = torch.cat([graph.valid, graph.test])
    mirrored = int(shares_a_pair(graph.train, held_out, graph.num_entities).sum())
    untrained = int((graph.degrees[held_out[:, ::2]] == 0).any(1).sum())
    notes = ["Kept the supplied splits."]
    if mirrored:
        notes.append(
            f"Held-out triples whose two entities are also joined in training: {mirrored:,} of "
            f"{len(held_out):,}. They may be easy; join the files into one to split by pair."
        )
    if untrained:
        notes.append(
            f"Held-out triples with an entity that training lacks: {untrained:,}. "
            "They are kept, and a model can only guess at them."
        )
    if not len(graph.valid):
        notes.append("With no validation triples, training keeps its last epoch.")
    if not len(graph.test):
        notes.append("No test triples are left to evaluate on.")
    return graph.replace(notes=(*graph.notes, *notes))
