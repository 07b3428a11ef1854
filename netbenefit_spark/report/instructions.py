"""What to do at the decision threshold, for the page and the terminal alike."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.decisions.actions import CHANGES
from netbenefit_spark.analysis.disparities.table import compared_within
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.arrays import Bools
from netbenefit_spark.counts.tables import model_table
from netbenefit_spark.report.disclosure.figures import GAIN, shown_figures
from netbenefit_spark.report.disclosure.rates import to_the_grain
from netbenefit_spark.report.disclosure.shown import Shown, shown_of
from netbenefit_spark.report.packing import Json
from netbenefit_spark.report.patients import models_share_patients
from netbenefit_spark.report.words import advice
from netbenefit_spark.report.words.disparities import findings
from netbenefit_spark.report.words.sentences import Row, Wording, capitalized
from netbenefit_spark.study.names import label_of

_MOST_ROWS = 2_000
_TOO_FEW = "too few patients were scored here to show why"
_NEW_GAIN = [f"new_{name}" for name in GAIN]


def instructions(analysis: Analysis, overall: Shown, words: Wording, rule: RoundingRule) -> Json:
    """Return the decisions of the grouping that can act on them, or else that of all patients.

    `changes` has the strata that should change something, those that gain most first.
    """
    study, acting = analysis.study, analysis.options.instructed(analysis.study)
    strata = of_all = _decisions(analysis, overall, words)
    has_unlisted = False
    if acting:
        known = (tally for tally in analysis.tallies if tally.columns == acting)
        tally = next(known, None) or analysis.analysed.tally(acting)
        shown = shown_of(analysis, tally, rule)
        own, has_unlisted = _decisions(analysis, shown, words), shown.has_unlisted
        strata, acting = (own, acting) if len(own) else (of_all, ())
    changes = advice.changes(strata) if acting else strata
    others = strata[~strata["action"].isin(CHANGES) & bool(acting)]
    others = others.sort_values("action", ascending=False, kind="stable")
    rows = [_row(row, words) for row in pd.concat([changes, others]).head(_MOST_ROWS).itertuples()]
    everyone = next(of_all.itertuples(), None)
    return {
        "by": " and ".join(acting),
        "actions": advice.actions_taken(strata, words),
        "changes": rows[: len(changes)],
        "others": rows[len(changes) :],
        "has_unlisted": has_unlisted or len(strata) > len(rows),
        "whose": advice.whose_gains(strata, models_share_patients(analysis)),
        "total": advice.network_gain(strata, everyone, words) if acting and everyone else "",
        "caution": advice.before_switching(strata),
        "none_in_use": not analysis.options.model_in_use(study),
    }


def findings_of(analysis: Analysis, shown: Shown, words: Wording) -> list[Json]:
    """Return what the disparities and the remedies show of a grouping, for each model."""
    columns, found = shown.tally.columns, []
    instructed = columns == analysis.options.instructed(analysis.study)
    for model, name in enumerate(analysis.study.model_names):
        remedies, compared = remedies_and_disparities(analysis, shown, model)
        if said := " ".join(findings(remedies, compared, columns, instructed, words, shown.rule)):
            found.append({"model": name, "text": said})
    return found


def remedies_and_disparities(
    analysis: Analysis, shown: Shown, model: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a model's rows of the two tables, for the strata in which it may be judged."""
    tally, name = shown.tally, analysis.study.model_names[model]
    events = tally.event_rows(model_table(model))
    parents = tally.parents(compared_within(tally.columns))
    rest = np.bincount(parents, events)[parents] - events
    remedies, compared = (_rows(analysis, table, shown) for table in ("remedies", "disparities"))
    tables = (
        remedies[remedies["model"] == name],
        compared[compared["model"] == name].assign(
            stratum=np.arange(len(events)), parent=parents, event_rows=events, rest_event_rows=rest
        ),
    )
    judged = ~shown.too_few[shown.listed, model]
    remedies, compared = (t.iloc[shown.listed].assign(name=shown.names)[judged] for t in tables)
    return remedies, compared


def _rows(analysis: Analysis, table: str, shown: Shown) -> pd.DataFrame:
    rows = analysis.table(table)
    rows = rows[rows["by"] == label_of(shown.tally.columns)]
    return rows.drop(columns=list(analysis.study.stratum_names))


def _decisions(analysis: Analysis, shown: Shown, words: Wording) -> pd.DataFrame:
    """Each listed stratum keeps its decision. Only the figures beside the decision are rounded."""
    table = _rows(analysis, "decisions", shown).iloc[shown.listed]
    table = table.assign(name=shown.names, rise=table["new_gain"] - table["gain"])
    names, too_few = np.array(analysis.study.model_names, object), shown.too_few[shown.listed]
    live, advised = (table[[column]].to_numpy() == names for column in ("in_use", "model"))
    if shown.rule.limit and len(table):
        threshold = np.array([analysis.options.threshold])
        figures = shown_figures(analysis, shown, threshold, words.resolution).grid
        # The stratum's patients are those of the model in use, or else those of the widest model.
        anchor = np.lexsort((np.nan_to_num(figures["rows"][..., 0]), advised, live))[:, -1]
        own = {n: v[np.arange(len(table)), anchor, 0] for n, v in figures.columns.items()}
        table = _rounded(table, pd.DataFrame(own, table.index), live.any(axis=1), words)
    # A reason could describe the few patients that the model in use, or the model advised, scored.
    rests_on_few = (too_few & (live | advised)).any(axis=1) | too_few.all(axis=1)
    return table.assign(reason=table["reason"].mask(rests_on_few, _TOO_FEW))


def _rounded(
    exact: pd.DataFrame, own: pd.DataFrame, is_live: Bools, words: Wording
) -> pd.DataFrame:
    """`own` has the shown figures of each stratum's model."""
    before, after = exact[GAIN].to_numpy(float), exact[_NEW_GAIN].to_numpy(float)
    today = np.where(is_live[:, None], own[GAIN], before)
    changed = to_the_grain(after.T, own["grain"].to_numpy(), words.resolution).T
    stays = np.isclose(before, after, rtol=0, atol=1e-15, equal_nan=True).all(axis=1, keepdims=True)
    rounded = exact.assign(n=own["n"], rows=own["rows"])
    rounded["rise"] = np.rint(exact["rise"] / own["grain"]) * own["grain"]
    rounded[GAIN], rounded[_NEW_GAIN] = today, np.where(stays, today, changed)
    # A tipping point is a ratio of TP and FP, so a percent of a few events would tell their number.
    tipping = exact["tipping_point"]
    is_telling = (tipping < 1) & own[["found", "missed"]].isna().any(axis=1)
    rounded["tipping_point"] = (np.floor(tipping * 20) / 20).mask(is_telling, advice.SOME_SHARE)
    rounded["rows_needed"] = exact["rows_needed"].astype(float).mask(own["few_events"])
    return rounded


def _row(row: Row, words: Wording) -> Json:
    return {
        "name": row.name,
        "advice": capitalized(advice.what_to_do(row, words)),
        "today": words.figure(row.gain),
        "before": words.estimate(row.gain, row.gain_low, row.gain_high),
        "after": words.estimate(row.new_gain, row.new_gain_low, row.new_gain_high),
    }
