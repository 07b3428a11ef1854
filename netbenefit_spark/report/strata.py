"""What the page shows of each grouping. Arrays run by stratum, then model, then threshold."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.disclosure import SMALL
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.arrays import Array, Floats, ratio
from netbenefit_spark.report.budget import Need, allocate
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.shown import Shown
from netbenefit_spark.study.names import MISSING, PERIOD, label_of
from netbenefit_spark.study.study import Study

_VERDICTS = ["harmful", "uncertain", "useful"]  # in the order of page/data.js
_GAIN = ["gain", "gain_low", "gain_high"]
_BENEFIT = ["net_benefit", "net_benefit_low", "net_benefit_high"]
_AUROC_ERROR = 0.02
_MOST_NAMES = 1000  # of joined strata


def groupings_data(
    study: Study, groupings: list[Shown], pooling: Pooling | None, overall: Json, room: float
) -> list[Json]:
    """`groupings` begin with all patients. `overall` is what overall_data made of them."""
    models, grid = study.model_names, np.array(overall["thresholds"])
    decimals = overall["places"] + 2
    pooled = pooling and pooling.sites["by"].iloc[0]

    def is_dated(shown: Shown) -> bool:
        return bool(study.period) and PERIOD in shown.columns

    def need(shown: Shown) -> Need:
        columns = 3 if is_dated(shown) else 9 if label_of(shown.columns) == pooled else 6
        return Need(len(shown.keys) * len(models), columns, not is_dated(shown))

    given = allocate(list(map(need, groupings)), room, grid, overall["start"], overall["reach"])
    every = groupings[0].calibration()
    bins = {m: every.loc[every["model"] == m, ["risk_from", "risk_to"]].to_numpy() for m in models}
    parts = []
    for shown, allocation in zip(groupings, given, strict=True):
        at, dated = allocation.thresholds.tolist(), is_dated(shown)
        part = _names(shown, dated) | _summary(shown, len(models), decimals)
        part |= _curves(shown, len(models), at, dated, decimals)
        if allocation.calibration:
            part["calibration"] = _calibration(shown, bins, decimals - 1)
        if pooling and label_of(shown.columns) == pooled:
            part["shrunken"] = _shrunken(shown, pooling.sites, models, grid[at], decimals)
        parts.append(part)
    return parts


def _names(shown: Shown, dated: bool) -> Json:
    names = {
        "columns": shown.columns,
        "dated": dated,
        "keys": shown.keys,
        "small": shown.small,
        "joined": len(shown.joined),
        "joinedKeys": [] if dated else shown.joined[:_MOST_NAMES],
    }
    if dated and shown.columns == (PERIOD,):
        periods = {period for (period,) in (*shown.keys, *shown.joined)}
        names["periods"] = sorted(periods - {SMALL, MISSING})
    return names


def _summary(shown: Shown, models: int, decimals: int) -> Json:
    def column(name: str, series: int = 1) -> Array:
        return shown.values("summary", name, range(series), [0])

    # The page has no room for the bound, so it shows only an AUROC that is nearly exact.
    auroc = np.where(column("auroc_bound", models) <= _AUROC_ERROR, column("auroc", models), np.nan)
    return {
        "rows": numbers(column("rows_used"), 0),
        "leftOut": numbers(column("rows_excluded"), 0),
        "prevalence": numbers(column("prevalence"), decimals - 1),
        "auroc": numbers(auroc, 2),
        "observedExpected": numbers(column("observed_expected", models), 2),
    }


def _curves(shown: Shown, models: int, at: list[int], dated: bool, decimals: int) -> Json:
    def column(name: str, series: Sequence[int] = range(models)) -> Array:
        return shown.values("curves", name, series, at).ravel()

    verdict = pd.Index(_VERDICTS).get_indexer(column("verdict"))
    # The reason is told only in place of a verdict.
    told = column("reason")
    told[verdict >= 0] = None
    reason, reasons = pd.factorize(told)
    figures = {name: column(name) for name in (_GAIN if dated else _GAIN + _BENEFIT)}
    if not dated:
        figures["treat_all"] = column("net_benefit", [models])
    return {
        "at": at,
        "verdict": numbers(verdict, 0),
        "reason": numbers(reason, 0),
        "reasons": list(reasons),
        **{name: numbers(values, decimals) for name, values in figures.items()},
    }


def _shrunken(
    shown: Shown, sites: pd.DataFrame, models: list[str], thresholds: Floats, decimals: int
) -> Json:
    rows = shown.sites(sites[sites["threshold"].isin(thresholds)])
    model = pd.Index(models).get_indexer(rows["model"])
    threshold = pd.Index(thresholds).get_indexer(rows["threshold"])
    values = np.full((len(shown.keys), len(models), len(thresholds), len(_GAIN)), np.nan)
    values[rows.index, model, threshold] = rows[_GAIN].to_numpy(float)
    return {name: numbers(values[..., i], decimals) for i, name in enumerate(_GAIN)}


def _calibration(shown: Shown, bins: dict[str, Floats], decimals: int) -> Json:
    """By (stratum, model, bin), with the share of each outcome that falls in the bin."""
    rows = shown.calibration()
    model = pd.Index(list(bins)).get_indexer(rows["model"])
    place = np.zeros(len(rows), np.int64)
    for m, edges in enumerate(bins.values()):
        place[model == m] = np.searchsorted(edges[:, 0], rows["risk_from"].to_numpy()[model == m])
    shape = len(shown.keys), len(bins), max(map(len, bins.values()))

    def dense(column: str, empty: float = np.nan) -> Floats:
        values = np.full(shape, empty, float)
        values[rows.index, model, place] = rows[column].to_numpy(float)
        return values

    events = dense("events", 0)
    outcomes = {"events": events, "others": dense("n", 0) - events}
    risks = ("predicted", "observed", "observed_low", "observed_high")
    return {
        "width": shape[2],
        "bins": [edges.tolist() for edges in bins.values()],
        **{name: numbers(dense(name), decimals) for name in risks},
        **{
            name: numbers(ratio(weight, weight.sum(axis=-1, keepdims=True)), 3)
            for name, weight in outcomes.items()
        },
    }
