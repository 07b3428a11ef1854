"""What a reader must know before trusting the curves, in plain words."""

from collections.abc import Iterator
from unicodedata import normalize

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.ledger import Reason
from netbenefit_spark.counting.tally import model_table
from netbenefit_spark.study.options import Options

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
}


def data_cautions(counts: Counts) -> list[str]:
    """Signs that the rows are not all there, or not what they were taken for."""
    study, rows = counts.study, counts.ledger.by_reason()
    cautions = []
    if left_out := {why: rows[reason] for reason, why in _WHY.items() if rows[reason]}:
        total = sum(left_out.values())
        share = total / counts.rows_read
        listed = ", ".join(f"{number:,} {why}" for why, number in left_out.items())
        cautions.append(
            f"{total:,} of {counts.rows_read:,} rows "
            f"({'under 0.1%' if share < 0.001 else f'{share:.1%}'}) "
            f"{'was' if total == 1 else 'were'} left out: {listed}."
        )
    statuses = set(counts.tallies[0].tables[model_table(0)].coordinates()[3].tolist())
    if 1 not in statuses and study.time:
        cautions.append(
            f"No event precedes the horizon {study.horizon:g}: check the time unit of "
            f'"{study.time}", '
            "and the value given as the event."
        )
    elif 1 not in statuses:
        cautions.append(f'No row has the event: check how "{study.outcome}" is coded.')
    elif statuses == {1} and not study.time:
        cautions.append("Every row has the event: the non-events may still be pending.")
    return cautions + list(_lookalikes(counts))


def _lookalikes(counts: Counts) -> Iterator[str]:
    """Strata stay as written, but UK and "uk " are more likely a slip than two places."""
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


def method_cautions(counts: Counts, options: Options) -> list[str]:
    """What the figures assume."""
    study = counts.study
    cautions = []
    if not study.patient:
        cautions.append(
            "Rows were taken as independent. If a patient has several, the intervals are "
            "too narrow."
        )
    if study.per_patient:
        which = {"max": "highest score"}.get(study.per_patient, f"{study.per_patient} row")
        repeats = counts.ledger.by_reason()[Reason.repeated_patient]
        cautions.append(
            f"Each patient counts once, by their {which}; {repeats:,} other rows were set aside."
        )
    if options.prevalence is not None:
        cautions.append(
            f"Cases and controls were reweighted to a prevalence of {options.prevalence * 100:g}%, "
            "assuming the same sampling in every stratum."
        )
    if study.time:
        within = " within 5% bands of risk" * options.risk_bands
        cautions.append(f"Loss to follow-up was taken to be unrelated to the outcome{within}.")
    return cautions
