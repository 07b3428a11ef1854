"""Choosing an earlier result to compare with as a whole, and saying what that cannot show."""

from collections.abc import Iterator
from datetime import date
from itertools import islice

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.data import NOTABLE, named
from netbenefit_spark.analysis.cautions.notes import Note, strata_of
from netbenefit_spark.analysis.cautions.outage_effects import strata_inside
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.errors import NetBenefitError, UsageError, without_secrets
from netbenefit_spark.monitoring.case_mix import strata_with_another_mix
from netbenefit_spark.monitoring.daily.patients import rows_per_patient, strata_in
from netbenefit_spark.pipeline.checking.memory import question_of
from netbenefit_spark.pipeline.checking.results import Results
from netbenefit_spark.pipeline.publishing.published import Published, days_of, open_published
from netbenefit_spark.study.names import PERIOD, label_of, natural_order
from netbenefit_spark.study.outages import Outage

_MOST_TRIED = 3
_OTHER_MIX = (
    "A stratum that is partly or wholly missing, here or in the baseline, has changed the mix of "
    "patients. So no fall was looked for overall, nor in the groupings that it cuts across."
)
_FEWEST_MISSED = 40  # patients that a stratum of the baseline should have had by now


def given_baseline(folder: str, current: Published, models: list[str]) -> Published:
    baseline = open_published(folder, current.result.options.threshold)
    now, then = current.days, baseline.days
    shared = now.cut_to(then) if now.bounded and then.bounded else None
    if baseline.manifest["files"]["counts.parquet"] == current.manifest["files"]["counts.parquet"]:
        raise UsageError(
            f"the baseline {baseline.folder} is the result itself: give an earlier one."
        )
    if now.last and then.last and then.last > now.last:
        raise UsageError(
            f"the baseline ({then}) is later than the result ({now}): give an earlier one."
        )
    if shared and shared.length > min(now.length, then.length) / 2:
        raise UsageError(
            f"the baseline ({then}) shares {shared.length:,} days with the result ({now}), which "
            "would hide a fall. Give an earlier one, or have --baseline-root choose."
        )
    _check_comparable(current.result, baseline.result, models)
    return baseline


def latest_baseline(
    results: Results, current: Published, models: list[str], has_series: bool
) -> tuple[Published | None, list[Note]]:
    """Return the latest of the `results` that ends before the current one begins, if any.

    If the current one `has_series`, a result that was monitored is in its history already.
    """
    notes, first = list[Note](), current.days.first or date.min
    earlier = (
        (folder, manifest)
        for folder, manifest in results.manifests(results.earlier)
        if (days_of(manifest).last or date.max) < first
    )
    for folder, manifest in islice(earlier, _MOST_TRIED):
        if has_series and manifest.get("monitor"):
            break
        try:
            return given_baseline(str(folder), current, models), notes
        except NetBenefitError as error:
            said = f"{without_secrets(str(folder))} was passed over as the baseline: {error}"
            notes.append(Note("baseline", said))
    return None, notes


def _check_comparable(current: Analysis, baseline: Analysis, models: list[str]) -> None:
    shared = [name for name in models if name in baseline.study.model_names]

    def question(result: Analysis) -> dict[str, object]:
        options = result.options
        return question_of(result.study) | {
            "prevalence": options.prevalence,
            "missing_score": options.missing_score == "no-alert",
            "harm": {name: options.harm_of(name) for name in shared},
        }

    now, then = question(current), question(baseline)
    differing = [name for name in now if now[name] != then[name]]
    if not current.study.model_column:  # in long format, models come and go
        differing += [f'model "{m}"' for m in models if m not in shared]
    if differing:
        raise UsageError(
            f"the baseline answers another question: it differs in {', '.join(differing)}."
        )


def vanished_strata(
    current: Published, baseline: Published, outages: list[Outage]
) -> Iterator[Outage]:
    """Yield the strata that stopped too long before a nightly job's window for the job to see."""
    now, then = current.result.counts, baseline.result.counts
    nightly = all(origin.checks and origin.checks.days for origin in now.origins)
    same_filter = {o.where for o in now.origins} == {o.where for o in then.origins}
    if not (nightly and same_filter and baseline.days.bounded):
        return
    known = {pair for outage in outages for pair in outage.where.items()}
    for column in (name for name, _ in now.study.strata if name in then.study.stratum_names):
        gone = sorted(_values(then, column) - _values(now, column), key=natural_order)
        strata = [((column, value),) for value in gone]
        tally, place = strata_in(then, (column,), strata)
        rows = np.bincount(place + 1, tally.rows() + tally.rows_excluded(), len(gone) + 1)[1:]
        expected = rows * current.days.length / baseline.days.length
        patients = np.minimum(rows, expected) / rows_per_patient(then, strata)[0]
        for value, lost, lost_patients in zip(gone, expected.tolist(), patients, strict=True):
            stratum = column, value
            if lost_patients >= _FEWEST_MISSED and stratum not in known:
                yield Outage("stratum_missing", "rows", stratum, current.days, 0, lost, lost)


def _values(counts: Counts, column: str) -> set[str]:
    tally, _ = strata_in(counts, (column,), [])
    return {key[tally.columns.index(column)] for key in tally.keys}


def not_compared(
    current: Analysis, baseline: Analysis, models: list[str], outages: list[Outage]
) -> Iterator[Note]:
    """Yield a note on each model, grouping or stratum that is in just one of the two results.

    A stratum gets no note if an outage names it, or if it is too small to be missed.
    """
    now, then = current.study.model_names, baseline.study.model_names
    for model in dict.fromkeys(then + now) if current.study.model_column else ():
        if model not in now:
            yield Note("baseline", f"{model} has rows in the baseline, and none in this result.")
        elif model not in then:
            said = f"{model} has no rows in the baseline, so no fall was looked for."
            yield Note("baseline", said)
    if any(() in strata_with_another_mix(current, baseline, model) for model in models):
        yield Note("baseline", _OTHER_MIX)
    before = {tally.columns: tally for tally in baseline.tallies}
    for tally in (tally for tally in current.tallies if PERIOD not in tally.columns):
        by, old = label_of(tally.columns), before.get(tally.columns)
        if old is None:
            said = f"The baseline was not made --by {by}, so no fall was looked for there."
            yield Note("baseline", said)
            continue
        present = set(tally.keys)
        gone = np.array([key not in present for key in old.keys]) & (old.rows() >= NOTABLE)
        gone &= ~strata_inside(old, (outage for outage in outages if outage.where))
        if gone.any():
            said = f"The baseline has rows for {named(old, gone)}, and this result has none."
            yield Note("baseline", said, strata_of(old, gone))
