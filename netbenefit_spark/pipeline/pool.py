"""`netbenefit pool`: pooling a published table of TP, FP, FN and TN."""

import warnings

import pyarrow as pa

from netbenefit_spark.analysis.grid import as_arrow
from netbenefit_spark.analysis.pooling.pool import pool_table
from netbenefit_spark.analysis.pooling.tables import CELLS
from netbenefit_spark.analysis.result import POOLED_TABLES
from netbenefit_spark.errors import Caution, InputError, without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.drafts import drafting
from netbenefit_spark.pipeline.publishing import check_writable, publish
from netbenefit_spark.pipeline.record import recorded, versions
from netbenefit_spark.pipeline.settings import PoolSettings
from netbenefit_spark.pipeline.table_files import write_pieces
from netbenefit_spark.pipeline.terminal import printable
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.tables.csv_file import CsvFile


def pool(settings: PoolSettings, steps: Steps) -> str:
    out = Location.of(settings.out)
    check_writable(out, [f"{name}.parquet" for name in POOLED_TABLES])
    file = CsvFile(
        Location.of(settings.input),
        Reading(
            CELLS,
            [*CELLS, "threshold"],
            encoding=settings.text.encoding,
            decimal=settings.text.decimal,
        ),
    )
    names = [name for name in dict.fromkeys(file.names) if name]
    if not (tables := list(file.tables(names))):
        raise InputError(f"{settings.input} has no rows.")
    with (
        steps.step("pooling", "Pooling sites") as advance,
        warnings.catch_warnings(record=True, action="always", category=Caution) as warned,
    ):
        pooling = pool_table(
            pa.concat_tables(tables).to_pandas(),
            threshold=settings.options.threshold,
            site=settings.site,
            harm=settings.options.harm,
            level=settings.options.level,
            seed=settings.options.seed,
            progress=advance,
        )
    cautions = [str(warning.message) for warning in warned or () if warning.category is Caution]
    with drafting() as drafts:
        for name in POOLED_TABLES:
            write_pieces(iter([as_arrow(getattr(pooling, name))]), drafts.new(f"{name}.parquet"))
        publish(
            out,
            drafts,
            {
                "cautions": cautions,
                "settings": recorded(settings.given),
                "versions": versions(),
                "timings": steps.seconds,
            },
        )
    shown = pooling.pooled.loc[:, :"p_useful_new_site"].to_string(
        index=False, float_format="{:.3f}".format, max_rows=30
    )
    notes = [f"Note: {printable(caution)}" for caution in cautions]
    return "\n".join([shown, *notes, f"Results are in {without_secrets(settings.out)}."])
