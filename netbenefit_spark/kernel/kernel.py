"""The kernel: batches of rows in, Counts out. Every feed runs this."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from netbenefit_spark.arrays import Bools
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.row_counts import DUPLICATES, TOLERABLE, Day, Reason, RowCounts
from netbenefit_spark.kernel.alerts.replay import memory_length
from netbenefit_spark.kernel.alerts.tails import Tails, packed, since, together
from netbenefit_spark.kernel.choosing import choose_rows
from netbenefit_spark.kernel.combinations import CombinationCounter
from netbenefit_spark.kernel.daily import DailyCounter
from netbenefit_spark.kernel.duplicates import keep_last
from netbenefit_spark.kernel.filling.filler import Filler
from netbenefit_spark.kernel.outage_rows import leave_out_outages
from netbenefit_spark.kernel.rows import Batch, Rows
from netbenefit_spark.kernel.sampling import Sampler
from netbenefit_spark.kernel.validation import RowValidator
from netbenefit_spark.kernel.values.moments import NEVER, NO_TIME
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Study


@dataclass(frozen=True)
class Recipe:
    """All that decides what the kernel makes of some rows."""

    study: Study
    window: Window = ALL_DATES
    daily_totals: bool = False  # whether to keep the totals in which outages show
    daily_thresholds: tuple[float, ...] = ()  # at which those totals count the rows flagged
    outages: tuple[Outage, ...] = ()  # whose rows to leave out
    sampled: tuple[str, ...] = ()  # unused columns, which may turn out to be ids
    sampled_days: Window = ALL_DATES
    keeps_tails: bool = False  # whether the counts hold what a later partition's replay needs

    def start(self) -> "Kernel":
        return Kernel(self)


class Kernel:
    def __init__(self, recipe: Recipe) -> None:
        self._study = study = recipe.study
        self._window, self._outages = recipe.window, recipe.outages
        self._row_counts = RowCounts()
        self._filler = Filler(study)
        self._keeps_tails, self._tails = recipe.keeps_tails, list[bytes]()
        self._daily = DailyCounter(study, recipe.daily_thresholds) if recipe.daily_totals else None
        self._combinations = CombinationCounter(study)
        self._sampler = Sampler(study, recipe.sampled, recipe.sampled_days)

    def add(self, batch: Batch) -> None:
        """A batch must hold all the rows of each `row_key` in it, and of each silenced key."""
        if self._study.silenced:
            self.add_in_turn(batch, None, {})
        else:
            self._counted(batch)

    def add_in_turn(
        self, batch: Batch, ahead: Batch | None, earlier: Tails, is_history: bool = False
    ) -> Tails:
        """Add the rows of a span of time, with --silence. Return the tails for the next span.

        `earlier` has the tails of the spans before, and `ahead` the rows `bearing_on` this span.
        A span that `is_history` is only replayed.
        """
        rows, outside = (None, None) if is_history else self._counted(batch)
        if outside is not None:
            batch = {name: column.filter(pa.array(outside)) for name, column in batch.items()}
        past = self._screened(batch) if is_history or outside is not None else None
        if not (rows or past):
            return earlier
        times = [part.timing.time for part in (rows, past) if part and part.timing]
        first = min(int(time.min(initial=NEVER, where=time != NO_TIME)) for time in times)
        earlier = since(earlier, first - memory_length(self._study)) if first < NEVER else earlier
        tails = self._filler.add_alerts(
            rows, past, self._screened(ahead) if ahead else None, earlier
        )
        if self._keeps_tails and not is_history:
            self._tails.append(packed(tails))
        return together([earlier, tails])

    def result(self) -> Counts:
        daily = (self._daily.tally(),) if self._daily else ()
        study, terms = self._filler.study, (self._filler.tallies(),)
        combinations, samples = self._combinations.tallies(), self._sampler.samples()
        return Counts(
            study,
            terms,
            self._row_counts,
            (),
            daily,
            combinations,
            samples=samples,
            tails=tuple(self._tails),
        )

    def _counted(self, batch: Batch) -> tuple[Rows | None, Bools | None]:
        """Count the rows inside the window. Return those, and which rows lie outside."""
        study = self._study
        validator = RowValidator(study, self._window, self._row_counts, batch)
        rows = validator.rows()
        if not len(rows.reason):
            return None, validator.outside
        leave_out_outages(study, self._outages, rows)
        if self._daily:
            self._daily.add(rows)
        if not study.has_labels:
            _note(rows, self._row_counts)
            return rows, validator.outside
        if study.unique_on:
            keep_last(rows)
        choose_rows(study, rows, validator)
        _note(rows, self._row_counts)
        self._combinations.add(rows)
        self._sampler.add(rows)
        self._filler.add(rows)
        return rows, validator.outside

    def _screened(self, batch: Batch) -> Rows | None:
        """Read rows that are not counted here, and so whose faults are not recorded here."""
        rows = RowValidator(self._study, ALL_DATES, RowCounts(), batch).rows()
        if not len(rows.reason):
            return None
        leave_out_outages(self._study, self._outages, rows)
        if self._study.unique_on:
            keep_last(rows)
        return rows


def _note(rows: Rows, row_counts: RowCounts) -> None:
    """Add what became of each row to the `row_counts`."""
    reason = rows.reason
    if all(np.isnan(score.values.max()) for score in rows.scores):
        # The tables keep a row that no model scored, but no figure rests on it by default.
        unscored = np.all([np.isnan(score.values) for score in rows.scores], axis=0)
        why = np.where(rows.invalid_score, Reason.invalid_score, Reason.missing_score)
        reason = np.maximum(reason, unscored * why)

    def by_day(chosen: Bools) -> dict[Day, int]:
        counted: Counter[Day] = Counter()
        if len(rows.day.values) == 1:
            counted[rows.day.values[0]] = int(np.count_nonzero(chosen))
        elif chosen.any():
            for code, number in enumerate(np.bincount(rows.day.codes[chosen]).tolist()):
                counted[rows.day.values[code]] += number
        return +counted

    for kind in map(Reason, range(reason.max() + 1)):
        row_counts.rows.update({(day, kind): n for day, n in by_day(reason == int(kind)).items()})
    row_counts.events.update(by_day((rows.status == 1) & (reason == 0)))
    if rows.unmatched is not None:
        row_counts.unmatched.update(by_day(rows.unmatched & (reason < int(min(DUPLICATES)))))
    if rows.invalid_score.any():
        counted_elsewhere = np.isin(reason, [*TOLERABLE, *DUPLICATES])
        row_counts.invalid.update(by_day(rows.invalid_score & ~counted_elsewhere))
