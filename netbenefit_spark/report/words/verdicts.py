"""The report's answers in words, one for each threshold. The page only picks among them."""

import math

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.estimation.reasons import UNSETTLED
from netbenefit_spark.report.words.rules import cost_of_the_limit, rule_in_force
from netbenefit_spark.report.words.sentences import (
    Row,
    Wording,
    capitalized,
    chance,
    percent,
    percent_ranges,
)

_ANSWERS = {"useful": "Yes", "harmful": "No", "uncertain": "Not clear", "unknown": "Cannot tell"}


def ranges(summary: Row, words: Wording) -> str:
    both = words.defaults.both
    useful, harmful = map(percent_ranges, (summary.useful_thresholds, summary.harmful_thresholds))
    if not (useful or harmful or summary.uncertain_thresholds):
        ahead = percent_ranges(summary.gain_positive)
        return "There is no interval, so no verdict." + (
            f" By the estimate alone, it beats {both} at {ahead}." if ahead else ""
        )
    if summary.reason in MISTAKES and not (useful or harmful):
        return "There is no verdict, until the doubt about its input is settled."
    good = (
        f"It beats both {both} at {_thresholds(useful)}."
        if useful
        else f"At no threshold is it shown to beat both {both}."
    )
    return good + (f" It does worse than one of them at {harmful}." if harmful else "")


def model_at(curve: Row, words: Wording) -> dict[str, str]:
    """`curve` is a row of the shown figures of all patients."""
    verdict = curve.verdict if isinstance(curve.verdict, str) else "unknown"
    answer, explained = _ANSWERS[verdict], verdict == "unknown" or curve.reason in UNSETTLED
    flags_all = (curve.found, curve.needless) == (curve.all_found, curve.all_needless)
    if verdict == "uncertain" and not explained and (curve.flags_nobody or flags_all):
        answer = f"It flags {'nobody' if curve.flags_nobody else 'everybody'}"
    why = why_not(curve.reason, words) if explained else ""
    said = _gain(curve, words), why, rule_in_force(curve, words), cost_of_the_limit(curve, words)
    return {
        "verdict": verdict,
        "answer": f"{answer} at a threshold of {percent(curve.threshold)}",
        "text": " ".join(filter(None, [why] if curve.reason in MISTAKES else said)),
    }


def _gain(curve: Row, words: Wording) -> str:
    if math.isnan(curve.gain) and math.isnan(curve.gain_low):
        return ""
    default = words.defaults.treating_all if curve.against_all else words.defaults.treating_none
    if curve.gain == 0:
        return f"It does no better than {default}."
    if math.isnan(curve.gain):
        span = words.amount(curve.gain, curve.gain_low, curve.gain_high)
        return f"Its gain over {default} is {span}."
    worth = "as good as finding" if curve.gain > 0 else "as bad as missing"
    return (
        f"Its gain over {default} is {words.figure(curve.gain)} per 100 {words.rows}"
        f"{words.interval(curve.gain_low, curve.gain_high)}. That is {worth} "
        f"{words.figure(abs(curve.gain))} more {words.events}{words.horizon} in every 100."
    )


def new_site_at(pooled: Row, words: Wording) -> str:
    if math.isnan(pooled.gain):
        return f"No estimate. {why_not(pooled.reason, words)}"
    said = [
        f"Of the {pooled.sites:,.0f} sites pooled, the typical site's gain is "
        f"{words.figure(pooled.gain)} per 100 {words.rows}"
        f"{words.interval(pooled.gain_low, pooled.gain_high)}.",
        f"A new site's gain has a {percent(words.level)} chance of lying between "
        f"{words.figure(pooled.new_site_gain_low)} and {words.figure(pooled.new_site_gain_high)}.",
    ]
    if not math.isnan(pooled.p_useful_new_site):
        said.append(
            f"The chance that the model is useful there is {chance(pooled.p_useful_new_site)}."
        )
    return " ".join([*said, why_not(pooled.reason, words)]).strip()


def _thresholds(ranges: str) -> str:
    return f"thresholds of {ranges}" if " " in ranges else f"a threshold of {ranges}"


def why_not(reason: object, words: Wording) -> str:
    """Return a row's `reason` as a sentence, or nothing if the row has none."""
    return f"{capitalized(words.plain(reason))}." if isinstance(reason, str) else ""
