"""Pooling net benefit where sites have no plain counts: with --time, --weight or --prevalence.

Gain is the smaller of a model's leads over the two defaults, and a small site's is too low on
average. So each lead is pooled by itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.strategies import Strategy
from netbenefit_spark.analysis.curves.table import strategy_grid
from netbenefit_spark.analysis.curves.verdicts import judge
from netbenefit_spark.analysis.pooling.estimates import OUTLIER, Estimates
from netbenefit_spark.analysis.pooling.pool import Pooling, pooled_row, site_rows
from netbenefit_spark.analysis.pooling.random_effects import RandomEffects, is_large
from netbenefit_spark.analysis.pooling.tables import MIN_SITES, check_sites
from netbenefit_spark.arrays import Array, Floats, ratio
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.options import FALSE_ALARM

_LEADS = "over_none", "over_all"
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
        columns |= {name: lead.value, f"{name}_se": lead.se}
    return columns


def _pooled(sites: dict[str, Floats], level: float) -> Estimates:
    if len(sites["rows"]) < MIN_SITES:
        return Estimates({}, {}, f"fewer than {MIN_SITES} sites have an estimate")
    if not 0 < sites["events"].sum() < sites["rows"].sum():
        return Estimates({}, {}, "all patients have the same outcome, so there is nothing to pool")
    if np.isnan(sites["over_none_se"]).all():
        return Estimates({}, {}, "no site has a standard error")
    fits = [RandomEffects.fit(sites[lead], _variances(sites, lead)) for lead in _LEADS]
    typical = np.array([[fit.mean, *fit.limits(level)] for fit in fits])
    new = np.array([fit.new_site_limits(level) for fit in fits])
    pooled = _figures(typical, np.array([fit.chance_above_0() for fit in fits]))
    pooled |= {
        "p_useful_new_site": pooled.pop("p_useful"),
        **dict(zip(("new_site_low", "new_site_high"), new[0], strict=True)),
        **dict(zip(("new_site_gain_low", "new_site_gain_high"), new.min(axis=0), strict=True)),
    }
    apart = fits[0].outliers(FALSE_ALARM) | fits[1].outliers(FALSE_ALARM)
    value, se = np.stack(
        [np.where(apart, [fit.estimates, np.sqrt(fit.variances)], fit.shrunken()) for fit in fits],
        1,
    )
    width = special.ndtri((1 + level) / 2) * se
    chances = special.ndtr(ratio(value - 1e-12, se))
    of_sites = _figures(np.stack([value, value - width, value + width], axis=1), chances)
    return Estimates(pooled, of_sites | {"reason": np.where(apart, OUTLIER, np.array(None))}, None)


def _variances(sites: dict[str, Floats], lead: str) -> Floats:
    """A small site gets the network's variance for a row, since with few events its own is tiny."""
    rows, own = sites["rows"], sites[f"{lead}_se"] ** 2
    known = ~np.isnan(own)
    for_a_row = (rows**2 * own)[known].sum() / rows[known].sum()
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
