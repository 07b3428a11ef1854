"""Days, windows of days and periods. Nothing here reads the clock."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from netbenefit_spark.errors import UsageError

PERIODS = ("day", "week", "month")
DATE_TEXT = r"^([0-9]{4}-[0-9]{2}-[0-9]{2}([T ].*)?|[0-9]{8})$"


@dataclass(frozen=True)
class Window:
    """The days from `first` to `last`, both included. A missing end is open."""

    first: date | None = None
    last: date | None = None

    def __post_init__(self) -> None:
        if self.first and self.last and self.first > self.last:
            raise UsageError(f"the dates run backwards: from {self.first} to {self.last}.")

    @classmethod
    def matured(cls, as_of: date, days: int | None, maturity: int) -> "Window":
        """The `days` days that end on, and include, `as_of` less `maturity` days."""
        last = as_of - timedelta(maturity)
        return cls(None if days is None else last - timedelta(days - 1), last)

    @property
    def bounded(self) -> bool:
        return bool(self.first or self.last)

    def __contains__(self, day: date) -> bool:
        return (self.first or date.min) <= day <= (self.last or date.max)

    def overlaps(self, other: "Window") -> bool:
        start = max(self.first or date.min, other.first or date.min)
        return start <= min(self.last or date.max, other.last or date.max)

    def __str__(self) -> str:
        if not self.bounded:
            return "all dates"
        return f"{self.first or 'the start'} to {self.last or 'the end'}"


ALL_DATES = Window()


def parse_moment(text: str) -> datetime | None:
    """ISO text, yyyy/mm/dd or yyyymmdd. None otherwise: 01/02/2024 is two different days."""
    text = re.sub(r"^([0-9]{4})/([0-9]{2})/", r"\1-\2-", text.strip())
    try:
        return datetime.fromisoformat(text) if re.match(DATE_TEXT, text) else None
    except ValueError:
        return None


def parse_day(text: str, time_zone: str) -> date | None:
    moment = parse_moment(text)
    if moment is None:
        return None
    try:
        return (moment.astimezone(ZoneInfo(time_zone)) if moment.tzinfo else moment).date()
    except OverflowError:  # 0001-01-01, as a stand-in for no date
        return None


def as_day(value: date | str | int) -> date:
    """A day that the user gave as a setting."""
    moment = parse_moment(str(value))
    if moment is None:
        raise UsageError(f'"{value}" is not a date: write it as 2024-01-31.')
    return moment.date()


def period_of(day: date, period: str) -> str:
    """A day is named by its date, a week by its Monday's, and a month as 2024-01."""
    if period == "month":
        return day.isoformat()[:7]
    return (day - timedelta(day.weekday()) if period == "week" else day).isoformat()
