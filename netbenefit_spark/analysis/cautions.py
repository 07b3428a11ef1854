"""What a reader must know before trusting the curves, in plain words."""

from collections.abc import Iterator
from itertools import combinations, product
from unicodedata import normalize

import numpy as np

from netbenefit_spark.analysis.grid import Grid, estimator
from netbenefit_spark.analysis.unscored import (
    in_use_table,
    left_out_in_use,
    rows_left_out,
    rows_of_unknown_outcome,
)
from netbenefit_spark.arrays import Bools
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.row_counts import Reason
from netbenefit_spark.counting.tally import POPULATION, Tally, model_table, unscored_table
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study

_NOTABLE = 30  # rows
_MOST_NAMED = 5
_WHY = {
    Reason.missing_outcome: "with no outcome yet",
    Reason.missing_score: "with no score",
    Reason.missing_time: "with no follow-up time",
    Reason.missing_weight: "with no weight",
    Reason.missing_patient: "with no patient id",
    Reason.missing_date: "with no date",
    Reason.invalid_outcome: "with an unknown label",
    Reason.invalid_score: "with an invalid score",
    Reason.invalid_time: "with an invalid time",
    Reason.invalid_date: "with an unreadable date",
    Reason.unordered_outcome: "of patients whose outcomes could not be put in order",
}


def data_cautions(counts: Counts, options: Options) -> list[str]:
    """Signs that the rows are not all there, or not what they were taken for."""
    study, rows = counts.study, counts.row_counts.by_reason()
    cautions, by_name = [], rows_left_out(counts, options)
    if left_out := {why: by_name[one.name] for one, why in _WHY.items() if one.name in by_name}:
        total = sum(left_out.values())
        share = total / counts.rows_read
        listed = ", ".join(f"{number:,} {why}" for why, number in left_out.items())
        cautions.append(
            f"{total:,} of {counts.rows_read:,} rows "
            f"({'under 0.1%' if share < 0.001 else f'{share:.1%}'}) "
            f"{'was' if total == 1 else 'were'} left out: {listed}."
        )
    statuses = set(np.unique(counts.tallies[0].tables[POPULATION].coordinates()[3]).tolist())
    if 1 not in statuses and study.time:
        cautions.append(
            f"No event precedes the horizon {study.horizon:g}: check the time unit of "
            f'"{study.time}", and the value given as the event.'
        )
    elif 1 not in statuses:
        cautions.append(f'No row has the event: check how "{study.outcome}" is coded.')
    elif statuses == {1} and not study.time:
        cautions.append("Every row has the event: the non-events may still be pending.")
    if study.per_patient:
        which = {"max": "highest score"}.get(study.per_patient, f"{study.per_patient} row")
        kept = counts.rows_used
        cautions.append(
            f"{kept + rows[Reason.repeated_patient]:,} rows were taken as {kept:,} "
            f"patients, each counted once, by their {which}. "
            "That needs ids that are unique across hospitals."
        )
    return [
        *cautions,
        *unscored_rows(counts, options),
        *gaps(counts),
        *_lookalikes(counts),
        *_uneven_exclusions(counts, options),
        *_repeated_sources(counts),
    ]


