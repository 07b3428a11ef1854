"""What the page shows of all patients together."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.report import verdicts
from netbenefit_spark.report.packing import Json, numbers, places_for
from netbenefit_spark.report.sentences import percent, preference
from netbenefit_spark.report.theme import benefit_limits, colour, dashed, last_threshold

_DECIMALS = 10
_CURVES = [
    *("net_benefit", "net_benefit_low", "net_benefit_high", "gain", "interventions_avoided"),
    *(f"standardized_net_benefit{end}" for end in ("", "_low", "_high")),
]
_POOLED = ["gain", "gain_low", "gain_high", "new_site_gain_low", "new_site_gain_high"]


def overall_data(analysis: Analysis, pooling: Pooling | None, events: str) -> Json:
    study, options = analysis.study, analysis.options
    grid, models = np.array(options.grid(study)), len(study.models)
    curves = analysis.curves.iloc[: (models + 2) * len(grid)]
    lines = [curves.iloc[s * len(grid) : (s + 1) * len(grid)] for s in range(models + 2)]
    benefit = curves["net_benefit"].to_numpy(float).reshape(models + 2, -1)
    prevalence = float(curves["prevalence"].iloc[0])
    own = options.threshold
    last = last_threshold(np.tile(grid, models + 2), ratio(benefit.ravel(), prevalence), own)
    seen = grid <= last
    return {
        "thresholds": grid.tolist(),
        "labels": [percent(threshold) for threshold in grid],
        "preferences": [preference(threshold) for threshold in grid],
        "costRatios": numbers(lines[0]["cost_ratio"].to_numpy(), _DECIMALS),
        # With no stated preference: the middle of the axis, which favours no model.
        "start": int(np.abs(grid - ((grid[0] + last) / 2 if own is None else own)).argmin()),
        "reach": last,
        "limits": benefit_limits(benefit[:models, seen], benefit[:, seen], prevalence),
        "places": places_for(prevalence),
        "events": events,
        "models": [
            {
                "name": summary.model,
                "colour": colour(m),
                "dashed": dashed(m),
                "ranges": verdicts.ranges(summary),
                "at": [
                    verdicts.model_at(row, treat_all, events, options.level)
                    for row, treat_all in zip(lines[m].itertuples(), benefit[models], strict=True)
                ],
            }
            for m, summary in enumerate(analysis.summary.iloc[:models].itertuples())
        ],
        "curves": [_curve(line) for line in lines],
        "pairs": _pairs(analysis, events),
        "pooled": pooling and [_pooled(pooling, m, grid, options.level) for m in study.model_names],
    }


def _columns(table: pd.DataFrame, names: list[str]) -> Json:
    return {name: numbers(table[name].to_numpy(float), _DECIMALS) for name in names}


def _curve(line: pd.DataFrame) -> Json:
    tp, fp, fn, n = line[["tp", "fp", "fn", "n"]].to_numpy(float).T
    impact = {"flagged": tp + fp, "found": tp, "needless": fp, "missed": fn}
    rates = {name: numbers(ratio(cell, n), _DECIMALS) for name, cell in impact.items()}
    return _columns(line, _CURVES) | rates


def _pairs(analysis: Analysis, events: str) -> list[Json]:
    if not analysis.study.pairs:
        return []
    table = Analysis(analysis.counts, analysis.options, analysis.tallies[:1]).comparisons
    return [
        {
            "name": f"{model} − {versus}",
            "colour": colour(len(analysis.study.models) + pair),
            "dashed": dashed(pair),
            "at": [verdicts.pair_at(r, events, analysis.options.level) for r in rows.itertuples()],
            **_columns(rows, ["difference", "difference_low", "difference_high"]),
        }
        for pair, ((model, versus), rows) in enumerate(
            table.groupby(["model", "versus"], sort=False)
        )
    ]


def _pooled(pooling: Pooling, model: str, grid: Floats, level: float) -> Json:
    rows = pooling.pooled[pooling.pooled["model"] == model].set_index("threshold").reindex(grid)
    return {
        "at": [verdicts.new_site_at(row, level) for row in rows.itertuples()],
        **_columns(rows, _POOLED),
    }
