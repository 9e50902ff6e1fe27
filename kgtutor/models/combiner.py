"""Two small networks that weigh the evidence: one ranks answers, the other gives their chances."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.models.evidence import FEATURES, KINDS, Shortlist

WIDTH = 48
MEMBERS = 3  # networks that learn side by side; their mean is steadier than any one
MOST_STEPS = 1200
DOUBT = 0.0006  # a price on certainty, which a few lucky labels would otherwise give for nothing
NOT_LISTED = -1e9


class Combiner(nn.Module):
    """A correction to a `prior` score. It starts at zero, so with little data the prior stands."""

    mean: Tensor
    scale: Tensor
    used: Tensor

    def __init__(self, directed: int, direct_edges: bool = True) -> None:
        super().__init__()
        self.first = nn.Linear(len(FEATURES), MEMBERS * WIDTH)
        self.relations = nn.Parameter(torch.zeros(directed, MEMBERS * WIDTH))
        self.second = nn.Parameter(torch.randn(MEMBERS, WIDTH, WIDTH // 2) / WIDTH**0.5)
        self.third = nn.Parameter(torch.zeros(MEMBERS, WIDTH // 2, 1))
        used = [direct_edges or not name.startswith(("one step", "joined")) for name in FEATURES]
        self.register_buffer("used", torch.tensor(used), persistent=False)
        self.register_buffer("mean", torch.zeros(len(FEATURES)))
        self.register_buffer("scale", torch.ones(len(FEATURES)))

    def prior(self, listed: Shortlist) -> Tensor:
        raise NotImplementedError

    def members(self, listed: Shortlist) -> Tensor:
        """Each network's score for each candidate. [M, B, K]"""
        inputs = ((listed.features - self.mean) / self.scale).clamp(-10, 10) * self.used
        hidden = F.silu(self.first(inputs) + 3 * self.relations[listed.relation, None])
        hidden = F.silu(hidden.view(-1, MEMBERS, WIDTH).transpose(0, 1) @ self.second)
        return (hidden @ self.third).view(MEMBERS, *listed.answer.shape) + self.prior(listed)

    def forward(self, listed: Shortlist) -> Tensor:
        return self.members(listed).mean(0)

    @torch.enable_grad()
    def fit(
        self, listed: Shortlist, loss: Callable[[Tensor, Tensor], Tensor], epochs: int, batch: int
    ) -> None:
        """`loss` takes the members' scores for some queries, and which queries those are."""
        if not listed.new.any():
            return
        if not self.third.any():
            sample = listed.features[listed.new][:: 1 + listed.new.numel() // 100_000]
            self.mean, self.scale = sample.mean(0), sample.std(0, correction=0).clamp(min=0.1)
        optimizer = torch.optim.AdamW(self.parameters(), weight_decay=0.3)
        shuffles = (torch.randperm(len(listed.new), device=self.mean.device) for _ in range(epochs))
        steps = [chosen for order in shuffles for chosen in order.split(batch)][:MOST_STEPS]
        for done, chosen in enumerate(steps):
            optimizer.param_groups[0]["lr"] = 0.015 * (1 - done / len(steps))
            loss(self.members(listed.take(chosen)), chosen).backward()
            optimizer.step()
            optimizer.zero_grad()


def ranking_loss(scores: Tensor, right: Tensor, wrong: Tensor) -> Tensor:
    """-log softmax of each right answer against its query's wrong ones, added up. [..., B, K]"""
    rivals = scores.masked_fill(~wrong, NOT_LISTED).logsumexp(-1, keepdim=True)
    return (F.softplus(rivals - scores) * right).sum()


class Ranker(Combiner):
    """Which candidate is the held-out answer, given that the query has one?"""

    def prior(self, listed: Shortlist) -> Tensor:
        return listed.feature("log softmax") / 2

    def learn(self, listed: Shortlist, right: Tensor, epochs: int) -> None:
        answered = right.any(1)
        listed, right = listed.take(answered), right[answered]
        wrong = listed.new & ~right
        self.fit(listed, lambda x, at: ranking_loss(x, right[at], wrong[at]), epochs, batch=48)


class Chances(Combiner):
    """The log odds that a candidate is true, if the graph lacks a share MISSING of its facts."""

    MISSING = 0.1

    def prior(self, listed: Shortlist) -> Tensor:
        """A rule of confidence c proposes c recorded facts for each 1 - c others."""
        best = [listed.feature(f"{kind}: best") for kind in KINDS]
        trust = torch.stack([*best[:-1], best[-1] / 2]).amax(0).clamp(1e-3, 0.99)
        return trust.logit() + math.log(self.MISSING) + listed.feature("log softmax") / 4

    def learn(
        self, listed: Shortlist, right: Tensor, weights: Tensor, hidden: float, unread: Tensor
    ) -> None:
        """Only the facts that we hid are labelled true. For each missing fact there are `hidden`
        of those, and `unread` [B, K] test facts that pass for false, as the missing one does.

        So odds of o give a label the chance hidden o / (1 + (1 + hidden + unread) o).
        """

        def loss(scores: Tensor, at: Tensor) -> Tensor:
            labelled, unlabelled = (
                scores + math.log(hidden),
                F.softplus(scores + unread[at].log1p()),
            )
            total = F.softplus(scores + (unread[at] + hidden).log1p())
            doubt = DOUBT * F.softplus(scores) ** 2
            return ((total - labelled.where(right[at], unlabelled) + doubt) * weights[at]).sum()

        self.fit(listed, loss, epochs=12, batch=256)
