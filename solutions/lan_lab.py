"""Lab 4: build LAN."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kgtutor.course import Goal, Part
from kgtutor.data import with_reciprocals
from kgtutor.models import Model, Scorer, Stage
from kgtutor.models.families import LANSettings
from kgtutor.models.graph_ops import Edges, segment_softmax, segment_sum
from kgtutor.models.lan import (
    LAN,
    Neighbourhoods,
    code_logic_weights,
    project,
    redundancies,
    rule_confidences,
    with_shrunken_diagonal,
)
from kgtutor.models.losses import margin_loss
from kgtutor.models.memory import new_table
from kgtutor.models.scoring import TransE

tensor = torch.tensor


# The two functions that the lab supplies


def neighbour_lists(model: Model, facts: Tensor | None = None) -> Edges:
    triples, size = model.given(facts)
    entity, relation, neighbour = with_reciprocals(triples, model.num_relations).unbind(1)
    stored = neighbour < model.num_entities
    return Edges(neighbour[stored], entity[stored], size, relation=relation[stored])


def neighbours_of(lists: Edges, entities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    owner, edge = lists.incoming(entities)
    return owner, lists.relation[edge], lists.sender[edge]


# Part 1


class Transform(nn.Module):
    def __init__(self, num_directed: int, dim: int) -> None:
        super().__init__()
        self.normals = new_table(num_directed, dim, std=dim**-0.5)

    def forward(self, vectors: Tensor, relation: Tensor) -> Tensor:
        return project(vectors, F.normalize(self.normals)[relation])


transforming = Part(
    Transform,
    title="The transform",
    minutes=10,
    lines=5,
    hints=[
        "One table of shape `[num_directed, dim]` is all that it learns. Make it an "
        "`nn.Parameter` or an `nn.Embedding`, after calling `super().__init__()`.",
        "In `forward`, look up each edge's row and scale it to length 1, as `F.normalize` does. "
        "The rest is exercise 4.2.",
    ],
    explanation="""
        The table holds vectors of any length, and `forward` uses only their directions. So no
        step of the optimiser can break the constraint, and the gradient has no part that would
        merely lengthen a row. In the library the table is `LAN.normals`, and `LAN.messages` is
        this `forward`. `new_table` makes an `nn.Parameter` of normal random numbers.
    """,
    random_case=lambda size: (size + 1, size, torch.randn(7, size), torch.randint(size + 1, (7,))),
    shows=[project],
)


@transforming.mistake("Your normals are not of length 1. Scale them in every call of `forward`.")
class _(Transform):
    def forward(self, vectors, relation):
        return project(vectors, self.normals[relation])


@transforming.mistake("You scale the table's columns. Each row is a normal, and needs length 1.")
class _(Transform):
    def forward(self, vectors, relation):
        return project(vectors, F.normalize(self.normals, dim=0)[relation])


@transforming.mistake("This is the part along the normal. The message is what is left without it.")
class _(Transform):
    def forward(self, vectors, relation):
        return vectors - super().forward(vectors, relation)


# Part 2


class LogicAttention(nn.Module):
    confidence: Tensor

    def __init__(self, edges: Tensor, num_directed: int) -> None:
        super().__init__()
        counted = rule_confidences(edges[:, 0], edges[:, 1], num_directed)
        self.register_buffer("confidence", with_shrunken_diagonal(counted))

    def forward(self, owner: Tensor, relation: Tensor, query: Tensor) -> Tensor:
        support = self.confidence[relation, query[owner]]
        return code_logic_weights(support, redundancies(owner, relation, self.confidence))


def random_edges(size, num_directed):
    """Among size + 3 entities. None has the last relation."""
    entity, neighbour = torch.randint(size + 3, (2, 4 * size + 4))
    return torch.stack([entity, torch.randint(num_directed - 1, entity.shape), neighbour], dim=1)


def owners(size):
    """Ascending, with three entries each on average. The last of size + 1 entities gets none."""
    return torch.randint(size, (3 * size,)).sort().values


def logic_case(size):
    relation, query = torch.randint(size + 2, (3 * size,)), torch.randint(size + 2, (size + 1,))
    return random_edges(size, size + 2), size + 2, owners(size), relation, query


PEOPLE = tensor([[0, 0, 0, 1, 1, 2, 2, 3], [0, 1, 2, 0, 2, 1, 2, 2], [4, 5, 6, 4, 6, 5, 6, 6]]).T

counting = Part(
    LogicAttention,
    title="Logic attention",
    difficulty=3,
    minutes=40,
    lines=15,
    hints=[
        "Both methods can start from the same kind of table: zeros, with a row for each entity "
        "and a column for each relation, and a 1 wherever the entity has the relation.",
        "In `__init__`, that table's transpose times itself counts the entities that have both "
        "relations. Divide each row by its diagonal entry, clamped to at least 1.",
        "Keep a copy of the confidences with zeros on the diagonal. Its row sums give the new "
        "diagonal. It also keeps a relation from being its own rival in D.",
        "In `forward`, `has[:, :, None] * others` is `[S, 2R, 2R]`, and holds at `[i, a, b]` the "
        "confidence of a => b if entity i has a. Take the maximum over a. Read the result at "
        "`[owner, relation]`.",
    ],
    explanation="""
        The constructor counts, and `forward` only looks up. The table is a buffer, so it is
        saved and moved with the model but never trained. `query[owner]` turns one query for each
        entity into one for each entry.

        The library lists the pairs of relations that each entity has, with `relation_pairs`, and
        so copes with thousands of relations. With a few dozen, a table of entities by relations
        is simpler. The library also works out D once, from the whole of each list, as the
        authors' code does. Here D comes from the entries that `forward` is given, so a fact that
        Part 4 hides leaves no trace in it.
    """,
    examples=[
        (PEOPLE, 3, tensor([0, 0, 0, 1]), tensor([0, 2, 2, 2]), tensor([1, 2])),
        (PEOPLE, 4, tensor([1, 1, 1]), tensor([0, 0, 3]), tensor([1, 2, 0])),
    ],
    random_case=logic_case,
    shows=[rule_confidences, with_shrunken_diagonal, redundancies, code_logic_weights],
)


@counting.mistake("Your diagonal is still 1. Replace it by the rest of its row, over 2R + 1.")
class _(LogicAttention):
    def __init__(self, edges, num_directed):
        super().__init__(edges, num_directed)
        self.confidence = rule_confidences(edges[:, 0], edges[:, 1], num_directed)


@counting.mistake("The new diagonal is made from the rest of the row. You include the old 1.")
class _(LogicAttention):
    def __init__(self, edges, num_directed):
        super().__init__(edges, num_directed)
        counted = rule_confidences(edges[:, 0], edges[:, 1], num_directed)
        self.confidence = counted.diagonal_scatter(counted.sum(1) / (num_directed + 1))


@counting.mistake("`num_directed` is 2R already. The diagonal's divisor is `num_directed + 1`.")
class _(LogicAttention):
    def __init__(self, edges, num_directed):
        super().__init__(edges, num_directed)
        self.confidence.diagonal().mul_((num_directed + 1) / (2 * num_directed + 1))


@counting.mistake("Your diagonal is zero. D leaves it out, but the support needs its small number.")
class _(LogicAttention):
    def __init__(self, edges, num_directed):
        super().__init__(edges, num_directed)
        self.confidence.fill_diagonal_(0)


@counting.mistake("The support points the wrong way. It is P(relation => query).")
class _(LogicAttention):
    def forward(self, owner, relation, query):
        support = self.confidence[query[owner], relation]
        return support / (1 + redundancies(owner, relation, self.confidence))


@counting.mistake("The rule in D points the wrong way. You need P(other => own).")
class _(LogicAttention):
    def forward(self, owner, relation, query):
        support = self.confidence[relation, query[owner]]
        return support / (1 + redundancies(owner, relation, self.confidence.T))


@counting.mistake("A relation is its own rival in D. Leave the diagonal out of the maximum.")
class _(LogicAttention):
    def forward(self, owner, relation, query):
        rivals = self.confidence[relation[:, None], relation] * (owner[:, None] == owner)
        return self.confidence[relation, query[owner]] / (1 + rivals.amax(0))


# Part 3


class NeuralAttention(nn.Module):
    settings = LANSettings()  # the defaults, which `LAN.logits` consults

    def __init__(self, num_directed: int, dim: int) -> None:
        super().__init__()
        self.queries = new_table(num_directed, dim, std=dim**-0.5)  # z
        self.attention = new_table(2 * dim, 2 * dim, std=(2 * dim) ** -0.5)  # W
        self.readout = new_table(2 * dim, std=dim**-0.5)  # u

    def forward(self, messages: Tensor, owner: Tensor, query: Tensor) -> Tensor:
        hood = Neighbourhoods(len(query), owner, None, None, None)  # it reads the first two only
        return segment_softmax(LAN.logits(self, hood, messages, query), owner, len(query))


def attention_case(size):
    dim = 2 + size % 2
    return 3, dim, torch.randn(3 * size, dim), owners(size), torch.randint(3, (size + 1,))


attending = Part(
    NeuralAttention,
    title="Neural attention",
    difficulty=2,
    minutes=15,
    lines=8,
    hints=[
        "There are three things to learn: a table for z, a layer from 2d to 2d, and a layer from "
        "2d to 1. `nn.Linear` adds a bias unless you tell it not to.",
        "`query` has one relation for each entity, and you need one z for each message: index "
        "with `owner` first.",
        "`segment_softmax(logits, owner, len(query))` wants logits of shape `[E]`, not `[E, 1]`.",
    ],
    explanation="""
        The three parameters have the names that they have in the library's `LAN`, so its method
        `logits` runs on them as it stands. Ignore its second line, which serves an ablation.

        There are two look-ups in a row: from a message to its owner's query, and from that query
        to its z. A bias in the read-out would be harmless, since the softmax cancels whatever is
        added to every logit. It would cancel z too, but for the tanh.
    """,
    examples=[
        (2, 2, tensor([[1.0, 0], [0, 2], [1, -1], [2, 1]]), tensor([0, 0, 2, 2]), tensor([1, 1, 0]))
    ],
    random_case=attention_case,
    shows=[LAN.logits],
)


@attending.mistake("Your softmax runs over all the messages. Each entity needs its own.")
class _(NeuralAttention):
    def forward(self, messages, owner, query):
        joined = torch.cat([self.queries[query[owner]], messages], dim=1)
        return ((joined @ self.attention.T).tanh() @ self.readout).softmax(0)


@attending.mistake("These are the logits. Turn each entity's into weights with `segment_softmax`.")
class _(NeuralAttention):
    def forward(self, messages, owner, query):
        joined = torch.cat([self.queries[query[owner]], messages], dim=1)
        return (joined @ self.attention.T).tanh() @ self.readout


@attending.mistake("The tanh is missing. Without it the softmax cancels the query.")
class _(NeuralAttention):
    def forward(self, messages, owner, query):
        joined = torch.cat([self.queries[query[owner]], messages], dim=1)
        return segment_softmax(joined @ self.attention.T @ self.readout, owner, len(query))


# Part 4


class Encoder(nn.Module):
    def __init__(self, edges: Tensor, num_directed: int, dim: int) -> None:
        super().__init__()
        self.transform = Transform(num_directed, dim)
        self.logic = LogicAttention(edges, num_directed)
        self.neural = NeuralAttention(num_directed, dim)

    def forward(
        self,
        inputs: Tensor,
        owner: Tensor,
        relation: Tensor,
        neighbour: Tensor,
        query: Tensor,
        hidden: Tensor,
    ) -> Tensor:
        kept = (relation != query[owner]) | (neighbour != hidden[owner])
        owner, relation, neighbour = owner[kept], relation[kept], neighbour[kept]
        messages = self.transform(inputs[neighbour], relation)
        alpha = self.logic(owner, relation, query) + self.neural(messages, owner, query)
        return segment_sum(alpha[:, None] * messages, owner, len(query))


def encoder_case(size):
    """Entity 0 hides one of its facts, and keeps one with its relation and one with its neighbour.

    Entity 1 loses its only fact, entity 2 hides nothing, and entity 3 never had any.
    """
    (a, b, c), (x, y, z) = torch.randperm(3).tolist(), torch.randperm(size + 2)[:3].tolist()
    entries = tensor([[0, a, x], [0, a, y], [0, b, x], [1, c, z], [2, a, x], [2, c, y], [2, b, z]])
    query, hidden = tensor([a, c, a, b]), tensor([x, z, -1, -1])
    return random_edges(size, 4), 4, 2, torch.randn(size + 2, 2), *entries.T, query, hidden


encoding = Part(
    Encoder,
    title="The encoder",
    difficulty=2,
    minutes=20,
    lines=11,
    builds_on=[transforming, counting, attending],
    hints=[
        "The constructor makes one each of your three modules, and no parameter of its own.",
        "An entry goes only if its relation is its owner's query *and* its neighbour is its "
        "owner's `hidden`. Filter `owner`, `relation` and `neighbour` with that one mask, first.",
        "Both attentions give `[E]`. Add them, scale each message, and call `segment_sum` with "
        "`len(query)` segments.",
    ],
    explanation="""
        The first two lines of `forward` remove the target edge, and the rest never knows that it
        was there. Setting its weight to zero afterwards is not the same: the edge would have
        taken its share of the softmax, and its relation would have counted in D. No id is -1, so
        an entity with nothing to hide needs no special case. Nor does one with no neighbours,
        since an empty sum is zero.

        This part only joins the first three. In the library, `LAN.is_masked` is the first line,
        `LAN.neighbourhoods` the second, and `LAN.weights` and `LAN.aggregate` the last two.
    """,
    random_case=encoder_case,
)


@encoding.mistake("The target edge is still there. Drop it before you do anything else.")
class _(Encoder):
    def forward(self, inputs, owner, relation, neighbour, query, hidden):
        return super().forward(inputs, owner, relation, neighbour, query, 0 * hidden - 1)


@encoding.mistake("You hide too much. An entry goes only if both relation and neighbour match.")
class _(Encoder):
    def forward(self, inputs, owner, relation, neighbour, query, hidden):
        kept = (relation != query[owner]) & (neighbour != hidden[owner])
        return super().forward(inputs, owner[kept], relation[kept], neighbour[kept], query, hidden)


@encoding.mistake("You zero the target edge after weighing it. Drop it before either attention.")
class _(Encoder):
    def forward(self, inputs, owner, relation, neighbour, query, hidden):
        kept = (relation != query[owner]) | (neighbour != hidden[owner])
        messages = self.transform(inputs[neighbour], relation)
        alpha = self.logic(owner, relation, query) + self.neural(messages, owner, query)
        return segment_sum((kept * alpha)[:, None] * messages, owner, len(query))


# Part 5


def score(h: Tensor, q: Tensor, t: Tensor) -> Tensor:
    h, q, t = (F.normalize(each, dim=-1) for each in (h, q, t))
    transe = TransE(LANSettings())
    return transe.compare(transe.tail_query(h, q), t)


def score_case(size):
    """Triple by triple, each head against its own tails, or each head against a whole table."""
    dim, count = 2 + size % 4, size + 1
    asking, answering = [((count,), (count,)), ((count, 1), (count, 3)), ((count, 1), (4,))][
        size % 3
    ]
    return *torch.randn(2, *asking, dim), torch.randn(*answering, dim)


scoring = Part(
    score,
    title="The score",
    minutes=10,
    lines=3,
    hints=[
        "`F.normalize` leaves a zero vector as it is. But it works along axis 1 unless you say "
        "otherwise.",
        "Use `dim=-1` both to scale and to sum, and broadcasting does the rest.",
    ],
    explanation="""
        Each vector is scaled by its Euclidean length, but the distance is the L1 norm.
        `F.normalize` divides by the length or by a tiny number, whichever is larger, so zero
        stays zero. Working along the last axis lets one function serve both training and
        ranking. In the library the scaling is `LAN.scaled`, and the rest is chapter 2's `TransE`.
    """,
    examples=[
        (tensor([[3.0, 4.0]]), tensor([[0.0, 2.0]]), tensor([[5.0, 0.0]])),
        (tensor([[0.0, 0.0], [1.0, 2.0]]), tensor([[3.0, 4.0]]), tensor([[5.0, 0.0], [0.0, 0.0]])),
    ],
    random_case=score_case,
    gradients=["q"],  # by a zero vector, it depends on how an answer avoids 0 / 0
    shows=[TransE.tail_query, TransE.compare],
)


@scoring.mistake("This is the distance. A score is minus the distance, so that higher is better.")
def _(h, q, t):
    return -score(h, q, t)


@scoring.mistake("The relation's vector needs scaling to length 1 as well.")
def _(h, q, t):
    return -(F.normalize(h, dim=-1) + q - F.normalize(t, dim=-1)).abs().sum(-1)


@scoring.mistake("You scale along axis 1, which is `F.normalize`'s default. Use the last axis.")
def _(h, q, t):
    return -(F.normalize(h) + F.normalize(q) - F.normalize(t)).abs().sum(-1)


@scoring.mistake("A zero vector gives 0 / 0. It should stay zero, as it does in `F.normalize`.")
def _(h, q, t):
    h, q, t = (each / each.norm(dim=-1, keepdim=True) for each in (h, q, t))
    return -(h + q - t).abs().sum(-1)


# Part 6


def plan_batch(triples: Tensor, wrong: Tensor, num_relations: int) -> tuple[Tensor, Tensor, Tensor]:
    head, relation, tail = triples.split(1, dim=1)  # [B, 1] each
    inverse = relation + num_relations
    entity = torch.cat([head, tail, wrong], dim=1)
    query = torch.cat([relation, inverse, inverse.expand_as(wrong)], dim=1)
    hidden = torch.cat([tail, head, torch.full_like(wrong, -1)], dim=1)
    return entity, query, hidden


def batch_case(size):
    head, tail = torch.randint(20, (2, size))
    triples = torch.stack([head, torch.randint(size + 1, (size,)), tail], dim=1)
    return triples, torch.randint(20, (size, 1 + size % 3)), size + 1


planning = Part(
    plan_batch,
    title="What a batch must encode",
    difficulty=2,
    minutes=15,
    lines=6,
    hints=[
        "Keep the heads, relations and tails as columns of shape `[B, 1]`. Each result is then "
        "three blocks, joined along axis 1.",
        "`expand_as(wrong)` repeats a column K times, and `torch.full_like(wrong, -1)` makes a "
        "block that hides nothing.",
    ],
    explanation="""
        The fact (h, q, t) is in two lists: as (q, t) in the head's, and as (inverse of q, h) in
        the tail's. In both, its relation is the query that the entity is encoded under. That is
        why the encoder needs to be told only the neighbour.

        The head is encoded once, and meets the true tail and the wrong ones as the same vector.
        Were it masked for one and not the others, the mask itself would show which was true.

        In the library these are the three lines of `LAN.loss` that make `ids`, `under` and
        `targets`. It lays them end to end, because its triples share their wrong answers.
    """,
    examples=[(tensor([[4, 1, 7]]), tensor([[2, 9]]), 3)],
    random_case=batch_case,
)


@planning.mistake("Every tail, true or wrong, is encoded under the inverse of the relation.")
def _(triples, wrong, num_relations):
    return plan_batch(triples, wrong, 0)


@planning.mistake("The tail can still see the head. Hide the target edge from both of its ends.")
def _(triples, wrong, num_relations):
    entity, query, hidden = plan_batch(triples, wrong, num_relations)
    hidden[:, 1] = -1
    return entity, query, hidden


@planning.mistake("`hidden` names the other end: the tail for the head, and the head for the tail.")
def _(triples, wrong, num_relations):
    entity, query, hidden = plan_batch(triples, wrong, num_relations)
    hidden[:, :2] = entity[:, :2]
    return entity, query, hidden


# Part 7


def lan_loss(outputs: Tensor, inputs: Tensor, q: Tensor, margin: float) -> Tensor:
    def fit(vectors: Tensor) -> Tensor:
        scores = score(vectors[:, :1], q[:, None], vectors[:, 1:])  # [B, 1 + K]
        return margin_loss(scores[:, 0], scores[:, 1:], margin)

    return fit(outputs) + fit(inputs)


def loss_case(size):
    dim = 2 + size % 4
    return *torch.randn(2, size + 1, 3 + size % 3, dim), torch.randn(size + 1, dim), 0.25 * size


fitting = Part(
    lan_loss,
    title="The loss and its subtask",
    difficulty=2,
    minutes=15,
    lines=5,
    builds_on=[scoring],
    hints=[
        "Write one term as an inner function of a `[B, 2 + K, d]` tensor, and call it twice.",
        "Slice the heads as `[:, :1]`, which keeps the axis, and give `q` that axis too. One call "
        "of `score` then gives `[B, 1 + K]`, with the true triple first.",
    ],
    explanation="""
        One function, called twice, keeps the two terms alike in all but their vectors. They share
        `q`, and that ties the two kinds of vector together: the same step must lead from head to
        tail among the inputs and among the outputs. The library's `LAN.loss` has the same inner
        `fit`, and the same sum in its last line.
    """,
    random_case=loss_case,
    gradients=True,
    shows=[margin_loss],
)


@fitting.mistake("The subtask is missing. Add the same loss on the input vectors.")
def _(outputs, inputs, q, margin):
    return lan_loss(outputs, outputs, q, margin) / 2


@fitting.mistake("Add the two terms. You take their mean.")
def _(outputs, inputs, q, margin):
    return lan_loss(outputs, inputs, q, margin) / 2


@fitting.mistake("The signs are swapped. The true score is subtracted, and the wrong one added.")
def _(outputs, inputs, q, margin):
    terms = (score(each[:, :1], q[:, None], each[:, 1:]) for each in (outputs, inputs))
    return sum(margin_loss(-each[:, 0], -each[:, 1:], margin) for each in terms)


# Part 8


class MyLAN(Model):
    inductive = True
    margin, negatives = 4.0, 4

    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        dim, edges = settings.dim, with_reciprocals(graph.train, self.num_relations)
        self.entities = new_table(self.num_entities, dim, std=dim**-0.5)
        self.relations = new_table(self.num_relations, dim, std=dim**-0.5)
        self.encoder = Encoder(edges, 2 * self.num_relations, dim)
        self.lists = neighbour_lists(self)

    def encode(self, lists, entity, query, hidden=None):
        hidden = torch.full_like(entity, -1) if hidden is None else hidden
        return self.encoder(self.entities, *neighbours_of(lists, entity), query, hidden)

    def loss(self, triples):
        wrong = torch.randint(self.num_entities, (len(triples), self.negatives), device=self.device)
        entity, query, hidden = plan_batch(triples, wrong, self.num_relations)
        outputs = self.encode(self.lists, entity.flatten(), query.flatten(), hidden.flatten())
        outputs, q = outputs.unflatten(0, entity.shape), self.relations[triples[:, 1]]
        return lan_loss(outputs, self.entities[entity], q, self.margin)

    def stages(self):
        stage = Stage(
            name="lan",
            epochs=self.settings.epochs,
            batches=self.triple_batches,
            loss=self.loss,
            optimizer=lambda: torch.optim.Adam(self.parameters(), self.settings.lr),
        )
        return [stage]

    def tails(self, relation):
        """Every seen entity's output vector, as an answer to this relation."""
        seen = torch.arange(self.num_entities, device=self.device)
        return self.encode(self.lists, seen, torch.full_like(seen, relation + self.num_relations))

    def scorer(self, facts=None):
        lists = neighbour_lists(self, facts)

        def candidates(entity, relation):
            heads = self.encode(lists, entity, relation)
            scores = heads.new_empty(len(entity), self.num_entities)
            for each in relation.unique().tolist():
                chosen = relation == each
                scores[chosen] = score(heads[chosen, None], self.relations[each], self.tails(each))
            return scores

        return Scorer(candidates)


