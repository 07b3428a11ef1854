"""Counting the labels that match no prediction, and finding events that were lost that way."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.matches import UNKNOWN_MATCHES, Matches
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.outages.finding import in_the_window, lost_events
from netbenefit_spark.monitoring.outages.unmatched import are_predicted
from netbenefit_spark.pipeline.jobs import Jobs
from netbenefit_spark.plan.label_sources import JoinedLabels
from netbenefit_spark.plan.plan import Plan
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.inputs import Dates
from netbenefit_spark.study.outages import LabelCount, Measure, Outage
from netbenefit_spark.tables.join.matching import Matching
from netbenefit_spark.tables.source import splits_of

# The fewest lost events that are an outage: as a number, and as a share of those that match.
_MISFILED, _MISSPELT = (20, 0.1), (5, 0.01)


class LabelChecker:
    def __init__(
        self,
        plan: Plan,
        dates: Dates,
        jobs: Jobs,
        optional: Callable[[str], AbstractContextManager[None]],
        totals: Totals | None,
    ) -> None:
        """`optional` guards a check that may fail, given the words for its having failed.

        `totals` are those of the counts to be checked, if they have been worked out already.
        """
        self._plan, self._dates, self._jobs, self._optional = plan, dates, jobs, optional
        self.counted: LabelCount | None = None
        self._met, self._totals = Matches(), totals
        self._unmatched_by_key: int | None = None

    def outages(self, counts: Counts) -> list[Outage]:
        """Count the labels, and return the outages of events."""
        labels, days = self._plan.labels, self._plan.label_days
        if not (isinstance(labels, JoinedLabels) and days):
            return self.missing_events(counts)
        with self._optional("The labels that match no prediction were not counted"):
            self.counted = self._label_count(counts, labels, days)
            if misfiled := self._misfiled(counts, labels):
                return misfiled
        found = self.missing_events(counts)
        if labels.assumes_non_events:
            with self._optional("The labels' keys were not checked for misspellings"):
                explained = sum((outage.expected or 0) - outage.seen for outage in found)
                found = self._misspelt(counts, labels, explained) or found
                found = found or self._predicted(counts, labels)
        return found

    def missing_events(self, counts: Counts) -> list[Outage]:
        """An event may be unmatched only for coming long after its key's predictions.

        That is no sign of an outage. So where such events decide, keys alone are matched.
        """
        labels, counted = self._plan.labels, self.counted
        found = self._gaps_in_events(counts, counted.unmatched_events if counted else 0)
        if not (found and counted and isinstance(labels, JoinedLabels)):
            return found
        rules = labels.by_key_alone(counted.days)
        if rules is None or found == self._gaps_in_events(counts, 0):
            return found
        if self._unmatched_by_key is None:
            self._unmatched_by_key = 0
            with self._optional("The events whose key has no prediction were not counted"):
                self._unmatched_by_key = self._unmatched(labels, counted.days, rules)
        return self._gaps_in_events(counts, self._unmatched_by_key)

    def _label_count(self, counts: Counts, labels: JoinedLabels, days: Window) -> LabelCount | None:
        search, met = self._plan.label_search, Matches()
        if labels.are_all_met(self._dates.days):
            read = labels.of_days(labels.countable_days(self._dates.days))
            met = counts.matches.only({split.path for split in splits_of(read)})
        elif not search:  # a slow search is worthwhile only if it could explain missing events
            if not self._gaps_in_events(counts, math.inf):
                return None
            met = UNKNOWN_MATCHES
        if search and met.complete:
            met = Matches.sum([met, self._jobs.total(search).matches])
        self._met = met if met.complete else self._searched(labels, days)
        return self._met.on_days(days)

    def _searched(
        self, labels: JoinedLabels, days: Window, rules: Matching | None = None
    ) -> Matches:
        matches: Matches = self._jobs.total(labels.search(days, rules)).matches
        return matches

    def _unmatched(self, labels: JoinedLabels, days: Window, rules: Matching) -> int:
        return self._searched(labels, days, rules).on_days(days).unmatched_events

    def _gaps_in_events(self, counts: Counts, unmatched_events: float) -> list[Outage]:
        if not self._plan.window.recipe.daily_totals:
            return []
        lost = lost_events(self._totals_of(counts), self._dates.as_of, self._dates.maturity)
        return in_the_window(lost.outages(unmatched_events), self._dates.days)

    def _totals_of(self, counts: Counts) -> Totals:
        if self._totals is None or self._totals.counts is not counts:
            self._totals = Totals(counts, counts.daily[0])
        return self._totals

    def _misfiled(self, counts: Counts, labels: JoinedLabels) -> list[Outage]:
        """Find events that --labels-partition hides from their predictions."""
        matching, counted = labels.table.matching, self.counted
        # Where --labels-on names the day too, a key is meant to have a label for each day.
        hides = labels.is_filed_by_day and matching.partition not in matching.keys
        if not (counted and hides and _is_notable(counted.unmatched_events, counted, _MISFILED)):
            return []
        anywhere = self._unmatched(labels, counted.days, replace(matching, partition=None))
        if not _is_notable(lost := counted.unmatched_events - anywhere, counted, _MISFILED):
            return []
        return [self._of_all_rows("matched events", counts, counted, lost)]

    def _misspelt(self, counts: Counts, labels: JoinedLabels, explained: float) -> list[Outage]:
        """Find events, beyond those `explained`, that were lost by how their keys are written."""
        days = labels.countable_days(self._dates.days)
        counted, odd = self._met.on_days(days), self._met.odd_events(days)
        if not _is_notable(odd - explained, counted, _MISSPELT):
            return []
        exact = self._searched(labels, days).on_days(days)
        loose = self._unmatched(labels, days, replace(labels.table.matching, loose=True))
        if _is_notable((lost := exact.unmatched_events - loose) - explained, exact, _MISSPELT):
            return [self._of_all_rows("misspelt keys", counts, exact, lost)]
        return []

    def _predicted(self, counts: Counts, labels: JoinedLabels) -> list[Outage]:
        """Find events that match nothing, and are as many as the scores say are missing."""
        if not (counted := self.counted):
            return []
        matched, lost = counted.events - counted.unmatched_events, counted.unmatched_events
        if not are_predicted(totals := self._totals_of(counts), matched, lost):
            return []
        if rules := labels.by_key_alone(counted.days):
            lost = self._unmatched(labels, counted.days, rules)
            if not are_predicted(totals, matched, lost):
                return []
        return [self._of_all_rows("unknown keys", counts, counted, lost)]

    def _of_all_rows(
        self, measure: Measure, counts: Counts, counted: LabelCount, lost: int
    ) -> Outage:
        """Any row might have lost its event, so all are left out."""
        matched = counted.events - counted.unmatched_events
        numbers = matched, matched + lost, counts.rows_read
        return Outage(
            "labels_missing",
            measure,
            None,
            counted.days,
            *numbers,
            left_out=self._dates.days,
            standing=True,
        )


def _is_notable(lost: float, counted: LabelCount, limits: tuple[int, float]) -> bool:
    fewest, share = limits
    return lost >= max(fewest, share * (counted.events - counted.unmatched_events))
