"""Counting a source on Spark, through whichever feed is sure to be right."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.spark import dataframe_feed, date_filter, parquet_feed
from netbenefit_spark.spark.conf import borrowing, parallelism
from netbenefit_spark.spark.dataframe_feed import PART
from netbenefit_spark.spark.faults import DirectReadError, explained
from netbenefit_spark.spark.labels import Labels
from netbenefit_spark.spark.session import spark_session
from netbenefit_spark.spark.sources.base import Partition, Source
from netbenefit_spark.spark.sources.opening import open_path
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.study.study import Study


@dataclass
class Scan:
    source: Source
    study: Study
    where: str | None = None
    labels: Labels | None = None
    tasks: int | None = None
    fallback_reason: str | None = (
        None  # why the DataFrame feed runs; None while the Parquet feed may
    )

    def __post_init__(self) -> None:
        supplied = self.labels.columns if self.labels else ()
        self._columns = [name for name in self.study.columns if name not in supplied]
        keys = [ours for ours, _ in self.labels.all_keys] if self.labels else []
        match_columns([*self._columns, *keys], self.source.columns, self.source.name)
        if self.labels:
            self.labels.check()
        obstacles = [
            self.fallback_reason,
            self.source.fallback_reason,
            self.where and "--where needs Spark SQL",
            self.labels and "the labels are joined from another table",
            self.study.per_patient and "--per-patient brings each patient's rows together",
        ]
        self.fallback_reason = next((str(reason) for reason in obstacles if reason), None)

    @property
    def feed(self) -> str:
        return "dataframe" if self.fallback_reason else "parquet"

    @property
    def feed_reason(self) -> str:
        return self.fallback_reason or "its Parquet files are exactly its rows"

    def partitions(self, window: Window) -> list[Partition]:
        study = self.study
        return [
            p for p in self.source.partitions if p.may_hold(study.date, window, study.time_zone)
        ]

    def count(self, window: Window) -> Counts:
        parts = [(0, partition) for partition in self.partitions(window)]
        return _total(self._run(parts, self.study, window).get(0), self.study)

    def count_each(self, partitions: Sequence[Partition], study: Study) -> list[Counts]:
        """Every row of each partition, in one job. `study` is this one, or this one by day."""
        counted = self._run(list(enumerate(partitions)), study, ALL_DATES)
        return [_total(counted.pop(part, None), study) for part in range(len(partitions))]

    def _run(
        self, parts: list[tuple[int, Partition]], study: Study, window: Window
    ) -> dict[int, list[Counts]]:
        if not parts:
            return {}
        spark, doing = self.source.spark, f"read {self.source.name}"
        with explained(doing):
            tasks = self.tasks or parallelism(spark)
        if not self.fallback_reason and self.source.root:
            try:
                with explained(doing):
                    return parquet_feed.count(
                        self.source, self.source.root, parts, study, window, tasks
                    )
            except DirectReadError as error:
                # Spark may have rights or readers that pyarrow lacks. If not, it names the fault.
                self.fallback_reason = str(error).partition("\n")[0]
        with explained(doing), borrowing(spark, dataframe_feed.SETTINGS):
            return self._through_spark(parts, study, window, self.tasks or 2 * tasks)

    def _through_spark(
        self, parts: list[tuple[int, Partition]], study: Study, window: Window, tasks: int
    ) -> dict[int, list[Counts]]:
        partitions = [partition for _, partition in parts]
        found = match_columns(self._columns, self.source.columns, self.source.name)
        if any(part for part, _ in parts):
            frames, found[PART] = self.source.numbered(partitions, PART), PART
        else:
            frames = self.source.frames(partitions)
        if study.date:
            frames = [date_filter.near(frame, found[study.date], window) for frame in frames]
        if self.labels:
            frames, found = self.labels.joined(frames, partitions), found | self.labels.added
        return dataframe_feed.count(frames, found, study, window, tasks)


def _total(parts: list[Counts] | None, study: Study) -> Counts:
    return Counts.sum(parts or [Kernel(study).counts()])


def count_path(
    path: str, study: Study, window: Window, encoding: str, decimal: str | None
) -> tuple[Counts, str]:
    """The counts, and the path's full name."""
    reading = replace(_reading(study, window), encoding=encoding, decimal=decimal)
    with spark_session({}) as spark:
        source = open_path(spark, path, None, reading)
        return Scan(source, study).count(window), source.name


def count_frame(frame: DataFrame, study: Study, window: Window) -> tuple[Counts, int]:
    """The counts, and a hash of the DataFrame's query."""
    with explained("read the DataFrame"):
        source = Source(frame.sparkSession, "the DataFrame", frame, _reading(study, window))
        return Scan(source, study).count(window), frame.semanticHash()


def _reading(study: Study, window: Window) -> Reading:
    return Reading(study.columns, study.number_columns, study.date, window=window)
