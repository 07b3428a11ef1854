"""Outcomes that live in another table."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.counting.rows import DUPLICATED, NON_EVENT
from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark.faults import carried
from netbenefit_spark.spark.sources.base import Partition, Source
from netbenefit_spark.spark.sql import INTERNAL, as_text, column
from netbenefit_spark.study.dates import parse_day
from netbenefit_spark.study.labels import missing_ids
from netbenefit_spark.study.names import match_columns, spellings

_LOOSE = T.StringType | T.FloatType | T.DoubleType  # with several spellings of "missing"
_MATCHES = f"{INTERNAL}matches"


@dataclass(frozen=True)
class Labels:
    source: Source
    columns: Sequence[str]  # what the labels' table supplies: the outcome, and perhaps the time
    keys: Sequence[tuple[str, str]]  # the predictions' column, and the labels'
    partition: tuple[str, str] | None = None  # one more key, which both tables are partitioned by
    unmatched_is_non_event: bool = False

    @property
    def all_keys(self) -> list[tuple[str, str]]:
        return [*self.keys, *filter(None, [self.partition])]

    def check(self) -> None:
        wanted = [*self.columns, *(theirs for _, theirs in self.all_keys)]
        match_columns(wanted, self.source.columns, f"the labels' table {self.source.name}")

    def partitions_for(self, predictions: Sequence[Partition]) -> list[Partition]:
        """The labels' partitions that these predictions can match."""
        if self.partition is None:
            return self.source.partitions
        ours, theirs = self.partition
        wanted = {_value(partition, ours) for partition in predictions}
        return [
            partition
            for partition in self.source.partitions
            if None in wanted or _value(partition, theirs) in {None, *wanted}
        ]

    def joined(
        self, frame: DataFrame, partitions: Sequence[Partition]
    ) -> tuple[DataFrame, dict[str, str]]:
        """The predictions with their labels, and the names of the columns that were added."""
        if not self.source.partitions:
            labels = self.source.frame([])
        else:  # when none matches, any partition will do to give the columns
            labels = self.source.frame(
                self.partitions_for(partitions) or self.source.partitions[-1:]
            )
        pairs = [self._key(frame, labels, key) for key in self.all_keys]
        supplied = match_columns(self.columns, labels.columns, "the labels' table")
        added = {name: f"{INTERNAL}label{i}" for i, name in enumerate(supplied)}
        # One row for each key, with how many it stands for: the join cannot multiply rows, and the
        # kernel refuses a duplicate only if a prediction in the window meets it.
        unique = labels.groupBy(
            *(theirs.alias(f"{INTERNAL}key{i}") for i, (_, theirs) in enumerate(pairs))
        ).agg(
            F.count(F.lit(1)).alias(_MATCHES),
            *(F.max(column(supplied[name])).alias(alias) for name, alias in added.items()),
        )
        on = [ours == F.col(f"{INTERNAL}key{i}") for i, (ours, _) in enumerate(pairs)]
        matches = F.coalesce(F.col(_MATCHES), F.lit(0))
        joined = frame.join(unique, on, "left").withColumn(DUPLICATED, matches > 1)
        added[DUPLICATED] = DUPLICATED
        if self.unmatched_is_non_event:
            # A prediction with a null key could never have matched, so it stays pending.
            keyed = F.lit(True)
            for ours, _ in pairs:
                keyed &= ours.isNotNull()
            joined = joined.withColumn(NON_EVENT, keyed & (matches == 0))
            added[NON_EVENT] = NON_EVENT
        return joined, added

    def _key(
        self, frame: DataFrame, labels: DataFrame, key: tuple[str, str]
    ) -> tuple[Column, Column]:
        ours, theirs = (
            table.schema[match_columns([name], table.columns, "the table")[name]]
            for table, name in ((frame, key[0]), (labels, key[1]))
        )
        if key == self.partition:
            return _partition_text(ours), _partition_text(theirs)
        if ours.dataType == theirs.dataType and not isinstance(ours.dataType, _LOOSE):
            return column(ours.name), column(theirs.name)
        numeric = any(isinstance(field.dataType, T.NumericType) for field in (ours, theirs))
        missing = missing_ids(len(self.keys))
        return _text(ours, missing, numeric), _text(theirs, missing, numeric)


def _text(field: T.StructField, missing: Sequence[str], numeric: bool = False) -> Column:
    """One spelling for 7, 7.0 and "7", and null for a missing key.

    Spark would compare text with a number as floats, which makes long ids equal.
    """
    inexact = UsageError(
        f'the key "{field.name}" is a {field.dataType.simpleString()}, which cannot be matched '
        "exactly with the other table's key. Store both as whole numbers or as text."
    )
    if isinstance(field.dataType, T.TimestampType | T.TimestampNTZType):
        raise inexact
    value = column(field.name)
    text = as_text(value, field.dataType)
    if isinstance(field.dataType, T.FloatType | T.DoubleType):
        bits = 24 if isinstance(field.dataType, T.FloatType) else 53
        rounded = ~F.isnan(value) & (F.abs(value) >= 2**bits)
        text = F.when(rounded, F.raise_error(carried(inexact))).otherwise(text)
    zeros = "0*" if numeric else ""  # a number has lost the leading zeros that its text has kept
    whole = F.regexp_replace(text, rf"^{zeros}([0-9]+)(\.0+)?$", "$1")
    return F.when(~F.lower(F.trim(text)).isin(*missing), whole)


def _partition_text(field: T.StructField) -> Column:
    """2024-01-31 and 20240131 are one day."""
    return F.regexp_replace(_text(field, [""]), r"^([0-9]{4})-([0-9]{2})-([0-9]{2})$", "$1$2$3")


def _value(partition: Partition, name: str) -> object:
    """None where the partition does not settle the column's value."""
    keys = spellings(name, partition.values)
    text = partition.values[keys[0]] if keys else None
    return text and (parse_day(text, "UTC") or text)
