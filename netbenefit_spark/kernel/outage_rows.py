"""Leaving out the rows that an outage distorts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Bools
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.kernel.rows import Rows
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Study


def leave_out_outages(study: Study, outages: Iterable[Outage], rows: Rows) -> None:
    """Rows whose labels are missing become pending, and a score that was stuck becomes no score.

    The copies of a row that was loaded twice cannot be told apart, so all are left out.
    """
    for outage in outages:
        hit = _rows_of(outage, rows)
        if outage.model is None:
            repeated = outage.measure == "extra rows"
            reason = Reason.repeated_load if repeated else Reason.missing_outcome
            np.maximum(rows.reason, hit * np.int8(reason), out=rows.reason)
            rows.unmatched = None if rows.unmatched is None else rows.unmatched & ~hit
        else:
            at = 0 if rows.model else study.model_names.index(outage.model)
            score = rows.scores[at]
            rows.scores[at] = replace(score, values=np.where(hit, np.nan, score.values))


def _rows_of(outage: Outage, rows: Rows) -> Bools:
    days, stratum = outage.left_out, outage.stratum
    assert days
    hit = rows.day.mapped(lambda day: day in days if day else not days.bounded, bool)
    if stratum:
        hit &= rows.strata[stratum[0]].mapped(lambda value: value == stratum[1], bool)
    if outage.model and rows.model:
        hit &= rows.model.mapped(lambda values: "/".join(values) == outage.model, bool)
    return hit
