"""What a study needs from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from netbenefit_spark.study.dates import ALL_DATES, DateOrder, Window

# Part of the store's key. Raise it with any change that can give the same rows other counts.
READING_RULES = 9


@dataclass(frozen=True)
class Reading:
    """What will be read from a source, and how."""

    columns: Sequence[str]  # of the table itself
    numbers: Sequence[str] = ()  # the columns among them that hold numbers
    risks: Sequence[str] = ()  # the columns among those in which 12.5% is 0.125
    date: str | None = None
    where: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: DateOrder | None = None
    times: Sequence[str] = ()  # the columns, stored or derived, that may hold dates as text
    markers: Sequence[str] = ()
    outcome: str | None = None
    events: Sequence[str] = ()  # the labels of the event and of its competitors
    window: Window = ALL_DATES
    strata: Sequence[str] = ()  # the columns among them that name strata
    ids: Sequence[str] = ()  # the columns among them whose values seldom repeat
    # The SQL of each further column. Like `where`, it names only the table's own columns.
    derived: Mapping[str, str] = field(default_factory=dict)
    also_named: Sequence[str] = ()  # other likely columns, by which a CSV file's header is found
    # If given, the other columns are read too, to see if any is an id that repeats.
    find_ids_besides: Sequence[str] | None = None
    lenient: bool = False  # whether the table may lack some `columns`, which another may have
    supplied: Sequence[str] = ()  # the columns that come from lookups

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.derived, *self.supplied]

    @property
    def sql(self) -> list[str]:
        return [*filter(None, [self.where]), *self.derived.values()]

    @property
    def sql_flag(self) -> str:
        """What messages call that SQL."""
        return " or ".join(["--where"] * bool(self.where) + ["--column"] * bool(self.derived))
