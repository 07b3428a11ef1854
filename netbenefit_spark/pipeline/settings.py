"""Every setting of every command. Each field is both a flag and a key of the TOML file."""

import datetime as dt
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.dates import Window, as_day
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.reading import codec_name
from netbenefit_spark.study.request import make_study, own_threshold
from netbenefit_spark.study.study import Study
from netbenefit_spark.study.thresholds import check_threshold, parse_thresholds


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _paired(value: Any, info: ValidationInfo) -> Any:
    """A table in TOML, or NAME=VALUE as often as needed."""
    if isinstance(value, dict):
        return dict(_flattened(value))
    split = str.rpartition if info.field_name == "harm" else str.partition
    pairs = [split(str(item), "=") for item in _listed(value)]
    if not all(name and equals for name, equals, _ in pairs):
        raise ValueError("write NAME=VALUE")
    return {name.strip(): text.strip() for name, _, text in pairs}


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted spark.driver.memory as nested tables."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _text(value)


def _text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _days(value: Any) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,5})d", str(value).strip())):
        raise ValueError(f'write a number of days such as 90d, not "{value}"')
    return int(found[1])


Texts = Annotated[list[str], BeforeValidator(_listed)]
Label = Annotated[str, BeforeValidator(_text)]
Labels = Annotated[list[Label], BeforeValidator(_listed)]
Day = Annotated[dt.date, BeforeValidator(as_day)]
Days = Annotated[int, BeforeValidator(_days)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]
Threshold = Annotated[float, AfterValidator(check_threshold)]
Format = Literal["parquet", "orc", "csv", "delta", "iceberg"]
Encoding = Annotated[str, AfterValidator(codec_name)]
Place = Annotated[str, Field(min_length=1)]


def flag(metavar: str, about: str, default: Any = None, **field: Any) -> Any:
    return Field(default, title=metavar, description=about, **field)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    positional: ClassVar[str | None] = None  # the setting that is given with no flag

    def faults(self) -> Iterator[str]:
        """Those between settings, each valid by itself."""
        yield from ()


class Preference(Settings):
    cost_ratio: Positive | None = flag("R", "a missed case costs R needless interventions")
    decision_threshold: Threshold | None = flag("T", "the same preference as a threshold, 1/(1+R)")

    @property
    def threshold(self) -> float | None:
        return own_threshold(self.cost_ratio, self.decision_threshold)


class Estimation(Preference):
    out: Place = flag("DIR", "the folder or URI to publish to", ...)
    harm: Annotated[dict[str, Annotated[float, Field(ge=0)]], BeforeValidator(_paired)] = flag(
        "MODEL=X", "a model's cost per patient, in true positives", {}
    )
    level: Share = flag("L", "the level of the intervals", 0.95)
    seed: int = flag("N", "for P(useful), EVPI and pooling", 0, ge=0)


class AnalysisSettings(Estimation):
    thresholds: Annotated[tuple[float, ...], BeforeValidator(parse_thresholds)] | None = flag(
        "LIST", "0.05,0.1 or start:stop:step; run's default is 0.01:0.99:0.01"
    )
    prevalence: Share | None = flag("P", "the true prevalence, for case-control data")
    pool: str | None = flag("COL", "random-effects pooling across the values of COL")
    risk_bands: bool = flag("", "estimate risk over time within 5% bands of the score", False)
    event_name: str = flag(
        "WORDS", 'what to call events in sentences, such as "deaths"', "true cases"
    )
    min_patients: int = flag("N", "the report shows no stratum with fewer patients", 11, ge=0)
    name: str | None = flag("NAME", "the name of this analysis, in the report and in --out-table")

    def options(self) -> Options:
        return Options(
            self.harm,
            self.prevalence,
            self.thresholds,
            self.threshold,
            self.level,
            self.risk_bands,
            self.pool,
            self.seed,
        )


class AnalyzeSettings(AnalysisSettings):
    positional = "counts"
    counts: Texts = flag(
        "COUNTS", "counts files to add; NAME=FILE makes each a site", ..., min_length=1
    )


