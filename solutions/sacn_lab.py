"""Lab 5: build SACN."""

import math
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.course import Goal, Part
from kgtutor.course.exercise import dim_for
from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage, sacn
from kgtutor.models.families import ComposedSettings
from kgtutor.models.graph_ops import Edges, segment_sum, weighted_sum


def ids(*values):
    return torch.tensor(values, dtype=torch.long)


def as_graph(triples, num_entities, num_relations):
    """As much of a graph as the library's encoder reads."""
    return SimpleNamespace(train=triples, num_entities=num_entities, relations=range(num_relations))


def random_triples(count, num_entities, num_relations):
    head, tail = torch.randint(num_entities, (2, count))
    return torch.stack([head, torch.randint(num_relations, (count,)), tail], 1)


SMALL = ids([0, 2, 2], [1, 2, 2], [2, 1, 0], [2, 0, 3])  # the lab's four facts


# Part 1


def two_way_edges(triples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    sender, relation, receiver = with_reciprocals(triples, 0).unbind(1)
    return sender, receiver, relation


edges = Part(
    two_way_edges,
    title="The edges",
    minutes=10,
    lines=4,
    hints=[
        "`triples.unbind(1)` gives the three columns. Each result is two columns, end to end.",
        "The senders are the heads and then the tails. What must the receivers be, in that order? "
        "The relations are the same column twice.",
    ],
    explanation="""
        `with_reciprocals` turns every fact round, and adds $R$ to its relation. Adding 0 keeps the
        relation as it is. SACN's own `encoder_graph` spells the same thing out in its last
        statement: heads then tails as the senders, tails then heads as the receivers, and
        `relation.repeat(2)`. The rest of it serves the attribute nodes and controls of chapter 5.

        Take care with `repeat`. It gives `a b c a b c`, which lines up with two columns laid end to
        end. `repeat_interleave` gives `a a b b c c`, which has the right shape and the wrong edges.
    """,
    examples=[(ids([0, 1, 2]),), (SMALL,), (ids([0, 0, 1], [1, 0, 0], [1, 2, 1]),)],
    random_case=lambda size: (random_triples(2 * size, size + 2, dim_for(size)),),
    shows=[with_reciprocals, sacn.encoder_graph],
)


@edges.mistake("Messages go only from head to tail. Each fact needs an edge back as well.")
def _(triples):
    return triples[:, 0], triples[:, 2], triples[:, 1]


@edges.mistake("The relations do not line up with their edges. Repeat the column as a whole.")
def _(triples):
    head, relation, tail = triples.unbind(1)
    return torch.cat([head, tail]), torch.cat([tail, head]), relation.repeat_interleave(2)


@edges.mistake("The edges are right, but not their order. The facts as stated come first.")
def _(triples):
    sender, receiver, relation = two_way_edges(triples)
    return receiver, sender, relation


@edges.mistake("The edges are right, but they alternate. Put all the turned ones after the rest.")
def _(triples):
    return [each.view(2, -1).T.flatten() for each in two_way_edges(triples)]


# Part 2


class WeightedLayer(sacn.WGCNLayer):
    def __init__(self, num_relations: int, in_dim: int, out_dim: int) -> None:
        super().__init__(num_relations, in_dim, out_dim, ComposedSettings())

    def forward(self, features: Tensor, sender: Tensor, receiver: Tensor, relation: Tensor):
        return super().forward(features, Edges(sender, receiver, len(features), relation=relation))


def random_layer(size):
    """Its edges go one way, and its last node has none."""
    count, in_dim = dim_for(size), 5 - size
    sender, relation, receiver = random_triples(3 * size, size + 1, count).unbind(1)
    return (
        count,
        in_dim,
        dim_for(size + 1),
        torch.randn(size + 2, in_dim),
        sender,
        receiver,
        relation,
    )


layer = Part(
    WeightedLayer,
    title="A weighted layer",
    difficulty=2,
    minutes=25,
    lines=11,
    hints=[
        "Call `super().__init__()` first. Then declare three things: a matrix, a vector with one "
        "entry for each relation, and one more number. A bare tensor needs `nn.Parameter`.",
        "Indexing the vector of weights by `relation` gives a weight for each edge, `[E]`. Give it "
        "a second axis, and multiply it by the senders' rows, `[E, width]`.",
        "Start from the self-loop's term, and `index_add` the messages to it at `receiver`.",
    ],
    explanation=r"""
        `WGCNLayer` is the layer. Its `weight` is $\mathbf W$ transposed, as in `nn.Linear`, and
        `propagate` is the sum: look up each edge's $\alpha$, gather, scale, scatter, and add the
        node's own term. The lines that read `settings` serve the controls of section 5.11.

        Indexing is what lets $\alpha$ learn. Going forward, it copies one number to every edge of a
        relation. Going back, autograd adds up those edges' gradients, as you did in section 5.3.

        $\mathbf W$ may come before the sum or after it, since both are linear. The library sums on
        whichever side is narrower. Multiplying each *edge's* message by $\mathbf W$ is right too,
        but it does the work once an edge where once a node would do.
    """,
    examples=[(3, 1, 1, torch.tensor([[1.0], [2], [4], [8]]), *two_way_edges(SMALL))],
    random_case=random_layer,
    shows=[sacn.WGCNLayer, weighted_sum, segment_sum],
)


@layer.mistake("A node does not hear itself. Add the self-loop's term.")
class _(WeightedLayer):
    def propagate(self, features, edges):
        return weighted_sum(features, self.alpha[edges.relation], edges.sender, edges.receiver)


@layer.mistake("The self-loop's weight is fixed at 1, as in the paper. Here it is learned.")
class _(WeightedLayer):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.alpha_self.requires_grad_(False)


@layer.mistake("The messages run backwards. Gather at `sender`, and add up at `receiver`.")
class _(WeightedLayer):
    def forward(self, features, sender, receiver, relation):
        return super().forward(features, receiver, sender, relation)


def overwriting(matrix_first, from_zeros):
    """These four give one result but different gradients, so `check` must know each of them."""

    class Overwrites(WeightedLayer):
        def forward(self, features, sender, receiver, relation):
            features = self.transform(features) if matrix_first else features
            own = self.alpha_self * features
            total = torch.zeros_like(own) if from_zeros else own
            total[receiver] += self.alpha[relation, None] * features[sender]
            total = total + own if from_zeros else total
            return total if matrix_first else self.transform(total)

    return Overwrites


for choices in product([False, True], repeat=2):
    layer.mistake(
        "A node hears only one of its edges. `total[receiver] += ...` does not accumulate."
    )(overwriting(*choices))


@layer.mistake("No message arrives. `index_add` returns a new tensor, so keep its result.")
class _(WeightedLayer):
    def propagate(self, features, edges):
        return self.alpha_self * features


@layer.mistake("Leave tanh to the encoder, where batch norm comes before it.")
class _(WeightedLayer):
    def forward(self, *inputs):
        return super().forward(*inputs).tanh()


# Part 3


class GraphEncoder(sacn.WGCN):
    def __init__(
        self, triples: Tensor, num_entities: int, num_relations: int, dim: int, dropout: float
    ) -> None:
        graph = as_graph(triples, num_entities, num_relations)
        super().__init__(graph, ComposedSettings(layers=2, dropout=dropout), dim)

    def forward(self, table: Tensor) -> Tensor:
        return super().forward(table, relations=None)[0]


def random_encoder(size, dropout=0.0):
    nodes, count, dim = size + 3, dim_for(size + 1), 2 + size % 2
    triples = random_triples(size + 3, nodes - 1, count)
    return triples, nodes, count, dim, dropout, torch.randn(nodes, dim)


def with_everything_dropped(random_case):
    """The largest case, so that a fault of any other kind is reported first."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return random_case(9, dropout=1.0)


encoder = Part(
    GraphEncoder,
    title="The encoder",
    difficulty=2,
    minutes=25,
    lines=14,
    builds_on=[edges, layer],
    hints=[
        "`__init__` makes the edges once, and declares two layers, two `nn.BatchNorm1d(dim)` and "
        "an `nn.Dropout`. Dropout has no parameters, so one serves both rounds.",
        "`[layer] * 2` is one layer twice, and a plain list hides its layers from the optimiser. "
        "Use an attribute for each, or an `nn.ModuleList`.",
        "`forward` does the same thing twice: layer, norm, tanh, dropout. The second round reads "
        "the first round's output, and not the table.",
    ],
    explanation="""
        The loop in `WGCN.forward` is the whole encoder. `self.layers` and `self.norms` are
        `nn.ModuleList`s, so PyTorch finds their parameters, and `self.edges` keeps its lists in
        buffers. The other lines allow any number of layers, other widths, and attribute nodes.
        `relations` passes through untouched: it is there for encoders such as CompGCN.

        The order has a reason. A hub's sum is far larger than a village's, and grows as the weights
        learn. Applied first, tanh would flatten large sums to ±1, where it has almost no gradient.
        Batch norm first brings each column back to the range in which tanh still has a slope.
    """,
    examples=[with_everything_dropped(random_encoder)],
    random_case=random_encoder,
    shows=[sacn.WGCN, as_graph],
)


@encoder.mistake("Both rounds use one layer. Each needs its own matrix and its own weights.")
class _(GraphEncoder):
    def forward(self, table):
        self.layers[1] = self.layers[0]
        return super().forward(table)


@encoder.mistake("Both rounds use one batch norm. It has parameters, so each needs its own.")
class _(GraphEncoder):
    def forward(self, table):
        self.norms[1] = self.norms[0]
        return super().forward(table)


@encoder.mistake("tanh comes before batch norm. Normalise first.")
class _(GraphEncoder):
    def forward(self, table):
        for each, norm in zip(self.layers, self.norms, strict=True):
            table = self.drop(norm(each(table, self.edges).tanh()))
        return table


@encoder.mistake("The second round has no tanh. Both rounds are alike.")
class _(GraphEncoder):
    def forward(self, table):
        hidden = self.drop(self.norms[0](self.layers[0](table, self.edges)).tanh())
        return self.drop(self.norms[1](self.layers[1](hidden, self.edges)))


@encoder.mistake("Dropout comes before batch norm. Here it is the last step of each round.")
class _(GraphEncoder):
    def forward(self, table):
        for each, norm in zip(self.layers, self.norms, strict=True):
            table = norm(self.drop(each(table, self.edges))).tanh()
        return table


@encoder.mistake("All is right but the dropout. Each round ends with it, at the given rate.")
class _(GraphEncoder):
    def forward(self, table):
        self.drop.p = 0.0
        return super().forward(table)


# Part 4


class ConvDecoder(sacn.ConvTransE):
    def __init__(self, dim: int, kernels: int, width: int, dropout: float) -> None:
        super().__init__(
            ComposedSettings(dim=dim, kernels=kernels, kernel_width=width, dropout=dropout)
        )

    def forward(self, h: Tensor, r: Tensor, candidates: Tensor) -> Tensor:
        return self.tail_query(h, r) @ candidates.T


def random_decoder(size, dropout=0.0):
    dim, width = 4 - size % 2, {2: 3, 3: 2}.get(size, 1)
    h, r = torch.randn(2, size + 3, dim)
    return dim, 2 + size % 2, width, dropout, h, 2 * r + 1, torch.randn(size + 4, dim)


decoder = Part(
    ConvDecoder,
    title="The decoder",
    difficulty=3,
    minutes=35,
    lines=17,
    hints=[
        "Five things have parameters: three batch norms, the kernels and the projection. "
        "`nn.BatchNorm1d(n)` wants the size of axis 1, so read `n` off the table of shapes.",
        "`torch.stack([h, r], dim=1)` is a signal with two channels, and `nn.Conv1d(2, kernels, "
        "width)` holds all the kernels. `F.pad(x, (left, right))` pads the last axis.",
        "`flatten(1)` keeps the batch axis. After the last ReLU you have `[B, d]`, and one matrix "
        "product with the candidates gives `[B, N]`.",
    ],
    explanation=r"""
        `tail_query` makes $\mathbf q$. Its `filters` and `translational_convolution` together are
        `nn.Conv1d(2, C, K, bias=False)` with our padding, and `projection` is the weight of an
        `nn.Linear`. The library flattens the maps position by position (`.mT`), and you probably
        went kernel by kernel. That only reorders the rows of $\mathbf P$, so it is the same model.

        The candidates enter in the last product alone. So the convolution runs once a query,
        however many entities there are. That is what makes it affordable to train against them all.
    """,
    examples=[with_everything_dropped(random_decoder)],
    random_case=random_decoder,
    shows=[sacn.ConvTransE, sacn.translational_convolution],
)


@decoder.mistake("The first batch norm is missing, on the two stacked rows.")
class _(ConvDecoder):
    def forward(self, *inputs):
        self.input_norm = nn.Identity()
        return super().forward(*inputs)


@decoder.mistake("The ReLU on the maps is missing.")
class _(ConvDecoder):
    def project(self, maps):
        return self.drop(self.map_norm(maps)).flatten(1) @ self.projection.T


class InSteps(ConvDecoder):
    """For the mistakes in the last step: `finish` takes vec(M) P to the query."""

    def tail_query(self, h, r):
        h, r = self.input_norm(torch.stack([h, r], dim=1)).unbind(1)
        return self.finish(self.project(sacn.translational_convolution(h, r, self.filters)))


@decoder.mistake("The last ReLU is missing, on the query vector.")
class _(InSteps):
    def finish(self, projected):
        return self.output_norm(self.drop(projected))


@decoder.mistake("After the projection, dropout comes before the batch norm, and not after it.")
class _(InSteps):
    def finish(self, projected):
        return self.drop(self.output_norm(projected).relu())


@decoder.mistake("Return the raw scores. The sigmoid belongs to the loss.")
class _(ConvDecoder):
    def forward(self, *inputs):
        return super().forward(*inputs).sigmoid()


@decoder.mistake("The dropout on the maps is missing. There are two: in step 3, and in step 5.")
class _(ConvDecoder):
    def project(self, maps):
        return self.map_norm(maps).relu().mT.flatten(1) @ self.projection.T


@decoder.mistake("All is right but the dropout. It acts on the maps, and after the projection.")
class _(ConvDecoder):
    def forward(self, *inputs):
        self.drop.p = 0.0
        return super().forward(*inputs)


# Part 5


def loss_against_all(scores: Tensor, row: Tensor, answer: Tensor, smoothing: float) -> Tensor:
    labels = torch.zeros_like(scores)
    labels[row, answer] = 1
    return sacn.one_to_n_loss(scores, labels, smoothing)


def random_answers(size):
    marks = torch.rand(size, size + 20) < 0.15
    marks[:, size] = True
    pairs = marks.nonzero()[torch.randperm(int(marks.sum()))]
    return 2 * torch.randn(marks.shape), *pairs.unbind(1), (0.1, 0.2, 0.0, 0.3)[size % 4]


loss = Part(
    loss_against_all,
    title="The 1-to-N loss",
    minutes=15,
    lines=6,
    hints=[
        "First make the labels: zeros in the shape of `scores`, and a 1 at each `(row, answer)`. "
        "Indexing with two lists of ids picks one entry for each pair.",
        "Smooth them only if `smoothing` is above 0. `F.binary_cross_entropy_with_logits` takes "
        "raw scores and soft targets, and its default is the mean over every entry.",
    ],
    explanation=r"""
        The first two lines turn the pairs into labels, as the library's `Composed.fit_against_all`
        does, and `one_to_n_loss` is the rest.

        A query's answers must share one row. Suppose that you trained on triples, one to a row.
        Lisbon would be a "yes" for *which cities are in Portugal?* in one row, and a "no" in
        Porto's row. With $k$ answers, the model could at best give each a probability of about
        $1/k$. A softmax does that by design, but here each probability should stand alone.
    """,
    examples=[
        (torch.tensor([[2.0, 0] + [-3] * 18]), ids(0, 0), ids(0, 1), 0.1),
        (torch.linspace(-200, 200, 40).view(2, 20), ids(0, 1), ids(0, 3), 0.1),
    ],
    random_case=random_answers,
    gradients=["scores"],
    shows=[sacn.one_to_n_loss],
)


def labels_of(scores, row, answer):
    return torch.zeros_like(scores).index_put((row, answer), torch.ones(()))


@loss.mistake("Every query is given the whole batch's answers. Index by `row` as well.")
def _(scores, row, answer, smoothing):
    return sacn.one_to_n_loss(scores, torch.zeros_like(scores).index_fill(1, answer, 1), smoothing)


@loss.mistake("That is textbook smoothing, which adds ε / N. The authors add 1 / N.")
def _(scores, row, answer, smoothing):
    targets = (1 - smoothing) * labels_of(scores, row, answer) + smoothing / scores.shape[1]
    return F.binary_cross_entropy_with_logits(scores, targets)


@loss.mistake("With no smoothing you still add 1 / N, which lifts an answer's target above 1.")
def _(scores, row, answer, smoothing):
    targets = (1 - smoothing) * labels_of(scores, row, answer) + 1 / scores.shape[1]
    return F.binary_cross_entropy_with_logits(scores, targets)


@loss.mistake("The formula is right, but `exp` overflows. Use the loss that works with logits.")
def _(scores, row, answer, smoothing):
    targets = labels_of(scores, row, answer)
    if smoothing:
        targets = (1 - smoothing) * targets + 1 / scores.shape[1]
    return ((1 + scores.exp()).log() - targets * scores).mean()


@loss.mistake("You add up along each row. Take the mean over all B × N entries.")
def _(scores, row, answer, smoothing):
    return loss_against_all(scores, row, answer, smoothing) * scores.shape[1]


@loss.mistake("The sigmoid is applied twice. The loss that works with logits has its own.")
def _(scores, row, answer, smoothing):
    return loss_against_all(scores.sigmoid(), row, answer, smoothing)


# Part 6


class MySACN(Model):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        size, count, dim = self.num_entities, self.num_relations, settings.dim
        self.entities = nn.Parameter(nn.init.xavier_normal_(torch.empty(size, dim)))
        self.relations = nn.Parameter(nn.init.xavier_normal_(torch.empty(2 * count, dim)))
        self.encoder = GraphEncoder(graph.train, size, count, dim, dropout=0.0)
        self.decoder = ConvDecoder(dim, kernels=8, width=3, dropout=0.0)
        self.offset = math.log(size)

    def scores(self, encoded, entity, relation):
        return self.decoder(encoded[entity], self.relations[relation], encoded) - self.offset

    def loss(self, batch):
        scores = self.scores(self.encoder(self.entities), batch.entity, batch.relation)
        return loss_against_all(scores, batch.row, batch.answer, smoothing=0.1)

    def stages(self):
        stage = Stage(
            name="sacn",
            epochs=self.settings.epochs,
            batches=lambda: self.known.batches(self.settings.batch_size),
            loss=self.loss,
            optimizer=lambda: torch.optim.Adam(self.parameters(), self.settings.lr),
        )
        return [stage]

    def scorer(self, facts=None):
        encoded = self.encoder(self.entities)
        return Scorer(lambda entity, relation: self.scores(encoded, entity, relation))


model = Part(
    MySACN,
    title="The model",
    difficulty=3,
    minutes=45,
    lines=28,
    builds_on=[edges, layer, encoder, decoder, loss],
    goal=Goal(
        mrr=0.26,
        settings={
            "dim": 32,
            "epochs": 16,
            "batch_size": 256,
            "lr": 0.01,
            "anneal": False,
            "validate_every": 4,
            "patience": None,
        },
    ),
    hints=[
        "`__init__` calls `super().__init__(graph, settings)`, and declares four things: two "
        "tables, your encoder and your decoder. The relation table has `2 * self.num_relations` "
        "rows. An `nn.Embedding`'s whole table is its `.weight`.",
        "Write one method that takes the encoded entities and a batch of queries, and returns "
        "`[B, N]` scores. Call it from both the loss and the scorer, so that they cannot disagree.",
        "`batches` and `optimizer` are functions of no arguments, so wrap each in a `lambda`. An "
        "iterator that you made once would be empty from the second epoch on.",
        "The loss runs the encoder on every call. `scorer` runs it once, and returns a `Scorer` "
        "of a function that uses the result.",
    ],
    explanation="""
        The one design decision is *when to encode*. In training the parameters change at every
        step, and the gradient must reach them, so `loss` encodes afresh. In evaluation nothing
        changes, so `scorer` encodes once, and the function that it returns remembers the result.
        Both go through `scores`, so the model that is ranked is the model that was trained. The
        offset is harmless there, since it moves all candidates alike.

        In the library this wiring is `Composed`, in `kgtutor/models/composed.py`, which joins any
        encoder to any decoder. Its `encode` is our call to the encoder, its `query_loss` makes the
        query vectors, and its `fit_against_all` scores every entity and applies the offset and the
        loss. `kgtutor.train("sacn", world, loss="bce")` takes that path.
    """,
)


@model.mistake("the scores are not lowered by log N")
class _(MySACN):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.offset = 0.0


@model.mistake("no gradient reaches the encoder")
class _(MySACN):
    def scores(self, encoded, entity, relation):
        return super().scores(encoded.detach(), entity, relation)


@model.mistake("the optimiser is plain SGD")
class _(MySACN):
    def stages(self):
        (stage,), lr = super().stages(), self.settings.lr
        return [replace(stage, optimizer=lambda: torch.optim.SGD(self.parameters(), lr))]


@model.mistake("the scorer skips the encoder")
class _(MySACN):
    def scorer(self, facts=None):
        return Scorer(lambda entity, relation: self.scores(self.entities, entity, relation))
