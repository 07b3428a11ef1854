"""A change in a series, as the record that counts and manifests keep."""

from dataclasses import replace

import numpy as np
from scipy import special

from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.series.changes import Change
from netbenefit_spark.monitoring.series.watched import Series
from netbenefit_spark.study.outages import RATE_KINDS, DataKind, Measure, Outage

# The most years in which one kind of series gives a healthy network a false breach. The event rate
# has the largest share, since its changes are the hardest to see. Together they are under 25%.
FALSE_OUTAGES, FALSE_EVENT_RATES = 0.02, 0.05
_LOW_BY_CHANCE = 0.01


def outage_of(daily: Daily, change: Change, kind: DataKind, measure: Measure) -> Outage:
    lost = 0 if kind in RATE_KINDS else change.expected - change.seen
    return Outage(
        kind,
        measure,
        next(iter(daily.strata[change.stratum]), None),
        daily.window(change.start, change.stop),
        round(change.seen),
        change.expected,
        lost,
        change.model,
        ended=change.ended,
    )


def with_its_edges(
    outage: Outage, daily: Daily, labels: Series, change: Change, reach: int, maturity: int
) -> Outage:
    """Leave out a gap in the labels, and the days beside it that lost a part of theirs.

    A prediction's event may lie `reach` days ahead, and a label takes `maturity` days to arrive.
    """
    seen, rows = labels.counts[change.stratum], labels.exposures[change.stratum]
    expected = rows * change.expected / rows[change.days].sum()
    effect = labels.design_effects[change.stratum]
    low = (rows > 0) & (special.gammaincc(seen / effect + 1, expected / effect) < _LOW_BY_CHANCE)
    was_gradual = seen[change.start] > 0 or (change.start > 0 and low[change.start - 1])
    start = max(change.start - max(reach, max(maturity, 1) * int(was_gradual)), 0)
    stop = min(change.stop + max(reach, int(low[change.stop : change.stop + 1].sum())), len(rows))
    lost = np.nansum(daily.of_strata("rows")[change.stratum, start:stop])
    return replace(outage, rows=float(lost), left_out=daily.window(start, stop))
