"""What a reader must know of the rows before trusting the curves, in plain words."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from unicodedata import normalize

import numpy as np

from netbenefit_spark.analysis.cautions.gaps import doubtful_events, early_end
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.estimation.clusters import by_group, fewest_patients
from netbenefit_spark.analysis.estimation.unscored import (
    left_out_in_use,
    rows_left_out,
    rows_of_unknown_outcome,
)
from netbenefit_spark.analysis.rounding_rule import EXACT, RoundingRule
from netbenefit_spark.arrays import Bools
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.counts.sparse.cells import ROWS
from netbenefit_spark.counts.tables import (
    POPULATION,
    in_use_table,
    model_table,
    pair_table,
    unscored_table,
)
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.names import MISSING, label_of

NOTABLE = 30  # rows
_MOST_NAMED = 5
# Rows that the study asks to leave out, which call for no caution.
_ROUTINE = Reason.repeated_patient, Reason.after_event, Reason.duplicate
_WHY = {
    Reason.missing_outcome: "with no outcome yet",
    Reason.after_event: "at or after the first event",
    Reason.duplicate: "duplicates",
    Reason.tied_duplicate: "duplicates that differ but tie for last (the highest score was kept)",
    Reason.missing_score: "with no score",
    Reason.missing_time: "with no follow-up time",
    Reason.missing_weight: "with no weight",
    Reason.missing_patient: "with no patient id",
    Reason.missing_date: "with no date",
    Reason.repeated_load: "of days that were loaded more than once",
    Reason.missing_lookup: "with no row in a lookup that the filter needs",
    Reason.invalid_outcome: "with an unknown label",
    Reason.invalid_score: "with an invalid score",
    Reason.invalid_time: "with an invalid time",
    Reason.invalid_date: "with an unreadable date",
    Reason.unordered_outcome: "of patients whose outcomes could not be put in order",
}


def listed_by_reason(left_out: Mapping[str, int], rule: RoundingRule = EXACT) -> tuple[int, str]:
    """Return the total of these rows, a patient's other rows aside, and their reasons in words."""
    rows = {why: left_out[reason.name] for reason, why in _WHY.items() if reason.name in left_out}
    return sum(rows.values()), ", ".join(f"{rule.said(n)} {why}" for why, n in rows.items())


def data_cautions(counts: Counts, context: Context, rule: RoundingRule) -> list[str]:
    """Signs that the rows are not all there, or not what they were taken for."""
    study, options = counts.study, context.options
    cautions, by_name = [], rows_left_out(counts, options)
    if any(Reason[name] not in _ROUTINE for name in by_name):
        total, listed = listed_by_reason(by_name, rule)
        share = total / counts.rows_read
        cautions.append(
            f"Some rows were left out: {listed}."
            if rule.limit
            else f"{total:,} of {counts.rows_read:,} rows "
            f"({'under 0.1%' if share < 0.001 else f'{share:.1%}'}) "
            f"{'was' if total == 1 else 'were'} left out: {listed}."
        )
    statuses = set(np.unique(counts.tallies[0].tables[POPULATION].along("statuses")).tolist())
    if statuses and 1 not in statuses and study.time:
        cautions.append(
            f"No event precedes the horizon {study.horizon:g}: check the time unit of "
            f'"{study.time}", and the value given as the event.'
        )
    elif statuses and 1 not in statuses:
        cautions.append(
            f'No row has the event: check how "{study.outcome or study.event_time}" is coded'
            + (", and --time-zone." if study.within else ".")
        )
    return [
        *cautions,
        *_not_looked_up(counts, rule),
        *_one_row_each(counts, context.overall, rule),
        *unscored_rows(counts, context, rule),
        *_few_matches(counts, rule),
        *(caution for scale in context.scales for caution in scale.data_cautions()),
        *doubtful_events(counts, rule),
        *early_end(counts),
        *_lookalikes(counts),
        *_uneven_exclusions(counts, context),
        *_repeated_sources(counts),
    ]


def _not_looked_up(counts: Counts, rule: RoundingRule) -> Iterator[str]:
    if rows := counts.row_counts.not_looked_up.total():
        yield (
            f"For {rule.said(rows)} of {rule.said(counts.rows_read)} rows, a lookup has no row, "
            f"so its columns are {MISSING} there. Check that it has every key, spelt as in "
            "the predictions, and with --lookup-time a row from before each key's first prediction."
        )


def _one_row_each(counts: Counts, overall: Tally, rule: RoundingRule) -> Iterator[str]:
    study = counts.study
    if not (which := study.policy.kept_of_patient):
        return
    if study.model_column:
        said = "Each model's rows were taken as one for each patient,"
    else:
        usable = overall.rows()[0] + overall.rows_excluded(Reason.repeated_patient)[0]
        kept = np.sum(overall.rows_of_model(0).sums.get(ROWS, 0))
        said = f"{rule.said(usable).capitalize()} rows were taken as {rule.said(kept)} patients, "
        said += "each counted once,"
    yield f"{said} by their {which}. That needs ids that are unique across hospitals."


