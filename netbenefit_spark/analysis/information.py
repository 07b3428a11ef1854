"""P(useful), and the expected value of perfect information (EVPI).

The draws are a seeded, shifted lattice, passed through each cell's quantiles. All strata share it,
so a stratum's figures depend on its own counts alone. A draw is kept as the margins by which
treat-none and treat-all beat the model.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.strategies import FN, FP, TN, TP, Strategy
from netbenefit_spark.arguments import checked
from netbenefit_spark.arrays import Array, Bools, Floats, Ints, ratio
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.decision import odds
from netbenefit_spark.study.thresholds import check_threshold

PRIOR = 0.5
FEWEST_ROWS = 10  # on each side of the threshold
FEWEST_EFFECTIVE = 5  # in each cell, for the normal limit
_DRAWS, _GENERATOR = 1021, (1, 374, 428, 453)
_QUANTILES = (np.arange(_DRAWS) + 0.5) / _DRAWS
_NORMAL = special.ndtri(_QUANTILES)
_SMALL_SHAPE = 30
_CHUNK = 64


class Information(NamedTuple):
    p_useful: Floats
    evpi: Floats


@checked
def value_of_information(
    *,
    tp: float,
    fp: float,
    fn: float,
    tn: float,
    threshold: float,
    harm: float = 0,
    prior: float = PRIOR,
    seed: int = 0,
) -> dict[str, float]:
    """Return `p_useful` and `evpi` of one 2 x 2 table, as a dict.

    Parameters
    ----------
    tp, fp, fn, tn : a number
        The true and false positives, and the false and true negatives.
    threshold : a number
        The threshold at which they were counted.
    harm : a number, default 0
        The model's cost per patient, in true positives.
    prior : a number, default 0.5
        Added to each cell.
    seed : a whole number, default 0
        For the draws.

    Examples
    --------
    >>> nb.value_of_information(tp=300, fp=400, fn=10, tn=2000, threshold=0.1)
    {'p_useful': 1.0, 'evpi': 0.0}
    """
    cells = np.array([[tp], [fp], [fn], [tn]], float)
    weight = odds(check_threshold(threshold))
    given = {"tp": tp, "fp": fp, "fn": fn, "tn": tn, "harm": harm, "prior": prior, "seed": seed}
    for name, value in given.items():
        if not 0 <= value < np.inf:
            raise UsageError(f"{name} is a number from 0 up, not {value:g}.")
    if not cells.any():
        raise UsageError("the table is empty: tp, fp, fn and tn are all 0.")
    if 0 < min(tp + fp, fn + tn) < FEWEST_ROWS:
        return dict.fromkeys(Information._fields, np.nan)
    drawn = _dirichlet(_shapes(cells, prior), np.array([weight]), harm, seed)
    return {name: float(value[0]) for name, value in drawn._asdict().items()}


def information(strategy: Strategy, nearly_normal: Bools) -> tuple[Information, Bools]:
    """Return P(useful) and EVPI, and a mask of where too few rows make them null."""
    block, proportions = strategy.block, strategy.proportions
    seed, shape = block.context.options.seed, proportions.totals.shape[1:]
    weights = np.broadcast_to(block.odds, shape)
    rows, flagged = strategy.everyone.rows.sum(axis=-1), strategy.flagged.rows.sum(axis=-1)
    known = ~np.isnan(proportions.p).any(axis=0)
    is_default = known & ((flagged == 0) | (flagged == rows))
    enough = known & (np.minimum(flagged, rows - flagged) >= FEWEST_ROWS)
    p_useful, evpi = np.full(shape, np.nan), np.full(shape, np.nan)

    some = proportions.plain & (enough | (is_default & (rows >= FEWEST_ROWS)))
    shapes = _shapes(np.round(proportions.totals[:, some]), PRIOR)
    p_useful[some], evpi[some] = _dirichlet(shapes, weights[some], strategy.harm, seed)

    large = nearly_normal & (ratio(proportions.p, proportions.unit) >= FEWEST_EFFECTIVE).all(axis=0)
    some = ~proportions.plain & enough & large & ~np.isnan(proportions.covariance).any(axis=(0, 1))
    degrees_of_freedom = np.broadcast_to(proportions.degrees_of_freedom, shape)[some]
    covariance = proportions.covariance[:, :, some] * (
        1 + 2 / (degrees_of_freedom - 2)
    )  # the variance of Student's t
    p_useful[some], evpi[some] = _normal(
        proportions.p[:, some], covariance, weights[some], strategy.harm, seed
    )

    p_useful[is_default] = 0
    return Information(p_useful, evpi), known & np.isnan(evpi)


def _shapes(cells: Floats, prior: float) -> Floats:
    """Return the Dirichlet's parameters. A side of the threshold with no patient gets no prior."""
    sides = np.repeat([cells[TP] + cells[FP], cells[FN] + cells[TN]], 2, axis=0)
    return np.asarray(cells + prior * (sides > 0))


