"""From posterior draws to the figures for the typical site, a new site and each site."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netbenefit_spark.analysis.curves.information import rests_on_prior
from netbenefit_spark.analysis.pooling.convergence import MAX_R_HAT, MIN_EFFECTIVE_DRAWS, diagnose
from netbenefit_spark.analysis.pooling.matrices import times
from netbenefit_spark.analysis.pooling.model import covariance_factor
from netbenefit_spark.analysis.pooling.outliers import Outliers
from netbenefit_spark.analysis.pooling.sampler import Draws
from netbenefit_spark.analysis.pooling.tables import MIN_SITES, SiteCounts
from netbenefit_spark.arrays import Array, Floats

MIN_PATIENTS_EACH_SIDE = 10
NEW_SITES_PER_DRAW = 4
TIE = 1e-12
OUTLIER = "unlike the other sites, so its figures rest on its own data alone"


@dataclass(frozen=True)
class Estimates:
    """Figures by column. A column that is left out is null."""

    pooled: dict[str, Any]
    sites: dict[str, Any]
    reason: str | None
    run_longer: bool = False


def binomials(counts: SiteCounts) -> Floats:
    """The successes and the trials that the sampler is to fit, (2, 3, sites)."""
    tp, fp, fn, tn = counts.cells
    result = np.array([[tp + fn, tp, tn], [tp + fp + fn + tn, tp + fn, fp + tn]])
    if _default_strategy(counts):
        result[:, 1:] = 0  # only the prevalence is unknown
    return np.asarray(result / counts.design_effects)


def cannot_be_pooled(counts: SiteCounts) -> Estimates | None:
    """The result if there are too few sites, or if every patient has the same outcome."""
    tp, fp, fn, tn = counts.cells
    if len(tp) < MIN_SITES:
        return Estimates({}, {}, f"the model scored patients at fewer than {MIN_SITES} sites")
    if (tp + fn).any() and (fp + tn).any():
        return None
    who = "every" if (tp + fn).any() else "no"
    return _withheld(counts, f"{who} patient has the event, so there is nothing to pool")


def estimate(
    counts: SiteCounts, draws: Draws, outliers: Outliers, level: float, rng: np.random.Generator
) -> Estimates:
    means = draws.parameters[:3]
    noise = rng.standard_normal((3, NEW_SITES_PER_DRAW, *means.shape[1:]))
    offsets = times(covariance_factor(draws.parameters), noise)
    typical, of_sites, of_new_sites = _scales(counts, NEW_SITES_PER_DRAW * means[0].size, rng)
    benefit, treat_all, gain = _benefits(counts, means, typical)
    site_logits = outliers.site_draws(draws.site_logits, binomials(counts), rng)
    new = (means[:, None] + offsets).reshape(3, -1)
    new_benefit, _, new_gain = _benefits(
        counts, outliers.new_site_draws(new, site_logits, rng), of_new_sites
    )

    # A new site's draws are mostly fresh noise, which would hide chains that disagree. The
    # variances that its interval rests on are checked in their place.
    variances = draws.parameters[3:4] if _default_strategy(counts) else draws.parameters[3:6]
    r_hat, effective_draws = diagnose([benefit, treat_all, gain, *variances])
    checks = {"r_hat": r_hat, "effective_draws": effective_draws}
    if not (r_hat <= MAX_R_HAT and effective_draws >= MIN_EFFECTIVE_DRAWS):
        reason = f"did not converge (R-hat {r_hat:.3f}, {effective_draws:.0f} effective draws)"
        return replace(_withheld(counts, reason, **checks), run_longer=True)

    pooled = {
        **checks,
        **_summary("net_benefit", benefit.ravel(), level),
        **_summary("gain", gain.ravel(), level),
        **_summary("new_site", new_benefit.ravel(), level),
        **_summary("new_site_gain", new_gain.ravel(), level),
        "treat_all": np.median(treat_all),
    }
    site_benefit, site_treat_all, site_gain = _benefits(counts, site_logits, of_sites)
    sites = {
        **_summary("net_benefit", site_benefit, level),
        **_summary("gain", site_gain, level),
        "treat_all": _summary("treat_all", site_treat_all, level)["treat_all"],
    }
    caveat = _default_strategy(counts) or _thin_side(counts)
    sites["reason"] = np.where(outliers.unshrunken, OUTLIER, np.array(caveat))
    if _thin_side(counts) is None:
        pooled["p_useful_new_site"] = (new_gain > TIE).mean()
        p_useful = (site_gain > TIE).mean(axis=-1)
        tp, _, fn, _ = counts.cells
        thin = outliers.unshrunken & rests_on_prior(p_useful, tp + fn, counts.cells.sum(axis=0))
        sites["p_useful"] = np.where(thin, np.nan, p_useful)
    return Estimates(pooled, sites, caveat)


def _withheld(counts: SiteCounts, reason: str, **checks: float) -> Estimates:
    p_useful = np.nan if _default_strategy(counts) is None else 0.0
    return Estimates({**checks, "p_useful_new_site": p_useful}, {"p_useful": p_useful}, reason)


def _sides(counts: SiteCounts) -> tuple[float, float]:
    """How many patients are flagged, and how many are not."""
    tp, fp, fn, tn = counts.cells.sum(axis=1)
    return tp + fp, fn + tn


def _default_strategy(counts: SiteCounts) -> str | None:
    flagged, unflagged = _sides(counts)
    if flagged == 0:
        return "the model flags nobody, and so is treat-none"
    if unflagged == 0:
        return "the model flags everybody, and so is treat-all"
    return None


def _thin_side(counts: SiteCounts) -> str | None:
    if 0 < min(_sides(counts)) < MIN_PATIENTS_EACH_SIDE:
        return f"fewer than {MIN_PATIENTS_EACH_SIDE} patients on one side of the threshold"
    return None


def _scales(counts: SiteCounts, draws: int, rng: np.random.Generator) -> tuple[Floats | float, ...]:
    """Return what turns a share of the cells into a rate: typically, by site, and at new sites."""
    if counts.per_day is None:
        return 1, 1, 1
    return (
        float(np.median(counts.per_day)),
        counts.per_day[:, None],
        rng.choice(counts.per_day, draws),
    )


def _benefits(
    counts: SiteCounts, logits: Array, scale: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """The model's net benefit, that of treating all, and the gain over the better default."""
    prevalence, sensitivity, specificity = 1 / (1 + np.exp(-logits.astype(float)))
    flagged, unflagged = _sides(counts)
    # A default strategy's sensitivity and specificity are known, whatever the prior says.
    if flagged == 0:
        sensitivity, specificity = 0.0, 1.0
    elif unflagged == 0:
        sensitivity, specificity = 1.0, 0.0
    needless = (1 - prevalence) * counts.threshold / (1 - counts.threshold)
    benefit = scale * (prevalence * sensitivity - needless * (1 - specificity)) - counts.harm
    treat_all = scale * counts.capacity * (counts.reviewed * prevalence - needless)
    return benefit, treat_all, benefit - np.maximum(treat_all, 0)


def _summary(name: str, draws: Floats, level: float) -> dict[str, Array]:
    """The median and the equal-tailed interval along the last axis."""
    quantiles = np.array([0.5, (1 - level) / 2, (1 + level) / 2])
    ranks = np.rint(quantiles * (draws.shape[-1] - 1)).astype(int)
    median, low, high = np.sort(draws, axis=-1)[..., ranks].T
    return {name: median, f"{name}_low": low, f"{name}_high": high}
