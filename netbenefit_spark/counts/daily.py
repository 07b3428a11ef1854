"""Rows, labels and scores by stratum and day, which the monitor reads.

They are a Tally with a slot for each day, so they add as counts do. A key has a value for each
stratum column and then the model, with ALL for those that it is not split by.
"""

from dataclasses import replace
from datetime import date
from enum import IntEnum

import numpy as np

from netbenefit_spark.arrays import Ints
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import Cells
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.study import Grouping, Study


class LabelState(IntEnum):
    other = 0  # the row is left out for another reason
    pending = 1
    non_event = 2
    unmatched = 3  # a non-event for lack of a label
    event = 4


class Outcome(IntEnum):
    """The statuses of the tables RISKS and MARKERS."""

    unknown = 0
    non_event = 1
    event = 2


ALL = ""
UNDATED = 0  # in place of a day's ordinal
# Rows by LabelState. Unless the table is in long format, their model is ALL.
LABELS = "labels"
FOLLOW_UP = "follow_up"  # with --time, a sum of LABELS: each row's share of the horizon
SCORES = "scores"  # their number, their sum and the sum of their squares
# Rows by a hash of the score. A fallback fills one bucket, and a double load makes every one even.
SPREAD, SPREAD_BITS = "spread", 5
RISKS, MARKERS = "risks", "markers"  # rows by Outcome, and by threshold or by step


def watched_groupings(study: Study) -> list[Grouping]:
    """Return all rows, each stratum column by itself, and the crossed groupings."""
    names = [name for name, _ in study.strata]
    crossed = (tuple(name for name in names if name in by) for by in study.asked_groupings)
    return list(dict.fromkeys([(), *((name,) for name in names), *crossed]))


def days_with_rows(daily: Tally) -> Ints:
    """Return their ordinals, rising."""
    return np.unique(daily.times[daily.tables[LABELS].along("slots")]).astype(np.int64)


def first_day(daily: Tally) -> date | None:
    return next((date.fromordinal(day) for day in days_with_rows(daily) if day != UNDATED), None)


def on_days(daily: Tally, window: Window) -> Tally:
    """Return the totals of the days in `window`, and of the rows with no date."""
    kept = np.array(
        [day == UNDATED or date.fromordinal(int(day)) in window for day in daily.times], bool
    )
    return daily.with_tables({n: t.where(kept[t.along("slots")]) for n, t in daily.tables.items()})


def at_thresholds(daily: Tally, thresholds: tuple[float, ...]) -> Tally:
    """Keep only some of the thresholds that were counted, which makes the totals far smaller."""
    cells, counted = daily.tables[RISKS], daily.binnings[RISKS]
    kept = Binning(thresholds, by_time=True)
    shape = cells.shape._replace(buckets=kept.buckets)
    moved = cells.moved(shape, np.arange(shape.strata), buckets=counted.buckets_in(kept))
    tables = {RISKS: Cells.summed(shape, [moved] if len(cells) else [])}
    return replace(daily.with_tables(tables), binnings=daily.binnings | {RISKS: kept})


def without_outcomes(daily: Tally) -> Tally:
    """Return the totals that the same rows would give with no labels: all are non-events."""

    def all_in(name: str, axis: str, place: int) -> Cells:
        shape, cells = daily.tables[name].shape, daily.tables[name].collapsed(axis)
        places = dict(zip(shape._fields, cells.coordinates(), strict=True)) | {axis: place}
        return Cells(shape, np.ravel_multi_index(tuple(places.values()), shape), cells.sums)

    return daily.with_tables(
        {LABELS: all_in(LABELS, "buckets", LabelState.non_event)}
        | {name: all_in(name, "statuses", Outcome.non_event) for name in (RISKS, MARKERS)}
    )
