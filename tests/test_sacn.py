import torch
from toys import train

from kgtutor.models import build
from kgtutor.models.sacn import translational_convolution


def test_a_kernel_of_two_ones_is_a_translation():
    entity, relation = torch.randn(2, 4, 6)
    maps = translational_convolution(entity, relation, torch.ones(1, 2, 1))
    torch.testing.assert_close(maps[:, 0], entity + relation)


def test_an_even_kernel_has_one_zero_fewer_on_the_left():
    kernel = torch.tensor([[[1.0, 10.0], [0.0, 0.0]]])
    maps = translational_convolution(torch.tensor([[1.0, 2.0, 3.0]]), torch.zeros(1, 3), kernel)
    assert maps.flatten().tolist() == [21, 32, 3]


def test_attribute_nodes_are_merged_by_type_and_never_ranked(world):
    for kind, names in {"type": world.attribute_types, "value": world.attribute_values}.items():
        model = build("sacn", world, attributes=kind, dim=4)
        assert model.encoder.edges.num_nodes == world.num_entities + len(names)
        assert len(model.encoder.edges) == 2 * (len(world.train) + len(world.attributes))
        assert len(model.encode().answers) == world.num_entities


def test_the_controls(small):
    kinds = {
        kind: train("sacn", small, relation_weights=kind) for kind in ("learned", "equal", "ones")
    }
    weights = {kind: run.model.relation_weights()["layer 1"][:3] for kind, run in kinds.items()}
    assert weights["learned"].nunique() == 3 and weights["equal"].nunique() == 1
    assert set(weights["ones"]) == {1} and abs(weights["equal"].iloc[0] - 0.05) > 1e-4

    full, loops, shuffled = (
        build("sacn", small, graph=kind).encoder.edges
        for kind in ("full", "self-loops", "shuffled")
    )
    assert len(loops) == 0 and not torch.equal(full.offsets, shuffled.offsets)
    assert torch.equal(full.offsets.diff().sort().values, shuffled.offsets.diff().sort().values)


def test_evaluation_encodes_the_graph_once(small):
    run, calls = train("sacn", small), []
    run.model.encoder.layers[0].register_forward_hook(lambda *arguments: calls.append(1))
    run.evaluate(memory=1)
    assert len(calls) == 1


def test_the_folded_batch_norm_remembers_what_the_plain_one_does(small):
    plain, fast = (build("conv-transe", small, fast=x, dropout=0).scoring for x in (False, True))
    fast.load_state_dict(plain.state_dict())
    for h, r in torch.randn(3, 2, 4, 64, generator=torch.Generator().manual_seed(0)):
        plain.tail_query(h, r), fast.tail_query(h, r)
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())
