"""The settings of each family of models: their meanings, and which of them go together."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from kgtutor.errors import KgtutorError
from kgtutor.models.encoder import Encoder
from kgtutor.models.losses import SampledLoss
from kgtutor.models.parts import part
from kgtutor.models.scoring import CP, Scoring, TransE
from kgtutor.models.settings import Count, Function, Positive, Settings, Share, Size, Weight

Precision = Literal["auto", "float32", "bf16"]
Sampler = Literal["filtered", "uniform"] | Function
Unused = dict[str, str]  # a setting's name -> what it needs in order to have an effect


def unless(needs: str, applies: Any, *names: str) -> Unused:
    return {} if applies else dict.fromkeys(names, needs)


def refuse(faults: dict[str, Any]) -> None:
    for message, is_so in faults.items():
        if is_so:
            raise KgtutorError(message)


@dataclass(frozen=True, kw_only=True)
class FamilySettings(Settings):
    fast: bool = True  # False runs the plain form, which gives the same results more slowly
    precision: Precision = "auto"  # of the fast form's large products in training

    def unused(self) -> Unused:
        return unless("fast=True", self.fast, "precision") | unless(
            "a regularizer", self.regularizer != "none", "reg_weight"
        )

    def check(self) -> None:
        """Refuse a combination that makes no sense, with the reason."""


@dataclass(frozen=True, kw_only=True)
class PartSettings(FamilySettings):
    """Each is read only by the encoders and scoring functions that list it in their `uses`."""

    dropout: Share = 0.3
    layers: Count = 2
    kernels: Size = 16  # how many filters a convolution has
    kernel_width: Size = 3
    convolve: Function | None = None  # your own `translational_convolution`
    relation_dim: Size | None = None  # TuckER's; `dim` by default
    bases: Size = 4  # that R-GCN's matrices are mixed from
    composition: Literal["difference", "product", "correlation"] = "product"  # CompGCN's
    input_dim: Size | None = None  # WGCN's widths before and between the layers; `dim` by default
    hidden_dim: Size | None = None
    attributes: Literal["none", "type", "value"] = "none"  # what an attribute node stands for
    # WGCN's controls. "equal" learns one weight for all relations; "ones" fixes every weight at 1.
    relation_weights: Literal["learned", "equal", "ones"] = "learned"
    graph: Literal["full", "self-loops", "shuffled"] = "full"
    aggregate: Function | None = None  # your own (features, weights, sender, receiver) -> sums

    @property
    def num_filters(self) -> int:
        return self.kernels


@dataclass(frozen=True, kw_only=True)
class ComposedSettings(PartSettings):
    encoder: str | Function = "none"  # a name in parts.py, or your subclass of Encoder
    scoring: str | Function = "complex"  # a name in parts.py, or your subclass of Scoring
    reciprocal: bool = True  # give (t, r + R, h) parameters of its own
    optimizer: Literal["adagrad", "adam"] = "adagrad"
    lr: Positive = 0.1

    loss: Literal["softmax", "bce"] | SampledLoss = "softmax"  # the first two rank all entities
    # Is your own loss a function of (positive, negative), or of (scores, labels) for all entities?
    loss_takes: Literal["negatives", "labels"] = "negatives"
    negatives: Size | None = None  # for each query; against all entities, a sample for each batch
    in_batch: bool = False  # under softmax, also score the batch's own entities beside that sample
    sampler: Sampler = "filtered"
    margin: Weight = 2.0
    temperature: Weight = 1.0  # how much more the self-adversarial loss weighs hard negatives
    answers_per_row: Size = 16  # under softmax; 1 batches by triple, as the papers do
    weighted: bool = False  # frequent answers weigh more in the softmax loss
    smoothing: Share = 0.0
    prior_offset: bool = True  # under "bce", lower every score by log N; SACN's authors do not
    relation_weight: Weight = 0.0  # of a second softmax, which predicts the relation

    regularizer: Literal["none", "l2", "fro", "n3", "basic-dura", "dura"] | Function = "none"
    lambda1: Weight = 1.0
    lambda2: Weight = 1.0
    irreflexive: bool = False  # rank (e, r, e) last, if training has no such fact for r
    unseen: Literal["refuse", "average"] = "refuse"  # TransE can average h + r over neighbours

    @property
    def encoder_class(self) -> Any:
        return part(self.encoder, Encoder)

    @property
    def scoring_class(self) -> Any:
        return part(self.scoring, Scoring)

    @property
    def is_network(self) -> bool:
        return self.encoder != "none" or self.scoring_class.is_network

    @property
    def has_own_negatives(self) -> bool:
        """Is each answer set against a few negatives of its own, and not against all entities?"""
        if callable(self.loss):
            return self.loss_takes == "negatives"
        return self.loss not in ("softmax", "bce")

    @property
    def has_batch_rivals(self) -> bool:
        return self.in_batch and self.loss == "softmax"

    @property
    def has_penalty(self) -> bool:
        """The regulariser "l2" is no penalty on the factors, but the optimiser's `decay`."""
        return self.regularizer not in ("none", "l2") and self.reg_weight > 0

    @property
    def label(self) -> str:
        encoder, scoring = (str(getattr(x, "__name__", x)) for x in (self.encoder, self.scoring))
        label = scoring if encoder == "none" or not self.layers else f"{encoder} + {scoring}"
        return "sacn" if label == "wgcn + conv-transe" else label

    def unused(self) -> Unused:
        loss, scoring, own = self.loss, self.scoring_class, self.has_own_negatives
        optional = {x.name for x in fields(PartSettings)} - {x.name for x in fields(FamilySettings)}
        read = {*scoring.uses, *self.encoder_class.uses}
        lambdas = self.regularizer == "dura" or callable(self.regularizer)
        of_layers = "input_dim", "hidden_dim", "relation_weights", "graph", "aggregate"
        softmax = loss == "softmax"
        return (
            super().unused()
            | unless("layers above 0", self.layers, *of_layers)
            | dict.fromkeys(optional - read, "an encoder or a scoring function that uses it")
            | unless("a loss with sampled negatives", own, "sampler")
            | unless("a loss with a margin", has_margin(loss, scoring.is_distance), "margin")
            | unless("loss='self-adversarial'", loss == "self-adversarial", "temperature")
            | unless("reciprocal=True", self.reciprocal, "answers_per_row")
            | unless("loss='softmax'", softmax, "weighted", "relation_weight", "answers_per_row")
            | unless("loss='softmax' with negatives", softmax and self.negatives, "in_batch")
            | unless("loss='softmax' or 'bce'", softmax or loss == "bce", "smoothing")
            | unless("loss='bce'", loss == "bce", "prior_offset")
            | unless("a loss of your own", callable(loss), "loss_takes")
            | unless("a loss that samples", own or not callable(loss), "negatives")
            | unless("regularizer='dura', or your own", lambdas, "lambda1", "lambda2")
        )

    def check(self) -> None:
        scoring, on_labels = (
            self.scoring_class,
            not self.has_own_negatives and self.loss != "softmax",
        )
        matrices = self.scoring in ("rescal", "tucker")
        refuse({
            "N3 needs diagonal relations; with matrices use 'fro'.":
                self.regularizer == "n3" and matrices,
            "relation_weight needs DistMult, CP or ComplEx.":
                self.relation_weight and not scoring.is_diagonal,
            "unseen='average' averages translations, so it needs TransE.":
                self.unseen == "average" and not issubclass(scoring, TransE),
            "Only a loss against all entities works without negatives; give a number.":
                self.has_own_negatives and not self.negatives,
            "A loss on labels needs all of a query's answers at once, and so reciprocal=True.":
                on_labels and not self.reciprocal,
            "A distance never scores above 0, so 'bce' could call nothing true; use 'softmax'.":
                self.loss == "bce" and scoring.is_distance,
            "CP has two vectors an entity, and an encoder gives one; use 'distmult'.":
                issubclass(scoring, CP) and self.encoder != "none",
            "Analogy needs a dim divisible by 4.": self.scoring == "analogy" and self.dim % 4,
            "With layers=0 nothing would be encoded; use encoder='none'.":
                not self.layers and self.encoder not in ("none", "wgcn"),
        })  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class LANSettings(FamilySettings):
    lr: Positive = 0.01  # Adam's
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay, on the aggregator only
    aggregator: (
        Literal["lan", "mean", "lstm", "logic", "query-attention", "global-attention"] | Function
    ) = "lan"  # or your (messages [E, d], owner [E], size)
    logic: Literal["code", "paper"] | Function = "code"  # or your (support [E], redundancy [E])
    projection: Function | None = None  # your own `project`
    # The scoring function: a name, or your subclass of Scoring
    decoder: Literal["transe", "distmult", "complex", "analogy"] | Function = "transe"
    neighbours: Size = 64  # at most; sampled anew at each step
    # What to hide from a training triple's two ends: its own edge, all that join them, or nothing
    mask: Literal["edge", "pair", "none"] = "edge"
    subtask: bool = True  # also fit the input vectors directly
    loss: SampledLoss = "sampled-softmax"  # to give a margin is to choose "margin", the paper's
    margin: Weight = 1.0
    negatives: Size = 16  # for each triple
    share_negatives: bool = True  # among a batch's triples of one relation; they are encoded once

    @property
    def has_logic(self) -> bool:
        return self.aggregator in ("lan", "logic")

    @property
    def has_attention(self) -> bool:
        return self.aggregator in ("lan", "query-attention", "global-attention")

    @property
    def uses_query(self) -> bool:
        return self.aggregator in ("lan", "logic", "query-attention")

    @property
    def is_weighted_sum(self) -> bool:
        return isinstance(self.aggregator, str) and self.aggregator != "lstm"

    def unused(self) -> Unused:
        is_distance = part(self.decoder, Scoring).is_distance
        return (
            super().unused()
            | unless("an aggregator with logic attention", self.has_logic, "logic")
            | unless("a loss with a margin", has_margin(self.loss, is_distance), "margin")
        )

    def check(self) -> None:
        multiple = 4 if self.decoder == "analogy" else 2 if self.decoder == "complex" else 1
        refuse({f"This decoder needs a dim divisible by {multiple}.": self.dim % multiple})


