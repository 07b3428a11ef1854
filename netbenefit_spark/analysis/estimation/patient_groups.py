"""Variances from the groups that patients are hashed into.

`by_group` is always a weight by (stratum, threshold, state, group).
"""

import numpy as np

from netbenefit_spark.arrays import Floats
from netbenefit_spark.compiled import compiled_with_own_checks

FEWEST_GROUPS = 10
_ROUNDING = 1e-12


@compiled_with_own_checks
def jackknife(
    by_group: Floats, residuals: Floats, sizes: Floats, n: Floats
) -> tuple[Floats, Floats]:
    """Return the covariance of some proportions from leaving out one group at a time.

    `residuals` is each state's pseudo-value less the proportion: (stratum, threshold, cell, state).
    `sizes` is the weight of all rows by (stratum, group), and `n` its total by stratum.
    Returns the covariance by (stratum, threshold, cell, cell), and the degrees of freedom by
    stratum. Both are NaN where the patients fill too few groups.
    """
    strata, thresholds, states, groups = by_group.shape
    cells = residuals.shape[2]
    assert residuals.shape == (strata, thresholds, cells, states)
    assert sizes.shape == (strata, groups)
    assert len(n) == strata
    covariance = np.full((strata, thresholds, cells, cells), np.nan)
    degrees_of_freedom = np.full(strata, np.nan)
    shifts, held, per_weight_left = np.empty((cells, groups)), np.empty(groups), np.empty(groups)
    for s in range(strata):
        filled = 0.0
        for group in range(groups):
            held[group] = sizes[s, group] > _ROUNDING * n[s]
            filled += held[group]
        # Sizes that are a difference of two tables can be negative, and cancel.
        if filled < FEWEST_GROUPS or n[s] <= sizes[s].max():
            continue
        degrees_of_freedom[s] = filled - 1
        for group in range(groups):
            per_weight_left[group] = 1 / (n[s] - sizes[s, group])
        for t in range(thresholds):
            for cell in range(cells):
                for group in range(groups):
                    shifts[cell, group] = 0
                for state in range(states):
                    residual = residuals[s, t, cell, state]
                    for group in range(groups):
                        shifts[cell, group] += residual * by_group[s, t, state, group]
                mean = 0.0
                for group in range(groups):
                    shifts[cell, group] *= per_weight_left[group]
                    mean += shifts[cell, group]
                mean /= filled
                for group in range(groups):
                    shifts[cell, group] = (shifts[cell, group] - mean) * held[group]
                for other in range(cell + 1):
                    product = 0.0
                    for group in range(groups):
                        product += shifts[cell, group] * shifts[other, group]
                    product *= (filled - 1) / filled
                    covariance[s, t, cell, other] = covariance[s, t, other, cell] = product
    return covariance, degrees_of_freedom


@compiled_with_own_checks
def squared_sizes(by_group: Floats, factors: Floats) -> Floats:
    """Estimate the sum of the patients' squared weights, by (stratum, threshold).

    Patients fall into groups at random, so it is the groups' variance times their number.
    `factors` multiplies the weight of each state.
    """
    strata, thresholds, states, groups = by_group.shape
    assert len(factors) == states
    estimates, sizes = np.empty((strata, thresholds)), np.empty(groups)
    for s in range(strata):
        for t in range(thresholds):
            for group in range(groups):
                sizes[group] = 0
            for state in range(states):
                for group in range(groups):
                    sizes[group] += factors[state] * by_group[s, t, state, group]
            total = squares = 0.0
            for group in range(groups):
                total += sizes[group]
            for group in range(groups):
                squares += (sizes[group] - total / groups) ** 2
            estimates[s, t] = squares / (groups - 1) * groups
    return estimates
