"""All that the training loop and the evaluator know about a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from inspect import unwrap
from types import CodeType
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from kgtutor.data import KnowledgeGraph, KnownAnswers, with_reciprocals
from kgtutor.errors import KgtutorError
from kgtutor.models import settings
from kgtutor.models.settings import flatten


class Reason(NamedTuple):
    """A rule or a path that speaks for an answer."""

    rule: str  #: In words
    confidence: float  #: How far the model trusts it
    facts: Tensor  #: [F, 3] The facts that it uses


class Scorer:
    """A model made ready to answer: the graph is encoded once, and higher means more plausible.

    candidates(entity [B], relation [B]) -> [B, N] scores every seen entity as the answer.
        Relation r + R asks for the heads of relation r.
    triples(triples [B, 3]) -> [B]; by default it reads the scores off `candidates`.
    vectors: one [N, d] row an entity, if the model has such a thing.
    relation_vectors: likewise for each relation, followed by any for their reciprocals.
    explain(entity, relation) -> columns of equal length, one row for each of the entity's
        neighbours: "relation" and "neighbour" ids, then any weights.
    reasons(entity, relation, answer, top) -> the best few Reasons for that answer.
    log_odds(entity, relation) -> [B, N] of each answer being true, if the model can tell.
    query_bytes: the memory that a query takes besides its scores, so that few are asked at once.
    """

    def __init__(
        self,
        candidates: Callable[[Tensor, Tensor], Tensor],
        triples: Callable[[Tensor], Tensor] | None = None,
        vectors: Tensor | None = None,
        explain: Callable[[int, int], dict[str, Tensor]] | None = None,
        relation_vectors: Tensor | None = None,
        reasons: Callable[[int, int, int, int], list[Reason]] | None = None,
        log_odds: Callable[[Tensor, Tensor], Tensor] | None = None,
        query_bytes: int = 0,
    ) -> None:
        self.candidates = candidates
        self.triples = triples or self._triples_from_candidates
        self.vectors, self.relation_vectors = vectors, relation_vectors
        self.explain, self.reasons = explain, reasons
        self.log_odds, self.query_bytes = log_odds, query_bytes

    def _triples_from_candidates(self, triples: Tensor) -> Tensor:
        scores = [
            self.candidates(chunk[:, 0], chunk[:, 1]).gather(1, chunk[:, 2:])
            for chunk in triples.split(max(1, min(64, (1 << 28) // (self.query_bytes + 1))))
        ]
        return torch.cat(scores).squeeze(1)


def no_optimizer() -> torch.optim.Optimizer:
    return torch.optim.SGD([{"params": []}])


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One phase of training. Draw random numbers from PyTorch, whose state is checkpointed.

    A stage that only counts does its work in `start`, and has one epoch with no batches.
    """

    name: str  #: Its label in the history
    epochs: int = 1  #: The most that it trains for
    batches: Callable[[], Iterable[Any]] = tuple  #: Gives one epoch's batches
    loss: Callable[[Any], Tensor] = torch.zeros  #: From a batch to the number to minimise
    optimizer: Callable[[], torch.optim.Optimizer] = no_optimizer  #: Makes the stage's optimiser
    scorer: Callable[[Tensor | None], Scorer] | None = None  #: To validate with, if not the model's
    start: Callable[[], None] | None = None  #: The hand-over from the stage before
    lr_factor: Callable[[int], float] | None = None  #: Scales the rate, given the epochs done

    def __post_init__(self) -> None:
        for name in ("batches", "loss", "optimizer"):
            if not callable(getattr(self, name)):
                raise KgtutorError(f"A Stage's {name} must be a function; do not call it yourself.")


def names_in(members: Mapping[str, Any]) -> Iterator[str]:
    """The names of a class's members, and those that their code mentions."""
    yield from members
    code = [getattr(getattr(x, "fget", x), "__code__", None) for x in map(unwrap, members.values())]
    for each in filter(None, code):
        yield from (*each.co_names, *(x for x in each.co_consts if isinstance(x, str)))
        code += [inner for inner in each.co_consts if isinstance(inner, CodeType)]


def own_modules(settings: Any) -> nn.ModuleDict:
    """Your modules among the settings, so that they are trained, moved and saved with the model."""
    found = flatten(settings).items()
    return nn.ModuleDict({k.replace(".", "_"): v for k, v in found if isinstance(v, nn.Module)})


