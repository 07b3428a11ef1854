"""Intervals for sums of proportions: Wilson limits, combined by MOVER. See docs/methods.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
from scipy import special

from netbenefit_spark.analysis.estimation.proportions import Proportions
from netbenefit_spark.arrays import Floats, ratio

_FEW = 60  # past this count, Wilson's lower limit is low enough
_WIDER_TAIL = 1.4  # an exact limit errs less often than its tail, so 3.5% stands in for 2.5%

Coefficients = Mapping[int, Floats | float]  # by cell
Widths = dict[int, Floats]


@dataclass(frozen=True)
class Estimate:
    value: Floats
    se: Floats
    low: Floats
    high: Floats

    def corrected(self, optimism: Floats | float) -> "Estimate":
        """The upper limit stays, since the optimism is itself only an estimate."""
        return Estimate(self.value - optimism, self.se, self.low - optimism, self.high)

    def moved_to(self, value: Floats) -> "Estimate":
        """Return a better estimate of the same thing, with limits that hold both intervals."""
        move = value - self.value
        return Estimate(value, self.se, self.low + move.clip(max=0), self.high + move.clip(0))

    def limits(self, name: str) -> dict[str, Floats]:
        """Return the columns, without the standard error."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def columns(self, name: str) -> dict[str, Floats]:
        return {
            name: self.value,
            f"{name}_se": self.se,
            f"{name}_low": self.low,
            f"{name}_high": self.high,
        }


class Intervals:
    def __init__(self, proportions: Proportions, level: float) -> None:
        self._proportions = proportions
        cells = range(len(proportions.totals))
        variance = proportions.covariance[cells, cells]
        variance = np.where(variance < 1e-26, 0, variance)  # rounding, which has no correlation
        self._sd = np.sqrt(variance)
        self._correlation = {
            (i, j): np.nan_to_num(
                ratio(proportions.covariance[i, j], self._sd[i] * self._sd[j])
            ).clip(-1, 1)
            for i, j in combinations(cells, 2)
        }
        self._tail = (1 - level) / 2
        self._below, self._above = _wilson(proportions, variance, self._tail)

    def of(self, coefficients: Coefficients, less: Floats | float = 0) -> Estimate:
        """The sum of coefficient x proportion, less a constant."""
        value = self._value(coefficients, less)
        se = self._spread({cell: c * self._sd[cell] for cell, c in coefficients.items()})
        down, up = (
            self._spread(self._widths(coefficients, coefficients, side)) for side in (-1, 1)
        )
        # The cells are disjoint, so the sum lies between its least and its greatest coefficient.
        ends = np.broadcast_arrays(0, value + less, *coefficients.values())
        room = self._proportions.ceiling[0].clip(1)
        least, most = np.min(ends, axis=0) * room - less, np.max(ends, axis=0) * room - less
        return Estimate(value, se, np.maximum(value - down, least), np.minimum(value + up, most))

    def standard_score(self, coefficients: Coefficients) -> Floats:
        """Return how many standard errors the sum of coefficient x proportion lies from 0.

        NaN if the sum is fixed by design, so that its terms' errors cancel but for rounding.
        """
        terms = {cell: c * self._sd[cell] for cell, c in coefficients.items()}
        se, scale = self._spread(terms), sum(map(np.abs, terms.values()))
        return ratio(self._value(coefficients, 0), np.where(se > 1e-6 * scale, se, 0))

    def ratio(self, top: Coefficients, less: Floats | float, bottom: Coefficients) -> Estimate:
        """Fieller's interval: the ratios r for which top - r * bottom could be 0."""
        above, size = self.of(top, less), self._value(bottom, 0)
        value = ratio(above.value, np.maximum(size, 0))
        value = np.where(value > 1 + 1e-9, np.nan, value)  # separate estimates, under censoring
        cells = sorted({*top, *bottom})

        def less_times(r: Floats) -> Coefficients:
            return {cell: top.get(cell, 0) - r * bottom.get(cell, 0) for cell in cells}

        limits = []
        for side, limit in ((-1, above.low), (1, above.high)):
            # A limit of the ratio has the sign of the same limit of its top, and is at most 1.
            signs = less_times(np.where(limit > 0, 0.5, -0.5))
            here = self._widths(less_times(value), signs, side)
            slope = self._widths({cell: -side * bottom.get(cell, 0) for cell in cells}, signs, side)
            a, b, c = (
                self._product(here, here),
                self._product(here, slope),
                self._product(slope, slope),
            )
            discriminant = b**2 + a * (size**2 - c)
            divisor = np.sqrt(np.maximum(discriminant, 0)) - b
            step = np.where(
                a <= 0, 0, ratio(a, np.where(discriminant < 0, 0, np.maximum(divisor, 0)))
            )
            limits.append(value + side * step)
        se = self._spread({cell: c * self._sd[cell] for cell, c in less_times(value).items()})
        high = np.where(np.isnan(se), np.nan, np.fmin(limits[1], np.maximum(value, 1)))
        return Estimate(value, ratio(se, size), limits[0], high)

    def _value(self, coefficients: Coefficients, less: Floats | float) -> Floats:
        terms = [c * self._proportions.totals[cell] for cell, c in coefficients.items()]
        value = ratio(sum(terms), self._proportions.n) - less
        # 1 true and 9 false positives at 0.1 is a tie, whatever 9 * (1/9) rounds to.
        scale = ratio(sum(map(np.abs, terms)), self._proportions.n)
        return np.where(np.abs(value) <= 1e-14 * scale, 0, value)

    def _widths(self, coefficients: Coefficients, signs: Coefficients, side: int) -> Widths:
        return {
            cell: c
            * np.where(np.multiply(signs[cell], side) > 0, self._above[cell], self._below[cell])
            for cell, c in coefficients.items()
        }

    def _product(self, left: Widths, right: Widths) -> Floats:
        total = sum(left[cell] * right[cell] for cell in left)
        for i, j in combinations(sorted(left), 2):
            total = total + self._correlation[i, j] * (left[i] * right[j] + left[j] * right[i])
        return np.asarray(total)

    def _spread(self, widths: Widths) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self._product(widths, widths), 0)))


