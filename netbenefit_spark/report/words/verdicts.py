"""The report's answers in words, one for each threshold. The page only picks among them."""

import math

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.estimation.reasons import UNSETTLED
from netbenefit_spark.report.words.rules import cost_of_the_limit, rule_in_force, treating_all
from netbenefit_spark.report.words.sentences import (
    Row,
    Wording,
    capitalized,
    chance,
    percent,
    percent_ranges,
)

_ROUNDING = 1e-14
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
    verdict = curve.verdict if isinstance(curve.verdict, str) else "unknown"
    answer, flagged = _ANSWERS[verdict], curve.tp_rows + curve.fp_rows
    explained = verdict == "unknown" or curve.reason in UNSETTLED or math.isnan(curve.gain)
    if verdict == "uncertain" and not explained and (not flagged or _flags_all(curve, words)):
        answer = f"It flags {'everybody' if flagged else 'nobody'}"
    why = _why(curve.reason) if explained else ""
    said = _gain(curve, words), why, rule_in_force(curve, words), cost_of_the_limit(curve, words)
    return {
        "verdict": verdict,
        "answer": f"{answer} at a threshold of {percent(curve.threshold)}",
        "text": " ".join(filter(None, [why] if curve.reason in MISTAKES else said)),
    }


def _flags_all(curve: Row, words: Wording) -> bool:
    if words.silenced:  # the rows are patient-days, and a day can have several alerts
        return math.isclose(curve.net_benefit, curve.treat_all)
    return bool(curve.tp_rows + curve.fp_rows == curve.rows)


def _gain(curve: Row, words: Wording) -> str:
    if math.isnan(curve.gain):
        return ""
    against_everyone = curve.treat_all > _ROUNDING
    default = treating_all(words) if against_everyone else words.defaults.treating_none
    amount = f"{words.figure(curve.gain)} {words.per_100}"
    interval = words.interval(curve.gain_low, curve.gain_high)
    if curve.gain == 0:
        return f"It does no better than {default}."
    if curve.gain > 0 and not against_everyone:  # the gain is the net benefit
        return f"Using it is as good as finding {amount} with no needless intervention{interval}."
    return f"Its gain over {default} is the equivalent of finding {amount}{interval}."


def pair_at(comparison: Row, words: Wording, with_figures: bool = True) -> str:
    """Say how `model` does against `versus`."""
    difference, low, high = (
        comparison.difference,
        comparison.difference_low,
        comparison.difference_high,
    )
    if math.isnan(difference) or comparison.reason in MISTAKES:
        return f"It cannot be compared with {comparison.versus}. {_why(comparison.reason)}"
    amount = f"{words.figure(difference)} {words.per_100}{words.interval(low, high)}"
    if low > 0 or high < 0:
        side = "Better" if low > 0 else "Worse"
        return f"{side} than {comparison.versus}{f': a difference of {amount}' * with_figures}."
    if not with_figures:
        return f"It is not shown to differ from {comparison.versus}."
    doubt = _why(comparison.reason) if math.isnan(low) else "That could be chance."
    return f"Its difference from {comparison.versus} is {amount}. {doubt}"


def new_site_at(pooled: Row, words: Wording) -> str:
    if math.isnan(pooled.gain):
        return f"No estimate. {_why(pooled.reason)}"
    said = [
        f"At the typical site the gain is {words.figure(pooled.gain)} per 100 {words.rows}"
        f"{words.interval(pooled.gain_low, pooled.gain_high)}.",
        f"A new site's gain has a {percent(words.level)} chance of lying between "
        f"{words.figure(pooled.new_site_gain_low)} and {words.figure(pooled.new_site_gain_high)}.",
    ]
    if not math.isnan(pooled.p_useful_new_site):
        said.append(
            f"The chance that the model is useful there is {chance(pooled.p_useful_new_site)}."
        )
    return " ".join([*said, _why(pooled.reason)]).strip()


def _thresholds(ranges: str) -> str:
    return f"thresholds of {ranges}" if " " in ranges else f"a threshold of {ranges}"


def _why(reason: object) -> str:
    return f"{capitalized(reason)}." if isinstance(reason, str) else ""
