"""Deciding whether finished counts may be used, and saying why not."""

import numpy as np

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.origins import Origin
from netbenefit_spark.counting.row_counts import EXAMPLES, Fault, Reason
from netbenefit_spark.counting.tally import POPULATION
from netbenefit_spark.errors import InputError
from netbenefit_spark.study.labels import canonical_label
from netbenefit_spark.study.names import quoted
from netbenefit_spark.study.study import Study

_TOLERABLE = (
    Reason.invalid_date,
    Reason.invalid_time,
    Reason.invalid_score,
    Reason.invalid_outcome,
)


def check_values(counts: Counts, tolerance: float = 0) -> None:
    """`tolerance`: how many rows may hold an invalid value; under 1, what share of those read."""
    faults: dict[tuple[Reason, str], Fault] = {}
    for (_, reason, column), fault in counts.row_counts.faults.items():
        faults[reason, column] = faults.get((reason, column), Fault()) + fault
    invalid = sum(counts.row_counts.by_reason()[reason] for reason in _TOLERABLE)
    tolerated = invalid <= (tolerance * counts.rows_read if tolerance < 1 else tolerance)
    messages = [
        _explain(counts.study, reason, column, fault)
        for (reason, column), fault in sorted(faults.items(), key=lambda item: item[0])
        if not (tolerated and reason in _TOLERABLE)
    ]
    if tolerance and not tolerated:
        messages.append(f"{invalid:,} invalid rows are more than --tolerance {tolerance:g} allows.")
    if messages:
        raise InputError("\n".join(messages))
    check_labels(counts)


def check_labels(counts: Counts) -> None:
    study = counts.study
    labels = {
        canonical_label(text): text for _, text in sorted(counts.row_counts.other_labels, key=str)
    }
    if len(labels) > 1:
        shown = quoted(text[:40] for text in sorted(labels.values())[:EXAMPLES])
        meaning = "censored" if study.time else "no event"
        raise InputError(
            f'column "{study.outcome}" has several values besides the event "{study.event}": '
            f"{shown}{', ...' * (len(labels) > EXAMPLES)}. Just one can be taken to mean "
            f"{meaning}.\n"
            f"Check the spelling of --event, or name each with --non-event"
            f"{' or --competing' * bool(study.time)}."
        )


def check_usable(counts: Counts) -> None:
    """Refuse counts that cannot be analysed. One partition's counts need not pass this."""
    check_labels(counts)  # parts that each had one other label may have had different ones
    if not counts.rows_read:
        origin = counts.origins[0] if counts.origins else Origin()
        scope = f" from {origin.window}" * origin.window.bounded + " that pass --where" * bool(
            origin.where
        )
        raise InputError(f"no usable row: the table has no rows{scope}.")
    if counts.row_counts.unmatched.total() == counts.rows_read:
        raise InputError(
            "no prediction matched a label: check --labels-on, --labels-partition and the "
            "keys' spelling."
        )
    if not counts.rows_used:
        reasons = ", ".join(f"{rows:,} {reason}" for reason, rows in counts.rows_excluded.items())
        raise InputError(f"no usable row: all {counts.rows_read:,} were left out ({reasons}).")


def check_follow_up(counts: Counts) -> None:
    study, some = counts.study, counts.tallies[0]
    if study.horizon is None:
        return
    longest = float(some.times[np.unique(some.tables[POPULATION].coordinates()[2])].max())
    # With a step, a slot that ends by the horizon may hold only rows that end before it.
    if longest < study.horizon or (study.time_step and longest == study.horizon):
        raise InputError(
            f'the horizon {study.horizon:g} is past all follow-up: column "{study.time}" ends at '
            f"{longest:g}.\nCheck that --horizon is in that column's unit, such as days or years."
        )


def _explain(study: Study, reason: Reason, column: str, fault: Fault) -> str:
    has = f'column "{column}" has {fault.rows:,}'
    s = "s" * (fault.rows > 1)
    if reason == Reason.duplicate_label:
        return (
            f"{fault.rows:,} prediction{s} would match more than one row of the labels' table, "
            "and so count twice.\nAdd a column to --labels-on, or keep one label for each key."
        )
    if reason == Reason.invalid_outcome:
        advice = (
            "Name each value with --event, --non-event or --competing."
            if study.event or study.non_event
            else (
                "Say which value is the event, with --event. Only 0/1, true/false and yes/no "
                "need none."
            )
        )
        return f"{has} unknown label{s} ({quoted(fault.examples)}).\n{advice}"
    if reason == Reason.invalid_date:
        return (
            f"{has} value{s} that cannot be read as a date ({quoted(fault.examples)}).\n"
            "Write dates as 2024-01-31 or 31 Jan 2024, and a zone as UTC or +01:00. A date such as "
            "01/02/2024 could be two different days."
        )
    kind = {
        Reason.invalid_score: f"score{s} outside 0 to 1",
        Reason.invalid_time: f"negative or infinite time{s}",
        Reason.invalid_weight: f"negative or infinite weight{s}",
    }[reason]
    found = []
    if fault.extremes:
        low, high = fault.extremes
        found.append(
            f"{kind} ({_shown(low)})"
            if low == high
            else f"{kind} (from {_shown(low)} to {_shown(high)})"
        )
    if fault.examples:
        found.append(f"value{s} that cannot be read as a number ({quoted(fault.examples)})")
    return f"{has} {' or '.join(found)}.\n{_likely_cause(reason, fault)}"


def _shown(value: float) -> str:
    return repr(value) if f"{value:g}" == "1" else f"{value:g}"


def _likely_cause(reason: Reason, fault: Fault) -> str:
    if any("," in text for text in fault.examples):
        return "They seem to have a decimal or thousands comma: for a CSV file, set --decimal."
    if not fault.extremes:
        return "Leave a missing number empty, or write NA or NULL."
    low, high = fault.extremes
    if reason == Reason.invalid_time:
        return "The start and end dates may be swapped, or a code such as -1 may stand for unknown."
    if reason == Reason.invalid_weight:
        return "A sampling weight is a finite number from 0 up."
    if low == high and abs(low) in (1, 9, 99, 999, 9999):
        return "That looks like a code for a missing score: store it as null, or set --tolerance."
    if low < -1e-6:
        return "They look like logits: apply 1 / (1 + exp(-x))."
    if 1.001 < high <= 100:
        return "They look like percentages: divide them by 100."
    return "A model's column holds predicted risks. To leave out a few bad rows, set --tolerance."
