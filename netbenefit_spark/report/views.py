"""Each grouping as the page has it: the shown strata, judged at the thresholds that fit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.estimation.reasons import LEFT_EARLY, ONLY_EVENTS, UNSCORED
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.monitoring.alerts import named_as_harmed
from netbenefit_spark.report.budget import Allocation, Need, allocate
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.theme import HARMFUL, SUSPECT, UNCERTAIN, UNKNOWN, USEFUL, VERDICTS
from netbenefit_spark.report.words.rules import limit_columns
from netbenefit_spark.report.words.sentences import Wording
from netbenefit_spark.study.names import PERIOD

_DOUBTS = {UNSCORED: "were not scored", LEFT_EARLY: "left early", ONLY_EVENTS: "have no label"}


@dataclass(frozen=True)
class View:
    """Arrays run by stratum, model and position among the thresholds that the view keeps."""

    shown: Shown
    dated: bool
    allocation: Allocation
    thresholds: Floats
    curves: Grid
    verdict: Ints  # positions in VERDICTS
    note: Array  # what to say in place of the verdict's name, or None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.shown.tally.columns

    def position(self, threshold: float) -> int:
        return int(np.abs(self.thresholds - threshold).argmin())

    def worst_first(self, model: int, position: int) -> Ints:
        """The uncertain go by the most that their gain could be, so that noise does not lead."""
        verdict, gain, high = (
            values[:, model, position]
            for values in (self.verdict, self.curves["gain"], self.curves["gain_high"])
        )
        return np.lexsort((np.where(verdict == UNCERTAIN, high, gain), verdict))


def views_of(
    analysis: Analysis,
    groupings: list[Shown],
    words: Wording,
    room: float,
    start: int,
    reach: float,
) -> list[View]:
    study, thresholds = analysis.study, analysis.context.thresholds
    dated = [bool(study.period) and PERIOD in shown.tally.columns for shown in groupings]

    def need(shown: Shown, is_dated: bool) -> Need:
        pooled = shown.tally.columns == (analysis.options.pool,)
        columns = 7 + 3 * pooled + len(limit_columns(words))
        return Need(len(shown.names) * len(study.scores), 3 if is_dated else columns, not is_dated)

    allocations = allocate(list(map(need, groupings, dated)), room, thresholds, start, reach)
    return list(map(partial(_view, analysis), groupings, dated, allocations))


def _view(analysis: Analysis, shown: Shown, dated: bool, allocation: Allocation) -> View:
    thresholds = analysis.context.thresholds[allocation.thresholds]
    curves, verdict, note = _judged(analysis, shown.tally, thresholds)
    note[shown.withheld] = "too few scored patients to show"
    # A large stratum keeps the verdict of its own rows, which is the one in the tables.
    own = (shown.joined[:, None] | shown.withheld) & shown.judged
    if (with_own := own.any(axis=1)).any():
        leads = np.isin(np.arange(len(shown.own.keys)), shown.leads[with_own])
        _, *of_own_rows = _judged(analysis, shown.own.only(leads), thresholds)
        at = (leads.cumsum() - 1)[shown.leads]
        joined = verdict.copy()
        verdict[own], note[own] = (values[at][own] for values in of_own_rows)
        # Say so where the figures beside it would suggest another.
        differs = (joined != UNKNOWN) & (joined.clip(SUSPECT) != verdict.clip(SUSPECT))
        note[differs] = [
            f"{VERDICTS[found].name}, without the small group" for found in verdict[differs]
        ]
    return View(shown, dated, allocation, thresholds, curves, verdict, note)


def _judged(analysis: Analysis, tally: Tally, thresholds: Floats) -> tuple[Grid, Ints, Array]:
    if not tally.keys:  # every stratum is too small
        curves, verdict, note = _judged(analysis, analysis.context.overall, thresholds)
        return curves.isel(stratum=[]), verdict[:0], note[:0]
    curves = analysis.grid(estimates, tally, thresholds.tolist())
    found, harmed = curves["verdict"], named_as_harmed(analysis, tally, thresholds.tolist())
    cases = [harmed, found == "harmful", found == "uncertain", found == "useful"]
    verdict = np.select(cases, [HARMFUL, SUSPECT, UNCERTAIN, USEFUL], UNKNOWN)
    note = np.where(verdict == UNKNOWN, curves["reason"], np.array(None))
    note[(verdict == UNCERTAIN) & curves["flags_nobody"]] = "it flags nobody"
    for doubt, rows in _DOUBTS.items():
        note[curves["reason"] == doubt] = f"uncertain: it depends on those who {rows}"
    for reason in MISTAKES if analysis.context.mistakes else ():
        note[curves["reason"] == reason] = "uncertain: the input is in doubt"
    return curves, verdict, note
