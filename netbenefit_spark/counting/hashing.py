"""Hashes of whole columns, with no Python object for any row."""

import zlib

import numpy as np
import pyarrow as pa

from netbenefit_spark.arrays import Array, Ints
from netbenefit_spark.counting.compiled import compiled

_CRC_STEP = np.array(
    [zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)], np.uint32
)


def bytes_of(text: pa.Array) -> tuple[Ints, Array]:
    """Return where each row starts, with the end of the last, and the bytes. A null has none."""
    text = text.cast(pa.large_binary())
    text = text.fill_null(b"") if text.null_count else text
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return starts, np.frombuffer(data or b"", np.uint8)


def crc32(column: pa.Array) -> Array:
    """Return zlib's CRC-32 of each row's text. That of an integer is of its digits."""
    if pa.types.is_signed_integer(column.type) and not column.null_count:
        return _crc32_of_digits(column.cast(pa.int64()).to_numpy(), _CRC_STEP)
    return _crc32(*bytes_of(column.cast(pa.large_string())), _CRC_STEP)


def hashed(column: pa.Array, seed: int = 0) -> Ints:
    """Return 64 bits for each row of a column of int64 or of text. A null's mean nothing."""
    if pa.types.is_dictionary(column.type):
        values = np.append(hashed(column.dictionary, seed), 0)  # in case it is empty
        return np.asarray(values.take(column.indices.fill_null(0).to_numpy()))
    if pa.types.is_int64(column.type):
        return mixed(np.full(len(column), seed), column.fill_null(0).to_numpy())
    return _text_hashes(*bytes_of(column), seed)


@compiled
def _mix(state: np.uint64, value: np.uint64) -> np.uint64:
    """The last step of SplitMix64, in which each bit of the input flips half of the output's."""
    state = state * np.uint64(0x9E3779B97F4A7C15) + value
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@compiled
def mixed(hashes: Ints, values: Array) -> Ints:
    """Return each row's hash with one more whole number stirred in."""
    result = np.empty(len(hashes), np.int64)
    for row in range(len(hashes)):
        result[row] = _mix(np.uint64(hashes[row]), np.uint64(values[row]))
    return result


@compiled
def _text_hashes(starts: Ints, data: Array, seed: int) -> Ints:
    result = np.empty(len(starts) - 1, np.int64)
    for row in range(len(result)):
        state, word = _mix(np.uint64(seed), np.uint64(starts[row + 1] - starts[row])), np.uint64(0)
        for at in range(starts[row + 1] - starts[row]):
            word = word << np.uint64(8) | np.uint64(data[np.uint64(starts[row] + at)])
            if at & 7 == 7:
                state, word = _mix(state, word), np.uint64(0)
        result[row] = _mix(state, word)
    return result


@compiled
def _crc32(starts: Ints, data: Array, step: Array) -> Array:
    result = np.empty(len(starts) - 1, np.uint32)
    for row in range(len(result)):
        crc = np.uint32(0xFFFFFFFF)
        for at in range(starts[row], starts[row + 1]):
            crc = np.uint32(step[np.uint8(crc ^ data[np.uint64(at)])] ^ crc >> 8)
        result[row] = ~crc
    return result


@compiled
def _crc32_of_digits(numbers: Ints, step: Array) -> Array:
    result, text = np.empty(len(numbers), np.uint32), np.empty(20, np.uint8)
    for row in range(len(numbers)):
        rest, length = np.uint64(abs(numbers[row])), 0
        while rest or not length:  # from the last digit to the first
            text[length] = np.uint64(ord("0")) + rest % np.uint64(10)
            rest, length = rest // np.uint64(10), length + 1
        if numbers[row] < 0:
            text[length], length = ord("-"), length + 1
        crc = np.uint32(0xFFFFFFFF)
        for at in range(length - 1, -1, -1):
            crc = np.uint32(step[np.uint8(crc ^ text[np.uint64(at)])] ^ crc >> 8)
        result[row] = ~crc
    return result
