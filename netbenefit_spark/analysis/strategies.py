"""The cells of a strategy, and of a pair of models, in one block."""

from dataclasses import dataclass, replace

import numpy as np

from netbenefit_spark.analysis.blocks import Block, RowSums
from netbenefit_spark.analysis.intervals import Estimate, Intervals
from netbenefit_spark.analysis.proportions import Parts, Proportions, proportions
from netbenefit_spark.analysis.survival import censoring_weight
from netbenefit_spark.analysis.unscored import judged_table, no_alert_table
from netbenefit_spark.arrays import Bools, Floats, ratio
from netbenefit_spark.counting.tally import in_use_table, model_table, only_table, pair_table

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
    only_events: Bools | bool = False  # where the labels seem to list only events
    outage_as_no_alert: Bools | bool = False
    # The same model under other readings of the data, which no setting has ruled out.
    no_alert: "Strategy | None" = None  # unscored rows were not flagged
    left_well: "Strategy | None" = None  # rows that were censored early had no event

    def net_benefit(self, intervals: Intervals) -> Estimate:
        return intervals.of({TP: 1, FP: -self.block.odds}, self.harm)

    def over_treat_all(self, intervals: Intervals) -> Estimate:
        return intervals.of({FN: -1, TN: self.block.odds}, self.harm)

    def standardized(self, intervals: Intervals) -> Estimate:
        return intervals.ratio({TP: 1, FP: -self.block.odds}, self.harm, {TP: 1, FN: 1})

    def events(self) -> Floats:
        pseudo_values = self.block.pseudo_values(self.everyone)
        return np.asarray((pseudo_values * self.everyone.weight).sum(axis=-1).clip(0))


def model_strategy(block: Block, model: int) -> Strategy:
    options = block.context.options
    harm = options.harm_of(block.context.study.model_names[model])

    def strategy(table: str) -> Strategy:
        own = block.within_bands(table)
        everyone, flagged = own.everyone(table), own.flagged(table)
        return Strategy(own, everyone, flagged, _confusion(own, everyone, flagged), True, harm)

    table = judged_table(options, model)
    only_events = block.context.only_events(block.tally, model)[:, None]
    outage = block.context.outage_as_no_alert(block.tally, model)[:, None]
    judged = replace(strategy(table), only_events=only_events, outage_as_no_alert=outage)
    if not options.missing_score and len(block.tally.tables[in_use_table(model)]):
        judged = replace(judged, no_alert=strategy(no_alert_table(model)))
    if (block.trend(table) < 0).any():
        judged = replace(judged, left_well=_left_well(block, table, harm))
    return judged


def _left_well(block: Block, table: str, harm: float) -> Strategy:
    """Take censored rows for non-events. It is null in strata where low scores leave no sooner."""
    everyone, flagged = block.everyone(table), block.flagged(table)
    case = np.arange(everyone.rows.shape[-1]) % block.context.study.statuses == 1
    case = np.where(block.trend(table)[..., None] < 0, case, np.nan)
    parts: Parts = [(flagged, (case, 1 - case, 0, 0)), (everyone - flagged, (0, 0, case, 1 - case))]
    cells = proportions(block, everyone, parts, _OF_EVENTS, np.ones(1))
    return Strategy(block, everyone, flagged, cells, True, harm)


def default_strategy(block: Block, table: str, treat: bool) -> Strategy:
    """Treat all or none of the rows in `table`."""
    block = block.within_bands(table)
    everyone = block.everyone(table)
    flagged = everyone if treat else everyone - everyone
    cells = _confusion(block, everyone, flagged)
    # The other two cells are empty by rule, not by chance, so they get no width.
    possible = np.array([treat, treat, not treat, not treat])[:, None, None]
    return Strategy(block, everyone, flagged, replace(cells, unit=cells.unit * possible))


def _confusion(block: Block, everyone: RowSums, flagged: RowSums) -> Proportions:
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
    weights = _censoring_weights(block, [everyone, flagged], [flagged, unflagged])
    return proportions(block, everyone, parts, _OF_EVENTS, weights.repeat(2, axis=0))


def disagreements(block: Block, model: int, versus: int) -> tuple[Proportions, RowSums]:
    """Events and non-events that only `model` flags, then those that only `versus` flags.

    Return them with the rows that the two are compared on.
    """
    everyone, one = _also_scored_by(block, model, versus)
    _, other = _also_scored_by(block, versus, model)
    both = block.flagged(pair_table(model, versus))
    only_one, only_other = one - both, other - both
    a, b = block.pseudo_values(one), block.pseudo_values(other)
    # The shared part cancels from the difference, so where its risk is unknown any value serves.
    shared = np.nan_to_num(block.pseudo_values(both))
    a_shared, b_shared = a - shared, b - shared
    tables = (judged_table(block.context.options, m) for m in (model, versus))
    if (dependent := np.logical_or(*map(block.uses_bands, tables))[..., None]).any():
        # Follow-up depends on risk, so the rows that only one model flags speak for themselves.
        a, b = (
            np.where(dependent & ~np.isnan(own := block.pseudo_values(only)), own, whole)
            for only, whole in ((only_one, a), (only_other, b))
        )
        a_shared, b_shared = np.where(dependent, 0, a_shared), np.where(dependent, 0, b_shared)
    parts: Parts = [
        (both, (a_shared, -a_shared, b_shared, -b_shared)),
        (only_one, (a, 1 - a, 0, 0)),
        (only_other, (0, 0, b, 1 - b)),
        (everyone - one - only_other, (0, 0, 0, 0)),
    ]
    (weight,) = _censoring_weights(block, [everyone, one, other], [everyone])
    return proportions(block, everyone, parts, _OF_EVENTS, weight), everyone


def _also_scored_by(block: Block, model: int, versus: int) -> tuple[RowSums, RowSums]:
    """Return the rows that both models are judged on, and those of them that `model` flags."""
    # In long format the rows of only one model include those that the other was never given.
    no_alert = (
        block.context.options.missing_score == "no-alert" and not block.context.study.model_column
    )
    table, only = (no_alert_table if no_alert else model_table)(model), only_table(model, versus)
    everyone, flagged = block.everyone(table), block.flagged(table)
    if no_alert or not len(block.tally.tables[only]):
        return everyone, flagged
    return everyone - block.everyone(only), flagged - block.flagged(only)


def _censoring_weights(block: Block, estimated: list[RowSums], sides: list[RowSums]) -> Floats:
    """Return, for each of the `sides`, how many rows an uncensored row of it stands for.

    In each band that is the most among the sets whose risk is `estimated`.
    """
    if not block.context.study.time:
        return np.ones((len(sides), 1, 1))
    each = (censoring_weight(block.by_state(row_sums.weight)) for row_sums in estimated)
    by_band = np.max(np.broadcast_arrays(*each), axis=0)
    means = []
    for side in sides:
        sizes = block.by_state(side.weight).sum(axis=(-2, -1))
        mean = ratio((by_band * sizes).sum(axis=-1), sizes.sum(axis=-1))
        means.append(np.where(np.isnan(mean), by_band.max(axis=-1), mean))
    return np.stack(means)
