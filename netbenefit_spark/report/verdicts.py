"""The report's answers in words, one for each threshold. The page only picks among them."""

import math
from typing import Any

from netbenefit_spark.analysis.reasons import UNSETTLED
from netbenefit_spark.report.sentences import (
    Wording,
    meaning,
    per_100,
    percent,
    percent_ranges,
    span_per_100,
)

Row = Any  # a record of the table that each function names

_ROUNDING = 1e-14
_ANSWERS = {"useful": "Yes", "harmful": "No", "uncertain": "Not clear", "unknown": "Cannot tell"}


def ranges(summary: Row) -> str:
    useful, harmful = map(percent_ranges, (summary.useful_thresholds, summary.harmful_thresholds))
    if not (useful or harmful or summary.uncertain_thresholds):
        ahead = percent_ranges(summary.gain_positive)
        return "There is no interval, so no verdict." + (
            f" By the estimate alone, it beats treating everyone and no one at {ahead}."
            if ahead
            else ""
        )
    good = (
        f"It beats both treating everyone and treating no one at {_thresholds(useful)}."
        if useful
        else "At no threshold is it shown to beat both treating everyone and treating no one."
    )
    return good + (f" It does worse than one of them at {harmful}." if harmful else "")


def model_at(curve: Row, words: Wording, level: float) -> dict[str, str]:
    verdict = curve.verdict if isinstance(curve.verdict, str) else "unknown"
    why = _why(curve.reason) if verdict == "unknown" or curve.reason in UNSETTLED else ""
    return {
        "verdict": verdict,
        "answer": f"{_ANSWERS[verdict]} at a threshold of {percent(curve.threshold)}",
        "text": f"{_gain(curve, words, level)} {why}".strip(),
    }


def _gain(curve: Row, words: Wording, level: float) -> str:
    if math.isnan(curve.gain):
        return ""
    against_everyone = curve.treat_all > _ROUNDING
    default = "treating everyone" if against_everyone else "treating no one"
    interval = _interval(curve.gain_low, curve.gain_high, level, curve.gain < 0)
    if curve.gain == 0:
        return f"It does no better than {default}."
    if curve.gain > 0 and not against_everyone:  # the gain is the net benefit
        return f"Using it is {meaning(curve.gain, words)}{interval}."
    return (
        f"Against {default}, it {'gains' if curve.gain > 0 else 'loses'} the equivalent of "
        f"{per_100(curve.gain)} {words.events} found per 100 {words.rows}{interval}."
    )


def pair_at(comparison: Row, words: Wording, level: float) -> str:
    difference, low, high = (
        comparison.difference,
        comparison.difference_low,
        comparison.difference_high,
    )
    one, other = comparison.model, comparison.versus
    if math.isnan(difference):
        return f"{one} and {other} cannot be compared. {_why(comparison.reason)}"
    if difference == 0:
        return f"{one} and {other} do equally well{_interval(low, high, level)}."
    ahead, behind = (one, other) if difference > 0 else (other, one)
    lead = f"{per_100(difference)} {words.events} per 100 {words.rows}"
    lead += _interval(low, high, level, difference < 0)
    if low > 0 or high < 0:
        return f"{ahead} is better than {behind}, by the equivalent of {lead}."
    doubt = _why(comparison.reason) if math.isnan(low) else "That could be chance."
    return f"{ahead} is ahead of {behind} by the equivalent of {lead}. {doubt}"


def new_site_at(pooled: Row, words: Wording, level: float) -> str:
    if math.isnan(pooled.gain):
        return f"No estimate. {_why(pooled.reason)}"
    chance = pooled.p_useful_new_site
    said = [
        f"The typical site {'loses' if pooled.gain < 0 else 'gains'} {per_100(pooled.gain)} "
        f"per 100 {words.rows}"
        f"{_interval(pooled.gain_low, pooled.gain_high, level, pooled.gain < 0)}.",
        f"A new site can expect a gain of "
        f"{span_per_100(pooled.new_site_gain_low, pooled.new_site_gain_high)}.",
    ]
    if not math.isnan(chance):
        stated = "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
        said.append(f"The chance that the model is useful there is {stated}.")
    return " ".join([*said, _why(pooled.reason)]).strip()


def _thresholds(ranges: str) -> str:
    return f"thresholds of {ranges}" if " " in ranges else f"a threshold of {ranges}"


def _interval(low: float, high: float, level: float, as_loss: bool = False) -> str:
    if math.isnan(low) or math.isnan(high):
        return ""
    span = span_per_100(-high, -low) if as_loss else span_per_100(low, high)
    return f" ({percent(level)} interval {span})"


def _why(reason: object) -> str:
    return f"{reason[0].upper()}{reason[1:]}." if isinstance(reason, str) else ""
