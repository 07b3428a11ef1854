"""The strata that need attention, with false alarms held down across all of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from netbenefit_spark.analysis.blocks import blocks
from netbenefit_spark.analysis.intervals import Intervals
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.analysis.strategies import model_strategy
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.study.names import label_of

Stratum = tuple[tuple[str, str], ...]  # each column with its value


@dataclass(frozen=True)
class Breach:
    kind: str  # worse_than_treat_none, worse_than_treat_all, fallen or excluded
    by: str
    stratum: dict[str, str]
    model: str | None
    value: float  # the shortfall in net benefit, the change in gain, or the share left out
    bound: float  # the least bad value that the data allow


@dataclass(frozen=True)
class Findings:
    breaches: list[Breach]
    tests: int
    unjudged: int  # pairs of stratum and model that have no interval


@dataclass(frozen=True)
class _Limits:
    value: float
    low: float
    high: float


def find_breaches(
    current: Result,
    baseline: Result | None,
    models: list[str],
    threshold: float,
    false_alarm: float,
    most_excluded: float,
) -> Findings:
    """If nothing is amiss anywhere, the chance of any breach is at most `false_alarm`."""
    strata = sum(len(tally.keys) for tally in current.tallies)
    tests = strata * (len(models) * (4 if baseline else 2) + 1)
    tail = false_alarm / tests  # Bonferroni: sound however the strata overlap
    now = _contrasts(current, models, threshold, tail)
    before = _contrasts(baseline, models, threshold, tail) if baseline else {}
    breaches = []
    for (stratum, model), contrasts in now.items():
        where = label_of(tuple(column for column, _ in stratum)), dict(stratum), model
        for default, limits in contrasts.items():
            if limits.high < 0:
                breaches.append(Breach(f"worse_than_{default}", *where, limits.value, limits.high))
        if (stratum, model) in before:
            new, old = _gain(contrasts), _gain(before[stratum, model])
            change = new.value - old.value
            bound = change + float(np.hypot(new.high - new.value, old.value - old.low))
            if bound < 0:
                breaches.append(Breach("fallen", *where, change, bound))
    for tally in current.tallies:
        breaches += _exclusions(tally, most_excluded, tail)
    unjudged = sum(bool(np.isnan(_gain(contrasts).high)) for contrasts in now.values())
    return Findings(breaches, tests, unjudged)


def _contrasts(
    result: Result, models: list[str], threshold: float, tail: float
) -> dict[tuple[Stratum, str], dict[str, _Limits]]:
    found: dict[tuple[Stratum, str], dict[str, _Limits]] = {}
    for tally in result.tallies:
        strata = [tuple(zip(tally.columns, key, strict=True)) for key in tally.keys]
        for block in blocks(result.context, tally, np.array([threshold])):
            for name in models:
                strategy = model_strategy(block, result.study.model_names.index(name))
                intervals = Intervals(strategy.proportions, 1 - 2 * tail, exact=True)
                against = {
                    "treat_none": strategy.net_benefit(intervals),
                    "treat_all": strategy.over_treat_all(intervals),
                }
                for default, estimate in against.items():
                    rows = np.hstack([estimate.value, estimate.low, estimate.high]).tolist()
                    for stratum, row in zip(strata[block.strata], rows, strict=True):
                        found.setdefault((stratum, name), {})[default] = _Limits(*row)
    return found


def _gain(contrasts: dict[str, _Limits]) -> _Limits:
    return _Limits(*np.min([(c.value, c.low, c.high) for c in contrasts.values()], axis=0).tolist())


def _exclusions(tally: Tally, most: float, tail: float) -> Iterator[Breach]:
    used, excluded = tally.rows(), tally.rows_excluded()
    lowest = np.where(excluded > 0, special.betaincinv(excluded, used + 1, tail), 0)
    for at in np.flatnonzero(lowest > most):
        stratum = dict(zip(tally.columns, tally.keys[at], strict=True))
        share = float(excluded[at] / (excluded[at] + used[at]))
        yield Breach("excluded", label_of(tally.columns), stratum, None, share, float(lowest[at]))
