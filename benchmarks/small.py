"""Costs that do not depend on the number of rows: starting up, and the statistics."""

import subprocess
import sys
import tempfile

import numpy as np

import netbenefit_spark as nb
from benchmarks.workload import MODELS, medians, rows, target
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.study.options import Options

BARE = """
from pyspark.sql import SparkSession
spark = (SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    .getOrCreate())
spark.range(10).count()
spark.stop()
"""
FLAGS = (
    "--outcome dead_14d --model risk_14d --model risk_6m --by hospital --by country,sex "
    "--cost-ratio 9"
)


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def statistics(counts: nb.Counts) -> object:
    analysis = Result(counts, Options())
    return analysis.curves, analysis.summary, analysis.comparisons, analysis.calibration


def main(ist: str = "../shared/data/ist.csv") -> None:
    table = rows(0).to_pandas()
    table["ward"] = np.arange(len(table)) % 1000
    counts = nb.count(table, outcome="outcome", models=MODELS, by="ward")
    took = medians({"All statistics": lambda: statistics(counts)})
    target("1,000 strata x 3 models x 99 thresholds, s", took["All statistics"], at_most=5)
    with tempfile.TemporaryDirectory() as out:
        command = ["-m", "netbenefit_spark", "run", ist, *FLAGS.split(), "--out", out]
        took = medians(
            {"Bare Spark": lambda: python("-c", BARE), "The IST command": lambda: python(*command)}
        )
    target(
        "The IST command less bare Spark, s",
        took["The IST command"] - took["Bare Spark"],
        at_most=8,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
