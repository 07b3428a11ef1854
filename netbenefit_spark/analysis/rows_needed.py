"""How many more rows would settle a question, if its estimate stayed as it is."""

import numpy as np

from netbenefit_spark.analysis.intervals import Estimate
from netbenefit_spark.analysis.strategies import Strategy
from netbenefit_spark.arrays import Floats, ratio

_NEGLIGIBLE = 0.05  # of the gain of a perfect model


def negligible_gain(strategy: Strategy) -> Floats:
    """Return the gain below which the choice hardly matters."""
    rows = strategy.everyone.rows.sum(axis=-1)
    prevalence = (ratio(strategy.events(), strategy.proportions.n) * rows + 1) / (rows + 2)
    perfect = np.minimum(prevalence, strategy.block.odds * (1 - prevalence))
    return np.asarray(_NEGLIGIBLE * np.minimum(perfect, strategy.capacity))


def rows_to_a_verdict(gain: Estimate, rows: Floats) -> Floats:
    limit = np.where(gain.value > 0, gain.low, gain.high)
    return _rounded(_rows_to_clear(gain.value, limit, 0, rows))


def rows_to_decide(
    gain: Estimate, improvement: Estimate, tolerance: Floats, rows: Floats
) -> Floats:
    """Return the rows to a verdict, a credibly better cut-off, or a choice that hardly matters."""
    better = _rows_to_clear(improvement.value, improvement.low, 0, rows)
    indifferent = np.maximum(
        _rows_to_clear(gain.value, gain.low, -tolerance, rows),
        _rows_to_clear(improvement.value, improvement.high, tolerance, rows),
    )
    # A cut-off that is credibly better may still not be advised, and then it settles nothing.
    better = np.where(better > 0, better, np.nan)
    return np.fmin(rows_to_a_verdict(gain, rows), _rounded(np.fmin(better, indifferent)))


def _rows_to_clear(value: Floats, limit: Floats, bound: Floats | float, rows: Floats) -> Floats:
    """An interval narrows with the root of the rows. NaN if that never brings it inside `bound`."""
    too_far = ratio(limit - value, bound - value)
    return np.where(too_far >= 0, (rows * (too_far**2 - 1)).clip(0), np.nan)


def _rounded(rows: Floats) -> Floats:
    """Round up to two significant digits."""
    unit = 10 ** np.floor(np.log10(rows.clip(10)) - 1)
    return np.asarray(np.ceil(rows / unit) * unit)
