"""The figures of a grouping as the report has them: worked out again, from rounded counts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.strategies import FN, FP, TN, TP, contrasts
from netbenefit_spark.analysis.curves.table import CELLS, estimates
from netbenefit_spark.analysis.curves.verdicts import CLEARLY_APART
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.performance.calibration import calibration
from netbenefit_spark.analysis.rounding_rule import STEP
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.report.disclosure.rates import Rate, Sample, outwards, to_the_grain
from netbenefit_spark.report.disclosure.rounding import Rounded, Rounding
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.study.values.decision import odds

GAIN = ["gain", "gain_low", "gain_high"]
_TOO_FEW = "too few scored patients to show"
_MOST_DISTORTION = 0.2001  # of the events: as much as when 18 shows as 15
_KEPT = "verdict", "reason", "cutoff", "alert_when", "capacity_binds"
_ESTIMATES = [f"{name}{end}" for name in ("net_benefit", "gain") for end in ("", "_low", "_high")]


class Units(NamedTuple):
    """What one patient adds to a count, by (stratum, model, 1). All are 1 for plain counts."""

    n: Floats
    events: Floats
    others: Floats
    is_plain: Bools

    @classmethod
    def of(cls, analysis: Analysis, shown: Shown) -> "Units":
        """Take them at the lowest threshold, so that they are the same for any thresholds shown."""
        exact = analysis.grid(estimates, shown.tally, analysis.context.thresholds[:1].tolist())
        weights = ratio(exact["n"], exact["rows"]), exact["event_weight"], exact["other_weight"]
        n, events, others = map(_coarse, weights)
        return cls(n, events, others, exact["is_plain"])


class Figures(NamedTuple):
    """`grid` has the listed strata, by (stratum, model, threshold). `units` has all strata."""

    grid: Grid
    units: Units


def shown_figures(
    analysis: Analysis, shown: Shown, thresholds: Floats, resolution: float
) -> Figures:
    """Return what the report may say of each model. It prints no rate under `resolution`.

    The columns are named as in the curves. A small count is null, and so is a point that rounding
    would make meaningless. Further columns:

    - `found`, `needless`, `missed`: TP, FP and FN. `all_found`, `all_needless`: those of treat-all.
    - `few_events`: there are too few events, or too few non-events, for any point.
    - `grain`: six patients with the event, as a rate. 0 with no rounding; null with few events.
    """
    exact, rounding = analysis.grid(estimates, shown.tally, thresholds.tolist()), shown.rounding
    units, share = Units.of(analysis, shown), analysis.context.capacity.treat_all_share
    sample, events, totals = _rounded_cells(exact, rounding, units, analysis.study.silenced)
    w = np.array(list(map(odds, thresholds)))
    of_all = Sample(totals, (units.events, units.others), sample.n, units.is_plain)
    treat_all = of_all.rate({0: share, 1: -share * w}, 0)
    prevalence = of_all._replace(cells=[events]).rate({0: 1}, 0)
    # A host with few events of its own would seem to have twice as many.
    is_distorted = np.abs(events.shown - exact["events"][..., :1]) > _MOST_DISTORTION * events.shown
    few_events = events.is_small | totals[1].is_small | (is_distorted & bool(shown.rule.limit))
    grain = np.where(few_events, np.nan, ratio(STEP * units.events, sample.n.shown))
    grain = grain if shown.rule.limit else np.zeros(grain.shape)
    tp, fp, *_ = sample.cells
    missed = events.shown - tp.unless_small
    columns: dict[str, Array] = {
        **{name: exact[name] for name in _ESTIMATES},
        "treat_all": np.where(few_events, np.nan, treat_all.value),
        "against_all": treat_all.value > 1e-14,
        "prevalence": np.where(few_events, np.nan, prevalence.value),
        "prevalence_low": prevalence.least.clip(0),
        "prevalence_high": prevalence.most.clip(max=np.inf if analysis.study.silenced else 1),
        "rows": rounding.of(exact["rows"][..., :1]).shown,
        "n": sample.n.shown,
        "events": events.unless_small,
        "found": tp.unless_small,
        "needless": fp.unless_small,
        "missed": np.where(sample.cells[FN].is_small, np.nan, missed),
        "all_found": share * totals[0].unless_small,
        "all_needless": share * totals[1].unless_small,
        "grain": grain,
    }
    if shown.rule.limit:
        for name, rate in _net_benefit_and_gain(analysis, exact, sample, of_all, w).items():
            point = np.where(few_events, np.nan, rate.point(exact[name], resolution))
            low, high = outwards(rate.low, rate.high, resolution)
            columns |= {name: point, f"{name}_low": low, f"{name}_high": high}
    if "capacity_cost" in exact.columns:
        cost = np.stack([exact["capacity_cost"]] * 3)
        columns["capacity_cost"] = to_the_grain(cost, grain, resolution)[0]

    no_rows, too_few = exact["rows"][..., :1] == 0, shown.too_few[..., None]
    columns = {name: np.where(no_rows | too_few, np.nan, v) for name, v in columns.items()}
    columns["rows"] = np.where(no_rows, 0, columns["rows"])
    columns |= {name: exact[name] for name in _KEPT if name in exact.columns}
    columns["verdict"] = np.where(too_few, np.array(None), exact["verdict"])
    columns["reason"] = np.where(too_few, np.array(_TOO_FEW, object), exact["reason"])
    columns["few_events"] = few_events & ~no_rows
    # A count that is known to be 0 would narrow down the counts of the other strata.
    columns["flags_nobody"] = exact["flags_nobody"] & (not shown.rule.limit)
    whole = {name: np.broadcast_to(values, exact.shape) for name, values in columns.items()}
    return Figures(replace(exact, columns=whole).isel(stratum=shown.listed.tolist()), units)


def _rounded_cells(
    exact: Grid, rounding: Rounding, units: Units, silenced: bool
) -> tuple[Sample, Rounded, tuple[Rounded, Rounded]]:
    """Return TP, FP, FN and TN; the events; and the true and false positives of treating all."""
    tp, fp, fn, tn = (exact[name] for name in CELLS)
    n, events = (np.fmax.reduce(exact[name], axis=-1, keepdims=True) for name in ("n", "events"))
    size = rounding.of(n, units.n)
    if silenced:  # n is patient-days, and reviewing everyone can still miss an event
        cases = rounding.of(events, units.events)
        totals = rounding.of(tp + fn, units.events), rounding.of(fp + tn, units.others)
    else:
        totals = rounding.split(size, events, n - events, (units.events, units.others))
        cases = totals[0]
    cells = {}
    cells[TP], cells[FN] = rounding.split(totals[0], tp, fn, (units.events, units.events))
    cells[FP], cells[TN] = rounding.split(totals[1], fp, tn, (units.others, units.others))
    in_order = [cells[cell] for cell in range(len(CELLS))]
    return Sample(in_order, (units.events, units.others) * 2, size, units.is_plain), cases, totals


def _net_benefit_and_gain(
    analysis: Analysis, exact: Grid, sample: Sample, of_all: Sample, w: Floats
) -> dict[str, Rate]:
    context, options = analysis.context, analysis.options
    harm = np.array([[options.harm_of(name)] for name in analysis.study.model_names])
    optimism = np.array([scale.optimism(w / (1 + w)) for scale in context.scales])
    over_none, over_all = contrasts(w, context.capacity.treat_all_share)
    tail = (1 - options.level) / 2
    z, z_of_two = -special.ndtri([tail, tail / 2])

    def lead(coefficients: dict[int, Array | float], z: Array | float) -> Rate:
        rate = sample.rate(coefficients, z).charged(harm + optimism, of_high=harm)
        if analysis.study.silenced:  # a patient-day can have any number of alerts
            return rate
        lowest = -np.maximum(w, 1) - harm - optimism
        return rate._replace(low=np.maximum(rate.low, lowest), high=rate.high.clip(max=1))

    # As in the exact interval, the gain's upper limit moves out where the two defaults nearly tie.
    defaults = of_all.rate({0: 1, 1: -w}, CLEARLY_APART)
    z_high = np.where(defaults.low * defaults.high <= 0, z_of_two, z)
    benefit = lead(dict(over_none), z)
    gain = benefit.or_smaller(lead(dict(over_all), z))._replace(
        high=np.minimum(*(lead(dict(each), z_high).high for each in (over_none, over_all)))
    )
    gain = gain.holding(exact["gain_low"], exact["gain_high"])
    # The verdict is published, so an interval may as well agree with it.
    useful, harmful = (exact["verdict"] == verdict for verdict in ("useful", "harmful"))
    return {
        "net_benefit": benefit.holding(exact["net_benefit_low"], exact["net_benefit_high"]),
        "gain": gain._replace(
            low=np.where(useful, gain.low.clip(0), gain.low),
            high=np.where(harmful, gain.high.clip(max=0), gain.high),
        ),
    }


def shown_calibration(
    analysis: Analysis, shown: Shown, rounding: Rounding, units: Units, resolution: float
) -> Grid:
    """Return the listed strata by (stratum, model, bin), with the `others` beside the `events`.

    A bin with few rows has no figures, since its mean score would be that of a patient or two.
    """
    exact = analysis.grid(calibration, shown.tally)
    n, events = (np.where(exact["rows"] > 0, exact[name], 0) for name in ("n", "events"))
    size = rounding.of(n, units.n)
    cases, others = rounding.split(size, events, n - events, (units.events, units.others))
    observed, low, high = (exact[f"observed{end}"] for end in ("", "_low", "_high"))
    if rounding.rule.limit:
        z = special.ndtri((1 + analysis.options.level) / 2)
        sample = Sample([cases], [units.events], size, units.is_plain)
        rate = sample.rate({0: 1}, z).holding(low, high)
        observed = np.where(cases.is_small | others.is_small, np.nan, rate.value)
        low, high = outwards(rate.low.clip(0), rate.high.clip(max=1), resolution)
    risks = {"observed": observed, "observed_low": low, "observed_high": high}
    has_many = ~rounding.of(exact["rows"]).is_small
    columns = {
        **{n: np.where(has_many, v, np.nan) for n, v in risks.items()},
        "predicted": np.where(has_many, exact["predicted"], np.nan),
        "events": cases.unless_small,
        "others": others.unless_small,
        **{name: exact[name] for name in ("risk_from", "risk_to")},
    }
    return Grid(exact.axes, columns).isel(stratum=shown.listed.tolist())


def _coarse(weights: Floats) -> Floats:
    """Round weights up to a power of the root of 2, so that they tell nothing of a few patients."""
    known = np.where(weights > 0, weights, 1)
    return np.asarray(2 ** (np.ceil(np.round(2 * np.log2(known), 6)) / 2))
