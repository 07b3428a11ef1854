"""CSV files as a source.

The executors parse them with pyarrow. Spark's own reader turns bytes in another encoding into
one replacement character, which merges names, and misses a malformed line in columns it prunes.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from netbenefit_spark.counting.columns import numbers
from netbenefit_spark.counting.csv_file import CsvFile
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.spark.faults import in_task
from netbenefit_spark.spark.sources.base import Files, Partition
from netbenefit_spark.spark.sql import INTERNAL, column, filtered, mentioned
from netbenefit_spark.study.names import match_columns, spellings
from netbenefit_spark.study.reading import Reading

_MOST_TASKS = 1000


class CsvFiles(Files):
    indirect = "its files are CSV"

    def __init__(
        self, spark: SparkSession, root: Location, partitions: list[Partition], reading: Reading
    ) -> None:
        super().__init__(spark, root, partitions, reading)
        self.columns = self._with_keys(CsvFile(self._samples[0], reading).names)
        compared = mentioned(reading.where, self.columns)
        self.numeric = [c for c in compared if c not in self._keys and self._holds_numbers(c)]

    def frame(self, partitions: Sequence[Partition]) -> DataFrame:
        counted = list(
            dict.fromkeys(match_columns(self._reading.columns, self.columns, self.name).values())
        )
        compared = mentioned(self._reading.where, self.columns)
        numeric = list(self.numeric)
        files = [
            (file.path, partition.values) for partition in partitions for file in partition.files
        ]
        folder, reading = self._folder, self._reading

        def read(batches: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            with in_task():
                for path, values in (files[i] for batch in batches for i in batch["id"]):
                    yield from _rows(
                        folder.at(path), dict(values), reading, counted, compared, numeric
                    )

        # The filter gets copies of its columns, as numbers where they are numbers: Spark would
        # compare the text 50.5 with 50 as integers. What is counted stays as written.
        fields = [T.StructField(f"{INTERNAL}{i}", T.StringType()) for i in range(len(counted))]
        fields += [
            T.StructField(c, T.DoubleType() if c in numeric else T.StringType()) for c in compared
        ]
        tasks = self.spark.range(len(files), numPartitions=min(len(files), _MOST_TASKS))
        rows = filtered(tasks.mapInPandas(read, T.StructType(fields)), reading.where)
        return rows.select(
            *(column(f"{INTERNAL}{i}").alias(name) for i, name in enumerate(counted))
        )

    def _holds_numbers(self, name: str) -> bool:
        """Judged by the newest rows that have a value there."""
        for location in self._samples:
            file = CsvFile(location, _with_numbers(self._reading, [name]))
            for table in file.tables(spellings(name, file.names)[:1]):
                if (
                    table.num_columns
                    and (found := _are_numbers(table[0].combine_chunks())) is not None
                ):
                    return found
        return False


def _with_numbers(reading: Reading, names: list[str]) -> Reading:
    return replace(reading, numbers=[*reading.numbers, *names])


def _are_numbers(text: pa.Array) -> bool | None:
    """None if all are missing. Words, codes such as 007, and ids too long for a float are text."""
    read = numbers(text)
    other = pc.match_substring_regex(text, r"(?i)^(true|false|yes|no|0[0-9]+|[0-9]{16,})$")
    if pc.any(other).as_py() or (read.unreadable is not None and read.unreadable.any()):
        return False
    return None if pd.isna(read.values).all() else True


def _rows(
    location: Location,
    constants: dict[str, str | None],
    reading: Reading,
    counted: list[str],
    compared: list[str],
    numeric: list[str],
) -> Iterator[pd.DataFrame]:
    file = CsvFile(location, _with_numbers(reading, numeric))
    try:
        found = match_columns({*counted, *compared} - set(constants), file.names, str(location))
    except UsageError as error:
        raise InputError(f"{error}\nOther files of the input have it.") from error
    for table in file.tables(list(found.values())):
        cells = {name: table[actual].combine_chunks() for name, actual in found.items()}
        cells |= {
            name: pa.repeat(pa.scalar(value, pa.string()), len(table))
            for name, value in constants.items()
        }
        cells = {name: pc.if_else(pc.equal(text, ""), None, text) for name, text in cells.items()}
        copies = {name: cells[name] for name in compared}
        for name in numeric:
            read = numbers(cells[name])
            if read.unreadable is not None and read.unreadable.any():
                raise InputError(
                    f'--where compares column "{name}", which mixes numbers and text in {location}.'
                )
            copies[name] = pa.array(read.values, from_pandas=True)
        yield pa.table(
            {f"{INTERNAL}{i}": cells[name] for i, name in enumerate(counted)} | copies
        ).to_pandas()
