"""Joining small batches of rows into larger ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from netbenefit_spark.counting.arrow_types import as_utf8, to_common_type
from netbenefit_spark.counting.columns import stratum_values, texts
from netbenefit_spark.counting.kernel import BATCH_ROWS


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


def spelled(values: pa.Array, name: str, stratum_zone: str | None = None) -> pa.Array:
    """Return a column as the kernel's text for it. Pass `stratum_zone` only for a stratum."""
    values = as_utf8(to_common_type(values), name)
    return (stratum_values(values, name, stratum_zone) if stratum_zone else texts(values)).decoded()


def united(tables: Sequence[pa.Table], spell: Callable[[pa.Array, str], pa.Array]) -> pa.Table:
    """Return one table, in which a column whose type varies is the text that `spell` gives."""
    batches = [{n: in_microseconds(c) for n, c in columns_of(table).items()} for table in tables]
    columns = {}
    for name in batches[0]:
        chunks = [batch[name] for batch in batches]
        if len({chunk.type for chunk in chunks}) > 1:
            chunks = [spell(chunk, name) for chunk in chunks]
        columns[name] = pa.chunked_array(chunks)
    return pa.table(columns)


def in_microseconds(values: pa.Array) -> pa.Array:
    """Truncate timestamps and durations to microseconds, as Spark does."""
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", values.type.tz and "UTC"), safe=False)
    return (
        values.cast(pa.duration("us"), safe=False) if pa.types.is_duration(values.type) else values
    )
