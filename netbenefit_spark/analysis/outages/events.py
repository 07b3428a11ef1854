"""Events that are missing, so that their rows were taken for non-events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netbenefit_spark.analysis.outages.labels import labels_missing, with_whole_strata
from netbenefit_spark.analysis.outages.series import Series
from netbenefit_spark.analysis.outages.shortfalls import (
    DAYS_AROUND,
    NEARLY_NONE,
    Share,
    Shortfall,
    lowest_of,
)
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.counting.daily import LabelState
from netbenefit_spark.study.outages import Outage

_DAYS_AROUND_WHEN_FINISHED = 14  # a finished study may span quiet seasons
_OUTBREAK = 3  # times the other strata's rate
_NEARLY_ALL = 0.9
_FEW = 0.2  # of the expected events, where unmatched labels account for the rest
_FEWEST_OTHERS = 3  # strata with events, for one with none to be the odd one out
_OVERPREDICTION = 3  # allowed for, beyond a low rate, when only the scores say what to expect


@dataclass(frozen=True)
class EventRules:
    within: int  # days
    maturity: int | None  # None for a finished study
    unmatched_events: float  # in the labels' table, that match no prediction

    def outages(self, every: Sequence[Series]) -> list[Outage]:
        """Return the outages of the one column, or of all rows, that explains missing events best.

        A hospital's outage also thins every age band, so the rest must be judged again without it.
        """
        overall, *by_column = (list(self._outages_in(series)) for series in every)
        explaining = [
            found
            for series, found in zip(every[1:], by_column, strict=True)
            if found and all(_others_are_healthy(series, found, gap) for gap in overall)
        ]
        return min(explaining, key=_emptiest_then_largest, default=overall)

    @property
    def _nightly(self) -> bool:
        return self.maturity is not None

    def _outages_in(self, series: Series) -> Iterator[Outage]:
        own = replace(_events(series), unmatched=self.unmatched_events)
        whole: list[Shortfall] = []
        if series.overall:
            own, whole = self._beside_the_others(own, series.overall)
        elif self._nightly and own.risks and not own.seen.any():
            predicted = lowest_of([_predicted(own, risk).rows.sum(axis=1) for risk in own.risks])
            whole = [
                gap._replace(expected=float(predicted[0]))
                for gap in own.against_a_total(predicted / _OVERPREDICTION)
            ]
        around = DAYS_AROUND if self._nightly else _DAYS_AROUND_WHEN_FINISHED
        for gap in with_whole_strata(list(own.against_other_days(around, self._nightly)), whole):
            if self._is_an_outage(own, gap):
                yield labels_missing(own, gap, "events", self.within, self.maturity or 0)

    def _beside_the_others(self, own: Share, overall: Series) -> tuple[Share, list[Shortfall]]:
        """Return the events with what other strata tell of them, and the strata with too few."""
        everyone, rows = _events(overall), own.rows.sum(axis=1)
        by_rows = own.at_the_others_rate(everyone)
        own = replace(own, highest=np.fmin(_OUTBREAK * ratio(by_rows, rows), 1))
        if (ratio(own.seen.sum(axis=1), rows) >= _NEARLY_ALL).any():
            return own, []  # the column follows from the outcome, as a discharge status does
        guesses = [by_rows]
        for risk, overall_risk in zip(own.risks, everyone.risks, strict=True):
            guess = _predicted(own, risk).at_the_others_rate(_predicted(everyone, overall_risk))
            guesses.append(np.where(np.isnan(risk).all(axis=1), np.nan, guess))
        return own.with_prior(guesses), list(own.against_a_total(lowest_of(guesses), _FEW))

    def _is_an_outage(self, events: Share, gap: Shortfall) -> bool:
        rows = events.rows[gap.stratum]
        unmatched = events.series.labels[LabelState.unmatched, gap.stratum, gap.days].sum()
        lacks_labels = unmatched >= _NEARLY_ALL * (rows[gap.days].sum() - gap.seen)
        # A table that says "no event" is believed, unless a nightly job's events stop altogether.
        if not (lacks_labels or (self._nightly and not gap.seen)):
            return False
        if rows[gap.days].sum() < rows.sum() or not events.series.overall:
            return True
        # A subgroup may rightly never have the event, so that alone proves nothing.
        if lacks_labels and events.are_unmatched(gap.expected - gap.seen):
            return True
        others = np.count_nonzero(np.delete(events.seen.sum(axis=1), gap.stratum))
        return bool(
            self._nightly and others >= _FEWEST_OTHERS and gap.seen <= NEARLY_NONE * gap.expected
        )


def _events(series: Series) -> Share:
    risks = [ratio(total, scored) for scored, total, _ in series.scores.values()]
    events = series.labels[LabelState.event]
    return Share(series, events, series.known, series.rows_per_event, risks)


def _predicted(events: Share, risk: Floats) -> Share:
    """Return the events as a share of those that a model predicts."""
    return replace(events, rows=events.rows * np.nan_to_num(risk))


def _emptiest_then_largest(found: list[Outage]) -> tuple[float, float]:
    expected = sum(one.expected or 0 for one in found)
    share_seen = sum(one.seen for one in found) / expected
    return round(share_seen, 1), -expected


def _others_are_healthy(series: Series, found: list[Outage], gap: Outage) -> bool:
    """Whether, in a gap of all rows, the strata that are not `found` have their usual events."""
    named, days = [outage.where[series.column] for outage in found], series.inside([gap.days])
    others = np.ix_(~np.isin(series.values, named), days)
    seen, rows = series.labels[LabelState.event][others].sum(), series.known[others].sum()
    usual = (gap.expected or 0) / series.known[:, days].sum()
    return bool(seen > 0 and seen >= usual * rows / 2)
