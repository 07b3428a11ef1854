"""Tables whose axis of time slots holds days: the daily totals, and the combinations of strata."""

from collections.abc import Mapping

import numpy as np

from netbenefit_spark.arrays import Array, Ints
from netbenefit_spark.counts.daily import UNDATED
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import ROWS, Cells, Shape
from netbenefit_spark.counts.tally import Key, Tally
from netbenefit_spark.kernel.filling.growing import GrowingTable, room_for
from netbenefit_spark.kernel.values.columns import Coded
from netbenefit_spark.study.study import Grouping


class DayTallyBuilder:
    def __init__(self, columns: Grouping, tables: Mapping[str, tuple[int, Binning]]) -> None:
        """`tables` has each table's number of statuses, and its buckets."""
        self._columns = columns
        self.keys: dict[Key, int] = {}
        self._days: dict[int, int] = {}  # by ordinal
        self._room = 1, 1
        self._tables = {
            name: GrowingTable(Cells.empty(Shape(1, 1, 1, statuses, binning.buckets)), binning)
            for name, (statuses, binning) in tables.items()
        }

    def add(self, keys: Coded, days: Coded, totals: Mapping[str, Cells]) -> None:
        """Add the `totals`, by table, of some groups of rows. Each group has one key and one day.

        The groups are the strata of those Cells.
        """
        known, known_days = self.keys, self._days
        stratum = keys.mapped(lambda key: known.setdefault(key, len(known)), np.int64)
        ordinals = days.converted(lambda day: day.toordinal() if day else UNDATED)
        day = ordinals.mapped(lambda day: known_days.setdefault(day, len(known_days)), np.int64)
        self._room = room_for(len(known), self._room[0]), room_for(len(known_days), self._room[1])
        for table in self._tables.values():
            table.fit(*self._room)
        place = stratum * self._room[1] + day
        for name, cells in totals.items():
            width = cells.shape.statuses * cells.shape.buckets
            starts = np.searchsorted(cells.index, np.arange(len(place) + 1) * width)
            moves = ((place - np.arange(len(place))) * width).repeat(np.diff(starts))
            if len(cells):
                self._tables[name].sums.add(cells.index + moves, cells.sums)

    def tally(self) -> Tally:
        tables = {name: table.cells() for name, table in self._tables.items()}
        binnings = {name: table.binning for name, table in self._tables.items()}
        days = np.array(list(self._days) or [UNDATED], float)
        return Tally(self._columns, list(self.keys), days, tables, binnings)


def by_group(sums: Mapping[str, Array]) -> Cells:
    """Return the cells that hold rows, of sums with the shape (groups, buckets)."""
    groups, buckets = sums[ROWS].shape
    index: Ints = np.flatnonzero(sums[ROWS])
    held = {name: values.ravel()[index] for name, values in sums.items()}
    return Cells(Shape(groups, 1, 1, 1, buckets), index, held)
