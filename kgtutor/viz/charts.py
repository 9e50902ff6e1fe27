"""Charts of results, which every chapter uses."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kgtutor.errors import KgtutorError, unknown
from kgtutor.viz.style import GREY, INK, MARKERS, PALETTE, Plot, figure, plain

AXIS_NAMES = {
    "valid_mrr": "validation MRR",
    "train_mrr": "training MRR",
    "valid_hits@1": "validation Hits@1",
    "valid_accuracy": "validation accuracy",
    "loss": "training loss",
}


def canvas(ax: Axes | None, height: float = 3.2) -> tuple[Any, Axes]:
    return (ax.figure, ax) if ax else figure(height=height)


def bars(
    values: Mapping[str, float] | pd.Series | pd.DataFrame,
    label: str,
    title: str = "",
    *,
    errors: Any = None,
    baseline: float | None = None,
    digits: int = 3,
    ax: Axes | None = None,
) -> Plot:
    """Horizontal bars with their values. A table gives a group of bars a row.

    `errors` has the shape of `values`, and `baseline` marks the frequency baseline.
    """
    table = values if isinstance(values, pd.DataFrame) else pd.Series(values).to_frame("")
    spread = (
        None
        if errors is None
        else pd.DataFrame(pd.Series(errors) if isinstance(errors, dict) else errors).to_numpy()
    )
    count = table.shape[1]
    plot, ax = canvas(ax, height=1.1 + len(table) * (0.14 + 0.19 * count))
    for index, (column, colour) in enumerate(zip(table, cycle(PALETTE))):
        places = np.arange(len(table)) + (index - (count - 1) / 2) * 0.8 / count
        drawn = ax.barh(
            places, table[column], 0.74 / count, color=colour, label=plain(column),
            xerr=None if spread is None else spread[:, index], error_kw={"ecolor": INK, "lw": 1},
        )  # fmt: skip
        texts = ["" if pd.isna(value) else f"{value:z,.{digits}f}" for value in table[column]]
        ax.bar_label(drawn, texts, padding=3, fontsize=8.5)
    if baseline is not None:
        ax.axvline(baseline, color=INK, ls=":", lw=1.2, label="frequency baseline")
    ax.set_yticks(range(len(table)), [plain(name) for name in table.index])
    ax.set(xlabel=label, title=title, ylim=(len(table) - 0.45, -0.55))
    ax.margins(x=0.12)
    if not (table.any(axis=None) or baseline):  # zeros alone give the axis no length
        ax.set_xlim(0, 1)
    if count > 1 or baseline is not None:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return plot


def lines(
    table: pd.DataFrame | Mapping[str, pd.Series],
    xlabel: str,
    ylabel: str,
    title: str = "",
    *,
    errors: pd.DataFrame | Mapping[str, pd.Series] | None = None,
    baseline: float | None = None,
    log_x: bool = False,
    ax: Axes | None = None,
) -> Plot:
    """A line for each column, against the index. `errors` shades that much on either side."""
    plot, ax = canvas(ax)
    for (name, series), colour, marker in zip(table.items(), cycle(PALETTE), cycle(MARKERS)):
        series = series.dropna()
        every = max(1, len(series) // 10)
        ax.plot(series, color=colour, marker=marker, markevery=every, label=plain(name))
        if errors is not None:
            spread = errors[name].loc[series.index]
            ax.fill_between(
                series.index, series - spread, series + spread, color=colour, alpha=0.15
            )
        if pd.api.types.is_integer_dtype(series.index):
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if baseline is not None:
        ax.axhline(baseline, color=GREY, ls=":", label="frequency baseline")
    if log_x:
        ax.set_xscale("log")
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)
    ax.grid(axis="y")
    if len(ax.get_lines()) > 1:
        beside = len(plot.axes) == 1
        ax.legend(**({"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}))
    return plot


def learning_curves(runs: Any, metric: str = "valid_mrr", title: str = "", **options: Any) -> Plot:
    """One column of each run's history (or of a history table), by epoch over all its stages.

    A comparison, or lists of runs by name, gives means and a band of one standard deviation.
    """
    if hasattr(runs, "history") or isinstance(runs, list | tuple):  # one run, or several
        listed = [runs] if hasattr(runs, "history") else runs
        runs = {run.name: [each for each in listed if each.name == run.name] for run in listed}
    if not isinstance(runs := getattr(runs, "runs", runs), Mapping):
        raise KgtutorError("Give a run, a list or a dictionary of runs, or a whole comparison.")
    means, spreads = {}, {}
    for name, row in runs.items():
        seeds: list[Any] = row if isinstance(row, list) else [row]
        histories: list[Any] = [getattr(run, "history", run) for run in seeds]
        if all(each.empty for each in histories):  # the frequency baseline does not train
            continue
        if any(metric not in each for each in histories):
            raise unknown(f"curve in {name}'s history", metric, list(histories[0]))
        curves = pd.concat(side_by_side(histories, metric), axis=1).dropna()
        caveats = [run.caveat.partition(":")[0] for run in seeds if getattr(run, "caveat", None)]
        share = f"{len(caveats)} of {len(seeds)} " * (len(caveats) < len(seeds))
        label = f"{name} ({share}{caveats[0].lower()})" if caveats else name
        means[label], spreads[label] = curves.mean(axis=1), curves.std(axis=1)
    if not means:
        raise KgtutorError("None of these runs has trained for an epoch, so there is no curve.")
    options.setdefault("errors", spreads)
    return lines(means, "epoch", AXIS_NAMES.get(metric, metric), title, **options)


def side_by_side(histories: list[pd.DataFrame], metric: str) -> list[pd.Series]:
    """Each seed's curve by epoch, with every stage cut to its shortest, so that stages line up."""
    if len(histories) > 1:
        shortest = pd.concat(each["stage"].value_counts() for each in histories)
        shortest = shortest.groupby(level=0).min()
        kept = (each[each["epoch"] <= each["stage"].map(shortest)] for each in histories)
        histories = [each.reset_index() for each in kept]
    return [each[metric].set_axis(each.index + 1) for each in histories]


def heatmap(
    table: pd.DataFrame,
    label: str,
    title: str = "",
    *,
    digits: int | None = 2,
    signed: bool = False,
    reach: float | None = None,
    ax: Axes | None = None,
) -> Plot:
    """A table as colours, with its values unless `digits` is None. Its axes' names label it.

    `reach` is the value with the darkest colour. Give the same one to panels that are compared.
    """
    plot, ax = canvas(ax, height=1.8 + 0.3 * len(table))
    values = table.to_numpy(dtype=float)
    reach = reach or np.nanmax(np.abs(values)) or 1.0
    low = -reach if signed else min(0.0, np.nanmin(values))
    image = ax.imshow(
        values, cmap="PuOr_r" if signed else "Blues", vmin=low, vmax=reach, aspect="auto"
    )
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    columns = [plain(name) for name in table.columns]
    ax.set_xticks(range(len(columns)), columns, **(slant if len("".join(columns)) > 45 else {}))
    ax.set_yticks(range(len(table)), [plain(name) for name in table.index])
    ax.set(title=title, xlabel=table.columns.name or "", ylabel=table.index.name or "")
    for (row, column), value in np.ndenumerate(values):
        if digits is not None and not np.isnan(value):
            colour = "white" if abs(value) > 0.57 * reach else INK
            ax.text(
                column, row, f"{value:z.{digits}f}", ha="center", va="center", color=colour, size=9
            )
    plot.colorbar(image, ax=ax, label=label)
    return plot
