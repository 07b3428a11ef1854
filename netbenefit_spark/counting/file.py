"""The counts file: one Parquet row for each cell, and a JSON header. See docs/formats.md."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from netbenefit_spark.arrays import Array
from netbenefit_spark.counting.cells import ROWS, Cells, Shape
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.provenance import Origin
from netbenefit_spark.counting.row_counts import Fault, Reason, RowCounts
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import Location
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.parsers import Named
from netbenefit_spark.study.study import Study

FORMAT_VERSION = 1
_VERSION, _HEADER, _CHECKSUM = b"netbenefit.format", b"netbenefit.header", b"netbenefit.crc32"


def save(counts: Counts, path: str | os.PathLike[str]) -> None:
    target = Location.of(path)
    try:
        target.parent.make_folder()
        target.write(to_bytes(counts))
    except OSError as error:
        raise InputError(f"cannot write counts to {target}: {error}") from error


def load(path: str | os.PathLike[str]) -> Counts:
    try:
        content = Location.of(path).read()
    except OSError as error:
        raise InputError(f"cannot read counts from {os.fspath(path)}: {error}") from error
    return from_bytes(content, os.fspath(path))


def to_bytes(counts: Counts) -> bytes:
    tallies = [*counts.tallies, counts.ranks]
    tables = [cells for tally in tallies for cells in tally.tables.values()]
    header = json.dumps(
        {
            "study": asdict(counts.study)
            | {"strata": counts.study.strata, "by": counts.study.asked_groupings},
            "origins": [asdict(origin) for origin in counts.origins],
            "ledger": _row_counts_header(counts.row_counts),
            "tallies": [_tally_header(tally) for tally in tallies],
        },
        default=str,
    ).encode()
    names = sorted({name for cells in tables for name in cells.sums})
    schema = pa.schema(
        [
            ("cell", pa.int64()),
            *((name, pa.int64() if name == ROWS else pa.float64()) for name in names),
        ],
        {_VERSION: str(FORMAT_VERSION), _HEADER: header, _CHECKSUM: _checksum(header, tables)},
    )
    sink = pa.BufferOutputStream()
    delta = dict.fromkeys({"cell", ROWS} & set(schema.names), "DELTA_BINARY_PACKED")
    with pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=False,
        column_encoding=delta,
        write_statistics=False,
    ) as writer:
        for cells in filter(len, tables):
            columns = [
                cells.sums.get(field.name, pa.nulls(len(cells), field.type)) for field in schema
            ][1:]
            writer.write_table(pa.table([cells.index, *columns], schema=schema), len(cells))
    return bytes(sink.getvalue())


def from_bytes(content: bytes, name: str) -> Counts:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        metadata = file.schema_arrow.metadata or {}
        _check_version(metadata, name)
        header = json.loads(metadata[_HEADER])
        groups = iter(range(file.num_row_groups))
        tallies = [_tally(entry, file, groups) for entry in header["tallies"]]
        tables = [cells for tally in tallies for cells in tally.tables.values()]
        if _checksum(metadata[_HEADER], tables).encode() != metadata[_CHECKSUM]:
            raise ValueError("its checksum does not match")
    except InputError:
        raise
    except (ValueError, KeyError, OSError, StopIteration, pa.ArrowException) as error:
        raise InputError(f"{name} is damaged, or is not a counts file: {error}") from error
    origins = tuple(_origin(entry) for entry in header["origins"])
    study, row_counts = _study(header["study"]), _row_counts(header["ledger"])
    counts = Counts(study, tuple(tallies[:-1]), tallies[-1], row_counts, origins)
    if len(origins) == 1 and not (origins[0].source or origins[0].fingerprint):  # from 0.1.0
        return replace(counts, origins=(replace(origins[0], fingerprint=counts.fingerprint()),))
    return counts


def _check_version(metadata: dict[bytes, bytes], name: str) -> None:
    if _VERSION not in metadata:
        raise InputError(
            f"{name} is not a counts file. `netbenefit run` reads rows, and writes counts.parquet."
        )
    if int(metadata[_VERSION]) > FORMAT_VERSION:
        raise InputError(
            f"{name} has counts format {int(metadata[_VERSION])}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade netbenefit_spark."
        )


def _checksum(header: bytes, tables: list[Cells]) -> str:
    crc = zlib.crc32(header)
    for cells in tables:
        for values in (cells.index, *(cells.sums[name] for name in sorted(cells.sums))):
            crc = zlib.crc32(np.ascontiguousarray(values).data, crc)
    return f"{crc:08x}"


def _tally_header(tally: Tally) -> dict[str, Any]:
    return {
        "columns": tally.columns,
        "strata": tally.keys,
        "times": [None if time == np.inf else time for time in tally.times.tolist()],
        "tables": {
            name: {"shape": cells.shape, "cells": len(cells), "sums": list(cells.sums)}
            for name, cells in tally.tables.items()
        },
    }


def _tally(entry: dict[str, Any], file: pq.ParquetFile, groups: Iterator[int]) -> Tally:
    tables = {}
    for name, table in entry["tables"].items():
        columns: dict[str, Array] = {"cell": np.zeros(0, np.int64)}
        if table["cells"]:
            read = file.read_row_group(next(groups), ["cell", *table["sums"]], use_threads=False)
            columns = {column: read[column].to_numpy() for column in read.column_names}
        tables[name] = Cells(Shape(*table["shape"]), columns.pop("cell"), columns)
    times = np.array([np.inf if time is None else time for time in entry["times"]])
    return Tally(tuple(entry["columns"]), [tuple(key) for key in entry["strata"]], times, tables)


def _study(entry: dict[str, Any]) -> Study:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}
    for name in ("models", "strata"):
        fields[name] = tuple(Named(*pair) for pair in fields[name])
    strata = {stratum.name: stratum for stratum in fields.pop("strata")}
    fields["by"] = tuple(tuple(strata[name] for name in one) for one in fields["by"])
    return Study(**fields)


def _origin(entry: dict[str, Any]) -> Origin:
    window = Window(_day(entry["window"]["first"]), _day(entry["window"]["last"]))
    harm = tuple((model, cost) for model, cost in entry["harm"])
    return replace(Origin(**entry), window=window, harm=harm)


def _row_counts_header(row_counts: RowCounts) -> dict[str, Any]:
    lists: dict[str, list[Any]] = {
        "rows": [(day, reason.name, rows) for (day, reason), rows in row_counts.rows.items()],
        "faults": [
            (day, reason.name, column, fault.rows, list(map(repr, fault.extremes)), fault.examples)
            for (day, reason, column), fault in row_counts.faults.items()
        ],
        "other_labels": list(row_counts.other_labels),
        "unmatched": list(row_counts.unmatched.items()),
    }
    return {name: sorted(entries, key=str) for name, entries in lists.items()}


def _row_counts(entry: dict[str, Any]) -> RowCounts:
    return RowCounts(
        Counter({(_day(day), Reason[reason]): rows for day, reason, rows in entry["rows"]}),
        {
            (_day(day), Reason[reason], column): Fault(
                rows, tuple(map(float, extremes)), tuple(examples)
            )
            for day, reason, column, rows, extremes, examples in entry["faults"]
        },
        {(_day(day), label) for day, label in entry["other_labels"]},
        Counter({_day(day): rows for day, rows in entry["unmatched"]}),
    )


def _day(text: str | None) -> date | None:
    return None if text is None else date.fromisoformat(text)
