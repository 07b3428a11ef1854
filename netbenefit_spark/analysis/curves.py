"""The curves table: each model, treat-all and treat-none, in each stratum, at each threshold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netbenefit_spark.analysis import reasons
from netbenefit_spark.analysis.blocks import Context, blocks
from netbenefit_spark.analysis.grid import (
    Grid,
    first_of,
    model_axis,
    stratum_axis,
    uncertainty_basis,
)
from netbenefit_spark.analysis.information import Information, information
from netbenefit_spark.analysis.intervals import Estimate, Intervals, smaller
from netbenefit_spark.analysis.strategies import Strategy, default_strategy, model_strategy
from netbenefit_spark.arrays import Array, Bools, Floats, Ints, ratio
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.study.decision import cost_ratio_from_threshold
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE


def curves(context: Context, tally: Tally) -> Grid:
    cost_ratios, excluded = _cost_ratios(context.thresholds), tally.rows_excluded()[:, None]

    def columns(strategy: Strategy) -> dict[str, Any]:
        return _columns(strategy, cost_ratios[strategy.block.part], excluded[strategy.block.strata])

    names = [*context.study.model_names, TREAT_ALL, TREAT_NONE]
    grid = _grid(context, tally, names, columns)
    grid.axes["threshold"] = {**grid.axes["threshold"], "cost_ratio": cost_ratios}
    return grid


def estimates(context: Context, tally: Tally) -> Grid:
    """Return only net benefit, gain and the verdict, which take far less time than `curves`."""

    def columns(strategy: Strategy) -> dict[str, Any]:
        intervals = Intervals(strategy.proportions, context.options.level)
        net_benefit = strategy.net_benefit(intervals)
        gain = smaller(net_benefit, strategy.over_treat_all(intervals))
        return {
            **net_benefit.columns("net_benefit"),
            **gain.columns("gain"),
            "n": strategy.proportions.n.astype(_count_type(context)),
            "events": _events_of(strategy).astype(_count_type(context)),
            "verdict": _verdict(strategy, gain),
            "reason": first_of(_unknown(strategy)),
        }

    return _grid(context, tally, [*context.study.model_names, TREAT_ALL], columns)


def _grid(
    context: Context, tally: Tally, names: list[str], columns: Callable[[Strategy], dict[str, Any]]
) -> Grid:
    thresholds = context.thresholds
    grid = Grid(
        {
            "stratum": stratum_axis(context.study, tally),
            "model": model_axis(names),
            "threshold": {"threshold": thresholds},
        }
    )
    for block in blocks(context, tally, thresholds):
        for model, name in enumerate(names):
            is_default = name in (TREAT_ALL, TREAT_NONE)
            strategy = (
                default_strategy(block, name == TREAT_ALL)
                if is_default
                else model_strategy(block, model)
            )
            grid.put(columns(strategy), stratum=block.strata, model=model, threshold=block.part)
    return grid


def _cost_ratios(thresholds: Floats) -> Floats:
    return np.array([cost_ratio_from_threshold(t) if t else np.nan for t in thresholds])


def _verdict(strategy: Strategy, gain: Estimate) -> Array:
    verdicts = {"useful": gain.low > 0, "harmful": gain.high < 0, "uncertain": ~np.isnan(gain.low)}
    return first_of(verdicts) if strategy.is_model else np.array(None)


def _unknown(strategy: Strategy) -> dict[str, Bools]:
    known = strategy.block, strategy.proportions
    return reasons.unknown_estimate(*known) | reasons.unknown_interval(*known)


def _count_type(context: Context) -> type:
    whole = not (context.study.weight or context.study.time or context.reweighting)
    return np.int64 if whole else np.float64


def _columns(strategy: Strategy, cost_ratio: Floats, excluded: Ints) -> dict[str, Any]:
    block, proportions = strategy.block, strategy.proportions
    intervals = Intervals(proportions, block.context.options.level)
    net_benefit = strategy.net_benefit(intervals)
    over_treat_all = strategy.over_treat_all(intervals)
    gain = smaller(net_benefit, over_treat_all)
    tp, fp, fn, tn = proportions.totals
    why, informed = _unknown(strategy), Information(np.array(np.nan), np.array(np.nan))
    if strategy.is_model:
        informed, too_few = information(strategy, intervals.is_nearly_normal(gain))
        why["the separate estimates of risk disagree, so some derived figures are out of range"] = (
            fn < 0
        ) | (tn < 0)
        why["too few rows on one side of the threshold, or in a cell, for P(useful) and EVPI"] = (
            too_few
        )
    flagged_rows, rows = (
        block.by_status(row_sums.rows).astype(np.int64)
        for row_sums in (strategy.flagged, strategy.everyone)
    )
    return {
        **_confusion(strategy),
        **net_benefit.columns("net_benefit"),
        **strategy.standardized(intervals).columns("standardized_net_benefit"),
        "interventions_avoided": ratio(over_treat_all.value, block.odds),
        **gain.columns("gain"),
        "expected_cost": ratio(fp + cost_ratio * _valid(fn), proportions.n),
        "test_tradeoff": ratio(1.0, gain.value.clip(0)),
        "verdict": _verdict(strategy, gain),
        **informed._asdict(),
        "rows": rows.sum(axis=-1),
        "event_rows": rows[..., 1],
        "tp_rows": flagged_rows[..., 1],
        "fp_rows": flagged_rows.sum(axis=-1) - flagged_rows[..., 1],
        "rows_excluded": excluded,
        "uncertainty": np.array(uncertainty_basis(block.context.study), object),
        "reason": first_of(why),
    }


def _confusion(strategy: Strategy) -> dict[str, Array]:
    context, n = strategy.block.context, strategy.proportions.n
    events = _events_of(strategy)
    tp, fp, fn, tn = map(_valid, strategy.proportions.totals)
    kind = _count_type(context)
    return {
        "n": n.astype(kind),
        "events": events.astype(kind),
        "prevalence": ratio(events, n),
        **{
            name: cell.astype(kind)
            for name, cell in {"tp": tp, "fp": fp, "fn": fn, "tn": tn}.items()
        },
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "ppv": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
    }


def _events_of(strategy: Strategy) -> Floats:
    everyone = strategy.everyone
    return np.asarray(
        (strategy.block.pseudo_values(everyone) * everyone.weight).sum(axis=-1).clip(0)
    )


def _valid(cell: Floats) -> Floats:
    """Under censoring, FN and TN are differences of two estimates, and can fall below 0."""
    return np.where(cell < 0, np.nan, cell)
