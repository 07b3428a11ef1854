"""What a night's totals show once they are joined to those of the nights before."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import starmap

import numpy as np

from netbenefit_spark.arrays import Ints
from netbenefit_spark.monitoring.daily.table import Daily, Stratum
from netbenefit_spark.monitoring.daily.versions import with_predecessors
from netbenefit_spark.monitoring.outages.events import event_rate_outages, event_rates
from netbenefit_spark.monitoring.outages.feeds import Feeds
from netbenefit_spark.monitoring.outages.finding import in_the_window, watched_on
from netbenefit_spark.monitoring.outages.records import FALSE_OUTAGES, outage_of
from netbenefit_spark.monitoring.series.changes import Change, Remembered, Tester
from netbenefit_spark.monitoring.series.watched import DESIGNS, Series
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.outages import DataChecks, Outage
from netbenefit_spark.study.study import Study

# The days that the slowest test reads: its longest run, and a reference twice as long.
HISTORY_DAYS = 3 * max(design.longest for design in DESIGNS.values())
_STANDARD_ERRORS = 1.96


@dataclass(frozen=True)
class Fall:
    stratum: Stratum
    model: str
    days: Window
    ended: bool
    sensitivity: tuple[float, float]  # before, and since
    specificity: tuple[float, float]
    value: float  # the change in net benefit per prediction, at the event rate before
    bound: float  # the least bad value that the data allow
    replaced: str | None  # the model whose level it fell from, if that was another


class Night:
    def __init__(
        self,
        daily: Daily,
        study: Study,
        window: Window,
        checks: DataChecks | None,
        as_of: date,
        remembered: Sequence[Remembered],
    ) -> None:
        """`checks` has what the run found in its own days, or is None under --no-data-checks."""
        self._daily, self._study, self._window, self._checks = daily, study, window, checks
        self._watched, self._lines = watched_on(daily, study, as_of), with_predecessors(daily)
        self._tester = Tester(daily, list(map(self._of_its_line, remembered)))
        self._feeds = Feeds(
            self._watched, self._tester, study, (as_of - (window.last or as_of)).days
        )

    def outages(self) -> list[Outage]:
        """Return the run's own outages, and those that take more days to show."""
        if self._checks is None:
            return []
        daily, feeds = self._daily, self._feeds
        faults = [*feeds.of_rows, *feeds.of_scores]
        flagged = self._of_models(self._watched.flagged(self._lines), FALSE_OUTAGES, faults)
        changes = [
            *feeds.outages(),
            *(
                outage_of(daily, replace(c, model=m), "alert_rate", "flagged")
                for c, m, _ in flagged
            ),
            *event_rate_outages(daily, self._event_rates),
        ]
        changes = in_the_window(
            [replace(change, left_out=None) for change in changes], self._window
        )
        own = [outage for outage in self._checks.outages if outage.left_out or outage.standing]
        dated = [_dated_by(outage, changes) for outage in own]
        return dated + [c for c in changes if not any(_is_within(c, outage) for outage in own)]

    def falls(self, false_alarm: float) -> Iterator[Fall]:
        feeds, stopped = self._feeds, [change for change in self._event_rates if not change.seen]
        faults = [*feeds.of_rows, *self._left_out]
        if self._checks:
            faults += [*feeds.of_scores, *feeds.of_labels, *stopped]
        costs = self._watched.costs(self._lines, self._study.silenced)
        return starmap(self._fall, self._of_models(costs, false_alarm, faults))

    def _of_models(
        self, every: Iterable[Series], false_alarm: float, faults: Sequence[Change]
    ) -> Iterator[tuple[Change, str, Series]]:
        """Yield each change with the model that made it, which another may have replaced since."""
        found = [
            (change, self._main_model(change, change.days), series)
            for series in every
            for change in self._tester.changes(series, false_alarm, faults)
        ]
        for change, model, series in found:
            # During a handover, a site's series can have another name than that of all rows.
            is_named = any(
                (its_model, whole.stratum) == (model, 0)
                and whole.model != change.model
                and whole.start <= change.start < whole.stop
                for whole, its_model, _ in found
            )
            if not (change.is_accepted or is_named):
                yield change, model, series

    @cached_property
    def _left_out(self) -> list[Change]:
        """The days whose labels or scores the run has left out, as faults of the other series."""
        found = []
        for outage in self._checks.outages if self._checks else ():
            at = self._daily.positions.get((outage.stratum,) if outage.stratum else ())
            if outage.left_out and at is not None:
                days = np.flatnonzero(self._daily.on(outage.left_out))
                found.append(Change(at, outage.model, days[0], days[-1] + 1, outage.ended, 0, 1))
        return found

    @cached_property
    def _event_rates(self) -> list[Change]:
        markers, models = {score.name for score in self._study.marker}, self._daily.models
        risks = [at for at, name in enumerate(models) if name not in markers and self._study.models]
        faults = [*self._feeds.of_rows, *self._feeds.of_labels]
        return event_rates(self._watched, self._tester, risks, bool(self._study.time), faults)

    def _fall(self, change: Change, scorer: str, series: Series) -> Fall:
        events, design_effect = (
            series.exposures[change.stratum],
            series.design_effects[change.stratum],
        )
        lines, model = self._lines, self._lines.models.index(change.model or "")
        cells = np.array([lines[name][change.stratum, model] for name in ("tp", "fp", "fn", "tn")])
        before = np.flatnonzero(events[: change.start])[-2 * DESIGNS["cost"].longest :]
        tp, fp, fn, tn = np.array(
            [np.nansum(cells[:, days], axis=1) for days in (before, change.days)]
        ).T
        per_row = (tp + fn)[0] / (tp + fp + fn + tn)[0] / (tp + fn)[1]
        error = np.sqrt(design_effect * change.seen * (1 + (tp + fn)[1] / (tp + fn)[0]))
        earlier = self._main_model(change, before)
        return Fall(
            lines.strata[change.stratum],
            scorer,
            lines.window(change.start, change.stop),
            change.ended,
            tuple((tp / (tp + fn)).tolist()),
            tuple((tn / (tn + fp)).tolist()),
            float((change.expected - change.seen) * per_row),
            float(min(change.expected - change.seen + _STANDARD_ERRORS * error, 0) * per_row),
            None if earlier == scorer else earlier,
        )

    def _main_model(self, change: Change, days: slice | Ints) -> str:
        """Return the model that gave most of a line's scores on these days."""
        line = change.stratum, self._lines.models.index(change.model or ""), days
        source, scored = (self._lines[name][line] for name in ("source", "scored"))
        by_model = np.bincount(source.astype(int).clip(0), np.nan_to_num(scored))
        return self._lines.models[int(by_model.argmax())]

    def _of_its_line(self, change: Remembered) -> Remembered:
        """A model's series goes on under the name of the model that took over."""
        lines, at = self._lines, self._lines.positions.get(change.stratum)
        if (
            change.measure in ("cost", "flagged")
            and change.model in lines.models
            and at is not None
        ):
            holds = (lines["source"][at] == lines.models.index(change.model)).any(axis=1)
            return change._replace(model=lines.models[int(holds.argmax())])
        return change


def _is_within(change: Outage, own: Outage) -> bool:
    """Whether a change is one of the run's own outages again, or is in rows that it left out."""
    is_of_labels = own.kind == "labels_missing" and change.measure in ("events", "labels")
    is_same = (change.measure, change.model) == (own.measure, own.model) or is_of_labels
    return is_same and own.stratum in (None, change.stratum) and change.days.overlaps(own.days)


def _dated_by(own: Outage, changes: Sequence[Outage]) -> Outage:
    """The history may show that an outage began before the days that the run read."""
    firsts = [
        c.days.first
        for c in changes
        if _is_within(c, own) and (c.stratum, c.kind) == (own.stratum, own.kind)
    ]
    first = min(filter(None, [own.days.first, *firsts]), default=None)
    return replace(own, days=Window(first, own.days.last))
