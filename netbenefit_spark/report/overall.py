"""What the page shows of all patients together."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.clusters import by_group, fewest_patients
from netbenefit_spark.analysis.comparisons import comparisons
from netbenefit_spark.analysis.curves import curves
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.arrays import ratio
from netbenefit_spark.counting.tally import Tally, model_table, pair_table
from netbenefit_spark.report import verdicts
from netbenefit_spark.report.baselines import baseline
from netbenefit_spark.report.packing import Json, numbers, places_for
from netbenefit_spark.report.sentences import Wording, percent, preference
from netbenefit_spark.report.theme import benefit_limits, colour, dashed, last_threshold
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE
from netbenefit_spark.study.options import Presentation

_DECIMALS = 10
_CURVES = [
    *("net_benefit", "net_benefit_low", "net_benefit_high", "gain", "interventions_avoided"),
    "treat_all",
    "prevalence",
    *(f"standardized_net_benefit{end}" for end in ("", "_low", "_high")),
]
_DIFFERENCE = ["difference", "difference_low", "difference_high"]
_POOLED = ["gain", "gain_low", "gain_high", "new_site_gain_low", "new_site_gain_high"]


def overall_data(result: Result, tally: Tally, summary: Grid, presentation: Presentation) -> Json:
    """`tally` has what may be shown of all patients, and `summary` is its summary."""
    words = Wording.of(result.study, result.options, presentation.event_name)
    names, options, grid = result.study.model_names, result.options, result.context.thresholds
    every = result.grid(curves, tally)
    for model in range(len(names)):
        if result.context.overall.rows(model_table(model)) > tally.rows(model_table(model)):
            every["reason"][:, model] = "it scored too few patients to show"
    lines = {name: every.sel(model=[name]) for name in (*names, TREAT_ALL, TREAT_NONE)}
    benefit, own = every["net_benefit"][0], options.threshold
    prevalence = float(lines[TREAT_ALL]["prevalence"].flat[0])
    frames = {name: line.frame() for name, line in lines.items()}
    baselines = {name: baseline(frames[name], frames[TREAT_ALL]) for name in names}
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
        "events": words.events,
        "unit": words.rows,
        "differentRows": any(one.other_rows for one in baselines.values()),
        "models": [
            {
                "name": row.model,
                "marker": result.study.is_marker(m),
                "colour": colour(m),
                "dashed": dashed(m),
                "ranges": verdicts.ranges(row),
                "rows": row.rows_used,
                "unscored": row.rows_unscored,
                "ownBaseline": baselines[row.model].own,
                "at": [
                    verdicts.model_at(at, words, options.level) for at in lines[row.model].records()
                ],
            }
            for m, row in enumerate(summary.records())
        ],
        "curves": [_curve(line) for line in lines.values()],
        "pairs": _pairs(result, words, presentation.min_patients),
        "pooled": options.pool and [_pooled(result, name, words) for name in names],
    }


def _columns(table: Grid | pd.DataFrame, names: list[str]) -> Json:
    return {name: numbers(table[name], _DECIMALS) for name in names}


def _curve(line: Grid) -> Json:
    tp, fp, fn, n = (line[name] for name in ("tp", "fp", "fn", "n"))
    impact = {"flagged": tp + fp, "found": tp, "needless": fp, "missed": fn}
    rates = {name: numbers(ratio(cell, n), _DECIMALS) for name, cell in impact.items()}
    return _columns(line, _CURVES) | rates


def _pairs(result: Result, words: Wording, fewest: int) -> list[Json]:
    if not result.study.pairs:
        return []
    grid = result.grid(comparisons, result.context.overall)
    for pair, models in enumerate(result.study.pairs):
        both = by_group(result.context.overall.tables[pair_table(*models)])
        if 0 < fewest_patients(both)[0] < fewest:
            reason = np.array("too few patients were scored by both", object)
            grid.put(dict.fromkeys(_DIFFERENCE, np.nan) | {"reason": reason}, pair=pair)
    pairs = []
    for pair, (model, versus) in enumerate(zip(*grid.axes["pair"].values(), strict=True)):
        line = grid.isel(pair=[pair])
        pairs.append(
            {
                "name": f"{model} − {versus}",
                "colour": colour(len(result.study.scores) + pair),
                "dashed": dashed(pair),
                "at": [verdicts.pair_at(r, words, result.options.level) for r in line.records()],
                **_columns(line, _DIFFERENCE),
            }
        )
    return pairs


def _pooled(result: Result, model: str, words: Wording) -> Json:
    pooled, level = result.pool().pooled, result.options.level
    rows = (
        pooled[pooled["model"] == model].set_index("threshold").reindex(result.context.thresholds)
    )
    return {
        "at": [verdicts.new_site_at(row, words, level) for row in rows.itertuples()],
        **_columns(rows, _POOLED),
    }
