"""Outcomes that live in another table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.counting import ids
from netbenefit_spark.counting.rows import DUPLICATED, NON_EVENT
from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark.sources.base import Partition, Source
from netbenefit_spark.spark.sql import INTERNAL, column
from netbenefit_spark.spark.transfer import as_text, union
from netbenefit_spark.study.labels import missing_ids
from netbenefit_spark.study.names import match_columns, spellings

# These have one spelling for each value, and null for a missing one.
_STRICT_TYPES = T.IntegralType | T.DateType | T.BooleanType | T.TimestampType | T.TimestampNTZType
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

    @property
    def added(self) -> dict[str, str]:
        """What the kernel calls each column that the join adds, and its name in the frames."""
        flags = [DUPLICATED, *[NON_EVENT] * self.unmatched_is_non_event]
        return self._supplied | {flag: flag for flag in flags}

    @property
    def _supplied(self) -> dict[str, str]:
        return {name: f"{INTERNAL}label{i}" for i, name in enumerate(self.columns)}

    def check(self) -> None:
        wanted = [*self.columns, *(theirs for _, theirs in self.all_keys)]
        match_columns(wanted, self.source.columns, f"the labels' table {self.source.name}")

    def partitions_for(self, predictions: Sequence[Partition]) -> list[Partition]:
        """The labels' partitions that these predictions can match."""
        if self.partition is None:
            return self.source.partitions
        wanted = {None, *(known := _values(predictions, self.partition[0]))}
        return [
            partition
            for partition, value in zip(self.source.partitions, self._partition_values, strict=True)
            if None in known or value in wanted
        ]

    @cached_property
    def _partition_values(self) -> list[str | None]:
        return _values(self.source.partitions, self.partition[1] if self.partition else "")

    def joined(self, frames: list[DataFrame], partitions: Sequence[Partition]) -> list[DataFrame]:
        """The predictions, with the columns of `added`."""
        # When no partition matches, any will do to give the columns.
        labels = self.source.frames(self.partitions_for(partitions) or self.source.partitions[-1:])
        keys = [self._key(frames, labels, key) for key in self.all_keys]
        our_keys, their_keys = zip(*keys, strict=True)
        ours, theirs = ([f"{INTERNAL}{side}{i}" for i in range(len(keys))] for side in "ab")
        rows = union(
            [
                table.select(
                    *(key[at].alias(name) for key, name in zip(their_keys, theirs, strict=True)),
                    *(column(_field(table, c).name).alias(a) for c, a in self._supplied.items()),
                )
                for at, table in enumerate(labels)
            ]
        )
        # One row for each key, with how many it stands for: the join cannot multiply rows, and the
        # kernel refuses a duplicate only if a prediction in the window meets it.
        unique = rows.groupBy(*theirs).agg(
            F.count(F.lit(1)).alias(_MATCHES),
            *(F.max(alias).alias(alias) for alias in self._supplied.values()),
        )
        on = [F.col(one) == F.col(other) for one, other in zip(ours, theirs, strict=True)]
        matches = F.coalesce(F.col(_MATCHES), F.lit(0))
        # A prediction with a null key could never have matched, so it stays pending.
        unmatched = matches == 0
        for name in ours:
            unmatched &= F.col(name).isNotNull()
        return [
            frame.withColumns({name: key[at] for key, name in zip(our_keys, ours, strict=True)})
            .join(unique, on, "left")
            .withColumns({DUPLICATED: matches > 1, NON_EVENT: unmatched})
            for at, frame in enumerate(frames)
        ]

    def _key(
        self, frames: list[DataFrame], labels: list[DataFrame], key: tuple[str, str]
    ) -> tuple[list[Column], list[Column]]:
        """What to match on, in each frame of the predictions and in each of the labels."""
        ours, theirs = [_field(f, key[0]) for f in frames], [_field(f, key[1]) for f in labels]
        kinds = {field.dataType for field in (*ours, *theirs)}
        whole = all(isinstance(kind, T.IntegralType) for kind in kinds)
        comparable = whole or (len(kinds) == 1 and isinstance(ours[0].dataType, _STRICT_TYPES))
        numeric = any(isinstance(kind, T.NumericType) for kind in kinds)
        dated = any(isinstance(kind, T.DateType | T.TimestampNTZType) for kind in kinds)

        def spelled(field: T.StructField) -> Column:
            if comparable:
                return column(field.name).cast("long") if whole else column(field.name)
            if isinstance(field.dataType, T.TimestampType):
                raise UsageError(
                    f'the key "{field.name}" is a timestamp with a zone, which cannot be matched '
                    "exactly with the other table's key. Store both with the same type."
                )
            if dated or key == self.partition:
                # NA is no date, but it may be the name of a site's partition.
                no_date = missing_ids(1) if dated else ("",)
                return as_text(
                    field, partial(ids.date_keys, name=field.name, missing=no_date, numeric=numeric)
                )
            if isinstance(field.dataType, T.IntegralType):
                return column(field.name).cast("string")
            # As text, since Spark would compare text with a number as floats.
            missing = missing_ids(len(self.keys))
            return as_text(
                field, partial(ids.keys, name=field.name, missing=missing, numeric=numeric)
            )

        return list(map(spelled, ours)), list(map(spelled, theirs))


def _field(table: DataFrame, name: str) -> T.StructField:
    return table.schema[match_columns([name], table.columns, "the table")[name]]


def _values(partitions: Sequence[Partition], name: str) -> list[str | None]:
    """None where a partition does not settle the column's value."""
    texts = [
        partition.values[keys[0]] if (keys := spellings(name, partition.values)) else None
        for partition in partitions
    ]
    return list(ids.date_keys(pa.array(texts, pa.string()), name, [""], numeric=True).to_pylist())
