"""90 daily partitions of a million rows, of which one has changed."""

import os
import tempfile
from datetime import date, timedelta
from pathlib import Path

from benchmarks.workload import MODELS, STRATA, medians, repeated, shown, target, usage
from netbenefit_spark.engines.spark.session import spark_session
from netbenefit_spark.pipeline import count as counting
from netbenefit_spark.pipeline.configuration import configure
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.count import SparkOnDemand
from netbenefit_spark.pipeline.settings import CountSettings

FIRST = date(2025, 1, 1)


def main() -> None:
    path = repeated(90, lambda day: f"day={FIRST + timedelta(day)}", "daily")
    # Partition 45 alone links to its file, so touching that changes no other.
    changing = next(Path(path, f"day={FIRST + timedelta(45)}").iterdir())
    keys = {"input": path, "outcome": "outcome", "model": MODELS, "by": ",".join(STRATA)}
    keys |= {"date": "day", "as_of": FIRST + timedelta(89), "maturity": "0d", "window": "90d"}
    keys["data_checks"] = False  # benchmarks.data_checks times those
    with spark_session({}), tempfile.TemporaryDirectory() as folder:

        def count(expected: int, **more: str) -> object:
            settings, steps = configure(CountSettings, keys | more), Steps(quiet=True)
            with SparkOnDemand(settings.execution, steps) as spark:
                counts, how = counting.count(settings, spark, steps)
            assert how["partitions_counted"] == expected
            return counts

        def night(**more: str) -> object:
            os.utime(changing)
            return count(1, store=f"{folder}/store", **more)

        assert count(90) == count(90, store=f"{folder}/store") == night()
        took = medians(
            {
                "A recount with no store": lambda: count(90),
                "A recount into an empty store": lambda: count(
                    90, store=tempfile.mkdtemp(dir=folder)
                ),
                "A night with one change": night,
            },
            runs=2,
        )
        for full in list(took)[:2]:
            target(
                f"Night / {full.lower()}",
                took["A night with one change"] / took[full],
                at_most=0.25,
            )
        for window in ("45d", "90d"):
            with usage() as peaks:
                night(window=window)
            print(f"A window of {window}: {shown(peaks)}")
        print(
            "The store has "
            f"{sum(f.stat().st_size for f in Path(folder, 'store').rglob('*')) / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
