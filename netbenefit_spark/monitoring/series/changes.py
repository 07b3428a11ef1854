"""The changes in a series, each laid at the door of one stratum.

A hospital's fault also shows in all rows and in every age band, and a fault of all rows shows in
every hospital. Each is named once, where it lies.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.monitoring.daily.table import Daily, Stratum
from netbenefit_spark.monitoring.series.sequential import (
    TESTS_A_YEAR,
    changes_in,
    evidence,
    wander_of,
)
from netbenefit_spark.monitoring.series.watched import Series

_NOTABLE = 0.05  # of a stratum's rows, or of a change's size


@dataclass(frozen=True)
class Change:
    stratum: int
    model: str | None
    start: int
    stop: int
    ended: bool
    seen: float
    expected: float
    is_accepted: bool = False

    @property
    def days(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def ratio(self) -> float:
        return self.seen / self.expected

    def days_shared_with(self, other: "Change") -> int:
        return max(min(self.stop, other.stop) - max(self.start, other.start), 0)


class Remembered(NamedTuple):
    """A change that an earlier night found, and that is open or was accepted."""

    measure: str
    stratum: Stratum
    model: str | None
    since: date
    restart: date | None = None  # if it was accepted: the first day of the new usual rate


def limit_for(series: int, false_alarm: float) -> float:
    """Return the evidence at which so many healthy series alarm in that share of years."""
    return math.log(max(series, 1) * TESTS_A_YEAR / false_alarm)


class Tester:
    def __init__(self, daily: Daily, remembered: Sequence[Remembered] = ()) -> None:
        self._daily, self._remembered = daily, remembered

    def changes(
        self, series: Series, false_alarm: float, faults: Sequence[Change] = ()
    ) -> list[Change]:
        """`faults` are changes in other series, which spoil this one where and while they last."""
        daily, exposures = self._daily, series.exposures.copy()
        tests = np.count_nonzero(exposures.any(axis=1)) * (len(daily.models) if series.model else 1)
        limit = limit_for(int(tests), false_alarm)
        faults = [
            fault for fault in faults if series.model is None or fault.model in (None, series.model)
        ]
        for fault in (fault for fault in faults if not fault.is_accepted):
            exposures[daily.inside(fault.stratum), fault.days] = 0
        known, restart = self._memory_of(series)

        def scan(strata: Bools) -> list[Change]:
            return self._scan(series._replace(exposures=exposures), strata, known, limit)

        # An accepted change goes on explaining what it does to the strata that it is a part of.
        accepted = [
            replace(change, is_accepted=True)
            for change in scan((restart > 0) & (restart[0] == 0))
            if change.start <= restart[change.stratum]
        ]
        exposures[np.arange(len(daily.days)) < restart[:, None]] = 0
        found, named = scan(np.ones(len(known), bool)), list[Change]()
        # A part's open change stays its own, also on the days when the whole has one.
        is_own = (known[:, None] >= 0) & (np.arange(len(daily.days)) >= known[:, None])
        older = [
            *accepted,
            *(change for change in found if 0 <= known[change.stratum] < change.stop),
        ]

        def is_the_rest_chance(change: Change) -> bool:
            """A site's long fault takes all rows part of the way to an alarm."""
            explained = max((part for _, part in self._shares_of(change, older)), default=0)
            expected = change.expected + explained * (change.seen - change.expected)
            effect, wander = series.design_effects[change.stratum], wander_of(series.design)
            return (
                explained > 0 and evidence(change.seen / effect, expected / effect, wander) < limit
            )

        for depth in np.unique(daily.depths).tolist():
            here = [
                change
                for change in found
                if daily.depths[change.stratum] == depth
                and (
                    0 <= known[change.stratum] < change.stop
                    or not (
                        self._lies_elsewhere(change, [*found, *accepted])
                        or self._follows_from(change, faults, 2 * series.design.longest)
                        or is_the_rest_chance(change)
                    )
                )
            ]
            parts = np.zeros(len(known), bool)
            for change in here:
                inside = daily.inside(change.stratum) & (daily.depths > depth)
                exposures[inside, change.days] *= is_own[inside, change.days]
                parts |= inside
            named += here
            found = [change for change in found if not parts[change.stratum]] + scan(parts)
        return named + accepted

    def _memory_of(self, series: Series) -> tuple[Ints, Ints]:
        """Return, by stratum, the first day of an open change or -1, and the first day to use."""
        daily = self._daily
        known, restart = np.full(len(daily.strata), -1), np.zeros(len(daily.strata), np.int64)
        own = (
            r for r in self._remembered if (r.measure, r.model) == (series.measure, series.model)
        )
        for change in sorted(own, key=lambda change: change.restart is not None):
            if (at := daily.positions.get(change.stratum)) is None:
                continue
            if change.restart:
                since = change.since.toordinal() - daily.days[0]
                # A part that broke before the whole did has a breach of its own.
                parts = daily.inside(at) & ~((known >= 0) & (known < since))
                restart[parts] = restart[parts].clip(change.restart.toordinal() - daily.days[0])
            else:
                known[at] = max(change.since.toordinal() - daily.days[0], 0)
        return known, restart

    def _scan(self, series: Series, strata: Bools, known: Ints, limit: float) -> list[Change]:
        at = np.flatnonzero(strata & series.exposures.any(axis=1))
        if not len(at):
            return []
        exposures, design = series.exposures[at], series.design
        matters = np.where(at == 0, max(design.matters, series.matters_overall), design.matters)
        arrays = series.counts[at], exposures, series.design_effects[at], series.holidays[at]
        found, changes = changes_in(*arrays, known[at], matters, design, limit), []
        for row, start, stop, seen, expected in zip(
            *(values.tolist() for values in found), strict=True
        ):
            last = start + int(np.flatnonzero(exposures[row, start:stop])[-1])
            ended = stop < len(self._daily.days)
            changes.append(
                Change(int(at[row]), series.model, start, last + 1, ended, seen, expected)
            )
        return changes

    def _lies_elsewhere(self, change: Change, found: Iterable[Change]) -> bool:
        """Whether sharper changes in the strata of one other grouping account for this one."""
        # Were the change spread evenly, their share of it would be their share of the rows.
        return any(
            explained > (1 + _NOTABLE) * share and explained >= min((1 + share) / 2, 1 - _NOTABLE)
            for share, explained in self._shares_of(change, found)
        )

    def _shares_of(self, change: Change, found: Iterable[Change]) -> Iterable[Floats]:
        """Return, by grouping, the others' shares of this change's expected count and size."""
        daily, size = self._daily, change.seen - change.expected
        shares = daily.sharing_rows(change.stratum)
        sums: dict[int, Floats] = {}
        for other in found:
            is_a_whole = (
                daily.inside(other.stratum)[change.stratum] if shares[other.stratum] else True
            )
            if not is_a_whole and (days := other.days_shared_with(change)):
                part = (
                    np.array([other.expected, other.seen - other.expected])
                    * days
                    / (other.stop - other.start)
                )
                grouping = int(daily.groupings[other.stratum])
                sums[grouping] = sums.get(grouping, 0) + part / (change.expected, size)
        return sums.values()

    def _follows_from(self, change: Change, faults: Iterable[Change], reach: int) -> bool:
        """Whether a fault in some of a stratum's rows has lately changed its mix of patients."""
        daily = self._daily
        shares = daily.sharing_rows(change.stratum)
        near = {
            fault.stratum
            for fault in faults
            if shares[fault.stratum]
            and not daily.inside(fault.stratum)[change.stratum]
            and change.start - reach <= fault.start < change.stop
            and fault.days_shared_with(change) >= min(change.stop - change.start, reach) / 2
        }
        return bool(daily.sizes[list(near)].sum() >= _NOTABLE * daily.sizes[change.stratum])


def backwards(
    daily: Daily, series: Series, false_alarm: float, known: Sequence[Change]
) -> list[Change]:
    """Return the changes that only later days show, as when a gap is leaving the window."""
    turned = series._replace(
        **{name: getattr(series, name)[:, ::-1] for name in ("counts", "exposures", "holidays")}
    )
    days = len(daily.days)

    def turn(change: Change) -> Change:
        return replace(change, start=days - change.stop, stop=days - change.start)

    found = Tester(daily).changes(turned, false_alarm, list(map(turn, known)))
    return [replace(turn(change), ended=True) for change in found if not change.ended]
