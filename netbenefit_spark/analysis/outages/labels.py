"""Labels that are missing: they stay pending, or their rows were taken for non-events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from netbenefit_spark.analysis.outages.series import Series
from netbenefit_spark.analysis.outages.shortfalls import Share, Shortfall
from netbenefit_spark.arrays import Bools, Floats, ratio
from netbenefit_spark.counting.daily import LabelState
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Study

# Days on each side that a gap is compared with. A finished study may span quiet seasons.
REACH, _REACH_WHEN_FINISHED = 42, 14
_FEWEST_ELSEWHERE = 30  # patients, for the other strata's rate to be a guide
_HIGHEST = 3  # times the others' rate. A stratum's rate above that may be an outbreak's
_NEARLY_ALL = 0.9
_NEARLY_NONE = 0.05
_LOW_BY_CHANCE = 0.01


def pending_outages(series: Series, due: Bools, explained: Sequence[Outage]) -> Iterator[Outage]:
    """Yield the days, of those `due`, on which nearly all rows are still pending."""

    def share(one: Series) -> Share:
        judged = due & ~one.inside(outage.days for outage in explained)
        rows = one.known + one.labels[LabelState.pending]
        return Share(one, one.known * judged, rows * judged, one.rows_per_patient)

    own = share(series)
    found = list(own.against_other_days(REACH, partial=True))
    if series.overall:
        whole = own.against_other_strata(_at_the_others_rate(own, share(series.overall)))
        found = _with_whole_strata(found, list(whole))
    return (_outage(series, one, "labels") for one in found)


def event_outages(every: Sequence[Series], study: Study, maturity: int | None) -> list[Outage]:
    """Return the outages of the one column, or of all rows, that explains missing events best.

    A hospital's outage also thins every age band, so the rest must be judged again without it.
    `maturity` is None for a finished study.
    """
    overall, *by_column = (list(_event_outages(one, study, maturity)) for one in every)
    explaining = [
        found
        for series, found in zip(every[1:], by_column, strict=True)
        if found and all(_spares_the_others(series, found, gap) for gap in overall)
    ]

    def purest_then_largest(found: list[Outage]) -> tuple[float, float]:
        expected = sum(one.expected for one in found)
        return sum(one.seen for one in found) / expected // _NEARLY_NONE, -expected

    return min(explaining, key=purest_then_largest, default=overall)


def _spares_the_others(series: Series, found: list[Outage], gap: Outage) -> bool:
    """Whether, in a gap of all rows, the strata that are not `found` have their usual events."""
    named = {outage.where[series.column] for outage in found}
    others = np.ix_(~np.isin(series.values, list(named)), series.inside([gap.days]))
    seen, rows = series.labels[LabelState.event][others].sum(), series.known[others].sum()
    usual = gap.expected / series.known[:, series.inside([gap.days])].sum()
    return bool(seen > 0 and seen >= usual * rows / 2)


def _event_outages(series: Series, study: Study, maturity: int | None) -> Iterator[Outage]:
    own, nightly = _events(series), maturity is not None
    unmatched = series.labels[LabelState.unmatched]

    def is_for_lack_of_labels(one: Shortfall) -> bool:
        rows = series.known[one.stratum, one.days].sum()
        return bool(unmatched[one.stratum, one.days].sum() >= _NEARLY_ALL * (rows - one.seen))

    highest, whole = None, []
    if series.overall:
        by_rows = _at_the_others_rate(own, _events(series.overall))
        highest = np.fmin(_HIGHEST * ratio(by_rows, own.rows.sum(axis=1)), 1)
        if unmatched.any() and not _tells_the_outcome(own):
            expected = [by_rows, *_by_the_scores(series, series.overall)]
            fewest = np.fmin.reduce(expected)
            whole = list(filter(is_for_lack_of_labels, own.against_other_strata(fewest)))
            own = own.with_prior(expected)
    found = [
        one
        for one in own.against_other_days(
            REACH if nightly else _REACH_WHEN_FINISHED, nightly, highest
        )
        # A table that says "no event" is believed, unless a nightly job's events stop altogether.
        if is_for_lack_of_labels(one) or (nightly and not one.seen)
    ]
    for one in _with_whole_strata(found, whole):
        days = _widened(own, one, study.days_within, maturity or 0)
        yield replace(_outage(series, one, "events"), left_out=series.window(days))


def _events(series: Series) -> Share:
    return Share(series, series.labels[LabelState.event], series.known, series.rows_per_event)


def _at_the_others_rate(own: Share, overall: Share) -> Floats:
    """Return what each stratum would have at the rate of all other rows. NaN if they are few."""
    rows, others = own.rows.sum(axis=1), overall.seen.sum() - own.seen.sum(axis=1)
    expected = rows * ratio(others, overall.rows.sum() - rows)
    return np.where(others >= _FEWEST_ELSEWHERE * overall.per_patient, expected, np.nan)


def _by_the_scores(series: Series, overall: Series) -> Iterator[Floats]:
    """Yield the events that each model expects, calibrated on the other strata."""
    for model, (scored, _, _) in series.scores.items():
        own, every = (
            replace(_events(one), rows=one.known * _mean_scores(one, model))
            for one in (series, overall)
        )
        yield np.where(scored.any(axis=1), _at_the_others_rate(own, every), np.nan)


def _mean_scores(series: Series, model: str) -> Floats:
    scored, total, _ = series.scores[model]
    return np.nan_to_num(ratio(total, scored))


def _tells_the_outcome(events: Share) -> bool:
    """Whether the column follows from the outcome, as a discharge status does from death."""
    return bool((ratio(events.seen.sum(axis=1), events.rows.sum(axis=1)) >= _NEARLY_ALL).any())


def _with_whole_strata(found: list[Shortfall], whole: list[Shortfall]) -> list[Shortfall]:
    named = {one.stratum for one in found}
    return found + [one for one in whole if one.stratum not in named]


def _widened(events: Share, gap: Shortfall, within: int, maturity: int) -> slice:
    """Add the days at its edges that lost only some events, since labels take days to arrive."""
    seen, rows, days = events.seen[gap.stratum], events.rows[gap.stratum], events.series.days
    per_event = events.per_patient[gap.stratum]
    expected = rows * gap.expected / rows[gap.days].sum()
    low = special.gammaincc(seen / per_event + 1, expected / per_event) < _LOW_BY_CHANCE
    start, stop = gap.days.start, gap.days.stop
    was_gradual = seen[start] > 0 or (start > 0 and low[start - 1])
    first = np.searchsorted(days, days[start] - max(within, max(maturity, 1) * was_gradual))
    return slice(int(first), stop + int(stop < len(days) and low[stop]))


def _outage(series: Series, gap: Shortfall, measure: Literal["labels", "events"]) -> Outage:
    where, days = series.stratum(gap.stratum), series.window(gap.days)
    return Outage("labels_missing", measure, where, days, float(gap.seen), float(gap.expected))
