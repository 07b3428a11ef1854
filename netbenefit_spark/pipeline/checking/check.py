"""`netbenefit check`: the alert gate over a published result."""

import json
from collections.abc import Iterator
from datetime import date
from functools import cached_property
from typing import Any

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.assumptions import unequal_event_rates
from netbenefit_spark.analysis.cautions.data import unscored_rows
from netbenefit_spark.analysis.cautions.gaps import early_end
from netbenefit_spark.analysis.cautions.notes import Note
from netbenefit_spark.analysis.cautions.outage_effects import outages_of, skipped_checks
from netbenefit_spark.analysis.estimation.unscored import rows_of_unknown_outcome
from netbenefit_spark.counts.tables import in_use_table
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.monitoring.alerts import Findings, find_breaches
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.lives import OPEN, Record, acceptance_of, still_open, with_lives
from netbenefit_spark.monitoring.night import Fall, Night
from netbenefit_spark.pipeline.checking.baseline import (
    given_baseline,
    latest_baseline,
    not_compared,
    vanished_strata,
)
from netbenefit_spark.pipeline.checking.breaches import findings_of
from netbenefit_spark.pipeline.checking.memory import Memory, read_daily
from netbenefit_spark.pipeline.checking.output import in_words
from netbenefit_spark.pipeline.checking.results import Results, name_of, night_of
from netbenefit_spark.pipeline.publishing.folder import read_file
from netbenefit_spark.pipeline.publishing.published import Published, open_published
from netbenefit_spark.pipeline.publishing.record import days_record, recorded
from netbenefit_spark.pipeline.publishing.table_files import DAILY
from netbenefit_spark.pipeline.settings import LIKELY_MISTAKE, CheckSettings
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import suggestion
from netbenefit_spark.study.outages import DATA_KINDS, Outage

MODEL_BREACH, DATA_BREACH = 3, 4
_ROUTINE_UNSCORED = 0.01
_NOTED = {"past": "Earlier", "accepted": "Accepted"}

Answer = dict[str, Any]  # what --json prints


def check(settings: CheckSettings) -> tuple[str, int]:
    """Return what to print, and the exit status."""
    judged = _Check(settings)
    if settings.accept:
        judged.accept(settings.accept)
        judged = _Check(settings)
    answer = judged.answer()
    kinds = {b["kind"] for b in answer["breaches"] if b["status"] == "new" or not settings.new_only}
    # A likely mistake may be a broken model, and must not hide the harm that it does.
    of_data = kinds & {*DATA_KINDS} or kinds == {LIKELY_MISTAKE}
    status = DATA_BREACH if of_data else MODEL_BREACH if kinds else 0
    said = (
        json.dumps(answer, indent=2)
        if settings.json
        else in_words(answer, settings, judged.remembers)
    )
    return said, status


