"""The strata that need attention, with false alarms held down across all of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import special

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import IN_AN_OUTAGE
from netbenefit_spark.analysis.cautions.outage_effects import rows_lost
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.curves.harm import (
    harm_columns,
    harms,
    is_no_chance,
    ranking,
    tests_of,
)
from netbenefit_spark.analysis.curves.strategies import Strategy
from netbenefit_spark.analysis.curves.table import estimates, strategy_grid
from netbenefit_spark.analysis.curves.verdicts import judge
from netbenefit_spark.analysis.estimation.limits.clopper_pearson import ExactIntervals
from netbenefit_spark.analysis.estimation.limits.intervals import Intervals
from netbenefit_spark.analysis.estimation.unscored import left_out_in_use
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Array, Bools, ratio
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.monitoring.case_mix import strata_with_another_mix
from netbenefit_spark.monitoring.daily.table import Stratum
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.values.decision import odds

_KINDS = "worse_than_treat_none", "worse_than_treat_all"


@dataclass(frozen=True)
class Breach:
    kind: str  # worse_than_treat_none, worse_than_treat_all, fallen or excluded
    by: str
    stratum: dict[str, str]
    model: str | None
    value: float  # the shortfall in net benefit, the change in gain, or the share left out
    bound: float  # the least bad value that the data allow


@dataclass(frozen=True)
class Findings:
    breaches: list[Breach]
    tests: int
    unjudged: int  # pairs of stratum and model that have no interval
    disputed: int  # pairs that are in breach under just one reading of the data


def credible_harm(analysis: Analysis, tally: Tally, thresholds: Sequence[float]) -> Bools:
    """Return where `check` finds a model worse than a default, by (stratum, model, threshold).

    A likely mistake in the input is named as that instead.
    """
    grid = analysis.grid(harms, tally, thresholds)
    return np.asarray((grid["harmed"] > 0) & (grid["mistaken"] == 0))


def named_as_harmed(analysis: Analysis, tally: Tally, thresholds: Sequence[float]) -> Bools:
    """Return where the terminal and the report say that a model does harm, as the remedies do."""
    context = analysis.context
    harmful = analysis.grid(estimates, tally, thresholds)["verdict"] == "harmful"
    sure = [is_no_chance(context, tally, *each) for each in enumerate(harmful.swapaxes(0, 1))]
    everywhere = harmful & _harms_the_network(analysis, thresholds)
    return np.asarray(credible_harm(analysis, tally, thresholds) | everywhere | np.stack(sure, 1))


def _harms_the_network(analysis: Analysis, thresholds: Sequence[float]) -> Bools:
    """A score that ranks nobody cannot gain, so its harm needs no stricter test."""
    context, overall = analysis.context, analysis.context.overall
    harmful = analysis.grid(estimates, overall, thresholds)["verdict"] == "harmful"
    for model in np.flatnonzero(harmful.any(axis=(0, 2))).tolist():
        harmful[:, model] &= ~(ranking(context, context.binary(overall, model)) > 0)
    return np.asarray(harmful)


def find_breaches(
    current: Analysis,
    baseline: Analysis | None,
    models: list[str],
    threshold: float,
    false_alarm: float,
    most_excluded: float,
    opened: Collection[tuple[object, ...]] = (),
) -> Findings:
    """If nothing is amiss anywhere, the chance of any breach is at most `false_alarm`.

    `opened` has the topic and the model of each breach that is open already. The test of a single
    stratum keeps such a breach open, so that it does not come and go by chance.
    """
    tests = tests_of(current.context, len(models), baseline is not None)
    tail = false_alarm / tests  # Bonferroni: sound however the strata overlap
    now = _by_stratum(current, models, threshold, tail)
    before = {}
    if baseline:
        shared = [model for model in models if model in baseline.study.model_names]
        before = _by_stratum(baseline, shared, threshold, tail)
        for model in shared:
            for stratum in strata_with_another_mix(current, baseline, model):
                before.pop((stratum, model), None)
    breaches = []
    # Scores that go wrong at one site, or since the baseline, have broken, and may harm patients.
    unjudgeable = _mistaken_throughout(current, threshold)
    if baseline:
        unjudgeable -= {*baseline.study.model_names} - _mistaken_throughout(baseline, threshold)
    for (stratum, model), new in now.items():
        if model in unjudgeable:
            continue
        where = label_of(tuple(column for column, _ in stratum)), dict(stratum), model
        is_open = ("harm", stratum, model) in opened
        for kind in _KINDS:
            strict, plain = getattr(new, f"{kind}_high"), getattr(new, f"{kind}_plain_high")
            if new.harmed and strict < 0 and not new.in_doubt:
                breaches.append(Breach(kind, *where, getattr(new, kind), strict))
            elif plain < 0 and (is_open or (new.stopped_ranking and not new.harmed)):
                breaches.append(Breach(kind, *where, getattr(new, kind), plain))
        if old := before.get((stratum, model)):
            change = new.gain - old.gain
            margin = np.hypot(new.gain_high - new.gain, old.gain - old.gain_low)
            if (
                change + margin < 0
                and not _at_the_old_event_rate(new, old, threshold) + margin >= 0
            ):
                breaches.append(Breach("fallen", *where, change, float(change + margin)))
    for tally in current.tallies:
        breaches += _exclusions(current, tally, models, most_excluded, tail, opened)
    unjudged = sum(bool(np.isnan(new.gain_high)) for new in now.values())
    return Findings(breaches, tests, unjudged, sum(new.disputed for new in now.values()))


def _at_the_old_event_rate(new: SimpleNamespace, old: SimpleNamespace, threshold: float) -> float:
    """Return the change in net benefit that is left if the event rate is held as it was."""
    caught = old.events * np.nan_to_num(new.sensitivity - old.sensitivity)
    needless = old.false_positives * (ratio(new.false_positive_rate, old.false_positive_rate) - 1)
    return float(caught - odds(threshold) * np.nan_to_num(needless, nan=new.false_positive_rate))


def _mistaken_throughout(analysis: Analysis, threshold: float) -> set[str]:
    """Return the models whose input is likely a mistake in all rows."""
    mistakes = (m for m in analysis.context.mistakes if m.applies_at(np.array([threshold])))
    return {analysis.study.model_names[mistake.model] for mistake in mistakes if not mistake.by}


def _by_stratum(
    analysis: Analysis, models: list[str], threshold: float, tail: float
) -> dict[tuple[Stratum, str], SimpleNamespace]:
    found: dict[tuple[Stratum, str], SimpleNamespace] = {}
    for tally in analysis.tallies:
        grid = analysis.grid(partial(_contrasts, tail=tail), tally, [threshold])
        strata = [tuple(zip(tally.columns, key, strict=True)) for key in tally.keys]
        for model in models:
            rows = grid.sel(model=[model]).records()
            found |= {(stratum, model): row for stratum, row in zip(strata, rows, strict=True)}
    return found


def _contrasts(context: Context, tally: Tally, tail: float) -> Grid:
    """Return each model's leads over the defaults, with exact limits, and where it does harm."""
    level = 1 - 2 * tail

    def columns(strategy: Strategy, model: int) -> dict[str, Array]:
        intervals = ExactIntervals(Intervals(strategy.proportions, level), np.array(True))
        found: dict[str, Array] = harm_columns(level, strategy, model)
        found |= strategy.net_benefit(intervals).columns(_KINDS[0])
        found |= strategy.over_treat_all(intervals).columns(_KINDS[1])
        for end in ("", "_low", "_high"):
            found[f"gain{end}"] = np.minimum(*(found[f"{kind}{end}"] for kind in _KINDS))
        judged, own, (tp, fp, fn, tn) = judge(strategy), strategy.block.tally, strategy.cells
        harmful = (judged.verdict == "harmful") & bool(own.columns)
        n = strategy.proportions.n
        return found | {
            **{
                f"{kind}_plain_high": lead.high
                for kind, lead in zip(_KINDS, judged.contrasts, strict=True)
            },
            "stopped_ranking": is_no_chance(context, own, model, harmful, level),
            # Lost labels would look the same, so the model is not blamed.
            "in_doubt": strategy.mistakes.get(IN_AN_OUTAGE, False)
            | (strategy.mistaken & (tp + fn == 0)),
            "events": ratio(tp + fn, n),
            "sensitivity": ratio(tp, tp + fn),
            "false_positives": ratio(fp, n),
            "false_positive_rate": ratio(fp, n if context.study.silenced else fp + tn),
        }

    return strategy_grid(context, tally, context.study.model_names, columns)


def _exclusions(
    analysis: Analysis,
    tally: Tally,
    models: list[str],
    most: float,
    tail: float,
    opened: Collection[tuple[object, ...]],
) -> Iterator[Breach]:
    numbers = map(analysis.study.model_names.index, models)
    excluded, used = left_out_in_use(analysis.context, tally, numbers)
    outages = (outage for outage in analysis.context.outages if outage.model in (None, *models))
    unexplained = (excluded - rows_lost(tally, outages, excluded + used)).clip(0)
    strata = (tuple(zip(tally.columns, key, strict=True)) for key in tally.keys)
    tails = np.array([0.5 if ("excluded", stratum, None) in opened else tail for stratum in strata])
    lowest = np.where(unexplained > 0, special.betaincinv(unexplained, used + 1, tails), 0)
    for at in np.flatnonzero(lowest > most):
        stratum = dict(zip(tally.columns, tally.keys[at], strict=True))
        share = float(excluded[at] / (excluded[at] + used[at]))
        yield Breach("excluded", label_of(tally.columns), stratum, None, share, float(lowest[at]))
