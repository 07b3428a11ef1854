"""`netbenefit run`: count, analyse, publish."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

from netbenefit_spark.pipeline.checking.monitor import Monitor
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.count import SparkOnDemand, check_places, count, with_a_plan
from netbenefit_spark.pipeline.publishing import outputs
from netbenefit_spark.pipeline.settings import RunSettings
from netbenefit_spark.plan.plan import Plan

if TYPE_CHECKING:
    from netbenefit_spark.engines.spark.out_table import OutTable


def dry_run(settings: RunSettings, steps: Steps, debug: bool = False) -> Plan:
    with SparkOnDemand(settings.execution, steps, debug) as spark:
        if settings.out_table:
            spark()
        return with_a_plan(settings, spark, steps, lambda plan: plan)


def run(settings: RunSettings, steps: Steps, debug: bool = False) -> outputs.Result:
    check_places(settings.inputs, {"--out": settings.out})
    outputs.check_out(settings.study, settings)
    with SparkOnDemand(settings.execution, steps, debug) as spark:
        tables = _out_tables(settings, spark) if settings.out_table else []
        counts, counting, totals = count(settings, spark, steps)
        if not tables:
            spark.close()  # frees the cluster, and the JVM's threads, during the analysis
        monitored = None
        if totals:
            with steps.step("history", "Reading the history"):
                monitor = Monitor(counts, totals, settings)
            counts, monitored = monitor.counts, monitor.monitored

        def to_tables(result: outputs.Result) -> None:
            with steps.step("out_table", "Writing --out-table") if tables else nullcontext():
                for table in tables:
                    days, run_id = counts.origins[0].window, result.manifest["run_id"]
                    table.replace(result.table(table.content), days, run_id)

        return outputs.analyse_and_publish(counts, settings, steps, counting, to_tables, monitored)


def _out_tables(settings: RunSettings, spark: SparkOnDemand) -> "list[OutTable]":
    from netbenefit_spark.engines.spark.out_table import OutTable, path_of_table

    for _, table in settings.out_table:
        if (path := path_of_table(table)) and not path.startswith("dbfs:"):
            check_places(settings.inputs, {"--out-table": path})
    name, day = settings.presentation.name, settings.dates.as_of or settings.dates.date_to
    assert name and day  # the settings refuse --out-table without them  # noqa: PT018
    return [
        OutTable(
            spark().spark, table, settings.out_table_format, settings.study, name, day, content
        )
        for content, table in settings.out_table
    ]
