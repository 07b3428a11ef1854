"""What the page shows of all patients together."""

from itertools import groupby

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.table import curves
from netbenefit_spark.analysis.grid import Grid, uncertainty_basis
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.arrays import Array, Bools, Floats, ratio
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.patients import (
    cohorts,
    grouped_by,
    has_another_treat_all,
    models_share_patients,
)
from netbenefit_spark.report.theme import (
    PALETTE,
    VERDICTS,
    avoided_limits,
    benefit_limits,
    colour,
    dashed,
    gain_limits,
    last_threshold,
)
from netbenefit_spark.report.words import verdicts
from netbenefit_spark.report.words.rules import alert_rule, has_rules
from netbenefit_spark.report.words.sentences import Wording, capitalized, percent, preference
from netbenefit_spark.study.names import TREAT_ALL, TREAT_NONE

_DECIMALS = 10
_ENDS = "", "_low", "_high"
_POOLED = ["gain", "gain_low", "gain_high", "new_site_gain_low", "new_site_gain_high"]


def overall_data(analysis: Analysis, shown: Shown, figures: Grid, words: Wording) -> Json:
    """`shown` has all patients, and `figures` their shown figures at every threshold."""
    names, options, grid = analysis.study.model_names, analysis.options, analysis.context.thresholds
    exact, own = analysis.grid(curves, shown.tally), options.threshold
    columns = _model_columns(figures, exact, bool(shown.rule.limit))
    benefit, treat_all = columns["net_benefit"], figures["treat_all"][0]
    widest = np.nan_to_num(figures["rows"][0, :, 0]).argmax()
    prevalence = float(np.nan_to_num(figures["prevalence_high"][0, widest, 0]))
    lines = np.concatenate([benefit, treat_all])
    last = last_threshold(np.tile(grid, len(lines)), ratio(lines.ravel(), prevalence), own)
    seen, differ = grid <= last, not models_share_patients(analysis)
    bottom, top = benefit_limits(benefit[:, seen], lines[:, seen], prevalence)
    return {
        "thresholds": grid.tolist(),
        "labels": [percent(threshold) for threshold in grid],
        "preferences": [preference(threshold, words.case) for threshold in grid],
        "costRatios": numbers(exact.axes["threshold"]["cost_ratio"], _DECIMALS),
        # With no stated preference: the middle of the axis, which favours no model.
        "start": int(np.abs(grid - ((grid[0] + last) / 2 if own is None else own)).argmin()),
        "reach": last,
        "positions": _on_strip(grid, grid).round(2).tolist(),
        "limits": {
            "benefit": (bottom, top),
            "standardized": (1.04 * bottom / top, 1.04),
            "avoided": avoided_limits(columns["interventions_avoided"][:, seen]),
        },
        "highestPrevalence": round(prevalence, _DECIMALS),
        "places": words.places,
        "events": words.events,
        "case": words.case,
        "withTheEvent": words.with_the_event,
        "unit": words.rows,
        "scored": words.scored,
        "silenced": words.silenced,
        "limited": bool(words.capacity),
        "treatingAll": words.defaults.treating_all,
        "treatingNone": words.defaults.treating_none,
        "palette": PALETTE,
        "verdicts": [verdict._asdict() for verdict in VERDICTS],
        "differentRows": differ,
        "treatAll": capitalized(words.defaults.treat_all),
        "treatNone": capitalized(words.defaults.treat_none),
        "hasRules": has_rules(words),
        "models": [
            {
                "name": row.model,
                "marker": not analysis.context.scales[m].is_risk,
                "colour": colour(m),
                "dashed": dashed(m),
                "ranges": "" if shown.too_few[0, m] else verdicts.ranges(row, words),
                "patients": _patients(figures.isel(model=[m]), shown, words) * differ,
                "strip": _strip(grid, figures["verdict"][0, m]),
                "at": [
                    verdicts.model_at(at, words) | {"rule": capitalized(alert_rule(at, words))}
                    for at in figures.isel(model=[m]).records()
                ],
            }
            for m, row in enumerate(analysis.grid(summary, shown.tally).records())
        ],
        "curves": [_packed(columns, m) for m in range(len(names))],
        "cohorts": [
            {"models": models, **_packed(_treat_all_columns(figures), models[0])}
            for models in _with_one_treat_all(analysis, shown, exact)
        ],
        "pooled": options.pool
        and [_pooled(analysis, name, seen, prevalence, words) for name in names],
    }


def picture_rows(analysis: Analysis, figures: Grid) -> pd.DataFrame:
    """Return the shown figures of all patients in the form of the curves table, for drawing."""
    models = figures.frame().rename(columns={"events": "event_rows"})
    models["uncertainty"] = uncertainty_basis(analysis.study)
    models = models.assign(alerts=np.nan) if analysis.study.silenced else models
    widest = models[models["model"] == models["model"][models["rows"].fillna(0).idxmax()]]
    defaults = (
        widest.assign(
            model=name, net_benefit=benefit, net_benefit_low=np.nan, net_benefit_high=np.nan
        )
        for name, benefit in ((TREAT_ALL, widest["treat_all"]), (TREAT_NONE, 0.0))
    )
    return pd.concat([models, *defaults], ignore_index=True)


