"""The summary table: a row for each stratum and model."""

import numpy as np

from netbenefit_spark.analysis import accuracy, reasons
from netbenefit_spark.analysis.blocks import Context
from netbenefit_spark.analysis.curves import estimates
from netbenefit_spark.analysis.grid import Grid, first_of, uncertainty_basis
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import Tally, model_table, rank_table


def summary(context: Context, tally: Tally) -> Grid:
    study, thresholds = context.study, context.thresholds
    curves = estimates(context, tally).sel(model=study.model_names)
    gain, verdict = curves["gain"], curves["verdict"]
    n, events = curves["n"][..., 0], curves["events"][..., 0]  # the same at every threshold
    ranges = {"gain_positive": gain > 0, "gain_negative": gain < 0}
    ranges |= {f"{name}_thresholds": verdict == name for name in ("useful", "harmful", "uncertain")}
    grid = Grid({"stratum": curves.axes["stratum"], "model": curves.axes["model"]})
    grid.put(
        {
            "rows_used": tally.rows()[:, None],
            "rows_excluded": tally.rows_excluded()[:, None],
            "rows_pending": tally.rows_excluded(Reason.missing_outcome)[:, None],
            "n": n,
            "events": events,
            "prevalence": ratio(events, n),
            **{name: _ranges(holds, thresholds) for name, holds in ranges.items()},
        }
    )
    for model in range(len(study.models)):
        grid.put(_accuracy(context, tally, model, n[:, model], events[:, model]), model=model)
    why = {
        reasons.NO_ROWS: n == 0,
        reasons.NO_FOLLOW_UP: np.isnan(events),
        "AUROC and the Brier score are not computed for a time-to-event outcome": bool(study.time),
        "AUROC needs both events and non-events": (events == 0) | (events == n),
    }
    grid.put({"uncertainty": uncertainty_basis(study), "reason": first_of(why)})
    return grid


def _accuracy(
    context: Context, tally: Tally, model: int, n: Floats, events: Floats
) -> dict[str, Floats]:
    auroc = bound = brier = np.array(np.nan)
    if not context.study.time:
        cells = tally.tables[model_table(model)]
        if not tally.columns:
            cells = context.ranks.tables.get(rank_table(model), cells)
        auroc, bound = accuracy.auroc(accuracy.weight_by_bucket(cells, context))
        brier = accuracy.brier(tally, model, context, n, events)
    expected = accuracy.score_sums(tally, model, context).sum(axis=(1, 2))
    return {
        "auroc": auroc,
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
