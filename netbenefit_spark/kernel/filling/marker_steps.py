"""A marker has any range, so it is counted in steps that need no look at the data.

The edges are the numbers of three significant digits, and the whole numbers up to 10,000. An even
step is one edge exactly, and an odd step all that lies between two. So a cut-off is exact whichever
way the marker runs. Step 0 is the number 0, and negative numbers mirror positive ones.
"""

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Floats, Ints
from netbenefit_spark.compiled import compiled
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.kernel.filling.buckets import NO_SCORE
from netbenefit_spark.kernel.values.columns import Numbers

_POWERS = np.arange(-100, 101)  # of ten
_DIGITS = np.where(_POWERS == 3, 4, 3)
_LOWEST = 10 ** (_DIGITS - 1)  # by power of ten: the digits of its first edge
_FIRST = np.cumsum(9 * _LOWEST) - 9 * _LOWEST  # and the number of that edge
STEPS = 2 * int(_FIRST[-1]) + 3  # from 0 up
_STARTS: Floats = np.power(10.0, _POWERS)
_SCALES: Floats = np.power(10.0, _DIGITS - 1 - _POWERS)
# By a float's binary exponent: the position of the power of ten below it, or -1.
_POWER_AT = np.searchsorted(_STARTS, np.ldexp(1.0, np.arange(-1023, 1024)), side="right") - 1
# A value this near an edge, as a share of it, is on it: in float32, 37.1 is 37.099998.
_NOISE, _FLOAT32_NOISE = 1e-12, 1e-7


def steps_of(marker: Numbers) -> Ints:
    """Return the step of each value. That of a missing value means nothing."""
    noise = _FLOAT32_NOISE if marker.single else _NOISE
    return _steps(marker.values, noise, _POWER_AT, _STARTS, _SCALES, _FIRST - _LOWEST)


def edge_at_or_below(steps: Ints) -> Ints:
    return steps - (steps & 1)


def values_of(steps: Ints) -> Floats:
    """Return the numbers that these even steps stand for."""
    edge = np.maximum(np.abs(steps) // 2 - 1, 0)
    at = np.searchsorted(_FIRST, edge, side="right") - 1
    digits, power = edge - _FIRST[at] + _LOWEST[at], _POWERS[at] - _DIGITS[at] + 1
    sizes = [float(f"{d}e{p}") for d, p in zip(digits, power, strict=True)]
    return np.asarray(np.sign(steps) * np.array(sizes))


class StepEncoder:
    """Numbers a marker's steps in order of arrival, so that its tables need few buckets."""

    def __init__(self) -> None:
        self._numbers = np.zeros(2 * STEPS, np.int32)  # from 1, and 0 for a step not yet seen
        self._steps = np.zeros(2 * STEPS, np.int32)
        self._seen, self.room = 0, 1

    def buckets_at(self, steps: Ints, missing: Bools) -> Array:
        buckets = np.empty(len(steps), np.int32)
        self._seen = _number(missing, steps, self._numbers, self._steps, self._seen, buckets)
        if self._seen > self.room:
            self.room = self._seen + self._seen // 4
        return buckets

    def binning(self) -> Binning:
        """Return a binning with `room` for more steps. Its spare buckets repeat the first."""
        steps = self._steps[: self._seen].tolist() or [0]
        return Binning(steps=(*steps, *steps[:1] * (self.room - len(steps))))


@compiled
def _steps(
    values: Floats, noise: float, power_at: Ints, starts: Floats, scales: Floats, offsets: Ints
) -> Ints:
    steps = np.zeros(len(values), np.int64)
    for row in range(len(values)):
        size = np.float64(abs(values[row]))
        if not size > 0:
            continue
        at, step = power_at[np.uint64(size.view(np.int64) >> 52)], 1
        at += size >= starts[np.uint64(min(at + 1, len(starts) - 1))]
        if at >= 0:
            digits = size * scales[np.uint64(at)]
            whole = np.int64(digits * (1 + noise))
            step = 2 * (offsets[np.uint64(at)] + whole + 1) + (digits > whole * (1 + noise))
        steps[row] = step if values[row] > 0 else -step
    return steps


@compiled
def _number(
    missing: Bools, steps: Ints, numbers: Array, in_order: Array, seen: int, buckets: Array
) -> int:
    for row in range(len(steps)):
        if missing[row]:
            buckets[row] = NO_SCORE
            continue
        at = np.uint64(steps[row] + STEPS)
        if not numbers[at]:
            in_order[seen] = steps[row]
            seen += 1
            numbers[at] = seen
        buckets[row] = numbers[at] - 1
    return seen
