"""What it costs to look for repeated rows: python -m benchmarks.ids"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import netbenefit_spark as nb
from benchmarks.workload import MILLION, STUDY, medians, rows, table

FILES = 5


def with_ids(name: str, kind: pa.DataType, columns: list[str] | None = None) -> str:
    def write(folder):
        for seed in range(FILES):
            ids = pa.array(seed * MILLION + np.arange(MILLION)).cast(kind)
            own = rows(seed).append_column("encounter_id", ids)
            pq.write_table(own.select(columns or own.column_names), folder / f"{seed}.parquet")

    return table(f"ids-{name}", write)


def main() -> None:
    labels = with_ids("labels", pa.int64(), ["encounter_id", "outcome"])
    numbers = with_ids("numbers", pa.int64())
    jobs = {
        "An unused id, as a number": {"data": numbers},
        "An unused id, as text": {"data": with_ids("text", pa.string())},
        "A join on that number": {"data": numbers, "labels": labels, "labels_on": "encounter_id"},
    }
    for name, job in jobs.items():
        count = partial(nb.count, **job, **STUDY, engine="local")
        default, plain = medians(
            {name: count, "  independent": partial(count, independent=True)}
        ).values()
        print(f"{'  ratio':<46}{default / plain:8.2f}", flush=True)


if __name__ == "__main__":
    main()
