"""`netbenefit pool`: pooling a published table of TP, FP, FN and TN."""

import warnings

import pandas as pd
import pyarrow as pa

from netbenefit_spark.analysis.curves.one_site import is_one_site, table_curves
from netbenefit_spark.analysis.grid import as_arrow
from netbenefit_spark.analysis.pooling.pool import POOLING_TABLES, pool_rows
from netbenefit_spark.analysis.pooling.tables import CELLS, number_named, read_table
from netbenefit_spark.errors import Caution, InputError, without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.publishing.drafts import Drafts, drafting
from netbenefit_spark.pipeline.publishing.folder import check_writable, publish
from netbenefit_spark.pipeline.publishing.record import recorded, versions
from netbenefit_spark.pipeline.publishing.table_files import write_pieces
from netbenefit_spark.pipeline.settings import PoolSettings
from netbenefit_spark.report.terminal.summary import printable
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.reading import Reading
from netbenefit_spark.tables.csv.file import CsvFile


def pool(settings: PoolSettings, steps: Steps) -> str:
    out = Location.of(settings.out)
    check_writable(out, [f"{name}.parquet" for name in POOLING_TABLES])
    file = CsvFile(
        Location.of(settings.input),
        Reading(
            CELLS,
            encoding=settings.text.encoding,
            decimal=settings.text.decimal,
        ),
    )
    names = [name for name in dict.fromkeys(file.names) if name]
    if not (
        tables := list(file.tables(names, {name: name for name in names if number_named(name)}))
    ):
        raise InputError(f"{settings.input} has no rows.")
    with (
        steps.step("pooling", "Pooling sites") as advance,
        warnings.catch_warnings(record=True, action="always", category=Caution) as warned,
    ):
        options = Options(
            harm=settings.options.harm, level=settings.options.level, seed=settings.options.seed
        )
        table = pa.concat_tables(tables).to_pandas()
        rows = read_table(table, settings.options.threshold, settings.site, options.harm or {})
        pooling = pool_rows(rows, options, advance)
    cautions = [str(warning.message) for warning in warned or () if warning.category is Caution]
    with drafting() as drafts:
        for name in POOLING_TABLES:
            write_pieces(iter([as_arrow(getattr(pooling, name))]), drafts.new(f"{name}.parquet"))
        if is_one_site(rows):
            _draft_curves(table_curves(rows, options), drafts)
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
    shown = pooling.pooled.loc[:, :"p_useful_new_site"]
    if is_one_site(rows):
        shown = pooling.sites.loc[:, "model":"gain"]
    shown = shown.to_string(index=False, float_format="{:.3f}".format, max_rows=30)
    notes = [f"Note: {printable(caution)}" for caution in cautions]
    return "\n".join([shown, *notes, f"Results are in {without_secrets(settings.out)}."])


def _draft_curves(curves: pd.DataFrame, drafts: Drafts) -> None:
    from netbenefit_spark.report import figures

    write_pieces(iter([as_arrow(curves)]), drafts.new("curves.parquet"), drafts.new("curves.csv"))
    drafts.new("curves.png").write(figures.png(figures.plot(curves)))
