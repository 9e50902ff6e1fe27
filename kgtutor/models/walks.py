"""Walking many paths at once, in bounded memory. No path meets an entity twice."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import with_reciprocals
from kgtutor.data.answers import ranges
from kgtutor.data.splits import distinct
from kgtutor.models.graph_ops import first_positions, numbered, segment_sum

END = -1  # pads a body that is shorter than the longest


def pieces(
    owner: Tensor, start: Tensor, count: Tensor, limit: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """`ranges(start, count)`, about `limit` positions at a time. `owner` ascends.

    An owner's ranges stay in one piece. If they alone exceed the limit, each is cut short.
    """
    filled = count.nonzero()[:, 0]
    if not len(filled):
        return
    start, count = start[filled], count[filled]
    if count.sum() <= limit:
        sizes = [len(count)]
    else:
        owner = owner[filled].unique_consecutive(return_inverse=True)[1]
        totals = segment_sum(count, owner, int(owner[-1]) + 1)
        count = torch.minimum(count, count * limit // totals[owner] + 1)
        piece = totals.clamp(max=limit).cumsum(0)[owner] // limit
        sizes = piece.unique_consecutive(return_counts=True)[1].tolist()
    for rows, starts, counts in zip(*(x.split(sizes) for x in (filled, start, count)), strict=True):
        row, position = ranges(starts, counts)
        yield rows[row], position


class Index:
    """Which rows have a given key. They are `order[start : start + count]`."""

    def __init__(self, keys: Tensor) -> None:
        keys, self.order = keys.sort(stable=True)
        keys, counts = keys.unique_consecutive(return_counts=True)
        self.keys = F.pad(keys, (0, 1), value=2**62)  # so that every search finds a place
        self.counts = F.pad(counts, (0, 1))
        self.starts = self.counts.cumsum(0) - self.counts

    def span(self, wanted: Tensor) -> tuple[Tensor, Tensor]:
        place = torch.searchsorted(self.keys, wanted.contiguous())
        return self.starts[place], self.counts[place] * (self.keys[place] == wanted)

    def join(self, owner: Tensor, wanted: Tensor, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Pairs of a position in `wanted` and a row with that key, in pieces."""
        for position, place in pieces(owner, *self.span(wanted), limit):
            yield position, self.order[place]


