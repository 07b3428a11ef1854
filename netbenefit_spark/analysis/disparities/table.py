"""The disparities table: where a score means another risk than in the rest of its grouping."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.strategies import Strategy, default_strategy
from netbenefit_spark.analysis.curves.table import strategy_grid
from netbenefit_spark.analysis.disparities.rest import Rest, Share, difference, quotient
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.estimation.limits.influence import FEWEST_EVENTS
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate
from netbenefit_spark.analysis.grid import Grid, first_of
from netbenefit_spark.analysis.performance.accuracy import score_sums, weight_by_bucket
from netbenefit_spark.analysis.performance.logistic import (
    bucket_logits,
    bucket_scores,
    fit_logistic,
)
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.options import FALSE_ALARM
from netbenefit_spark.study.study import Grouping

MATTERS = 1.2  # the ratio of a stratum's O:E to the rest's, either way
_FEWEST_PATIENTS = 10
_ALONE = "there is no other stratum to compare with"
_IN_THE_REST = "the difference comes from another stratum, which differs by more"
_COMPARED = "sensitivity", "specificity"


def compared_within(grouping: Grouping) -> Grouping:
    """Return the columns whose values a stratum shares with its rest.

    A bad site must not be taken for bias against the patients that it happens to have.
    """
    return grouping[:1] if len(grouping) > 1 else ()


def shares(context: Context, tally: Tally) -> Grid:
    """Return what `disparities` needs of each stratum. The strata may be a piece of a grouping."""

    def columns(strategy: Strategy, model: int) -> dict[str, Any]:
        block = strategy.block
        scored = default_strategy(block, model_table(model), treat=True)
        found = {name: strategy.share(name) for name in _COMPARED} | {"risk": scored.share("ppv")}
        why = reasons.unknown_estimate(block, scored.proportions) | dict(strategy.mistakes)
        why[reasons.ONLY_EVENTS] = np.asarray(strategy.only_events)
        return {
            **{
                f"{name}:{field}": values
                for name, share in found.items()
                for field, values in Share.of(share)._asdict().items()
            },
            "expected": _expected(context, block.tally, model)[:, None],
            "unsound": first_of(why),
            "no_interval": first_of(reasons.unknown_interval(block, scored.proportions)),
        }

    return strategy_grid(context, tally, context.study.model_names, columns)


def disparities(context: Context, tally: Tally, of_strata: Grid) -> Grid:
    """`tally` has a whole grouping, and `of_strata` its `shares`, at the one threshold."""
    grid = Grid(of_strata.axes)
    parents = tally.parents(compared_within(tally.columns))
    for model in range(len(context.study.scores)):
        own = {name: values[:, model, 0] for name, values in of_strata.columns.items()}
        rest = Rest(parents, np.equal(own["unsound"], None))  # type: ignore[call-overload]
        grid.put(_columns(context, tally, model, own, rest), model=model, threshold=0)
    return grid


def _columns(
    context: Context, tally: Tally, model: int, own: dict[str, Array], rest: Rest
) -> dict[str, Array]:
    def share(name: str) -> Share:
        return Share(*(own[f"{name}:{field}"] for field in Share._fields))

    risk, expected, level = share("risk"), own["expected"], context.options.level
    if context.reweighting:
        risk = risk._replace(variance=np.nan * risk.variance)

    def ratio_to(rest: Rest, level: float) -> Estimate:
        others = rest.share(risk)
        scale = ratio(ratio(rest.sum(expected), others.whole), ratio(expected, risk.whole))
        risks = quotient(risk.estimate(level), others.estimate(level))
        return Estimate(*(scale * figure for figure in vars(risks).values()))

    def is_off(found: Estimate) -> Bools:
        higher = (found.low > 1) & ~(found.value < MATTERS)
        return np.asarray(rest.sound & (higher | (found.high < 1) & (found.value <= 1 / MATTERS)))

    # Each grouping has an equal part of the false alarms, so that many sites hide no subgroup.
    tests = len(context.asked) * len(context.study.scores) * len(tally.keys)
    strict, found = 1 - FALSE_ALARM / max(tests, 1), ratio_to(rest, level)
    usual, patients = ratio(rest.sum(risk.part), rest.sum(expected)), ratio(1, risk.step)
    events = ratio(np.fmax(risk.part, usual * expected), risk.whole) * patients
    is_large = (patients >= _FEWEST_PATIENTS) & (events >= FEWEST_EVENTS)
    differs = suspect = is_large & is_off(ratio_to(rest, strict))
    if suspect.sum() > 1:  # one badly scored stratum shifts the rest of every other
        strengths = np.log(np.nan_to_num(found.value, nan=np.inf).clip(1e-9, 1e9)) * suspect
        without_stronger = replace(rest, strengths=strengths)
        is_alone = without_stronger.sum(risk.whole) == 0
        differs = suspect & (is_alone | is_off(ratio_to(without_stronger, strict)))
    observed_expected = ratio(risk.part, expected)
    why = {
        _ALONE: rest.sum(risk.whole) == 0,
        "with --silence a marker has no risk for each row, so no O:E": np.isnan(expected),
        "O:E has no interval with a given prevalence": bool(context.reweighting),
        "the rest has no event, or a score predicts none": np.isnan(found.value),
        _IN_THE_REST: suspect & ~differs,
        "too few patients or events to be named": ~is_large,
        "this stratum or its rest has only one outcome": np.logical_or(
            *(np.isin(ratio(side.part, side.whole), (0, 1)) for side in (risk, rest.share(risk)))
        ),
        "alerts have no specificity": context.study.silenced,
        "under a capacity, a shift of all scores would flag the same patients": differs
        & (context.capacity.limit is not None),
    }
    reason = np.where(own["no_interval"].astype(bool), own["no_interval"], first_of(why))
    columns = {"observed_expected": observed_expected, **found.limits("observed_expected_ratio")}
    for name in _COMPARED:
        here, others = share(name).estimate(level), rest.share(share(name)).estimate(level)
        columns |= {name: here.value, **difference(here, others).limits(f"{name}_difference")}
    return columns | {
        "differs": differs,
        **_consequences(context, tally, model, differs, usual),
        "reason": np.where(rest.sound, reason, own["unsound"]),
    }


def _risks(context: Context, tally: Tally, model: int) -> Floats:
    """Return the risk of each (stratum, bucket). A marker's is the one fitted to all rows."""
    if context.scales[model].is_risk:
        return bucket_scores(context, tally, model)
    return np.tile([0, *tally.binnings[model_table(model)].edges], (len(tally.keys), 1))


