"""Case studies for a record. A rule picks each query, so that none is chosen for looking good."""

from typing import Any

from kgtutor.data import KnowledgeGraph
from kgtutor.data.reading import Query
from kgtutor.data.tables import Table
from kgtutor.errors import KgtutorError
from kgtutor.runs import Run
from kgtutor.runs.prediction import Prediction

ANSWERS = 4


def first_query(graph: KnowledgeGraph, relation: str) -> Query:
    triples = graph.test[graph.test[:, 1] == graph.relation_id(relation)]
    if not len(triples):
        raise KgtutorError(f"{relation!r} cannot be among the cases: it has no test triple.")
    head, relation, tail = graph.table(triples[:1]).iloc[0]
    return (None, relation, tail) if graph.side == "head" else (head, relation, None)


def case_study(run: Run, query: Query) -> dict[str, Any]:
    """The best answers and, if the model weighs neighbours, the total weight of each relation."""
    prediction = run.predict(*query, top=ANSWERS)
    case = {
        "query": f"({', '.join(part or '?' for part in query)})",
        "answers": prediction[["entity", "split"]].to_dict("list"),
    }
    if prediction.neighbours is not None and "weight" in prediction.neighbours:
        weights = prediction.neighbours.drop(columns="neighbour").assign(facts=1)
        totals = weights.groupby("relation", as_index=False).sum()
        case["weights"] = totals.sort_values("weight", ascending=False).to_dict("list")
    return case


def reopen_case(case: dict[str, Any]) -> Prediction:
    prediction = Prediction(case["answers"])
    prediction.neighbours = Table(case["weights"]) if "weights" in case else None
    return prediction
