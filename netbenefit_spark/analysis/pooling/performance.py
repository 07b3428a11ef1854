"""Pooling AUROC, O:E and the calibration intercept and slope across sites."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.pooling.random_effects import RandomEffects, is_large
from netbenefit_spark.analysis.pooling.small_sites import Moments, Sites, working_values
from netbenefit_spark.analysis.pooling.tables import MIN_SITES
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.counts.tally import Tally

_FIGURES = "estimate", "low", "high", "tau", "new_site_low", "new_site_high"
_MOST_STEPS, _SETTLED = 50, 1e-5


class _Measure(NamedTuple):
    moments: Callable[[Sites, Floats], Moments]
    link: Callable[[Floats], Floats] = np.positive  # to the scale on which it is pooled
    inverse: Callable[[Floats], Floats] = np.positive
    slope: Callable[[Floats], Floats] = np.ones_like  # of the measure against its link
    needs_the_event_rate: bool = False


MEASURES = {
    "auroc": _Measure(Sites.auroc, special.logit, special.expit, lambda c: c * (1 - c)),
    "observed_expected": _Measure(Sites.observed_expected, np.log, np.exp, np.positive, True),
    "calibration_intercept": _Measure(Sites.intercept, needs_the_event_rate=True),
    "calibration_slope": _Measure(Sites.slope),
}


def pooled_performance(
    context: Context, tally: Tally, summary: Grid, overall: Grid
) -> pd.DataFrame:
    """`summary` has the strata of `tally`, which are the sites, and `overall` has all rows."""
    rows = []
    for model, name in enumerate(context.study.model_names):
        sites, network = (Sites.of(context, each, model) for each in (tally, context.overall))
        own, whole = ({c: v[:, model] for c, v in g.columns.items()} for g in (summary, overall))
        in_doubt = np.isin(own["reason"], MISTAKES)
        shown = np.zeros(len(tally.keys), bool)
        for mistake in (mistake for mistake in context.mistakes if mistake.model == model):
            shown |= mistake.holds_in(tally)
        # A doubt that holds everywhere leaves nothing better to pool.
        left_out = shown & (not shown.all())
        note = "the input is in doubt: see the summary's reason" if in_doubt.any() else None
        if left_out.any():
            note = f"left out, since their input is in doubt: {left_out.sum():,} of the sites"
        for measure in MEASURES:
            found = _pooled(context, model, measure, (sites, own), (network, whole), ~left_out)
            rows.append({"model": name, "measure": measure, "sites": 0, "reason": note} | found)
    return pd.DataFrame(rows).reindex(columns=["model", "measure", "sites", *_FIGURES, "reason"])


_Rows = tuple[Sites, dict[str, Array]]  # with their columns of the summary


def _pooled(
    context: Context, model: int, name: str, of_sites: _Rows, of_all: _Rows, sound: Bools
) -> dict[str, Any]:
    measure, scale, (sites, own) = MEASURES[name], context.scales[model], of_sites
    if not (scale.is_risk or name == "auroc"):
        return {"reason": f"a {scale.kind} is no risk, so it has no calibration or O:E"}
    if context.reweighting and measure.needs_the_event_rate:
        return {"reason": "with a given prevalence, the sites' own event rates are unknown"}
    start, variance = _on_its_scale(name, of_all[1])
    if not np.isfinite(start + variance).all():
        return {"reason": f"all rows together have no interval for it: {of_all[1]['reason'][0]}"}
    # All rows show how far weights, repeated rows and censoring raise the plain variance.
    dispersion = variance / working_values(measure.moments, of_all[0], start, 0 * start)[1]
    sites = replace(sites, dispersion=dispersion.item())
    estimates, variances = _on_its_scale(name, own)
    centre, spread = np.full(len(estimates), start[0]), np.zeros(len(estimates))
    used = np.isfinite(working_values(measure.moments, sites, centre, spread)).all(axis=0)
    used &= sound & ~np.isin(own["reason"], [reasons.NO_FOLLOW_UP, reasons.NO_BAND_FOLLOW_UP])
    if used.sum() < MIN_SITES:
        return {"sites": used.sum(), "reason": f"fewer than {MIN_SITES} sites can show it"}
    large = np.isfinite(estimates + variances)
    large[used] &= is_large(sites.events[used])
    for _ in range(_MOST_STEPS):
        working, its_variance = working_values(measure.moments, sites, centre, spread)
        fit = RandomEffects.fit(
            np.where(large, estimates, working)[used],
            np.where(large, variances, its_variance)[used],
        )
        shrunken, spread[used] = fit.shrunken(fit.estimates, fit.variances, as_fitted=True)
        step = (shrunken - centre[used]).clip(-1, 1)
        centre[used] += step / 2  # a whole step can swing to and fro
        if large[used].all() or np.abs(step).max() < _SETTLED:
            break
    fit, level = replace(fit, small=1 - large[used].mean()), context.options.level
    figures = measure.inverse(np.array([fit.mean, *fit.limits(level), *fit.new_site_limits(level)]))
    named = zip((figure for figure in _FIGURES if figure != "tau"), figures, strict=True)
    return {"sites": used.sum(), "tau": np.sqrt(fit.tau_squared), **dict(named)}


def _on_its_scale(name: str, summary: dict[str, Array]) -> tuple[Floats, Floats]:
    """Return the estimates and their variances."""
    measure, value = MEASURES[name], summary[name]
    with np.errstate(divide="ignore"):
        return measure.link(value), ratio(summary[f"{name}_se"], measure.slope(value)) ** 2
