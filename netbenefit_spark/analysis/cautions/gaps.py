"""Signs that the rows or the events do not reach as far as the study does."""

from collections.abc import Iterator

from netbenefit_spark.analysis.rounding_rule import EXACT, RoundingRule
from netbenefit_spark.counts.counts import Counts

_FEWEST_UNMATCHED, _UNMATCHED_SHARE = 20, 0.1  # events


def doubtful_events(counts: Counts, rule: RoundingRule = EXACT) -> Iterator[str]:
    study, notes = counts.study, [origin.events for origin in counts.origins if origin.events]
    if undated := sum(note.undated for note in notes):
        yield (
            f"{rule.said(undated).capitalize()} rows of the events have no time in "
            f'"{study.event_time}", and were taken as no event. '
            "If some are events, give --outcome to say which."
        )
    if keyless := sum(note.keyless for note in notes):
        yield (
            f"{rule.said(keyless).capitalize()} events have no key, and match nothing. That "
            "understates the risk."
        )
    yield from _contradictions(counts, rule)
    labels = [o.checks.labels for o in counts.origins if o.checks and o.checks.labels]
    events, lost = sum(n.events for n in labels), sum(n.unmatched_events for n in labels)
    if lost >= max(_FEWEST_UNMATCHED, _UNMATCHED_SHARE * events):
        yield (
            f"{lost / events:.0%} of the events in the labels' table match no prediction, and are "
            "not counted. Unless those patients were never scored, that understates the risk."
        )
    if any(note.end_is_inferred for note in notes):
        yield (
            f"Follow-up was taken to end with {study.follow_up_end}, the day of the last event. "
            "Give --as-of to say until when the events are complete."
        )


def _contradictions(counts: Counts, rule: RoundingRule) -> Iterator[str]:
    # Each window of a table has the number of the whole table.
    found = {
        (o.site, o.source, o.identity): o.events.contradicted for o in counts.origins if o.events
    }
    entries = f'both an event and a non-event in "{counts.study.outcome}"'
    if keys := sum(filter(None, found.values())):
        way_out = (
            "remove the wrong ones: --labels-recorded cannot go with --recurring"
            if counts.study.recurring
            else "give --labels-recorded, the column that says when each was made"
        )
        number = rule.said(keys).capitalize()
        yield (
            f"{number} {'key has' if number == '1' else 'keys have'} {entries}, and the event was "
            f"counted. If later entries correct earlier ones, {way_out}."
        )
    if None in found.values():
        yield f"The labels have too many keys to check whether any has {entries}."


def early_end(counts: Counts) -> Iterator[str]:
    """Say if the rows stop before the dates do, unless the data checks have judged that."""
    unjudged = (o.window.last for o in counts.origins if not (o.checks and o.checks.days))
    read, last = counts.row_counts.pending_by_day(), max(filter(None, unjudged), default=None)
    if read and last and max(read) < last:
        yield f"There is no row after {max(read)}, though the dates run to {last}."
