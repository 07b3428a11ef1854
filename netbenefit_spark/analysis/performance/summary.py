"""The summary table: a row for each stratum and model."""

from collections.abc import Mapping, Sequence

import numpy as np

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.estimation.unscored import unscored_columns
from netbenefit_spark.analysis.grid import Grid, first_of, uncertainty_basis
from netbenefit_spark.analysis.performance.validation import validation_columns
from netbenefit_spark.analysis.pieces import reused
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.counts.tables import model_table, unscored_table
from netbenefit_spark.counts.tally import Tally


def summary(context: Context, tally: Tally) -> Grid:
    study, options, thresholds = context.study, context.options, context.thresholds
    curves = estimates(context, tally)
    gain, verdict = curves["gain"], curves["verdict"]
    n, events = curves["n"][..., 0], curves["events"][..., 0]  # the same at every threshold
    ranges = {"gain_positive": gain > 0, "gain_negative": gain < 0}
    ranges |= {f"{name}_thresholds": verdict == name for name in ("useful", "harmful", "uncertain")}
    models = range(len(study.scores))
    unscored = _by_model([unscored_columns(tally, options, model) for model in models])
    measures = _measures(context, tally).columns
    why = {
        **{why: curves["reason"][..., 0] == why for why in reasons.OF_NO_ROWS},
        reasons.NO_BAND_FOLLOW_UP: curves["reason"][..., 0] == reasons.NO_BAND_FOLLOW_UP,
        reasons.NO_FOLLOW_UP: np.isnan(events),
        **{why: (curves["reason"] == why).any(axis=-1) for why in reasons.UNSETTLED},
        **_why_null(context, measures),
    }
    grid = Grid({"stratum": curves.axes["stratum"], "model": curves.axes["model"]})
    grid.put(
        {
            "rows_used": _rows_used(context, tally) if study.silenced else curves["rows"][..., 0],
            "rows_excluded": unscored.pop("rows_excluded"),
            "rows_pending": np.column_stack(
                [tally.rows_excluded(Reason.missing_outcome, model) for model in models]
            ),
            "n": n,
            "events": events,
            "prevalence": ratio(events, n),
            **{name: _ranges(holds, thresholds) for name, holds in ranges.items()},
            **measures,
            "uncertainty": uncertainty_basis(study),
            "reason": first_of(why),
            **unscored,
            **{name: curves[name][..., 0] for name in ("estimator", "at_risk") if study.time},
        }
    )
    return grid


def _rows_used(context: Context, tally: Tally) -> Array:
    """Return predictions by (stratum, model). With --silence, the curves have patient-days."""
    kinds = model_table, *[unscored_table] * (context.options.missing_score == "no-alert")
    models = range(len(context.study.scores))
    return np.column_stack([sum(tally.rows(kind(model)) for kind in kinds) for model in models])


@reused
def _measures(context: Context, tally: Tally) -> Grid:
    models = range(len(context.study.scores))
    return Grid({}, _by_model([validation_columns(context, tally, model) for model in models]))


def _by_model(columns: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([of_model[name] for of_model in columns], axis=1) for name in columns[0]}


def _why_null(context: Context, measures: Mapping[str, Array]) -> dict[str, Bools | bool]:
    study, null = context.study, {name: np.isnan(values) for name, values in measures.items()}
    no_interval = null["auroc_low"] | null["calibration_slope_low"] & ~null["calibration_slope"]
    kinds = np.array([scale.kind for scale in context.scales])
    return {
        "AUROC needs both events and non-events": null["auroc_bound"],
        "the scores lie too close together for an AUROC from counts": null["auroc"],
        reasons.CLUSTERED_CASE_CONTROL: bool(context.reweighting and study.clustered),
        **{
            f"a {scale.kind} is no risk, so it has no calibration, O:E or Brier score": (
                kinds == scale.kind
            )
            for scale in context.scales
            if not scale.is_risk
        },
        "no calibration slope: too few distinct scores, or they part the outcomes fully": (
            null["calibration_slope"]
        ),
        "no intervals: too few events, non-events or patients": no_interval,
        "O:E has no interval with a given prevalence": bool(context.reweighting),
    }


def _ranges(holds: Bools, thresholds: Floats) -> Array:
    """Runs of thresholds as text, such as `0.02 to 0.31, 0.35`. Empty where there is none."""
    labels = [f"{threshold:g}" for threshold in thresholds]
    lines = holds.reshape(-1, len(thresholds))
    line, edge = np.nonzero(np.diff(lines, axis=1, prepend=False, append=False))
    runs: list[list[str]] = [[] for _ in lines]
    for at, first, stop in zip(
        line[::2].tolist(), edge[::2].tolist(), edge[1::2].tolist(), strict=True
    ):
        runs[at].append(
            labels[first] if stop - first == 1 else f"{labels[first]} to {labels[stop - 1]}"
        )
    return np.array([", ".join(run) for run in runs], object).reshape(holds.shape[:-1])
