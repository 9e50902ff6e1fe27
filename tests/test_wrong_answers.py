"""No exercise passes a near miss, on any seed."""

import inspect
import re
from itertools import chain

import pytest
import torch
from mutants import mutants
from test_exercises import CHAPTERS, each_exercise, stub
from torch import Tensor

from kgtutor.course.checker import compare, judge, named, run
from kgtutor.models.samplers import wrong_answers

pytestmark = pytest.mark.filterwarnings("ignore")  # mutants misuse PyTorch

# Mutants that are right after all: for each exercise, a reason and a piece of each one's name,
# in which `$` marks the end.
SYMMETRIC = "the formula treats the two alike"
SAME_SIZE = "it reads the same size from elsewhere"
BOUND = "any bound on the ids will do"
BROADCAST = "broadcasting supplies the axis"
ROUNDED = "it agrees to the places that are asked for"
EQUIVALENT = {
    "pairwise_distances": {
        SYMMETRIC: ["(table[None, :, :] - queries[:, None, :])"],
        "a last `:` says nothing": ["queries[:, None] -", "table[None, :])"],
    },
    "filtered_ranks": {"there are no ties, and the answer is filtered": ["scores >= target"]},
    "constant_hits_at_10": {ROUNDED: ["1999", "2001"]},
    "shares_a_pair": {BOUND: ["num_entities fixed"], "keys stay distinct": ["num_entities - t"]},
    "transe_scores": {SYMMETRIC: ["h and r swapped"]},
    "distmult_scores": {SYMMETRIC: ["h and r swapped"]},
    "complex_product": {SYMMETRIC: ["a and b swapped"]},
    "margin_loss": {SYMMETRIC: ["negative and margin swapped"]},
    "wrong_answers": {
        SAME_SIZE: ["len(relation)"],
        "it matters only if every entity is an answer": [
            "answers = answers$",
            "answers / (",
            "answers <= among",
            "u + skipped",
        ],
    },
    "gcn_weights": {
        "edges run both ways": ["bincount(sender", "sender and receiver swapped"],
        "every node has a self-loop": ["bincount(receiver)", "num_nodes fixed", "num_nodes from"],
    },
    "segment_softmax": {BOUND: ["num_segments fixed", "num_segments from max of segment"]},
    "attend_in_dgl": {BROADCAST: ["logits[:,]"]},
    "circular_correlation": {SAME_SIZE: ["n=b.shape"]},
    "redundancies": {BOUND: ["zeros(len(which", "zeros(len(first", "zeros(len(second"]},
    "weight_totals": {"the division is exact": ["//"]},
    "combine_in_dgl": {SAME_SIZE: ["len(messages)", "len(logic)", "len(logits)"]},
    "best_threshold": {"one number in a tensor is one number": ["extra axis"]},
    "wgcn_layer": {BROADCAST: ["['relation'],]"]},
    "alpha_gradient": {"zeros are zeros": ["upstream.new_zeros"]},
    "as_picture": {SAME_SIZE: ["len(r)"]},
    "encoder_output": {"1 is the default axis": ["F.elu(z))$"]},
    "two_hop_pairs": {"only zero or not zero counts": ["] = 2"]},
    "transe_as_convkb": {"a list holds the same values": ["filters = [["]},
    "sampler_and_filter": {"a tensor serves as a size": ["(again.sum(),)"]},
    "ignores_test": {"any seed will do": ["seed(1)"], SYMMETRIC: ["test and other_test swapped"]},
    "n3": {SYMMETRIC: ["swapped"]},
    "squared_moduli": {"axis 1 is the last": ["dim=1"]},
    "basic_dura": {SYMMETRIC: ["swapped"]},
    "dura": {SYMMETRIC: ["h and t swapped", "hr and tr swapped"]},
    "diagonal_dura": {SYMMETRIC: ["h2 and t2 swapped", "r2 and lambda2 swapped"]},
    "keep_largest": {"squares keep the order of sizes": ["table.square()"]},
    "standard_errors": {ROUNDED: ["total(1, 8)", "total(1, 10)"]},
    "gap_interval": {"either has the right type": ["b.new_tensor"]},
    "true_triples": {"no label is above 1": [">= '1'"]},
    "reliability_points": {"a list holds the same values": ["return [pairs"]},
    "chance_if_unrecorded": {SYMMETRIC: ["confidence and missing swapped"]},
    "stretch_and_shift": {SYMMETRIC: ["h and stretch swapped"]},
    "indicator": {"either is on the right device": ["numbered(num_entities, query)"]},
    "heaviest_walks": {"a list holds the same values": ["return rows"]},
    "relation_graph": {
        BOUND: ["num_entities fixed", "num_entities from max"],
        "only zero or not zero counts": ["] = 2"],
        "a list holds the same values": ["return [first"],
    },
    "body_matrix": {SAME_SIZE: ["shape[2]"]},
    "rule_counts": {"one number in a tensor is one number": ["return ((", ", predictions.sum())"]},
    "confidence": {SYMMETRIC: ["predicted and unseen_failures swapped"]},
    "max_plus_ranks": {"a list holds the same values": ["return [1 + "]},
    "ranking_loss": {"axis 1 is the last": ["logsumexp(1,"]},
}


