"""Rows of a published table that add up other rows, and so are no sites."""

import re

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.errors import InputError

_WORDS = r"(grand |sub-? ?)?totals?|overall|all|sum|pooled|combined"
_NAME_OF_A_TOTAL = re.compile(
    rf"\W*({_WORDS})( (sites|cent(re|er)s|hospitals|studies))?( ?\(.*\))?\W*"
)
_FEWEST_SUMMED = 4  # in a smaller table, a site may equal the rest by chance


def total_rows(names: Array, cells: Floats, where: str) -> Bools:
    """Find total rows: the sum of all others, or named as a total and the sum of neighbours."""
    labels = [str(name).casefold() for name in names]
    totals = np.zeros(len(labels), bool)
    suspects = [row for row, label in enumerate(labels) if re.search(rf"\b({_WORDS})\b", label)]
    for row in sorted(suspects, key=lambda row: cells[:, row].sum()):  # subtotals first
        sites = cells * ~totals
        beside = np.hstack([sites[:, :row][:, ::-1].cumsum(1), sites[:, row + 1 :].cumsum(1)])
        totals[row] = (beside == cells[:, [row]]).all(axis=0).any()
    sites = cells * ~totals
    if np.count_nonzero(sites.any(axis=0)) > _FEWEST_SUMMED:
        totals |= (2 * sites == sites.sum(axis=1, keepdims=True)).all(axis=0)
    for row in suspects:
        if not totals[row] and _NAME_OF_A_TOTAL.fullmatch(labels[row]):
            raise InputError(
                f'the row "{names[row]}" is named as a total, but is not the sum of the other rows '
                f"{where}. Remove it, or rename it if it is a site."
            )
    return totals
