"""The kernel: batches of rows in, Counts out. Every feed runs this."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.counting import tally
from netbenefit_spark.counting.binning import Binning
from netbenefit_spark.counting.buckets import RANKING, Buckets, ranks_of
from netbenefit_spark.counting.cells import ROWS, Accumulator, Addends, Shape
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.encoders import StratumEncoder, TimeEncoder
from netbenefit_spark.counting.patients import keep_one_row_each
from netbenefit_spark.counting.row_counts import Reason, RowCounts
from netbenefit_spark.counting.rows import Batch, Rows, RowValidator, patient_group
from netbenefit_spark.counting.size_limits import check_size
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.edges import CALIBRATION_EDGES, NOISE, score_edges
from netbenefit_spark.study.names import PERIOD
from netbenefit_spark.study.study import Grouping, Study

BATCH_ROWS = 1 << 17

_buckets = lru_cache(maxsize=8)(Buckets)


class _TallyBuilder:
    """Accumulates one Tally. Its tables are over-allocated, for strata and times not yet seen."""

    def __init__(self, study: Study, grouping: Grouping, binnings: dict[str, Binning]) -> None:
        self.strata, self.binnings = StratumEncoder(grouping), binnings
        # A weighted cell takes five times the memory.
        tables = len(binnings) * len(study.counted_groupings) * (5 if study.weight else 1)
        self.tables = {
            name: Accumulator(_shape(study, binning), tables=tables)
            for name, binning in binnings.items()
        }

    def make_room(self, times: int) -> None:
        for name, table in self.tables.items():
            shape = table.shape._replace(
                strata=_room(table.shape.strata, len(self.strata.numbers)),
                slots=_room(table.shape.slots, times) if self.binnings[name].by_time else 1,
            )
            if shape != table.shape:
                table.grow(shape)

    def tally(self, times: Floats) -> Tally:
        tables = {name: table.cells() for name, table in self.tables.items()}
        return Tally(self.strata.grouping, list(self.strata.numbers), times, tables, self.binnings)


def _room(have: int, need: int) -> int:
    return have if need <= have else max(need, have + have // 2)


class Kernel:
    def __init__(self, study: Study, window: Window = ALL_DATES) -> None:
        self._study, self._window = study, window
        self._row_counts = RowCounts()
        self._times = TimeEncoder(study)
        self._binnings = _binnings(study)
        self._builders = [_TallyBuilder(study, g, self._binnings) for g in study.counted_groupings]
        ranked = () if study.time else range(len(study.models))
        self._ranks = _TallyBuilder(
            study,
            (PERIOD,) if study.period else (),
            {tally.rank_table(model): RANKING for model in ranked},
        )
        self._bins = [
            self._binnings[tally.model_table(model)].edges_below(CALIBRATION_EDGES)
            for model in range(len(study.models))
        ]

    def add(self, batch: Batch) -> None:
        """With `per_patient`, a batch must hold all the rows of each patient in it."""
        study = self._study
        rows = RowValidator(study, self._window, self._row_counts, batch).rows()
        if not (size := len(rows.reason)):
            return
        if study.per_patient and rows.patient:
            keep_one_row_each(rows, rows.patient, study.per_patient)
        self._note(rows)
        strata = [
            builder.strata.number(rows.strata, size) for builder in (*self._builders, self._ranks)
        ]
        if rows.reason.any():
            self._count_excluded(rows.reason, strata)
            usable = np.flatnonzero(rows.reason == Reason.used)
            rows, strata = _taken(rows, usable), [stratum[usable] for stratum in strata]
        self._count_usable(rows, strata)

    def counts(self) -> Counts:
        """Return the counts so far. Strata are in order of arrival; `Counts.sum` sorts them."""
        self._check_size(Accumulator.filled_cells)
        tallies = [builder.tally(self._times.times).with_population() for builder in self._builders]
        ranks = self._ranks.tally(np.array([np.inf]))
        return Counts(self._study, ((*tallies, ranks),), self._row_counts)

    def _note(self, rows: Rows) -> None:
        if len(rows.day.values) == 1 and not rows.reason.any():
            self._row_counts.rows[rows.day.values[0], Reason.used] += len(rows.reason)
            return
        counted = np.bincount(rows.day.codes * len(Reason) + rows.reason)
        for cell in np.flatnonzero(counted).tolist():
            day, reason = divmod(cell, len(Reason))
            self._row_counts.rows[rows.day.values[day], Reason(reason)] += int(counted[cell])

    def _check_size(
        self, cells_of: Callable[[Accumulator], int] = lambda t: t.sorted_cells
    ) -> None:
        strata = sum(len(builder.strata.numbers) for builder in self._builders)
        cells = sum(cells_of(t) for builder in self._builders for t in builder.tables.values())
        check_size(self._study, strata, len(self._times), cells)

    def _make_room(self) -> None:
        self._check_size()
        for builder in (*self._builders, self._ranks):
            builder.make_room(len(self._times))

    def _count_excluded(self, reason: Array, strata: list[Ints]) -> None:
        self._make_room()
        rows = np.flatnonzero(reason)
        for builder, stratum in zip(self._builders, strata, strict=False):
            builder.tables[tally.EXCLUDED].add(
                stratum[rows] * len(Reason) + reason[rows], {ROWS: 1}
            )

    def _count_usable(self, rows: Rows, strata: list[Ints]) -> None:
        study, status = self._study, rows.status
        slot: Ints | int = 0
        group: Ints | int = 0
        if rows.time:
            slot, status = self._times.place(rows.time, status)
        if rows.patient and study.clustered:
            group = rows.patient.mapped(lambda text: patient_group(text, study.groups), np.int64)
        self._make_room()
        # Where each row's run of buckets starts, in each table that has buckets of its own.
        starts = [
            (
                _start(builder.tables[tally.model_table(0)].shape, stratum, group, slot, status),
                _start(builder.tables[tally.score_table(0)].shape, stratum, 0, 0, status),
            )
            for builder, stratum in zip(self._builders, strata, strict=False)
        ]
        rank_start = _start(_shape(study, RANKING), strata[-1], 0, 0, status)
        self._count_scores(rows, starts, rank_start)

    def _count_scores(self, rows: Rows, starts: list[tuple[Ints, Ints]], rank_start: Ints) -> None:
        weight = rows.weight
        each: Addends = {ROWS: 1}
        if weight is not None:
            each = {ROWS: 1, tally.WEIGHT: weight, tally.WEIGHT_SQUARED: weight**2}
        cells: list[list[Ints]] = [[] for _ in self._builders]
        for model, column in enumerate(rows.scores):
            score = column.values
            raised = score + NOISE
            rank = ranks_of(raised)
            edges = self._binnings[tally.model_table(model)].edges
            bucket = _buckets(edges, column.single).of(raised, rank)
            if self._ranks.tables:
                self._ranks.tables[tally.rank_table(model)].add(rank + rank_start, each)
            weighted = score if weight is None else weight * score
            sums = {tally.SCORE: weighted, tally.SCORE_SQUARED: weighted * score}
            bins = self._bins[model].take(bucket, mode="wrap")
            for builder, (start, bin_start), cell in zip(
                self._builders, starts, cells, strict=True
            ):
                cell.append(bucket + start)
                builder.tables[tally.model_table(model)].add(cell[model], each)
                builder.tables[tally.score_table(model)].add(bins + bin_start, sums)
        for builder, cell in zip(self._builders, cells, strict=True):
            for model, versus in self._study.pairs:
                # A row is positive for both models when the lower of its two buckets is.
                both = np.minimum(cell[model], cell[versus])
                builder.tables[tally.pair_table(model, versus)].add(both, each)
            self._check_size()


def _binnings(study: Study) -> dict[str, Binning]:
    by_bucket = Binning(score_edges(study), by_time=True)
    binnings = {tally.EXCLUDED: Binning(reasons=tuple(reason.name for reason in Reason))}
    for model in range(len(study.models)):
        binnings[tally.model_table(model)] = by_bucket
        binnings[tally.score_table(model)] = Binning(CALIBRATION_EDGES)
    return binnings | {tally.pair_table(*pair): by_bucket for pair in study.pairs}


def _shape(study: Study, binning: Binning) -> Shape:
    groups = study.groups if binning.by_time else 1
    return Shape(1, groups, 1, 1 if binning.reasons else study.statuses, binning.buckets)


def _start(shape: Shape, stratum: Ints, group: Ints | int, slot: Ints | int, status: Array) -> Ints:
    start = stratum
    if shape.groups > 1:
        start = start * shape.groups + group
    if shape.slots > 1:
        start = start * shape.slots + slot
    start = start * shape.statuses
    start += status
    start *= shape.buckets
    return start


def _taken(rows: Rows, some: Ints) -> Rows:
    """The columns that are counted, for some of the rows."""
    return replace(
        rows,
        status=rows.status[some],
        scores=[replace(score, values=score.values[some]) for score in rows.scores],
        time=rows.time and replace(rows.time, values=rows.time.values[some]),
        weight=None if rows.weight is None else rows.weight[some],
        patient=rows.patient and rows.patient[some],
    )