def _margins(weight: Floats, harm: float) -> tuple[Floats, Floats]:
    """Each cell's coefficient in the lead of treat-none, and of treat-all, over the model."""
    none, every = np.full((2, 4, len(weight)), float(harm))
    none[TP] -= 1
    none[FP] += weight
    every[FN] += 1
    every[TN] -= weight
    return none, every


def _dirichlet(shapes: Floats, weight: Floats, harm: float, seed: int) -> Information:
    # The sum of the gamma draws is independent of their ratios, so its mean can stand in for it.
    none, every = _margins(weight, harm)
    extremes = np.stack([_gamma(cell, np.array([0, _DRAWS - 1])) for cell in shapes])
    none_range, every_range = (c[..., None] * extremes for c in (none, every))
    none_low, none_high = none_range.min(axis=-1).sum(axis=0), none_range.max(axis=-1).sum(axis=0)
    every_low, every_high = (
        every_range.min(axis=-1).sum(axis=0),
        every_range.max(axis=-1).sum(axis=0),
    )
    # Where one strategy would win every draw, none need be made.
    useful = np.maximum(none_high, every_high) < 0
    settled = (
        useful | (none_low >= np.maximum(every_high, 0)) | (every_low >= np.maximum(none_high, 0))
    )
    p_useful, evpi = useful.astype(float), np.zeros(len(weight))
    for some in _chunks(np.flatnonzero(~settled), 32 * _CHUNK):
        p_useful[some], evpi[some] = _drawn(
            shapes[:, some], np.stack([none, every])[..., some], seed
        )
    return Information(p_useful, evpi / shapes.sum(axis=0))


def _drawn(shapes: Floats, margins: Floats, seed: int) -> Information:
    # Distances from the mean are small enough for float32, which halves the time.
    tables = []
    for cell, order in zip(shapes, _orders(seed), strict=True):
        distinct, which = np.unique(cell, return_inverse=True)
        tables.append(((_gamma(distinct, order) - distinct[:, None]).astype(np.float32), which))
    means = (margins * shapes).sum(axis=1).astype(np.float32)
    p_useful, evpi = np.zeros((2, shapes.shape[1]))
    for some in _chunks(np.arange(shapes.shape[1])):
        leads = np.repeat(means[:, some, None], _DRAWS, axis=-1)
        for cell, (table, which) in enumerate(tables):
            draws = table[which[some]]
            for lead, coefficient in zip(
                leads, margins[:, cell, some].astype(np.float32), strict=True
            ):
                if coefficient.any():
                    lead += coefficient[:, None] * draws
        p_useful[some], evpi[some] = _from_draws(*leads)
    return Information(p_useful, evpi)


def _normal(p: Floats, covariance: Floats, weight: Floats, harm: float, seed: int) -> Information:
    margins = np.stack(_margins(weight, harm))
    mean = (margins * p).sum(axis=1)
    spread = np.einsum("air,ijr,bjr->abr", margins, covariance, margins)
    first = np.sqrt(spread[0, 0].clip(0))
    shared = np.nan_to_num(ratio(spread[0, 1], first))
    second = np.sqrt((spread[1, 1] - shared**2).clip(0))
    one, other = _NORMAL[_orders(seed)[:2]]
    p_useful, evpi = np.zeros((2, len(weight)))
    for some in _chunks(np.arange(len(weight))):
        p_useful[some], evpi[some] = _from_draws(
            mean[0, some, None] + first[some, None] * one,
            mean[1, some, None] + shared[some, None] * one + second[some, None] * other,
        )
    return Information(p_useful, evpi)


def _from_draws(none: Array, every: Array) -> Information:
    best_mean = np.maximum(np.maximum(none.mean(axis=1), every.mean(axis=1)), 0)
    lead = np.maximum(none, every, out=none)
    useful = np.count_nonzero(lead < 0, axis=1) / _DRAWS
    return Information(useful, (np.maximum(lead, 0, out=lead).mean(axis=1) - best_mean).clip(0))


def _gamma(shapes: Floats, order: Ints) -> Floats:
    """Quantiles by (shape, draw): Wilson and Hilferty's cube, and exact ones for small shapes."""
    large = np.maximum(shapes, _SMALL_SHAPE)[:, None]
    root = 1 - 1 / (9 * large) + _NORMAL[order] / (3 * np.sqrt(large))
    draws: Floats = large * root * root * root
    small = np.flatnonzero(shapes < _SMALL_SHAPE)
    if len(small):
        distinct, which = np.unique(shapes[small], return_inverse=True)
        draws[small] = np.array([_exact_gamma(shape) for shape in distinct.tolist()])[:, order][
            which
        ]
    return draws


@lru_cache(maxsize=256)
def _exact_gamma(shape: float) -> Floats:
    return np.asarray(special.gammaincinv(shape, _QUANTILES) if shape else 0 * _QUANTILES)


def _orders(seed: int) -> Ints:
    shifts = np.random.default_rng(seed).integers(_DRAWS, size=(4, 1))
    return np.asarray((np.outer(_GENERATOR, np.arange(_DRAWS)) + shifts) % _DRAWS)


def _chunks(positions: Array, size: int = _CHUNK) -> Iterator[Array]:
    return (positions[start : start + size] for start in range(0, len(positions), size))
