"""An evaluation's result: metrics, per-query ranks, and the protocol that made them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.data.splits import shares_a_pair
from kgtutor.data.tables import Report, Table
from kgtutor.errors import unknown
from kgtutor.evaluation import metrics
from kgtutor.evaluation.metrics import Ties

HITS_AT = (1, 3, 10)
DEGREE_EDGES = (0, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report, Mapping[str, float]):
    """Reads like a dictionary of "mrr", "mr", "hits@1", "hits@3" and "hits@10"."""

    graph: KnowledgeGraph  #: The graph that the queries come from
    queries: Tensor  #: [Q, 3] (entity, relation, answer)
    higher: Tensor  #: [Q] How many rivals scored higher than the answer
    tied: Tensor  #: [Q] How many rivals scored the same
    setting: str  #: The split, the filter and the candidates, in words
    ties: Ties = "expected"  #: Where an answer ranks among the rivals that tie with it
    name: str = "model"  #: The label of its row in the table
    caveat: str | None = None  #: The model's warning, if it has one
    baseline: "Evaluation | None" = None  #: The frequency baseline, on the same queries

    def per_query(self, hits_at: Sequence[int] = HITS_AT) -> dict[str, Tensor]:
        """Each metric before its mean is taken. [Q]"""
        counts = metrics.break_ties(self.higher, self.tied, self.ties)
        hits = {f"hits@{k}": metrics.expected_hits(*counts, k) for k in hits_at}
        reciprocal, rank = metrics.expected_reciprocal_rank(*counts), metrics.expected_rank(*counts)
        return {"mrr": reciprocal, "mr": rank, **hits}

    @property
    def metrics(self) -> dict[str, float]:
        """Each metric's mean over the queries."""
        return {name: values.mean().item() for name, values in self.per_query().items()}

    @property
    def mrr(self) -> float:
        """The mean reciprocal rank: 1 if every answer comes first."""
        return self["mrr"]

    @property
    def mr(self) -> float:
        """The mean rank; lower is better."""
        return self["mr"]

    def hits(self, k: int) -> float:
        """The share of answers that rank in the top `k`."""
        return self.per_query([k])[f"hits@{k}"].mean().item()

    @property
    def protocol(self) -> str:
        """The line to quote beside the metrics: the setting, the rule for ties and any caveat."""
        protocol = f"{self.setting}; ties: {self.ties}"
        return f"{protocol}. {self.caveat}" if self.caveat else protocol

    def with_ties(self, ties: Ties) -> "Evaluation":
        """The same scores under another rule for ties, without ranking again."""
        metrics.break_ties(self.higher, self.tied, ties)
        baseline = None if self.baseline is None else self.baseline.with_ties(ties)
        return replace(self, ties=ties, baseline=baseline)

    @property
    def ranks(self) -> Table:
        """One row a query. `side` is the end that was ranked, and `degree` is the answer's.
        `joined` says that a fact given to the model already joins the query's two entities."""
        entity, relation, answer = self.queries.unbind(1)
        values, graph = self.per_query(), self.graph
        given = torch.cat([graph.train, graph.auxiliary])
        columns = {
            "entity": graph.entities.of(entity),
            "relation": graph.relations.of(relation % graph.num_relations),
            "side": np.where(relation < graph.num_relations, "tail", "head"),
            "answer": graph.entities.of(answer),
            "rank": values["mr"].numpy(),
            "reciprocal rank": values["mrr"].numpy(),
            "tied": self.tied.numpy(),
            "degree": graph.degrees[answer].numpy(),
            "joined": shares_a_pair(given, self.queries, graph.num_entities).numpy(),
        }
        return Table(columns).with_caveat(self.caveat)

    def by(self, *groups: str, edges: Sequence[int] = DEGREE_EDGES) -> Table:
        """Metrics by "relation", "side", "degree" or "joined", or by several of them.

        Degree is the answer's in the training graph, in buckets that start at `edges`.
        """
        for group in groups:
            if group not in (choices := ("relation", "side", "degree", "joined")):
                raise unknown("breakdown", group, choices)
        ranks = self.ranks
        labels = [f"{low}-{high - 1}" for low, high in zip(edges, edges[1:], strict=False)]
        ranks["degree"] = pd.cut(
            ranks["degree"], [*edges, np.inf], right=False, labels=[*labels, f"{edges[-1]}+"]
        )
        values = pd.DataFrame({name: each.numpy() for name, each in self.per_query().items()})
        grouped = values.groupby([ranks[group] for group in groups], observed=True)
        return Table(grouped.mean().assign(queries=grouped.size())).with_caveat(self.caveat)

    def table(self) -> Table:
        """The metrics as a row, above the baseline's."""
        results = [self] if self.baseline is None else [self, self.baseline]
        table = Table([each.metrics for each in results], index=[each.name for each in results])
        return table.with_caveat(self.caveat)

    def __getitem__(self, name: str) -> float:
        return self.metrics[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def _report(self) -> tuple[Table, str]:
        return self.table().with_caveat(None), self.protocol  # which ends with the caveat
