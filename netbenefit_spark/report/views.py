"""Each grouping as the page has it: the listed strata, judged at the thresholds that fit."""

from dataclasses import dataclass

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.estimation.reasons import UNSETTLED
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Array, Floats, Ints
from netbenefit_spark.monitoring.alerts import named_as_harmed
from netbenefit_spark.report.budget import Allocation, Need, allocate
from netbenefit_spark.report.disclosure.figures import Units, shown_figures
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.theme import HARMFUL, SUSPECT, UNCERTAIN, UNKNOWN, USEFUL
from netbenefit_spark.report.words.rules import limit_columns
from netbenefit_spark.report.words.sentences import Wording
from netbenefit_spark.study.names import PERIOD


@dataclass(frozen=True)
class View:
    """Arrays run by listed stratum, model and position among the thresholds that the view keeps."""

    shown: Shown
    dated: bool
    allocation: Allocation
    thresholds: Floats
    figures: Grid
    units: Units
    verdict: Ints  # positions in VERDICTS
    note: Array  # what to say in place of the verdict's name, or None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.shown.tally.columns

    def position(self, threshold: float) -> int:
        return int(np.abs(self.thresholds - threshold).argmin())

    def worst_first(self, model: int, position: int) -> Ints:
        """A stratum that is uncertain, or has no point, goes by the most that its gain could be."""
        verdict, gain, high = (
            values[:, model, position]
            for values in (self.verdict, self.figures["gain"], self.figures["gain_high"])
        )
        return np.lexsort((np.where((verdict == UNCERTAIN) | np.isnan(gain), high, gain), verdict))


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
        columns = 3 if is_dated else 7 + len(limit_columns(words))
        return Need(len(shown.names) * len(study.scores), columns, not is_dated)

    allocations = allocate(list(map(need, groupings, dated)), room, thresholds, start, reach)
    each = zip(groupings, dated, allocations, strict=True)
    return [view_of(analysis, *grouping, words) for grouping in each]


def view_of(
    analysis: Analysis, shown: Shown, dated: bool, allocation: Allocation, words: Wording
) -> View:
    thresholds = analysis.context.thresholds[allocation.thresholds]
    figures, units = shown_figures(analysis, shown, thresholds, words.resolution)
    found, reason = figures["verdict"], figures["reason"]
    harmful = found == "harmful"
    harmed = harmful & named_as_harmed(analysis, shown.tally, thresholds.tolist())[shown.listed]
    cases = [harmed, harmful, found == "uncertain", found == "useful"]
    verdict = np.select(cases, [HARMFUL, SUSPECT, UNCERTAIN, USEFUL], UNKNOWN)
    note = np.full(verdict.shape, None)
    note[(verdict == UNCERTAIN) & figures["flags_nobody"]] = "it flags nobody"
    for why in set(reason.flat) - {None}:
        here, plain = reason == why, words.plain(why)
        note[here & (verdict == UNKNOWN)] = plain
        if why in UNSETTLED:
            doubt = "the input is in doubt" if why in MISTAKES else plain
            note[here & (verdict == UNCERTAIN)] = f"uncertain: {doubt}"
    return View(shown, dated, allocation, thresholds, figures, units, verdict, note)
