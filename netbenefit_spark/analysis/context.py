"""What a stratum's figures depend on, besides its own counts."""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.alerts.yields import yields
from netbenefit_spark.analysis.capacity import Capacity
from netbenefit_spark.analysis.cautions.mistaken import Mistake, withheld
from netbenefit_spark.analysis.cautions.outage_effects import outages_in_the_figures, strata_touched
from netbenefit_spark.analysis.estimation.binary import Binary
from netbenefit_spark.analysis.estimation.follow_up import Bands, bands_if_needed, censoring_trend
from netbenefit_spark.analysis.estimation.reweighting import Reweighting, reweighting_of
from netbenefit_spark.analysis.scales.scale import Scale
from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.refusals.events_only import lists_only_events
from netbenefit_spark.counts.tables import (
    POPULATION,
    RISING,
    in_use_table,
    model_table,
    unscored_table,
)
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Grouping, Study

_NOTABLE_SHARE = 0.05
_NOTABLE_UNSCORED = 0.01


@dataclass(frozen=True)
class Context:
    study: Study
    options: Options
    thresholds: Floats
    tallies: list[Tally]  # for each grouping, starting with that of all rows
    ranks: Tally
    reweighting: Reweighting | None
    trends: tuple[float, ...]  # by model: `censoring_trend` over all rows
    unscored_events: tuple[int, ...]  # by model: those where it is in use
    # By model: the groupings in which strata whose labels are only events hold 5% of all events.
    only_events_in: tuple[list[Grouping], ...]
    outages: list[Outage]  # that cost some of the rows their label or their score
    scales: list[Scale]  # by model
    mistakes: tuple[Mistake, ...] = ()
    new_alert_rates: tuple[Mistake, ...] = ()  # where no other cut-off is advised

    @classmethod
    def of(
        cls, counts: Counts, tallies: list[Tally], options: Options, scales: list[Scale]
    ) -> "Context":
        study, models, overall = counts.study, range(len(counts.study.scores)), tallies[0]
        trends = tuple(
            censoring_trend(overall, model_table(m), bool(study.time_step))[0] if study.time else 0
            for m in models
        )
        unscored_events = tuple(
            min(int(tally.event_rows(in_use_table(m)).sum()) for tally in counts.tallies)
            for m in models
        )
        return cls(
            study,
            options,
            np.array(options.thresholds_for(study)),
            tallies,
            counts.ranks.grouped(()),
            reweighting_of(study, overall, options.prevalence),
            trends,
            unscored_events,
            tuple(_only_events_in(tallies, model) for model in models),
            outages_in_the_figures(counts),
            scales,
        )

    @property
    def overall(self) -> Tally:
        return self.tallies[0]

    @property
    def asked(self) -> list[Tally]:
        """The tallies of the groupings that were asked for with --by."""
        return [tally for tally in self.tallies if tally.columns in self.study.asked_groupings]

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.options.capacity)

    @property
    def all_risks(self) -> bool:
        return all(scale.is_risk for scale in self.scales)

    def only_events(self, tally: Tally, model: int) -> Bools:
        """Return the strata whose labels seem to be only events, or that may hold such strata."""
        holds = any(not set(by) <= set(tally.columns) for by in self.only_events_in[model])
        return lists_only_events(tally, model) | holds

    def mistaken(self, tally: Tally, model: int, thresholds: Floats) -> dict[str, Bools]:
        """Return, by reason, where a likely mistake leaves a model without verdict or advice."""
        return withheld([m for m in self.mistakes if m.model == model], tally, thresholds)

    def has_a_new_alert_rate(self, tally: Tally, model: int) -> Bools:
        """Return the strata whose scores changed suddenly, so that a new cut-off may not last."""
        changed = np.zeros(len(tally.keys), bool)
        for change in (change for change in self.new_alert_rates if change.model == model):
            changed |= change.holds_in(tally) | change.sways(tally)
        return changed

    def outage_as_no_alert(self, tally: Tally, model: int) -> Bools:
        """Return the strata in which an outage of a model's scores counts against the model."""
        name, taken = self.study.model_names[model], self.options.missing_score == "no-alert"
        outages = [outage for outage in self.outages if taken and outage.model == name]
        notable = tally.rows(unscored_table(model)) > _NOTABLE_UNSCORED * tally.rows()
        return np.asarray(strata_touched(tally, outages) & notable)

    def bands(self, tally: Tally, table: str, model: int) -> Bands | None:
        """Return the bands of risk for one of a model's tables, if any stratum needs them."""
        return bands_if_needed(
            tally, table, self.study, self.options.risk_bands, self.trends[model]
        )

    def binary(self, tally: Tally, model: int) -> Binary:
        """Return the rows that a model scored, as weighted events and non-events."""
        table = model_table(model)
        bands = self.bands(tally, table, model)
        return Binary.of(tally.tables[table], self.study, self.reweighting, bands)

    def yields(self, tally: Tally, model: int) -> Binary:
        """Return what a cut-off is chosen on: the rows or, with --silence, the alerts."""
        if self.study.silenced:
            return yields(tally.tables[RISING.alerts(model)])
        return self.binary(tally, model)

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


def check_options(options: Options, counts: Counts) -> None:
    faults, binnings = list(options.conflicts(counts.study)), counts.tallies[0].binnings
    wanted = set(options.thresholds_for(counts.study))
    # Only a risk is counted at fixed thresholds.
    counted = [{*binnings[model_table(model)].edges} for model in range(len(counts.study.models))]
    edges = set.intersection(*counted or [wanted])
    if uncounted := sorted(wanted - edges):
        nearest = min(edges, key=lambda edge: abs(edge - uncounted[0]))
        faults.append(
            f"these counts have no threshold {uncounted[0]!r}; the nearest is {nearest!r}. "
            "Use that, or count again with the one you want."
        )
    if faults:
        raise UsageError("\n".join(faults))
