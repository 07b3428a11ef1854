"""Pooling the sites of one grouping."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.accuracy import weight_by_bucket
from netbenefit_spark.analysis.blocks import Context
from netbenefit_spark.analysis.grid import Grid, model_axis
from netbenefit_spark.analysis.pooling.pool import Pooling, pool_counts
from netbenefit_spark.analysis.pooling.tables import read_table
from netbenefit_spark.counting.tally import Tally, model_table
from netbenefit_spark.study.names import MISSING, SITE


def pool_sites(
    context: Context, tally: Tally, progress: Callable[[int, int], None] | None
) -> Pooling:
    study, options = context.study, context.options
    # Rows with no site are a mixture of sites, not one more of them.
    tally = tally.relabelled(
        tally.columns, [None if key == (MISSING,) else key for key in tally.keys]
    )
    thresholds = context.thresholds
    grid = Grid(
        {
            "stratum": {SITE: np.array([key[0] for key in tally.keys], object)},
            "model": model_axis(study.model_names),
            "threshold": {"threshold": thresholds},
        }
    )
    for model in range(len(study.models)):
        # The last bucket below each threshold.
        under = np.searchsorted(tally.binnings[model_table(model)].edges, thresholds)
        below = weight_by_bucket(tally.tables[model_table(model)], context).cumsum(axis=-1)
        (tn, fn), (others, events) = (
            below[..., under].swapaxes(0, 1),
            below[..., -1:].swapaxes(0, 1),
        )
        grid.put({"tp": events - fn, "fp": others - tn, "fn": fn, "tn": tn}, model=model)
    counts = read_table(grid.frame(), None, None, options.harm or {})
    pooling = pool_counts(counts, options.level, options.seed, progress)
    (column,) = tally.columns
    labels = {name: pooling.sites[SITE] if name == column else None for name in study.stratum_names}
    shrunken = pd.DataFrame({"by": column, **labels}).join(pooling.sites.drop(columns=SITE))
    return Pooling(pooling.pooled, shrunken)
