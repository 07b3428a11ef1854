"""What a validation paper reports of a model (TRIPOD+AI), each with its interval."""

from dataclasses import replace

import numpy as np
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.estimation.binary import Binary
from netbenefit_spark.analysis.estimation.limits.influence import (
    on_logit_scale,
    standard_error,
    wald,
)
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate
from netbenefit_spark.analysis.performance.accuracy import score_sums
from netbenefit_spark.analysis.performance.auroc import auroc, auroc_error
from netbenefit_spark.analysis.performance.calibration import OBSERVED, event_rates
from netbenefit_spark.analysis.performance.logistic import (
    bucket_logits,
    bucket_scores,
    fit_logistic,
)
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.counts.tables import SCORE_SQUARED
from netbenefit_spark.counts.tally import Tally

_MANY_EVENTS = 20
_OUTCOMES = np.array([[0], [1]])  # by status


def validation_columns(context: Context, tally: Tally, model: int) -> dict[str, Floats]:
    """Return the figures by stratum, on the rows that the model scored."""
    binary, rate = context.binary(tally, model), event_rates(context, tally, model)
    n, observed = rate["n"], Estimate(*(rate[name].clip(0) for name in OBSERVED))
    if (unknown := np.isnan(observed.value)).any():
        binary = Binary(binary.cells.where(~unknown[binary.cells.along("strata")]))
    ranking = auroc(context, tally, model, binary)
    value = np.where(ranking.unknown, np.nan, ranking.value)
    concordant = on_logit_scale(wald(context, binary, value, auroc_error(context, binary)))
    brier = observed_expected = intercept = slope = Estimate(*[n * np.nan] * 4)
    if context.scales[model].is_risk:
        scores = bucket_scores(context, tally, model)
        expected = ratio(score_sums(tally, model, context).sum(axis=(1, 2)), n)
        if context.reweighting:  # the event rate is then given, not seen
            observed = replace(brier, value=observed.value)
        observed_expected = Estimate(*(ratio(rate, expected) for rate in vars(observed).values()))
        intercept, slope = _calibration(context, binary, scores)
        brier = _brier(context, tally, model, binary, scores)
        if context.study.time:
            brier = _with_few_events(brier, observed, binary)
    return {
        **concordant.columns("auroc"),
        "auroc_bound": ranking.bound,
        **brier.columns("brier"),
        **observed_expected.columns("observed_expected"),
        **intercept.columns("calibration_intercept"),
        **slope.columns("calibration_slope"),
    }


def _brier(context: Context, tally: Tally, model: int, binary: Binary, scores: Floats) -> Estimate:
    weight = binary.weight
    n, events = weight.sum(axis=(1, 2)), weight[:, 1].sum(axis=1)
    squares = score_sums(tally, model, context, SCORE_SQUARED).sum(axis=(1, 2))
    among_events = score_sums(tally, model, context)[:, 1].sum(axis=1)
    value = ratio(squares - 2 * among_events + events, n).clip(0)
    errors = (_OUTCOMES - scores[:, None]) ** 2
    mean = ratio((weight * errors).sum(axis=(1, 2)), n)
    if context.study.time:  # the exact sums of scores cannot take the censoring weights
        value = mean
    se = standard_error(context, binary, ratio(errors - mean[:, None, None], n[:, None, None]))
    return on_logit_scale(wald(context, binary, value, se))


def _with_few_events(brier: Estimate, risk: Estimate, binary: Binary) -> Estimate:
    """Few events with censoring weights are far from normal. Each moves the score by at most 1."""
    few = binary.rarer_rows < _MANY_EVENTS
    low, high = ((brier.value + end - risk.value).clip(0, 1) for end in (risk.low, risk.high))
    low, high = np.fmin(low, brier.low), np.fmax(high, brier.high)
    return replace(brier, low=np.where(few, low, brier.low), high=np.where(few, high, brier.high))


def _calibration(context: Context, binary: Binary, scores: Floats) -> tuple[Estimate, Estimate]:
    """Return the intercept, with the slope fixed at 1, and the slope."""
    weight, study = binary.weight, context.study
    x = bucket_logits(scores, weight)
    plain = not (study.weight or study.clustered or study.time or context.reweighting)
    estimates = []
    for at, precision in enumerate((np.inf, 0.0)):
        intercept, slope = fit = fit_logistic(weight, x, precision)
        risk = special.expit(intercept[:, None] + slope[:, None] * x)
        variance = weight.sum(axis=1) * risk * (1 - risk)
        term = np.ones_like(x)
        if not precision:  # the part of x that the intercept cannot stand in for
            term = x - ratio((variance * x).sum(axis=1), variance.sum(axis=1))[:, None]
        inverse = ratio(1, (variance * term**2).sum(axis=1))
        influence = (_OUTCOMES - risk[:, None]) * (term * inverse[:, None])[:, None]
        se = np.sqrt(inverse) if plain else standard_error(context, binary, influence)
        estimates.append(wald(context, binary, fit[at], se))
    return estimates[0], estimates[1]
