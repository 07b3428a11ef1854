"""Placing scores between edges exactly, in a time that does not depend on how many there are.

Positive floats sort as their bits do. A score's leading bits are its rank, one of 512 steps in each
power of two. A table gives the bucket at the foot of that step, and a comparison with the next edge
corrects it. Nothing is multiplied or rounded, which could carry a score across an edge.
"""

from collections.abc import Sequence

import numpy as np

from netbenefit_spark.arrays import Floats, Ints
from netbenefit_spark.counting.binning import Binning

_BITS, _LOWEST_POWER = 9, -20  # scores under 2**-20 share rank 0
RANKING = Binning(leading_bits=(_BITS, _LOWEST_POWER))
_SHIFT, _LOWEST = 52 - _BITS, (1023 + _LOWEST_POWER) << _BITS
_MOST_CORRECTIONS = 8


def ranks_of(scores: Floats) -> Ints:
    """Return each score's fine bucket, from its float's leading bits. Scores are in 0 to 1."""
    ranks: Ints = scores.view(np.int64) >> _SHIFT
    ranks -= _LOWEST
    return np.maximum(ranks, 0, out=ranks)


class Buckets:
    def __init__(self, edges: Sequence[float], single: bool) -> None:
        """`single`: the scores were float32, where 0.7 is less than it is in float64."""
        exact = np.array(edges, np.float32 if single else np.float64).astype(np.float64)
        feet = ((np.arange(RANKING.buckets) + _LOWEST) << _SHIFT).view(np.float64)
        feet[0] = 0
        self._edges = np.append(exact, np.inf)
        self._at_foot = np.searchsorted(exact, feet, side="right")
        self._corrections = int(np.diff(self._at_foot).max())

    def of(self, scores: Floats, ranks: Ints) -> Ints:
        """The number of edges at or below each score."""
        if self._corrections > _MOST_CORRECTIONS:
            return np.searchsorted(self._edges, scores, side="right")
        buckets = self._at_foot.take(ranks, mode="wrap")
        for _ in range(self._corrections):
            buckets += scores >= self._edges.take(buckets, mode="wrap")
        return buckets
