"""Users' names and filters in Spark SQL."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from netbenefit_spark.engines.spark.faults import SPARK_ERRORS, explained
from netbenefit_spark.errors import UsageError
from netbenefit_spark.tables.sql import quote

INTERNAL = "__netbenefit_"  # starts the name of every column that we add


def column(name: str) -> Column:
    """A top-level column, whatever dots or spaces its name holds."""
    return F.col(quote(name))


def table_name(name: str) -> str:
    """Checked to be a dotted name and no more, and quoted."""
    part = r"`(?:[^`]|``)+`|[^.`\s]+"
    if not re.fullmatch(rf"(?:{part})(?:\.(?:{part}))*", name):
        raise UsageError(f'"{name}" is not a table name: write catalog.schema.table.')
    return ".".join(p if p.startswith("`") else quote(p) for p in re.findall(part, name))


def alike(frames: list[DataFrame]) -> list[DataFrame]:
    """Frames whose columns have the same types become one. A union would convert the others."""
    groups = defaultdict(list)
    for frame in frames:
        groups[frame.schema.simpleString()].append(frame)
    return [reduce(lambda one, other: one.union(other), group) for group in groups.values()]


def resolve(frame: DataFrame) -> None:
    """Spark Connect checks a query only when asked for its schema, and keeps that of a filter."""
    frame.select("*").schema  # noqa: B018


def refresh(spark: SparkSession, table: str) -> None:
    """Drop what the session has cached of a table. Serverless platforms cache none, and refuse."""
    with suppress(*SPARK_ERRORS):
        spark.sql(f"REFRESH TABLE {table}")


def literal_path(uri: str) -> str:
    """Spark takes a path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", uri)


def filtered(frame: DataFrame, where: str | None) -> DataFrame:
    if not where:
        return frame
    with explained("apply --where", UsageError):
        kept = frame.where(where)
        resolve(kept)
    return kept
