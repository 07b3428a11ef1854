"""What every source offers."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sql import column, filtered, union
from netbenefit_spark.study.dates import ALL_DATES, Window, parse_day
from netbenefit_spark.study.names import spellings
from netbenefit_spark.study.reading import Reading

# Whatever the session says, no file may be skipped.
STRICT = {"ignoreCorruptFiles": "false", "ignoreMissingFiles": "false"}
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
    evidence: str = ""  # changes whenever its rows may have
    days: Window = ALL_DATES  # bounds on its dates, where the table's metadata gives them

    def may_hold(self, date: str | None, window: Window, time_zone: str) -> bool:
        keys = spellings(date, self.values) if date else []
        day = parse_day(self.values[keys[0]] or "", time_zone) if keys else None
        return self.days.overlaps(window) and (day is None or day in window)


class Source:
    """A table that only Spark can read, and that gives no evidence of change: a view, say."""

    # Why the Parquet feed cannot read it, and why stored counts cannot be trusted; or None.
    indirect: str | None = "it is a DataFrame or a catalog table, which only Spark can read"
    unproven: str | None = "the table gives no evidence of which rows have changed"
    root: Location | None = None
    numeric: Sequence[str] = ()  # text columns that the filter compares as numbers

    def __init__(self, spark: SparkSession, name: str, table: DataFrame, reading: Reading) -> None:
        self.spark, self.name, self._table = spark, name, table
        self._where = reading.where
        self.columns = table.columns
        self.partitions = [Partition("")]

    def frame(self, partitions: Sequence[Partition]) -> DataFrame:
        """The filter's rows in these partitions. Asked for a great many, it may give others too."""
        rows = self._table
        if len(partitions) < min(len(self.partitions), _MOST_FILTERS):
            rows = rows.where(reduce(or_, map(self._holds, partitions)))
        return filtered(rows, self._where)

    def numbered(self, partitions: Sequence[Partition], name: str) -> DataFrame:
        """Just these partitions' rows, with each partition's position in the column `name`."""
        holds = [self._holds(partition) for partition in partitions]
        position = F.coalesce(*(F.when(inside, number) for number, inside in enumerate(holds)))
        return filtered(
            self._table.where(reduce(or_, holds)).withColumn(name, position), self._where
        )

    def _holds(self, partition: Partition) -> Column:
        inside = F.lit(True)
        for name, value in partition.values.items():
            inside &= column(name).eqNullSafe(F.lit(value).cast(self._table.schema[name].dataType))
        return inside


class Files(Source):
    """Plain files, whose names, sizes and times are the evidence."""

    unproven = None

    def __init__(
        self, spark: SparkSession, root: Location, partitions: list[Partition], reading: Reading
    ) -> None:
        self.spark, self.name, self.partitions = spark, str(root), partitions
        self._folder, self._reading = root, reading
        self._keys = list(partitions[0].values)
        # Columns get added over time, so the window's last file has the best list of them.
        inside = [p for p in partitions if p.may_hold(reading.date, reading.window, "UTC")]
        self._samples = [root.at(f.path) for p in inside or partitions for f in p.files][::-1]

    def _with_keys(self, stored: Sequence[str]) -> list[str]:
        """As in Spark, a folder's value wins over a column of the same name in its files."""
        return [name for name in stored if not spellings(name, self._keys)] + self._keys

    def numbered(self, partitions: Sequence[Partition], name: str) -> DataFrame:
        return union([self.frame([p]).withColumn(name, F.lit(i)) for i, p in enumerate(partitions)])


def digest(*things: object) -> str:
    return hashlib.sha256(json.dumps(things, default=str, sort_keys=True).encode()).hexdigest()[:32]
