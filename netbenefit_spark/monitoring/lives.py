"""The life of a breach: new, then ongoing, then resolved or accepted."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

from netbenefit_spark.monitoring.series.changes import Remembered
from netbenefit_spark.study.dates import days_after
from netbenefit_spark.study.names import OVERALL, PERIOD

Record = dict[str, Any]  # a breach, as JSON has it
OPEN = "new", "ongoing"
_NEW_LEVEL_DAYS = 14  # the days before an acceptance that show the level that was accepted


class Finding(NamedTuple):
    record: Record  # with no id, status or since
    # An `old` one ended too long ago to call anyone now.
    state: Literal["open", "ended", "old"] = "open"


def with_lives(
    findings: Iterable[Finding],
    known: Sequence[Record],
    told: Sequence[Record],
    accepted: Collection[str],
    night: date | None,
) -> list[Record]:
    """Give each finding its `id`, `status` and `since`, and add the breaches that have gone.

    `known` has the records of the last night, and `told` those of the last night that was checked,
    so a breach stays new until someone has heard of it. `accepted` has ids. Besides the statuses
    that users see, `past` and `accepted` keep a breach from being new again.
    """
    earlier, heard = (_by_topic(records) for records in ([*known, *told], told))
    records, still_found = [], set[int]()
    for record, state in findings:
        before, matches = (
            [old for old in by_topic[topic_of(record)] if _goes_on(old, record, accepted)]
            for by_topic in (earlier, heard)
        )
        since = (
            before[0]["since"] if before else record.get("from") or (str(night) if night else None)
        )
        identity = before[0]["id"] if before else _id_of(record, since)
        was_open = any(old["status"] in OPEN for old in matches)
        if identity in accepted:
            status = "resolved" if was_open else "accepted"
        elif state == "open":
            status = "ongoing" if was_open else "new"
        else:
            status = "resolved" if was_open else "past" if matches or state == "old" else "new"
        still_found.update(map(id, matches))
        records.append({"id": identity, "status": status, "since": since, **record})
    gone = (old for old in told if old["status"] in OPEN and id(old) not in still_found)
    return records + [old | {"status": "resolved"} for old in gone]


def topic_of(record: Mapping[str, Any]) -> tuple[str, tuple[tuple[str, str], ...]]:
    """What a breach is about. A stratum's harm is one breach, in however many periods it shows."""
    what = record.get("measure") or ("harm" if "worse" in record["kind"] else record["kind"])
    return what, tuple(pair for pair in record["stratum"].items() if pair[0] != PERIOD)


def _by_topic(records: Iterable[Record]) -> dict[object, list[Record]]:
    by_topic: dict[object, list[Record]] = defaultdict(list)
    for record in records:
        by_topic[topic_of(record)].append(record)
    return by_topic


def _goes_on(old: Record, record: Record, accepted: Collection[str]) -> bool:
    if not (record.get("from") and old.get("to")):
        return old["model"] == record["model"] and (old["status"] in OPEN or old["id"] in accepted)
    # A new version that does not mend a fall inherits it.
    is_inherited = old["since"] == record["from"] and old["kind"] in ("fallen", "alert_rate")
    reaches = str(days_after(date.fromisoformat(old["to"]), old["status"] in OPEN))
    meets = old["since"] <= record["to"] and record["from"] <= reaches
    return bool(meets and (old["model"] == record["model"] or is_inherited))


def _id_of(record: Record, since: str | None) -> str:
    what, stratum = topic_of(record)
    where = ",".join(map("=".join, stratum)) or OVERALL
    kind = what if what == "harm" else record["kind"]
    return ":".join(filter(None, [kind, where, record["model"], since]))


def still_open(records: Iterable[Record]) -> set[tuple[object, ...]]:
    """Return the topic and the model of each breach that is open, or accepted and not over."""
    going_on = (record for record in records if record["status"] in (*OPEN, "accepted"))
    return {(*topic_of(record), record["model"]) for record in going_on}


def acceptance_of(record: Record, night: date) -> Record:
    kept = ("id", "measure", "stratum", "model", "since", "to")
    return {key: record.get(key) for key in kept} | {"accepted": str(night)}


def to_remember(known: Iterable[Record], acceptances: Sequence[Record]) -> Iterator[Remembered]:
    """Yield the changes in series that are open, and those that were accepted."""
    ids = {acceptance["id"] for acceptance in acceptances}
    opened = (record for record in known if record["status"] in OPEN and record["id"] not in ids)
    for record in (*opened, *acceptances):
        if record.get("measure") and record.get("to"):
            since, last = (date.fromisoformat(record[key]) for key in ("since", "to"))
            restart = (
                max(since, days_after(last, 1 - _NEW_LEVEL_DAYS)) if "accepted" in record else None
            )
            stratum = tuple(record["stratum"].items())
            for measure in (record["measure"], *["copies"] * (record["measure"] == "extra rows")):
                yield Remembered(measure, stratum, record["model"], since, restart)
