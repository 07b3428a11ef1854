"""The counting half of a run: open the tables, plan, and execute the plan."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.matches import Matches
from netbenefit_spark.counts.origins import Origin, origin_of
from netbenefit_spark.counts.refusals.acceptance import check_labels, check_unused_ids
from netbenefit_spark.counts.refusals.events_only import check_non_events
from netbenefit_spark.counts.refusals.invalid_values import check_values
from netbenefit_spark.engines.choice import check_size, why_spark
from netbenefit_spark.engines.local import LocalEngine
from netbenefit_spark.errors import InputError, NeedsSpark, NoJava, UsageError, without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.monitoring.daily.totals import Totals
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.data_checks import SWITCHED_OFF, DataChecker
from netbenefit_spark.pipeline.lookups import with_lookups
from netbenefit_spark.pipeline.publishing.manifest import Manifest
from netbenefit_spark.pipeline.repeats import check_repeats
from netbenefit_spark.pipeline.settings import CountSettings
from netbenefit_spark.pipeline.sources import open_sources
from netbenefit_spark.pipeline.summation import Runner
from netbenefit_spark.plan.jobs import Engine, Part
from netbenefit_spark.plan.plan import Plan, reads_of
from netbenefit_spark.plan.planner import Planner
from netbenefit_spark.study.inputs import Execution, Inputs
from netbenefit_spark.study.outages import DataChecks
from netbenefit_spark.tables.opening import Unopened
from netbenefit_spark.tables.source import Source, digest

if TYPE_CHECKING:
    from netbenefit_spark.engines.spark.engine import SparkEngine

T = TypeVar("T")
_VERSIONS = {"delta_version": None, "iceberg_snapshot": None}


class SparkOnDemand(ExitStack):
    """Starts Spark when it is first called, and stops it on leaving if it did."""

    def __init__(self, execution: Execution, steps: Steps, debug: bool = False) -> None:
        super().__init__()
        self._execution, self._steps, self._debug = execution, steps, debug
        self.engine: SparkEngine | None = None

    def __call__(self, session: Any = None) -> "SparkEngine":
        """`session` is that of a caller's DataFrame."""
        if self.engine is None:
            with self._steps.step("start", "Starting Spark"):
                from netbenefit_spark.engines.spark.engine import SparkEngine
                from netbenefit_spark.engines.spark.session import spark_session

                conf = self._execution.spark_conf or {}
                session = session or self.enter_context(spark_session(conf, self._debug))
                self.engine = SparkEngine(session, self._execution)
        return self.engine


class Counted(NamedTuple):
    counts: Counts
    record: Manifest  # what the manifest says of how they were got
    totals: Totals | None  # by day, with --as-of


def count(settings: CountSettings, spark: SparkOnDemand, steps: Steps) -> Counted:
    return with_a_plan(settings, spark, steps, lambda plan: _execute(plan, settings, steps))


def with_a_plan(
    settings: CountSettings, spark: SparkOnDemand, steps: Steps, act: Callable[[Plan], T]
) -> T:
    """Plan the counting, and act on that. If the local engine gives up, start again on Spark."""
    check_places(settings.inputs, {"--store": settings.execution.store})
    (sources, lookups), execution = open_sources(settings), settings.execution

    def plan(engine: Engine, reason: str) -> Plan:
        def admit(parts: Sequence[Part]) -> None:
            if isinstance(engine, LocalEngine):
                engine.check(parts)
                if execution.engine == "auto":
                    check_size(parts)

        with steps.step("planning", "Planning"):
            opened = list(map(engine.open, sources))
            opened[0], lookup_tables = with_lookups(engine, opened[0], lookups, settings)
            asked = settings.study, settings.inputs, settings.dates, execution
            zone_is_given = "time_zone" in settings.written
            made = Planner(engine, opened, *asked, zone_is_given, settings.options.threshold).plan(
                reason, admit
            )
            return replace(made, lookups=lookup_tables)

    reason: str | None = f"--engine {execution.engine} was given"
    if execution.engine == "auto":  # only --out-table starts Spark before the counting
        reason = "--out-table was given" if spark.engine else why_spark(execution, sources)
    if execution.engine == "local" or reason is None:
        try:
            return act(plan(LocalEngine(execution.tasks), reason or "nothing asks for Spark"))
        except NeedsSpark as need:
            if execution.engine == "local":
                raise UsageError(f"--engine local cannot run this job: {need}.") from None
            reason = str(need)
    frames = (source.frame for source in (*sources, *lookups) if isinstance(source, Unopened))
    session = next((frame.sparkSession for frame in frames if frame is not None), None)
    try:
        engine = spark(session)
    except NoJava as error:
        if execution.engine == "spark":
            raise
        raise InputError(f"{error}\nThis job needs Spark, because {reason}.") from None
    return act(plan(engine, reason))


