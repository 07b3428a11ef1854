"""One batch of a table, read and screened: each row is usable, or has the reason why not."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.counting import columns
from netbenefit_spark.counting.arrow_types import as_utf8, to_common_type
from netbenefit_spark.counting.columns import Coded, Numbers
from netbenefit_spark.counting.ids import ids
from netbenefit_spark.counting.row_counts import EXAMPLES, Day, Fault, Reason, RowCounts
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
    scores: list[Numbers]
    time: Numbers | None = None
    weight: Floats | None = None
    patient: Coded | None = None
    order: Floats | None = None


class RowValidator:
    """Reads one batch, and records its invalid values in the RowCounts."""

    def __init__(self, study: Study, window: Window, row_counts: RowCounts, batch: Batch) -> None:
        self._study, self._row_counts = study, row_counts
        self._batch, self._dates = _dated(study, window, _in_common_types(study, batch))
        self._day = self._dates.converted(lambda day: day if isinstance(day, date) else None)
        self._reason = np.zeros(len(self._day.codes), np.int8)

    def rows(self) -> Rows:
        study = self._study
        scores = [
            self._numbers(model.column, 1, Reason.missing_score, Reason.invalid_score)
            for model in study.models
        ]
        rows = Rows(self._reason, self._day, self._strata(), self._status(), scores)
        if study.date:
            self._check_dates(study.date)
        if study.time:
            rows.time = self._numbers(
                study.time, _LARGEST, Reason.missing_time, Reason.invalid_time
            )
        if study.weight:
            reasons = Reason.missing_weight, Reason.invalid_weight
            rows.weight = self._numbers(study.weight, _LARGEST, *reasons).values
        if study.patient:
            rows.patient = self._patient()
        if study.per_patient in ("first", "last"):
            rows.order = self._order(study.order_by or study.date or "")
        if DUPLICATED in self._batch:
            self._refuse(self._flags(DUPLICATED), Reason.duplicate_label, study.outcome)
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
        if len(parts) == 1:
            return parts[0]
        # Each part is quoted, so that no two patients' parts can join to one text.
        quoted = [part.converted(json.dumps).decoded() for part in parts]
        return columns.texts(pc.binary_join_element_wise(*quoted, ","))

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
        self._refuse(status == _INVALID, Reason.invalid_outcome, outcome, _examples(labels))
        for day, rows in self._by_day(status == _OTHER):
            self._row_counts.note_labels(day, _present(labels[rows]))
        return np.maximum(status, 0)

    def _numbers(self, column: str, highest: float, missing: Reason, invalid: Reason) -> Numbers:
        read = columns.numbers(self._batch[column], risks=invalid == Reason.invalid_score)
        values = read.values
        if not len(values) or (values.min() >= 0 and values.max() <= highest):  # NaN fails both
            return read
        self._mark(np.isnan(values), missing)
        self._refuse(
            (values < -NOISE) | (values > highest + NOISE),
            invalid,
            column,
            lambda rows: Fault(len(rows), (float(values[rows].min()), float(values[rows].max()))),
        )
        self._refuse_unreadable(read, invalid, column)
        return replace(read, values=values.clip(0, highest))

    def _order(self, column: str) -> Floats:
        read = columns.positions(self._batch[column])
        self._mark(np.isnan(read.values), Reason.missing_date)
        if column != self._study.date:
            self._refuse_unreadable(read, Reason.invalid_date, column)
        return read.values

    def _check_dates(self, column: str) -> None:
        if not all(isinstance(day, date) for day in self._dates.values):
            self._mark(self._dates.mapped(lambda day: day is None, bool), Reason.missing_date)
            unreadable = self._dates.mapped(lambda day: isinstance(day, str), bool)
            self._refuse(unreadable, Reason.invalid_date, column, _examples(self._dates))

    def _flags(self, column: str) -> Bools:
        return np.asarray(self._batch[column].to_numpy(zero_copy_only=False), bool)

    def _mark(self, rows: Bools, reason: Reason) -> None:
        self._reason[rows] = np.maximum(self._reason[rows], int(reason))

    def _refuse_unreadable(self, read: Numbers, reason: Reason, column: str) -> None:
        if read.unreadable is not None and read.unreadable.any():
            written = columns.texts(self._batch[column])
            self._refuse(read.unreadable, reason, column, _examples(written))

    def _refuse(
        self,
        rows: Bools,
        reason: Reason,
        column: str,
        describe: Callable[[Array], Fault] = lambda rows: Fault(len(rows)),
    ) -> None:
        self._mark(rows, reason)
        for day, some in self._by_day(rows):
            self._row_counts.note_fault(day, reason, column, describe(some))

    def _by_day(self, rows: Bools) -> Iterator[tuple[Day, Array]]:
        positions = np.flatnonzero(rows)
        ordinals = self._day.mapped(lambda day: day.toordinal() if day else 0, np.int32)[positions]
        order = np.argsort(ordinals, kind="stable")
        for some in np.split(positions[order], np.flatnonzero(np.diff(ordinals[order])) + 1):
            if len(some):
                yield self._day.values[self._day.codes[some[0]]], some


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


def patient_group(patient: str | None, groups: int) -> int:
    """A hash of the id's text. Stored counts depend on it, so it must never change."""
    # CRC-32 is linear, and would deal out serial ids too evenly; the multiplications stir it.
    mixed = zlib.crc32((patient or "").encode()) * 0x9E3779B1 & 0xFFFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x85EBCA6B & 0xFFFFFFFF
    return mixed * groups >> 32
