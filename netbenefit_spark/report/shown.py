"""The figures of the strata that a report may show, and of no others.

A stratum's figures depend on its own counts alone. So one that stays as it is keeps those of the
full analysis, and only the joined strata are analysed, from their summed counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.disclosure import SMALL, Disclosure
from netbenefit_spark.arrays import Array, Ints
from netbenefit_spark.counting.tally import Key, Tally
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.study import Grouping


@dataclass(frozen=True)
class _Source:
    analysis: Analysis
    strata: Ints  # numbered through all the groupings of that analysis
    places: dict[Key, int]  # among the shown strata


@dataclass(frozen=True)
class Shown:
    """One grouping."""

    columns: Grouping
    keys: list[Key]
    joined: list[Key]
    sources: list[_Source]  # of the strata that stay, then of the joined one if there is one

    @property
    def small(self) -> int | None:
        return self.sources[1].places[_small(self.columns)] if self.sources[1:] else None

    def values(self, table: str, column: str, series: Sequence[int], at: Sequence[int]) -> Array:
        """A column of `curves` or `summary`, by (stratum, series, threshold)."""
        parts = []
        for source in self.sources:
            analysis = source.analysis
            strata = sum(len(tally.keys) for tally in analysis.tallies)
            every = len(analysis.study.models) + 2 * (table == "curves")
            values = getattr(analysis, table)[column].to_numpy().reshape(strata, every, -1)
            parts.append(values[np.ix_(source.strata, np.array(series), np.array(at))])
        places = [place for source in self.sources for place in source.places.values()]
        return np.asarray(np.concatenate(parts)[np.argsort(places)])

    def calibration(self) -> pd.DataFrame:
        return pd.concat([self._placed(s.analysis.calibration, s) for s in self.sources])

    def sites(self, shrunken: pd.DataFrame) -> pd.DataFrame:
        """The pooled estimates of the sites that stay."""
        return self._placed(shrunken, self.sources[0])

    def _placed(self, table: pd.DataFrame, source: _Source) -> pd.DataFrame:
        """The rows that are shown, indexed by their stratum's place."""
        rows = table[table["by"] == label_of(self.columns)]
        labels = [rows[column].tolist() for column in self.columns]
        keys = zip(*labels, strict=True) if labels else [()] * len(rows)
        places = np.array([source.places.get(key, -1) for key in keys], np.int64)
        return rows.set_index(places)[places >= 0]


def shown_groupings(analysis: Analysis, disclosure: Disclosure) -> list[Shown]:
    alone = [
        _only(tally, small)
        for tally in disclosure.tallies
        if disclosure.joined.get(tally.columns) and (small := _small(tally.columns)) in tally.keys
    ]
    of_joined = Analysis(analysis.counts, analysis.options, [analysis.tallies[0], *alone])
    groupings = []
    for tally in disclosure.tallies:
        places = {key: place for place, key in enumerate(tally.keys)}
        sources = []
        if any(other.columns == tally.columns for other in alone):
            small = _small(tally.columns)
            sources.append(_source(of_joined, tally.columns, {small: places.pop(small)}))
        sources.insert(0, _source(analysis, tally.columns, places))
        joined = disclosure.joined.get(tally.columns, [])
        groupings.append(Shown(tally.columns, tally.keys, joined, sources))
    return groupings


def _small(columns: Grouping) -> Key:
    return (SMALL,) * len(columns)


def _only(tally: Tally, wanted: Key) -> Tally:
    return tally.relabelled(tally.columns, [key if key == wanted else None for key in tally.keys])


def _source(analysis: Analysis, columns: Grouping, places: dict[Key, int]) -> _Source:
    every = ((tally.columns, key) for tally in analysis.tallies for key in tally.keys)
    number = {stratum: i for i, stratum in enumerate(every)}
    return _Source(analysis, np.array([number[columns, key] for key in places], np.int64), places)
