"""The summary table: a row for each stratum and model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from netbenefit_spark.analysis import accuracy, reasons
from netbenefit_spark.analysis.auroc import auroc
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves import estimates
from netbenefit_spark.analysis.grid import Grid, first_of, uncertainty_basis
from netbenefit_spark.analysis.unscored import unscored_columns
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import Tally


def summary(context: Context, tally: Tally) -> Grid:
    study, options, thresholds = context.study, context.options, context.thresholds
    curves = scored = estimates(context, tally)
    if options.missing_score == "no-alert":  # a row with no score has no place in a ranking
        dropped = replace(options, missing_score="drop")
        scored = estimates(replace(context, options=dropped, thresholds=thresholds[:1]), tally)
    gain, verdict = curves["gain"], curves["verdict"]
    n, events = curves["n"][..., 0], curves["events"][..., 0]  # the same at every threshold
    ranges = {"gain_positive": gain > 0, "gain_negative": gain < 0}
    ranges |= {f"{name}_thresholds": verdict == name for name in ("useful", "harmful", "uncertain")}
    models = range(len(study.models))
    unscored = _by_model([unscored_columns(tally, options, model) for model in models])
    measures = _by_model([_accuracy(context, tally, model, scored) for model in models])
    why = {
        **{why: curves["reason"][..., 0] == why for why in reasons.OF_NO_ROWS},
        reasons.NO_BAND_FOLLOW_UP: curves["reason"][..., 0] == reasons.NO_BAND_FOLLOW_UP,
        reasons.NO_FOLLOW_UP: np.isnan(events),
        **{why: (curves["reason"] == why).any(axis=-1) for why in reasons.UNSETTLED},
        "AUROC and the Brier score are not computed for a time-to-event outcome": bool(study.time),
        "AUROC needs both events and non-events": np.isnan(measures["auroc_bound"]),
        "the scores lie too close together for an AUROC from counts": np.isnan(measures["auroc"]),
    }
    grid = Grid({"stratum": curves.axes["stratum"], "model": curves.axes["model"]})
    grid.put(
        {
            "rows_used": curves["rows"][..., 0],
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


def _by_model(columns: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.stack([own[name] for own in columns], axis=1) for name in columns[0]}


def _accuracy(context: Context, tally: Tally, model: int, scored: Grid) -> dict[str, Floats]:
    n, events = scored["n"][:, model, 0], scored["events"][:, model, 0]
    value = bound = brier = np.full(len(n), np.nan)
    if not context.study.time:
        value, bound, unknown = auroc(context, tally, model)
        value = np.where(unknown, np.nan, value)
        brier = accuracy.brier(tally, model, context, n, events)
    expected = accuracy.score_sums(tally, model, context).sum(axis=(1, 2))
    return {
        "auroc": value,
        "auroc_bound": bound,
        "brier": brier,
        "observed_expected": ratio(events, expected),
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
