"""The files that tests of the commands read and write."""

from pathlib import Path

import netbenefit_spark as nb

CONF = Path(__file__).parents[2] / "conf"


ALWAYS = {
    "counts.parquet",
    "curves.parquet",
    "curves.csv",
    "validation_table.csv",
    "curves.png",
    "summary.parquet",
    "calibration.parquet",
    "report.html",
    "manifest.json",
}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def saved(table, path="counts.parquet", **settings):
    nb.count(
        table, **{"outcome": "y", "models": "p", "thresholds": "0.05,0.1,0.2"} | settings
    ).save(path)
    return path
