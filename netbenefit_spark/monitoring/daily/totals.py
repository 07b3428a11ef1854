"""From the daily totals that the kernel kept to the arrays that the monitor reads."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from netbenefit_spark.arrays import Array, Floats, Ints, ratio
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.daily import (
    ALL,
    FOLLOW_UP,
    LABELS,
    MARKERS,
    RISKS,
    SCORES,
    SPREAD,
    UNDATED,
    LabelState,
    Outcome,
    days_with_rows,
)
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import SCORE, SCORE_SQUARED
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.kernel.filling.marker_steps import STEPS, steps_of
from netbenefit_spark.kernel.values.columns import Numbers
from netbenefit_spark.monitoring.daily.patients import rows_per_patient
from netbenefit_spark.monitoring.daily.table import AT_THE_CUTOFF, OF_LABELS, Daily, Rule, Stratum
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import natural_order

_MOST_CELLS = 2_000_000  # of stratum, model and day. Past this, the largest strata are watched
_DAYS_PLANNED_FOR = 200  # with the history
_FILLED_BUCKETS = 20  # that must all hold a multiple of one number, as by chance they never do


class Totals:
    def __init__(
        self, counts: Counts, tally: Tally, days: Window = ALL_DATES, labelled: Window = ALL_DATES
    ) -> None:
        """`tally` has these `days`, by default all with a row, and labels on the `labelled`."""
        self.counts, self._tally, self._labelled = counts, tally, labelled
        seen = days_with_rows(tally)
        seen = seen[seen != UNDATED] if counts.study.date else seen
        last = days.last.toordinal() if days.last else seen.max(initial=UNDATED)
        first = seen.min(initial=last) if not days.first else days.first.toordinal()
        self._models = sorted({key[-1] for key in tally.keys} - {ALL}, key=natural_order)
        self._models = self._models or counts.study.model_names
        # A stray date, such as 1900-01-01, must not stretch the arrays without end.
        most_days = _MOST_CELLS // len(self._models) // 100
        self._days = np.arange(
            max(first, min(seen[seen > last - most_days], default=last)), last + 1
        )
        of_keys = [
            tuple((c, v) for c, v in zip(tally.columns, key[:-1], strict=False) if v != ALL)
            for key in tally.keys
        ]
        self._strata = self._largest(of_keys)
        numbers = {stratum: at for at, stratum in enumerate(self._strata)}
        self._stratum_of = np.array([numbers.get(stratum, -1) for stratum in of_keys], np.int64)
        self._model_of = np.array(
            [([*self._models, ALL]).index(key[-1]) for key in tally.keys], np.int64
        )

    def _largest(self, of_keys: list[Stratum]) -> list[Stratum]:
        rows = dict.fromkeys([(), *of_keys], 0)
        for stratum, number in zip(of_keys, self._tally.rows(LABELS).tolist(), strict=True):
            rows[stratum] += number
        most = _MOST_CELLS // len(self._models) // max(len(self._days), _DAYS_PLANNED_FOR)
        kept = set(
            sorted(rows, key=lambda stratum: (len(stratum) > 1, -rows[stratum]))[: max(most, 1)]
        )
        return sorted((stratum for stratum in rows if stratum in kept), key=len)

    @cached_property
    def daily(self) -> Daily:
        """The totals that need no cut-off."""
        labels = self._dense(LABELS)
        labelled = labels[..., LabelState.non_event :].sum(axis=-1)
        has_times = FOLLOW_UP in self._tally.tables[LABELS].sums
        values = {
            "rows": labels.sum(axis=-1),
            "scored": self._dense(SCORES)[..., 0],
            "score_sum": self._dense(SCORES, SCORE)[..., 0],
            **self._of_the_spread(),
            "labelled": labelled,
            "pending": labels[..., LabelState.pending],
            "unmatched": labels[..., LabelState.unmatched],
            "follow_up": self._dense(LABELS, FOLLOW_UP).sum(axis=-1) if has_times else labelled,
            "events": labels[..., LabelState.event],
            **dict.fromkeys(AT_THE_CUTOFF, np.full(labelled.shape, np.nan)),
        }
        columns = list(self._tally.columns[:-1])
        effects = rows_per_patient(self.counts, self._strata)
        daily = Daily(columns, self._strata, self._models, self._days, {}, *effects, {})
        return self._with(daily, values)

    def under(self, rules: Mapping[str, Rule]) -> Daily:
        """Return the totals with the rows that each model's rule flags."""
        flagged, scored = np.zeros((2, *self.daily["rows"].shape, len(Outcome)))
        steps = steps_of(
            Numbers(np.array([rules[m].cutoff if m in rules else 0 for m in self._models], float))
        )
        falling = np.array([m in rules and "below" in rules[m].alert_when for m in self._models])
        for table in (RISKS, MARKERS):
            cells = self._tally.tables[table]
            is_flagged = (bucket := cells.along("buckets")) > 0
            if table == MARKERS:
                model = self._model_of[cells.along("strata")]
                is_flagged = np.where(falling[model], -1, 1) * (bucket - STEPS - steps[model]) >= 0
            scored += self._dense(table, along="statuses")
            flagged += self._dense(table, along="statuses", where=is_flagged)
        missed, has_rule = scored - flagged, np.isin(self._models, list(rules))[:, None]
        values = {
            "flagged": flagged.sum(axis=-1),
            "tp": flagged[..., Outcome.event],
            "fp": flagged[..., Outcome.non_event],
            "fn": missed[..., Outcome.event],
            "tn": missed[..., Outcome.non_event],
        }
        known = {name: np.where(has_rule, cells, np.nan) for name, cells in values.items()}
        return replace(self._with(self.daily, known), rules=rules)

    @cached_property
    def spread(self) -> Floats:
        """The scores of all days, by (stratum, model, hash)."""
        return np.asarray(self._spread[0].sum(axis=2))

    @cached_property
    def risks(self) -> list[int]:
        """The positions of the models whose scores are risks, and so no markers or 0/1 tests."""
        sums, squares = (
            self._dense(SCORES, name)[0].sum(axis=(1, 2)) for name in (SCORE, SCORE_SQUARED)
        )
        markers = [score.name for score in self.counts.study.marker]
        is_risk = ~np.isin(self._models, markers) & ~np.isclose(sums, squares)  # x² = x for a test
        return np.flatnonzero(is_risk).tolist()

    @cached_property
    def predicted(self) -> Floats:
        """The events that the scores lead one to expect, by (one of the `risks`, stratum, day)."""
        daily = self.daily
        means = ratio(daily["score_sum"], daily["scored"])[:, self.risks].swapaxes(0, 1)
        # Where a model has no score, its mean over all rows stands in.
        usual = ratio(*(daily[name][0, self.risks].sum(axis=1) for name in ("score_sum", "scored")))
        means = np.where(np.isnan(means), usual[:, None, None], means)
        return np.nan_to_num(means * daily.of_strata("follow_up"))

    @cached_property
    def _spread(self) -> tuple[Array, int]:
        plain = sum(len(stratum) < 2 for stratum in self._strata)
        return self._dense(SPREAD, strata=plain).astype(np.int32), plain

    def _of_the_spread(self) -> dict[str, Floats]:
        spread, plain = self._spread
        commonest, copies = np.full((2, len(self._strata), *spread.shape[1:3]), np.nan)
        commonest[:plain], copies[:plain] = spread.max(axis=-1), 1
        judged = np.count_nonzero(spread, axis=-1) >= _FILLED_BUCKETS
        copies[:plain][judged] = np.gcd.reduce(spread[judged], axis=-1)
        return {"at_commonest_score": commonest, "copies": copies}

    def _with(self, daily: Daily, values: Mapping[str, Floats]) -> Daily:
        """The days beside the window were read without their labels."""
        unread = np.where(daily.on(self._labelled), 0, np.nan)
        known = {
            name: cells + unread if name in OF_LABELS else cells for name, cells in values.items()
        }
        return replace(daily, values={**daily.values, **known})

    def _dense(
        self,
        table: str,
        name: str = ROWS,
        along: str = "buckets",
        where: Array | bool = True,
        strata: int | None = None,
    ) -> Floats:
        """Return a sum by stratum, model, day, and one more axis of a `table`."""
        cells, models = self._tally.tables[table], len(self._models)
        length = getattr(cells.shape, along)
        shape = strata or len(self._strata), models + 1, len(self._days), length
        key, slots = cells.along("strata"), cells.along("slots")
        stratum, day = self._stratum_of[key], self._day_of_slot[slots]
        kept = (stratum >= 0) & (day >= 0) & where
        place = (
            (stratum * shape[1] + self._model_of[key]) * shape[2] + day
        ) * length + cells.along(along)
        amounts = cells.sums.get(name, np.zeros(len(cells)))
        sums = np.bincount(place[kept], amounts[kept], np.prod(shape)).reshape(shape)
        return np.asarray(sums[:, :models] + sums[:, models:], float)  # the last is of every model

    @cached_property
    def _day_of_slot(self) -> Ints:
        times = self._tally.times.astype(np.int64)
        return np.where(np.isin(times, self._days), times - self._days[0], -1)
