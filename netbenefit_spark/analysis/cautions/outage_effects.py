"""The outages that some counts record, and the strata whose figures they bear on."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.study.names import PERIOD
from netbenefit_spark.study.outages import RATE_KINDS, Outage

_UNEVEN = 1.5  # on an outage's days, a stratum may have had this multiple of its usual share


def outages_of(counts: Counts) -> list[Outage]:
    return [
        replace(outage, site=origin.site)
        for origin in counts.origins
        for outage in (origin.checks.outages if origin.checks else ())
    ]


def skipped_checks(counts: Counts) -> list[str]:
    checks = [origin.checks for origin in counts.origins if origin.checks]
    return list(dict.fromkeys(said for made in checks for said in made.skipped))


def outages_in_the_figures(counts: Counts) -> list[Outage]:
    """Return those that cost some rows their label or their score, on the days analysed."""
    outages = outages_in_the_window(counts)
    return [o for o in outages if o.measure != "rows" and o.kind not in RATE_KINDS]


def outages_in_the_window(counts: Counts) -> list[Outage]:
    return [
        outage
        for outage in outages_of(counts)
        if any(o.site == outage.site and o.window.overlaps(outage.days) for o in counts.origins)
    ]


def rows_lost(tally: Tally, outages: Iterable[Outage], rows: Ints) -> Floats:
    """Return about the most that these outages can have cost each stratum, of its `rows`."""
    lost = np.zeros(len(tally.keys))
    for outage in outages:
        is_shared_evenly = not outage.where and PERIOD not in tally.columns
        share = _UNEVEN * rows / max(rows.sum(), 1) if is_shared_evenly else 1
        lost += strata_touched(tally, [outage]) * outage.rows * share
    return lost


def strata_inside(tally: Tally, outages: Iterable[Outage]) -> Bools:
    """Return the strata that are known to lie within the stratum of one of these outages."""
    return strata_touched(tally, (o for o in outages if o.where.keys() <= set(tally.columns)))


def strata_touched(tally: Tally, outages: Iterable[Outage]) -> Bools:
    """Return the strata that may hold rows of one of these outages."""
    touched = np.zeros(len(tally.keys), bool)
    for where in {tuple(outage.where.items()) for outage in outages}:
        shared = [(tally.columns.index(c), value) for c, value in where if c in tally.columns]
        touched |= np.array([all(key[at] == v for at, v in shared) for key in tally.keys], bool)
    return touched
