"""Which columns of a CSV file a filter uses as numbers.

A CSV cell is text. Spark would compare the text 50.5 with 50 as integers, and a number would turn
the code 250.10 into 250.1. So each mention of a column is read as its use in the filter asks.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from netbenefit_spark.errors import UsageError
from netbenefit_spark.spark.sql import quote
from netbenefit_spark.study.names import spellings


class Content(Enum):
    """What a sample of a column holds."""

    numbers = 1
    codes = 2  # some of which read as numbers, such as 007
    words = 3


class NumberCopy(NamedTuple):
    column: str
    exact: bool  # a decimal and not a double, for long ids and whole-number arithmetic

    @property
    def name(self) -> str:
        return f"{self.column} as {'an exact' if self.exact else 'a'} number"


class _Use(Enum):
    text = 1
    either = 2
    number = 3
    exact = 4


_OPENING = "true AND ("  # or a first column called set or show would be parsed as a command
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
# These give one of their arguments, so their own use is that argument's.
_CHOICES = (
    *(exp.Paren, exp.Coalesce, exp.Nullif, exp.Nvl2, exp.If, exp.Case, exp.DecodeCase),
    *(exp.Greatest, exp.Least, exp.Array, exp.ArrayMax, exp.ArrayMin, exp.Bracket),
)
_ARITHMETIC = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil),
    *(exp.Sqrt, exp.Pow, exp.Exp, exp.Ln, exp.Log, exp.Sign, exp.IsNan, exp.Nanvl),
    exp.WidthBucket,
)
_TEXT_OR_TIME = (*exp.DataType.TEXT_TYPES, *exp.DataType.TEMPORAL_TYPES)
_WHOLE = (exp.IntDiv, exp.Mod)


def with_number_copies(
    where: str, columns: Sequence[str], content: Callable[[str], Content]
) -> tuple[str, list[NumberCopy]]:
    """The filter with each use of a column as a number renamed, and the copies that it names."""
    try:
        parsed = sqlglot.parse_one(f"{_OPENING}{where}\n)", dialect="spark")
        tree = annotate_types(parsed, dialect="spark")
    except sqlglot.errors.SqlglotError as error:
        cause = str(error).partition(". Line ")[0]
        raise UsageError(f"cannot apply --where, which is not valid SQL: {cause}") from error
    mentions = [
        mention
        for mention in tree.find_all(exp.Column)
        if not (mention.table or mention.find_ancestor(exp.Select))
        and spellings(mention.name, columns)
    ]
    copies = {}
    # From the end, so that positions hold. The rest of the text reaches Spark as it was typed.
    for mention in sorted(mentions, key=lambda mention: -mention.this.meta["start"]):
        name, use = spellings(mention.name, columns)[0], _use(mention)
        if use is _Use.either:
            use = _Use.number if content(name) is Content.numbers else _Use.text
        if isinstance(mention.parent, exp.Add | exp.Sub) and content(name) is Content.words:
            use = _Use.text  # a date, with days or an interval added
        if use is not _Use.text:
            copy = NumberCopy(name, use is _Use.exact)
            copies[copy.name] = copy
            first, last = (mention.this.meta[end] - len(_OPENING) for end in ("start", "end"))
            where = where[:first] + quote(copy.name) + where[last + 1 :]
    return where, sorted(copies.values())


def _use(value: exp.Expr) -> _Use:
    parent = value.parent
    if isinstance(parent, exp.TryCast):  # meant for a column that holds other text too
        return _Use.text if parent.to.is_type(*_TEXT_OR_TIME) else _Use.either
    if isinstance(parent, exp.Cast):
        if parent.to.is_type(exp.DType.DECIMAL, *exp.DataType.INTEGER_TYPES):
            return _Use.exact
        return _Use.number if parent.to.is_type(*exp.DataType.NUMERIC_TYPES) else _Use.text
    if isinstance(parent, _WHOLE):
        return _Use.exact
    if isinstance(parent, _ARITHMETIC):
        return _Use.exact if _use(parent) is _Use.exact else _Use.number
    if isinstance(parent, exp.Case) and value is parent.this:
        return _use_beside([branch.this for branch in parent.args["ifs"]], equality=True)
    if isinstance(parent, _CHOICES):
        beside = _use_beside(list(parent.iter_expressions()), equality=False)
        outer = _use(parent)
        return beside if outer is _Use.either else outer
    if isinstance(parent, _EQUALITIES + _ORDERINGS):
        return _use_beside(list(parent.iter_expressions()), isinstance(parent, _EQUALITIES))
    if isinstance(parent, exp.Is):
        return _Use.either
    # Other functions get text, which Spark itself converts for those that take a number.
    name = parent.name.lower() if isinstance(parent, exp.Anonymous) else ""
    return {"pmod": _Use.exact, "bround": _Use.number}.get(name, _Use.text)


def _use_beside(operands: list[exp.Expr], equality: bool) -> _Use:
    """Quoted text asks for text, except in age >= '65', where numbers must sort as numbers."""
    if numbers := [one for one in operands if one.is_type(*exp.DataType.NUMERIC_TYPES)]:
        literals = [literal for one in numbers for literal in one.find_all(exp.Literal)]
        long = any(literal.name.isdigit() and int(literal.name) >= 2**53 for literal in literals)
        return _Use.exact if long else _Use.number
    if equality and any(one.is_type(*exp.DataType.TEXT_TYPES) for one in operands):
        return _Use.text
    others = (exp.DType.BOOLEAN, *exp.DataType.TEMPORAL_TYPES)
    compared = [one for one in operands if not isinstance(one, exp.Predicate)]
    return _Use.text if any(one.is_type(*others) for one in compared) else _Use.either
