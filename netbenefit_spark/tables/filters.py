"""Applying a filter with Arrow.

Only comparisons of a column with a constant are taken, joined by AND, OR and NOT: those mean the
same in every version and mode of Spark, in a session whose zone is UTC. All else raises NeedsSpark.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from netbenefit_spark.counting.arrow_types import is_text, to_common_type
from netbenefit_spark.counting.columns import texts
from netbenefit_spark.errors import NeedsSpark
from netbenefit_spark.study.names import match_columns
from netbenefit_spark.tables.source import Source
from netbenefit_spark.tables.sql import UnparsedSql, parse
from netbenefit_spark.tables.typed_copies import Kind, TypedCopy

Predicate = Callable[[pa.Table], pa.Array]  # true, false or null for each row

_COMPARISONS = {
    exp.EQ: pc.equal,
    exp.NEQ: pc.not_equal,
    exp.LT: pc.less,
    exp.LTE: pc.less_equal,
    exp.GT: pc.greater,
    exp.GTE: pc.greater_equal,
    exp.NullSafeEQ: lambda one, other: pc.equal(one, other).fill_null(False),
}
_EXACT = pa.decimal128(38, 18)
_EXACT_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{0,18})?")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}(:[0-9]{2}){1,2}(\.[0-9]{1,6})?)?")
_CLOCK = pa.timestamp("us")


class Filter:
    def __init__(self, source: Source) -> None:
        self._source, self._copies = source, {copy.name: copy for copy in source.copies}
        where = source.where or "true"
        if "\\" in where or "${" in where:
            raise NeedsSpark("only Spark can read a backslash or a variable in --where")
        try:
            tree = parse(where)
        except UnparsedSql as error:
            raise NeedsSpark("--where is not valid SQL, or only Spark can parse it") from error
        self._keeps = self._predicate(tree)

    def apply(self, table: pa.Table) -> pa.Table:
        return table.filter(self._keeps(table))

    def _predicate(self, node: exp.Expr) -> Predicate:
        positive = self._positive(node)
        if isinstance(node, exp.Not) or node.args.get("negate"):
            return lambda table: pc.invert(positive(table))
        return positive

    def _positive(self, node: exp.Expr) -> Predicate:
        other = {key for key, value in node.args.items() if value} - {"this", "negate"}
        match node:
            case exp.Paren() | exp.Not():
                return self._predicate(node.this)
            case exp.And() | exp.Or():
                parts = [self._predicate(part) for part in node.flatten()]
                return _combined(
                    pc.and_kleene if isinstance(node, exp.And) else pc.or_kleene, parts
                )
            case exp.Boolean():
                return lambda table: pa.repeat(node.this, len(table))
            case exp.Column():
                return self._comparison(exp.EQ, node, exp.true())
            case exp.Is() if isinstance(node.expression, exp.Null):
                values = self._values(node.this)
                return lambda table: pc.is_null(values(table))
            case exp.In() if (
                other == {"expressions"} and len({one.is_string for one in node.expressions}) == 1
            ):
                parts = [
                    self._comparison(exp.EQ, node.this, one, listed=True)
                    for one in node.expressions
                ]
                return _combined(pc.or_kleene, parts)
            case exp.Between() if other == {"low", "high"}:
                low = self._comparison(exp.GTE, node.this, node.args["low"])
                return _combined(
                    pc.and_kleene, [low, self._comparison(exp.LTE, node.this, node.args["high"])]
                )
            case exp.Like() if node.expression.is_string:
                return partial(_like, self._values(node.this), node)
            case exp.Binary() if type(node) in _COMPARISONS:
                return self._comparison(type(node), node.this, node.expression)
        raise _unsupported()

    def _comparison(
        self, kind: type[exp.Binary], left: exp.Expr, right: exp.Expr, listed: bool = False
    ) -> Predicate:
        column, literal = (left, right) if isinstance(left, exp.Column) else (right, left)
        values, constant = self._values(column), _constant(literal)

        def compared(table: pa.Table) -> pa.Array:
            column_values = values(table)
            pair = _comparable(column_values, constant)
            if pair is None or (listed and not _same_as_text(column_values.type, constant)):
                raise NeedsSpark(
                    f"only Spark can compare a column of type {column_values.type} with a constant "
                    "of another type in --where"
                )
            return _COMPARISONS[kind](*(pair if column is left else reversed(pair)))

        return compared

    def _values(self, node: exp.Expr) -> Callable[[pa.Table], pa.Array]:
        if not isinstance(node, exp.Column) or node.table:
            raise _unsupported()
        if copy := self._copies.get(node.name):
            return partial(_typed, copy, self._source.name)
        source = self._source
        name = match_columns([node.name], source.columns, f"for --where, {source.name}")[node.name]
        return lambda table: _plain(table[name])


def _unsupported() -> NeedsSpark:
    """The SQL itself is not shown, since it may name a patient."""
    return NeedsSpark("--where has SQL that only Spark can run, such as a function or arithmetic")


def _combined(join: Callable[..., pa.Array], parts: list[Predicate]) -> Predicate:
    return lambda table: reduce(join, (part(table) for part in parts))


def _like(values: Callable[[pa.Table], pa.Array], node: exp.Expr, table: pa.Table) -> pa.Array:
    if not is_text((text := values(table)).type):
        raise NeedsSpark(
            f'only Spark can apply LIKE to column "{node.this.name}", which is no text'
        )
    # As a regular expression, in which the wildcards match a line break too.
    parts = ({"%": ".*", "_": "."}.get(c, f"\\x{{{ord(c):x}}}") for c in node.expression.name)
    return pc.match_substring_regex(text, f"(?s)^{''.join(parts)}$")


def _plain(column: pa.ChunkedArray) -> pa.Array:
    values = to_common_type(column.combine_chunks())
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return (
        pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values
    )


def _typed(copy: TypedCopy, source: str, table: pa.Table) -> pa.Array:
    """Return a text column as the filter's type. The CSV reader may have converted it already."""
    made = copy.name in table.column_names
    text = _plain(table[copy.name]) if made else copy.of(_plain(table[copy.column]), source)
    if copy.kind is Kind.date:
        written = texts(text)
        return pa.array([moment and _in_utc(moment) for moment in written.values], _CLOCK).take(
            written.codes
        )
    kinds = {Kind.number: pa.float64(), Kind.exact_number: _EXACT, Kind.boolean: pa.bool_()}
    try:
        return text.cast(kinds.get(copy.kind, pa.string()))
    except pa.ArrowInvalid as error:
        raise NeedsSpark(f'only Spark can round column "{copy.column}" for --where') from error


