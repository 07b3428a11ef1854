"""Net benefit in words, for the terminal and the report alike."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.scales.scale import Scale
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.row_counts import Reason
from netbenefit_spark.study.inputs import Dates, Execution, Inputs
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.policies import CASE, PATIENT_DAYS, Defaults
from netbenefit_spark.study.settings import settings_of
from netbenefit_spark.study.study import Study
from netbenefit_spark.study.values.decision import cost_ratio_from_threshold

Row = Any  # a record of one of the tables

# Only real flags, since a stratum may have a name such as "--none--".
_FLAGS = "|".join(
    setting.flag.removeprefix("--")
    for group in (Study, Options, Inputs, Dates, Execution)
    for setting in settings_of(group).values()
)
_COMMAND = re.compile(rf"(?<= )--(no-)?({_FLAGS})(?![\w-])|netbenefit check")
_ROUNDING = 1e-13  # what floats leave of a rate that is really 0


def percent(share: float) -> str:
    """Three digits, or four where that is all of them, as in a threshold of 99.95%."""
    exact = f"{share * 100:.4g}"
    return f"{exact}%" if exact == f"{share * 100:.10g}" else f"{share * 100:.3g}%"


def percent_ranges(ranges: str) -> str:
    """The summary's `0.02 to 0.31` as `2% to 31%`."""
    return re.sub(r"[0-9][0-9.e-]*", lambda number: percent(float(number[0])), ranges)


