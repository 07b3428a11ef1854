"""Pools every model and threshold of a table, in batches of bounded size."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.curves.one_site import is_one_site, table_curves
from netbenefit_spark.analysis.pooling.estimates import (
    Estimates,
    binomials,
    cannot_be_pooled,
    estimate,
)
from netbenefit_spark.analysis.pooling.outliers import Outliers
from netbenefit_spark.analysis.pooling.sampler import sample
from netbenefit_spark.analysis.pooling.tables import SiteCounts, by_model_and_threshold, read_table
from netbenefit_spark.arguments import checked
from netbenefit_spark.arrays import Array, Floats
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE
from netbenefit_spark.study.options import Options

RUN_LENGTHS = (1, 2, 8)
MIN_CHAINS = 4
MAX_CHAINS = 16
BATCH_SIZE = 20_000  # sites x chains, which bounds memory
SMALL_BATCH = 4000  # under this size, numpy's overhead is much of the cost

_BENEFIT = ["net_benefit", "net_benefit_low", "net_benefit_high"]
_GAIN = ["treat_all", "gain", "gain_low", "gain_high"]
SITE_FIGURES = [*_BENEFIT, *_GAIN, "p_useful"]
POOLED_FIGURES = [
    *_BENEFIT,
    *["new_site_low", "new_site_high", "p_useful_new_site"],
    *_GAIN,
    *["new_site_gain_low", "new_site_gain_high", "r_hat", "effective_draws"],
]


@dataclass(frozen=True)
class Pooling:
    """`pooled` describes the typical site and a new site; `sites` has the shrunken estimates."""

    pooled: pd.DataFrame
    sites: pd.DataFrame


POOLING_TABLES = [table.name for table in fields(Pooling)]


@dataclass(frozen=True)
class _Fit:
    """Binomials to sample once, for all the thresholds that share them."""

    data: Floats  # with no trials for an outlier
    outliers: Outliers
    positions: list[int]  # of those thresholds, in the list of SiteCounts


@checked
def pool_table(
    table: pd.DataFrame,
    *,
    threshold: float | None = None,
    site: str | None = None,
    harm: Mapping[str, float] | None = None,
    level: float = 0.95,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Pooling:
    """Pool net benefit across sites with the trivariate random-effects model.

    Parameters
    ----------
    table : a DataFrame
        The columns tp, fp, fn and tn, with a row per site; or, with the columns `model` and
        `threshold`, a row per site, model and threshold. A row that is the total of other rows is
        left out, with a `Caution`. One site's table gives that site's own curve.
    threshold : a number, optional
        The threshold at which the table was counted, if it has no such column.
    site : text, optional
        The column of site names, if it is not called site.
    harm : a dict, optional
        Each model's cost per patient, in true positives.
    level : a number, default 0.95
        The level of the intervals.
    seed : a whole number, default 0
        For the sampler.
    progress : a function, optional
        Called with the pairs of a model and a threshold that are done, and their total.

    Returns
    -------
    An object with the tables `pooled`, of the typical and a new site, and `sites`.

    Examples
    --------
    >>> table = pd.DataFrame({"tp": [20, 25, 18, 30, 22], "fp": 30, "fn": 5, "tn": 150})
    >>> nb.pool_table(table, threshold=0.1).pooled["sites"].tolist()
    [5]
    """
    if not 0 < level < 1:
        raise UsageError(f"level is {level}. Give a share between 0 and 1, such as 0.95.")
    if seed < 0:
        raise UsageError(f"seed is {seed}. Give a whole number, 0 or more.")
    rows = read_table(table, threshold, site, harm or {})
    return pool_rows(rows, Options(harm=harm, level=level, seed=seed), progress)


def pool_rows(
    rows: pd.DataFrame, options: Options, progress: Callable[[int, int], object] | None
) -> Pooling:
    """`rows` is from `read_table`."""
    if is_one_site(rows):
        return _unpooled(table_curves(rows, options), rows["site"].iloc[0])
    counts = by_model_and_threshold(rows, options.harm or {})
    return pool_counts(counts, options.level, options.seed, progress)


def _unpooled(curves: pd.DataFrame, site: object) -> Pooling:
    own = curves[~curves["model"].isin([TREAT_ALL, TREAT_NONE])]
    own = own.assign(site=site, sites=1, reason="one site, so this is its own curve")
    return Pooling(
        own.reindex(columns=["model", "threshold", "sites", *POOLED_FIGURES, "reason"]),
        own[["site", "model", "threshold", "n", *SITE_FIGURES, "reason"]],
    )


def pool_counts(
    counts: list[SiteCounts], level: float, seed: int, progress: Callable[[int, int], object] | None
) -> Pooling:
    report = progress or (lambda done, total: None)
    results = {i: result for i, c in enumerate(counts) if (result := cannot_be_pooled(c))}
    report(len(results), len(counts))
    # Each model has a random generator, so that adding a model moves no other model's figures.
    for model in dict.fromkeys(c.model for c in counts):
        rng = np.random.default_rng(seed)
        fits = _fits({i: c for i, c in enumerate(counts) if c.model == model and i not in results})
        for length in RUN_LENGTHS:
            for batch in _batches(fits):
                for i, result in _run(batch, counts, length, level, rng):
                    if not result.run_longer or length == RUN_LENGTHS[-1]:
                        results[i] = result
                report(len(results), len(counts))
            for fit in fits:
                fit.positions[:] = [i for i in fit.positions if i not in results]
            fits = [fit for fit in fits if fit.positions]

    pairs = [(c, results[i]) for i, c in enumerate(counts)]
    return Pooling(
        pd.DataFrame([pooled_row(c.model, c.threshold, c.sites, result) for c, result in pairs]),
        pd.concat(
            [site_rows(c.model, c.threshold, c.sites, c.sizes, result) for c, result in pairs],
            ignore_index=True,
        ),
    )


def _fits(pending: dict[int, SiteCounts]) -> list[_Fit]:
    """Return the distinct counts. A yes/no test has the same counts at every threshold."""
    fits: dict[bytes, _Fit] = {}
    for i, counts in pending.items():
        data = binomials(counts)
        if (key := data.tobytes()) not in fits:
            outliers = Outliers.among(data)
            fits[key] = _Fit(data * (outliers.unlike < 1), outliers, [])
        fits[key].positions.append(i)
    return list(fits.values())


def _batches(fits: list[_Fit]) -> Iterator[list[_Fit]]:
    """Yield groups of fits that have the same number of sites."""
    by_sites: dict[int, list[_Fit]] = defaultdict(list)
    for fit in fits:
        by_sites[fit.data.shape[2]].append(fit)
    for sites, alike in by_sites.items():
        batches = min(len(alike), -(-len(alike) * sites * MIN_CHAINS // BATCH_SIZE))
        yield from (alike[start::batches] for start in range(batches))


def _run(
    batch: list[_Fit], counts: list[SiteCounts], length: int, level: float, rng: np.random.Generator
) -> Iterator[tuple[int, Estimates]]:
    data = np.stack([fit.data for fit in batch], axis=3)
    # In a small batch more chains are cheap, and they fit the proposal better.
    chains = min(max(SMALL_BATCH // data[0, 0].size, MIN_CHAINS), MAX_CHAINS)
    for fit, draws in zip(batch, sample(data, chains, length, rng), strict=True):
        for i in fit.positions:
            yield i, estimate(counts[i], draws, fit.outliers, level, rng)


def pooled_row(model: str, threshold: float, sites: Array, result: Estimates) -> dict[str, object]:
    figures = {name: float(result.pooled.get(name, np.nan)) for name in POOLED_FIGURES}
    keys = {"model": model, "threshold": threshold, "sites": len(sites)}
    return {**keys, **figures, "reason": result.reason}


def site_rows(
    model: str, threshold: float, sites: Array, sizes: Floats, result: Estimates
) -> pd.DataFrame:
    figures = {name: result.sites.get(name, np.nan) for name in SITE_FIGURES}
    keys = {"site": sites, "model": model, "threshold": threshold}
    reason = result.sites.get("reason", result.reason)
    return pd.DataFrame({**keys, "n": np.rint(sizes).astype(np.int64), **figures, "reason": reason})