def _in_utc(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    with suppress(OverflowError):  # a stand-in such as 9999-12-31
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    return moment.replace(tzinfo=None)


def _constant(node: exp.Expr) -> bool | str | Decimal | datetime:
    if isinstance(node, exp.Boolean) or node.is_string:
        return node.this  # type: ignore[no-any-return]
    if node.is_number and _EXACT_NUMBER.fullmatch(number := node.sql(comments=False)):
        return Decimal(number)
    if isinstance(node, exp.Cast) and node.this.is_string and (found := _moment(node.this.name)):
        is_date = node.to.is_type(exp.DType.DATE)
        if node.to.is_type(exp.DType.TIMESTAMP, exp.DType.TIMESTAMPTZ) or (
            is_date and len(node.this.name) == 10
        ):
            return found
    raise _unsupported()


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else None
    return None


def _same_as_text(kind: pa.DataType, constant: object) -> bool:
    """Whether IN ('...') is the same in each Spark mode. Without ANSI it compares as text."""
    if not isinstance(constant, str) or is_text(kind) or pa.types.is_date(kind):
        return True
    return bool(pa.types.is_timestamp(kind) and len(constant) == 19 and " " in constant)


def _comparable(values: pa.Array, constant: Any) -> tuple[pa.Array, pa.Scalar] | None:
    """Return both in the type that Spark compares them in, or None if that depends on its mode."""
    kind, types = values.type, pa.types
    if isinstance(constant, bool):
        return (values, pa.scalar(constant)) if types.is_boolean(kind) else None
    if isinstance(constant, Decimal):
        if types.is_float64(kind) or (types.is_float32(kind) and abs(constant) <= 2**24):
            return values.cast(pa.float64()), pa.scalar(float(constant))
        fits = types.is_decimal(kind) and kind.scale <= 18 and kind.precision - kind.scale <= 20
        return (
            (values.cast(_EXACT), pa.scalar(constant, _EXACT))
            if fits or types.is_integer(kind)
            else None
        )
    if isinstance(constant, str):
        if is_text(kind):
            return values, pa.scalar(constant, kind)
        if types.is_float64(kind) and _EXACT_NUMBER.fullmatch(constant):
            return _comparable(values, Decimal(constant))
        # Beside a date, Spark would drop the text's time of day.
        constant = None if types.is_date(kind) and len(constant) > 10 else _moment(constant)
    if constant is None or not (types.is_date(kind) or types.is_timestamp(kind)):
        return None
    if types.is_timestamp(kind):
        values = pc.floor_temporal(values.cast(pa.timestamp(kind.unit)), unit="microsecond")
    return values.cast(_CLOCK), pa.scalar(constant, _CLOCK)
