"""The file feed: Spark hands out splits of Parquet or CSV files, which the UDF reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

import pandas as pd
import pyarrow as pa
from pyspark.sql import SparkSession

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.engines.scan import NumberedPartitions, count_tables
from netbenefit_spark.engines.spark import tasks
from netbenefit_spark.engines.spark.faults import DirectReadError
from netbenefit_spark.errors import NetBenefitError
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.source import Reader, Source, Split

_OPENING_COST = 1 << 18  # opening a file takes about as long as counting this many bytes


def count(
    spark: SparkSession,
    source: Source,
    parts: NumberedPartitions,
    study: Study,
    window: Window,
    most_tasks: int,
) -> dict[int, list[Counts]]:
    by_task = _splits(parts, most_tasks, source.splittable)
    if not by_task:
        return {}
    read = partial(_opened, source.reader(study, window))
    read(by_task[0][0][1])  # checks names and types before any scan

    def work(batches: Iterable[pd.DataFrame]) -> Iterator[tuple[int, Counts]]:
        splits = [split for batch in batches for task in batch["id"] for split in by_task[task]]
        for part, its in groupby(splits, key=lambda pair: pair[0]):
            yield part, count_tables((t for _, split in its for t in read(split)), study, window)

    return tasks.run(spark.range(len(by_task), numPartitions=len(by_task)), len(by_task), work)


def _opened(read: Reader, split: Split) -> Iterator[pa.Table]:
    try:
        return read(split)
    except NetBenefitError as error:
        raise DirectReadError(f"pyarrow cannot count it: {error}") from error


def _splits(
    parts: NumberedPartitions, tasks: int, splittable: bool
) -> list[list[tuple[int, Split]]]:
    """Lay the files end to end, and cut the line into equal lengths, one for each task."""
    files = [(part, partition, file) for part, partition in parts for file in partition.files]
    length = -(-sum(file.size + _OPENING_COST for _, _, file in files) // tasks)
    by_task: dict[int, list[tuple[int, Split]]] = defaultdict(list)
    begin = 0
    for part, partition, file in files:
        cost, split = file.size + _OPENING_COST, Split(file.path, partition.values)
        if not splittable:
            by_task[(begin + cost // 2) // length].append((part, split))
        else:
            for task in range(begin // length, (begin + cost - 1) // length + 1):
                start, stop = (
                    min(max(end * length - begin, 0), cost) / cost for end in (task, task + 1)
                )
                by_task[task].append((part, split._replace(start=start, stop=stop)))
        begin += cost
    return list(by_task.values())
