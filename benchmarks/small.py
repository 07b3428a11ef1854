"""Costs that do not depend on the number of rows: starting up, and the statistics."""

import subprocess
import sys
import tempfile

import numpy as np

import netbenefit_spark as nb
from benchmarks.workload import MODELS, medians, rows, target

FLAGS = (
    "--outcome dead_14d --model risk_14d --model risk_6m --by hospital --by country,sex "
    "--cost-ratio 9"
)


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def main(ist: str = "../shared/data/ist.csv") -> None:
    table = rows(0).to_pandas()
    table["ward"] = np.arange(len(table)) % 1000
    counts = nb.count(table, outcome="outcome", models=MODELS, by="ward")
    took = medians({"All statistics": lambda: nb.analyze(counts).tables})
    target("1,000 strata x 3 models x 99 thresholds, s", took["All statistics"], at_most=5)
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "netbenefit_spark", "run", ist, *FLAGS.split(), "--out", out]
        took = medians(
            {
                "The IST command on Spark": lambda: python(*command, "--engine", "spark"),
                "The IST command": lambda: python(*command),
            }
        )
    target(
        "Local / Spark", took["The IST command"] / took["The IST command on Spark"], at_most=1 / 3
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
