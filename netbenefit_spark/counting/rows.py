"""One batch of a table, read and screened: each row is usable, or has the reason why not."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Array, Bools, Floats, Ints
from netbenefit_spark.counting import columns
from netbenefit_spark.counting.arrow_types import as_utf8, to_common_type
from netbenefit_spark.counting.columns import Coded, Numbers
from netbenefit_spark.counting.ids import ids
from netbenefit_spark.counting.repeats import unused_id_buckets
from netbenefit_spark.counting.row_counts import (
    EXAMPLES,
    Day,
    Fault,
    Reason,
    RowCounts,
    extremes_of,
)
from netbenefit_spark.study.dates import Window, period_of
from netbenefit_spark.study.edges import NOISE
from netbenefit_spark.study.labels import MISSING_WORDS, canonical_label, missing_ids
from netbenefit_spark.study.names import MISSING, PERIOD
from netbenefit_spark.study.study import Study

Batch = Mapping[str, pa.Array]

# Columns that a join with the labels' table adds to a batch.
DUPLICATED = "__netbenefit_duplicated"
NON_EVENT = "__netbenefit_non_event"

_MISSING, _INVALID, _OTHER = -1, -2, -3
_LARGEST = float(np.finfo(np.float64).max)


@dataclass
class Rows:
    reason: Array
    day: Coded
    strata: dict[str, Coded]
    status: Array
    scores: list[Numbers]  # NaN where missing or invalid
    invalid_score: Bools
    time: Numbers | None = None
    weight: Floats | None = None
    patient: Coded | None = None  # or the labels' key
    order: Floats | None = None
    unused_ids: dict[str, Ints] = field(default_factory=dict)  # as buckets of their histograms
    # With --per-patient: for each model, the rows that only other models have chosen.
    for_other_models: list[Bools] = field(default_factory=list)


class RowValidator:
    """Reads one batch, and records its invalid values in the RowCounts."""

    def __init__(self, study: Study, window: Window, row_counts: RowCounts, batch: Batch) -> None:
        self._study, self._row_counts = study, row_counts
        self._batch, self._dates = _dated(study, window, _in_common_types(study, batch))
        self._day = self._dates.converted(lambda day: day if isinstance(day, date) else None)
        self._reason = np.zeros(len(self._day.codes), np.int8)

    def rows(self) -> Rows:
        study = self._study
        invalid = np.zeros(len(self._reason), bool)
        scores = [self._scores(column, invalid) for _, column in study.models]
        rows = Rows(self._reason, self._day, self._strata(), self._status(), scores, invalid)
        if study.date:
            self._check_dates(study.date)
        if study.time:
            rows.time = self._amounts(study.time, Reason.missing_time, Reason.invalid_time)
        if study.weight:
            reasons = Reason.missing_weight, Reason.invalid_weight
            rows.weight = self._amounts(study.weight, *reasons).values
        if study.patient:
            rows.patient = self._patient()
        elif study.label_key:
            rows.patient = _joined([self._key(name) for name in study.label_key])
        if study.per_patient and (order := study.order_by or study.date):
            rows.order = self._order(order)
        for name in self._batch.keys() & study.unused_ids:
            rows.unused_ids[name] = unused_id_buckets(self._batch[name])
        if DUPLICATED in self._batch:
            self.refuse(self._flags(DUPLICATED), Reason.duplicate_label, study.outcome)
        return rows

    def _strata(self) -> dict[str, Coded]:
        strata = {
            name: columns.stratum_values(
                self._batch[column], column, self._study.time_zone
            ).converted(lambda text: text or MISSING)
            for name, column in self._study.strata
        }
        if period := self._study.period:
            strata[PERIOD] = self._day.converted(lambda d: period_of(d, period) if d else MISSING)
        return strata

    def _patient(self) -> Coded:
        names = self._study.patient
        missing = missing_ids(len(names))
        parts = [columns.texts(ids(self._batch[name], name, missing)) for name in names]
        for part in parts:
            self._mark(part.mapped(lambda text: text is None, bool), Reason.missing_patient)
        return _joined(parts)

    def _key(self, name: str) -> Coded:
        """A part of the labels' key. It may be a time, whose text depends on its unit."""
        column = to_common_type(self._batch[name])
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us", column.type.tz), safe=False).view(pa.int64())
        return columns.texts(ids(column, name, ()))

    def _status(self) -> Array:
        outcome = self._study.outcome
        labels = columns.texts(self._batch[outcome])
        meaning = labels.converted(lambda text: _status_of(self._study, text))
        status = meaning.mapped(int, np.intp)
        if NON_EVENT in self._batch:
            status[unmatched := self._flags(NON_EVENT)] = 0
            self._row_counts.unmatched.update(
                {day: len(rows) for day, rows in self._by_day(unmatched)}
            )
        if min(meaning.values, default=0) >= 0:
            return status
        self._mark(status == _MISSING, Reason.missing_outcome)
        self.refuse(status == _INVALID, Reason.invalid_outcome, outcome, _examples(labels))
        for day, rows in self._by_day(status == _OTHER):
            self._row_counts.note_labels(day, _present(labels[rows]))
        return np.maximum(status, 0)

    def _scores(self, column: str, any_invalid: Bools) -> Numbers:
        """A bad score leaves its row in, since other models may have scored it."""
        read = columns.numbers(self._batch[column], risks=True)
        if _all_within(read.values, 1):
            return read
        invalid = self._invalid(read, 1, Reason.invalid_score, column)
        any_invalid |= invalid
        return replace(read, values=np.where(invalid, np.nan, read.values.clip(0, 1)))

    def _amounts(self, column: str, missing: Reason, invalid: Reason) -> Numbers:
        read = columns.numbers(self._batch[column])
        if _all_within(read.values, _LARGEST):
            return read
        self._mark(np.isnan(read.values), missing)
        self._mark(self._invalid(read, _LARGEST, invalid, column), invalid)
        return replace(read, values=read.values.clip(0, _LARGEST))

    def _invalid(self, read: Numbers, highest: float, reason: Reason, column: str) -> Bools:
        """Record the values that are out of range or no numbers, and return their rows."""
        outside = (read.values < -NOISE) | (read.values > highest + NOISE)
        self._record(
            outside,
            reason,
            column,
            lambda rows: Fault(len(rows), extremes_of(np.unique(read.values[rows]).tolist())),
        )
        return np.asarray(outside | self._unreadable(read, reason, column))

    def _order(self, column: str) -> Floats:
        read = columns.positions(self._batch[column])
        self._mark(np.isnan(read.values), Reason.missing_date)
        if column != self._study.date:
            self._mark(self._unreadable(read, Reason.invalid_date, column), Reason.invalid_date)
        return read.values

    def _check_dates(self, column: str) -> None:
        if not all(isinstance(day, date) for day in self._dates.values):
            self._mark(self._dates.mapped(lambda day: day is None, bool), Reason.missing_date)
            unreadable = self._dates.mapped(lambda day: isinstance(day, str), bool)
            self.refuse(unreadable, Reason.invalid_date, column, _examples(self._dates))

    def _flags(self, column: str) -> Bools:
        return np.asarray(self._batch[column].to_numpy(zero_copy_only=False), bool)

    def _mark(self, rows: Bools, reason: Reason) -> None:
        self._reason[rows] = np.maximum(self._reason[rows], int(reason))

    def _unreadable(self, read: Numbers, reason: Reason, column: str) -> Bools:
        if read.unreadable is None or not read.unreadable.any():
            return np.zeros(len(read.values), bool)
        self._record(read.unreadable, reason, column, _examples(columns.texts(self._batch[column])))
        return read.unreadable

    def refuse(
        self,
        rows: Bools,
        reason: Reason,
        column: str,
        describe: Callable[[Array], Fault] = lambda rows: Fault(len(rows)),
    ) -> None:
        """Leave these rows out, and record the fault of their `column`."""
        self._mark(rows, reason)
        self._record(rows, reason, column, describe)

    def _record(
        self, rows: Bools, reason: Reason, column: str, describe: Callable[[Array], Fault]
    ) -> None:
        for day, some in self._by_day(rows) if rows.any() else ():
            self._row_counts.note_fault(day, reason, column, describe(some))

    def _by_day(self, rows: Bools) -> Iterator[tuple[Day, Array]]:
        positions = np.flatnonzero(rows)
        ordinals = self._day.mapped(lambda day: day.toordinal() if day else 0, np.int32)[positions]
        order = np.argsort(ordinals, kind="stable")
        for some in np.split(positions[order], np.flatnonzero(np.diff(ordinals[order])) + 1):
            if len(some):
                yield self._day.values[self._day.codes[some[0]]], some


