"""Summing rows into the daily totals."""

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Floats, Ints
from netbenefit_spark.compiled import compiled
from netbenefit_spark.counts.daily import (
    ALL,
    FOLLOW_UP,
    LABELS,
    MARKERS,
    RISKS,
    SCORES,
    SPREAD,
    SPREAD_BITS,
    LabelState,
    Outcome,
    watched_groupings,
)
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.counts.sparse.accumulator import Accumulator
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import ROWS, Cells, Shape
from netbenefit_spark.counts.tables import SCORE, SCORE_SQUARED
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.kernel.by_day import DayTallyBuilder, by_group
from netbenefit_spark.kernel.filling.buckets import NO_SCORE, buckets_for
from netbenefit_spark.kernel.filling.marker_steps import STEPS, steps_of
from netbenefit_spark.kernel.rows import Rows
from netbenefit_spark.kernel.values.columns import Coded, Numbers
from netbenefit_spark.kernel.values.crossing import crossed
from netbenefit_spark.study.study import Study

_GOLDEN = 0x9E3779B1  # Knuth's multiplier, which spreads a float32's bits over the top ones


class DailyCounter:
    def __init__(self, study: Study, thresholds: tuple[float, ...]) -> None:
        """With no `thresholds`, the tables RISKS and MARKERS stay empty."""
        self._study, self._thresholds = study, thresholds
        self._names = [name for name, _ in study.strata]
        states = tuple(state.name for state in LabelState)
        self._tables = {
            LABELS: (1, Binning(reasons=states, by_time=True)),
            SCORES: (1, Binning(by_time=True)),
            SPREAD: (1, Binning(hashed=1 << SPREAD_BITS, by_time=True)),
            RISKS: (len(Outcome), Binning(thresholds, by_time=True)),
            MARKERS: (len(Outcome), Binning(hashed=2 * STEPS, by_time=True)),
        }
        self._totals = DayTallyBuilder((*self._names, "model"), self._tables)

    def add(self, rows: Rows) -> None:
        """Rows are summed once, by all the columns together. Those few sums go to each grouping."""
        group, examples = rows.grouped_with(rows.day, rows.model)
        groups, pending = len(examples), Reason.missing_outcome.value
        unmatched = np.zeros(len(group), bool) if rows.unmatched is None else rows.unmatched
        labels, place = _labels(group, groups, rows.reason, rows.status, unmatched, pending)
        sums: dict[str, Array] = {ROWS: labels}
        if rows.time:
            # Only a group's total is read, so any state that has rows can hold it.
            followed = np.bincount(group, self._follow_up(rows, place), groups)[:, None]
            sums[FOLLOW_UP] = followed * (
                np.arange(len(LabelState)) == labels.argmax(axis=1)[:, None]
            )
        of_labels = {LABELS: by_group(sums)}
        if not rows.model:
            self._add(rows, examples, _same(groups, ALL), of_labels)
        for score, values in zip(self._study.scores, rows.scores, strict=True):
            totals = self._of_scores(group, groups, values)
            if self._thresholds:
                totals |= self._by_threshold(place, groups, values, score.is_risk)
            if rows.model:
                model = rows.model[examples].converted("/".join)
                self._add(rows, examples, model, totals | of_labels)
            else:
                self._add(rows, examples, _same(groups, score.name), totals)

    def tally(self) -> Tally:
        return self._totals.tally()

    def _follow_up(self, rows: Rows, place: Ints) -> Floats:
        assert rows.time and self._study.horizon  # noqa: PT018
        share = np.nan_to_num(rows.time.values / self._study.horizon).clip(max=1)
        return np.where(
            place % len(Outcome) == Outcome.unknown, 0, np.maximum(share, rows.status == 1)
        )

    @staticmethod
    def _of_scores(group: Array, groups: int, scores: Numbers) -> dict[str, Cells]:
        spread, sums = _scores(group, groups, scores.values)
        totals = {
            ROWS: spread.sum(axis=1, keepdims=True),
            SCORE: sums[:, :1],
            SCORE_SQUARED: sums[:, 1:],
        }
        return {SCORES: by_group(totals), SPREAD: by_group({ROWS: spread})}

    def _by_threshold(
        self, place: Ints, groups: int, scores: Numbers, is_risk: bool
    ) -> dict[str, Cells]:
        if is_risk:
            bucket = buckets_for(self._thresholds, scores.single).of(scores.values).bucket
        else:
            bucket = np.where(np.isnan(scores.values), NO_SCORE, steps_of(scores) + STEPS)
        name = RISKS if is_risk else MARKERS
        shape = Shape(groups, 1, 1, len(Outcome), self._tables[name][1].buckets)
        sums = Accumulator(shape.size, len(place))
        sums.add(place, {ROWS: 1}, bucket, shape.buckets)
        return {name: Cells(shape, *sums.entries())}

    def _add(self, rows: Rows, examples: Ints, model: Coded, totals: dict[str, Cells]) -> None:
        """`examples` has a row of each group."""
        every = _same(len(examples), ALL)
        for grouping in watched_groupings(self._study):
            values = [rows.strata[n][examples] if n in grouping else every for n in self._names]
            # The spread is the largest table by far, and outages are not sought in crossed strata.
            kept = {n: cells for n, cells in totals.items() if n != SPREAD or len(grouping) < 2}
            self._totals.add(crossed([*values, model]), rows.day[examples], kept)


def spread_bucket(score: float) -> int:
    """Return the bucket of the table SPREAD that a score falls in."""
    return int(_scores(np.zeros(1, np.int32), 1, np.array([score]))[0].argmax())


def _same(rows: int, value: str) -> Coded:
    return Coded(np.zeros(rows, np.int32), [value])


@compiled
def _labels(
    group: Array, groups: int, reason: Array, status: Array, unmatched: Bools, pending: int
) -> tuple[Ints, Ints]:
    """Return each group's rows by LabelState, and each row's flat position in (group, Outcome).

    `pending` is the reason for a missing outcome.
    """
    counts = np.zeros((groups, LabelState.event.value + 1), np.int64)
    place = np.empty(len(group), np.int64)
    for row in range(len(group)):
        # An event is 2 states past a non-event, and an unmatched row 1. A branch would be slower.
        state = LabelState.non_event.value + 2 * (status[row] == 1) + unmatched[row]
        if reason[row] >= pending:
            state = LabelState.pending.value * (reason[row] == pending)
        counts[np.uint32(group[row]), np.uint8(state)] += 1
        place[row] = group[row] * (Outcome.event.value + 1) + state // 2
    return counts, place


@compiled
def _scores(group: Array, groups: int, scores: Floats) -> tuple[Ints, Floats]:
    """Return each group's scores by hash; and their sum, and the sum of their squares."""
    spread, sums = np.zeros((groups, 1 << SPREAD_BITS), np.int64), np.zeros((groups, 2))
    for row in range(len(group)):
        at, score = np.uint32(group[row]), scores[row]
        if not np.isnan(score):
            bits = np.float32(score + 0.0).view(np.uint32)  # the same in any file, and for -0
            mixed = np.uint32((bits ^ (bits >> 15)) * _GOLDEN)
            spread[at, np.uint32(mixed >> (32 - SPREAD_BITS))] += 1
            sums[at, 0] += score
            sums[at, 1] += score * score
    return spread, sums
