"""The settings of each command: groups from `study`, and a few of its own."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, ClassVar, Literal

from netbenefit_spark.study.inputs import DAY, DAYS, Dates, Execution, Inputs, TextFormat
from netbenefit_spark.study.names import is_id_name, names_a_person, spellings, suggestion
from netbenefit_spark.study.options import (
    FALSE_ALARM,
    Estimation,
    Options,
    Preference,
    Presentation,
)
from netbenefit_spark.study.outages import DATA_KINDS
from netbenefit_spark.study.settings import REQUIRED, SettingsGroup, setting, settings_of
from netbenefit_spark.study.study import Study
from netbenefit_spark.study.values import parsers
from netbenefit_spark.study.values.parsers import PathArg, Texts

_PATH: dict[str, Any] = {"accepts": PathArg, "parse": parsers.path}
_TEXTS: dict[str, Any] = {"accepts": Texts, "parse": parsers.listed, "repeatable": True}
LIKELY_MISTAKE = "likely_mistake"
_BREACHES = (
    *DATA_KINDS,
    LIKELY_MISTAKE,
    "worse_than_treat_none",
    "worse_than_treat_all",
    "fallen",
    "excluded",
)


def _keys(group: type) -> set[str]:
    return {declared.key for declared in settings_of(group).values()}


@dataclass(frozen=True, kw_only=True)
class Command(SettingsGroup):
    positional: ClassVar[str | None] = None  # the setting that is given with no flag
    given: Mapping[str, object] = field(default_factory=dict)  # by key, for the manifest
    written: tuple[str, ...] = ()  # the keys that were not left to their defaults


@dataclass(frozen=True, kw_only=True)
class CountSettings(Command):
    asked: Study
    options: Preference
    inputs: Inputs
    dates: Dates
    execution: Execution

    @cached_property
    def study(self) -> Study:
        """The study as asked, with the user's own threshold and the labels' key."""
        asked = self.asked
        if asked.model_column and len(asked.scores) == 1:
            asked = asked.with_models(())
        return replace(
            asked,
            thresholds=self.options.with_own(asked.thresholds),
            joined_on=tuple(ours for ours, _ in self.inputs.labels_on),
            label_key=() if asked.patient or asked.independent else self._label_key(),
        )

    def _label_key(self) -> tuple[str, ...]:
        """The part of the key that names a patient: a stay's rows are alike on every day."""
        key = [ours for ours, _ in self.inputs.labels_on]
        if ids := list(filter(is_id_name, key)):
            widest = next(filter(names_a_person, ids), ids[0])
            strata = [stratum.column for stratum in self.asked.strata]
            return tuple(part for part in key if part == widest or spellings(part, strata))
        times = self.asked.date or "", self.asked.prediction_time or ""
        undated = [part for part in key if not spellings(part, times)]
        return tuple(undated or key)

    def faults(self) -> Iterator[str]:
        dates, non_event = self.dates, self.inputs.unmatched == "non-event"
        if (dates.date_from or dates.date_to or dates.as_of) and not self.asked.date:
            yield "--from, --to and --as-of need --date, the column that dates each row."
        if self.inputs.lookup_time and not self.asked.moment:
            yield "--lookup-time needs the prediction's time: give --date or --prediction-time."
        if self.asked.within and not self.inputs.joined:
            yield "--within needs the table of events: give --labels or --labels-table."
        if (
            non_event
            and self.asked.date
            and not (dates.as_of or dates.date_to or self.asked.within)
        ):
            yield (
                "with --date, --unmatched non-event needs --as-of and --maturity, or --to for a "
                "finished study: until a label has had time to arrive, its absence says nothing."
            )
        if self.inputs.labels_recorded and self.asked.recurring:
            yield (
                "--labels-recorded cannot go with --recurring: only a key's last entry stands, so "
                "a second event could not be told from a correction of the first."
            )
        if non_event and self.asked.time:
            yield "--unmatched non-event cannot go with --time: such a row has no follow-up time."


@dataclass(frozen=True, kw_only=True)
class AnalysisSettings(Command):
    out: str | None = setting("DIR", "the folder or URI to publish to", required_flag=True, **_PATH)
    options: Options
    presentation: Presentation


@dataclass(frozen=True, kw_only=True)
class AnalyzeSettings(AnalysisSettings):
    positional = "counts"
    counts: tuple[str, ...] = setting(
        "COUNTS", "counts files to add; NAME=FILE makes each a site", REQUIRED, **_TEXTS
    )


@dataclass(frozen=True, kw_only=True)
class Monitoring(SettingsGroup):
    """What `run` and `check` must agree on to find the same breaches."""

    baseline_root: str | None = setting(
        "DIR", "the folder of the earlier nights' results, if they are not beside this one", **_PATH
    )
    max_excluded: float = setting(
        "SHARE", "the most rows that a stratum may have left out", 0.1, parse=parsers.proportion
    )
    false_alarm: float = setting(
        "P",
        "the chance of naming harm in a result, or a fall in a year, in error",
        FALSE_ALARM,
        parse=parsers.proportion,
    )


def _out_tables(given: PathArg | Iterable[PathArg]) -> tuple[tuple[str, str], ...]:
    """Return what each table takes, and its name."""
    names = map(parsers.path, [given] if isinstance(given, str | os.PathLike) else given)
    found = (re.fullmatch(r"(?s)(?:(curves|summary|decisions)=)?(.+)", name) for name in names)
    return tuple(dict.fromkeys((match[1] or "curves", match[2]) for match in found if match))


