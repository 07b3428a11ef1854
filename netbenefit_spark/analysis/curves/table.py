"""The curves table: each model, treat-all and treat-none, in each stratum, at each threshold."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.draws import Information
from netbenefit_spark.analysis.curves.information import information
from netbenefit_spark.analysis.curves.models import default_beside, model_strategy
from netbenefit_spark.analysis.curves.strategies import (
    FP,
    SHARES,
    TP,
    Strategy,
    confusion,
)
from netbenefit_spark.analysis.curves.verdicts import judge, why_unsettled
from netbenefit_spark.analysis.estimation.blocks import Block, blocks
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate
from netbenefit_spark.analysis.estimation.shares import estimate_of
from netbenefit_spark.analysis.estimation.unscored import judged_table, unscored_columns
from netbenefit_spark.analysis.grid import (
    Grid,
    estimator,
    first_of,
    model_axis,
    stratum_axis,
    uncertainty_basis,
)
from netbenefit_spark.analysis.pieces import already_made, reused
from netbenefit_spark.arrays import Array, Floats, ratio
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE
from netbenefit_spark.study.values.decision import cost_ratio_from_threshold

# Gives the columns of a strategy that is judged on the rows of the model with this number.
Columns = Callable[[Strategy, int], dict[str, Any]]

# TP, FP, FN and TN as net benefit is made of them, which the report rounds.
CELLS = "tp_cell", "fp_cell", "fn_cell", "tn_cell"
_UNPUBLISHED = (
    *CELLS,
    "event_weight",
    "other_weight",
    "is_plain",
    "flags_nobody",
    "estimator",
    "at_risk",
)
_ESTIMATES = (
    *(name + end for name in ("net_benefit", "gain") for end in ("", "_se", "_low", "_high")),
    *(
        "treat_all",
        "n",
        "events",
        "rows",
        "event_rows",
        "verdict",
        "reason",
        "cutoff",
        "alert_when",
    ),
    *("capacity_binds", "capacity_cost", *_UNPUBLISHED),
)


def curves(context: Context, tally: Tally) -> Grid:
    return _all_figures(context, tally).without(_UNPUBLISHED)


@reused
def estimates(context: Context, tally: Tally) -> Grid:
    """Return only the models' net benefit, gain and verdict, in less time than `curves`."""
    if grid := already_made(_all_figures, context, tally):
        columns = {name: grid[name] for name in _ESTIMATES if name in grid.columns}
        return replace(grid, columns=columns).sel(model=context.study.model_names)
    return strategy_grid(context, tally, context.study.model_names, _estimates)


@reused
def _all_figures(context: Context, tally: Tally) -> Grid:
    names = [*context.study.model_names, TREAT_ALL, TREAT_NONE]
    grid = strategy_grid(context, tally, names, _columns)
    grid.axes["threshold"] = {
        **grid.axes["threshold"],
        "cost_ratio": _cost_ratios(tuple(context.thresholds)),
    }
    return grid


def _estimates(strategy: Strategy, model: int) -> dict[str, Any]:
    judged, events = judge(strategy), strategy.events()
    kind = _count_type(strategy.block.context)
    return {
        **judged.net_benefit.columns("net_benefit"),
        **judged.gain.columns("gain"),
        "treat_all": strategy.treat_all(),
        "n": strategy.proportions.n.astype(kind),
        "events": events.astype(kind),
        "rows": strategy.sample.sum(axis=-1).astype(np.int64),
        "event_rows": np.rint(strategy.sample[..., 1]).astype(np.int64),
        "verdict": judged.verdict,
        "reason": first_of(why_unsettled(strategy, judged)),
        **cutoff_columns(strategy, model),
        **limit_columns(strategy),
        **_unpublished(strategy),
    }


def strategy_grid(context: Context, tally: Tally, names: list[str], columns: Columns) -> Grid:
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
            if name in (TREAT_ALL, TREAT_NONE):
                found = _default_columns(block, name == TREAT_ALL, columns)
            else:
                found = columns(model_strategy(block, model), model)
            grid.put(found, stratum=block.strata, model=model, threshold=block.part)
    return grid


def _default_columns(block: Block, treat: bool, columns: Columns) -> dict[str, Any]:
    """In each stratum, follow the model that scored most.

    Of equals, take the one whose score tells most about who leaves early.
    """
    context = block.context
    tables = [judged_table(context.options, model) for model in range(len(context.study.scores))]
    rows = np.array([block.tally.rows(table) for table in tables])
    trends = np.abs([block.trend(table)[:, 0] for table in tables])
    leader = np.where(rows == rows.max(axis=0), trends, -1).argmax(axis=0)[:, None]
    found: dict[str, Any] = {}
    for model in np.unique(leader).tolist():
        own = columns(default_beside(block, model, treat), model)
        found = {n: np.where(leader == model, v, found[n]) if found else v for n, v in own.items()}
    return found


@lru_cache(maxsize=8)
def _cost_ratios(thresholds: tuple[float, ...]) -> Floats:
    return np.array([cost_ratio_from_threshold(t) if t else np.nan for t in thresholds])


def _count_type(context: Context) -> type:
    whole = not (context.study.weight or context.study.time or context.reweighting)
    return np.int64 if whole else np.float64


