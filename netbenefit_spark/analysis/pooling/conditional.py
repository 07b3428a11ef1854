"""The means and each site's logits, written as standard scores given the covariance.

Logits held fixed pin the covariance down when sites are small, and scores of the between-site
distribution do so when sites are large. Scores of the conditional distribution do neither. That
distribution is approximated, but only as a change of variables: the density stays exact.
"""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.pooling.model import Binomials, covariance_factor
from netbenefit_spark.analysis.pooling.triangular import Lower
from netbenefit_spark.arrays import Floats

MEAN_RIDGE = 0.1  # keeps a mean's variance finite if the counts say nothing of it


@dataclass(frozen=True)
class Parabola:
    """Each log-likelihood, approximated as slope x - curvature x² / 2 in the logit x."""

    slope: Floats
    curvature: Floats

    @classmethod
    def around(cls, data: Binomials, logit: Floats, share: Floats, variance: Floats) -> "Parabola":
        """From the averages of the logit, of its proportion p and of p (1 - p)."""
        curvature = data.trials * variance
        return cls(data.successes - data.trials * share + curvature * logit, curvature)


class Conditional:
    """The map from scores to logits at one position of the chains.

    A position is the nine parameters, with scores in place of the three means.
    """

    def __init__(self, data: Binomials, parabola: Parabola, position: Floats) -> None:
        self.data = data
        slope, curvature = parabola.slope, parabola.curvature
        self.between = covariance_factor(position).inverse()
        self.within = self.between.gram().plus_diagonal(curvature).cholesky().inverse()
        pull = self.within.times(slope)
        coupling = self.within.times_diagonal(curvature)

        # What the parabolas say of the means, once the sites' logits are integrated out.
        lost = Lower(*(-entry.sum(axis=0) for entry in coupling.gram()))
        of_means = lost.plus_diagonal(curvature.sum(axis=1) + MEAN_RIDGE).cholesky().inverse()
        mean_slope = (slope - coupling.transpose_times(pull)).sum(axis=1)
        means = of_means.transpose_times(of_means.times(mean_slope) + position[:3])

        self.parameters = np.concatenate([means, position[3:]])
        self.centre = pull - coupling.times(means)
        # The normal density's constant and the Jacobians: the same whatever the sites' scores.
        of_sites = self.between.log_determinant() + self.within.log_determinant()
        self.log_scale = of_sites.sum(axis=0) + of_means.log_determinant()

    def place(self, scores: Floats) -> tuple[Floats, Floats]:
        """The logits that the scores stand for, and each site's term of the exact log density."""
        offset = self.within.transpose_times(self.centre + scores)
        logits = self.parameters[:3, None] + offset
        distance = (self.between.times(offset) ** 2).sum(axis=0)
        return logits, self.data.log_likelihood(logits) - distance / 2
