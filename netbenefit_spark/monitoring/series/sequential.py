"""The one test: has a daily count moved from its usual rate, since when, and has it come back?

It is a CUSUM of log likelihood ratios in which both rates are estimated. Each day, every recent run
of days is compared with the healthy days before the run, and an alarm is raised once the evidence
of the best run reaches a limit. The days of a change never join the healthy ones, so the usual rate
absorbs no damage. See docs/monitor.md.
"""

import math
from typing import NamedTuple

import numpy as np

from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.compiled import compiled

DOWN, EITHER, UP = -1, 0, 1
# Runs that end on neighbouring nights are nearly one test, so a year has fewer tests than nights.
TESTS_A_YEAR = 52
_SPREADS_THAT_MATTER = 5  # a healthy rate wanders, with this fraction of `matters` as its SD
_FALSE_RECOVERY = 0.05  # the most years in which a change that goes on is taken to be over
_LOCAL_HOLIDAYS = 2  # days at the start of a run that may be as quiet as the quietest weekday
_LONG_WEEKEND = 4  # days
_IRREGULAR = 0.15  # the share of open days with nothing, past which such days are ordinary
_WEEKDAY_PRIOR = 30.0  # a count of this size pulls each weekday's rate towards that of all days


class Design(NamedTuple):
    """How one kind of series is tested."""

    direction: int
    matters: float  # about the smallest ratio of rates that is a change, given endless rows
    longest: int  # run, in days. A slower change is a season's. The reference is twice as long
    fewest: int  # healthy days before a run
    has_days_off: bool = False  # a weekday or a holiday may rightly have nothing


class Found(NamedTuple):
    """The changes in some series. Each array has a value for each change."""

    series: Ints
    start: Ints  # the first day
    stop: Ints  # the first day of the recovery, or else the number of days
    seen: Floats
    expected: Floats


def changes_in(
    counts: Floats,
    exposures: Floats,
    design_effects: Floats,
    holidays: Floats,
    known: Ints,
    matters: Floats,
    design: Design,
    limit: float,
) -> Found:
    """Test some series, whose arrays have the shape (series, days). The days are consecutive.

    A count is expected in proportion to its exposure, and a day with no exposure is passed over.
    `holidays` is 0, or else the share of the quietest weekday's count that the day must still have.
    `design_effects`, `known` and `matters`, which replaces the design's, are by series. `known` is
    the first day of a change that is open already, or -1: half the evidence keeps it open, so that
    no breach comes and goes by chance.
    """
    rows = _scan(counts, exposures, design_effects, holidays, known, matters, design, limit)
    series, start, stop, seen, expected = np.array(rows).reshape(-1, len(Found._fields)).T
    return Found(
        series.astype(np.int64), start.astype(np.int64), stop.astype(np.int64), seen, expected
    )


@compiled
def evidence(seen: float, expected: float, uncertainty: float) -> float:
    """Return the log likelihood ratio of a negative binomial count, against the `expected`.

    `uncertainty` is the variance of the expected count, over its square.
    """
    shape = 1 / max(uncertainty, 1e-9)
    own = seen * math.log(seen / expected) if seen > 0 else 0.0
    return own - (seen + shape) * math.log1p((seen - expected) / (expected + shape))


@compiled
def _scan(
    counts: Floats,
    exposures: Floats,
    design_effects: Floats,
    holidays: Floats,
    known: Ints,
    matters: Floats,
    common: Design,
    limit: float,
) -> list[tuple[float, float, float, float, float]]:
    found, days = [], counts.shape[1]
    for at in range(len(counts)):
        effect, holiday = design_effects[at], holidays[at]
        design = Design(common[0], matters[at], common[2], common[3], common[4])
        count, exposure = counts[at] / effect, exposures[at] / effect
        healthy, begin = (exposure > 0) & (holiday == 0), 0
        while begin < days:
            usual = _Usual(count, exposure, healthy, np.zeros((3, 7)))
            start, alarm = _first_alarm(usual, holiday, begin, known[at], design, limit)
            if start < 0:
                break
            usual.sums[:] = 0
            for day in _reference(usual, start, design):
                _count_in(usual, day, 1)
            expected = _expected(usual, start, days, design)
            stop = _recovery(usual, expected, start, alarm, design)
            seen = count[start:stop][expected[start:stop] > 0].sum()
            change = at, start, stop
            found.append((*_as_floats(change), seen * effect, expected[start:stop].sum() * effect))
            healthy[start:stop], begin = False, stop
    return found


