"""What the buckets of a table of counts mean. It is stored with the table, so no constant can
change the meaning of an old file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Floats, Ints


class Binning(NamedTuple):
    """What defines a table's buckets: edges, bits, reasons or a hash. With none, it has one."""

    edges: tuple[float, ...] = ()  # a score's bucket is the number of these at or below it
    leading_bits: tuple[int, ...] = ()  # the bits kept of a score's fraction; the lowest power of 2
    reasons: tuple[str, ...] = ()  # why the rows of each bucket were left out
    hashed: int = 0  # the number of buckets that ids are hashed into
    by_time: bool = False  # whether the table has a slot for each follow-up time

    @property
    def buckets(self) -> int:
        if self.leading_bits:
            bits, lowest = self.leading_bits
            return (-lowest << bits) + 1
        return self.hashed or len(self.reasons) or len(self.edges) + 1

    def edges_below(self, edges: Sequence[float] | Floats) -> Ints:
        """Return, for each bucket, how many of the sorted `edges` are at or below its start."""
        return np.searchsorted(edges, (-np.inf, *self.edges), side="right")

    def buckets_in(self, coarser: "Binning") -> Ints | None:
        """Return where each bucket goes in a common binning. None if they all stay."""
        if coarser == self:
            return None
        if self.reasons:
            return np.array([coarser.reasons.index(reason) for reason in self.reasons])
        return self.edges_below(coarser.edges)


def common_binning(binnings: Sequence[Binning]) -> Binning | None:
    """Return the finest binning that all of these can be summed into exactly, if there is one."""
    first, *others = dict.fromkeys(binnings)
    if len({binning._replace(edges=(), reasons=()) for binning in binnings}) > 1:
        return None
    for other in others:
        first = first._replace(
            edges=tuple(sorted({*first.edges} & {*other.edges})),
            reasons=tuple(dict.fromkeys(first.reasons + other.reasons)),
        )
    return first
