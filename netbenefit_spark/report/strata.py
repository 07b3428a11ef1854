"""The numbers of each grouping, for the page. Arrays run by stratum, then model, then threshold."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.report.comparison import differences_by_stratum
from netbenefit_spark.report.disclosure.figures import GAIN, shown_calibration
from netbenefit_spark.report.disclosure.rates import to_the_grain
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.theme import benefit_limits, risk_limit
from netbenefit_spark.report.views import View
from netbenefit_spark.report.words import findings
from netbenefit_spark.report.words.ranking import DIFFERENCE
from netbenefit_spark.report.words.rules import limit_columns
from netbenefit_spark.report.words.sentences import Wording, capitalized

_BENEFIT = ["net_benefit", "net_benefit_low", "net_benefit_high", "treat_all"]
_PREVALENCE = ["prevalence", "prevalence_low", "prevalence_high"]


def grouping_data(
    analysis: Analysis, view: View, overall: Json, words: Wording, rule: RoundingRule
) -> Json:
    """`overall` comes from `overall_data`."""
    shown, figures, decimals = view.shown, view.figures, words.places + 2
    note, notes = pd.factorize(view.note.ravel())
    columns = GAIN if view.dated else GAIN + _BENEFIT + limit_columns(words)
    part: Json = {
        "columns": view.columns,
        "dated": view.dated,
        "names": shown.names,
        "at": view.allocation.thresholds.tolist(),
        "verdict": numbers(view.verdict, 0),
        "note": numbers(note, 0),
        "notes": list(map(capitalized, notes)),
        **{name: numbers(figures[name], decimals) for name in columns},
    }
    if not view.dated:
        _, models, positions = view.verdict.shape
        part["tallies"] = [
            [findings.tally(view, m, position) for position in range(positions)]
            for m in range(models)
        ]
    if not shown.names:
        return part
    part |= _summary(analysis, view, rule, decimals)
    if view.dated:
        return part
    part["limits"] = numbers(_limits(view, overall), decimals)
    if view.allocation.calibration:
        part["calibration"] = _calibration(analysis, view, rule, decimals - 1)
    # These two are rounded from exact figures, which a series over thresholds would give back.
    if analysis.study.pairs:
        paired = differences_by_stratum(analysis, shown, figures, overall, words, rule.fewest)
        part |= {name: numbers(v, decimals) for name, v in zip(DIFFERENCE, paired, strict=True)}
    if view.columns == (analysis.options.pool,):
        shrunken = _shrunken(analysis, view, overall["thresholds"][overall["start"]], words)
        part["shrunken"] = {n: numbers(v, decimals) for n, v in zip(GAIN, shrunken, strict=True)}
    return part


def _summary(analysis: Analysis, view: View, rule: RoundingRule, decimals: int) -> Json:
    shown, figures = view.shown, view.figures.isel(threshold=[0])
    exact = analysis.grid(summary, shown.tally, view.thresholds[:1].tolist())
    left_out = exact["rows_excluded"][..., None]
    if left_out.any():
        left_out = replace(shown.rounding, rule=rule, too_few=np.array(False)).of(left_out).shown
    exact, prevalence = exact.isel(stratum=shown.listed.tolist()), figures["prevalence"][..., 0]
    # The shown events over the expected events. With no event at all, O:E is 0 as it stands.
    moved = np.where(prevalence == 0, 1, ratio(prevalence, exact["prevalence"]))
    return {
        "rows": numbers(figures["rows"], 0),
        "leftOut": numbers(left_out[shown.listed], 0),
        **{name: numbers(figures[name], decimals - 1) for name in _PREVALENCE},
        "auroc": numbers(np.where(np.isnan(prevalence), np.nan, exact["auroc"]), 2),
        "observedExpected": numbers(exact["observed_expected"] * moved, 2),
    }


def _limits(view: View, overall: Json) -> Floats:
    """Return the axis of each stratum's decision curve, which has the overall curve on it too."""
    seen, top = view.thresholds <= overall["reach"], overall["limits"]["benefit"][1]
    benefit, high, treat_all = (
        view.figures[name][..., seen] for name in ("net_benefit", "net_benefit_high", "treat_all")
    )
    others = np.where(view.figures["few_events"][..., seen], high, treat_all)
    return np.array(
        [
            benefit_limits(own, np.append(other, top), 0)
            for own, other in zip(benefit, others, strict=True)
        ]
    )


def _shrunken(analysis: Analysis, view: View, threshold: float, words: Wording) -> Floats:
    """Return each site's pooled gain, by (column, stratum, model)."""
    sites, grain = analysis.pool().sites, view.figures["grain"][..., 0]
    table = sites[sites["threshold"] == threshold].set_index([analysis.options.pool, "model"])
    rows = table.reindex(list(product(view.shown.names, analysis.study.model_names)))
    exact = rows[GAIN].to_numpy(float).T.reshape(len(GAIN), *grain.shape)
    return to_the_grain(exact, grain, words.resolution)


def _calibration(analysis: Analysis, view: View, rule: RoundingRule, decimals: int) -> Json:
    """By (stratum, model, bin), with the proportion of each outcome that falls in the bin."""
    rounding = replace(view.shown.rounding, rule=rule)  # also in all patients
    grid = shown_calibration(analysis, view.shown, rounding, view.units, 10.0**-decimals)
    edges = np.stack([grid["risk_from"][0], grid["risk_to"][0]], axis=-1)
    bins = [of_model[~np.isnan(of_model[:, 0])].tolist() for of_model in edges]
    width = max(map(len, bins))
    columns = {name: values[..., :width] for name, values in grid.columns.items()}
    return {
        "width": width,
        "bins": bins,
        "top": numbers(
            risk_limit(np.concatenate([columns["predicted"], columns["observed"]], -1)), decimals
        ),
        **{
            name: numbers(columns[name], decimals)
            for name in ("predicted", "observed", "observed_low", "observed_high")
        },
        **{name: numbers(_shares(columns[name], rule), 3) for name in ("events", "others")},
    }


def _shares(counts: Floats, rule: RoundingRule) -> Floats:
    """Return each bin's share of the total. A hidden count is null, and mostly near 0."""
    hidden = np.isnan(counts).sum(axis=-1, keepdims=True) * rule.limit / 4  # a guess at their sum
    return ratio(counts, np.nansum(counts, axis=-1, keepdims=True) + hidden)