def has_margin(loss: Any, is_distance: bool) -> bool:
    return loss == "margin" or (is_distance and loss in ("logistic", "self-adversarial"))


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    epochs: Count = 40
    batch_size: Size = 256
    lr: Positive = 0.1  # Adagrad's for TransE, and Adam's afterwards
    negatives: Size = 16  # for each end of a triple
    loss: SampledLoss = "sampled-softmax"  # the paper has "margin", and "logistic" for the decoder
    margin: Weight = 4.0


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(StageSettings):
    dropout: Share = 0.1
    halve_lr_every: Size | None = None  # epochs


@dataclass(frozen=True, kw_only=True)
class KBGATSettings(FamilySettings):
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay, after TransE
    input_dim: Size | None = None  # TransE's width; `dim` by default
    heads: Size = 2
    hops: Size = 2  # with 1, there are no auxiliary edges
    max_paths: Size | None = 8  # auxiliary edges of each length that an entity receives
    inverse_edges: bool = True  # the paper sends messages from head to tail only
    use_relations: bool = True
    attention: Literal["learned", "uniform"] | Function = "learned"  # or your `segment_softmax`
    use_encoder: bool = True
    use_decoder: bool = True
    filters: Size = 8
    filter_start: Literal["translation", "random"] = "translation"
    sampler: Sampler = "filtered"  # after TransE
    transe: StageSettings = StageSettings()
    encoder: NetworkSettings = NetworkSettings(lr=0.005)
    decoder: NetworkSettings = NetworkSettings(lr=0.0005, dropout=0.0)

    @property
    def transe_dim(self) -> int:
        return (self.use_encoder and self.input_dim) or self.dim

    def for_transe(self) -> ComposedSettings:
        own = vars(self.transe)
        return ComposedSettings(scoring="transe", reciprocal=False, dim=self.transe_dim, **own)

    def unused(self) -> Unused:
        of_encoder = ["input_dim", "heads", "hops", "max_paths", "inverse_edges", "use_relations"]
        of_encoder += ["attention", *(f"encoder.{name}" for name in vars(self.encoder))]
        of_decoder = [
            "filters",
            "filter_start",
            *(f"decoder.{name}" for name in vars(self.decoder)),
        ]
        unused = dict.fromkeys(["epochs", "batch_size", "lr"], "a stage")
        for stage in ("transe", "encoder", "decoder"):
            applies = has_margin(getattr(self, stage).loss, is_distance=stage != "decoder")
            unused |= unless("a loss with a margin", applies, f"{stage}.margin")
        later = self.use_encoder or self.use_decoder
        return (
            super().unused()
            | unused
            | unless("hops above 1", self.hops > 1, "max_paths")
            | unless("use_encoder=True", self.use_encoder, *of_encoder)
            | unless("use_decoder=True", self.use_decoder, *of_decoder)
            | unless("the encoder or the decoder", later, "sampler", "regularizer")
        )

    def check(self) -> None:
        message = f"dim ({self.dim}) must be a multiple of heads ({self.heads})."
        refuse({message: self.use_encoder and self.dim % self.heads})


