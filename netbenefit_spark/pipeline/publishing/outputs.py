"""From Counts to a result's files: the part that `run` and `analyze` share."""

import os
from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from netbenefit_spark.analysis.analysis import POOLED_TABLES, TABLES, Analysis, table_names
from netbenefit_spark.analysis.curves.table import curves
from netbenefit_spark.arguments import checked
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.monitoring.lives import Record
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.publishing.drafts import drafting
from netbenefit_spark.pipeline.publishing.folder import check_writable, publish
from netbenefit_spark.pipeline.publishing.manifest import Manifest
from netbenefit_spark.pipeline.publishing.record import record
from netbenefit_spark.pipeline.publishing.table_files import COUNTS, CSV, TableWriter, as_sheet
from netbenefit_spark.pipeline.settings import AnalysisSettings
from netbenefit_spark.report.about import how_it_was_made
from netbenefit_spark.report.terminal.summary import closing_summary
from netbenefit_spark.report.validation_table import chosen_thresholds, validation_table
from netbenefit_spark.study.study import Study
from netbenefit_spark.study.values.thresholds import ThresholdSpec, parse_thresholds

REPORT, PICTURE, PAPER = "report.html", "curves.png", "validation_table.csv"
MONITORED_TABLES = "daily", "breaches"


class Monitored(NamedTuple):
    """What the monitor adds to the result of a night."""

    as_of: date
    question: dict[str, Any]
    breaches: list[Record]
    tables: dict[str, Callable[[], pa.Table]]


