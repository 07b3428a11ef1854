"""Plain ORC files."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.engines.spark.sources.columnar import (
    ColumnarFrames,
    Misread,
    Stored,
    fields_of,
    is_readable_by_spark,
)
from netbenefit_spark.engines.spark.sql import column
from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import Location
from netbenefit_spark.tables.source import Partition


class OrcFrames(ColumnarFrames):
    """ORC's timestamp is a clock time with no zone, which Spark would take in its machine's zone.

    So it is read as text. In a file that Spark wrote it stands for an instant, in the zone of
    the writer's clock.
    """

    def _describe(self, file: Location) -> Stored:
        import pyorc
        from pyarrow import orc

        if not is_readable_by_spark(file):
            raise InputError(
                f"Spark cannot read {file}, whose path has a : or whose name"
                " starts with . or _. Rename it."
            )
        with file.system.open_input_file(file.path) as stream:
            described = orc.ORCFile(stream)
            from_spark = b"org.apache.spark.version" in described.metadata
            zone = None
            if from_spark and described.nstripes and any(map(_is_clock, described.schema.types)):
                zone = pyorc.Reader(stream).read_stripe(0).writer_timezone
            return Stored(fields_of(described.schema), writer_zone=zone)

    def _read(self, files: list[Partition], stored: Stored, misread: Misread) -> DataFrame:
        inferred = self._inferred(files)
        types = {
            name: T.StringType() if _is_clock(kind) else inferred[name].dataType
            for name, kind in stored.fields
        }
        rows = self._read_in_spark(files, types, misread)
        for name, kind in stored.fields:
            if _is_clock(kind):
                instant = F.concat(column(name), F.lit(f" {stored.writer_zone}")).cast("timestamp")
                clock = column(name).cast("timestamp_ntz")
                rows = rows.withColumn(name, instant if stored.writer_zone else clock)
        return rows


def _is_clock(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and not kind.tz)
