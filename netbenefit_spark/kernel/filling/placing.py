"""Putting each kind of score into its buckets, and filling the tables that only that kind has."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from netbenefit_spark.arrays import Array, Bools
from netbenefit_spark.counts.sparse.accumulator import Addends, Product
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.tables import (
    SCORE,
    SCORE_SQUARED,
    WEIGHT,
    rank_score_table,
    rank_table,
    score_table,
)
from netbenefit_spark.kernel.filling.buckets import NO_SCORE, buckets_for
from netbenefit_spark.kernel.filling.builder import Places
from netbenefit_spark.kernel.filling.marker_steps import StepEncoder, steps_of
from netbenefit_spark.kernel.values.columns import Numbers
from netbenefit_spark.study.edges import score_edges
from netbenefit_spark.study.scores import Marker, Risk, Score
from netbenefit_spark.study.study import Study


class Targets(NamedTuple):
    """What some rows add, and where."""

    per_row: Addends  # 1, and any weights
    by_stratum: Sequence[Places]  # one for each counted grouping
    overall: Places


class Placer(Protocol):
    @property
    def binning(self) -> Binning:
        """The buckets of the scores that were placed so far."""

    def place(self, scores: Numbers, targets: Targets) -> Array:
        """Return each row's bucket, or NO_SCORE."""

    def levels(self, scores: Numbers) -> Array:
        """Return whole numbers that rise with the scores, and mean the same in every task.

        The level of a missing score means nothing.
        """

    def buckets_at(self, levels: Array, missing: Bools) -> Array:
        """Return the bucket of each level, and NO_SCORE for the `missing`."""


class _RiskPlacer:
    def __init__(self, study: Study, score: Score) -> None:
        self._model, self._ranked = (score.name,), not study.time
        self.binning = Binning(score_edges(study.thresholds))

    def place(self, scores: Numbers, targets: Targets) -> Array:
        placed = buckets_for(self.binning.edges, scores.single).of(scores.values)
        weights = targets.per_row.get(WEIGHT)
        weighted = weights * scores.values if isinstance(weights, np.ndarray) else scores.values
        if self._ranked:
            targets.overall.add(rank_table, self._model, targets.per_row, placed.rank)
            targets.overall.add(rank_score_table, self._model, {SCORE: weighted}, placed.rank)
        sums: Addends = {SCORE: weighted, SCORE_SQUARED: Product(SCORE, scores.values)}
        for places in targets.by_stratum:
            places.add(score_table, self._model, sums, placed.calibration_bin)
        return placed.bucket

    def levels(self, scores: Numbers) -> Array:
        return buckets_for(self.binning.edges, scores.single).of(scores.values).bucket

    def buckets_at(self, levels: Array, missing: Bools) -> Array:
        return np.where(missing, NO_SCORE, levels)


class _MarkerPlacer:
    def __init__(self, study: Study, score: Score) -> None:
        self._steps = StepEncoder()
        self.binning = self._steps.binning()

    def place(self, scores: Numbers, targets: Targets) -> Array:
        return self.buckets_at(self.levels(scores), np.isnan(scores.values))

    def levels(self, scores: Numbers) -> Array:
        return steps_of(scores)

    def buckets_at(self, levels: Array, missing: Bools) -> Array:
        buckets = self._steps.buckets_at(levels.astype(np.int64, copy=False), missing)
        self.binning = self._steps.binning()
        return buckets


PLACERS: dict[type[Score], Callable[[Study, Score], Placer]] = {
    Risk: _RiskPlacer,
    Marker: _MarkerPlacer,
}
