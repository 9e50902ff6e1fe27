"""A user's own graph: one table to split, or splits to check, in a folder or a dictionary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from kgtutor.data.formats import decode
from kgtutor.data.graph import COLUMNS, KnowledgeGraph
from kgtutor.data.names import Names
from kgtutor.data.reading import Reading, holds_ids, naming, read_triples
from kgtutor.data.splits import distinct, shares_a_pair, split, triple_keys
from kgtutor.errors import KgtutorError

SPLIT_WORDS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_WORDS |= dict.fromkeys(["valid", "validation", "val", "dev"], "valid")
TOOLS = {  # how a split's file ends: its columns, the files of names, and a line of these
    "2id.txt": ("head,tail,relation", "{}2id.txt", r"(?P<name>.+)[\t ](?P<id>\d+)"),  # OpenKE
    ".del": ("head,relation,tail", "{}_ids.del", r"(?P<id>\d+)\t(?P<name>.+)"),  # LibKGE
}


def load_table(source: Any, **options: Any) -> KnowledgeGraph:
    name = source.name if isinstance(source, Path) else "graph"
    return split(assemble(name, {"train": source}, options, holds_ids(source)))


def load_dictionary(splits: Mapping[str, Any], **options: Any) -> KnowledgeGraph:
    sources = {SPLIT_WORDS.get(str(key).lower(), ""): each for key, each in splits.items()}
    if "train" not in sources or "" in sources or len(sources) < len(splits):
        raise KgtutorError("A dictionary of splits has the keys train and perhaps valid and test.")
    return audited(assemble("graph", sources, options, all(map(holds_ids, sources.values()))))


def load_folder(folder: Path, **options: Any) -> KnowledgeGraph:
    marks = {end: [f"train{end}", TOOLS[end][1].format("entity")] for end in TOOLS}
    ending = next((end for end in TOOLS if all((folder / f).exists() for f in marks[end])), "")
    files = split_files(folder, ending)
    options |= {"columns": TOOLS[ending][0], "check_order": False} if ending else {}
    graph = assemble(folder.resolve().name, files, options, numbered=bool(ending))
    if ending:
        _, listing, line = TOOLS[ending]
        entities = listed(graph.entities, folder / listing.format("entity"), line, options)
        relations = listed(graph.relations, folder / listing.format("relation"), line, options)
        graph = graph.replace(entities=entities, relations=relations)
    return split(graph) if len(files) == 1 else audited(graph)


def listed(numbers: Names, path: Path, line: str, options: dict[str, Any]) -> Names:
    """The names that a file gives to these numbers."""
    with naming(path):
        text = decode(path.read_bytes(), options["encoding"])[0]
        names = {each["id"]: each["name"].strip() for each in re.finditer(f"(?m)^{line} *$", text)}
        if missing := set(numbers) - set(names):
            raise KgtutorError(f"it has no name for {min(missing)}, which the triples use.")
    return numbers.relabelled(names)


def split_files(folder: Path, ending: str) -> dict[str, Path]:
    """Files such as train.txt, Dev.csv or films_test.tsv."""
    paths = sorted(path for path in folder.glob(f"[!.~]*{ending}") if path.is_file())
    words = {path: re.findall("[a-z]+", path.name.lower()) for path in paths}
    files = {}
    for part in ("train", "valid", "test"):
        near = [path for path in paths if part in map(SPLIT_WORDS.get, words[path])]
        found = [p for p in near if re.split(r"\.|2id", p.name.lower())[0] in SPLIT_WORDS] or near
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


def assemble(name: str, sources: dict[str, Any], options: Any, numbered: bool) -> KnowledgeGraph:
    """Read each split, and give ids to its true rows. A row labelled false is a fact nowhere."""
    readings = {"train": read_triples(sources["train"], **options)}
    for part in [part for part in ("valid", "test") if part in sources]:
        # These may be too small to show their order, so they are checked against train instead.
        readings[part] = read_triples(sources[part], **options | {"check_order": False})
        if readings[part].rows["relation"].isin(readings["train"].rows["relation"]).mean() < 0.5:
            raise KgtutorError(
                f"Most relations of {name}'s {part} split are not in train; "
                "give both the same order of columns, or a header."
            )
    rows = pd.concat({part: each.rows for part, each in readings.items()})
    facts = Reading(rows, Counter(), []).facts
    if not facts.index.isin(["train"], level=0).any():
        raise KgtutorError(f"Every training row of {name} is labelled false; none can be learned.")
    # Another tool's numbers, from 0 and without a gap, stay the ids.
    order = (lambda number: (len(number), number)) if numbered else None
    entities = sorted({*facts["head"].unique(), *facts["tail"].unique()}, key=order)
    relations = sorted(facts["relation"].unique(), key=order)

    def ids(table: pd.DataFrame, part: str) -> torch.Tensor:
        table = table[table.index.isin([part], level=0)]
        columns = zip([entities, relations, entities], COLUMNS, strict=True)
        found = np.stack([pd.Index(names).get_indexer(table[role]) for names, role in columns], 1)
        return distinct(torch.from_numpy(found[(found >= 0).all(1)]).long(), len(entities))

    splits: dict[str, Any] = {part: ids(facts, part) for part in readings}
    dropped = sum((each.dropped for each in readings.values()), Counter[str]())
    dropped["duplicates"] = len(facts) - sum(map(len, splits.values()))
    dropped["labelled false"] = int((~rows["true"]).sum())
    dropped["labelled true, but false in another row"] = int(rows["true"].sum()) - len(facts)
    splits |= {f"{part}_false": ids(rows[~rows["true"]], part) for part in list(readings)[1:]}
    notes = list(dict.fromkeys(note for each in readings.values() for note in each.notes))
    notes += lookalikes(entities, "Entities") + lookalikes(relations, "Relations")
    graph = KnowledgeGraph(name, with_short_names(entities), with_short_names(relations), **splits)
    return graph.replace(dropped=dict(+dropped), notes=tuple(notes))


def with_short_names(names: list[str]) -> Names:
    """Let "Paris" find http://example.org/Paris, where it could mean nothing else."""
    if not any("://" in name for name in names):
        return Names(names)
    short = [re.split("[/#]", name)[-1] if "://" in name else name for name in names]
    uses = Counter(short)
    pairs = zip(short, names, strict=True)
    return Names(names, [key if key and uses[key] == 1 else name for key, name in pairs])


