"""The report: one HTML file that opens offline."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2

from netbenefit_spark.analysis.assumptions import method_cautions
from netbenefit_spark.analysis.cautions import listed_by_reason
from netbenefit_spark.analysis.disclosure import Disclosure, protect
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.outages.effects import outages_of
from netbenefit_spark.analysis.outages.sentences import outage_notices
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.analysis.summary import summary
from netbenefit_spark.analysis.unscored import rows_left_out
from netbenefit_spark.report.overall import overall_data
from netbenefit_spark.report.packing import Json, pack
from netbenefit_spark.report.sentences import percent
from netbenefit_spark.report.strata import groupings_data
from netbenefit_spark.study.options import Presentation

_SCRIPTS = (
    *("data", "text", "charts", "verdicts", "curve", "table", "groups"),
    *("detail", "pooling", "difference", "trend", "main"),
)
_ROOM = 2_200_000  # numbers in the groupings
_MOST_BYTES = 4_700_000  # of data, beside as much again of plotly


def render_report(result: Result, made: Mapping[str, str], presentation: Presentation) -> str:
    """`made` is shown as it is, under "How it was made"."""
    min_patients, title = presentation.min_patients, presentation.name
    study = result.study
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    common: dict[str, Any] = {
        "title": title or f"Would a model improve decisions about {study.outcome_name}?",
        "made": made,
        "notices": outage_notices(outages_of(result.counts), numbers=False),
        "study": study,
        "min_patients": min_patients,
        "style": _asset("report.css") + _asset("media.css"),
    }
    disclosure = Disclosure(list(result.tallies), {})
    if result.context.outages and not result.counts.rows_used:
        return templates.get_template("outage.html").render(common)
    if min_patients > 1:
        disclosure = protect(result.analysed, min_patients)
    if not disclosure.tallies:
        return templates.get_template("withheld.html").render(common)
    overall = result.grid(summary, disclosure.tallies[0])
    # Beside a withheld stratum, the events of a model's unscored rows would give it back.
    withholds = any(strata.any() for strata in disclosure.withheld.values())
    fewest = result.counts.rows_read + 1 if withholds else min_patients
    data = overall_data(result, disclosure.tallies[0], overall, presentation)
    return templates.get_template("report.html").render(
        common | _facts(result, overall, fewest),
        notices=[*common["notices"], *result.mistakes],
        data=data,
        packed=_packed(result, disclosure, data),
        pool=result.options.pool,
        sites=result.options.pool and int(result.pool().pooled["sites"].max()),
        library=_library(),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _facts(result: Result, overall: Grid, fewest: int) -> dict[str, Any]:
    study, options = result.study, result.options
    everyone = max(overall.records(), key=lambda row: row.rows_used)
    cautions = result.data_cautions(fewest) + method_cautions(
        result.analysed, result.context, overall
    )
    cautions = [caution for caution in cautions if caution not in result.notices]
    left_out = rows_left_out(result.counts, options)
    used = result.counts.rows_read - sum(left_out.values())
    if study.weight:
        cautions.append(f'Rates are weighted by "{study.weight}"; numbers of {study.unit} are not.')
    known = everyone.prevalence >= 0
    return {
        "rows": f"{used:,}",
        "left_out": listed_by_reason(left_out)[1],
        "prevalence": percent(everyone.prevalence) if known else None,
        "cautions": cautions,
        "configured": options.threshold is not None,
        "level": percent(options.level),
    }


def _packed(result: Result, disclosure: Disclosure, data: Json) -> str:
    room = float(_ROOM)
    # How well numbers compress is known only afterwards.
    for _ in range(3):
        groupings = groupings_data(result, disclosure, data, room)
        packed = pack(data | {"groupings": groupings})
        if len(packed) <= _MOST_BYTES:
            break
        room *= 0.85 * _MOST_BYTES / len(packed)
    return packed


def _asset(name: str) -> str:
    return (files("netbenefit_spark") / "report" / "page" / name).read_text(encoding="utf-8")


def _library() -> str:
    source = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    return source.replace("</script", r"<\/script")
