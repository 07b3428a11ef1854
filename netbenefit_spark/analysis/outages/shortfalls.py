"""Days on which the share of a stratum's rows that have a score, a label or an event collapsed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from netbenefit_spark.analysis.outages.series import Series, runs_of, trimmed
from netbenefit_spark.arrays import Floats, ratio

_FEWEST = 10  # patients that a reference must hold
# The lowest healthy rate, as a share of the reference's. A rate can truly fall, but not to nothing.
_IF_NONE, _IF_FEW, _IF_FEW_AND_EARLY = 0.8, 0.25, 0.05
_FEWEST_DAYS_BEFORE = 5  # with fewer, the reference may be an outbreak
_ABRUPT = 7  # days. A fall that takes longer may be a season's
# Of strata that are compared with each other, whose rates differ more than one's own days do.
_BETWEEN_IF_NONE, _BETWEEN_IF_FEW = 0.25, 0.05
_FEWEST_STRATA, _HEAVIEST_PRIOR = 5, 12  # to learn how they differ; in patients


class Shortfall(NamedTuple):
    stratum: int
    days: slice
    seen: float
    expected: float


@dataclass(frozen=True)
class Share:
    """So many `seen` of so many `rows`, by stratum and day."""

    series: Series
    seen: Floats
    rows: Floats
    per_patient: Floats
    # What the other strata tell of each one's rate, as so many patients seen of so many.
    prior: Floats | None = None

    def with_prior(self, guesses: Sequence[Floats]) -> "Share":
        """Expect the lowest guess at each stratum's total, as firmly as the best one fits."""
        seen = self.seen.sum(axis=1) / self.per_patient
        weight = max(_weight_of(guess / self.per_patient, seen) for guess in guesses)
        rows = np.nan_to_num(ratio(weight * self.rows.sum(axis=1), np.fmin.reduce(guesses)))
        return replace(self, prior=np.column_stack([weight * (rows > 0), rows]))

    def against_other_days(
        self, reach: int, partial: bool, highest: Floats | None = None
    ) -> Iterator[Shortfall]:
        """Compare each stratum's worst days with the `reach` days on either side.

        Unless `partial`, only days with none count. No rate above `highest` is expected to last.
        """
        seen, rows = self.seen.copy(), self.rows.copy()
        for at, days in self._candidates(partial):
            if not rows[at, days].any():
                continue
            days = trimmed(days, rows[at])
            own = seen[at] / self.per_patient[at], rows[at] / self.per_patient[at]
            prior = np.zeros(2) if self.prior is None or seen[at, days].any() else self.prior[at]
            chance, rate = _chance(*own, prior, days, reach, 1 if highest is None else highest[at])
            if chance < self.series.level:
                yield Shortfall(at, days, seen[at, days].sum(), rate * rows[at, days].sum())
                seen[at, days] = rows[at, days] = 0

    def against_other_strata(self, expected: Floats) -> Iterator[Shortfall]:
        """`expected` is each stratum's total at the others' rate, or NaN."""
        seen = self.seen.sum(axis=1)
        lowest = np.where(seen > 0, _BETWEEN_IF_FEW, _BETWEEN_IF_NONE) * expected
        chance = special.gammaincc(seen / self.per_patient + 1, lowest / self.per_patient)
        for at in np.flatnonzero(chance < self.series.level).tolist():
            days = trimmed(slice(0, None), self.rows[at])
            yield Shortfall(at, days, seen[at], expected[at])

    def _candidates(self, partial: bool) -> Iterator[tuple[int, slice]]:
        totals = np.column_stack([self.seen.sum(axis=1), self.rows.sum(axis=1)])
        totals += 0 if self.prior is None else self.prior * self.per_patient[:, None]
        expected = self.rows * np.nan_to_num(ratio(*totals.T))[:, None]
        enough = _FEWEST / 2 * self.per_patient
        if partial:  # the run that falls furthest below half the stratum's rate, by CUSUM
            sums = np.pad((expected - 2 * self.seen).cumsum(axis=1), ((0, 0), (1, 0)))
            rises = sums - np.minimum.accumulate(sums, axis=1)
            for at in np.flatnonzero(rises.max(axis=1) >= enough).tolist():
                stop = int(rises[at].argmax())
                yield at, slice(int(sums[at, :stop].argmin()), stop)
        yield from runs_of(self.seen == 0, expected, enough)


def _weight_of(expected: Floats, seen: Floats) -> float:
    """Return the shape of the gamma distribution that the strata's O:E ratios follow, or 0."""
    telling = (expected >= _FEWEST / 2) & (seen > 0)
    if telling.sum() < _FEWEST_STRATA:
        return 0
    expected, seen = expected[telling], seen[telling]
    variance = ((seen - expected) ** 2 - expected).sum() / (expected**2).sum()
    return float(1 / max(variance, 1 / _HEAVIEST_PRIOR))


def _chance(
    seen: Floats, rows: Floats, prior: Floats, days: slice, reach: int, highest: float
) -> tuple[float, float]:
    """Return the chance of so few on these days, and the rate on the days around them."""
    lowest = _IF_NONE
    if seen[days].any():
        settled = np.count_nonzero(rows[: days.start]) >= _FEWEST_DAYS_BEFORE
        lowest, reach = _IF_FEW if settled else _IF_FEW_AND_EARLY, _ABRUPT
    around = np.r_[
        max(days.start - reach, 0) : days.start, days.stop : min(days.stop + reach, len(rows))
    ]
    reference, of_rows = prior + (seen[around].sum(), rows[around].sum())
    if reference < _FEWEST:
        return 1, 0
    rate = reference / of_rows
    telling = around[rate * rows[around] >= 5]
    if len(telling) and np.mean(seen[telling] < _IF_FEW * rate * rows[telling]) >= 0.5:
        return 1, rate  # such days are ordinary here, as for a model that runs once a week
    # Only so many days are evidence: those next to the days before, or else to those after.
    tested = np.r_[days][:reach] if rows[: days.start].any() else np.r_[days][-reach:]
    few, healthy = seen[tested].sum(), lowest * rows[tested].sum()
    # Given their total, the patients fall on these days or around them by a binomial.
    chance = special.betainc(reference, few + 1, of_rows / (healthy + of_rows))
    return max(chance, special.gammaincc(few + 1, highest * healthy)), rate
