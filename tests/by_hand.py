"""The papers' formulas as loops over one tiny graph. Nothing here comes from kgtutor or PyTorch.

`w` maps a weight's name to its array. A model is a function from `w` and a list of queries
(entity, relation) to every entity's score as the answer; relation r + R asks for a head.
"""

from functools import cache
from itertools import product

import numpy as np

N, R = 7, 4  # entity 6 and relation 3 are in no fact
FACTS = [
    *((0, 0, 1), (0, 0, 2), (0, 0, 3)),  # a hub, and a query with three answers
    *((0, 1, 1), (1, 1, 0)),  # a pair joined twice, and both ways
    (2, 2, 2),  # a loop
    *((1, 2, 3), (2, 1, 4), (3, 0, 4), (3, 1, 2)),
    (5, 2, 4),  # the only fact of entity 5, which nothing points to
]
INVERSES = [(t, r + R, h) for h, r, t in FACTS]
BOTH = FACTS + INVERSES
ASKED = sorted({(e, r) for e, r, _ in BOTH})
EVERY_QUERY = list(product(range(N), range(2 * R)))
NEW_FACTS = [  # entities 7, 8 and 9 are unseen, and only 8 has seen neighbours
    *((8, 0, 1), (8, 0, 4), (3, 2, 8)),
    *((8, 0, 1), (8, 1, 7), (0, 2, 5)),  # of no use: a repeat, two unseen ends, two seen ends
]
ATTRIBUTES = [(0, 0, 0), (1, 0, 1), (5, 0, 0), (5, 1, 2)]  # (entity, type, value)


def inverse(relation):
    return (relation + R) % (2 * R)


def unit(x):
    return x / (np.sqrt(x @ x) or 1)


def relu(x):
    return np.maximum(x, 0)


def elu(x):
    return np.where(x > 0, x, np.exp(x) - 1)


