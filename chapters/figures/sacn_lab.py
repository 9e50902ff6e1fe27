"""Figures for lab 5."""

import pandas as pd
import torch
from torch import Tensor

from kgtutor.data import KnowledgeGraph
from kgtutor.models.families import ComposedSettings
from kgtutor.models.sacn import WGCN
from kgtutor.viz.diagrams import arrow, blank, box, draw_graph
from kgtutor.viz.style import BLUE, GREEN, GREY, ORANGE, RED, Plot


def parts() -> Plot:
    """One step of training, with the part that builds each box."""
    plot, ax = blank(4.2)
    facts = box(ax, 0.75, 3.7, "training facts\n[T, 3]", GREY)
    edges = box(ax, 2.9, 3.7, "Part 1\ntwo_way_edges", GREEN)
    layer = box(ax, 5.2, 3.7, "Part 2\nWeightedLayer", GREEN)
    entities = box(ax, 0.75, 2.55, "entity table\n[N, d]", BLUE)
    encoder = box(ax, 4.05, 2.55, "Part 3\nGraphEncoder", GREEN)
    relations = box(ax, 0.75, 1.3, "relation table\n[2R, d]", BLUE)
    decoder = box(ax, 4.05, 1.3, "Part 4\nConvDecoder", ORANGE)
    loss = box(ax, 7.0, 1.3, "Part 5\nloss_against_all", RED)
    batch = box(ax, 5.55, 0.25, "a batch of B queries", GREY)
    arrow(ax, facts, edges)
    arrow(ax, edges, encoder, "2T edges")
    arrow(ax, layer, encoder, "two of them")
    arrow(ax, entities, encoder, "every row")
    arrow(ax, encoder, decoder, "heads [B, d] and candidates [N, d]")
    arrow(ax, relations, decoder, "relations [B, d]")
    arrow(ax, decoder, loss, "scores [B, N]")
    arrow(ax, batch, decoder, "which rows")
    arrow(ax, batch, loss, "answers")
    note = "Part 6, MySACN, owns the two tables\nand joins the parts."
    ax.text(0.1, 0.4, note, va="center", size=9.5, weight="bold", color=BLUE)
    return plot


def small_graph(graph: KnowledgeGraph) -> Plot:
    """The lab's four facts, with every id in brackets."""
    nodes = [f"{name} ({number})" for number, name in enumerate(graph.entities)]
    kinds = [f"{name} ({number})" for number, name in enumerate(graph.relations)]
    facts = [(nodes[h], kinds[r], nodes[t]) for h, r, t in graph.train.tolist()]
    places = dict(zip(nodes, [(0, 1), (0, 0), (1.2, 0.5), (2.2, 0.5)], strict=True))
    return draw_graph(facts, "Four facts, with their ids", positions=places, height=2.4)


@torch.no_grad()
def encoder_steps(graph: KnowledgeGraph, table: Tensor) -> pd.DataFrame:
    """One number a node, on its way through an encoder whose parameters are all 0.5."""
    encoder = WGCN(graph, ComposedSettings(layers=2, dropout=0.0), 1)
    for parameter in encoder.parameters():
        parameter.fill_(0.5)
    steps = {"the table": (features := table)}
    for number, (layer, norm) in enumerate(zip(encoder.layers, encoder.norms, strict=True), 1):
        steps[f"layer {number}"] = summed = layer(features, encoder.edges)
        steps[f"batch norm {number}"] = normalised = norm(summed)
        steps[f"tanh {number}"] = features = normalised.tanh()
    rows = {name: each.flatten().tolist() for name, each in steps.items()}
    return pd.DataFrame(rows, index=list(graph.entities)).T.round(3)
