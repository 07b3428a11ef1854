"""Signs that rows, labels or events have not all arrived."""

from collections import Counter
from collections.abc import Iterator

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.row_counts import Day


def doubtful_events(counts: Counts) -> Iterator[str]:
    study, notes = counts.study, [origin.events for origin in counts.origins if origin.events]
    if undated := sum(note.undated for note in notes):
        yield (
            f'{undated:,} rows of the events have no time in "{study.event_time}", and were taken '
            "as no event. If some are events, give --outcome to say which."
        )
    if keyless := sum(note.keyless for note in notes):
        yield f"{keyless:,} events have no key, and match nothing. That understates the risk."
    if any(note.end_is_inferred for note in notes):
        yield (
            f"Follow-up was taken to end with {study.follow_up_end}, the day of the last event. "
            "Give --as-of to say until when the events are complete."
        )


def gaps(counts: Counts) -> Iterator[str]:
    """Signs that the predictions or the labels have stopped arriving."""
    row_counts = counts.row_counts
    read = {day: rows for day, (rows, _) in row_counts.pending_by_day().items()}
    last = max(
        (origin.window.last for origin in counts.origins if origin.window.last), default=None
    )
    if read and last and max(read) < last:
        yield f"There is no row after {max(read)}, though the dates run to {last}."
    if unmatched := row_counts.unmatched.total():
        matched = Counter[Day](dict(read.items())) - row_counts.unmatched
        if counts.study.within:
            matched = row_counts.events
        else:
            yield (
                f"{unmatched:,} of {counts.rows_read:,} rows had no label, and were taken as "
                "non-events."
            )
        # At the usual rate such a day would have had five labels or more.
        rate = matched.total() / counts.rows_read
        if bare := [
            day for day in read if not matched[day] and row_counts.unmatched[day] * rate >= 5
        ]:
            yield (
                f"No row has {'an event' if counts.study.within else 'a label'} on {len(bare):,} "
                f"of the days, the last being {bare[-1]}. "
                "If labels are missing there, the figures understate the risk."
            )
