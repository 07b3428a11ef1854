"""The report: one HTML file that opens offline."""

import base64
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.assumptions import method_cautions
from netbenefit_spark.analysis.cautions.data import listed_by_reason
from netbenefit_spark.analysis.cautions.outage_effects import outages_of
from netbenefit_spark.analysis.cautions.outage_sentences import outage_notices
from netbenefit_spark.analysis.estimation.unscored import rows_left_out
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.monitoring.lives import Record
from netbenefit_spark.report.alerts import alerts_data
from netbenefit_spark.report.disclosure.protection import protect
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.figures.decision import picture_of
from netbenefit_spark.report.instructions import instructions
from netbenefit_spark.report.overall import overall_curves, overall_data, overall_summary
from netbenefit_spark.report.packing import Json, pack, places_for
from netbenefit_spark.report.page_data import page_data
from netbenefit_spark.report.theme import PALETTE, VERDICTS
from netbenefit_spark.report.views import View, views_of
from netbenefit_spark.report.words import findings
from netbenefit_spark.report.words.breaches import fall_notices, open_breaches
from netbenefit_spark.report.words.comparison import comparison_data
from netbenefit_spark.report.words.sentences import Wording, percent
from netbenefit_spark.study.dates import shown_length
from netbenefit_spark.study.options import Presentation

_SCRIPTS = (
    *("data", "text", "charts", "verdicts", "curve", "table", "groups"),
    *("detail", "pooling", "difference", "trend", "alerts", "main"),
)
_ROOM = 2_200_000  # numbers in the groupings
_MOST_BYTES = 4_500_000  # of data, beside as much again of plotly


def render_report(
    analysis: Analysis,
    made: Mapping[str, str],
    presentation: Presentation,
    picture: bytes | None = None,
    breaches: Sequence[Record] = (),
) -> str:
    """`made` is shown as it is, under "How it was made".

    `picture` is the PNG of the overall decision curve, if it has been drawn. The page takes it
    only if no figure of all patients has to be changed or withheld.
    """
    min_patients, title = presentation.min_patients, presentation.name
    study = analysis.study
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
        "notices": outage_notices(outages_of(analysis.counts), numbers=False),
        "study": study,
        "min_patients": min_patients,
        "style": _style(),
    }
    if analysis.context.outages and not analysis.counts.rows_used:
        return templates.get_template("outage.html").render(common)
    if not (groupings := protect(analysis, min_patients)):
        return templates.get_template("withheld.html").render(common)
    overall, curves = (
        overall_summary(analysis, groupings[0]),
        overall_curves(analysis, groupings[0]),
    )
    words = Wording.of(analysis, presentation.event_name)
    words = words._replace(places=places_for(curves["prevalence"][0, -1, 0]))
    # Beside a withheld stratum, the events of a model's unscored rows would give it back.
    withholds = any(shown.withheld.any() for shown in groupings)
    fewest = analysis.counts.rows_read + 1 if withholds else min_patients
    data = overall_data(analysis, curves, overall, words)
    data["breaches"] = open_breaches(analysis, breaches, min_patients)
    if study.pairs:
        gains = curves["gain"][0, : len(study.scores), data["start"]]
        data["comparison"] = comparison_data(
            analysis, groupings[0], gains, data, words, min_patients
        )
    if study.silenced:
        data["alerts"] = alerts_data(
            analysis, groupings[0], curves, data["start"], words, min_patients
        )
    views, data, packed = _fitted(analysis, groupings, data, words, min_patients)
    threshold = data["thresholds"][data["start"]]
    picture = picture if groupings[0].tally is analysis.context.overall else None
    return templates.get_template("report.html").render(
        common | _facts(analysis, overall, fewest),
        notices=[
            *common["notices"],
            *analysis.mistakes,
            *fall_notices(analysis, breaches, min_patients),
        ],
        data=data,
        packed=packed,
        words=words,
        views=views,
        padded=groupings[0].padded_models * (analysis.options.missing_score != "no-alert"),
        positions=[view.position(threshold) for view in views],
        worst=partial(findings.worst_strata, threshold=threshold, words=words),
        advised=analysis.options.threshold is not None
        and instructions(analysis, groupings, words, min_patients),
        picture=_picture(curves, analysis.options.threshold, picture),
        pool=analysis.options.pool,
        sites=analysis.options.pool and int(analysis.pool().pooled["sites"].max()),
        library=_library(),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _facts(analysis: Analysis, overall: Grid, fewest: int) -> dict[str, Any]:
    study, options = analysis.study, analysis.options
    everyone = max(overall.records(), key=lambda row: row.rows_used)
    cautions = analysis.data_cautions(fewest) + method_cautions(analysis.context, overall)
    cautions = [caution for caution in cautions if caution not in analysis.notices]
    left_out = rows_left_out(analysis.counts, options)
    used = analysis.counts.rows_read - sum(left_out.values())
    if study.weight:
        cautions.append(f'Rates are weighted by "{study.weight}"; numbers of {study.unit} are not.')
    known = everyone.prevalence >= 0
    return {
        "rows": f"{used:,}",
        "left_out": listed_by_reason(left_out)[1],
        "prevalence": percent(everyone.prevalence) if known else None,
        "everyone": everyone,
        "within": shown_length(study.within or 0),
        "silence": study.silence and shown_length(study.silence),
        "cautions": cautions,
        "configured": options.threshold is not None,
        "level": percent(options.level),
    }


def _fitted(
    analysis: Analysis, groupings: list[Shown], overall: Json, words: Wording, fewest: int
) -> tuple[list[View], Json, str]:
    """Return the groupings at as many thresholds as fit, all the page's data, and those packed."""
    room = float(_ROOM)
    # How well numbers compress is known only afterwards.
    for _ in range(3):
        views = views_of(analysis, groupings, words, room, overall["start"], overall["reach"])
        data = page_data(analysis, views, overall, words, fewest)
        if len(packed := pack(data)) <= _MOST_BYTES:
            break
        room *= 0.85 * _MOST_BYTES / len(packed)
    return views, data, packed


def _picture(curves: Grid, threshold: float | None, drawn: bytes | None) -> str:
    """Return the decision curve as a PNG in base 64, for readers whose scripts do not run."""
    return base64.b64encode(drawn or picture_of(curves, threshold)).decode()


def _style() -> str:
    colours = PALETTE | {verdict.key: verdict.fill for verdict in VERDICTS}
    colours |= {f"{verdict.key}-ink": verdict.colour for verdict in VERDICTS}
    variables = " ".join(f"--{name}: {value};" for name, value in colours.items())
    return f":root {{ {variables} }}\n{_asset('report.css')}{_asset('media.css')}"


def _asset(name: str) -> str:
    return (files("netbenefit_spark") / "report" / "page" / name).read_text(encoding="utf-8")


def _library() -> str:
    source = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    return source.replace("</script", r"<\/script")
