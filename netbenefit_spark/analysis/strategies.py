"""The cells of a strategy, and of a pair of models, in one block."""

from dataclasses import dataclass, replace

import numpy as np

from netbenefit_spark.analysis.blocks import Block, RowSums
from netbenefit_spark.analysis.intervals import Estimate, Intervals
from netbenefit_spark.analysis.proportions import Parts, Proportions, proportions
from netbenefit_spark.arrays import Floats
from netbenefit_spark.counting.tally import POPULATION, model_table, pair_table

TP, FP, FN, TN = range(4)
_OF_EVENTS = (True, False, True, False)


@dataclass(frozen=True)
class Strategy:
    """Whom to treat: those that a model flags, everyone or no one."""

    block: Block
    everyone: RowSums
    flagged: RowSums
    proportions: Proportions
    is_model: bool = False
    harm: float = 0

    def net_benefit(self, intervals: Intervals) -> Estimate:
        return intervals.of({TP: 1, FP: -self.block.odds}, self.harm)

    def over_treat_all(self, intervals: Intervals) -> Estimate:
        return intervals.of({FN: -1, TN: self.block.odds}, self.harm)

    def standardized(self, intervals: Intervals) -> Estimate:
        return intervals.ratio({TP: 1, FP: -self.block.odds}, self.harm, {TP: 1, FN: 1})


def model_strategy(block: Block, model: int) -> Strategy:
    table, context = model_table(model), block.context
    everyone, flagged = block.everyone(table), block.flagged(table)
    harm = context.options.harm_of(context.study.model_names[model])
    return Strategy(block, everyone, flagged, _confusion(block, everyone, flagged), True, harm)


def default_strategy(block: Block, treat: bool) -> Strategy:
    # Bands of risk need a score, and the defaults have none: they borrow the first model's.
    everyone = block.everyone(model_table(0) if block.context.options.risk_bands else POPULATION)
    flagged = everyone if treat else everyone - everyone
    cells = _confusion(block, everyone, flagged)
    # The other two cells are empty by rule, not by chance, so they get no width.
    possible = np.array([treat, treat, not treat, not treat])[:, None, None]
    return Strategy(block, everyone, flagged, replace(cells, unit=cells.unit * possible))


def _confusion(block: Block, everyone: RowSums, flagged: RowSums) -> Proportions:
    hit, case = block.pseudo_values(flagged), block.pseudo_values(everyone)
    parts: Parts = [
        (flagged, (hit, 1 - hit, case - hit, hit - case)),
        (everyone - flagged, (0, 0, case, 1 - case)),
    ]
    return proportions(
        block, everyone, parts, _OF_EVENTS, _censoring_weight(block, everyone, flagged)
    )


def disagreements(block: Block, model: int, versus: int) -> Proportions:
    """Events and non-events that only `model` flags, then those that only `versus` flags."""
    everyone = block.everyone(model_table(model))
    one, other = block.flagged(model_table(model)), block.flagged(model_table(versus))
    both = block.flagged(pair_table(model, versus))
    a, b = block.pseudo_values(one), block.pseudo_values(other)
    # The shared part cancels from the difference, so where its risk is unknown any value serves.
    shared = np.nan_to_num(block.pseudo_values(both))
    parts: Parts = [
        (both, (a - shared, shared - a, b - shared, shared - b)),
        (one - both, (a, 1 - a, 0, 0)),
        (other - both, (0, 0, b, 1 - b)),
        (everyone - one - (other - both), (0, 0, 0, 0)),
    ]
    return proportions(
        block, everyone, parts, _OF_EVENTS, _censoring_weight(block, everyone, one, other)
    )


def _censoring_weight(block: Block, *sets: RowSums) -> Floats:
    if not block.context.study.time:
        return np.ones(1)
    return np.asarray(np.max(np.broadcast_arrays(*map(block.censoring_weight, sets)), axis=0))
