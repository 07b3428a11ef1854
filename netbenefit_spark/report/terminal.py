"""The short summary that ends a run."""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.data import listed_by_reason
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.curves.table import curves, estimates
from netbenefit_spark.analysis.disparities.table import compared_within
from netbenefit_spark.analysis.estimation.reasons import MOVED, UNSETTLED, WAITS_FOR
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.monitoring.alerts import named_as_harmed
from netbenefit_spark.report.words import advice, alerts, rules, sentences
from netbenefit_spark.report.words.breaches import fall_notices
from netbenefit_spark.report.words.disparities import findings
from netbenefit_spark.study.dates import shown_length
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.study import Grouping

_MOST_NAMED = 5
_VERDICTS = {
    "useful": "It beats both {0.both}.",
    "harmful": "It does worse than {0.either}.",
    "uncertain": "Whether it beats both {0.both} is uncertain.",
}


def closing_summary(analysis: Analysis, events: str, manifest: dict[str, Any]) -> str:
    falls = fall_notices(analysis, (manifest.get("monitor") or {}).get("breaches", ()), 0)
    lines = [line for notice in (*analysis.notices, *falls) for line in (notice, "")]
    lines += _rows_and_labels(analysis, manifest)
    words = sentences.Wording.of(analysis, events)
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
    if question := analysis.study.policy.question:
        lines.append(f"Question: {question}")
    threshold = analysis.options.threshold
    if threshold is not None:
        lines.append(
            f"Your threshold: {sentences.percent(threshold)}, where "
            f"{sentences.preference(threshold, words.case)}."
        )
    asked = [(), *analysis.study.asked_groupings] if threshold is not None else []
    grids = {
        tally.columns: _judged(analysis, tally, threshold or 0)
        for tally in analysis.tallies
        if tally.columns in asked
    }
    for row in analysis.grid(summary, analysis.context.overall).records():
        lines += ["", row.model, f"  {_ranges(row)}"]
        if grids:
            lines += [f"  {line}" for line in _at_threshold(analysis, grids, row.model, words)]
    if grids:
        lines += ["", *_instructions(analysis, words)]
    # A note that came every night would teach people to skip them all.
    nightly = any(origin.checks and origin.checks.as_of for origin in analysis.counts.origins)
    cautions = analysis.data_cautions() if nightly else analysis.cautions
    notes = [caution for caution in cautions if caution not in analysis.notices]
    if nightly:
        lines += ["", f"Intervals: {manifest['uncertainty']}. The report has all the assumptions."]
    lines += [""] * bool(notes) + [f"Note: {note}" for note in notes]
    wrapped = [
        textwrap.fill(printable(line), 100, subsequent_indent="    ", break_on_hyphens=False)
        for line in lines
    ]
    return "\n".join(wrapped)


def _rows_and_labels(analysis: Analysis, manifest: dict[str, Any]) -> Iterator[str]:
    used, (_, why) = manifest["rows_used"], listed_by_reason(manifest["rows_excluded"])
    why = f" ({why})" if why and not any(why in caution for caution in analysis.cautions) else ""
    yield f"Rows: {used:,} used, {manifest['rows_read'] - used:,} left out{why}."
    yield from map(label_line, manifest["labels"])


def label_line(labels: Mapping[str, Any]) -> str:
    """`labels` is an entry of the manifest's."""
    scope = f" at {labels['site']}" * bool(labels["site"])
    scope += f" from {labels['from']} to {labels['to']}" * bool(labels["from"] and labels["to"])
    lack = "match no prediction"
    if seconds := labels.get("within"):
        lack = f"had no prediction on their day or in the {shown_length(seconds)} before"
        if labels.get("before_only"):
            lack = f"had no prediction in the {shown_length(seconds)} before"
            lack += ", so that no alert could have caught them" * bool(labels["unmatched"])
    return f"Labels: {labels['rows']:,}{scope}, of which {labels['unmatched']:,} {lack}."


def _judged(analysis: Analysis, tally: Tally, threshold: float) -> Grid:
    grid = analysis.grid(estimates, tally, [threshold])
    grid.put({"harmed": named_as_harmed(analysis, tally, [threshold])})
    return grid


