"""Running kernels in a pandas UDF, and bringing their Counts to the driver."""

import pickle
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import BATCH_ROWS
from netbenefit_spark.spark.faults import in_task

# Counts are kept apart by part: 0 for a whole table, or a partition's number for the store.
Work = Callable[[Iterable[pd.DataFrame]], Iterator[tuple[int, Counts]]]

_SCHEMA = "part int, parcel string, piece int, content binary"
_PIECE_BYTES = 1 << 24
_MOST_DIRECT = 8


def run(frame: DataFrame, tasks: int, work: Work) -> dict[int, list[Counts]]:
    """Each part's counts, still to be added up. `frame` has at most `tasks` partitions."""

    def count(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        with in_task():
            for part, counts in work(batches):
                yield from _packed(part, counts)

    parcels = frame.mapInPandas(count, _SCHEMA)
    while tasks > _MOST_DIRECT:
        # A tree of sums, so that the driver's memory does not grow with the cluster.
        tasks = -(-tasks // _MOST_DIRECT)
        parcels = parcels.repartition(tasks, "parcel").mapInPandas(_merge, _SCHEMA)
    return _unpacked(parcels.collect())


def _merge(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    rows = (row for batch in batches for row in batch.itertuples(index=False))
    with in_task():
        for part, counts in _unpacked(rows).items():
            yield from _packed(part, Counts.sum(counts))


def _packed(part: int, counts: Counts) -> Iterator[pd.DataFrame]:
    content, parcel = pickle.dumps(counts), uuid.uuid4().hex
    for piece, start in enumerate(range(0, len(content), _PIECE_BYTES)):
        yield pd.DataFrame(
            [(part, parcel, piece, content[start : start + _PIECE_BYTES])],
            columns=["part", "parcel", "piece", "content"],
        )


def _unpacked(rows: Iterable[tuple[int, str, int, bytes]]) -> dict[int, list[Counts]]:
    parcels: dict[tuple[int, str], dict[int, bytes]] = defaultdict(dict)
    for part, parcel, piece, content in rows:
        parcels[part, parcel][piece] = content
    counts = defaultdict(list)
    for (part, _), pieces in parcels.items():
        content = b"".join(pieces.pop(piece) for piece in sorted(pieces))
        counts[part].append(pickle.loads(content))
    return dict(counts)


def full_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Join small batches, since each costs the kernel about as much as 10,000 rows do."""
    held: list[pa.Table] = []
    rows = 0
    for table in tables:
        if held and not table.schema.equals(held[0].schema):
            yield pa.concat_tables(held)
            held, rows = [], 0
        held.append(table)
        rows += len(table)
        if rows >= BATCH_ROWS // 2:
            yield pa.concat_tables(held)
            held, rows = [], 0
    if held:
        yield pa.concat_tables(held)


def columns_of(table: pa.Table) -> dict[str, pa.Array]:
    return {
        name: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
