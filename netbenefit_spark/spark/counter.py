"""Counting a source on Spark, through whichever feed is sure to be right."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from pyspark.sql import DataFrame

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark import dataframe_feed, date_filter, parquet_feed
from netbenefit_spark.spark.dataframe_feed import PART
from netbenefit_spark.spark.faults import DirectReadError, explained
from netbenefit_spark.spark.labels import Labels
from netbenefit_spark.spark.session import borrowing, parallelism, spark_session
from netbenefit_spark.spark.sources.base import Partition, Source
from netbenefit_spark.spark.sources.opening import open_path
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.study.study import Study


@dataclass
class Counter:
    source: Source
    study: Study
    where: str | None = None
    labels: Labels | None = None
    tasks: int | None = None
    indirect: str | None = None  # why the DataFrame feed runs; None while the Parquet feed may

    def __post_init__(self) -> None:
        supplied = self.labels.columns if self.labels else ()
        self._columns = [name for name in self.study.columns if name not in supplied]
        keys = [ours for ours, _ in self.labels.all_keys] if self.labels else []
        match_columns([*self._columns, *keys], self.source.columns, self.source.name)
        if self.labels:
            self.labels.check()
        obstacles = [
            self.indirect,
            self.source.indirect,
            self.where and "--where needs Spark SQL",
            self.labels and "the labels are joined from another table",
            self.study.per_patient and "--per-patient brings each patient's rows together",
        ]
        self.indirect = next((str(reason) for reason in obstacles if reason), None)

    @property
    def feed(self) -> str:
        return "dataframe" if self.indirect else "parquet"

    @property
    def feed_reason(self) -> str:
        return self.indirect or "its Parquet files are exactly its rows"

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
        if not self.indirect and self.source.root:
            try:
                with explained(doing):
                    return parquet_feed.count(spark, self.source.root, parts, study, window, tasks)
            except DirectReadError as error:
                # Spark may have rights or readers that pyarrow lacks. If not, it names the fault.
                self.indirect = str(error).partition("\n")[0]
        with explained(doing), borrowing(spark, dataframe_feed.SETTINGS):
            return self._through_spark(parts, study, window, self.tasks or 2 * tasks)

    def _through_spark(
        self, parts: list[tuple[int, Partition]], study: Study, window: Window, tasks: int
    ) -> dict[int, list[Counts]]:
        partitions = [partition for _, partition in parts]
        found = {}
        if any(part for part, _ in parts):
            frame, found = self.source.numbered(partitions, PART), {PART: PART}
        else:
            frame = self.source.frame(partitions)
        found |= match_columns(self._columns, frame.columns, self.source.name)
        if study.date:
            frame = date_filter.near(frame, found[study.date], window)
        if self.labels:
            frame, added = self.labels.joined(frame, partitions)
            found |= added
        return dataframe_feed.count(frame, found, study, window, tasks)


def _total(parts: list[Counts] | None, study: Study) -> Counts:
    return Counts.sum(parts or [Kernel(study).counts()])


def count_data(data: object, study: Study, window: Window) -> tuple[Counts, str | None]:
    """Count a Spark DataFrame or a path. Also gives the path's full name."""
    reading = Reading(study.columns, study.number_columns, study.date, window=window)
    if isinstance(data, str | os.PathLike):
        with spark_session({}) as spark:
            source = open_path(spark, os.fspath(data), None, reading)
            return Counter(source, study).count(window), source.name
    if not hasattr(data, "mapInPandas"):  # Spark Connect has its own DataFrame class
        raise UsageError(
            f"expected a pandas or Spark DataFrame, or a path, not a {type(data).__name__}."
        )
    frame = cast(DataFrame, data)
    return Counter(Source(frame.sparkSession, "the DataFrame", frame, reading), study).count(
        window
    ), None
