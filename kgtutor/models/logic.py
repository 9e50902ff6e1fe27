"""LAN's logic attention: rules between relations, counted from the graph and never learned."""

import torch
from torch import Tensor

from kgtutor.data.answers import ranges
from kgtutor.models.graph_ops import first_positions
from kgtutor.models.memory import require_memory


def relation_pairs(entity: Tensor, relation: Tensor, num_relations: int) -> tuple[Tensor, ...]:
    """Each entity's distinct relations, paired with one another (and with themselves).

    Returns those relations [U], which of them each edge has [E], and the pairs as two lists of
    positions among them.
    """
    keys, which = (entity * num_relations + relation).unique(return_inverse=True)
    owner = (keys // num_relations).unique_consecutive(return_inverse=True)[1]
    starts = first_positions(owner, len(keys))
    first, second = ranges(starts[owner], starts.diff()[owner])
    return keys % num_relations, which, first, second


def rule_confidences(entity: Tensor, relation: Tensor, num_relations: int) -> Tensor:
    """P[a, b]: of the entities that have relation a, the share that also have b. -> [R, R]

    entity[e] has relation[e]. Entities are counted, not edges; an unused relation's row is zero.
    """
    require_memory(6 * num_relations**2, f"the table of rules for {num_relations // 2:,} relations")
    held, _, first, second = relation_pairs(entity, relation, num_relations)
    together = torch.bincount(
        held[first] * num_relations + held[second], minlength=num_relations**2
    )
    together = together.view(num_relations, num_relations).float()
    return together / together.diagonal().clamp(min=1)[:, None]


def with_shrunken_diagonal(confidence: Tensor) -> Tensor:
    """The authors' code replaces P(r => r) = 1 by the mean of the rest of the row."""
    rest = confidence.sum(1) - confidence.diagonal()
    return confidence.diagonal_scatter(rest / (len(confidence) + 1))


def redundancies(entity: Tensor, relation: Tensor, confidence: Tensor) -> Tensor:
    """For each edge, max P(r' => r) over its entity's other relations r', or 0 with none. [E]"""
    held, which, first, second = relation_pairs(entity, relation, len(confidence))
    implied = confidence[held[second], held[first]] * (first != second)
    return implied.new_zeros(len(held)).scatter_reduce(0, first, implied, "amax")[which]


def paper_logic_weights(support: Tensor, redundancy: Tensor) -> Tensor:
    """P(r => q) / D. The paper leaves D = 0 undefined; there we divide by 1."""
    return support / torch.where(redundancy > 0, redundancy, 1.0)


def code_logic_weights(support: Tensor, redundancy: Tensor) -> Tensor:
    """P(r => q) / (1 + D), which stays between 0 and 1."""
    return support / (1 + redundancy)


LOGIC_FORMS = {"paper": paper_logic_weights, "code": code_logic_weights}
