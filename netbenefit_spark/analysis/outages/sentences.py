"""An outage in plain words."""

from collections.abc import Sequence

from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.outages import Outage

_MOST_SHOWN = 8


def outage_in_words(outage: Outage) -> str:
    where = ", ".join(f"{column} {value}" for column, value in outage.where.items())
    scope = f" for {where}" * bool(where) + _on(outage.days)
    seen, model = f"only {outage.seen:,.0f}" if outage.seen else "no", outage.model
    usual = f", where about {float(f'{outage.expected:.2g}'):,.0f} were expected."
    left_out = _on(outage.left_out) if outage.left_out not in (None, outage.days) else ""
    if outage.measure == "rows":
        renamed = f" Rows for {outage.began} began then: was it renamed?" * bool(outage.began)
        return f"{seen.capitalize()} rows arrived{scope}{usual}{renamed}"
    if outage.measure == "scores":
        return f"{model} scored {seen} rows{scope}{usual}"
    if outage.measure == "labels":
        return f"{seen.capitalize()} rows have a label{scope}{usual} The rest are pending."
    if outage.measure == "events":
        return (
            f"{seen.capitalize()} rows have the event{scope}{usual} Their labels seem to be "
            f"missing, so the rows{left_out} are left out as pending."
        )
    if outage.measure == "matched events":
        return (
            f"{seen.capitalize()} events match a prediction{scope}, and "
            f"{outage.expected - outage.seen:,.0f} more would without --labels-partition: they "
            "are filed under another day than their prediction. All rows are left out as pending."
        )
    return (
        f"{model} gave the same score, {outage.score:g}, to all {outage.expected:,.0f} rows"
        f"{scope}, where scores should vary."
        + f" Its scores{left_out} are left out."
        * bool(outage.left_out)
    )


def notices(outages: Sequence[Outage]) -> list[str]:
    """Return the sentences that lead a summary. Outages that changed the figures come first."""
    ordered = sorted(outages, key=lambda outage: outage.left_out is None)
    said = [f"Data outage: {outage_in_words(outage)}" for outage in ordered[:_MOST_SHOWN]]
    if (more := len(outages) - len(said)) > 0:
        said.append(f"`netbenefit check` lists these outages and {more:,} more.")
    if any(outage.left_out for outage in outages):
        said[-1] += " If the data are right as they are, run again with --no-data-checks."
    return said


def _on(days: Window | None) -> str:
    if not (days and days.bounded):
        return ""
    return f" on {days.first}" if days.first == days.last else f" from {days}"
