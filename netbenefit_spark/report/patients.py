"""Whose figures are whose: which models were judged on the same patients."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.performance.calibration import event_rates
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.arrays import ratio

_VISIBLE = 0.02  # of the prevalence


class Everyone(NamedTuple):
    """All patients of the study. A figure that is not known is NaN."""

    rows: float
    prevalence: float
    is_rounded: bool = False


def models_share_patients(analysis: Analysis) -> bool:
    """Whether every model that was judged at all was judged on as many rows and events."""
    first = analysis.context.thresholds[:1].tolist()
    judged = analysis.grid(estimates, analysis.context.overall, first)
    sizes = zip(judged["rows"].flat, judged["event_rows"].flat, strict=True)
    return len({size for size in sizes if size[0]}) <= 1


def everyone(analysis: Analysis, rule: RoundingRule) -> Everyone:
    """The `rule` applies only if the models were judged on different patients."""
    study, by_model = analysis.study, analysis.overall
    if models_share_patients(analysis):
        widest = by_model["rows_used"].argmax()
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
