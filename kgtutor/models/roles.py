"""Which entities a relation applies to, and how many answers it takes, as the facts suggest.

An entity has the role r if it has an answer to (entity, r, ?). Its roles serve as its type.
"""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import KnownAnswers
from kgtutor.models.graph_ops import numbered, segment_sum

FIT = 0.02  # an entity may take a role that this share of the holders of one of its own have
COMMON = 10  # a role excludes another if it has this many holders, and none has both
NEWCOMERS = 500  # that a survey asks about for each relation, or half as many as it has holders


class Roles:
    COLUMNS = ("answers", "best fit", "mean fit", "degree", "fan-out", "single")

    def __init__(self, known: KnownAnswers) -> None:
        self.size, self.directed = known.num_entities, 2 * known.num_relations
        entity, relation, answer = known.triples().unbind(1)
        held, self.answers = (relation * self.size + entity).unique_consecutive(return_counts=True)
        self.holder, self.role = held % self.size, held // self.size
        self.holders = self.role.bincount(minlength=self.directed)
        self.degree = entity.bincount(minlength=self.size)

        def mean_by_role(role: Tensor) -> Tensor:
            return role.bincount(minlength=self.directed) / self.holders.clamp(min=1)

        self.fan_out, self.loops = mean_by_role(relation), mean_by_role(relation[entity == answer])
        self.single = mean_by_role(self.role[self.answers == 1])
        self.profile = lru_cache(max(2, 4_000_000 // self.size))(self._profile)

    def _profile(self, role: int) -> Tensor:
        """For each entity: its answers, how well its other roles predict this one at best and on
        average, and whether one of them rules it out. [N, 4]"""
        own = self.role == role
        answers = segment_sum(self.answers[own], self.holder[own], self.size)
        both = self.role[answers[self.holder] > 0].bincount(minlength=self.directed)
        holder, other = self.holder[~own], self.role[~own]
        share, excludes = both / (self.holders + 1), (both == 0) & (self.holders >= COMMON)
        columns = [
            share.new_zeros(self.size).scatter_reduce(
                0, holder, values[other], how, include_self=False
            )
            for values, how in [(share, "amax"), (share, "mean"), (excludes.float(), "amax")]
        ]
        return torch.stack([answers.float(), *columns], dim=1)

    def of(self, entity: Tensor, role: Tensor) -> Tensor:
        """Rows of each role's profile. [B, K], [B] -> [B, K, 4]"""
        found = self.fan_out.new_empty(*entity.shape, 4)
        for each in role.unique().tolist():
            found[role == each] = self.profile(each)[entity[role == each]]
        return found

    def describe(self, entity: Tensor, role: Tensor) -> Tensor:
        """The COLUMNS, on scales that suit a network. [B, K], [B] -> [B, K, 6]"""
        answers, best, mean, _ = self.of(entity, role).unbind(2)
        fan_out, single = (x[role, None].expand_as(best) for x in (self.fan_out, self.single))
        counts = (
            answers.log1p(),
            (best + 0.01).log(),
            (mean + 0.01).log(),
            self.degree[entity].log1p(),
        )
        return torch.stack([*counts, fan_out.log1p(), single], dim=2)

    def likeliest(self, role: int, count: int) -> Tensor:
        """The sorted ids of those who hold the role most, and then of those who fit it best."""
        answers, _, mean, _ = self.profile(role).unbind(1)
        return (answers + mean).topk(count).indices.sort().values

    def has_room(self, profile: Tensor, role: Tensor | int) -> Tensor:
        """Could an entity with this profile take one more answer to the relation?"""
        answers, best, _, excluded = profile.unbind(-1)
        return torch.where(answers > 0, self.single[role] < 1, (best >= FIT) & (excluded == 0))

    def admit(self, entity: Tensor, relation: Tensor, answer: Tensor) -> Tensor:
        """Is each answer of a kind that the relation has, and free to be one? [B], [B], [B, K]"""
        back = (relation + self.directed // 2) % self.directed
        may_loop = (self.loops[relation, None] > 0) | (entity[:, None] != answer)
        return self.has_room(self.of(answer, back), back[:, None]) & may_loop

    def open_queries(self, roles: Tensor, every: bool = True) -> Tensor:
        """Each (entity, relation) of these relations that may lack an answer. [Q, 2]

        Unless `every` one is wanted, a relation gains only the newcomers that fit it best.
        """
        found = []
        for role in roles.tolist():
            answers, best, mean, _ = (profile := self.profile(role)).unbind(1)
            wanted = self.has_room(profile, role)
            new = (wanted & (answers == 0)).nonzero()[:, 0]
            most = len(new) if every else max(NEWCOMERS, int(self.holders[role]) // 2)
            wanted[new[(best + mean)[new].argsort(descending=True, stable=True)[most:]]] = False
            found.append(F.pad(wanted.nonzero(), (0, 1), value=role))
        return torch.cat(found)

    @property
    def narrow(self) -> Tensor:
        """Each relation in the direction with fewer possible answers: a person's country, and not
        a country's people. There a short list of candidates misses least. [R]"""
        forward, backward = self.holders.view(2, -1)
        return numbered(len(forward), forward) + len(forward) * (backward > forward)
