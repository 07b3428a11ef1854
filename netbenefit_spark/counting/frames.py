"""Counting a pandas DataFrame, which goes straight to the kernel."""

import zlib

import pandas as pd
import pyarrow as pa

from netbenefit_spark.counting.arrow_types import check_types, printed
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import BATCH_ROWS, Kernel
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.study.study import Study

_SMALL = 20_000  # cells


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


def identity_of(frame: pd.DataFrame) -> int:
    """Tells two tables apart whose rows happen to count alike, as small ones can."""
    if frame.size > _SMALL:
        return int(pd.util.hash_pandas_object(frame.index).to_numpy().sum())
    return sum(zlib.crc32(repr(row).encode()) for row in frame.itertuples(name=None))


def to_arrow(column: pd.Series) -> pa.Array:
    kind = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if isinstance(kind, pd.IntervalDtype | pd.PeriodDtype):  # from pd.cut and to_period
        return printed(column)
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of mixed types, or integers past 64 bits
        array = printed(column)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
