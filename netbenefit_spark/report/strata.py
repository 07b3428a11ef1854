"""What the page shows of each grouping. Arrays run by stratum, then model, then threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.disclosure import SMALL
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.arrays import Array, Floats, Ints, ratio
from netbenefit_spark.counting.tally import Key, Tally
from netbenefit_spark.report.budget import Need, Share, shares
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.study.names import MISSING, PERIOD, label_of
from netbenefit_spark.study.study import Grouping

_VERDICTS = ["harmful", "uncertain", "useful"]  # in the order of page/data.js
_GAIN = ["gain", "gain_low", "gain_high"]
_BENEFIT = ["net_benefit", "net_benefit_low", "net_benefit_high"]
_MOST_NAMES = 1000  # of joined strata


@dataclass(frozen=True)
class _Grouping:
    analysis: Analysis
    tally: Tally
    first: int  # among the strata of all groupings
    shrunken: pd.DataFrame | None

    @property
    def dated(self) -> bool:
        return bool(self.analysis.study.period) and PERIOD in self.tally.columns

    @property
    def models(self) -> int:
        return len(self.analysis.study.models)

    @property
    def need(self) -> Need:
        columns = 3 if self.dated else 6 if self.shrunken is None else 9
        return Need(len(self.tally.keys) * self.models, columns, not self.dated)

    def part(self, table: pd.DataFrame, column: str, series: int) -> Array:
        """By (stratum, series, threshold)."""
        strata = sum(len(tally.keys) for tally in self.analysis.tallies)
        values = np.asarray(table[column].to_numpy().reshape(strata, series, -1))
        return values[self.first : self.first + len(self.tally.keys)]

    def locate(self, rows: pd.DataFrame) -> tuple[Ints, Ints]:
        """Each row's stratum and model. The stratum is -1 if it is not shown."""
        number = {key: i for i, key in enumerate(self.tally.keys)}
        labels = [rows[column].tolist() for column in self.tally.columns]
        keys = zip(*labels, strict=True) if labels else [()] * len(rows)
        models = pd.Index(self.analysis.study.model_names).get_indexer(rows["model"])
        return np.array([number.get(key, -1) for key in keys], np.int64), models


def groupings_data(
    analysis: Analysis,
    pooling: Pooling | None,
    joined: Mapping[Grouping, list[Key]],
    overall: Json,
    room: float,
) -> list[Json]:
    groupings, first = [], 0
    for tally in analysis.tallies:
        pooled = pooling and pooling.sites["by"].iloc[0] == label_of(tally.columns)
        sites = pooling.sites if pooling and pooled else None
        groupings.append(_Grouping(analysis, tally, first, sites))
        first += len(tally.keys)
    grid, decimals = np.array(overall["thresholds"]), overall["places"] + 2
    given = shares([g.need for g in groupings], room, grid, overall["start"], overall["reach"])
    return [
        _names(grouping, joined.get(grouping.tally.columns, []))
        | _summary(grouping, decimals)
        | _curves(grouping, share, decimals)
        | {
            "shrunken": _shrunken(grouping, grid[share.thresholds], decimals),
            "calibration": _calibration(grouping, decimals - 1) if share.calibration else None,
        }
        for grouping, share in zip(groupings, given, strict=True)
    ]


def _names(grouping: _Grouping, joined: list[Key]) -> Json:
    tally = grouping.tally
    small = (SMALL,) * len(tally.columns)
    periods = {key[-1] for key in (*tally.keys, *joined)} if tally.columns == (PERIOD,) else set()
    return {
        "columns": tally.columns,
        "dated": grouping.dated,
        "keys": tally.keys,
        "small": tally.keys.index(small) if joined and small in tally.keys else None,
        "joined": len(joined),
        "joinedKeys": [] if grouping.dated else joined[:_MOST_NAMES],
        "periods": sorted(periods - {SMALL, MISSING}) if grouping.dated else [],
    }


def _summary(grouping: _Grouping, decimals: int) -> Json:
    def column(name: str) -> Array:
        return grouping.part(grouping.analysis.summary, name, grouping.models)

    return {
        "rows": numbers(column("rows_used")[:, 0], 0),
        "leftOut": numbers(column("rows_excluded")[:, 0], 0),
        "prevalence": numbers(column("prevalence")[:, 0], decimals - 1),
        "auroc": numbers(column("auroc"), 2),
        "observedExpected": numbers(column("observed_expected"), 2),
    }


def _curves(grouping: _Grouping, share: Share, decimals: int) -> Json:
    models = grouping.models

    def column(name: str, series: slice = slice(models)) -> Array:
        values = grouping.part(grouping.analysis.curves, name, models + 2)
        return values[:, series, share.thresholds]

    verdict = pd.Index(_VERDICTS).get_indexer(column("verdict").ravel())
    # The reason is told only in place of a verdict.
    reason, reasons = pd.factorize(np.where(verdict < 0, column("reason").ravel(), None))
    figures = {name: column(name) for name in (_GAIN if grouping.dated else _GAIN + _BENEFIT)}
    if not grouping.dated:
        figures["treat_all"] = column("net_benefit", slice(models, models + 1))
    return {
        "at": share.thresholds.tolist(),
        "verdict": numbers(verdict, 0),
        "reason": numbers(reason, 0),
        "reasons": list(reasons),
        **{name: numbers(values, decimals) for name, values in figures.items()},
    }


def _shrunken(grouping: _Grouping, thresholds: Floats, decimals: int) -> Json | None:
    """Of the sites that are shown. A joined site has no place in these arrays."""
    if (sites := grouping.shrunken) is None:
        return None
    stratum, model = grouping.locate(sites)
    threshold = pd.Index(thresholds).get_indexer(sites["threshold"])
    kept = (stratum >= 0) & (threshold >= 0) & (sites[grouping.tally.columns[0]] != SMALL).values
    values = np.full((len(grouping.tally.keys), grouping.models, len(thresholds), 3), np.nan)
    values[stratum[kept], model[kept], threshold[kept]] = sites[_GAIN].to_numpy(float)[kept]
    return {name: numbers(values[..., i], decimals) for i, name in enumerate(_GAIN)}


def _calibration(grouping: _Grouping, decimals: int) -> Json:
    """By (stratum, model, bin), with the share of each outcome that falls in the bin."""
    table = grouping.analysis.calibration
    every = table[table["by"] == label_of(())]
    bins = [every[every["model"] == name] for name in grouping.analysis.study.model_names]
    rows = table[table["by"] == label_of(grouping.tally.columns)]
    stratum, model = grouping.locate(rows)
    place = np.zeros(len(rows), np.int64)
    for m, own in enumerate(bins):
        place[model == m] = np.searchsorted(own["risk_from"], rows["risk_from"][model == m])
    shape = len(grouping.tally.keys), grouping.models, max(map(len, bins))

    def dense(column: str, empty: float = np.nan) -> Floats:
        values = np.full(shape, empty, float)
        values[stratum, model, place] = rows[column].to_numpy(float)
        return values

    events = dense("events", 0)
    outcomes = {"events": events, "others": dense("n", 0) - events}
    risks = ("predicted", "observed", "observed_low", "observed_high")
    return {
        "width": shape[2],
        "bins": [own[["risk_from", "risk_to"]].to_numpy().tolist() for own in bins],
        **{name: numbers(dense(name), decimals) for name in risks},
        **{
            name: numbers(ratio(weight, weight.sum(axis=-1, keepdims=True)), 2)
            for name, weight in outcomes.items()
        },
    }
