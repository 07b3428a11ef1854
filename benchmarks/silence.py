"""What --silence and --lookup cost on the hourly log: python -m benchmarks.silence"""

import tempfile
from datetime import timedelta
from functools import partial
from pathlib import Path

import duckdb
import pandas as pd

import netbenefit_spark as nb
from benchmarks.hourly_log import hourly_log
from benchmarks.nightly import Warehouse
from benchmarks.warehouse import FIRST
from benchmarks.workload import medians, target

JOB = {
    "model_column": "model_name,model_version",
    "models": "risk",
    "labels_on": "encounter_id",
    "event_time": "onset",
    "within": "48h",
    "date": "scored_at",
    "date_to": FIRST + timedelta(29),
    "where": "unit <> 'ICU'",
    "by": ["hospital", ("hospital", "unit")],
    "engine": "local",
}


def stays_in(logs: Path) -> pd.DataFrame:
    """The log has each stay's hospital too, so the lookup calls it `site`."""
    return duckdb.sql(
        f"SELECT DISTINCT encounter_id, hospital AS site FROM '{logs}/*/*.parquet'"
    ).df()


def counting(folder: Path) -> None:
    log = hourly_log()
    stays_in(log / "logs").to_parquet(stays := folder / "stays.parquet")
    count = partial(nb.count, log / "logs", labels=log / "events", **JOB)
    ways = {
        "Every row": count,
        "With --silence 8h": partial(count, silence="8h"),
        "With --lookup": partial(count, lookup=stays, by=["site", ("site", "unit")]),
    }
    plain, silenced, looked_up = medians(ways).values()
    target("  With --silence / without", silenced / plain, at_most=2)
    target("  With --lookup / without", looked_up / plain, at_most=1.25)


def nights(warehouse: Warehouse, store: Path) -> None:
    run = partial(warehouse.run, "--silence", "8h")

    def night() -> None:
        warehouse.add_a_day()
        run("--store", store)

    run("--store", store)
    ours, peer = medians({"A night": night, "  DuckDB": warehouse.in_duckdb}).values()
    warehouse.timings()
    target("  DuckDB / the whole command", peer / ours, at_least=1)
    from_the_store = nb.Counts.load(warehouse.out / "counts.parquet")
    many = run(days=90)
    assert from_the_store == nb.Counts.load(warehouse.out / "counts.parquet")
    print(f"With no store, windows of 9 and 90 days peak at {run(days=9):.2f} and {many:.2f} GB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        counting(Path(folder))
        nights(Warehouse(Path(folder)), Path(folder, "store"))


if __name__ == "__main__":
    main()
