"""Tables as Parquet and CSV files."""

import re
from collections.abc import Iterator
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_ROWS_AT_ONCE = 1 << 19
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def schema_of(frame: pd.DataFrame) -> pa.Schema:
    """Text columns stay text even when all null, so that the schema is the same every night."""
    return pa.schema(
        (name, pa.string() if kind.kind == "O" else pa.from_numpy_dtype(kind))
        for name, kind in frame.dtypes.items()
    )


def write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    schema = schema_of(frame)
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=texts) as writer:
        for table in _pieces(frame, schema):
            writer.write_table(table)


def write_csv(frame: pd.DataFrame, file: IO[bytes]) -> None:
    schema = schema_of(frame)
    header = pa.schema((as_cell(field.name), field.type) for field in schema)
    with pyarrow.csv.CSVWriter(file, header) as writer:
        for table in _pieces(frame, schema):
            columns = [_as_cells(c) if c.type == pa.string() else c for c in table.columns]
            writer.write_table(pa.table(columns, schema=header))


def as_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _as_cells(column: pa.ChunkedArray) -> pa.Array:
    coded = column.combine_chunks().dictionary_encode()
    return pa.array(map(as_cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _pieces(frame: pd.DataFrame, schema: pa.Schema) -> Iterator[pa.Table]:
    """NaN becomes null."""
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        columns = [
            pa.array(frame[f.name].to_numpy()[some], f.type, from_pandas=True) for f in schema
        ]
        yield pa.table(columns, schema=schema)
