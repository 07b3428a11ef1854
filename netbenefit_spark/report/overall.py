"""What the page shows of all patients together."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.comparisons import comparisons
from netbenefit_spark.analysis.curves import curves
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.report import verdicts
from netbenefit_spark.report.packing import Json, numbers, places_for
from netbenefit_spark.report.sentences import percent, preference
from netbenefit_spark.report.theme import benefit_limits, colour, dashed, last_threshold
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

_DECIMALS = 10
_CURVES = [
    *("net_benefit", "net_benefit_low", "net_benefit_high", "gain", "interventions_avoided"),
    *(f"standardized_net_benefit{end}" for end in ("", "_low", "_high")),
]
_POOLED = ["gain", "gain_low", "gain_high", "new_site_gain_low", "new_site_gain_high"]


def overall_data(result: Result, summary: Grid, events: str) -> Json:
    """`summary` is that of all patients."""
    names, options, grid = result.study.model_names, result.options, result.context.thresholds
    every = result.grid(curves, result.context.overall)
    lines = {name: every.sel(model=[name]) for name in (*names, TREAT_ALL, TREAT_NONE)}
    benefit, treat_all = every["net_benefit"][0], lines[TREAT_ALL]["net_benefit"].ravel()
    prevalence, own = float(summary["prevalence"].flat[0]), options.threshold
    last = last_threshold(np.tile(grid, len(lines)), ratio(benefit.ravel(), prevalence), own)
    seen = grid <= last
    of_models = every.sel(model=names)["net_benefit"][0]
    return {
        "thresholds": grid.tolist(),
        "labels": [percent(threshold) for threshold in grid],
        "preferences": [preference(threshold) for threshold in grid],
        "costRatios": numbers(every.axes["threshold"]["cost_ratio"], _DECIMALS),
        # With no stated preference: the middle of the axis, which favours no model.
        "start": int(np.abs(grid - ((grid[0] + last) / 2 if own is None else own)).argmin()),
        "reach": last,
        "limits": benefit_limits(of_models[:, seen], benefit[:, seen], prevalence),
        "places": places_for(prevalence),
        "events": events,
        "models": [
            {
                "name": row.model,
                "colour": colour(m),
                "dashed": dashed(m),
                "ranges": verdicts.ranges(row),
                "at": [
                    verdicts.model_at(*at, events, options.level)
                    for at in zip(lines[row.model].records(), treat_all, strict=True)
                ],
            }
            for m, row in enumerate(summary.records())
        ],
        "curves": [_curve(line) for line in lines.values()],
        "pairs": _pairs(result, events),
        "pooled": options.pool and [_pooled(result.pool(), m, grid, options.level) for m in names],
    }


def _columns(table: Grid | pd.DataFrame, names: list[str]) -> Json:
    return {name: numbers(table[name], _DECIMALS) for name in names}


def _curve(line: Grid) -> Json:
    tp, fp, fn, n = (line[name] for name in ("tp", "fp", "fn", "n"))
    impact = {"flagged": tp + fp, "found": tp, "needless": fp, "missed": fn}
    rates = {name: numbers(ratio(cell, n), _DECIMALS) for name, cell in impact.items()}
    return _columns(line, _CURVES) | rates


def _pairs(result: Result, events: str) -> list[Json]:
    if not result.study.pairs:
        return []
    grid = result.grid(comparisons, result.context.overall)
    pairs = []
    for pair, (model, versus) in enumerate(zip(*grid.axes["pair"].values(), strict=True)):
        line = grid.isel(pair=[pair])
        pairs.append(
            {
                "name": f"{model} − {versus}",
                "colour": colour(len(result.study.models) + pair),
                "dashed": dashed(pair),
                "at": [verdicts.pair_at(r, events, result.options.level) for r in line.records()],
                **_columns(line, ["difference", "difference_low", "difference_high"]),
            }
        )
    return pairs


def _pooled(pooling: Pooling, model: str, grid: Floats, level: float) -> Json:
    rows = pooling.pooled[pooling.pooled["model"] == model].set_index("threshold").reindex(grid)
    return {
        "at": [verdicts.new_site_at(row, level) for row in rows.itertuples()],
        **_columns(rows, _POOLED),
    }
