"""What every source offers."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.locations import Location
from netbenefit_spark.spark.conf import VERIFY_CHECKSUMS
from netbenefit_spark.spark.sql import column, filtered
from netbenefit_spark.study.dates import ALL_DATES, Window, parse_day
from netbenefit_spark.study.names import spellings
from netbenefit_spark.study.reading import Reading

# Whatever the session says, no file may be skipped, and no damaged page read.
STRICT = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false", **VERIFY_CHECKSUMS}
# Types whose text form is exact, and the same in every session.
PLAIN_TYPES = T.StringType | T.IntegralType | T.DateType | T.BooleanType
_MOST_FILTERS = 64


class DataFile(NamedTuple):
    path: str
    size: int


@dataclass(frozen=True)
class Partition:
    name: str
    values: Mapping[str, str | None] = field(default_factory=dict)  # by partition column
    files: tuple[DataFile, ...] = ()
    fingerprint: str = ""  # what a listing or a log shows of its files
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


class Source:
    """A table that only Spark can read, and that gives no evidence of change: a view, say."""

    # Why the Parquet feed cannot read it, and why stored counts cannot be trusted; or None.
    fallback_reason: str | None = "it is a DataFrame or a catalog table, which only Spark can read"
    no_reuse_reason: str | None = "the table gives no evidence of which rows have changed"
    root: Location | None = None
    declared: Mapping[str, TableColumn] = {}

    def __init__(self, spark: SparkSession, name: str, table: DataFrame, reading: Reading) -> None:
        self.spark, self.name, self._table = spark, name, table
        self.where = reading.where  # as Spark applies it
        self.columns = table.columns
        self.partitions = [Partition("")]

    def frames(self, partitions: Sequence[Partition]) -> list[DataFrame]:
        """The filter's rows in these partitions, in a frame for each set of column types.

        Asked for a great many partitions, it may give others' rows too.
        """
        rows = self._table
        if len(partitions) < min(len(self.partitions), _MOST_FILTERS):
            rows = rows.where(reduce(or_, map(self._holds, partitions)))
        return [filtered(rows, self.where)]

    def numbered(self, partitions: Sequence[Partition], name: str) -> list[DataFrame]:
        """Just these partitions' rows, with each partition's position in the column `name`."""
        holds = [self._holds(partition) for partition in partitions]
        position = F.coalesce(*(F.when(inside, number) for number, inside in enumerate(holds)))
        rows = self._table.where(reduce(or_, holds)).withColumn(name, position)
        return [filtered(rows, self.where)]

    def change_marks(self, partition: Partition) -> list[str]:
        """Evidence beyond the partition's own, for files that can be rewritten in place."""
        return []

    def _holds(self, partition: Partition) -> Column:
        inside = F.lit(True)
        for name, value in partition.values.items():
            kind = self._table.schema[name].dataType
            equal = column(name).eqNullSafe(F.lit(value).cast(kind))
            if value is None and isinstance(kind, T.StringType):
                # Delta puts null and the empty string in one partition.
                equal |= column(name).eqNullSafe("")
            inside &= equal
        return inside


def digest(*things: object) -> str:
    return hashlib.sha256(json.dumps(things, default=str, sort_keys=True).encode()).hexdigest()[:32]
