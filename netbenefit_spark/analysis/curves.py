"""The curves table: each model, treat-all and treat-none, in each stratum, at each threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netbenefit_spark.analysis import reasons
from netbenefit_spark.analysis.blocks import Context, blocks
from netbenefit_spark.analysis.information import information
from netbenefit_spark.analysis.intervals import Intervals, smaller
from netbenefit_spark.analysis.strategies import Strategy, default_strategy, model_strategy
from netbenefit_spark.analysis.tables import Grid, first_of, stratum_columns, uncertainty_basis
from netbenefit_spark.arrays import Array, Floats, Ints, ratio
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.errors import LimitError
from netbenefit_spark.study import limits
from netbenefit_spark.study.decision import cost_ratio_from_threshold
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE, label_of


def curves(context: Context, tallies: Sequence[Tally]) -> pd.DataFrame:
    study = context.study
    thresholds = np.array(context.options.grid(study))
    names = [*study.model_names, TREAT_ALL, TREAT_NONE]
    _check_size(tallies, len(names), len(thresholds))
    cost_ratios = np.array([cost_ratio_from_threshold(t) if t else np.nan for t in thresholds])
    grid = Grid(
        stratum_columns(study, tallies),
        {"model": names},
        {"threshold": thresholds, "cost_ratio": cost_ratios},
    )
    first = 0
    for tally in tallies:
        excluded = tally.rows_excluded()[:, None]
        for block in blocks(context, tally, thresholds):
            strata = slice(first + block.strata.start, first + block.strata.stop)
            for series, name in enumerate(names):
                is_model = series < len(study.models)
                strategy = (
                    model_strategy(block, series)
                    if is_model
                    else default_strategy(block, name == TREAT_ALL)
                )
                columns = _columns(
                    strategy, is_model, cost_ratios[block.part], excluded[block.strata]
                )
                grid.put(strata, series, block.part, columns)
        first += len(tally.keys)
    return grid.frame()


def _columns(
    strategy: Strategy, is_model: bool, cost_ratio: Floats, excluded: Ints
) -> dict[str, Any]:
    block, proportions = strategy.block, strategy.proportions
    intervals = Intervals(proportions, block.context.options.level)
    net_benefit, over_treat_all = (
        strategy.net_benefit(intervals),
        strategy.over_treat_all(intervals),
    )
    gain = smaller(net_benefit, over_treat_all)
    tp, fp, fn, tn = proportions.totals
    why = reasons.unknown_estimate(block, proportions) | reasons.unknown_interval(
        block, proportions
    )
    judged: dict[str, Any] = {"verdict": np.array(None), "p_useful": np.nan, "evpi": np.nan}
    if is_model:
        verdicts = {
            "useful": gain.low > 0,
            "harmful": gain.high < 0,
            "uncertain": ~np.isnan(gain.low),
        }
        informed, too_few = information(strategy, intervals.is_nearly_normal(gain))
        judged = {"verdict": first_of(verdicts), **informed._asdict()}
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
        **judged,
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
    whole = not (context.study.weight or context.study.time or context.reweighting)
    kind = np.int64 if whole else np.float64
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


def _check_size(tallies: Sequence[Tally], series: int, thresholds: int) -> None:
    rows = sum(len(tally.keys) for tally in tallies) * series * thresholds
    if rows > limits.CURVE_ROWS:
        widest = max(tallies, key=lambda tally: len(tally.keys))
        raise LimitError(
            f"the curves would have {rows:,} rows, and the limit is {limits.CURVE_ROWS:,}: "
            f'--by "{label_of(widest.columns)}" has {len(widest.keys):,} strata. Use fewer, '
            "or fewer --thresholds."
        )