def _with_one_treat_all(analysis: Analysis, shown: Shown, exact: Grid) -> list[list[int]]:
    """Split each cohort of models further, if its models' bands of risk give other event rates."""

    def are_alike(*models: int) -> bool:
        return not has_another_treat_all(*(exact.isel(model=[m]).frame() for m in models))

    each = ([m for m in cohort if not shown.too_few[0, m]] for cohort in cohorts(analysis))
    return [group for cohort in each for group in grouped_by(are_alike, cohort)]


def _patients(figures: Grid, shown: Shown, words: Wording) -> str:
    """Say whom one model was judged on."""
    rows, prevalence = (figures[name].flat[0] for name in ("rows", "prevalence"))
    if not rows > 0:
        return ""
    rate = f", with an event rate of {percent(prevalence)}" if prevalence >= 0 else ""
    return f"Judged on {shown.rule.said(rows)} {words.rows}{rate * (not words.silenced)}."


def _model_columns(figures: Grid, exact: Grid, is_rounded: bool) -> dict[str, Floats]:
    """Return the page's columns by (model, threshold)."""
    own = {name: values[0] for name, values in figures.columns.items()}
    columns = {name + end: own[name + end] for name in ("net_benefit", "gain") for end in _ENDS}
    columns |= _impact(own["found"], own["needless"], own["missed"], own["n"])
    derived = {f"standardized_net_benefit{end}" for end in _ENDS} | {"interventions_avoided"}
    columns |= {name: exact[name][0, : len(own["n"])] for name in sorted(derived)}
    if is_rounded:
        low, high = (
            [ratio(own[f"net_benefit{end}"], own[f"prevalence{side}"]) for side in _ENDS[1:]]
            for end in _ENDS[1:]
        )
        avoided = ratio(
            own["net_benefit"] - own["treat_all"], ratio(1, exact.axes["threshold"]["cost_ratio"])
        )
        columns |= {
            "standardized_net_benefit": ratio(own["net_benefit"], own["prevalence"]),
            "standardized_net_benefit_low": np.minimum(*low),
            "standardized_net_benefit_high": np.maximum(*high).clip(max=1),
            "interventions_avoided": np.where(
                np.isnan(columns["interventions_avoided"]), np.nan, avoided
            ),
        }
    return {name: np.where(own["rows"] > 0, values, np.nan) for name, values in columns.items()}


def _treat_all_columns(figures: Grid) -> dict[str, Floats]:
    own = {name: values[0] for name, values in figures.columns.items()}
    return {
        "net_benefit": own["treat_all"],
        "standardized_net_benefit": ratio(own["treat_all"], own["prevalence"]),
        "prevalence": own["prevalence"],
        **_impact(
            own["all_found"], own["all_needless"], own["events"] - own["all_found"], own["n"]
        ),
    }


def _impact(found: Floats, needless: Floats, missed: Floats, n: Floats) -> dict[str, Floats]:
    counts = {"flagged": found + needless, "found": found, "needless": needless, "missed": missed}
    # Under censoring, the events missed are a difference of two estimates, and can fall below 0.
    return {name: ratio(np.where(count < 0, np.nan, count), n) for name, count in counts.items()}


def _packed(columns: dict[str, Floats], model: int) -> Json:
    return {name: numbers(values[model], _DECIMALS) for name, values in columns.items()}


def _on_strip(thresholds: Floats, grid: Floats) -> Floats:
    """Return how far along the strip of verdicts each lies, in percent of its true scale."""
    return np.nan_to_num(100 * ratio(thresholds - grid[0], grid[-1] - grid[0]))


def _strip(grid: Floats, verdicts: Array) -> list[tuple[str, float]]:
    """Return each run of one verdict, with its width. It reaches halfway to the next threshold."""
    widths = np.diff(_on_strip(np.array([grid[0], *(grid[1:] + grid[:-1]) / 2, grid[-1]]), grid))
    runs = groupby(zip(verdicts, widths, strict=True), lambda cell: cell[0] or "unknown")
    return [(verdict, round(sum(width for _, width in run), 2)) for verdict, run in runs]


def _pooled(analysis: Analysis, model: str, seen: Bools, prevalence: float, words: Wording) -> Json:
    pooled = analysis.pool().pooled
    rows = (
        pooled[pooled["model"] == model].set_index("threshold").reindex(analysis.context.thresholds)
    )
    figures = rows[_POOLED].to_numpy(float)[seen]
    return {
        "at": [verdicts.new_site_at(row, words) for row in rows.itertuples()],
        "limits": gain_limits(figures, figures, prevalence),
        **{name: numbers(rows[name], _DECIMALS) for name in _POOLED},
    }
