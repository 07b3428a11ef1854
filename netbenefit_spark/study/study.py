"""A study: everything that decides what is counted."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations
from typing import Any, Literal
from zoneinfo import ZoneInfo

from netbenefit_spark.study import limits, parsers
from netbenefit_spark.study.dates import Period
from netbenefit_spark.study.decision import exact
from netbenefit_spark.study.labels import canonical_label
from netbenefit_spark.study.names import (
    OUTPUT_COLUMNS,
    OVERALL,
    PERIOD,
    TREAT_ALL,
    TREAT_NONE,
    suggestion,
)
from netbenefit_spark.study.parsers import Label, Named, Texts
from netbenefit_spark.study.settings import REQUIRED, SettingsGroup, setting, settings_of
from netbenefit_spark.study.thresholds import DEFAULT_THRESHOLDS, ThresholdSpec, parse_thresholds

PATIENT_GROUPS = 32

Grouping = tuple[str, ...]

_LABELS: dict[str, Any] = {
    "accepts": Label | Iterable[Label],
    "parse": parsers.labels,
    "repeatable": True,
}


def _given(value: object) -> str | None:
    return "given" if value else None


def _local(value: object) -> None:
    """Compare nothing: each hospital has its own column names and time zone."""


@dataclass(frozen=True, kw_only=True)
class Study(SettingsGroup):
    """Every field is stored in the counts file, and is part of the store's key."""

    outcome: str = setting(
        "COL",
        "the label, or with --time the status",
        REQUIRED,
        parse=str.strip,
        compared=str.casefold,
    )
    event: str | None = setting(
        "VALUE",
        "the label of the event, unless it is 1, true or yes",
        accepts=Label,
        parse=canonical_label,
        compared=lambda label: label or "1",
    )
    non_event: tuple[str, ...] = setting(
        "VALUE", "a label that means no event, or censored", (), **_LABELS
    )
    models: tuple[Named, ...] = setting(
        "[NAME=]COL",
        "a predicted risk, or a 0/1 test",
        REQUIRED,
        key="model",
        accepts=Texts | Mapping[str, str],
        parse=parsers.models,
        repeatable=True,
        compared=lambda models: [model.name for model in models],
    )
    by: tuple[tuple[Named, ...], ...] = setting(
        "COL[,COL]",
        "a grouping; NAME=COL renames a column in the outputs",
        (),
        accepts=str | Iterable[Texts],
        parse=parsers.groupings,
        repeatable=True,
        compared=lambda by: sorted(",".join(column.name for column in one) for one in by),
    )
    thresholds: tuple[float, ...] = setting(
        "LIST",
        "0.05,0.1 or start:stop:step; by default 0.01:0.99:0.01",
        DEFAULT_THRESHOLDS,
        accepts=ThresholdSpec,
        parse=parse_thresholds,
    )
    reference: str | None = setting("MODEL", "compare each model with this one only")

    weight: str | None = setting("COL", "sampling weights", compared=_given)
    patient: tuple[str, ...] = setting(
        "COL[,COL]",
        "the patient's id; hospital,mrn if each hospital numbers its own",
        (),
        accepts=Texts,
        parse=parsers.columns,
        compared=_given,
    )
    independent: bool = setting(
        "", "each row is a patient of its own, whatever ids or keys suggest", False, compared=_local
    )
    per_patient: Literal["first", "last", "max"] | None = setting(
        "RULE", "first, last or max: one row each"
    )
    order_by: str | None = setting(
        "COL", "what orders a patient's rows, if not --date", compared=_local
    )

    time: str | None = setting(
        "COL", "the time to the event or to the end of follow-up", compared=_local
    )
    horizon: float | None = setting(
        "H", "the time by which the model predicts the event", parse=parsers.duration
    )
    competing: tuple[str, ...] = setting(
        "VALUE", "a status that is a competing event", (), **_LABELS
    )
    time_step: float | None = setting(
        "S", "round times up to steps of this length", parse=parsers.duration
    )

    date: str | None = setting(
        "COL", "the column or partition that dates each row", compared=_local
    )
    period: Period | None = setting("P", "day, week or month: add curves for each")
    time_zone: str = setting(
        "ZONE", "the zone in which a timestamp's day is taken", "UTC", compared=_local
    )

    # These two follow from the tables, where neither --patient nor --independent is given.
    label_key: tuple[str, ...] = field(default=(), compare=False)  # rows that share it may be alike
    unused_ids: tuple[str, ...] = field(default=(), compare=False)  # columns to check for repeats

    def faults(self) -> Iterator[str]:
        return chain(self._naming_faults(), self._outcome_faults(), self._row_faults())

    def differences(self, other: "Study") -> Iterator[str]:
        """Yield a line for each setting that keeps the counts of two studies from adding."""
        for name, declared in settings_of(Study).items():
            ours, theirs = (declared.compared(getattr(study, name)) for study in (self, other))
            if ours != theirs and isinstance(ours, tuple) and isinstance(theirs, tuple):
                odd = sorted(set(ours) ^ set(theirs))
                listed = ", ".join(map(str, odd[:5])) + ", ..." * (len(odd) > 5)
                yield f"{declared.key}: only one has {listed}"
            elif ours != theirs:
                yield f"{declared.key}: {ours or 'none'} against {theirs or 'none'}"

    @cached_property
    def strata(self) -> tuple[Named, ...]:
        """The columns of all groupings, each once."""
        return tuple(dict.fromkeys(column for grouping in self.by for column in grouping))

    @property
    def asked_groupings(self) -> list[Grouping]:
        return [tuple(column.name for column in grouping) for grouping in self.by]

    @property
    def model_names(self) -> list[str]:
        return [model.name for model in self.models]

    @property
    def stratum_names(self) -> list[str]:
        return [stratum.name for stratum in self.strata] + [PERIOD] * bool(self.period)

    @property
    def groupings(self) -> list[Grouping]:
        """Overall, those asked for, and with a period each of them again by period."""
        plain = [(), *self.asked_groupings]
        return plain + [(*grouping, PERIOD) for grouping in plain if self.period]

    @property
    def counted_groupings(self) -> list[Grouping]:
        """The groupings that no other contains. The rest are sums of these."""
        orders = {tuple(sorted(one)): one for one in sorted(self.groupings)}  # of a,b and b,a
        every = [orders[columns] for columns in sorted(orders)]
        return [one for one in every if not any(set(one) < set(other) for other in every)]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Positions of the models compared, as (model, versus)."""
        if self.reference is None:
            return list(combinations(range(len(self.models)), 2))
        versus = self.model_names.index(self.reference)
        return [(model, versus) for model in range(len(self.models)) if model != versus]

    @cached_property
    def slot_ends(self) -> tuple[float, ...]:
        """With a time step: the right ends of the slots, the last being the horizon."""
        if self.horizon is None or self.time_step is None:
            return ()
        horizon, step = exact(self.horizon), exact(self.time_step)
        return tuple(float(horizon - k * step) for k in reversed(range(math.ceil(horizon / step))))

    @property
    def statuses(self) -> int:
        """0 is no event (or censored), 1 the event, 2 a competing event."""
        return 3 if self.competing else 2

    @property
    def clustered(self) -> bool:
        return bool(self.patient and not self.per_patient)

    @property
    def groups(self) -> int:
        """Counts by `label_key` keep group 0 free, so that counts with no key add to them."""
        return PATIENT_GROUPS if self.clustered else 1 + PATIENT_GROUPS * bool(self.label_key)

    @property
    def unit(self) -> str:
        """What a row is, in the plural."""
        return "predictions" if self.clustered else "patients"

    @property
    def number_columns(self) -> list[str]:
        return [m.column for m in self.models] + [c for c in (self.time, self.weight) if c]

    @property
    def label_columns(self) -> list[str]:
        """The columns that a labels' table supplies."""
        return [column for column in (self.outcome, self.time) if column]

    @property
    def id_columns(self) -> list[str]:
        """The ids and keys that are not also read as something else."""
        others = {*(stratum.column for stratum in self.strata), self.order_by, self.date}
        return [c for c in (*self.patient, *self.label_key, *self.unused_ids) if c not in others]

    @property
    def columns(self) -> list[str]:
        """Every column that is read, once."""
        names = [self.outcome, *self.number_columns, *(s.column for s in self.strata)]
        others = *self.patient, *self.label_key, self.order_by, self.date
        return list(dict.fromkeys([*names, *filter(None, others)]))

    def _naming_faults(self) -> Iterator[str]:
        if not self.models:
            yield "no model was given: name a column of predicted risks with --model."
        for name in dict.fromkeys(self.model_names):
            if name in (TREAT_ALL, TREAT_NONE) or self.model_names.count(name) > 1:
                yield f'the model name "{name}" is taken: give another, as --model NAME=COLUMN.'
        if self.reference is not None and self.reference not in self.model_names:
            hint = suggestion(self.reference, self.model_names)
            yield f'the study has no model "{self.reference}" to be the --reference. {hint}'
        names = [name.casefold() for name in self.stratum_names]
        for name, column in self.strata:
            taken = (
                name.casefold() in OUTPUT_COLUMNS | {OVERALL} or names.count(name.casefold()) > 1
            )
            if taken or "," in name:
                yield (
                    f'a stratum column cannot be called "{name}" in the outputs: '
                    f'give it another name, as --by "NAME={column}".'
                )
            if [column.casefold()] == [part.casefold() for part in self.patient]:
                yield f'"{column}" identifies patients, so it cannot be a stratum.'

    def _outcome_faults(self) -> Iterator[str]:
        labels = [self.event or "1", *self.non_event, *self.competing]
        if len(set(labels)) < len(labels):
            yield "--event, --non-event and --competing must name different values."
        if (self.time is None) != (self.horizon is None):
            yield "--time and --horizon go together: give both."
        if self.time is None and (self.competing or self.time_step is not None):
            yield "--competing and --time-step need --time and --horizon."
        if self.horizon and self.time_step and self.time_step > self.horizon:
            yield "--time-step cannot be longer than --horizon."
        if self.horizon and self.time_step and self.horizon / self.time_step > limits.TIMES:
            yield f"--time-step gives more than {limits.TIMES:,} slots: use a larger one."

    def _row_faults(self) -> Iterator[str]:
        if self.per_patient and not self.patient:
            yield "--per-patient needs --patient, the column that identifies patients."
        ordered = self.per_patient in ("first", "last")
        if ordered and not (self.order_by or self.date):
            yield f"--per-patient {self.per_patient} needs --order-by or --date to order the rows."
        if self.order_by and not self.per_patient:
            yield "--order-by is for --per-patient."
        if self.independent and self.patient:
            yield "--independent and --patient say opposite things: give one."
        if self.per_patient == "max" and self.time:
            yield (
                "--per-patient max cannot go with --time: a patient's highest score uses "
                "what happened later in follow-up. Use first."
            )
        if self.period and not self.date:
            yield "--period needs --date, the column that dates each row."
        try:
            ZoneInfo(self.time_zone)
        except (KeyError, ValueError, OSError):
            yield f'unknown time zone "{self.time_zone}": use a name such as Europe/London.'