class _Check:
    def __init__(self, settings: CheckSettings) -> None:
        self._settings = settings
        self._current = current = open_published(settings.result, settings.options.threshold)
        self._result, self._models = current.result, _models(current.result, settings)
        if (threshold := current.result.options.threshold) is None:
            raise UsageError(
                f"{settings.result} has no decision threshold: give --cost-ratio or "
                "--decision-threshold."
            )
        _check_night(current, settings.as_of)
        self._threshold, self._notes = threshold, list[Note]()
        self._is_at_the_runs_threshold = (
            threshold == current.manifest["analysis"]["decision_threshold"]
        )
        scope = [*[threshold] * (not self._is_at_the_runs_threshold), *sorted(settings.model)]
        self._night = max(current.nights, default=None) or night_of(current.manifest)
        self._memory = Memory(self._results(), current.result.counts.study, scope)
        self.remembers = bool(self._memory.results)

    def accept(self, ids: tuple[str, ...]) -> None:
        if not (self._night and self.remembers):
            raise UsageError(
                "--accept needs the folder of the job's results: give --baseline-root."
            )
        open_ones = {record["id"]: record for record in self._judged[1] if record["status"] in OPEN}
        new = [name for name in ids if name not in {a["id"] for a in self._memory.acceptances}]
        for name in (name for name in new if name not in open_ones):
            raise UsageError(
                f'no open breach has the id "{name}". {suggestion(name, list(open_ones))}'
            )
        self._memory.accept([acceptance_of(open_ones[name], self._night) for name in new])

    def answer(self) -> Answer:
        settings, (found, records) = self._settings, self._judged
        if self.remembers:
            self._memory.note_as_told(Location.of(settings.result), records)
        notes = [*_notes(self._result, found), *self._notes, *self._memory.notes]
        for record in records:
            is_ignored = record["status"] in OPEN and not settings.counts_as_a_breach(
                record["kind"]
            )
            lead = "Ignored" if is_ignored else _NOTED.get(record["status"])
            if lead and (record.get("to") or str(date.max)) >= str(self._current.days.first or ""):
                notes.append(
                    Note(record["kind"], f"{lead}: {record['text']}", (record["stratum"],))
                )
        counted = [record for record in records if settings.counts_as_a_breach(record["kind"])]
        return {
            "threshold": self._threshold,
            "false_alarm": settings.monitoring.false_alarm,
            **self._scope(),
            **{key: getattr(found, key) for key in ("tests", "unjudged", "disputed")},
            "breaches": [record for record in counted if record["status"] in OPEN],
            "resolved": [record for record in counted if record["status"] == "resolved"],
            "notes": [note.text for note in notes],
            "note_details": [
                {"kind": note.kind, "stratum": stratum, "text": note.text}
                for note in notes
                for stratum in note.strata or [{}]
            ],
        }

    @cached_property
    def _judged(self) -> tuple[Findings, list[Record]]:
        result, memory, limits = self._result, self._memory, self._settings.monitoring
        (outages, falls), baseline = self._changes(), self._baseline
        if self._settings.model:
            outages = [outage for outage in outages if outage.model in (None, *self._models)]
            falls = [fall for fall in falls if fall.model in self._models]
        if baseline:
            outages += list(vanished_strata(self._current, baseline, outages))
            self._notes += not_compared(result, baseline.result, self._models, outages)
        found = find_breaches(
            result,
            baseline.result if baseline else None,
            self._models,
            self._threshold,
            limits.false_alarm,
            limits.max_excluded,
            still_open([*memory.known, *memory.told]),
        )
        findings = findings_of(result, outages, falls, found.breaches, self._models, memory)
        accepted = {acceptance["id"] for acceptance in memory.acceptances}
        return found, with_lives(findings, memory.known, memory.told, accepted, self._night)

    def _results(self) -> Results | None:
        settings, name = self._settings, name_of(self._current.manifest)
        root = settings.monitoring.baseline_root
        if root and not self._night:
            raise UsageError("--baseline-root needs a result with dates: run with --date.")
        results = Results.of(settings.result, root, name, self._night) if self._night else None
        if results:
            results.check_root()
        return results

    @cached_property
    def _daily(self) -> Daily | None:
        """Only the result of a run with --as-of has daily totals."""
        current, last = self._current, self._current.days.last
        if not (current.manifest.get("monitor") and self._night and last):
            return None
        content = read_file(Location.of(self._settings.result), current.manifest, DAILY)
        return self._memory.joined(
            read_daily(content, current.result.counts.study), last, (self._night - last).days
        )

    def _changes(self) -> tuple[list[Outage], list[Fall]]:
        counts = self._result.counts
        if not (self._daily and self._night):
            return outages_of(counts), []
        checks, remembered = counts.origins[0].checks, self._memory.remembered
        night = Night(
            self._daily, counts.study, self._current.days, checks, self._night, remembered
        )
        falls = night.falls(self._settings.monitoring.false_alarm)
        return night.outages(), list(falls) if self._is_at_the_runs_threshold else []

    @cached_property
    def _baseline(self) -> Published | None:
        """Two whole results are compared on request, and where daily totals cannot show a fall."""
        settings, results = self._settings, self._memory.results
        if settings.baseline:
            return given_baseline(settings.baseline, self._current, self._models)
        has_series = self._daily and self._is_at_the_runs_threshold
        if not (results and results.is_given) or (has_series and self._has_history):
            return None
        baseline, notes = latest_baseline(results, self._current, self._models, bool(has_series))
        self._notes += notes
        return baseline

    @property
    def _has_history(self) -> bool:
        """Whether the daily totals reach back as far as a baseline's would."""
        days = self._current.days
        assert self._daily and days.first  # noqa: PT018
        return bool(days.first.toordinal() - self._daily.days[0] > 2 * days.length)

    def _scope(self) -> Answer:
        """Return the days that the figures, the data checks and the baseline each cover."""
        current, origins = self._current, self._result.counts.origins
        nights = (origin.checks.as_of for origin in origins if origin.checks)
        watched = [origin.checks.days for origin in origins if origin.checks and origin.checks.days]
        ends = [end for days in watched for end in (days.first, days.last) if end]
        baseline = self._baseline and {
            "folder": self._baseline.folder,
            **days_record(self._baseline.days),
        }
        latest, daily = self._memory.latest, self._daily
        history = daily and {
            "folder": latest and str(latest[0]),
            **days_record(daily.window(0, len(daily.days))),
        }
        return {
            "run_id": current.manifest.get("run_id"),
            "as_of": recorded(max(filter(None, nights), default=None)),
            "days": days_record(current.days),
            "data_days": days_record(Window(min(ends), max(ends))) if ends else None,
            "baseline": baseline,
            "history": history,
            "labels": current.manifest.get("labels", []),
        }


def _models(result: Analysis, settings: CheckSettings) -> list[str]:
    known = result.study.model_names
    for name in set(settings.model) - set(known):
        raise UsageError(f'the result has no model "{name}". {suggestion(name, known)}')
    return list(settings.model or known)


def _check_night(current: Published, as_of: date | None) -> None:
    if as_of and current.nights != {as_of}:
        nights = " and ".join(map(str, sorted(current.nights)))
        made = f"as of {nights}" if nights else "with no --as-of"
        raise InputError(
            f"{current.folder} was made {made}, so it is not the result of {as_of}. "
            "That night's run may have failed."
        )


def _notes(result: Analysis, found: Findings) -> Iterator[Note]:
    overall = result.context.overall
    for mistake in {m.text: m for m in result.context.mistakes if m.text}.values():
        yield Note(LIKELY_MISTAKE, mistake.text, mistake.strata)
    yield from (Note("thresholds", said) for said in result.missed_range)
    yield from (Note("dates", said) for said in early_end(result.counts))
    yield from (Note("not_checked", said) for said in skipped_checks(result.counts))
    in_use = (overall.rows(in_use_table(m))[0] for m in range(len(result.study.scores)))
    many_unscored = max(in_use) > _ROUTINE_UNSCORED * overall.rows()[0]
    if many_unscored or rows_of_unknown_outcome(result.counts):
        yield from (Note("unscored", s) for s in unscored_rows(result.analysed, result.context))
    if result.study.time:
        yield from (Note("censoring", said) for said in unequal_event_rates(result.overall))
    if found.disputed:
        yield Note(
            "disputed",
            "Pairs of a stratum and a model that are in breach under just one reading of the "
            f"data: {found.disputed:,}. Their `reason` in curves.csv names the setting that "
            "settles it.",
        )
