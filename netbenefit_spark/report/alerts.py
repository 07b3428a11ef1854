"""With --silence: the events caught and the alerts fired at each cut-off, in all patients."""

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.alerts.lead_times import QUARTILES, lead_time_columns
from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.curves.table import curves
from netbenefit_spark.analysis.estimation.dense_sums import dense_sums
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.scales.scale import Scale
from netbenefit_spark.arrays import Bools, ratio
from netbenefit_spark.counts.tables import RISING, WEIGHT
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.words.alerts import amount, catch_and_workload, in_brackets, lead_time
from netbenefit_spark.report.words.rules import alert_rule
from netbenefit_spark.report.words.sentences import Row, Wording, capitalized, per_100

_FEW, _STEPS = 21, 10  # NEWS has 21 values
_NEGLIGIBLE = 0.01  # of the events. Cut-offs that catch fewer are drawn, but not listed
_DECIMALS = 6


def alerts_data(
    analysis: Analysis, shown: Shown, figures: Grid, start: int, words: Wording, fewest: int
) -> list[Json]:
    """Return each model's cut-offs. `shown` has all patients, and `figures` their shown figures."""
    found, exact = [], analysis.grid(curves, shown.tally)
    for model, scale in enumerate(analysis.context.scales):
        by_threshold = list(figures.sel(model=[scale.name]).records())
        leads = [lead_time(row, fewest) for row in exact.sel(model=[scale.name]).records()]
        points = _points(shown, model, scale, by_threshold[0], fewest)
        chosen = pd.Index(points["cutoff"]).get_indexer([row.cutoff for row in by_threshold])
        listed = _spread_out(points) | (points.index == chosen[start])
        found.append(
            {
                **{
                    name: numbers(points[name], _DECIMALS) for name in ("rate", "share", *QUARTILES)
                },
                "labels": [f"{cutoff:.5g}" for cutoff in points["cutoff"]],
                "chosen": chosen.tolist(),  # by threshold: a position among the points, or -1
                "at": [_finding(*each, words) for each in zip(by_threshold, leads, strict=True)],
                "listed": [_row(point, scale) for point in points[listed].itertuples()],
            }
        )
    return found


def _points(shown: Shown, model: int, scale: Scale, curve: Row, fewest: int) -> pd.DataFrame:
    """Return a row for each cut-off that fires an alert, from the cut-off that flags most."""
    tables, rule = shown.tally.tables, shown.rule
    changes = dense_sums(tables[RISING.alerts(model)], ("statuses", "buckets"), WEIGHT)
    exact = changes[:, ::-1].cumsum(axis=1)[:, ::-1]
    needless, caught = np.where(rule.is_small(exact), np.nan, rule.rounded(exact))
    buckets = np.arange(len(caught))
    leads = lead_time_columns(tables[RISING.leads(model)], buckets)
    points = pd.DataFrame(
        {
            "cutoff": scale.cutoffs[buckets],
            "caught": caught,
            "share": ratio(caught, curve.events),
            "rate": ratio(caught + needless, curve.n),
            "alerts_each": ratio(caught + needless, caught),
            **{name: np.where(caught >= fewest, hours[0], np.nan) for name, hours in leads.items()},
        }
    )
    return points[points["cutoff"].notna() & (points["rate"] > 0)].reset_index(drop=True)


def _spread_out(points: pd.DataFrame) -> Bools:
    """Choose the cut-offs to list: all if they are few, or else at even steps along the curve."""
    share = points["share"]
    notable = share >= _NEGLIGIBLE
    if notable.sum() <= _FEW:
        return np.asarray(notable)
    notable &= points.index >= share[::-1].idxmax()  # looser cut-offs only add alerts
    rate = points["rate"][notable]
    along = np.hypot(share[notable].diff(), rate.diff() / rate.max()).fillna(0).cumsum()
    step = (_STEPS * along / (along.max() or 1)).round()
    return np.asarray(points.index.isin(step.drop_duplicates().index))


def _finding(curve: Row, lead: str, words: Wording) -> str:
    if not curve.rows > 0 or curve.reason in MISTAKES:
        return f"No cut-off is chosen: {words.plain(curve.reason)}."
    caught = catch_and_workload(curve.found, curve.found + curve.needless, curve, words)
    return f"{capitalized(alert_rule(curve, words))}. {caught} {lead}".strip()


def _row(point: Row, scale: Scale) -> Json:
    quartiles = f" ({amount(point.lead_time_q1)} to {amount(point.lead_time_q3)})"
    share = in_brackets(point.share) if point.share >= 0 else ""
    return {
        "point": point.Index,
        "name": "{} or {}".format(*scale.cutoff_in_words(point.cutoff)),
        "caught": f"{point.caught:,.0f}{share}",
        "rate": per_100(point.rate),
        "each": amount(point.alerts_each),
        "lead": amount(point.lead_time) + quartiles * bool(point.lead_time >= 0),
    }
