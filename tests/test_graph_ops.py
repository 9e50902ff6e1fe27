import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kgtutor.models.graph_ops import Edges, edge_products, neighbour_sum, segment_softmax

# Few nodes, so that parallel edges and self-loops are common; node 5 is always isolated.
edge_lists = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=14)


def edges_of(pairs):
    return Edges(*torch.tensor(pairs, dtype=torch.long).view(-1, 2).T, 6)


@given(edge_lists)
def test_neighbour_sum_is_a_product_with_the_adjacency_matrix(pairs):
    edges = edges_of(pairs)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((6, 3), (len(pairs),))]
    adjacency = torch.zeros(6, 6).index_put((edges.receiver, edges.sender), inputs[1], True)
    outputs, upstream = [neighbour_sum(*inputs, edges), adjacency @ inputs[0]], torch.randn(6, 3)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs, upstream) for each in outputs))


@given(st.lists(st.integers(0, 3), max_size=12), st.sampled_from([1.0, 1e4, 1e30]))
def test_segment_softmax_is_a_softmax_in_each_segment(segments, scale):
    segment = torch.tensor(segments, dtype=torch.long)
    logits = (scale * torch.randn(len(segment))).requires_grad_()
    expected = torch.zeros(len(segment))
    for each in range(5):
        expected[segment == each] = logits[segment == each].softmax(0)
    outputs, upstream = [segment_softmax(logits, segment, 5), expected], torch.randn(len(segment))
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits, upstream) for each in outputs))


@given(edge_lists, st.integers(1, 4), st.integers(0, 99))
def test_neighbour_lists_are_capped_without_repeats(pairs, limit, shift):
    edges, nodes = edges_of(pairs), torch.tensor([5, 0, 3, 0])
    owner, edge = edges.incoming(nodes, limit, torch.full((4,), shift))
    assert torch.equal(edges.receiver[edge], nodes[owner])
    for index, node in enumerate(nodes.tolist()):
        degree = sum(receiver == node for _, receiver in pairs)
        assert len(edge[owner == index].unique()) == (owner == index).sum() == min(limit, degree)


@pytest.mark.parametrize("count", [0, 5, 15, 200])  # the last has more edges than there are pairs
def test_edge_products_take_parallel_edges_in_any_number(count):
    generator = torch.Generator().manual_seed(count)
    edges = Edges(*torch.randint(3, (2, count), generator=generator), 8)
    receivers, senders = torch.randn(2, 8, 5, generator=generator)
    expected = (receivers[edges.receiver] * senders[edges.sender]).sum(1)
    torch.testing.assert_close(edge_products(receivers, senders, edges), expected)
