"""Pooling net benefit where sites have no plain counts: with --time, --weight or --prevalence.

Gain is the smaller of a model's leads over the two defaults, and a small site's is too low on
average. So each lead is pooled by itself.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.strategies import Strategy
from netbenefit_spark.analysis.curves.table import strategy_grid
from netbenefit_spark.analysis.curves.verdicts import judge
from netbenefit_spark.analysis.pooling.estimates import OUTLIER, TIE, Estimates
from netbenefit_spark.analysis.pooling.pool import Pooling, pooled_row, site_rows
from netbenefit_spark.analysis.pooling.random_effects import RandomEffects, is_large
from netbenefit_spark.analysis.pooling.tables import MIN_SITES, check_sites
from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.counts.tally import Tally

_LEADS = "over_none", "over_all"
_FALSE_OUTLIER = 0.01  # the chance that any site of a normal network is taken for one
_MORE_EVENTS = 5  # times as many as a logarithm needs: a rate's error follows the rate more closely


def pool_estimates(
    context: Context, tally: Tally, progress: Callable[[int, int], None] | None
) -> Pooling:
    grid = strategy_grid(context, tally, context.study.model_names, _leads)
    check_sites(int((grid["rows"] > 0).sum(axis=0).max()), f'in "{tally.columns[0]}"')
    names, pooled, shrunken = np.array([key[0] for key in tally.keys], object), [], []
    for model, at in np.ndindex(grid.shape[1:]):
        own = {name: values[:, model, at] for name, values in grid.columns.items()}
        known = ~np.isnan(own["over_none"] + own["over_all"])
        own = {name: values[known] for name, values in own.items()}
        result = _pooled(own, context.options.level)
        keys = context.study.model_names[model], float(context.thresholds[at]), names[known]
        pooled.append(pooled_row(*keys, result))
        shrunken.append(site_rows(*keys, own["rows"], result))
        if progress:
            progress(len(pooled), grid.shape[1] * grid.shape[2])
    return Pooling(pd.DataFrame(pooled), pd.concat(shrunken, ignore_index=True))


def _leads(strategy: Strategy, model: int) -> dict[str, Array]:
    columns = {"rows": strategy.sample.sum(axis=-1), "events": strategy.sample[..., 1]}
    for name, lead in zip(_LEADS, judge(strategy).contrasts, strict=True):
        columns |= lead.columns(name)
    return columns


def _pooled(sites: dict[str, Floats], level: float) -> Estimates:
    if len(sites["rows"]) < MIN_SITES:
        return Estimates({}, {}, f"fewer than {MIN_SITES} sites have an estimate")
    if not 0 < sites["events"].sum() < sites["rows"].sum():
        return Estimates({}, {}, "all patients have the same outcome, so there is nothing to pool")
    if np.isnan(sites["over_none_se"]).all():
        return Estimates({}, {}, "no site has a standard error")
    apart = _outliers(sites, level)
    alike = {name: values[~apart] for name, values in sites.items()}
    small = 1 - is_large(alike["events"]).mean()
    fits = [RandomEffects.fit(alike[lead], _variances(alike, lead)) for lead in _LEADS]
    fits = [replace(fit, small=small) for fit in fits]
    of_sites = _of_sites(sites, fits, apart, level)
    typical = np.array([[fit.mean, *fit.limits(level)] for fit in fits])
    pooled = _figures(typical, np.array([fit.chance_above_0() for fit in fits]))
    new, chance = np.array([fit.new_site_limits(level) for fit in fits]), pooled.pop("p_useful")
    if apart.any():  # a new site may be like one of those
        share = (apart.sum() + 0.5) / (len(apart) + 1)
        chance += share * (of_sites["p_useful"][apart].mean() - chance)
        if share > (1 - level) / 2:
            ends = np.hstack([new, [sites[lead][apart] for lead in _LEADS]])
            new = np.column_stack([ends.min(axis=1), ends.max(axis=1)])
    pooled |= {
        "p_useful_new_site": chance,
        **dict(zip(("new_site_low", "new_site_high"), new[0], strict=True)),
        **dict(zip(("new_site_gain_low", "new_site_gain_high"), new.min(axis=0), strict=True)),
    }
    return Estimates(pooled, of_sites, None)


def _of_sites(
    sites: dict[str, Floats], fits: list[RandomEffects], apart: Bools, level: float
) -> dict[str, Any]:
    z, leads, chances = special.ndtri((1 + level) / 2), [], []
    for lead, fit in zip(_LEADS, fits, strict=True):
        own = [sites[lead + end] for end in ("", "_low", "_high")]
        variances = np.fmax(_variances(sites, lead), sites[f"{lead}_se"] ** 2)
        value, se = fit.shrunken(own[0], variances)
        leads.append(np.where(apart, own, [value, value - z * se, value + z * se]))
        se = np.where(apart, (own[2] - own[1]) / 2 / z, se)
        chances.append(special.ndtr((leads[-1][0] - TIE) / np.maximum(se, TIE / 10)))
    reason = np.where(apart, OUTLIER, np.array(None))
    return _figures(np.array(leads), np.array(chances)) | {"reason": reason}


def _outliers(sites: dict[str, Floats], level: float) -> Bools:
    """Return the sites that lie further out than their own limits and the others' spread allow.

    One referral centre would otherwise move the typical site, and widen every interval.
    """
    number = len(sites["rows"])
    apart, strict = np.zeros(number, bool), 1 - _FALSE_OUTLIER / number
    stretch = special.ndtri((1 + strict) / 2) / special.ndtri((1 + level) / 2)
    for lead in _LEADS:
        value, middle = sites[lead], np.median(sites[lead])
        inner = np.where(value > middle, sites[f"{lead}_low"], sites[f"{lead}_high"])
        noise, gap = stretch * np.abs(value - inner), np.abs(value - middle)
        # The suspects are kept out of the fit that tests them, so that none can hide another.
        suspects = (gap > noise) & (gap > 4 * np.median(gap))
        if suspects.any() and (~suspects).sum() >= MIN_SITES - 1:
            fit = RandomEffects.fit(value[~suspects], _variances(sites, lead)[~suspects])
            spread = fit.new_site_limits(strict)[1] - fit.mean
            apart |= suspects & (np.abs(value - fit.mean) > np.hypot(noise, spread))
    return np.asarray(apart & ((~apart).sum() >= MIN_SITES - 1))


def _variances(sites: dict[str, Floats], lead: str) -> Floats:
    """A small site gets the network's variance for a row, since with few events its own is tiny."""
    rows, own = sites["rows"], sites[f"{lead}_se"] ** 2
    known = ~np.isnan(own)
    for_a_row = (rows**2 * own)[known].sum() / max(rows[known].sum(), 1)
    return np.where(known & is_large(sites["events"] / _MORE_EVENTS), own, for_a_row / rows)


def _figures(leads: Floats, chances: Floats) -> dict[str, Any]:
    """Each of the `leads` has an estimate and two limits, and one of the `chances` to be over 0."""
    return {
        **dict(zip(("net_benefit", "net_benefit_low", "net_benefit_high"), leads[0], strict=True)),
        **dict(zip(("gain", "gain_low", "gain_high"), leads.min(axis=0), strict=True)),
        "treat_all": leads[0, 0] - leads[1, 0],
        # A high event rate raises one lead and lowers the other, so both seldom fail at once.
        "p_useful": (chances.sum(axis=0) - 1).clip(0),
    }
