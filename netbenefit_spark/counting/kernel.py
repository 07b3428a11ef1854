"""The kernel: batches of rows in, Counts out. Every feed runs this."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Ints
from netbenefit_spark.counting import patients, tally
from netbenefit_spark.counting.buckets import RANKING, Buckets, ranks_of
from netbenefit_spark.counting.builder import TallyBuilder, overall_tables, shape_of, stratum_tables
from netbenefit_spark.counting.cells import ROWS, Accumulator, Addends, Shape
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.encoders import TimeEncoder
from netbenefit_spark.counting.repeats import HISTOGRAM, bucket_of, hashes
from netbenefit_spark.counting.row_counts import TOLERABLE, Day, Reason, RowCounts
from netbenefit_spark.counting.rows import Batch, Rows, RowValidator
from netbenefit_spark.counting.size_limits import check_size
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.edges import CALIBRATION_EDGES, NOISE
from netbenefit_spark.study.names import PERIOD
from netbenefit_spark.study.study import PATIENT_GROUPS, Study

BATCH_ROWS = 1 << 17

_buckets = lru_cache(maxsize=8)(Buckets)


class Kernel:
    def __init__(self, study: Study, window: Window = ALL_DATES) -> None:
        self._study, self._window = study, window
        self._row_counts = RowCounts()
        self._times = TimeEncoder(study)
        self._binnings = stratum_tables(study)
        self._builders = [TallyBuilder(study, g, self._binnings) for g in study.counted_groupings]
        self._ranks = TallyBuilder(study, (PERIOD,) if study.period else (), overall_tables(study))
        self._bins = [
            self._binnings[tally.model_table(model)].edges_below(CALIBRATION_EDGES)
            for model in range(len(study.models))
        ]

    def add(self, batch: Batch) -> None:
        """With `per_patient`, a batch must hold all the rows of each patient in it."""
        study = self._study
        validator = RowValidator(study, self._window, self._row_counts, batch)
        rows = validator.rows()
        if not (size := len(rows.reason)):
            return
        if study.per_patient == "max" and rows.patient:
            unordered = patients.unordered_outcomes(rows, rows.patient)
            validator.refuse(unordered, Reason.unordered_outcome, study.outcome)
            patients.keep_highest_scores(rows, rows.patient)
        elif study.per_patient and rows.patient:
            patients.keep_first_or_last(rows, rows.patient, study.per_patient)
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
        row_counts, reason = self._row_counts, rows.reason
        if all(np.isnan(score.values.max()) for score in rows.scores):
            # The tables keep a row that no model scored, but no figure rests on it by default.
            unscored = np.all([np.isnan(score.values) for score in rows.scores], axis=0)
            why = np.where(rows.invalid_score, Reason.invalid_score, Reason.missing_score)
            reason = np.maximum(reason, unscored * why)

        def by_day(some: Bools) -> dict[Day, int]:
            counted: Counter[Day] = Counter()
            if len(rows.day.values) == 1:
                counted[rows.day.values[0]] = int(np.count_nonzero(some))
            elif some.any():
                for code, number in enumerate(np.bincount(rows.day.codes[some]).tolist()):
                    counted[rows.day.values[code]] += number
            return +counted

        present = np.flatnonzero(np.bincount(reason)).tolist() if reason.any() else [0]
        for one in map(Reason, present):
            row_counts.rows.update({(day, one): n for day, n in by_day(reason == one).items()})
        row_counts.events.update(by_day((rows.status == 1) & (reason == Reason.used)))
        if rows.invalid_score.any():
            row_counts.invalid.update(by_day(rows.invalid_score & ~np.isin(reason, TOLERABLE)))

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
        if rows.time:
            slot, status = self._times.place(rows.time, status)
        self._make_room()
        group = self._count_ids(rows, strata[-1])
        # Where each row's run of buckets starts, in each table that has buckets of its own.
        starts = [
            (
                _start(builder.tables[tally.model_table(0)].shape, stratum, group, slot, status),
                _start(builder.tables[tally.score_table(0)].shape, stratum, 0, 0, status),
            )
            for builder, stratum in zip(self._builders, strata, strict=False)
        ]
        rank_start = _start(shape_of(study, RANKING), strata[-1], 0, 0, status)
        self._count_scores(rows, starts, rank_start)

    def _count_ids(self, rows: Rows, period: Ints) -> Ints | int:
        """Add to the histograms of ids, and return each row's group of patients."""
        study, tables = self._study, self._ranks.tables
        for name, bucket in rows.unused_ids.items():
            index = period * HISTOGRAM.buckets + bucket
            _add(tables[tally.id_table(name)], index, {ROWS: 1}, bucket >= 0)
        if study.groups == 1 or not rows.patient:
            return 0
        hashed = hashes(rows.patient.values).take(rows.patient.codes)
        if study.label_key:
            index = period * HISTOGRAM.buckets + bucket_of(hashed, HISTOGRAM.buckets)
            tables[tally.KEYS].add(index, {ROWS: 1})
        return bucket_of(hashed, PATIENT_GROUPS) + bool(study.label_key)

    def _count_scores(self, rows: Rows, starts: list[tuple[Ints, Ints]], rank_start: Ints) -> None:
        weight = rows.weight
        each: Addends = {ROWS: 1}
        if weight is not None:
            each = {ROWS: 1, tally.WEIGHT: weight, tally.WEIGHT_SQUARED: weight**2}
        cells: list[list[Ints]] = [[] for _ in self._builders]
        scored = [~np.isnan(s.values) if np.isnan(s.values.sum()) else None for s in rows.scores]
        for model, (column, own) in enumerate(zip(rows.scores, scored, strict=True)):
            score = column.values if own is None else np.fmax(column.values, 0)
            raised = score + NOISE
            rank = ranks_of(raised)
            edges = self._binnings[tally.model_table(model)].edges
            bucket = _buckets(edges, column.single).of(raised, rank)
            weighted = score if weight is None else weight * score
            if not self._study.time:
                rank += rank_start
                ranks = self._ranks.tables
                _add(ranks[tally.rank_table(model)], rank, each, own)
                _add(ranks[tally.rank_score_table(model)], rank, {tally.SCORE: weighted}, own)
            sums = {tally.SCORE: weighted, tally.SCORE_SQUARED: weighted * score}
            bins = self._bins[model].take(bucket, mode="wrap")
            for builder, (start, bin_start), cell in zip(
                self._builders, starts, cells, strict=True
            ):
                cell.append(bucket + start)
                _add(builder.tables[tally.model_table(model)], cell[model], each, own)
                _add(builder.tables[tally.score_table(model)], bins + bin_start, sums, own)
        for builder, cell in zip(self._builders, cells, strict=True):
            _count_unscored(builder, rows, cell, scored, each)
            for pair in self._study.pairs:
                _count_pair(builder, pair, cell, scored, each)
            self._check_size()


