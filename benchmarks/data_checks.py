"""What the data checks add to the counting of the jobs of benchmarks.serving, run nightly."""

import tempfile
import warnings
from datetime import timedelta
from functools import partial
from pathlib import Path

import netbenefit_spark as nb
from benchmarks.serving import DAYS, jobs, touch_the_last_days
from benchmarks.warehouse import FIRST, warehouse
from benchmarks.workload import medians, target
from netbenefit_spark.engines.spark.session import spark_session

# The table has the 7 days before this window, and the 3 after it.
NIGHT = {"as_of": FIRST + timedelta(DAYS - 1), "maturity": "3d", "window": f"{DAYS - 10}d"}
JOBS = (
    "A bare folder",
    "Labels, by a number",
    "The nightly job, no store",
    "The nightly job, a night",
)


def measure(settings: dict, folder: Path, scratch: str) -> None:
    def count(checks: bool) -> nb.Counts:
        touch_the_last_days(folder)
        store = f"{scratch}/{checks}" if "store" in settings else None
        return nb.count(**{"date": "day"} | settings | NIGHT | {"store": store}, data_checks=checks)

    assert count(True) == count(False)
    ways = {"  with the checks": partial(count, True), "  without": partial(count, False)}
    checked, unchecked = medians(ways).values()
    target("  added", checked / unchecked - 1, at_most=0.1)


def main() -> None:
    warnings.simplefilter("ignore", nb.Caution)
    folder = warehouse(DAYS)
    with spark_session({}):
        for name in JOBS:
            print(name)
            with tempfile.TemporaryDirectory() as scratch:
                measure(jobs(folder)[name].settings, folder, scratch)


if __name__ == "__main__":
    main()