def critical_value(degrees_of_freedom: Floats, tail: float) -> Floats:
    student = special.stdtrit(np.minimum(degrees_of_freedom, 1e6), tail)
    return -np.asarray(np.where(np.isinf(degrees_of_freedom), special.ndtri(tail), student))


def _wilson(proportions: Proportions, variance: Floats, tail: float) -> tuple[Floats, Floats]:
    """The distances d with d² = z² Var(p + d), where the variance changes as a binomial's does."""
    z2 = critical_value(proportions.degrees_of_freedom, tail) ** 2
    filled = (proportions.p / proportions.ceiling).clip(0, 1)

    def distances(step: Floats) -> tuple[Floats, Floats]:
        a, b = 1 + z2 * step / proportions.ceiling, z2 * step * (0.5 - filled)
        root = np.sqrt(b**2 + a * z2 * variance)
        return (root - b) / a, (root + b) / a

    below, above = distances(proportions.step)
    if proportions.plain.any():
        n, counts = proportions.n, proportions.totals
        exact = proportions.plain & (proportions.step > 0)  # a cell that is empty by rule has none
        below = np.fmax(below, np.where(exact, _below_few(counts, n, tail), np.nan))
        above = np.fmax(above, np.where(exact, _below_few(n - counts, n, tail), np.nan))
    if proportions.plain.all():
        return below, above
    # Towards the nearer end, the variance can fall no faster than the cell's own rows allow, and
    # not below the part of it that is noise from censoring and not from counting.
    counting = proportions.ceiling * filled * (1 - filled)
    own = distances(np.fmin(proportions.step, ratio(variance, counting)))
    noise = np.sqrt(z2 * (variance - proportions.step * counting).clip(0))
    # Half a patient more on each side: the effective sizes are estimates, and often small.
    correction = ~proportions.plain * proportions.step / 2
    return (
        np.maximum(np.maximum(below, own[0]), noise) + correction,
        np.maximum(np.maximum(above, own[1]), noise) + correction,
    )


def _below_few(count: Floats, n: Floats, tail: float) -> Floats:
    """Return the distance down to the exact limit of a small count: Wilson's is too high there."""
    few, n = np.where(count < _FEW + 0.5, np.rint(count), 0).clip(0).astype(np.intp), np.rint(n)
    binomial, poisson = _exact_limits(min(_WIDER_TAIL * tail, 0.5))
    # With more rows than the table has, Bolshev's approximation from the Poisson limit serves.
    approximate = ratio(poisson[few], n - (few - 1 - poisson[few]) / 2)
    listed = binomial[few, np.fmin(n, 2 * _FEW).astype(np.intp)]
    return ratio(few, n) - np.where(n > 2 * _FEW, approximate, listed)


@lru_cache(maxsize=8)
def _exact_limits(tail: float) -> tuple[Floats, Floats]:
    """Return lower limits for a binomial proportion by (count, rows), and for a Poisson mean."""
    count, n = np.arange(_FEW + 1), np.arange(2 * _FEW + 1)
    binomial = special.betaincinv(count[:, None], n - count[:, None] + 1, tail)
    return np.nan_to_num(binomial), np.nan_to_num(special.gammaincinv(count, tail))
