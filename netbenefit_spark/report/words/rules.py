"""Whom a strategy flags, in words: at which cut-off, and under which limit on capacity."""

import math

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.report.words.sentences import Row, Wording, percent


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


def is_limited(row: Row) -> bool:
    return bool(getattr(row, "capacity_binds", False))
