"""Reading Arrow columns as text, numbers or days. Every feed goes through these."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.dates import parse_day, parse_moment
from netbenefit_spark.study.labels import MISSING_WORDS, NO_WORDS, YES_WORDS
from netbenefit_spark.study.study import Study

NUMBER_TEXT = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_DECIMAL_PLACES = 15  # a float64 tells all such decimals apart


@dataclass(frozen=True)
class Coded:
    """A column as small integers that point into its distinct values."""

    codes: Array
    values: list[Any]

    def mapped(self, convert: Callable[[Any], object], dtype: type) -> Array:
        return np.array([convert(value) for value in self.values], dtype).take(self.codes)

    def converted(self, convert: Callable[[Any], object]) -> "Coded":
        return Coded(self.codes, [convert(value) for value in self.values])

    def __getitem__(self, rows: Array | slice) -> "Coded":
        return Coded(self.codes[rows], self.values)


@dataclass(frozen=True)
class Numbers:
    values: Floats  # NaN where missing or unreadable
    single: bool = False  # stored as float32
    unreadable: Bools | None = None


def texts(column: pa.Array) -> Coded:
    """Values as written, with None for a missing one. The number 7 is "7" in any type."""
    if pa.types.is_integer(column.type) and len(column):
        low, high = (extreme.as_py() for extreme in pc.min_max(column).values())
        if low is not None and low >= 0 and high < 64:  # labels: no need to hash them
            codes = column.fill_null(high + 1) if column.null_count else column
            values = [*map(str, range(high + 1)), *[None] * bool(column.null_count)]
            return Coded(codes.to_numpy().astype(np.intp), values)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    values = _as_text(column.dictionary)
    codes = column.indices.cast(pa.int64())
    if codes.null_count:
        codes, values = codes.fill_null(len(values)), [*values, None]
    return Coded(codes.to_numpy(), values)


def _as_text(values: pa.Array) -> list[str | None]:
    if pa.types.is_floating(values.type):
        return [_number_text(value) for value in values.to_numpy(zero_copy_only=False)]
    if pa.types.is_decimal(values.type):
        return [v if v is None else format(v.normalize(), "f") for v in values.to_pylist()]
    return [text or None for text in values.cast(pa.string()).to_numpy(zero_copy_only=False)]


def _number_text(value: "np.floating[Any]") -> str | None:
    # pandas turns integers into floats when one is missing, and 7.0 must still be site 7.
    return None if math.isnan(value) else np.format_float_positional(value or abs(value), trim="-")


def numbers(column: pa.Array) -> Numbers:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if _is_text(column.type):
        return _parsed(column)
    if pa.types.is_decimal(column.type):
        return Numbers(_floats(_decimal_text(column)))
    return Numbers(_floats(column), pa.types.is_float32(column.type))


def _floats(column: pa.Array) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _decimal_text(column: pa.Array) -> pa.Array:
    """Arrow's own cast from decimal to float is off by a step at times; its parser is exact."""
    if column.type.scale > _DECIMAL_PLACES:
        # Cut, not rounded, so that 0.289999999999999999 stays under 0.29.
        wide = column.cast(pa.decimal256(76, column.type.scale))
        column = pc.round(wide, _DECIMAL_PLACES, round_mode="down")
    return column.cast(pa.string())


def _parsed(column: pa.Array) -> Numbers:
    try:
        return Numbers(_floats(column))
    except pa.ArrowInvalid:
        text = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.string()))).fill_null("")
    for words, number in ((YES_WORDS, "1"), (NO_WORDS, "0")):
        text = pc.if_else(pc.is_in(text, pa.array(words)), number, text)
    readable = pc.match_substring_regex(text, NUMBER_TEXT)
    known = pc.or_(readable, pc.is_in(text, pa.array(MISSING_WORDS)))
    values = _floats(pc.if_else(readable, text, None))
    return Numbers(values, unreadable=~known.to_numpy(zero_copy_only=False))


def days(column: pa.Array, time_zone: str) -> Coded:
    """Each value is a date, None if missing, or the text that could not be read."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = pc.local_timestamp(column.cast(pa.timestamp(column.type.unit, time_zone)))
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.date32())
    return texts(column).converted(lambda text: _day(text, time_zone))


def _day(text: str | None, time_zone: str) -> date | str | None:
    if text is None or text.strip().casefold() in MISSING_WORDS:
        return None
    return parse_day(text, time_zone) or text


def positions(column: pa.Array) -> Numbers:
    """Numbers that sort as the column's times or numbers do."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    if pa.types.is_timestamp(column.type):
        return numbers(column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64()))
    read = numbers(column)
    if read.unreadable is None:
        return read
    moments = texts(column).mapped(_seconds, np.float64)
    values = np.where(read.unreadable, moments, read.values)
    return Numbers(values, unreadable=read.unreadable & np.isnan(moments))


def _seconds(text: str | None) -> float:
    moment = parse_moment(text or "")
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else math.nan


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def check_types(study: Study, types: dict[str, pa.DataType]) -> None:
    """Refuse, before any scan, a column whose type cannot play its part."""
    plain = "text", "number", "boolean"
    parts: list[tuple[str | None, str, tuple[str, ...]]] = [(study.outcome, "an outcome", plain)]
    parts += [(column, "a patient id", plain[:2]) for column in study.patient]
    parts += [(column, "a number", plain) for column in study.number_columns]
    parts += [(stratum.column, "a stratum", (*plain, "date")) for stratum in study.strata]
    parts += [
        (column, "a date or order", ("text", "number", "date", "instant"))
        for column in (study.date, study.order_by)
    ]
    faults = []
    for column, part, allowed in parts:
        if column and _family(types[column]) not in allowed:
            hint = " For curves over time, use --date and --period." * (
                part == "a stratum" and _family(types[column]) == "instant"
            )
            faults.append(
                f'column "{column}" has type {types[column]}, which cannot be {part}.{hint}'
            )
    if faults:
        raise UsageError("\n".join(faults))


def _family(kind: pa.DataType) -> str:
    if pa.types.is_dictionary(kind):
        return _family(kind.value_type)
    if _is_text(kind) or pa.types.is_null(kind):
        return "text"
    if (
        pa.types.is_integer(kind)
        or pa.types.is_decimal(kind)
        or kind in (pa.float32(), pa.float64())
    ):
        return "number"
    if pa.types.is_timestamp(kind):
        return "instant"
    return "boolean" if pa.types.is_boolean(kind) else "date" if pa.types.is_date(kind) else "other"
