"""What a filter in Spark SQL uses. sqlglot is imported late, since executors do not have it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.names import spellings

if TYPE_CHECKING:
    from sqlglot import exp

OPENING = "true AND ("  # or a first column called set or show would be parsed as a command

# A filter is deterministic if it is built from nothing but what this one has.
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
_RELATIVE_DATES = {"now", "today", "yesterday", "tomorrow"}


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def parse(where: str) -> "exp.Expr":
    """Return the tree of `true AND (where)`."""
    import sqlglot

    try:
        return sqlglot.parse_one(f"{OPENING}{where}\n)", dialect="spark")
    except sqlglot.errors.SqlglotError as error:
        raise UnparsedSql(str(error).partition(". Line ")[0]) from error


class UnparsedSql(UsageError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot apply --where, which is not valid SQL: {cause}")


def mentioned(where: str | None, columns: Iterable[str]) -> list[str]:
    """Return the columns that a filter may use. Tokens show them even in unknown SQL."""
    if not where:
        return []
    import sqlglot

    try:
        tokens = sqlglot.tokenize(where, dialect="spark")
    except sqlglot.errors.SqlglotError as error:
        raise UnparsedSql("a quote or a comment is never closed") from error
    words = {t.text.casefold() for t in tokens if t.token_type != sqlglot.TokenType.STRING}
    return [column for column in columns if column and column.casefold() in words]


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
    texts = (literal.name.lower().split() for literal in tree.find_all(exp.Literal))
    return (
        set(map(kind, tree.walk())) <= set(map(kind, parse(_DETERMINISTIC).walk()))
        and all(spellings(one.parts[0].name, columns) for one in tree.find_all(exp.Column))
        and all(map(_RELATIVE_DATES.isdisjoint, texts))
        and "${" not in where  # Spark puts a setting's value there, even inside quotes
    )
