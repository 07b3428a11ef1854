"""Which strata of a grouping add up to one stratum of another, as hospitals do to a country."""

import numpy as np
import pandas as pd

from netbenefit_spark.arrays import Ints
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.counts.terms import added_combinations
from netbenefit_spark.study.study import Grouping

_MOSTLY = 0.95  # of the rows. A few miscoded rows do not undo a nesting


def families(counts: Counts, tally: Tally) -> Ints:
    """Number the strata, from 0, by their parent in the finest grouping that they nest in."""
    columns, groupings = set(tally.columns), counts.study.groupings
    parents = [tally.parents(by) for by in groupings if set(by) < columns]
    others = [by for by in counts.study.asked_groupings if not set(by) <= columns]
    for crossed in added_combinations(counts.combinations) if columns and others else ():
        if columns <= set(crossed.columns):
            parents += [_main_parents(crossed, tally, by) for by in others]
    coarser = [numbers for numbers in parents if numbers.max() + 1 < len(numbers)]
    return max(coarser, key=np.max, default=np.zeros(len(tally.keys), np.int64))


def _main_parents(crossed: Tally, tally: Tally, by: Grouping) -> Ints:
    """Return the stratum of `by` that holds most of each stratum, or 0 if the groupings cross.

    `crossed` has the rows of each combination of all columns.
    """
    number = {key: at for at, key in enumerate(tally.keys)}
    positions = list(map(crossed.columns.index, tally.columns))
    strata = [number.get(tuple(key[at] for at in positions), -1) for key in crossed.keys]
    rows = pd.Series(crossed.rows()).groupby([np.array(strata), crossed.parents(by)]).sum()
    main = rows.sort_values(kind="stable").groupby(level=0).tail(1)
    parents = pd.Series(main.index.get_level_values(1), main.index.get_level_values(0))
    is_nested = main.sum() >= _MOSTLY * rows.sum()
    numbers = parents.reindex(range(len(tally.keys)), fill_value=0) * is_nested
    return np.asarray(pd.factorize(numbers)[0])
