"""Honest answers pass, however they are written, and on any seed."""

import csv
import math
import random
import re
from collections import Counter
from io import StringIO

import numpy as np
import pytest
import torch
from test_exercises import CHAPTERS, chapter_file, each_exercise
from torch import Tensor
from torch.nn.functional import logsigmoid

from kgtutor.course.checker import NEEDS_GRADIENT, judge

BY_NAME = {name: each for exercises in CHAPTERS.values() for name, each in exercises.items()}
SEEDS = [
    pytest.param([7], id="one seed"),
    pytest.param(range(10), id="many", marks=pytest.mark.full),
]


def converted(value, convert):
    if isinstance(value, tuple):
        return tuple(converted(each, convert) for each in value)
    return convert(value) if isinstance(value, Tensor) else value


def in_float64(function):
    def answer(*case):
        torch.set_default_dtype(torch.float64)
        try:
            return function(*converted(case, lambda x: x.double() if x.is_floating_point() else x))
        finally:
            torch.set_default_dtype(torch.float32)

    return answer


def assert_passes(exercise, answer, seeds):
    for seed in seeds:
        verdict = judge(exercise, answer, seed)
        assert verdict.status == "passed", (seed, verdict)


@each_exercise
@pytest.mark.parametrize("seeds", SEEDS)
def test_double_precision_passes(chapter, exercise, seeds):
    assert_passes(exercise, in_float64(exercise.solution), seeds)


@each_exercise
@pytest.mark.parametrize("convert", [Tensor.tolist, Tensor.numpy], ids=["list", "array"])
def test_a_list_or_an_array_passes_or_is_told_why_not(chapter, exercise, convert):
    verdict = judge(exercise, lambda *case: converted(exercise.solution(*case), convert))
    if exercise.gradients:
        assert verdict.status == "failed" and NEEDS_GRADIENT in verdict.message
    else:
        assert verdict.status == "passed", verdict


@each_exercise
def test_gradients_are_checked_just_where_the_text_says_so(chapter, exercise):
    text = chapter_file(chapter).read_text("utf-8")
    task = re.search(rf"(?s): {re.escape(exercise.title)}\n(.*?)\ndef {exercise.name}\(", text)[1]
    assert ("`check` compares gradients" in task) == bool(exercise.gradients)


# Answers that share no code with the solutions. Those in NUMPY are handed arrays.


def as_tensor(triples, num_entities, num_relations):
    cells = np.zeros((num_entities, num_relations, num_entities), dtype=bool)
    cells[tuple(triples.T)] = True
    return cells


def redundancies(entity, relation, confidence):
    rivals = np.equal.outer(entity, entity) & np.not_equal.outer(relation, relation)
    return np.where(rivals, confidence[np.ix_(relation, relation)], 0).max(axis=0)


def frequency_weights(triples, num_entities):
    counts = np.zeros(num_entities)
    ids, times = np.unique(np.delete(triples, 1, axis=1), return_counts=True)
    counts[ids] = times
    return 0.1 + 0.9 * counts / counts.max()


def expected_reciprocal_rank(higher, tied):
    return [np.mean(1 / np.arange(g + 1, g + e + 2)) for g, e in zip(higher, tied, strict=True)]


def wrong_answers(known, entity, relation, count):
    facts, everyone = set(map(tuple, known.triples().tolist())), range(known.num_entities)
    return [
        random.choices([each for each in everyone if (h, r, each) not in facts], k=count)
        for h, r in zip(entity, relation, strict=True)
    ]


def receptive_field(node, layers, sender, receiver, num_nodes):
    step = np.eye(num_nodes)
    step[sender, receiver] = 1
    return np.linalg.matrix_power(step, layers)[:, node] > 0


def rotate(vectors, angles):
    real, imaginary = np.split(vectors, 2, axis=-1)
    turned = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=-1)


def relational_mean(features, matrices, sender, receiver, relation):
    heard = [[] for _ in features]
    for j, i, r in zip(sender, receiver, relation, strict=True):
        heard[i].append(features[j] @ matrices[r])
    return np.stack([np.mean(each or [0 * features[0]], axis=0) for each in heard])


def best_threshold(scores, labels):
    return max([*scores, math.inf], key=lambda cut: ((scores >= cut) == labels).sum())


def clear_leads(gaps, risk):
    tail = risk / len(gaps) / 2
    low, high = np.quantile(gaps, [tail, 1 - tail], axis=1)
    return np.select([low > 0, high < 0], [1.0, -1.0])


def usual_spellings(mentions):
    counts = Counter(mentions)
    return {
        name: max((each for each in counts if each.casefold() == name.casefold()), key=counts.get)
        for name in counts
    }


