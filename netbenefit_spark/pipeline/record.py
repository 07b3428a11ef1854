"""What a manifest records of a result, and of the run that made it."""

import math
import platform
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from netbenefit_spark.analysis.grid import uncertainty_basis
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.analysis.unscored import rows_left_out
from netbenefit_spark.errors import without_secrets
from netbenefit_spark.pipeline.manifest import Manifest
from netbenefit_spark.study.inputs import ArrowStream, DataFrame, SparkDataFrame
from netbenefit_spark.version import VERSION


def record(result: Result, given: Mapping[str, object], counting: Manifest) -> Manifest:
    """`given` is the settings, and `counting` says how the counts were got."""
    counts, left_out = result.counts, rows_left_out(result.counts, result.options)
    return {
        "rows_read": counts.rows_read,
        "rows_used": counts.rows_read - sum(left_out.values()),
        "rows_excluded": left_out,
        "pending_by_date": {
            str(day): {
                "rows": rows,
                "pending": pending,
                "share": pending / rows,
                "unmatched": counts.row_counts.unmatched[day],
            }
            for day, (rows, pending) in counts.row_counts.pending_by_day().items()
        },
        "uncertainty": uncertainty_basis(result.study),
        "cautions": result.cautions,
        "sources": [
            {
                "source": o.source,
                "site": o.site,
                "from": recorded(o.window.first),
                "to": recorded(o.window.last),
            }
            for o in counts.origins
        ],
        "engine": None,
        "engine_reason": None,
        "feed": None,
        "feed_reason": None,
        "partitions_counted": 0,
        "partitions_reused": 0,
        **counting,
        "settings": recorded(given),
        "analysis": asdict(result.options) | {"decision_threshold": result.options.threshold},
        "versions": versions() | counting.get("versions", {}),
    }


def recorded(value: Any) -> Any:
    """Return settings as JSON can hold them, with no password and no rows."""
    if isinstance(value, SparkDataFrame | DataFrame | ArrowStream):
        return "a DataFrame"
    if isinstance(value, Mapping):
        return {key: recorded(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(recorded, value))
    return (
        value
        if isinstance(value, int | float | None) and value != math.inf
        else without_secrets(str(value))
    )


def versions() -> dict[str, str]:
    libraries = {module.__name__: module.__version__ for module in (np, pd, pa)}
    return {"netbenefit_spark": VERSION, "python": platform.python_version(), **libraries}
