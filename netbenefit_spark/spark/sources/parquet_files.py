"""Plain Parquet files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from netbenefit_spark.counting.arrow_types import common_type, to_common_type
from netbenefit_spark.counting.columns import texts
from netbenefit_spark.counting.parquet_file import ParquetFile
from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sources.base import Partition
from netbenefit_spark.spark.sources.columnar import (
    ColumnarFiles,
    Misread,
    Stored,
    fields_of,
    is_readable_by_spark,
)
from netbenefit_spark.spark.sql import column

_UNSIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}


class ParquetFiles(ColumnarFiles):
    form = "parquet"
    fallback_reason = None

    def _describe(self, file: Location) -> Stored:
        return Stored(fields_of(ParquetFile(file).schema), not is_readable_by_spark(file))

    def _read(self, files: list[Partition], stored: Stored, misread: Misread) -> DataFrame:
        kinds = dict(stored.fields)
        if stored.needs_pyarrow or any(map(_needs_pyarrow, kinds.values())):
            types = {name: _spark_type(name, kind) for name, kind in kinds.items()}
            fields = (types | dict.fromkeys(self._keys, T.StringType())).items()
            read = partial(_rows, types={name: _as_spark_holds(t) for name, t in kinds.items()})
            return self._read_in_python(
                files, read, T.StructType([T.StructField(*field) for field in fields])
            )
        # Spark's own inference fails on a column that it cannot read, even one that is not needed.
        types = {
            name: self._inferred(files)[name].dataType
            if pa.types.is_nested(kind)
            else (T.LongType() if _in_nanoseconds(kind) else _spark_type(name, kind))
            for name, kind in kinds.items()
        }
        rows = self._read_in_spark(files, types, misread)
        for name, kind in kinds.items():
            if _in_nanoseconds(kind):
                rows = rows.withColumn(name, _from_nanoseconds(column(name), bool(kind.tz)))
        return rows


def _needs_pyarrow(kind: pa.DataType) -> bool:
    """Spark refuses these types, or takes them for plain integers."""
    if pa.types.is_dictionary(kind):
        return _needs_pyarrow(kind.value_type)
    tests = pa.types.is_float16, pa.types.is_fixed_size_binary, pa.types.is_duration
    return (
        isinstance(kind, pa.BaseExtensionType)
        or any(test(kind) for test in (*tests, pa.types.is_null))
        or _is_too_wide(kind)
    )


def _is_too_wide(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision > 38)


def _in_nanoseconds(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.unit == "ns")


def _as_spark_holds(stored: pa.DataType) -> pa.DataType:
    kind = common_type(stored)
    if pa.types.is_unsigned_integer(kind):
        return _UNSIGNED[kind.bit_width]
    if pa.types.is_large_string(kind) or _is_too_wide(kind):
        return pa.string()
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    if pa.types.is_duration(kind):
        return pa.duration("us")
    return pa.date32() if pa.types.is_date(kind) else kind


def _spark_type(name: str, stored: pa.DataType) -> T.DataType:
    with suppress(TypeError):
        if not pa.types.is_time(stored):
            return from_arrow_type(_as_spark_holds(stored), prefer_timestamp_ntz=True)
    raise UsageError(f'column "{name}" has type {stored}, which cannot be counted.')


def _rows(
    location: Location, constants: Mapping[str, str | None], types: dict[str, pa.DataType]
) -> Iterator[list[pa.Array]]:
    file = ParquetFile(location)
    for group in range(len(file.group_rows)):
        for batch in file.batches(group, list(types)):
            columns = [_cast(to_common_type(batch[name]), kind) for name, kind in types.items()]
            yield columns + [
                pa.repeat(pa.scalar(value, pa.string()), len(columns[0]))
                for value in constants.values()
            ]


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if _is_too_wide(values.type):
        return texts(values).decoded()
    return values.cast(kind, safe=False)  # Spark has no nanoseconds


def _from_nanoseconds(value: Column, is_instant: bool) -> Column:
    micros = F.floor(value.cast("decimal(19, 0)") / 1000)
    if is_instant:
        return F.timestamp_micros(micros.cast("long"))
    since = F.make_dt_interval(secs=(micros / 1_000_000).cast("decimal(18, 6)"))
    return F.lit("1970-01-01").cast("timestamp_ntz") + since
