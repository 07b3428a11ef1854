"""Intervals and findings for subgroups and pooled sites, against a simulated truth.

python -m benchmarks.subgroups [strata] [named] [pooled]
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import netbenefit_spark as nb
from benchmarks.network import FIRST, scored_often
from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.signatures import from_arguments
from netbenefit_spark.study.options import Options

FIRST_SEED = 5000
DESIGNS = "plain", "weights", "patients", "censored", "prevalence", "alerts"


def observed_as(design: str, rows: pd.DataFrame, rng: np.random.Generator) -> dict:
    """Return the settings of a run on patients with the outcome `y`, as a study would see them."""
    job, half = {"outcome": "y", "models": "risk"}, (rows.y == 1) | (rng.random(len(rows)) < 0.5)
    if design == "weights":
        return job | {"data": rows.assign(w=2 - rows.y)[half], "weight": "w"}
    if design == "prevalence":
        return job | {"data": rows[half], "prevalence": rows.y.mean()}
    if design == "patients":
        repeated = rows.assign(id=rows.index).loc[rows.index.repeat(rng.geometric(0.3, len(rows)))]
        return job | {"data": repeated.reset_index(drop=True), "patient": "id"}
    if design == "censored":
        onset, lost = np.where(rows.y, rng.random(len(rows)), 2), rng.exponential(2.5, len(rows))
        seen = rows.assign(y=(onset < lost) * rows.y, t=np.minimum(onset, lost).round(2))
        return job | {"data": seen, "time": "t", "horizon": 1}
    if design == "alerts":
        log, events = scored_often(rows.assign(id=rows.index, day=FIRST), rng.integers(1 << 30))
        join = {"labels": events, "labels_on": "id", "event_time": "onset", "within": "24h"}
        dates = {"date": "day", "date_to": "2024-03-01", "silence": "12h", "data_checks": False}
        return job | {"data": log, "outcome": None} | join | dates
    return job | {"data": rows}


def grouped(size: int, logit: float, shift: float, rng: np.random.Generator) -> pd.DataFrame:
    """Four groups at different risks. Group b has 15% of the rows, and logits `shift` too low."""
    group = rng.choice(4, size, p=[0.6, 0.15, 0.15, 0.1])
    true = logit + np.array([0, 0, -0.5, 0.5])[group] + rng.normal(0, 1.2, size)
    return pd.DataFrame(
        {
            "group": np.array([*"abcd"])[group],
            "risk": special.expit(true - shift * (group == 1)),
            "y": (rng.random(size) < special.expit(true)).astype(int),
        }
    )


def coverage_in_strata(design: str, size: int, logit: float, sites: int = 500) -> dict[str, float]:
    """The sites are alike, so all of them together give the truth of each group."""
    rng = np.random.default_rng(FIRST_SEED)
    rows = grouped(size * sites, logit, 0.4, rng).assign(site=np.arange(size * sites) % sites)
    threshold = round(float(special.expit(logit + 0.8)), 2)
    job = {"by": ["site,group", "group"], "thresholds": threshold, "decision_threshold": threshold}
    result, shares = nb.run(**observed_as(design, rows, rng), **job, as_meant="risk"), {}
    for table in (
        result.curves.query("model == 'risk'"),
        result.disparities,
        *[result.summary] * (design == "censored"),
    ):
        own, truth = table[table.by == "site,group"], table[table.by == "group"].set_index("group")
        for name in ("sensitivity", "specificity", "ppv", "npv", "brier", *_DIFFERENCES):
            if f"{name}_low" in own and own[f"{name}_low"].notna().any():
                true = own.group.map(truth[name])
                missed = (own[f"{name}_low"] > true) | (own[f"{name}_high"] < true)
                shares[name] = 1 - missed.sum() / own[f"{name}_low"].notna().sum()
    return shares


_DIFFERENCES = "observed_expected_ratio", "sensitivity_difference", "specificity_difference"


def named_groups(design: str, shift: float, seed: int) -> set[str]:
    """Group b has about 100 events. There are 12 hospitals, all calibrated but for that group."""
    rng = np.random.default_rng(seed)
    rows = grouped(8200, -3, shift, rng).assign(site=rng.integers(0, 12, 8200))
    job = {"by": ["group", "site"], "thresholds": 0.1, "cost_ratio": 9}
    found = nb.run(**observed_as(design, rows, rng), **job).disparities.query("differs")
    return {*found.group.fillna("a site")}


class Sites(NamedTuple):
    number: int
    size: int  # of the median site. The largest are ten times the smallest
    logit: float
    spread: float  # the SD of the sites' intercepts. That of their slopes is half of it

    @property
    def threshold(self) -> float:
        return round(float(special.expit(self.logit + 0.8)), 2)

    def risks(self, x: np.ndarray, site: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`x` is a score's logit, less the typical one."""
        level, slope = rng.normal(0, self.spread, (2, site.max() + 1))
        return special.expit(self.logit + level[site] + (0.9 + slope[site] / 2) * x)

    def truths(self, draws: int = 4000) -> dict[str, np.ndarray]:
        """Return each measure at many sites, on the scale on which it is pooled."""
        x, rng = 1.2 * special.ndtri((np.arange(2000) + 0.5) / 2000), np.random.default_rng(0)
        risk = self.risks(x, np.arange(draws)[:, None], rng)
        score, others = special.expit(self.logit + x), 1 - risk
        auroc = (risk * (others.cumsum(1) - others / 2)).sum(1) / risk.sum(1) / others.sum(1)
        intercept = np.zeros(draws)
        for _ in range(12):
            fitted = special.expit(intercept[:, None] + self.logit + x)
            intercept += ((risk - fitted).sum(1) / (fitted * (1 - fitted)).sum(1)).clip(-1, 1)
        net = risk - others * self.threshold / (1 - self.threshold)
        flagged = score >= self.threshold
        return {
            "auroc": special.logit(auroc),
            "observed_expected": np.log(risk.mean(1) / score.mean()),
            "calibration_intercept": intercept,
            "calibration_slope": np.diff(special.logit(risk[:, [0, -1]]))[:, 0] / np.ptp(x),
            "net_benefit": (net * flagged).mean(1),
            "over_all": -(net * ~flagged).mean(1),
        }

    def limits(self, design: str, seed: int) -> dict[str, np.ndarray]:
        """Return, by measure, the limits of the mean and then those of a new site."""
        rng, sizes = np.random.default_rng(seed), self.size * np.logspace(-0.5, 0.5, self.number)
        site = np.arange(self.number).repeat(sizes.astype(int))
        x = rng.normal(0, 1.2, len(site))
        y = (rng.random(len(x)) < self.risks(x, site, rng)).astype(int)
        rows = pd.DataFrame({"site": site, "risk": special.expit(self.logit + x), "y": y})
        job = observed_as(design, rows, rng) | {"by": "site", "thresholds": self.threshold}
        options = {"prevalence": job.pop("prevalence", None), "as_meant": "risk", "pool": "site"}
        result = Analysis(nb.count(**job), from_arguments(Options, options))
        table = result.table("pooled_performance").set_index("measure")
        found = dict(zip(table.index, table[["low", "high", *_NEW]].to_numpy(), strict=True))
        found["auroc"] = special.logit(found["auroc"])
        found["observed_expected"] = np.log(found["observed_expected"])
        if design in ("weights", "censored", "prevalence"):
            pooled = result.table("pooled").iloc[0]
            found["net_benefit"] = pooled[["net_benefit_low", "net_benefit_high", *_NEW]]
            found["gain"] = pooled[
                ["gain_low", "gain_high", "new_site_gain_low", "new_site_gain_high"]
            ]
        return {name: np.asarray(limits, float) for name, limits in found.items()}


