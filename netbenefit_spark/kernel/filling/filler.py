"""Adding screened rows to a study's tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Ints
from netbenefit_spark.counts.found_models import with_models
from netbenefit_spark.counts.id_histogram import bucket_of, histogram_buckets
from netbenefit_spark.counts.refusals.size_limits import check_size
from netbenefit_spark.counts.sparse.accumulator import Addends, Product
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import (
    KEYS,
    WEIGHT,
    WEIGHT_SQUARED,
    TableKind,
    excluded_table,
    histogram_table,
    id_table,
    model_table,
    overall_tables,
    population_table,
    stratum_tables,
    unscored_table,
)
from netbenefit_spark.counts.terms import Tallies
from netbenefit_spark.kernel.alerts.counter import AlertCounter
from netbenefit_spark.kernel.alerts.tails import Tails
from netbenefit_spark.kernel.alerts.timeline import Timeline
from netbenefit_spark.kernel.filling.buckets import NO_SCORE
from netbenefit_spark.kernel.filling.builder import Models, Places, TallyBuilder
from netbenefit_spark.kernel.filling.model_days import DayCounter
from netbenefit_spark.kernel.filling.pairs import count_pair, pairs_that_overlap, start_pairs
from netbenefit_spark.kernel.filling.placing import PLACERS, Placer, Targets
from netbenefit_spark.kernel.filling.time_slots import TimeEncoder
from netbenefit_spark.kernel.long_format import predictions_in, split_by
from netbenefit_spark.kernel.rows import Block, Rows
from netbenefit_spark.kernel.values.columns import Coded, looked_up
from netbenefit_spark.kernel.values.id_hashes import unused_id_hashes
from netbenefit_spark.study.names import PERIOD
from netbenefit_spark.study.study import PATIENT_GROUPS, Study

BATCH_ROWS = 1 << 18
_FULL_TABLES = 12  # with more tables than this, each one's memory allowance shrinks in proportion
_PAIRS_BETWEEN_CHECKS = 32  # with hundreds of pairs, one batch can add twice the limit on cells

_Strata = dict[TallyBuilder, Ints]  # the number of the stratum of each combination in a batch


class Filler:
    def __init__(self, study: Study) -> None:
        self._times = TimeEncoder(study)
        self._placers: dict[str, Placer] = {}
        self._builders = [TallyBuilder(study, g, self._binning) for g in study.counted_groupings]
        self._overall = TallyBuilder(study, (PERIOD,) if study.period else (), self._binning)
        self._overlapping: list[Models] = []  # the pairs of models that have scored the same row
        self._take_up(study)

    def add(self, rows: Rows) -> None:
        if rows.model and not set(rows.model.values) <= set(self.study.model_values):
            self._take_up(with_models(self.study, rows.model.values))
        strata = {b: b.number_strata(rows) for b in (*self._builders, self._overall)}
        self._make_room()
        excluded = np.flatnonzero(rows.reason != 0)
        if rows.model:
            model = rows.model.mapped(self.study.model_values.index, np.int8)
            for position, own in split_by(excluded, model.take(excluded)):
                self._count_excluded(rows, own, strata, (self.study.scores[position].name,))
            excluded, blocks = predictions_in(self.study, rows, model)
        else:
            model, blocks = None, rows.blocks(BATCH_ROWS)
        self._count_excluded(rows, excluded, strata, ())
        if self.study.unused_ids:
            self._count_unused_ids(rows, strata, model)
        by_stratum = {builder: strata[builder] for builder in self._builders}
        days = DayCounter(rows, by_stratum) if rows.model and self.study.row_key else None
        for block in blocks:
            targets = self._targets(rows, block.rows, strata)
            self._count_usable(rows, block, targets)
            if days:
                days.add(block, targets.overall.status, self.study.model_names)
            self._check_cells()

    def add_alerts(
        self, rows: Rows | None, past: Rows | None, ahead: Rows | None, earlier: Tails
    ) -> Tails:
        """Replay some `rows` that were added. Return the tails that they and the `past` leave."""
        study = self.study
        if study.model_column:
            # A model with no row here may still share a day or an event with one that has.
            found = [track[1:] for track, tail in earlier.items() if len(tail.key)]
            found += [v for part in (past, ahead) if part and part.model for v in part.model.values]
            study = with_models(study, found)
            if rows:
                self._take_up(study)
        placers = {
            s.name: self._placers.get(s.name) or PLACERS[type(s)](study, s) for s in study.scores
        }
        strata = {builder: builder.number_strata(rows) for builder in self._builders if rows}

        def locate(chosen: Ints, status: Array, instead: Mapping[str, Coded]) -> list[Places]:
            if not (rows and len(chosen)):
                return []
            codes, numbered = rows.combinations.codes.take(chosen), strata
            if instead:
                columns = {name: column[chosen] for name, column in rows.strata.items()}
                elsewhere = replace(rows, reason=rows.reason[chosen], strata={**columns, **instead})
                numbered = {builder: builder.number_strata(elsewhere) for builder in strata}
                codes = elsewhere.combinations.codes
                self._make_room()
            group = self._groups(rows, chosen)
            return [Places(b, looked_up(numbered[b], codes), status, group) for b in numbered]

        counter = AlertCounter(study, Timeline(study, rows, past, ahead), earlier, placers, locate)
        counter.count(self._builders)
        self._check_cells()
        return counter.tails

    def tallies(self) -> Tallies:
        """Strata are in order of arrival; `Counts.sum` sorts them."""
        study, names, times = self.study, self.study.model_names, self._times.times
        tallies = [builder.tally(stratum_tables(study), names, times) for builder in self._builders]
        self._check_size(sum(tally.cells for tally in tallies))
        overall = overall_tables(study, study.unused_ids)
        return (*tallies, self._overall.tally(overall, names, np.array([np.inf])))

    def _groups(self, rows: Rows, chosen: Ints | slice) -> Ints | None:
        if rows.patient_hash is None:
            return None
        return bucket_of(rows.patient_hash[chosen], PATIENT_GROUPS) + self.study.spare_groups

    def _take_up(self, study: Study) -> None:
        """In long format, the study gains each model that is found."""
        self.study, names = study, study.model_names
        for score in study.scores:
            if score.name not in self._placers:
                self._placers[score.name] = PLACERS[type(score)](study, score)
        pairs: set[Models] = {(names[model], names[versus]) for model, versus in study.pairs}
        self._apart = pairs - set(self._overlapping)
        self._share_memory()

    def _binning(self, kind: TableKind, models: Models) -> Binning:
        return kind.binning(*(self._placers[model].binning for model in models))

    def _check_size(self, cells: int) -> None:
        strata = sum(len(builder.strata) for builder in self._builders)
        check_size(self.study, strata, len(self._times), cells)

    def _check_cells(self) -> None:
        self._check_size(sum(builder.sorted_cells for builder in self._builders))

    def _make_room(self) -> None:
        self._check_size(0)
        for builder in (*self._builders, self._overall):
            builder.make_room(len(self._times))

    def _share_memory(self) -> None:
        # The tables of unscored rows are mostly empty. A weighted cell takes five times the memory.
        filled = 1 + 2 * len(self.study.scores) + len(self._overlapping)
        filled *= len(self._builders) * (5 if self.study.weight else 1)
        for builder in self._builders:
            builder.memory_share = min(_FULL_TABLES / filled, 1)

    def _count_excluded(self, rows: Rows, chosen: Ints, strata: _Strata, owner: Models) -> None:
        for builder in self._builders if len(chosen) else ():
            stratum = looked_up(strata[builder], rows.combinations.codes[chosen])
            reason = rows.reason[chosen].astype(np.int16)
            builder.table(excluded_table, owner).add(stratum, {ROWS: 1}, reason)

    def _count_unused_ids(self, rows: Rows, strata: _Strata, model: Array | None) -> None:
        usable, named = (
            np.flatnonzero(rows.reason == 0),
            rows.columns.keys() & self.study.unused_ids,
        )
        hashes = {name: unused_id_hashes(rows.columns[name]) for name in named}
        for owner, own in [(None, usable)] if model is None else split_by(usable, model[usable]):
            period = looked_up(strata[self._overall], rows.combinations.codes[own])
            for column, bits in hashes.items():
                self._count_ids(id_table(column), owner, period, histogram_buckets(bits[own]))

    def _count_ids(self, histogram: str, owner: int | None, period: Ints, bucket: Array) -> None:
        kind, positions = histogram_table(histogram, owner)
        models = tuple(self.study.scores[position].name for position in positions)
        self._overall.table(kind, models).add(period, {ROWS: 1}, bucket)

    def _count_usable(self, rows: Rows, block: Block, targets: Targets) -> None:
        names = self.study.model_names
        buckets = {
            names[model]: self._placers[names[model]].place(scores, targets)
            for model, scores in block.scores.items()
        }
        if new_pairs := pairs_that_overlap(self._apart, buckets):
            self._overlapping += new_pairs
            self._apart -= set(new_pairs)
            self._share_memory()
            start_pairs(self._builders, new_pairs)
        for places in targets.by_stratum:
            places.add(population_table, (), targets.per_row)
            for model, (name, bucket) in zip(block.scores, buckets.items(), strict=True):
                places.add(model_table, (name,), targets.per_row, bucket)
                if bucket.min() == NO_SCORE:
                    is_unscored = (bucket == NO_SCORE) & ~block.absent.get(model, np.False_)
                    places.add(unscored_table, (name,), targets.per_row, _only(is_unscored))
            for done, pair in enumerate(self._overlapping, 1):
                count_pair(places, pair, buckets, targets.per_row)
                if done % _PAIRS_BETWEEN_CHECKS == 0:
                    self._check_cells()
        if self.study.label_key and rows.patient_hash is not None:
            bucket, period = (
                histogram_buckets(rows.patient_hash[block.rows]),
                targets.overall.stratum,
            )
            if not rows.model:
                self._count_ids(KEYS, None, period, bucket)
            for model, absent in block.absent.items() if rows.model else ():
                self._count_ids(KEYS, model, period, bucket | _only(~absent))

    def _targets(self, rows: Rows, chosen: Ints | slice, strata: _Strata) -> Targets:
        status, group, slot = rows.status[chosen], self._groups(rows, chosen), None
        if rows.time:
            time = replace(rows.time, values=rows.time.values[chosen])
            slot, status = self._times.place(time, status)
            self._make_room()
        per_row: Addends = {ROWS: 1}
        if rows.weight is not None:
            weight = rows.weight[chosen]
            per_row = {ROWS: 1, WEIGHT: weight, WEIGHT_SQUARED: Product(WEIGHT, weight)}
        codes = rows.combinations.codes[chosen]
        *by_stratum, overall = (
            Places(builder, looked_up(numbers, codes), status, group, slot)
            for builder, numbers in strata.items()
        )
        return Targets(per_row, by_stratum, overall)


def _only(kept: Bools) -> Array:
    """Return buckets: 0 for the rows that are kept, and -1, which is not counted, for the rest."""
    return kept.astype(np.int16) - 1