class RunSettings(AnalysisSettings):
    positional = "input"
    input: Place | None = flag("INPUT", "a file, folder or URI")
    table: str | None = flag("NAME", "a catalog table or view, in place of INPUT")
    format: Format | None = flag("F", "parquet, orc, csv, delta or iceberg, if it cannot be told")
    where: str | None = flag("SQL", "a filter on the predictions' rows")
    encoding: Encoding = flag("NAME", "the encoding of CSV files", "utf-8")
    decimal: Literal[".", ","] | None = flag("MARK", "the decimal mark of CSV files, if ambiguous")
    source: str | None = flag(
        "NAME", "a name for the table, kept in the counts in place of its path"
    )

    outcome: str = flag("COL", "the label, or with --time the status", ...)
    event: Label | None = flag("VALUE", "the label of the event, unless it is 1, true or yes")
    non_event: Labels = flag("VALUE", "a label that means no event, or censored", [])
    model: Texts = flag("[NAME=]COL", "a predicted risk, or a 0/1 test", ..., min_length=1)
    by: Annotated[list[str | list[str]], BeforeValidator(_listed)] = flag(
        "COL[,COL]", "a grouping; NAME=COL renames a column in the outputs", []
    )
    reference: str | None = flag("MODEL", "compare each model with this one only")
    tolerance: float = flag("N", "leave out up to N invalid rows; under 1, a share", 0, ge=0)

    weight: str | None = flag("COL", "sampling weights")
    patient: str | list[str] | None = flag(
        "COL[,COL]", "the patient's id; hospital,mrn if each hospital numbers its own"
    )
    per_patient: Literal["first", "last", "max"] | None = flag(
        "RULE", "first, last or max: one row each"
    )
    order_by: str | None = flag("COL", "what orders a patient's rows, if not --date")

    time: str | None = flag("COL", "the time to the event or to the end of follow-up")
    horizon: Positive | None = flag("H", "the time by which the model predicts the event")
    competing: Labels = flag("VALUE", "a status that is a competing event", [])
    time_step: Positive | None = flag("S", "round times up to steps of S")

    date: str | None = flag("COL", "the column or partition that dates each row")
    first: Day | None = flag("DATE", "the first day, included", alias="from")
    last: Day | None = flag("DATE", "the last day, included", alias="to")
    as_of: Day | None = flag("DATE", "the day that this run is for")
    window: Annotated[Days, Field(gt=0)] | None = flag("90d", "how many days to analyse")
    maturity: Days | None = flag(
        "30d", "how long a label takes to settle; the window ends this long before --as-of"
    )
    period: Literal["day", "week", "month"] | None = flag(
        "P", "day, week or month: add curves for each"
    )
    time_zone: str = flag("ZONE", "the zone in which a timestamp's day is taken", "UTC")

    labels: Place | None = flag("PATH", "a file, folder or URI that holds the outcomes")
    labels_table: str | None = flag("NAME", "a catalog table that holds the outcomes")
    labels_format: Format | None = flag("F", "the format of --labels, if it cannot be told")
    labels_on: Texts = flag(
        "COL[=COL]", "a key: its name in the predictions, then in the labels", []
    )
    labels_partition: str | None = flag("COL[=COL]", "a key that both tables are partitioned by")
    unmatched: Literal["pending", "non-event"] = flag(
        "AS", "pending or non-event: a prediction with no label", "pending"
    )

    store: Place | None = flag("DIR", "keep each partition's counts, and recount only what changed")
    out_table: str | None = flag(
        "NAME", "also publish the curves to this table, or Delta table's path"
    )
    out_table_format: Literal["delta", "iceberg"] | None = flag(
        "F", "the format to create --out-table in"
    )
    spark_conf: Annotated[dict[str, str], BeforeValidator(_paired)] = flag(
        "KEY=VALUE", "a setting for the Spark session that this command starts", {}
    )
    tasks: int | None = flag("N", "how many counting tasks, if not one for each core", gt=0)
    feed: Literal["auto", "dataframe"] = flag(
        "FEED", "dataframe: have Spark read even plain Parquet", "auto"
    )

    def study(self) -> Study:
        shared = {
            name: getattr(self, name)
            for name in Study.__dataclass_fields__
            if name in RunSettings.model_fields
        }
        shared |= {"models": self.model, "decision_threshold": self.threshold}
        study = make_study(**shared)
        if self.pool and self.pool not in study.stratum_names:
            shared["by"] = [*self.by, [self.pool]]
            return make_study(**shared)
        return study

    def dates(self) -> Window:
        if self.as_of is None:
            return Window(self.first, self.last)
        matured = Window.matured(self.as_of, self.window, self.maturity or 0)
        return Window(self.first or matured.first, matured.last)

    def faults(self) -> Iterator[str]:
        joined = bool(self.labels or self.labels_table)
        non_event = self.unmatched == "non-event"
        rules = {
            "give either an INPUT or a --table.": bool(self.input) == bool(self.table),
            "--format is for an INPUT, not a --table.": self.format and self.table,
            "--from, --to and --as-of need --date, the column that dates each row.": (
                (self.first or self.last or self.as_of) and not self.date
            ),
            "--as-of takes the place of --to, and --window that of --from: give one of each.": (
                (self.as_of and self.last) or (self.window and self.first)
            ),
            "--window and --maturity count back from --as-of: give it.": (
                (self.window or self.maturity is not None) and not self.as_of
            ),
            "--as-of needs --maturity (0d is allowed): events are recorded before non-events are "
            "confirmed, so the newest rows overstate the risk.": self.as_of
            and self.maturity is None,
            "--unmatched non-event needs --as-of and --maturity: until a label has had time to "
            "arrive, its absence says nothing.": non_event and not self.as_of,
            "--unmatched non-event cannot go with --time: such a row has no follow-up time.": (
                non_event and self.time
            ),
            "give either --labels or --labels-table.": self.labels and self.labels_table,
            "joining the labels needs --labels-on, the key of each prediction.": joined
            and not self.labels_on,
            "--labels-on, --labels-partition, --labels-format and --unmatched need --labels or "
            "--labels-table.": not joined
            and (self.labels_on or self.labels_partition or self.labels_format or non_event),
            "--out-table needs --name, and --as-of or --to: they mark the rows to replace.": (
                self.out_table and not (self.name and (self.as_of or self.last))
            ),
        }
        yield from (message for message, broken in rules.items() if broken)
        for check in (self.dates, lambda: self.options().check(self.study())):
            try:
                check()
            except UsageError as error:
                yield from str(error).splitlines()


