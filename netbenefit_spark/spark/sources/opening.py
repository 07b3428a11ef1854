"""Telling what kind of table an input is."""

from pyspark.sql import SparkSession

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.faults import explained
from netbenefit_spark.spark.sources import folders
from netbenefit_spark.spark.sources.base import STRICT, Source
from netbenefit_spark.spark.sources.columnar import ColumnarFiles
from netbenefit_spark.spark.sources.csv_files import CsvFiles
from netbenefit_spark.spark.sources.delta import DeltaTable
from netbenefit_spark.spark.sources.iceberg import IcebergTable, check_readable_by_path
from netbenefit_spark.spark.sql import resolve, table_name
from netbenefit_spark.study.reading import Reading

_LAKEHOUSES = {"delta": DeltaTable, "iceberg": IcebergTable}
_SIGNATURES = {b"PAR1": "parquet", b"ORC": "orc"}
_TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".tab", ".psv", ".gz", ".bz2", ".zst")


def open_path(spark: SparkSession, path: str, form: str | None, reading: Reading) -> Source:
    try:
        with explained(f"read {path}"):
            return _open_path(spark, Location.of(path), form, reading)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from error


def _open_path(spark: SparkSession, root: Location, form: str | None, reading: Reading) -> Source:
    kind = "Iceberg" if root.name.endswith(".metadata.json") else None
    if not root.info().is_file:
        kind = folders.table_kind(root)
    if kind is None:
        folders.check_outside_tables(root)
        partitions = folders.list_partitions(root)
        if form in _LAKEHOUSES:
            raise InputError(f"{root} is not the folder of a {form} table.")
        form = form or _format_of(root.at(partitions[0].files[0].path))
        if form == "csv":
            return CsvFiles(spark, root, partitions, reading)
        return ColumnarFiles(spark, root, partitions, form, reading)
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


def _format_of(file: Location) -> str:
    if file.name.lower().endswith(".csv"):
        return "csv"
    with file.system.open_input_file(file.path) as stream:
        start = stream.read(4)
    for signature, form in _SIGNATURES.items():
        if start.startswith(signature) or file.name.lower().endswith(f".{form}"):
            return form
    if file.name.lower().endswith(_TEXT_ENDINGS):
        return "csv"
    raise UsageError(
        f"cannot tell the format of {file}: it must be Parquet, ORC or CSV. Give --format."
    )


def open_table(spark: SparkSession, name: str, reading: Reading) -> Source:
    quoted = table_name(name)
    form, _, path = quoted.partition(".")
    if "/" in path and form.strip("`").lower() in ("parquet", "orc", "csv", *_LAKEHOUSES):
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
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted}").collect()
    details = rows[
        next((i for i, r in enumerate(rows) if r[0].startswith("# Detailed")), len(rows)) :
    ]
    return next((str(row[1]).lower() for row in details if row[0] == "Provider"), "")
