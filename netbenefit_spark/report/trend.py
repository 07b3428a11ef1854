"""The periods of the trend, and what they show."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import pairwise

import numpy as np

from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.views import View
from netbenefit_spark.report.words.findings import gain_of, undated_of, verdicts_counted
from netbenefit_spark.report.words.sentences import Wording, percent
from netbenefit_spark.study.dates import period_of
from netbenefit_spark.study.names import MISSING

_LONGEST_GAP = 12  # periods. A longer gap takes one place on the axis, as after a stray date
_BREAK = "…"
_DAYS = {"day": 1, "week": 7, "month": 31}


def trend_data(views: list[View], period: str, words: Wording) -> Json:
    overall = next(view for view in views if view.dated and len(view.columns) == 1)
    strata = {key[0]: at for at, key in enumerate(overall.shown.keys) if key != (MISSING,)}
    periods, missing = list(strata)[:1], []
    for before, after in pairwise(strata):
        gap = list(_between(before, after, period))
        # Periods that have no point keep their place, so that no line is drawn across them.
        periods += [*(gap if len(gap) <= _LONGEST_GAP else [_BREAK]), after]
        missing += gap
    _, models, positions = overall.verdict.shape
    return {
        "periods": periods,
        "grouping": next(at for at, view in enumerate(views) if view is overall),
        "findings": [
            [_finding(overall, [*strata.values()], m, at, words) for at in range(positions)]
            for m in range(models)
        ],
        "gaps": _gaps(missing, period),
    }


def places(views: list[View], dated: View, periods: list[str]) -> Json:
    """Return each stratum's undated parent and its period, as positions. -1 for none."""
    parents = {key: at for at, key in enumerate(undated_of(views, dated).shown.keys)}
    number, keys = {period: at for at, period in enumerate(periods)}, dated.shown.keys
    return {
        "parent": numbers(np.array([parents.get(key[:-1], -1) for key in keys]), 0),
        "period": numbers(np.array([number.get(key[-1], -1) for key in keys]), 0),
    }


def _between(before: str, after: str, period: str) -> Iterator[str]:
    while True:
        start = date.fromisoformat(f"{before}-01"[:10])
        if (before := period_of(start + timedelta(_DAYS[period]), period)) >= after:
            return
        yield before


def _finding(view: View, strata: list[int], model: int, position: int, words: Wording) -> str:
    gain, low = (view.figures[name][:, model, position] for name in ("gain", "gain_low"))
    known = [at for at in strata if not np.isnan(np.fmax(gain[at], low[at]))]
    ends = [
        f"{gain_of(view, (at, model, position), words)} in {view.shown.names[at]}"
        for at in dict.fromkeys(known[:1] + known[-1:])
    ]
    counted = verdicts_counted(view, model, position) or "no period has enough patients"
    gains = f" Its gain per 100 {words.rows} was {', and '.join(ends)}." * bool(ends)
    return f"By period, at {percent(view.thresholds[position])}: {counted}.{gains}"


def _gaps(missing: list[str], period: str) -> str:
    which = " or ".join(missing) if len(missing) <= 3 else f"{len(missing):,} of the {period}s"
    return f"There is no point for {which}: no outcomes are known there, or too few." * bool(
        missing
    )