class PoolSettings(Estimation):
    positional = "input"
    input: Place = flag("TABLE", "a CSV file with tp, fp, fn and tn for each site", ...)
    site: str | None = flag("COL", "the column of site names, if it is not called site")
    encoding: Encoding = flag("NAME", "the file's encoding", "utf-8")
    decimal: Literal[".", ","] | None = flag("MARK", "the file's decimal mark, if ambiguous")


class CheckSettings(Preference):
    positional = "result"
    result: Place = flag("DIR", "a published result", ...)
    baseline: Place | None = flag("DIR", "an earlier result, to find where gain has fallen")
    model: Texts = flag("NAME", "check this model only", [])
    max_excluded: Share = flag("SHARE", "the most rows that a stratum may have left out", 0.1)
    false_alarm: Share = flag("P", "the chance of any alarm when nothing is amiss", 0.05)
    as_json: bool = flag("", "print JSON", False, alias="json")


class PruneSettings(Settings):
    positional = "store"
    store: Place = flag("STORE", "the folder given as --store", ...)
    before: Day | None = flag("DATE", "remove the counts of partitions that end before this day")
    unused_for: Days | None = flag(
        "30d", "remove the counts of settings that no run has used for so long"
    )

    def faults(self) -> Iterator[str]:
        if self.before is None and self.unused_for is None:
            yield "say what to remove: --before or --unused-for."


class DemoSettings(Settings):
    out: Place = flag("DIR", "where the table and the results go", "out/demo")
