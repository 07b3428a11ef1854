"""What every source of rows offers, whichever engine counts it."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from netbenefit_spark.study.dates import ALL_DATES, Window, parse_day
from netbenefit_spark.study.names import is_id_name, spellings
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.sql import mentioned
from netbenefit_spark.tables.typed_copies import TypedCopy


class DataFile(NamedTuple):
    path: str
    size: int


@dataclass(frozen=True)
class Partition:
    name: str
    values: Mapping[str, str | None] = field(default_factory=dict)  # by partition column
    files: tuple[DataFile, ...] = ()
    fingerprint: str = ""  # a hash of what a listing or a log shows of its files
    days: Window = ALL_DATES  # bounds on its dates, where the table's metadata gives them

    def may_hold(self, date: str | None, window: Window, time_zone: str) -> bool:
        keys = spellings(date, self.values) if date else []
        day = parse_day(self.values[keys[0]] or "", time_zone) if keys else None
        return self.days.overlaps(window) and (day is None or day in window)


class TableColumn(NamedTuple):
    """What a Delta or Iceberg table declares of a column, which overrules its files."""

    type_name: str | None = None  # Spark's
    field_id: int | None = None

    def admits(self, stored: pa.DataType) -> bool:
        """Whether a file's column of this type means the same with or without the table."""
        if pa.types.is_timestamp(stored):
            return self.type_name in (None, "timestamp" if stored.tz else "timestamp_ntz")
        return not (pa.types.is_float32(stored) and self.type_name == "double")


class Split(NamedTuple):
    """A run of one file's rows. Its ends are fractions, so the driver need not open it."""

    path: str
    values: Mapping[str, str | None]  # of the partition
    start: float = 0
    stop: float = 1


# Opens a split, and returns its rows in batches. It is sent to executors, so it holds no Source.
Reader = Callable[[Split], Iterator[pa.Table]]


class Source(ABC):
    form: str  # "parquet", "csv" and so on
    splittable = True  # whether a task can read a part of a file
    fallback_reason: str | None = None  # why only Spark can read it, if so
    no_reuse_reason: str | None = None  # why stored counts of it cannot be trusted, if so

    def __init__(self, name: str, columns: list[str], reading: Reading) -> None:
        self.name, self.columns, self.reading = name, columns, reading
        self.where = reading.where  # as the engine applies it
        self.copies: list[TypedCopy] = []  # the columns that `where` needs besides the table's
        self.partitions = [Partition("")]

    @abstractmethod
    def reader(self, study: Study, window: Window) -> Reader:
        """Read the columns of `reading`, by those names, and those that `where` uses.

        Read the study's `unused_ids` too, from the files that have them.
        """

    def partitions_in(self, window: Window, time_zone: str) -> list[Partition]:
        return [p for p in self.partitions if p.may_hold(self.reading.date, window, time_zone)]

    def change_marks(self, partition: Partition) -> list[str]:
        """Return what shows a file to be rewritten in place, which a fingerprint may miss."""
        return []

    def identity(self) -> int | None:
        """Return a hash that stands for a table that has no path or name."""
        return None

    def unused_ids(self) -> list[str]:
        """Return the columns that nobody asked for, and whose names mark them as ids."""
        return [
            name
            for name in self.columns
            if self.reading.find_ids
            and is_id_name(name)
            and self.columns.count(name) == 1
            and not spellings(name, self.reading.columns)
        ]

    def filter_columns(self) -> list[str]:
        return mentioned(self.reading.where, self.columns)


def splits_of(partitions: Iterable[Partition]) -> list[Split]:
    return [Split(file.path, one.values) for one in partitions for file in one.files]


def constant(value: str | None, rows: int) -> pa.Array:
    """Return a partition's value as a column."""
    codes = pa.nulls(rows, pa.int32()) if value is None else np.zeros(rows, np.int32)
    return pa.DictionaryArray.from_arrays(codes, pa.array([value or ""]), safe=False)


def digest(*things: object) -> str:
    return hashlib.sha256(json.dumps(things, default=str, sort_keys=True).encode()).hexdigest()[:32]
