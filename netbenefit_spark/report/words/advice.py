"""The decisions, and the findings of the remedies, in words."""

import math
from collections.abc import Iterator

import pandas as pd
from scipy import special

from netbenefit_spark.analysis.decisions.actions import (
    ADOPT,
    CHANGES,
    CREDIBLY_BETTER,
    HARDLY_MATTERS,
    KEEP,
    MORE_DATA,
    RANKS_WORSE,
    RECALIBRATE,
    TIE,
)
from netbenefit_spark.analysis.estimation.reasons import NO_ROWS, UNSETTLED
from netbenefit_spark.report.words.rules import advised_rule, is_limited
from netbenefit_spark.report.words.sentences import (
    Row,
    Wording,
    about,
    capitalized,
    per_100,
    some_of,
)
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

SOME_SHARE = math.inf  # stands for a tipping point whose value is withheld


def action_names(words: Wording, model: str = "it") -> dict[str, str]:
    return {
        KEEP: f"keep {model}",
        RECALIBRATE: "recalibrate",
        ADOPT: "adopt",
        TREAT_ALL: words.defaults.treat_all,
        TREAT_NONE: words.defaults.treat_none,
        MORE_DATA: "wait for more data",
    }


def _called(model: str, words: Wording) -> str:
    return model if len(words.scales) > 1 else "it"


def _live_model(decisions: pd.DataFrame) -> str:
    """Return the model in use, or nothing if it is live in none of these strata."""
    return str(next(iter(decisions["in_use"].dropna()), ""))


def what_to_do(row: Row, words: Wording) -> str:
    """`row` is one of the decisions."""
    reason = words.plain(row.reason)
    if row.reason in UNSETTLED:
        return f"no advice until the analyst has settled this: {reason}"
    if row.action is None:
        return f"no advice: {reason}"
    if row.reason == NO_ROWS:
        return "wait for more data (nobody here has a score and a known outcome)"
    if row.action == MORE_DATA:
        if not row.rows_needed > 0 or row.reason == RANKS_WORSE:
            return f"wait for more data ({reason})"
        more = words.more_data(row.rows_needed, row.rows)
        return f"wait for more data (about {more} would probably settle it)"
    if row.action == ADOPT:
        tie = "".join(reason.partition(TIE)[1:]).replace(" from it", f" from {row.model}")
        change = "switch to" if row.in_use else "use"
        return f"{change} {row.model}, and {advised_rule(row, words)}{tie}"
    name = _called(row.in_use, words)
    if row.action == KEEP and not words.scales[row.model].is_risk:
        return f"{advised_rule(row, words)}, unless earlier alerts already prevent events"
    if row.action == KEEP:
        limit = f". To stay within capacity, {advised_rule(row, words)}" * is_limited(row)
        return f"keep {name}: {reason}{limit}"
    if row.action == RECALIBRATE:
        which = f" {name}" * (name != "it")
        return f"recalibrate{which}, to {advised_rule(row, words)}{_unless(row.tipping_point)}"
    retire = f"retire {name} and " * bool(row.in_use) + action_names(words)[row.action]
    return f"{retire}{_unless(row.tipping_point)}. {capitalized(reason)}"


def whose_gains(decisions: pd.DataFrame, share_patients: bool) -> str:
    """Say how to read the gains, if some model did not score some patients."""
    said = [] if share_patients else ["Each gain is among only the patients that its model scored."]
    if live := _live_model(decisions):
        if not share_patients:
            said.append(f"To replace {live}, a model must do better over all of {live}'s patients.")
        if decisions["in_use"].isna().any():
            said.append(f"Where {live} is not in use, the advice starts from a gain of 0.")
    return " ".join(said)


def before_switching(decisions: pd.DataFrame) -> str:
    """Return the one caution that holds for every switch, or nothing if there is none."""
    if live := _live_model(decisions[decisions["action"] == ADOPT]):
        return (
            f"Before switching, ask whether acting on {live}'s alerts already prevents events. "
            "That would make it seem worse than it is."
        )
    return ""


def findings(remedies: pd.DataFrame, instructed: bool) -> Iterator[str]:
    """Say what one model's remedies show of some strata, which each have a `name`.

    Where strata are `instructed`, the instructions already say what to do about the cut-off.
    """
    off = (remedies["reason"] == CREDIBLY_BETTER) & (not instructed)
    logit = special.logit(remedies["threshold"])
    true_logit = remedies["intercept"] + remedies["slope"] * logit
    kinds = {
        "Scores run too high for": off & (true_logit < logit),
        "Scores run too low for": off & (true_logit > logit),
        "Another cut-off would do better for": off & true_logit.isna(),
        "It ranks patients far worse for": remedies["reason"] == RANKS_WORSE,
    }
    for finding, where in kinds.items():
        if names := remedies["name"][where].tolist():
            yield f"{finding} {some_of(names)}."


def _unless(tipping_point: float) -> str:
    if math.isnan(tipping_point) or tipping_point == 1:  # alerts cannot prevent more than all
        return ""
    share = (
        "enough" if tipping_point == SOME_SHARE else f"more than {math.floor(tipping_point * 100)}%"
    )
    return f", unless acting on its alerts already prevents {share} of these events"


def actions_taken(strata: pd.DataFrame, words: Wording) -> str:
    names = action_names(words, _called(_live_model(strata) or "it", words))
    said = strata["action"].map(names).fillna("no advice")
    said = said.mask(strata["action"] == ADOPT, "use " + strata["model"].fillna(""))
    said = said.mask(strata["reason"] == HARDLY_MATTERS, "no clear gain or loss")
    numbers = said.groupby(said).size().sort_values(ascending=False, kind="stable")
    return ", ".join(f"{action} in {number:,}" for action, number in numbers.items())


def changes(strata: pd.DataFrame) -> pd.DataFrame:
    """Return the strata that should change, with the events that it is worth, largest first.

    Each stratum has the `rise` in its gain.
    """
    changed = strata[strata["action"].isin(CHANGES)]
    worth = changed["rise"] * changed["n"]
    return changed.assign(worth=worth).sort_values("worth", ascending=False, kind="stable")


def network_gain(strata: pd.DataFrame, overall: Row, words: Wording) -> str:
    """`overall` is the row of all patients. Empty if the changes gain nothing."""
    worth = changes(strata)["worth"]
    if worth.sum() <= 0:
        return ""
    # Where strata have different models, together they have more patients than any one model.
    n, rows = max((overall.n, overall.rows), (strata["n"].sum(), strata["rows"].sum()))
    rate = worth.sum() / n
    events = rate * rows
    in_all = f", or {about(events)} in all" * words.counts_cases
    partly = ", without the groups that have too few events to tell" * bool(worth.isna().any())
    return (
        f"as much as finding {per_100(rate)} more {words.events} per 100 {words.rows} with no "
        f"needless intervention{in_all}{partly}"
    )
