"""The engine that counts on Spark, through whichever feed is sure to be right."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.engines.scan import NumberedPartitions, Scan
from netbenefit_spark.engines.spark import dataframe_feed, date_filter, file_feed
from netbenefit_spark.engines.spark.conf import borrowing, conf_value, parallelism, session_zone
from netbenefit_spark.engines.spark.dataframe_feed import PART
from netbenefit_spark.engines.spark.faults import DirectReadError, explained
from netbenefit_spark.engines.spark.labels import joined
from netbenefit_spark.engines.spark.sources.files import CsvFrames, FileFrames
from netbenefit_spark.engines.spark.sources.opening import open_in_spark
from netbenefit_spark.engines.spark.sources.orc_files import OrcFrames
from netbenefit_spark.engines.spark.sources.parquet_files import ParquetFrames
from netbenefit_spark.engines.spark.sources.table import SparkTable
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.inputs import Execution
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.files import Files
from netbenefit_spark.tables.opening import Unopened
from netbenefit_spark.tables.source import Source

_FRAMES: dict[str, type[FileFrames]] = {
    "parquet": ParquetFrames,
    "orc": OrcFrames,
    "csv": CsvFrames,
}


class SparkEngine:
    def __init__(self, spark: SparkSession, execution: Execution) -> None:
        self.spark, self._tasks = spark, execution.tasks
        self._fallback_reason = (
            "--feed dataframe was given" if execution.feed == "dataframe" else None
        )

    def open(self, source: Source | Unopened) -> Source:
        return open_in_spark(self.spark, source)

    def count(
        self, scan: Scan, parts: NumberedPartitions, study: Study, window: Window
    ) -> dict[int, list[Counts]]:
        doing = f"read {scan.source.name}"
        with explained(doing):
            tasks = self._tasks or parallelism(self.spark)
        if not self._why_dataframe_feed(scan):
            try:
                with explained(doing):
                    return file_feed.count(self.spark, scan.source, parts, study, window, tasks)
            except DirectReadError as error:
                # Spark may have rights or readers that pyarrow lacks. If not, it names the fault.
                self._fallback_reason = str(error).partition("\n")[0]
        with explained(doing), borrowing(self.spark, dataframe_feed.SETTINGS):
            frames, found = self._rows(scan, parts, study, window)
            return dataframe_feed.count(frames, found, study, window, self._tasks or 2 * tasks)

    def sql_settings(self) -> list[str]:
        return [session_zone(self.spark), conf_value(self.spark, "spark.sql.ansi.enabled")]

    def record(self, scan: Scan) -> dict[str, Any]:
        reason = self._why_dataframe_feed(scan)
        return {
            "engine": "spark",
            "feed": "dataframe" if reason else scan.source.form,
            "feed_reason": reason or "its files are exactly its rows",
            "versions": {"spark": self.spark.version},
        }

    def _why_dataframe_feed(self, scan: Scan) -> str | None:
        reasons = [
            self._fallback_reason,
            scan.source.fallback_reason,
            scan.source.where and "--where needs Spark SQL",
            scan.labels and "the labels are joined from another table",
            scan.study.per_patient and "--per-patient brings each patient's rows together",
        ]
        return next((str(reason) for reason in reasons if reason), None)

    def _rows(
        self, scan: Scan, parts: NumberedPartitions, study: Study, window: Window
    ) -> tuple[list[DataFrame], dict[str, str]]:
        """Return the rows to count, and the name that each of the kernel's columns has in them."""
        source, labels, partitions = scan.source, scan.labels, [partition for _, partition in parts]
        own = [name for name in study.columns if not (labels and name in labels.columns)]
        found = match_columns(own, source.columns, source.name)
        if any(part for part, _ in parts):
            frames, found[PART] = self._frames(source).numbered(partitions, PART), PART
        else:
            frames = self._frames(source).frames(partitions)
        if study.date:
            frames = [date_filter.near(frame, found[study.date], window) for frame in frames]
        if labels:
            theirs = self._frames(labels.source).frames(labels.partitions_to_read(partitions))
            frames, added = joined(labels, frames, theirs)
            found |= added
        return frames, found

    def _frames(self, source: Source) -> FileFrames | SparkTable:
        if isinstance(source, Files):
            return _FRAMES[source.form](self.spark, source)
        assert isinstance(source, SparkTable)  # as `open` gives it
        return source
