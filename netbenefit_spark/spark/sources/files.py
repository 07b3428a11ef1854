"""What folders of plain files have in common, whatever their format."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.faults import in_task
from netbenefit_spark.spark.sources.base import Partition, Source
from netbenefit_spark.spark.sources.typed_copies import Content, TypedCopy, content_of
from netbenefit_spark.spark.sql import alike, column, filtered, mentioned
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.reading import Reading

_MOST_TASKS = 1000

# Given a file and its folders' values, gives the columns of one batch after another.
FileReader = Callable[[Location, Mapping[str, str | None]], Iterator[list[pa.Array]]]


def columns_in(file: Location, needed: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """The file's spelling of each column that the rest of the input has."""
    try:
        return match_columns(needed, names, str(file))
    except UsageError as error:
        raise InputError(f"{error}\nOther files of the input have it.") from error


class Files(Source):
    """Plain files, whose names, sizes, times and ETags are the evidence."""

    no_reuse_reason = None

    def __init__(
        self, spark: SparkSession, root: Location, partitions: list[Partition], reading: Reading
    ) -> None:
        self.spark, self.name, self.partitions = spark, str(root), partitions
        self.root = self._folder = root
        self.where, self._reading = reading.where, reading
        self._keys = list(partitions[0].values)
        self._copies: list[TypedCopy] = []
        self._marks: dict[str, list[str]] = {}
        # Columns get added over time, so the window's last file has the best list of them.
        newest = sorted(partitions, key=lambda p: p.may_hold(reading.date, reading.window, "UTC"))
        self._samples = [root.at(f.path) for p in newest for f in p.files][::-1]

    def numbered(self, partitions: Sequence[Partition], name: str) -> list[DataFrame]:
        return alike(
            [
                frame.withColumn(name, F.lit(number))
                for number, partition in enumerate(partitions)
                for frame in self.frames([partition])
            ]
        )

    def change_marks(self, partition: Partition) -> list[str]:
        # Asked for late, since an object store needs a request for each file.
        if partition.name not in self._marks:
            files = [self._folder.at(file.path) for file in partition.files]
            with ThreadPoolExecutor(16) as pool:
                each = map if self._folder.is_local else pool.map
                self._marks[partition.name] = list(each(Location.change_mark, files))
        return self._marks[partition.name]

    def _with_keys(self, stored: Sequence[str]) -> list[str]:
        """As in Spark, a folder's value wins over a column of the same name in its files."""
        return [name for name in stored if not spellings(name, self._keys)] + self._keys

    def _prepare_filter(self, text_columns: Sequence[str]) -> None:
        if self.where and mentioned(self.where, text_columns):
            # Imported here, since executors import this module and have no SQL parser.
            from netbenefit_spark.spark.sources.text_filter import with_typed_copies

            content = cache(self._content)
            self.where, self._copies = with_typed_copies(self.where, text_columns, content)

    def _content(self, name: str) -> Content:
        return (content_of(self._values_of(name)) or Content())._replace(as_written=True)

    def _values_of(self, key: str) -> pa.Array:
        values = {partition.values[key] or "" for partition in self.partitions}
        return pa.array(sorted(values), pa.string())

    def _filtered(self, rows: DataFrame) -> DataFrame:
        """`rows` has the typed copies of its files' columns already, as text."""
        copies = {copy.name: self._copy_of(copy).cast(copy.kind.value) for copy in self._copies}
        kept = filtered(rows.withColumns(copies) if copies else rows, self.where)
        return kept.select(*(column(name) for name in rows.columns if name not in copies))

    def _copy_of(self, copy: TypedCopy) -> Column:
        if copy.column not in self._keys:
            return column(copy.name)
        written = self._values_of(copy.column)
        pairs = zip(written.to_pylist(), copy.of(written, self.name).to_pylist(), strict=True)
        table = F.from_json(F.lit(json.dumps(dict(pairs))), "map<string, string>")
        return F.try_element_at(table, column(copy.column))

    def _read_in_python(
        self, partitions: Sequence[Partition], read: FileReader, schema: T.StructType
    ) -> DataFrame:
        """The rows that `read` gives for each file, on the executors."""
        files = [(self._folder.at(f.path), dict(p.values)) for p in partitions for f in p.files]
        names = schema.names

        def task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            with in_task():
                for number in (i for batch in batches for i in batch.column(0).to_pylist()):
                    for columns in read(*files[number]):
                        yield pa.record_batch(columns, names=names)

        numbers = self.spark.range(len(files), numPartitions=min(len(files), _MOST_TASKS))
        return numbers.mapInArrow(task, schema)
