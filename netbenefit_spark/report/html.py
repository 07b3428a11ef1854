"""The report: one HTML file that opens offline."""

from collections.abc import Mapping

from markupsafe import escape

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.pooling import Pooling


def render_report(
    analysis: Analysis,
    pooling: Pooling | None,
    made: Mapping[str, str],
    *,
    min_patients: int = 11,
    event_name: str = "true cases",
    title: str | None = None,
) -> str:
    facts = "".join(f"<dt>{escape(label)}<dd>{escape(text)}" for label, text in made.items())
    return f"<!doctype html><title>{escape(title or 'Net benefit')}</title><dl>{facts}</dl>"
