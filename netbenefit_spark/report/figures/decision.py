"""The decision curve, alone or as small multiples."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from netbenefit_spark.arguments import checked
from netbenefit_spark.arrays import ratio
from netbenefit_spark.report.figures.canvas import (
    PER_100,
    Canvas,
    curve,
    literal,
    png,
    series_style,
    threshold_axis,
)
from netbenefit_spark.report.figures.selection import (
    By,
    Strata,
    along_thresholds,
    check_table,
    defaults_of,
    different_rows_note,
    left_out_note,
    models_of,
    select,
    unit_of,
)
from netbenefit_spark.report.patients import has_another_treat_all
from netbenefit_spark.report.theme import GREY, INK, benefit_limits, last_threshold
from netbenefit_spark.study.names import OVERALL, TREAT_ALL, TREAT_NONE
from netbenefit_spark.study.policies import true_positive_among

_DEFAULTS: dict[str, dict[str, Any]] = {
    TREAT_ALL: {"color": GREY, "linestyle": "--", "linewidth": 1.4},
    TREAT_NONE: {"color": INK, "linewidth": 1.1},
}


@checked
def plot(
    curves: pd.DataFrame,
    *,
    by: By = None,
    threshold: float | None = None,
    strata: Strata = None,
    limit: int | None = 16,
    ax: Axes | None = None,
) -> Figure:
    """Draw the decision curve.

    Parameters
    ----------
    curves : a DataFrame
        What `curves` returns, or some of its rows.
    by : text or a list, optional
        The grouping, which gets a panel for each stratum. By default, all patients.
    threshold : a number, optional
        Your own threshold, to be marked.
    strata : a list, optional
        The strata to draw, by name and in this order.
    limit : a whole number or None, default 16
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
    >>> nb.plot(nb.curves(counts), by="unit", threshold=0.2).savefig("figure.png")
    """
    check_table(curves, "curves", ["model", "threshold", "net_benefit"])
    selection = select(curves, by, strata, limit)
    canvas, models = Canvas(len(selection.panels), ax), models_of(curves)
    first, last = curves["threshold"].min(), _reach(selection.rows, threshold)
    limits = _limits(selection.rows, last)
    keys: dict[str, Artist] = {}
    for axes, (name, rows) in zip(canvas.axes, selection.panels.items(), strict=True):
        keys |= _lines(axes, rows, models) | threshold_axis(axes, first, last, threshold)
        axes.set_ylim(*limits)
        axes.yaxis.set_major_formatter(PER_100)
        if selection.by != OVERALL:
            size = f" (n = {int(rows['rows'].max()):,})" if "rows" in rows else ""
            axes.set_title(
                literal(selection.title(name), 20 + 40 * canvas.single) + size,
                fontsize=9.5,
                color=INK,
            )
    if canvas.single:
        _cost_axis(canvas.axes[0], true_positive_among(unit_of(curves)))
    notes = [
        f"A model is useful where it lies above both {defaults_of(curves).both}.",
        "Bands are confidence intervals." * ("net_benefit_low" in curves),
        different_rows_note(selection),
        selection.note,
        left_out_note(selection),
    ]
    return canvas.finish("Threshold", f"Net benefit, per 100 {unit_of(curves)}", keys, notes)


def picture_of(curves: pd.DataFrame, threshold: float | None) -> bytes:
    """Return the decision curve of one stratum as a PNG."""
    return png(plot(curves, threshold=threshold))


def _lines(ax: Axes, rows: pd.DataFrame, models: list[str]) -> dict[str, Artist]:
    keys, defaults = {}, defaults_of(rows)
    labels = {
        TREAT_ALL: defaults.treat_all.capitalize(),
        TREAT_NONE: defaults.treat_none.capitalize(),
    }
    for name in [*models, *_DEFAULTS]:
        line = along_thresholds(rows[rows["model"] == name])
        if line.empty:
            continue
        if name in _DEFAULTS:
            style = _DEFAULTS[name] | {"label": labels[name]}
            keys[style["label"]] = curve(
                ax, line[["threshold", "net_benefit"]], "net_benefit", **style
            )
        else:
            style = series_style(models.index(name))
            keys[name] = curve(ax, line, "net_benefit", label=literal(name), zorder=3, **style)
            if has_another_treat_all(line, rows[rows["model"] == TREAT_ALL]):
                label = f"{labels[TREAT_ALL]}, for {name}"
                style |= {"label": literal(label), "linestyle": ":", "linewidth": 1.4}
                keys[label] = curve(ax, line[["threshold", "treat_all"]], "treat_all", **style)
    return keys


def _prevalence(rows: pd.DataFrame) -> float:
    return float(rows["prevalence" if "prevalence" in rows else "net_benefit"].mean())


def _reach(rows: pd.DataFrame, own: float | None) -> float:
    """Return the last threshold to draw, from the median curve, since small strata are noisy."""
    typical = rows.groupby(["model", "threshold"], observed=True)["net_benefit"].median()
    thresholds = typical.index.get_level_values("threshold").to_numpy(float)
    return last_threshold(thresholds, ratio(typical.to_numpy(float), abs(_prevalence(rows))), own)


def _limits(rows: pd.DataFrame, last: float) -> tuple[float, float]:
    rows = rows[rows["threshold"] <= last]
    values = rows["net_benefit"].to_numpy(float)
    is_model = ~rows["model"].isin(list(_DEFAULTS)).to_numpy()
    if rows["threshold"].nunique() == 1 and "net_benefit_high" in rows:
        values = np.append(values, rows["net_benefit_high"].to_numpy(float))
    return benefit_limits(values[: len(rows)][is_model], values, _prevalence(rows))


def _cost_axis(ax: Axes, case: str) -> None:
    def cost(threshold: float, _: object) -> str:
        if not 1e-12 < threshold < 1:
            return ""
        cost_ratio = (1 - threshold) / threshold
        return f"{cost_ratio:,.0f}" if cost_ratio >= 10 else f"{cost_ratio:.2g}"

    top = ax.secondary_xaxis("top")
    top.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    top.xaxis.set_major_formatter(FuncFormatter(cost))
    top.set_xlabel(
        f"Needless interventions that one missed {case} is worth", color=GREY, fontsize=9
    )
    top.tick_params(colors=GREY, labelsize=9)
    top.spines["top"].set_color(GREY)
