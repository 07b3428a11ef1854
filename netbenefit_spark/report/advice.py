"""The remedies in words."""

import math
from typing import Any

import pandas as pd

from netbenefit_spark.analysis.remedies import CHANGES, KEEP, MORE_DATA, RECALIBRATE
from netbenefit_spark.report.sentences import Nouns, per_100, signed_per_100, span_per_100
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

Row = Any  # a record of the remedies table

_ACTIONS = {
    KEEP: "keep it",
    RECALIBRATE: "recalibrate",
    TREAT_ALL: "treat everyone",
    TREAT_NONE: "treat no one",
    MORE_DATA: "wait for more data",
}


def alert_rule(row: Row, is_marker: bool) -> str:
    """`row` is of a table with cut-offs."""
    if math.isnan(row.cutoff):
        return "alert for nobody"
    if not is_marker:
        return f"alert at a score of {row.cutoff:g} or more"
    return (
        f"alert at {row.model} {row.cutoff:g} or {'less' if 'below' in row.alert_when else 'more'}"
    )


def advice(row: Row, is_marker: bool, nouns: Nouns) -> str:
    if row.action is None:
        return f"no advice ({row.reason})."
    if row.action == KEEP:
        return f"keep it, since {row.reason}."
    if row.action == MORE_DATA:
        known = not math.isnan(row.rows_needed)
        more = f"about {row.rows_needed:,.0f} more {nouns.rows} would settle it"
        return f"wait for more data ({more if known else row.reason})."
    what = f"retire it and {_ACTIONS[row.action]}, since {row.reason}"
    if row.action == RECALIBRATE:
        what = f"recalibrate, to {alert_rule(row, is_marker)}"
    if row.tipping_point == 1:
        what += ", unless acting on its alerts is why these patients have no events"
    elif row.tipping_point > 0:
        what += (
            ", unless acting on its alerts already prevents more than "
            f"{math.floor(row.tipping_point * 100)}% of these events"
        )
    return (
        f"{what}. The gain per 100 {nouns.rows} would go from {signed_per_100(row.gain)} to "
        f"{signed_per_100(row.new_gain)} ({span_per_100(row.new_gain_low, row.new_gain_high)})."
    )


def actions_taken(strata: pd.DataFrame) -> str:
    number = strata["action"].value_counts()
    taken = [f"{words} in {number[one]:,}" for one, words in _ACTIONS.items() if one in number]
    return ", ".join(taken) or "no advice"


def changes(strata: pd.DataFrame) -> pd.DataFrame:
    """Return the strata that should change, with the events that it is worth, largest first."""
    changed = strata[strata["action"].isin(CHANGES)]
    worth = (changed["new_gain"] - changed["gain"]) * changed["n"]
    return changed.assign(worth=worth).sort_values("worth", ascending=False, kind="stable")


def network_gain(strata: pd.DataFrame, nouns: Nouns) -> str:
    rate = changes(strata)["worth"].sum() / strata["n"].sum()
    events = rate * strata["rows"].sum()
    return (
        f"as much as finding {per_100(rate)} more {nouns.events} per 100 {nouns.rows} with no "
        f"needless intervention, or {events:,.{0 if events >= 10 else 1}f} in all"
    )
