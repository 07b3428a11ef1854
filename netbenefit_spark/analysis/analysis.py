"""One analysis of some Counts. Each table is worked out when it is first asked for."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.blocks import Context, Reweighting
from netbenefit_spark.analysis.calibration import calibration
from netbenefit_spark.analysis.comparisons import comparisons
from netbenefit_spark.analysis.curves import curves
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.analysis.remembered import recall
from netbenefit_spark.analysis.sites import pool_sites
from netbenefit_spark.analysis.summary import summary
from netbenefit_spark.counting.acceptance import check_follow_up, check_usable
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import POPULATION, WEIGHT, WEIGHT_SQUARED, Tally, model_table
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.study.options import Options


class Analysis:
    def __init__(
        self, counts: Counts, options: Options, tallies: Sequence[Tally] | None = None
    ) -> None:
        """`tallies` are the strata to analyse, overall first. By default, every grouping's."""
        options = recall(options, counts.origins)
        _check_options(options, counts)
        check_usable(counts)
        check_follow_up(counts)
        self.counts, self.study, self.options = counts, counts.study, options
        self.tallies = tallies or [counts.tally(grouping) for grouping in self.study.groupings]
        self.context = Context(
            self.study, options, _reweighting(self.tallies[0], options.prevalence)
        )

    @cached_property
    def curves(self) -> pd.DataFrame:
        return curves(self.context, self.tallies)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return comparisons(self.context, self.tallies)

    @cached_property
    def summary(self) -> pd.DataFrame:
        return summary(self.context, self.tallies, self.counts.ranks.grouped(()), self.curves)

    @cached_property
    def calibration(self) -> pd.DataFrame:
        return calibration(self.context, self.tallies, self.tallies[0])

    def pool(self, column: str, progress: Callable[[int, int], None] | None = None) -> Pooling:
        return pool_sites(self.context, self.counts.tally((column,)), progress)


def _reweighting(overall: Tally, prevalence: float | None) -> Reweighting | None:
    """Cases and controls are reweighted once, over all strata, and keep their total."""
    cells = overall.tables[POPULATION]
    status = cells.coordinates()[3]
    weight, squared = (
        np.bincount(status, cells.sums.get(name, cells.sums[ROWS]), 2)
        for name in (WEIGHT, WEIGHT_SQUARED)
    )
    if not weight.any():
        raise InputError("no usable row: every weight is 0.")
    if prevalence is None:
        return None
    if not weight.all():
        raise InputError(
            "--prevalence needs both cases and controls, and these rows are all of one kind."
        )
    factor = np.array([1 - prevalence, prevalence]) * weight.sum() / weight
    return Reweighting(factor, factor * weight, factor**2 * squared)


def _check_options(options: Options, counts: Counts) -> None:
    faults, binnings = list(options.conflicts(counts.study)), counts.tallies[0].binnings
    models = range(len(counts.study.models))
    edges = set.intersection(*({*binnings[model_table(model)].edges} for model in models))
    if uncounted := sorted(set(options.grid(counts.study)) - edges):
        nearest = min(edges, key=lambda edge: abs(edge - uncounted[0]))
        faults.append(
            f"these counts have no threshold {uncounted[0]!r}; the nearest is {nearest!r}. "
            "Use that, or count again with the one you want."
        )
    if faults:
        raise UsageError("\n".join(faults))
