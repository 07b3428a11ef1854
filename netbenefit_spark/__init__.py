"""Decision curve analysis by hospital and subgroup, on Spark.

Names are imported on first use: executors import this package too, with only numpy, pandas and
pyarrow at hand.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netbenefit_spark.errors import Caution, InputError, NetBenefitError, UsageError
from netbenefit_spark.study.values.decision import (
    cost_ratio_from_threshold,
    threshold_from_cost_ratio,
    threshold_from_costs,
)
from netbenefit_spark.version import VERSION as __version__

if TYPE_CHECKING:
    from netbenefit_spark.analysis.curves.information import value_of_information
    from netbenefit_spark.analysis.pooling.pool import pool_table
    from netbenefit_spark.api import (
        analyze,
        calibration,
        comparisons,
        count,
        curves,
        decisions,
        disparities,
        pool,
        remedies,
        run,
        sample_size,
        summary,
    )
    from netbenefit_spark.counts.counts import Counts
    from netbenefit_spark.pipeline.publishing.outputs import Result
    from netbenefit_spark.report.figures import (
        plot,
        plot_calibration,
        plot_difference,
        plot_disparities,
        plot_forest,
    )

__all__ = [
    "Caution",
    "Counts",
    "InputError",
    "NetBenefitError",
    "Result",
    "UsageError",
    "__version__",
    "analyze",
    "calibration",
    "comparisons",
    "cost_ratio_from_threshold",
    "count",
    "curves",
    "decisions",
    "disparities",
    "plot",
    "plot_calibration",
    "plot_difference",
    "plot_disparities",
    "plot_forest",
    "pool",
    "pool_table",
    "remedies",
    "run",
    "sample_size",
    "summary",
    "threshold_from_cost_ratio",
    "threshold_from_costs",
    "value_of_information",
]

_HOMES = {
    "Counts": "counts.counts",
    "pool_table": "analysis.pooling.pool",
    "value_of_information": "analysis.curves.information",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "report.figures" if name.startswith("plot") else _HOMES.get(name, "api")
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
