"""The analysis of Counts. A table is worked out when asked for, a piece of its strata at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from netbenefit_spark.analysis.cautions.assumptions import method_cautions
from netbenefit_spark.analysis.cautions.data import data_cautions
from netbenefit_spark.analysis.cautions.doubts import doubts
from netbenefit_spark.analysis.cautions.mistakes import likely_mistakes, missed_range
from netbenefit_spark.analysis.cautions.outage_effects import outages_of, skipped_checks
from netbenefit_spark.analysis.cautions.outage_sentences import outage_notices
from netbenefit_spark.analysis.context import Context, check_options
from netbenefit_spark.analysis.curves.comparisons import comparisons
from netbenefit_spark.analysis.curves.table import curves
from netbenefit_spark.analysis.decisions.choice import decisions
from netbenefit_spark.analysis.decisions.remedies import remedies
from netbenefit_spark.analysis.decisions.remedy import UNPUBLISHED
from netbenefit_spark.analysis.disparities.table import disparities, shares
from netbenefit_spark.analysis.estimation.clusters import with_key_as_patient
from netbenefit_spark.analysis.estimation.unscored import check_no_alert, with_rows_in_use
from netbenefit_spark.analysis.grid import Grid, as_arrow
from netbenefit_spark.analysis.performance.calibration import calibration
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.analysis.pieces import Maker, in_threads, kept_pieces, split
from netbenefit_spark.analysis.pooling.performance import pooled_performance
from netbenefit_spark.analysis.pooling.pool import POOLING_TABLES, Pooling
from netbenefit_spark.analysis.pooling.sites import named_sites, pool_sites, too_few_sites_left
from netbenefit_spark.analysis.remembered import recall, remember
from netbenefit_spark.analysis.rounding_rule import EXACT, RoundingRule
from netbenefit_spark.analysis.scales.rebinning import as_risks
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.refusals.acceptance import (
    check_follow_up,
    check_unused_ids,
    check_usable,
)
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.errors import LimitError, UsageError
from netbenefit_spark.study import limits
from netbenefit_spark.study.names import label_of, suggestion
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study

_MOST_ROWS_KEPT = 1 << 19  # in the tables that have thresholds


class NoSuchTable(UsageError, AttributeError):
    """Also an AttributeError, so that hasattr(result, "pooled") is False."""


class TableSpec(NamedTuple):
    make: Maker | None  # None where a stratum depends on the others, so pieces will not do
    # For each stratum. 0 for a table that has no thresholds, and so no limit on its rows.
    rows_per_threshold: Callable[[Study], int] = lambda study: 0
    applies: Callable[[Study, Options], bool] = lambda study, options: True
    needs: str = ""  # what to say when it does not apply


_AT_THE_THRESHOLD = "remedies", "decisions", "disparities"
# Each is published as NAME.parquet, and so are the tables of a Pooling.
TABLES = {
    "curves": TableSpec(curves, lambda study: len(study.scores) + 2),
    "summary": TableSpec(summary),
    "calibration": TableSpec(calibration),
    "comparisons": TableSpec(
        comparisons,
        lambda study: len(study.pairs),
        lambda study, options: bool(study.pairs),
        "a comparison needs two models, and these counts have one.",
    ),
    **{
        name: TableSpec(
            None,
            applies=lambda study, options: options.threshold is not None,
            needs=f"{name} need a decision threshold: give --cost-ratio or --decision-threshold.",
        )
        for name in _AT_THE_THRESHOLD
    },
}
POOLED_TABLES = [*POOLING_TABLES, "pooled_performance"]


def table_names(study: Study, options: Options) -> list[str]:
    names = [name for name, table in TABLES.items() if table.applies(study, options)]
    return names + POOLED_TABLES * bool(options.pool)


def _tallies(counts: Counts) -> list[Tally]:
    """Return a tally for each grouping. That of all rows is summed from the smallest other."""
    _, *groupings = counts.study.groupings
    tallies = list(map(counts.tally, groupings))
    return [min(tallies or counts.tallies, key=lambda tally: tally.cells).grouped(()), *tallies]


class Analysis:
    """Unless its tables are large, it keeps their figures, for the report and the terminal."""

    def __init__(self, counts: Counts, options: Options) -> None:
        self.options = recall(options, counts.origins)
        self.counts = counts = remember(self.options, counts)
        check_options(self.options, counts)
        self._not_pooled = too_few_sites_left(counts, self.options.pool)
        if self._not_pooled:
            self.options = replace(self.options, pool=None)
        check_usable(counts)
        check_follow_up(counts)
        check_no_alert(counts, self.options)
        if not self.options.independent:
            check_unused_ids(counts)
        # What is decided from the data is decided here, so that `counts` still add to others.
        counts = with_key_as_patient(counts, self.options.independent)
        counts, scales = as_risks(counts, self.options)
        self.analysed = with_rows_in_use(counts)
        self.study = self.analysed.study
        self.tallies = _tallies(self.analysed)
        context = Context.of(self.analysed, self.tallies, self.options, scales)
        in_doubt = doubts(self.analysed, ("event_rate", "labels_missing", "constant_score"))
        self.context = replace(
            context,
            mistakes=(*likely_mistakes(context), *in_doubt),
            new_alert_rates=tuple(doubts(self.analysed, ("alert_rate",))),
        )
        self.table_names = table_names(self.study, self.options)
        self.pooling: Pooling | None = None
        self._frames: dict[str, pd.DataFrame] = {}
        self._remedies: dict[Tally, Grid] = {}
        small = sum(map(self._rows_of, self.table_names)) <= _MOST_ROWS_KEPT
        self._kept = {tally: kept_pieces(self.context, tally) for tally in self.tallies if small}

    @cached_property
    def overall(self) -> Grid:
        """Each model's summary over all rows. Its ranges of thresholds are not filled in."""
        return self.grid(summary, self.context.overall, self.context.thresholds[:1].tolist())

    @cached_property
    def mistakes(self) -> list[str]:
        """The likely mistakes in the input, in words."""
        return list(
            dict.fromkeys(mistake.text for mistake in self.context.mistakes if mistake.text)
        )

    @cached_property
    def notices(self) -> list[str]:
        """The outages and the likely mistakes, which lead every summary."""
        return [*outage_notices(outages_of(self.counts)), *self.mistakes]

    @cached_property
    def missed_range(self) -> list[str]:
        """A caution, if the thresholds miss the range that matters for this outcome."""
        return list(missed_range(self.context, self.overall))

    def data_cautions(self, rule: RoundingRule = EXACT) -> list[str]:
        """Return the cautions about the input, with their counts rounded by the `rule`."""
        first = (*self.notices, *skipped_checks(self.counts), *self._not_pooled, *self.missed_range)
        return [*first, *data_cautions(self.analysed, self.context, rule)]

    @cached_property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        return self.data_cautions() + method_cautions(self.context, self.overall)

    def pool(self, progress: Callable[[int, int], None] | None = None) -> Pooling:
        """Pool across the options' column. It takes long, so `progress` is told how far it is."""
        if self.pooling is None:
            self.pooling = pool_sites(self.context, self._sites(), progress)
        return self.pooling

    def _sites(self) -> Tally:
        if not self.options.pool:
            raise NoSuchTable("this result has no pooled tables: give `pool`.")
        return named_sites(self.analysed.tally((self.options.pool,)))

    def _pooled_performance(self) -> pd.DataFrame:
        of_sites = self.grid(summary, sites := self._sites(), self.context.thresholds[:1].tolist())
        return pooled_performance(self.context, sites, of_sites, self.overall)

    def work_ahead(self) -> None:
        """Work out, on all cores, the figures that both the tables and the report will need."""
        with ThreadPoolExecutor(1) as beside:  # a grouping's fit keeps only one core busy
            whole = ("remedies", "disparities")
            advised = [beside.submit(self.table, n) for n in self.table_names if n in whole]
            for name in self.table_names if self._kept else ():
                if name in TABLES and name not in _AT_THE_THRESHOLD:
                    deque(self._grids(name), maxlen=0)
        for job in advised:
            job.result()
        if advised:
            self.table("decisions")

    def table(self, name: str) -> pd.DataFrame:
        """Return the whole table called `name`."""
        if name in POOLING_TABLES:
            return getattr(self.pool(), name)
        if name not in self._frames:
            is_pooled = name in POOLED_TABLES
            self._frames[name] = (
                self._pooled_performance() if is_pooled else Grid.concat(self._grids(name)).frame()
            )
        return self._frames[name]

    def pieces(self, name: str) -> Iterator[pa.Table]:
        """Yield the table called `name` in pieces of bounded size."""
        # These are slow to make, and the terminal reads them too.
        if name in (*POOLED_TABLES, *_AT_THE_THRESHOLD):
            return iter([as_arrow(self.table(name))])
        return map(Grid.arrow, self._grids(name))

    def grid(self, make: Maker, tally: Tally, thresholds: Sequence[float] | None = None) -> Grid:
        """Apply a table function, such as `curves`, to one `tally`, at all or some thresholds."""
        context = self.context
        if thresholds is not None:
            context = replace(context, thresholds=np.array(thresholds, float))
        return Grid.concat(in_threads(make, context, self._pieces(context, tally)))

    def rows_of(self, name: str) -> int:
        """Return the number of rows of a table with thresholds, or 0. Refuse one past the limit."""
        if (rows := self._rows_of(name)) > limits.TABLE_ROWS:
            widest = max(self.tallies, key=lambda tally: len(tally.keys))
            raise LimitError(
                f"the {name} would have {rows:,} rows, and the limit is {limits.TABLE_ROWS:,}: "
                f'--by "{label_of(widest.columns)}" has {len(widest.keys):,} strata. Use fewer, or '
                f"fewer --thresholds{', or a --reference' * (name == 'comparisons')}."
            )
        return rows

    def _decisions_of(self, tally: Tally) -> Grid:
        threshold = [self.options.threshold or 0]
        pairs = self.grid(comparisons, tally, threshold) if self.study.pairs else None
        overall = self._remedies_of(self.context.overall)
        return decisions(self.context, tally, self._remedies_of(tally), pairs, overall)

    def _remedies_of(self, tally: Tally) -> Grid:
        if tally not in self._remedies:
            context = replace(self.context, thresholds=np.array([self.options.threshold]))
            overall = self._remedies_of(context.overall) if tally.columns else None
            self._remedies[tally] = remedies(context, tally, overall)
        return self._remedies[tally]

    @cached_property
    def _advised(self) -> list[Tally]:
        """The sites of --pool get advice even if they were only counted crossed with more."""
        acting = self.options.instructed(self.study)
        missing = [acting] * (acting not in self.study.groupings)
        return [*self.tallies, *map(self.analysed.tally, missing)]

    def _advice(self, name: str, tally: Tally) -> Grid:
        if name == "decisions":
            return self._decisions_of(tally)
        return self._remedies_of(tally).without(UNPUBLISHED)

    def _disparities(self) -> Iterator[Grid]:
        """With no grouping, the table has its columns and no row."""
        context = replace(self.context, thresholds=np.array([self.options.threshold]))
        for tally in context.asked or [context.overall]:
            grid = disparities(
                context, tally, self.grid(shares, tally, context.thresholds.tolist())
            )
            yield replace(grid, present=np.full(grid.shape, bool(tally.columns)))

    def _rows_of(self, name: str) -> int:
        per_threshold = TABLES[name].rows_per_threshold(self.study) if name in TABLES else 0
        strata = sum(len(tally.keys) for tally in self.tallies)
        return strata * per_threshold * len(self.context.thresholds)

    def _pieces(self, context: Context, tally: Tally, rows: int = 0) -> Iterable[Tally]:
        return self._kept.get(tally) or split(context, tally, rows)

    def _grids(self, name: str) -> Iterator[Grid]:
        if name not in TABLES:
            raise UsageError(
                f'the result has no table "{name}". {suggestion(name, self.table_names)}'
            )
        if not (table := TABLES[name]).applies(self.study, self.options):
            raise NoSuchTable(table.needs)
        if name == "disparities":
            yield from self._disparities()
            return
        if table.make is None:
            yield from (self._advice(name, tally) for tally in self._advised)
            return
        self.rows_of(name)
        context, rows = self.context, table.rows_per_threshold(self.study)
        pieces = (piece for tally in self.tallies for piece in self._pieces(context, tally, rows))
        yield from in_threads(table.make, context, pieces)
