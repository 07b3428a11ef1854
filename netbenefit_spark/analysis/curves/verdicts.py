"""A strategy's gain over the better default, and the verdict that its interval gives."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.curves.strategies import FN, FP, TN, TP, Strategy
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate, Intervals
from netbenefit_spark.analysis.grid import first_of
from netbenefit_spark.arrays import Array, Bools

CLEARLY_APART = 4  # standard errors between treat-all and treat-none


class Judgement(NamedTuple):
    intervals: Intervals
    net_benefit: Estimate
    over_treat_all: Estimate
    gain: Estimate
    verdict: Array
    doubts: dict[str, Bools]  # by reason: where another reading of the data leaves it uncertain

    @property
    def unsettled(self) -> Bools:
        return np.asarray(reduce(np.logical_or, self.doubts.values(), np.array(False)))

    @property
    def settled(self) -> Bools:
        """Where the gain has an interval, and no other reading of the data is in the way."""
        return ~np.isnan(self.gain.low) & ~self.unsettled

    @property
    def contrasts(self) -> tuple[Estimate, Estimate]:
        """The leads over treat-none and over treat-all."""
        return self.net_benefit, self.over_treat_all


def judge(strategy: Strategy) -> Judgement:
    intervals = Intervals(strategy.proportions, strategy.block.context.options.level)
    contrasts = strategy.net_benefit(intervals), strategy.over_treat_all(intervals)
    gain = _gain(strategy, intervals, *contrasts)
    if not strategy.is_model:
        return Judgement(intervals, *contrasts, gain, np.array(None), {})
    useful, harmful, known = gain.low > 0, gain.high < 0, ~np.isnan(gain.low)
    verdict = first_of({"useful": useful, "harmful": harmful, "uncertain": known})
    doubts = {
        reasons.ONLY_EVENTS: known & strategy.only_events,
        **{reason: known & where for reason, where in strategy.mistakes.items()},
        reasons.OUTAGE_AS_NO_ALERT: known & strategy.outage_as_no_alert,
    }
    for reason, reading in strategy.readings.items():
        doubts[reason] = known & (verdict != judge(reading).verdict)
    if strategy.left_well:
        other = judge(strategy.left_well).gain
        doubts[reasons.LEFT_EARLY] = (useful & (other.high < 0)) | (harmful & (other.value > 0))
    for where in doubts.values():
        verdict[where] = "uncertain"
    return Judgement(intervals, *contrasts, gain, verdict, doubts)


def why_unsettled(strategy: Strategy, judged: Judgement) -> dict[str, Bools]:
    """Return, by reason, where the estimate or its interval is unknown, or the verdict in doubt."""
    known = strategy.block, strategy.proportions
    return reasons.unknown_estimate(*known) | reasons.unknown_interval(*known) | judged.doubts


def _gain(
    strategy: Strategy, intervals: Intervals, over_none: Estimate, over_all: Estimate
) -> Estimate:
    """Return the smaller of the two contrasts.

    Where the defaults nearly tie, either contrast may fall short by chance. So their upper limits
    move out, as far as Bonferroni's for two at a tie.
    """
    stretch: Array | float = 0
    if strategy.is_model:
        w, tail = strategy.block.odds, (1 - strategy.block.context.options.level) / 2
        treat_all = intervals.standard_score({TP: 1, FP: -w, FN: 1, TN: -w})
        nearness = np.nan_to_num(1 - (treat_all / CLEARLY_APART) ** 2).clip(0)
        stretch = nearness * (special.ndtri(tail / 2) / special.ndtri(tail) - 1)
    high = np.minimum(*(c.high + stretch * (c.high - c.value) for c in (over_none, over_all)))
    value = np.minimum(over_none.value, over_all.value)
    se = np.where(
        np.isnan(value),
        np.nan,
        np.where(over_none.value <= over_all.value, over_none.se, over_all.se),
    )
    return Estimate(value, se, np.minimum(over_none.low, over_all.low), np.minimum(high, 1))
