"""Storing a table in each format, with the types and spellings that real writers use."""

import csv
import uuid
from collections import defaultdict
from datetime import timedelta, timezone
from decimal import Decimal
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

_MISSING = ["", "NA", ".", "NULL", "\\N"]
_CLOCK_FORMS = [
    "{0.year:04}-{0:%m-%d %H:%M:%S}",
    "{0.year:04}-{0:%m-%dT%H:%M:%S}.000",
    "{0.year:04}/{0.month}/{0.day} {0.hour}:{0:%M:%S}",
    "{0:%d%b}{0.year:04}:{0:%H:%M:%S}",
    "{0.day} {0:%B} {0.year:04} {0:%I:%M:%S %p}",
]


def _each(values, convert, kind=None):
    return pa.array([None if value is None else convert(value) for value in values], kind)


def _spelled(name, value, chance):
    """One of the ways in which a text file writes the value."""
    pick = chance.choice
    if name in ("site", "ward", "cohort", "icd", "billed", "turn"):
        return "" if value is None else str(value)
    if value is None:
        return pick(_MISSING)
    if name == "y":
        return pick([["0", "0.0", "FALSE", " no"], ["1", "1.0", "True", "Yes"]][value])
    if name in ("p", "q"):
        return pick([str(float(value)), repr(1 - float(1 - value)), f"{value * 100}%"])
    if name == "at":
        if not value.tzinfo:
            return pick(_CLOCK_FORMS).format(value)
        if value.year == 2024 and pick([True, False]):
            return value.astimezone(timezone(timedelta(hours=-7))).isoformat()
        return pick(_CLOCK_FORMS).format(value) + pick([" UTC", "Z", "+00:00"])
    if name == "age":
        return pick([str(value), f"{value:.2f}"])
    small = isinstance(value, int) and value < 2**24
    return pick([f"{value}", f"{value} ", f" {value}", *[f"{value}.0"] * small])


def _choices(name, values, chance, rare):
    """Arrays that each hold the column. `rare` adds the types that only Arrow's writers have."""
    known = [value for value in values if value is not None]
    text = pa.array([_spelled(name, value, chance) for value in values], pa.string())
    if name == "y":
        return [text, *(pa.array(values, pa.int8()).cast(t) for t in ("int8", "bool", "float64"))]
    if name in ("p", "q"):
        floats = np.array([np.nan if value is None else float(value) for value in values])
        kinds = [floats, 1 - (1 - floats), floats * 3 / 3 + 2e-16, floats.astype(np.float32)]
        decimals = _each(values, lambda v: Decimal(v.numerator) / v.denominator)
        return [
            text,
            decimals.cast(pa.decimal128(38, 18)),
            *(pa.array(kind, from_pandas=True) for kind in kinds),
            *([pa.array(floats.astype(np.float16))] if rare else []),
        ]
    if name in ("site", "icd"):
        plain = pa.array(values, pa.string())
        others = [plain.cast(pa.large_string()), plain.dictionary_encode()] * rare
        return [plain, *others, *[plain.cast(pa.binary())] * (name == "site")]
    if name == "cohort":
        days = pa.array(values, pa.date32())
        return [text, days, *[days.cast(pa.timestamp(unit)) for unit in ("ms", "ns")] * rare]
    if name == "at":
        zone = "UTC" if known[0].tzinfo else None
        units = ["us", *["ms"] * rare, *["ns"] * all(1700 < at.year < 2200 for at in known)]
        return [text, *(pa.array(values, pa.timestamp(unit, zone)) for unit in units)]
    if name == "age":
        return [pa.array(values, pa.float64()), pa.array(values, pa.float32())]
    if name == "billed":
        return [pa.array(values, pa.int32()), pa.array(values, pa.int64())]
    if isinstance(known[0], uuid.UUID):
        return [text, _each(values, lambda v: v.bytes, pa.binary(16) if rare else pa.binary())]
    if isinstance(known[0], str):
        return [text, text.cast(pa.binary())]
    kinds = [pa.int64(), *[pa.uint64()] * rare] * (max(known) < 2**63)
    kinds += [pa.float64(), pa.float32()] * (max(known) < 2**24)
    return [
        text,
        _each(values, Decimal, pa.decimal128(38, 0)),
        *(pa.array(values, kind) for kind in kinds),
    ]


