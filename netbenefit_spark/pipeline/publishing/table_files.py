"""Tables as Parquet and CSV files."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Self

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.counts.counts import to_bytes
from netbenefit_spark.pipeline.publishing.drafts import Drafts

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet would turn into a number, a date or a truth value: 007, 10-19, 1E5, Sep 1.
_CONVERTED = re.compile(
    rf"(?![1-9][0-9]{{0,10}}$|0$)(?=.*[0-9])([-0-9\s.,:/%()$€£+e]|{_MONTH}|[ap]m)+|true|false", re.I
)

COUNTS, CSV, DAILY = "counts.parquet", "curves.csv", "daily.parquet"
_BUFFER_BYTES = 1 << 22


class TableWriter:
    """Drafts the counts and every table of an analysis in another thread, until its `with` ends."""

    def __init__(self, analysis: Analysis, drafts: Drafts, marks: Mapping[str, pa.Scalar]) -> None:
        """Each of the `marks` is one more column of every Parquet table."""
        self._analysis, self._drafts, self._marks = analysis, drafts, marks
        self._thread, self._rows, self._stopped = ThreadPoolExecutor(1), 0, False

    def __enter__(self) -> Self:
        self._job = self._thread.submit(self._write)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._thread.shutdown()

    def wait(self, progress: Callable[[int], None]) -> None:
        """Return once all is written, or raise what went wrong. `progress` gets the rows so far."""
        while not wait([self._job], timeout=0.2).done:
            progress(self._rows)
        self._job.result()

    def _write(self) -> None:
        for name in self._analysis.table_names:
            csv = self._drafts.new(CSV) if name == "curves" else None
            write_pieces(self._pieces(name), self._drafts.new(f"{name}.parquet"), csv, self._marks)
        self._drafts.new(COUNTS).write(to_bytes(self._analysis.counts))
        self._drafts.checksum(CSV)  # the largest by far, while this core would be idle

    def _pieces(self, name: str) -> Iterator[pa.Table]:
        for piece in self._analysis.pieces(name):
            if self._stopped:
                raise CancelledError
            yield piece
            self._rows += len(piece)


def write_pieces(
    pieces: Iterator[pa.Table],
    parquet: IO[bytes],
    csv: IO[bytes] | None = None,
    marks: Mapping[str, pa.Scalar] | None = None,
) -> None:
    """Write each piece in other threads, while the next is being worked out."""

    def marked(piece: pa.Table) -> pa.Table:
        for name, value in (marks or {}).items():
            piece = piece.append_column(name, pa.repeat(value, len(piece)))
        return piece

    first = next(pieces)
    schema = marked(first[:0]).schema
    texts = [field.name for field in schema if field.type in (pa.string(), pa.date32())]
    header = pa.schema((as_cell(field.name), field.type) for field in first.schema)
    with ExitStack() as stack:
        sink = stack.enter_context(_buffered(parquet))
        file = pq.ParquetWriter(sink, schema, compression="zstd", use_dictionary=texts)
        stack.enter_context(file)
        writers = [lambda piece: file.write_table(marked(piece))]
        if csv:
            sink = stack.enter_context(_buffered(csv))
            sheet = stack.enter_context(pyarrow.csv.CSVWriter(sink, header))
            writers.append(lambda piece: sheet.write_table(_for_a_spreadsheet(piece, header)))
        threads, writing = stack.enter_context(ThreadPoolExecutor(2)), list[Future[None]]()
        for piece in chain([first], pieces):
            for job in writing:
                job.result()
            writing = [threads.submit(write, piece) for write in writers]
        for job in writing:
            job.result()


@contextmanager
def _buffered(file: IO[bytes]) -> Iterator[pa.NativeFile]:
    """Each write to a Python file waits for the GIL, so make few of them.

    The stream has a descriptor of its own. A second Ctrl-C ends the wait for the writing thread,
    and the drafts are then closed while that thread still writes.
    """
    own = pa.PythonFile(os.fdopen(os.dup(file.fileno()), "wb"), "w")
    with pa.BufferedOutputStream(own, _BUFFER_BYTES) as stream:
        yield stream


def _for_a_spreadsheet(piece: pa.Table, header: pa.Schema) -> pa.Table:
    columns = [_as_cells(c) if c.type == pa.string() else c for c in piece.columns]
    return pa.table(columns, schema=header)


def as_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_sheet(table: pd.DataFrame, names: list[str]) -> bytes:
    """Return a CSV file for people to open in a spreadsheet. Excel needs the byte-order mark."""

    def as_name(text: str) -> str:
        return f"'{text}" if _CONVERTED.fullmatch(text) or _FORMULA.match(text) else text

    sheet = table.assign(**{column: table[column].map(as_name) for column in names})
    return str(sheet.to_csv(index=False, lineterminator="\r\n")).encode("utf-8-sig")


def _as_cells(column: pa.ChunkedArray) -> pa.Array:
    coded = column.combine_chunks().dictionary_encode()
    return pa.array(map(as_cell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
