"""What a small site says of a measure, where its own estimate is unknown or its error misleads.

A site with no events has no log O:E, and to leave it out would bias the mean. So a small site is
asked only how far its rows lie from a nearby value: one Newton step from its shrunken estimate, as
in penalised quasi-likelihood. Its variance then follows its size, and not its luck.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.performance.accuracy import score_sums
from netbenefit_spark.analysis.performance.logistic import (
    bucket_logits,
    bucket_scores,
    fit_logistic,
)
from netbenefit_spark.analysis.performance.ranking import concordance
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.counts.tables import WEIGHT_SQUARED
from netbenefit_spark.counts.tally import Tally


class Moments(NamedTuple):
    """Of a statistic of each site, if the measure had some value there."""

    excess: Floats  # seen, less expected
    slope: Floats  # of the expected statistic against the value
    variance: Floats  # for independent rows of weight 1


@dataclass(frozen=True)
class Sites:
    """One model's rows. Each method takes a value for each site, on the scale of pooling."""

    weight: Floats  # by (site, status, bucket)
    logits: Floats  # by (site, bucket)
    expected: Floats  # events
    rows: Floats  # by (site, status)
    row_weight: Floats  # the mean weight of a row, itself weighted
    dispersion: float = 1  # how far repeated rows and censoring raise a variance beyond that

    @classmethod
    def of(cls, context: Context, tally: Tally, model: int) -> "Sites":
        binary = context.binary(tally, model)
        weight, cells = binary.weight, binary.cells
        logits, expected = np.zeros(weight[:, 0].shape), np.zeros(len(weight))
        if context.scales[model].is_risk:
            logits = bucket_logits(bucket_scores(context, tally, model), weight)
            expected = score_sums(tally, model, context).sum(axis=(1, 2))
        squares = cells.sums.get(WEIGHT_SQUARED)
        row_weight = np.ones(len(weight))
        if squares is not None:
            row_weight = ratio(cells.by_stratum(squares), weight.sum(axis=(1, 2)))
        return cls(weight, logits, expected, binary.rows.sum(axis=1), row_weight)

    @property
    def events(self) -> Floats:
        return self.rows[:, 1]

    def auroc(self, logit: Floats) -> Moments:
        value, pairs = special.expit(logit), ratio(1, self.weight.sum(axis=-1)).sum(axis=-1)
        slope = value * (1 - value)
        return Moments(concordance(self.weight) - value, slope, slope * pairs)

    def observed_expected(self, log: Floats) -> Moments:
        due, rows = self.expected * np.exp(log), self.weight.sum(axis=(1, 2))
        risk = ratio(due, rows).clip(max=0.99)
        return Moments(self.weight[:, 1].sum(axis=1) - due, due, due * (1 - risk))

    def intercept(self, value: Floats) -> Moments:
        excess, variance = self._by_bucket(value[:, None] + self.logits)
        return Moments(excess.sum(axis=1), variance.sum(axis=1), variance.sum(axis=1))

    def slope(self, value: Floats) -> Moments:
        # Fitting a site's own intercept takes up one patient, and steepens the slope by as much.
        patients = np.fmax(self.weight.sum(axis=(1, 2)) / self.row_weight / self.dispersion, 2)
        steeper = patients / (patients - 1)
        logits = (value * steeper)[:, None] * self.logits
        intercept = fit_logistic(self.weight, logits, np.inf)[0]
        excess, variance = self._by_bucket(intercept[:, None] + logits)
        mean = ratio((variance * self.logits).sum(axis=1), variance.sum(axis=1))
        centred = self.logits - mean[:, None]
        information = (variance * centred**2).sum(axis=1) * steeper
        information = np.where(information > 1e-9, information, np.nan)  # all have one score
        return Moments((excess * centred).sum(axis=1), information, information)

    def _by_bucket(self, logits: Floats) -> tuple[Floats, Floats]:
        """Return the events seen less those expected, and their variance."""
        rows, risk = self.weight.sum(axis=1), special.expit(logits)
        return self.weight[:, 1] - rows * risk, rows * risk * (1 - risk)


def working_values(
    moments: Callable[[Sites, Floats], Moments], sites: Sites, centre: Floats, spread: Floats
) -> tuple[Floats, Floats]:
    """Return each site's estimate and its variance, where its value is `centre` ± `spread`."""
    excess, slope, variance = np.mean(
        [moments(sites, centre + s * spread) for s in (-1, 1)], axis=0
    )
    return centre + ratio(excess, slope), ratio(
        variance * sites.row_weight * sites.dispersion, slope**2
    )
