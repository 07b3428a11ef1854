"""An Iceberg table, held at one snapshot and described by its own metadata tables."""

import json
from collections import defaultdict
from datetime import date, timedelta
from typing import Any

from pyspark.sql import Column, DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sources.base import PLAIN_TYPES, DataFile, Partition, Source, digest
from netbenefit_spark.spark.sql import column
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import spellings
from netbenefit_spark.study.reading import Reading

_DATA = 0  # a file's `content`; the other values are kinds of delete file


class IcebergTable(Source):
    def __init__(self, spark: SparkSession, table: Location | str, reading: Reading) -> None:
        """`table` is a folder or a metadata file, or a quoted catalog name."""
        self.spark, self._address = spark, table
        if isinstance(table, str):
            spark.sql(f"REFRESH TABLE {table}")  # the catalog caches a table for 30 seconds
        metadata = self._metadata()
        current = {s["snapshot-id"]: s for s in metadata.get("snapshots", ())}.get(
            metadata.get("current-snapshot-id")
        )
        name = str(table).replace("`", "")
        # A snapshot is read with the schema that it was written under.
        if not current or current.get("schema-id") != metadata.get("current-schema-id"):
            super().__init__(spark, name, self._load(), reading)
            self.indirect = self.unproven = (
                "the Iceberg table has no snapshot of its present schema"
            )
            return
        super().__init__(spark, name, self._load(snapshot=current["snapshot-id"]), reading)
        dates = spellings(reading.date or "", self.columns)
        dated = T.DateType | T.TimestampType | T.TimestampNTZType
        self._date = next(
            (c for c in dates if isinstance(self._table.schema[c].dataType, dated)), None
        )
        files = self._files(self._load("files", current["snapshot-id"]), metadata)
        self._paths: dict[str, list[str]] = {}
        self.partitions = self._partitions(
            files, (metadata.get("table-uuid"), metadata["current-schema-id"])
        )
        self.unproven = None
        self.indirect = "a catalog name may carry row filters"
        if isinstance(table, Location):
            self.root, self.indirect = table, _obstacle(table, files, metadata, reading)

    def _load(self, view: str | None = None, snapshot: int | None = None) -> DataFrame:
        reader = self.spark.read.format("iceberg")
        if snapshot is not None:
            reader = reader.option("versionAsOf", snapshot)
        if isinstance(self._address, Location):
            return reader.load(f"{self._address}#{view}" if view else str(self._address))
        return reader.table(f"{self._address}.{view}" if view else self._address)

    def _metadata(self) -> dict[str, Any]:
        newest = self._load("metadata_log_entries").collect()[-1]["file"]
        text = self.spark.read.text(newest, wholetext=True).collect()[0][0]
        return dict(json.loads(text))

    def _files(self, files: DataFrame, metadata: dict[str, Any]) -> list[Row]:
        partitioned = "partition" in files.columns
        keys = _identity_columns(metadata)
        values = [
            part
            for field, name in keys.items()
            if isinstance(self._table.schema[name].dataType, PLAIN_TYPES)
            for part in (F.lit(name), F.col("partition")[field].cast("string"))
        ]
        days = [F.lit(None).cast("date").alias(name) for name in ("first", "last")]
        if self._date:
            known = F.col("readable_metrics")[self._date]
            days = [
                F.when(known["null_value_count"] == 0, known[bound].cast("date")).alias(name)
                for bound, name in (("lower_bound", "first"), ("upper_bound", "last"))
            ]
        return files.select(
            "content",
            "file_path",
            "file_format",
            "file_size_in_bytes",
            "spec_id",
            (F.to_json("partition", {"timeZone": "UTC"}) if partitioned else F.lit("{}")).alias(
                "partition"
            ),
            F.create_map(*values).alias("values"),
            *days,
        ).collect()

    def _partitions(self, files: list[Row], table: object) -> list[Partition]:
        data, deletes = defaultdict(list), defaultdict(list)
        for file in sorted(files, key=lambda file: file["file_path"]):
            name = f"{file['spec_id']}:{file['partition']}"
            if file["content"] == _DATA:
                data[name].append(file)
            else:  # a delete file with no partition may reach any row
                deletes[None if file["partition"] == "{}" else name].append(file["file_path"])
        partitions = []
        for name, its in data.items():
            self._paths[name] = [file["file_path"] for file in its]
            # A null may only mean that the column was no partition column at the time.
            values = {key: value for key, value in its[0]["values"].items() if value is not None}
            stored = tuple(
                DataFile(_path(file["file_path"]), file["file_size_in_bytes"]) for file in its
            )
            evidence = digest(table, stored, deletes[name], deletes[None])
            partitions.append(Partition(name, values, stored, evidence, self._days(its)))
        return partitions

    def _days(self, files: list[Row]) -> Window:
        days: list[date] = [file[end] for file in files for end in ("first", "last")]
        if not self._date or None in days:
            return ALL_DATES
        # A timestamp's day here is the session's, which the study's time zone may shift.
        margin = timedelta(
            0 if isinstance(self._table.schema[self._date].dataType, T.DateType) else 2
        )
        return Window(min(days) - margin, max(days) + margin)

    def _holds(self, partition: Partition) -> Column:
        # The file names are exact. The values and dates are what Iceberg can skip files by.
        inside = super()._holds(partition) & F.col("_file").isin(self._paths[partition.name])
        if self._date and partition.days.bounded:
            kind = self._table.schema[self._date].dataType
            first, last = (
                F.lit(str(day)).cast(kind) for day in (partition.days.first, partition.days.last)
            )
            inside &= column(self._date).between(first, last)
        return inside


