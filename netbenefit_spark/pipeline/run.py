"""`netbenefit run`: count on Spark, analyse, publish."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from netbenefit_spark.counting.acceptance import check_values
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.origins import origin_of
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline import outputs
from netbenefit_spark.pipeline.console import Advance, Steps
from netbenefit_spark.pipeline.settings import RunSettings
from netbenefit_spark.pipeline.store import Counted, count_with_store
from netbenefit_spark.spark.labels import Labels
from netbenefit_spark.spark.out_table import OutTable, path_of_table
from netbenefit_spark.spark.scan import Scan
from netbenefit_spark.spark.session import spark_session
from netbenefit_spark.spark.sources.base import Source
from netbenefit_spark.spark.sources.opening import open_path, open_table
from netbenefit_spark.study.reading import Reading


def run(settings: RunSettings, steps: Steps, debug: bool = False) -> outputs.Result:
    study = settings.study
    _check_places(settings)
    outputs.check_out(study, settings)
    with ExitStack() as session:
        with steps.step("start", "Starting Spark"):
            spark = session.enter_context(spark_session(settings.execution.spark_conf or {}, debug))
        table = None
        if settings.out_table:
            day = settings.dates.as_of or settings.dates.date_to
            assert day  # the settings refuse --out-table without a day
            table = OutTable(
                spark,
                settings.out_table,
                settings.out_table_format,
                study,
                settings.presentation.name or "",
                day,
            )
        with steps.step("counting", "Counting") as advance:
            counts, counting = count(spark, settings, advance)
        if not table:
            session.close()  # frees the cluster, and the JVM's threads, during the analysis
            return outputs.analyse_and_publish(counts, settings, steps, counting)

        def to_table(result: outputs.Result) -> None:
            with steps.step("out_table", "Writing --out-table"):
                table.replace(result.table("curves"))

        return outputs.analyse_and_publish(counts, settings, steps, counting, to_table)


def count(
    spark: SparkSession, settings: RunSettings, advance: Advance
) -> tuple[Counts, dict[str, Any]]:
    """The counts, and what the manifest says of how they were got."""
    scan, window = _scan(spark, settings), settings.dates.days
    if settings.execution.store:
        reading = (
            settings.inputs.format,
            settings.inputs.labels_format,
            settings.inputs.encoding,
            settings.inputs.decimal,
        )
        counted = count_with_store(
            scan, window, Location.of(settings.execution.store), reading, advance
        )
    else:
        counted = Counted(scan.count(window), len(scan.partitions(window)), 0)
    check_values(counted.counts, settings.execution.tolerance)
    origin = origin_of(
        counted.counts.row_counts,
        settings.execution.source or scan.source.name,
        window,
        settings.inputs.where,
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
    study = settings.study
    whole = Reading(
        study.columns,
        study.number_columns,
        study.date,
        settings.inputs.where,
        settings.inputs.encoding,
        settings.inputs.decimal,
        settings.dates.days,
        [stratum.column for stratum in study.strata],
    )
    labels, reading = None, whole
    if settings.inputs.labels or settings.inputs.labels_table:
        supplied = [column for column in (study.outcome, study.time) if column]
        keys, partition = settings.inputs.labels_on, settings.inputs.labels_partition
        ours, theirs = zip(*keys, *filter(None, [partition]), strict=True)
        reading = replace(whole, columns=[*(c for c in study.columns if c not in supplied), *ours])
        their_reading = replace(whole, columns=[*supplied, *theirs], date=None, where=None)
        source = _open(
            spark,
            settings.inputs.labels,
            settings.inputs.labels_table,
            settings.inputs.labels_format,
            their_reading,
        )
        labels = Labels(source, supplied, keys, partition, settings.inputs.unmatched == "non-event")
    source = _open(
        spark, settings.inputs.data, settings.inputs.table, settings.inputs.format, reading
    )
    asked = "--feed dataframe was given" if settings.execution.feed == "dataframe" else None
    return Scan(source, study, settings.inputs.where, labels, settings.execution.tasks, asked)


def _open(
    spark: SparkSession, path: str | None, table: str | None, form: str | None, reading: Reading
) -> Source:
    return (
        open_path(spark, path, form, reading) if path else open_table(spark, table or "", reading)
    )


def _check_places(settings: RunSettings) -> None:
    """Faults that need no Spark to find."""
    table = path_of_table(settings.out_table or "")
    places = {"--out": settings.out, "--store": settings.execution.store}
    places["--out-table"] = None if not table or table.startswith("dbfs:") else table
    written = {flag: Location.of(place) for flag, place in places.items() if place}
    for path in filter(None, (settings.inputs.data, settings.inputs.labels)):
        rows = Location.of(path)
        if rows.is_local and not rows.exists():
            raise InputError(f"there is no file or folder {path}.")
        for flag, place in written.items():
            if f"{place}/".startswith(f"{rows}/"):
                raise UsageError(
                    f"{flag} {place} lies inside {path}, so the next run would read it as rows."
                )
