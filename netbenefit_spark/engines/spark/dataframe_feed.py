"""The DataFrame feed: Spark reads the rows, and sends the columns of the study to the kernel."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import types as T

from netbenefit_spark.arrays import Array
from netbenefit_spark.counting.arrow_types import check_types
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.ids import ids
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.engines.spark import tasks
from netbenefit_spark.engines.spark.conf import VERIFY_CHECKSUMS
from netbenefit_spark.engines.spark.sql import INTERNAL, column
from netbenefit_spark.engines.spark.transfer import Transfer, as_text, to_transfer, union
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.labels import missing_ids
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.batches import columns_of, full_batches, spelled

PART = f"{INTERNAL}part"

SETTINGS = {
    # Spark 4 measures a batch after each row, which takes a third of the time. Our rows are
    # narrow, so the limit on rows is enough.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # pandas writes timestamps in nanoseconds, and Spark otherwise refuses the whole file.
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    **VERIFY_CHECKSUMS,  # for a view or a caller's DataFrame, whose options we cannot set
}


def count(
    frames: list[DataFrame], found: Mapping[str, str], study: Study, window: Window, most_tasks: int
) -> dict[int, list[Counts]]:
    """`found` maps each column of the kernel's batch, and PART if any, to its name in `frames`."""
    for frame in frames:
        check_types(
            study, {name: to_transfer(frame.schema[a])[1].meant for name, a in found.items()}
        )
    patient = [f"{INTERNAL}patient{i}" for i in range(len(study.patient)) if study.per_patient]
    if patient:
        parts = dict(zip(study.patient, patient, strict=True))
        frames = [_with_ids(frame, {parts[c]: found[c] for c in parts}) for frame in frames]
        found = {**found, **{name: parts[name] for name in study.id_columns}}
        together = _united(frames, found, patient, study)
        frames = [together.repartition(most_tasks, *patient).sortWithinPartitions(*patient)]
    else:
        # Fewer, longer tasks: each one sends a whole set of counts.
        frames = [frame.coalesce(most_tasks) for frame in frames]
    counts: dict[int, list[Counts]] = {}
    for frame in frames:
        for part, some in _count(frame, found, patient, study, window, most_tasks).items():
            counts.setdefault(part, []).extend(some)
    return counts


def _with_ids(frame: DataFrame, parts: Mapping[str, str]) -> DataFrame:
    """Add each part of the patient's id, as the kernel reads it, under a new name."""

    def as_id(field: T.StructField) -> Column:
        if isinstance(field.dataType, T.IntegralType):
            return column(field.name).cast("string")
        return as_text(field, partial(ids, name=field.name, missing=missing_ids(len(parts))))

    return frame.withColumns({new: as_id(frame.schema[name]) for new, name in parts.items()})


def _united(
    frames: list[DataFrame], found: Mapping[str, str], patient: list[str], study: Study
) -> DataFrame:
    """Union the frames, since a patient's rows may lie in files whose column types differ."""
    strata = {found[stratum.column] for stratum in study.strata}

    def spell(values: pa.Array, name: str) -> pa.Array:
        return spelled(values, name, study.time_zone if name in strata else None)

    needed = dict.fromkeys([*found.values(), *patient])
    return union([frame.select(*map(column, needed)) for frame in frames], spell)


def _count(
    frame: DataFrame,
    found: Mapping[str, str],
    patient: list[str],
    study: Study,
    window: Window,
    most_tasks: int,
) -> dict[int, list[Counts]]:
    strata = {stratum.column for stratum in study.strata}
    unused = [f.name for f in frame.schema if f.name in study.unused_ids and _is_id(f.dataType)]
    found = {**found, **{name: name for name in unused}}
    exact = {*strata, *study.patient, *study.label_key, *unused, study.order_by}
    transfers = {
        name: to_transfer(frame.schema[actual], name in exact) for name, actual in found.items()
    }
    sent = [value.alias(f"c{i}") for i, (value, _) in enumerate(transfers.values())]
    layout = {name: transfer for name, (_, transfer) in transfers.items()}

    def work(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, Counts]]:
        kernels: dict[int, Kernel] = {}
        batches = _whole_patients(batches, patient) if patient else batches
        for table in full_batches(_restored(batch, layout, strata) for batch in batches):
            for part, rows in _by_part(table):
                if part not in kernels:
                    kernels[part] = Kernel(study, window)
                kernels[part].add(columns_of(rows))
        for part in list(kernels):
            yield part, kernels.pop(part).counts()

    return tasks.run(frame.select(*sent, *patient), most_tasks, work)


def _is_id(kind: T.DataType) -> bool:
    return isinstance(
        kind, T.NumericType | T.StringType | T.CharType | T.VarcharType | T.BinaryType
    )


def _restored(batch: pd.DataFrame, layout: dict[str, Transfer], strata: set[str]) -> pa.Table:
    columns = {}
    for position, (name, transfer) in enumerate(layout.items()):
        values = batch[f"c{position}"]
        if name in strata and values.dtype == object:
            codes, distinct = _by_identity(values.to_numpy())
            coded = transfer.restored(distinct).dictionary_encode()
            indices = coded.indices.take(codes)
            columns[name] = pa.DictionaryArray.from_arrays(indices, coded.dictionary)
        else:
            columns[name] = transfer.restored(values)
    return pa.table(columns)


def _by_identity(objects: Array) -> tuple[Array, Array]:
    """Arrow gives pandas one object for each distinct text, and addresses hash far faster."""
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp))
    example = np.empty(len(addresses), np.intp)
    example[codes] = np.arange(len(codes))
    return codes, objects[example]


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
