"""What the figures assume, in plain words."""

from collections.abc import Iterator
from itertools import product

from netbenefit_spark.analysis.cautions.data import NOTABLE, named
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.grid import Grid, estimator
from netbenefit_spark.analysis.rounding_rule import EXACT, RoundingRule
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study


def method_cautions(context: Context, overall: Grid, rule: RoundingRule = EXACT) -> list[str]:
    """What the figures assume. `overall` is the summary of all rows."""
    study, options = context.study, context.options
    cautions = []
    if not study.patient:
        cautions.append(
            "Rows were taken as independent. If a patient has several, the intervals are "
            "too narrow."
        )
    if study.clustered:
        unit = "patient-day (a calendar day with a prediction)" if study.silenced else "prediction"
        cautions.append(
            f"Rows with the same {', '.join(study.patient)} were taken as one patient's. The "
            f"intervals allow for that, and rates are per {unit}."
        )
    if study.silenced and study.models:
        cautions.append(
            "A risk model's curve is for alerts at the threshold itself. An event is caught only "
            "once, so another cut-off may do better, even if the risks are right."
        )
    if options.prevalence is not None:
        cautions.append(
            f"Cases and controls were reweighted to a prevalence of {options.prevalence * 100:g}%, "
            "assuming the same sampling in every stratum."
        )
    if study.time:
        cautions += _follow_up(study, options, overall, rule)
    if study.time_step:
        cautions.append(f"Times were rounded up to steps of {study.time_step:g}.")
    cautions += [
        f"Using {model} is charged a harm of {harm * 100:g} per 100 {study.unit}."
        for model, harm in (options.harm or {}).items()
        if harm
    ]
    cautions += context.capacity.assumptions()
    cautions += [assumption for scale in context.scales for assumption in scale.assumptions()]
    return [*cautions, *_silent_models(context, rule)]


def _follow_up(study: Study, options: Options, overall: Grid, rule: RoundingRule) -> Iterator[str]:
    for row in (row for row in overall.records() if row.rows_used):
        how = "Loss to follow-up was taken to be unrelated to the outcome"
        if row.estimator != estimator(study):
            why = (
                "Follow-up depends on the score, so loss" if options.risk_bands is None else "Loss"
            )
            how = f"{why} to follow-up was taken to be unrelated to the outcome only within a band"
        yield (
            f"Risks for {row.model} are by {row.estimator}, with {rule.said(row.at_risk)} of "
            f"{rule.said(row.rows_used)} rows still at risk at the horizon. {how}."
        )
    yield from unequal_event_rates(overall)


def unequal_event_rates(overall: Grid) -> Iterator[str]:
    """Warn if two models' bands of risk give the same rows clearly different event rates."""
    rows = list(overall.records())
    for row, banded in product(rows, [row for row in rows if "bands" in row.estimator]):
        apart = abs(row.events - banded.events) > 2 * banded.events**0.5 + 0.1 * row.events
        if apart and row.rows_used == banded.rows_used:
            yield (
                f"Within bands of {banded.model}, the event rate is {banded.prevalence:.1%}, and "
                f"for {row.model} it is {row.prevalence:.1%}. The score that follows risk less "
                "well leaves bias from censoring in its figures."
            )
            return


def _silent_models(context: Context, rule: RoundingRule) -> Iterator[str]:
    """Warn of a model that flags no one. It ties with treat-none, so no verdict shows it."""
    if (threshold := context.options.threshold) is None:
        return
    for tally in context.asked:
        for model, name in enumerate(context.study.model_names):
            used = tally.rows(model_table(model))
            flagged = tally.rows_flagged(model, threshold)
            expected = used * flagged.sum() / max(used.sum(), 1)
            if which := named(tally, (flagged <= rule.limit) & (expected >= NOTABLE)):
                yield (
                    f"At a threshold of {threshold * 100:.3g}%, {name} flags "
                    f"{'hardly anybody' if rule.limit else 'nobody'} for {which}: check its "
                    "scores there."
                )