def _all_within(values: Floats, highest: float) -> bool:
    return not len(values) or bool(values.min() >= 0 and values.max() <= highest)  # NaN is not


def _joined(parts: list[Coded]) -> Coded:
    if len(parts) == 1:
        return parts[0]
    # Each part is quoted, so that no two patients' parts can join to one text.
    quoted = [part.converted(json.dumps).decoded() for part in parts]
    return columns.texts(pc.binary_join_element_wise(*quoted, ","))


def _in_common_types(study: Study, batch: Batch) -> Batch:
    """An id is left as it is, since it may be any bytes."""
    id_columns = study.id_columns
    return {
        name: column if name in id_columns else as_utf8(to_common_type(column), name)
        for name, column in batch.items()
    }


def _dated(study: Study, window: Window, batch: Batch) -> tuple[Batch, Coded]:
    """The batch without its rows outside the window, and the day of each that is left."""
    if not study.date:
        return batch, Coded(np.zeros(len(batch[study.outcome]), np.intp), [None])
    days = columns.days(batch[study.date], study.time_zone)
    inside = days.converted(lambda day: not isinstance(day, date) or day in window)
    if all(inside.values):
        return batch, days
    kept = inside.mapped(bool, bool)
    return {name: column.filter(pa.array(kept)) for name, column in batch.items()}, days[kept]


def _status_of(study: Study, text: str | None) -> int:
    if text is None:
        return _MISSING
    label = canonical_label(text)
    if label == (study.event or "1"):
        return 1
    if label in study.competing:
        return 2
    if label in study.non_event or (label == "0" and not (study.event or study.non_event)):
        return 0
    if label in MISSING_WORDS:
        return _MISSING
    return _OTHER if study.event and not study.non_event else _INVALID


def _present(column: Coded) -> list[str]:
    return sorted(column.values[code] for code in np.flatnonzero(np.bincount(column.codes)))


def _examples(column: Coded) -> Callable[[Array], Fault]:
    def describe(rows: Array) -> Fault:
        return Fault(
            len(rows), examples=tuple(text[:40] for text in _present(column[rows])[:EXAMPLES])
        )

    return describe
