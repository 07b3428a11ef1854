"""What a stratum's figures depend on, besides its own counts."""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.follow_up import depends_on_score
from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import POPULATION, WEIGHT, WEIGHT_SQUARED, Tally, model_table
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
    dependent: tuple[bool, ...]  # by model: whether follow-up depends on its score, over all rows

    @classmethod
    def of(cls, counts: Counts, overall: Tally, options: Options) -> "Context":
        study = counts.study
        dependent = tuple(
            bool(study.time and depends_on_score(overall, model_table(m), bool(study.time_step))[0])
            for m in range(len(study.models))
        )
        thresholds, ranks = np.array(options.thresholds_for(study)), counts.ranks.grouped(())
        reweighting = _reweighting(overall, options.prevalence)
        return cls(study, options, thresholds, overall, ranks, reweighting, dependent)

    def needs_bands(self, tally: Tally, table: str, model: int) -> Bools:
        """Return the strata in which a model's risks are estimated within bands of its score.

        A small stratum cannot show the dependence that all rows show, yet has the same bias.
        """
        asked = self.options.risk_bands if self.study.time else False
        if asked is None and not self.dependent[model]:
            return depends_on_score(tally, table, bool(self.study.time_step))
        return np.full(len(tally.keys), asked is not False)

    @property
    def factor(self) -> Floats:
        return self.reweighting.factor if self.reweighting else np.ones(self.study.statuses)


def _reweighting(overall: Tally, prevalence: float | None) -> Reweighting | None:
    """Return the weights that bring all rows to `prevalence` and keep their total, or None."""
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