# Which rows each model scored. None, for all of them, spares a copy of every array.
Scored = list[Bools | None]


def _count_unscored(
    builder: TallyBuilder, rows: Rows, cells: list[Ints], scored: Scored, each: Addends
) -> None:
    for model, own in enumerate(scored):
        if own is None:
            continue
        index = cells[model] // builder.tables[tally.model_table(model)].shape.buckets
        unscored = ~own & ~rows.for_other_models[model] if rows.for_other_models else ~own
        _add(builder.tables[tally.unscored_table(model)], index, each, unscored)
        if model == 0 and rows.for_other_models:  # `with_population` adds the rest
            _add(builder.tables[tally.POPULATION], index, each, rows.for_other_models[0])


def _count_pair(
    builder: TallyBuilder, pair: tuple[int, int], cells: list[Ints], scored: Scored, each: Addends
) -> None:
    masks = [mask for model in pair if (mask := scored[model]) is not None]
    both = np.all(masks, axis=0) if masks else None
    # A row is positive for both models when the lower of its two buckets is.
    lower = np.minimum(*(cells[model] for model in pair))
    _add(builder.tables[tally.pair_table(*pair)], lower, each, both)
    for model, versus in (pair, pair[::-1]):
        own, theirs = scored[model], scored[versus]
        if theirs is not None:
            only = ~theirs if own is None else own & ~theirs
            _add(builder.tables[tally.only_table(model, versus)], cells[model], each, only)


def _add(table: Accumulator, index: Ints, addends: Addends, some: Bools | None) -> None:
    if some is None:
        table.add(index, addends)
    elif some.any():
        taken = {name: v if isinstance(v, int) else v[some] for name, v in addends.items()}
        table.add(index[some], taken)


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
        unused_ids={name: buckets[some] for name, buckets in rows.unused_ids.items()},
        for_other_models=[mask[some] for mask in rows.for_other_models],
    )
