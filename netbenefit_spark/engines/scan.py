"""What an engine provides, and one study of one table as any engine counts it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.batches import columns_of, full_batches
from netbenefit_spark.tables.labels import Labels
from netbenefit_spark.tables.opening import Unopened
from netbenefit_spark.tables.source import Partition, Source
from netbenefit_spark.tables.sql import check_quoting

# Counts are kept apart by part: 0 for a whole table, or a partition's number for the store.
NumberedPartitions = Sequence[tuple[int, Partition]]


class Engine(Protocol):
    def open(self, source: Source | Unopened) -> Source: ...

    def count(
        self, scan: "Scan", parts: NumberedPartitions, study: Study, window: Window
    ) -> dict[int, list[Counts]]:
        """Return each part's counts, still to be added up."""

    def sql_settings(self) -> list[str]:
        """Return the time zone and the ANSI mode, on which the rows of a filter can depend."""

    def record(self, scan: "Scan") -> dict[str, Any]:
        """Return what the manifest says of the counting, once that is done."""


@dataclass
class Scan:
    engine: Engine
    source: Source
    study: Study
    labels: Labels | None = None

    def __post_init__(self) -> None:
        match_columns(self.source.reading.columns, self.source.columns, self.source.name)
        check_quoting(self.source.reading.where, self.source.columns)
        if self.labels:
            self.labels.check()

    def partitions(self, window: Window) -> list[Partition]:
        return self.source.partitions_in(window, self.study.time_zone)

    def count(self, window: Window) -> Counts:
        parts = [(0, partition) for partition in self.partitions(window)]
        counted = self.engine.count(self, parts, self.study, window) if parts else {}
        return _total(counted.get(0), self.study)

    def count_each(self, partitions: Sequence[Partition], study: Study) -> list[Counts]:
        """Count all rows of each partition in one job. `study` is this one, or this one by day."""
        parts = list(enumerate(partitions))
        counted = self.engine.count(self, parts, study, ALL_DATES) if parts else {}
        return [_total(counted.pop(part, None), study) for part, _ in parts]


def count_tables(tables: Iterable[pa.Table], study: Study, window: Window) -> Counts:
    """The task that both engines run."""
    kernel = Kernel(study, window)
    for table in full_batches(tables):
        kernel.add(columns_of(table))
    return kernel.counts()


def _total(parts: list[Counts] | None, study: Study) -> Counts:
    return Counts.sum(parts or [Kernel(study).counts()])
