"""How many rows tell as much as one patient."""

from collections.abc import Sequence

import numpy as np

from netbenefit_spark.analysis.estimation.clusters import by_group, hashed_groups
from netbenefit_spark.arrays import Floats, Ints, ratio
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.row_counts import DUPLICATES, Reason
from netbenefit_spark.counts.tables import POPULATION
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.monitoring.daily.table import Stratum
from netbenefit_spark.study.study import PATIENT_GROUPS, Grouping

_MARGIN = 1.15  # an estimate from 32 groups has a standard error of a quarter


def rows_per_patient(counts: Counts, strata: Sequence[Stratum]) -> tuple[Floats, Floats]:
    """Return how many of the rows read, and of those with the event, the average row's patient has.

    Patients fall into groups at random, so the spread of a stratum's groups shows their sizes.
    """
    sizes, read = np.ones((2, len(strata))), counts.row_counts.by_reason()
    groupings = [tuple(dict(stratum)) for stratum in strata]
    for grouping in dict.fromkeys(groupings) if counts.study.groups > 1 else ():
        own = [at for at, other in enumerate(groupings) if other == grouping]
        tally, place = strata_in(counts, grouping, [strata[at] for at in own])
        cells = tally.tables[POPULATION]
        for events in (0, 1):
            rows = np.zeros((len(own) + 1, cells.shape.groups))
            np.add.at(rows, place, by_group(cells.where(cells.along("statuses") >= events)))
            sizes[events, own], pooled = _patient_sizes(
                rows[:-1, hashed_groups(cells.shape.groups)]
            )
            sizes[events, 0] = max(sizes[events, 0], pooled)  # for all rows, which come first
    sizes = np.where(sizes >= 2, sizes * _MARGIN, 1)  # chance alone can nearly double a size of 1
    copies = sum(read[reason] for reason in (Reason.repeated_patient, *DUPLICATES))
    sizes *= 1 + copies / max(read[Reason.used], 1)
    return sizes[0], sizes[1]


def _patient_sizes(rows: Floats) -> tuple[Floats, float]:
    """Return each stratum's estimate, and that from all of them. `rows` is by (stratum, group)."""
    variances, means = rows.var(axis=1, ddof=1), rows.mean(axis=1)
    spread = ratio(variances, means)
    pooled = float(np.nan_to_num(ratio(variances.sum(), means.sum())))
    # A small stratum's window may hold just the end of a stay, and a large one's figure may be low
    # by chance, so all strata set a floor.
    large = rows.sum(axis=1) >= PATIENT_GROUPS * np.maximum(spread, 1)
    return np.fmax(spread, np.where(large, np.minimum(pooled, 2 * spread), pooled)), pooled


def strata_in(counts: Counts, grouping: Grouping, strata: Sequence[Stratum]) -> tuple[Tally, Ints]:
    """Return a tally that holds a `grouping`, and which of its `strata` each key is in, or -1."""
    holders = (tally for tally in counts.tallies if {*grouping} <= {*tally.columns})
    tally = min(holders, key=lambda tally: len(tally.keys))
    number = {stratum: at for at, stratum in enumerate(strata)}
    columns = [(column, tally.columns.index(column)) for column in grouping]
    places = [number.get(tuple((c, key[at]) for c, at in columns), -1) for key in tally.keys]
    return tally, np.array(places, np.int64)
