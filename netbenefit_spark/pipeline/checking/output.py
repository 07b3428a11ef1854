"""What `netbenefit check` prints for a person."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from netbenefit_spark.monitoring.lives import Record
from netbenefit_spark.pipeline.settings import LIKELY_MISTAKE, CheckSettings
from netbenefit_spark.report.terminal.summary import label_line, printable
from netbenefit_spark.report.words.sentences import percent
from netbenefit_spark.study.outages import DATA_KINDS


def in_words(answer: Mapping[str, Any], settings: CheckSettings, remembers: bool) -> str:
    """`answer` is what --json would print. Unless the check `remembers`, every breach is new."""
    kinds = *DATA_KINDS, LIKELY_MISTAKE
    of_data = [breach for breach in answer["breaches"] if breach["kind"] in kinds]
    others = [breach for breach in answer["breaches"] if breach["kind"] not in kinds]
    mistakes = [
        note["text"]
        for note in answer["note_details"]
        if note["kind"] == LIKELY_MISTAKE and not note["stratum"]
    ]

    def described(breach: Record) -> Iterator[str]:
        kind = f"{breach['kind']}: " * (breach["kind"] in kinds)
        yield f"  {kind}{breach['text']}"
        if remembers:
            age = "New" if breach["status"] == "new" else f"Open since {breach['since']}"
            yield f"    {age}. If this is right as it is: --accept {shlex.quote(breach['id'])}"

    lines = [*mistakes, *_scope(answer, bool(settings.monitoring.baseline_root))]
    ignored = any(note["text"].startswith("Ignored") for note in answer["note_details"])
    if of_data or (answer["data_days"] and not ignored):
        watched = f" in {_days(answer['data_days'])}" if answer["data_days"] else ""
        lines.append(f"{_number(of_data, 'data breach')}{watched}.")
        lines += [line for breach in of_data for line in described(breach)]
    unjudged = f" Strata and models not judged, for want of an interval: {answer['unjudged']:,}."
    lines.append(
        f"{_number(others, 'breach')} at a threshold of {percent(answer['threshold'])}, in "
        f"{answer['tests']:,} tests with at most a {percent(answer['false_alarm'])} chance of any "
        f"false alarm.{unjudged * bool(answer['unjudged'])}"
    )
    lines += [line for breach in others for line in described(breach)]
    lines += [f"Resolved: {breach['text']}" for breach in answer["resolved"]]
    lines += [f"Note: {note}" for note in answer["notes"] if note not in mistakes]
    return "\n".join(map(printable, lines))


def _scope(answer: Mapping[str, Any], baseline_was_sought: bool) -> Iterator[str]:
    night = f", as of {answer['as_of']}" * bool(answer["as_of"])
    yield f"Days judged: {_days(answer['days'])}{night}."
    if history := answer["history"]:
        source = f"by way of {history['folder']}" if history["folder"] else "with no earlier night"
        yield f"History: {_days(history)}, {source}."
    if baseline := answer["baseline"]:
        yield f"Baseline: {baseline['folder']} ({_days(baseline)})."
    elif baseline_was_sought and not history:
        yield "Baseline: none, since no result of this analysis ends before these days begin."
    yield from map(label_line, answer["labels"])


def _days(days: Mapping[str, str | None]) -> str:
    return f"{days['from']} to {days['to']}" if days["from"] else "all dates"


def _number(breaches: list[object], noun: str) -> str:
    return f"{len(breaches) or 'No'} {noun}{'es' * (len(breaches) > 1)}"
