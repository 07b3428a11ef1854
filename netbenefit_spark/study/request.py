"""From the loose forms that users write to a Study."""

from collections.abc import Iterable, Mapping
from typing import Any

from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.decision import threshold_from_cost_ratio
from netbenefit_spark.study.labels import canonical_label
from netbenefit_spark.study.study import Grouping, Named, Study
from netbenefit_spark.study.thresholds import ThresholdSpec, check_threshold, parse_thresholds

ModelSpec = str | Iterable[str] | Mapping[str, str]
BySpec = str | Iterable[str | Iterable[str]]


def make_study(
    *,
    outcome: str,
    models: ModelSpec,
    by: BySpec | None = (),
    thresholds: ThresholdSpec | None = None,
    cost_ratio: float | None = None,
    decision_threshold: float | None = None,
    event: object = None,
    non_event: object = (),
    competing: object = (),
    patient: str | Iterable[str] | None = None,
    **settings: Any,
) -> Study:
    """`settings` are the fields of Study that need no reading."""
    groupings = _groupings(() if by is None else by)
    decision = own_threshold(cost_ratio, decision_threshold)
    grid = {*parse_thresholds(thresholds), *(() if decision is None else (decision,))}
    return Study(
        outcome=_column(outcome),
        patient=() if patient is None else tuple(dict.fromkeys(map(_column, _split(patient)))),
        models=_models(models),
        strata=tuple(dict.fromkeys(column for grouping in groupings for column in grouping)),
        by=_names(groupings),
        thresholds=tuple(sorted(grid)),
        event=None if event is None else canonical_label(event),
        non_event=_labels(non_event),
        competing=_labels(competing),
        **settings,
    )


def own_threshold(cost_ratio: float | None, decision_threshold: float | None) -> float | None:
    """The user's preference, stated either way."""
    if cost_ratio is not None and decision_threshold is not None:
        raise UsageError("--cost-ratio and --decision-threshold say the same thing: give one.")
    if cost_ratio is not None:
        return check_threshold(threshold_from_cost_ratio(cost_ratio))
    return None if decision_threshold is None else parse_thresholds(decision_threshold)[0]


def named(text: str) -> Named:
    """`NAME=COLUMN`, or a column under its own name."""
    name, equals, column = (part.strip() for part in _column(text).partition("="))
    if not name or (equals and not column):
        raise UsageError(f'cannot read "{text}": write COLUMN or NAME=COLUMN.')
    return Named(name, column or name)


def _column(name: object) -> str:
    if not isinstance(name, str):
        raise UsageError(f"expected the name of a column, not a {type(name).__name__}.")
    return name.strip()


def _split(columns: str | Iterable[str]) -> Iterable[str]:
    return columns.split(",") if isinstance(columns, str) else columns


def _models(models: ModelSpec) -> tuple[Named, ...]:
    if isinstance(models, Mapping):
        return tuple(Named(name, column) for name, column in models.items())
    return tuple(named(model) for model in ([models] if isinstance(models, str) else models))


def _groupings(by: BySpec) -> list[list[Named]]:
    groupings = [by] if isinstance(by, str) else by
    return [[named(column) for column in _split(one)] for one in groupings]


def _names(groupings: list[list[Named]]) -> tuple[Grouping, ...]:
    names = (tuple(dict.fromkeys(column.name for column in one)) for one in groupings if one)
    return tuple(dict.fromkeys(names))


def _labels(values: object) -> tuple[str, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = () if values is None else (values,)
    return tuple(sorted({canonical_label(value) for value in values}))
