"""What became of every row that was read, by day: used, or left out and why."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum

from netbenefit_spark.study.dates import Window

EXAMPLES = 5
EXTREMES = 6
DAY_COUNTERS = "unmatched", "events", "invalid", "not_looked_up"
_MOST_LABELS = 20

Day = date | None


class Reason(IntEnum):
    """Why a row was left out, or `used`. Of several reasons, the highest-numbered counts."""

    used = 0
    repeated_patient = 1
    missing_patient = 2
    missing_weight = 3
    missing_time = 4
    missing_score = 5
    missing_outcome = 6
    repeated_load = 7  # of a day that was loaded more than once
    after_event = 8
    missing_date = 9
    missing_lookup = 10  # --where is null, and names a lookup that has no row for the key
    invalid_date = 11
    invalid_time = 12
    invalid_score = 13
    invalid_outcome = 14
    invalid_weight = 15
    duplicate = 16
    tied_duplicate = 17
    duplicate_label = 18
    unordered_outcome = 19


DUPLICATES = Reason.duplicate, Reason.tied_duplicate
# Rows that the study asks to leave out, and that are no loss of data.
BY_DESIGN = Reason.repeated_patient, Reason.after_event, *DUPLICATES
# The invalid values that --tolerance can cover.
TOLERABLE = (
    Reason.invalid_date,
    Reason.invalid_time,
    Reason.invalid_score,
    Reason.invalid_outcome,
    Reason.unordered_outcome,
)


def extremes_of(rising: Sequence[float]) -> tuple[float, ...]:
    return tuple(sorted({*rising[:EXTREMES], *rising[-EXTREMES:]}))


@dataclass(frozen=True)
class Fault:
    """The invalid values of one column."""

    rows: int = 0
    extremes: tuple[float, ...] = ()  # the few lowest and the few highest numbers, in order
    examples: tuple[str, ...] = ()  # a few of the texts

    def __add__(self, other: "Fault") -> "Fault":
        return Fault(
            self.rows + other.rows,
            extremes_of(sorted({*self.extremes, *other.extremes})),
            tuple(sorted({*self.examples, *other.examples})[:EXAMPLES]),
        )


@dataclass
class RowCounts:
    rows: Counter[tuple[Day, Reason]] = field(default_factory=Counter)
    faults: dict[tuple[Day, Reason, str], Fault] = field(default_factory=dict)
    # Labels taken as "no event" only because no setting names them. There must be just one.
    other_labels: set[tuple[Day, str]] = field(default_factory=set)
    # Rows with no label, taken as non-events.
    unmatched: Counter[Day] = field(default_factory=Counter)
    # Used rows with the event, at any time.
    events: Counter[Day] = field(default_factory=Counter)
    # Rows with an invalid score that are used for another model, or left out for another reason.
    invalid: Counter[Day] = field(default_factory=Counter)
    # Rows that some lookup has no row for, besides those that were left out as `missing_lookup`.
    not_looked_up: Counter[Day] = field(default_factory=Counter)

    def note_fault(self, day: Day, reason: Reason, column: str, fault: Fault) -> None:
        self.faults[day, reason, column] = self.faults.get((day, reason, column), Fault()) + fault

    def note_labels(self, day: Day, labels: Iterable[str]) -> None:
        self.other_labels |= {(day, label) for label in sorted(labels)[:_MOST_LABELS]}

    @staticmethod
    def sum(parts: Iterable["RowCounts"]) -> "RowCounts":
        total = RowCounts()
        for row_counts in parts:
            total.rows.update(row_counts.rows)
            for name in DAY_COUNTERS:
                getattr(total, name).update(getattr(row_counts, name))
            total.other_labels |= row_counts.other_labels
            for key, fault in row_counts.faults.items():
                total.note_fault(*key, fault)
        return total

    def cut_to(self, window: Window) -> "RowCounts":
        """Return the counts of the days in `window`, and those of rows with no date."""

        def kept(day: Day) -> bool:
            return day is None or day in window

        return RowCounts(
            Counter({key: rows for key, rows in self.rows.items() if kept(key[0])}),
            {key: fault for key, fault in self.faults.items() if kept(key[0])},
            {key for key in self.other_labels if kept(key[0])},
            *(
                Counter({day: rows for day, rows in getattr(self, name).items() if kept(day)})
                for name in DAY_COUNTERS
            ),
        )

    def by_reason(self) -> Counter[Reason]:
        total: Counter[Reason] = Counter()
        for (_, reason), rows in self.rows.items():
            total[reason] += rows
        return total

    def pending_by_day(self) -> dict[date, tuple[int, int]]:
        """Rows read, and those of them whose outcome is not in yet."""
        read: Counter[date] = Counter()
        for (day, _), rows in self.rows.items():
            if day is not None:
                read[day] += rows
        return {day: (read[day], self.rows[day, Reason.missing_outcome]) for day in sorted(read)}
