"""The Parquet feed: Spark hands out runs of rows, and the UDF reads them with pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from netbenefit_spark.counting import columns
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import BATCH_ROWS, Kernel
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark import tasks
from netbenefit_spark.spark.faults import DirectReadError
from netbenefit_spark.spark.sources.base import Partition
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.study import Study

_OPENING_COST = 1 << 18  # opening a file takes about as long as counting this many bytes


class _Piece(NamedTuple):
    part: int
    path: str
    values: Mapping[str, str | None]  # from the partition's folder names
    start: float  # as shares of the file's rows, so that the driver need not open it
    stop: float


def count(
    spark: SparkSession,
    root: Location,
    parts: Sequence[tuple[int, Partition]],
    study: Study,
    window: Window,
    most_tasks: int,
) -> dict[int, list[Counts]]:
    shares = _shares(parts, most_tasks)
    if not shares:
        return {}
    _Reader(root, shares[0][0], study)  # checks names and types before any scan

    def work(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, Counts]]:
        pieces = [piece for batch in batches for task in batch["id"] for piece in shares[task]]
        for part, its_pieces in groupby(pieces, key=lambda piece: piece.part):
            kernel = Kernel(study, window)
            tables = (t for p in its_pieces for t in _Reader(root, p, study).tables(window))
            for table in tasks.full_batches(tables):
                kernel.add(tasks.columns_of(table))
            yield part, kernel.counts()

    return tasks.run(spark.range(len(shares), numPartitions=len(shares)), len(shares), work)


def _shares(parts: Sequence[tuple[int, Partition]], tasks: int) -> list[list[_Piece]]:
    """Lay the files end to end, and cut the line into equal lengths."""
    files = [(part, partition, file) for part, partition in parts for file in partition.files]
    length = -(-sum(file.size + _OPENING_COST for _, _, file in files) // tasks)
    shares: dict[int, list[_Piece]] = {}
    begin = 0
    for part, partition, file in files:
        cost = file.size + _OPENING_COST
        for task in range(begin // length, (begin + cost - 1) // length + 1):
            start, stop = (
                min(max(end * length - begin, 0), cost) / cost for end in (task, task + 1)
            )
            shares.setdefault(task, []).append(
                _Piece(part, file.path, partition.values, start, stop)
            )
        begin += cost
    return list(shares.values())


class _Reader:
    def __init__(self, root: Location, piece: _Piece, study: Study) -> None:
        self._piece, self._study, self._location = piece, study, root.at(piece.path)
        self._constants = {
            name: piece.values[keys[0]]
            for name in study.columns
            if (keys := spellings(name, piece.values))
        }
        try:
            self._open()
        except (OSError, pa.ArrowException, UsageError) as error:
            raise DirectReadError(f"pyarrow cannot count {self._location}: {error}") from error

    def _open(self) -> None:
        study = self._study
        stream = self._location.system.open_input_file(self._piece.path)
        self._metadata = pq.read_metadata(stream)
        schema = self._metadata.schema.to_arrow_schema()
        stored = [name for name in study.columns if name not in self._constants]
        self._found = match_columns(stored, schema.names, "it")
        types = {name: schema.field(actual).type for name, actual in self._found.items()}
        columns.check_types(study, types | dict.fromkeys(self._constants, pa.string()))
        leaves = (self._metadata.schema.column(i) for i in range(self._metadata.num_columns))
        self._leaves = {leaf.path: (i, leaf.physical_type) for i, leaf in enumerate(leaves)}
        self._file = pq.ParquetFile(
            stream,
            metadata=self._metadata,
            read_dictionary=[
                self._found[name] for name in stored if name not in study.number_columns
            ],
            pre_buffer=not self._location.is_local,
            buffer_size=1 << 20,
        )

    def tables(self, window: Window) -> Iterator[pa.Table]:
        rows = self._metadata.num_rows
        start, stop = int(self._piece.start * rows), int(self._piece.stop * rows)
        try:
            for group in range(self._metadata.num_row_groups):
                size = self._metadata.row_group(group).num_rows
                if start < size and stop > max(start, 0) and self._may_hold(group, window):
                    yield from self._read(group, start, stop)
                start, stop = start - size, stop - size
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self._location} is damaged: {error}") from error

    def _read(self, group: int, start: int, stop: int) -> Iterator[pa.Table]:
        stored = list(dict.fromkeys(self._found.values()))
        for batch in self._file.iter_batches(BATCH_ROWS, [group], stored, use_threads=False):
            if start < len(batch):
                yield self._named(batch.slice(max(start, 0), min(stop, len(batch)) - max(start, 0)))
            start, stop = start - len(batch), stop - len(batch)
            if stop <= 0:
                return

    def _named(self, batch: pa.RecordBatch) -> pa.Table:
        named = {name: batch.column(actual) for name, actual in self._found.items()}
        for name, actual in self._found.items():
            if self._leaves[actual][1] == "INT96":  # Spark's timestamps: instants, though unmarked
                named[name] = named[name].cast(pa.timestamp("ns", "UTC"))
        for name, value in self._constants.items():
            named[name] = pa.DictionaryArray.from_arrays(
                np.zeros(len(batch), np.int32), pa.array([value or ""]), safe=False
            )
        return pa.table(named)

    def _may_hold(self, group: int, window: Window) -> bool:
        """False when the row group's own statistics put all its dates outside the window."""
        if not window.bounded or self._study.date not in self._found:
            return True
        position, _ = self._leaves[self._found[self._study.date]]
        known = self._metadata.row_group(group).column(position).statistics
        if not (known and known.has_min_max and known.has_null_count) or known.null_count:
            return True
        if not isinstance(known.min, date):  # text between two dates need not be a date
            return True
        days = columns.days(pa.array([known.min, known.max]), self._study.time_zone).values
        return not all(isinstance(day, date) for day in days) or window.overlaps(
            Window(min(days), max(days))
        )
