"""Joining the labels' table with Arrow, holding the labels in memory."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.counting.arrow_types import common_type, to_common_type
from netbenefit_spark.counting.rows import DUPLICATED, NON_EVENT
from netbenefit_spark.tables.batches import columns_of, in_microseconds, spelled, united
from netbenefit_spark.tables.labels import Labels


class Join:
    def __init__(self, labels: Labels, theirs: list[pa.Table], ours: list[pa.Table]) -> None:
        """`theirs`: the labels' batches. `ours`: empty tables with the predictions' key types."""
        self._labels = labels
        self._spellings = [
            labels.spelling(key, _types(ours, key[0]) | _types(theirs, key[1]))
            for key in labels.all_keys
        ]
        names = [name for _, name in labels.all_keys]
        keys = pa.chunked_array([self._keys(table, names) for table in theirs], pa.large_string())
        codes, distinct = pd.factorize(keys.to_numpy())
        rows = np.flatnonzero(codes >= 0)
        self._index = pd.Index(distinct)
        # Both arrays have an extra last entry, which index -1 (no match) selects.
        self._matches = np.bincount(codes[rows], minlength=len(distinct) + 1)
        self._rows = np.zeros(len(distinct) + 1, np.int64)
        self._rows[codes[rows]] = rows
        supplied = [table.select(labels.columns) for table in theirs]
        self._supplied = columns_of(united(supplied, spelled)) if theirs else {}

    def apply(self, table: pa.Table) -> pa.Table:
        """Add the labels' columns, and the flags that the kernel reads."""
        keys = self._keys(table, [name for name, _ in self._labels.all_keys])
        found = self._index.get_indexer(keys.to_numpy(zero_copy_only=False))
        matches, rows = self._matches[found], pa.array(self._rows[found], mask=found < 0)
        added = {
            name: self._supplied[name].take(rows) if self._supplied else pa.nulls(len(table))
            for name in self._labels.columns
        }
        added[DUPLICATED] = matches > 1
        if self._labels.unmatched_is_non_event:
            # A prediction with a null key could never have matched, so it stays pending.
            added[NON_EVENT] = pc.and_(found < 0, keys.is_valid())
        return pa.table(columns_of(table) | added)

    def _keys(self, table: pa.Table, names: list[str]) -> pa.Array:
        """Return one text for each row's whole key, or null if a part of it is missing."""
        parts = []
        for name, spell in zip(names, self._spellings, strict=True):
            values = in_microseconds(to_common_type(table[name].combine_chunks()))
            text = (spell(values, name) if spell else values).cast(pa.large_string())
            # Its length comes first, so that no two keys' parts can join to one text.
            parts += [pc.binary_length(text).cast(pa.large_string()), text]
        return pc.binary_join_element_wise(*parts, pa.scalar(":", pa.large_string()))


def _types(tables: list[pa.Table], name: str) -> set[pa.DataType]:
    kinds = (common_type(table[name].type) for table in tables)
    return {in_microseconds(pa.nulls(0, kind)).type for kind in kinds}
