"""A table of results as LaTeX."""

from collections.abc import Collection

import pandas as pd

HEADINGS = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
SPELLED_OUT = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
SPELLED_OUT |= {"<": "less", ">": "greater", "|": "bar"}
ESCAPES = str.maketrans(
    {sign: rf"\{sign}" for sign in "&%$#_{}"}
    | {sign: rf"\text{name}{{}}" for sign, name in SPELLED_OUT.items()}
    | {"[": "{[}", "*": "{*}", "\n": " "}  # a row's first [ or * would belong to the \\ before it
)


def latex_table(
    seeds: pd.DataFrame, caption: str, marked: Collection[str], invalid: Collection[str]
) -> str:
    """`seeds` has a row a run, indexed by model. An `invalid` result is never the best."""
    grouped = seeds[list(HEADINGS)].groupby(level=0, sort=False)
    means, spreads = grouped.mean().round(3), grouped.std()
    best, rows = means.drop(list(invalid)).max(), []
    for name, row in means.iterrows():
        cells = [str(name).translate(ESCAPES) + r"$^\dagger$" * (name in marked)]
        for metric, mean in row.items():
            is_best, spread = mean == best[metric] and name not in invalid, spreads[metric][name]
            cell = rf"\textbf{{{mean:.3f}}}" if is_best else f"{mean:.3f}"
            cells.append(cell if pd.isna(spread) else rf"{cell} $\pm$ {spread:.3f}")
        rows.append(" & ".join(cells) + r" \\")
    lines = [
        r"\begin{table}",
        r"\centering",
        r"\caption{" + caption.translate(ESCAPES).replace("†", r"$\dagger$") + "}",
        r"\begin{tabular}{lcccc}",
        r"\toprule",
        " & ".join(["Model", *HEADINGS.values()]) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
