"""All the breaches of a result, as records with their words. `run` and `check` share this."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import date

import numpy as np
import pyarrow as pa

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import IN_AN_OUTAGE
from netbenefit_spark.monitoring.alerts import Breach
from netbenefit_spark.monitoring.daily.table import stored_name
from netbenefit_spark.monitoring.lives import OPEN, Finding, Record, topic_of
from netbenefit_spark.monitoring.night import Fall
from netbenefit_spark.pipeline.checking.memory import Memory
from netbenefit_spark.pipeline.publishing.record import days_record, outage_record
from netbenefit_spark.pipeline.settings import LIKELY_MISTAKE
from netbenefit_spark.report.words.sentences import per_100, percent
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Study

_STRANDED = (
    ". That was at another threshold, so no recovery can be seen: accept it once it is mended"
)
_RECENT_DAYS = 14  # a change that had been over for so long at the last check calls nobody


def findings_of(
    result: Analysis,
    outages: Sequence[Outage],
    falls: Iterable[Fall],
    breaches: Iterable[Breach],
    models: Sequence[str],
    memory: Memory,
) -> Iterator[Finding]:
    """An old change still calls if it goes on, or if a night with a history leaves out its rows."""
    ends = [o.window.last for o in result.counts.origins if o.checks and o.checks.as_of]
    last = max(filter(None, ends), default=None)
    last = last and min(last, memory.told_on or last)

    def dated(record: Record, days: Window, ended: bool, calls_anyway: bool) -> Finding:
        if last and days.last and (last - days.last).days >= _RECENT_DAYS and not calls_anyway:
            return Finding(record, "old")
        return Finding(record, "ended" if ended else "open")

    for outage in outages:
        calls_anyway = bool(memory.latest and (outage.left_out or not outage.ended))
        yield dated(outage_record(outage), outage.days, outage.ended, calls_anyway)
    threshold = result.options.threshold
    records = [(_fall_record(fall) | {"threshold": threshold}, fall) for fall in falls]
    yield from (dated(record, fall.days, fall.ended, not fall.ended) for record, fall in records)
    found = {(topic_of(record), record["model"]) for record, _ in records}
    for record in memory.told:
        is_stranded = record.get("threshold", threshold) != threshold and record["status"] in OPEN
        if is_stranded and (topic_of(record), record["model"]) not in found:
            kept = {key: v for key, v in record.items() if key not in ("id", "status", "since")}
            yield Finding(kept | {"text": record["text"].removesuffix(_STRANDED) + _STRANDED})
    for breach in breaches:
        yield Finding(asdict(breach) | {"text": _described(breach, result.study)})
    # A site whose events have stopped has been named for that, and needs no second call.
    bare = [o.where.items() for o in outages if o.kind == "labels_missing" and not o.ended]
    for mistake in _mistakes(result, models):
        if not any(where <= mistake["stratum"].items() for where in bare):
            yield Finding(mistake)


def breaches_table(records: Iterable[Record], last_run: Iterable[Record], study: Study) -> pa.Table:
    """Return breaches.parquet: the open breaches, and those resolved since the `last_run`."""
    shown = [record for record in records if record["status"] in OPEN]
    ids = {record["id"] for record in shown}
    over = (record for record in last_run if record["status"] in OPEN and record["id"] not in ids)
    shown += [record | {"status": "resolved"} for record in over]
    texts = {
        "by": [record["by"] for record in shown],
        **{stored_name(c): [r["stratum"].get(c) for r in shown] for c in study.stratum_names},
        **{
            key: [r[key] for r in shown]
            for key in ("model", "id", "kind", "status", "since", "text")
        },
    }
    columns = {name: pa.array(values, pa.string()) for name, values in texts.items()}
    since = pa.array([day and date.fromisoformat(day) for day in texts["since"]], pa.date32())
    return pa.table(columns | {"since": since})


def _fall_record(fall: Fall) -> Record:
    stratum, by = dict(fall.stratum), label_of(tuple(dict(fall.stratum)))
    moves = " and ".join(
        f"its {name} from {before:.0%} to {after:.0%}"
        for name, (before, after) in (
            ("sensitivity", fall.sensitivity),
            ("specificity", fall.specificity),
        )
    )
    against = f" against {fall.replaced}, which it replaced," * bool(fall.replaced)
    when = f"from {fall.days}" if fall.ended else f"since {fall.days.first}"
    return {
        "kind": "fallen",
        "by": by,
        "stratum": stratum,
        "model": fall.model,
        **days_record(fall.days),
        "measure": "cost",
        "value": fall.value,
        "bound": fall.bound,
        "text": f"{_where(stratum, by)}: {fall.model} has fallen{against} {when}: {moves}",
    }


def _mistakes(result: Analysis, models: Sequence[str]) -> Iterator[Record]:
    at = np.array([result.options.threshold or 0])
    for mistake in result.context.mistakes:
        model, by = result.study.model_names[mistake.model], label_of(mistake.by)
        if model in models and mistake.reason != IN_AN_OUTAGE and mistake.applies_at(at):
            for stratum in mistake.strata:
                text = f"{_where(stratum, by)}: {model} has no verdict, for a {mistake.reason}"
                yield {
                    "kind": LIKELY_MISTAKE,
                    "by": by,
                    "stratum": stratum,
                    "model": model,
                    "text": text,
                }


def _where(stratum: dict[str, str], by: str) -> str:
    return ", ".join(f"{column}={value}" for column, value in stratum.items()) or by


def _described(breach: Breach, study: Study) -> str:
    where = _where(breach.stratum, breach.by)
    if breach.kind == "excluded":
        share, least = percent(breach.value), percent(breach.bound)
        return f"{where}: {share} of rows were left out (at least {least})"
    what = {
        "worse_than_treat_none": f"is worse than {study.policy.defaults.treating_none}",
        "worse_than_treat_all": f"is worse than {study.policy.defaults.treating_all}",
        "fallen": "has fallen against the baseline",
    }[breach.kind]
    loss, least = per_100(breach.value), per_100(breach.bound)
    return f"{where}: {breach.model} {what}, by {loss} per 100 {study.unit} (at least {least})"
