"""The engine that counts in this process, one file after another."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

import pyarrow as pa

from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.ids import ids
from netbenefit_spark.counting.rows import DUPLICATED, NON_EVENT
from netbenefit_spark.engines.scan import NumberedPartitions, Scan, count_tables
from netbenefit_spark.errors import NeedsSpark
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.labels import missing_ids
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.batches import full_batches, spelled, united
from netbenefit_spark.tables.join import Join
from netbenefit_spark.tables.labels import Labels
from netbenefit_spark.tables.opening import Unopened
from netbenefit_spark.tables.source import Partition, Reader, Source, splits_of


class LocalEngine:
    def open(self, source: Source | Unopened) -> Source:
        if isinstance(source, Unopened):
            raise NeedsSpark(source.reason)
        if source.fallback_reason:
            raise NeedsSpark(source.fallback_reason)
        return source

    def count(
        self, scan: Scan, parts: NumberedPartitions, study: Study, window: Window
    ) -> dict[int, list[Counts]]:
        read, steps = scan.source.reader(study, window), []
        if scan.source.where:
            from netbenefit_spark.tables.filters import Filter

            steps.append(Filter(scan.source).apply)
        if scan.labels:
            steps.append(
                _join(scan.labels, read, [partition for _, partition in parts], study).apply
            )

        def tables(partitions: list[Partition]) -> Iterator[pa.Table]:
            for table in full_batches(chain.from_iterable(map(read, splits_of(partitions)))):
                for step in steps:
                    table = step(table)
                wanted = *study.columns, *study.unused_ids, DUPLICATED, NON_EVENT
                yield table.select([name for name in wanted if name in table.schema.names])

        counts = {}
        for part, its in groupby(parts, key=lambda pair: pair[0]):
            rows = tables([partition for _, partition in its])
            counts[part] = [
                count_tables(
                    _together(list(rows), study) if study.per_patient else rows, study, window
                )
            ]
        return counts

    def sql_settings(self) -> list[str]:
        return ["UTC", "true"]  # time zone and ANSI mode, as in our own Spark 4 session

    def record(self, scan: Scan) -> dict[str, Any]:
        return {
            "engine": "local",
            "feed": scan.source.form,
            "feed_reason": "it was read in this process",
        }


def _join(labels: Labels, read: Reader, partitions: list[Partition], study: Study) -> Join:
    their_reader = labels.source.reader(replace(study, unused_ids=()), ALL_DATES)
    theirs = chain.from_iterable(
        map(their_reader, splits_of(labels.partitions_to_read(partitions)))
    )
    keys = list(dict.fromkeys(name for name, _ in labels.all_keys))
    first_batches = (table for split in splits_of(partitions) for table in islice(read(split), 1))
    return Join(labels, list(theirs), [t.select(keys).schema.empty_table() for t in first_batches])


def _together(tables: list[pa.Table], study: Study) -> list[pa.Table]:
    """Join all batches into one, since --per-patient needs each patient's rows together."""
    strata = {stratum.column for stratum in study.strata}

    def spell(values: pa.Array, name: str) -> pa.Array:
        if name in study.id_columns:
            return ids(values, name, missing_ids(len(study.patient)))
        return spelled(values, name, study.time_zone if name in strata else None)

    return [united(tables, spell)] if tables else []
