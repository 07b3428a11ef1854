"""Users' names and filters in Spark SQL."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark.faults import SPARK_ERRORS, explained

INTERNAL = "__netbenefit_"  # starts the name of every column that we add

_TEXT = r"'(?:[^'\\]|\\.)*'"
_DETERMINISTIC_CALLS = frozenset(
    [
        "abs",
        "and",
        "between",
        "cast",
        "coalesce",
        "concat",
        "day",
        "dayofweek",
        "hour",
        "in",
        "isnan",
        "isnotnull",
        "isnull",
        "length",
        "like",
        "lower",
        "month",
        "not",
        "nvl",
        "or",
        "round",
        "startswith",
        "substr",
        "substring",
        "trim",
        "upper",
        "year",
    ]  # noqa: SIM905
)


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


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


def mentioned(where: str | None, columns: Iterable[str]) -> list[str]:
    """The columns that a filter may use."""
    code = re.sub(_TEXT, "''", where or "")
    return [c for c in columns if c and re.search(rf"(?i)(?<!\w){re.escape(c)}(?!\w)", code)]


def is_deterministic(where: str | None) -> bool:
    """Whether a filter is sure to keep the same rows tomorrow: no clock, chance or other table."""
    text = (where or "").casefold()
    code = re.sub(_TEXT, "''", text)
    return (
        set(re.findall(r"(\w+)`?\s*\(", code)) <= _DETERMINISTIC_CALLS
        and not re.search(
            r"\b(select|from|table|current_\w+|localtime\w*|user|session\w*)\b|\$\{", code
        )
        and not re.search(r"\b(now|today|yesterday|tomorrow)\b", text)
    )
