"""Each method's whole loss, its gradient and its scores, against the formulas in by_hand.py."""

from functools import partial

import by_hand as hand
import numpy as np
import pytest
import torch
from by_hand import ATTRIBUTES, BOTH, EVERY_QUERY, FACTS, INVERSES, NEW_FACTS, N, R
from checking import (
    RATE,
    check_loss,
    check_scores,
    fixed_negatives,
    in_blocks,
    kbgat_edges,
    lan_loss,
    observe,
    tiny_graph,
    tiny_model,
    weights_of,
    whole_loss,
)
from toys import FORMS, numbered_graph, random_triples

from kgtutor.models import build, losses, samplers


@pytest.fixture(params=FORMS)
def form(request, monkeypatch):
    return in_blocks(request.param, monkeypatch)


def cases(names, **named):
    return pytest.mark.parametrize(names, named.values(), ids=named)


def moved_by_decay(model, stage=0):
    """The weights that a stage's optimiser changes when the loss has no slope."""
    before = weights_of(model)
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    model.stages()[stage].optimizer().step()
    return {key for key, value in weights_of(model).items() if (value != before[key]).any()}


# LAN

MARGIN = {"loss": "margin", "margin": 1.5}, hand.margin(1.5)
SOFTMAX = {"loss": "sampled-softmax"}, hand.sampled_softmax
WITH_UNSEEN = EVERY_QUERY + [(e, q) for e in range(N, N + 3) for q in range(2 * R)]


@cases(
    ("method", "loss", "more"),
    default=({}, MARGIN, {}),
    paper=({"logic": "paper", "mask": "none"}, MARGIN, {"share_negatives": False, "side": "tail"}),
    pair=({"mask": "pair", "subtask": False}, SOFTMAX, {"side": "head"}),
    logic=({"aggregator": "logic", "logic": "paper", "decoder": "complex"}, SOFTMAX, {}),
    query=({"aggregator": "query-attention", "decoder": "analogy"}, MARGIN, {}),
    no_query=({"aggregator": "global-attention"}, SOFTMAX, {"share_negatives": False}),
    mean=(
        {"aggregator": "mean", "decoder": "distmult"},
        ({"loss": "logistic"}, hand.logistic()),
        {},
    ),
    shifted=({"aggregator": "mean"}, ({"loss": "logistic", "margin": 0.5}, hand.logistic(2.0)), {}),
)
def test_lan(form, method, loss, more, monkeypatch):
    model = tiny_model("lan", negatives=2, **method, **loss[0], **more, **form)
    found, asked, wrong = lan_loss(model, monkeypatch)
    check_loss(model, found, lambda w: hand.LAN(w, **method).loss(asked, wrong, loss[1]))
    check_scores(model, lambda w, q: hand.LAN(w, **method).scores(q), queries=WITH_UNSEEN)


def test_lan_with_fewer_triples_than_relations(form, monkeypatch):
    model = tiny_model("lan", side="tail", negatives=2, **MARGIN[0], **form)
    found, asked, wrong = lan_loss(model, monkeypatch, FACTS[2:7])
    check_loss(model, found, lambda w: hand.LAN(w).loss(asked, wrong, MARGIN[1]))


def lists_of(model):
    """The neighbours that the model keeps, in its order."""
    explain, lists = model.eval().scorer(torch.tensor(NEW_FACTS)).explain, []
    for entity in range(N + 3):
        columns = explain(entity, 0)
        lists.append(
            list(zip(*(columns[k].tolist() for k in ("relation", "neighbour")), strict=True))
        )
        assert set(lists[-1]) <= set(hand.neighbours(entity))
        assert len(set(lists[-1])) == min(model.settings.neighbours, len(hand.neighbours(entity)))
    return lists


@pytest.mark.parametrize(("aggregator", "cap"), [("lan", 2), ("lstm", 64)])
def test_lan_where_the_order_of_neighbours_matters(form, aggregator, cap, monkeypatch):
    model = tiny_model(
        "lan", aggregator=aggregator, neighbours=cap, negatives=2, **MARGIN[0], **form
    )
    kept = lists_of(model)
    formula = partial(hand.LAN, aggregator=aggregator, lists=kept.__getitem__)
    check_scores(model, lambda w, q: formula(w).scores(q), queries=WITH_UNSEEN)

    whole = [[] for _ in range(N)]  # training reads each list from a random place
    for entity, relation, neighbour in zip(
        model.lists.receiver, model.lists.relation, model.lists.sender, strict=True
    ):
        whole[entity].append((int(relation), int(neighbour)))
    shifts = observe(monkeypatch, model, "shifts")
    found, asked, wrong = lan_loss(model, monkeypatch)
    kept[:] = [np.roll(each, -int(shifts[0][0]), axis=0)[:cap].tolist() for each in whole]
    check_loss(model, found, lambda w: formula(w).loss(asked, wrong, MARGIN[1]))