class Result(Analysis):
    """The analysis of some counts. `analyze` and `run` make one, and `print` sums it up.

    Each table is a pandas DataFrame, worked out when it is first used.

    Attributes
    ----------
    curves, summary, calibration
        Always there.
    comparisons
        With two or more models.
    remedies, decisions, disparities
        With a `cost_ratio` or a `decision_threshold`.
    pooled, sites, pooled_performance
        With `pool`.
    daily, breaches
        From `run` with `as_of`.
    tables : dict
        All of those that it has, by name.
    cautions : list of text
        What a reader must know before trusting the figures.
    counts : Counts
        What was analysed.
    manifest : dict
        What manifest.json records: the rows, the settings, the engine and the store's work.

    Examples
    --------
    >>> rows = pd.DataFrame({"died": [1, 1, 0, 0, 0] * 20, "risk": [0.8, 0.3, 0.3, 0.1, 0.1] * 20})
    >>> result = nb.run(rows, outcome="died", models="risk", thresholds=0.2)
    >>> list(result.tables), float(result.curves["net_benefit"][0])
    (['curves', 'summary', 'calibration'], 0.35)
    """

    def __init__(self, counts: Counts, settings: AnalysisSettings, counting: Manifest) -> None:
        super().__init__(counts, settings.options)
        self._settings, self._counting = settings, counting
        self._monitored: Monitored | None = None

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in (*TABLES, *POOLED_TABLES, *self.table_names):
            raise AttributeError(f"a Result has no attribute {name!r}")
        return checked(self.table)(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.table_names]

    def __repr__(self) -> str:
        return f"<Result of {self.counts.rows_used:,} rows: {', '.join(self.table_names)}>"

    def __str__(self) -> str:
        return closing_summary(self, self._settings.presentation.event_name, self.manifest)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: getattr(self, name) for name in self.table_names}

    @cached_property
    def manifest(self) -> Manifest:
        manifest, night = record(self, self._settings.given, self._counting), self._monitored
        return manifest | {
            "monitor": night and {"question": night.question, "breaches": night.breaches}
        }

    def table(self, name: str) -> pd.DataFrame:
        if name in MONITORED_TABLES and self._monitored:
            return next(self.pieces(name)).to_pandas()
        return super().table(name)

    def pieces(self, name: str) -> Iterator[pa.Table]:
        if name in MONITORED_TABLES and self._monitored:
            return iter([self._monitored.tables[name]()])
        return super().pieces(name)

    def _take(self, monitored: Monitored) -> None:
        self._monitored, self.table_names = monitored, [*self.table_names, *MONITORED_TABLES]

    def _marks(self) -> dict[str, pa.Scalar]:
        """Return the columns by which one glob over many nights' tables is their history."""
        if not self._monitored:
            return {}
        return {
            "analysis": pa.scalar(self._settings.presentation.name, pa.string()),
            "as_of": pa.scalar(self._monitored.as_of),
            "run_id": pa.scalar(self.manifest["run_id"]),
        }

    @checked
    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report: one HTML file that opens offline.

        Parameters
        ----------
        path : text or a path
            The file, as a local path or a URI. One that is there is replaced whole.

        Examples
        --------
        >>> rows = pd.DataFrame({"died": [1, 0, 0] * 20, "risk": [0.8, 0.3, 0.1] * 20})
        >>> nb.run(rows, outcome="died", models="risk", cost_ratio=4).report("report.html")
        """
        Location.of(path).save(self._page(), "the report")

    @checked
    def validation_table(self, thresholds: ThresholdSpec | None = None) -> pd.DataFrame:
        """Return the table for a paper: a row for each stratum and model, with figures as text.

        Parameters
        ----------
        thresholds : a number, a list or text, optional
            Those at which to give net benefit. By default those analysed, if they are five or
            fewer, or else the decision threshold.

        Examples
        --------
        >>> rows = pd.DataFrame({"died": [1, 0, 0] * 20, "risk": [0.8, 0.3, 0.1] * 20})
        >>> table = nb.run(rows, outcome="died", models="risk", cost_ratio=4).validation_table()
        >>> table["Net benefit at 20% (95% CI)"][0][:5]
        '0.250'
        """
        chosen = chosen_thresholds(self) if thresholds is None else parse_thresholds(thresholds)
        for threshold in sorted({*chosen} - {*self.context.thresholds.tolist()}):
            raise UsageError(f"the result has no threshold {threshold:g}: add it to `thresholds`.")
        return validation_table(self, chosen)

    def _page(self, picture: bytes | None = None) -> bytes:
        from netbenefit_spark.report.html import render_report

        made = how_it_was_made(self, self._settings.given.get("as_of"), self.manifest["versions"])
        breaches = self._monitored.breaches if self._monitored else []
        return render_report(self, made, self._settings.presentation, picture, breaches).encode()


def check_out(study: Study, settings: AnalysisSettings) -> None:
    if settings.out:
        names = table_names(study, settings.options)
        names += MONITORED_TABLES * bool(settings.given.get("as_of"))
        tables = [f"{name}.parquet" for name in names]
        check_writable(Location.of(settings.out), [COUNTS, REPORT, CSV, PICTURE, PAPER, *tables])


def analyse_and_publish(
    counts: Counts,
    settings: AnalysisSettings,
    steps: Steps,
    counting: Manifest,
    also_publish: Callable[[Result], None] = lambda result: None,
    monitor: Callable[[Result], Monitored] | None = None,
) -> Result:
    """`counting` tells the manifest how the counts were got."""
    with steps.step("analysis", "Analysing"):
        result = Result(counts, settings, counting)
        if settings.out:
            rows = sum(map(result.rows_of, result.table_names))
            result.work_ahead()
    if monitor:
        with steps.step("breaches", "Looking for breaches"):
            result._take(monitor(result))
    if result.options.pool:
        with steps.step("pooling", "Pooling sites") as advance:
            result.pool(advance)
    if not settings.out:
        also_publish(result)
        return result
    # Drawing holds the GIL and writing frees it, so the two go well side by side.
    with drafting() as drafts, TableWriter(result, drafts, result._marks()) as tables:
        with steps.step("report", "Drawing the report"):
            from netbenefit_spark.report.figures.decision import picture_of

            overall = result.grid(curves, result.context.overall)
            picture = picture_of(overall.frame(), result.options.threshold)
            drafts.new(PICTURE).write(picture)
            drafts.new(REPORT).write(result._page(picture))
            drafts.new(PAPER).write(
                as_sheet(result.validation_table(), ["Grouping", "Stratum", "Model"])
            )
        with steps.step("writing", "Writing the tables") as advance:
            tables.wait(lambda done: advance(min(done, rows), rows))
        also_publish(result)
        manifest = result.manifest | {"timings": steps.seconds}
        result.manifest = publish(Location.of(settings.out), drafts, manifest)
    return result
