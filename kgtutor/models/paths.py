"""KBGAT's auxiliary edges: a path of several edges, folded into one."""

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data.splits import shuffled_order
from kgtutor.models.graph_ops import Edges
from kgtutor.models.memory import require_memory

NO_RELATION = -1  # pads the path of an edge with fewer hops than the longest


def first_of_each(keys: Tensor) -> Tensor:
    """The position of each distinct key's first occurrence, in order of key."""
    keys, order = keys.sort(stable=True)
    return order[F.pad(keys[1:] != keys[:-1], (1, 0), value=True)[: len(keys)]]


def at_most(limit: int | None, sender: Tensor, receiver: Tensor, size: int) -> Tensor:
    """The positions of up to `limit` edges for each receiver, chosen by a fixed shuffle."""
    order = shuffled_order(receiver * size + sender, seed=0)
    lists = Edges(sender[order], receiver[order], size, position=order)
    return lists.position[lists.incoming(torch.arange(size), limit)[1]]


def n_hop_edges(triples: Tensor, num_entities: int, hops: int, cap: int | None = None) -> Edges:
    """The triples as edges from head to tail, and an edge for each pair 2 to `hops` steps apart.

    Each edge has a `path` [E, hops] of relations and a number of `hops`. A pair is joined by one
    of its shortest paths. With `cap`, a receiver gains at most that many edges of each length,
    found among cap^2 paths, so that hubs cost no more than other entities.
    """
    size = num_entities
    head, relation, tail = triples.unbind(1)
    found = [(head, tail, relation[:, None])]
    distinct = first_of_each(tail * size + head)
    distinct = distinct[at_most(None, head[distinct], tail[distinct], size)]
    steps = Edges(head[distinct], tail[distinct], size, relation=relation[distinct])
    reached = torch.cat([tail * size + head, torch.arange(size) * (size + 1)])  # and each itself

    frontier = steps.incoming(torch.arange(size), cap)[1]
    sender, receiver = steps.sender[frontier], steps.receiver[frontier]
    path = steps.relation[frontier, None]
    for _ in range(1, hops):
        # All paths grow at once, each by the edges that enter its sender.
        growth = steps.offsets.diff()[sender].clamp(max=cap or size).sum()
        require_memory(24 * int(growth), f"following {int(growth):,} paths (set max_paths)")
        owner, edge = steps.incoming(sender, cap, shifts=receiver)
        keys = receiver[owner] * size + steps.sender[edge]
        new = first_of_each(keys)
        new = new[~torch.isin(keys[new], reached)]
        reached = torch.cat([reached, keys[new]])
        new = new[at_most(cap, keys[new] % size, keys[new] // size, size)]
        path = torch.cat([steps.relation[edge[new], None], path[owner[new]]], dim=1)
        sender, receiver = keys[new] % size, keys[new] // size
        found.append((sender, receiver, path))

    senders, receivers, paths = zip(*found, strict=True)
    padded = torch.cat(
        [F.pad(each, (0, hops - each.shape[1]), value=NO_RELATION) for each in paths]
    )
    lengths = (padded != NO_RELATION).sum(1)
    return Edges(torch.cat(senders), torch.cat(receivers), size, path=padded, hops=lengths)