class _Usual(NamedTuple):
    """One series, and the totals of the healthy days before a run."""

    counts: Floats
    exposure: Floats
    healthy: Array
    sums: Floats  # the count, the exposure and the number of those days, by weekday


@compiled
def _as_floats(numbers: tuple[int, int, int]) -> tuple[float, float, float]:
    return float(numbers[0]), float(numbers[1]), float(numbers[2])


@compiled
def _count_in(usual: _Usual, day: int, sign: int) -> None:
    usual.sums[0, day % 7] += sign * usual.counts[day]
    usual.sums[1, day % 7] += sign * usual.exposure[day]
    usual.sums[2, day % 7] += sign


@compiled
def _reference(usual: _Usual, start: int, design: Design) -> Ints:
    return np.flatnonzero(usual.healthy[:start])[-2 * design.longest :]


@compiled
def _fill_rates(usual: _Usual, design: Design, rates: Floats) -> None:
    """Work out the usual count per exposure, by weekday. It is 0 on a day off."""
    counts, exposures, days = usual.sums[0], usual.sums[1], usual.sums[2]
    rate = (counts.sum() + 0.5) / exposures.sum()
    prior = 1.0 if design.has_days_off else _WEEKDAY_PRIOR
    for weekday in range(7):
        rates[weekday] = (counts[weekday] + prior) / (exposures[weekday] + prior / rate)
        if (
            design.has_days_off
            and design.direction == DOWN
            and (days[weekday] == 0 or counts[weekday] < 1e-6)
        ):
            rates[weekday] = 0


@compiled
def _expected(usual: _Usual, first: int, stop: int, design: Design) -> Floats:
    """Return the usual count of each day from `first`, and 0 for the days before."""
    rates, expected = np.empty(7), np.zeros(stop)
    _fill_rates(usual, design, rates)
    for day in range(first, stop):
        expected[day] = rates[day % 7] * usual.exposure[day]
    return expected


@compiled
def _first_alarm(
    usual: _Usual, holiday: Floats, begin: int, known: int, design: Design, limit: float
) -> tuple[int, int]:
    """Return the start of the run that alarms first, or -1, and the day of its alarm."""
    best_start, best_day, best = -1, len(holiday) - 1, 0.0
    healthy_days, held, rates = np.flatnonzero(usual.healthy), 0, np.empty(7)
    for start in range(len(holiday)):
        if start > best_day:
            break
        if start and usual.healthy[start - 1]:
            _count_in(usual, start - 1, 1)
            held += 1
            if held > 2 * design.longest:
                _count_in(usual, healthy_days[held - 1 - 2 * design.longest], -1)
        if start < begin or held < design.fewest or not usual.exposure[start] > 0:
            continue
        _fill_rates(usual, design, rates)
        stop = min(start + design.longest, best_day + 1)
        needed = limit / 2 if start == known else limit
        day, strength = _test_run(usual, rates, holiday, start, stop, design, needed)
        if day >= 0 and (best_start < 0 or day < best_day or strength > best):
            best_start, best_day, best = start, day, strength
    return best_start, best_day