def _unpublished(strategy: Strategy) -> dict[str, Array]:
    """Return the columns that only the summary and the report read."""
    block, study = strategy.block, strategy.block.context.study
    proportions = strategy.proportions
    columns = {
        **dict(zip(CELLS, proportions.totals, strict=True)),
        # What one more patient would add to TP, and to FP.
        "event_weight": proportions.step[TP] * proportions.n,
        "other_weight": proportions.step[FP] * proportions.n,
        "is_plain": proportions.plain,
        "flags_nobody": strategy.flagged.rows.sum(axis=-1) == 0,
    }
    if study.time:
        name = estimator(study)
        columns["estimator"] = first_of({f"{name} within bands of risk": block.banded, name: True})
        columns["at_risk"] = block.at_risk(strategy.everyone).astype(np.int64)
    return columns


def _columns(strategy: Strategy, model: int) -> dict[str, Any]:
    block, proportions = strategy.block, strategy.proportions
    judged, events = judge(strategy), strategy.events()
    tp, fp, fn, tn = strategy.cells
    why, informed = why_unsettled(strategy, judged), Information(np.array(np.nan), np.array(np.nan))
    if strategy.is_model:
        informed, too_few = information(strategy, judged)
        why["the separate estimates of risk disagree, so some derived figures are out of range"] = (
            fn < 0
        ) | (tn < 0)
        why[
            "too few rows on one side of the threshold, or too few events, for P(useful) and EVPI"
        ] = too_few
    flagged = block.by_status(strategy.acted * strategy.flagged.rows)
    flagged_rows, rows = (np.rint(rows).astype(np.int64) for rows in (flagged, strategy.sample))
    unscored = unscored_columns(block.tally, block.context.options, model)
    # Under a capacity nobody could treat everyone, so no interventions are there to be avoided.
    avoided = ratio(judged.over_treat_all.value, block.odds * (strategy.treat_all_share == 1))
    return {
        **_confusion(strategy, events),
        **judged.net_benefit.columns("net_benefit"),
        **strategy.standardized(judged.intervals).columns("standardized_net_benefit"),
        "interventions_avoided": avoided,
        **judged.gain.columns("gain"),
        "expected_cost": ratio(
            fp + _cost_ratios(tuple(block.thresholds)) * _valid(fn), proportions.n
        ),
        "test_tradeoff": ratio(1.0, judged.gain.value.clip(0)),
        "verdict": judged.verdict,
        **informed._asdict(),
        "rows": rows.sum(axis=-1),
        "event_rows": rows[..., 1],
        "tp_rows": flagged_rows[..., 1],
        "fp_rows": flagged_rows.sum(axis=-1) - flagged_rows[..., 1],
        "rows_excluded": unscored.pop("rows_excluded")[:, None],
        "uncertainty": np.array(uncertainty_basis(block.context.study), object),
        "reason": first_of(why),
        "treat_all": strategy.treat_all(),
        **{name: values[:, None] for name, values in unscored.items()},
        **cutoff_columns(strategy, model),
        **({"optimism": np.add(strategy.optimism, 0.0)} if not block.context.all_risks else {}),
        **limit_columns(strategy),
        **strategy.own_columns(),
        **_unpublished(strategy),
    }


def cutoff_columns(strategy: Strategy, model: int) -> dict[str, Any]:
    context, columns = strategy.block.context, dict[str, Any](cutoff=strategy.cutoff)
    if not context.all_risks:
        columns["alert_when"] = first_of(
            {context.scales[model].alert_when: ~np.isnan(strategy.cutoff)}
        )
    return columns


def limit_columns(strategy: Strategy) -> dict[str, Array]:
    block, wanted = strategy.block, strategy.wanted
    if block.context.capacity.limit is None:
        return {}
    lost = confusion(block, strategy.everyone, wanted).totals - strategy.cells
    binds = (wanted.weight - strategy.acted * strategy.flagged.weight).sum(axis=-1) > 0
    cost = ratio(lost[TP] - block.odds * lost[FP], strategy.proportions.n)
    return {"capacity_binds": binds, "capacity_cost": cost}


def _confusion(strategy: Strategy, events: Floats) -> dict[str, Array]:
    context, n = strategy.block.context, strategy.proportions.n
    tp, fp, fn, tn = cells = list(map(_valid, strategy.cells))
    kind = _count_type(context)
    columns = {
        "n": n.astype(kind),
        "events": events.astype(kind),
        "prevalence": ratio(events, n),
        **{
            name: cell
            if context.capacity.limit or kind is np.float64
            else np.nan_to_num(cell).astype(kind)
            for name, cell in {"tp": tp, "fp": fp, "fn": fn, "tn": tn}.items()
        },
    }
    for name, (part, other) in SHARES.items():
        value = ratio(cells[part], cells[part] + cells[other])
        share = estimate_of(strategy.share(name), context.options.level)
        moved = value - share.value  # under a capacity, treat-all's sensitivity is that share
        columns |= Estimate(value, share.se, share.low + moved, share.high + moved).limits(name)
    return columns


def _valid(cell: Floats) -> Floats:
    """Under censoring, FN and TN are differences of two estimates, and can fall below 0."""
    return np.where(cell < 0, np.nan, cell)
