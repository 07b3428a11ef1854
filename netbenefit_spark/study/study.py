"""A study: everything that decides what is counted."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, starmap

from netbenefit_spark.study.dates import shown_length
from netbenefit_spark.study.faults import faults_of
from netbenefit_spark.study.names import (
    PERIOD,
    natural_order,
    spellings,
)
from netbenefit_spark.study.policies import Policy, policy_of
from netbenefit_spark.study.scores import Marker, Risk, Score
from netbenefit_spark.study.settings import settings_of
from netbenefit_spark.study.study_settings import StudySettings
from netbenefit_spark.study.values.decision import exact
from netbenefit_spark.study.values.parsers import Named

PATIENT_GROUPS = 32

Grouping = tuple[str, ...]


def _once(*columns: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, columns)))


@dataclass(frozen=True, kw_only=True)
class Study(StudySettings):
    """The settings, what was found out about the tables, and all that follows from them.

    Every field is stored in the counts file, and is part of the store's key.
    """

    joined_on: tuple[str, ...] = field(default=(), compare=False)  # the predictions' --labels-on
    # These two follow from the tables, where neither --patient nor --independent is given.
    label_key: tuple[str, ...] = field(default=(), compare=False)  # rows that share it may be alike
    unused_ids: tuple[str, ...] = field(
        default=(), compare=False
    )  # columns that are named like ids
    # With --model-column: each model's values there. Until one is found, `models` has the score.
    model_values: tuple[tuple[str, ...], ...] = field(default=(), compare=False)
    # With --within: the last day whose events are known, as 2024-01-31.
    follow_up_end: str | None = field(default=None, compare=False)

    def faults(self) -> Iterator[str]:
        return faults_of(self)

    def with_models(self, values: Iterable[tuple[str, ...]]) -> "Study":
        """Return this study in long format, with a model for each of these `values`."""
        found = tuple(sorted(set(values), key=lambda parts: tuple(map(natural_order, parts))))
        score = self.scores[0].column
        named = tuple(Named("/".join(parts), score) for parts in found) or (Named(score, score),)
        models, markers = ((), named) if self.marker else (named, ())
        return replace(self, models=models, marker=markers, model_values=found)

    def without_labels(self) -> "Study":
        """Return a study of the predictions alone, which gives only their daily totals."""
        return Study(
            models=self.models,
            marker=self.marker,
            model_column=self.model_column,
            by=self.by,
            thresholds=self.thresholds,
            date=self.date,
            time_zone=self.time_zone,
        )

    @property
    def has_labels(self) -> bool:
        return bool(self.outcome or self.within)

    def differences(self, other: "Study") -> Iterator[str]:
        """Yield a line for each setting that keeps the counts of two studies from adding."""
        for name, declared in settings_of(Study).items():
            same_kind = bool(self.marker) == bool(other.marker)
            if (
                name in ("models", "marker")
                and self.model_column
                and other.model_column
                and same_kind
            ):
                continue
            left, right = (declared.compared(getattr(study, name)) for study in (self, other))
            if left != right and isinstance(left, tuple) and isinstance(right, tuple):
                odd = sorted(set(left) ^ set(right))
                listed = ", ".join(map(str, odd[:5])) + ", ..." * (len(odd) > 5)
                yield f"{declared.key}: only one has {listed}"
            elif left != right:
                yield f"{declared.key}: {left or 'none'} against {right or 'none'}"

    @cached_property
    def strata(self) -> tuple[Named, ...]:
        """The columns of all groupings, each once."""
        return tuple(dict.fromkeys(column for grouping in self.by for column in grouping))

    @property
    def asked_groupings(self) -> list[Grouping]:
        return [tuple(column.name for column in grouping) for grouping in self.by]

    @cached_property
    def scores(self) -> tuple[Score, ...]:
        """The risk models and then the markers. The outputs call each a model."""
        return (*starmap(Risk, self.models), *starmap(Marker, self.marker))

    @property
    def policy(self) -> Policy:
        return policy_of(self)

    @property
    def model_names(self) -> list[str]:
        return [score.name for score in self.scores]

    @property
    def models_known(self) -> bool:
        return bool(self.model_values or not self.model_column)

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
        orders = {
            tuple(sorted(grouping)): grouping for grouping in sorted(self.groupings)
        }  # of a,b and b,a
        every = [orders[columns] for columns in sorted(orders)]
        return [
            grouping for grouping in every if not any(set(grouping) < set(other) for other in every)
        ]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """Positions of the models compared, as (model, versus)."""
        if self.reference is None:
            return list(combinations(range(len(self.scores)), 2))
        if self.reference not in self.model_names:  # in long format, before its first row
            return []
        versus = self.model_names.index(self.reference)
        return [(model, versus) for model in range(len(self.scores)) if model != versus]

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
        return self.policy.clustered

    @property
    def silenced(self) -> bool:
        return self.silence is not None

    @property
    def spare_groups(self) -> int:
        """Counts by `label_key` keep group 0 free, so that counts with no key add to them."""
        return int(bool(self.label_key))

    @property
    def groups(self) -> int:
        """The length of the tables' axis of patient groups."""
        return self.spare_groups + PATIENT_GROUPS if self.clustered or self.label_key else 1

    @property
    def unit(self) -> str:
        return self.policy.unit

    @property
    def number_columns(self) -> list[str]:
        return _once(*(score.column for score in self.scores), self.time, self.weight)

    @property
    def outcome_name(self) -> str:
        """What sentences call the outcome."""
        name = self.outcome or self.event_time or ""
        return f"{name} within {shown_length(self.within)}" if self.within else name

    @property
    def days_within(self) -> int:
        """--within, rounded up to whole days."""
        return math.ceil((self.within or 0) / 86400)

    @property
    def moment(self) -> str | None:
        """The column that holds each prediction's time."""
        return self.prediction_time or self.date

    @property
    def duplicates_order(self) -> str | None:
        """The column that tells which of the rows with one --unique-on key is the last."""
        return (self.order_by or self.moment) if self.unique_on else None

    @property
    def unique_key(self) -> list[str]:
        """The columns in which duplicates agree. Each model's rows are taken by themselves."""
        own = [name for name in self.unique_on if not spellings(name, self.model_column)]
        return _once(*own, *(self.policy.key if own else ()))

    @property
    def row_key(self) -> list[str]:
        """Rows that agree in these columns must be counted together.

        They are one patient's, or duplicates, or in long format the models' rows of one prediction.
        """
        if self.policy.key:
            return self.policy.key
        if self.unique_on or not self.model_column:
            return self.unique_key
        ids = self.joined_on or self.patient
        return _once(*ids, self.moment) if ids else []

    @property
    def label_columns(self) -> list[str]:
        """The columns that a labels' table supplies."""
        return _once(self.outcome, self.time, self.event_time)

    @property
    def id_columns(self) -> list[str]:
        """The ids and keys that are not also read as something else."""
        others = {*(stratum.column for stratum in self.strata), *self.model_column}
        others |= set(_once(self.order_by, self.date, self.prediction_time))
        keys = _once(
            *self.patient, *self.label_key, *self.row_key, *self.unique_key, *self.unused_ids
        )
        keys = _once(*keys, *self.policy.silenced_key)
        return [column for column in keys if column not in others]

    @property
    def columns(self) -> list[str]:
        """Every column that the kernel reads, once."""
        return _once(
            None if self.within else self.outcome,
            *self.number_columns,
            *self.model_column,
            *(stratum.column for stratum in self.strata),
            *(*self.patient, *self.label_key, *self.row_key, *self.unique_key),
            *self.policy.silenced_key,
            *(self.order_by, self.date, self.prediction_time),
        )