def per_100(rate: float) -> str:
    """At least two significant digits, so that a rare outcome does not read as 0.0."""
    return "unknown" if math.isnan(rate) else f"{abs(rate) * 100:.{_places(rate)}f}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def about(estimate: float) -> str:
    """Two significant digits, for a number of cases that is only an estimate."""
    return f"about {float(f'{estimate:.2g}'):,.10g}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def chance(probability: float) -> str:
    """Draws cannot show that anything is certain."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "over 99%" if probability > 0.99 else "under 1%"


def preference(threshold: float, case: str = CASE) -> str:
    if threshold == 0:
        return "a needless intervention costs nothing"
    cost = cost_ratio_from_threshold(threshold)
    ratio = f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"
    return f"one missed {case} is worth {ratio} needless intervention{'s' * (ratio != '1')}"


class Wording(NamedTuple):
    """What the sentences need to know of the study."""

    events: str  # a plural, such as "deaths"
    rows: str  # what rates are per: "patients", "predictions" or "patient-days"
    level: float = 0.95
    scales: Mapping[str, Scale] = {}  # by model
    capacity: float | None = None
    horizon: str = ""  # such as " within 180 days"
    places: int = 2  # of the report's figures per 100
    case: str = CASE  # what one true positive is
    days: int = 0  # from the first row that was used to the last. 0 if rows have no dates
    defaults: Defaults = Defaults()
    for_analyst: bool = True  # who can run the job again. The report's readers cannot

    @classmethod
    def of(cls, analysis: Analysis, events: str) -> "Wording":
        context = analysis.context
        study, scales = context.study, {scale.name: scale for scale in context.scales}
        level, limit = context.options.level, context.capacity.limit
        case = study.policy.true_positive
        events = events if case == CASE else f"{case}s"
        defaults = study.policy.defaults
        if (share := context.capacity.treat_all_share) < 1:
            defaults = Defaults.of_capacity(percent(share))
        return cls(
            events,
            study.unit,
            level,
            scales,
            limit,
            _horizon(study),
            places_for(np.nan_to_num(analysis.overall["prevalence"]).max()),
            case=case,
            days=_days_spanned(analysis.counts),
            defaults=defaults,
        )

    @property
    def counts_cases(self) -> bool:
        return self.case == CASE

    @property
    def resolution(self) -> float:
        """The smallest rate that a figure per 100 shows."""
        return 10.0 ** -(self.places + 2)

    @property
    def silenced(self) -> bool:
        return self.rows == PATIENT_DAYS

    @property
    def scored(self) -> str:
        """What a model gives scores to. Calibration and the rows left out are counted in these."""
        return "predictions" if self.silenced else self.rows

    @property
    def with_the_event(self) -> str:
        """What the rows with the event are called, whether they are flagged or not."""
        if self.silenced:
            return "predictions that an event followed"
        return self.events if self.counts_cases else f"{self.rows} with the event"

    def more_data(self, needed: float, rows: float) -> str:
        """Say how much data `needed` more rows are, beside the `rows` that there are already.

        More predictions for the same patients would settle nothing, so none are asked for.
        """
        if self.counts_cases:
            return f"{needed:,.0f} more {self.rows}"
        times = needed / rows
        if self.days:
            days = f"{max(times * self.days, 1):,.0f}"
            return f"{days} more day{'s' * (days != '1')} of data"
        if times < 1.5:
            return f"{max(times, 0.01):.0%} more patients"
        return f"{times:,.0f} times as many patients again"

    def figure(self, rate: float) -> str:
        """Per 100, as the report's tables have it."""
        shown = f"{round(rate * 100, self.places) + 0.0:.{self.places}f}".replace("-", "−")
        return "–" if math.isnan(rate) else shown

    def estimate(self, value: float, low: float, high: float) -> str:
        """For a table. With no point, the interval stands alone."""
        span = f"{self.figure(low)} to {self.figure(high)}"
        if not low < high:
            return self.figure(value)
        return span if math.isnan(value) else f"{self.figure(value)} ({span})"

    def interval(self, low: float, high: float) -> str:
        span = f" ({percent(self.level)} interval {self.figure(low)} to {self.figure(high)})"
        return "" if math.isnan(low) or math.isnan(high) else span

    def amount(self, value: float, low: float, high: float) -> str:
        """For a sentence: a figure with its unit and its interval."""
        if math.isnan(value):
            return f"between {self.figure(low)} and {self.figure(high)} {self.per_100}"
        return f"{self.figure(value)} {self.per_100}{self.interval(low, high)}"

    def plain(self, text: str) -> str:
        """Return a reason or a caution. Only an analyst gets the clauses that name a command."""
        if self.for_analyst:
            return text
        sentences = [_before_a_command(sentence) for sentence in re.split(r"(?<=\.) ", text)]
        kept = " ".join(filter(None, sentences))
        return kept if text.endswith(".") else kept.removesuffix(".")

    @property
    def per_100(self) -> str:
        return f"{self.events}{self.horizon} per 100 {self.rows}"


def _days_spanned(counts: Counts) -> int:
    rows = counts.row_counts.rows
    days = [day for (day, reason), n in rows.items() if day and n and reason == Reason.used]
    return (max(days) - min(days)).days + 1 if days else 0


def _horizon(study: Study) -> str:
    if not study.time:
        return ""
    if period := re.search("(?<![a-z])(hour|day|week|month|year)s?(?![a-z])", study.time.lower()):
        return f" within {study.horizon:g} {period[1]}{'s' * (study.horizon != 1)}"
    return f" within a follow-up time of {study.horizon:g}"


def _before_a_command(sentence: str) -> str:
    """Of "labels are missing: give --unmatched.", keep "labels are missing."."""
    command = _COMMAND.search(sentence)
    if not command:
        return sentence
    finding = sentence[: command.start()].rpartition(": ")[0]
    return finding and f"{finding}."


def places_for(prevalence: float) -> int:
    """Return the decimals of a figure per 100 patients: more for a rarer outcome."""
    return min(max(2, 2 - math.floor(math.log10(prevalence * 100))), 6) if prevalence > 0 else 2


def _places(rate: float) -> int:
    if abs(rate) < _ROUNDING or math.isnan(rate):
        return 0
    return max(1, 1 - math.floor(math.log10(abs(rate) * 100)))
