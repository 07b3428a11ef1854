"""Rows by all the stratum columns together, and by day.

They tell which strata of different groupings share rows, as a hospital and its country do. The
report needs that to hide small strata.
"""

import numpy as np

from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import POPULATION
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.kernel.by_day import DayTallyBuilder, by_group
from netbenefit_spark.kernel.rows import Rows
from netbenefit_spark.kernel.values.crossing import crossed
from netbenefit_spark.study import limits
from netbenefit_spark.study.study import Study


class CombinationCounter:
    """Counts nothing if one grouping has every column, and gives up past the limits."""

    def __init__(self, study: Study) -> None:
        self._columns = tuple(sorted(name for name, _ in study.strata))
        self._totals = DayTallyBuilder(self._columns, {POPULATION: (1, Binning(by_time=True))})
        self._counting = len(study.counted_groupings) > 1

    def add(self, rows: Rows) -> None:
        if not self._counting:
            return
        group, examples = rows.grouped_with(rows.day)
        keys = crossed([rows.strata[name][examples] for name in self._columns])
        usable = group[rows.reason == 0] if rows.reason.any() else group
        totals = np.bincount(usable, minlength=len(examples))
        self._totals.add(keys, rows.day[examples], {POPULATION: by_group({ROWS: totals[:, None]})})
        self._counting = len(self._totals.keys) <= limits.STRATA

    def tallies(self) -> tuple[Tally, ...]:
        return (self._totals.tally(),) if self._counting else ()
