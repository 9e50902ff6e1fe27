"""A trained model together with its graph: evaluate it, ask it, save it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, load
from kgtutor.data.graph import NamedTriples
from kgtutor.data.inductive import with_relations
from kgtutor.data.reading import read_facts, read_queries
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.evaluation import Classification, Evaluation, Protocol, classify
from kgtutor.evaluation.metrics import Ties
from kgtutor.models import PRESETS, Model, Scorer, build
from kgtutor.models.presets import build_for
from kgtutor.models.settings import flatten
from kgtutor.runs import storage
from kgtutor.runs.auditing import suspects
from kgtutor.runs.explaining import Explanation, explanation
from kgtutor.runs.own_code import copied, describe_setting
from kgtutor.runs.prediction import Known, Prediction, Predictor, Wanted, encode, require_positive
from kgtutor.runs.suggesting import as_auto, suggestions
from kgtutor.training import Checkpoint, seeded

Folder = str | PathLike[str]
# "running" is what a folder says while training goes on, and after the process was killed.
Status = Literal["finished", "interrupted", "running"]
CHECKPOINT_PARTS = ("weights", "best_weights", "optimizer", "random")


def sentences(*texts: str | None) -> str | None:
    return " ".join(filter(None, texts)) or None


def require_transfer(name: str, model: Model | type[Model]) -> None:
    if not model.transfers:
        raise KgtutorError(
            f"{name} learns a vector for each entity of its own graph, so it has nothing to say "
            "about another graph's. Use 'rules' or 'nbfnet', which learn only about relations."
        )


@dataclass(eq=False, repr=False)
class Run:
    """What `kgtutor.train` and `kgtutor.load_run` return."""

    name: str  #: The model's name, such as "complex-dura"
    model: Model  #: The PyTorch module
    graph: KnowledgeGraph  #: The whole graph, held-out facts included
    seed: int  #: The seed that it was trained with
    status: Status = "finished"  #: Whether training reached its end
    checkpoint: Checkpoint = field(default_factory=Checkpoint)  # only its history, once finished
    doubt: str | None = None  #: Why its training seems to have come to nothing, if it does

    @property
    def settings(self) -> dict[str, Any]:
        """The value of every setting that the model uses, defaults included."""
        unused = self.model.unused(self.model.settings)
        return {name: x for name, x in flatten(self.model.settings).items() if name not in unused}

    @property
    def history(self) -> pd.DataFrame:
        """A row an epoch: stage, epoch, loss, seconds so far, and any validation metrics."""
        return pd.DataFrame(self.checkpoint.history)

    @property
    def seconds(self) -> float:
        """How long it has trained for."""
        return self.checkpoint.history[-1]["seconds"] if self.checkpoint.history else 0.0

    @property
    def num_parameters(self) -> int:
        """How many numbers the model learns."""
        return sum(parameter.numel() for parameter in self.model.parameters())

    @property
    def caveat(self) -> str | None:
        """The warning that its results carry, if it leaked, failed to learn or is unfinished."""
        unfinished = None if self.status == "finished" else "UNFINISHED: training was interrupted."
        return sentences(self.model.caveat, self.doubt, unfinished)

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        """Encode the graph, with its auxiliary triples and any further `facts`."""
        return encode(self.model, self.graph, facts)

    def rebuilt(self, graph: KnowledgeGraph, **changes: Any) -> Model:
        """A copy of the model, with all that it has learned, that reads `graph`."""
        kind, device = self.name if self.name in PRESETS else type(self.model), self.model.device
        with seeded(self.seed, device):
            model = build_for(device, kind, graph, copied(self.settings | changes))
        model.take_over(self.model)
        model.caveat = self.model.caveat
        return model.eval()

    def on(self, data: Any) -> "Run":
        """The same model on another graph, with no more training. It reads that graph's training
        facts, and ranks its entities. Relations are matched by name."""
        require_transfer(self.name, self.model)
        whole, ours = load(data), self.graph.relations
        graph = with_relations(whole.replace(test_graph=None), ours)
        if not len(graph.train):
            examples = f"{whole.relations[0]!r}; it knows {ours[0]!r}"
            raise KgtutorError(f"This run knows no relation of {whole.name}, such as {examples}.")
        run = replace(self, model=self.rebuilt(graph), graph=graph)
        if lost := len(whole.facts) - len(graph.facts):
            example = next(name for name in whole.relations if name not in ours.ids)
            note = f"PARTIAL: {lost:,} facts with new relations, such as {example!r}, are left out."
            run.doubt = sentences(self.doubt, note)
        return run

    def evaluate(
        self,
        split: str = "test",
        *,
        ties: Ties = "expected",
        filtered: bool = True,
        sample: int | None = None,
        candidates: Sequence[str] | None = None,
        baseline: bool = True,
        memory: int | None = None,
    ) -> Evaluation:
        """Rank a split's answers, beside the frequency baseline.

        `sample` limits the number of triples, and `memory` the bytes spent on scores at once.
        """
        run = self._holding(split)
        graph, device = run.graph, run.model.device
        ids = None if candidates is None else torch.tensor([*map(graph.entity_id, candidates)])
        protocol = Protocol(
            graph, split, filtered=filtered, sample=sample, candidates=ids, device=device
        )
        if protocol.asks_about_unseen:
            run._predictor.require_inductive()
        result = replace(protocol(run.scorer(), memory), name=self.name, caveat=self._about(split))
        if baseline and self.name != "frequency":
            counted = protocol(build("frequency", graph).to(device).scorer(), memory)
            result = replace(result, baseline=replace(counted, name="frequency"))
        return result.with_ties(ties)

    def classify(self, split: Literal["valid", "test"] = "test") -> Classification:
        """Tell true triples from false, with one threshold a relation, beside the baseline."""
        if split not in ("valid", "test"):
            raise KgtutorError(f"Classify the 'valid' or the 'test' split, not {split!r}.")
        run, device = self._holding(split), self.model.device
        if (run.graph.held_out(split)[:, ::2] >= run.graph.num_seen).any():
            self._predictor.require_inductive()
        there = None if run is self else run.scorer()
        result = classify(self.scorer(), self.graph, split, device, self._about(split), there)
        counted = [build("frequency", x.graph).to(device).scorer() for x in (self, run)]
        baseline = classify(counted[0], self.graph, split, device, there=counted[1])
        return replace(result, baseline=baseline.accuracy)

    def _about(self, split: str) -> str | None:
        fitted = self.model.reads_validation and split != "test"
        return sentences(self.caveat, f"OPTIMISTIC: it learned from the {split} split." * fitted)

    def _holding(self, split: str) -> "Run":
        return self if (graph := self.graph.holding(split)) is self.graph else self.on(graph)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.name, self.model, self.graph)

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        top: int = 10,
        known: Known = "mark",
        facts: NamedTriples | Folder | None = None,
        candidates: Sequence[str] | None = None,
        **reading: Any,
    ) -> Prediction:
        """The best answers to (head, relation, ?) or (?, relation, tail).

        Facts already in the graph are marked, or left out with known="hide". `facts`, a list
        or a file, describe an entity that the model has never seen, and need an inductive model.
        `candidates` names the only entities that may be answers.
        """
        given = read_facts(facts, graph=self.graph, **reading)
        wanted = Wanted(self.graph, top, known, candidates)
        answers = self._predictor.predict((head, relation, tail), wanted, given)
        return answers.with_caveat(sentences(self.caveat, answers.attrs["caveat"]))

    def predict_many(
        self,
        queries: Any,
        *,
        top: int = 10,
        known: Known = "mark",
        facts: NamedTriples | Folder | None = None,
        candidates: Sequence[str] | None = None,
        **reading: Any,
    ) -> Table:
        """`predict` for a file, a table or a list of triples that have "?" or None at one end."""
        asked = read_queries(queries, graph=self.graph, **reading)
        given = read_facts(facts, graph=self.graph, **reading)
        wanted = Wanted(self.graph, top, known, candidates)
        answers = self._predictor.predict_many(asked, wanted, given)
        return answers.with_caveat(sentences(self.caveat, answers.attrs["caveat"]))

    def score(self, triples: Any, **reading: Any) -> Table:
        """The score of each triple in a list, table or file. They compare best within a query."""
        triples = read_facts(triples, graph=self.graph, labels=False, **reading)
        return self._predictor.score(triples).with_caveat(self.caveat)

    def explain(self, head: str, relation: str, tail: str, *, top: int = 5) -> Explanation:
        """The rules or paths behind a triple's score, best first, with the facts that they use."""
        return explanation(self._predictor, (head, relation, tail), top).with_caveat(self.caveat)

    def suggest(
        self,
        top: int = 100,
        *,
        relation: str | None = None,
        entity: str | None = None,
        progress: bool = True,
    ) -> Table:
        """The likeliest facts that no split holds, with a probability and a reason. Needs `auto`.

        The probabilities assume that a tenth of the true facts are missing, at random.
        """
        require_positive(top)
        model, graph = as_auto(self.name, self.model, "suggest"), self.graph
        of_relation = None if relation is None else graph.relation_id(relation)
        of_entity = None if entity is None else graph.entity_id(entity)
        found = suggestions(model, graph, top, of_relation, of_entity, progress)
        return found.with_caveat(self.caveat)

    def audit(self, top: int = 100, *, progress: bool = True) -> Table:
        """The recorded facts that look most wrong, and the tail expected instead. Needs `auto`.

        It trains five small models, so that each fact is judged by one that never saw it.
        """
        require_positive(top)
        model = as_auto(self.name, self.model, "audit")
        with seeded(self.seed, model.device):
            return suspects(model, self.graph, top, progress).with_caveat(self.caveat)

    def nearest(self, entity: str, top: int = 10) -> Table:
        """The entities whose vectors have the highest cosine similarity to this one's."""
        return self._predictor.nearest(entity, top).with_caveat(self.caveat)

    def embeddings(self) -> Table:
        """One row of numbers for each entity, by name."""
        return self._predictor.embeddings("entity").with_caveat(self.caveat)

    def relation_embeddings(self) -> Table:
        """Likewise for each relation, then any reciprocals. A matrix is flattened row by row."""
        return self._predictor.embeddings("relation").with_caveat(self.caveat)

    def save(self, folder: Folder, overwrite: bool = False) -> Path:
        """Write all that is needed to predict and evaluate elsewhere, or to resume."""
        folder = Path(folder).expanduser()
        storage.refuse_to_clobber(folder, overwrite)
        description = {
            "status": self.status,
            "model": self.name,
            "seed": self.seed,
            "caveat": self.model.caveat,
            "doubt": self.doubt,
            "settings": {name: describe_setting(value) for name, value in self.settings.items()},
            "position": asdict(self.checkpoint.position),
            "history": self.checkpoint.history,
        }
        tensors = {"weights": self.model.state_dict()}
        if self.status != "finished":
            tensors = {part: getattr(self.checkpoint, part) for part in CHECKPOINT_PARTS}
        parts = {f"{part}.safetensors": storage.pack(each) for part, each in tensors.items()}
        with storage.locked(folder):
            storage.refuse_to_clobber(folder, overwrite)  # another save may have come between
            storage.write_run(folder, description, storage.pack_graph(self.graph) | parts)
        return folder

    def __repr__(self) -> str:
        metric = self.model.settings.select_by
        history = self.checkpoint.history
        text = f"{self.name} on {self.graph.name}: {self.model.size_in_words}"
        trained = any("loss" in row for row in history)
        text += f", {len(history)} epochs" * (trained or not history) + f" in {self.seconds:.1f} s"
        last_stage = [row for row in history if row["stage"] == history[-1]["stage"]]
        if scored := [row for row in last_stage if f"valid_{metric}" in row]:
            best = max(scored, key=lambda row: row[f"valid_{metric}"])
            label = "MRR" if metric == "mrr" else metric
            stage = f"{best['stage']} " * (len(last_stage) < len(history))
            score = best[f"valid_{metric}"]
            text += f", validation {label} {score:.3f}"
            text += f" at {stage}epoch {best['epoch']}" * ("loss" in best)
            text += " (optimistic, as it learned from that split)" * self.model.reads_validation
        return f"{text}. {self.caveat}" if self.caveat else text
