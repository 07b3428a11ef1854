"""The outages that the days of one run show. These alone decide which rows are left out."""

from dataclasses import replace
from datetime import date

from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.monitoring.outages.events import LostEvents
from netbenefit_spark.monitoring.outages.feeds import Feeds
from netbenefit_spark.monitoring.outages.standing import (
    labels_that_never_come,
    scores_that_never_vary,
)
from netbenefit_spark.monitoring.series.changes import Tester
from netbenefit_spark.monitoring.series.watched import Watched
from netbenefit_spark.study.dates import Window, days_after
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.study import Study


def watched_on(daily: Daily, study: Study, as_of: date | None) -> Watched:
    """The day of `as_of` may be still filling up, and so may the windows of --within."""
    complete = Window(last=as_of and days_after(as_of, -1))
    due = Window(last=as_of and days_after(as_of, -study.days_within))
    return Watched(daily, daily.on(complete), daily.on(due))


def feed_outages(totals: Totals, window: Window, as_of: date) -> list[Outage]:
    """Return the outages of a nightly job's rows, scores and pending labels."""
    daily, study = totals.daily, totals.counts.study
    watched = watched_on(daily, study, as_of)
    feeds = Feeds(watched, Tester(daily), study, (as_of - (window.last or as_of)).days)
    found = [
        *feeds.outages(),
        *scores_that_never_vary(totals, feeds.of_scores),
        *labels_that_never_come(daily, watched.labels(), feeds.of_labels),
    ]
    return in_the_window(found, window)


def lost_events(totals: Totals, as_of: date | None, maturity: int | None) -> LostEvents:
    return LostEvents(totals, watched_on(totals.daily, totals.counts.study, as_of), maturity)


def in_the_window(outages: list[Outage], window: Window) -> list[Outage]:
    """Drop what ended before the `window`. An outage that goes on costs its last days too."""

    def left_out(outage: Outage) -> Window | None:
        days = outage.left_out
        return days and (days if outage.ended else Window(days.first)).cut_to(window)

    recent = (o for o in outages if not o.ended or o.days.overlaps(Window(window.first)))
    return [replace(outage, left_out=left_out(outage)) for outage in recent]