def test_lan_explains_with_the_weights_that_it_uses(form):
    model = tiny_model("lan", **form).eval()
    formula, explain = hand.LAN(weights_of(model)), model.scorer(torch.tensor(NEW_FACTS)).explain
    for entity, query in [(0, 1), (2, 6), (N + 1, 2)]:
        found = {name: column.tolist() for name, column in explain(entity, query).items()}
        hood = list(zip(found["relation"], found["neighbour"], strict=True))
        assert found["weight"] == pytest.approx(formula.weights(entity, query, hood))
        assert found["logic"] == pytest.approx(
            [formula.logic_weight(entity, r, query) for r, _ in hood]
        )


def test_lan_penalises_its_encoder_only(form):
    model = tiny_model("lan", regularizer="l2", reg_weight=0.1, **form)
    assert moved_by_decay(model) == {"normals", "queries", "attention", "readout"}


# SACN, and the baselines that are networks

BCE = (
    {"loss": "bce", "smoothing": 0.1, "prior_offset": False},
    partial(hand.one_to_n, smoothing=0.1),
)
OFFSET = (
    {"loss": "bce", "smoothing": 0.2, "prior_offset": True},
    partial(hand.one_to_n, smoothing=0.2, offset=np.log(N)),
)
UNSMOOTHED = BCE[0] | {"smoothing": 0.0}, partial(hand.one_to_n, smoothing=0.0)
SMOOTHED = {"loss": "softmax", "smoothing": 0.1}, partial(hand.cross_entropy, smoothing=0.1)
BY_TRIPLE = (
    {"loss": "softmax", "smoothing": 0.0, "answers_per_row": 1},
    partial(hand.cross_entropy, queries=[(e, r) for e, r, _ in BOTH]),
)
TYPE_NODES = FACTS + [(e, R + kind, N + kind) for e, kind, _ in ATTRIBUTES]
VALUE_NODES = FACTS + [(e, R + kind, N + value) for e, kind, value in ATTRIBUTES]


def check_network(model, encoder, decoder, loss):
    check_scores(model, lambda w, q: hand.network(w, encoder, decoder, False)(q))
    check_loss(
        model, whole_loss(model), lambda w: loss(hand.network(w, encoder, decoder, True, RATE))
    )


@cases(
    ("settings", "encoder", "loss"),
    paper=({"input_dim": 3, "hidden_dim": 5}, {}, BCE),
    softmax=({"kernel_width": 2}, {}, SMOOTHED),
    types=({"attributes": "type", "layers": 1}, {"facts": TYPE_NODES, "layers": 1}, OFFSET),
    values=(
        {"attributes": "value", "relation_weights": "equal"},
        {"facts": VALUE_NODES},
        BY_TRIPLE,
    ),
    no_edges=({"graph": "self-loops"}, {"facts": []}, SMOOTHED),
    conv_transe=({"layers": 0}, {"layers": 0}, UNSMOOTHED),
)
def test_sacn(form, settings, encoder, loss):
    model = tiny_model("sacn", kernels=2, dropout=RATE, **settings, **loss[0], **form)
    check_network(model, partial(hand.wgcn, **encoder), hand.conv_transe, loss[1])


@pytest.mark.parametrize(("kind", "learned"), [("learned", R + 1), ("equal", 2), ("ones", 0)])
def test_which_of_sacn_s_edge_weights_are_learned(kind, learned):
    layer = tiny_model("sacn", relation_weights=kind).encoder.layers[0]
    weights = layer.alpha, layer.alpha_self
    assert sum(each.numel() for each in weights if each.requires_grad) == learned
    assert all(each.requires_grad or (each == 1).all() for each in weights)


def test_sacn_s_shuffled_graph_is_the_same_graph_with_other_names():
    def relations_of_each(graph):
        edges = tiny_model("sacn", graph=graph).encoder.edges
        return [sorted(edges.relation[edges.receiver == node].tolist()) for node in range(N)]

    full, shuffled = map(relations_of_each, ("full", "shuffled"))
    assert full != shuffled and sorted(full) == sorted(shuffled)


def test_a_row_of_labels_holds_all_of_a_hub_s_answers():
    hub = numbered_graph(torch.tensor([(0, 0, tail) for tail in range(1, 41)]), 41, 1)
    (batch,) = build("sacn", hub, dim=4, loss="bce", batch_size=100).stages()[0].batches()
    assert batch.row.bincount().max() == 40


