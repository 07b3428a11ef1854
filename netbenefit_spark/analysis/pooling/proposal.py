"""Metropolis proposals for the nine parameters, fitted to each table's posterior in the warm-up."""

import numpy as np

from netbenefit_spark.analysis.pooling.model import PARAMETERS
from netbenefit_spark.arrays import Bools, Floats

DEGREES_OF_FREEDOM = 8
TARGET_ACCEPTANCE = 0.3


class Proposal:
    """An autoregressive step that is reversible for a multivariate t distribution.

    A short step is a random walk, which works however poor the fit. A step of 1 is an independent
    draw from the t, which is much faster once the fit is good. Each chain tunes its own step.
    """

    def __init__(self, centre: Floats, spread: Floats, tables: int, chains: int) -> None:
        self.chains = chains
        self.log_step = np.full(tables * chains, -1.0)
        self._set(np.tile(centre[:, None], tables), np.tile(np.diag(spread**2), (tables, 1, 1)))

    def draw(self, position: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """A new position, and the log Hastings correction."""
        size = position.shape[1]
        old = np.einsum("ijc,jc->ic", self.inverse, position - self.centre)
        old_distance = DEGREES_OF_FREEDOM + (old**2).sum(axis=0)
        scale = np.sqrt(old_distance / rng.chisquare(DEGREES_OF_FREEDOM + PARAMETERS, size))
        # The short steps among these free a chain from a corner that the t seldom visits.
        step = np.minimum(np.exp(self.log_step) * rng.uniform(0.3, 1.7, size), 1)
        new = np.sqrt(1 - step**2) * old + step * scale * rng.standard_normal(old.shape)
        new_distance = DEGREES_OF_FREEDOM + (new**2).sum(axis=0)
        correction = (DEGREES_OF_FREEDOM + PARAMETERS) / 2 * np.log(new_distance / old_distance)
        return self.centre + np.einsum("ijc,jc->ic", self.factor, new), correction

    def tune(self, accepted: Bools) -> None:
        self.log_step = np.minimum(self.log_step + 0.05 * (accepted - TARGET_ACCEPTANCE), 0.7)

    def refit(self, history: Floats) -> None:
        """Fit the t to draws, (draws, 9, tables x chains), taking a table's chains together."""
        by_chain = history.reshape(len(history), PARAMETERS, -1, self.chains)
        draws = by_chain.transpose(2, 1, 0, 3).reshape(by_chain.shape[2], PARAMETERS, -1)
        centre = draws.mean(axis=2, keepdims=True)
        count = draws.shape[2]
        covariance = (draws - centre) @ (draws - centre).transpose(0, 2, 1) / count
        # Few draws give noisy correlations, and a direction that is lost is never explored again.
        trust = count / (count + 100)
        diagonal = np.eye(PARAMETERS) * (covariance + 1e-8)
        self._set(centre[:, :, 0].T, trust * covariance + (1 - trust) * diagonal)

    def _set(self, centre: Floats, covariance: Floats) -> None:
        factor = np.linalg.cholesky(covariance)
        self.centre = np.repeat(centre, self.chains, axis=1)
        self.factor = np.repeat(factor.transpose(1, 2, 0), self.chains, axis=2)
        self.inverse = np.repeat(np.linalg.inv(factor).transpose(1, 2, 0), self.chains, axis=2)
