"""How good the remedies are, by seeded simulation. The advice is judged on fresh patients."""

import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import netbenefit_spark as nb

THRESHOLD, MEAN = 0.1, -2.6  # about 11% of patients have the event
ODDS = THRESHOLD / (1 - THRESHOLD)
SIZES = {50: 1000, 200: 1000, 1800: 1000, 20_000: 400}  # rows at a site: sites
# The logit of a score, from the logit of the true risk and from noise.
KINDS = {
    "calibrated": lambda true, noise: true,
    "too high": lambda true, noise: true + 1.5,
    "too low": lambda true, noise: true - 1.5,
    "overfitted": lambda true, noise: MEAN - 0.7 + 2.2 * (true - MEAN + 0.5 * noise),
    "noise": lambda true, noise: MEAN + 1.2 * noise,
}
DESIGNS = {
    "plain": {},
    "weights": {"weight": "w"},
    "4 rows a patient": {"patient": "id"},
    "censoring": {"outcome": "seen", "time": "days", "horizon": 30},
}
CHANGES = ["recalibrate", "treat_all", "treat_none"]


def patients(rng, kind: str, rows: int, each: int = 1) -> pd.DataFrame:
    """`each` rows share a patient's risk and outcome."""
    true = rng.normal(MEAN, 1.2, rows // each).repeat(each)
    days = rng.exponential(1, rows // each).repeat(each) * 30 / -np.log1p(-expit(true))
    days, lost = np.ceil(days), np.ceil(rng.exponential(60, rows))
    return pd.DataFrame(
        {
            "risk": expit(true),
            "p": expit(KINDS[kind](true, rng.normal(size=rows))),
            "y": days <= 30,
            "id": np.arange(rows) // each,
            "w": rng.lognormal(0, 0.7, rows),
            "days": np.minimum(days, lost),
            "seen": days <= lost,
        }
    )


@cache
def fresh(kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted scores of 2 million fresh patients, and the net benefit of flagging from each."""
    rows = patients(np.random.default_rng(1), kind, 2_000_000).sort_values("p")
    worth = (rows.risk - ODDS * (1 - rows.risk)).to_numpy() / len(rows)
    return rows.p.to_numpy(), np.append(worth[::-1].cumsum()[::-1], 0)


def true_gain(kind: str, cutoff) -> np.ndarray:
    scores, benefit = fresh(kind)
    return benefit[np.searchsorted(scores, cutoff)] - max(benefit[0], 0)


def advised(kind: str, size: int, sites: int, design: str = "plain") -> pd.DataFrame:
    """Each site's remedy, with the true gain today and after following it."""
    rng = np.random.default_rng([size, list(KINDS).index(kind)])
    rows = patients(rng, kind, size * sites, 4 if "patient" in DESIGNS[design] else 1)
    rows["site"] = np.arange(len(rows)) // size
    counts = nb.count(rows, **{"outcome": "y", "models": "p", "by": "site"} | DESIGNS[design])
    table = nb.remedies(counts, decision_threshold=THRESHOLD).query("by == 'site'")
    cutoff = table.cutoff.fillna(table.action.map({"treat_all": 0, "treat_none": 2}))
    table = table.assign(kind=kind, today=true_gain(kind, THRESHOLD), after=true_gain(kind, cutoff))
    return table.assign(
        changed=table.action.isin(CHANGES),
        optimism=table.new_gain - table.after,
        covered=table.after.between(table.new_gain_low - 1e-12, table.new_gain_high + 1e-12),
    )


def one_recalibration() -> float:
    """The cut-off from one logistic recalibration of a network that has every kind equally."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(2)
    rows = pd.concat([patients(rng, kind, 200_000) for kind in KINDS])
    fit = LogisticRegression(C=1e9).fit(logit(rows[["p"]].clip(1e-9, 1 - 1e-9)), rows.y)
    return expit((logit(THRESHOLD) - fit.intercept_[0]) / fit.coef_[0, 0])


def as_a_marker(kind: str, size: int, samples: int = 400) -> str:
    rng, found = np.random.default_rng(size), []
    for _ in range(samples):
        counts = nb.count(patients(rng, kind, size), outcome="y", marker="p", thresholds=THRESHOLD)
        found.append(nb.curves(counts)[:1])
    found = pd.concat(found)
    true = true_gain(kind, found.cutoff.fillna(2))
    # With lower values flagged, the net benefit is that of treat-all less that of the others.
    treat_all = fresh(kind)[1][0]
    true = np.where(found.alert_when == "at or below", -true - abs(treat_all), true)
    covered = (found.gain_low - 1e-12 <= true) & (true <= found.gain_high + 1e-12)
    return (
        f"A {kind} marker, {size:,} rows: gain {100 * found.gain.mean():+.2f}, truly "
        f"{100 * true.mean():+.2f}; covered {covered.mean():.1%}; "
        f"useful {(found.verdict == 'useful').mean():.1%}"
    )


def line(label: str, sites: pd.DataFrame) -> str:
    changed = sites[sites.changed]
    return (
        f"{label:<26}{sites.changed.mean():9.1%}{(sites.action == 'more_data').mean():11.1%}"
        f"{100 * sites.optimism.mean():+10.2f}{sites.covered.mean():9.1%}"
        f"{100 * changed.optimism.mean():+12.2f}{changed.covered.mean():9.1%}"
        f"{100 * sites.today.mean():8.2f}{100 * sites.after.mean():8.2f}"
    )


def main() -> None:
    warnings.simplefilter("ignore", nb.Caution)
    print("Gains are per 100 patients. Optimism and coverage: at all sites, then at changed ones.")
    print(f"{'':<26}  changed  more data  optimism  covered    optimism  covered   today   after")
    for size, sites in SIZES.items():
        network = pd.concat([advised(kind, size, sites) for kind in KINDS])
        for kind, some in (*network.groupby("kind", sort=False), ("all kinds", network)):
            print(line(f"{size:,} rows, {kind}", some), flush=True)
    for design in list(DESIGNS)[1:]:
        network = pd.concat([advised(kind, 1800, 400, design) for kind in KINDS])
        print(line(design, network))
        print(line("  of those, calibrated", network[network.kind == "calibrated"]), flush=True)
    cutoff = one_recalibration()
    gain = np.mean([true_gain(kind, cutoff) for kind in KINDS])
    print(f"One recalibration for the network: cut-off {cutoff:.3f}, gain {100 * gain:.2f}")
    for kind, size in product(("noise", "calibrated"), (200, 1800)):
        print(as_a_marker(kind, size), flush=True)


if __name__ == "__main__":
    main()
