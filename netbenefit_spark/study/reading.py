"""What a study needs from a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from netbenefit_spark.study.dates import ALL_DATES, Window

# Part of the store's key. Raise it with any change that can give the same rows other counts.
READING_RULES = 4


@dataclass(frozen=True)
class Reading:
    """What will be read from a source, and how."""

    columns: Sequence[str]
    numbers: Sequence[str] = ()  # the columns among them that hold numbers
    date: str | None = None
    where: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    window: Window = ALL_DATES
    strata: Sequence[str] = ()  # the columns among them that name strata
    find_ids: bool = False  # whether to read unused columns whose names mark them as ids, too
