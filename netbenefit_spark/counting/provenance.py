"""What Counts were counted from, and whether two Counts may be added."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from netbenefit_spark.counting.row_counts import RowCounts
from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.options import Options
from netbenefit_spark.study.study import Study


@dataclass(frozen=True)
class Origin:
    source: str | None = None  # a path, a table or the user's name for it; None for a DataFrame
    window: Window = ALL_DATES
    where: str | None = None
    site: str | None = None
    # What the counts were published with. Without them, a later analysis would mislead.
    prevalence: float | None = None
    harm: tuple[tuple[str, float], ...] = ()
    fingerprint: str | None = None  # of counts that have no source, to tell if they are met again

    def is_from_the_table_of(self, other: "Origin") -> bool:
        if self.source is None or other.source is None or self.site != other.site:
            return False
        shorter, longer = sorted((f"{self.source}/", f"{other.source}/"), key=len)
        return longer.startswith(shorter)

    def is_repeated_by(self, other: "Origin") -> bool:
        same = (self.fingerprint, self.site) == (other.fingerprint, other.site)
        return bool(self.fingerprint and same and self.window.overlaps(other.window))

    def within(self, window: Window) -> "Origin | None":
        """None if it has no day there."""
        if not self.window.overlaps(window):
            return None
        firsts, lasts = (self.window.first, window.first), (self.window.last, window.last)
        first, last = (
            max(filter(None, firsts), default=None),
            min(filter(None, lasts), default=None),
        )
        return replace(self, window=Window(first, last))

    def may_share_rows_with(self, other: "Origin") -> bool:
        # Two different filters are taken to split the table: there is no way to tell.
        split = self.where and other.where and self.where != other.where
        return self.is_from_the_table_of(other) and self.window.overlaps(other.window) and not split


def origin_of(
    row_counts: RowCounts, source: str | None, window: Window, where: str | None = None
) -> Origin:
    """An open end of the window is closed at the first or last day that was met."""
    days = [day for day, _ in row_counts.rows if day]
    if days:
        window = Window(window.first or min(days), window.last or max(days))
    return Origin(source, window, where)


def as_published(options: Options, origins: Sequence[Origin]) -> Options:
    """Fill in the prevalence and harm that the counts were published with, where none is given."""
    stated: dict[str, Any] = {}
    for name in ("prevalence", "harm"):
        values = {getattr(origin, name) for origin in origins}
        if not getattr(options, name) and any(values):
            if len(values) > 1:
                raise UsageError(
                    f"these counts were published with different --{name}: give the one to use."
                )
            stated[name] = dict(values.pop()) if name == "harm" else values.pop()
    return replace(options, **stated)


def check_same_study(first: Study, second: Study) -> None:
    ours, theirs = _settings(first), _settings(second)
    differences = [
        f"  {setting}: {_contrast(ours[setting], theirs[setting])}"
        for setting in ours
        if ours[setting] != theirs[setting]
    ]
    if differences:
        heading = "these counts were made with different settings, so they cannot be added:"
        raise InputError("\n".join([heading, *differences]))


def _settings(study: Study) -> dict[str, object]:
    """All that decides what a count means. Columns may be spelled differently at each hospital."""
    return {
        "outcome": study.outcome.casefold(),
        "event": study.event or "1",
        "non_event": study.non_event,
        "competing": study.competing,
        "model": study.model_names,
        "reference": study.reference,
        "by": sorted(map(label_of, study.by)),
        "thresholds": study.thresholds,
        "horizon": study.horizon,
        "time_step": study.time_step,
        "weight": "given" if study.weight else None,
        "patient": "given" if study.patient else None,
        "per_patient": study.per_patient,
        "period": study.period,
    }


def _contrast(ours: object, theirs: object) -> str:
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        odd = sorted(set(ours) ^ set(theirs))
        return f"only one has {', '.join(map(str, odd[:5]))}{', ...' * (len(odd) > 5)}"
    return f"{ours or 'none'} against {theirs or 'none'}"


def check_disjoint(study: Study, origins: Sequence[Origin]) -> None:
    for one, other in combinations(origins, 2):
        if one.may_share_rows_with(other):
            raise InputError(
                f"two of these counts come from {one.source} and their dates overlap "
                f"({one.window}, and {other.window}), so rows would count twice. If they are "
                "different hospitals, name them: north=a.parquet south=b.parquet."
            )
        if one.is_repeated_by(other):
            raise InputError(
                "two of these hold the same counts of a DataFrame, so its rows would count twice. "
                "If they are different tables that count alike, give each its own source=."
            )
        unnamed = one.site == other.site and None in (one.source, other.source)
        if study.per_patient and (unnamed or one.is_from_the_table_of(other)):
            raise InputError(
                "counts made with per_patient add only across different sources or sites: "
                "a patient who is in both would count twice. Count the rows together."
            )
