"""How often nominal 95% intervals hold the true value, by seeded simulation. The target is 93%.

Each replicate is a stratum of one table, so a scenario takes one count and one analysis. The true
values are counted row by row, from a large uncensored, unweighted draw of the same population.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

import netbenefit_spark as nb

FIGURES = ["net_benefit", "standardized_net_benefit", "gain", "difference"]


@dataclass(frozen=True)
class Scenario:
    name: str
    patients: int
    intercept: float  # -2.7 gives about 10% events, -5.2 about 1%
    rows_each: float = 1  # mean rows per patient
    weights: str | None = None
    censoring: float = 0  # its hazard, with the horizon at time 1
    competing: float = 0
    case_control: bool = False
    time_step: float | None = None
    discharge: float = 0  # a hazard of censoring that falls as the first model's score rises
    thresholds: tuple[float, ...] = (0.02, 0.05, 0.1, 0.2, 0.4)


LOW = 0.002, 0.005, 0.01
RARE_DISCHARGE = {"censoring": 0.1, "discharge": 2, "thresholds": LOW}
SCENARIOS = [
    Scenario("12 patients, 1 event", 12, -2.7),
    Scenario("30 patients, 3 events", 30, -2.7),
    Scenario("300 patients, 3 events", 300, -5.2),
    Scenario("200 patients, 1 event, 0.5%", 200, -6, thresholds=LOW),
    Scenario("400 patients, 2 events, 0.5%", 400, -6, thresholds=LOW),
    Scenario("100 patients, 50 events", 100, 0),
    Scenario("2,000 patients, 200 events", 2000, -2.7),
    Scenario("Lognormal weights, 3 events", 30, -2.7, weights="lognormal"),
    Scenario("Lognormal weights, 50 events", 500, -2.7, weights="lognormal"),
    Scenario("Non-events sampled 1 in 10, 5 events", 500, -5.2, weights="by outcome"),
    Scenario("Non-events sampled 1 in 10, 100 events", 1000, -2.7, weights="by outcome"),
    Scenario("Low scores sampled 1 in 5", 1000, -2.7, weights="by score"),
    Scenario("30 patients x 10 rows, 3 with the event", 30, -2.7, rows_each=10),
    Scenario("300 patients x 5 rows, 3 with the event", 300, -5.2, rows_each=5),
    Scenario("200 patients x 10 rows", 200, -2.7, rows_each=10),
    Scenario("200 patients x 5 rows, weighted", 200, -2.7, rows_each=5, weights="lognormal"),
    Scenario("Censored 40%, 60 patients", 60, -2.7, censoring=0.5),
    Scenario("Censored 40%, 500 patients", 500, -1.5, censoring=0.5),
    Scenario("Censored 75%, 300 patients", 300, -1.5, censoring=1.4),
    Scenario("Censored, competing risk, 300 patients", 300, -1.5, censoring=0.5, competing=0.3),
    Scenario("Censored, weighted, 300 patients", 300, -1.5, censoring=0.5, weights="lognormal"),
    Scenario("Censored, 100 patients x 4 rows", 100, -1.5, censoring=0.5, rows_each=4),
    Scenario("Censored, 12 time steps, 500 patients", 500, -1.5, censoring=0.5, time_step=1 / 12),
    Scenario("Low risks leave early, 150 patients", 150, -1.5, censoring=0.1, discharge=1.5),
    Scenario("Low risks leave early, 2,000 patients", 2000, -2.7, censoring=0.1, discharge=2),
    Scenario("Low risks leave a little earlier, 500", 500, -1.5, censoring=0.4, discharge=0.4),
    Scenario("High risks leave early, 2,000 patients", 2000, -2.7, censoring=0.1, discharge=-2),
    Scenario("Low risks leave early, nearly all under 5%", 10_000, -5.9, **RARE_DISCHARGE),
    Scenario("20 cases and 40 controls", 60, -2.7, case_control=True),
]


def population(scenario: Scenario, patients: int, rng: np.random.Generator) -> pd.DataFrame:
    logit = rng.normal(scenario.intercept, 1.2, patients)
    event = rng.exponential(1 / np.log1p(np.exp(logit)))
    other = rng.exponential(1 / max(scenario.competing, 1e-12), patients)
    a = logit + rng.normal(0, 0.4, patients)
    lower = 1 / (1 + np.exp(np.sign(scenario.discharge) * 2 * (a - scenario.intercept)))
    censored = rng.exponential(1 / (scenario.censoring + abs(scenario.discharge) * lower + 1e-12))
    ends = np.stack([censored, event, other])
    table = pd.DataFrame(
        {
            "patient": np.arange(patients),
            "a": a,
            "b": logit + rng.normal(0.3, 0.9, patients),
            "outcome": (event <= 1) & (event < other),
            "time": ends.min(axis=0),
            "status": ends.argmin(axis=0),
            "weight": rng.lognormal(0, 0.8, patients) if scenario.weights == "lognormal" else 1.0,
        }
    )
    # A patient's rows share the outcome and nearly the score: the worst case for independence.
    table = table.loc[table.index.repeat(rng.geometric(1 / scenario.rows_each, patients))]
    for model in "ab":
        table[model] = 1 / (1 + np.exp(-table[model] - rng.normal(0, 0.2, len(table))))
    return table


def sampled(scenario: Scenario, replicates: int, rng: np.random.Generator) -> pd.DataFrame:
    table = population(scenario, scenario.patients * replicates, rng)
    table["replicate"] = table["patient"] // scenario.patients
    chance = {
        "by outcome": np.where(table["outcome"], 1, 0.1),
        "by score": np.where(table["a"] > 0.1, 1, 0.2),
    }.get(scenario.weights or "")
    return (
        table
        if chance is None
        else table.assign(weight=1 / chance)[rng.random(len(table)) < chance]
    )


def true_values(table: pd.DataFrame, thresholds: tuple[float, ...]) -> pd.DataFrame:
    outcome, rows = table["outcome"].to_numpy(), []
    for t in thresholds:
        worth = np.where(outcome, 1, -t / (1 - t))
        a, b = (np.mean(worth * (table[model] >= t)) for model in "ab")
        rows.append([a, a / outcome.mean(), a - max(worth.mean(), 0), a - b])
    return pd.DataFrame(rows, list(thresholds), FIGURES)


def intervals(
    table: pd.DataFrame, scenario: Scenario, prevalence: float | None = None
) -> pd.DataFrame:
    settings = {"outcome": "outcome"}
    if scenario.censoring:
        settings = {"outcome": "status", "time": "time", "horizon": 1, "competing": 2}
    counts = nb.count(
        table,
        models=["a", "b"],
        by=[] if prevalence else ["replicate"],
        thresholds=scenario.thresholds,
        weight="weight" if scenario.weights else None,
        **({"patient": "patient"} if scenario.rows_each > 1 else {"independent": True}),
        time_step=scenario.time_step,
        **settings,
    )
    options = {"prevalence": prevalence}
    curves = nb.curves(counts, **options).query("model == 'a'").reset_index(drop=True)
    differences = nb.comparisons(counts, **options).filter(like="difference")
    return curves.join(differences).query("by != 'overall'" if not prevalence else "n > 0")


def coverage(scenario: Scenario, replicates: int, seed: int = 0) -> pd.Series:
    """For each figure, the lowest coverage at any threshold; and the share of intervals given."""
    rng = np.random.default_rng(seed)
    large = population(scenario, int(2e6 / scenario.rows_each), rng)
    truth = true_values(large, scenario.thresholds)
    if scenario.case_control:
        cases, controls = large[large["outcome"]], large[~large["outcome"]]
        samples = (
            pd.concat(
                [
                    part.iloc[rng.integers(len(part), size=n)]
                    for part, n in ((cases, 20), (controls, 40))
                ]
            )
            for _ in range(replicates)
        )
        found = pd.concat(
            intervals(sample, scenario, large["outcome"].mean()) for sample in samples
        )
    else:
        at_once = max(int(200_000 / (scenario.patients * scenario.rows_each)), 1)
        sizes = np.diff([*range(0, replicates, at_once), replicates])
        found = pd.concat(intervals(sampled(scenario, size, rng), scenario) for size in sizes)
    result = {}
    for figure in FIGURES:
        given = found.dropna(subset=[f"{figure}_low", f"{figure}_high"])
        true = given["threshold"].map(truth[figure])
        holds = (given[f"{figure}_low"] <= true) & (true <= given[f"{figure}_high"])
        result[figure] = holds.groupby(given["threshold"].to_numpy()).mean().min()
    return pd.Series(result | {"given": found["gain_low"].notna().mean()})


def main() -> None:
    warnings.simplefilter("ignore", nb.Caution)
    print(
        "| Scenario | Net benefit | Standardized | Gain | Difference | Given "
        "|\n|---|---|---|---|---|---|"
    )
    for scenario in SCENARIOS:
        shares = " | ".join(
            f"{share:.1%}".replace("nan%", "none") for share in coverage(scenario, 4000)
        )
        print(f"| {scenario.name} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