def unscored_rows(counts: Counts, context: Context, rule: RoundingRule = EXACT) -> Iterator[str]:
    """Say which rows each model is judged on. Give no outcomes of a few patients."""
    all_rows, options = counts.tallies[0], context.options
    if older := rows_of_unknown_outcome(counts):
        yield (
            f"Release 0.1.0 counted these rows, and left out {rule.said(older)} for every model "
            "because one had no score. That can flatter a model: count the table again."
        )
    for model, name in enumerate(counts.study.model_names):
        table, in_use = unscored_table(model), in_use_table(model)
        if not (rows := all_rows.rows(table).sum()):
            continue
        whole = (table, model_table(model)) if counts.study.model_column else (POPULATION,)
        could_have = sum(all_rows.rows(t).sum() for t in whole)
        said = f"{name} did not score {rule.said(rows)} of {rule.said(could_have)} rows"
        sides = (
            by_group(all_rows.tables[side]).sum(axis=0) for side in (table, model_table(model))
        )
        if min(map(fewest_patients, sides)) >= rule.fewest:
            events, all_events = (
                all_rows.event_rows(table).sum(),
                sum(all_rows.event_rows(t).sum() for t in whole),
            )
            kind = "rows that an event followed" if counts.study.within else "events"
            said += f", which hold {rule.said(events)} of the {rule.said(all_events)} {kind}"
        for tally in context.asked:
            absent = (tally.rows(model_table(model)) == 0) & (
                sum(map(tally.rows, whole)) >= NOTABLE
            )
            said += f". It scored no row for {named(tally, absent)}" * bool(absent.any())
        if not len(all_rows.tables[model_table(model)]):
            yield f"{name} scored no usable row."
        elif options.missing_score == "no-alert":
            yield f"{said}. They were counted as no alert."
        elif options.missing_score or not all(len(t.tables[in_use]) for t in counts.tallies):
            yield f"{said}. It is judged on the others."
        else:
            yield (
                f"{said}. It is judged on the others. Where counting them as no alert would change "
                "a verdict, that is uncertain: give --missing-score, as drop or no-alert."
            )


def _few_matches(counts: Counts, rule: RoundingRule) -> Iterator[str]:
    """In long format, warn of two models whose rows mostly found no match in each other's."""
    all_rows, names = counts.tallies[0], counts.study.model_names
    for pair in counts.study.pairs if counts.study.model_column else ():
        matched = all_rows.rows(pair_table(*pair)).sum()
        fewer = min(all_rows.rows(model_table(model)).sum() for model in pair)
        if 0 < matched < fewer / 2:
            yield (
                f"{names[pair[0]]} and {names[pair[1]]} each scored {rule.said(fewer)} rows or "
                f"more, but are compared on only the {rule.said(matched)} that are the same "
                "predictions."
            )


def _uneven_exclusions(counts: Counts, context: Context) -> Iterator[str]:
    """Warn of strata with many rows left out, as at a site that records only its events."""
    for tally in context.asked:
        excluded, used = left_out_in_use(context, tally, range(len(counts.study.scores)))
        if which := named(tally, (excluded >= NOTABLE) & (excluded > used / 2)):
            yield f"Over a third of the rows were left out for {which}. Figures there may mislead."


def _repeated_sources(counts: Counts) -> Iterator[str]:
    """Warn if sites share a source. It is no error, since hospitals may use the same path."""
    for origin, other in combinations(counts.origins, 2):
        if origin.may_share_rows_with(other):
            yield (
                f'The sites "{origin.site}" and "{other.site}" were counted from tables of the '
                "same name, over the same dates. If that is one table, its rows count twice."
            )
            return


def named(tally: Tally, strata: Bools) -> str:
    names = ["/".join(tally.keys[at]) for at in np.flatnonzero(strata)]
    more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
    return f"{label_of(tally.columns)} {', '.join(names[:_MOST_NAMED])}{more}" * bool(names)


def _lookalikes(counts: Counts) -> Iterator[str]:
    """Warn of strata that differ only in case or padding, such as UK and "uk "."""
    study, named_values = counts.study, {}
    for name, _ in study.strata:
        tally = next(tally for tally in counts.tallies if name in tally.columns)
        named_values[name] = {key[tally.columns.index(name)] for key in tally.keys}
    if study.model_column:
        named_values[label_of(study.model_column)] = set(study.model_names)
    for name, values in named_values.items():
        folded = {
            " ".join(normalize("NFKC", value).casefold().split()).rstrip(".") for value in values
        }
        if len(folded) < len(values):
            yield (
                f'Some values of "{name}" differ only in letter case, spacing or the like. '
                "They were kept apart."
            )
