"""Rounding the counts of a grouping's strata, so that subtraction gives no small count back.

A total is exact and the strata add up to it. Over many thresholds, the rounding errors of the
large strata would average out, and leave the exact count of a lone small stratum. So where the
small counts among some siblings are small even together, a host takes them in before its own
count is rounded. The host is the sibling with most rows, of those whose count is not small.

All arrays are by (stratum, model, threshold or bin), or broadcast to that.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netbenefit_spark.analysis.rounding_rule import STEP, RoundingRule
from netbenefit_spark.arrays import Array, Bools, Floats, Ints


class Rounded(NamedTuple):
    """All that a reader learns of a count. The exact count lies between `low` and `high`."""

    low: Floats
    shown: Floats
    high: Floats
    is_small: Bools

    def less(self, part: "Rounded") -> "Rounded":
        ends = self.low - part.high, self.shown - part.shown, self.high - part.low
        return Rounded(*ends, np.array(False))

    def where(self, holds: Bools, elsewhere: "Rounded") -> "Rounded":
        return Rounded(*(np.where(holds, *pair) for pair in zip(self, elsewhere, strict=True)))

    @property
    def unless_small(self) -> Floats:
        return np.where(self.is_small, np.nan, self.shown)


@dataclass(frozen=True)
class Rounding:
    rule: RoundingRule
    # By stratum, numbered from 0: the strata with one parent, and then the whole grouping as one.
    families: tuple[Ints, ...]
    rows: Array
    too_few: Bools  # where patients are too few to show. All counts there are taken as small

    def of(self, counts: Array, unit: Floats | float = 1) -> Rounded:
        """`unit` is what one patient adds to the count: more than 1 with weights or many rows."""
        return self._hosting(counts, unit, 0, 0)

    def split(
        self, whole: Rounded, part: Array, rest: Array, units: tuple[Floats, Floats]
    ) -> tuple[Rounded, Rounded]:
        """Round the two counts that make up a `whole`, such as TP and FN.

        Only the smaller count is rounded, and the larger is the difference. If both were
        rounded, their sum would average out over many thresholds to the exact whole.
        """
        counts = part, rest
        is_small = [self._is_small(*each) for each in zip(counts, units, strict=True)]
        # A sibling's TP is its events less its FN. So if that FN is small, the exact total of TP
        # less the host's TP would reveal the FN. The host's TP is therefore lowered by that FN.
        first, second = (
            self._hosting(
                counts[own],
                units[own],
                *self._taken_in(counts[other], units[other], is_small[other] & ~is_small[own]),
            )
            for own, other in ((0, 1), (1, 0))
        )
        first_is_smaller = is_small[0] | (~is_small[1] & (first.shown <= second.shown))
        return (
            first.where(first_is_smaller, whole.less(second)),
            second.where(~first_is_smaller | is_small[1], whole.less(first)),
        )

    def _is_small(self, counts: Array, unit: Floats | float) -> Bools:
        return np.asarray(self.rule.is_small(counts, unit) | self.too_few)

    def _hosting(
        self, counts: Array, unit: Floats | float, drop: Floats | float, most_drop: Floats | float
    ) -> Rounded:
        """Round the counts, after hosts have taken in their siblings' small counts.

        A host with 100 that takes in 4 shows 105. A reader knows only that 0 to 12 were taken in,
        so the host's own count lies between 90 and 108. `drop` is subtracted before rounding: see
        `split` for the reason. A reader knows only its upper bound, `most_drop`.
        """
        is_small = self._is_small(counts, unit)
        more, most_more = self._taken_in(counts, unit, is_small)
        shown = self.rule.rounded(counts + more - drop, unit)
        limit, half_step = (
            np.asarray(self.rule.limit * unit),
            STEP / 2 * unit * bool(self.rule.limit),
        )
        reach = np.where(shown == limit / 2, limit / 2, half_step)
        large = Rounded(shown - reach - most_more, shown, shown + reach + most_drop, is_small)
        return Rounded(0 * limit, limit / 2, limit, is_small).where(is_small, large)

    def _taken_in(
        self, counts: Array, unit: Floats | float, is_small: Bools
    ) -> tuple[Floats, Floats]:
        """Return the small counts that each host takes in, and the most that they could be."""
        taken, most = np.zeros((2, *is_small.shape))
        waiting = is_small & ((self.rows > 0) | (counts != 0))
        ranks = np.where(is_small, -1, self.rows.argsort(axis=0, kind="stable").argsort(axis=0))
        for family in self.families if waiting.any() else ():
            highest = _by_family(np.maximum, ranks, family)
            is_host, has_a_host = ranks == highest, highest >= 0
            amounts = np.where(waiting, np.nan_to_num(counts), 0)
            together = _by_family(np.add, amounts / unit, family)
            moves = has_a_host & self.rule.is_small(together)
            heaviest = _by_family(np.maximum, waiting * unit, family)
            taken += (is_host & moves) * _by_family(np.add, amounts, family)
            most += (is_host & moves) * self.rule.limit * heaviest
            waiting = waiting & ~moves
        return taken, most


def _by_family(function: np.ufunc, values: Array, family: Ints) -> Array:
    """Reduce the values of each family's strata, and give each stratum its family's result."""
    order = np.argsort(family, kind="stable")
    starts = np.flatnonzero(np.diff(family[order], prepend=-1))
    return np.asarray(function.reduceat(values[order], starts)[family])
