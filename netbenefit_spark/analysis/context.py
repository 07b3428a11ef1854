"""What a stratum's figures depend on, besides its own counts."""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.follow_up import Bands, bands_of, censoring_trend
from netbenefit_spark.analysis.outages.effects import outages_in_the_figures, strata_touched
from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.events_only import lists_only_events
from netbenefit_spark.counting.tally import (
    POPULATION,
    WEIGHT,
    WEIGHT_SQUARED,
    Tally,
    in_use_table,
    model_table,
    unscored_table,
)
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Grouping, Study

_NOTABLE_SHARE = 0.05
_NOTABLE_UNSCORED = 0.01


@dataclass(frozen=True)
class Reweighting:
    """Case-control data: each status's factor, and its reweighted sums over all strata."""

    factor: Floats
    weight: Floats
    squared: Floats


@dataclass(frozen=True)
class Context:
    study: Study
    options: Options
    thresholds: Floats
    overall: Tally
    ranks: Tally
    reweighting: Reweighting | None
    trends: tuple[float, ...]  # by model: `censoring_trend` over all rows
    unscored_events: tuple[int, ...]  # by model: those where it is in use
    # By model: the groupings in which strata whose labels are only events hold 5% of all events.
    only_events_in: tuple[list[Grouping], ...]
    outages: list[Outage]  # that cost some of the rows their label or their score

    @classmethod
    def of(cls, counts: Counts, tallies: list[Tally], options: Options) -> "Context":
        """`tallies` has one for each grouping, starting with that of all rows."""
        study, models, overall = counts.study, range(len(counts.study.models)), tallies[0]
        trends = tuple(
            censoring_trend(overall, model_table(m), bool(study.time_step))[0] if study.time else 0
            for m in models
        )
        unscored_events = tuple(
            min(int(tally.event_rows(in_use_table(m)).sum()) for tally in counts.tallies)
            for m in models
        )
        thresholds, ranks = np.array(options.thresholds_for(study)), counts.ranks.grouped(())
        reweighting = _reweighting(study, overall, options.prevalence)
        only_events_in = tuple(_only_events_in(tallies, model) for model in models)
        outages = outages_in_the_figures(counts)
        by_model = trends, unscored_events, only_events_in
        return cls(study, options, thresholds, overall, ranks, reweighting, *by_model, outages)

    def only_events(self, tally: Tally, model: int) -> Bools:
        """Return the strata whose labels seem to be only events, or that may hold such strata."""
        holds = any(not set(by) <= set(tally.columns) for by in self.only_events_in[model])
        return lists_only_events(tally, model) | holds

    def outage_as_no_alert(self, tally: Tally, model: int) -> Bools:
        """Return the strata in which an outage of a model's scores counts against the model."""
        name, taken = self.study.model_names[model], self.options.missing_score == "no-alert"
        outages = [outage for outage in self.outages if taken and outage.model == name]
        notable = tally.rows(unscored_table(model)) > _NOTABLE_UNSCORED * tally.rows()
        return np.asarray(strata_touched(tally, outages) & notable)

    def bands(self, tally: Tally, table: str, model: int) -> Bands | None:
        """Return the bands of risk for one of a model's tables, if any stratum needs them.

        A small stratum cannot show the trend that all rows show, yet has the same bias.
        """
        asked, trend = self.options.risk_bands, np.zeros(len(tally.keys))
        if self.study.time and asked is None:
            trend = censoring_trend(tally, table, bool(self.study.time_step))
            trend = np.where(trend == 0, self.trends[model], trend)
        used = (trend != 0) | bool(asked)
        return bands_of(tally, table, used, trend) if used.any() else None

    @property
    def factor(self) -> Floats:
        return self.reweighting.factor if self.reweighting else np.ones(self.study.statuses)


def _only_events_in(tallies: list[Tally], model: int) -> list[Grouping]:
    notable = max(_NOTABLE_SHARE * tallies[0].event_rows(POPULATION)[0], 1)
    found = [
        tally.columns
        for tally in tallies[1:]
        if tally.event_rows(POPULATION)[lists_only_events(tally, model)].sum() >= notable
    ]
    # A hospital's wards show the same fault again, and must not put other hospitals in doubt.
    return [by for by in found if not any(set(other) < set(by) for other in found)]


def _reweighting(study: Study, overall: Tally, prevalence: float | None) -> Reweighting | None:
    """Return the weights that bring all rows to `prevalence` and keep their total, or None."""
    cells = overall.rows_of_model(0)  # each patient once, which the population may not have
    if not len(overall.tables[POPULATION]):  # an outage has left no row
        return None
    status = cells.along("statuses")
    weight, squared = (
        np.bincount(status, cells.sums.get(name, cells.sums.get(ROWS)), 2)
        for name in (WEIGHT, WEIGHT_SQUARED)
    )
    if study.weight and not overall.tables[POPULATION].sums[WEIGHT].any():
        raise InputError("no usable row: every weight is 0.")
    if prevalence is None:
        return None
    others = map(overall.rows_of_model, range(1, len(study.models)) if study.model_column else ())
    if not all(cells.collapsed("groups").matches(one.collapsed("groups")) for one in others):
        raise UsageError(
            "--prevalence weights one sample of cases and controls, and these models have "
            "different rows. Count one model at a time, with --where."
        )
    if not weight.all():
        raise InputError(
            "--prevalence needs both cases and controls, and these rows are all of one kind."
        )
    factor = np.array([1 - prevalence, prevalence]) * weight.sum() / weight
    return Reweighting(factor, factor * weight, factor**2 * squared)
