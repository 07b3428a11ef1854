"""How often the monitor errs in a year, and how soon it names a fault.

python -m benchmarks.monitor years [FIRST_SEED]   healthy networks
python -m benchmarks.monitor faults               nights to each alarm
python -m benchmarks.monitor speed                `check` with a month and a year of results

`faults` uses only `run` and `check`, so another release can play the same nights: put its checkout
first on PYTHONPATH.
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import netbenefit_spark as nb
from benchmarks.network import FIRST, Network, scored_often
from benchmarks.workload import medians, target
from netbenefit_spark.cli import main as netbenefit

DAY = pd.Timedelta("1d")
WINDOW, MATURITY = 28, 3


class Job(NamedTuple):
    network: Network
    threshold: float = 0.1
    log: bool = False
    years: int = 0

    def tables(self, patients: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        if self.log:
            return scored_often(patients, seed)
        return patients.drop(columns="y"), patients.loc[patients.y == 1, ["id", "y", "day"]]

    def settings(self, rows: pd.DataFrame, labels: pd.DataFrame, day: int) -> dict:
        """The run starts at 03:00, when that day has hardly any rows."""
        as_of, when = FIRST + day * DAY, "onset" if self.log else "day"
        first = as_of - (WINDOW + MATURITY + 10) * DAY
        outcome = {"outcome": "y", "unmatched": "non-event"}
        return {
            "data": rows[slice(*rows.day.searchsorted([first, as_of]))],
            "labels": labels[labels[when].between(first, as_of, "left")],
            "labels_on": "id",
            "models": "risk",
            "by": "hospital",
            "thresholds": self.threshold,
            "decision_threshold": self.threshold,
            "date": "day",
            "as_of": as_of.date(),
            "window": f"{WINDOW}d",
            "maturity": f"{MATURITY}d",
            **({"event_time": "onset", "within": "48h"} if self.log else outcome),
        }


HEALTHY = {
    "12 sites of 300 patients a day, an outcome of 8%": Job(Network.of_equals(12), years=80),
    "One such site": Job(Network.of_equals(1), years=40),
    "12 sites of 60 stays a day, 12 rows a stay": Job(Network.of_equals(12, 60), 0.05, True, 40),
    "300 sites, from a patient a week to 100 a day": Job(Network.of_300(largest=100), years=20),
    "The same, with an outcome of 0.3%": Job(Network.of_300(-6.7, 100), 0.005, years=20),
}


def kinds_in_a_year(job: Job, seed: int, days: int = 365) -> set[str]:
    """Return the kinds of breach that the series raise.

    An alarm stays in a series, so a run every third week finds those of the nights in between.
    """
    from netbenefit_spark.monitoring.daily.table import Rule
    from netbenefit_spark.monitoring.night import Night
    from netbenefit_spark.pipeline import console, count, settings
    from netbenefit_spark.signatures import from_arguments

    tables, history, kinds = job.tables(job.network.patients(35 + days, seed), seed), None, set()
    rules = {"risk": Rule(job.threshold, job.threshold, "at or above")}
    for day in range(35 + days, 34, -21)[::-1]:
        asked = from_arguments(settings.CountSettings, job.settings(*tables, day))
        spark = count.SparkOnDemand(asked.execution, steps := console.Steps(quiet=True))
        counts, _, totals = count.count(asked, spark, steps)
        tonight = totals.under(rules)
        history = tonight.after(history, FIRST.date()) if history else tonight
        checks, dates = counts.origins[0].checks, asked.dates
        night = Night(history, counts.study, dates.days, checks, dates.as_of, ())
        found = [*night.outages(), *night.falls(0.05)]
        kinds |= {getattr(one, "kind", "fallen") for one in found}
    return kinds


def years(pool: ProcessPoolExecutor, first_seed: int) -> None:
    print("| Healthy network | Years | With a false fall | With a false data breach |")
    print("|---|---|---|---|")
    for name, job in HEALTHY.items():
        found = list(
            pool.map(kinds_in_a_year, [job] * job.years, range(first_seed, first_seed + job.years))
        )
        falls, data = (
            sum("fallen" in kinds for kinds in found),
            sum(bool(kinds - {"fallen"}) for kinds in found),
        )
        print(f"| {name} | {job.years} | {falls} | {data} |", flush=True)


def faded(rows: pd.DataFrame, hit: pd.Series, days: int = 30) -> pd.DataFrame:
    """Over so many days, more and more of the scores become another patient's."""
    rng, age = np.random.default_rng(0), (rows.day - rows.day[hit].min()).dt.days + 1
    is_noise = hit & (rng.random(len(rows)) < age / days)
    return rows.assign(risk=rows.risk.mask(is_noise, rng.permutation(rows.risk.to_numpy())))


class Fault(NamedTuple):
    made: Callable[[pd.DataFrame, pd.Series], pd.DataFrame]  # of the patients, and those it hits
    kinds: tuple[str, ...]
    logit: float = -3
    most_nights: int = 12
    seeds: int = 7


