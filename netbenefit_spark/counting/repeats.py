"""Hashing ids: into groups of patients, and into a histogram that tells whether they repeat.

The histogram holds no id, and adds across any split of the rows. Pairs of rows share a bucket by
chance at a known rate, so an excess of such pairs is the number of pairs with the same id.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Ints
from netbenefit_spark.counting.arrow_types import can_be_id, is_text, to_common_type
from netbenefit_spark.counting.binning import Binning
from netbenefit_spark.counting.cells import ROWS, Cells
from netbenefit_spark.study.labels import missing_ids

HISTOGRAM = Binning(hashed=1 << 14)
_FALSE_REPEATS = 1e-6  # the chance of finding repeats among distinct ids
_MISSING = pa.array(missing_ids(1))


def hashes(ids: Sequence[str | None]) -> Ints:
    """Return 32 bits for each id. Stored counts depend on them, so they must never change."""
    mixed = np.array([zlib.crc32((text or "").encode()) for text in ids], np.uint32)
    # CRC-32 is linear, and would deal out serial ids too evenly; the multiplications stir it.
    mixed *= np.uint32(0x9E3779B1)
    return ((mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)).astype(np.int64)


def bucket_of(hashed: Ints, buckets: int) -> Ints:
    return hashed * buckets >> 32


def unused_id_buckets(column: pa.Array) -> Ints:
    """Return each row's bucket, or -1 where it has no id.

    The column was picked by its name and not by the user, so an unusable type is no error.
    """
    if not can_be_id(column.type):
        return np.full(len(column), -1)
    column = to_common_type(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    known = pc.invert(pc.is_null(column, nan_is_null=True))
    if is_text(column.type) or pa.types.is_decimal(column.type):
        column = pc.utf8_trim_whitespace(column.cast(pa.string()))
        known = pc.and_(known, pc.invert(pc.is_in(pc.ascii_lower(column), _MISSING)))
    values = column.filter(known).to_numpy(zero_copy_only=False)
    if values.dtype != object and (values.dtype.kind != "f" or (np.abs(values) < 2.0**63).all()):
        whole = values.astype(np.int64)  # so that 7 and 7.0 agree, in a type of any width
        values = whole if (whole == values).all() else values
    buckets = np.full(len(column), -1)
    hashed = pd.util.hash_array(values, categorize=False)
    buckets[known.to_numpy(zero_copy_only=False)] = hashed & np.uint64(HISTOGRAM.buckets - 1)
    return buckets


def of_site(histogram: Cells, site: str) -> Cells:
    """Shift the buckets by the site's name, since two hospitals may both number from 1."""
    shape = histogram.shape
    shifted = np.roll(np.arange(shape.buckets), bucket_of(hashes([site]), shape.buckets)[0])
    return Cells.summed(shape, [histogram.moved(shape, np.arange(shape.strata), None, shifted)])


def rows_per_id(histogram: Cells) -> float:
    """Return how many rows the average row's id has: exactly 1 unless ids credibly repeat."""
    from scipy.special import pdtrc

    rows = histogram.dense(ROWS).reshape(-1, histogram.shape.buckets).sum(axis=0).astype(float)
    total, pairs = rows.sum(), (rows * (rows - 1)).sum() / 2
    by_chance = total * (total - 1) / 2 / len(rows)
    if not pairs or pdtrc(pairs - 1, by_chance) > _FALSE_REPEATS:
        return 1
    return float(1 + 2 * (pairs - by_chance) / total)
