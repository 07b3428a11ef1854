"""The short summary that ends a run: what was judged, the models, and who should act."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.data import listed_by_reason
from netbenefit_spark.analysis.rounding_rule import EXACT
from netbenefit_spark.report.disclosure.shown import shown_of
from netbenefit_spark.report.instructions import instructions
from netbenefit_spark.report.patients import everyone
from netbenefit_spark.report.terminal.models import about_the_models, model_rows
from netbenefit_spark.report.words.breaches import fall_notices
from netbenefit_spark.report.words.sentences import Wording, percent, preference
from netbenefit_spark.study.dates import shown_length

_WIDTH = 100
_WIDEST_NAME = 32
_MOST_CHANGES = 10


def closing_summary(analysis: Analysis, events: str, manifest: dict[str, Any]) -> str:
    words, threshold = Wording.of(analysis, events), analysis.options.threshold
    falls = fall_notices(analysis, (manifest.get("monitor") or {}).get("breaches", ()), 0)
    # A note that came every night would teach people to skip them all.
    nightly = any(origin.checks and origin.checks.as_of for origin in analysis.counts.origins)
    cautions = analysis.data_cautions() if nightly else analysis.cautions
    notes = [f"Note: {caution}" for caution in cautions if caution not in analysis.notices]
    notes += [
        f"Intervals: {manifest['uncertainty']}. The report has all the assumptions."
    ] * nightly
    paragraphs = [
        *(_prose([notice]) for notice in (*analysis.notices, *falls)),
        _prose(list(_what_was_judged(analysis, manifest, words))),
        _table(model_rows(analysis, words)) + _prose(list(about_the_models(analysis, words))),
        [] if threshold is None else _what_to_do(analysis, words),
        _prose(notes),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _what_was_judged(analysis: Analysis, manifest: dict[str, Any], words: Wording) -> Iterator[str]:
    study, (rows, prevalence, _) = analysis.study, everyone(analysis, EXACT)
    said = f"Outcome: {study.outcome_name}{words.horizon}"
    if rows > 0:
        share = f"{percent(prevalence)} of " * (prevalence >= 0 and not study.silenced)
        said += f", in {share}{rows:,.0f} {words.scored}"
    if study.date:
        said += f", {'; '.join(dict.fromkeys(str(o.window) for o in analysis.counts.origins))}"
    yield f"{said}."
    used, (_, why) = manifest["rows_used"], listed_by_reason(manifest["rows_excluded"])
    why = f" ({why})" if why and not any(why in caution for caution in analysis.cautions) else ""
    counted = f"Rows: {used:,} used, {manifest['rows_read'] - used:,} left out{why}."
    pending = {day: e["share"] for day, e in manifest["pending_by_date"].items() if e["pending"]}
    if pending:
        worst = max(pending, key=pending.__getitem__)
        days = f"{len(pending):,} day{'s' * (len(pending) > 1)}"
        counted += f" Labels are pending on {days}, most on {worst} ({percent(pending[worst])})."
    yield counted
    yield from map(label_line, manifest["labels"])
    if manifest.get("store"):
        yield f"Store: {manifest['store']}."
    if question := study.policy.question:
        yield f"Question: {question}"
    if (threshold := analysis.options.threshold) is not None:
        yield f"Your threshold: {percent(threshold)}, where {preference(threshold, words.case)}."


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


def _what_to_do(analysis: Analysis, words: Wording) -> list[str]:
    overall = shown_of(analysis, analysis.context.overall, EXACT)
    advised = instructions(analysis, overall, words, EXACT)
    changes, by = advised["changes"], advised["by"]
    rows = [[row[key] for key in ("name", "today", "after", "advice")] for row in changes]
    after = [
        f"The decisions table has {len(rows) - _MOST_CHANGES:,} more changes."
        * (len(rows) > _MOST_CHANGES),
        f"Following this would gain the network {advised['total']}." * bool(advised["total"]),
        advised["whose"] * bool(rows),
        advised["caution"],
        "That is against using no model. If one is live, name it with --in-use."
        * advised["none_in_use"],
    ]
    return [
        *_prose([f"What to do by {by}: {advised['actions']}." * bool(by)]),
        *_table([[by, "Gain now", "Gain after", "What to do"], *rows[:_MOST_CHANGES]]),
        *_prose(after),
    ]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first row has the headings. The last column wraps, and a long name pushes its row out."""
    if len(rows) == 1:
        return []
    cells = [list(map(printable, row)) for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_NAME) for column in zip(*cells, strict=True)]
    lines = []
    for *first, last in cells:
        start = "".join(
            f"{cell.ljust(width)}  " for cell, width in zip(first, widths, strict=False)
        )
        room = max(_WIDTH - len(start), _WIDEST_NAME)
        wrapped = textwrap.wrap(last, room, break_on_hyphens=False, break_long_words=False)
        lines.append((start + f"\n{' ' * len(start)}".join(wrapped)).rstrip())
    return lines


def _prose(lines: Sequence[str]) -> list[str]:
    return [
        textwrap.fill(printable(line), _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        for line in lines
        if line
    ]


def printable(text: str) -> str:
    """Neutralise control characters, so that a name cannot steer the terminal or forge a line."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
