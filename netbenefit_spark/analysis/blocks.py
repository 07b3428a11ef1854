"""Unpacking sparse counts into arrays, a block of strata and thresholds at a time.

A row's state is its band, slot and status. A binary outcome has one band and one slot.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.survival import censoring_weight, pseudo_values
from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.counting.cells import ROWS, Cells
from netbenefit_spark.counting.tally import POPULATION, WEIGHT, WEIGHT_SQUARED, Tally
from netbenefit_spark.study.decision import odds
from netbenefit_spark.study.edges import BAND_EDGES
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study

_BLOCK_SIZE = 1 << 18  # strata x thresholds x states


@dataclass(frozen=True)
class Reweighting:
    """Case-control data: each status's factor, and its reweighted sums over all strata."""

    factor: Floats
    weight: Floats
    squared: Floats


@dataclass(frozen=True)
class Context:
    """What a stratum's figures depend on, besides its own counts."""

    study: Study
    options: Options
    thresholds: Floats
    overall: Tally
    ranks: Tally
    reweighting: Reweighting | None

    @property
    def factor(self) -> Floats:
        return self.reweighting.factor if self.reweighting else np.ones(self.study.statuses)


@dataclass(frozen=True)
class RowSums:
    """A set of rows in each stratum and at each threshold: sums by (stratum, threshold, state)."""

    rows: Floats
    weight: Floats
    squared: Floats
    by_group: Floats | None  # weight by (stratum, threshold, patient group, state)

    def __sub__(self, inner: "RowSums") -> "RowSums":
        rows = self.rows - inner.rows
        left = rows > 0  # elsewhere a difference of floats is only rounding
        groups = (
            None
            if self.by_group is None or inner.by_group is None
            else self.by_group - inner.by_group
        )
        return RowSums(
            rows, left * (self.weight - inner.weight), left * (self.squared - inner.squared), groups
        )

    def at(self, thresholds: slice) -> "RowSums":
        groups = None if self.by_group is None else self.by_group[:, thresholds]
        return RowSums(
            self.rows[:, thresholds],
            self.weight[:, thresholds],
            self.squared[:, thresholds],
            groups,
        )


