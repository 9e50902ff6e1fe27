"""The recorded facts that look wrong.

A low score mostly marks a rare entity, of which a model knows nothing. So a classifier learns to
tell recorded facts from corruptions of them, and with that, ignorance from contradiction.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph, KnownAnswers
from kgtutor.data.splits import distinct
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.models import fast
from kgtutor.models.auto import POOL, Auto
from kgtutor.models.composed import Composed
from kgtutor.models.evidence import Evidence
from kgtutor.models.rules import Rules
from kgtutor.models.samplers import random_entities
from kgtutor.models.walks import Index
from kgtutor.training import fit
from kgtutor.training.progress import series

FOLDS = 5
WRONG = 0.02  # the share of facts that is taken to be wrong
FEWEST_FACTS = 100
MOST_FACTS = 20_000  # of each fold, that are corrupted for the classifier to learn from
RIVALS = 6
# Cautious, or the trees would learn the wrong facts that are among the recorded ones.
TREES = {"l2_regularization": 100, "max_features": 0.2, "max_iter": 150}


def suspects(model: Auto, graph: KnowledgeGraph, top: int, progress: bool) -> Table:
    from sklearn.ensemble import HistGradientBoostingClassifier

    facts = distinct(graph.among_seen(graph.facts), graph.num_entities).to(model.device)
    if len(facts) < FEWEST_FACTS:
        raise KgtutorError(f"An audit needs {FEWEST_FACTS} facts to learn what is usual.")
    facts, recorded = (
        facts[torch.randperm(len(facts), device=model.device)],
        model.answers_in(facts),
    )
    folds, real, planted, instead = facts.tensor_split(FOLDS), [], [], []
    with series(progress, "Auditing", FOLDS, "fold") as bar:
        for index, fold in enumerate(folds):
            evidence = trained_on(torch.cat(folds[:index] + folds[index + 1 :]), model)
            real.append(describe(fold, evidence))
            if not len(wrong := corrupted(fold[:MOST_FACTS], facts, recorded)):
                raise KgtutorError("Nearly every possible fact is recorded, so none can stand out.")
            planted.append(describe(wrong, evidence))
            instead.append(best_tails(fold, evidence, model, recorded))
            bar.update()

    suspicion = []
    for index in range(FOLDS):
        true, false = (
            np.concatenate([x[: 2 * MOST_FACTS] for x in each[:index] + each[index + 1 :]])
            for each in (real, planted)
        )
        classifier = HistGradientBoostingClassifier(**TREES, random_state=0)
        classifier.fit(np.concatenate([true, false]), np.repeat([0, 1], [len(true), len(false)]))
        prior = np.log(WRONG / (1 - WRONG) * len(true) / max(1, len(false)))
        suspicion.append(torch.from_numpy(classifier.decision_function(real[index]) + prior))
    chance, order = torch.cat(suspicion).sigmoid().topk(min(top, len(facts)))
    tails = torch.cat(instead).cpu()[order].tolist()
    names = [graph.entities[tail] if tail >= 0 else "" for tail in tails]
    return graph.table(facts.cpu()[order]).assign(suspicion=chance.numpy(), instead=names)


def trained_on(facts: Tensor, model: Auto) -> Evidence:
    """New parts, with the settings that the model chose, and half of its epochs."""
    graph, epochs = model.rules.graph.replace(train=facts.cpu()), -(-model.settings.epochs // 2)
    changes = {"reg_weight": float(model.reg_weight), "max_seconds": None, "track_train": False}
    settings = replace(model.settings, epochs=epochs, **changes)  # type: ignore[arg-type]
    embedding = fast.accelerate(Composed(graph, settings), settings.precision).to(model.device)
    for _ in fit(embedding, graph, progress=False):
        pass
    rules = Rules(graph, settings).to(model.device)
    rules.count(facts)
    return Evidence(embedding, rules, facts)


def corrupted(some: Tensor, facts: Tensor, recorded: KnownAnswers) -> Tensor:
    """Each fact twice, with another head or tail: mostly one that the relation has elsewhere, drawn
    by fact or by entity, and now and then any entity at all."""
    wrong, size = some.repeat(2, 1), recorded.num_entities
    dice = torch.rand(3, len(wrong), device=some.device)
    for end, chosen in [(0, dice[0] < 0.25), (2, dice[0] >= 0.25)]:
        keys = facts[:, 1] * size + facts[:, end]
        for pool, drawn in [(keys, dice[1] < 0.45), (keys.unique(), dice[1] >= 0.45)]:
            index, rows = Index(pool // size), chosen & drawn
            start, count = index.span(wrong[rows, 1])
            wrong[rows, end] = pool[index.order[start + (dice[2, rows] * count).long()]] % size
        rows = chosen & (dice[1] > 0.9)
        wrong[rows, end] = random_entities(recorded, len(wrong))[rows]
    return wrong[~recorded.contains(*wrong.T.contiguous())]


@torch.no_grad()
def describe(facts: Tensor, evidence: Evidence) -> np.ndarray:
    """The features of each fact, asked for in its narrow direction, and of its best rival."""
    asked = evidence.roles.narrow[facts[:, 1]]
    ends = torch.where((asked == facts[:, 1])[:, None], facts[:, ::2], facts[:, ::2].flip(1))
    order = asked.argsort(stable=True)
    queries = torch.column_stack([ends[:, 0], asked, ends[:, 1]])[order]
    rows = [
        torch.cat([listed.features[:, 0], listed.features[:, 1:].amax(1)], dim=1)
        for listed in evidence.survey(queries, RIVALS, POOL)
    ]
    return torch.cat(rows)[order.argsort()].cpu().numpy()


@torch.no_grad()
def best_tails(facts: Tensor, evidence: Evidence, model: Auto, recorded: KnownAnswers) -> Tensor:
    """For each fact's head and relation, the likeliest tail that is not recorded; or -1."""
    queries, which = facts[:, [1, 0]].unique(dim=0, return_inverse=True)
    best = []
    for listed in evidence.survey(queries.flip(1), 2 * RIVALS, POOL):
        barred = listed.among(recorded) | ~listed.new
        barred |= ~evidence.roles.admit(listed.entity, listed.relation, listed.answer)
        place = model.chances(listed).masked_fill(barred, -torch.inf).argmax(1, keepdim=True)
        best.append(listed.answer.masked_fill(barred, -1).gather(1, place)[:, 0])
    return torch.cat(best)[which]
