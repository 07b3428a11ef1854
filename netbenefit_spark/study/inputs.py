"""Settings that say which rows are read, and how they are counted."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, Protocol, runtime_checkable

from netbenefit_spark.study.dates import DateOrder, Window, as_day
from netbenefit_spark.study.settings import SettingsGroup, setting
from netbenefit_spark.study.values import parsers
from netbenefit_spark.study.values.parsers import Named, PathArg, Texts


# Recognised by their methods, so that no library is imported just to check a type.
@runtime_checkable
class SparkDataFrame(Protocol):
    def mapInPandas(self) -> Any: ...


@runtime_checkable
class DataFrame(Protocol):
    def itertuples(self) -> Any: ...


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...


Format = Literal[
    "parquet", "orc", "csv", "json", "arrow", "excel", "stata", "sas", "delta", "iceberg"
]
Data = PathArg | SparkDataFrame | DataFrame | ArrowStream
DAY: dict[str, Any] = {"accepts": date | str | int, "parse": as_day}
DAYS: dict[str, Any] = {"accepts": str | int, "parse": parsers.days}


def _tables(value: Any) -> tuple[Any, ...]:
    is_one = isinstance(value, str | os.PathLike | SparkDataFrame | DataFrame | ArrowStream)
    return tuple(map(parsers.path, [value] if is_one else value))


@dataclass(frozen=True, kw_only=True)
class TextFormat(SettingsGroup):
    encoding: str = setting("NAME", "the encoding of CSV files", "utf-8", parse=parsers.encoding)
    decimal: Literal[".", ","] | None = setting(
        "MARK", "the decimal mark of CSV files, if ambiguous"
    )


@dataclass(frozen=True, kw_only=True)
class Inputs(TextFormat):
    """The tables to read, their filter and their join. Every field is in the store's key."""

    data: Any = setting(
        "INPUT",
        "a file, folder or URI, perhaps with wildcards",
        key="input",
        accepts=Data,
        parse=parsers.path,
    )
    table: str | None = setting("NAME", "a catalog table or view, in place of INPUT")
    format: Format | None = setting(
        "F", "parquet, orc, csv, json, arrow, excel, stata, sas, delta or iceberg, if unclear"
    )
    date_order: DateOrder | None = setting(
        "ORDER", "dmy or mdy: for dates such as 01/03/2024, where the file does not show the order"
    )
    where: str | None = setting("SQL", "a filter on the predictions' rows, in Spark SQL")
    column: Mapping[str, str] | None = setting(
        "NAME=SQL",
        "a column derived in Spark SQL, usable wherever a column is",
        parse=parsers.definitions,
        repeatable=True,
    )

    labels: Any = setting(
        "PATH",
        "the table that holds the outcomes, given as INPUT is",
        accepts=Data,
        parse=parsers.path,
    )
    labels_table: str | None = setting("NAME", "a catalog table that holds the outcomes")
    labels_format: Format | None = setting("F", "the format of --labels, if it cannot be told")
    labels_on: tuple[Named, ...] = setting(
        "COL[=COL]",
        "a key: its name in the predictions, then in the labels",
        (),
        accepts=Texts,
        parse=parsers.keys,
        repeatable=True,
    )
    labels_partition: Named | None = setting(
        "COL[=COL]", "a key that both tables are partitioned by", accepts=str, parse=parsers.named
    )
    labels_recorded: str | None = setting(
        "COL", "when each label was entered: a key's last entry up to --as-of stands"
    )
    unmatched: Literal["pending", "non-event"] = setting(
        "AS", "pending or non-event: a prediction with no label", "pending"
    )

    lookup: tuple[Any, ...] = setting(
        "PATH",
        "a table that supplies more columns, such as a stay's hospital, given as INPUT is",
        (),
        accepts=Data | Iterable[Data],
        parse=_tables,
        repeatable=True,
    )
    lookup_table: tuple[str, ...] = setting(
        "NAME",
        "a catalog table that supplies more columns",
        (),
        accepts=Texts,
        parse=parsers.listed,
        repeatable=True,
    )
    lookup_on: tuple[Named, ...] = setting(
        "COL[=COL]",
        "a key: its name in the predictions, then in a lookup; by default that of --labels-on",
        (),
        accepts=Texts,
        parse=parsers.keys,
        repeatable=True,
    )
    lookup_time: str | None = setting(
        "COL", "in a lookup with this column, take the key's last row up to the prediction's time"
    )

    @property
    def lookup_keys(self) -> list[Named]:
        """The keys that a lookup may have. That of the labels may have either table's name."""
        if self.lookup_on or not (self.lookup or self.lookup_table):
            return list(self.lookup_on)
        return [Named(key.name, name) for key in self.labels_on for name in dict.fromkeys(key)]

    @property
    def joined(self) -> bool:
        return self.labels is not None or bool(self.labels_table)

    def faults(self) -> Iterator[str]:
        if (self.data is not None) == bool(self.table):
            yield "give either INPUT or --table."
        if self.format and self.table:
            yield "--format is for INPUT, not for --table."
        if self.labels is not None and self.labels_table:
            yield "give either --labels or --labels-table."
        if self.joined and not self.labels_on:
            yield "joining the labels needs --labels-on, the key of each prediction."
        of_labels = self.labels_on, self.labels_partition, self.labels_format, self.labels_recorded
        if not self.joined and (any(of_labels) or self.unmatched == "non-event"):
            yield (
                "--labels-on, --labels-partition, --labels-format, --labels-recorded and "
                "--unmatched need --labels or --labels-table."
            )
        has_lookups = self.lookup or self.lookup_table
        if has_lookups and not self.lookup_keys:
            yield "a lookup needs --lookup-on, the key that it shares with the predictions."
        if not has_lookups and (self.lookup_on or self.lookup_time):
            yield "--lookup-on and --lookup-time need --lookup or --lookup-table."


