"""Eight hospitals with 300 rows a day, and a nightly job on them."""

from functools import cache

import pandas as pd

import netbenefit_spark as nb
from benchmarks.network import Network
from netbenefit_spark.analysis.cautions.outage_effects import outages_of

# The window is 2024-01-23 to 2024-02-05, and the last whole day 2024-02-07.
NIGHT = {"date": "day", "as_of": "2024-02-08", "window": "14d", "maturity": "3d"}
STUDY = {"outcome": "y", "models": "risk", "by": ["hospital", "sex"], "thresholds": 0.1}
JOIN = {"labels_on": "id", "unmatched": "non-event"}


@cache
def _patients():
    return (
        Network.of_equals(8).patients(38).drop(columns="test").astype({"hospital": str, "sex": str})
    )


def patients():
    return _patients().copy()


def on(table, first="2024-01-01", last="2024-12-31", hospital=None):
    """The rows of these days, at one hospital or at all."""
    return table.day.between(first, last) & (hospital is None or table.hospital == hospital)


def tables(rows):
    """The predictions, and the labels of just the events."""
    return {"data": rows.drop(columns="y"), "labels": rows.loc[rows.y == 1, ["id", "y"]]}


def counted(rows, **settings):
    return nb.count(**tables(rows) | STUDY | JOIN | NIGHT | settings)


def found(counts):
    """Each outage as its kind, its stratum's value, and its first and last day."""
    return [
        (
            o.kind,
            o.stratum and o.stratum[1],
            *(d and str(d)[5:] for d in (o.days.first, o.days.last)),
        )
        for o in outages_of(counts)
    ]


def net_benefit(rows, threshold=0.1):
    flagged = rows[rows.risk >= threshold]
    return (flagged.y.sum() - (1 - flagged.y).sum() * threshold / (1 - threshold)) / len(rows)


def write(rows, name, column="day"):
    rows.assign(**{column: pd.to_datetime(rows[column]).dt.date}).to_parquet(
        name, partition_cols=[column]
    )