NUMPY = {
    "through_own_matrix": lambda vectors, matrices: np.einsum("bi,bij->bj", vectors, matrices),
    "as_tensor": as_tensor,
    "filtered_ranks": lambda scores, answer, true: [
        sorted([*row[~known], row[i]], reverse=True).index(row[i]) + 1
        for row, i, known in zip(scores, answer, true, strict=True)
    ],
    "summarise": lambda ranks, k: np.mean([ranks, 1 / ranks, ranks <= k], axis=1),
    "expected_reciprocal_rank": expected_reciprocal_rank,
    "shares_a_pair": lambda test, train, _: [
        {h, t} in [{a, b} for a, _, b in train] for h, _, t in test
    ],
    "distmult_scores": lambda h, r, table: np.einsum("bd,bd,nd->bn", h, r, table, optimize=True),
    "wrong_answers": wrong_answers,
    "rotate": rotate,
    "relation_matrices": lambda r, core: np.tensordot(r, core, 1),
    "both_ways": lambda triples: np.stack([triples[:, ::2].ravel(), triples[:, ::-2].ravel()]),
    "receptive_field": receptive_field,
    "relational_mean": relational_mean,
    "circular_correlation": lambda a, b: np.stack(
        [(a * np.roll(b, -k, -1)).sum(-1) for k in range(a.shape[-1])], -1
    ),
    "as_picture": lambda h, r, height: np.concatenate(
        [np.stack(np.split(each, height, 1), 1) for each in (h, r)], 1
    )[:, None],
    "redundancies": redundancies,
    "best_threshold": best_threshold,
    "path_vectors": lambda relations, paths: np.pad(relations, [(0, 1), (0, 0)])[paths].sum(1),
    "transe_as_convkb": lambda dim: (
        [[2, 2, -2], [-1, -1, 1], [0, 0, 0]],
        [0, 0, 0],
        [[-0.5] * dim, [-1] * dim, [9] * dim],
    ),
    "dual_scores": lambda queries, table: -(np.linalg.norm(queries[:, None] - table, axis=2) ** 2),
    "frequency_weights": frequency_weights,
    "keep_largest": lambda table, count: (
        table * (abs(table) >= np.r_[np.inf, np.sort(abs(table), axis=None)[::-1]][count])
    ),
    "resampled_means": lambda values, group, counts: (
        np.inner(values, counts[:, group]) / (counts @ np.bincount(group))
    ),
    "interval": lambda x, share: np.quantile(x, [0.5 - share / 2, 0.5 + share / 2], axis=-1),
    "clear_leads": clear_leads,
    "true_triples": lambda text: [row[:3] for row in csv.reader(StringIO(text)) if row[3] == "1"],
    "usual_spellings": usual_spellings,
    "without_facts": lambda triples, facts: triples[
        ~np.isin(triples @ [1 << 40, 1 << 20, 1], facts @ [1 << 40, 1 << 20, 1])
    ],
    "constant_counts": lambda has, constant: (
        np.einsum("xb,xh->bh", has, has),
        has.T @ np.not_equal.outer(np.arange(len(has)), constant),
    ),
    "distinct_paths": lambda a, b, c: np.einsum(
        "xa,ab,by,xb,ay,xy->xy", a, b, c, *[1 - np.eye(len(a))] * 3
    ),
    "precision_curve": lambda confidence, correct: (
        np.cumsum(correct[np.argsort(confidence)[::-1]]) / np.arange(1, len(correct) + 1)
    ),
}
TORCH = {
    "project": lambda x, n: x - n * ((x * n).sum(1) / (n * n).sum(1))[:, None],
    "margin_loss": lambda positive, negative, margin: (
        (negative + margin - positive[:, None]).clamp(min=0).mean()
    ),
    "self_adversarial_loss": lambda s, n, temperature: (
        -(logsigmoid(s).sum() + ((temperature * n.detach()).softmax(1) * logsigmoid(-n)).sum())
        / (2 * len(s))
    ),
    "segment_softmax": lambda logits, segment, _: (
        logits.where(segment[:, None] == segment, -torch.inf).softmax(1).diagonal()
    ),
    "smoothed_bce": lambda s, labels: (
        s.clamp(min=0) - s * (0.9 * labels + 1 / s.shape[1]) + (-s.abs()).exp().log1p()
    ).mean(),
    "softmax_loss": lambda scores, labels: -scores.log_softmax(1)[labels.bool()].mean(),
    "squared_moduli": lambda a: torch.complex(*a.chunk(2, dim=1)).abs() ** 2,
    "dura": lambda h, t, hr, tr, a, b: (
        a * torch.cat([h, t], 1).norm(dim=1) ** 2 + b * torch.cat([hr, tr], 1).norm(dim=1) ** 2
    ),
}


@pytest.mark.parametrize("name", NUMPY | TORCH)
@pytest.mark.parametrize("seeds", SEEDS)
def test_another_approach_passes(name, seeds):
    random.seed(0)
    answer = TORCH.get(name) or (lambda *case: NUMPY[name](*converted(case, Tensor.numpy)))
    assert_passes(BY_NAME[name], answer, seeds)


def test_each_loop_can_be_removed_in_numpy():
    loops = {name for name, x in BY_NAME.items() if x.kind == "vectorise" and not x.gradients}
    assert loops <= NUMPY.keys()
