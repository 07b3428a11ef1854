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
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from netbenefit_spark.monitoring.lives import Record
from netbenefit_spark.report.alerts import alerts_data
from netbenefit_spark.report.comparison import comparison_data
from netbenefit_spark.report.disclosure.figures import shown_figures
from netbenefit_spark.report.disclosure.shown import Shown, shown_groupings
from netbenefit_spark.report.figures.decision import picture_of
from netbenefit_spark.report.instructions import findings_of, instructions
from netbenefit_spark.report.overall import overall_data, picture_rows
from netbenefit_spark.report.packing import Json, in_reading_order, pack
from netbenefit_spark.report.page_data import page_data
from netbenefit_spark.report.patients import everyone
from netbenefit_spark.report.theme import PALETTE, VERDICTS
from netbenefit_spark.report.views import View, views_of
from netbenefit_spark.report.words import findings
from netbenefit_spark.report.words.breaches import fall_notices, open_breaches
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
    only if it shows no figure that has to be rounded.
    """
    study, options, rule = analysis.study, analysis.options, RoundingRule(presentation.min_patients)
    words = Wording.of(analysis, presentation.event_name)._replace(for_analyst=False)
    outages = outage_notices(outages_of(analysis.counts), numbers=False)
    common: dict[str, Any] = {
        "title": presentation.name
        or f"Would a model improve decisions about {study.outcome_name}?",
        "made": made,
        "notices": list(map(words.plain, outages)),
        "study": study,
        "rule": rule,
        "style": _style(),
    }
    if analysis.context.outages and not analysis.counts.rows_used:
        return _template("outage.html").render(common)
    if not (groupings := shown_groupings(analysis, rule)):
        return _template("withheld.html").render(common)
    overall = groupings[0]
    figures = shown_figures(analysis, overall, analysis.context.thresholds, words.resolution).grid
    data = overall_data(analysis, overall, figures, words)
    data["breaches"] = open_breaches(analysis, breaches, rule.fewest)
    if study.pairs:
        data["comparison"] = comparison_data(analysis, overall, figures, data, words, rule.fewest)
    if study.silenced:
        data["alerts"] = alerts_data(analysis, overall, figures, data["start"], words, rule.fewest)
    views, data, packed = _fitted(analysis, groupings, data, words, rule)
    threshold, advises = data["thresholds"][data["start"]], options.threshold is not None
    # The drawn picture is exact, and its caption has the number of rows left out.
    left_out = [
        *rows_left_out(analysis.counts, options).values(),
        *analysis.overall["rows_excluded"].flat,
    ]
    if (
        overall.rule.limit
        or overall.too_few.any()
        or any(map(rule.is_small, filter(None, left_out)))
    ):
        picture = None
    picture = picture or picture_of(picture_rows(analysis, figures), options.threshold)
    falls = fall_notices(analysis, breaches, rule.fewest)
    return _template("report.html").render(
        common | _facts(analysis, figures, words, rule),
        notices=list(map(words.plain, [*outages, *analysis.mistakes, *falls])),
        data=data,
        packed=packed,
        words=words,
        views=views,
        positions=[view.position(threshold) for view in views],
        worst=partial(findings.worst_strata, threshold=threshold, words=words),
        advised=advises and instructions(analysis, overall, words, rule),
        findings=lambda view: findings_of(analysis, view.shown, words) if advises else [],
        picture=base64.b64encode(picture).decode(),
        pool=options.pool,
        library=_library(),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def _facts(analysis: Analysis, figures: Grid, words: Wording, rule: RoundingRule) -> dict[str, Any]:
    study, options = analysis.study, analysis.options
    cautions = analysis.data_cautions(rule) + method_cautions(
        analysis.context, analysis.overall, rule
    )
    cautions = [words.plain(caution) for caution in cautions if caution not in analysis.notices]
    if study.weight:
        cautions.append(
            f'Rates, cases missed and needless interventions are weighted by "{study.weight}". '
            f"Numbers of {study.unit} are not."
        )
    rows, prevalence, is_rounded = everyone(analysis, rule)
    return {
        "rows": f"{'about ' * is_rounded}{rows:,.0f}" if rows > 0 else None,
        "prevalence": percent(prevalence) if prevalence >= 0 else None,
        "judged": max(figures.isel(threshold=[0]).records(), key=lambda row: row.rows > 0),
        "left_out": listed_by_reason(rows_left_out(analysis.counts, options), rule)[1],
        "within": shown_length(study.within or 0),
        "silence": study.silence and shown_length(study.silence),
        "cautions": list(filter(None, cautions)),
        "in_use": options.in_use,
        "configured": options.threshold is not None,
        "level": percent(options.level),
    }


def _fitted(
    analysis: Analysis, groupings: list[Shown], overall: Json, words: Wording, rule: RoundingRule
) -> tuple[list[View], Json, str]:
    """Return the groupings at as many thresholds as fit, all the page's data, and those packed."""
    room = float(_ROOM)
    # How well numbers compress is known only afterwards.
    for _ in range(3):
        views = views_of(analysis, groupings, words, room, overall["start"], overall["reach"])
        data = page_data(analysis, views, overall, words, rule)
        if len(packed := pack(data)) <= _MOST_BYTES:
            break
        room *= 0.85 * _MOST_BYTES / len(packed)
    return views, data, packed


def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Text that is marked as safe is the page's own, or has been through here already.
        finalize=lambda value: in_reading_order(value) if type(value) is str else value,
    ).get_template(name)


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
