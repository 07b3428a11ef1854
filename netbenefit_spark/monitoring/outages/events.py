"""Changes in the event rate, and those among them that show that labels are missing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.outages.records import (
    FALSE_EVENT_RATES,
    FALSE_OUTAGES,
    outage_of,
    with_its_edges,
)
from netbenefit_spark.monitoring.outages.standing import events_that_never_match
from netbenefit_spark.monitoring.series.changes import Change, Tester, backwards
from netbenefit_spark.monitoring.series.watched import MOST_SEASON, Series, Watched
from netbenefit_spark.study.outages import Outage

_COLLAPSE = 0.2  # of the usual events. No season or outbreak's end goes so low
_MOST_WITH_UNMATCHED = 0.5  # the same, where labels that match nothing account for the rest
_NEARLY_ALL = 0.9
_DAYS_BEFORE = 28
_NO_CHANCE = 12  # patients who should have had the event, on days when none had


@dataclass(frozen=True)
class LostEvents:
    """Finds the rows that were taken for non-events only because their labels are missing."""

    totals: Totals
    watched: Watched
    maturity: int | None  # None for a finished study

    def outages(self, unmatched: float) -> list[Outage]:
        """`unmatched` is the number of events in the labels' table that match no prediction."""
        daily, study = self.totals.daily, self.totals.counts.study
        series = self.watched.events("lost events", bool(study.time))
        changes = Tester(daily).changes(series, FALSE_OUTAGES)
        changes += backwards(daily, series, FALSE_OUTAGES, changes)
        lost = [change for change in changes if self._shows_lost_labels(series, change, unmatched)]
        gaps = [outage_of(daily, change, "labels_missing", "events") for change in lost]
        reach, maturity = study.days_within, self.maturity or 0
        return [
            *(
                with_its_edges(gap, daily, series, c, reach, maturity)
                for gap, c in zip(gaps, lost, strict=True)
            ),
            *events_that_never_match(
                self.totals, series, lost, unmatched, self.maturity is not None
            ),
        ]

    def _shows_lost_labels(self, series: Series, change: Change, unmatched: float) -> bool:
        daily, nightly = self.totals.daily, self.maturity is not None
        if _is_foreseen(daily, change, self.totals.risks):
            return False
        labelled, assumed = (
            np.nansum(daily.of_strata(name)[change.stratum, change.days])
            for name in ("labelled", "unmatched")
        )
        # A table that says "no event" is believed, unless a nightly job's events stop altogether.
        is_assumed = assumed >= _NEARLY_ALL * (labelled - change.seen)
        if _stops_altogether(series, change):
            return bool(nightly or is_assumed)
        predicted = self.totals.predicted[:, change.stratum, change.days].sum(axis=1)
        if not (nightly and is_assumed) or change.seen >= predicted.min(initial=np.inf) / 2:
            return False  # with the events that a model predicts, the days before were an outbreak
        are_unmatched = unmatched >= (change.expected - change.seen) / 2
        return change.ratio <= (_MOST_WITH_UNMATCHED if are_unmatched else _COLLAPSE)


def _stops_altogether(series: Series, change: Change) -> bool:
    """Whether a change has no events, or holds a stretch with none that its own rate rules out."""
    events, rows = (days[change.stratum, change.days] for days in (series.counts, series.exposures))
    longest = np.bincount((events > 0).cumsum(), rows * (events == 0)).max()
    lacking = change.seen * longest / rows.sum() / series.design_effects[change.stratum]
    return bool(not change.seen or lacking >= _NO_CHANCE)


def event_rates(
    watched: Watched,
    tester: Tester,
    risks: Sequence[int],
    is_censored: bool,
    faults: Sequence[Change],
) -> list[Change]:
    """`risks` has the positions of the models whose scores may explain a change."""

    def found(apart: Sequence[int]) -> list[Change]:
        series = watched.events("events", is_censored, apart)
        return tester.changes(series, FALSE_EVENT_RATES, faults)

    changes = found(())
    # Taken for a season, one large site's lost events would make the other sites seem to gain some.
    beyond = (c.stratum for c in changes if not MOST_SEASON**-2 < c.ratio < MOST_SEASON**2)
    if apart := sorted({*beyond} - {0}):
        changes = found(apart)
    return [change for change in changes if not _is_foreseen(watched.daily, change, risks)]


def event_rate_outages(daily: Daily, changes: Sequence[Change]) -> Iterator[Outage]:
    for change in changes:
        if not change.is_accepted:
            yield outage_of(
                daily, change, "event_rate" if change.seen else "labels_missing", "events"
            )


def _is_foreseen(daily: Daily, change: Change, risks: Sequence[int]) -> bool:
    """Whether a model's scores moved at least half as far, as they do when other patients come."""

    def mean_scores(days: slice) -> Floats:
        total, scored = (
            daily[name][change.stratum, risks, days] for name in ("score_sum", "scored")
        )
        return ratio(np.nansum(total, axis=1), np.nansum(scored, axis=1))

    before = slice(max(change.start - _DAYS_BEFORE, 0), change.start)
    with np.errstate(divide="ignore"):
        moves = np.log(ratio(mean_scores(change.days), mean_scores(before)))
    size = np.log((change.seen + 0.5) / change.expected)
    return bool((moves * np.sign(size) >= abs(size) / 2).any())
