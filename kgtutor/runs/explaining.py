"""The rules or paths behind a score, with their facts by name."""

import torch

from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.runs.prediction import Predictor, require_positive


class Explanation(Table):
    """Columns: rule, confidence, and facts, a list of (head, relation, tail).

    For NBFNet a rule is the pattern of one path, and its confidence is that path's weight.
    """

    _metadata = ["triple"]
    triple: tuple[str, str, str]  #: What is explained

    def in_words(self) -> Table:
        """The same, with each row's facts as one piece of text."""
        texts = ["; ".join(f"({', '.join(fact)})" for fact in row) for row in self["facts"]]
        return self.assign(facts=texts)

    def __repr__(self) -> str:
        rows = self.in_words().itertuples()
        lines = [f"{x.confidence:6.3f}  {x.rule}\n        {x.facts}".rstrip() for x in rows]
        lines = lines or [f"No rule or path speaks for ({', '.join(self.triple)})."]
        return "\n".join(filter(None, [*lines, self.attrs.get("caveat")]))

    def _repr_html_(self) -> str:
        return self.in_words().round(3)._repr_html_()


@torch.no_grad()
def explanation(predictor: Predictor, triple: tuple[str, str, str], top: int) -> Explanation:
    require_positive(top)
    graph, reasons = predictor.graph, getattr(predictor.scorer, "reasons", None)
    if reasons is None:
        raise KgtutorError(
            f"{predictor.name} does not reason by rules or paths, so it has none to show. "
            "Use 'auto', 'rules' or 'nbfnet'."
        )
    ids = graph.ids([triple])
    rows = [
        (rule, confidence, [*graph.table(facts).itertuples(index=False, name=None)])
        for rule, confidence, facts in reasons(*ids[0].tolist(), top)
    ]
    table = Explanation(rows, columns=["rule", "confidence", "facts"])
    table.triple = tuple(graph.table(ids).iloc[0])
    return table
