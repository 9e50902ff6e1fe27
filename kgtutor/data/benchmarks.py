"""The published benchmarks, by name."""

import json
import tarfile
import tomllib
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from kgtutor.data.download import RemoteFile
from kgtutor.data.embedded import read_tsv
from kgtutor.data.graph import COLUMNS, KnowledgeGraph
from kgtutor.data.inductive import with_relations


@cache
def benchmarks() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def load_benchmark(name: str) -> KnowledgeGraph:
    entry = benchmarks()[name]
    files = {role: RemoteFile(*source).read() for role, source in entry["files"].items()}
    entity_labels, relation_labels = (
        files.pop(f"{of}_labels", b"") for of in ("entity", "relation")
    )
    if "archive" in files:
        files = unpack(files["archive"])

    tables = {}
    for split, content in files.items():
        rows = read_tsv(BytesIO(content), [*COLUMNS, "label"])
        false = rows["label"] == "-1"
        tables[split] = rows.loc[~false, COLUMNS]
        if false.any():
            tables[f"{split}_false"] = rows.loc[false, COLUMNS]
    dropped = drop_unusable(tables)

    def build(name: str, tables: dict[str, pd.DataFrame]) -> KnowledgeGraph:
        graph = KnowledgeGraph.from_names(name, **tables)
        labels = entity_labels and read_entity_labels(entity_labels, entry.get("glosses", False))
        return graph.replace(entities=graph.entities.relabelled(labels)) if labels else graph

    # GraIL's second graph. As in RED-GNN and ULTRA, both of its held-out files are the test.
    new = [tables.pop(role) for role in ("new_train", "new_valid", "new_test") if role in tables]
    graph = build(name, tables).replace(side=entry.get("side", "both"), dropped=dropped)
    if new:
        other = build(f"{name}'s new graph", {"train": new[0], "test": pd.concat(new[1:])})
        graph = graph.replace(test_graph=with_relations(other, graph.relations))
    if relation_labels:
        labels = {key: about["label"] for key, about in json.loads(relation_labels).items()}
        graph = graph.replace(relations=graph.relations.relabelled(labels))
    return graph


def unpack(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=BytesIO(archive)) as tar:
        members = {Path(member.name).stem: tar.extractfile(member) for member in tar.getmembers()}
        return {split: member.read() for split, member in sorted(members.items()) if member}


def drop_unusable(tables: dict[str, pd.DataFrame]) -> dict[str, int]:
    """Drop repeated facts and, as the inductive protocol does, relations that training lacks."""
    repeats = unknown = 0
    for split in {"train", "auxiliary"} & tables.keys():
        repeated = tables[split].duplicated()
        tables[split], repeats = tables[split][~repeated], repeats + int(repeated.sum())
    if "auxiliary" in tables:
        relations = tables["train"]["relation"].unique()
        for split, rows in tables.items():
            usable = rows["relation"].isin(relations)
            tables[split], unknown = rows[usable], unknown + int((~usable).sum())
    counts = {"duplicates": repeats, "relation not in training": unknown}
    return {reason: count for reason, count in counts.items() if count}


def read_entity_labels(content: bytes, glosses: bool) -> dict[str, str]:
    if content.startswith(b"PK"):  # CoDEx-S's names come in a zip
        with ZipFile(BytesIO(content)).open("codex-s/entity_text.tsv") as member:
            rows = pd.read_csv(member, sep="\t", dtype=object, na_filter=False)
    else:
        rows = read_tsv(BytesIO(content), ["qid", "name"])
    names = rows["name"].str.partition(",")[0] if glosses else rows["name"]  # "lemma, gloss"
    return {key: name for key, name in zip(rows["qid"], names, strict=True) if name}
