"""Choosing one row for each patient, from a batch that holds all of each patient's rows."""

from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Array
from netbenefit_spark.counting.columns import Coded
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.rows import Rows


def keep_one_row_each(rows: Rows, patient: Coded, rule: str) -> None:
    """Mark all of a patient's usable rows but one as repeats."""
    usable = np.flatnonzero(rows.reason == Reason.used)
    if not len(usable):
        return
    keys = [patient.codes, *_preference(rows, rule)]
    order = usable[np.lexsort([key[usable] for key in reversed(keys)])]
    starts = np.flatnonzero(np.diff(patient.codes[order], prepend=-1))
    chosen = order[starts]
    rows.reason[usable] = Reason.repeated_patient
    rows.reason[chosen] = Reason.used

    def highest(values: Array) -> Array:
        values = values.copy()
        values[chosen] = np.maximum.reduceat(values[order], starts)
        return values

    if rule == "max":
        # Each model is judged on its own peak, and the patient is a case if any row says so.
        rows.scores = [replace(score, values=highest(score.values)) for score in rows.scores]
        rows.status = highest(rows.status)


def _preference(rows: Rows, rule: str) -> list[Array]:
    """Sort keys, best row first. They cover all that is counted, so row order never matters."""
    keys: list[Array] = []
    if rows.order is not None:
        keys.append(rows.order if rule == "first" else -rows.order)
    keys += [-score.values for score in rows.scores]
    keys += [rows.status != 1, rows.status]
    keys += [] if rows.time is None else [rows.time.values]
    keys += [] if rows.weight is None else [rows.weight]
    return keys + [_alphabetical(column) for column in (*rows.strata.values(), rows.day)]


def _alphabetical(column: Coded) -> Array:
    _, place = np.unique([str(value) for value in column.values], return_inverse=True)
    return place.take(column.codes)
