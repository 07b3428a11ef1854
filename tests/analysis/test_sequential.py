"""The one test for a change in a daily count, on series whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from netbenefit_spark.monitoring.series.changes import limit_for
from netbenefit_spark.monitoring.series.sequential import DOWN, EITHER, Design, changes_in, evidence
from netbenefit_spark.monitoring.series.watched import DESIGNS

DESIGN = Design(EITHER, 1.2, 28, 7)


def found(counts, exposures=None, design=DESIGN, effect=1.0, false_alarm=0.05):
    counts = np.atleast_2d(counts).astype(float)
    exposures = np.ones(counts.shape) * (1 if exposures is None else exposures)
    effects, known = np.full(len(counts), effect), np.full(len(counts), -1)
    limit = limit_for(1, false_alarm)
    return changes_in(
        counts,
        exposures,
        effects,
        0 * counts,
        known,
        np.full(len(counts), design.matters),
        design,
        limit,
    )


@given(st.integers(1, 2000), st.floats(0.1, 2000), st.floats(1e-4, 2))
def test_the_evidence_is_the_log_ratio_of_negative_binomial_likelihoods(seen, expected, spread):
    best, usual = (
        stats.nbinom.logpmf(seen, 1 / spread, 1 / (1 + spread * mean)) for mean in (seen, expected)
    )
    assert evidence(seen, expected, spread) == pytest.approx(best - usual, rel=1e-6, abs=1e-6)


@given(st.integers(14, 100), st.integers(1, 300), st.sampled_from([0, 0.3, 0.5, 2, 5]))
def test_a_step_is_dated_and_lasts_until_the_old_level_is_back(start, length, factor):
    counts = np.full(start + length + 20, 400.0)
    counts[start : start + length] *= factor
    for days, stop in ((len(counts), start + length), (start + length, start + length)):
        change = found(counts[:days])
        assert ([*change.start], [*change.stop]) == ([start], [stop])
        assert change.seen / change.expected == pytest.approx(factor, rel=0.01)


@given(st.integers(0, 1000))
def test_later_days_never_move_or_remove_an_alarm(seed):
    counts = np.random.default_rng(seed).poisson(np.r_[[30] * 40, np.linspace(30, 8, 40)])
    starts = [found(counts[:days]).start[:1].tolist() for days in range(1, 81)]
    first = starts.index(starts[-1])
    assert starts[-1]
    assert starts == [[]] * first + [starts[-1]] * (80 - first)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("events", "effect"), [(25, 1), (0.3, 1), (25, 12), (2000, 1)])
def test_a_steady_model_falls_in_under_5_years_in_100(events, effect):
    """It misses half of the events, which is the noisiest share. A patient has `effect` rows."""
    rng, years = np.random.default_rng(0), 3000
    cases = rng.poisson(events * np.where(np.arange(379) % 7 < 5, 1, 0.5), (years, 379))
    missed, variance_over_mean = rng.binomial(cases, 0.5), 0.5

    def years_with_a_fall(assumed):
        series = effect * missed, effect * cases, DESIGNS["cost"], assumed * variance_over_mean
        return len({*found(*series).series})

    assert years_with_a_fall(effect) <= 0.05 * years
    if effect > 1:
        assert years_with_a_fall(1) > 0.5 * years


def test_a_day_off_is_no_change_and_a_dead_working_day_is():
    counts = np.where(np.arange(45) % 7 < 5, 300, 0)
    design = Design(DOWN, 2.0, 28, 1, has_days_off=True)
    assert not len(found(counts, design=design).start)
    counts[42:] = 0
    assert [*found(counts, design=design).start] == [42]
