"""Counting a pandas DataFrame, which goes straight to the kernel."""

import pandas as pd
import pyarrow as pa

from netbenefit_spark.counting.columns import check_types
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import BATCH_ROWS, Kernel
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.study import Study


def count_pandas(frame: pd.DataFrame, study: Study, window: Window) -> Counts:
    present = [str(column) for column in frame.columns]
    found = match_columns(study.columns, present, "the DataFrame")
    batch = {name: to_arrow(frame.iloc[:, present.index(found[name])]) for name in found}
    check_types(study, {name: column.type for name, column in batch.items()})
    kernel = Kernel(study, window)
    size = max(len(frame), 1) if study.per_patient else BATCH_ROWS
    for first in range(0, len(frame), size):
        kernel.add({name: column.slice(first, size) for name, column in batch.items()})
    return Counts.sum([kernel.counts()])


def to_arrow(column: pd.Series) -> pa.Array:
    if pd.api.types.is_datetime64_dtype(column) and column.dt.normalize().equals(column):
        return pa.array(column).cast(pa.date32())  # pandas holds dates as midnights
    kind = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):  # from pd.cut and to_period
        return _as_text(column)
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # objects of mixed types, such as 7 and "7b"
        array = _as_text(column)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _as_text(column: pd.Series) -> pa.Array:
    return pa.array(column.astype(str).mask(column.isna()), pa.string(), from_pandas=True)
