"""Published test MRRs, to set beside the records."""

import pandas as pd

from kgtutor.data.tables import Table
from kgtutor.recipes.record import Record

DURA = "Zhang et al. 2020, main table"
SACN = "Shang et al. 2019, Table 3"
RP = "Chen et al. 2021, with N3 and relation prediction"
CODEX = "Safavi and Koutra 2020"
SUN = "Sun et al. 2020, with the leak removed"
LEAKED = "Nathani et al. 2019, with the leak"
ANYBURL = "AnyBURL's rules as PyClause applies them, with noisy-or of the best five"
NBFNET = "Zhu et al. 2021"
ADAPROP = "AdaProp; Zhang et al. 2023"
RED_GNN = "RED-GNN; Zhang and Yao 2022"

# (data set, variant) -> (MRR, source). A leaky recipe's variants end in " (leak)".
PUBLISHED = {
    ("fb15k-237", "complex"): (0.346, DURA),
    ("fb15k-237", "cp-dura"): (0.367, DURA),
    ("fb15k-237", "complex-dura"): (0.371, DURA),
    ("fb15k-237", "rescal-dura"): (0.368, DURA),
    ("fb15k-237", "conv-transe"): (0.33, SACN),
    ("fb15k-237", "sacn"): (0.35, SACN),
    ("fb15k-237", "kbgat"): (0.157, SUN),
    ("fb15k-237-attr", "sacn"): (0.36, SACN),
    ("wn18rr", "cp-dura"): (0.478, DURA),
    ("wn18rr", "complex-dura"): (0.491, DURA),
    ("wn18rr", "rescal-dura"): (0.498, DURA),
    ("wn18rr", "sacn"): (0.47, SACN),
    ("yago3-10", "cp-dura"): (0.579, DURA),
    ("yago3-10", "complex-dura"): (0.584, DURA),
    ("yago3-10", "rescal-dura"): (0.579, DURA),
    ("codex-s", "complex-dura"): (0.473, RP),
    ("codex-s", "conve"): (0.444, CODEX),
    ("codex-s", "tucker"): (0.444, CODEX),
    ("kinship", "complex-dura"): (0.916, f"{RP}; its split may differ"),
    ("kinship", "kbgat (leak)"): (0.904, LEAKED),
    ("umls", "complex-dura"): (0.971, RP),
    ("fb15k-237", "auto"): (0.417, ADAPROP),
    ("wn18rr", "auto"): (0.562, ADAPROP),
    ("codex-s", "auto"): (0.473, RP),
    ("fb15k-237", "rules"): (0.348, ANYBURL),
    ("wn18rr", "rules"): (0.497, ANYBURL),
    ("fb15k-237", "nbfnet"): (0.415, NBFNET),
    ("wn18rr", "nbfnet"): (0.551, NBFNET),
    ("grail-fb237-v1", "nbfnet"): (0.369, RED_GNN),
    ("grail-fb237-v2", "nbfnet"): (0.469, RED_GNN),
    ("grail-fb237-v3", "nbfnet"): (0.445, RED_GNN),
    ("grail-fb237-v4", "nbfnet"): (0.442, RED_GNN),
    ("grail-wn18rr-v1", "nbfnet"): (0.701, RED_GNN),
}


def beside_published(*records: Record) -> Table:
    """Each variant of the recipes that were run, beside its published result if we know one."""
    rows = {}
    for record in filter(None, records):
        leak = " (leak)" * ("leak" in record.recipe.name)
        for variant, ours in record.summary()[record.metric].items():
            published, source = PUBLISHED.get(
                (record.recipe.dataset, variant.lower() + leak), (None, "")
            )
            rows[record.recipe.dataset, variant + leak] = ours, published, source
    index = pd.MultiIndex.from_tuples(list(rows), names=["data set", "variant"])
    table = Table(list(rows.values()), index, ["ours", "published", "source"])
    caveats = " ".join(filter(None, (record.caveat for record in records)))
    return table.astype({"published": float}).with_caveat(caveats or None)
