"""`netbenefit check`: the alert gate over a published result."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace

from netbenefit_spark.analysis.alerts import Breach, find_breaches
from netbenefit_spark.analysis.assumptions import unequal_event_rates
from netbenefit_spark.analysis.cautions import unscored_rows
from netbenefit_spark.analysis.gaps import gaps
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.counting.counts import from_bytes
from netbenefit_spark.errors import UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.configuration import configure
from netbenefit_spark.pipeline.manifest import MANIFEST, damaged
from netbenefit_spark.pipeline.publishing import read_result
from netbenefit_spark.pipeline.settings import CheckSettings
from netbenefit_spark.pipeline.terminal import printable
from netbenefit_spark.report.sentences import per_100, percent
from netbenefit_spark.study.names import PERIOD, label_of, suggestion
from netbenefit_spark.study.options import Options

# Every manifest has these. Were one lost, its default could differ from what the run used.
_ALWAYS_RECORDED = ("harm", "prevalence", "decision_threshold", "level", "risk_bands", "seed")


def check(settings: CheckSettings) -> tuple[str, bool]:
    """What to print, and whether there is a breach."""
    current = _result(settings.result, settings.options.threshold)
    threshold = current.options.threshold
    if threshold is None:
        raise UsageError(
            f"{settings.result} has no decision threshold: give --cost-ratio or "
            "--decision-threshold."
        )
    models = list(settings.model or current.study.model_names)
    for name in set(models) - set(current.study.model_names):
        raise UsageError(
            f'the result has no model "{name}". {suggestion(name, current.study.model_names)}'
        )
    baseline = _result(settings.baseline, threshold) if settings.baseline else None
    if baseline:
        _check_comparable(current, baseline, models)
    found = find_breaches(
        current, baseline, models, threshold, settings.false_alarm, settings.max_excluded
    )
    notes = [*current.mistakes, *current.missed_range, *gaps(current.counts)]
    notes += [*current.suspect_strata, *unscored_rows(current.analysed, current.options)]
    notes += unequal_event_rates(current.overall) if current.study.time else ()
    if found.disputed:
        notes.append(
            f"Pairs of a stratum and a model that are in breach under just one reading of the "
            f"data: {found.disputed:,}. Their `reason` in curves.csv names the setting that "
            "settles it."
        )
    notes += _absent(current, baseline) if baseline else ()
    if settings.json:
        answer = {
            "threshold": threshold,
            "false_alarm": settings.false_alarm,
            **asdict(found),
            "notes": notes,
        }
        return json.dumps(answer, indent=2), bool(found.breaches)
    number = len(found.breaches)
    lines = [
        *map(printable, current.mistakes),
        f"{number or 'No'} breach{'es' * (number > 1)} at a threshold of "
        f"{percent(threshold)}, in {found.tests:,} tests "
        f"with at most a {percent(settings.false_alarm)} chance of any false alarm.",
        *(f"  {printable(_described(breach, current.study.unit))}" for breach in found.breaches),
    ]
    lines += [f"Note: {printable(note)}" for note in notes if note not in current.mistakes]
    if found.unjudged:
        lines.append(
            f"{found.unjudged:,} pairs of a stratum and a model have no interval, and were "
            "not judged."
        )
    return "\n".join(lines), bool(found.breaches)


def _result(folder: str, threshold: float | None) -> Result:
    manifest, content = read_result(Location.of(folder), "counts.parquet")
    file, recorded = Location.of(folder) / MANIFEST, manifest.get("analysis") or {}
    if lost := [key for key in _ALWAYS_RECORDED if key not in recorded]:
        raise damaged(file, f'it lacks the key "analysis.{lost[0]}"')
    try:
        options = configure(Options, recorded | {"cost_ratio": None})
    except UsageError as error:
        raise damaged(file, f'"analysis" has a wrong value ({error})') from error
    if threshold is not None:
        options = replace(options, decision_threshold=threshold)
    return Result(from_bytes(content, f"{folder}/counts.parquet"), options)


def _check_comparable(current: Result, baseline: Result, models: list[str]) -> None:
    def question(result: Result) -> dict[str, object]:
        study, options = result.study, result.options
        return {
            "outcome": ((study.outcome or "").casefold(), study.event or "1", study.competing),
            "within": (study.within, study.recurring),
            "horizon": study.horizon,
            "per_patient": study.per_patient,
            "prevalence": options.prevalence,
            "missing_score": options.missing_score == "no-alert",
            "harm": {
                name: options.harm_of(name) for name in models if name in baseline.study.model_names
            },
        }

    differing = [
        name for name, value in question(current).items() if value != question(baseline)[name]
    ]
    if not current.study.model_column:  # in long format, models come and go
        differing += [f'model "{m}"' for m in models if m not in baseline.study.model_names]
    if differing:
        raise UsageError(
            f"the baseline answers another question: it differs in {', '.join(differing)}."
        )


def _absent(current: Result, baseline: Result) -> Iterator[str]:
    """What could not be compared with the baseline."""
    now, then = current.study.model_names, baseline.study.model_names
    if current.study.model_column:
        yield from (
            f"{m} has rows in the baseline, and none in this result." for m in then if m not in now
        )
        yield from (
            f"{m} has no rows in the baseline, so no fall was looked for."
            for m in now
            if m not in then
        )
    before = {tally.columns: tally.keys for tally in baseline.tallies}
    for tally in current.tallies:
        by = label_of(tally.columns)
        if PERIOD in tally.columns:
            continue
        if tally.columns not in before:
            yield f"The baseline was not made --by {by}, so no fall was looked for there."
        elif gone := sorted(set(before[tally.columns]) - set(tally.keys)):
            names = ", ".join("/".join(key) for key in gone[:10]) + ", ..." * (len(gone) > 10)
            yield f"The baseline has rows for {by} {names}, and this result has none."


def _described(breach: Breach, unit: str) -> str:
    where = ", ".join(f"{column}={value}" for column, value in breach.stratum.items()) or breach.by
    if breach.kind == "excluded":
        return (
            f"{where}: {percent(breach.value)} of rows were left out (at least "
            f"{percent(breach.bound)})"
        )
    what = {
        "worse_than_treat_none": "is worse than treating no one",
        "worse_than_treat_all": "is worse than treating everyone",
        "fallen": "has fallen against the baseline",
    }[breach.kind]
    return (
        f"{where}: {breach.model} {what}, by {per_100(breach.value)} per 100 {unit} (at least "
        f"{per_100(breach.bound)})"
    )
