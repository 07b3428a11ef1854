"""What the page advises, at the decision threshold. It needs no script."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.decisions.actions import CHANGES
from netbenefit_spark.analysis.disparities.table import compared_within
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.packing import Json
from netbenefit_spark.report.words import advice
from netbenefit_spark.report.words.disparities import findings
from netbenefit_spark.report.words.sentences import Row, Wording, capitalized
from netbenefit_spark.study.names import label_of

_MOST_IN_VIEW, _MOST_ROWS = 12, 200
_FIGURES = [f"{gain}{end}" for gain in ("gain", "new_gain") for end in ("", "_low", "_high")]
_FIGURES += ["rows_needed", "tipping_point"]


def instructions(analysis: Analysis, groupings: list[Shown], words: Wording, fewest: int) -> Json:
    """Return the decisions of the grouping that can act on them, and findings for the others."""
    study = analysis.study
    overall, *asked = groupings[: 1 + len(study.asked_groupings)]
    of_all = _decisions(analysis, overall)
    everyone = next(of_all.itertuples(), None)
    acting = next((s for s in asked if s.own.columns == analysis.options.instructed(study)), None)
    strata = _decisions(analysis, acting) if acting else pd.DataFrame()
    return {
        "table": _table(acting, strata, everyone, words) if acting and len(strata) else None,
        "overall": capitalized(advice.advice(everyone, words)) if everyone else "",
        "caution": advice.before_switching(strata if len(strata) else of_all),
        "none_in_use": not analysis.options.model_in_use(study),
        "findings": [
            one
            for shown in asked
            for one in _findings(analysis, shown, shown is acting, words, fewest)
        ],
    }


def _own_rows(analysis: Analysis, table: str, shown: Shown) -> pd.DataFrame:
    rows = analysis.table(table)
    rows = rows[rows["by"] == label_of(shown.own.columns)]
    return rows.drop(columns=list(analysis.study.stratum_names))


def _decisions(analysis: Analysis, shown: Shown) -> pd.DataFrame:
    """A large stratum keeps its own decision. Its figures come only from rows as they are shown."""
    own = _own_rows(analysis, "decisions", shown).iloc[shown.leads.clip(0)]
    table = own.reset_index(drop=True).assign(name=shown.names)
    if shown.tally is not shown.own and shown.names:
        together, choice = analysis.decisions_of(shown.tally).frame(), ["action", "model", "in_use"]
        agrees = (together[choice].fillna("") == table[choice].fillna("")).all(axis=1)
        tips = table["tipping_point"] * advice.SOME_SHARE
        table[_FIGURES], table["n"] = together[_FIGURES].where(agrees, axis=0), together["n"]
        table["rows"] = together["rows"]
        table["tipping_point"] = table["tipping_point"].where(tips.notna()).fillna(tips)
    # The decision rests on the model in use and on the one advised, or else on any of them.
    names = np.array(analysis.study.model_names, object)
    named = (table[["in_use", "model"]].to_numpy()[..., None] == names).any(axis=1)
    return table[(shown.judged | ~named).all(axis=1) & shown.judged.any(axis=1)]


def _findings(
    analysis: Analysis, shown: Shown, instructed: bool, words: Wording, fewest: int
) -> list[Json]:
    remedies, found = _own_rows(analysis, "remedies", shown), []
    for model, name in enumerate(analysis.study.model_names):
        own = remedies[remedies["model"] == name].iloc[shown.leads.clip(0)].assign(name=shown.names)
        judged = own[shown.judged[:, model]]
        compared = _disparities(analysis, shown, model, fewest)
        if said := " ".join(
            findings(judged, compared, shown.own.columns, instructed, words, fewest)
        ):
            found.append({"model": name, "by": " and ".join(shown.own.columns), "text": said})
    return found


def _disparities(analysis: Analysis, shown: Shown, model: int, fewest: int) -> pd.DataFrame:
    """Only a large stratum is named. Its figures are given if it stands alone, with many events."""
    rows, own = _own_rows(analysis, "disparities", shown), shown.own
    rows = rows[rows["model"] == analysis.study.model_names[model]]
    events = own.event_rows(model_table(model))
    parents = own.parents(compared_within(own.columns))
    many = np.minimum(events, np.bincount(parents, events)[parents] - events) >= fewest
    strata = (
        rows.assign(parent=parents, exact=many).iloc[shown.leads.clip(0)].reset_index(drop=True)
    )
    strata["exact"] &= ~(shown.joined | shown.withheld[:, model])
    strata["differs"] &= shown.judged[:, model]
    return strata.assign(name=shown.names)


def _table(shown: Shown, strata: pd.DataFrame, everyone: Row, words: Wording) -> Json:
    changes = advice.changes(strata)
    others = strata[~strata["action"].isin(CHANGES)].sort_values(
        "action", ascending=False, kind="stable"
    )
    rows = [_row(row, words) for row in pd.concat([changes, others]).head(_MOST_ROWS).itertuples()]
    in_view = min(len(changes), _MOST_IN_VIEW)
    if in_view and len(rows) <= _MOST_IN_VIEW:
        in_view = len(rows)
    return {
        "total": advice.network_gain(strata, everyone, words) if everyone else "",
        "by": " and ".join(shown.own.columns),
        "actions": advice.actions_taken(strata, words),
        "in_view": rows[:in_view],
        "others": rows[in_view:],
        "unlisted": len(strata) - len(rows),
    }


def _row(row: Row, words: Wording) -> Json:
    return {
        "name": row.name,
        "advice": f"{capitalized(advice.what_to_do(row, words))}.",
        "before": words.estimate(row.gain, row.gain_low, row.gain_high),
        "after": words.estimate(row.new_gain, row.new_gain_low, row.new_gain_high),
    }
