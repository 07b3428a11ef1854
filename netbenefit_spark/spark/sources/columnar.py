"""Plain Parquet and ORC files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sources.base import STRICT, Files, Partition
from netbenefit_spark.spark.sql import column, filtered, mentioned, union
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.reading import Reading


class ColumnarFiles(Files):
    def __init__(
        self,
        spark: SparkSession,
        root: Location,
        partitions: list[Partition],
        form: str,
        reading: Reading,
    ) -> None:
        super().__init__(spark, root, partitions, reading)
        self.root, self._form = root, form
        self.indirect = None if form == "parquet" else "its files are ORC"
        self.columns = self._with_keys(self._schema(self._samples[0].path).names)
        known = [found for name in reading.columns for found in spellings(name, self.columns)]
        needed = dict.fromkeys(known + mentioned(reading.where, self.columns))
        self._stored = [name for name in needed if name not in self._keys]

    def frame(self, partitions: Sequence[Partition]) -> DataFrame:
        # Spark takes one file's schema for all: it would read a missing column as nulls, and widen
        # a float32 score to below its threshold. So files are read in groups of like schema.
        paths = [file.path for partition in partitions for file in partition.files]
        alike = defaultdict(list)
        with ThreadPoolExecutor(1 if self._folder.is_local else 16) as pool:
            for path, fields in zip(paths, pool.map(self._fields, paths), strict=True):
                alike[fields].append(path)
        # Filtered before the union, which turns a column of mixed types into text.
        frames = [self._read(group, dict(fields)) for fields, group in alike.items()]
        return union([filtered(frame, self._reading.where) for frame in frames])

    def _schema(self, path: str) -> pa.Schema:
        try:
            with self._folder.system.open_input_file(path) as file:
                if self._form == "parquet":
                    return pq.read_schema(file)
                from pyarrow import orc

                return orc.ORCFile(file).schema
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"cannot read {self._folder.at(path)} as {self._form}: {error}\n"
                "No file is skipped: mend it, or move it out of the input."
            ) from error

    def _fields(self, path: str) -> tuple[tuple[str, pa.DataType], ...]:
        schema = self._schema(path)
        try:
            found = match_columns(self._stored, schema.names, str(self._folder.at(path)))
        except UsageError as error:
            raise InputError(f"{error}\nOther files of the input have it.") from error
        return tuple((actual, schema.field(actual).type) for actual in found.values())

    def _read(self, paths: list[str], stored: dict[str, pa.DataType]) -> DataFrame:
        sample = self.spark.read.format(self._form).load(self._uri(paths[0])).schema
        # Declared as text, or the folders site=007 and site=7 would be one site.
        fields = [sample[name] for name in stored] + [
            T.StructField(k, T.StringType()) for k in self._keys
        ]
        layout = {"basePath": str(self._folder)} if self._keys else {"recursiveFileLookup": "true"}
        if len(paths) == sum(len(partition.files) for partition in self.partitions):
            paths = [self._folder.path]
        reader = self.spark.read.format(self._form).options(**STRICT, **layout)
        frame = reader.schema(T.StructType(fields)).load([self._uri(path) for path in paths])
        for name, kind in stored.items():
            if pa.types.is_timestamp(kind) and isinstance(sample[name].dataType, T.LongType):
                frame = frame.withColumn(name, _from_nanoseconds(column(name), bool(kind.tz)))
        return frame.toDF(*self._stored, *self._keys)

    def _uri(self, path: str) -> str:
        literal = re.sub(r"([\\*?\[\]{}])", r"\\\1", path)  # Spark takes a path as a glob
        return (self._folder.prefix or "file://") + literal


def _from_nanoseconds(value: Column, is_instant: bool) -> Column:
    micros = F.floor(value.cast("decimal(19, 0)") / 1000)
    if is_instant:
        return F.timestamp_micros(micros.cast("long"))
    since = F.make_dt_interval(secs=(micros / 1_000_000).cast("decimal(18, 6)"))
    return F.lit("1970-01-01").cast("timestamp_ntz") + since
