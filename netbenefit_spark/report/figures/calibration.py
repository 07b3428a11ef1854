"""The calibration plot: observed against predicted risk."""

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netbenefit_spark.arguments import checked
from netbenefit_spark.report.figures.canvas import PERCENT, Canvas, literal, series_style
from netbenefit_spark.report.figures.selection import By, Strata, check_table, models_of, select
from netbenefit_spark.report.theme import GREY, INK, risk_limit
from netbenefit_spark.study.names import OVERALL

_FIGURES = ["predicted", "observed", "observed_low", "observed_high"]


@checked
def plot_calibration(
    calibration: pd.DataFrame,
    *,
    by: By = None,
    strata: Strata = None,
    limit: int | None = 16,
    ax: Axes | None = None,
) -> Figure:
    """Draw observed against predicted risk.

    Parameters
    ----------
    calibration : a DataFrame
        What `calibration` returns, or some of its rows.
    by : text or a list, optional
        The grouping, which gets a panel for each stratum. By default, all patients.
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
    >>> nb.plot_calibration(nb.calibration(counts)).savefig("figure.png")
    """
    check_table(calibration, "calibration", ["model", *_FIGURES])
    selection = select(calibration, by, strata, limit)
    canvas, models = Canvas(len(selection.panels), ax, (6, 6)), models_of(calibration)
    top = float(risk_limit(selection.rows[["predicted", "observed"]].to_numpy(float).ravel()))
    keys: dict[str, Artist] = {}
    for axes, (name, rows) in zip(canvas.axes, selection.panels.items(), strict=True):
        for series, model in enumerate(models):
            bins = rows[rows["model"] == model].sort_values("predicted")
            predicted, observed, low, high = bins[_FIGURES].to_numpy(float).T
            style = series_style(series)
            style.update(linewidth=1.3, markersize=4, clip_on=False)
            axes.vlines(predicted, low, high, color=style["color"], linewidth=1, alpha=0.6)
            (keys[model],) = axes.plot(
                predicted, observed, marker="o", label=literal(model), **style
            )
        (keys["Perfect calibration"],) = axes.plot(
            [0, top], [0, top], color=GREY, linestyle="--", linewidth=1, zorder=1
        )
        axes.set(xlim=(0, top), ylim=(0, top))
        axes.xaxis.set_major_formatter(PERCENT)
        axes.yaxis.set_major_formatter(PERCENT)
        if selection.by != OVERALL:
            axes.set_title(literal(selection.title(name), 30), fontsize=9.5, color=INK)
    notes = [
        "Below the diagonal, a model overstates the risk. Bars are confidence intervals.",
        selection.note,
    ]
    return canvas.finish("Predicted risk", "Observed risk", keys, notes)
