"""`world`, the graph that ships with the package. `tools/build_world.py` writes its files."""

import csv
from pathlib import Path
from typing import IO

import pandas as pd
import torch

from kgtutor.data.graph import COLUMNS, KnowledgeGraph
from kgtutor.data.inductive import in_two_parts
from kgtutor.data.names import Names

FOLDER = Path(__file__).parent / "world"


def read_tsv(source: Path | IO[bytes], columns: list[str]) -> pd.DataFrame:
    """A file of known layout: UTF-8, tabs, no header and no quoting."""
    return pd.read_csv(
        source, sep="\t", names=columns, dtype=object, na_filter=False, quoting=csv.QUOTE_NONE
    )


def load_world() -> KnowledgeGraph:
    splits = {
        name: read_tsv(FOLDER / f"{name}.tsv", COLUMNS) for name in ("train", "valid", "test")
    }
    graph = KnowledgeGraph.from_names("world", **splits)
    kinds = read_tsv(FOLDER / "kinds.tsv", ["entity", "kind"]).set_index("entity")["kind"]
    attributes = read_tsv(FOLDER / "attributes.tsv", COLUMNS)
    type_ids, types = pd.factorize(attributes["relation"], sort=True)
    value_ids, values = pd.factorize(attributes["tail"], sort=True)
    owners = attributes["head"].map(graph.entities.ids).to_numpy()
    return graph.replace(
        attributes=torch.stack([torch.tensor(ids) for ids in (owners, type_ids, value_ids)], dim=1),
        attribute_types=Names(types),
        attribute_values=Names(values),
        kinds=tuple(kinds[list(graph.entities)]),
    )


def load_world_apart() -> KnowledgeGraph:
    """Train on Africa, Asia and Oceania. Test on Europe and the Americas, as a graph of its own."""
    world = load_world()
    facts = world.table(world.facts)
    continent = facts[facts["relation"] == "continent"].set_index("head")["tail"]
    abroad = continent.isin(["Europe", "Americas"])
    parts = ([*map(world.entity_id, abroad.index[abroad == is_new])] for is_new in (False, True))
    return in_two_parts(world, *map(torch.tensor, parts)).replace(name="world-apart")


BUILT_IN = {"world": load_world, "world-apart": load_world_apart}