class Model(nn.Module):
    """Subclass this, and `kgtutor.train` does the rest. `graph` holds training facts only."""

    Settings: ClassVar[type[Any]] = settings.Settings
    inductive = False  #: Can `scorer(facts)` answer for entities that only `facts` describe?
    transfers = False  #: Can it answer on a new graph, having stored nothing that needs its own?
    reads_validation = False  #: Does it learn from `graph.valid`, which is otherwise empty?
    caveat: str | None = None  #: A warning that every result of this model must carry

    train_triples: Tensor  #: [T, 3] The training facts, on the model's device

    def __init__(self, graph: KnowledgeGraph, settings: Any) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.num_entities, self.num_relations = graph.num_entities, graph.num_relations
        for value in flatten(settings).values():
            self.caveat = getattr(value, "caveat", self.caveat)
        self.known = KnownAnswers(graph.train, graph.num_entities, graph.num_relations)
        self.register_buffer("train_triples", graph.train, persistent=False)

    @classmethod
    def defaults(cls, graph: KnowledgeGraph, settings: Any) -> dict[str, Any]:
        """Defaults that depend on the graph or on other settings. The user's own choices win."""
        return {}

    @classmethod
    def unused(cls, settings: Any) -> dict[str, str]:
        """The settings that have no effect, and what each needs. They are refused, not recorded."""
        if hasattr(settings, "unused"):
            return settings.unused()
        # Nothing applies a regulariser for a model of your own, so its code must name the setting.
        own: list[Any] = [vars(each) for each in cls.__mro__[: cls.__mro__.index(Model)]]
        for each in type(settings).__mro__[:-2]:  # a dataclass's own methods name every field
            own.append({name: x for name, x in vars(each).items() if not name.startswith("__")})
        named = {name for members in own for name in names_in(members)}
        names = [] if "decay" in named else ["regularizer", "reg_weight"]
        needs = "a model that applies it; or else give yours as a scoring function"
        return {name: needs for name in names if name not in named}

    def stages(self) -> list[Stage]:
        """The phases of training, in order. Most models have one."""
        raise NotImplementedError(f"{type(self).__name__} must define stages().")

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        """`facts` [F, 3] join unseen entities, whose ids start at N, to seen ones."""
        raise NotImplementedError(f"{type(self).__name__} must define scorer().")

    def take_over(self, trained: Self) -> None:
        """Adopt what a model of the same settings has learned, perhaps on another graph."""
        self.load_state_dict(trained.state_dict())

    def given(self, facts: Tensor | None) -> tuple[Tensor, int]:
        """The training facts with these added, and the number of entities that they describe."""
        triples = self.train_triples if facts is None else torch.cat([self.train_triples, facts])
        return triples, max(self.num_entities, int(triples[:, ::2].max()) + 1)

    def with_new_tails(self, scorer: Scorer) -> Scorer:
        """Only seen entities are candidates, so score a triple with a new tail from that end."""
        from_candidates, size = scorer.triples, self.num_entities

        def triples(ids: Tensor) -> Tensor:
            if (ids[:, ::2] >= size).all(1).any():
                raise KgtutorError("One end of a triple must be an entity that training has seen.")
            turned = with_reciprocals(ids, self.num_relations)[len(ids) :]
            return from_candidates(torch.where(ids[:, 2:] < size, ids, turned))

        scorer.triples = triples
        return scorer

    @property
    def device(self) -> torch.device:
        """Where the model is, and so where its new tensors belong."""
        return self.train_triples.device

    @property
    def size_in_words(self) -> str:
        """How much it has learned, in words."""
        return f"{sum(parameter.numel() for parameter in self.parameters()):,} parameters"

    def optimizer(self, kind: str, parameters: Any, lr: float, decay: float = 0.0) -> Any:
        """A new optimiser, "adam" or "adagrad", with weight decay `decay`."""
        optimizer = torch.optim.Adam if kind == "adam" else torch.optim.Adagrad
        return optimizer(parameters, lr, weight_decay=decay)

    def triple_batches(self, size: int | None = None) -> Iterator[Tensor]:
        """The training triples, shuffled, in even batches of at most `size`. Each is [B, 3]."""
        order = torch.randperm(len(self.train_triples), device=self.device)
        count = -(-len(order) // (size or self.settings.batch_size))
        return iter(self.train_triples[order].tensor_split(count))
