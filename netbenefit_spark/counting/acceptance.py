"""Deciding whether finished counts may be used, and saying why not."""

import numpy as np

from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.invalid_values import explain
from netbenefit_spark.counting.origins import Origin
from netbenefit_spark.counting.repeats import rows_per_id
from netbenefit_spark.counting.row_counts import EXAMPLES, EXTREMES, TOLERABLE, Fault, Reason
from netbenefit_spark.counting.tally import (
    KEYS,
    POPULATION,
    SCORE,
    WEIGHT,
    Tally,
    model_table,
    score_table,
)
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.study.labels import canonical_label
from netbenefit_spark.study.names import quoted

_MANY = 10  # rows
_SLACK = 0.05  # a linear model, or rounding, can stray this far out of 0 to 1
_STRAY_SHARE = 0.005
_NEARLY_THE_KEY = 1.1


def check_values(counts: Counts, tolerance: float = 0) -> None:
    """`tolerance`: how many rows may hold an invalid value; under 1, what share of those read."""
    faults: dict[tuple[Reason, str], Fault] = {}
    for (_, reason, column), fault in counts.row_counts.faults.items():
        faults[reason, column] = faults.get((reason, column), Fault()) + fault
    invalid = sum(counts.row_counts.by_reason()[reason] for reason in TOLERABLE)
    invalid += counts.row_counts.invalid.total()
    tolerated = invalid <= (tolerance * counts.rows_read if tolerance < 1 else tolerance)
    messages = []
    for (reason, column), fault in sorted(faults.items(), key=lambda item: item[0]):
        said = explain(counts.study, reason, column, fault)
        if not (tolerated and reason in TOLERABLE):
            messages.append(said)
        elif reason == Reason.invalid_score and _is_another_scale(counts, column, fault):
            messages.append(
                f"{said}\nThe whole column seems to be on another scale, which --tolerance does "
                "not cover: it would drop the most extreme scores and misread the rest."
            )
    if tolerance and not tolerated:
        messages.append(f"{invalid:,} invalid rows are more than --tolerance {tolerance:g} allows.")
    if messages:
        raise InputError("\n".join(messages))
    check_labels(counts)


def _is_another_scale(counts: Counts, column: str, fault: Fault) -> bool:
    """Stray values are rare, or are a code or two. A scale has many, or misleads inside 0 to 1."""
    beyond = {value for value in fault.extremes if not -_SLACK < value < 1 + _SLACK}
    model = [its for _, its in counts.study.models].index(column)
    events, expected = (by_stratum.sum() for by_stratum in _events_seen(counts.tallies[0], model))
    overstated = expected / (events + 1)
    if fault.rows >= _MANY and (len(beyond) >= EXTREMES or {2, 3} <= beyond):
        return bool(fault.rows >= _STRAY_SHARE * counts.rows_read or overstated > 3)
    return any(1 < value < 99 for value in beyond) and bool(overstated > 20)


def _events_seen(tally: Tally, model: int) -> tuple[Floats, Floats]:
    """Return, by stratum, the events among a model's scored rows, and the sum of its scores."""
    scored, scores = tally.tables[model_table(model)], tally.tables[score_table(model)]
    stratum, _, _, status, _ = scored.coordinates()
    weights = scored.sums.get(WEIGHT, scored.sums.get(ROWS, np.zeros(0)))
    return (
        np.bincount(stratum, weights * (status == 1), len(tally.keys)).astype(float),
        np.bincount(scores.coordinates()[0], scores.sums.get(SCORE), len(tally.keys)).astype(float),
    )


def lists_only_events(tally: Tally, model: int) -> Bools:
    """Return the strata in which many rows have no label, and nearly all labels are events.

    That many may truly have the event, if the model's scores say so.
    """
    rows, events = tally.rows(), tally.event_rows(POPULATION)
    unlabelled = tally.rows_excluded(Reason.missing_outcome)
    suspect = (events >= np.maximum(_MANY, 0.9 * rows)) & (unlabelled >= rows / 2)
    if not suspect.any():
        return np.asarray(suspect)
    seen, expected = _events_seen(tally, model)
    return np.asarray(suspect & (seen >= 1.5 * expected))


def check_non_events(counts: Counts, fewest: int = _MANY) -> None:
    """Refuse labels that list only events, given at least `fewest` of them; or hardly any else."""
    pending, events = (
        counts.row_counts.by_reason()[Reason.missing_outcome],
        counts.row_counts.events,
    )
    if not pending:
        return
    overall, models = counts.tally(()), range(len(counts.study.models))
    labelled = counts.rows_used
    if events.total() == labelled >= fewest or all(
        lists_only_events(overall, m)[0] for m in models
    ):
        way_out = (
            "Add a row for each patient with no event, with the time to the end of follow-up: "
            "--unmatched cannot supply that."
            if counts.study.time
            else "If no label means no event, give --unmatched non-event with --labels, or fill "
            "in the outcome."
        )
        found = events.total() or overall.event_rows(POPULATION)[0]
        raise InputError(
            f"{found:,} of the {labelled:,} rows with a label are events, and {pending:,} rows "
            f"have none. The labels seem to list only events.\n{way_out}"
        )


def check_unused_ids(counts: Counts) -> None:
    """Refuse to take rows for patients, if an id repeats more than the labels' key allows for."""
    allowed = rows_per_id(counts.ranks.tables[KEYS])
    for column, histogram in counts.ranks.unused_ids().items():
        rows = rows_per_id(histogram)
        if rows > (1 if allowed == 1 else _NEARLY_THE_KEY * allowed):
            raise UsageError(
                f'column "{column}" is named like the id of a patient or a stay, and its values '
                f"repeat: a row's value is on about {rows:,.{1 if rows < 10 else 0}f} rows. Taken "
                "for independent patients, such rows give false verdicts.\n"
                "Count with --patient, naming the patient's id (and the hospital's column, if each "
                "numbers its own). Or give --independent if each row is a patient of its own."
            )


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
    check_non_events(counts, 1 if counts.study.label_key else _MANY)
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
