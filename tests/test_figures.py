"""What the chapters' figures say: their scales, their signs, and what they leave out."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.text import Text
from toys import clustered_graph

import kgtutor
from kgtutor import viz
from kgtutor.data import KnowledgeGraph
from kgtutor.figures import judging, kbgat, lan, messages, protocol, sacn


def words(plot):
    return "\n".join(text.get_text() for text in plot.findobj(Text))


@pytest.mark.parametrize("a_sender", [0.0, 1.0])
def test_gcn_and_gat_share_one_colour_scale(a_sender):
    edges = messages.edges_of(torch.tensor([[0, 0, 1], [1, 0, 2]]), 3)
    plot = messages.gcn_and_gat([*"abc"], torch.tensor([1.0, 2, 8]), edges, 0.0, a_sender)
    assert [image.get_clim() for ax in plot.axes for image in ax.images] == [(0, 1), (0, 1)]


@pytest.mark.parametrize("layers", [1, 2, 5])
def test_a_receptive_field_shows_nothing_beyond_the_slider(layers):
    chain = KnowledgeGraph.from_names(train=[(str(n), "next", str(n + 1)) for n in range(9)])
    chart = messages.receptive_field(chain, "0", layers).axes[1]
    heights = [bar.get_height() for bar in chart.patches]
    assert heights == pytest.approx([(depth + 2) / 10 for depth in range(layers)])
    assert [text.get_text() for text in chart.texts][layers:] == ["?"] * (5 - layers)


def test_a_sum_of_matrices_is_titled_with_one_sign_a_term():
    graph = KnowledgeGraph.from_names(train=[("x", "a", "y"), ("y", "b", "z")])
    firsts, seconds = {-2: "−2", -0.0: "0", 0.5: "0.5"}, {-2: "− 2", -0.0: "+ 0", 0.5: "+ 0.5"}
    for a, b in product(firsts, seconds):
        titles = [ax.get_title("left") for ax in sacn.weighted_sum_of_matrices(graph, [a, b]).axes]
        assert titles[:2] == [f"{firsts[a]} × a", f"{seconds[b]} × b"]


def test_a_value_that_rounds_to_zero_has_no_sign():
    table = pd.DataFrame([[-1e-5, 1.0]])
    for plot in (viz.bars(table, "x", digits=2), viz.heatmap(table, "x")):
        assert [text.get_text() for text in plot.axes[0].texts] == ["0.00", "1.00"]


@pytest.mark.parametrize(
    ("count", "title"), [(25, "All 25 relations"), (40, "15 highest and 15 lowest of 40 relations")]
)
def test_relation_weights_say_how_many_are_shown(count, title):
    plot = sacn.relation_weights(pd.DataFrame({"layer 1": np.arange(count)}).rename(str))
    assert title in words(plot) and len(plot.axes[0].patches) == min(count, 30)


def test_breakdowns_say_how_many_relations_are_shown():
    result = kgtutor.train("frequency", clustered_graph(3000, relations=20)).evaluate()
    assert "17 commonest of 20" in words(judging.by_relation({"a": result, "b": result}))
    triples = pd.DataFrame({"relation": list("abcdefgh"), "label": True, "score": 0.0})
    assert "6 commonest of\n8" in words(lan.thresholds(triples, dict.fromkeys("abcdefgh", 0)))


def test_counts_of_zero_keep_their_axis():
    nobody, zeros = torch.zeros(50, dtype=torch.bool), torch.zeros(50, dtype=torch.long)
    plot = kbgat.draws({"clean": zeros, "leaky": zeros}, nobody, torch.arange(50) == 3, "query")
    low, high = plot.axes[0].get_ylim()
    assert -1 < low < 0 and high >= 5 and not (plot.axes[0].get_yticks() % 1).any()
    assert "no negative is ever drawn" in words(plot)
    assert viz.bars({"a": 0.0, "b": 0.0}, "count").axes[0].get_xlim() == (0, 1)


def test_the_protocol_does_not_call_its_seeds_fresh():
    """The contest's seeds start at 0, which is also the seed that tuning uses."""
    assert "seed" in words(protocol.pipeline()) and "fresh" not in words(protocol.pipeline())
