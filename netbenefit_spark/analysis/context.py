"""What a stratum's figures depend on, besides its own counts."""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.follow_up import Bands, bands_of, censoring_trend
from netbenefit_spark.arrays import Floats
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import (
    WEIGHT,
    WEIGHT_SQUARED,
    Tally,
    in_use_table,
    model_table,
)
from netbenefit_spark.errors import InputError
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study


@dataclass(frozen=True)
class Reweighting:
    """Case-control data: each status's factor, and its reweighted sums over all strata."""

    factor: Floats
    weight: Floats
    squared: Floats


@dataclass(frozen=True)
class Context:
    study: Study
    options: Options
    thresholds: Floats
    overall: Tally
    ranks: Tally
    reweighting: Reweighting | None
    trends: tuple[float, ...]  # by model: `censoring_trend` over all rows
    unscored_events: tuple[int, ...]  # by model: those where it is in use

    @classmethod
    def of(cls, counts: Counts, overall: Tally, options: Options) -> "Context":
        study, models = counts.study, range(len(counts.study.models))
        trends = tuple(
            censoring_trend(overall, model_table(m), bool(study.time_step))[0] if study.time else 0
            for m in models
        )
        unscored_events = tuple(
            min(int(tally.event_rows(in_use_table(m)).sum()) for tally in counts.tallies)
            for m in models
        )
        thresholds, ranks = np.array(options.thresholds_for(study)), counts.ranks.grouped(())
        reweighting = _reweighting(overall, options.prevalence)
        return cls(study, options, thresholds, overall, ranks, reweighting, trends, unscored_events)

    def bands(self, tally: Tally, table: str, model: int) -> Bands | None:
        """Return the bands of risk for one of a model's tables, if any stratum needs them.

        A small stratum cannot show the trend that all rows show, yet has the same bias.
        """
        asked, trend = self.options.risk_bands, np.zeros(len(tally.keys))
        if self.study.time and asked is None:
            trend = censoring_trend(tally, table, bool(self.study.time_step))
            trend = np.where(trend == 0, self.trends[model], trend)
        used = (trend != 0) | bool(asked)
        return bands_of(tally, table, used, trend) if used.any() else None

    @property
    def factor(self) -> Floats:
        return self.reweighting.factor if self.reweighting else np.ones(self.study.statuses)


def _reweighting(overall: Tally, prevalence: float | None) -> Reweighting | None:
    """Return the weights that bring all rows to `prevalence` and keep their total, or None."""
    cells = overall.rows_of_model(0)  # each patient once, which the population may not have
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