def unscored_rows(counts: Counts, options: Options) -> Iterator[str]:
    """Say which rows each model is judged on, if not on all."""
    some = counts.tallies[0]
    if older := rows_of_unknown_outcome(counts):
        yield (
            f"Release 0.1.0 counted these rows, and left out {older:,} for every model because one "
            "had no score. That can flatter a model: count the table again."
        )
    for model, name in enumerate(counts.study.model_names):
        table = unscored_table(model)
        if not (rows := some.rows(table).sum()):
            continue
        said = f"{name} did not score {rows:,} of {some.rows().sum():,} rows"
        if rows >= _NOTABLE:  # the report must not give the outcomes of a few patients
            events, every = (some.event_rows(one).sum() for one in (table, POPULATION))
            said += f", which hold {events:,} of the {every:,} events"
        for tally in map(counts.tally, counts.study.asked_groupings):
            absent = (tally.rows(model_table(model)) == 0) & (tally.rows() >= _NOTABLE)
            said += f"; none for {_named(tally, absent)}" * bool(absent.any())
        if options.missing_score == "no-alert":
            yield f"{said}. They were counted as no alert."
        elif options.missing_score or not len(some.tables[in_use_table(model)]):
            yield f"{said}. It is judged on the others."
        else:
            yield (
                f"{said}. It is judged on the others. Where counting them as no alert would change "
                "a verdict, that is uncertain until --missing-score is given, as drop or no-alert."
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
        yield (
            f"{unmatched:,} of {counts.rows_read:,} rows had no label, and were taken as "
            "non-events."
        )
        matched = 1 - unmatched / counts.rows_read
        # At the usual rate such a day would have had five labels or more.
        if bare := [
            day for day, rows in read.items() if row_counts.unmatched[day] == rows >= 5 / matched
        ]:
            yield (
                f"No row has a label on {len(bare):,} of the days, the last being {bare[-1]}. "
                "If labels are missing there, the figures understate the risk."
            )


def _uneven_exclusions(counts: Counts, options: Options) -> Iterator[str]:
    """Warn of strata with many rows left out, as at a site that records only its events."""
    for tally in map(counts.tally, counts.study.asked_groupings):
        excluded, used = left_out_in_use(tally, options, range(len(counts.study.models)))
        if which := _named(tally, (excluded >= _NOTABLE) & (excluded > used / 2)):
            yield f"Over a third of the rows were left out for {which}. Figures there may mislead."


def _repeated_sources(counts: Counts) -> Iterator[str]:
    """Warn if sites share a source. It is no error, since hospitals may use the same path."""
    for one, other in combinations(counts.origins, 2):
        if one.may_share_rows_with(other):
            yield (
                f'The sites "{one.site}" and "{other.site}" were counted from tables of the '
                "same name, over the same dates. If that is one table, its rows count twice."
            )
            return


def _named(tally: Tally, strata: Bools) -> str:
    names = ["/".join(tally.keys[at]) for at in np.flatnonzero(strata)]
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"{label_of(tally.columns)} {', '.join(names[:_MOST_NAMED])}{more}" * bool(names)


def _lookalikes(counts: Counts) -> Iterator[str]:
    """Warn of strata that differ only in case or padding, such as UK and "uk "."""
    for name, _ in counts.study.strata:
        tally = next(tally for tally in counts.tallies if name in tally.columns)
        values = {key[tally.columns.index(name)] for key in tally.keys}
        folded = {
            " ".join(normalize("NFKC", value).casefold().split()).rstrip(".") for value in values
        }
        if len(folded) < len(values):
            yield (
                f'Some values of "{name}" differ only in letter case, spacing or the like. '
                "They were kept apart."
            )


def method_cautions(counts: Counts, options: Options, overall: Grid) -> list[str]:
    """What the figures assume. `overall` is the summary of all rows."""
    study = counts.study
    cautions = []
    if not study.patient:
        cautions.append(
            "Rows were taken as independent. If a patient has several, the intervals are "
            "too narrow."
        )
    if study.clustered:
        cautions.append(
            f"Rows with the same {', '.join(study.patient)} were taken as one patient's. The "
            "intervals allow for that, and rates are per prediction."
        )
    if options.prevalence is not None:
        cautions.append(
            f"Cases and controls were reweighted to a prevalence of {options.prevalence * 100:g}%, "
            "assuming the same sampling in every stratum."
        )
    if study.time:
        cautions += _follow_up(counts.study, options, overall)
    if study.time_step:
        cautions.append(f"Times were rounded up to steps of {study.time_step:g}.")
    cautions += [
        f"Using {model} is charged a harm of {harm * 100:g} per 100 {study.unit}."
        for model, harm in (options.harm or {}).items()
        if harm
    ]
    return cautions + list(_silent_models(counts, options))


def _follow_up(study: Study, options: Options, overall: Grid) -> Iterator[str]:
    rows = [row for row in overall.records() if row.rows_used]
    banded = [row for row in rows if row.estimator != estimator(study)]
    for row in rows:
        how = "Loss to follow-up was taken to be unrelated to the outcome"
        if row in banded:
            why = (
                "Follow-up depends on the score, so loss" if options.risk_bands is None else "Loss"
            )
            how = f"{why} to follow-up was taken to be unrelated to the outcome only within a band"
        yield (
            f"Risks for {row.model} are by {row.estimator}, with {row.at_risk:,} of "
            f"{row.rows_used:,} rows still at risk at the horizon. {how}."
        )
    for row, better in product(rows, banded):
        same_rows = row.rows_used == better.rows_used
        if (
            same_rows
            and abs(row.events - better.events) > 2 * better.events**0.5 + 0.1 * row.events
        ):
            yield (
                f"Within bands of {better.model}, the event rate is {better.prevalence:.1%}, and "
                f"for {row.model} it is {row.prevalence:.1%}. The score that follows risk less "
                "well leaves bias from censoring in its figures."
            )
            return


def _silent_models(counts: Counts, options: Options) -> Iterator[str]:
    """Warn of a model that flags no one. It ties with treat-none, so no verdict shows it."""
    if options.threshold is None:
        return
    for tally in map(counts.tally, counts.study.asked_groupings):
        for model, name in enumerate(counts.study.model_names):
            used = tally.rows(model_table(model))
            flagged = tally.rows_flagged(model, options.threshold)
            expected = used * flagged.sum() / max(used.sum(), 1)
            if which := _named(tally, (flagged == 0) & (expected >= _NOTABLE)):
                yield (
                    f"At a threshold of {options.threshold * 100:.3g}%, {name} flags "
                    f"nobody for {which}: check its scores there."
                )
