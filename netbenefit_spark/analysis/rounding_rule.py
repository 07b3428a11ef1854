"""The rule by which counts are rounded for the report: OpenSAFELY's "midpoint 6", with a floor."""

import math
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Array, Floats

STEP = 6


class RoundingRule(NamedTuple):
    """With `fewest` 11, counts of 0 to 12 are "small". 13 to 18 show as 15, 19 to 24 as 21.

    0 is small too. Otherwise, with an exact total of 1, the zeros would show which stratum has it.
    """

    fewest: int = 0  # patients, for a stratum to be shown at all. 0 or 1 rounds nothing

    @property
    def limit(self) -> int:
        """The largest small count, or 0 if nothing is rounded."""
        return STEP * math.ceil(self.fewest / STEP) * (self.fewest > 1)

    def rounded(self, counts: Array | float, unit: Floats | float = 1) -> Floats:
        """Return the middle of each count's range. A weighted count is rounded in its `unit`."""
        if not self.limit:
            return np.asarray(counts, float)
        steps = np.ceil(np.round(counts / (STEP * unit), 9))
        is_small = self.is_small(counts, unit)
        return np.asarray(unit * np.where(is_small, self.limit / 2, STEP * (steps - 0.5)))

    def is_small(self, counts: Array | float, unit: Floats | float = 1) -> Array:
        return np.asarray((np.round(np.abs(counts) / unit, 9) <= self.limit) & bool(self.limit))

    def said(self, count: float) -> str:
        """Return a count for a sentence, such as "at most 12" or "about 1,080"."""
        if not self.limit:
            return f"{count:,.0f}"
        if self.is_small(count):
            return f"at most {self.limit}"
        return f"about {float(f'{self.rounded(count):.3g}'):,.0f}"


EXACT = RoundingRule()
