"""Forest plots: one figure of each stratum, with its interval."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.disparities.table import MATTERS
from netbenefit_spark.arguments import checked
from netbenefit_spark.arrays import Floats
from netbenefit_spark.errors import UsageError
from netbenefit_spark.report.figures.canvas import PER_100, Canvas, literal
from netbenefit_spark.report.figures.selection import (
    By,
    Strata,
    check_table,
    defaults_of,
    different_rows_note,
    left_out_note,
    models_of,
    select,
    unit_of,
)
from netbenefit_spark.report.theme import FAINT, INK, colour
from netbenefit_spark.report.words.sentences import percent
from netbenefit_spark.study.names import OVERALL, suggestion

_MARKERS = "osD^v"
Line = tuple[str, pd.DataFrame]  # its name, and a row for each model


class _Axis(NamedTuple):
    label: str
    ideal: float | None = None
    is_a_ratio: bool = False


_AXES = {
    "auroc": _Axis("AUROC"),
    "observed_expected": _Axis("Observed over expected events (O:E)", 1, True),
    "calibration_intercept": _Axis("Calibration intercept", 0),
    "calibration_slope": _Axis("Calibration slope", 1),
}


@checked
def plot_forest(
    curves: pd.DataFrame | Analysis,
    *,
    by: By = None,
    threshold: float | None = None,
    measure: Literal[
        "gain", "auroc", "observed_expected", "calibration_intercept", "calibration_slope"
    ] = "gain",
    pooled: pd.DataFrame | None = None,
    model: str | None = None,
    strata: Strata = None,
    limit: int | None = 30,
    ax: Axes | None = None,
) -> Figure:
    """Draw each stratum's gain, AUROC or calibration, lowest first, and what is pooled beneath.

    Parameters
    ----------
    curves : a Result or a DataFrame
        A Result gives its own tables, threshold and pooling. A DataFrame is what `curves` returns
        or, for another measure than gain, `summary`; or some of its rows.
    by : text or a list, optional
        The grouping, unless the table has only one.
    threshold : a number, optional
        The threshold of the gain, unless the table has only one.
    measure : text, default "gain"
        Or "auroc", "observed_expected", "calibration_intercept" or "calibration_slope".
    pooled : a DataFrame, optional
        A result's `pooled` or, for another measure than gain, its `pooled_performance`. It is
        drawn as a diamond, with a new site's range beneath.
    model : text, optional
        The model to show. By default, all.
    strata : a list, optional
        The strata to draw, by name and in this order.
    limit : a whole number or None, default 30
        Of more strata than this, the largest are drawn.
    ax : matplotlib Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> rows = pd.DataFrame({"y": [1, 0] * 9, "a": [0.8, 0.1] * 9, "b": 0.5, "unit": [1, 2, 3] * 6})
    >>> counts = nb.count(rows, outcome="y", models=["a", "b"], by="unit")
    >>> nb.plot_forest(nb.curves(counts), by="unit", threshold=0.2).savefig("figure.png")
    """
    of_gain = measure == "gain"
    maker, pooled_name = ("curves", "pooled") if of_gain else ("summary", "pooled_performance")
    if isinstance(curves, Analysis):
        result, pool = curves, curves.options.pool
        by = by or result.options.instructed(result.study) or None
        if pooled is None and pool and by in (pool, (pool,), [pool]):
            pooled = result.table(pooled_name)
        threshold = result.options.threshold if threshold is None else threshold
        curves = result.table(maker)
    check_table(curves, maker, ["by", "model", *["threshold"] * of_gain, *_ends(measure)])
    table = curves[curves["model"].isin(_models(curves, model))]
    if of_gain:
        table = table[table["threshold"] == (threshold := _counted(curves, threshold))]
        label = f"Gain per 100 {unit_of(curves)}, at a threshold of {percent(threshold)}"
    axis = _Axis(label, 0) if of_gain else _AXES[measure]
    overall, others = table[table["by"] == OVERALL], table[table["by"] != OVERALL]
    selection = select(table if others.empty else others, by, strata, limit)
    lines = list(selection.panels.items())
    if strata is None:
        lines.sort(key=lambda line: np.nan_to_num(line[1][measure].min(), nan=np.inf))
    totals = [("All patients", overall)] * (len(overall) > 0 and selection.by != OVERALL)
    summed = [] if pooled is None else _pooled_lines(pooled, pooled_name, measure, threshold)
    canvas, keys = _forest([*lines, *totals], summed, measure, axis, curves, model, ax)
    for name in canvas.axes[0].get_yticklabels()[len(lines) :] if len(overall) else ():
        name.set_fontweight("bold")
    if of_gain:
        canvas.axes[0].xaxis.set_major_formatter(PER_100)
    notes = [
        f"Left of 0, a model does worse than {defaults_of(curves).either}." * of_gain,
        "Lines are confidence intervals.",
        "The diamond is the typical site, and the bar where a new site would lie." * bool(summed),
        different_rows_note(selection),
        selection.note,
        left_out_note(selection),
    ]
    return canvas.finish(axis.label, literal(selection.by), keys, notes)


@checked
def plot_disparities(
    disparities: pd.DataFrame | Analysis,
    *,
    by: By = None,
    model: str | None = None,
    strata: Strata = None,
    limit: int | None = 30,
    ax: Axes | None = None,
) -> Figure:
    """Draw how much more risk a score means in each stratum than in the rest of its grouping.

    Parameters
    ----------
    disparities : a Result or a DataFrame
        What `disparities` returns, or some of its rows.
    by : text or a list, optional
        The grouping, unless the table has only one.
    model : text, optional
        The model to show. By default, all.
    strata : a list, optional
        The strata to draw, by name and in this order.
    limit : a whole number or None, default 30
        Of more strata than this, those that differ are drawn first.
    ax : matplotlib Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> rows = pd.DataFrame({"y": [1, 0, 0] * 60, "risk": [0.3, 0.15] * 90, "sex": [*"FM"] * 90})
    >>> result = nb.run(rows, outcome="y", models="risk", by="sex", cost_ratio=4)
    >>> nb.plot_disparities(result).savefig("figure.png")
    """
    table = disparities.table("disparities") if isinstance(disparities, Analysis) else disparities
    measure = "observed_expected_ratio"
    check_table(table, "disparities", ["by", "model", "differs", *_ends(measure)])
    own = table[table["model"].isin(_models(table, model))]
    selection = select(
        own.sort_values("differs", ascending=False, kind="stable"), by, strata, limit
    )
    lines = list(selection.panels.items())
    if strata is None:
        lines.sort(key=lambda line: -np.nan_to_num(line[1][measure].max()))
    axis = _Axis("O:E, over that of the rest", 1, True)
    canvas, keys = _forest(lines, [], measure, axis, table, model, ax)
    (axes,) = canvas.axes
    axes.axvspan(1 / MATTERS, MATTERS, color=FAINT, zorder=0)
    for name, (_, rows) in zip(axes.get_yticklabels(), lines, strict=True):
        name.set_fontweight("bold" if rows["differs"].any() else "normal")
    notes = [
        "Right of 1, a score means a higher risk there than in the rest, so cases are missed.",
        "Within the band, a difference is too small to matter. Bold names credibly differ.",
        "Lines are confidence intervals.",
        selection.note,
    ]
    return canvas.finish(axis.label, literal(selection.by), keys, notes)


def _forest(
    lines: Sequence[Line],
    pooled: Sequence[Line],
    measure: str,
    axis: _Axis,
    table: pd.DataFrame,
    model: str | None,
    ax: Axes | None,
) -> tuple[Canvas, dict[str, Artist]]:
    """A model keeps the colour of its place in the whole `table`."""
    every, models, keys = [*lines, *pooled], _models(table, model), dict[str, Artist]()
    canvas = Canvas(1, ax, (7.5, 1.7 + len(every) * (0.14 + 0.1 * len(models))))
    (axes,) = canvas.axes
    figures = {name: _figures(every, name, measure) for name in models}
    if axis.is_a_ratio:  # a ratio of 0 is drawn at the axis's end
        axes.set_xscale("log")
        least = min(each[each > 0].min(initial=1) for each in figures.values())
        figures = {name: each.clip(least / 1.5) for name, each in figures.items()}
    for at, name in enumerate(models):
        series = models_of(table).index(name)
        value, low, high = figures[name]
        y = np.arange(len(every)) + 0.6 * (at - (len(models) - 1) / 2) / len(models)
        own, marker = slice(len(lines)), _MARKERS[series % len(_MARKERS)]
        axes.hlines(y[own], low[own], high[own], color=colour(series), linewidth=1.5)
        (keys[name],) = axes.plot(
            value[own], y[own], marker, color=colour(series), markersize=5, label=literal(name)
        )
        if pooled:
            corners = y[-2] + np.array([0, 1, 0, -1]) * 0.3 / len(models)
            axes.fill([low[-2], value[-2], high[-2], value[-2]], corners, color=colour(series))
            axes.hlines(y[-1], low[-1], high[-1], color=colour(series), linewidth=5, alpha=0.45)
    if axis.ideal is not None:
        axes.axvline(axis.ideal, color=INK, linewidth=1)
    if axis.is_a_ratio:
        is_narrow = np.ptp(np.log10(axes.get_xlim())) < 0.7
        axes.xaxis.set_major_locator(
            MaxNLocator(6, steps=[1, 2, 5]) if is_narrow else LogLocator(subs=(1, 2, 5))
        )
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(every)), [literal(name, 36) for name, _ in every])
    axes.set_ylim(len(every) - 0.5, -0.5)
    return canvas, {
        name: key for name, key in keys.items() if not np.isnan(figures[name]).all()
    } or keys


def _pooled_lines(
    pooled: pd.DataFrame, name: str, measure: str, threshold: float | None
) -> list[Line]:
    if measure == "gain":
        key, wanted, typical, new = "threshold", threshold, _ends("gain"), _ends("new_site_gain")
    else:
        key, wanted = "measure", measure  # type: ignore[assignment]
        typical, new = ["estimate", "low", "high"], _ends("new_site")
    if not {key, *typical, *new[1:]} <= {*pooled}:
        raise UsageError(f"for this measure, pooled is the result's table {name}.")
    rows = pooled[(pooled[key] == wanted) & pooled[typical[0]].notna()]
    return [
        (line, rows.reindex(columns=["model", *ends]).set_axis(["model", *_ends(measure)], axis=1))
        for line, ends in (("Pooled", typical), ("A new site", new))
        if len(rows)
    ]


def _ends(measure: str) -> list[str]:
    return [measure, f"{measure}_low", f"{measure}_high"]


def _models(table: pd.DataFrame, model: str | None) -> list[str]:
    every = models_of(table)
    if not every or (model is not None and model not in every):
        raise UsageError(f'the table has no model "{model}". {suggestion(model or "", every)}')
    return every if model is None else [model]


def _figures(lines: Sequence[Line], model: str, measure: str) -> Floats:
    """Return the estimates, and the lower and upper limits."""
    figures = np.full((len(lines), 3), np.nan)
    for place, (_, rows) in enumerate(lines):
        if len(own := rows.loc[rows["model"] == model, _ends(measure)]):
            figures[place] = own.to_numpy(float)[0]
    return figures.T


def _counted(curves: pd.DataFrame, threshold: float | None) -> float:
    grid = curves["threshold"].unique()
    if threshold is None and len(grid) > 1:
        raise UsageError("a forest plot shows one threshold: give yours, as threshold=0.1.")
    nearest = float(grid[np.abs(grid - (threshold or 0)).argmin()])
    if threshold is not None and abs(nearest - threshold) > 1e-6:
        raise UsageError(f"the table has no threshold {threshold:g}; the nearest is {nearest:g}.")
    return nearest
