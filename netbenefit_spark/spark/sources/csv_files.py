"""CSV files as a source.

The executors parse them with pyarrow. Spark's own reader turns bytes in another encoding into
one replacement character, which merges names, and misses a malformed line in columns it prunes.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from netbenefit_spark.counting.columns import numbers
from netbenefit_spark.counting.csv_file import CsvFile
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sources.base import Files, Partition
from netbenefit_spark.spark.sources.csv_filter import Content, NumberCopy, with_number_copies
from netbenefit_spark.spark.sql import column, filtered, mentioned
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.reading import Reading

_EXACT = T.DecimalType(38, 18)


class CsvFiles(Files):
    indirect = "its files are CSV"

    def __init__(
        self, spark: SparkSession, root: Location, partitions: list[Partition], reading: Reading
    ) -> None:
        super().__init__(spark, root, partitions, reading)
        headers = (CsvFile(location, reading).names for location in self._samples)
        if (names := next(filter(None, headers), None)) is None:
            raise InputError(f"{root} is empty.")
        self.columns = self._with_keys(names)
        stored = [name for name in self.columns if name not in self._keys]  # a folder's is text
        self._copies: list[NumberCopy] = []
        if self.where:
            self.where, self._copies = with_number_copies(self.where, stored, cache(self._content))

    def frames(self, partitions: Sequence[Partition]) -> list[DataFrame]:
        counted = match_columns(self._reading.columns, self.columns, self.name).values()
        names = list(dict.fromkeys([*counted, *mentioned(self._reading.where, self.columns)]))
        fields = [T.StructField(name, T.StringType()) for name in names] + [
            T.StructField(copy.name, T.StringType() if copy.exact else T.DoubleType())
            for copy in self._copies
        ]
        read = partial(_rows, reading=self._reading, names=names, copies=self._copies)
        rows = self._read_in_python(partitions, read, T.StructType(fields))
        for copy in self._copies:
            if copy.exact:
                rows = rows.withColumn(copy.name, column(copy.name).cast(_EXACT))
        return [filtered(rows, self.where).select(*map(column, dict.fromkeys(counted)))]

    def _content(self, name: str) -> Content:
        """Judged by the newest rows that have a value there."""
        for location in self._samples:
            file = CsvFile(location, self._reading)
            for actual in spellings(name, file.names)[:1]:
                for table in file.tables([], {actual: actual}):
                    if content := _content_of(table[actual].combine_chunks()):
                        return content
        return Content.codes


def _content_of(text: pa.Array) -> Content | None:
    """None if all are missing."""
    read = numbers(text)
    unreadable = read.unreadable is not None and read.unreadable.any()
    if np.isnan(read.values).all():
        return Content.words if unreadable else None
    coded = pc.match_substring_regex(text, r"(?i)^(true|false|yes|no|0[0-9]+|[0-9]{16,})$")
    return Content.codes if unreadable or coded.true_count else Content.numbers


def _rows(
    location: Location,
    constants: Mapping[str, str | None],
    reading: Reading,
    names: list[str],
    copies: list[NumberCopy],
) -> Iterator[list[pa.Array]]:
    file = CsvFile(location, reading)
    if not file.names:
        return
    try:
        found = match_columns(set(names) - set(constants), file.names, str(location))
    except UsageError as error:
        raise InputError(f"{error}\nOther files of the input have it.") from error
    as_numbers = {copy.name: found[copy.column] for copy in copies}
    for table in file.tables(list(found.values()), as_numbers):
        cells = [
            table[found[name]].combine_chunks()
            if name in found
            else pa.repeat(pa.scalar(constants[name], pa.string()), len(table))
            for name in names
        ]
        yield [pc.if_else(pc.equal(text, ""), None, text) for text in cells] + [
            _number_copy(table[copy.name].combine_chunks(), copy, location, reading)
            for copy in copies
        ]


def _number_copy(
    text: pa.Array, copy: NumberCopy, location: Location, reading: Reading
) -> pa.Array:
    read = numbers(text, risks=bool(spellings(copy.column, reading.numbers)))
    too_long = copy.exact and (np.abs(read.values) >= 10 ** (_EXACT.precision - _EXACT.scale)).any()
    if too_long or (read.unreadable is not None and read.unreadable.any()):
        raise InputError(
            f'--where uses column "{copy.column}" as a number, but in {location} it holds '
            f"{'numbers of over 20 digits' if too_long else 'text too'}. To match text, put the "
            "value in quotes. To pass over it, use try_cast."
        )
    values = pa.array(read.values, from_pandas=True)
    if not copy.exact:
        return values
    return pc.if_else(pc.match_substring_regex(text, r"^-?[0-9]+$"), text, values.cast(pa.string()))