@dataclass(frozen=True, kw_only=True)
class RunSettings(AnalysisSettings, CountSettings):
    positional = "data"
    options: Options
    monitoring: Monitoring
    out_table: tuple[tuple[str, str], ...] = setting(
        "NAME",
        "a table, or Delta table's path, for the curves; or summary=NAME, or decisions=NAME",
        (),
        accepts=PathArg | Iterable[PathArg],
        parse=_out_tables,
        repeatable=True,
    )
    out_table_format: Literal["delta", "iceberg"] | None = setting(
        "F", "the format to create --out-table in"
    )
    dry_run: bool = setting("", "show the plan, and neither count nor write anything", False)

    @cached_property
    def study(self) -> Study:
        study, pool = super().study, self.options.pool
        if pool and pool not in study.stratum_names:
            return replace(study, by=(*study.by, (parsers.named(pool),)))
        return study

    @classmethod
    def own_part(cls, file: dict[str, Any]) -> dict[str, Any]:
        """The job's file may also hold the settings of `check`."""
        of_check = _keys(CheckSettings) - _keys(cls)
        return {key: value for key, value in file.items() if key not in of_check}

    def faults(self) -> Iterator[str]:
        yield from super().faults()
        contents, tables = ({*side} for side in zip(*self.out_table or [("", "")], strict=True))
        if min(len(contents), len(tables)) < len(self.out_table):
            yield "--out-table needs a table each for the curves, summary=NAME and decisions=NAME."
        if "decisions" in contents and self.options.threshold is None:
            yield "--out-table decisions=NAME needs --cost-ratio or --decision-threshold."
        if self.out_table and not (
            self.presentation.name and (self.dates.as_of or self.dates.date_to)
        ):
            yield "--out-table needs --name, and --as-of or --to: they mark the rows to replace."
        if self.out_table and self.execution.engine == "local":
            yield "only Spark can write --out-table, so it cannot go with --engine local."
        yield from self.study.faults()
        yield from self.options.conflicts(self.study)


@dataclass(frozen=True, kw_only=True)
class PoolSettings(Command):
    positional = "input"
    input: str = setting(
        "TABLE", "a CSV file with tp, fp, fn and tn by site, or by threshold", REQUIRED, **_PATH
    )
    out: str = setting("DIR", "the folder or URI to publish to", REQUIRED, **_PATH)
    site: str | None = setting("COL", "the column of site names, if it is not called site")
    options: Estimation
    text: TextFormat


@dataclass(frozen=True, kw_only=True)
class CheckSettings(Command):
    positional = "result"
    result: str = setting("DIR", "a published result", REQUIRED, **_PATH)
    baseline: str | None = setting(
        "DIR", "an earlier result, to find where gain has fallen", **_PATH
    )
    monitoring: Monitoring
    new_only: bool = setting("", "only a breach that is new tonight sets the exit status", False)
    accept: tuple[str, ...] = setting(
        "ID", "close this breach, and take its new level as the usual one", (), **_TEXTS
    )
    as_of: date | None = setting("DATE", "refuse the result of another night", **DAY)
    fail_on: tuple[str, ...] = setting("KIND", "only breaches of this kind count", (), **_TEXTS)
    ignore: tuple[str, ...] = setting("KIND", "breaches of this kind are only notes", (), **_TEXTS)
    model: tuple[str, ...] = setting("NAME", "check this model only", (), **_TEXTS)
    json: bool = setting("", "print JSON", False)
    options: Preference

    @classmethod
    def own_part(cls, file: dict[str, Any]) -> dict[str, Any]:
        """In `run`'s file, `model` is a column. The result has its own night and threshold."""
        of_run = _keys(RunSettings)
        if not file.keys() & (of_run - _keys(cls)):
            return file
        own = {key: value for key, value in file.items() if key not in of_run - _keys(Monitoring)}
        return ({"result": file["out"]} if "out" in file else {}) | own

    def counts_as_a_breach(self, kind: str) -> bool:
        return kind in (self.fail_on or [kind]) and kind not in self.ignore

    def faults(self) -> Iterator[str]:
        for kind in (*self.fail_on, *self.ignore):
            if kind not in _BREACHES:
                yield f'no breach is of the kind "{kind}". {suggestion(kind, _BREACHES)}'


@dataclass(frozen=True, kw_only=True)
class PruneSettings(Command):
    positional = "store"
    store: str = setting("STORE", "the folder given as --store", REQUIRED, **_PATH)
    before: date | None = setting(
        "DATE", "remove the counts of partitions that end before this day", **DAY
    )
    unused_for: int | None = setting(
        "30d", "remove the counts of settings that no run has used for so long", **DAYS
    )

    def faults(self) -> Iterator[str]:
        if self.before is None and self.unused_for is None:
            yield "say what to remove: --before or --unused-for."


@dataclass(frozen=True, kw_only=True)
class DemoSettings(Command):
    out: str = setting("DIR", "where the table and the results go", "out/demo", **_PATH)
    engine: Literal["spark", "local"] | None = setting("E", "by default spark, if there is Java")
    hourly: bool = setting("", "wards that are scored every hour, with silenced alerts", False)
