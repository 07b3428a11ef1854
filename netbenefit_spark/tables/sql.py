"""What a filter in Spark SQL uses. sqlglot is imported late, since executors do not have it."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.names import spellings

if TYPE_CHECKING:
    from sqlglot import exp

OPENING = "true AND ("  # or a first column called set or show would be parsed as a command

# A sample of each allowed operator and function. A filter of only these is deterministic.
_DETERMINISTIC = """
    not (a = 1 or a <> 'x' or a <=> null or a < -1 or a <= 1 or a > 1 or a >= 1 or a is true)
    and a in (1) and a between 1 and 2 and a like 'x' and a ilike 'x' and a rlike 'x' and a.b[0]
    and a + 1 - 2 * 3 / 4 % 5 div 6 and a || 'x' and a + interval 1 day and cast(a as decimal(9, 2))
    and date '2024-01-01' and case when a then 1 else 0 end and (a, a) in ((1, 2)) and a[0].b
    and abs(a) and round(a) and isnan(a) and isnull(a) and isnotnull(a) and coalesce(a, a)
    and nvl(a, a) and concat(a, a) and length(a) and lower(a) and upper(a) and trim(a)
    and startswith(a, a) and substr(a, 1) and year(a) and month(a) and day(a) and dayofweek(a)
    and hour(a) and a like 'x' escape '/' and 'x' 'y' and a is distinct from a
"""
_RELATIVE_DATE = re.compile(r"(?i)\b(now|today|yesterday|tomorrow)\b")


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def parse(where: str) -> "exp.Expr":
    """Return the tree of `true AND (where)`."""
    import sqlglot

    try:
        return sqlglot.parse_one(f"{OPENING}{where}\n)", dialect="spark")
    except sqlglot.errors.SqlglotError as error:
        # The rest of its message quotes the filter, which may name a patient.
        raise UnparsedSql(re.split(r"\. Line | but got | for <", str(error))[0]) from error


class UnparsedSql(UsageError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot apply --where, which is not valid SQL: {cause}")


def mentioned(where: str | None, columns: Iterable[str]) -> list[str]:
    """Return the columns that a filter may use, by tokens, so that it need not parse."""
    if not where:
        return []
    import sqlglot

    try:
        tokens = sqlglot.tokenize(OPENING + where, dialect="spark")
    except sqlglot.errors.SqlglotError as error:
        raise UnparsedSql("a quote or a comment is never closed") from error
    words = {t.text.casefold() for t in tokens[3:] if t.token_type != sqlglot.TokenType.STRING}
    return [
        column
        for column in columns
        if column and {column.casefold(), column.strip().casefold()} & words
    ]


def is_deterministic(where: str | None, columns: Sequence[str]) -> bool:
    """Whether a filter keeps the same rows tomorrow: no clock, chance, variable or other table."""
    if not where:
        return True
    from sqlglot import exp

    def kind(node: exp.Expr) -> object:
        return node.name.lower() if isinstance(node, exp.Anonymous) else type(node)

    try:
        tree = parse(where)
    except UnparsedSql:
        return False
    return (
        set(map(kind, tree.walk())) <= set(map(kind, parse(_DETERMINISTIC).walk()))
        and all(spellings(one.parts[0].name, columns) for one in tree.find_all(exp.Column))
        and not any(_RELATIVE_DATE.search(text.name) for text in tree.find_all(exp.Literal))
        and "${" not in where  # Spark puts a setting's value there, even inside quotes
    )


def check_quoting(where: str | None, columns: Sequence[str]) -> None:
    """Refuse a column's name that Spark would take for text, or for a field of another column."""
    if not where:
        return
    from sqlglot import exp

    with suppress(UnparsedSql):
        tree = parse(where)
        dotted = [
            ".".join(p.name for p in one.parts) for one in tree.find_all(exp.Column) if one.table
        ]
        constant = [test for test in tree.find_all(exp.Predicate) if not test.find(exp.Column)]
        quoted = [
            text.name for test in constant for text in test.find_all(exp.Literal) if text.is_string
        ]
        for name in (*dotted, *quoted):
            if spellings(name, columns):
                raise UsageError(
                    f'in --where, write the column "{name}" in backticks: {quote(name)}.'
                )


def with_nested_nan_as_null(where: str, is_float: Callable[[str], bool]) -> str:
    """Rewrite each float such as `visit.age` or `risks[0]`. A filter with none stays as typed."""
    from sqlglot import exp

    with suppress(UnparsedSql):
        tree = parse(where)
        nested = [
            n
            for n in tree.find_all(exp.Dot, exp.Bracket, exp.Column)
            if not isinstance(n, exp.Column) or n.table
        ]
        floats = [node for node in nested if is_float(node.sql("spark"))]
        for node in reversed(floats):
            node.replace(exp.case().when(exp.not_(exp.IsNan(this=node.copy())), node.copy()))
        if floats:
            return tree.sql("spark")
    return where
