"""The facts that a graph seems to lack, each with a probability and a reason."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models import Model
from kgtutor.models.auto import POOL, SHORTLIST, SUGGESTED, Auto
from kgtutor.models.evidence import Evidence
from kgtutor.models.graph_ops import numbered
from kgtutor.models.walks import best_in_group
from kgtutor.training.progress import series

UNLIKELY = 0.05  # nothing less probable is suggested
WEAK_RULE = 0.05  # a rule of lower confidence is no reason


def as_auto(name: str, model: Model, task: str) -> Auto:
    if not isinstance(model, Auto):
        raise KgtutorError(f"{name} gives scores, and {task} needs probabilities. Train 'auto'.")
    return model


def as_facts(asked: Tensor, num_relations: int) -> Tensor:
    """Rows of (entity, relation, answer) as facts, with any inverse relation turned round."""
    facts = torch.where(asked[:, 1:2] < num_relations, asked, asked.flip(1))
    return torch.column_stack([facts[:, 0], facts[:, 1] % num_relations, facts[:, 2]])


@torch.no_grad()
def suggestions(
    model: Auto,
    graph: KnowledgeGraph,
    top: int,
    relation: int | None,
    entity: int | None,
    progress: bool,
) -> Table:
    """Every recorded fact is evidence here, whatever its split."""
    recorded = graph.among_seen(graph.facts).to(model.device)
    false = graph.among_seen(torch.cat([graph.valid_false, graph.test_false])).to(model.device)
    evidence, denied = Evidence(model.embedding, model.rules, recorded), model.answers_in(false)
    roles = evidence.roles
    asked = roles.narrow if relation is None else roles.narrow[relation : relation + 1]
    queries = roles.open_queries(asked.sort().values, every=entity is not None)
    if entity is not None:
        queries = about(entity, queries, asked, evidence)

    found, chances = [recorded[:0]], [evidence.vectors.new_empty(0)]
    with series(progress, "Suggesting", len(queries), "question") as bar:
        for listed in evidence.survey(queries, SUGGESTED, POOL):
            chance = model.chances(listed).sigmoid()
            kept = listed.new & ~listed.among(denied) & (chance >= UNLIKELY)
            kept &= roles.admit(listed.entity, listed.relation, listed.answer)
            row = kept.nonzero()[:, 0]
            found.append(
                torch.stack([listed.entity[row], listed.relation[row], listed.answer[kept]], 1)
            )
            chances.append(chance[kept])
            bar.update(len(chance))
    facts, chance = as_facts(torch.cat(found), graph.num_relations), torch.cat(chances)

    for end, role in [(0, 0), (2, graph.num_relations)]:  # of rival answers, only the best
        single = roles.single[facts[:, 1] + role] == 1
        query = facts[:, 1] * graph.num_entities + facts[:, end]
        kept = best_in_group(query.where(single, -1 - numbered(len(query), query)), chance, 1)
        facts, chance = facts[kept], chance[kept]
    order = chance.argsort(descending=True, stable=True)
    if entity is not None:
        order = order[(facts[order, ::2] == entity).any(1)]
    facts, chance = facts[order[:top]], chance[order[:top]].cpu().double().numpy()
    reasons = [reason(fact, evidence, graph) for fact in facts]
    return graph.table(facts.cpu()).assign(probability=chance, reason=reasons)


def about(entity: int, queries: Tensor, asked: Tensor, evidence: Evidence) -> Tensor:
    """The queries that this entity asks, and those that it may answer."""
    if entity >= evidence.size:
        raise KgtutorError("That entity has no training fact; ask about it with `predict`.")
    back = evidence.rules.links.inverse(asked).sort().values
    mirrored = evidence.roles.open_queries(back)
    wanted = [queries[:0, 0]]
    for listed in evidence.survey(mirrored[mirrored[:, 0] == entity], SHORTLIST):
        relation = evidence.rules.links.inverse(listed.relation)
        wanted.append((relation[:, None] * evidence.size + listed.answer).flatten())
    keys = queries[:, 1] * evidence.size + queries[:, 0]
    return queries[(queries[:, 0] == entity) | torch.isin(keys, torch.cat(wanted))]


def reason(fact: Tensor, evidence: Evidence, graph: KnowledgeGraph) -> str:
    """The facts that the best rule uses; or else the most similar entity with the same answer."""

    def in_words(facts: Tensor) -> str:
        rows = graph.table(facts.cpu()).itertuples(index=False)
        return " and ".join(f"({', '.join(row)})" for row in rows)

    head, relation, tail = fact.tolist()
    asked = int(evidence.roles.narrow[relation])
    entity, answer = (head, tail) if asked == relation else (tail, head)
    rules = evidence.rules.reasons(entity, asked, answer, 1)
    back = evidence.rules.links.inverse(fact.new_tensor([asked]))
    others = evidence.known.lookup(fact.new_tensor([answer]), back)[1]
    if rules and len(rules[0].facts) and (rules[0].confidence >= WEAK_RULE or not len(others)):
        return f"{in_words(rules[0].facts)}, by a rule of confidence {rules[0].confidence:.2f}"
    if not len(others):
        return "their vectors fit, though no rule speaks for it"
    other = others[F.cosine_similarity(evidence.vectors[others], evidence.vectors[entity]).argmax()]
    example = as_facts(fact.new_tensor([[other, asked, answer]]), graph.num_relations)
    return f"{in_words(example)}, and {graph.entities[entity]} is like {graph.entities[other]}"