def _execute(plan: Plan, settings: CountSettings, steps: Steps) -> Counted:
    scan, checks, totals = plan.window.scan, None, None
    with steps.step("counting", "Counting") as advance:
        runner = Runner(plan)
        counts = runner.count(plan.window, advance)
    feed = plan.engine.record(scan.sources)
    _accept(counts, settings)
    check_repeats(counts, plan, runner)
    if not settings.execution.data_checks:
        checks = DataChecks(skipped=(SWITCHED_OFF,))
    if settings.execution.data_checks and (plan.window.recipe.daily_totals or plan.label_days):
        with steps.step("data_checks", "Checking the data"):
            counts, checks, totals = DataChecker(plan, settings.dates, runner).checked(counts)
    elif settings.dates.as_of and counts.daily:
        totals = Totals(counts, counts.daily[0], settings.dates.days)
    counts = replace(counts, daily=(), matches=Matches(), samples={})
    origin = replace(
        _origin(counts, scan.source, settings), checks=checks, events=plan.labels.notes()
    )
    return Counted(replace(counts, origins=(origin,)), feed | _record(plan, runner), totals)


def _origin(counts: Counts, source: Source, settings: CountSettings) -> Origin:
    name = settings.execution.source
    origin = origin_of(
        counts.row_counts, name or source.name, settings.dates.days, settings.inputs.where
    )
    if name or (identity := source.identity()) is None:
        return origin
    return replace(
        origin, source=None, fingerprint=counts.fingerprint(identity), identity=digest(identity)
    )


def _record(plan: Plan, runner: Runner) -> Manifest:
    """Return what the manifest says of the plan, and of all that was read in the end."""
    planned, read = plan.record(), runner.jobs.read
    counting = (part for part in read if part.scan.purpose in ("counts", "counts_without_outages"))
    counted = len({partition.name for part in counting for partition in part.partitions})
    reused, note = planned["in_window"] - counted, None
    if runner.no_store_reason:
        note = f"nothing was reused or kept, because {runner.no_store_reason}"
    elif plan.window.shelf:
        note = f"{counted:,} of {planned['in_window']:,} partitions counted, {reused:,} reused"
        if len(plan.window.bundles) == 1 < counted:
            note += "; they were counted together, since rows with the same key may lie in any"
        checking = (part for part in read if part.scan.purpose in ("daily_totals", "label_matches"))
        if checked := {partition.name for part in checking for partition in part.partitions}:
            note += f"; {len(checked):,} read for the data checks"
        if fault := runner.store.fault:
            note += f"; the store could not be kept up to date: {str(fault).rstrip('.')}"
    return {
        "tables": [
            {"role": role, "name": without_secrets(source.name), **_VERSIONS, **source.version}
            for role, source in (
                *zip(("predictions", "labels"), plan.window.scan.sources, strict=False),
                *(("lookup", source) for source in plan.lookups),
            )
        ],
        "engine": plan.engine.name,
        "engine_reason": plan.engine_reason,
        "plan": planned,
        "reads": reads_of(read),
        "partitions_counted": counted,
        "partitions_reused": reused,
        "store": note,
    }


def _accept(counts: Counts, settings: CountSettings) -> None:
    if counts.study.model_column and (faults := list(counts.study.faults())):
        raise UsageError("\n".join(faults))  # such as a --reference that no row names
    check_values(counts, settings.execution.tolerance)
    check_labels(counts)
    if settings.inputs.joined:
        check_non_events(counts)
    check_unused_ids(counts)


def check_places(inputs: Inputs, written: Mapping[str, str | None]) -> None:
    """Refuse a place to write to, named by its flag, that lies inside an input."""
    places = {flag: Location.of(place) for flag, place in written.items() if place}
    for path in (inputs.data, inputs.labels, *inputs.lookup):
        rows = Location.of(path) if isinstance(path, str) else None
        for flag, place in places.items():
            if rows and f"{place}/".startswith(f"{rows}/"):
                raise UsageError(
                    f"{flag} {place} lies inside {path}, so the next run would read it as rows."
                )
