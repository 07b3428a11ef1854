"""From Counts to a published folder: the part that `run` and `analyze` share."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions import data_cautions, method_cautions
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.analysis.remembered import remember
from netbenefit_spark.analysis.tables import uncertainty_basis
from netbenefit_spark.counting.counts import Counts, to_bytes
from netbenefit_spark.errors import without_secrets
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.console import Steps
from netbenefit_spark.pipeline.drafts import Drafts, drafting
from netbenefit_spark.pipeline.manifest import Manifest
from netbenefit_spark.pipeline.publishing import publish
from netbenefit_spark.pipeline.settings import AnalysisSettings
from netbenefit_spark.pipeline.table_files import write_csv, write_parquet
from netbenefit_spark.pipeline.terminal import closing_summary
from netbenefit_spark.report import figures
from netbenefit_spark.report.html import render_report
from netbenefit_spark.study.inputs import ArrowStream, DataFrame, SparkDataFrame
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.study import Study
from netbenefit_spark.version import VERSION

COUNTS = "counts.parquet"
POOLED_FILES = ["pooled.parquet", "sites.parquet"]


def file_names(study: Study, settings: AnalysisSettings) -> list[str]:
    always = [
        COUNTS,
        "curves.parquet",
        "curves.csv",
        "curves.png",
        "summary.parquet",
        "calibration.parquet",
        "report.html",
    ]
    return (
        always
        + ["comparisons.parquet"] * bool(study.pairs)
        + POOLED_FILES * bool(settings.options.pool)
    )


def analyse_and_publish(
    counts: Counts,
    settings: AnalysisSettings,
    steps: Steps,
    counting: dict[str, Any],
    also_publish: Callable[[pd.DataFrame], None] | None = None,
) -> str:
    """`counting` tells the manifest how the counts were got. Gives the closing summary."""
    with steps.step("analysis", "Analysing"):
        analysis = Analysis(counts, settings.options)
        tables = {
            "curves": analysis.curves,
            "summary": analysis.summary,
            "calibration": analysis.calibration,
        }
        if counts.study.pairs:
            tables["comparisons"] = analysis.comparisons
    pooling: Pooling | None = None
    if settings.options.pool:
        with steps.step("pooling", "Pooling sites") as advance:
            pooling = analysis.pool(settings.options.pool, advance)
        tables |= {"pooled": pooling.pooled, "sites": pooling.sites}
    manifest = _manifest(analysis, settings, counting)
    with drafting() as drafts:
        with steps.step("report", "Drawing the report"):
            _draw(drafts, analysis, pooling, settings, manifest)
        with steps.step("writing", "Writing the tables"):
            drafts.new(COUNTS).write(to_bytes(remember(analysis.options, counts)))
            write_csv(analysis.curves, drafts.new("curves.csv"))
            for name, table in tables.items():
                write_parquet(table, drafts.new(f"{name}.parquet"))
        if also_publish:
            also_publish(analysis.curves)
        publish(Location.of(settings.out), drafts, manifest | {"timings": steps.seconds})
    return closing_summary(analysis, pooling, settings, manifest)


def recorded(value: Any) -> Any:
    """Return settings as JSON can hold them, with no password and no rows."""
    if isinstance(value, SparkDataFrame | DataFrame | ArrowStream):
        return "a DataFrame"
    if isinstance(value, Mapping):
        return {key: recorded(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(recorded, value))
    return value if isinstance(value, int | float) else without_secrets(str(value))


def versions() -> dict[str, str]:
    libraries = {module.__name__: module.__version__ for module in (np, pd, pa)}
    return {"netbenefit_spark": VERSION, "python": platform.python_version(), **libraries}


def _manifest(analysis: Analysis, settings: AnalysisSettings, counting: dict[str, Any]) -> Manifest:
    counts = analysis.counts
    return {
        "rows_read": counts.rows_read,
        "rows_used": counts.rows_used,
        "rows_excluded": counts.rows_excluded,
        "pending_by_date": {
            str(day): {
                "rows": rows,
                "pending": pending,
                "share": pending / rows,
                "unmatched": counts.row_counts.unmatched[day],
            }
            for day, (rows, pending) in counts.row_counts.pending_by_day().items()
        },
        "uncertainty": uncertainty_basis(counts.study),
        "cautions": data_cautions(counts) + method_cautions(counts, analysis.options),
        "sources": [
            {"source": o.source, "site": o.site, "from": o.window.first, "to": o.window.last}
            for o in counts.origins
        ],
        "feed": None,
        "partitions_counted": 0,
        "partitions_reused": 0,
        **counting,
        "settings": recorded(settings.given),
        "analysis": asdict(analysis.options) | {"decision_threshold": analysis.options.threshold},
        "versions": versions() | counting.get("versions", {}),
    }


def _draw(
    drafts: Drafts,
    analysis: Analysis,
    pooling: Pooling | None,
    settings: AnalysisSettings,
    manifest: Manifest,
) -> None:
    overall = analysis.curves[analysis.curves["by"] == label_of(())]
    drafts.new("curves.png").write(
        figures.png(figures.plot(overall, threshold=settings.options.threshold))
    )
    page = render_report(
        analysis,
        pooling,
        _how_it_was_made(analysis, manifest),
        min_patients=settings.presentation.min_patients,
        event_name=settings.presentation.event_name,
        title=settings.presentation.name,
    )
    drafts.new("report.html").write(page.encode())


def _how_it_was_made(analysis: Analysis, manifest: Manifest) -> dict[str, str]:
    study, options, origins = analysis.study, analysis.options, analysis.counts.origins
    made = {
        "Source": "; ".join(dict.fromkeys(origin.source or "a DataFrame" for origin in origins)),
        "Dates": "; ".join(dict.fromkeys(str(origin.window) for origin in origins)),
        "As of": manifest["settings"].get("as_of"),
        # A filter's text may name a patient, and reports get e-mailed.
        "Filter": any(origin.where for origin in origins) and "yes; manifest.json has it",
        "Outcome": f"{study.outcome} = {study.event or 1}",
        "Horizon": study.time and f"{study.horizon:g}, in the unit of {study.time}",
        "Competing events": ", ".join(study.competing),
        "Models": ", ".join(
            name if name == column else f"{name} ({column})" for name, column in study.models
        ),
        "Groupings": "; ".join(map(label_of, study.groupings)),
        "Harm per patient": ", ".join(
            f"{name}: {harm:g}" for name, harm in (options.harm or {}).items()
        ),
        "Weights": study.weight,
        "Intervals": f"{options.level * 100:g}%, {manifest['uncertainty']}",
        "Versions": ", ".join(
            f"{name} {version}" for name, version in manifest["versions"].items()
        ),
    }
    return {label: str(text) for label, text in made.items() if text}
