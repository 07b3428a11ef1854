"""Publishing the curves, the summary or the decisions to a Delta or Iceberg table."""

import re
import time
from contextlib import suppress
from datetime import date

import pandas as pd
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.engines.spark.catalogs import is_in_a_throwaway_catalog
from netbenefit_spark.engines.spark.conf import conf_value
from netbenefit_spark.engines.spark.faults import explained
from netbenefit_spark.engines.spark.log_stores import check_log_store
from netbenefit_spark.engines.spark.paths import uri_for
from netbenefit_spark.engines.spark.session import ends_with_this_call
from netbenefit_spark.engines.spark.sources.opening import details_of, provider_in
from netbenefit_spark.engines.spark.sql import column, refresh, resolve, table_name
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE, quoted
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.files.folders import table_kind
from netbenefit_spark.tables.sql.syntax import quote

_KEYS = ("analysis", "as_of")
_LINEAGE = ("window_from", "window_to", "run_id")
_FORMATS = ("delta", "iceberg")
_TRIES = 4
_ONLY_IN = {"curves": "net_benefit", "summary": "auroc", "decisions": "action"}


def path_of_table(name: str) -> str | None:
    """The path, if the table is given as a path or as delta.`PATH`."""
    in_sql = re.fullmatch(r"(?i)delta\.`(.*/.*)`", name)
    path = in_sql[1].replace("``", "`") if in_sql else name
    if "/" not in path or (not in_sql and "`" in path):
        return None
    return path


