"""Fitting risk to a marker over all rows, after which the analysis takes it for a risk model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from netbenefit_spark.analysis.alerts.yields import as_rows, never_negative, yields
from netbenefit_spark.analysis.capacity import Capacity
from netbenefit_spark.analysis.decisions.cross_validation import Folds
from netbenefit_spark.analysis.estimation.binary import Binary
from netbenefit_spark.analysis.estimation.dense_sums import dense_sums
from netbenefit_spark.analysis.estimation.follow_up import bands_if_needed
from netbenefit_spark.analysis.estimation.reweighting import reweighting_of
from netbenefit_spark.analysis.performance.ranking import concordance
from netbenefit_spark.analysis.scales.scale import Scale
from netbenefit_spark.arrays import Array, Bools, Floats, Ints
from netbenefit_spark.counts.sparse.binning import Binning
from netbenefit_spark.counts.sparse.cells import ROWS, Cells
from netbenefit_spark.counts.tables import FALLING, RISING, WEIGHT, exposure_table, model_table
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.errors import UsageError
from netbenefit_spark.kernel.filling.marker_steps import edge_at_or_below, values_of
from netbenefit_spark.study.edges import NOISE
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study
from netbenefit_spark.study.values.decision import odds

_REPEATS = 10
_MOST_BUCKETS = 1024  # beside those at which the fitted risk changes
_BLURRED = 0.25  # of the rows
_CLEARLY = 3  # standard errors


class Seen(NamedTuple):
    """A marker's values, from low to high. Those between two edges count as one."""

    steps: Ints
    rows: Array
    events: Array


@dataclass(frozen=True)
class MarkerScale(Scale):
    """Its buckets run from low risk to high. They start at 1: bucket 0 is for unscored rows."""

    falling: bool  # lower values mean more risk
    starts: Ints  # the first step of each bucket, negated if falling
    risks: Floats  # fitted, by bucket
    one_value: Bools  # by bucket: all its rows have the same value
    blurred: float  # the largest share of the rows that lie between two neighbouring edges
    thresholds: Floats
    optimisms: Floats  # by threshold
    seen: Seen

    is_risk = False
    kind = "marker"

    @property
    def alert_when(self) -> str:
        return "at or below" if self.falling else "at or above"

    @property
    def share_tied(self) -> Floats:
        return np.append(1.0, self.one_value)

    def optimism(self, thresholds: Floats) -> Floats:
        return np.interp(thresholds, self.thresholds, self.optimisms)

    def cutoff_at(self, threshold: float) -> float:
        return float(self.cutoffs[np.searchsorted(self.risks, threshold) + 1])

    def cutoff_in_words(self, cutoff: float) -> tuple[str, str]:
        return f"{self.name} {cutoff:g}", "less" if self.falling else "more"

    def data_cautions(self) -> list[str]:
        caution = (
            f"{self.blurred:.0%} of the values of {self.name} agree to three significant digits, "
            "and no cut-off can part them. If the later digits matter, subtract a constant with "
            "--column."
        )
        return [caution] if self.blurred > _BLURRED else []

    def assumptions(self) -> list[str]:
        return [
            f"{self.name} is a marker, in which {'lower' if self.falling else 'higher'} values "
            "mean more risk. Its cut-offs were fitted to all rows, and its net benefit is "
            "cross-validated."
        ]

    def buckets_of(self, steps: Ints) -> Ints:
        return np.searchsorted(self.starts, -steps if self.falling else steps, side="right")


def fit_marker(overall: Tally, model: int, study: Study, options: Options) -> MarkerScale:
    """Fit by isotonic regression, which assumes only that risk moves in one direction."""
    table = model_table(model)
    cells, steps = overall.tables[table], np.array(overall.binnings[table].steps)
    rows = np.bincount(cells.along("buckets"), cells.sums.get(ROWS), len(steps))
    binary = _binary(overall, table, rows, study, options)
    falling = bool(concordance(binary.weight)[0] < 0.5)
    if falling and study.per_patient == "max":
        _check_highest_is_worst(binary, study.model_names[model])

    edge = edge_at_or_below(-steps if falling else steps)
    starts = np.unique(edge[rows > 0] if rows.any() else edge)
    bucket = np.searchsorted(starts, edge)
    if study.silenced:
        alerts = (FALLING if falling else RISING).alerts(model)
        own = np.array(overall.binnings[alerts].steps)
        at = np.searchsorted(starts, -own if falling else own, side="right") - 1
        judged = _in_buckets(overall.tables[alerts], at.clip(0), len(starts))
        (weight,), judged, choose = yields(judged).weight, as_rows(judged), _alerting_buckets
    else:
        judged, choose = _in_buckets(binary.cells, bucket, len(starts)), _flagged_buckets
        (weight,) = Binary(judged).weight
    thresholds = np.array(options.thresholds_for(study))
    risks, optimism = _fitted_risks(weight), 0 * thresholds
    if len(judged):
        acted = Capacity(options.capacity).shares(weight.sum(axis=0))
        optimism = Folds(judged, _REPEATS, options.seed).optimism(
            partial(choose, thresholds), np.array(list(map(odds, thresholds))), acted
        )
        if study.silenced:  # from a share of the reviews to a rate per patient-day
            days = dense_sums(overall.tables[exposure_table(model)], ("statuses",), WEIGHT)[0]
            optimism *= judged.sums[WEIGHT].sum() / max(days, 1)
    # Flagging everyone or no one owes nothing to the fit.
    optimism *= (risks[0] < thresholds) & (thresholds <= risks[-1])

    kept = _thinned(np.bincount(bucket[rows > 0], rows[rows > 0], len(starts)), risks)
    starts, held = starts[kept], steps[rows > 0]
    sign = -1 if falling else 1
    # An odd step lies between two edges, and may hold several values.
    values = np.bincount(
        np.searchsorted(starts, sign * held, side="right"), 1 + held % 2, len(starts) + 1
    )
    return MarkerScale(
        name=study.model_names[model],
        edges=values_of(sign * starts),
        falling=falling,
        starts=starts,
        risks=risks[kept],
        one_value=values[1:] == 1,
        blurred=(rows * (steps % 2)).max() / max(rows.sum(), 1),
        thresholds=thresholds,
        optimisms=optimism,
        seen=_seen(cells, steps),
    )


