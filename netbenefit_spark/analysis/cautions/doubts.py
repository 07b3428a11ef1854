"""The strata whose figures an outage may distort, though their rows are kept."""

from collections.abc import Iterator

from netbenefit_spark.analysis.cautions.mistaken import IN_AN_OUTAGE, Mistake
from netbenefit_spark.analysis.cautions.outage_effects import outages_of, strata_inside
from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.study.outages import Outage

# The share of the window's events, or of its scores, that an outage must put in doubt:
_OF_ITS_STRATUM = 0.1  # once it has ended
_OF_ALL_ROWS = 0.05  # to put all rows, and the other groupings, in doubt too


def doubts(counts: Counts, kinds: tuple[str, ...]) -> Iterator[Mistake]:
    """Yield what outages of these `kinds` withhold, in the form of a likely mistake."""
    for outage in outages_of(counts):
        windows = [o.window for o in counts.origins if o.site == outage.site]
        days = sum(cut.length for window in windows if (cut := window.cut_to(outage.days)))
        is_kept = not outage.left_out and outage.measure != "labels"
        if not (outage.kind in kinds and is_kept and days):
            continue
        distorted = _distortion(outage) * days / sum(window.length for window in windows)
        if outage.ended and distorted < _OF_ITS_STRATUM:
            continue
        tally = next(t for t in counts.tallies if outage.where.keys() <= {*t.columns})
        share = tally.rows()[strata_inside(tally, [outage])].sum() / max(tally.rows().sum(), 1)
        where = tuple(outage.where), (tuple(outage.where.values()),)
        for model, name in enumerate(counts.study.model_names):
            if outage.model in (None, name):
                yield Mistake(model, IN_AN_OUTAGE, "", *where, distorted * share >= _OF_ALL_ROWS)


def _distortion(outage: Outage) -> float:
    return abs(1 - outage.seen / outage.expected) if outage.expected else outage.share
