"""Whom a strategy flags, in words: at which cut-off, and under which limit on capacity."""

import math
from collections.abc import Iterator, Mapping
from types import SimpleNamespace

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.report.words.sentences import Row, Wording, percent, signed_per_100
from netbenefit_spark.study.names import OVERALL, label_of
from netbenefit_spark.study.study import Grouping

_MOST_NAMED = 5


def treat_all(words: Wording) -> str:
    """Return treat-all as an instruction."""
    return (
        f"treat a random {percent(words.capacity)}" if words.capacity else words.defaults.treat_all
    )


def treating_all(words: Wording) -> str:
    limit = words.capacity
    return f"treating a random {percent(limit)}" if limit else words.defaults.treating_all


def has_rules(words: Wording) -> bool:
    """Whether any rule can differ from alerting at the threshold itself."""
    return bool(words.capacity) or not all(scale.is_risk for scale in words.scales.values())


def limit_columns(words: Wording) -> list[str]:
    """Return the further columns of the curves that the page shows for each stratum."""
    return ["capacity_cost"] if words.capacity else []


def alert_rule(row: Row, words: Wording) -> str:
    if row.reason in MISTAKES:
        return "none, until the doubt about the input is settled"
    if is_limited(row):  # the lowest score that is reached would flag too many, as a cut-off
        return "alert for the worst scores that capacity allows"
    if math.isnan(row.cutoff):
        return "alert for nobody"
    return "alert at {} or {}".format(*words.scales[row.model].cutoff_in_words(row.cutoff))


def advised_rule(row: Row, words: Wording) -> str:
    """`row` is one of the decisions, whose cut-off is within capacity."""
    if not is_limited(row) or math.isnan(row.cutoff):
        return alert_rule(row, words)
    score, side = words.scales[row.model].cutoff_in_words(row.cutoff)
    return f"alert at {score} or {side}, and for the next worst scores while capacity lasts"


def rule_in_force(row: Row, words: Wording) -> str:
    """Say what the rule is, unless it is the threshold itself."""
    differs = is_limited(row) or not words.scales[row.model].is_risk
    return f"That is with the rule: {alert_rule(row, words)}." if differs else ""


def cost_of_the_limit(curve: Row, words: Wording) -> str:
    if not (words.capacity and is_limited(curve)) or math.isnan(curve.capacity_cost):
        return ""
    verb = "costs" if curve.capacity_cost >= 0 else "spares a loss of"
    amount = words.figure(abs(curve.capacity_cost))
    return f"The limit of {percent(words.capacity)} {verb} {amount} per 100."


def where_the_limit_binds(curves: Mapping[Grouping, list[Row]], words: Wording) -> Iterator[str]:
    """Yield a line for each grouping. `curves` has one model's strata, at one threshold."""
    for grouping, strata in curves.items() if words.capacity else ():
        bound = sorted(
            filter(is_limited, strata),
            key=lambda stratum: (math.isnan(stratum.capacity_cost), -stratum.capacity_cost),
        )
        costs = [
            f"{name_of(stratum, grouping)} ({signed_per_100(stratum.capacity_cost)})"
            for stratum in bound[:_MOST_NAMED]
        ]
        where = f" by {label_of(grouping)} in {len(bound):,} of {len(strata):,}" if grouping else ""
        if bound:
            yield (
                f"Capacity binds{where}, at this cost in {words.events} per 100 {words.rows}: "
                f"{', '.join(costs)}{', and more' * (len(bound) > _MOST_NAMED)}."
            )
        elif not grouping:
            yield "Over all rows, its alerts are within capacity."


def name_of(stratum: SimpleNamespace, grouping: Grouping) -> str:
    return "/".join(getattr(stratum, column) for column in grouping) or OVERALL


def is_limited(row: Row) -> bool:
    return bool(getattr(row, "capacity_binds", False))
