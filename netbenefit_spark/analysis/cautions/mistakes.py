"""Signs that the analysis answers another question than the one that was meant."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from netbenefit_spark.analysis.cautions import mistaken
from netbenefit_spark.analysis.cautions.data import named
from netbenefit_spark.analysis.cautions.marker_codes import missing_codes
from netbenefit_spark.analysis.cautions.mistaken import Mistake
from netbenefit_spark.analysis.cautions.two_sided import two_sided_rule
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.estimation.clusters import design_effects
from netbenefit_spark.analysis.estimation.dense_sums import dense_sums
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.performance.accuracy import score_sums
from netbenefit_spark.analysis.performance.auroc import auroc
from netbenefit_spark.analysis.performance.calibration import event_rates
from netbenefit_spark.analysis.performance.ranking import BACKWARDS, concordance
from netbenefit_spark.analysis.scales.marker import MarkerScale
from netbenefit_spark.arrays import Bools, ratio
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.counts.tables import POPULATION, SCORE, SCORE_SQUARED, model_table
from netbenefit_spark.counts.tally import Tally

_FAR_OFF = 5  # times as many events as predicted, or as few
_FAR_OFF_IN_A_STRATUM = 20
_LARGE = 50  # rows
_SWAYS = 0.2  # of all rows
_STRATA_AT_ONCE = 5000
_FEWEST_IN_A_RANGE = 5  # thresholds. Fewer are taken as chosen one by one, and get no caution
_CREDIBLE = 20  # events, whether seen or predicted
# In CDISC's CNSR, 0 is always the event. Under the other names, data sets differ.
_CDISC = "cnsr"
_NO_EVENT = (
    r"(?<!un)(?<!no[tn])(?<!no[tn].)"
    r"(cens(or|(?![a-z]))|alive|living|surviv(?!al.?(status|event))|event.?free|no.?event)"
)


class _Fit(NamedTuple):
    """How a risk model does on some rows, taken as one stratum."""

    auroc: float
    chance_error: float
    observed_expected: float

    @classmethod
    def of(cls, context: Context, tally: Tally, model: int) -> "_Fit":
        binary, rates = context.binary(tally, model), event_rates(context, tally, model)
        ranking = concordance(binary.weight)
        if tally is context.overall:  # all rows have finer buckets
            ranking = auroc(context, tally, model, binary).value
        observed = ratio(rates["observed"] * rates["n"], score_sums(tally, model, context).sum())
        observed_expected = 1 if _is_test(context, model) else observed[0]
        error = binary.chance_error[0] * math.sqrt(_design_effect(context, model))
        return cls(ranking[0], error, observed_expected)

    def is_sound(self, lowest_auroc: float, far_off: float) -> bool:
        ranks = self.auroc > max(0.5 + 3 * self.chance_error, lowest_auroc)
        return ranks and 1 / far_off <= self.observed_expected <= far_off


def likely_mistakes(context: Context) -> Iterator[Mistake]:
    """A mistake in the outcome explains those that the scores would show."""
    of_outcome = _of_outcome(context)
    for model, scale in enumerate(context.scales):
        if (
            scale.name in context.options.as_meant
            or not context.overall.rows(model_table(model))[0]
        ):
            continue
        if of_outcome:
            yield Mistake(model, *of_outcome)
        elif isinstance(scale, MarkerScale):
            effect = _design_effect(context, model)
            code = missing_codes(model, scale, context.study.scores[model].column, effect)
            yield from filter(None, [code or two_sided_rule(context, model, effect)])
        else:
            yield from _of_risk(context, model)


def _of_outcome(context: Context) -> tuple[str, str] | None:
    """Return the reason and the text."""
    study, overall = context.study, context.overall
    name = "" if study.event else (study.outcome or "").casefold()
    # A model of survival, or a column in which 1 is the event after all, shows itself by its fit.
    fits = (_Fit.of(context, overall, model) for model in range(len(study.models)))
    if _CDISC in name or (
        re.search(_NO_EVENT, name) and not any(fit.is_sound(1 - BACKWARDS, 2) for fit in fits)
    ):
        return mistaken.OUTCOME_NAME, (
            f"Likely mistake in the input: 1 was taken as the event, but in a column called "
            f'"{study.outcome}" it usually means censored, or no event. Give --event 0 if 0 is the '
            "event, or --event 1 if 1 is."
        )
    if overall.event_rows(POPULATION)[0] == overall.rows()[0] > 0 and not study.time:
        return mistaken.ALL_EVENTS, (
            "Every row has the event, which is likely a mistake in the input. The non-events may "
            "still be pending, or a join may have dropped them: see --unmatched."
        )
    return None


def _of_risk(context: Context, model: int) -> Iterator[Mistake]:
    """One broken site can spoil the figures of all rows, and must not cost the rest a verdict."""
    whole, explained, found = _of_all_rows(context, model), False, []
    for tally in context.asked:
        mistakes = list(_of_strata(context, tally, model))
        if not mistakes:
            continue
        suspect = np.any([mistake.holds_in(tally) for mistake in mistakes], axis=0)
        if whole and not suspect.all():
            rest = _Fit.of(context, tally.only(~suspect).grouped(()), model)
            explained |= (sound := rest.is_sound(0.5, _FAR_OFF))
        if whole and (suspect.all() or not sound):
            continue
        rows = tally.rows(model_table(model))
        sways = bool(whole or rows[suspect].sum() >= _SWAYS * rows.sum())
        found += [replace(mistake, sways_mixtures=sways) for mistake in mistakes]
    # A hospital's wards show the same fault again, and must not put other hospitals in doubt.
    swaying = [set(mistake.by) for mistake in found if mistake.sways_mixtures]
    for mistake in [whole] if whole and not explained else found:
        repeats = any(by < set(mistake.by) for by in swaying)
        yield replace(mistake, sways_mixtures=False) if repeats else mistake


def _of_all_rows(context: Context, model: int) -> Mistake | None:
    tally, table, name = context.overall, model_table(model), context.study.model_names[model]
    rows, events = tally.rows(table)[0], tally.event_rows(table)[0]
    if not 0 < events < rows:
        return None
    ranking, error, observed = _Fit.of(context, tally, model)
    pending = tally.rows_excluded(Reason.missing_outcome, model)[0]
    chance = math.exp(
        2 / math.sqrt(events)
    )  # the factor by which O:E may be off with so few events
    if ranking < min(BACKWARDS, 0.5 - 3 * error):
        reason, said = (
            mistaken.REVERSED,
            (
                f"gives lower scores to those who have the event (AUROC {ranking:.2f}). "
                "It may be the probability of surviving, or of no event: give 1 minus it. Or the "
                "outcome may be coded the other way round: check --event."
            ),
        )
    elif 0 < observed * chance < 1 / _FAR_OFF and events >= _CREDIBLE * observed:
        reason, said = (
            mistaken.TOO_HIGH,
            (
                f"predicts {1 / observed:,.0f} times as many events as there are (O:E "
                f"{observed:.2g}). Its scores may be percentages, rescaled points, or risks of "
                "another outcome or horizon; or events may be missing from the labels."
            ),
        )
    elif observed > 2 and pending > rows and events >= _CREDIBLE:
        reason, said = (
            mistaken.TOO_LOW,
            (
                f"predicts far fewer events than the labels show (O:E {observed:.3g}), and "
                "most rows have no label. The labels may favour events: see --unmatched and "
                "--maturity."
            ),
        )
    elif observed / chance > _FAR_OFF and events >= _CREDIBLE:
        reason, said = (
            mistaken.TOO_LOW,
            (
                f"predicts one event for every {observed:,.0f} that there are (O:E "
                f"{observed:.3g}). Its scores may be rescaled points, or risks of another outcome "
                "or horizon; or the rows may be a case-control sample, which needs --prevalence."
            ),
        )
    else:
        return None
    return Mistake(model, reason, mistaken.in_words(name, f"{name} {said}"))


def _of_strata(context: Context, whole: Tally, model: int) -> Iterator[Mistake]:
    """The limits are wider than for all rows, since one stratum may truly be miscalibrated."""
    table, name = model_table(model), context.study.model_names[model]
    if not (large := whole.rows(table) >= _LARGE).any():
        return
    tally, effect = whole if large.all() else whole.only(large), _design_effect(context, model)
    is_a_risk = not (context.reweighting or _is_test(context, model))
    backwards, far_off = np.zeros((2, len(tally.keys)), bool)
    for first in range(0, len(tally.keys), _STRATA_AT_ONCE):
        piece, at = (
            tally.between(first, first + _STRATA_AT_ONCE),
            slice(first, first + _STRATA_AT_ONCE),
        )
        binary = context.binary(piece, model)
        limit = np.minimum(BACKWARDS, 0.5 - 4 * math.sqrt(effect) * binary.chance_error)
        backwards[at] = concordance(binary.weight) < limit
        far_off[at] = is_a_risk and _predicts_far_too_many(context, piece, model, effect)
    signs = {
        mistaken.REVERSED: (backwards, "gives events the lower scores there."),
        mistaken.TOO_HIGH: (
            far_off & ~backwards,
            f"predicts over {_FAR_OFF_IN_A_STRATUM} times the events there. Labels may be "
            "missing, or scores be in percent.",
        ),
    }
    for reason, (strata, said) in signs.items():
        if strata.any():
            text = mistaken.in_words(name, f"{name} {said}", f" for {named(tally, strata)}")
            keys = tuple(tally.keys[at] for at in np.flatnonzero(strata))
            yield Mistake(model, reason, text, tally.columns, keys)


def _predicts_far_too_many(context: Context, tally: Tally, model: int, effect: float) -> Bools:
    predicted, table = score_sums(tally, model, context).sum(axis=(1, 2)), model_table(model)
    far_off: Bools = predicted > _FAR_OFF_IN_A_STRATUM * (tally.event_rows(table) + effect)
    if far_off.any() and (context.study.time or context.study.weight):
        # Short follow-up, or weights, can also make the rows with an event few.
        rates = event_rates(context, tally.only(far_off), model)
        least = np.maximum(
            _FAR_OFF_IN_A_STRATUM * rates["observed"], _FAR_OFF * rates["observed_high"]
        )
        far_off[far_off] = predicted[far_off] > least * rates["n"]
    return far_off


def _design_effect(context: Context, model: int) -> float:
    """Return how many rows tell as much of the outcome as one patient with a single row."""
    if not context.study.clustered:
        return 1
    rows = dense_sums(context.overall.tables[model_table(model)], ("strata", "groups", "statuses"))
    return float(design_effects(rows[..., 1], rows.sum(axis=-1))[0])


def _is_test(context: Context, model: int) -> bool:
    """Whether all scores are 0 or 1."""
    sums = (score_sums(context.overall, model, context, n).sum() for n in (SCORE, SCORE_SQUARED))
    return bool(np.isclose(*sums))


def missed_range(context: Context, overall: Grid) -> Iterator[str]:
    """A model has most to add at thresholds near the prevalence."""
    grid, prevalence = context.thresholds, overall["prevalence"].flat[overall["n"].argmax()]
    if len(grid) >= _FEWEST_IN_A_RANGE and 0 < prevalence < grid[0]:
        step = Decimal(10) ** math.floor(math.log10(prevalence / 2))
        yield (
            f"The outcome ({prevalence * 100:.2g}%) is rarer than the lowest threshold analysed, "
            f"{grid[0] * 100:g}%, so the thresholds miss the range in which a model has most to "
            f"add. Give lower ones, as --thresholds {step:f}:{(100 * step).normalize():f}:{step:f}."
        )