SETTINGS = {"dim": 64, "epochs": 12, "batch_size": 256, "lr": 0.03, "anneal": True}

assembling = Part(
    MyLAN,
    title="The whole model",
    difficulty=3,
    minutes=55,
    lines=35,
    builds_on=[transforming, counting, attending, encoding, scoring, planning, fitting],
    goal=Goal(mrr=0.48, data="world-subject-20", settings=SETTINGS | {"validate_every": 12}),
    hints=[
        "Write a helper that takes lists, entities, queries and what to hide, calls "
        "`neighbours_of`, and hands the result to your encoder. You need it three times: for a "
        "batch, for the newcomers and for the candidates.",
        "The encoder takes flat lists. Flatten each of the three tensors from `plan_batch`, and "
        "give its result the shape `[B, 2 + K, d]` again. Do not transpose on the way.",
        "In `scorer`, make `neighbour_lists(self, facts)` once, and define `candidates` inside. "
        "Loop over `relation.unique()`. For each, encode all N seen entities under that relation "
        "plus R, and fill the rows of the queries that ask it.",
        "Just below the bar? Check that both tables start with a standard deviation of "
        "`dim**-0.5`, and that `loss` gives the encoder the plan's `hidden`.",
        "Far below it? Look at `kgtutor.train(MyLAN, graph, **settings).history`. If the loss "
        "stays high, suspect the step or the optimiser. If it falls well, suspect the scorer.",
    ],
    explanation="""
        Every output vector comes from `encode`, in training and in ranking, for seen entities and
        for new ones. Only its lists differ. That is the whole of LAN's answer to newcomers:
        `scorer` adds their facts to the lists, and nothing is learned.

        The library's `LAN` in `kgtutor/models/lan.py` is this model with more options. It can rank
        heads too, and reads at most 64 neighbours of an entity. Triples of one relation share
        their wrong answers, which are then encoded once. Its scorer makes the candidates'
        messages once, since only their weights depend on the query. By default it also trains
        with the sampled softmax of section 4.6, in place of the margin.
    """,
)


@assembling.mistake("the candidates are encoded under q, not its inverse")
class _(MyLAN):
    def tails(self, relation):
        return super().tails(relation - self.num_relations)


@assembling.mistake("the scorer gives the newcomers no neighbours")
class _(MyLAN):
    def encode(self, lists, entity, query, hidden=None):
        seen = entity < self.num_entities
        return super().encode(lists, entity, query, hidden) * seen[:, None]


@assembling.mistake("only the encoder's parameters are trained")
class _(MyLAN):
    def __init__(self, graph, settings):
        super().__init__(graph, settings)
        self.entities.requires_grad = self.relations.requires_grad = False


@assembling.mistake("the batch is flattened in one order and restored in another")
class _(MyLAN):
    def encode(self, lists, entity, query, hidden=None):
        outputs = super().encode(lists, entity, query, hidden)
        if self.training:
            return outputs.unflatten(0, (-1, 2 + self.negatives)).transpose(0, 1).flatten(0, 1)
        return outputs