_NEW = "new_site_low", "new_site_high"
NETWORKS = {
    "6 sites of 2,000 rows, an outcome of 8%": Sites(6, 2000, -3, 0.3),
    "20 sites of 1,000, which hardly differ": Sites(20, 1000, -3, 0.1),
    "100 sites of 60": Sites(100, 60, -3, 0.3),
    "30 sites of 500, an outcome of 1%": Sites(30, 500, -5.2, 0.3),
}


def pooled_coverage(sites: Sites, design: str, runs: int = 300) -> dict[str, tuple[float, float]]:
    """Return, by measure, how often the limits hold the mean, and a new site."""
    found = [sites.limits(design, seed) for seed in range(FIRST_SEED, FIRST_SEED + runs)]
    truths, shares = sites.truths(), {}
    means = {name: values.mean() for name, values in truths.items()}
    truths["gain"] = np.minimum(truths["net_benefit"], truths["over_all"])
    means["gain"] = min(means["net_benefit"], means["over_all"])
    for name in found[0]:
        limits = np.array([one[name] for one in found])
        low, high, new_low, new_high = limits[~np.isnan(limits).any(axis=1)].T[..., None]
        if len(low):
            holds = (low <= means[name]) & (means[name] <= high)
            shares[name] = (
                holds.mean(),
                ((new_low <= truths[name]) & (truths[name] <= new_high)).mean(),
            )
    return shares


def main(parts: list[str]) -> None:
    warnings.simplefilter("ignore", nb.Caution)
    with ProcessPoolExecutor(2) as pool:
        if "strata" in parts:
            cases = [(d, *size) for d in DESIGNS for size in ((150, -3), (1500, -3), (1500, -5.2))]
            found = pool.map(coverage_in_strata, *zip(*cases, strict=True))
            print((100 * pd.DataFrame(list(found), cases)).round(1).to_string(), flush=True)
        for design in (d for d in DESIGNS if d != "prevalence" and "named" in parts):
            seeds = range(FIRST_SEED, FIRST_SEED + 200)
            planted, calibrated = (
                list(pool.map(partial(named_groups, design, shift), seeds)) for shift in (0.62, 0)
            )
            shares = [
                np.mean(["b" in found for found in planted]),
                np.mean([bool(found - {"b"}) for found in planted]),
                np.mean([bool(found) for found in calibrated]),
            ]
            print(
                design,
                "names b: {:.1%}; another: {:.1%}; any if calibrated: {:.1%}".format(*shares),
            )
        if "pooled" in parts:
            cases = [(name, design) for name in NETWORKS for design in DESIGNS[:-1]]
            found = pool.map(
                pooled_coverage, *zip(*((NETWORKS[n], d) for n, d in cases), strict=True)
            )
            shown = [{n: "{:.1%} {:.1%}".format(*pair) for n, pair in one.items()} for one in found]
            print(pd.DataFrame(shown, cases).to_string())


if __name__ == "__main__":
    main(sys.argv[1:] or ["strata", "named", "pooled"])
