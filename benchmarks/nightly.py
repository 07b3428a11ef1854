"""The nightly command on the hourly log, a new process each time: python -m benchmarks.nightly"""

import json
import shutil
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from benchmarks.hourly_log import hourly_log
from benchmarks.serving import in_duckdb
from benchmarks.warehouse import FIRST
from benchmarks.workload import medians, peak_of, target

FLAGS = """--model-column model_name,model_version --model risk --labels-on encounter_id
    --event-time onset --within 48h --date scored_at --maturity 3d --tolerance 0.001
    --by hospital --by hospital,unit --cost-ratio 19 --where unit<>'ICU'""".split()  # noqa: SIM905
_FIRST_NIGHT = FIRST + timedelta(99)


class Warehouse:
    """A copy of the hourly log, which gains a day each night."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._log, self.today = folder, hourly_log(), FIRST - timedelta(1)
        while self.today < _FIRST_NIGHT:
            self.add_a_day()

    def add_a_day(self) -> None:
        self.today += timedelta(1)
        for partition in (f"{name}/day={self.today}" for name in ("logs", "events")):
            shutil.copytree(self._log / partition, self.folder / partition)

    @property
    def out(self) -> Path:
        return self.folder / "results" / str(self.today)

    def run(self, *more: str | Path, days: int = 90) -> float:
        """Return the peak resident gigabytes of the command."""
        logs, events, out = self.folder / "logs", self.folder / "events", self.out
        command = [sys.executable, "-m", "netbenefit_spark", "run", logs, "--labels", events]
        command += [*FLAGS, "--as-of", str(self.today), "--window", f"{days}d", "--out", out, *more]
        return peak_of(command)

    def in_duckdb(self) -> tuple[int, int]:
        return in_duckdb([_histogram(self.folder, self.today - timedelta(3))])

    def published(self) -> tuple[int, int]:
        """Return the rows and the events of the last run, added over the models."""
        overall = pd.read_parquet(self.out / "summary.parquet").query("by == 'overall'")
        return overall.n.sum(), overall.events.sum()

    def timings(self) -> dict[str, float]:
        """Print and return the steps of the last run."""
        manifest = json.loads((self.out / "manifest.json").read_text())
        steps = ", ".join(f"{step} {seconds:.1f}" for step, seconds in manifest["timings"].items())
        print(f"  the last run, on the {manifest['engine']} engine: {steps}", flush=True)
        return manifest["timings"]


def _histogram(folder: Path, last: date) -> str:
    logs, events = (
        f"read_parquet('{folder / name}/*/*.parquet', hive_partitioning = true)"
        for name in ("logs", "events")
    )
    return f"""
        SELECT hospital, unit, model_name, model_version, floor(risk * 100)::INT,
            coalesce(onset <= scored_at + INTERVAL 48 HOUR, false) AS y, count(*) AS n
        FROM {logs}
        LEFT JOIN (SELECT encounter_id, min(onset) AS onset FROM {events} GROUP BY ALL)
            USING (encounter_id)
        WHERE day BETWEEN '{last - timedelta(89)}' AND '{last}' AND unit <> 'ICU'
            AND (onset IS NULL OR onset > scored_at)
        GROUP BY ALL"""


def measure(warehouse: Warehouse, store: Path) -> None:
    def first_run() -> None:
        shutil.rmtree(store, ignore_errors=True)
        warehouse.run("--store", store)

    def night() -> None:
        warehouse.add_a_day()
        warehouse.run("--store", store)

    for name, job, at_least in (
        ("No store", warehouse.run, 0),
        ("The first run", first_run, 0.4),
        ("A night", night, 1),
    ):
        ours, peer = medians({name: job, "  DuckDB": warehouse.in_duckdb}).values()
        assert warehouse.published() == warehouse.in_duckdb()
        timings = warehouse.timings()
        if at_least:
            target("  DuckDB / the whole command", peer / ours, at_least=at_least)
    checks = sum(timings[step] for step in ("data_checks", "history", "breaches"))
    target("  The checks / the rest of a night", checks / (ours - checks), at_most=0.1)
    print(f"The store has {sum(file.stat().st_size for file in store.rglob('*')) / 1e6:.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure(warehouse := Warehouse(Path(folder)), Path(folder, "store"))
        few, many = (warehouse.run(days=days) for days in (9, 90))
        print(f"With no store, windows of 9 and 90 days peak at {few:.2f} and {many:.2f} GB")


if __name__ == "__main__":
    main()