@dataclass(frozen=True, kw_only=True)
class RuleSettings(Settings):
    length: Size = 3  # of the longest closed path
    constants: bool = True  # also count rules that name two entities
    unseen_failures: Weight = 5.0  # added to the number of predictions, in a confidence
    min_confidence: Share = 0.002
    aggregation: Literal["noisy-or", "max-plus"] | Function = "noisy-or"  # or yours, of [M, best]
    best: Size = 5  # how many of a candidate's rules are aggregated
    max_rules: Size = 300  # closed paths of each length that are counted for a relation
    effort: Size = 30_000_000  # about how many paths to walk in counting; beyond it, it samples
    reach: Size = 10_000  # a rule of confidence c may cost c times this many paths a query
    paths_at_once: Size = 500_000  # bounds the memory, at about 500 bytes each

    def unused(self) -> Unused:
        kept = "select_by", "valid_size", "track_train"
        names = [each.name for each in fields(Settings) if each.name not in kept]
        return dict.fromkeys(names, "a model that trains by gradient")


@dataclass(frozen=True, kw_only=True)
class NBFNetSettings(FamilySettings):
    dim: Size = 32
    batch_size: Size = 8
    lr: Positive = 0.005  # Adam's
    anneal: bool = True
    regularizer: Literal["none", "l2"] = "none"  # "l2" is weight decay
    steps: Size | None = None  # in an epoch, at most; by default every fact is asked once
    layers: Size = 4
    aggregator: Literal["sum", "pna"] = "sum"
    relation_vectors: Literal["dependent", "independent"] = "dependent"  # on the query
    # What to hide of a training triple: its own edge, all that join its ends, or nothing.
    # "either" tosses a coin between the first two.
    mask: Literal["either", "edge", "pair", "none"] = "either"
    edge_dropout: Share = 0.0  # the share of all other facts to hide in each step
    loss: Literal["softmax"] | SampledLoss = "softmax"  # the paper's is "self-adversarial"
    negatives: Size = 32
    temperature: Weight = 1.0  # one over the paper's T

    def unused(self) -> Unused:
        return (
            super().unused()
            | {"precision": "a model with large matrix products"}
            | unless("a loss with sampled negatives", self.loss != "softmax", "negatives")
            | unless("loss='self-adversarial'", self.loss == "self-adversarial", "temperature")
        )


@dataclass(frozen=True, kw_only=True)
class AutoSettings(ComposedSettings, RuleSettings):
    """It needs none. Those of ComplEx-DURA and of the rules go to its two parts."""

    regularizer: str | Function = "dura"  # type: ignore[assignment]
    anneal: bool = True
    trials: Size = 3  # weights of the penalty to try; to give `reg_weight` is to choose 1
    trial_divisor: Size = 2  # a trial has this many times fewer epochs
    direct_edges: bool = True  # may the combiner see that a fact joins the two entities?

    def unused(self) -> Unused:
        fixed = "encoder", "scoring", "loss", "reciprocal", "regularizer", "irreflexive", "unseen"
        return (
            super().unused()
            | dict.fromkeys([*fixed, "select_by"], "another model, such as 'complex-dura'")
            | unless("trials above 1", self.trials > 1, "trial_divisor")
        )
