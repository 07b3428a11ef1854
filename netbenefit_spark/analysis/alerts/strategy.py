"""A strategy of alerts, in one block.

Treat-all reviews everyone once in each silence. A model's four cells split those reviews: TP and
FP are its own alerts, and FN and TN are the true and the needless alerts that it has fewer than
treat-all. So its leads over both defaults have the same formulas as they have for rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from netbenefit_spark.analysis.alerts.lead_times import lead_time_columns
from netbenefit_spark.analysis.alerts.rates import by_group, rates
from netbenefit_spark.analysis.curves.strategies import FN, SHARES, TN, TP, Strategy
from netbenefit_spark.analysis.estimation.blocks import Block, RowSums
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate, Intervals
from netbenefit_spark.analysis.estimation.proportions import Proportions
from netbenefit_spark.analysis.estimation.shares import as_share, share_of
from netbenefit_spark.analysis.estimation.unscored import no_alert_table
from netbenefit_spark.arrays import Floats, Ints, ratio
from netbenefit_spark.counts.tables import (
    RISING,
    exposure_table,
    model_table,
    unscored_alerts_table,
    unscored_exposure_table,
    unscored_table,
)


@dataclass(frozen=True, kw_only=True)
class AlertStrategy(Strategy):
    """`everyone` has the alerts of treat-all, and `flagged` those of this strategy."""

    exposure: RowSums  # status 0 has the patient-days, and status 1 the events
    model: int
    first: Ints  # the first bucket that alerts, by threshold and perhaps by stratum

    @property
    def cells(self) -> Floats:
        tp, fp, *_ = self.proportions.totals
        return np.stack([tp, fp, self.events() - tp, np.nan * tp])

    @property
    def sample(self) -> Floats:
        days, events = np.moveaxis(self.exposure.rows, -1, 0)
        return np.stack([days - events, events], axis=-1)

    def events(self) -> Floats:
        return self.exposure.rows[..., 1]

    def treat_all(self) -> Floats:
        reviews = self.everyone.rows
        return ratio(reviews[..., 1] - self.block.odds * reviews[..., 0], self.proportions.n)

    def perfect_gain(self) -> Floats:
        perfect = (self.events() + 1) / (self.proportions.n + 2)
        return np.asarray(perfect - np.nan_to_num(self.treat_all()).clip(0))

    def standardized(self, intervals: Intervals) -> Estimate:
        return super().standardized(
            Intervals(self._of_all_events, self.block.context.options.level)
        )

    def share(self, name: str) -> Proportions:
        if TN in SHARES[name]:  # there are no true negatives
            unknown = np.nan * self.proportions.totals[TP]
            return as_share(self.proportions, unknown, unknown, unknown, unknown)
        return share_of(self._of_all_events, *SHARES[name])

    @cached_property
    def _of_all_events(self) -> Proportions:
        """TP, FP, and an FN that also has the events that treat-all misses."""
        tp, fp = (by_group(self.flagged, status) for status in (1, 0))
        days, events = (by_group(self.exposure, status) for status in (0, 1))
        cells = rates([tp, fp, events - tp], [events, by_group(self.everyone, 0), events], days)
        # Treat-all misses events by chance, and only treat-none's cells are empty by rule.
        step = cells.step.copy()
        step[:FN] *= self.proportions.step[:FN] > 0
        return replace(cells, step=step)

    def credited_to_the_alerts(self) -> "AlertStrategy":
        """Return the strategy with each catch in the stratum of its alert, and not of its event."""
        block, table = self.block, RISING.moved(self.model)
        flagged = self.flagged.each(np.add, block.from_bucket(table, self.first))
        reviews = self.everyone.each(np.add, block.everyone(table))
        cells = _of(block, self.model, flagged, self.first, reviews, self.exposure).proportions
        return replace(self, everyone=reviews, flagged=flagged, wanted=flagged, proportions=cells)

    def own_columns(self) -> dict[str, Any]:
        tp, fp, _, tn = self.cells
        return {
            "fp": fp.astype(np.int64),  # negative in a stratum whose events others' alerts caught
            "tn": tn,
            "alerts": (tp + fp).astype(np.int64),
            **lead_time_columns(self.block.tally.tables[RISING.leads(self.model)], self.first),
        }


def alert_strategy(
    block: Block, model: int, with_unscored: bool, first: Ints | None = None
) -> AlertStrategy:
    """Alert at each threshold, or else from each stratum's `first` bucket."""
    table = RISING.alerts(model)
    if first is None:
        first = block.tally.binnings[table].first_bucket_at(block.thresholds)
    flagged = block.from_bucket(table, first)
    return _of(block, model, flagged, first, *reviews_and_exposure(block, model, with_unscored))


def default_alerts(block: Block, model: int, with_unscored: bool, treat: bool) -> AlertStrategy:
    """Review everyone that a model could have alerted for, or no one."""
    reviews, exposure = reviews_and_exposure(block, model, with_unscored)
    first = np.array([0 if treat else np.iinfo(np.int64).max])
    strategy = _of(block, model, reviews if treat else reviews - reviews, first, reviews, exposure)
    return replace(strategy, proportions=strategy.proportions.of_a_default(treat))


def reviews_and_exposure(block: Block, model: int, with_unscored: bool) -> tuple[RowSums, RowSums]:
    """Return the alerts of treat-all, and the patient-days and events."""
    reviews, exposure = block.everyone(RISING.alerts(model)), block.everyone(exposure_table(model))
    if not with_unscored:
        return reviews, exposure
    # By default, only the unscored rows where the model is in use count as no alert.
    scored, taken, unscored = (
        block.tally.rows(t(model)) for t in (model_table, no_alert_table, unscored_table)
    )
    share = np.nan_to_num(ratio(taken - scored, unscored), nan=1)

    def added(own: Floats, more: Floats) -> Floats:
        return np.asarray(own + more * np.expand_dims(share, tuple(range(1, more.ndim))))

    return (
        reviews.each(added, block.everyone(unscored_alerts_table(model))),
        exposure.each(added, block.everyone(unscored_exposure_table(model))),
    )


def _of(
    block: Block, model: int, flagged: RowSums, first: Ints, reviews: RowSums, exposure: RowSums
) -> AlertStrategy:
    tp, fp, all_tp, all_fp = (
        by_group(sums, status) for sums in (flagged, reviews) for status in (1, 0)
    )
    days, events = by_group(exposure, 0), by_group(exposure, 1)
    cells = rates([tp, fp, all_tp - tp, all_fp - fp], [events, all_fp] * 2, days)
    return AlertStrategy(
        block, reviews, flagged, flagged, cells, exposure=exposure, model=model, first=first
    )
