"""What the page shows of each grouping. Arrays run by stratum, then model, then threshold."""

from itertools import product

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.alerts import credible_harm
from netbenefit_spark.analysis.calibration import calibration
from netbenefit_spark.analysis.curves import estimates
from netbenefit_spark.analysis.disclosure import SMALL, Disclosure
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.reasons import LEFT_EARLY, ONLY_EVENTS, UNSCORED
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.analysis.summary import summary
from netbenefit_spark.arrays import Bools, ratio
from netbenefit_spark.counting.tally import Key, Tally
from netbenefit_spark.report.budget import Need, allocate
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.study.names import MISSING, PERIOD

_VERDICTS = ["harmed", "harmful", "uncertain", "useful"]  # in the order of page/data.js
_GAIN = ["gain", "gain_low", "gain_high"]
_BENEFIT = ["net_benefit", "net_benefit_low", "net_benefit_high", "treat_all"]
_MOST_NAMES = 1000  # of joined strata


def groupings_data(
    result: Result, disclosure: Disclosure, overall: Json, room: float
) -> list[Json]:
    """Only the strata that may be shown are analysed. `overall` comes from `overall_data`."""
    study, thresholds = result.study, result.context.thresholds
    decimals, pooled = overall["places"] + 2, (result.options.pool,)

    def is_dated(tally: Tally) -> bool:
        return bool(study.period) and PERIOD in tally.columns

    def need(tally: Tally) -> Need:
        columns = 3 if is_dated(tally) else 10 if tally.columns == pooled else 7
        return Need(len(tally.keys) * len(study.scores), columns, not is_dated(tally))

    needs = list(map(need, disclosure.tallies))
    allocations = allocate(needs, room, thresholds, overall["start"], overall["reach"])
    parts = []
    for tally, allocation in zip(disclosure.tallies, allocations, strict=True):
        kept, dated = thresholds[allocation.thresholds].tolist(), is_dated(tally)
        part = _names(tally, disclosure.joined.get(tally.columns, []), dated)
        part["at"] = allocation.thresholds.tolist()
        part |= _summary(result.grid(summary, tally, kept[:1]), decimals)
        curves = result.grid(estimates, tally, kept)
        curves["verdict"][credible_harm(result, tally, kept)] = "harmed"
        for (grouping, model), strata in disclosure.withheld.items():
            if grouping == tally.columns:
                curves["reason"][strata, model] = "too few scored patients to show"
        part |= _curves(curves, dated, decimals)
        if allocation.calibration:
            part["calibration"] = _calibration(result.grid(calibration, tally), decimals - 1)
        if tally.columns == pooled:
            sites = [None if at == part["small"] else key[0] for at, key in enumerate(tally.keys)]
            part["shrunken"] = _shrunken(result, sites, kept, curves["rows"].ravel() > 0, decimals)
        parts.append(part)
    return parts


def _names(tally: Tally, joined: list[Key], dated: bool) -> Json:
    small = (SMALL,) * len(tally.columns)
    names: Json = {
        "columns": tally.columns,
        "dated": dated,
        "keys": tally.keys,
        "small": tally.keys.index(small) if joined and small in tally.keys else None,
        "joined": len(joined),
        "joinedKeys": [] if dated else joined[:_MOST_NAMES],
    }
    if dated and tally.columns == (PERIOD,):
        periods = {period for (period,) in (*tally.keys, *joined)}
        names["periods"] = sorted(periods - {SMALL, MISSING})
    return names


def _summary(grid: Grid, decimals: int) -> Json:
    return {
        "rows": numbers(grid["rows_used"], 0),
        "leftOut": numbers(grid["rows_excluded"], 0),
        "prevalence": numbers(grid["prevalence"], decimals - 1),
        "auroc": numbers(np.where(grid["rows_used"] > 0, grid["auroc"], np.nan), 2),
        "observedExpected": numbers(grid["observed_expected"], 2),
    }


def _curves(grid: Grid, dated: bool, decimals: int) -> Json:
    verdict = pd.Index(_VERDICTS).get_indexer(grid["verdict"].ravel())
    # The reason is told only in place of a verdict.
    why = np.where(verdict < 0, grid["reason"].ravel(), np.array(None))
    doubts = {UNSCORED: "were not scored", LEFT_EARLY: "left early", ONLY_EVENTS: "have no label"}
    for doubt, rows in doubts.items():
        why[grid["reason"].ravel() == doubt] = f"uncertain: it depends on those who {rows}"
    reason, reasons = pd.factorize(why)
    return {
        "verdict": numbers(verdict, 0),
        "reason": numbers(reason, 0),
        "reasons": list(reasons),
        **{name: numbers(grid[name], decimals) for name in _GAIN + _BENEFIT * (not dated)},
    }


def _shrunken(
    result: Result, sites: list[str | None], thresholds: list[float], shown: Bools, decimals: int
) -> Json:
    """Return the sites' shrunken estimates. None stands for the merged small strata: null."""
    table = result.pool().sites.set_index([result.options.pool, "model", "threshold"])
    rows = table.reindex(list(product(sites, result.study.model_names, thresholds)))
    return {
        name: numbers(np.where(shown, rows[name].to_numpy(float), np.nan), decimals)
        for name in _GAIN
    }


def _calibration(grid: Grid, decimals: int) -> Json:
    """By (stratum, model, bin), with the proportion of each outcome that falls in the bin."""
    edges = np.stack([grid["risk_from"][0], grid["risk_to"][0]], axis=-1)
    bins = [of_model[~np.isnan(of_model[:, 0])].tolist() for of_model in edges]
    width = max(map(len, bins))
    n, events = (np.where(grid["rows"] > 0, grid[name], 0)[..., :width] for name in ("n", "events"))
    risks = ("predicted", "observed", "observed_low", "observed_high")
    return {
        "width": width,
        "bins": bins,
        **{name: numbers(grid[name][..., :width], decimals) for name in risks},
        **{
            name: numbers(ratio(weight, weight.sum(axis=-1, keepdims=True)), 3)
            for name, weight in {"events": events, "others": n - events}.items()
        },
    }
