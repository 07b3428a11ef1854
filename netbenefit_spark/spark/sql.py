"""Users' names and filters in Spark SQL."""

import re
from collections.abc import Iterable
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.spark.faults import explained

INTERNAL = "__netbenefit_"  # starts the name of every column that we add

_TEXT = r"'(?:[^'\\]|\\.)*'"
_STEADY_CALLS = frozenset(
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


def union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.union(other), _with_common_types(frames))


def _with_common_types(frames: list[DataFrame]) -> list[DataFrame]:
    """A column whose type differs between files becomes text, which keeps each value as meant."""
    for field in frames[0].schema:
        types = {frame.schema[field.name].dataType for frame in frames}
        if len(types) == 1:
            continue
        if T.TimestampType() in types:
            raise InputError(
                f'column "{field.name}" is a timestamp in some files and not in others.'
            )
        frames = [
            frame.withColumn(
                field.name, as_text(column(field.name), frame.schema[field.name].dataType)
            )
            for frame in frames
        ]
    return frames


def as_text(value: Column, kind: T.DataType) -> Column:
    text = value.cast("string")
    if not isinstance(kind, T.FractionalType):
        return text
    whole = (F.abs(value) < 1e18) & (value % 1 == 0)  # 7.0 is site 7
    return F.when(whole, value.cast("long").cast("string")).when(~F.isnan(value), text)


def resolve(frame: DataFrame) -> None:
    """Spark Connect checks a query only when asked for its schema, and keeps that of a filter."""
    frame.select("*").schema  # noqa: B018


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


def is_steady(where: str | None) -> bool:
    """Whether a filter is sure to keep the same rows tomorrow: no clock, chance or other table."""
    text = (where or "").casefold()
    code = re.sub(_TEXT, "''", text)
    return (
        set(re.findall(r"(\w+)`?\s*\(", code)) <= _STEADY_CALLS
        and not re.search(
            r"\b(select|from|table|current_\w+|localtime\w*|user|session\w*)\b|\$\{", code
        )
        and not re.search(r"\b(now|today|yesterday|tomorrow)\b", text)
    )
