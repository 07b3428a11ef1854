"""CSV files as a source.

The executors parse them with pyarrow. Spark's own reader turns bytes in another encoding into
one replacement character, which merges names, and misses a malformed line in columns it prunes.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from netbenefit_spark.counting.csv_file import CsvFile
from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.sources.base import Partition
from netbenefit_spark.spark.sources.files import Files, columns_in
from netbenefit_spark.spark.sources.typed_copies import Content, Kind, TypedCopy, content_of
from netbenefit_spark.spark.sql import mentioned
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.reading import Reading

_MARKED = r"^ *-?([0-9]*,[0-9]+|[1-9][0-9]{0,2}([.,][0-9]{3})+([.,][0-9]+)?) *$"
_NUMBERS = Kind.number, Kind.exact_number


class CsvFiles(Files):
    fallback_reason = "its files are CSV"

    def __init__(
        self, spark: SparkSession, root: Location, partitions: list[Partition], reading: Reading
    ) -> None:
        super().__init__(spark, root, partitions, reading)
        headers = (CsvFile(location, reading).names for location in self._samples)
        if (names := next(filter(None, headers), None)) is None:
            raise InputError(f"{root} is empty.")
        self.columns = self._with_keys(names)
        self._prepare_filter(self.columns)

    def frames(self, partitions: Sequence[Partition]) -> list[DataFrame]:
        counted = match_columns(self._reading.columns, self.columns, self.name).values()
        names = list(dict.fromkeys([*counted, *mentioned(self._reading.where, self.columns)]))
        copies = [copy for copy in self._copies if copy.column not in self._keys]
        fields = [T.StructField(name, T.StringType()) for name in names + [c.name for c in copies]]
        read = partial(_rows, reading=self._reading, names=names, copies=copies)
        return [self._filtered(self._read_in_python(partitions, read, T.StructType(fields)))]

    def _content(self, name: str) -> Content:
        """Judged by the newest rows that have a value there."""
        if name in self._keys:
            return super()._content(name)
        is_stratum = bool(spellings(name, self._reading.strata))
        for location in self._samples:
            file = CsvFile(location, self._reading)
            for actual in spellings(name, file.names)[:1]:
                for table in file.tables([actual]):
                    # A number is one with either decimal mark, which need not be known yet.
                    text = pc.replace_substring_regex(table[actual].combine_chunks(), _MARKED, "0")
                    if content := content_of(text):
                        return content._replace(as_written=is_stratum)
        return Content(as_written=is_stratum)


def _rows(
    location: Location,
    constants: Mapping[str, str | None],
    reading: Reading,
    names: list[str],
    copies: list[TypedCopy],
) -> Iterator[list[pa.Array]]:
    file = CsvFile(location, reading)
    if not file.names:
        return
    found = columns_in(location, set(names) - set(constants), file.names)
    as_numbers = {copy.name: found[copy.column] for copy in copies if copy.kind in _NUMBERS}
    for table in file.tables(list(found.values()), as_numbers):
        cells = [
            table[found[name]].combine_chunks()
            if name in found
            else pa.repeat(pa.scalar(constants[name], pa.string()), len(table))
            for name in names
        ]
        yield [pc.if_else(pc.equal(text, ""), None, text) for text in cells] + [
            copy.of(
                table[copy.name if copy.kind in _NUMBERS else found[copy.column]].combine_chunks(),
                location,
                risks=bool(spellings(copy.column, reading.numbers)),
            )
            for copy in copies
        ]
