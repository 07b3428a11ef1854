"""Raw numbers of rows, by stratum."""

import numpy as np

from netbenefit_spark.arrays import Array, Ints
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import EXCLUDED, Tally, model_table


def used_rows(tally: Tally, model: int = 0, lowest_bucket: int = 0) -> Array:
    """All of them, or those that `model` puts in `lowest_bucket` or above."""
    cells = tally.tables[model_table(model)]
    stratum, *_, bucket = cells.coordinates()
    return np.bincount(stratum, cells.sums[ROWS] * (bucket >= lowest_bucket), len(tally.keys))


def excluded_rows(tally: Tally, reason: Reason | None = None) -> Ints:
    """A patient's other rows, set aside on request, are not among them."""
    rows = tally.tables[EXCLUDED].dense(ROWS).reshape(len(tally.keys), len(Reason))
    return np.asarray(
        rows[:, reason] if reason else rows[:, Reason.repeated_patient + 1 :].sum(axis=1)
    )
