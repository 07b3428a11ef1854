"""All that the page's scripts read."""

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.report import trend
from netbenefit_spark.report.packing import Json
from netbenefit_spark.report.strata import grouping_data
from netbenefit_spark.report.views import View
from netbenefit_spark.report.words import findings
from netbenefit_spark.report.words.sentences import Wording


def page_data(
    analysis: Analysis, views: list[View], overall: Json, words: Wording, rule: RoundingRule
) -> Json:
    """Add the strata to the `overall` data."""
    thresholds, period = overall["thresholds"], analysis.study.period
    data: Json = overall | {
        "smallCount": rule.limit,
        "models": [
            model
            | {
                "at": [
                    findings.with_harms(answer, views, m, t)
                    for answer, t in zip(model["at"], thresholds, strict=True)
                ]
            }
            for m, model in enumerate(overall["models"])
        ],
        "groupings": [grouping_data(analysis, view, overall, words, rule) for view in views],
        "trend": period and trend.trend_data(views, period, words),
    }
    for view, part in zip(views, data["groupings"], strict=True):
        if view.dated:
            part |= trend.places(views, view, data["trend"]["periods"])
    return data
