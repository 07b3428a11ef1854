"""Monitoring a nightly run: its totals join the history, and its breaches are published."""

import math
from dataclasses import replace

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.monitoring.alerts import find_breaches
from netbenefit_spark.monitoring.daily.table import Rule
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.lives import Record, still_open, with_lives
from netbenefit_spark.monitoring.night import Night
from netbenefit_spark.pipeline.checking.breaches import breaches_table, findings_of
from netbenefit_spark.pipeline.checking.memory import Memory
from netbenefit_spark.pipeline.checking.results import Results
from netbenefit_spark.pipeline.publishing.outputs import Monitored
from netbenefit_spark.pipeline.settings import RunSettings


class Monitor:
    def __init__(self, counts: Counts, totals: Totals, settings: RunSettings) -> None:
        (origin,), dates, limits = counts.origins, settings.dates, settings.monitoring
        assert dates.as_of and dates.days.last  # noqa: PT018
        self._settings, self._as_of = settings, dates.as_of
        results = Results.of(
            settings.out, limits.baseline_root, settings.presentation.name, dates.as_of
        )
        self._memory = memory = Memory(results, counts.study)
        daily = totals.under(self._rules(counts, totals.daily.models))
        self._daily = memory.joined(daily, dates.days.last, dates.maturity or 0)
        night = Night(
            self._daily, counts.study, dates.days, origin.checks, dates.as_of, memory.remembered
        )
        self._outages, self._falls = night.outages(), list(night.falls(limits.false_alarm))
        checks = origin.checks and replace(origin.checks, outages=tuple(self._outages))
        # The analysis reads the outages from these counts, and withholds what they put in doubt.
        self.counts = counts.with_origins([replace(origin, checks=checks)])

    def monitored(self, result: Analysis) -> Monitored:
        memory, limits, models = self._memory, self._settings.monitoring, result.study.model_names
        breaches = []
        if (threshold := result.options.threshold) is not None:
            opened = still_open([*memory.known, *memory.told])
            found = find_breaches(
                result, None, models, threshold, limits.false_alarm, limits.max_excluded, opened
            )
            breaches = found.breaches
        findings = findings_of(result, self._outages, self._falls, breaches, models, memory)
        accepted = {acceptance["id"] for acceptance in memory.acceptances}
        records: list[Record] = with_lives(
            findings, memory.known, memory.told, accepted, self._as_of
        )
        tables = {
            "daily": self._daily.arrow,
            "breaches": lambda: breaches_table(records, memory.known, result.study),
        }
        return Monitored(self._as_of, memory.question, records, tables)

    def _rules(self, counts: Counts, models: list[str]) -> dict[str, Rule]:
        """A marker's cut-off is fitted anew each night, so the monitor keeps the first."""
        options, study, latest = self._settings.options, counts.study, self._memory.latest
        if (threshold := options.threshold) is None:
            return {}
        markers = models if study.model_column and study.marker else [m.name for m in study.marker]
        rules = {m: Rule(threshold, threshold, "at or above") for m in models if m not in markers}
        earlier = latest[2].rules if latest else {}
        rules |= {
            m: earlier[m] for m in markers if m in earlier and earlier[m].threshold == threshold
        }
        if {score.name for score in study.marker} - rules.keys() and counts.rows_used:
            context = Analysis(counts, options).context
            for scale in context.scales:
                if scale.name not in rules and not math.isnan(cutoff := scale.cutoff_at(threshold)):
                    rules[scale.name] = Rule(threshold, cutoff, scale.alert_when)
        return rules
