"""Numbering the distinct keys of some rows, and finding other rows' keys among them."""

from collections.abc import Sequence
from functools import reduce
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Array, Bools, Ints
from netbenefit_spark.counting.compiled import compiled
from netbenefit_spark.counting.hashing import hashed, mixed

NO_KEY = -1


class KeyIndex:
    """A key's parts are columns of int64 or of text. A row with a null part has no key.

    Keys are placed by a hash, and then compared in full, so two keys never become one.
    """

    def __init__(self, parts: Sequence[pa.Array]) -> None:
        self._parts, has_key = parts, with_no_null(parts)
        for self._seed in count():  # a second turn is needed only if two keys share all 64 bits
            self._slots, self._hashes, self.examples, self.numbers = _numbered(
                self._hashed(parts), has_key
            )
            repeats = has_key.copy()
            repeats[self.examples] = False
            rows = np.flatnonzero(repeats)
            if self._same(parts, rows, self.numbers[rows]).all():
                break

    def __len__(self) -> int:
        return len(self.examples)

    def find(self, parts: Sequence[pa.Array]) -> Array:
        """Return the number of each row's key, or NO_KEY."""
        numbers = _found(self._slots, self._hashes, self._hashed(parts), with_no_null(parts))
        rows = np.flatnonzero(numbers != NO_KEY)
        numbers[rows[~self._same(parts, rows, numbers[rows])]] = NO_KEY
        return numbers

    def _hashed(self, parts: Sequence[pa.Array]) -> Ints:
        return reduce(mixed, (hashed(part, self._seed) for part in parts))

    def _same(self, parts: Sequence[pa.Array], rows: Ints, numbers: Array) -> Bools:
        same = np.ones(len(rows), bool)
        if len(parts) > 1 or not pa.types.is_int64(parts[0].type):  # else the hash is one to one
            examples = self.examples.take(numbers)
            for theirs, ours in zip(parts, self._parts, strict=True):
                equal = pc.equal(theirs.take(rows), ours.take(examples))
                same &= equal.to_numpy(zero_copy_only=False)
        return same


def with_no_null(parts: Sequence[pa.Array]) -> Bools:
    """Return the rows in which no part is null."""
    rows = np.ones(len(parts[0]), bool)
    for part in parts:
        if part.null_count:
            rows &= part.is_valid().to_numpy(zero_copy_only=False)
    return rows


@compiled
def _slot(slots: Array, known: Ints, hashed: int) -> np.uint64:
    """Return the slot that holds a hash, or the free one where it belongs."""
    last = np.uint64(len(slots) - 1)
    slot = np.uint64(hashed) & last
    while slots[slot] != NO_KEY and known[np.uint32(slots[slot])] != hashed:
        slot = (slot + np.uint64(1)) & last
    return slot


@compiled
def _numbered(hashes: Ints, has_key: Bools) -> tuple[Array, Ints, Ints, Array]:
    """Return the hash table, each key's hash and first row, and each row's key."""
    size = 8
    while size < 2 * len(hashes):
        size *= 2
    slots, numbers = np.full(size, NO_KEY, np.int32), np.full(len(hashes), NO_KEY, np.int32)
    known, examples, keys = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64), 0
    for row in range(len(hashes)):
        if has_key[row]:
            slot = _slot(slots, known, hashes[row])
            if slots[slot] == NO_KEY:
                slots[slot], known[keys], examples[keys] = keys, hashes[row], row
                keys += 1
            numbers[row] = slots[slot]
    return slots, known[:keys], examples[:keys], numbers


@compiled
def _found(slots: Array, known: Ints, hashes: Ints, has_key: Bools) -> Array:
    numbers = np.full(len(hashes), NO_KEY, np.int32)
    for row in range(len(hashes)):
        if has_key[row]:
            numbers[row] = slots[_slot(slots, known, hashes[row])]
    return numbers
