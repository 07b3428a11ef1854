"""Awkward tables as plain Python values, and their counts worked out row by row.

Nothing here comes from the package.
"""

import random
import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from itertools import product
from zoneinfo import ZoneInfo

THRESHOLDS = [Fraction(percent, 100) for percent in (1, 7, 10, 20, 29, 57, 70, 99)]
FIRST, LAST = date(2024, 1, 30), date(2024, 3, 10)
SITES = [
    *("São Paulo", "SÃ£o Paulo", "東京", "007", "7", "NA", "UK ", "a,b;c", "50%", "%C3%A3"),
    *("x=y", "a/b", "a+b", 'St "Mary"', "O'Neil", "[1]*", "10:30", "ICU\\East", None),
]
CODES = ["250.10", "250.1", "250", "0250", None]


@dataclass
class Table:
    rows: list[dict]
    zone: str  # the study's


def awkward_table(seed, size=240):
    chance = random.Random(seed)
    pick = chance.choice
    wards = pick([[3, 7, 12], [2**60, 2**60 + 1, 5], [10**30, 10**30 + 1, 5]])
    patients = pick(
        [
            list(range(99_990, 100_050)),
            [10**17 + i for i in range(60)],
            [f"A{i}" for i in range(60)],
            [uuid.UUID(int=chance.getrandbits(128)) for _ in range(60)],
        ]
    )
    instants = pick([True, False])  # whether `at` has a zone, or is a clock time
    # Around the ends of the window, one of which is the day that clocks change in New York.
    moments = [
        start + timedelta(minutes=minutes)
        for start in (datetime(2024, 1, 29), datetime(2024, 2, 1), datetime(2024, 3, 9, 12))
        for minutes in range(5, 48 * 60, 55)
    ]
    stand_ins = pick([[], [datetime(9999, 12, 31), datetime(9999, 12, 31, 23, 59, 59)]])
    stand_ins += pick([[], [datetime(1900, 1, 1)], [datetime(1, 1, 1)]])

    def or_none(value):
        return None if chance.random() < 0.06 else value

    def row(number):
        at = or_none(pick(stand_ins if stand_ins and chance.random() < 0.1 else moments))
        return {
            "y": or_none(pick([0, 0, 1])),
            "p": or_none(pick([*THRESHOLDS, Fraction(1), Fraction(chance.randrange(101), 100)])),
            "q": pick([None, *THRESHOLDS[::2]]),
            "site": pick(SITES),
            "ward": or_none(pick(wards)),
            "cohort": or_none(pick([date(1969, 12, 31), date(2024, 2, 29)])),
            "at": at.replace(tzinfo=UTC) if at and instants else at,
            "id": or_none(pick(patients)),
            "key": or_none(_next_to(patients[0], number)),
            "turn": 2**62 + size - number,
            "billed": pick([20240301, 20240302, 20240401]),
            "icd": pick(CODES),
            "age": or_none(pick([9, 50, 50.5, 100])),
        }

    zone = pick(["UTC", "America/New_York", "Asia/Kolkata", "Pacific/Kiritimati"])
    return Table([row(number) for number in range(size)], zone)


def _next_to(example, number):
    """A unique key of the example's kind."""
    if isinstance(example, uuid.UUID):
        return uuid.UUID(int=example.int ^ number)
    return f"K{number}" if isinstance(example, str) else example + number


WHERE = "(billed not like '202403%' or icd = '250.10') and age > 50 or billed div 100 = 202404"


PLAIN_WHERE = "not (age between 20 and 50 or icd in ('250', '0250')) or age is null"


def passes_the_plain_filter(row):
    age, icd = row["age"], row["icd"]
    return age is None or not (20 <= age <= 50 or icd in ("250", "0250", None))


def passes_the_filter(row):
    old = row["age"] is not None and row["age"] > 50
    return row["billed"] == 20240401 or (old and row["icd"] == "250.10")


def day_of(at, zone):
    if at.tzinfo and 1 < at.year < 9999:
        at = at.astimezone(ZoneInfo(zone))
    return at.date()


def _name(value):
    return "(missing)" if value is None else str(value)


def _highest(rows, model):
    """A patient's rows as one: the first, with the outcome and the highest score in time."""
    rows = sorted(rows, key=lambda row: row["turn"])
    events = [at for at, row in enumerate(rows) if row["y"]]
    scores = [row[model] for row in rows[: events[-1] + 1 if events else None]]
    peak = max((score for score in scores if score is not None), default=None)
    return rows[0] | {"y": int(bool(events)), model: peak}


def _first_scored(rows, model):
    return min(rows, key=lambda row: (row[model] is None, row["turn"]))


def expected(rows, zone, per_patient=None, markers=()):
    """The rows left out, by reason, and each model's cells by stratum and threshold.

    For each of the `markers`, its rows by stratum, value and outcome.
    """
    left_out, usable, scores = Counter(), [], ["p", "q", *markers]

    def unscored(row):
        return all(row[score] is None for score in scores)

    for row in rows:
        if row["at"] is not None and not FIRST <= day_of(row["at"], zone) <= LAST:
            continue
        reasons = {"at": "missing_date", "y": "missing_outcome"}
        if reason := next((why for name, why in reasons.items() if row[name] is None), None):
            left_out[reason] += 1
        elif row["id"] is not None or not per_patient:
            usable.append(row)
        else:
            left_out["missing_score" if unscored(row) else "missing_patient"] += 1
    if not per_patient:
        left_out["missing_score"] = sum(map(unscored, usable))
    patients = defaultdict(list)
    for number, row in enumerate(usable):
        patients[row["id"] if per_patient else number].append(row)
    cells = Counter()
    for model, own in product(scores, patients.values()):
        row = (_highest if per_patient == "max" else _first_scored)(own, model)
        strata = [(name, _name(row[name])) for name in ("site", "ward", "cohort")]
        strata.append(("period", str(day_of(row["at"], zone))))
        if model in markers:
            cells.update(
                (model, *s, row[model], row["y"]) for s in strata if row[model] is not None
            )
            continue
        for stratum, threshold in product(strata, THRESHOLDS):
            where = model, *stratum, float(threshold)
            if row[model] is None:
                cells[*where, "rows_unscored"] += 1
                cells[*where, "events_unscored"] += row["y"]
            else:
                cells[*where, [["tn", "fn"], ["fp", "tp"]][row[model] >= threshold][row["y"]]] += 1
    if per_patient:
        del left_out["missing_score"]
    return dict(+left_out), dict(+cells)
