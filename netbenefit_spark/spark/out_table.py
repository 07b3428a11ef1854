"""Publishing curves to a Delta or Iceberg table."""

import re
import time
from datetime import date

import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.spark.faults import explained
from netbenefit_spark.spark.session import setting
from netbenefit_spark.spark.sources.opening import provider
from netbenefit_spark.spark.sql import column, quote, table_name

_KEYS = ("analysis", "as_of")
_FORMATS = ("delta", "iceberg")
_TRIES = 4


class OutTable:
    def __init__(self, spark: SparkSession, name: str, form: str | None, strata: list[str]) -> None:
        """Checks, before any counting, that the table can take this study's curves."""
        self._spark, self._name = spark, table_name(name)
        for stratum in strata:
            if stratum.casefold() in _KEYS or re.search(r"[ ,;{}()\n\t=]", stratum):
                raise UsageError(
                    f'--out-table cannot have a column "{stratum}": rename it, as --by NAME=COLUMN.'
                )
        with explained(f"use --out-table {name}", UsageError):
            if not spark.catalog.tableExists(self._name):
                self._form = form or self._installed_format()
                return
            self._form = provider(spark, self._name)
            missing = {*_KEYS, "net_benefit"} - set(spark.table(self._name).columns)
        if self._form not in _FORMATS or missing:
            raise UsageError(
                f"--out-table {name} exists, and is not a Delta or Iceberg table of curves. "
                "Name a new table, and it will be created."
            )

    def replace(self, curves: pd.DataFrame, analysis: str, as_of: date) -> None:
        """One commit replaces the rows of this analysis and date, and no others."""
        rows = self._frame(curves).select(
            F.lit(analysis).alias("analysis"), F.lit(as_of).alias("as_of"), "*"
        )
        ours = (F.col("analysis") == analysis) & (F.col("as_of") == F.lit(as_of))
        for tries_left in reversed(range(_TRIES)):
            try:
                with explained(f"write to {self._name}"):
                    self._fitted(rows).writeTo(self._name).overwrite(ours)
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
                if form in setting(self._spark, f"spark.sql.{key}").lower()
            ]
            if len(found) == 1:
                return found[0]
        raise UsageError(
            f"{self._name} does not exist yet: say which kind to create, with --out-table-format."
        )

    def _frame(self, curves: pd.DataFrame) -> DataFrame:
        # Counts are doubles here, since a weighted analysis may share the table.
        texts = [name for name, kind in curves.dtypes.items() if kind.kind == "O"]
        names = [f"c{i}" for i in range(curves.shape[1])]
        schema = T.StructType(
            [
                T.StructField(c, T.StringType() if name in texts else T.DoubleType())
                for c, name in zip(names, curves, strict=True)
            ]
        )
        plain = curves.astype({name: float for name in curves if name not in texts}).set_axis(
            names, axis=1
        )
        frame = self._spark.createDataFrame(plain, schema)
        return frame.select(
            *(
                (F.col(c) if name in texts else F.nanvl(c, F.lit(None).cast("double"))).alias(name)
                for c, name in zip(names, curves, strict=True)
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
        self._spark.sql(f"REFRESH TABLE {self._name}")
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