def typed(rows, chance, rare=True, **fixed):
    """An Arrow table, with a type picked for each column."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return pa.table(
        {
            name: pa.array(values, fixed[name])
            if name in fixed
            else chance.choice(_choices(name, values, chance, rare))
            for name, values in columns.items()
        }
    )


def _in_files(rows, chance, folder, rare=True):
    """Three files, each with types of its own."""
    folder.mkdir()
    for number in range(3):
        yield typed(rows[number::3], chance, rare), str(folder / f"part-{number}")


def _by_site(rows, folder):
    sites = defaultdict(list)
    for row in rows:
        sites[row.get("site", "")].append({name: row[name] for name in row if name != "site"})
    for site, its in sites.items():
        name = "__HIVE_DEFAULT_PARTITION__" if site is None else quote(site, safe="")
        own = folder / f"site={name}" if name else folder
        own.mkdir(parents=True)
        yield own, its


def pyarrow_parquet(rows, chance, folder, spark):
    for table, path in _in_files(rows, chance, folder):
        pq.write_table(table, f"{path}.parquet", row_group_size=chance.choice([9, 100]))


def pyarrow_partitioned(rows, chance, folder, spark):
    keys = {"site": pa.string()} if "site" in rows[0] else {}
    pq.write_to_dataset(typed(rows, chance, **keys), folder, partition_cols=list(keys))


def duckdb_parquet(rows, chance, folder, spark):
    duckdb = pytest.importorskip("duckdb")
    for table, path in _in_files(rows, chance, folder, rare=False):
        duckdb.from_arrow(table).write_parquet(f"{path}.parquet")


def pyarrow_orc(rows, chance, folder, spark):
    for table, path in _in_files(rows, chance, folder, rare=False):
        if spark.version < "4" and "at" in rows[0] and getattr(table["at"].type, "tz", None):
            pytest.skip("Spark 3 cannot read ORC's timestamp with local time zone")
        pyarrow.orc.write_table(table, f"{path}.orc")


def as_spark_frame(rows, chance, folder, spark):
    """A frame of the common types, whose `site` can name partitions."""
    keys = {"site": pa.string()} if "site" in rows[0] else {}
    source = folder.with_name(f"{folder.name}-source.parquet")
    pq.write_table(typed(rows, chance, rare=False, **keys), source, coerce_timestamps="us")
    modes = {"datetimeRebaseMode": "CORRECTED"}
    return spark.read.options(**modes).parquet(str(source)).coalesce(1), list(keys)


def spark_parquet(rows, chance, folder, spark):
    frame, keys = as_spark_frame(rows, chance, folder, spark)
    frame.write.partitionBy(*keys).parquet(str(folder))


def spark_orc(rows, chance, folder, spark):
    as_spark_frame(rows, chance, folder, spark)[0].write.orc(str(folder))


def _cells(rows, chance):
    return [list(rows[0]), *([_spelled(*cell, chance) for cell in row.items()] for row in rows)]


def partitioned_csv(rows, chance, folder, spark):
    for own, its in _by_site(rows, folder):
        with open(own / "part-0.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(_cells(its, chance))
        (own / "part-1.csv").touch()


def spreadsheet_csv(rows, chance, folder, spark):
    """As a German Excel saves it: a title, semicolons, decimal commas and spare delimiters."""
    header, *body = _cells(rows, chance)
    for row in body:
        for at in (header.index(name) for name in ("p", "q", "age") if name in header):
            row[at] = row[at] if row[at] == "." else row[at].replace(".", ",")
    folder.mkdir()
    with open(folder / "rows.csv", "w", newline="", encoding="utf-8-sig") as file:
        spare = [[*row, "ok", *[""] * chance.choice([0, 1, 1, 2])] for row in body]
        csv.writer(file, delimiter=";").writerows(
            [["Export of March"], [*header, "checked"], *spare]
        )


def r_table(rows, chance, folder, spark):
    """As R's write.table saves text columns."""
    header, *body = _cells(rows, chance)
    if chance.choice([True, False]):
        body = [[str(number), *row] for number, row in enumerate(body, 1)]
    quoted = [[cell.replace('"', '\\"') for cell in row] for row in body]
    lines = [" ".join(f'"{cell}"' for cell in row) for row in (header, *quoted)]
    folder.mkdir()
    (folder / "rows.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


WRITERS = [
    *(pyarrow_parquet, pyarrow_partitioned, duckdb_parquet, spark_parquet),
    *(pyarrow_orc, spark_orc),
    *(partitioned_csv, spreadsheet_csv, r_table),
]
