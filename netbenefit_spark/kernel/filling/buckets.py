"""Placing scores between edges exactly, in a time that does not depend on how many there are.

Positive floats sort as their bits do. A score's leading bits are its rank, one of 512 steps in each
power of two. A table gives the bucket at the foot of that step, and a comparison with the next edge
corrects it. Nothing is multiplied or rounded, which could carry a score across an edge.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.compiled import compiled_with_own_checks
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.tables import RANKING
from netbenefit_spark.study.edges import CALIBRATION_EDGES, NOISE

_BITS, _LOWEST_POWER = RANKING.leading_bits
_SHIFT, _LOWEST = 52 - _BITS, (1023 + _LOWEST_POWER) << _BITS
NO_SCORE = -1


class Placed(NamedTuple):
    """Where each score lies. A row with no score has NO_SCORE in all three."""

    rank: Array
    bucket: Array  # the number of edges at or below it
    calibration_bin: Array


class Buckets:
    def __init__(self, edges: Sequence[float], single: bool) -> None:
        """`single`: the scores were float32, where 0.7 is less than it is in float64."""
        exact = np.array(edges, np.float32 if single else np.float64).astype(np.float64)
        feet = ((np.arange(RANKING.buckets) + _LOWEST) << _SHIFT).view(np.float64)
        feet[0] = 0
        self._edges = np.append(exact, np.inf)
        self._at_foot = np.searchsorted(exact, feet, side="right").astype(np.uint16)
        self._bins = Binning(tuple(edges)).edges_below(CALIBRATION_EDGES)

    def of(self, scores: Floats) -> Placed:
        """The scores are NaN, or from 0 to 1."""
        placed = Placed(ranks_of(scores), *np.empty((2, len(scores)), np.int16))
        _place(scores, NOISE, self._edges, self._at_foot, self._bins, *placed)
        return placed


buckets_for = lru_cache(maxsize=8)(Buckets)


def ranks_of(scores: Floats) -> Array:
    ranks = np.empty(len(scores), np.int16)
    _rank(scores, NOISE, ranks)
    return ranks


@compiled_with_own_checks
def _rank(scores: Floats, noise: float, ranks: Array) -> None:
    assert len(ranks) == len(scores)
    for row in range(len(scores)):
        raised = np.float64(scores[row] + noise)
        rank = np.maximum((raised.view(np.int64) >> _SHIFT) - _LOWEST, 0)
        ranks[row] = NO_SCORE if np.isnan(raised) else rank


@compiled_with_own_checks
def _place(
    scores: Floats,
    noise: float,
    edges: Floats,
    at_foot: Array,
    bin_of: Ints,
    ranks: Array,
    buckets: Array,
    bins: Array,
) -> None:
    assert len(scores) == len(ranks) == len(buckets) == len(bins)
    assert len(bin_of) == len(edges)  # whose last is infinite, and so ends the search
    for row in range(len(scores)):
        if ranks[row] == NO_SCORE:
            buckets[row] = bins[row] = NO_SCORE
            continue
        assert scores[row] <= 1
        bucket = np.uint64(at_foot[np.uint16(ranks[row])])
        raised = scores[row] + noise
        bucket += np.uint64(raised >= edges[bucket])  # with no branch to guess wrong
        while raised >= edges[bucket]:  # seldom: only if several edges lie within one rank
            bucket += np.uint64(1)
        buckets[row], bins[row] = bucket, bin_of[bucket]
