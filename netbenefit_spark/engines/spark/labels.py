"""Joining the labels' table in Spark."""

from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.counting import ids
from netbenefit_spark.counting.rows import DUPLICATED, NON_EVENT
from netbenefit_spark.engines.spark.sql import INTERNAL, column
from netbenefit_spark.engines.spark.transfer import as_text, to_transfer, union
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.tables.labels import Labels

_MATCHES = f"{INTERNAL}matches"


def joined(
    labels: Labels, frames: list[DataFrame], their_frames: list[DataFrame]
) -> tuple[list[DataFrame], dict[str, str]]:
    """Return the predictions with their labels, and each added column by the kernel's name."""
    supplied = {name: f"{INTERNAL}label{i}" for i, name in enumerate(labels.columns)}
    flags = [DUPLICATED, *[NON_EVENT] * labels.unmatched_is_non_event]
    keys = [_key(labels, key, frames, their_frames) for key in labels.all_keys]
    our_keys, their_keys = zip(*keys, strict=True)
    ours, theirs = ([f"{INTERNAL}{side}{i}" for i in range(len(keys))] for side in "ab")
    rows = union(
        [
            table.select(
                *(key[at].alias(name) for key, name in zip(their_keys, theirs, strict=True)),
                *(column(_field(table, c).name).alias(a) for c, a in supplied.items()),
            )
            for at, table in enumerate(their_frames)
        ]
    )
    # One row for each key, with how many it stands for: the join cannot multiply rows, and the
    # kernel refuses a duplicate only if a prediction in the window meets it.
    unique = rows.groupBy(*theirs).agg(
        F.count(F.lit(1)).alias(_MATCHES),
        *(F.max(alias).alias(alias) for alias in supplied.values()),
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
    ], supplied | {flag: flag for flag in flags}


def _key(
    labels: Labels, key: tuple[str, str], frames: list[DataFrame], their_frames: list[DataFrame]
) -> tuple[list[Column], list[Column]]:
    """Return what to match on, in each frame of the predictions and in each of the labels."""
    ours, theirs = [_field(f, key[0]) for f in frames], [_field(f, key[1]) for f in their_frames]
    spell = labels.spelling(key, {to_transfer(field)[1].meant for field in (*ours, *theirs)})

    def matched(field: T.StructField) -> Column:
        whole = isinstance(field.dataType, T.IntegralType)
        if spell is None:
            return column(field.name).cast("long") if whole else column(field.name)
        if whole and spell.func is ids.keys:
            return column(field.name).cast("string")
        # As text, since Spark would compare text with a number as floats.
        return as_text(field, partial(spell, name=field.name))

    return list(map(matched, ours)), list(map(matched, theirs))


def _field(table: DataFrame, name: str) -> T.StructField:
    return table.schema[match_columns([name], table.columns, "the table")[name]]