def unexplained(exercise, survivors):
    """The survivors that have no excuse, and the excuses that have no survivor."""
    pieces = list(chain(*EQUIVALENT.get(exercise.name, {}).values()))
    pairs = [(piece, name) for piece in pieces for name in survivors if piece in f"{name}$"]
    return {*survivors, *pieces} - {*chain(*pairs)}


@each_exercise
def test_every_mutant_fails_a_case_that_every_seed_has(chapter, exercise):
    trials = [(case, run(exercise, exercise.solution, case)) for case in exercise.fixed_cases()]

    def survives(mutant):
        try:
            return not any(
                compare(exercise, run(exercise, mutant, case, expected), expected)
                for case, expected in trials
            )
        except Exception:
            return False

    tried = list(mutants(exercise))
    assert tried and survives(exercise.solution)
    assert not unexplained(exercise, [name for name, mutant in tried if survives(mutant)])


@pytest.mark.full
@each_exercise
def test_mutants_fail_the_whole_check_on_fresh_seeds(chapter, exercise):
    for seed, (name, mutant) in list(enumerate(mutants(exercise), 1))[::8]:
        if name in unexplained(exercise, [name]):
            assert judge(exercise, mutant, seed).status == "failed", name


@each_exercise
def test_the_cases_vary_each_argument_and_each_axis(chapter, exercise):
    cases = [named(exercise, case) for case in exercise.fixed_cases()]
    handed_out = stub(chapter, exercise.name)
    parameters = inspect.signature(handed_out).parameters
    assert all(list(case) == list(parameters) for case in cases)
    stated = re.findall(r", (\d)[],]", handed_out.__doc__ or "")  # as in [T, 3]
    for name in parameters:
        values = [case[name] for case in cases]
        assert len({repr(value) for value in values}) > 1, name
        if isinstance(values[0], Tensor):
            for lengths in zip(*(value.shape[::-1] for value in values), strict=False):
                assert len(set(lengths)) > 1 or str(lengths[0]) in stated, name


def one_row_for_all(known, entity, relation, count):
    """Each query's own wrong answers, but from the same random numbers."""
    queries = zip(entity[:, None], relation[:, None], strict=True)
    return torch.cat([(torch.manual_seed(0), wrong_answers(known, *x, count))[1] for x in queries])


def added_in_place(triples, alpha, num_nodes):
    matrix = torch.zeros(num_nodes, num_nodes)
    matrix[triples[:, 0], triples[:, 2]] += alpha[triples[:, 1]]
    return matrix + matrix.T + torch.eye(num_nodes)


def unsquared(h, t, hr, tr, lambda1, lambda2):
    lengths = [each.square().sum(1).sqrt() for each in (h, t, hr, tr)]
    return lambda1 * sum(lengths[:2]) + lambda2 * sum(lengths[2:])


def hop_by_hop(relations, paths):
    return sum(relations[step] * (step >= 0)[:, None] for step in paths.T)


@pytest.mark.parametrize(
    ("chapter", "name", "answer", "message"),
    [
        ("embeddings", "wrong_answers", one_row_for_all, "afresh"),
        ("embeddings", "wrong_answers", lambda *x: wrong_answers(*x).sort().values, "afresh"),
        ("sacn", "weighted_adjacency", added_in_place, "`+=`"),
        ("kbgat", "path_vectors", hop_by_hop, "loop"),
        ("dura", "dura", unsquared, "squared lengths"),
    ],
)
def test_slips_that_no_mutant_makes(chapter, name, answer, message):
    verdict = judge(CHAPTERS[chapter][name], answer)
    assert verdict.status == "failed" and message in verdict.message
