"""What the strata of one block should do about one model, and why."""

from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.curves.harm import harm_columns, harm_level, is_no_chance, ranking
from netbenefit_spark.analysis.curves.models import default_beside, model_strategy
from netbenefit_spark.analysis.curves.strategies import (
    Strategy,
    confusion,
)
from netbenefit_spark.analysis.curves.table import cutoff_columns, limit_columns
from netbenefit_spark.analysis.curves.verdicts import judge, why_unsettled
from netbenefit_spark.analysis.decisions import actions
from netbenefit_spark.analysis.decisions.actions import KEEP, MORE_DATA, RECALIBRATE
from netbenefit_spark.analysis.decisions.cutoffs import CutoffChoice
from netbenefit_spark.analysis.decisions.recalibration import Recalibrations
from netbenefit_spark.analysis.decisions.rows_needed import (
    negligible_gain,
    rows_to_decide,
)
from netbenefit_spark.analysis.decisions.tipping_points import (
    tipping_point,
    tipping_points_of_retiring,
)
from netbenefit_spark.analysis.estimation import reasons
from netbenefit_spark.analysis.estimation.blocks import Block
from netbenefit_spark.analysis.estimation.limits.intervals import Estimate
from netbenefit_spark.analysis.grid import first_of
from netbenefit_spark.analysis.performance.ranking import BACKWARDS, concordance
from netbenefit_spark.arrays import Array, Bools, Floats
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

_PROBABLY = special.ndtri(2 / 3)  # standard errors. Moving a cut-off is cheap, and easily undone


class Network(NamedTuple):
    """What all rows together credibly show of a model. A stratum's advice may lean on that."""

    ranks: bool = False
    useful: bool = False  # as it is, or recalibrated
    harmed: bool = False  # by a score that ranks nobody
    slope: float = np.nan


# The columns that only the decisions, and the other groupings' remedies, read.
UNPUBLISHED = (
    "improvement",
    "improvement_se",
    "helps",
    "expected_gain",
    "first",
    "first_today",
    "perfect",
    "treat_all_pays",
    *(f"own_{n}" for n in Network._fields),
)