def compgcn(composition, layers, scoring, decoder, **more):
    settings = {"composition": composition, "layers": layers}
    encoder = partial(hand.compgcn, **settings)
    return "compgcn", settings | more | {"scoring": scoring}, encoder, decoder


@cases(
    ("name", "settings", "encoder", "decoder"),
    conve=("conve", {"dim": 12, "kernels": 2}, hand.no_encoder, hand.conve),
    tucker=("tucker", {}, hand.no_encoder, hand.tucker),
    rgcn=("rgcn", {"layers": 2, "bases": 3}, hand.rgcn, hand.distmult_decoder),
    product=compgcn("product", 1, "conve", hand.conve, dim=12, kernels=2),
    difference=compgcn("difference", 2, "distmult", hand.distmult_decoder),
    correlation=compgcn("correlation", 1, "distmult", hand.distmult_decoder, dim=5),
)
def test_network_baselines(form, name, settings, encoder, decoder):
    model = tiny_model(name, dropout=RATE, **settings, **SMOOTHED[0], **form)
    check_network(model, encoder, decoder, SMOOTHED[1])


# DURA, and the other tables of vectors


@pytest.mark.parametrize(
    ("scoring", "regularizer", "weighted"),
    [
        *((scoring, "dura", True) for scoring in ("cp", "complex", "rescal")),
        *(("complex", name, False) for name in hand.REGULARIZERS),
        *(
            ("cp", "n3", False),
            ("cp", "basic-dura", False),
            ("rescal", "fro", False),
            ("rescal", "basic-dura", False),
        ),
    ],
)
def test_dura(form, scoring, regularizer, weighted):
    settings = {"regularizer": regularizer, "weighted": weighted, "answers_per_row": 2}
    settings |= {"reg_weight": 0.3} if regularizer != "none" else {}
    settings |= {"lambda1": 0.5, "lambda2": 1.5} if regularizer == "dura" else {}
    model = tiny_model(scoring, loss="softmax", smoothing=0.0, **settings, **form)

    def formula(w):
        fit = hand.cross_entropy(partial(hand.embeddings, w, scoring=scoring), weighted=weighted)
        return fit + 0.3 * hand.mean_penalty(w, scoring, hand.REGULARIZERS[regularizer])

    check_loss(model, whole_loss(model), formula)
    check_scores(model, partial(hand.embeddings, scoring=scoring))


@pytest.mark.parametrize("reciprocal", [True, False])
@pytest.mark.parametrize("scoring", ["cp", "complex", "rescal"])
def test_dura_with_and_without_reciprocals_and_relation_prediction(form, scoring, reciprocal):
    weight, facts = 0.4 * (scoring != "rescal"), BOTH if reciprocal else FACTS
    settings = {"reciprocal": reciprocal, "relation_weight": weight, "reg_weight": 0.3}
    model = tiny_model(f"{scoring}-dura", loss="softmax", **settings, **form)

    def formula(w):
        scores = partial(hand.embeddings, w, scoring=scoring)
        fit = np.mean([hand.cross_entropy(scores, facts=side) for side in (FACTS, INVERSES)])
        fit += weight * hand.relation_prediction(w, scoring, facts)
        return fit + 0.3 * hand.mean_penalty(w, scoring, hand.dura(1, 1), facts)

    check_loss(model, whole_loss(model), formula)
    check_scores(model, partial(hand.embeddings, scoring=scoring))


@pytest.mark.parametrize("loss", ["softmax", "bce"])
def test_a_shared_sample_stands_for_every_entity(form, loss, monkeypatch):
    model = tiny_model("complex", loss=loss, negatives=3, smoothing=0.1, **form)
    draws = observe(monkeypatch, model, "draw_rivals")
    found, sample = whole_loss(model), draws[0].tolist()
    (batch,) = model.batches()
    later = torch.stack([model.draw_rivals(batch, False) for _ in range(30)])
    assert len(sample) == 3 and later.unique().tolist() == list(range(N))

    def formula(w):
        rows = hand.embeddings(w, hand.ASKED, "complex") - np.log(N) * (loss == "bce")
        scores = dict(zip(hand.ASKED, rows, strict=True))
        pairs = [(scores[e, r][t], scores[e, r][sample]) for e, r, t in BOTH]
        if loss == "bce":
            pulled = 0.9 * sum(true for true, _ in pairs) / rows.size + rows[:, sample].mean() / N
            return hand.softplus(rows[:, sample]).mean() - pulled
        return np.mean([
            np.log(np.exp(true) + N * np.exp(false).mean()) - 0.9 * true - 0.1 * false.mean()
            for true, false in pairs
        ])  # fmt: skip

    check_loss(model, found, formula)


