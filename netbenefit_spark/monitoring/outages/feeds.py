"""Changes in the rows, the scores and the pending labels, as outages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from netbenefit_spark.arrays import ratio
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.daily.versions import heir_of
from netbenefit_spark.monitoring.outages.records import FALSE_OUTAGES, outage_of, with_its_edges
from netbenefit_spark.monitoring.series.changes import Change, Tester, backwards
from netbenefit_spark.monitoring.series.watched import Series, Watched
from netbenefit_spark.study.outages import DataKind, Outage
from netbenefit_spark.study.study import Study

_LONGEST_SPIKE = 7  # days. A longer rise in all rows may be growth, and its rows stay in
_COMMONEST_RISES_TO = 2, 0.1  # times its usual share, and so much more


class Feeds:
    """Each kind of change is sought on the days that the kinds before it have left sound."""

    def __init__(self, watched: Watched, tester: Tester, study: Study, maturity: int) -> None:
        self._watched, self._daily, self._tester = watched, watched.daily, tester
        self._study, self._maturity = study, maturity

    def outages(self) -> list[Outage]:
        return [
            *map(self._of_missing_rows, _named(self._missing_rows)),
            *map(self._of_extra_rows, _named(self._repeated_loads)),
            *(
                self._of_missing_scores(c)
                for c in _named(self._missing_scores)
                if not self._has_an_heir(c)
            ),
            *map(self._of_constant_scores, _named(self._constant_scores)),
            *map(self._of_pending_labels, _named(self._pending_labels)),
        ]

    @cached_property
    def of_rows(self) -> list[Change]:
        """The changes that alter which patients a stratum has, or count some twice."""
        gained = [replace(change, is_accepted=True) for change in self._extra_rows]
        return [*self._missing_rows, *gained, *self._repeated_loads]

    @cached_property
    def of_scores(self) -> list[Change]:
        missing = (change for change in self._missing_scores if not self._has_an_heir(change))
        return [*missing, *self._constant_scores]

    @property
    def of_labels(self) -> list[Change]:
        return self._pending_labels

    @cached_property
    def _missing_rows(self) -> list[Change]:
        return self._tester.changes(self._watched.rows(), FALSE_OUTAGES)

    @cached_property
    def _extra_rows(self) -> list[Change]:
        everywhere = [change for change in self._missing_rows if not change.stratum]
        return self._tester.changes(self._watched.extra_rows(), FALSE_OUTAGES, everywhere)

    @cached_property
    def _repeated_loads(self) -> list[Change]:
        """One stratum may grow, so its rows are repeated only if its scores are."""
        if self._study.unique_on or self._study.per_patient:  # copies are then dropped
            return []
        copied = self._tester.changes(self._watched.copies(), FALSE_OUTAGES)
        surges = (change for change in self._extra_rows if not change.stratum)
        return copied + [c for c in surges if not any(map(c.days_shared_with, copied))]

    @cached_property
    def _missing_scores(self) -> list[Change]:
        every = self._watched.scores(bool(self._study.model_column))
        return [c for series in every for c in self._tester.changes(series, FALSE_OUTAGES)]

    @cached_property
    def _constant_scores(self) -> list[Change]:
        found = (self._either_way(series) for series in self._watched.distinct_scores())
        return [change for changes in found for change in changes if self._is_a_fallback(change)]

    @cached_property
    def _pending_labels(self) -> list[Change]:
        return self._either_way(self._watched.labels())

    def _either_way(self, series: Series) -> list[Change]:
        found = self._tester.changes(series, FALSE_OUTAGES)
        return found + backwards(self._daily, series, FALSE_OUTAGES, found)

    def _of_missing_rows(self, change: Change) -> Outage:
        kind: DataKind = "volume"
        if not change.seen and (change.stratum or not change.ended):
            kind = "stratum_missing" if change.stratum else "stale"
        began = _successor(self._daily, change) if kind == "stratum_missing" else None
        return replace(outage_of(self._daily, change, kind, "rows"), began=began)

    def _of_extra_rows(self, change: Change) -> Outage:
        outage = outage_of(self._daily, change, "volume", "extra rows")
        rows = self._total("rows", change)
        is_copied = np.nanmax(self._daily["copies"][change.stratum, :, change.days]) > 1
        is_a_load = is_copied or change.stop - change.start <= _LONGEST_SPIKE
        return replace(
            outage,
            seen=rows,
            expected=rows / change.ratio,
            rows=rows * is_a_load * len(self._daily.models if self._study.model_column else [1]),
            left_out=outage.days if is_a_load else None,
        )

    def _of_missing_scores(self, change: Change) -> Outage:
        kind: DataKind = "volume" if change.seen or change.ended else "stale"
        return outage_of(self._daily, change, kind, "scores")

    def _has_an_heir(self, change: Change) -> bool:
        models, scored = self._daily.models, np.nan_to_num(self._daily["scored"][change.stratum])
        model = models.index(change.model or "")
        return heir_of(models, scored[:, : change.stop], model, change.start) is not None

    def _is_a_fallback(self, change: Change) -> bool:
        """A score of few points may rightly come to give its commonest a little more often."""
        usual = 1 - change.expected / self._total("scored", change)
        times, more = _COMMONEST_RISES_TO
        return not change.seen or self._share_at_commonest(change) >= times * usual + more

    def _of_constant_scores(self, change: Change) -> Outage:
        outage = outage_of(self._daily, change, "constant_score", "distinct scores")
        scored, total = (self._total(name, change) for name in ("scored", "score_sum"))
        return replace(
            outage,
            seen=1,
            expected=None,
            rows=scored,
            score=None if change.seen else round(total / scored, 7),
            share=self._share_at_commonest(change),
            left_out=outage.days,
        )

    def _share_at_commonest(self, change: Change) -> float:
        return self._total("at_commonest_score", change) / self._total("scored", change)

    def _of_pending_labels(self, change: Change) -> Outage:
        outage = outage_of(self._daily, change, "labels_missing", "labels")
        outage = with_its_edges(
            outage, self._daily, self._watched.labels(), change, 0, self._maturity
        )
        # The labels that did arrive are no fair sample: events tend to come first.
        is_all_pending = not change.seen and outage.left_out == outage.days
        return replace(outage, left_out=None) if is_all_pending else outage

    def _total(self, name: str, change: Change) -> float:
        daily = self._daily
        values = (
            daily[name][:, daily.models.index(change.model)]
            if change.model
            else daily.of_strata(name)
        )
        return float(np.nansum(values[change.stratum, change.days]))


def _named(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if not change.is_accepted]


def _successor(daily: Daily, change: Change) -> str | None:
    """Return the largest stratum that began within a day of a gap, as a new name would."""
    rows = np.nan_to_num(daily.of_strata("rows"))
    began = (np.abs(np.argmax(rows > 0, axis=1) - change.start) <= 1) & (rows[:, 0] == 0)
    began &= daily.groupings == daily.groupings[change.stratum]
    shares = ratio(rows[:, change.days].sum(axis=1) * began, change.expected)
    return daily.strata[int(shares.argmax())][0][1] if shares.max() >= 0.5 else None
