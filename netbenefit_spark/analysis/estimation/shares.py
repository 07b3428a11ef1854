"""One cell as a share of two, such as sensitivity. A share is Proportions with a single cell."""

from dataclasses import replace

import numpy as np

from netbenefit_spark.analysis.estimation.limits.intervals import Estimate, Intervals
from netbenefit_spark.analysis.estimation.proportions import Proportions
from netbenefit_spark.arrays import Floats, ratio


def share_of(cells: Proportions, part: int, other: int) -> Proportions:
    """Return part / (part + other). With independent rows, its variance is the binomial's."""
    # Under censoring a cell is a difference of two estimates, and can fall below 0.
    own, rest = (np.where(cells.totals[at] < 0, np.nan, cells.totals[at]) for at in (part, other))
    whole, covariance = own + rest, cells.covariance
    p, scale = ratio(own, whole), ratio(cells.n, whole)
    variance = (
        (1 - p) ** 2 * covariance[part, part]
        + p**2 * covariance[other, other]
        - 2 * p * (1 - p) * covariance[part, other]
    )
    steps = cells.step[part], cells.step[other]
    step = np.maximum(*steps) * (np.minimum(*steps) > 0)  # a cell that is empty by rule has none
    return as_share(cells, own, whole, variance * scale**2, step * scale)


def as_share(
    like: Proportions, part: Floats, whole: Floats, variance: Floats, step: Floats
) -> Proportions:
    return replace(
        like,
        n=whole,
        totals=part[None],
        covariance=variance[None, None],
        step=step[None],
        ceiling=np.ones((1, 1, 1)),
    )


def estimate_of(share: Proportions, level: float) -> Estimate:
    return Intervals(share, level).of({0: 1})
