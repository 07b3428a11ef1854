"""Net benefit in words, for the terminal and the report alike."""

import math
import re

from netbenefit_spark.study.decision import cost_ratio_from_threshold


def percent(share: float) -> str:
    return f"{share * 100:.3g}%"


def percent_ranges(ranges: str) -> str:
    """The summary's `0.02 to 0.31` as `2% to 31%`."""
    return re.sub(r"[0-9][0-9.e-]*", lambda number: percent(float(number[0])), ranges)


def per_100(rate: float) -> str:
    """At least two significant digits, so that a rare outcome does not read as 0.0."""
    size = abs(rate) * 100
    places = max(1, 1 - math.floor(math.log10(size))) if size else 0
    return f"{size:.{places}f}"


def preference(threshold: float) -> str:
    if threshold == 0:
        return "a needless intervention costs nothing"
    ratio = f"{cost_ratio_from_threshold(threshold):,.4g}"
    return f"one missed case is worth {ratio} needless intervention{'s' * (ratio != '1')}"


def meaning(net_benefit: float, events: str) -> str:
    """`events` is a plural, such as "deaths"."""
    if net_benefit == 0:
        return "no better than treating no one"
    if net_benefit < 0:
        return f"as bad as missing {per_100(net_benefit)} more {events} per 100 patients than by treating no one"
    return f"as good as finding {per_100(net_benefit)} {events} per 100 patients with no needless intervention"