def _identity_columns(metadata: dict[str, Any]) -> dict[str, str]:
    """Partition fields that hold a top-level column's own value, and that column's name."""
    schema = next(s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"])
    names = {field["id"]: field["name"] for field in schema["fields"]}
    spec = next(
        s for s in metadata["partition-specs"] if s["spec-id"] == metadata["default-spec-id"]
    )
    return {
        field["name"]: names[field["source-id"]]
        for field in spec["fields"]
        if field["transform"] == "identity" and field["source-id"] in names
    }


def _path(uri: str) -> str:
    """As pyarrow names the file."""
    return (
        "/" + uri.removeprefix("file:").lstrip("/")
        if uri.startswith("file:")
        else uri.split("://")[-1]
    )


def _obstacle(
    root: Location, files: list[Row], metadata: dict[str, Any], reading: Reading
) -> str | None:
    """Why the snapshot's data files are not exactly its rows."""
    if any(file["content"] != _DATA for file in files):
        return "the Iceberg table has delete files"
    if any(file["file_format"] != "PARQUET" for file in files):
        return "the Iceberg table has files that are not Parquet"
    if any(("://" in file["file_path"].removeprefix("file:/")) == root.is_local for file in files):
        return "the Iceberg table has files on another file system"
    # Iceberg finds a column by its id, and pyarrow by its name.
    fields = {
        (f["name"], f["id"], str(f["type"]))
        for schema in metadata["schemas"]
        for f in schema["fields"]
    }
    for wanted in reading.columns:
        ids = {id_ for name, id_, _ in fields if spellings(wanted, [name])}
        if len([field for field in fields if field[1] in ids]) > 1:
            return f'the Iceberg column "{wanted}" has been renamed, replaced or widened'
    return None


def check_readable_by_path(root: Location) -> None:
    if root.name.endswith(".json") or (root / "metadata/version-hint.text").exists():
        return
    if not any(info.base_name.startswith("v") for info in (root / "metadata").listing()):
        raise InputError(
            f"{root} is an Iceberg table whose present state only its catalog knows.\n"
            "Give its name with --table, or the path of its current metadata.json."
        )
