"""How counting time and memory follow the size and the shape of a table."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import netbenefit_spark as nb
from benchmarks.workload import (
    MILLION,
    STUDY,
    medians,
    millions,
    repeated,
    rows,
    seconds,
    shown,
    table,
    target,
    usage,
)
from netbenefit_spark.cli import main as command
from netbenefit_spark.engines.spark.session import spark_session


def small_files(folder: Path) -> None:
    for seed in range(50):
        some = rows(seed)
        for part in range(200):
            pq.write_table(
                some.slice(part * 5000, 5000), folder / f"part-{seed:02}-{part:03}.parquet"
            )


def one_file(folder: Path) -> None:
    with pq.ParquetWriter(folder / "all.parquet", rows(0, 1).schema) as writer:
        for seed in range(50):
            writer.write_table(rows(seed))


def measured(name: str, path: str, expected_rows: int) -> tuple[float, float]:
    with usage() as peaks:
        counted = []
        took = seconds(lambda: counted.append(nb.count(path, **STUDY).rows_used))
    assert counted == [expected_rows]
    print(f"{name:<46}{took:8.2f} s   {shown(peaks)}", flush=True)
    return took, peaks["driver"] + peaks["jvm"] + peaks["workers"]


def shapes() -> None:
    tables = {
        "50 million rows": (millions(), 50),
        "500 million rows": (repeated(500), 500),
        "One hospital with 90% of the rows": (millions(name="skewed", largest_hospital=0.9), 50),
        "10,000 small files": (table("small-files", small_files), 50),
        "One file": (table("one-file", one_file), 50),
        "A billion rows": (repeated(1000), 1000),
    }
    with spark_session({"spark.driver.memory": "4g"}):
        for _ in range(2):
            nb.count(millions(), **STUDY)
        found = {
            name: measured(name, path, size * MILLION) for name, (path, size) in tables.items()
        }
    (short, small), (long, large) = found["50 million rows"], found["500 million rows"]
    target("Time for ten times the rows", long / short, at_most=11)
    target("Memory for ten times the rows", large / small, at_most=1.1)


def survival() -> None:
    path, shared = millions(), {"models": "model_a", "by": "hospital"}
    timed = {"outcome": "status", "time": "days", "horizon": 365}
    with spark_session({}), usage() as peaks:
        took = medians(
            {
                "Binary, counting": lambda: nb.count(path, outcome="outcome", **shared),
                "Time to event, counting": lambda: nb.count(path, **timed, **shared),
                "Binary, with curves": lambda: nb.curves(
                    nb.count(path, outcome="outcome", **shared)
                ),
                "Time to event, with curves": lambda: nb.curves(nb.count(path, **timed, **shared)),
            }
        )
    for part in ("counting", "with curves"):
        target(
            f"Time to event / binary, {part}",
            took[f"Time to event, {part}"] / took[f"Binary, {part}"],
            at_most=3,
        )
    print(shown(peaks))
    target("The driver's Python, GB", peaks["driver"], at_most=2)


def many_strata() -> None:
    """The whole command with 20,000 strata, and its refusal of a patient id."""

    def write(folder: Path) -> None:
        for seed in range(10):
            ids = np.arange(MILLION) + seed * MILLION
            some = (
                rows(seed)
                .append_column("ward", pa.array(ids % 20_000))
                .append_column("patient_id", pa.array(ids))
            )
            pq.write_table(some, folder / f"part-{seed}.parquet")

    path = table("wards", write)
    flags = ["--outcome", "outcome", *(f"--model={model}" for model in STUDY["models"])]
    with spark_session({}), tempfile.TemporaryDirectory() as out:
        with usage() as peaks:
            took = seconds(lambda: command(["run", path, *flags, "--by", "ward", "--out", out]))
        print(f"{'20,000 strata, the whole job':<46}{took:8.2f} s   {shown(peaks)}")
        print(f"curves.csv has {os.path.getsize(f'{out}/curves.csv') / 1e9:.1f} GB")

        def refused() -> None:
            try:
                nb.count(path, **STUDY | {"by": "patient_id"})
            except nb.InputError as error:
                print(error)

        print(f"{'Refusing --by patient_id':<46}{seconds(refused):8.2f} s")


if __name__ == "__main__":
    {"shapes": shapes, "survival": survival, "strata": many_strata}[sys.argv[1]]()
