"""The cells of a strategy, and of a pair of models, in one block."""

from dataclasses import dataclass, replace

import numpy as np

from netbenefit_spark.analysis.blocks import Block, Mass
from netbenefit_spark.analysis.intervals import Estimate, Intervals, smaller
from netbenefit_spark.analysis.shares import Parts, Shares, shares
from netbenefit_spark.arrays import Floats
from netbenefit_spark.counting.tally import model_table, pair_table

TP, FP, FN, TN = range(4)
_OF_EVENTS = (True, False, True, False)


@dataclass(frozen=True)
class Strategy:
    """Whom to treat: those that a model flags, everyone or no one."""

    block: Block
    everyone: Mass
    flagged: Mass
    shares: Shares
    harm: float = 0

    def net_benefit(self, intervals: Intervals) -> Estimate:
        return intervals.of({TP: 1, FP: -self.block.odds}, self.harm)

    def over_treat_all(self, intervals: Intervals) -> Estimate:
        return intervals.of({FN: -1, TN: self.block.odds}, self.harm)

    def gain(self, intervals: Intervals) -> Estimate:
        return smaller(self.net_benefit(intervals), self.over_treat_all(intervals))

    def standardized(self, intervals: Intervals) -> Estimate:
        return intervals.ratio({TP: 1, FP: -self.block.odds}, self.harm, {TP: 1, FN: 1})


def model_strategy(block: Block, model: int) -> Strategy:
    table, setting = model_table(model), block.setting
    everyone, flagged = block.everyone(table), block.flagged(table)
    harm = setting.options.harm.get(setting.study.model_names[model], 0)
    return Strategy(block, everyone, flagged, _confusion(block, everyone, flagged), harm)


def default_strategy(block: Block, treat: bool, model: int = 0) -> Strategy:
    everyone = block.everyone(model_table(model))
    flagged = everyone if treat else everyone - everyone
    cells = _confusion(block, everyone, flagged)
    # The other two cells are empty by rule, not by chance, so they get no width.
    possible = np.array([treat, treat, not treat, not treat])[:, None, None]
    return Strategy(block, everyone, flagged, replace(cells, unit=cells.unit * possible))


def _confusion(block: Block, everyone: Mass, flagged: Mass) -> Shares:
    hit, case = block.event_worth(flagged), block.event_worth(everyone)
    parts: Parts = [
        (flagged, (hit, 1 - hit, case - hit, hit - case)),
        (everyone - flagged, (0, 0, case, 1 - case)),
    ]
    return shares(block, everyone, parts, _OF_EVENTS, _thinning(block, everyone, flagged))


def disagreements(block: Block, model: int, versus: int) -> Shares:
    """Events and non-events that only `model` flags, then those that only `versus` flags."""
    everyone = block.everyone(model_table(model))
    one, other = block.flagged(model_table(model)), block.flagged(model_table(versus))
    both = block.flagged(pair_table(model, versus))
    a, b = block.event_worth(one), block.event_worth(other)
    # The shared part cancels from the difference, so where its risk is unknown any value serves.
    shared = np.nan_to_num(block.event_worth(both))
    parts: Parts = [
        (both, (a - shared, shared - a, b - shared, shared - b)),
        (one - both, (a, 1 - a, 0, 0)),
        (other - both, (0, 0, b, 1 - b)),
        (everyone - one - (other - both), (0, 0, 0, 0)),
    ]
    return shares(block, everyone, parts, _OF_EVENTS, _thinning(block, everyone, one, other))


def _thinning(block: Block, *sets: Mass) -> Floats:
    if not block.setting.study.time:
        return np.ones(1)
    return np.asarray(np.max(np.broadcast_arrays(*map(block.rows_stood_for, sets)), axis=0))
