"""The short summary that ends a run."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import pandas as pd

from netbenefit_spark.analysis.curves import estimates
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.analysis.summary import summary
from netbenefit_spark.report import sentences
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.study import Grouping

_MOST_NAMED = 5
_VERDICTS = {
    "useful": "It beats both treating everyone and treating no one.",
    "harmful": "It does worse than treating everyone or no one.",
    "uncertain": "Whether it beats both treating everyone and treating no one is uncertain.",
}


def closing_summary(result: Result, events: str, manifest: dict[str, Any]) -> str:
    lines = [
        f"Rows: {manifest['rows_used']:,} used, "
        f"{manifest['rows_read'] - manifest['rows_used']:,} left out."
    ]
    if result.study.date:
        lines.append(
            f"Dates: {'; '.join(dict.fromkeys(str(o.window) for o in result.counts.origins))}."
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
    threshold = result.options.threshold
    if threshold is not None:
        lines.append(
            f"Your threshold: {sentences.percent(threshold)}, where "
            f"{sentences.preference(threshold)}."
        )
    asked = [(), *result.study.asked_groupings] if threshold is not None else []
    grids = {
        tally.columns: result.grid(estimates, tally, [threshold or 0])
        for tally in result.tallies
        if tally.columns in asked
    }
    for row in result.grid(summary, result.context.overall).records():
        lines += ["", row.model, f"  {_ranges(row)}"]
        if grids:
            lines += [f"  {line}" for line in _at_threshold(result, grids, row.model, events)]
    lines += ["", *(f"Note: {caution}" for caution in manifest["cautions"])]
    wrapped = [
        textwrap.fill(printable(line), 100, subsequent_indent="    ", break_on_hyphens=False)
        for line in lines
    ]
    return "\n".join(wrapped)


def printable(text: str) -> str:
    """Neutralise control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _ranges(row: SimpleNamespace) -> str:
    useful, harmful = (
        sentences.percent_ranges(text) for text in (row.useful_thresholds, row.harmful_thresholds)
    )
    if not (useful or harmful or row.uncertain_thresholds):
        return "No verdict at any threshold: the reason column of curves.csv says why."
    said = (
        f"Useful at thresholds of {useful}."
        if useful
        else "Not shown to be useful at any threshold."
    )
    return said + f" Harmful at {harmful}." * bool(harmful)


def _at_threshold(
    result: Result, grids: dict[Grouping, Grid], model: str, events: str
) -> Iterator[str]:
    threshold = result.options.threshold or 0
    (overall,), at = grids[()].sel(model=[model]).records(), f"At {sentences.percent(threshold)}"
    if math.isnan(overall.net_benefit):
        yield f"{at} there is no estimate: {overall.reason}."
        return
    meaning = sentences.meaning(overall.net_benefit, events)
    yield f"{at}, using it is {meaning}. {_VERDICTS.get(overall.verdict, '')}"
    for grouping in result.study.asked_groupings:
        strata = list(grids[grouping].sel(model=[model]).records())
        harmful = sorted((s for s in strata if s.verdict == "harmful"), key=lambda s: s.gain_high)
        names = ["/".join(getattr(s, column) for column in grouping) for s in harmful[:_MOST_NAMED]]
        which = f" ({', '.join(names)}{', ...' * (len(harmful) > _MOST_NAMED)})" * bool(names)
        verdicts = Counter(stratum.verdict for stratum in strata)
        useful, uncertain, unjudged = verdicts["useful"], verdicts["uncertain"], verdicts[None]
        yield (
            f"By {label_of(grouping)}: useful in {useful:,}, harmful in {len(harmful):,}{which}, "
            f"uncertain in {uncertain:,}{f', no verdict in {unjudged:,}' * bool(unjudged)}."
        )
    if result.options.pool:
        pooled = result.pool().pooled.set_index(["model", "threshold"]).loc[model, threshold]
        if pd.notna(chance := pooled["p_useful_new_site"]):
            shown = "over 99%" if chance > 0.99 else f"{chance:.0%}"
            yield f"The chance that it is useful at a new {result.options.pool} is {shown}."
