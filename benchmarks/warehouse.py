"""A warehouse of daily partitions: serving logs in three shapes, their labels and their events."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.workload import MILLION, MODELS, STRATA, rows, table

FIRST = date(2026, 1, 1)
_HOUR = 3_600_000_000


def _day(number: int) -> dict[str, pa.Table]:
    """Each table's rows for one day. A tenth of the stays have an event, within 72 hours."""
    rng, wide = np.random.default_rng(number), rows(number).drop_columns(["days", "status"])
    midnight = np.datetime64(datetime(2026, 1, 1) + timedelta(number), "us").view(np.int64)
    at = midnight + np.sort(rng.integers(0, 24 * _HOUR, MILLION))
    ids = pa.array(number * MILLION + rng.permutation(MILLION))
    text = pc.binary_join_element_wise("E", pc.utf8_lpad(ids.cast(pa.string()), 9, "0"), "")
    when = pa.timestamp("us", "UTC")
    joined = wide.append_column("encounter_id", ids).append_column("encounter_code", text)
    joined = joined.append_column("scored_at", pa.array(at, when))
    ill = joined.filter(pc.equal(joined["outcome"], 1))
    onsets = ill["scored_at"].cast(pa.int64()).to_numpy() + rng.integers(0, 72 * _HOUR, len(ill))
    keys = ["encounter_id", "encounter_code"]
    # A million rows in long format are a third as many predictions.
    some = joined.take(np.arange(0, MILLION, 3))
    risks = np.column_stack([some[model].to_numpy() for model in MODELS]).ravel()
    long = some.select([*STRATA, "encounter_id", "scored_at"]).take(np.arange(len(risks)) // 3)
    pairs = pa.FixedSizeListArray.from_arrays(np.column_stack([1 - risks, risks]).ravel(), 2)
    long = long.append_column("probability", pairs.cast(pa.list_(pa.float64())))
    long = long.append_column("model_name", pa.array(MODELS).take(np.arange(len(risks)) % 3))
    long = long.append_column("model_version", pa.array(np.ones(len(risks), np.int32)))
    return {
        "tidy": wide,
        "scores": joined.drop_columns("outcome"),
        "long": long,
        "labels": ill.select([*keys, "outcome"]),
        "events": ill.select(keys).append_column("onset", pa.array(onsets, when)),
    }


def warehouse(days: int = 40) -> Path:
    """Labels are filed by the day of the prediction, and events by their own."""

    def write(folder: Path) -> None:
        for number in range(days):
            for name, part in _day(number).items():
                day = pa.repeat(FIRST + timedelta(number), len(part))
                day = part["onset"].cast(pa.date32()) if name == "events" else day
                pq.write_to_dataset(
                    part.append_column("day", day),
                    folder / name,
                    ["day"],
                    min_rows_per_group=MILLION,
                )

    return Path(table(f"warehouse-{days}", write))