class Links:
    """Each fact as an edge both ways, less those from an entity to itself, found by any part."""

    def __init__(self, triples: Tensor, num_entities: int, num_relations: int) -> None:
        self.size, self.directed = num_entities, 2 * num_relations
        facts = distinct(triples[triples[:, 0] != triples[:, 2]], num_entities)
        self.entity, self.relation, self.answer = with_reciprocals(facts, num_relations).T.clone(
            memory_format=torch.contiguous_format
        )
        self.query = self.relation * self.size + self.entity  # (entity, relation, ?), as a number
        self.by_query, self.by_entity = Index(self.query), Index(self.entity)
        self.by_pair = Index(self.entity * self.size + self.answer)

    def inverse(self, relation: Tensor) -> Tensor:
        return (relation + self.directed // 2) % self.directed

    def mirrored(self, rules: Tensor) -> Tensor:
        """The same rules [K, 1 + L], read from the answer's end."""
        body = rules[:, 1:]
        place = (body != END).sum(1, keepdim=True) - 1 - numbered(body.shape[1], body)
        back = self.inverse(body.gather(1, place.clamp(min=0))).masked_fill(place < 0, END)
        return torch.cat([self.inverse(rules[:, :1]), back], dim=1)


def place_in_group(group: Tensor) -> Tensor:
    """0, 1, 2... within each run of equal values."""
    sizes = group.unique_consecutive(return_counts=True)[1]
    return ranges(torch.zeros_like(sizes), sizes)[1]


def best_in_group(group: Tensor, merit: Tensor, count: int | Tensor) -> Tensor:
    """The positions of the `count` entries of highest merit in each group."""
    order = merit.argsort(descending=True, stable=True)
    order = order[group[order].argsort(stable=True)]
    return order[place_in_group(group[order]) < (count if isinstance(count, int) else count[order])]


class Paths(NamedTuple):
    query: Tensor  # [P] which query each path set out from
    node: Tensor  # [P] where it is in the tree
    entities: tuple[Tensor, ...]  # [P] each: those that it has met, in order


class Tree:
    """Bodies [K, L], merged where they begin alike. Each grows from a node among the `roots`."""

    def __init__(self, links: Links, root: Tensor, body: Tensor) -> None:
        self.links, self.roots = links, links.directed
        keys, trail = root[:0], [root]
        for step in body.T:
            goes_on = step != END
            new, which = (trail[-1] * self.roots + step)[goes_on].unique(return_inverse=True)
            trail.append(trail[-1].masked_scatter(goes_on, self.roots + len(keys) + which))
            keys = torch.cat([keys, new])
        self.size = self.roots + len(keys)
        self.trail = torch.stack(trail, dim=1)  # [K, 1 + L] the nodes that each body passes
        self.ends = root.new_full((self.size,), END).scatter(
            0, trail[-1], numbered(len(root), root)
        )
        self.step, self.children = keys % self.roots, first_positions(keys // self.roots, self.size)

    def walk(self, entity: Tensor, root: Tensor, limit: int) -> Iterator[Paths]:
        """Every path from each entity that keeps to the branches below its root."""
        return self.follow(Paths(numbered(len(entity), entity), root, (entity,)), limit)

    def follow(self, paths: Paths, limit: int) -> Iterator[Paths]:
        yield paths
        links, first = self.links, self.children[paths.node]
        for row, child in pieces(paths.query, first, self.children[paths.node + 1] - first, limit):
            wanted = self.step[child] * links.size + paths.entities[-1][row]
            for branch, edge in links.by_query.join(paths.query[row], wanted, limit):
                source, end = row[branch], links.answer[edge]
                met = [each[source] for each in paths.entities]
                new = reduce(torch.logical_and, (each != end for each in met)).nonzero()[:, 0]
                entities = tuple(each[new] for each in (*met, end))
                longer = Paths(paths.query[source[new]], self.roots + child[branch[new]], entities)
                yield from self.follow(longer, limit)


def cycles(links: Links, length: int, tries: int, limit: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Paths of `length` steps between the two ends of an edge. Gives which edge [P], and its
    relation followed by the path's [P, 1 + length].

    A path grows from both ends in turn, until one step can close it. The relations share `tries`
    equally. Where a relation's edges have more paths than that, a random few are followed.
    """
    sizes = links.relation.bincount()
    fan = (tries / sizes.count_nonzero() / sizes[links.relation]) ** (1 / max(1, length - 1))

    def grow(edge: Tensor, met: Tensor, steps: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Column k of `met` and of `steps` belongs to the entity's side if k is even."""
        done = steps.shape[1]
        if done == length - 1:
            pair = met[:, done + done % 2] * links.size + met[:, done + 1 - done % 2]
            for row, last in links.by_pair.join(edge, pair, limit):
                ahead = links.relation[edge[row], None], steps[row, ::2], links.relation[last, None]
                yield edge[row], torch.cat([*ahead, links.inverse(steps[row, 1::2].flip(1))], 1)
            return
        start, degree = links.by_entity.span(met[:, done])
        shift = (torch.rand_like(fan[edge]) * degree).long()
        for row, place in pieces(edge, shift, degree.minimum(fan[edge].ceil().long()), limit):
            step = links.by_entity.order[start[row] + place % degree[row], None]
            new = (met[row] != links.answer[step]).all(1)
            row, step = row[new], step[new]
            longer = torch.cat([met[row], links.answer[step]], dim=1)
            yield from grow(edge[row], longer, torch.cat([steps[row], links.relation[step]], dim=1))

    ends = torch.stack([links.entity, links.answer], dim=1)
    return grow(numbered(len(ends), ends), ends, ends[:, :0])
