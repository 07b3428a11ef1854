"""Whose figures are whose: which models were judged on the same patients."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.estimation.clusters import by_group, fewest_patients
from netbenefit_spark.analysis.performance.calibration import event_rates
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.arrays import ratio
from netbenefit_spark.counts.tables import model_table, pair_table

_VISIBLE = 0.02  # of the prevalence


class Everyone(NamedTuple):
    """All patients of the study. A figure that is not known is NaN."""

    rows: float
    prevalence: float
    is_rounded: bool = False


def cohorts(analysis: Analysis) -> list[list[int]]:
    """Group the models that were judged on the very same rows. A model with no row has no group."""
    study, overall = analysis.study, analysis.context.overall
    judged = analysis.grid(estimates, overall, analysis.context.thresholds[:1].tolist())
    sizes = list(zip(judged["rows"].flat, judged["event_rows"].flat, strict=True))
    count_every_row = analysis.options.missing_score == "no-alert" and not study.model_column

    def are_alike(first: int, second: int) -> bool:
        pair = next((pair for pair in study.pairs if {*pair} == {first, second}), None)
        shared = overall.rows(pair_table(*pair))[0] if pair else 0
        # Equal totals must do where the counts cannot match the two models' rows.
        is_unknown = not pair or (bool(study.model_column) and not shared)
        is_matched = shared == overall.rows(model_table(first))[0]
        return sizes[first] == sizes[second] and (is_matched or is_unknown or count_every_row)

    return grouped_by(are_alike, [model for model, (rows, _) in enumerate(sizes) if rows])


def grouped_by(are_alike: Callable[[int, int], bool], models: list[int]) -> list[list[int]]:
    groups: dict[int, list[int]] = {}  # by the first model in the group
    for model in models:
        first = next((first for first in groups if are_alike(first, model)), model)
        groups.setdefault(first, []).append(model)
    return list(groups.values())


def models_share_patients(analysis: Analysis) -> bool:
    return len(cohorts(analysis)) <= 1


def everyone(analysis: Analysis, rule: RoundingRule) -> Everyone:
    """Counts are rounded only if the models were judged on different patients."""
    study, by_model = analysis.study, analysis.overall
    if models_share_patients(analysis):
        widest = int(by_model["rows_used"].argmax())
        scored = by_group(analysis.context.overall.tables[model_table(widest)])
        if fewest_patients(scored)[0] < rule.fewest:
            return Everyone(np.nan, np.nan)
        return Everyone(by_model["rows_used"].flat[widest], by_model["prevalence"].flat[widest])
    if study.model_column and not study.row_key:  # nothing tells which rows are one patient's
        return Everyone(np.nan, np.nan)
    rates = event_rates(analysis.context, analysis.context.overall)
    rows, share = rates["rows"][0], np.nan if study.silenced else rates["observed"][0]
    events = np.nan if rule.is_small(rows * min(share, 1 - share)) else rule.rounded(rows * share)
    rounded = float(rule.rounded(rows))
    return Everyone(max(rounded, rule.fewest), float(ratio(events, rounded)), bool(rule.limit))


def has_another_treat_all(model: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether a model's curve may not be drawn against the treat-all of an `other` strategy.

    Both are rows of `curves` in one stratum. The patients may differ, or the bands of risk.
    """
    needed = {"rows", "event_rows", "prevalence", "treat_all"}
    if model.empty or other.empty or not needed <= {*model} or not model["rows"].iloc[0]:
        return False
    first, second = model.iloc[0], other.iloc[0]
    alike = all(first[name] == second[name] for name in ("rows", "event_rows")) and np.isclose(
        first["prevalence"], second["prevalence"], rtol=_VISIBLE, equal_nan=True
    )
    if alike and "alerts" in model and len(model) == len(other):
        # On the same patient-days, a model with fewer scores is set against fewer reviews.
        tolerance = _VISIBLE * first["prevalence"]
        alike = np.allclose(model["treat_all"], other["treat_all"], _VISIBLE, tolerance)
    return not alike
