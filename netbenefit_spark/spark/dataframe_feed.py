"""The DataFrame feed: Spark reads the rows, and sends the columns of the study to the kernel."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.arrays import Array
from netbenefit_spark.counting.columns import check_types
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark import tasks
from netbenefit_spark.spark.sql import INTERNAL, column
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.study import Study

PART = f"{INTERNAL}part"

SETTINGS = {
    # Spark 4 measures a batch after each row, which takes a third of the time. Our rows are
    # narrow, so the limit on rows is enough.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # pandas writes timestamps in nanoseconds, and Spark otherwise refuses the whole file.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
}

_Layout = dict[str, tuple[pa.DataType, pa.DataType]]  # each column as received, and as meant


class _Wire(NamedTuple):
    """How a column crosses to Python, and back to Arrow, with no loss."""

    sent: Column
    received: pa.DataType
    meant: pa.DataType


def count(
    frame: DataFrame, found: Mapping[str, str], study: Study, window: Window, most_tasks: int
) -> dict[int, list[Counts]]:
    """`found` maps each column of the kernel's batch, and PART if any, to its name in `frame`."""
    types = {field.name: field.dataType for field in frame.schema}
    wires = {name: _wire(study, name, actual, types[actual]) for name, actual in found.items()}
    check_types(study, {name: wire.meant for name, wire in wires.items()})
    narrow = frame.select(*(wire.sent.alias(f"c{i}") for i, wire in enumerate(wires.values())))
    patient = [f"c{list(wires).index(name)}" for name in study.patient if study.per_patient]
    if patient:
        narrow = narrow.repartition(most_tasks, *patient).sortWithinPartitions(*patient)
    else:
        # Fewer, longer tasks: each one sends a whole set of counts.
        narrow = narrow.coalesce(most_tasks)
    layout = {name: (wire.received, wire.meant) for name, wire in wires.items()}
    strata = {stratum.column for stratum in study.strata}

    def work(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, Counts]]:
        kernels: dict[int, Kernel] = {}
        batches = _whole_patients(batches, patient) if patient else batches
        for table in tasks.full_batches(_restored(batch, layout, strata) for batch in batches):
            for part, rows in _by_part(table):
                if part not in kernels:
                    kernels[part] = Kernel(study, window)
                kernels[part].add(tasks.columns_of(rows))
        for part in list(kernels):
            yield part, kernels.pop(part).counts()

    return tasks.run(narrow, most_tasks, work)


def _wire(study: Study, name: str, actual: str, kind: T.DataType) -> _Wire:
    value = column(actual)
    names_things = name in study.patient or name in (stratum.column for stratum in study.strata)
    if isinstance(kind, T.LongType) and (names_things or name == study.order_by):
        # With a null in the batch, pandas would round large ones to floats.
        return _Wire(value.cast("string"), pa.string(), pa.int64())
    if isinstance(kind, T.DecimalType):
        return _Wire(value.cast("string"), pa.string(), pa.decimal128(kind.precision, kind.scale))
    if isinstance(kind, T.DateType):
        return _Wire(F.unix_date(value), pa.int32(), pa.date32())
    # Timestamps cross as numbers or text, or the session's time zone would shift them.
    if isinstance(kind, T.TimestampType):
        return _Wire(F.unix_micros(value), pa.int64(), pa.timestamp("us", "UTC"))
    if isinstance(kind, T.TimestampNTZType):
        return _Wire(value.cast("string"), pa.string(), pa.timestamp("us"))
    if isinstance(kind, T.BooleanType):
        return _Wire(value.cast("byte"), pa.int8(), pa.bool_())
    if isinstance(kind, T.StringType | T.CharType | T.VarcharType | T.NullType):
        return _Wire(value.cast("string"), pa.string(), pa.string())
    if isinstance(kind, T.IntegralType):
        return _Wire(value, pa.int64(), pa.int64())
    if isinstance(kind, T.FloatType | T.DoubleType):
        floats = pa.float32() if isinstance(kind, T.FloatType) else pa.float64()
        return _Wire(value, floats, floats)
    listed = isinstance(kind, T.ArrayType | T.UserDefinedType)
    hint = " Select the event's probability into a column of its own." * listed
    raise UsageError(
        f'column "{name}" has type {kind.simpleString()}, which cannot be counted.{hint}'
    )


def _restored(batch: pd.DataFrame, layout: _Layout, strata: set[str]) -> pa.Table:
    columns = {}
    for (name, (received, meant)), (_, values) in zip(layout.items(), batch.items(), strict=True):
        codes = None
        if name in strata and values.dtype == object:
            codes, values = _by_identity(values.to_numpy())
        array = pa.array(values, received, from_pandas=True, safe=False).cast(meant)
        if codes is not None:
            coded = array.dictionary_encode()
            array = pa.DictionaryArray.from_arrays(coded.indices.take(codes), coded.dictionary)
        columns[name] = array
    return pa.table(columns)


def _by_identity(texts: Array) -> tuple[Array, Array]:
    """Arrow gives pandas one object for each distinct text, and addresses hash far faster."""
    codes, addresses = pd.factorize(np.frombuffer(texts.tobytes(), np.intp))
    example = np.empty(len(addresses), np.intp)
    example[codes] = np.arange(len(codes))
    return codes, texts[example]


def _by_part(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    if PART not in table.column_names:
        yield 0, table
        return
    for part in pc.unique(table[PART]).to_pylist():
        yield part, table.filter(pc.equal(table[PART], part))


def _whole_patients(batches: Iterable[pd.DataFrame], patient: list[str]) -> Iterator[pd.DataFrame]:
    """Rows come sorted by patient. A batch's last patient may go on in the next, so they wait."""
    held = None
    for batch in batches:
        rows = batch if held is None else pd.concat([held, batch], ignore_index=True)
        if len(rows):
            last = np.asarray(
                (rows[patient] == rows[patient].iloc[-1]).fillna(False).all(axis=1), bool
            )
            held = rows[last] if last.any() else None
            yield rows[~last]
    if held is not None:
        yield held
