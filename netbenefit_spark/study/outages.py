"""What the checks of a run's data found."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple, get_args

from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import SITE

DataKind = Literal[
    "stale",
    "volume",
    "stratum_missing",
    "labels_missing",
    "constant_score",
    "alert_rate",
    "event_rate",
]
DATA_KINDS: tuple[str, ...] = get_args(DataKind)
RATE_KINDS = "alert_rate", "event_rate"  # these cost no row, and may be real
Measure = Literal[
    "rows",
    "extra rows",
    "scores",
    "flagged",
    "labels",
    "events",
    "matched events",
    "misspelt keys",
    "unknown keys",
    "distinct scores",
]


@dataclass(frozen=True)
class Outage:
    """Some days on which a stratum, or all rows, had credibly too few or many of something."""

    kind: DataKind
    measure: Measure
    stratum: tuple[str, str] | None  # a column and its value
    days: Window  # unbounded in a study with no dates
    seen: float
    expected: float | None  # a constant score has no such number
    rows: float  # how many rows never arrived, or lost their label or their score
    model: str | None = None
    score: float | None = None  # the constant one, if every row had it
    began: str | None = None  # a stratum whose rows began just as this one's stopped
    # The days whose rows, or whose scores if there is a `model`, no figure may rest on.
    left_out: Window | None = None
    site: str | None = None  # in counts that were added as named sites
    share: float = 1  # of the rows that had the constant score
    ended: bool = False  # the level before it has since come back
    standing: bool = False  # it holds on all the days read, so it is no change in time

    @property
    def where(self) -> dict[str, str]:
        """The value of each stratum column that it is confined to."""
        return dict(filter(None, [(SITE, self.site) if self.site else None, self.stratum]))


class LabelCount(NamedTuple):
    """The rows of the labels' table that belong to some days, and those that match nothing."""

    labels: int = 0
    unmatched: int = 0
    events: int = 0
    unmatched_events: int = 0
    days: Window = ALL_DATES


@dataclass(frozen=True)
class DataChecks:
    as_of: date | None = None
    days: Window | None = None  # in which arrivals and scores were judged
    outages: tuple[Outage, ...] = ()
    labels: LabelCount | None = None
    skipped: tuple[str, ...] = ()  # a sentence for each check that could not be made
    labels_within: int | None = None  # seconds, if an event's match had to be that near in time
