"""Lab 6: build KBGAT."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.course import Goal, Part
from kgtutor.course.exercise import dim_for
from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage, kbgat
from kgtutor.models.families import KBGATSettings, NetworkSettings
from kgtutor.models.graph_ops import Edges, segment_softmax
from kgtutor.models.losses import logistic_loss, margin_loss
from kgtutor.models.samplers import wrong_answers
from kgtutor.models.scoring import TransE

NO_DROPOUT = NetworkSettings(dropout=0.0)


def as_edges(rows: Tensor, num_entities: int) -> Edges:
    sender, relation, receiver = rows.unbind(1)
    return Edges(sender, receiver, num_entities, path=relation[:, None])


def graph_case(size, dim):
    """entities, relations and rows of ids. The last entity is in no row."""
    ends, kinds = torch.randint(size + 1, (2, 3 * size)), torch.randint(size, (3 * size,))
    rows = torch.stack([ends[0], kinds, ends[1]], dim=1)
    return torch.randn(size + 2, dim), torch.randn(size, dim), rows


# Part 1


class AttentionHead(kbgat.TripleAttention):
    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__(in_dim, out_dim)

    def forward(self, entities: Tensor, relations: Tensor, edges: Tensor) -> Tensor:
        return super().forward(entities, relations, as_edges(edges, len(entities)))


TWO_EDGES = (
    torch.tensor([[1.0], [2.0], [-3.0]]),
    torch.tensor([[1.0], [-2.0]]),
    torch.tensor([[1, 0, 0], [2, 1, 0]]),
)
head = Part(
    AttentionHead,
    title="An attention head",
    difficulty=2,
    minutes=25,
    lines=10,
    hints=[
        "There are two parameters. Each can be an `nn.Linear` with `bias=False`, or an "
        "`nn.Parameter` of small random numbers. Call `super().__init__()` before you make them.",
        "Follow the shapes: three gathers of `[E, in_dim]`, joined as `[E, 3 * in_dim]`; then "
        "`c [E, out_dim]`, `b [E]` and `alpha [E]`. A `Linear` with one output gives `[E, 1]`, so "
        "drop that axis before the softmax.",
        "Both `segment_softmax` and `segment_sum` group by the receiver, which is column 2, and "
        "both need `len(entities)` segments.",
    ],
    explanation="""
        The library's head is `TripleAttention`, and the first class only hands it the edges in the
        form that it takes. `w1` and `w2` are all that it learns. `triple_vectors` is $\\mathbf c$,
        `weights` is $\\alpha$, and `forward` is $\\mathbf z$.

        It has two things that you did not need. Dropout on the weights is off here. And an edge has
        a `path` of relations, whose vectors are summed, so that auxiliary edges use the same code.
        Our paths have one step.

        The number of segments comes from the table, and not from the edges. That is what gives a
        row of zeros to an entity that receives nothing, even if it has the highest id.
    """,
    shows=[as_edges, kbgat.TripleAttention],
    examples=[(1, 1, *TWO_EDGES)],
    random_case=lambda size: (dim_for(size), size, *graph_case(size, dim_for(size))),
)


@head.mistake("The messages flow backwards. Column 0 sends, and column 2 receives.")
class Backwards(AttentionHead):
    def forward(self, entities, relations, edges):
        return super().forward(entities, relations, edges.flip(1))


@head.mistake("PyTorch's LeakyReLU has a slope of 0.01 unless you say otherwise. We need 0.2.")
class DefaultSlope(AttentionHead):
    def weights(self, entities, relations, edges):
        b = F.leaky_relu(self.logits(entities, relations, edges))
        return segment_softmax(b, edges.receiver, edges.num_nodes)


@head.mistake("Your softmax runs over all the edges, not over each receiver's own.")
class OneSoftmax(AttentionHead):
    def weights(self, *inputs):
        return F.leaky_relu(self.logits(*inputs), 0.2).softmax(0)


@head.mistake("Return z itself. The ELU belongs to the encoder.")
class EarlyELU(AttentionHead):
    def forward(self, *inputs):
        return F.elu(super().forward(*inputs))


@head.mistake("Your result stops at the last receiver. Give every entity a row.")
class TooFewRows(AttentionHead):
    def forward(self, entities, relations, edges):
        return super().forward(entities, relations, edges)[: edges[:, 2].max() + 1]


# Part 2


class Encoder(kbgat.AttentionEncoder):
    def __init__(self, in_dim: int, dim: int, heads: int) -> None:
        settings = KBGATSettings(dim=dim, heads=heads, inverse_edges=True, encoder=NO_DROPOUT)
        super().__init__(in_dim, settings)

    def forward(
        self, entities: Tensor, relations: Tensor, triples: Tensor
    ) -> tuple[Tensor, Tensor]:
        both_ways = with_reciprocals(triples, len(relations))
        return super().forward(entities, relations, as_edges(both_ways, len(entities)))


def encoder_case(size):
    in_dim, dim, heads = {2: (3, 2, 1), 3: (2, 3, 3), 4: (2, 4, 2)}[size]
    return in_dim, dim, heads, *graph_case(size, in_dim)


encoder = Part(
    Encoder,
    title="The encoder",
    difficulty=3,
    minutes=40,
    lines=17,
    builds_on=[head],
    hints=[
        "There are four things to declare: an `nn.ModuleList` of first-layer heads, the second "
        "layer's head, and two matrices with no bias. `nn.init.eye_` fills a matrix of any shape.",
        "Prepare the inputs once: unit-length entities, the `2 * R` relation vectors (`G`, then "
        "`-G`), and the `2 * T` edges. Every head is given those same edges.",
        "Layer 2 needs all `2 * R` mapped relation vectors, but you return only the first `R`. The "
        "residual starts from the unit-length inputs, and not from layer 1's result.",
    ],
    explanation="""
        The first class lists each triple in both directions, and the library's `AttentionEncoder`
        does the rest. `layer_inputs` is steps 1 to 4: it returns what each of the two layers is
        given. `forward` is step 5. `relation_map` is $\\mathbf W_R$ and `residual` is
        $\\mathbf W_E$.

        $\\mathbf W_R$ has no bias, so mapping $-\\mathbf g$ gives $-\\mathbf g'$. You may therefore
        negate before the map or after it. The same linearity lets an auxiliary edge's relations be
        added up once, before the encoder, which the open experiment uses.

        The encoder owns no vector of any entity. Its size depends on the widths alone, and the
        tables that it reads belong to the model.
    """,
    shows=[as_edges, kbgat.AttentionEncoder],
    random_case=encoder_case,
)


@encoder.mistake("Messages flow from head to tail only. Add each triple's edge back.")
class OneWay(Encoder):
    def forward(self, entities, relations, triples):
        edges = as_edges(triples, len(entities))
        return kbgat.AttentionEncoder.forward(self, entities, relations, edges)


@encoder.mistake("An edge read backwards has the vector -g, and yours has g.")
class SameVectorBack(OneWay):
    def forward(self, entities, relations, triples):
        return super().forward(entities, relations, torch.cat([triples, triples.flip(1)]))


@encoder.mistake("Your first layer runs one head several times. Make a new head for each place.")
class SharedHead(Encoder):
    def __init__(self, in_dim, dim, heads):
        super().__init__(in_dim, dim, heads)
        self.heads = nn.ModuleList([self.heads[0]] * heads)


@encoder.mistake("Scale the input entities to length 1 first, for layer 1 and for the residual.")
class RawInputs(Encoder):
    def layer_inputs(self, entities, relations, edges):
        relations = torch.cat([relations, -relations])
        hidden = F.elu(torch.cat([each(entities, relations, edges) for each in self.heads], dim=1))
        return [(entities, relations), (hidden, relations @ self.relation_map.T)]


@encoder.mistake("The residual takes the unit-length inputs, and yours takes the raw ones.")
class RawResidual(Encoder):
    def layer_inputs(self, entities, relations, edges):
        return [(entities, None), super().layer_inputs(entities, relations, edges)[1]]


@encoder.mistake("Return R relation vectors, without those of the edges read backwards.")
class TooManyRelations(Encoder):
    def forward(self, *inputs):
        entities, relations = super().forward(*inputs)
        return entities, torch.cat([relations, -relations])


# Part 3


def translation_scores(
    entities: Tensor, relations: Tensor, entity: Tensor, relation: Tensor, answers: Tensor
) -> Tensor:
    query = entities[entity] + torch.cat([relations, -relations])[relation]
    return TransE().compare(query[:, None], entities[answers])


def queries_case(size, num_entities, num_relations):
    """entity, relation and answers. The first query asks for heads, and the second for tails."""
    relation = torch.randint(2 * num_relations, (size + 1,))
    relation[:2] = torch.tensor([num_relations, num_relations - 1])
    answers = torch.randint(num_entities, (size + 1, 2 + size % 4))
    return torch.randint(num_entities, (size + 1,)), relation, answers


def translation_case(size):
    sizes = size + 3, 1 + size // 2
    return *(torch.randn(count, dim_for(size)) for count in sizes), *queries_case(size, *sizes)


POINTS = torch.tensor([[1.0, 0.0], [1.0, 1.0], [-1.0, 0.0]]), torch.tensor([[0.0, 1.0]])
scores = Part(
    translation_scores,
    title="The translation score",
    minutes=15,
    lines=3,
    gradients=True,
    hints=[
        "First make one point `[B, d]` for each query. A table of `2 * R` steps, as in part 2, "
        "serves both kinds of query with no `if`.",
        "`entities[answers]` is `[B, K, d]`. Give the points a middle axis of length 1, so that "
        "each meets its own `K` answers, and sum over the last axis.",
    ],
    explanation="""
        $\\lVert \\mathbf h + \\mathbf g - \\mathbf t \\rVert$ is also the distance from
        $\\mathbf t - \\mathbf g$ to $\\mathbf h$. So a query for heads is a query for tails that
        steps backwards, and one table of $2R$ steps serves both. The gradient of a backward step
        flows through the minus sign to the same $\\mathbf g$.

        The library's `KBGAT.encoder_scores` is these two lines, after a call to the encoder. Taking
        the tables as arguments lets our first two stages share one function.
    """,
    shows=[TransE.compare],
    examples=[(*POINTS, torch.tensor([0, 1]), torch.tensor([0, 1]), torch.arange(3).repeat(2, 1))],
    random_case=translation_case,
)


@scores.mistake("That is the distance. A score is minus the distance, so that higher is better.")
def _(*case):
    return -translation_scores(*case)


@scores.mistake("A query for heads must step backwards, by -g.")
def _(entities, relations, entity, relation, answers):
    return translation_scores(entities, relations, entity, relation % len(relations), answers)


@scores.mistake("That is the Euclidean distance. KBGAT adds up absolute values.")
def _(entities, relations, entity, relation, answers):
    query = entities[entity] + torch.cat([relations, -relations])[relation]
    return -(query[:, None] - entities[answers]).norm(dim=2)


@scores.mistake("Use the vectors as they are given. Scaling them is the caller's job.")
def _(entities, *rest):
    return translation_scores(F.normalize(entities), *rest)


# Part 4


def translation_loss(
    entities: Tensor,
    relations: Tensor,
    entity: Tensor,
    relation: Tensor,
    answers: Tensor,
    margin: float,
) -> Tensor:
    scores = translation_scores(entities, relations, entity, relation, answers)
    return margin_loss(scores[:, 0], scores[:, 1:], margin)


hinge = Part(
    translation_loss,
    title="The translation loss",
    minutes=10,
    lines=3,
    gradients=True,
    builds_on=[scores],
    hints=[
        "One call of `translation_scores` gives everything. Column 0 is the true answer's score, "
        "and scores are minus distances.",
        "Slice with `:1`, and not with `0`, so that the true score stays a column `[B, 1]` and "
        "meets its own row of negatives. Clip each pair at zero, and then take the mean.",
    ],
    explanation="""
        With scores in place of distances, a pair costs $\\max(0, \\gamma - f(x) + f(x'))$, which is
        the library's `margin_loss`. `KBGAT.loss` scores the true answer beside its negatives in
        just this way. In the second stage that matters: the encoder has run over the whole graph to
        make the tables, and one run serves every triple in the batch.

        Column 0 must stay out of the negatives. Set against itself it would cost $\\gamma$ for
        ever, and the loss could never tell you that training was done.
    """,
    shows=[margin_loss],
    examples=[(*POINTS, torch.tensor([0]), torch.tensor([0]), torch.tensor([[1, 0, 2]]), 2.0)],
    random_case=lambda size: (*translation_case(size), 0.5 + 0.25 * size),
)


@hinge.mistake("True and false are swapped, as in the paper's equation 13. Scores are -D.")
def _(*case):
    found = -translation_scores(*case[:-1])
    return margin_loss(found[:, 0], found[:, 1:], case[-1])


@hinge.mistake("The true answer is among your negatives. They start at column 1.")
def _(*case):
    found = translation_scores(*case[:-1])
    return margin_loss(found[:, 0], found, case[-1])


@hinge.mistake("You average the negatives and then clip. Clip each pair, and then average.")
def _(*case):
    found = translation_scores(*case[:-1])
    return margin_loss(found[:, 0], found[:, 1:].mean(1, keepdim=True), case[-1])


# Part 5


class ConvKB(kbgat.ConvKB):
    def __init__(self, num_entities: int, num_relations: int, dim: int, filters: int) -> None:
        own = {"filters": filters, "filter_start": "translation", "decoder": NO_DROPOUT}
        super().__init__(num_entities, num_relations, KBGATSettings(dim=dim, **own))


decoder = Part(
    ConvKB,
    title="ConvKB",
    difficulty=2,
    minutes=35,
    lines=17,
    hints=[
        "There are six things to learn: two tables, the filters, their biases, the weights `v` and "
        "the offset. An `nn.Linear(3, filters)` holds the filters and their biases together.",
        "Settle the ids first. `relation >= R` marks the queries for heads, and `torch.where` can "
        "then build a `[B, K]` table of heads and one of tails. The relation is `relation % R`.",
        "Expand the relation's vectors to `[B, K, d]`, and stack the three on a new last axis. The "
        "filters turn `[B, K, d, 3]` into `[B, K, d, M]`. Weigh that, and sum its last two axes.",
    ],
    explanation="""
        The first class only passes on the sizes. In the library's `ConvKB`, `forward` puts the
        given entity and the answers in their places with `torch.where`, and `convkb_score` is the
        formula. Its `weights` are $v$, and dropout is off.

        A $1 \\times 3$ filter sees one row at a time, so the convolution is a product with a
        $3 \\times M$ matrix. `nn.Conv2d(1, M, (1, 3))` gives the same numbers.

        The end of `__init__` is the start as a translation. Each pair of opposite filters gives
        $\\lvert h_u + r_u - t_u \\rvert$, and there are $M / 2$ pairs, hence the weights of
        $-2 / M$. The library's offset is $0.75 \\sqrt d$, which is about 4 at our width.

        `ranker` takes one query at a time. Part 7 uses it.
    """,
    shows=[kbgat.convkb_score, kbgat.ConvKB],
    random_case=lambda size: (
        *(size + 2, size - 1, dim_for(size), 1 + size // 2),
        *queries_case(size, size + 2, size - 1),
    ),
)


@decoder.mistake("In a query for heads, the answer is the head. Swap the two ends.")
class NeverSwaps(ConvKB):
    def forward(self, entity, relation, answers):
        return super().forward(entity, relation % len(self.relations), answers)


@decoder.mistake("A step of -g reverses a translation, but not ConvKB. Keep g, and swap the ends.")
class StepsBack(ConvKB):
    def forward(self, entity, relation, answers):
        steps = torch.cat([self.relations, -self.relations])[relation, None]
        h, r, t = torch.broadcast_tensors(
            self.entities[entity, None], steps, self.entities[answers]
        )
        return kbgat.convkb_score(h, r, t, self.filters, self.biases, self.weights) + self.offset


@decoder.mistake("The offset is missing: one learned number, which is added to every score.")
class NoOffset(ConvKB):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        del self.offset
        self.offset = 0.0


# Part 6


def soft_margin_loss(scores: Tensor) -> Tensor:
    return logistic_loss(scores[:, 0], scores[:, 1:])


soft_margin = Part(
    soft_margin_loss,
    title="The decoder's loss",
    minutes=10,
    lines=2,
    gradients=True,
    hints=[
        "There are two terms, each with its own mean: one for column 0, and one for the rest.",
        "`F.softplus(x)` is log(1 + exp(x)), computed so that it cannot overflow.",
    ],
    explanation="""
        This is the library's `logistic_loss`. A true triple costs $\\operatorname{softplus}(-f)$
        and a false one $\\operatorname{softplus}(f)$. With one mean over all the columns, $K$
        negatives would outvote each fact, and the quickest way to lower the loss would be to call
        everything false.

        Unlike the hinge, this loss cares where zero is. Adding 1 to every score changes it, and
        changes no rank. That is the offset's job in part 5.
    """,
    shows=[logistic_loss],
    examples=[(torch.tensor([[2.0, 0.5, -2.0]]),), (torch.tensor([[-200.0, 200.0]]),)],
    random_case=lambda size: (2 * torch.randn(size, 2 + size % 4),),
)


@soft_margin.mistake("The signs are swapped. A true triple with a high score should cost little.")
def _(scores):
    return soft_margin_loss(-scores)


@soft_margin.mistake("One mean over all columns lets the negatives outvote the facts. Take two.")
def _(scores):
    return F.softplus(torch.cat([-scores[:, :1], scores[:, 1:]], dim=1)).mean()


@soft_margin.mistake("The formula is right, but `exp` overflows on large scores. Use `F.softplus`.")
def _(scores):
    return (1 + (-scores[:, 0]).exp()).log().mean() + (1 + scores[:, 1:].exp()).log().mean()


# Part 7


class MyKBGAT(Model):
    def __init__(self, graph, settings) -> None:
        super().__init__(graph, settings)
        sizes, dim = (self.num_entities, self.num_relations), settings.dim
        self.transe = nn.ParameterList(0.1 * torch.randn(size, dim) for size in sizes)
        self.inputs = nn.ParameterList(0.1 * torch.randn(size, dim) for size in sizes)
        self.encoder = Encoder(dim, dim, heads=2)
        self.decoder = ConvKB(*sizes, dim, filters=4)

    def pretrained(self) -> tuple[Tensor, Tensor]:
        return F.normalize(self.transe[0]), self.transe[1]

    def encoded(self) -> tuple[Tensor, Tensor]:
        return self.encoder(*self.inputs, self.train_triples)

    def batches(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for triples in self.triple_batches():
            entity, relation, answer = with_reciprocals(triples, self.num_relations).unbind(1)
            wrong = wrong_answers(self.known, entity, relation, 8)  # knows training facts only
            yield entity, relation, torch.cat([answer[:, None], wrong], dim=1)

    def start_encoder(self) -> None:
        for table, vectors in zip(self.inputs, self.pretrained(), strict=True):
            table.copy_(vectors)

    def start_decoder(self) -> None:
        entities, relations = self.encoded()
        self.decoder.entities.copy_(entities)
        self.decoder.relations.copy_(relations)

    def stages(self) -> list[Stage]:
        epochs, lr = self.settings.epochs, self.settings.lr
        first = Stage(
            name="transe",
            epochs=epochs,
            batches=self.batches,
            loss=lambda batch: translation_loss(*self.pretrained(), *batch, margin=4.0),
            optimizer=lambda: torch.optim.Adam(self.transe, lr),
            scorer=lambda facts: self.by_translation(*self.pretrained()),
        )
        second = Stage(
            name="encoder",
            epochs=epochs // 2,
            start=self.start_encoder,
            batches=self.batches,
            loss=lambda batch: translation_loss(*self.encoded(), *batch, margin=4.0),
            optimizer=lambda: torch.optim.Adam([*self.inputs, *self.encoder.parameters()], lr / 4),
            scorer=lambda facts: self.by_translation(*self.encoded()),
        )
        third = Stage(
            name="decoder",
            epochs=2,
            start=self.start_decoder,
            batches=self.batches,
            loss=lambda batch: soft_margin_loss(self.decoder(*batch)),
            optimizer=lambda: torch.optim.Adam(self.decoder.parameters(), lr / 10),
        )
        return [first, second, third]

    def by_translation(self, entities: Tensor, relations: Tensor) -> Scorer:
        steps = torch.cat([relations, -relations])
        return Scorer(lambda e, r: -torch.cdist(entities[e] + steps[r], entities, p=1))

    def scorer(self, facts: Tensor | None = None) -> Scorer:
        return Scorer(self.decoder.ranker())


whole = Part(
    MyKBGAT,
    title="Three stages, one model",
    difficulty=3,
    minutes=70,
    lines=48,
    builds_on=[head, encoder, scores, hinge, decoder, soft_margin],
    goal=Goal(
        mrr=0.35,
        settings={
            "dim": 32,
            "epochs": 40,
            "batch_size": 1250,
            "lr": 0.02,
            "anneal": True,
            "validate_every": 1000,
        },
    ),
    hints=[
        "Build one stage at a time. Return only the first from `stages`, let `scorer` rank by "
        "translation, and train it in the cell below. Add the next once it nears the book's MRR.",
        "Write one generator that yields `(entity, relation, answers)`, and give it to all three "
        "stages as `batches`. Write one method for each pair of vectors: TransE's, with the "
        "entities scaled, and the encoder's outputs. Losses, scorers and hand-overs call those.",
        "`loss`, `optimizer`, `start` and `scorer` are functions, to be called later. Whatever "
        "you compute in the body of `stages` is computed once, from untrained vectors.",
        "The fault is in the first stage that is far below the book's. Check its `start`, then "
        "its optimiser's list of parameters, and then the starting values.",
    ],
    explanation="""
        Two small methods carry the design. `pretrained` gives stage 1's vectors and `encoded` gives
        stage 2's. Each is used three times: by its stage's loss, by its stage's scorer, and by the
        next stage's hand-over. So what is handed over is exactly what was trained and validated.

        `encoded` runs inside the loss, at every step, because the gradient must pass through it.
        For ranking it runs once, before the `Scorer` is made.

        `batches` is the only place where negatives are drawn, and `self.known` is built from the
        training facts. Build that one index from all three splits, and you have the leak.

        The library's `KBGAT` has the same plan, with the same names for the hand-overs. It adds
        settings for each stage, dropout, auxiliary edges and a choice of losses. It also remembers
        which stage came last, so that an interrupted run can still answer.
    """,
    shows=[kbgat.ConvKB.ranker],
)


@whole.mistake("training asks for tails only, never for heads")
class TailsOnly(MyKBGAT):
    def batches(self):
        for batch in super().batches():
            yield tuple(each[: len(each) // 2] for each in batch)


@whole.mistake("the encoder is not handed TransE's vectors")
class ColdEncoder(MyKBGAT):
    def start_encoder(self):
        pass


@whole.mistake("the decoder is handed the entities but not the relations")
class HalfHanded(MyKBGAT):
    def start_decoder(self):
        self.decoder.entities.copy_(self.encoded()[0])


@whole.mistake("ConvKB starts at random, not as a translation")
class RandomFilters(MyKBGAT):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        nn.init.normal_(self.decoder.filters, std=0.5)
        nn.init.normal_(self.decoder.weights, std=0.1)
        nn.init.zeros_(self.decoder.offset)
