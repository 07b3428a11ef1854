"""Colours and axis limits, shared by the figures and the page."""

from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Floats

# After Okabe and Ito, whose colours stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
INK, GREY, FAINT = "#1d2733", "#667180", "#e4e8ed"
ACCENT, PALE = "#005a8f", "#c3cad3"
_FEWEST_THRESHOLDS = 5


class Verdict(NamedTuple):
    """How the page marks one. The fills differ in lightness too, for grey printers."""

    key: str
    name: str
    fill: str
    colour: str
    symbol: str
    sign: str


# The worst first. "harmful" allows for the number of strata, as `netbenefit check` does.
VERDICTS = (
    Verdict("harmful", "Harmful", "#b03a00", "#b03a00", "square", "■"),
    Verdict("suspect", "Worth a look", "#eeb868", "#8a5300", "square-open", "□"),
    Verdict("uncertain", "Uncertain", "#e3e6ea", GREY, "circle-open", "○"),
    Verdict("useful", "Useful", "#7db8de", ACCENT, "circle", "●"),
    Verdict("unknown", "No verdict", "#ffffff", GREY, "diamond-open", "◇"),
)
HARMFUL, SUSPECT, UNCERTAIN, USEFUL, UNKNOWN = range(len(VERDICTS))
PALETTE = {"ink": INK, "grey": GREY, "faint": FAINT, "accent": ACCENT, "pale": PALE}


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


def gain_limits(estimates: Floats, ends: Floats, prevalence: float) -> tuple[float, float]:
    """Return the axis limits for a gain or a difference, and the `ends` of its intervals.

    They stop at the prevalence, which no gain can exceed. Losses near a threshold of 1 are far
    larger, and would flatten the rest of the curve.
    """
    values = np.concatenate([[0], _finite(estimates), _finite(ends)])
    size = min(
        3 * np.abs(_finite(estimates)).max(initial=0) or np.inf,
        prevalence if prevalence > 0 else np.inf,
    )
    low, high = np.clip([values.min(), values.max()], -size, size)
    margin = 0.08 * (high - low) or 0.001
    return float(low - margin), float(high + margin)


def avoided_limits(avoided: Floats) -> tuple[float, float]:
    top = _finite(avoided).max(initial=0) or 0.01
    return float(max(_finite(avoided).min(initial=0), -0.4 * top) - 0.07 * top), float(1.07 * top)


def risk_limit(risks: Floats) -> Floats:
    """The end of a calibration plot's axes, given its risks on the last axis."""
    top = np.minimum(1.15 * np.nan_to_num(risks).max(axis=-1, initial=0), 1)
    return np.where(top > 0, top, 0.01)


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]
