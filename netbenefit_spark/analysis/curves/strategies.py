"""The cells of a strategy, in one block."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from netbenefit_spark.analysis.estimation.blocks import Block, RowSums
from netbenefit_spark.analysis.estimation.limits.intervals import Coefficients, Estimate, Intervals
from netbenefit_spark.analysis.estimation.proportions import Parts, Proportions, proportions
from netbenefit_spark.analysis.estimation.reasons import MOVED
from netbenefit_spark.analysis.estimation.shares import share_of
from netbenefit_spark.analysis.estimation.survival import censoring_weight
from netbenefit_spark.arrays import Bools, Floats, ratio

TP, FP, FN, TN = range(4)
OF_EVENTS = (True, False, True, False)
# Each is its first cell, as a share of both.
SHARES = {"sensitivity": (TP, FN), "specificity": (TN, FP), "ppv": (TP, FP), "npv": (TN, FN)}
_NOTABLE = 0.1


def contrasts(
    odds: Floats, treat_all_share: float, acted: float = 1
) -> tuple[Coefficients, Coefficients]:
    """Return each cell's part in a strategy's lead over treat-none, and over treat-all.

    Treat-all reaches `treat_all_share` of the rows, and the strategy `acted` of those it flags.
    """
    beyond = acted - treat_all_share
    flagged: Coefficients = {TP: beyond, FP: -odds * beyond} if beyond else {}
    return {TP: acted, FP: -odds * acted}, {
        **flagged,
        FN: -treat_all_share,
        TN: odds * treat_all_share,
    }


@dataclass(frozen=True)
class Strategy:
    """Whom to treat: those that a model flags, everyone or no one."""

    block: Block
    everyone: RowSums
    flagged: RowSums
    wanted: RowSums  # the rows that it would flag with no limit on capacity
    proportions: Proportions
    is_model: bool = False
    harm: float = 0
    optimism: Floats | float = 0  # of a cut-off that was fitted to these rows
    cutoff: Floats | float = np.nan
    acted: float = 1  # the random share of the flagged rows that are treated
    only_events: Bools | bool = False  # where the labels seem to list only events
    outage_as_no_alert: Bools | bool = False
    mistakes: Mapping[str, Bools] = field(default_factory=dict)  # where each is likely, by reason
    # The same model under other readings of the data, which no setting has ruled out.
    readings: Mapping[str, "Strategy"] = field(default_factory=dict)  # by the reason for doubt
    left_well: "Strategy | None" = None  # rows that were censored early had no event

    @property
    def treat_all_share(self) -> float:
        return self.block.context.capacity.treat_all_share

    @property
    def mistaken(self) -> Bools:
        return np.asarray(reduce(np.logical_or, self.mistakes.values(), np.array(False)))

    @property
    def cells(self) -> Floats:
        """TP, FP, FN and TN, in which flagged rows that are not treated are negatives."""
        totals = self.proportions.totals
        if self.acted == 1:
            return totals
        return np.concatenate(
            [self.acted * totals[:FN], totals[FN:] + (1 - self.acted) * totals[:FN]]
        )

    def net_benefit(self, intervals: Intervals) -> Estimate:
        return intervals.of(self._contrasts[0], self.harm).corrected(self.optimism)

    def over_treat_all(self, intervals: Intervals) -> Estimate:
        return intervals.of(self._contrasts[1], self.harm).corrected(self.optimism)

    def standardized(self, intervals: Intervals) -> Estimate:
        apparent = intervals.ratio(self._contrasts[0], self.harm, {TP: 1, FN: 1})
        if not np.any(self.optimism):
            return apparent
        honest = intervals.ratio(self._contrasts[0], self.harm + self.optimism, {TP: 1, FN: 1})
        return replace(honest, high=apparent.high)

    def share(self, name: str) -> Proportions:
        """Return one of the SHARES. A random part of the rows has the event rate of them all."""
        is_random = self.acted < 1 and name == "npv"
        return share_of(self.proportions, *((FP, TP) if is_random else SHARES[name]))

    @property
    def shares_its_catches(self) -> Bools:
        """Where crediting each catch to its alert's stratum changes the catches notably."""
        if MOVED not in self.readings:
            return np.array(False)
        own, other = self.cells[TP], self.readings[MOVED].cells[TP]
        return np.asarray(np.abs(own - other) > 1 + _NOTABLE * np.maximum(own, other))

    def events(self) -> Floats:
        pseudo_values = self.block.pseudo_values(self.everyone)
        return np.asarray((pseudo_values * self.everyone.weight).sum(axis=-1).clip(0))

    @property
    def sample(self) -> Floats:
        """The unweighted size of the sample, by (stratum, 1, status)."""
        return self.block.by_status(self.everyone.rows)

    def treat_all(self) -> Floats:
        """Return the net benefit of treat-all on the same patients."""
        events, n = self.events(), self.proportions.n
        return self.treat_all_share * ratio(events - self.block.odds * (n - events), n)

    def perfect_gain(self) -> Floats:
        """Return the gain of a perfect model. With no event seen, it is small and not 0."""
        rows = self.sample.sum(axis=-1)
        prevalence = (ratio(self.events(), self.proportions.n) * rows + 1) / (rows + 2)
        perfect = np.minimum(prevalence, self.block.odds * (1 - prevalence))
        return np.asarray(np.minimum(perfect, self.treat_all_share))

    def own_columns(self) -> dict[str, Any]:
        """Return the columns of the curves that are particular to this kind of strategy."""
        return {}

    @property
    def _contrasts(self) -> tuple[Coefficients, Coefficients]:
        return contrasts(self.block.odds, self.treat_all_share, self.acted)