def softplus(x):
    return np.logaddexp(0, x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def drop(x, rate):
    """Stands in for dropout: not random, and it shows wherever it is put."""
    return x * (1 + rate * np.cos(x))


def batch_norm(w, name, x, training):
    """x is [batch, channel, ...]."""
    result = np.empty_like(x)
    for c in range(x.shape[1]):
        mean, variance = w[f"{name}.running_mean"][c], w[f"{name}.running_var"][c]
        if training:
            mean, variance = x[:, c].mean(), x[:, c].var()
        standard = (x[:, c] - mean) / np.sqrt(variance + 1e-5)
        result[:, c] = standard * w[f"{name}.weight"][c] + w[f"{name}.bias"][c]
    return result


# Scoring functions of one triple


def as_complex(x):
    return x[: len(x) // 2] + 1j * x[len(x) // 2 :]


def transe(h, r, t):
    return -abs(h + r - t).sum()


def distmult(h, r, t):
    return (h * r * t).sum()


def complex_(h, r, t):
    return (as_complex(h) * as_complex(r) * as_complex(t).conj()).sum().real


def analogy(h, r, t):
    half = len(h) // 2
    return distmult(h[:half], r[:half], t[:half]) + complex_(h[half:], r[half:], t[half:])


SCORES = {
    "transe": transe,
    "transe-l2": lambda h, r, t: -np.linalg.norm(h + r - t),
    "distmult": distmult,
    "cp": distmult,
    "complex": complex_,
    "analogy": analogy,
    "rescal": lambda h, r, t: h @ r @ t,
    "rotate": lambda h, r, t: -abs(as_complex(h) * np.exp(1j * r) - as_complex(t)).sum(),
}


def table_scores(score, heads, relations, tails, queries):
    """A relation with no row of its own is a question about the head."""

    def one(e, r, answer):
        if r < len(relations):
            return score(heads[e], relations[r], tails[answer])
        return score(heads[answer], relations[r - R], tails[e])

    return np.array([[one(e, r, answer) for answer in range(N)] for e, r in queries])


def embeddings(w, queries, scoring, on_sphere=False, prefix=""):
    heads = [unit(x) if on_sphere else x for x in w[prefix + "entities"]]
    tails, relations = w.get("tails", heads), w[prefix + "relations"]
    return table_scores(SCORES[scoring], heads, relations, tails, queries)


# Losses. Those against negatives take one true score and the false ones.


def margin(gamma):
    return lambda true, false: np.mean([max(0, gamma - true + each) for each in false])


def logistic(gamma=0.0):
    return lambda true, false: softplus(-gamma - true) + softplus(gamma + false).mean()


def sampled_softmax(true, false):
    return -np.log(softmax(np.array([true, *false]))[0])


def self_adversarial(gamma, alpha):
    def loss(true, false):
        return (softplus(-gamma - true) + softmax(alpha * false) @ softplus(gamma + false)) / 2

    return loss


def negatives(entity, relation, count=3):
    return [(2 * entity + 3 * relation + k * k) % N for k in range(count)]


def against_negatives(model, loss, count=3):
    scores = model([(e, r) for e, r, _ in BOTH])
    pairs = zip(BOTH, scores, strict=True)
    return np.mean([loss(row[t], row[negatives(e, r, count)]) for (e, r, t), row in pairs])


def cross_entropy(model, queries=ASKED, weighted=False, smoothing=0.0, facts=BOTH):
    scores = dict(zip(queries, model(queries), strict=True))
    counts = [sum((h == e) + (t == e) for h, _, t in FACTS) for e in range(N)]
    total = weights = 0
    for e, r, t in facts:
        weight = 0.1 + 0.9 * counts[t] / max(counts) if weighted else 1
        costs = -np.log(softmax(scores[e, r]))
        total += weight * ((1 - smoothing) * costs[t] + smoothing * costs.mean())
        weights += weight
    return total / weights


def against_labels(model, cost):
    """The mean of cost(score, label) over each distinct query and each entity."""
    pairs = product(zip(ASKED, model(ASKED), strict=True), range(N))
    return np.mean([cost(row[t], (e, r, t) in BOTH) for ((e, r), row), t in pairs])


def one_to_n(model, smoothing, offset=0.0):
    def cost(score, label):
        p = 1 / (1 + np.exp(offset - score))
        y = (1 - smoothing) * label + 1 / N if smoothing else label
        return -y * np.log(p) - (1 - y) * np.log(1 - p)

    return against_labels(model, cost)


# DURA


def square(x):
    return (abs(x) ** 2).sum()


def dura(lambda1, lambda2):
    def omega(h, r, t, hr, tr):
        return lambda1 * (square(h) + square(t)) + lambda2 * (square(hr) + square(tr))

    return omega


REGULARIZERS = {
    "none": lambda h, r, t, hr, tr: 0,
    "fro": lambda h, r, t, hr, tr: square(h) + square(r) + square(t),
    "n3": lambda h, r, t, hr, tr: (abs(h) ** 3 + abs(r) ** 3 + abs(t) ** 3).sum(),
    "basic-dura": lambda h, r, t, hr, tr: square(hr) + square(t),
    "dura": dura(0.5, 1.5),
}


def mean_penalty(w, scoring, omega, facts=BOTH):
    each = []
    for head, relation, tail in facts:
        h, r, t = w["entities"][head], w["relations"][relation], w.get("tails", w["entities"])[tail]
        if scoring == "complex":
            h, r, t = map(as_complex, (h, r, t))
        matrix = r if scoring == "rescal" else np.diag(r)
        each.append(omega(h, r, t, h @ matrix, t @ matrix.conj().T))
    return np.mean(each)


def relation_prediction(w, scoring, facts):
    heads, tails = w["entities"], w.get("tails", w["entities"])
    rows = [[SCORES[scoring](heads[h], r, tails[t]) for r in w["relations"]] for h, _, t in facts]
    return np.mean([-np.log(softmax(row)[r]) for row, (_, r, _) in zip(rows, facts, strict=True)])


# Encoders: (w, training, rate) -> entities, relations


def no_encoder(w, training, rate):
    return w["entities"], w["relations"]


def wgcn(w, training, rate, layers=2, facts=FACTS, message=lambda alpha, h: alpha * h):
    h = w["entities"] if layers else batch_norm(w, "encoder.norms.0", w["entities"], training)
    for layer in range(layers):
        name = f"encoder.layers.{layer}"
        alpha, total = w[f"{name}.alpha"], w[f"{name}.alpha_self"] * h
        for s, r, o in facts:
            total[s] += message(alpha[r % len(alpha)], h[o])
            total[o] += message(alpha[r % len(alpha)], h[s])
        total = batch_norm(w, f"encoder.norms.{layer}", total @ w[f"{name}.weight"].T, training)
        h = drop(np.tanh(total), rate)
    return h[:N], w["relations"]


def degree(entity):
    return sum(t == entity for _, _, t in BOTH)


def rgcn(w, training, rate):
    x = w["entities"]
    for layer in range(2):
        own, bases, a = (w[f"encoder.layers.{layer}.{k}"] for k in ("own", "bases", "mixtures"))
        total = x @ own
        for u, r, v in BOTH:
            total[v] += x[u] @ sum(a[r, b] * bases[b] for b in range(len(bases))) / degree(v)
        total = drop(total, rate)
        x = relu(total)
    return total, w["relations"]


COMPOSITIONS = {
    "difference": lambda x, z: x - z,
    "product": lambda x, z: x * z,
    "correlation": lambda x, z: np.array([x @ np.roll(z, -k) for k in range(len(x))]),
}


def compgcn(w, training, rate, composition, layers):
    x, z, phi = w["entities"], w["relations"], COMPOSITIONS[composition]
    for name in (f"encoder.layers.{layer}" for layer in range(layers)):
        forward, backward, loop = w[f"{name}.weights"]
        total = np.array([phi(own, w[f"{name}.self_loop"][0]) @ loop for own in x])
        for u, r, v in BOTH:
            message = phi(x[u], z[r]) @ (forward if r < R else backward)
            total[v] += message / np.sqrt(degree(u) * degree(v))
        x = drop(np.tanh(batch_norm(w, f"{name}.norm", total / 3, training)), rate)
        z = z @ w[f"{name}.relation_map"]
    return x, z


# Decoders: (w, entities, relations, queries, training, rate) -> scores


def distmult_decoder(w, entities, relations, queries, training, rate):
    return table_scores(distmult, entities, relations, entities, queries)


def equation_6(s, r, kernels):
    count, _, width = kernels.shape
    left, maps = width // 2 - (width % 2 == 0), np.zeros((count, len(s)))
    for c, n, tau in product(range(count), range(len(s)), range(width)):
        if 0 <= (at := n + tau - left) < len(s):
            maps[c, n] += kernels[c, 0, tau] * s[at] + kernels[c, 1, tau] * r[at]
    return maps


def conv_transe(w, entities, relations, queries, training, rate, convolve=equation_6):
    x = np.array([[entities[e], relations[r]] for e, r in queries])
    x = batch_norm(w, "scoring.input_norm", x, training)
    x = np.array([convolve(s, r, w["scoring.filters"]) for s, r in x])
    x = drop(relu(batch_norm(w, "scoring.map_norm", x, training)), rate)
    x = np.array([w["scoring.projection"] @ maps.T.ravel() for maps in x])
    return relu(batch_norm(w, "scoring.output_norm", drop(x, rate), training)) @ entities.T


def conve(w, entities, relations, queries, training, rate):
    """For 12 numbers, folded to 3 x 4. The 13th is an entity's bias."""
    entities, biases, layer = entities[:, :12], entities[:, 12], "scoring.layers"
    x = [[[*entities[e].reshape(3, 4), *relations[r, :12].reshape(3, 4)]] for e, r in queries]
    x = drop(batch_norm(w, f"{layer}.0", np.array(x), training), rate)
    filters, offsets = w[f"{layer}.2.weight"], w[f"{layer}.2.bias"]
    maps = np.zeros((len(x), len(filters), 4, 2))
    for c, i, j in np.ndindex(maps.shape[1:]):
        maps[:, c, i, j] = (x[:, 0, i : i + 3, j : j + 3] * filters[c, 0]).sum((1, 2)) + offsets[c]
    x = drop(relu(batch_norm(w, f"{layer}.3", maps, training)), rate).reshape(len(x), -1)
    x = drop(x @ w[f"{layer}.7.weight"].T + w[f"{layer}.7.bias"], rate)
    return relu(batch_norm(w, f"{layer}.9", x, training)) @ entities.T + biases


def tucker(w, entities, relations, queries, training, rate):
    heads = np.array([entities[e] for e, _ in queries])
    heads, carried = drop(batch_norm(w, "scoring.input_norm", heads, training), rate), []
    for h, (_, r) in zip(heads, queries, strict=True):
        matrix = sum(relations[r, k] * core for k, core in enumerate(w["scoring.core"]))
        carried.append(h @ drop(matrix, rate))
    carried = batch_norm(w, "scoring.output_norm", np.array(carried), training)
    return drop(carried, rate) @ entities.T


def network(w, encoder, decoder, training, rate=0.0):
    return lambda queries: decoder(w, *encoder(w, training, rate), queries, training, rate)


# KBGAT


def shortest_paths(facts):
    """For each (sender, receiver) exactly two steps apart, the relations of each such path."""
    paths, joined = {}, {(h, t) for h, _, t in facts}
    for (s, first, middle), (start, second, u) in product(facts, facts):
        if middle == start and s != u and (s, u) not in joined:
            paths.setdefault((s, u), []).append((first, second))
    return paths


def attention_head(w, name, h, g, edges, rate, attend):
    z = np.zeros((N, len(w[f"{name}.w2"])))
    for i in {receiver for _, _, receiver in edges}:
        incoming = [(j, sum(g[k] for k in path)) for j, path, to in edges if to == i]
        c = np.array([w[f"{name}.w1"] @ np.concatenate([h[i], h[j], g_k]) for j, g_k in incoming])
        b = np.array([max(x, 0.2 * x) for x in c @ w[f"{name}.w2"]])
        z[i] = drop(attend(b), rate) @ c
    return z


def kbgat_encoder(w, edges, rate=0.0, attend=softmax, use_relations=True):
    """H'' and G', from edges (sender, relations along the path, receiver)."""
    h, w_r = np.array([unit(x) for x in w["entities"]]), w["encoder.relation_map"].T
    g = np.array([*w["relations"], *-w["relations"]]) * use_relations
    heads = [attention_head(w, f"encoder.heads.{m}", h, g, edges, rate, attend) for m in range(2)]
    hidden = drop(np.hstack([elu(z) for z in heads]), rate)
    final = elu(attention_head(w, "encoder.output", hidden, g @ w_r, edges, rate, attend))
    return np.array([unit(x) for x in h @ w["encoder.residual"].T + final]), w["relations"] @ w_r


def kbgat_scores(w, queries, edges, **options):
    entities, relations = kbgat_encoder(w, edges, **options)
    return table_scores(transe, entities, relations, entities, queries)


def convkb(w, queries, rate=0.0):
    weights = drop(w["decoder.weights"], rate)  # dropping a feature is dropping its weight
    filters = list(zip(w["decoder.filters"], w["decoder.biases"], weights, strict=True))

    def f(h, g, t):
        sums = [out @ relu(a * h + b * g + c * t + beta) for (a, b, c), beta, out in filters]
        return w["decoder.offset"] + sum(sums)

    entities = w["decoder.entities"]
    return table_scores(f, entities, w["decoder.relations"], entities, queries)


# LAN


def neighbours(entity):
    if entity < N:
        return [(r, t) for e, r, t in BOTH if e == entity]
    facts = {*NEW_FACTS, *((t, r + R, h) for h, r, t in NEW_FACTS)}
    return [(r, t) for e, r, t in facts if e == entity and t < N]


@cache
def confidence(first, second, shrunken=False):
    if shrunken and first == second:
        return sum(confidence(first, r) for r in range(2 * R) if r != first) / (2 * R + 1)
    having = [held for e in range(N) if first in (held := {r for r, _ in neighbours(e)})]
    return sum(second in held for held in having) / len(having)


@cache
def redundancy(entity, relation):
    others = {r for r, _ in neighbours(entity)} - {relation}
    return max((confidence(other, relation) for other in others), default=0)


def hyperplane(e, normal):
    return e - (normal @ e) * normal


def lstm(w, messages):
    h = c = np.zeros(messages.shape[1])
    states, bias = [], w["lstm.bias_ih_l0"] + w["lstm.bias_hh_l0"]
    for x in messages:
        gates = (w["lstm.weight_ih_l0"] @ x + w["lstm.weight_hh_l0"] @ h + bias).reshape(4, -1)
        enter, keep, _, show = 1 / (1 + np.exp(-gates))
        c = keep * c + enter * np.tanh(gates[2])
        states.append(h := show * np.tanh(c))
    return np.mean(states, axis=0)


class LAN:
    def __init__(
        self, w, aggregator="lan", logic="code", projection=hyperplane, decoder="transe",
        mask="edge", subtask=True, lists=neighbours,
    ):  # fmt: skip
        self.w, self.aggregator, self.logic, self.projection = w, aggregator, logic, projection
        self.decoder, self.mask, self.subtask, self.lists = decoder, mask, subtask, lists
        self.output = cache(self.output)

    def message(self, relation, neighbour):
        return self.projection(self.w["entities"][neighbour], unit(self.w["normals"][relation]))

    def logic_weight(self, entity, relation, query):
        support, d = (
            confidence(relation, query, self.logic != "paper"),
            redundancy(entity, relation),
        )
        if callable(self.logic):
            return self.logic(support, d)
        return support / (d or 1) if self.logic == "paper" else support / (1 + d)

    def weights(self, entity, query, hood):
        w, alpha = self.w, np.zeros(len(hood))
        if self.aggregator == "mean":
            alpha += 1 / len(hood)
        if self.aggregator in ("lan", "logic"):
            alpha += [self.logic_weight(entity, r, query) for r, _ in hood]
        if self.aggregator in ("lan", "query-attention", "global-attention"):
            z = w["queries"][query] * (self.aggregator != "global-attention")
            inputs = [np.concatenate([z, self.message(*each)]) for each in hood]
            alpha += softmax([w["readout"] @ np.tanh(w["attention"] @ x) for x in inputs])
        return alpha

    def output(self, entity, query, target=None):
        hidden = {"none": [], "edge": [query], "pair": range(2 * R)}[self.mask]
        hood = [(r, e) for r, e in self.lists(entity) if not (e == target and r in hidden)]
        if not hood:
            return np.zeros(self.w["entities"].shape[1])
        messages = np.array([self.message(*each) for each in hood])
        if callable(self.aggregator):
            return self.aggregator(messages)
        if self.aggregator == "lstm":
            return lstm(self.w, messages)
        return self.weights(entity, query, hood) @ messages

    def phi(self, given, query, answer):
        s, o = (given, answer) if query < R else (answer, given)
        vectors = s, self.w["relations"][query % R], o
        return SCORES[self.decoder](*map(unit, vectors) if self.decoder == "transe" else vectors)

    def loss(self, asked, wrong, fit):
        total, inputs = 0, self.w["entities"]
        for (e, q, t), rivals in zip(asked, wrong, strict=True):
            given, true = self.output(e, q, t), self.output(t, inverse(q), e)
            false = [self.phi(given, q, self.output(each, inverse(q))) for each in rivals]
            total += fit(self.phi(given, q, true), np.array(false))
            if self.subtask:
                false = [self.phi(inputs[e], q, inputs[each]) for each in rivals]
                total += fit(self.phi(inputs[e], q, inputs[t]), np.array(false))
        return total / len(asked)

    def scores(self, queries):
        return np.array([
            [self.phi(self.output(e, q), q, self.output(t, inverse(q))) for t in range(N)]
            for e, q in queries
        ])  # fmt: skip
