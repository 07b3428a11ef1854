"""An outage in plain words."""

from collections.abc import Sequence

from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.outages import RATE_KINDS, Outage

_MOST_SHOWN = 8
_IF_KEPT = {
    "events": "The change may be real, or labels may be lost, so the rows are kept.",
    "flagged": "Its inputs may have changed.",
}
_WHY_UNMATCHED = {
    "matched events": (
        "are filed under another day than their prediction, and go uncounted: --labels-partition "
        "hides them."
    ),
    "misspelt keys": (
        "match a prediction only if leading zeros, letter case and punctuation are ignored. "
        "Export the --labels-on keys again, as text: a spreadsheet strips zeros."
    ),
    "unknown keys": (
        "match no prediction, and the scores predict about that many more than match. Check the "
        "--labels-on keys in both tables, or remove the events of patients who were never scored."
    ),
}


def outage_in_words(outage: Outage, numbers: bool = True) -> str:
    """Without `numbers`, it says nothing that a small stratum must keep to itself."""
    where = ", ".join(f"{column} {value}" for column, value in outage.where.items())
    scope = (f" for {where}" if where else "") + _on(outage.days)
    if outage.measure == "distinct scores":
        said = f"{outage.model} gave {_one_score(outage, numbers)}{scope}."
    elif outage.measure in _WHY_UNMATCHED:
        lost = f"{(outage.expected or 0) - outage.seen:,.0f} of {outage.expected:,.0f}"
        said = f"{lost if numbers else 'Many'} events{scope} {_WHY_UNMATCHED[outage.measure]}"
    else:
        said = _too_few_or_many(outage, scope, numbers)
    if outage.began:
        return f"{said} Rows for {outage.began} began then: was it renamed?"
    if not outage.left_out and outage.measure == "events" and not outage.seen:
        return f"{said} Labels seem to be missing."
    if not outage.left_out:
        return f"{said} {_IF_KEPT.get(outage.measure, '')}".rstrip()
    days = "" if outage.left_out == outage.days else _on(outage.left_out)
    if outage.model:
        return f"{said} Its scores{days} are left out."
    if outage.measure == "extra rows":
        return f"{said} They seem to be loaded more than once, so the rows{days} are left out."
    return f"{said} Labels seem to be missing, so the rows{days} are left out as pending."


def _one_score(outage: Outage, numbers: bool) -> str:
    if outage.score is None:
        share = f"{outage.share:.0%} of {outage.rows:,.0f}" if numbers else "many"
        return f"one and the same score to {share} rows"
    every = f"the same score, {outage.score:g}, to all {outage.rows:,.0f} rows"
    return every if numbers else "every row the same score"


def _too_few_or_many(outage: Outage, scope: str, numbers: bool) -> str:
    too_many = outage.seen > (outage.expected or 0)
    rows = f"{'only ' * (not too_many)}{outage.seen:,.0f} row{'s' * (outage.seen > 1)}"
    rows = (
        (rows if outage.seen else "no rows")
        if numbers
        else f"far too {'many' if too_many else 'few'} rows"
    )
    said = {
        "rows": f"{rows.capitalize()} arrived",
        "extra rows": f"{rows.capitalize()} arrived",
        "scores": f"{outage.model} scored {rows}",
        "flagged": f"{outage.model} flagged {rows}",
        "labels": f"{rows.capitalize()} had a label",
        "events": f"{rows.capitalize()} had the event",
    }[outage.measure]
    about = float(f"{outage.expected:.2g}")
    return (
        f"{said}{scope}, where about {about:,.0f} were expected." if numbers else f"{said}{scope}."
    )


def outage_notices(outages: Sequence[Outage], numbers: bool = True) -> list[str]:
    """Return the sentences that lead a summary. Outages that changed the figures come first."""
    ordered = sorted(outages, key=lambda outage: outage.left_out is None)
    said = [
        ("Sudden change: " if o.kind in RATE_KINDS else "Data outage: ")
        + outage_in_words(o, numbers)
        for o in ordered[:_MOST_SHOWN]
    ]
    if (more := len(outages) - len(said)) > 0:
        said.append(f"There are {more:,} more outages: `netbenefit check` lists them all.")
    if any(outage.left_out for outage in outages):
        said[0] += " If the data are right as they are, run again with --no-data-checks."
    return said


def _on(days: Window) -> str:
    if not days.bounded:
        return ""
    return f" on {days.first}" if days.first == days.last else f" from {days}"
