"""Looking for outages once a table is counted, and counting again without the rows they distort."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.daily import first_day
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.errors import NeedsSpark, NetBenefitError, without_secrets
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.outages.finding import feed_outages
from netbenefit_spark.pipeline.label_checks import LabelChecker
from netbenefit_spark.pipeline.summation import Runner
from netbenefit_spark.plan.plan import Plan
from netbenefit_spark.plan.watched_days import watched_days
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.inputs import Dates
from netbenefit_spark.study.outages import DataChecks, Outage

_MOST_RECOUNTS = 3
SWITCHED_OFF = "The data checks were switched off, so an outage may distort these figures unseen."


class DataChecker:
    def __init__(self, plan: Plan, dates: Dates, runner: Runner) -> None:
        self._plan, self._dates, self._runner = plan, dates, runner
        self._skipped: list[str] = []

    def checked(self, counts: Counts) -> tuple[Counts, DataChecks, Totals | None]:
        """Return the counts without the rows of outages, what was found, and a night's totals."""
        as_of, outages, judged, totals = self._dates.as_of, [], None, None
        if as_of:
            daily, judged = self._with_watched_days(counts, as_of)
            judged = judged.cut_to(Window(first_day(daily))) or judged
            totals = Totals(counts, daily, judged, self._dates.days)
            outages += feed_outages(totals, self._dates.days, as_of)
        labels = LabelChecker(self._plan, self._dates, self._runner.jobs, self._optional, totals)
        outages += labels.outages(counts)
        left_out: list[Outage] = []
        # Leaving one outage out can bring another to light.
        for recounts_left in reversed(range(_MOST_RECOUNTS)):
            if left_out == (found := [outage for outage in outages if outage.left_out]):
                break
            counts = self._runner.count(self._plan.window.without(left_out := found))
            outages += labels.missing_events(counts) if recounts_left else []
        checks = DataChecks(
            as_of, judged, tuple(outages), labels.counted, tuple(self._skipped), counts.study.within
        )
        return counts, checks, totals

    def _with_watched_days(self, counts: Counts, as_of: date) -> tuple[Tally, Window]:
        """Add the totals of the days before the window, and of those that are not yet mature."""
        window, daily = self._dates.days, list(counts.daily)
        watched = watched_days(window, as_of)
        judged = watched.cut_to(window) or watched
        for portion in self._plan.watched:
            days = portion.recipe.window
            is_later = days.last == as_of
            lost = (
                "checked for outages" if is_later else "searched for strata that have since stopped"
            )
            with self._optional(f"The days {days} were not {lost}"):
                daily += self._runner.count(portion).daily
                judged = (
                    replace(judged, last=as_of) if is_later else replace(judged, first=days.first)
                )
        return Tally.sum(daily), judged

    @contextmanager
    def _optional(self, without: str) -> Iterator[None]:
        """A fault outside the window, such as a file that is half written, fails no run."""
        try:
            yield
        except NeedsSpark:
            raise
        except (NetBenefitError, OSError) as error:
            cause = without_secrets(str(error)).partition("\n")[0].rstrip(".")
            self._skipped.append(f"{without}: {cause}.")
