"""The paired difference in net benefit between models."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netbenefit_spark.arguments import checked
from netbenefit_spark.report.figures.canvas import (
    PER_100,
    Canvas,
    curve,
    literal,
    series_style,
    threshold_axis,
)
from netbenefit_spark.report.figures.selection import (
    By,
    Strata,
    along_thresholds,
    check_table,
    select,
    unit_of,
)
from netbenefit_spark.report.theme import INK, gain_limits
from netbenefit_spark.study.names import OVERALL


@checked
def plot_difference(
    comparisons: pd.DataFrame,
    *,
    by: By = None,
    threshold: float | None = None,
    strata: Strata = None,
    limit: int | None = 16,
    ax: Axes | None = None,
) -> Figure:
    """Draw the differences in net benefit between models.

    Parameters
    ----------
    comparisons : a DataFrame
        What `comparisons` returns, or some of its rows.
    by : text or a list, optional
        The grouping, which gets a panel for each stratum. By default, all patients.
    threshold : a number, optional
        Your own threshold, to be marked.
    strata : a list, optional
        The strata to draw, by name and in this order.
    limit : a whole number or None, default 16
        Of more strata than this, the first are drawn.
    ax : matplotlib Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    matplotlib Figure

    Examples
    --------
    >>> rows = pd.DataFrame({"y": [1, 0] * 9, "a": [0.8, 0.1] * 9, "b": 0.5, "unit": [1, 2, 3] * 6})
    >>> counts = nb.count(rows, outcome="y", models=["a", "b"], by="unit")
    >>> nb.plot_difference(nb.comparisons(counts)).savefig("figure.png")
    """
    check_table(comparisons, "comparisons", ["model", "versus", "threshold", "difference"])
    selection = select(comparisons, by, strata, limit)
    canvas = Canvas(len(selection.panels), ax)
    pairs = comparisons[["model", "versus"]].drop_duplicates().to_numpy().tolist()
    first, last = comparisons["threshold"].min(), _last_disagreement(selection.rows)
    limits = _limits(selection.rows[selection.rows["threshold"] <= last])
    keys: dict[str, Artist] = {}
    for axes, (name, rows) in zip(canvas.axes, selection.panels.items(), strict=True):
        axes.axhline(0, color=INK, linewidth=1)
        for series, (model, versus) in enumerate(pairs):
            line = along_thresholds(rows[(rows["model"] == model) & (rows["versus"] == versus)])
            label = f"{model} − {versus}"
            keys[label] = curve(
                axes, line, "difference", label=literal(label), **series_style(series)
            )
        keys |= threshold_axis(axes, first, last, threshold)
        axes.set_ylim(*limits)
        axes.yaxis.set_major_formatter(PER_100)
        if selection.by != OVERALL:
            axes.set_title(literal(selection.title(name), 30), fontsize=9.5, color=INK)
    notes = [
        "Above 0, the model named first is the better.",
        "Bands are confidence intervals, paired on the same patients.",
        selection.note,
    ]
    label = f"Difference in net benefit, per 100 {unit_of(comparisons)}"
    return canvas.finish("Threshold", label, keys, notes)


def _last_disagreement(rows: pd.DataFrame) -> float:
    """Return the threshold past which neither model of any pair flags anyone."""
    differing = rows.loc[rows["difference"].abs() > 0, "threshold"]
    last = rows["threshold"].max()
    return float(min(1.1 * differing.max(), last) if differing.any() else last)


def _limits(rows: pd.DataFrame) -> tuple[float, float]:
    """Return the y limits, ignoring thresholds near 1, where one false positive dominates."""
    rows = rows[rows["threshold"] <= max(0.8, rows["threshold"].median())]
    ends = rows.filter(["difference_low", "difference_high"]).to_numpy(float).ravel()
    # The table has no prevalence. Up to a threshold of one half, differences are of that size.
    usual = rows.loc[rows["threshold"] <= max(0.5, rows["threshold"].min()), "difference"]
    return gain_limits(rows["difference"].to_numpy(float), ends, 2 * usual.abs().max())
