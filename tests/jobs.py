"""The counting half of `netbenefit run`, for tests that need no published files."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np

from netbenefit_spark.pipeline import run
from netbenefit_spark.pipeline.configuration import configure
from netbenefit_spark.pipeline.settings import RunSettings
from tests.tables import random_table

FLAGS = ["--outcome", "y", "--model", "p", "--model", "q", "--by", "site", "--by", "sex,site"]


def counted(spark, **keys):
    """The counts of tests.tables.BINARY, and what the manifest would say of them."""
    keys = {"outcome": "y", "model": ["p", "q"], "by": ["site", "sex,site"], "out": "unused"} | keys
    flags = {key: str(value) if isinstance(value, Path) else value for key, value in keys.items()}
    return run.count(spark, configure(RunSettings, flags), lambda done, total: None)


@contextmanager
def configured(spark, **changes):
    keys = {f"spark.sql.{name.replace('_', '.')}": value for name, value in changes.items()}
    before = {key: spark.conf.get(key) for key in keys}
    try:
        for key, value in keys.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)


def write_warehouse(folder):
    """The tables that conf/nightly.toml reads. Gives their rows, joined."""
    table = random_table(0, 3000).rename(columns={"p": "risk", "site": "hospital", "y": "sepsis"})
    table["encounter_id"] = np.arange(len(table))
    table[["encounter_id", "risk", "hospital", "day"]].to_parquet(
        folder / "warehouse/predictions", partition_cols=["day"]
    )
    cases = table[table.sepsis == 1].rename(columns={"day": "prediction_day"})
    cases[["encounter_id", "sepsis", "prediction_day"]].to_parquet(
        folder / "warehouse/labels", partition_cols=["prediction_day"]
    )
    return table