def test_a_distance_against_all_entities(form):
    model = tiny_model("complex", scoring="transe", loss="softmax", smoothing=0.0, **form)
    scores = partial(hand.embeddings, scoring="transe")
    check_loss(model, whole_loss(model), lambda w: hand.cross_entropy(partial(scores, w)))


@cases(
    ("name", "settings"),
    blocks_of_queries=("complex", {"batch_size": 400}),
    few_rows_on_the_sphere=("transe", {"batch_size": 2, "negatives": 2}),
    few_rows_but_all_decay=("complex", {"batch_size": 2, "negatives": 2, "regularizer": "l2"}),
)
def test_a_step_on_a_larger_graph_is_the_plain_form_s(name, settings, monkeypatch):
    graph, results = numbered_graph(random_triples(200, 200, 2), 200, 2), []
    for form in "plain", "cpu":
        torch.manual_seed(0)
        model = build(name, graph, dim=4, **settings, **in_blocks(form, monkeypatch)).double()
        (stage,) = model.stages()
        with torch.sparse.check_sparse_tensor_invariants(False):
            (loss := stage.loss(next(iter(stage.batches())))).backward()
            stage.optimizer().step()
        results.append((loss, model.state_dict()))
    torch.testing.assert_close(*results)


ADVERSARIAL = {"loss": "self-adversarial", "temperature": 0.5}


@cases(
    ("scoring", "settings", "loss"),
    transe=("transe", *MARGIN),
    transe_l2=("transe-l2", {"loss": "logistic", "margin": 1.5}, hand.logistic(1.5)),
    distmult=("distmult", {"loss": "logistic"}, hand.logistic()),
    analogy=("analogy", SOFTMAX[0] | {"reciprocal": True}, SOFTMAX[1]),
    rotate=("rotate", *MARGIN),
    adversarial=("rotate", ADVERSARIAL | {"margin": 3.0}, hand.self_adversarial(3.0, 0.5)),
)
def test_losses_against_negatives(form, scoring, settings, loss):
    settings = {"reciprocal": False, "regularizer": "none", "negatives": 3} | settings
    model = tiny_model("complex", scoring=scoring, sampler=fixed_negatives, **settings, **form)
    scores = partial(hand.embeddings, scoring=scoring, on_sphere="transe" in scoring)
    gradient = settings["loss"] != "self-adversarial"  # which holds its weights constant: see below
    check_loss(
        model,
        whole_loss(model),
        lambda w: hand.against_negatives(partial(scores, w), loss),
        gradient,
    )
    check_scores(model, scores)


def test_the_self_adversarial_weights_are_held_constant():
    false = np.array([0.5, -1.0, 2.0])
    negative = torch.tensor(false[None], requires_grad=True)
    losses.self_adversarial_loss(torch.ones(1), negative, 0.5).backward()
    expected = hand.softmax(0.5 * false) / (1 + np.exp(-false)) / 2
    assert negative.grad[0].tolist() == pytest.approx(expected)


# KBGAT

STAGES = {
    "transe": {"loss": "margin", "margin": 1.0, "negatives": 2, "batch_size": 100},
    "encoder": {"loss": "margin", "margin": 1.5, "negatives": 3, "dropout": RATE},
    "decoder": {"loss": "logistic", "negatives": 4, "dropout": RATE / 2},
}


def kbgat(**settings):
    usual = {"input_dim": 3, "filters": 3, "sampler": fixed_negatives}
    stages = {name: own | settings.pop(name, {}) for name, own in STAGES.items()}
    return tiny_model("kbgat", **usual | stages | settings)


def test_kbgat_s_transe(form, monkeypatch):
    monkeypatch.setitem(samplers.SAMPLERS, "filtered", fixed_negatives)
    model = kbgat(**form)
    scores = partial(hand.embeddings, scoring="transe", on_sphere=True, prefix="transe.")
    loss = hand.margin(1.0)
    check_loss(
        model, whole_loss(model), lambda w: hand.against_negatives(partial(scores, w), loss, 2)
    )
    check_scores(model, scores)
    check_scores(model, scores, model.stages()[0].scorer)


