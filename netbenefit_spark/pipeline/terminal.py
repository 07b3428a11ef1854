"""The short summary that ends a run."""

import textwrap
from collections.abc import Iterator
from typing import Any

import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.pooling import Pooling
from netbenefit_spark.errors import without_secrets
from netbenefit_spark.pipeline.settings import AnalysisSettings
from netbenefit_spark.report import sentences
from netbenefit_spark.study.names import OVERALL, label_of

_MOST_NAMED = 5
_VERDICTS = {
    "useful": "It beats both treating everyone and treating no one.",
    "harmful": "It does worse than treating everyone or no one.",
    "uncertain": "Whether it beats both treating everyone and treating no one is uncertain.",
}


def closing_summary(
    analysis: Analysis,
    pooling: Pooling | None,
    settings: AnalysisSettings,
    manifest: dict[str, Any],
) -> str:
    lines = [
        f"Rows: {manifest['rows_used']:,} used, "
        f"{manifest['rows_read'] - manifest['rows_used']:,} left out."
    ]
    if analysis.study.date:
        lines.append(
            f"Dates: {'; '.join(dict.fromkeys(str(o.window) for o in analysis.counts.origins))}."
        )
    if pending := {
        day: entry["share"]
        for day, entry in manifest["pending_by_date"].items()
        if entry["pending"]
    }:
        worst = max(pending, key=pending.__getitem__)
        lines.append(
            f"Labels are pending on {len(pending):,} of those days, most on {worst} "
            f"({sentences.percent(pending[worst])})."
        )
    if manifest.get("store"):
        lines.append(f"Store: {manifest['store']}.")
    threshold = analysis.options.threshold
    if threshold is not None:
        lines.append(
            f"Your threshold: {sentences.percent(threshold)}, where "
            f"{sentences.preference(threshold)}."
        )
    overall = analysis.summary[analysis.summary["by"] == OVERALL]
    for row in overall.to_dict("records"):
        lines += ["", row["model"], f"  {_ranges(row)}"]
        if threshold is not None:
            lines += [
                f"  {line}"
                for line in _at_threshold(
                    analysis, pooling, row["model"], settings.presentation.event_name
                )
            ]
    lines += ["", *(f"Note: {caution}" for caution in manifest["cautions"])]
    wrapped = [
        textwrap.fill(printable(line), 100, subsequent_indent="    ", break_on_hyphens=False)
        for line in lines
    ]
    return "\n".join(
        [*wrapped, f"Results are in {without_secrets(settings.out)}. Start with report.html."]
    )


def printable(text: str) -> str:
    """A stratum's name cannot steer the terminal or forge a log line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _ranges(row: dict[str, Any]) -> str:
    useful, harmful = (
        sentences.percent_ranges(row[f"{kind}_thresholds"]) for kind in ("useful", "harmful")
    )
    if not (useful or harmful or row["uncertain_thresholds"]):
        return "No verdict at any threshold: the reason column of curves.csv says why."
    said = (
        f"Useful at thresholds of {useful}."
        if useful
        else "Not shown to be useful at any threshold."
    )
    return said + f" Harmful at {harmful}." * bool(harmful)


def _at_threshold(
    analysis: Analysis, pooling: Pooling | None, model: str, events: str
) -> Iterator[str]:
    threshold = analysis.options.threshold or 0
    rows = analysis.curves[analysis.curves["threshold"] == threshold]
    rows = rows[rows["model"] == model]
    overall, at = rows.iloc[0], f"At {sentences.percent(threshold)}"
    if pd.isna(overall["net_benefit"]):
        yield f"{at} there is no estimate: {overall['reason']}."
        return
    meaning = sentences.meaning(overall["net_benefit"], events)
    yield f"{at}, using it is {meaning}. {_VERDICTS.get(overall['verdict'], '')}"
    for grouping in analysis.study.asked_groupings:
        strata = rows[rows["by"] == label_of(grouping)]
        harmful = strata[strata["verdict"] == "harmful"].sort_values("gain_high", kind="stable")
        names = ["/".join(key) for key in harmful[list(grouping)].to_numpy()[:_MOST_NAMED]]
        which = f" ({', '.join(names)}{', ...' * (len(harmful) > _MOST_NAMED)})" * bool(names)
        useful, uncertain = ((strata["verdict"] == v).sum() for v in ("useful", "uncertain"))
        unjudged = int(strata["verdict"].isna().sum())
        yield (
            f"By {label_of(grouping)}: useful in {useful:,}, harmful in {len(harmful):,}{which}, "
            f"uncertain in {uncertain:,}{f', no verdict in {unjudged:,}' * bool(unjudged)}."
        )
    if pooling:
        pooled = pooling.pooled.set_index(["model", "threshold"]).loc[model, threshold]
        if pd.notna(chance := pooled["p_useful_new_site"]):
            shown = "over 99%" if chance > 0.99 else f"{chance:.0%}"
            yield f"The chance that it is useful at a new {analysis.options.pool} is {shown}."