@dataclass(frozen=True, kw_only=True)
class Dates(SettingsGroup):
    """The days to analyse. They are not in the store's key, since it keeps counts by day."""

    date_from: date | None = setting("DATE", "the first day, included", key="from", **DAY)
    date_to: date | None = setting("DATE", "the last day, included", key="to", **DAY)
    as_of: date | None = setting("DATE", "the day that this run is for", **DAY)
    window: int | None = setting("90d", "how many days to analyse, as in 90d", **DAYS)
    maturity: int | None = setting(
        "30d", "how long a label takes to settle; the window ends this long before --as-of", **DAYS
    )

    @property
    def days(self) -> Window:
        if self.as_of is None:
            return Window(self.date_from, self.date_to)
        matured = Window.matured(self.as_of, self.window, self.maturity or 0)
        return Window(self.date_from or matured.first, matured.last)

    def faults(self) -> Iterator[str]:
        if (self.as_of and self.date_to) or (self.window and self.date_from):
            yield "--as-of takes the place of --to, and --window that of --from: give one of each."
        if (self.window or self.maturity is not None) and not self.as_of:
            yield "--window and --maturity count back from --as-of: give it."
        if self.as_of and self.maturity is None:
            yield (
                "--as-of needs --maturity (0d is allowed): events are recorded before non-events "
                "are confirmed, so the newest rows overstate the risk."
            )
        if self.window == 0:
            yield "--window is at least 1d."
        else:
            self.days  # noqa: B018 (it raises if the dates run backwards)


@dataclass(frozen=True, kw_only=True)
class Execution(SettingsGroup):
    """How the counting is run and checked. None of these is in the store's key."""

    tolerance: float = setting(
        "N",
        "leave out up to this many invalid rows; under 1, a share",
        0,
        parse=lambda rows: rows if rows == math.inf else parsers.from_zero(rows),
    )
    data_checks: bool = setting(
        "", "look for outages, and leave out the rows that they distort", True
    )
    source: str | None = setting(
        "NAME", "a name for the table, kept in the counts in place of its path"
    )
    store: str | None = setting(
        "DIR",
        "keep each partition's counts here, and recount only what changed",
        accepts=PathArg,
        parse=parsers.path,
    )
    engine: Literal["auto", "spark", "local"] = setting(
        "E", "spark, local (this process, with no Java), or auto: local for a small job", "auto"
    )
    spark_conf: Mapping[str, str] | None = setting(
        "KEY=VALUE",
        "a setting for a Spark session that the job starts",
        repeatable=True,
        secret=True,
    )
    tasks: int | None = setting(
        "N", "how many Spark tasks count, if not one for each core", parse=parsers.positive
    )
    feed: Literal["auto", "dataframe"] = setting(
        "FEED", "dataframe: have Spark read even plain files", "auto"
    )

    def faults(self) -> Iterator[str]:
        if self.engine == "local" and self.feed != "auto":
            yield "--feed dataframe is Spark's, so it cannot go with --engine local."
