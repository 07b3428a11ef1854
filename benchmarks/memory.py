"""The memory of a job with many strata, and of one past the limit; and the time to add counts."""

import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import netbenefit_spark as nb
from benchmarks.workload import (
    MILLION,
    MODELS,
    STRATA,
    medians,
    peak_of,
    rows,
    table,
    target,
)

FLAGS = [*(f"--model={model}" for model in MODELS), "--engine", "local"]
BINARY = ["--outcome", "outcome"]


def command(name: str, *arguments: str, status: int = 0) -> float:
    """Run `netbenefit run` in a process of its own, and return its peak resident gigabytes."""
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-m", "netbenefit_spark", "run", *arguments, "--out", out]
        started, peak = time.perf_counter(), peak_of(words, status)
    print(f"{name:<46}{time.perf_counter() - started:8.2f} s", flush=True)
    return peak


def days() -> None:
    def write(folder: Path) -> None:
        for day in range(90):
            (partition := folder / f"day={date(2025, 1, 1) + timedelta(day)}").mkdir()
            pq.write_table(rows(day, 100_000), partition / "part-0.parquet")

    by = ["--by", ",".join(STRATA), "--date", "day", "--period", "day", "--cost-ratio", "9"]
    peak = command("500 strata x 90 days x 3 models", table("days", write), *FLAGS, *BINARY, *by)
    target("Its peak, GB", peak, at_most=2)


def refusal() -> None:
    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        for seed in range(20):
            some = rows(seed).append_column("ward", pa.array(rng.integers(90_000, size=MILLION)))
            pq.write_table(some, folder / f"part-{seed:02}.parquet")

    timed = ["--outcome", "status", "--time", "days", "--horizon", "1000"]
    many = [f"--model=m{number}={MODELS[number % 3]}" for number in range(27)]
    for name, more in (("3 models, time to event", timed), ("30 models", BINARY + many)):
        peak = command(
            f"Refusing {name}", table("cells", write), *FLAGS, "--by", "ward", *more, status=1
        )
        target("Its peak, GB", peak, at_most=2)


def adding() -> None:
    study = {"outcome": "outcome", "models": MODELS, "by": "sex,age_band"}
    with tempfile.TemporaryDirectory() as folder:
        files = {str(site): f"{folder}/{site}.parquet" for site in range(300)}
        for site, file in files.items():
            nb.count(rows(int(site), 20_000), **study).save(file)
        sites = [nb.Counts.load(file).as_site(site) for site, file in files.items()]
        ways = {}
        for n in (30, 300):
            ways[f"Adding {n} files"] = lambda n=n: nb.analyze(dict(list(files.items())[:n]))
            ways[f"sum() of {n} sites"] = lambda n=n: sum(sites[:n]).tallies
        took = medians(ways)
    for way in ("Adding {} files", "sum() of {} sites"):
        target(f"{way.format(300)} / 30", took[way.format(300)] / took[way.format(30)], at_most=13)


if __name__ == "__main__":
    {"days": days, "refusal": refusal, "adding": adding}[sys.argv[1]]()
