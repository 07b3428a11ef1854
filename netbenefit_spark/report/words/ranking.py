"""Which model is best at one threshold, among those that scored the same patients."""

from typing import NamedTuple

import numpy as np

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.decisions.choice import SAME_PATIENTS
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Array, Floats
from netbenefit_spark.report.words.sentences import Wording
from netbenefit_spark.report.words.verdicts import why_not
from netbenefit_spark.study.study import Study

DIFFERENCE = "difference", "difference_low", "difference_high"


class Pairs(NamedTuple):
    """Each model against each other model. The last two axes are (model, versus)."""

    difference: Floats  # the first axis has the value, the lower limit and the upper limit
    rows: Floats  # that both scored
    reason: Array

    @classmethod
    def of(cls, study: Study, comparisons: Grid) -> "Pairs":
        """The other axes are (stratum, threshold)."""
        strata, _, thresholds = comparisons.shape
        models = range(len(study.scores))
        shape = strata, thresholds, len(models), len(models)
        pairs = cls(np.full((3, *shape), np.nan), np.zeros(shape), np.full(shape, None))
        pairs.difference[..., models, models] = 0
        for at, (model, versus) in enumerate(study.pairs):
            value, low, high = (comparisons[name][:, at] for name in DIFFERENCE)
            pairs.difference[..., model, versus] = value, low, high
            pairs.difference[..., versus, model] = -value, -high, -low
            for name in ("rows", "reason"):
                both_ways = getattr(pairs, name)
                both_ways[..., model, versus] = comparisons[name][:, at]
                both_ways[..., versus, model] = comparisons[name][:, at]
        return pairs

    def at(self, threshold: int) -> "Pairs":
        """Return the first stratum, at one position among the thresholds."""
        return Pairs(*(values[..., 0, threshold, :, :] for values in self))


class Ranking(NamedTuple):
    headline: str
    versus: int  # the model that the others are set against
    ranked: list[int]  # best first
    apart: list[int]  # the models that scored other patients, and so have no rank


def ranking(study: Study, pairs: Pairs, rows: Array, verdicts: Array, words: Wording) -> Ranking:
    """`pairs` is exact, and at one threshold. `rows` and `verdicts` are by model."""
    names, value = study.model_names, pairs.difference[0]
    anchor = names.index(study.reference) if study.reference in names else int(rows.argmax())
    shared = pairs.rows[:, anchor] >= SAME_PATIENTS * np.maximum(rows, rows[anchor])
    shared &= ~np.isnan(value[:, anchor])
    field = [model for model in range(len(names)) if shared[model] or model == anchor]
    best = max(field, key=lambda model: value[model, anchor])
    # With --reference, the best model may have no pair but the pair with the reference.
    versus = anchor if study.reference in names else best
    ranked = sorted(field, key=lambda model: -np.nan_to_num(value[model, versus], nan=-np.inf))
    apart = [model for model in range(len(names)) if model not in field]

    if any(reason in MISTAKES for reason in pairs.reason.flat):
        headline = "No model is called best while an input is in doubt."
    elif len(ranked) == 1:
        cannot = "scored different patients" if pairs.rows.any() else "cannot be compared"
        headline = f"The models {cannot}, so none is called best."
    elif all(verdicts[model] == "harmful" for model in ranked):
        which = "that scored the same patients " * bool(apart)
        headline = f"Every model {which}does harm, so none is called best."
    elif ranked[0] != best or value[best, versus] == value[ranked[1], versus]:
        headline = "No model is ahead of all the others."
    else:
        among = "Of the models that scored the same patients, " * bool(apart)
        headline = among + _lead(names, pairs, ranked, versus)
        if any(pairs.rows[model, versus] < max(rows[ranked]) for model in {*ranked} - {versus}):
            headline += " That is on the patients that they share."
        if verdicts[best] != "useful":
            headline += f" But it is not shown to beat both {words.defaults.both}."
        if study.silenced and study.models:
            headline += (
                " That is with each risk model alerting at the threshold itself. The advice weighs "
                "each at its best cut-off, and may choose another."
            )
    return Ranking(headline, versus, ranked, apart)


def _lead(names: list[str], pairs: Pairs, ranked: list[int], versus: int) -> str:
    best, *others = ranked
    if versus != best and len(others) > 1:
        return f"{names[best]} has the largest lead over the reference, {names[versus]}."
    if (pairs.difference[1, best, others] > 0).all():
        return f"{names[best]} does best, by more than chance would explain."
    return f"{names[best]} does best, though that may be chance."


def against(versus: str, exact: Floats, shown: Floats, reason: object, words: Wording) -> str:
    """Say how a model does against another. Each difference is (value, low, high)."""
    value, low, high = exact
    if np.isnan(value) or reason in MISTAKES:
        return f"it cannot be compared with {versus}. {why_not(reason, words)}".strip()
    has_figures = not np.isnan(shown).all()
    if low > 0 or high < 0:
        amount = f": a difference of {words.amount(*shown)}" * has_figures
        return f"{'better' if low > 0 else 'worse'} than {versus}{amount}."
    if not has_figures:
        return f"it is not shown to differ from {versus}."
    doubt = why_not(reason, words) if np.isnan(low) else "That could be chance."
    return f"its difference from {versus} is {words.amount(*shown)}. {doubt}"
