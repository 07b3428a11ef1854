"""Colours and axis limits, shared by the figures and the page."""

import numpy as np

from netbenefit_spark.arrays import Floats

# After Okabe and Ito, whose colours stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
INK, GREY, FAINT = "#1d2733", "#667180", "#e4e8ed"
_FEWEST_THRESHOLDS = 5


def colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def dashed(series: int) -> bool:
    """Whether to dash this series, because the colours have run out and repeat."""
    return series // len(_COLOURS) % 2 == 1


def last_threshold(thresholds: Floats, share: Floats, own: float | None = None) -> float:
    """The last threshold worth drawing: a little past where every curve has died away.

    `share` is the size of some curve at each of `thresholds`, as a share of its natural scale.
    """
    grid = np.unique(thresholds)
    alive = thresholds[share > 0.03]
    wanted = 1.2 * max(alive.max(initial=0), own or 0)
    last = max(int(np.searchsorted(grid, wanted)), _FEWEST_THRESHOLDS - 1)
    # A view that would leave out only a sliver is not worth explaining.
    return float(grid[last] if last < 0.85 * len(grid) else grid[-1])


def benefit_limits(models: Floats, others: Floats, prevalence: float) -> tuple[float, float]:
    """From a little under 0 to the highest curve.

    A model's harm gets room, up to a point. Treat-all gets none: it plunges without limit.
    """
    top = max(_finite(models).max(initial=0), _finite(others).max(initial=0))
    top = max(top, 0.2 * np.nan_to_num(prevalence)) or 0.01
    bottom = np.clip(1.1 * _finite(models).min(initial=0), -0.45 * top, -0.12 * top)
    return float(bottom), float(1.06 * top)


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]
