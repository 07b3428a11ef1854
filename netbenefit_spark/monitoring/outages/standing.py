"""Faults that hold on every day that was read, so that only the other strata can show them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Bools, Floats, ratio
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.kernel.daily import spread_bucket
from netbenefit_spark.monitoring.daily.patients import strata_in
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.outages.records import FALSE_OUTAGES, outage_of
from netbenefit_spark.monitoring.series.changes import Change, limit_for
from netbenefit_spark.monitoring.series.sequential import evidence
from netbenefit_spark.monitoring.series.watched import Series
from netbenefit_spark.study.outages import Measure, Outage

_FEW = 0.25  # of what the other strata suggest
_FEWEST_OTHERS = 2  # strata with events, for a stratum with none to stand out
_FEWEST_PATIENTS = 100  # to call a score stuck that has never been seen to vary
_FEWEST_FOR_A_TEST = 1000  # the same for a score of 0 or 1, which a rare test may rightly give
_FEWEST_EVENTS = 20  # among patients who were given a risk of 0
_VARIED, _MUCH, _NEARLY_ALL = 0.25, 0.5, 0.9  # shares of the rows at the commonest score


def labels_that_never_come(
    daily: Daily, labels: Series, known: Sequence[Change]
) -> Iterator[Outage]:
    """Yield the strata whose rows are nearly all pending, while the others have their labels."""
    seen, rows = _totals(daily, labels, known)
    expected = np.append(
        rows[0] * (not seen[0]), (rows * ratio(seen[0] - seen, rows[0] - rows))[1:]
    )
    for outage in _shortfalls(daily, labels, seen, expected, np.ones(len(seen), bool), "labels"):
        yield outage if outage.seen else replace(outage, left_out=None)


def events_that_never_match(
    totals: Totals, events: Series, known: Sequence[Change], unmatched: float, nightly: bool
) -> list[Outage]:
    """Return the strata with few events, where labels that match nothing account for the rest.

    Without those, a subgroup may rightly have no events, and a model may predict too many.
    """
    daily = totals.daily
    seen, rows = _totals(daily, events, known)
    by_scores = (totals.predicted * _judged(daily, events, known)).sum(axis=2)
    shares = ratio(np.vstack([rows, by_scores]), np.append(rows[0], by_scores[:, 0])[:, None])
    # The others' rate is taken from the strata that have their events, by rows or by any scores.
    lowest = np.fmin.reduce(shares)
    has_events = seen > _FEW * lowest * seen[0]
    expected, others = np.zeros(len(seen)), np.zeros(len(seen))
    for grouping in np.unique(daily.groupings[1:]):
        own = daily.groupings == grouping
        expected[own] = lowest[own] * ratio(
            seen[own & has_events].sum(), lowest[own & has_events].sum()
        )
        others[own] = (own & has_events).sum()
    expected[0] = by_scores[:, 0].min() if nightly and len(by_scores) else 0
    are_unmatched = (unmatched >= (expected - seen) / 2) & (
        others >= (1 if nightly else _FEWEST_OTHERS)
    )
    are_unmatched[0] = not seen[0] or unmatched >= (expected[0] - seen[0]) / 2
    return _shortfalls(daily, events, seen, expected, are_unmatched, "events")


def _judged(daily: Daily, series: Series, known: Sequence[Change]) -> Bools:
    """Return, by (stratum, day), what no `known` change has named already."""
    judged = series.exposures > 0
    for change in known:
        judged[daily.inside(change.stratum), change.days if not change.stratum else slice(None)] = (
            False
        )
    return judged


def _totals(daily: Daily, series: Series, known: Sequence[Change]) -> tuple[Floats, Floats]:
    judged = _judged(daily, series, known)
    return (series.counts * judged).sum(axis=1), (series.exposures * judged).sum(axis=1)


def _shortfalls(
    daily: Daily, series: Series, seen: Floats, expected: Floats, could_be: Bools, measure: Measure
) -> list[Outage]:
    limit, effects, found = limit_for(len(seen), FALSE_OUTAGES), series.design_effects, []
    for at in np.flatnonzero(could_be & (seen < _FEW * expected)).tolist():
        if evidence(seen[at] / effects[at], _FEW * expected[at] / effects[at], 0.0) >= limit / 2:
            first, *_, last = np.flatnonzero(series.exposures[at])[[0, -1]].tolist()
            change = Change(at, None, first, last + 1, False, seen[at], expected[at])
            outage = outage_of(daily, change, "labels_missing", measure)
            rows = np.nansum(daily.of_strata("rows")[at, change.days])
            found.append(replace(outage, rows=float(rows), left_out=outage.days, standing=True))
    everywhere = [outage for outage in found if not outage.stratum]
    return everywhere or found


def scores_that_never_vary(totals: Totals, known: Sequence[Change]) -> Iterator[Outage]:
    """Yield the strata most of whose rows have one score, which is rare in other strata."""
    daily = totals.daily
    for model, name in enumerate(daily.models):
        spread = totals.spread[:, model]
        scored, plain = spread.sum(axis=1), len(spread)
        share, patients = ratio(spread.max(axis=1), scored), scored / daily.rows_per_patient[:plain]
        varied = daily.groupings[:plain][(share < _VARIED) & (patients >= _FEWEST_EVENTS)]
        suspect = (share >= _MUCH) & np.isin(daily.groupings[:plain], varied)
        # A 0/1 test or a score of few points has few buckets, and one may rightly hold most rows.
        suspect[0] = share[0] == 1 or (share[0] >= _NEARLY_ALL and spread[0].all())
        for change in (change for change in known if change.model == name):
            suspect &= ~daily.inside(change.stratum)[:plain]
        for at in np.flatnonzero(suspect & (patients >= _FEWEST_PATIENTS)).tolist():
            mean = round(float(daily["score_sum"][at, model].sum() / scored[at]), 7)
            if (at, share[at]) == (0, 1):
                is_stuck = mean not in (0, 1) or patients[at] >= _FEWEST_FOR_A_TEST
            else:
                is_stuck = not _is_rightly_the_lowest(totals, at, model)
            if is_stuck:
                first, *_, last = np.flatnonzero(daily["scored"][at, model])[[0, -1]].tolist()
                change = Change(at, name, first, last + 1, False, 1, 1)
                outage = outage_of(daily, change, "constant_score", "distinct scores")
                yield replace(
                    outage,
                    expected=None,
                    rows=float(scored[at]),
                    score=mean if share[at] == 1 else None,
                    share=float(share[at]),
                    left_out=outage.days if share[at] >= _NEARLY_ALL else None,
                    standing=True,
                )
                if not at:
                    break


def _is_rightly_the_lowest(totals: Totals, at: int, model: int) -> bool:
    """A subgroup may have a model's lowest score. But no model means 0 for patients with events."""
    daily, names = totals.daily, totals.counts.study.model_names
    events = np.nansum(daily.of_strata("events")[at]) / daily.rows_per_event[at]
    is_zero = totals.spread[at, model].argmax() == spread_bucket(0) and model in totals.risks
    if daily.models[model] not in names or (is_zero and events >= _FEWEST_EVENTS):
        return daily.models[model] not in names
    tally, place = strata_in(totals.counts, tuple(dict(daily.strata[at])), [daily.strata[at]])
    cells = tally.tables[model_table(names.index(daily.models[model]))]
    if not len(cells):
        return True
    buckets = cells.along("buckets")
    own = np.bincount(buckets, cells.sums[ROWS] * (place[cells.along("strata")] == 0))
    return bool(own.argmax() == buckets.min())
