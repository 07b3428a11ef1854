"""The report: one HTML file that opens offline."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import jinja2

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions import data_cautions, method_cautions
from netbenefit_spark.analysis.disclosure import Disclosure, protect
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.report.overall import overall_data
from netbenefit_spark.report.packing import Json, pack
from netbenefit_spark.report.sentences import percent
from netbenefit_spark.report.shown import shown_groupings
from netbenefit_spark.report.strata import groupings_data

_SCRIPTS = (
    *("data", "text", "charts", "verdicts", "curve", "table", "groups"),
    *("detail", "pooling", "difference", "trend", "main"),
)
_ROOM = 2_200_000  # numbers in the groupings
_MOST_BYTES = 4_700_000  # of data, beside as much again of plotly


def render_report(
    analysis: Analysis,
    pooling: Pooling | None,
    made: Mapping[str, str],
    *,
    min_patients: int = 11,
    event_name: str = "true cases",
    title: str | None = None,
) -> str:
    """`made` is shown as it is, under "How it was made". `event_name` is a plural."""
    study = analysis.study
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    common = {
        "title": title or f"Would a model improve decisions about {study.outcome}?",
        "made": made,
        "study": study,
        "min_patients": min_patients,
        "style": _asset("report.css") + _asset("media.css"),
    }
    disclosure = Disclosure(list(analysis.tallies), {})
    if min_patients > 1:
        disclosure = protect(analysis.counts, min_patients)
    if not disclosure.tallies:
        return templates.get_template("withheld.html").render(common)
    data = overall_data(analysis, pooling, event_name)
    return templates.get_template("report.html").render(
        common | _facts(analysis),
        data=data,
        packed=_packed(analysis, pooling, disclosure, data),
        pool=pooling and pooling.sites["by"].iloc[0],
        sites=pooling and int(pooling.pooled["sites"].max()),
        library=_library(),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _facts(analysis: Analysis) -> dict[str, Any]:
    study, options, everyone = analysis.study, analysis.options, analysis.summary.iloc[0]
    cautions = data_cautions(analysis.counts) + method_cautions(analysis.counts, options)
    if study.clustered:
        cautions.append(
            "A patient can have several rows. Any interval shown allows for that; "
            'wherever this page counts "patients", it counts rows.'
        )
    if study.weight:
        cautions.append(f'Rates are weighted by "{study.weight}"; numbers of patients are not.')
    cautions += [
        f"Using {model} is charged a harm of {harm * 100:g} per 100 patients."
        for model, harm in (options.harm or {}).items()
        if harm
    ]
    grid = options.grid(study)
    if len(grid) > 1 and 0 < everyone["prevalence"] < grid[0]:
        cautions.append(
            f"The outcome is rarer than the lowest threshold analysed, {percent(grid[0])}. "
            "Lower thresholds may matter here."
        )
    known = everyone["prevalence"] >= 0
    return {
        "rows": f"{everyone['rows_used']:,}",
        "prevalence": percent(everyone["prevalence"]) if known else None,
        "cautions": cautions,
        "configured": options.threshold is not None,
        "level": percent(options.level),
    }


def _packed(analysis: Analysis, pooling: Pooling | None, disclosure: Disclosure, data: Json) -> str:
    shown, room = shown_groupings(analysis, disclosure), float(_ROOM)
    # How well numbers compress is known only afterwards.
    for _ in range(3):
        groupings = groupings_data(analysis.study, shown, pooling, data, room)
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
