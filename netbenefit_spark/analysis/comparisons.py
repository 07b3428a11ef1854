"""The comparisons table: one model's net benefit less another's, on the same patients."""

from typing import Any

import numpy as np

from netbenefit_spark.analysis import reasons
from netbenefit_spark.analysis.blocks import Block, Context, blocks
from netbenefit_spark.analysis.grid import Grid, first_of, stratum_axis, uncertainty_basis
from netbenefit_spark.analysis.intervals import Estimate, Intervals
from netbenefit_spark.analysis.strategies import disagreements, model_strategy
from netbenefit_spark.arrays import Bools, ratio
from netbenefit_spark.counting.tally import Tally, pair_table


def comparisons(context: Context, tally: Tally) -> Grid:
    study, thresholds = context.study, context.thresholds
    model, versus = np.array(study.model_names, object)[np.array(study.pairs).T]
    grid = Grid(
        {
            "stratum": stratum_axis(study, tally),
            "pair": {"model": model, "versus": versus},
            "threshold": {"threshold": thresholds},
        }
    )
    for block in blocks(context, tally, thresholds):
        for pair, models in enumerate(study.pairs):
            grid.put(
                _columns(block, *models), stratum=block.strata, pair=pair, threshold=block.part
            )
            block.forget(pair_table(*models))
    return grid


def _columns(block: Block, model: int, versus: int) -> dict[str, Any]:
    compare = _within_bands if block.context.options.risk_bands else _paired
    difference, why = compare(block, model, versus)
    return {
        **difference.columns("difference"),
        "test_tradeoff": ratio(1.0, difference.value.clip(0)),
        "uncertainty": np.array(uncertainty_basis(block.context.study), object),
        "reason": first_of(why),
    }


def _paired(block: Block, model: int, versus: int) -> tuple[Estimate, dict[str, Bools]]:
    study, options, w = block.context.study, block.context.options, block.odds
    harm, other_harm = (options.harm_of(study.model_names[m]) for m in (model, versus))
    proportions = disagreements(block, model, versus)
    difference = Intervals(proportions, options.level).of(
        {0: 1, 1: -w, 2: -1, 3: w}, harm - other_harm
    )
    why = {
        reasons.NO_ROWS: proportions.n == 0,
        reasons.NO_FLAGGED_FOLLOW_UP: np.isnan(difference.value),
    }
    return difference, why | reasons.unknown_interval(block, proportions)


def _within_bands(block: Block, model: int, versus: int) -> tuple[Estimate, dict[str, Bools]]:
    one, other = (model_strategy(block, m) for m in (model, versus))
    level = block.context.options.level
    value = (
        one.net_benefit(Intervals(one.proportions, level)).value
        - other.net_benefit(Intervals(other.proportions, level)).value
    )
    why = {
        reasons.NO_ROWS: one.proportions.n == 0,
        reasons.NO_BAND_FOLLOW_UP: np.isnan(value),
        "no interval: each model has its own bands of risk, so they cannot be paired": np.array(
            True
        ),
    }
    unknown = np.full(value.shape, np.nan)
    return Estimate(value, unknown, unknown, unknown), why