def _in_buckets(cells: Cells, bucket: Ints, buckets: int) -> Cells:
    shape = cells.shape._replace(buckets=buckets)
    return Cells.summed(shape, [cells.moved(shape, np.arange(1), buckets=bucket.take)])


def _seen(cells: Cells, steps: Ints) -> Seen:
    (rows,) = dense_sums(cells, ("strata", "statuses", "buckets"))
    distinct, at = np.unique(steps, return_inverse=True)
    every, events = (np.bincount(at, side) for side in (rows.sum(axis=0), rows[1]))
    return Seen(distinct[every > 0], every[every > 0], events[every > 0])


def _binary(overall: Tally, table: str, rows: Array, study: Study, options: Options) -> Binary:
    """The risks are not known yet, so any bands of follow-up are by the marker's percentiles."""
    percentiles = Binning(tuple(rows.cumsum()[:-1] / max(rows.sum(), 1)), by_time=True)
    ranked = replace(overall, binnings=overall.binnings | {table: percentiles})
    bands = bands_if_needed(ranked, table, study, options.risk_bands, 0)
    reweighting = reweighting_of(study, overall, options.prevalence)
    return Binary.of(overall.tables[table], study, reweighting, bands)


def _check_highest_is_worst(binary: Binary, name: str) -> None:
    (value,) = concordance(binary.weight)
    if value < 0.5 - _CLEARLY * binary.chance_error[0]:
        raise UsageError(
            f'lower values of "{name}" mean more risk, but --per-patient max keeps the highest. '
            "Give its negative as the marker, with --column."
        )


def _fitted_risks(weight: Floats) -> Floats:
    """`weight` is by (status, bucket). An empty bucket gets the risk of the one below it."""
    from scipy.optimize import isotonic_regression

    total = weight.sum(axis=0)
    if not (held := total > 0).any():
        return np.zeros(len(total))
    fitted = isotonic_regression(weight[1, held] / total[held], weights=total[held]).x
    return np.asarray(fitted[(held.cumsum() - 1).clip(0)] + NOISE)


def _flagged_buckets(thresholds: Floats, weights: Floats) -> tuple[Ints, Ints]:
    """Find the direction afresh in each sample, since that choice flatters too."""
    weights = weights.clip(0)  # a difference of floats may fall just below
    buckets, turned = weights.shape[-1], (concordance(weights) < 0.5)[:, None]
    turned[0] = False  # all rows, whose direction the buckets already have
    oriented = np.where(turned[..., None], weights[..., ::-1], weights)
    first = np.array([np.searchsorted(_fitted_risks(sample), thresholds) for sample in oriented])
    return np.where(turned, 0, first), np.where(turned, buckets - first, buckets)


def _alerting_buckets(thresholds: Floats, weights: Floats) -> tuple[Ints, Ints]:
    """The direction stays, since the alerts were replayed in that direction."""
    samples = never_negative(weights)
    first = np.array([np.searchsorted(_fitted_risks(sample), thresholds) for sample in samples])
    return first, np.full_like(first, weights.shape[-1])


def _thinned(rows: Array, risks: Floats) -> Bools:
    """Return the buckets that keep their own start. Too many would fill the memory."""
    if len(rows) <= _MOST_BUCKETS:
        return np.ones(len(rows), bool)
    quantile = (rows.cumsum() - rows) * _MOST_BUCKETS // rows.sum()
    return np.asarray((np.diff(quantile, prepend=-1) > 0) | (np.diff(risks, prepend=-1) > 0))
