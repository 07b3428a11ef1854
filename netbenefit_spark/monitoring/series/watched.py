"""The series that are watched. Each is a daily count, beside the exposure that it should follow."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.series.sequential import DOWN, EITHER, UP, Design
from netbenefit_spark.study.names import MISSING
from netbenefit_spark.study.values.decision import odds

# Each `matters` is a float, so that the test is compiled only once.
DESIGNS = {
    "rows": Design(DOWN, 2.0, 28, 1, has_days_off=True),
    "extra rows": Design(UP, 1.5, 14, 7, has_days_off=True),
    "copies": Design(UP, 1.2, 14, 1),
    "scores": Design(DOWN, 2.0, 28, 1, has_days_off=True),
    "distinct scores": Design(DOWN, 1.25, 28, 1),
    "flagged": Design(EITHER, 1.4, 14, 7),
    "labels": Design(DOWN, 2.0, 28, 1),
    "events": Design(EITHER, 1.2, 28, 7),
    "lost events": Design(DOWN, 1.6, 42, 2),
    "cost": Design(UP, 1.1, 63, 14),
}
_QUIET = 0.85  # of a weekday's usual rows. With fewer, the network may be on holiday
_MOST_HOLIDAYS = 5, 10  # in so many days
_ON_A_HOLIDAY = 0.5  # of the quietest weekday's rows
_FEWEST_ACTIVE_DAYS = 3  # with rows, before a stratum can be missed
_HEAVY = 1.4  # times a weekday's usual rows
_SEASON_DAYS, _SEASON_PRIOR, MOST_SEASON = 14, 100, 1.18  # the prior is in events
_WITH_A_SEASON = 1.3  # matters in the events of all rows, which have no others to show the season
_CENSORED_MATTERS = 1.5  # the latest rows have had less time, and hazards change with time


class Series(NamedTuple):
    """Arrays are by (stratum, day), but for the design effects, which are by stratum."""

    measure: str  # a key of DESIGNS
    design: Design
    model: str | None
    counts: Floats
    exposures: Floats
    design_effects: Floats
    holidays: Floats
    matters_overall: float = 1  # for all rows, if that is more than the design has


def _series(
    measure: str,
    model: str | None,
    counts: Floats,
    exposures: Floats,
    design_effects: Floats,
    holidays: Floats | None = None,
) -> Series:
    known = np.isfinite(counts) & (exposures > 0)
    counts, exposures = (np.where(known, values, 0.0) for values in (counts, exposures))
    days_off = np.zeros(counts.shape) if holidays is None else holidays
    return Series(measure, DESIGNS[measure], model, counts, exposures, design_effects, days_off)


def _season(daily: Daily, events: Floats, exposures: Floats, apart: Sequence[int]) -> Floats:
    """Return how the event rate of the other strata has lately stood against their usual one.

    The strata `apart` show no season. The bound keeps a fault that is not yet known from doing so.
    """
    totals = np.nan_to_num([events, exposures])
    rest = totals[:, :1] - totals
    for at in apart:
        rest[:, daily.groupings == daily.groupings[at]] -= totals[:, [at]]
        rest[:, at] += totals[:, at]
    others, their_rows = (_lately(values.clip(0), _SEASON_DAYS) for values in rest)
    usual = np.nan_to_num(ratio(others.sum(axis=1), their_rows.sum(axis=1)))
    steadying = _SEASON_PRIOR * daily.rows_per_event[0]
    season = (others + steadying) / (their_rows * usual[:, None] + steadying)
    return np.asarray(season.clip(1 / MOST_SEASON, MOST_SEASON))


def _lately(values: Array, days: int) -> Array:
    """Return each day's total with the days before it, so many in all."""
    so_far = values.cumsum(axis=1)
    return np.asarray(so_far - np.pad(so_far, ((0, 0), (days, 0)))[:, :-days])


