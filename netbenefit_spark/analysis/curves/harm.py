"""Where a model credibly does harm, with false alarms held down across all strata."""

from functools import partial

import numpy as np
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.strategies import Strategy
from netbenefit_spark.analysis.curves.table import strategy_grid
from netbenefit_spark.analysis.curves.verdicts import judge
from netbenefit_spark.analysis.estimation.binary import Binary
from netbenefit_spark.analysis.estimation.clusters import design_effects
from netbenefit_spark.analysis.estimation.limits.clopper_pearson import ExactIntervals, OuterBounds
from netbenefit_spark.analysis.estimation.limits.intervals import Intervals
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.performance.auroc import ranking_with_error
from netbenefit_spark.analysis.performance.ranking import BACKWARDS
from netbenefit_spark.analysis.pieces import reused
from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.options import FALSE_ALARM

_CLEARLY = 3  # standard errors


def harm_level(context: Context) -> float:
    return 1 - 2 * FALSE_ALARM / tests_of(context, len(context.study.scores), False)


def tests_of(context: Context, models: int, with_baseline: bool) -> int:
    strata = sum(len(tally.keys) for tally in context.tallies)
    return strata * (models * (4 if with_baseline else 2) + 1)


@reused
def harms(context: Context, tally: Tally) -> Grid:
    level = harm_level(context)
    return strategy_grid(context, tally, context.study.model_names, partial(harm_columns, level))


def harm_columns(level: float, strategy: Strategy, model: int) -> dict[str, Array]:
    """A model is `harmed` if every reading of the data says so, and `disputed` if they differ."""
    harmed = _is_harmful(strategy, level)
    otherwise = harmed  # the answer of any reading that disagrees
    for reading in strategy.readings.values():
        otherwise = np.where(otherwise == harmed, _is_harmful(reading, level), otherwise)
    if strategy.left_well:
        otherwise = otherwise & ~(judge(strategy.left_well).gain.value > 0)
    otherwise = otherwise & np.logical_not(strategy.only_events | strategy.outage_as_no_alert)
    disputed = (harmed != otherwise) & (strategy.proportions.n > 0)
    found = {"harmed": harmed & otherwise, "disputed": disputed, "mistaken": strategy.mistaken}
    return {name: where.astype(int) for name, where in found.items()}


def _is_harmful(strategy: Strategy, level: float) -> Bools:
    """Exact limits are slow, so they are taken only where narrower and wider ones disagree."""

    def below_a_default(intervals: Intervals) -> Bools:
        leads = strategy.net_benefit(intervals), strategy.over_treat_all(intervals)
        return (leads[0].high < 0) | (leads[1].high < 0)

    suspected = below_a_default(wilson := Intervals(strategy.proportions, level))
    if not suspected.any():
        return suspected
    undecided = suspected & ~below_a_default(OuterBounds(wilson, suspected))
    return suspected & below_a_default(ExactIntervals(wilson, undecided))


def is_no_chance(
    context: Context, tally: Tally, model: int, harmful: Bools, level: float | None = None
) -> Bools:
    """Return where a `harmful` verdict, by (stratum, threshold), needs no stricter test.

    All patients together are one test, and a stratum is one of many. But harm is no surprise where
    a score that ranks the other patients has credibly stopped doing so, at the strict `level`.
    """
    suspects = np.asarray(harmful.any(axis=1))
    if not (tally.columns and suspects.any()):
        return harmful
    (usual,), _ = ranking_with_error(context, context.binary(context.overall, model))
    own, se = ranking_with_error(context, binary := context.binary(tally.only(suspects), model))
    if context.study.clustered:  # so far out, an error from a few groups of patients is too noisy
        effects = design_effects(binary.rows[..., 1], binary.rows.sum(axis=-1))
        se = np.maximum(se, binary.chance_error * np.sqrt(effects))
    z, strict_z = special.ndtri(
        (1 + np.array([context.options.level, level or harm_level(context)])) / 2
    )
    suspects[suspects] = (own - z * se < 0.5) & (own + strict_z * se < usual)
    return np.asarray(harmful & suspects[:, None])


def ranking(context: Context, binary: Binary) -> Floats:
    """Return 1 where the score credibly ranks patients, -1 where backwards, and else 0 or NaN."""
    value, se = ranking_with_error(context, binary)
    credible = np.abs(value - 0.5) > special.ndtri((1 + context.options.level) / 2) * se
    credible &= (value > 0.5) | (value < BACKWARDS) | (value < 0.5 - _CLEARLY * se)
    return np.asarray(np.sign(value - 0.5) * credible)[:, None]