class Block:
    def __init__(
        self, context: Context, tally: Tally, strata: slice, grid: Floats, part: slice
    ) -> None:
        self.context, self.strata, self.part = context, strata, part
        self.thresholds = grid[part]
        self.odds = np.array([odds(threshold) for threshold in self.thresholds])
        self._tally = tally
        study = context.study
        self._event_slots = _event_slots(self._cells(POPULATION), bool(study.time_step))
        self._slots = (
            int(np.bincount(self._event_slots // len(tally.times), minlength=1).max()) + 2
            if study.time
            else 1
        )
        self._bands = len(BAND_EDGES) + 1 if context.options.risk_bands else 1
        self._row_sums: dict[str, RowSums] = {}

    def everyone(self, table: str) -> RowSums:
        return self._cumulated(table).at(slice(0, 1))

    def flagged(self, table: str) -> RowSums:
        return self._cumulated(table).at(slice(1, None))

    def forget(self, table: str) -> None:
        """Free the sums of a table that is not needed again."""
        self._row_sums.pop(table, None)

    def by_state(self, values: Array) -> Array:
        """Return `values` with the last axis, the state, split into (band, slot, status)."""
        return values.reshape(
            *values.shape[:-1], self._bands, self._slots, self.context.study.statuses
        )

    def by_status(self, values: Array) -> Array:
        return np.asarray(self.by_state(values).sum(axis=(-3, -2)))

    def pseudo_values(self, row_sums: RowSums) -> Floats:
        """Return the pseudo-value for the event of a row in this set, by state."""
        study = self.context.study
        if not study.time:
            return np.array([[[0.0, 1.0]]])
        return pseudo_values(self.by_state(row_sums.weight), bool(study.time_step)).reshape(
            row_sums.weight.shape
        )

    def censoring_weight(self, row_sums: RowSums) -> Floats:
        return censoring_weight(self.by_state(row_sums.weight).sum(axis=-3))

    def _cells(self, table: str) -> Cells:
        return self._tally.tables[table].between(self.strata.start, self.strata.stop)

    def _cumulated(self, table: str) -> RowSums:
        """Position 0 on the threshold axis is everyone; then those at or above each threshold."""
        if table in self._row_sums:
            return self._row_sums[table]
        cells, study = self._cells(table), self.context.study
        stratum, group, slot, status, bucket = cells.coordinates()
        binning = self._tally.binnings[table]
        band: Ints | int = 0
        if self._bands > 1:
            band = self._joined_bands(stratum, slot, binning.edges_below(BAND_EDGES)[bucket])
        state = (band * self._slots + self._local_slots(stratum, slot)) * study.statuses + status
        place = stratum * (len(self.thresholds) + 1) + binning.edges_below(self.thresholds)[bucket]
        size = (
            cells.shape.strata,
            len(self.thresholds) + 1,
            self._bands * self._slots * study.statuses,
        )

        def cumulated(values: Array, index: Ints, shape: tuple[int, ...]) -> Floats:
            sums = (
                np.bincount(index, values, int(np.prod(shape)))
                .astype(float, copy=False)
                .reshape(shape)
            )
            return np.cumsum(sums[:, ::-1], axis=1)[:, ::-1]

        counted = cells.sums.get(ROWS, np.zeros(0))
        factor = self.context.factor[status]
        weights = cells.sums.get(WEIGHT, counted) * factor
        index = place * size[2] + state
        rows = weight = squared = cumulated(counted, index, size)
        if study.weight or self.context.reweighting:
            weight = cumulated(weights, index, size)
            squared = cumulated(cells.sums.get(WEIGHT_SQUARED, counted) * factor**2, index, size)
        by_group = None
        if study.clustered:
            index = (place * cells.shape.groups + group) * size[2] + state
            by_group = cumulated(weights, index, (*size[:2], cells.shape.groups, size[2]))
        self._row_sums[table] = RowSums(rows, weight, squared, by_group)
        return self._row_sums[table]

    def _local_slots(self, stratum: Ints, slot: Ints) -> Ints | int:
        """Only the order of a stratum's own event times matters, so number the slots by those."""
        if self._slots == 1:
            return 0
        times = len(self._tally.times)
        passed = np.searchsorted(self._event_slots, stratum * times + slot, side="right")
        passed -= np.searchsorted(self._event_slots, stratum * times)
        return np.where(slot == times - 1, self._slots - 1, passed)

    def _joined_bands(self, stratum: Ints, slot: Ints, band: Ints) -> Ints:
        """A band in which nobody was followed to the horizon joins the one below."""
        followed = np.zeros((self.strata.stop - self.strata.start, self._bands), bool)
        last = slot == len(self._tally.times) - 1
        followed[stratum[last], band[last]] = True
        return np.asarray(np.maximum(followed.cumsum(axis=1) - 1, 0)[stratum, band])


def _event_slots(cells: Cells, stepped: bool) -> Ints:
    """Return stratum * slots + slot for each slot with an event (any row, with --time-step)."""
    if cells.shape.slots == 1:
        return np.zeros(0, np.int64)
    stratum, _, slot, status, _ = cells.coordinates()
    marks = (slot < cells.shape.slots - 1) & (stepped | (status > 0))
    return np.unique(stratum[marks] * cells.shape.slots + slot[marks])


def blocks(context: Context, tally: Tally, grid: Floats) -> Iterator[Block]:
    study, cells = context.study, tally.tables[POPULATION]
    slots = np.bincount(
        _event_slots(cells, bool(study.time_step)) // len(tally.times), minlength=len(tally.keys)
    )
    bands = len(BAND_EDGES) + 1 if context.options.risk_bands else 1
    states = ((slots + 2) * study.statuses * bands * (4 if study.clustered else 1)).tolist()
    thresholds = max(len(grid), 1)
    first = 0
    while first < len(states):
        stop, widest = first + 1, states[first]
        while (
            stop < len(states)
            and (stop + 1 - first) * max(widest, states[stop]) * thresholds <= _BLOCK_SIZE
        ):
            stop, widest = stop + 1, max(widest, states[stop])
        step = max(4 * _BLOCK_SIZE // widest, 1)
        for start in range(0, thresholds, step):
            yield Block(context, tally, slice(first, stop), grid, slice(start, start + step))
        first = stop
