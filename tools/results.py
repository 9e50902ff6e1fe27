"""Write docs/results.md from the records.

python tools/results.py
"""

from itertools import groupby
from pathlib import Path

from kgtutor.recipes import beside_published, load_record, recipe_names

PAGE = Path(__file__).parent.parent / "docs" / "results.md"
INTRODUCTION = """\
# Results

`tools/results.py` writes this page from the records. `kgtutor reproduce RECIPE` repeats a row, and
the recipe's file says how it departs from the paper. Figures are on the test split: filtered MRR
over both directions (one, for LAN), or accuracy. Settings and epochs were chosen on validation.

Seconds are the training time of one run, while another job shared the machine. "bf16" marks a
processor that multiplies in that format. The others have AVX2 and work in float32.
Results on Kinship and UMLS are means of three seeds, and the others have one. `irreflexive` is
ComplEx-DURA with [a counted rule](models.md#combining-parts) that the published models lack.

`auto` is a combination fitted on validation, set beside the best published single model. Part of
its score on FB15k-237 comes from that split never testing a joined pair; `no direct edges` hides
such joins from it. The GraIL rows rank every entity of a graph that training never saw.

The KBGAT paper's own figures come from a sampler that saw the test set, and are not valid targets.
LAN's published figures are not quoted, because we could not check them against the paper.
Its lead on FB15k comes from queries whose answer is already a neighbour (section 4.12).

| Recipe | Variant | Ours | Seconds | On | Published | Source |
|---|---|--:|--:|---|--:|---|"""
NOT_RUN = """
## Not run

These recipes have no record. `python benchmarks/recipe_steps.py` takes a few steps of each, which
has been done on a CPU. YAGO3-10 and FB15k-237-Attr have been tried only as small stand-in files.
"""
CUDA = """
**Nothing has run on CUDA.** The CUDA tests skip without a GPU. A test that needs none checks that
no model makes a tensor on the wrong device."""


def is_chapter_grid(name: str) -> bool:
    return "-world" in name and name not in ("auto-world", "nbfnet-world")


def hardware(data: dict) -> str:
    processor, threads, bf16 = (data["hardware"][key] for key in ("processor", "threads", "bf16"))
    if data["device"] == "cuda":
        return processor
    return f"{processor}{', bf16' * bf16}, {threads} thread{'s' * (threads > 1)}"


def page() -> str:
    records = [load_record(name) for name in recipe_names() if not is_chapter_grid(name)]
    done = [record for record in records if record]
    lines = [INTRODUCTION]
    for record in done:
        seconds = record.summary()["seconds"]
        for (_, variant), row in beside_published(record).iterrows():
            published = f"{row['published']:.3f}" if row["source"] else ""
            cells = (
                f"`{record.recipe.name}`",
                variant,
                f"{row['ours']:.3f}",
                f"{seconds[variant.removesuffix(' (leak)')]:,.0f}",
                hardware(record.data),
            )
            lines.append(f"| {' | '.join(cells)} | {published} | {row['source']} |")
    lines.append(NOT_RUN)
    waiting = (record.recipe.name for record in records if not record)
    for _, names in groupby(waiting, key=lambda name: name.split("-")[:2]):
        lines.append(f"- {', '.join(f'`{name}`' for name in names)}")
    if all(record.data["device"] == "cpu" for record in done):
        lines.append(CUDA)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