def printable(text: str) -> str:
    """Neutralise control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _ranges(row: SimpleNamespace) -> str:
    useful, harmful = (
        sentences.percent_ranges(text) for text in (row.useful_thresholds, row.harmful_thresholds)
    )
    if not row.rows_used:
        return "It scored no usable row."
    if not (useful or harmful or row.uncertain_thresholds):
        return "No verdict at any threshold: the reason column of curves.csv says why."
    if row.reason in MISTAKES and not (useful or harmful):
        return "No verdict, until the doubt about its input is settled."
    said = (
        f"Useful at thresholds of {useful}."
        if useful
        else "Not shown to be useful at any threshold."
    )
    said += f" Harmful at {harmful}." * bool(harmful)
    if row.reason in UNSETTLED:
        awaited = WAITS_FOR.get(row.reason, "the doubt about its input to be settled")
        said += f" At some thresholds the verdict waits for {awaited}."
    return said


def _at_threshold(
    analysis: Analysis, grids: dict[Grouping, Grid], model: str, words: sentences.Wording
) -> Iterator[str]:
    threshold = analysis.options.threshold or 0
    strata = {by: list(grid.sel(model=[model]).records()) for by, grid in grids.items()}
    (overall,), at = strata[()], f"At {sentences.percent(threshold)}"
    if math.isnan(overall.net_benefit):
        yield f"{at} there is no estimate: {overall.reason}."
        return
    if overall.reason in MISTAKES:
        yield f"{at} there is no verdict."
    else:
        yield from _verdict(overall, at, words)
        yield from _alerts(analysis, model, words) if words.silenced else ()
    for grouping in analysis.study.asked_groupings:
        yield from _by_stratum(strata[grouping], grouping)
        yield from _findings(analysis, model, grouping, words)
    yield from rules.where_the_limit_binds(strata, words)
    if analysis.options.pool:
        pooled = analysis.pool().pooled.set_index(["model", "threshold"]).loc[model, threshold]
        if pd.notna(chance := pooled["p_useful_new_site"]):
            shown = sentences.chance(chance)
            yield f"The chance that it is useful at a new {analysis.options.pool} is {shown}."


def _verdict(overall: SimpleNamespace, at: str, words: sentences.Wording) -> Iterator[str]:
    meaning = sentences.meaning(overall.net_benefit, words)
    verdict = _VERDICTS.get(overall.verdict, "").format(words.defaults)
    if overall.verdict == "harmful" and overall.net_benefit > 0:
        verdict = f"But it does worse than {words.defaults.treating_all}."
    yield f"{at}, using it is {meaning}. {verdict}"
    yield from filter(None, [rules.rule_in_force(overall, words)])
    if overall.reason in UNSETTLED or overall.verdict is None:
        yield f"{sentences.capitalized(overall.reason)}."


def _alerts(analysis: Analysis, model: str, words: sentences.Wording) -> Iterator[str]:
    grid = analysis.grid(curves, analysis.context.overall, [analysis.options.threshold or 0])
    (curve,) = grid.sel(model=[model]).records()
    yield alerts.catch_and_workload(curve, words)
    yield from filter(None, [alerts.lead_time(curve)])
    yield alerts.against_both_defaults(curve, words)


def _findings(
    analysis: Analysis, model: str, grouping: Grouping, words: sentences.Wording
) -> Iterator[str]:
    strata = _strata(analysis, "remedies", grouping)
    instructed = grouping == analysis.options.instructed(analysis.study)
    compared = _strata(analysis, "disparities", grouping).assign(exact=True)
    own, compared = (table[table["model"] == model] for table in (strata, compared))
    return (f"  {said}" for said in findings(own, compared, grouping, instructed, words))


def _strata(analysis: Analysis, table: str, grouping: Grouping) -> pd.DataFrame:
    """Return a grouping's rows of a table, with each stratum's `name` in place of its columns."""
    rows = analysis.table(table)
    rows = rows[rows["by"] == label_of(grouping)]
    names = {
        label: ["/".join(key) for key in rows[list(columns)].to_numpy().tolist()]
        for label, columns in (("name", grouping), ("parent", compared_within(grouping)))
    }
    return rows.drop(columns=list(analysis.study.stratum_names)).assign(**names)


def _instructions(analysis: Analysis, words: sentences.Wording) -> Iterator[str]:
    grouping = analysis.options.instructed(analysis.study)
    overall = next(_strata(analysis, "decisions", ()).itertuples())
    if not grouping:
        yield f"What to do: {advice.advice(overall, words)}"
    else:
        strata = _strata(analysis, "decisions", grouping)
        changes = advice.changes(strata)
        yield f"What to do by {label_of(grouping)}: {advice.actions_taken(strata, words)}."
        for row in changes.head(_MOST_NAMED).itertuples():
            yield f"  {row.name}: {advice.advice(row, words)}"
        if len(changes) > _MOST_NAMED:
            yield f"  The decisions table has all {len(changes):,} changes."
        if total := advice.network_gain(strata, overall, words):
            yield f"  Following this would gain the network {total}."
    if caution := advice.before_switching(_strata(analysis, "decisions", grouping)):
        yield f"  {caution}"
    if not analysis.options.model_in_use(analysis.study):
        yield "  That is against using no model. If one is live, name it with --in-use."


def _by_stratum(strata: list[SimpleNamespace], grouping: Grouping) -> Iterator[str]:
    def named(chosen: list[SimpleNamespace]) -> str:
        worst = sorted(chosen, key=lambda stratum: stratum.gain_high)[:_MOST_NAMED]
        names = [rules.name_of(stratum, grouping) for stratum in worst]
        return ", ".join(names) + ", ..." * (len(chosen) > _MOST_NAMED)

    harmed = [stratum for stratum in strata if stratum.harmed]
    others = [stratum for stratum in strata if not stratum.harmed]
    verdicts = Counter(stratum.verdict for stratum in others)
    rest = {"worth a look": verdicts["harmful"], "no verdict": verdicts[None]}
    yield (
        f"By {label_of(grouping)}: useful in {verdicts['useful']:,}, harmful in {len(harmed):,}"
        f"{f' ({named(harmed)})' * bool(harmed)}, uncertain in {verdicts['uncertain']:,}"
        f"{''.join(f', {what} in {number:,}' for what, number in rest.items() if number)}."
    )
    if suspects := [stratum for stratum in others if stratum.verdict == "harmful"]:
        yield f"  Worth a look, though among so many strata it may be chance: {named(suspects)}."
    if mistaken := [stratum for stratum in others if stratum.reason in MISTAKES]:
        yield f"  Uncertain until the doubt about the input is settled: {named(mistaken)}."
    if moved := [stratum for stratum in others if stratum.reason == MOVED]:
        yield f"  Uncertain, since alerts in one catch the events of another: {named(moved)}."
    for reason, flag in WAITS_FOR.items():
        if waiting := [stratum for stratum in others if stratum.reason == reason]:
            yield f"  Uncertain until {flag} is given: {named(waiting)}."
