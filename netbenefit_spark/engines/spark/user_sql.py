"""Applying --where and --column in Spark."""

from contextlib import suppress

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.engines.spark.faults import explained
from netbenefit_spark.engines.spark.sql import INTERNAL, column, resolve
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.tables.nested import VECTOR_FIELDS
from netbenefit_spark.tables.source import Source
from netbenefit_spark.tables.sql import (
    asks_about_nan,
    mentioned,
    subscripted,
    with_nested_nan_as_null,
)

_FLOATING = T.FloatType | T.DoubleType


def with_sql(frame: DataFrame, source: Source) -> DataFrame:
    """Return the filter's rows, with the derived columns."""
    if not source.reading.sql:
        return frame
    frame = _vectors_as_arrays(frame, source.reading.sql)
    floats = [field.name for field in frame.schema if isinstance(field.dataType, _FLOATING)]
    # SQL that asks about NaN goes first, under a name of its own, while the NaNs are still there.
    derived = dict(source.derived)
    early = {
        n: f"{INTERNAL}derived{at}"
        for at, n in enumerate(derived)
        if asks_about_nan(derived[n], floats)
    }
    with explained("apply --column", UsageError):
        for name, alias in early.items():
            frame, derived[name] = frame.withColumn(alias, _expression(derived[name])), alias
    if where := source.where:
        with explained("apply --where", UsageError):
            if not asks_about_nan(where, floats):
                frame, where = _nan_as_null(frame, where, floats)
            resolve(frame := frame.where(where))
    if derived:
        with explained("apply --column", UsageError):
            for name, sql in derived.items():
                frame, derived[name] = _nan_as_null(frame, sql, floats)
            added = {name: _expression(sql) for name, sql in derived.items()}
            resolve(frame := frame.withColumns(added))
    return frame


def _expression(sql: str) -> Column:
    return F.expr(f"({sql}\n)")  # in brackets, so that it cannot be a * or have an alias


def _vectors_as_arrays(frame: DataFrame, sql: list[str]) -> DataFrame:
    """Spark SQL cannot take an element of Spark ML's vector, which is a struct inside."""
    vectors = {}
    for field in frame.schema:
        kind = field.dataType
        is_own_type = isinstance(kind, T.UserDefinedType)
        inside = kind.sqlType() if isinstance(kind, T.UserDefinedType) else kind
        is_vector = isinstance(inside, T.StructType) and tuple(inside.names) == VECTOR_FIELDS
        if is_vector and any(subscripted(one, [field.name]) for one in sql):
            struct = F.unwrap_udt(column(field.name)) if is_own_type else column(field.name)
            vectors[field.name] = _as_array(struct)
    return frame.withColumns(vectors) if vectors else frame


def _as_array(vector: Column) -> Column:
    form, size, indices, values = (vector[name] for name in VECTOR_FIELDS)
    listed = F.map_from_arrays(indices, values)
    zeros = F.array_repeat(F.lit(0.0), size)
    sparse = F.transform(zeros, lambda zero, at: F.coalesce(F.try_element_at(listed, at), zero))
    return F.when(form == 1, values).otherwise(sparse)


def _nan_as_null(frame: DataFrame, sql: str, floats: list[str]) -> tuple[DataFrame, str]:
    """Spark takes NaN for the largest number, so `age > 65` would keep patients of unknown age."""

    def is_float(reference: str) -> bool:
        with suppress(InputError), explained("read SQL"):  # a lambda's variable, say
            return isinstance(frame.selectExpr(reference).schema[0].dataType, _FLOATING)
        return False

    sql = with_nested_nan_as_null(sql, is_float)
    for name in mentioned(sql, floats):
        frame = frame.withColumn(name, F.when(~F.isnan(column(name)), column(name)))
    return frame, sql
