"""The strata whose gain may differ from a baseline's only because a site is missing from one."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.outage_effects import outages_in_the_window, strata_touched
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.monitoring.daily.patients import strata_in
from netbenefit_spark.monitoring.daily.table import Stratum

_NOTABLE = 0.01  # of all rows


def strata_with_another_mix(current: Analysis, baseline: Analysis, model: str) -> Iterator[Stratum]:
    if model not in baseline.study.model_names:
        return
    outages = *outages_in_the_window(current.counts), *outages_in_the_window(baseline.counts)
    shared = [name for name, _ in current.study.strata if name in baseline.study.stratum_names]
    changed = {column for column in shared if _has_other_values(current, baseline, model, column)}
    for tally in current.tallies:
        across = [
            outage
            for outage in outages
            if outage.model in (None, model) and not outage.where.keys() <= set(tally.columns)
        ]
        notable = sum(outage.rows for outage in across) >= _NOTABLE * current.counts.rows_read
        mixed = strata_touched(tally, across if notable else []) | bool(changed - {*tally.columns})
        for at in np.flatnonzero(mixed):
            yield tuple(zip(tally.columns, tally.keys[at], strict=True))


def _has_other_values(current: Analysis, baseline: Analysis, model: str, column: str) -> bool:
    """Whether many of the model's rows in one analysis are of values that the other has none of."""
    now, then = (_rows_by_value(analysis, model, column) for analysis in (current, baseline))
    return any(
        sum(rows for value, rows in counted.items() if not other[value])
        > _NOTABLE * counted.total()
        for counted, other in ((now, then), (then, now))
    )


def _rows_by_value(analysis: Analysis, model: str, column: str) -> Counter[str]:
    tally, _ = strata_in(analysis.counts, (column,), [])
    rows = tally.rows(model_table(analysis.study.model_names.index(model)))
    by_value: Counter[str] = Counter()
    for key, stratum_rows in zip(tally.keys, rows.tolist(), strict=True):
        by_value[key[tally.columns.index(column)]] += stratum_rows
    return by_value
