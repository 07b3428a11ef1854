"""A rate from rounded counts, with an interval that holds the exact interval."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.report.disclosure.rounding import Rounded

_LADDER = 1.1  # an interval that must be widened takes a distance that is a power of this


class Rate(NamedTuple):
    """`least` and `most` allow for rounding alone. `low` and `high` allow for chance too."""

    low: Floats
    least: Floats
    value: Floats
    most: Floats
    high: Floats
    has_small: Bools  # whether the value rests on a small count

    def charged(self, cost: Floats, of_high: Floats) -> "Rate":
        low, least, value, most = (end - cost for end in self[:4])
        return Rate(low, least, value, most, self.high - of_high, self.has_small)

    def or_smaller(self, other: "Rate") -> "Rate":
        low, least, value, most, high = map(np.minimum, self[:5], other[:5])
        has_small = np.where(self.value <= other.value, self.has_small, other.has_small)
        return Rate(low, least, value, most, high, has_small)

    def holding(self, low: Floats, high: Floats) -> "Rate":
        """Widen the interval, in coarse steps, where the exact one from `low` to `high` is wider.

        That is where rows are weighted, censored or clustered, which counts alone do not show.
        """
        below, above = _on_the_ladder(self.least - low), _on_the_ladder(high - self.most)
        return self._replace(
            low=np.where(self.low <= low, self.low, self.least - below),
            high=np.where(self.high >= high, self.high, self.most + above),
        )

    def point(self, exact: Floats, resolution: float) -> Floats:
        """Return the value, but never with another sign than the `exact` one.

        Where a small count leaves the sign open there is no point, since the sign would tell that
        count. Rounding that is finer than the `resolution` cannot be seen, and does not matter.
        """
        is_open = (self.least * self.most <= 0) & (self.most - self.least >= resolution)
        value = np.where(~self.has_small & (self.value * exact < 0), 0, self.value)
        return np.where(is_open & self.has_small, np.nan, value)


class Sample(NamedTuple):
    """Some disjoint cells, such as TP, FP, FN and TN, and the size that rates are per."""

    cells: Sequence[Rounded]
    units: Sequence[Floats]  # by cell: what one patient adds
    n: Rounded
    is_plain: Bools  # the cells are counts of independent, unweighted, uncensored rows

    def rate(self, coefficients: Mapping[int, Array | float], z: Array | float) -> Rate:
        """Return the sum of coefficient x cell, over n, with limits `z` standard errors out."""
        value = sum(c * self.cells[cell].shown for cell, c in coefficients.items())
        (least, down), (most, up) = (self._extreme(coefficients, side, z) for side in (-1, 1))
        # The cells share n, which takes this much from the variance of independent counts.
        shared = self.is_plain * z**2 * ratio(np.clip(0, least, most) ** 2, self.n.high)
        # In other designs `holding` takes the width from the exact interval. An exact width would
        # give a small count away, so this formula sets a floor there too.
        has_small = reduce(np.logical_or, (self.cells[cell].is_small for cell in coefficients))
        has_floor = self.is_plain | has_small
        down, up = (has_floor * np.sqrt((squares - shared).clip(0)) for squares in (down, up))
        sizes = np.maximum(self.n.low, self.n.shown / 2), self.n.high
        low, least = (np.minimum(*(ratio(x, n) for n in sizes)) for x in (least - down, least))
        most, high = (np.maximum(*(ratio(x, n) for n in sizes)) for x in (most, most + up))
        return Rate(low, least, ratio(value, self.n.shown), most, high, has_small)

    def _extreme(
        self, coefficients: Mapping[int, Array | float], side: int, z: Array | float
    ) -> tuple[Floats, Floats]:
        """Return the sum at the ranges' worst corner, and the squared distance to its limit."""
        total = squares = np.zeros(1)
        for cell, c in coefficients.items():
            rises, unit = side * c > 0, self.units[cell]
            count = np.where(rises, self.cells[cell].high, self.cells[cell].low)
            distance = unit * z * (z / 2 + np.sqrt(np.abs(count) / unit + z**2 / 4))  # Wilson's
            distance = np.where(rises, distance, np.minimum(distance, np.abs(count)))
            total, squares = total + c * count, squares + (c * distance) ** 2
        return total, squares


def to_the_grain(estimate: Floats, grain: Floats, resolution: float) -> Floats:
    """Round a figure that needs more than four counts, such as a paired difference.

    `estimate` has the value, the lower limit and the upper limit on its first axis. Each becomes a
    multiple of `grain`, and the limits move outwards. A `grain` of 0 rounds nothing, and NaN
    withholds all but a figure that is just 0.
    """
    value, low, high = ratio(estimate, grain)
    point = np.where((np.abs(value) >= 1) | (grain < resolution), np.rint(value), np.nan)
    limits = outwards(np.floor(low) * grain, np.ceil(high) * grain, resolution)
    rounded = np.stack([point * grain, *limits])
    return np.where((grain == 0) | (estimate == 0).all(axis=0), estimate, rounded)


def outwards(low: Floats, high: Floats, resolution: float) -> tuple[Floats, Floats]:
    """Round limits to the digits that are printed, so that printing cannot narrow an interval."""
    below, above = (np.round(end / resolution, 6) for end in (low, high))
    return np.floor(below) * resolution, np.ceil(above) * resolution


def _on_the_ladder(distance: Floats) -> Floats:
    steps = np.ceil(np.log(distance.clip(1e-300)) / np.log(_LADDER))
    return np.asarray(_LADDER**steps)