def default_strategy(block: Block, table: str, treat: bool) -> Strategy:
    """Treat all or none of the rows in `table`."""
    block = block.in_bands(table)
    everyone = block.everyone(table)
    flagged = everyone if treat else everyone - everyone
    cells = confusion(block, everyone, flagged).of_a_default(treat)
    acted = block.context.capacity.treat_all_share
    return Strategy(block, everyone, flagged, flagged, cells, acted=acted if treat else 1)


def confusion(block: Block, everyone: RowSums, flagged: RowSums) -> Proportions:
    hit, case = block.pseudo_values(flagged), block.pseudo_values(everyone)
    if block.banded.any():
        # A threshold can cut off a part of a band in which nobody was followed to the horizon.
        borrows = block.banded & (block.at_risk(flagged) > 0)
        hit = np.where(np.isnan(hit) & borrows[..., None], case, hit)
    unflagged = everyone - flagged
    parts: Parts = [
        (flagged, (hit, 1 - hit, case - hit, hit - case)),
        (unflagged, (0, 0, case, 1 - case)),
    ]
    weights = censoring_weights(block, [everyone, flagged], [flagged, unflagged])
    return proportions(block, everyone, parts, OF_EVENTS, weights.repeat(2, axis=0))


def censoring_weights(block: Block, estimated: list[RowSums], sides: list[RowSums]) -> Floats:
    """Return, for each of the `sides`, how many rows an uncensored row of it stands for.

    In each band that is the most among the sets whose risk is `estimated`.
    """
    if not block.context.study.time:
        return np.ones((len(sides), 1, 1))
    by_set = (censoring_weight(block.by_state(row_sums.weight)) for row_sums in estimated)
    by_band = np.max(np.broadcast_arrays(*by_set), axis=0)
    means = []
    for side in sides:
        sizes = block.by_state(side.weight).sum(axis=(-2, -1))
        mean = ratio((by_band * sizes).sum(axis=-1), sizes.sum(axis=-1))
        means.append(np.where(np.isnan(mean), by_band.max(axis=-1), mean))
    return np.stack(means)
