"""Pooling estimates and their variances: REML, Hartung-Knapp limits, and a new site's range."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from netbenefit_spark.analysis.pooling.estimates import TIE
from netbenefit_spark.arrays import Bools, Floats

_LEAST_VARIANCE = 1e-30  # so that sites that agree exactly, by rule, can be weighed
_FEWEST_EVENTS = 20
_UNSEEN = 2.5  # standard errors of τ². With fewer, simulated new sites are missed too often
_GRID = np.concatenate([[0], np.geomspace(1e-8, 1, 33)])


@dataclass(frozen=True)
class RandomEffects:
    estimates: Floats  # by site
    variances: Floats
    tau_squared: float
    small: float = 0  # the share of the sites that are not `is_large`, and so far from normal

    @classmethod
    def fit(cls, estimates: Floats, variances: Floats) -> "RandomEffects":
        from scipy import optimize  # slow to import, and only --pool needs it

        variances = np.maximum(variances, _LEAST_VARIANCE)

        def deviance(tau_squared: float) -> float:
            weights = 1 / (variances + tau_squared)
            residuals = estimates - weights @ estimates / weights.sum()
            return float(weights @ residuals**2 - np.log(weights).sum() + np.log(weights.sum()))

        # The likelihood can have two peaks, so a grid finds the higher.
        grid = _GRID * np.ptp(estimates) ** 2
        best = int(np.argmin(list(map(deviance, grid))))
        if not best:
            return cls(estimates, variances, 0)
        bounds = grid[[best - 1, min(best + 1, len(grid) - 1)]]
        options = {"xatol": 1e-6 * grid[best]}
        found = optimize.minimize_scalar(deviance, bounds=bounds, options=options)
        return cls(estimates, variances, float(found.x))

    @property
    def mean(self) -> float:
        return float(self._weights @ self.estimates / self._weights.sum())

    @property
    def se(self) -> float:
        """Hartung and Knapp's. That can be tiny by chance, so the plain error is a floor."""
        spread = self._weights @ (self.estimates - self.mean) ** 2 / (len(self.estimates) - 1)
        unseen = (1 + (_UNSEEN - 1) * self.small) * self._error_at_0
        weights = 1 / (self.variances + max(self.tau_squared, unseen))
        return float(np.sqrt(max(spread / self._weights.sum(), 1 / weights.sum())))

    def limits(self, level: float) -> tuple[float, float]:
        return self._around_the_mean(self.se, 1, level)

    def new_site_limits(self, level: float) -> tuple[float, float]:
        return self._around_the_mean(self._new_site_sd, 2, level)

    def chance_above_0(self) -> float:
        """Return the chance that a new site's own value is above 0."""
        is_known = self._new_site_sd**2 < 1e6 * _LEAST_VARIANCE
        chance = special.stdtr(len(self.estimates) - 2, self.mean / self._new_site_sd)
        return float(self.mean > TIE if is_known else chance)

    def shrunken(
        self, estimates: Floats, variances: Floats, as_fitted: bool = False
    ) -> tuple[Floats, Floats]:
        """Return some sites' estimates, drawn towards the mean, and their standard errors.

        `as_fitted` takes τ² and the mean as known.
        """
        between = self.tau_squared if as_fitted else self._between
        own = between / (between + np.maximum(variances, _LEAST_VARIANCE))
        se = np.sqrt(own * variances + (1 - own) ** 2 * self.se**2 * (not as_fitted))
        return self.mean + own * (estimates - self.mean), se

    @property
    def _weights(self) -> Floats:
        return 1 / (self.variances + self.tau_squared)

    @property
    def _between(self) -> float:
        """τ² is often too low by chance, so it is taken as at least what could have gone unseen."""
        return max(self.tau_squared, _UNSEEN * self._error_at_0)

    @property
    def _error_at_0(self) -> float:
        """The standard error of τ², if the sites do not differ."""
        return float(np.sqrt(2 / (self.variances**-2.0).sum()))

    @property
    def _new_site_sd(self) -> float:
        return float(np.sqrt(self._between + self.se**2))

    def _around_the_mean(self, sd: float, fitted: int, level: float) -> tuple[float, float]:
        width = float(special.stdtrit(len(self.estimates) - fitted, (1 + level) / 2)) * sd
        return self.mean - width, self.mean + width


def is_large(events: Floats) -> Bools:
    """Return the sites whose own standard errors can weigh them.

    A site's error moves with its estimate, which biases the mean by about 1 / events. More sites
    do not shrink that bias as they do the interval, so a large network needs larger sites.
    """
    return events >= max(_FEWEST_EVENTS, 2 * len(events))