class Remedy:
    """One model in a block. Arrays are columns, by stratum."""

    def __init__(self, block: Block, model: int, fit: Recalibrations, network: Network) -> None:
        context, binary = block.context, block.context.binary(block.tally, model)
        self._block, self._model, self._network = block, model, network
        self._today = today = model_strategy(block, model)
        self._choice = choice = CutoffChoice(today, model, fit)
        self._now = now = judge(today)
        self._ranking, self._better = ranking(context, binary), choice.improvement
        self._slope, slope_se = (values[:, None] for values in fit.slope)
        margin = special.ndtri((1 + context.options.level) / 2) * slope_se
        ranks_like_the_rest = network.ranks & (self._slope > margin)
        self._ranks_worse = network.ranks & ~ranks_like_the_rest
        self._ranks_worse &= self._slope + margin < network.slope

        self._useful, harmful = now.verdict == "useful", now.verdict == "harmful"
        self._level = harm_level(context) if block.tally.columns else context.options.level
        credibly = harmful.copy()
        if harmful.any():
            credibly &= harm_columns(harm_level(context), today, model)["harmed"] > 0
        self._own_harm = credibly | is_no_chance(context, block.tally, model, harmful)
        self._harmed = self._own_harm | (harmful & network.harmed)
        self._expected = choice.gain(choice.first_today)
        self._expected_after = expected_after = choice.gain(choice.first)

        least, tolerance = actions.WORTHWHILE * today.perfect_gain(), negligible_gain(today)
        self._rescued = (
            now.settled
            & ((self._ranking > 0) | ranks_like_the_rest)
            & _probably(self._better)
            & (np.minimum(self._better.value, expected_after.value) >= least)
            & ((now.gain.value + self._better.value > 0) | network.ranks)
        )
        # Promising: probably useful as it is, going by the other strata too.
        self._promising = now.settled & ~self._harmed & network.useful & ranks_like_the_rest
        self._promising &= _probably(self._expected) & (self._expected.value >= least)
        self._helps = np.where(
            self._rescued, _probably(expected_after), self._useful | (self._promising & ~harmful)
        )

        close = (-now.gain.low < tolerance) & (self._better.high < tolerance)
        idle = now.settled & ~self._helps & ~harmful & (close | (block.thresholds == 0))
        # Only a risk has a rule in use to leave as it is. Another score's cut-off was just fitted.
        self._adds_nothing = idle & (not context.scales[model].is_risk)
        self._harms_too = now.settled & network.harmed & (now.gain.value <= 0)
        self._harms_too &= ~(self._ranking > 0)
        # A score that ranks backwards is not one to keep, however little it costs.
        self._retired = ~self._rescued & (
            self._harmed | self._harms_too | self._adds_nothing | (idle & (self._ranking < 0))
        )
        self._retired_by_the_rest = self._harms_too & ~self._own_harm
        self._treat_all_pays = np.where(
            self._retired_by_the_rest,
            choice.treat_all_pays,
            now.over_treat_all.value < now.net_benefit.value,
        )
        self._idle = idle & ~(concordance(binary.weight) < BACKWARDS)[:, None]

    def columns(self) -> dict[str, Any]:
        today, now, choice, rescued = self._today, self._now, self._choice, self._rescued
        action, reason = self._advice()
        new = model_strategy(self._block, self._model, choice.first) if rescued.any() else today
        first = choice.within_capacity(np.where(rescued, choice.first, choice.first_today))
        alerts = np.isin(action, [KEEP, RECALIBRATE, MORE_DATA])
        cutoff = np.where(alerts, self._block.context.scales[self._model].cutoffs[first], np.nan)
        intercept, slope = choice.line
        rows = today.sample.sum(axis=-1)
        needed = rows_to_decide(today, now.gain, rows, self._level)
        new_gain, limit_today = self._new_gain(action, new), limit_columns(today)
        for_the_network = {
            "ranks": self._ranking > 0,
            "useful": np.where(rescued, new_gain.low > 0, self._useful),
            "harmed": self._harmed & ~(self._ranking > 0),
            "slope": self._slope,
        }
        return {
            "action": action,
            **cutoff_columns(replace(today, cutoff=cutoff), self._model),
            "intercept": np.where(rescued, intercept, np.nan),
            "slope": np.where(rescued, slope, np.nan),
            **_with_limits("gain", now.gain),
            **_with_limits("new_gain", new_gain),
            "rows_needed": np.where(now.settled & (action == MORE_DATA), needed, np.nan),
            "tipping_point": self._tipping_point(action, new),
            **{
                name: np.where(rescued, values, limit_today[name])
                for name, values in limit_columns(new).items()
            },
            "rows": rows.astype(np.int64),
            "n": today.proportions.n,
            "reason": reason,
            "improvement": np.where(rescued, self._better.value, 0),
            "improvement_se": np.where(rescued, self._better.se, 0),
            # A small stratum may look harmed by chance, and must not get a worse model for that.
            "helps": self._helps | (self._promising & ~rescued),
            "expected_gain": np.where(rescued, self._expected_after.value, self._expected.value),
            "first": first,
            "first_today": choice.within_capacity(choice.first_today),
            "perfect": today.perfect_gain(),
            "treat_all_pays": self._treat_all_pays,
            **{f"own_{name}": values for name, values in for_the_network.items()},
        }

    def _advice(self) -> tuple[Array, Array]:
        """Return the action, and the reason."""
        block, now, retired, ranks = self._block, self._now, self._retired, self._ranking
        unknown = why_unsettled(self._today, now)
        in_an_outage = unknown[reasons.LABELS_MISSING] | unknown[reasons.SCORES_MISSING]
        absent = (block.tally.rows(model_table(self._model)) == 0) & (block.tally.rows() > 0)
        absent = absent[:, None] & ~in_an_outage
        no_interval = bool(block.context.reweighting and block.context.study.clustered)
        moved = self._today.shares_its_catches | unknown.get(reasons.MOVED, False)
        unknown[reasons.MOVED] = moved
        shifted = (
            self._rescued & block.context.has_a_new_alert_rate(block.tally, self._model)[:, None]
        )
        unknown[reasons.NEW_ALERT_RATE] = shifted
        rows_cannot_help = absent | in_an_outage | now.unsettled | no_interval | moved | shifted
        rows_cannot_help |= self._today.mistaken & (self._today.proportions.n > 0)
        action = first_of(
            {
                RECALIBRATE: self._rescued,
                TREAT_ALL: retired & self._treat_all_pays,
                TREAT_NONE: retired,
                KEEP: self._helps | self._idle,
                MORE_DATA: True,
            }
        )
        harmed, kind = retired & self._harmed, block.context.scales[self._model].kind
        why = (
            {actions.NOT_IN_USE: absent}
            | unknown
            | {
                actions.CREDIBLY_BETTER: self._rescued & (self._better.low > 0),
                "another cut-off is probably better": self._rescued,
                "all have the same outcome here: check the labels first": harmed & np.isnan(ranks),
                "it ranks patients backwards here: check its input first": retired & (ranks < 0),
                "it does harm, and does not credibly rank patients here": harmed & (ranks == 0),
                "it does harm, and no cut-off rescues it": harmed,
                "it does harm over all patients, and these seem no exception": retired
                & self._harms_too,
                f"no cut-off of this {kind} is shown to beat the default": retired,
                "it is useful, and no other cut-off is worth a change": self._useful,
                "it is probably useful here, as it is over all patients": self._helps,
                actions.HARDLY_MATTERS: self._idle,
                actions.RANKS_WORSE: self._ranks_worse,
                "too few rows to tell": True,
            }
        )
        return np.where(rows_cannot_help, np.array(None), action), first_of(why)

    def _new_gain(self, action: Array, new: Strategy) -> Estimate:
        """Add what the change is expected to bring. What it brought on these rows would flatter."""
        today = self._now.gain
        after = {
            RECALIBRATE: judge(replace(new, optimism=self._today.optimism)).gain.moved_to(
                today.value + self._better.value
            )
        }
        for name in {TREAT_ALL, TREAT_NONE} & set(action.flat):
            gain = judge(default_beside(self._block, self._model, name == TREAT_ALL)).gain
            expected = np.minimum(today.value - np.fmin(self._expected.value, 0), 0)
            after[name] = gain.moved_to(np.where(self._retired_by_the_rest, expected, gain.value))
        taken = [action == name for name in after]
        return Estimate(*np.select(taken, list(map(astuple, after.values())), astuple(today)))

    def _tipping_point(self, action: Array, new: Strategy) -> Floats:
        today = self._today
        raised = new.flagged.weight.sum(axis=-1) < today.flagged.weight.sum(axis=-1)
        lost = today.flagged - today.flagged.each(np.minimum, new.flagged)
        harms = self._harmed | self._harms_too
        return np.select(
            [self._rescued & raised, harms & (action == TREAT_NONE), harms & (action == TREAT_ALL)],
            [
                tipping_point(today.block, confusion(today.block, today.everyone, lost), 0),
                *tipping_points_of_retiring(today),
            ],
            np.nan,
        )


def _probably(lead: Estimate) -> Bools:
    return np.asarray(lead.value > _PROBABLY * lead.se)


def _with_limits(name: str, estimate: Estimate) -> dict[str, Floats]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
