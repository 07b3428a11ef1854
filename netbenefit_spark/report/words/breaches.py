"""The open breaches, as the report lists them: with no numbers, which may be a small stratum's."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.monitoring.lives import OPEN, Record, topic_of
from netbenefit_spark.study.dates import period_of
from netbenefit_spark.study.names import PERIOD

_MOST_LEADING = 5
_WHAT = {
    "stale": "{of}data have stopped arriving",
    "stratum_missing": "data have stopped arriving",
    "volume": "far too few or too many {of}rows arrived",
    "labels_missing": "outcomes are missing",
    "constant_score": "{model} gives many patients one and the same score",
    "alert_rate": "the share of patients that {model} flags changed suddenly",
    "event_rate": "the event rate changed suddenly",
    "likely_mistake": "the input of {model} is likely a mistake",
    "worse_than_treat_none": "{model} does harm",
    "worse_than_treat_all": "{model} does harm",
    "fallen": "{model} does worse than before",
    "excluded": "many rows cannot be used",
}


def open_breaches(
    analysis: Analysis, records: Sequence[Record], fewest: int
) -> list[dict[str, Any]]:
    """Return each breach once, the oldest first. Strata under `fewest` rows are not named."""
    opened = [record for record in records if record["status"] in OPEN]
    small = {
        frozenset(zip(tally.columns, key, strict=True))
        for tally in (analysis.tallies if opened else ())
        for key, rows in zip(tally.keys, tally.rows() + tally.rows_excluded(), strict=True)
        if rows < fewest
    }
    listed, period = {}, analysis.study.period
    # Of a stratum's records, the one of all its periods comes last, and stands for the others.
    for record in sorted(opened, key=lambda record: PERIOD not in record["stratum"]):
        stratum, model, since = topic_of(record)[1], record["model"], record["since"]
        if frozenset(record["stratum"].items()) not in small:
            listed[record["id"]] = {
                "where": ", ".join(map(" ".join, record["stratum"].items())) or "All patients",
                "what": _WHAT[record["kind"]].format(model=model, of=f"{model}'s " * bool(model)),
                "since": since,
                "is_new": record["status"] == "new",
                "columns": [*dict(stratum)],
                "name": ", ".join(dict(stratum).values()),
                # Harm is dated only by the night on which it was named.
                "place": _place(since, period) if period and "to" in record else None,
            }
    return sorted(listed.values(), key=lambda breach: str(breach["since"]))


def fall_notices(analysis: Analysis, records: Sequence[Record], fewest: int) -> list[str]:
    """A window that holds the days before a fall can still say that the model is useful."""
    falls = open_breaches(analysis, [r for r in records if r["kind"] == "fallen"], fewest)
    said = [
        f"{fall['where']}: {fall['what']}, since {fall['since']}." for fall in falls[:_MOST_LEADING]
    ]
    more = f" So do {len(falls) - len(said):,} more." * (len(falls) > len(said))
    caution = "Figures and advice that include earlier days may overstate its worth."
    return [f"Fallen: {' '.join(said)}{more} {caution}"] * bool(falls)


def _place(since: str, period: str) -> tuple[str, float]:
    """Return the period that holds a day, and how far the day lies from its middle, in periods."""
    day = date.fromisoformat(since)
    passed = {"day": 0.5, "week": day.weekday() / 7, "month": (day.day - 1) / 31}[period]
    return period_of(day, period), round(passed - 0.5, 2)
