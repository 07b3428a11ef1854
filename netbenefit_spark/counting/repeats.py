"""Hashing ids: into groups of patients, and into a histogram that tells whether they repeat.

The histogram holds no id, and adds across any split of the rows. Pairs of rows share a bucket by
chance at a known rate, so an excess of such pairs is the number of pairs with the same id.
"""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Ints, any_true
from netbenefit_spark.counting.arrow_types import can_be_id, is_text, to_common_type
from netbenefit_spark.counting.binning import Binning
from netbenefit_spark.counting.cells import ROWS, Cells
from netbenefit_spark.counting.columns import texts
from netbenefit_spark.counting.hashing import crc32, hashed
from netbenefit_spark.counting.ids import without_missing
from netbenefit_spark.counting.key_index import with_no_null
from netbenefit_spark.study.labels import missing_ids

HISTOGRAM = Binning(hashed=1 << 14)
_FALSE_REPEATS = 1e-6  # the chance of finding repeats among distinct ids
_BITS = 2**32 - 1


def hashes(parts: Sequence[pa.Array]) -> Ints:
    """Return 32 bits for each id. Stored counts depend on them, so they must never change."""
    # Each part is quoted, so that no two patients' parts can join to one text.
    whole = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*map(_as_json, parts), ",")
    stirred = crc32(whole)
    # CRC-32 is linear, and would deal out serial ids too evenly; the multiplications stir it.
    stirred *= np.uint32(0x9E3779B1)
    return np.asarray((stirred ^ stirred >> 15) * np.uint32(0x85EBCA6B), np.int64)


def _as_json(part: pa.Array) -> pa.Array:
    text = part.cast(pa.string())
    if text.null_count or any_true(pc.match_substring_regex(text, r'^$|[^ -~]|["\\]')):
        return texts(text).converted(json.dumps).decoded()
    return pc.binary_join_element_wise('"', text, '"', "")


def bucket_of(bits: Ints, buckets: int) -> Ints:
    return bits * buckets >> 32


def unused_id_hashes(column: pa.Array) -> Ints:
    """Return 32 bits for each row, or -1 where it has no id.

    The column was picked by its name and not by the user, so an unusable type is no error.
    """
    if not can_be_id(column.type):
        return np.full(len(column), -1)
    column = to_common_type(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_text(column.type) or pa.types.is_decimal(column.type):
        column = without_missing(column.cast(pa.string()), missing_ids(1))
    elif pa.types.is_floating(column.type):
        values = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        # So that 7 and 7.0 agree.
        whole = (np.abs(values) < 2.0**63) & (np.floor(values) == values)
        bits = np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))
        column = pa.array(bits, mask=np.isnan(values))
    elif pa.types.is_integer(column.type):
        column = column.cast(pa.int64(), safe=False)
    bits = hashed([column]) & _BITS
    return np.where(with_no_null([column]), bits, -1) if column.null_count else bits


def of_site(histogram: Cells, site: str) -> Cells:
    """Shift the buckets by the site's name, since two hospitals may both number from 1."""
    shape = histogram.shape
    shifted = np.roll(
        np.arange(shape.buckets), bucket_of(hashes([pa.array([site])]), shape.buckets)[0]
    )
    return Cells.summed(
        shape, [histogram.moved(shape, np.arange(shape.strata), None, shifted.take)]
    )


def rows_per_id(histogram: Cells) -> float:
    """Return how many rows the average row's id has: exactly 1 unless ids credibly repeat."""
    from scipy.special import pdtrc

    rows = histogram.dense(ROWS).reshape(-1, histogram.shape.buckets).sum(axis=0).astype(float)
    total, pairs = rows.sum(), (rows * (rows - 1)).sum() / 2
    by_chance = total * (total - 1) / 2 / len(rows)
    if not pairs or pdtrc(pairs - 1, by_chance) > _FALSE_REPEATS:
        return 1
    return float(1 + 2 * (pairs - by_chance) / total)
