"""The summary table: a row for each stratum and model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from netbenefit_spark.analysis import accuracy, reasons
from netbenefit_spark.analysis.blocks import Context
from netbenefit_spark.analysis.tables import first_of, stratum_columns, uncertainty_basis
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import Tally, model_table, rank_table


def summary(
    context: Context, tallies: Sequence[Tally], ranks: Tally, curves: pd.DataFrame
) -> pd.DataFrame:
    """`curves` is the table of these tallies, in its own order."""
    study = context.study
    thresholds, models = context.options.grid(study), len(study.models)

    def of_models(column: str) -> Array:
        return np.asarray(
            curves[column].to_numpy().reshape(-1, models + 2, len(thresholds))[:, :models]
        )

    gain, verdict = of_models("gain"), of_models("verdict")
    n, events = of_models("n")[..., 0], of_models("events")[..., 0]
    ranges = {"gain_positive": gain > 0, "gain_negative": gain < 0}
    ranges |= {f"{name}_thresholds": verdict == name for name in ("useful", "harmful", "uncertain")}
    timed = bool(study.time)
    why = {
        reasons.NO_ROWS: n == 0,
        reasons.NO_FOLLOW_UP: np.isnan(events),
        "AUROC and the Brier score are not computed for a time-to-event outcome": timed,
        "AUROC needs both events and non-events": (events == 0) | (events == n),
    }
    columns = {
        **{name: values[:, None] for name, values in stratum_columns(study, tallies).items()},
        "model": np.array(study.model_names, object),
        "rows_used": of_models("rows")[..., 0],
        "rows_excluded": of_models("rows_excluded")[..., 0],
        "rows_pending": np.concatenate([t.rows_excluded(Reason.missing_outcome) for t in tallies])[
            :, None
        ],
        "n": n,
        "events": events,
        "prevalence": ratio(events, n),
        **{name: _ranges(holds, thresholds) for name, holds in ranges.items()},
        **_accuracy(context, tallies, ranks, n, events),
        "uncertainty": np.array(uncertainty_basis(study), object),
        "reason": first_of(why),
    }
    return pd.DataFrame(
        {name: np.broadcast_to(values, n.shape).flatten() for name, values in columns.items()}
    )


def _accuracy(
    context: Context, tallies: Sequence[Tally], ranks: Tally, n: Floats, events: Floats
) -> dict[str, Floats]:
    auroc, bound, brier, expected = np.full((4, *n.shape), np.nan)
    first = 0
    for tally in tallies:
        some = slice(first, first := first + len(tally.keys))
        for model in range(n.shape[1]):
            expected[some, model] = accuracy.score_sums(tally, model, context).sum(axis=(1, 2))
            if context.study.time:
                continue
            cells = (
                ranks.tables[rank_table(model)]
                if rank_table(model) in ranks.tables and not tally.columns
                else tally.tables[model_table(model)]
            )
            auroc[some, model], bound[some, model] = accuracy.auroc(
                accuracy.weight_by_bucket(cells, context)
            )
            brier[some, model] = accuracy.brier(
                tally, model, context, n[some, model], events[some, model]
            )
    return {
        "auroc": auroc,
        "auroc_bound": bound,
        "brier": brier,
        "observed_expected": ratio(events, expected),
    }


def _ranges(holds: Bools, thresholds: Sequence[float]) -> Array:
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