@compiled
def _test_run(
    usual: _Usual,
    rates: Floats,
    holiday: Floats,
    start: int,
    stop: int,
    design: Design,
    limit: float,
) -> tuple[int, float]:
    """Return the first day on which the run from `start` alarms, or -1, and its evidence."""
    counts, days_seen = usual.sums[0], usual.sums[2]
    wander, may_be_off = wander_of(design), design.has_days_off and design.direction == DOWN
    if days_seen[start % 7] and not rates[start % 7]:
        return -1, 0.0
    quietest = rates[days_seen > 0].min() if may_be_off else 0.0
    # Until a whole week has been seen, a site may be one that closes at weekends and on holidays.
    closed_until = start + _LONG_WEEKEND * (days_seen.sum() < 7)
    seen = expected = squares = open_days = 0.0
    forgiven, variation, silence = 0, np.nan, np.nan
    for day in range(start, stop):
        rate = rates[day % 7]
        if not usual.exposure[day] > 0:
            continue
        if not rate and usual.counts[day]:
            break  # a day that was taken to be off has rows, so the site is alive
        if days_seen[day % 7] and not rate:
            continue
        seen += usual.counts[day]
        if may_be_off and (holiday[day] or forgiven < _LOCAL_HOLIDAYS):
            rate = min(rate, quietest * (holiday[day] or 1) * (day >= closed_until))
            forgiven += not holiday[day]
        due = rate * usual.exposure[day]
        expected, squares, open_days = expected + due, squares + due**2, open_days + (due > 0)
        gap = seen - expected
        # Either of the last two tests bounds the evidence, and both spare nearly all logarithms.
        if gap * design.direction < 0 or not expected or gap**2 < limit * expected:
            continue
        if gap**2 < limit * wander * min(seen, expected) ** 2:
            continue
        if np.isnan(variation):
            variation, silence = _variation(usual, rates, start, design)
        prior = 1.0 if design.has_days_off else _WEEKDAY_PRIOR
        behind = 0.0  # the count that the rates of the run's weekdays rest on
        for weekday in range(start, min(day + 1, start + 7)):
            behind += counts[weekday % 7] + prior
        behind = min(behind, counts.sum() + 0.5)
        strength = evidence(seen, expected, wander + variation * squares / expected**2 + 1 / behind)
        if may_be_off and silence > _IRREGULAR:
            strength = min(strength, -open_days * math.log(silence))
        if strength >= limit:
            return day, strength
    return -1, 0.0


@compiled
def wander_of(design: Design) -> float:
    """Return the variance of a healthy rate's logarithm, between a run and its reference."""
    return (math.log(design.matters) / _SPREADS_THAT_MATTER) ** 2


@compiled
def _variation(usual: _Usual, rates: Floats, start: int, design: Design) -> tuple[float, float]:
    """Return how the rate varies by day, beyond counting; and the share of days with nothing."""
    days = _reference(usual, start, design)
    expected = rates[days % 7] * usual.exposure[days]
    count, expected = usual.counts[days][expected > 0], expected[expected > 0]
    fitted = np.count_nonzero(rates) if design.has_days_off else 1
    if len(count) <= fitted:
        return wander_of(design), np.mean(count == 0)
    squares = ((count - expected) ** 2).sum() * len(count) / (len(count) - fitted)
    variance = (squares - expected.sum()) / (expected**2).sum()
    return max(variance, wander_of(design)), np.mean(count == 0)


@compiled
def _recovery(usual: _Usual, expected: Floats, start: int, alarm: int, design: Design) -> int:
    """Return the day from which the rate is usual again, or else the number of days.

    The latest days must be near the usual rate, and credibly better than the changed one or,
    after a large change, than the halfway one.
    """
    seen_by = np.cumsum(usual.counts * (expected > 0))
    expected_by, matters = np.cumsum(expected), math.log(design.matters)
    before = seen_by[start] - usual.counts[start] * (expected[start] > 0)
    side = 1 if seen_by[alarm] - before > expected_by[alarm] else -1
    uncertainty = wander_of(design) + 1 / (usual.sums[0].sum() + 0.5)
    for day in range(alarm + 1, len(expected)):
        stop, best = -1, math.log(TESTS_A_YEAR / _FALSE_RECOVERY)
        for first in range(max(alarm + 1, day + 1 - design.longest), day + 1):
            seen = seen_by[day] - seen_by[first - 1]
            due = expected_by[day] - expected_by[first - 1]
            if not expected[first] or side * (seen - due * design.matters ** (side / 2)) > 0:
                continue
            change = side * math.log((seen_by[first - 1] - before + 0.5) / expected_by[first - 1])
            changed = due * math.exp(side * max(min(change, 2 * matters), change / 2, matters))
            strength = evidence(seen, changed, uncertainty)
            if strength >= best:
                stop, best = first, strength
        if stop >= 0:
            return stop
    return len(expected)
