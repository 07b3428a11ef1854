"""The rest of a grouping, beside each stratum, and the two compared. Arrays are by stratum."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.estimation.limits.intervals import Estimate
from netbenefit_spark.analysis.estimation.proportions import Proportions
from netbenefit_spark.analysis.estimation.shares import estimate_of
from netbenefit_spark.arrays import Bools, Floats, Ints, ratio

_ROUNDING = 1e-12


class Share(NamedTuple):
    """What `estimation.shares` gives, in a form that strata can be added in."""

    part: Floats
    whole: Floats
    variance: Floats
    step: Floats
    degrees_of_freedom: Floats
    plain: Bools

    @classmethod
    def of(cls, share: Proportions) -> "Share":
        figures = share.totals[0], share.n, share.covariance[0, 0], share.step[0]
        return cls(*figures, share.degrees_of_freedom, share.plain)

    def estimate(self, level: float) -> Estimate:
        cell = self.part[None], self.variance[None, None], self.step[None], np.ones((1, 1))
        return estimate_of(Proportions(self.whole, *cell, *self[-2:]), level)


@dataclass(frozen=True)
class Rest:
    """Each stratum's rest is the other `sound` strata that have its parent."""

    parents: Ints
    sound: Bools
    # A stratum's rest also lacks the strata that have a higher strength and the opposite sign.
    strengths: Floats | None = None

    def sum(self, values: Floats) -> Floats:
        values = np.where(self.sound, values, 0)
        whole = np.bincount(self.parents, values)[self.parents]
        rest = whole - values - self._of_stronger(values)
        return np.where(rest > _ROUNDING * whole, rest, 0)

    def share(self, own: Share) -> Share:
        """The variance has a part within the strata, and one between them."""
        rest = replace(self, sound=self.sound & (own.whole > 0))
        p, whole, part = ratio(own.part, own.whole), rest.sum(own.whole), rest.sum(own.part)
        within = np.where(np.isnan(own.variance), p * (1 - p) * own.step, own.variance)
        sizes, mean = own.whole**2 * own.step, ratio(part, whole)
        between = (
            rest.sum(sizes * p**2) - 2 * mean * rest.sum(sizes * p) + mean**2 * rest.sum(sizes)
        )
        # Patients are hashed into the same groups in every stratum.
        finite = own.degrees_of_freedom[np.isfinite(own.degrees_of_freedom)]
        return Share(
            part,
            whole,
            ratio(rest.sum(own.whole**2 * within) + between.clip(0), whole**2),
            ratio(rest.sum(sizes), whole**2),
            np.full(len(p), finite.max() if len(finite) else np.inf),
            rest.sum(np.where(own.plain, 0.0, 1.0)) == 0,
        )

    def _of_stronger(self, values: Floats) -> Floats:
        if self.strengths is None:
            return 0 * values
        order, signs = np.argsort(-np.abs(self.strengths), kind="stable"), np.sign(self.strengths)
        by_sign = pd.DataFrame({sign: values * (signs == sign) for sign in (-1, 1)}).iloc[order]
        below, above = by_sign.groupby(self.parents[order]).cumsum().sort_index().to_numpy().T
        return np.asarray(np.select([signs > 0, signs < 0], [below, above], 0.0))


def difference(own: Estimate, rest: Estimate) -> Estimate:
    """Newcombe's interval."""
    value = own.value - rest.value
    down = np.hypot(own.value - own.low, rest.high - rest.value)
    up = np.hypot(own.high - own.value, rest.value - rest.low)
    return Estimate(value, np.hypot(own.se, rest.se), value - down, value + up)


def quotient(own: Estimate, rest: Estimate) -> Estimate:
    """Donner and Zou's interval, which allows for a share of 0."""

    def product(estimate: Estimate, limit: Floats) -> Floats:
        return limit * (2 * estimate.value - limit)

    both, value = own.value * rest.value, ratio(own.value, rest.value)
    own_low, own_high = product(own, own.low), product(own, own.high)
    rest_low, rest_high = product(rest, rest.low), product(rest, rest.high)
    low = ratio(own_low, both + np.sqrt((both**2 - own_low * rest_high).clip(0)))
    high = ratio(both + np.sqrt((both**2 - own_high * rest_low).clip(0)), rest_low)
    se = value * np.hypot(ratio(own.se, own.value), ratio(rest.se, rest.value))
    return Estimate(value, se, np.where((own.low == 0) & (rest.high > 0), 0, low), high)