@cases(
    ("settings", "options", "loss"),
    default=({}, {}, hand.margin(1.5)),
    paper=({"inverse_edges": False}, {}, hand.margin(1.5)),
    uniform=(
        {"attention": "uniform", "hops": 1, "encoder": {"loss": "logistic"}},
        {"attend": lambda b: np.ones(len(b)) / len(b)},
        hand.logistic(1.5),
    ),
    no_relations=({"use_relations": False}, {"use_relations": False}, hand.margin(1.5)),
)
def test_kbgat_s_encoder(form, settings, options, loss):
    model = kbgat(**settings, **form)
    edges = kbgat_edges(
        model, FACTS if "inverse_edges" in settings else BOTH, settings.get("hops", 2)
    )
    scores = partial(hand.kbgat_scores, edges=edges, **options)
    with torch.no_grad():
        model.stages()[1].start()
        model.entities *= torch.arange(1, N + 1)[:, None]  # training leaves the sphere
    found = whole_loss(model, 1)
    check_loss(model, found, lambda w: hand.against_negatives(partial(scores, w, rate=RATE), loss))
    check_scores(model, scores)


def test_kbgat_s_decoder(form):
    model = kbgat(**form)
    with torch.no_grad():
        model.stages()[2].start()

    def formula(w):
        return hand.against_negatives(partial(hand.convkb, w, rate=RATE / 2), hand.logistic(), 4)

    check_loss(model, whole_loss(model, 2), formula)
    check_scores(model, hand.convkb)


@torch.no_grad()
def test_each_stage_starts_where_the_last_ended(form):
    model, alone = kbgat(**form).train(), tiny_model("convkb", **form)
    for stage in *model.stages()[1:], alone.stages()[1]:
        stage.start()
    w = weights_of(model)
    entities, relations = hand.kbgat_encoder(w, kbgat_edges(model, BOTH))  # with no dropout
    np.testing.assert_allclose(w["decoder.entities"], entities)
    np.testing.assert_allclose(w["decoder.relations"], relations)
    for each, to in (w, ""), (weights_of(alone), "decoder."):
        np.testing.assert_allclose(
            each[to + "entities"], [*map(hand.unit, each["transe.entities"])]
        )
        np.testing.assert_allclose(each[to + "relations"], each["transe.relations"])


def test_each_stage_trains_its_own_weights(form):
    model = kbgat(regularizer="l2", reg_weight=0.1, **form)
    names = {name for name, _ in model.named_parameters()}
    assert moved_by_decay(model, 0) == set()
    assert moved_by_decay(model, 1) == {x for x in names if not x.startswith(("transe", "decoder"))}
    assert moved_by_decay(model, 2) == {x for x in names if x.startswith("decoder")}


@torch.no_grad()
def test_kbgat_s_layers_start_by_keeping_what_transe_learned():
    model = build("kbgat", tiny_graph(), dim=16, filter_start="translation")
    assert torch.equal(model.encoder.restored(model.entities), model.entities)
    assert torch.equal(model.encode()[1], model.relations)
    w = weights_of(model)
    transe = hand.embeddings(w, EVERY_QUERY, "transe", prefix="decoder.")
    np.testing.assert_allclose(hand.convkb(w, EVERY_QUERY) - w["decoder.offset"], transe, rtol=0.2)


def test_kbgat_caps_its_auxiliary_edges():
    capped, whole = (tiny_model("kbgat", max_paths=cap).edges for cap in (1, None))
    most = [edges.receiver[edges.hops == 2].bincount().max() for edges in (capped, whole)]
    assert most[0] == 1 < most[1]


def test_each_stage_has_its_own_schedule(form):
    model = kbgat(
        transe={"epochs": 2, "batch_size": 11, "lr": 0.3},
        encoder={"epochs": 3, "batch_size": 6, "lr": 0.2, "halve_lr_every": 2},
        decoder={"epochs": 4, "batch_size": 4, "lr": 0.1, "halve_lr_every": None},
        **form,
    )
    stages = model.stages()
    found = [(x.epochs, len(list(x.batches())), x.optimizer().defaults["lr"]) for x in stages]
    assert found == [(2, 1, 0.3), (3, 2, 0.2), (4, 3, 0.1)]
    assert [stages[1].lr_factor(done) for done in range(5)] == [1, 1, 0.5, 0.5, 0.25]
    assert stages[2].lr_factor(100) == 1


# Optimisers


@pytest.mark.parametrize(
    ("name", "kind"), [("lan", "Adam"), ("sacn", "Adam"), ("kbgat", "Adam"), ("cp", "Adagrad")]
)
def test_the_optimiser_is_the_paper_s(form, name, kind):
    model = tiny_model(name, lr=0.123, regularizer="l2", reg_weight=0.25, **form)
    optimizer = model.stages()[-1].optimizer()
    group = optimizer.param_groups[-1]
    assert (type(optimizer).__name__, group["lr"], group["weight_decay"]) == (kind, 0.123, 0.25)
