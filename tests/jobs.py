"""The counting half of `netbenefit run`, for tests that need no published files."""

from contextlib import contextmanager

import numpy as np

from netbenefit_spark.pipeline.configuration import configure
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.count import SparkOnDemand, count
from netbenefit_spark.pipeline.settings import CountSettings
from tests.tables import random_table

FLAGS = ["--outcome", "y", "--model", "p", "--model", "q", "--by", "site", "--by", "sex,site"]
# The tables are tiny, so Java's second compiler costs more time than it saves.
QUICK_JAVA = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
FEEDS = ["auto", "dataframe", "local"]


def counted(spark, **keys):
    """The counts of tests.tables.BINARY, and what the manifest would say of them.

    With None for `spark`, or with `feed="local"`, the local engine counts.
    """
    # The data checks take further Spark jobs, and have tests of their own.
    keys = {
        "outcome": "y",
        "model": ["p", "q"],
        "by": ["site", "sex,site"],
        "data_checks": False,
    } | keys
    if keys.get("feed") == "local":
        spark, keys["feed"] = None, None
    settings = configure(CountSettings, {"engine": "spark" if spark else "local"} | keys)
    with SparkOnDemand(settings.execution, steps := Steps(quiet=True)) as on_demand:
        return count(settings, on_demand, steps)[:2]


@contextmanager
def configured(spark, **changes):
    keys = {f"spark.sql.{key.replace('_', '.')}": value for key, value in changes.items() if spark}
    before = {key: spark.conf.get(key) for key in keys}
    try:
        for key, value in keys.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)


def write_warehouse(folder, table=None):
    """The tables that conf/labels.toml reads. Gives their rows, joined."""
    table = random_table(0, 3000) if table is None else table
    table = table.rename(columns={"p": "risk", "site": "hospital", "y": "sepsis"})
    table["encounter_id"] = np.arange(len(table))
    table[["encounter_id", "risk", "hospital", "day"]].to_parquet(
        folder / "warehouse/predictions", partition_cols=["day"]
    )
    cases = table[table.sepsis == 1].rename(columns={"day": "prediction_day"})
    cases[["encounter_id", "sepsis", "prediction_day"]].to_parquet(
        folder / "warehouse/labels", partition_cols=["prediction_day"]
    )
    return table
