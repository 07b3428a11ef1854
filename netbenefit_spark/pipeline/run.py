"""`netbenefit run`: count on Spark, analyse, publish."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pandas as pd
from pyspark.sql import SparkSession

from netbenefit_spark.counting.acceptance import check_values
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.provenance import origin_of
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline import outputs
from netbenefit_spark.pipeline.console import Advance, Steps
from netbenefit_spark.pipeline.publishing import check_writable
from netbenefit_spark.pipeline.settings import RunSettings
from netbenefit_spark.pipeline.store import Counted, count_with_store
from netbenefit_spark.spark.labels import Labels
from netbenefit_spark.spark.out_table import OutTable, path_of_table
from netbenefit_spark.spark.scan import Scan
from netbenefit_spark.spark.session import spark_session
from netbenefit_spark.spark.sources.base import Source
from netbenefit_spark.spark.sources.opening import open_path, open_table
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.study.request import named


def run(settings: RunSettings, steps: Steps, debug: bool = False) -> str:
    study = settings.study()
    _check_places(settings)
    check_writable(Location.of(settings.out), outputs.file_names(study, settings))
    with ExitStack() as session:
        with steps.step("start", "Starting Spark"):
            spark = session.enter_context(spark_session(settings.spark_conf, debug))
        table = None
        if settings.out_table:
            day = settings.as_of or settings.last
            assert day  # the settings refuse --out-table without a day
            table = OutTable(
                spark,
                settings.out_table,
                settings.out_table_format,
                study,
                settings.name or "",
                day,
            )
        with steps.step("counting", "Counting") as advance:
            counts, counting = count(spark, settings, advance)
        if not table:
            session.close()  # frees the cluster, and the JVM's threads, during the analysis
            return outputs.analyse_and_publish(counts, settings, steps, counting)

        def to_table(curves: pd.DataFrame) -> None:
            with steps.step("out_table", "Writing --out-table"):
                table.replace(curves)

        return outputs.analyse_and_publish(counts, settings, steps, counting, to_table)


def count(
    spark: SparkSession, settings: RunSettings, advance: Advance
) -> tuple[Counts, dict[str, Any]]:
    """The counts, and what the manifest says of how they were got."""
    scan, window = _scan(spark, settings), settings.dates()
    if settings.store:
        reading = settings.format, settings.labels_format, settings.encoding, settings.decimal
        counted = count_with_store(scan, window, Location.of(settings.store), reading, advance)
    else:
        counted = Counted(scan.count(window), len(scan.partitions(window)), 0)
    check_values(counted.counts, settings.tolerance)
    origin = origin_of(
        counted.counts.row_counts, settings.source or scan.source.name, window, settings.where
    )
    return replace(counted.counts, origins=(origin,)), {
        "feed": scan.feed,
        "feed_reason": scan.feed_reason,
        "partitions_counted": counted.counted,
        "partitions_reused": counted.reused,
        "store": counted.note,
        "versions": {"spark": spark.version},
    }


def _scan(spark: SparkSession, settings: RunSettings) -> Scan:
    study = settings.study()
    whole = Reading(
        study.columns,
        study.number_columns,
        study.date,
        settings.where,
        settings.encoding,
        settings.decimal,
        settings.dates(),
        [stratum.column for stratum in study.strata],
    )
    labels, reading = None, whole
    if settings.labels or settings.labels_table:
        supplied = [column for column in (study.outcome, study.time) if column]
        keys = [named(key) for listed in settings.labels_on for key in listed.split(",")]
        partition = named(settings.labels_partition) if settings.labels_partition else None
        ours, theirs = zip(*keys, *filter(None, [partition]), strict=True)
        reading = replace(whole, columns=[*(c for c in study.columns if c not in supplied), *ours])
        their_reading = replace(whole, columns=[*supplied, *theirs], date=None, where=None)
        source = _open(
            spark, settings.labels, settings.labels_table, settings.labels_format, their_reading
        )
        labels = Labels(source, supplied, keys, partition, settings.unmatched == "non-event")
    source = _open(spark, settings.input, settings.table, settings.format, reading)
    asked = "--feed dataframe was given" if settings.feed == "dataframe" else None
    return Scan(source, study, settings.where, labels, settings.tasks, asked)


def _open(
    spark: SparkSession, path: str | None, table: str | None, form: str | None, reading: Reading
) -> Source:
    return (
        open_path(spark, path, form, reading) if path else open_table(spark, table or "", reading)
    )


def _check_places(settings: RunSettings) -> None:
    """Faults that need no Spark to find."""
    table = path_of_table(settings.out_table or "")
    places = {"--out": settings.out, "--store": settings.store}
    places["--out-table"] = None if not table or table.startswith("dbfs:") else table
    written = {flag: Location.of(place) for flag, place in places.items() if place}
    for path in filter(None, (settings.input, settings.labels)):
        rows = Location.of(path)
        if rows.is_local and not rows.exists():
            raise InputError(f"there is no file or folder {path}.")
        for flag, place in written.items():
            if f"{place}/".startswith(f"{rows}/"):
                raise UsageError(
                    f"{flag} {place} lies inside {path}, so the next run would read it as rows."
                )
