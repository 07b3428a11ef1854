"""The Parquet feed: Spark hands out runs of rows, and the UDF reads them with pyarrow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from netbenefit_spark.counting.arrow_types import check_types
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.counting.parquet_file import ParquetFile
from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark import tasks
from netbenefit_spark.spark.faults import DirectReadError
from netbenefit_spark.spark.sources.base import Partition, Source, TableColumn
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
    source: Source,
    root: Location,
    parts: Sequence[tuple[int, Partition]],
    study: Study,
    window: Window,
    most_tasks: int,
) -> dict[int, list[Counts]]:
    splits = _splits(parts, most_tasks)
    if not splits:
        return {}
    declared = source.declared
    _Reader(root, splits[0][0], study, declared)  # checks names and types before any scan

    def work(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, Counts]]:
        pieces = [piece for batch in batches for task in batch["id"] for piece in splits[task]]
        for part, its_pieces in groupby(pieces, key=lambda piece: piece.part):
            kernel = Kernel(study, window)
            readers = (_Reader(root, piece, study, declared) for piece in its_pieces)
            tables = (table for reader in readers for table in reader.tables(window))
            for table in tasks.full_batches(tables):
                kernel.add(tasks.columns_of(table))
            yield part, kernel.counts()

    numbers = source.spark.range(len(splits), numPartitions=len(splits))
    return tasks.run(numbers, len(splits), work)


def _splits(parts: Sequence[tuple[int, Partition]], tasks: int) -> list[list[_Piece]]:
    """Lay the files end to end, and cut the line into equal lengths."""
    files = [(part, partition, file) for part, partition in parts for file in partition.files]
    length = -(-sum(file.size + _OPENING_COST for _, _, file in files) // tasks)
    splits: dict[int, list[_Piece]] = {}
    begin = 0
    for part, partition, file in files:
        cost = file.size + _OPENING_COST
        for task in range(begin // length, (begin + cost - 1) // length + 1):
            start, stop = (
                min(max(end * length - begin, 0), cost) / cost for end in (task, task + 1)
            )
            splits.setdefault(task, []).append(
                _Piece(part, file.path, partition.values, start, stop)
            )
        begin += cost
    return list(splits.values())


class _Reader:
    def __init__(
        self, root: Location, piece: _Piece, study: Study, declared: Mapping[str, TableColumn]
    ) -> None:
        self._piece, self._study = piece, study
        self._constants = {
            name: piece.values[keys[0]]
            for name in study.columns
            if (keys := spellings(name, piece.values))
        }
        stored = [name for name in study.columns if name not in self._constants]
        self._declared = {
            name: declared[keys[0]] for name in stored if (keys := spellings(name, declared))
        }
        try:
            self._file = ParquetFile(root.at(piece.path))
            self._found = {name: self._find(name) for name in stored}
            types = {name: self._file.schema.field(a).type for name, a in self._found.items()}
            check_types(study, types | dict.fromkeys(self._constants, pa.string()))
        except (OSError, pa.ArrowException, UsageError) as error:
            raise DirectReadError(f"pyarrow cannot count {root.at(piece.path)}: {error}") from error

    def _find(self, name: str) -> str:
        """A column's name in this file. Iceberg goes by id, since names can change hands."""
        schema, declared = self._file.schema, self._declared.get(name, TableColumn())
        if declared.field_id is None:
            field = schema.field(match_columns([name], schema.names, "it")[name])
        else:
            wanted = str(declared.field_id).encode()
            ids = {(field.metadata or {}).get(b"PARQUET:field_id"): field for field in schema}
            if wanted not in ids:
                raise UsageError(f'it has no column with the field id of "{name}".')
            field = ids[wanted]
        if not declared.admits(field.type):
            raise UsageError(f'its column "{name}" has another type than the table has.')
        return str(field.name)

    def tables(self, window: Window) -> Iterator[pa.Table]:
        rows = sum(self._file.group_rows)
        start, stop = int(self._piece.start * rows), int(self._piece.stop * rows)
        for group, size in enumerate(self._file.group_rows):
            if start < size and stop > max(start, 0) and self._may_hold(group, window):
                yield from self._read(group, start, stop if stop < size else None)
            start, stop = start - size, stop - size

    def _read(self, group: int, start: int, stop: int | None) -> Iterator[pa.Table]:
        """With no `stop` it reads to the end, where the number of rows is checked."""
        stored = list(dict.fromkeys(self._found.values()))
        coded = [a for name, a in self._found.items() if name not in self._study.number_columns]
        passed = 0
        for batch in self._file.batches(group, stored, coded):
            table = self._named(batch)
            first, last = max(start - passed, 0), len(table) if stop is None else stop - passed
            if first < len(table):
                yield table[first:last]
            passed += len(table)
            if stop is not None and passed >= stop:
                return

    def _named(self, batch: dict[str, pa.Array]) -> pa.Table:
        named = {name: batch[actual] for name, actual in self._found.items()}
        rows = len(next(iter(batch.values())))
        for name, value in self._constants.items():
            named[name] = pa.DictionaryArray.from_arrays(
                np.zeros(rows, np.int32), pa.array([value or ""]), safe=False
            )
        return pa.table(named)

    def _may_hold(self, group: int, window: Window) -> bool:
        """False when the row group's own statistics put all its dates outside the window."""
        if not window.bounded or self._study.date not in self._found:
            return True
        date, zone = self._found[self._study.date], self._study.time_zone
        return window.overlaps(self._file.days(group, date, zone))