def _expected(context: Context, tally: Tally, model: int) -> Floats:
    if context.scales[model].is_risk:
        return np.asarray(score_sums(tally, model, context).sum(axis=(1, 2)))
    rows = weight_by_bucket(tally.tables[model_table(model)], context).sum(axis=1)
    expected = (rows * _risks(context, tally, model)).sum(axis=1)
    return np.asarray(np.nan * expected if context.study.silenced else expected)


def _consequences(
    context: Context, tally: Tally, model: int, differs: Bools, usual: Floats
) -> dict[str, Floats]:
    """Count whom a stratum would flag or spare, if its scores had the `usual` O:E of its rest.

    A difference in sensitivity would not do: a group at lower risk rightly has a lower one.
    """
    missed, needless = np.full((2, len(differs)), np.nan)
    chosen = differs & (usual > 0) & (context.capacity.limit is None)
    if chosen.any():
        strata, threshold = tally.only(chosen), context.thresholds[0]
        risks, weight = _risks(context, strata, model), context.binary(strata, model).weight
        events = weight[:, 1] / usual[chosen, None]
        as_usual = np.stack([weight.sum(axis=1) - events, events], axis=1)
        shift = fit_logistic(as_usual, bucket_logits(risks, weight), np.inf)[0]
        cutoff = special.expit(special.logit(threshold) - shift)
        has_none, has_only = as_usual.sum(axis=-1).T[::-1] <= 1e-9  # no finite shift gives those
        cutoff = np.select([has_none, has_only], [np.inf, 0], cutoff)[:, None]
        flagged = tally.binnings[model_table(model)].edges_below([threshold]) > 0
        others, cases = context.yields(strata, model).weight.swapaxes(0, 1)
        unknown = np.where(np.isnan(cutoff[:, 0]), np.nan, 0)
        missed[chosen] = (cases * (~flagged & (risks >= cutoff))).sum(axis=1) + unknown
        needless[chosen] = (others * (flagged & (risks < cutoff))).sum(axis=1) + unknown
    return {"cases_missed": missed, "needless_interventions": needless}
