"""The comparisons table: one model's net benefit less another's, on the same patients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from netbenefit_spark.analysis import reasons
from netbenefit_spark.analysis.blocks import Block, Context, blocks
from netbenefit_spark.analysis.intervals import Estimate, Intervals
from netbenefit_spark.analysis.strategies import disagreements, model_strategy
from netbenefit_spark.analysis.tables import Grid, first_of, stratum_columns, uncertainty_basis
from netbenefit_spark.arrays import Bools, ratio
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.errors import UsageError


def comparisons(context: Context, tallies: Sequence[Tally]) -> pd.DataFrame:
    study = context.study
    if not study.pairs:
        raise UsageError("a comparison needs two models, and these counts have one.")
    thresholds = np.array(context.options.grid(study))
    names = {
        column: [study.model_names[pair[side]] for pair in study.pairs]
        for side, column in enumerate(("model", "versus"))
    }
    grid = Grid(stratum_columns(study, tallies), names, {"threshold": thresholds})
    first = 0
    for tally in tallies:
        for block in blocks(context, tally, thresholds):
            strata = slice(first + block.strata.start, first + block.strata.stop)
            for series, pair in enumerate(study.pairs):
                grid.put(strata, series, block.part, _columns(block, *pair))
        first += len(tally.keys)
    return grid.frame()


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
