"""The shares of a stratum's rows in some cells, such as TP and FP, with their errors.

Every share is a weighted mean of what each row is worth to that cell: 1 or 0 for a binary outcome,
a pseudo-value under censoring. So one covariance serves all outcomes, weights and clusters.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.blocks import Block, Mass, Reweighting
from netbenefit_spark.arrays import Bools, Floats, Ints, ratio

FEWEST_GROUPS = 10
_PRIOR_ROWS = 5
_ROUNDING = 1e-12

# Disjoint sets that make up the stratum, each with what its rows are worth to each cell.
Parts = Sequence[tuple[Mass, Sequence[Floats | float]]]


@dataclass(frozen=True)
class Shares:
    """Arrays by (cell, stratum, threshold); `n`, `freedom` and `plain` lack the first axis."""

    n: Floats
    totals: Floats
    covariance: Floats  # by (cell, cell, stratum, threshold); NaN where there is no sound estimate
    unit: Floats  # how far one more patient would move the share
    ceiling: Floats  # the most that the share could be
    freedom: Floats  # degrees of freedom; infinite for independent rows
    plain: Bools  # the cells are counts of independent, unweighted, uncensored rows

    @property
    def p(self) -> Floats:
        return ratio(self.totals, self.n)


def shares(
    block: Block, everyone: Mass, parts: Parts, of_events: Sequence[bool], thinned: Floats
) -> Shares:
    """`of_events`: which cells hold events. `thinned`: how many rows an uncensored one is."""
    n = everyone.weight.sum(axis=-1)
    weight = np.concatenate([mass.weight for mass, _ in parts], axis=-1)
    worth = np.empty((*weight.shape[:2], len(of_events), len(parts), everyone.weight.shape[-1]))
    for part, (_, values) in enumerate(parts):
        for cell, value in enumerate(values):
            worth[:, :, cell, part] = value
    worth = worth.reshape(*worth.shape[:3], -1)
    totals = np.einsum("stck,stk->stc", worth, weight)
    if block.setting.study.time:
        totals[np.abs(totals) < _ROUNDING * n[..., None]] = 0
    worth -= ratio(totals, n[..., None])[..., None]

    reweighting = block.setting.reweighting
    if everyone.by_group is not None:
        covariance, freedom = _jackknife(worth, parts, everyone.by_group.sum(axis=-1))
        if reweighting:
            covariance = covariance * np.nan
    else:
        squared = np.concatenate([mass.squared for mass, _ in parts], axis=-1)
        covariance = (worth * squared[..., None, :]) @ worth.swapaxes(-1, -2)
        if reweighting:
            covariance -= _fixed_by_design(worth, weight, squared, reweighting)
        covariance *= ratio(1.0, n**2)[..., None, None]
        freedom = np.full(n.shape, np.inf)

    totals = np.ascontiguousarray(np.moveaxis(totals, -1, 0))
    status = np.array(of_events, int)
    ceiling = np.ones((len(status), *n.shape))
    if reweighting:
        ceiling = np.minimum(ceiling, ratio(reweighting.weight[status, None, None], n))
    return Shares(
        n,
        totals,
        np.ascontiguousarray(np.moveaxis(covariance, (-2, -1), (0, 1))),
        ratio(_patient_weights(block, everyone, parts, totals, status) * thinned, n),
        ceiling,
        freedom,
        _is_plain(block, everyone),
    )


def _jackknife(residuals: Floats, parts: Parts, sizes: Floats) -> tuple[Floats, Floats]:
    """Leave out one group of patients at a time."""
    by_group = np.concatenate(
        [mass.by_group for mass, _ in parts if mass.by_group is not None], axis=-1
    )
    held: Bools = sizes > 0
    groups = held.sum(axis=-1).astype(float)
    groups[groups < FEWEST_GROUPS] = np.nan
    rest = sizes.sum(axis=-1, keepdims=True) - sizes
    shifts = ratio(by_group @ residuals.swapaxes(-1, -2), rest[..., None])
    shifts = (shifts - shifts.sum(axis=-2, keepdims=True) / groups[..., None, None]) * held[
        ..., None
    ]
    return (shifts.swapaxes(-1, -2) @ shifts) * ((groups - 1) / groups)[..., None, None], groups - 1


def _fixed_by_design(
    residuals: Floats, weight: Floats, squared: Floats, design: Reweighting
) -> Floats:
    """The part of the sum of squares due to the mix of cases and controls, which is given."""
    fixed = np.zeros((*residuals.shape[:-1], residuals.shape[-2]))
    for status in (0, 1):
        own = residuals[..., status::2]
        mean = np.einsum("stck,stk->stc", own, weight[..., status::2]) / design.weight[status]
        cross = np.einsum("stck,stk->stc", own, squared[..., status::2])
        both = mean[..., :, None] * cross[..., None, :]
        fixed += both + both.swapaxes(-1, -2)
        fixed -= design.squared[status] * mean[..., :, None] * mean[..., None, :]
    return fixed


def _patient_weights(
    block: Block, everyone: Mass, parts: Parts, totals: Floats, status: Ints
) -> Floats:
    """The weight that one more patient in each cell would have.

    It is that of the patients with the same outcome. A cell that holds few says little about its
    own, so there it is drawn towards the heaviest kind of patient that the stratum has.
    """
    factor = block.setting.factor
    events = np.arange(len(factor)) == 1

    def typical(mass: Mass, statuses: Bools) -> Floats:
        """The mean weight of a patient, itself weighted."""
        weight = block.by_status(mass.weight) @ (statuses / factor)
        squared = block.by_status(mass.squared) @ (statuses / factor**2)
        if mass.by_group is not None:
            # Patients fall into groups at random, so the groups' spread shows the patients' sizes.
            by_group = block.by_status(mass.by_group) @ (statuses / factor)
            squared = np.maximum(squared, by_group.var(axis=-1, ddof=1) * by_group.shape[-1])
        return np.nan_to_num(ratio(squared, weight))

    if not (block.setting.study.weight or block.setting.study.clustered):
        return factor[status, None, None]
    by_outcome = np.stack([typical(everyone, ~events), typical(everyone, events)])
    heaviest = by_outcome.max(axis=0)
    for mass, _ in parts:
        heaviest = np.maximum(heaviest, typical(mass, np.ones_like(events)))
    own, factor = by_outcome[status], factor[status, None, None]
    patients = np.nan_to_num(ratio(totals / factor, own)).clip(0)
    return np.asarray(factor * (patients * own + _PRIOR_ROWS * heaviest) / (patients + _PRIOR_ROWS))


def _is_plain(block: Block, everyone: Mass) -> Bools:
    setting = block.setting
    censored = block.by_state(everyone.rows)[..., :-1, 0].any(axis=(-2, -1))
    unweighted = (everyone.weight == everyone.rows) & (everyone.squared == everyone.rows)
    by_design = setting.study.clustered or bool(setting.reweighting)
    return np.asarray(unweighted.all(axis=-1) & ~censored & (not by_design))
