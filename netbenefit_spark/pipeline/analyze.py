"""`netbenefit analyze` and `netbenefit pool`: results from counts, with no Spark."""

import warnings
from collections.abc import Sequence

import pyarrow as pa
from pyarrow import fs

from netbenefit_spark.analysis.pooling import pool_table
from netbenefit_spark.counting.counts import DIFFERENT_SETTINGS, Counts
from netbenefit_spark.counting.csv_file import CsvFile
from netbenefit_spark.errors import Caution, InputError, UsageError, without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline import outputs
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.drafts import drafting
from netbenefit_spark.pipeline.publishing import check_writable, publish
from netbenefit_spark.pipeline.settings import AnalyzeSettings, PoolSettings
from netbenefit_spark.pipeline.table_files import write_parquet
from netbenefit_spark.pipeline.terminal import printable
from netbenefit_spark.study.reading import Reading

_CELLS = ["tp", "fp", "fn", "tn"]


def analyze(settings: AnalyzeSettings, steps: Steps) -> str:
    with steps.step("loading", "Adding the counts"):
        counts = add_files(settings.counts)
    check_writable(Location.of(settings.out), outputs.file_names(counts.study, settings))
    return outputs.analyse_and_publish(counts, settings, steps, {})


def add_files(arguments: Sequence[str]) -> Counts:
    files = [_site_and_path(argument) for argument in arguments]
    if len({site is None for site, _ in files}) > 1:
        raise UsageError("name every file as a site, as north=a.parquet south=b.parquet, or none.")
    parts: list[Counts] = []
    first, seen = None, dict[str | None, tuple[str, Counts]]()
    for site, path in files:
        counts = Counts.load(f"{path}/{outputs.COUNTS}" if _is_folder(path) else path)
        first = first or (path, counts.study)
        if differences := list(first[1].differences(counts.study)):
            heading = f"{first[0]} and {path}: {DIFFERENT_SETTINGS}"
            raise InputError("\n  ".join([heading, *differences]))
        twin_path, twin = seen.setdefault(counts.fingerprint(), (path, counts))
        if counts.rows_used and twin is not counts and twin == counts:
            raise InputError(
                f"{twin_path} and {path} are the same counts, so every row would count twice."
            )
        parts.append(counts if site is None else counts.as_site(site))
    return Counts.sum(parts)


def _site_and_path(argument: str) -> tuple[str | None, str]:
    """day=2024-01-01/counts.parquet is a path, if there is such a file."""
    site, equals, path = argument.partition("=")
    if not equals or "/" in site or Location.of(argument).exists():
        return None, argument
    if not (site and path):
        raise UsageError(f'cannot read "{argument}": write FILE or NAME=FILE.')
    return site, path


def _is_folder(path: str) -> bool:
    return bool(Location.of(path).info().type == fs.FileType.Directory)


def pool(settings: PoolSettings, steps: Steps) -> str:
    out = Location.of(settings.out)
    check_writable(out, outputs.POOLED_FILES)
    file = CsvFile(
        Location.of(settings.input),
        Reading(
            _CELLS,
            [*_CELLS, "threshold"],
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
        for name, result in zip(outputs.POOLED_FILES, (pooling.pooled, pooling.sites), strict=True):
            write_parquet(result, drafts.new(name))
        publish(
            out,
            drafts,
            {
                "cautions": cautions,
                "settings": outputs.recorded(settings.given),
                "versions": outputs.versions(),
                "timings": steps.seconds,
            },
        )
    shown = pooling.pooled.loc[:, :"p_useful_new_site"].to_string(
        index=False, float_format="{:.3f}".format, max_rows=30
    )
    notes = [f"Note: {printable(caution)}" for caution in cautions]
    return "\n".join([shown, *notes, f"Results are in {without_secrets(settings.out)}."])
