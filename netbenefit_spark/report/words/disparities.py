"""The strata in which a score means another risk, in words."""

import math
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.decisions.actions import CREDIBLY_BETTER
from netbenefit_spark.analysis.disparities.table import compared_within
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.report.words import advice
from netbenefit_spark.report.words.sentences import Row, Wording, about
from netbenefit_spark.study.study import Grouping

_MOST_NAMED = 3


def findings(
    remedies: pd.DataFrame,
    compared: pd.DataFrame,
    grouping: Grouping,
    instructed: bool,
    words: Wording,
    rule: RoundingRule,
) -> Iterator[str]:
    """Say what one model's disparities and remedies show of a grouping's strata.

    Each row has its `name`. A row of the disparities, `compared`, also has its `parent`, its
    `event_rows`, and those of the rest, `rest_event_rows`.
    """
    found = differing(compared)
    rest = " of that ".join(["the rest", *compared_within(grouping)])
    for row in found.head(_MOST_NAMED).to_dict("records"):
        yield _sentence(SimpleNamespace(**row), rest, words, rule)
    if (more := len(found) - _MOST_NAMED) > 0:
        yield f"A score also means another risk in {more:,} more, which the disparities table has."
    is_said = remedies["name"].isin(found["name"].head(_MOST_NAMED))
    unsaid = remedies[~is_said | (remedies["reason"] != CREDIBLY_BETTER)]
    yield from advice.findings(unsaid, instructed)


def differing(strata: pd.DataFrame) -> pd.DataFrame:
    """Return the strata to name, those that miss most cases first."""
    if not strata["differs"].any():
        return strata[:0]
    worst_first = np.log(strata["observed_expected"].clip(1e-9)).abs().sort_values(ascending=False)
    found = strata.loc[worst_first.index[strata["differs"][worst_first.index]]]
    # Of two strata, each differs from the other. The one that is worse calibrated is named.
    is_a_pair = found["parent"].map(strata["parent"].value_counts()) == 2
    found = found[~(is_a_pair & found["parent"].duplicated())]
    return found.sort_values("cases_missed", ascending=False, kind="stable")


def _sentence(row: Row, rest: str, words: Wording, rule: RoundingRule) -> str:
    too_low = not row.observed_expected_ratio < 1
    side = "higher" if too_low else "lower"
    said = f"For {row.name}, the same score means a {side} risk than in {rest}"
    events = np.array([row.event_rows, row.rest_event_rows])
    if rule.is_small(events).any():
        return f"{said}." + " Hardly any event was recorded there, so check its labels first." * (
            not too_low and bool(rule.is_small(row.event_rows))
        )
    if not row.observed_expected:
        return f"{said}. No event at all was recorded there, so check its labels first."
    if not math.isnan(row.observed_expected_ratio):
        own, others = rule.rounded(events) / events.clip(1)
        said += f" ({row.observed_expected_ratio * own / others:.2g} times)"
    number = row.cases_missed if too_low else row.needless_interventions
    if number >= 1:
        amount = rule.said(number) if rule.is_small(number) else about(float(rule.rounded(number)))
        harm = (
            f"{words.events} were missed" if too_low else "needless interventions were called for"
        )
        said += f", so {amount} {harm}"
    found = events * [row.sensitivity, row.sensitivity - row.sensitivity_difference]
    if np.isnan(found).any() or rule.is_small(np.minimum(found, events - found)).any():
        return f"{said}."
    here, usual = (f"{share:.0%}" for share in rule.rounded(found) / rule.rounded(events).clip(1))
    return f"{said}." + f" Sensitivity there is {here}, against {usual}." * (here != usual)