OF_MODELS = "fallen", "worse_than_treat_none", "worse_than_treat_all"
FAULTS = {
    "The model fades to noise over 30 days": Fault(faded, OF_MODELS, most_nights=45, seeds=21),
    "The feed is dead": Fault(lambda t, hit: t[~hit], ("stratum_missing",)),
    "It sends a tenth of its rows": Fault(lambda t, hit: t[~hit | (t.id % 10 == 0)], ("volume",)),
    "It is loaded twice": Fault(
        lambda t, hit: pd.concat([t, t[hit]]).sort_values("day", kind="stable"),
        ("volume",),
        most_nights=5,
    ),
    "Scores are null": Fault(lambda t, hit: t.assign(risk=t.risk.mask(hit)), ("stale",)),
    "Scores stick": Fault(
        lambda t, hit: t.assign(risk=t.risk.mask(hit, 0.08)), ("constant_score",)
    ),
    "70% of scores are a fallback": Fault(
        lambda t, hit: t.assign(risk=t.risk.mask(hit & (t.id % 10 < 7), 0.08)),
        ("constant_score",),
        most_nights=5,
    ),
    "Scores double": Fault(
        lambda t, hit: t.assign(risk=t.risk.mask(hit, (2 * t.risk).clip(upper=1))),
        ("alert_rate",),
        most_nights=5,
    ),
    "Scores halve": Fault(
        lambda t, hit: t.assign(risk=t.risk.mask(hit, t.risk / 2)), ("alert_rate",), most_nights=5
    ),
    "Labels stop, with an outcome of 8%": Fault(
        lambda t, hit: t.assign(y=t.y * ~hit), ("labels_missing",)
    ),
    "Labels stop, with an outcome of 1%": Fault(
        lambda t, hit: t.assign(y=t.y * ~hit), ("labels_missing",), -5.3, 16
    ),
    "Two thirds of the events are lost": Fault(
        lambda t, hit: t.assign(y=t.y * (~hit | (t.id % 3 == 0))), ("event_rate", "labels_missing")
    ),
    "A third of the events are lost": Fault(
        lambda t, hit: t.assign(y=t.y * (~hit | (t.id % 3 > 0))), ("event_rate",), most_nights=32
    ),
}


def checked(folder: Path, *flags: str) -> dict:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.suppress(SystemExit):
        netbenefit(["check", str(folder), "--baseline-root", str(folder.parent), "--json", *flags])
    return json.loads(said.getvalue())


def nights_to_name(name: str, seed: int) -> float:
    """The fault begins at midnight, at one of 15 sites. The seed also picks the day of the week."""
    fault, began = FAULTS[name], 105 + seed % 7
    job = Job(Network.of_equals(15, logit=fault.logit))
    patients = job.network.patients(began + fault.most_nights, seed).drop(columns=["test", "sex"])
    rows = fault.made(patients, (patients.hospital == "H3") & (patients.day >= FIRST + began * DAY))
    tables = job.tables(rows)[0], job.tables(rows.drop_duplicates("id"))[1]
    # A release that compares whole windows needs the result of a window before each night.
    before = range(began + 8 - WINDOW, began + 1) if fault.kinds == OF_MODELS else [began]
    with tempfile.TemporaryDirectory() as root:
        for day in (
            began - 70,
            began - 49,
            began - 28,
            *before,
            *range(began + 1, began + fault.most_nights + 1),
        ):
            out = Path(root, str((FIRST + day * DAY).date()))
            nb.run(**job.settings(*tables, day), out=out)
            breaches = checked(out)["breaches"] if day > began else []
            if any(
                b["kind"] in fault.kinds and b["stratum"] == {"hospital": "H3"} for b in breaches
            ):
                return day - began
    return np.inf


def faults(pool: ProcessPoolExecutor, names: list[str]) -> None:
    print("| Fault | Nights until it is named: median | At most |\n|---|---|---|")
    for name in names or FAULTS:
        seeds = range(1000, 1000 + FAULTS[name].seeds)
        delays = list(pool.map(nights_to_name, [name] * len(seeds), seeds))
        print(f"| {name} | {np.median(delays):g} | {max(delays):g} |", flush=True)


def speed() -> None:
    job = Job(Network.of_equals(50, 60))
    tables, checks = job.tables(job.network.patients(400)), {}
    with tempfile.TemporaryDirectory() as root:
        for nights in (30, 365):
            for day in range(400 - nights, 400):
                out = Path(root, str(nights), str((FIRST + day * DAY).date()))
                nb.run(**job.settings(*tables, day), out=out)
            command = [sys.executable, "-m", "netbenefit_spark", "check", out]
            checks[f"With {nights} results"] = partial(subprocess.run, command, capture_output=True)
        month, year = medians(checks).values()
    target("A year / a month", year / month, at_most=1.05)


def main(part: str, *more: str) -> None:
    warnings.simplefilter("ignore", nb.Caution)
    with ProcessPoolExecutor(2) as pool:
        if part == "speed":
            speed()
        elif part == "years":
            years(pool, int(more[0]) if more else 2000)
        else:
            faults(pool, [name for name in FAULTS if any(word in name for word in more)])


if __name__ == "__main__":
    main(*sys.argv[1:])