class Watched:
    def __init__(self, daily: Daily, complete: Bools, due: Bools) -> None:
        """By day: all rows have arrived on the `complete` days, and all labels on the `due`."""
        self.daily, self._due = daily, due
        self._rows = daily.of_strata("rows")
        self._uncrossed = (daily.depths < 2)[:, None] * 1.0
        self._plain = self._uncrossed * complete
        self._holidays = self._quiet_days(complete)

    def rows(self) -> Series:
        daily, active = self.daily, self._rows > 0
        is_named = np.array([MISSING not in dict(stratum).values() for stratum in daily.strata])
        is_regular = (active.sum(axis=1) >= _FEWEST_ACTIVE_DAYS) | (daily.depths == 0)
        exposures = self._plain * (active.cumsum(axis=1) > 0) * (is_named & is_regular)[:, None]
        holidays = np.where(self._holidays, _ON_A_HOLIDAY, 0.0)
        return _series("rows", None, self._rows, exposures, daily.rows_per_patient, holidays)

    def extra_rows(self) -> Series:
        exposures = self._plain * ((self._rows[0] > 0).cumsum() > 0) * ~self._holidays
        return _series("extra rows", None, self._rows, exposures, self.daily.rows_per_patient)

    def copies(self) -> Series:
        """How often each score is there.

        A log may hold every score twice, so only a day with more rows than is usual counts.
        """
        copies, rows = np.fmax.reduce(self.daily["copies"], axis=1), self._rows
        if (copies > 1).any():
            copies = np.where(rows >= _HEAVY * self._by_weekday(rows, 0.25), copies, 1)
        effects = self.daily.rows_per_patient
        return _series("copies", None, rows * copies.clip(1), self._plain * rows, effects)

    def scores(self, is_long: bool) -> Iterator[Series]:
        """In long format, only a model's own rows count, since its share of all may vary."""
        judged = self._plain if is_long else self._uncrossed  # a model's rows may come later
        for at, model in enumerate(self.daily.models):
            scored = self.daily["scored"][:, at]
            share = np.nan_to_num(ratio(scored, self.daily["rows"][:, at]))
            exposures = judged * self._rows * ((scored > 0).cumsum(axis=1) > 0)
            yield _series(
                "scores", model, share * self._rows, exposures, self.daily.rows_per_patient
            )

    def distinct_scores(self) -> Iterator[Series]:
        """The scores that differ from the day's commonest."""
        for at, model in enumerate(self.daily.models):
            scored = self.daily["scored"][:, at]
            varied = scored - self.daily["at_commonest_score"][:, at]
            exposures = self._uncrossed * (scored - 1)
            yield _series("distinct scores", model, varied, exposures, self.daily.rows_per_patient)

    def flagged(self, lines: Daily) -> Iterator[Series]:
        """`lines` has the totals `with_predecessors`. A holiday has unusual patients."""
        for at, model in enumerate(lines.models):
            exposures = self._plain * lines["scored"][:, at] * ~self._holidays
            yield _series(
                "flagged", model, lines["flagged"][:, at], exposures, lines.rows_per_patient
            )

    def labels(self) -> Series:
        labelled, pending = map(self.daily.of_strata, ("labelled", "pending"))
        exposures = self._plain * self._due * (labelled + pending)
        return _series("labels", None, labelled, exposures, self.daily.rows_per_patient)

    def events(self, measure: str, is_censored: bool, apart: Sequence[int] = ()) -> Series:
        events, follow_up = map(self.daily.of_strata, ("events", "follow_up"))
        exposures = self._uncrossed * self._due * follow_up
        exposures *= _season(self.daily, events, exposures, apart)
        series = _series(measure, None, events, exposures, self.daily.rows_per_event)
        matters = max(series.design.matters, _CENSORED_MATTERS * is_censored)
        return series._replace(
            design=series.design._replace(matters=matters), matters_overall=_WITH_A_SEASON
        )

    def costs(self, lines: Daily, silenced: bool) -> Iterator[Series]:
        """Yield the cost of a model's errors, beside the events.

        Per event, the cost is 1 - sensitivity + weight × (1 - specificity). The weight is the odds
        of the threshold over the stratum's usual odds of the event. So the cost rises as net
        benefit falls, and the event rate of the day has no part in the cost.
        """
        for at, model in enumerate(lines.models):
            if model not in lines.rules:
                continue
            tp, fp, fn, tn = (
                np.nan_to_num(lines[name][:, at]) * self._due for name in ("tp", "fp", "fn", "tn")
            )
            events, non_events = tp + fn, fp + tn
            balance = (events.sum(axis=1) + 0.5) / (non_events.sum(axis=1) + 0.5)
            # A silence spares most false positives their alert, so the threshold overstates them.
            weight = np.minimum(
                odds(lines.rules[model].threshold) / balance, 1 if silenced else np.inf
            )
            costs = fn + weight[:, None] * events * ratio(fp, non_events)
            # The variance of a day's cost per event, with each share's at its largest.
            alike = lines.rows_per_event + weight**2 * balance * lines.rows_per_patient
            mean = (np.nansum(costs, axis=1) + 0.5) / (events.sum(axis=1) + 1)
            yield _series("cost", model, costs, events, alike / 4 / mean)

    def _quiet_days(self, complete: Bools) -> Bools:
        """Return the days on which the rest of the network had few rows, as it has on a holiday."""
        others = np.where(self.daily.depths[:, None] > 0, self._rows[0] - self._rows, self._rows)
        others = np.where(complete & ((self._rows[0] > 0).cumsum() > 0), others, np.nan)
        quiet = others < _QUIET * self._by_weekday(others, 0.5)
        most, days = _MOST_HOLIDAYS
        return np.asarray(quiet & (_lately(quiet, days) <= most))

    @staticmethod
    def _by_weekday(rows: Floats, quantile: float) -> Floats:
        """Return, for each stratum and day, a quantile of that day of the week."""
        usual, known = np.full(rows.shape, np.nan), ~np.isnan(rows[0])
        for weekday in range(7):
            days = np.arange(rows.shape[1]) % 7 == weekday
            if (days & known).any():
                usual[:, days] = np.quantile(rows[:, days & known], quantile, axis=1, keepdims=True)
        return usual