class OutTable:
    def __init__(
        self,
        spark: SparkSession,
        name: str,
        form: str | None,
        study: Study,
        analysis: str,
        as_of: date,
        content: str = "curves",
    ) -> None:
        """Checks, before any counting, that the table can take this study's `content`."""
        self._spark, self._given, self._models = spark, name, study.model_names
        self._analysis, self._as_of, self.content = analysis, as_of, content
        self._ours = (F.col("analysis") == analysis) & (F.col("as_of") == F.lit(as_of))
        for stratum in study.stratum_names:
            if stratum.casefold() in _KEYS + _LINEAGE or re.search(r"[ ,;{}()\n\t=]", stratum):
                raise UsageError(
                    f'--out-table cannot have a column "{stratum}": rename it, as --by NAME=COLUMN.'
                )
        path = path_of_table(name)
        folder = Location.of(path) if path and not path.startswith("dbfs:") else None
        self._uri = uri_for(spark, folder) if folder else path
        self._name = f"delta.{quote(self._uri)}" if self._uri else table_name(name)
        with explained(f"use --out-table {name}", UsageError):
            exists = self._check_path(folder, form) if path else self._check_name(form)
            if not exists:
                check_log_store(spark, self._uri or "", is_shared=lambda: False)
                return
            if self._form not in _FORMATS or {*_KEYS, "model", _ONLY_IN[content]} - set(
                spark.table(self._name).columns
            ):
                raise self._of_something_else()
            self._check_rows()

    def _check_path(self, folder: Location | None, form: str | None) -> bool:
        """Settle the format, and refuse an unusable path. True if the table exists."""
        if form == "iceberg":
            raise UsageError("--out-table takes a path only for Delta. Name an Iceberg table.")
        self._form = "delta"
        if folder is None:  # only Spark can open it
            return self._spark.catalog.tableExists(self._name)
        if folder.info().is_file or (folder.listing() and table_kind(folder) != "Delta"):
            raise self._of_something_else()
        folder.check_writable()
        with suppress(AnalysisException):  # there is no table yet. A missing connector is raised.
            resolve(self._spark.read.format("delta").load(self._uri))
            return True
        return False

    def _check_name(self, form: str | None) -> bool:
        """Settle the format, and refuse a catalog that will not last. True if the table exists."""
        exists = self._spark.catalog.tableExists(self._name)
        self._form = (
            provider_in(details_of(self._spark, self._name))
            if exists
            else form or self._installed_format()
        )
        if ends_with_this_call() and is_in_a_throwaway_catalog(self._spark, self._name, self._form):
            raise UsageError(
                f"--out-table {self._given} would be lost: this Spark session's catalog or "
                "warehouse is thrown away when the run ends.\nGive a Delta table by its path, as "
                "--out-table /data/curves, or name a table of a lasting catalog (docs/nightly.md)."
            )
        return exists

    def _of_something_else(self) -> UsageError:
        return UsageError(
            f"--out-table {self._given} exists, and is not a Delta or Iceberg table of "
            f"{self.content}. Name a new table, and it will be created."
        )

    def _check_rows(self) -> None:
        self._check_models()
        if self._form == "delta":
            others = self._spark.table(self._name).where(F.col("analysis") != self._analysis)
            uri = self._uri or details_of(self._spark, self._name).get("Location", "")
            check_log_store(self._spark, uri, is_shared=lambda: not others.isEmpty())

    def _check_models(self) -> None:
        """Rows with none of our models are another analysis, and not an earlier try of this one."""
        rows = self._spark.table(self._name).where(self._ours).select("model").distinct().collect()
        models = {row[0] for row in rows} - {TREAT_ALL, TREAT_NONE, None}
        if models and models.isdisjoint(self._models):
            raise UsageError(
                f'{self._given} has rows of "{self._analysis}" for {self._as_of} with other models '
                f"({quoted(sorted(models))}), which this run would delete.\nGive this analysis a "
                "--name of its own, or delete those rows first."
            )

    def replace(self, table: pd.DataFrame, days: Window, run_id: str) -> None:
        """One commit replaces the rows of this analysis and date, and no others."""
        lineage = F.lit(days.first).cast("date"), F.lit(days.last).cast("date"), F.lit(run_id)
        rows = self._frame(table).select(
            F.lit(self._analysis).alias("analysis"),
            F.lit(self._as_of).alias("as_of"),
            "*",
            *(value.alias(name) for value, name in zip(lineage, _LINEAGE, strict=True)),
        )
        for tries_left in reversed(range(_TRIES)):
            try:
                with explained(f"write to {self._name}"):
                    fitted = self._fitted(rows)
                    self._check_rows()  # another run may have written while this one counted
                    fitted.writeTo(self._name).overwrite(self._ours)
                return
            except InputError as error:
                # Another analysis may be creating the table, or adding its columns, just now.
                if not (
                    tries_left
                    and re.search(
                        r"(?i)concurrent|conflict|already.exists|commit", str(error.__cause__)
                    )
                ):
                    raise
                time.sleep(1)

    def _installed_format(self) -> str:
        catalog = self._name.split(".")[0].strip("`")
        for key in (f"catalog.{catalog}", "catalog.spark_catalog", "extensions"):
            found = [
                form
                for form in _FORMATS
                if form in conf_value(self._spark, f"spark.sql.{key}").lower()
            ]
            if len(found) == 1:
                return found[0]
        raise UsageError(
            f"{self._name} does not exist yet: say which kind to create, with --out-table-format."
        )

    def _frame(self, table: pd.DataFrame) -> DataFrame:
        # Counts are doubles here, since a weighted analysis may share the table.
        texts = [name for name, kind in table.dtypes.items() if kind.kind == "O"]
        names = [f"c{i}" for i in range(table.shape[1])]
        schema = T.StructType(
            [
                T.StructField(c, T.StringType() if name in texts else T.DoubleType())
                for c, name in zip(names, table, strict=True)
            ]
        )
        plain = table.astype({name: float for name in table if name not in texts}).set_axis(
            names, axis=1
        )
        frame = self._spark.createDataFrame(plain, schema)
        return frame.select(
            *(
                (F.col(c) if name in texts else F.nanvl(c, F.lit(None).cast("double"))).alias(name)
                for c, name in zip(names, table, strict=True)
            )
        )

    def _fitted(self, rows: DataFrame) -> DataFrame:
        """Give the table the columns that it lacks, and the rows those of other analyses."""

        def declared(fields: list[T.StructField]) -> str:
            return ", ".join(
                f"{quote(field.name)} {field.dataType.simpleString()}" for field in fields
            )

        self._spark.sql(
            f"CREATE TABLE IF NOT EXISTS {self._name} ({declared(rows.schema.fields)}) "
            f"USING {self._form} PARTITIONED BY ({', '.join(_KEYS)})"
        )
        refresh(self._spark, self._name)
        present = {name.casefold() for name in self._spark.table(self._name).columns}
        if new := [field for field in rows.schema if field.name.casefold() not in present]:
            self._spark.sql(f"ALTER TABLE {self._name} ADD COLUMNS ({declared(new)})")
        ours = {name.casefold(): name for name in rows.columns}
        return rows.select(
            *(
                (column(ours[key]) if (key := f.name.casefold()) in ours else F.lit(None))
                .cast(f.dataType)
                .alias(f.name)
                for f in self._spark.table(self._name).schema
            )
        )
