"""A composed model, with one lookup a step, sparse labels and a fused softmax."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from kgtutor.data import QueryBatch
from kgtutor.models import dura
from kgtutor.models.baselines.tucker import TuckER, relation_matrices
from kgtutor.models.composed import Composed, Tables
from kgtutor.models.fast import kernels
from kgtutor.models.graph_ops import rows
from kgtutor.models.scoring import RESCAL


class FastComposed(kernels.FusedOptimizer, Composed):
    @property
    def sparse(self) -> bool:
        """On a large graph a step touches few rows, and should update only those."""
        settings = self.settings
        if settings.is_network or settings.optimizer != "adagrad" or settings.decay:
            return False
        touched = (settings.negatives or 0) * settings.batch_size**settings.has_own_negatives
        few = touched > 0 and 8 * (touched + 3 * settings.batch_size) < self.num_entities
        return few and not kernels.on_gpu(self.entities)

    def query_loss(self, batch: QueryBatch, tables: Tables) -> Tensor:
        """Of many relations' matrices a batch needs few, so take those out once."""
        matrices = tables.relations
        if type(self.scoring) is RESCAL and not (
            self.settings.has_own_negatives or kernels.on_gpu(matrices)
        ):
            used, own = batch.relation.unique(return_inverse=True)
            batch, tables = (
                batch._replace(relation=own),
                tables._replace(relations=rows(matrices, used)),
            )
        return super().query_loss(batch, tables)

    def look_up(
        self, batch: QueryBatch, rivals: Tensor | None, tables: Tables
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each lookup costs a gradient as large as its table, so make one for each table."""

        def fetch(table: Tensor, *ids: Tensor) -> tuple[Tensor, ...]:
            wanted = torch.cat([each.flatten() for each in ids])
            if self.on_sphere and len(wanted) > len(table):  # scale whichever has fewer rows
                vectors = rows(kernels.unit_length(table), wanted)
            else:
                vectors = (
                    F.embedding(wanted, table, sparse=True) if self.sparse else rows(table, wanted)
                )
                vectors = kernels.unit_length(vectors) if self.on_sphere else vectors
            return vectors.split([each.numel() for each in ids])

        answers = batch.answer, batch.answer[:0] if rivals is None else rivals
        if tables.asked is tables.answers:
            given, t, sampled = fetch(tables.asked, batch.entity, *answers)
        else:
            (given,), (t, sampled) = (
                fetch(tables.asked, batch.entity),
                fetch(tables.answers, *answers),
            )
        return given, t, tables.answers if rivals is None else sampled.unflatten(0, rivals.shape)

    def carry(self, vectors: Tensor, relation: Tensor, tables: Tables) -> Tensor:
        scoring = self.scoring
        if type(scoring) is RESCAL:
            return kernels.times_own_matrix(vectors, tables.relations, relation, tables.backward)
        # Unless dropout changes it for each query, a relation's matrix need be mixed only once.
        if type(scoring) is TuckER and not (self.training and scoring.drop.p):
            used, own = relation.unique(return_inverse=True)
            matrices = relation_matrices(rows(tables.relations, used), scoring.core)
            normed = scoring.input_norm(vectors)
            return scoring.output_norm(kernels.times_own_matrix(normed, matrices, own, False))
        return super().carry(vectors, relation, tables)

    def compare_all(self, queries: Tensor, table: Tensor) -> Tensor:
        if self.scoring.is_inner_product:
            return kernels.linear(queries, table, self.precision if self.training else "float32")
        return super().compare_all(queries, table)

    def fit_against_all(
        self, batch: QueryBatch, query: Tensor, positive: Tensor, rivals: Tensor
    ) -> Tensor:
        """Both losses need only a total and a mean of each row of scores, which are never kept."""
        settings = self.settings
        if callable(settings.loss) or not self.scoring.is_inner_product:
            return super().fit_against_all(batch, query, positive, rivals)
        shifts = query.new_full((1,), -self.offset) if self.offset else None
        means, softmax = self.mean_scores(query, rivals) - self.offset, settings.loss == "softmax"
        totals = kernels.reduced_scores(query, rivals, softmax, self.precision, shifts)
        return self.fit_from_totals(batch, positive, totals, means, len(rivals))

    def log_totals(self, query: Tensor, rivals: Tensor, shifts: Tensor) -> Tensor:
        if not self.scoring.is_inner_product:
            return super().log_totals(query, rivals, shifts)
        spare = -len(rivals) % 128  # oneDNN compiles, and keeps, code for each shape
        rivals, shifts = (
            F.pad(rivals, (0, 0, 0, spare)),
            F.pad(shifts, (0, spare), value=-torch.inf),
        )
        return kernels.reduced_scores(query, rivals, True, self.precision, shifts)

    def mean_scores(self, query: Tensor, rivals: Tensor) -> Tensor:
        if not self.settings.smoothing:  # nothing else reads them
            return query.new_zeros(len(query))
        if not self.scoring.is_inner_product:
            return super().mean_scores(query, rivals)
        return query @ rivals.mean(0)

    def penalties(
        self, batch: QueryBatch, given: Tensor, t: Tensor, hr: Tensor, tables: Tables
    ) -> Tensor:
        """With diagonal relations only squares matter. Square each query and relation once."""
        settings, squares = self.settings, self.scoring.squares
        forms: dict[Any, Any] = {"fro": dura.fro, "n3": dura.n3, "dura": dura.diagonal_dura}
        if not (self.scoring.is_diagonal and settings.regularizer in tuple(forms)):
            return super().penalties(batch, given, t, hr, tables)
        r2 = rows(squares(tables.relations), batch.relation[batch.row])
        lambdas = (settings.lambda1, settings.lambda2) * (settings.regularizer == "dura")
        return forms[settings.regularizer](
            rows(squares(given), batch.row), r2, squares(t), *lambdas
        )
