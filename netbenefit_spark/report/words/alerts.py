"""With --silence: what a model's alerts catch and cost, in words."""

import math

from netbenefit_spark.report.words.sentences import (
    Row,
    Wording,
    per_100,
)


def amount(value: float) -> str:
    """Return hours or alerts, with a decimal only where a decimal matters."""
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 1 if value >= 1 else 2):g}"


def in_brackets(share: float) -> str:
    """One missed event must not read as 100%."""
    return " (all)" if share == 1 else f" ({min(share, 0.999):.1%})"


def catch_and_workload(caught: float, alerts: float, curve: Row, words: Wording) -> str:
    """`curve` has the events and the patient-days."""
    if math.isnan(caught + alerts + curve.events):
        return "Its counts are too small to show."
    if not (alerts or caught):  # an alert after the window's end can catch its event
        return f"It fires no alert, and catches none of the {curve.events:,.0f} {words.events}."
    share = in_brackets(caught / curve.events) if curve.events else ""
    each = f", or {amount(alerts / caught)} for each one caught" if caught else ""
    return (
        f"It catches {caught:,.0f} of {curve.events:,.0f} {words.events}{share}, with "
        f"{per_100(alerts / curve.n)} alerts per 100 {words.rows}{each}."
    )


def lead_time(curve: Row, fewest: int = 1) -> str:
    """Return nothing if the lead times would rest on under `fewest` events."""
    if curve.tp < fewest or math.isnan(curve.lead_time):
        return ""
    median = amount(curve.lead_time)
    return (
        f"The median lead time is {median} hour{'s' * (median != '1')} "
        f"(quartiles {amount(curve.lead_time_q1)} and {amount(curve.lead_time_q3)})."
    )