def lookalikes(names: list[str], kind: str) -> list[str]:
    """A note on names that differ only in case or punctuation. Whether to merge is not our call."""
    first: dict[str, str] = {}
    pairs, joiners = [], re.compile(r"(?<=.)[-–—_'’‘\s]+")
    for name in names:
        key = joiners.sub(" ", unicodedata.normalize("NFKC", name).casefold().rstrip("."))
        if first.setdefault(key, name) != name:
            pairs.append(f"{first[key]!r} and {name!r}")
    more = f", and {len(pairs) - 3:,} more" if len(pairs) > 3 else ""
    note = f"{kind} that differ only in case or punctuation were kept apart: "
    return [f"{note}{'; '.join(pairs[:3])}{more}."] * bool(pairs)


def audited(graph: KnowledgeGraph) -> KnowledgeGraph:
    """A fact stays in the first split that has it, so that no score is earned by memory."""
    dropped, earlier, splits = Counter(graph.dropped), graph.train, {}
    for part, sources in (("valid", "train"), ("test", "train or valid")):
        triples = getattr(graph, part)
        again = torch.isin(*(triple_keys(each, graph.num_entities) for each in (triples, earlier)))
        dropped[f"{part} triples that overlap with {sources}"] = int(again.sum())
        splits[part], earlier = triples[~again], torch.cat([earlier, triples])
    graph = graph.replace(**splits, dropped=dict(+dropped))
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
    return graph.replace(notes=(*graph.notes, *notes))
