"""Telling what kind of table an input is."""

from contextlib import suppress
from dataclasses import replace

from pyspark.sql import SparkSession

from netbenefit_spark.counting.file_format import format_of
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.faults import SPARK_ERRORS, explained
from netbenefit_spark.spark.sources import folders
from netbenefit_spark.spark.sources.base import STRICT, Source
from netbenefit_spark.spark.sources.csv_files import CsvFiles
from netbenefit_spark.spark.sources.delta import DeltaTable
from netbenefit_spark.spark.sources.iceberg import IcebergTable
from netbenefit_spark.spark.sources.iceberg_metadata import check_readable_by_path
from netbenefit_spark.spark.sources.orc_files import OrcFiles
from netbenefit_spark.spark.sources.parquet_files import ParquetFiles
from netbenefit_spark.spark.sql import resolve, table_name
from netbenefit_spark.study.reading import Reading

_LAKEHOUSES = {"delta": DeltaTable, "iceberg": IcebergTable}
_FILES = {"parquet": ParquetFiles, "orc": OrcFiles, "csv": CsvFiles}


def open_path(spark: SparkSession, path: str, form: str | None, reading: Reading) -> Source:
    try:
        with explained(f"read {path}"):
            return _open_path(spark, Location.of(path), form, reading)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _open_path(spark: SparkSession, root: Location, form: str | None, reading: Reading) -> Source:
    kind = "Iceberg" if root.name.endswith((".metadata.json", ".metadata.json.gz")) else None
    if not root.info().is_file:
        kind = folders.table_kind(root)
    if kind is None:
        return _open_files(spark, root, form, reading)
    if kind.lower() not in _LAKEHOUSES or form not in (None, kind.lower()):
        way_out = (
            "Leave out --format." if kind.lower() in _LAKEHOUSES else "Give its name with --table."
        )
        raise InputError(
            f"{root} is a {kind} table: its plain files include deleted rows. {way_out}"
        )
    if kind == "Iceberg":
        check_readable_by_path(root)
    return _LAKEHOUSES[kind.lower()](spark, root, reading)


def _open_files(spark: SparkSession, root: Location, form: str | None, reading: Reading) -> Source:
    folders.check_outside_tables(root)
    listed = folders.list_partitions(root)
    if form in _LAKEHOUSES:
        raise InputError(f"{root} is not the folder of a {form} table.")
    filled = [
        replace(partition, files=files)
        for partition in listed
        if (files := tuple(file for file in partition.files if file.size))
    ]
    if not filled:
        raise InputError(f"{root} is empty.")
    form = form or format_of(root.at(filled[0].files[0].path))
    # Spark and Hive write an empty CSV or ORC file for a task that has no rows. An empty Parquet
    # file is a write that failed, so it stays, to be reported.
    return _FILES[form](spark, root, listed if form == "parquet" else filled, reading)


def open_table(spark: SparkSession, name: str, reading: Reading) -> Source:
    quoted = table_name(name)
    form, _, path = quoted.partition(".")
    # Only Spark can open dbfs:, so it reads such a table by itself.
    if (
        "/" in path
        and not path.startswith("`dbfs:")
        and form.strip("`").lower() in (*_FILES, *_LAKEHOUSES)
    ):
        # parquet.`/path` is a path in disguise, and gets the same care as any other.
        return open_path(spark, path[1:-1].replace("``", "`"), form.strip("`").lower(), reading)
    with explained(f"read the table {name}", UsageError):
        table = spark.read.options(**STRICT).table(quoted)
        resolve(table)
        if (kind := provider(spark, quoted)) in _LAKEHOUSES:
            return _LAKEHOUSES[kind](spark, quoted, reading)
        return Source(spark, name, table, reading)


def provider(spark: SparkSession, quoted: str) -> str:
    """`delta`, `iceberg`, `parquet` and so on. Empty for a view."""
    rows = []
    with suppress(*SPARK_ERRORS):  # a platform may show a table's rows and not its details
        rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted}").collect()
    details = rows[
        next((i for i, r in enumerate(rows) if r[0].startswith("# Detailed")), len(rows)) :
    ]
    return next((str(row[1]).lower() for row in details if row[0] == "Provider"), "")
