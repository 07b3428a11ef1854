"""Which model is best: a ranking, and each model against one."""

from collections.abc import Collection
from types import SimpleNamespace

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.curves.comparisons import comparisons
from netbenefit_spark.analysis.estimation.clusters import by_group, fewest_patients
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Bools, Floats
from netbenefit_spark.counts.tables import pair_table
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.theme import gain_limits
from netbenefit_spark.report.words import verdicts
from netbenefit_spark.report.words.sentences import Wording

DIFFERENCE = "difference", "difference_low", "difference_high"
_TOO_FEW = "too few patients were scored by both"


def comparison_data(
    analysis: Analysis, shown: Shown, gains: Floats, overall: Json, words: Wording, fewest: int
) -> Json:
    """`shown` has all patients, and `gains` each model's at the starting threshold."""
    study, thresholds = analysis.study, analysis.context.thresholds
    names = study.model_names
    reference = int(np.nan_to_num(gains, nan=-np.inf).argmax())
    reference = names.index(study.reference) if study.reference in names else reference
    grid = _compared(analysis, shown.tally, fewest)
    lines = against(analysis, grid, reference)[:, 0]
    if shown.padded_models:  # they are ranked as in the tables
        grid = _compared(analysis, shown.own, fewest)
    leads = against(analysis, grid, reference)[0, 0]
    seen = lines[..., thresholds <= overall["reach"]]
    return {
        "reference": reference,
        "lines": [
            {name: numbers(values, 10) for name, values in zip(DIFFERENCE, line, strict=True)}
            for line in lines.swapaxes(0, 1)
        ],
        "limits": gain_limits(seen[0], seen[1:], overall["prevalence"]),
        "at": [
            _ranking(analysis, grid.isel(threshold=[at]), leads[:, at], words, shown.padded_models)
            for at in range(len(thresholds))
        ],
    }


def _compared(analysis: Analysis, tally: Tally, fewest: int) -> Grid:
    grid = analysis.grid(comparisons, tally)
    for pair in np.flatnonzero(_too_few(analysis, tally, fewest)[0]).tolist():
        grid.put(
            dict.fromkeys(DIFFERENCE, np.nan) | {"reason": np.array(_TOO_FEW, object)}, pair=pair
        )
    return grid


def differences_by_stratum(
    analysis: Analysis, shown: Shown, reference: int, threshold: float, fewest: int
) -> Floats | None:
    """Return each model against the reference by stratum, unless some pair has few patients."""
    if not shown.names or _too_few(analysis, shown.tally, fewest).any():
        return None
    found = against(analysis, analysis.grid(comparisons, shown.tally, [threshold]), reference)[
        ..., 0
    ]
    return np.where(shown.withheld | shown.withheld[:, [reference]], np.nan, found)


def against(analysis: Analysis, grid: Grid, reference: int) -> Floats:
    """Return each model less the reference, by (column, stratum, model, threshold)."""
    strata, _, thresholds = grid.shape
    found = np.full((len(DIFFERENCE), strata, len(analysis.study.scores), thresholds), np.nan)
    found[:, :, reference] = 0
    for pair, (model, versus) in enumerate(analysis.study.pairs):
        value, low, high = (grid[name][:, pair] for name in DIFFERENCE)
        if versus == reference:
            found[:, :, model] = value, low, high
        elif model == reference:
            found[:, :, versus] = -value, -high, -low
    return found


def _too_few(analysis: Analysis, tally: Tally, fewest: int) -> Bools:
    """Return where both models scored only a few patients, by (stratum, pair)."""
    tables = (tally.tables[pair_table(*pair)] for pair in analysis.study.pairs)
    both = np.column_stack([fewest_patients(by_group(table)) for table in tables])
    return np.asarray((both > 0) & (both < fewest))


def _ranking(
    analysis: Analysis, grid: Grid, leads: Floats, words: Wording, padded: Collection[int]
) -> Json:
    """`leads` is each model's over the reference. `grid` has one threshold."""
    names, order = analysis.study.model_names, np.argsort(-leads, kind="stable").tolist()
    best, rows = order[0], list(grid.records())
    # With --reference, the best model may have no pair but the one with that.
    versus = names.index(analysis.study.reference) if analysis.study.reference in names else best
    lines = against(analysis, grid, versus)[:, 0, :, 0]
    said = dict.fromkeys(order, "")
    for row, pair in zip(rows, analysis.study.pairs, strict=True):
        if versus in pair:
            model = sum(pair) - versus
            figures = dict(zip(DIFFERENCE, lines[:, model], strict=True))
            said[model] = verdicts.pair_at(
                SimpleNamespace(versus=names[versus], reason=row.reason, **figures),
                words,
                with_figures=set(pair).isdisjoint(padded),
            )
    others = np.delete(lines, best, axis=1)
    clear = (others[2] < 0).all() if versus == best else len(names) == 2 and lines[1, best] > 0
    headline = _headline(names[best], leads[order], bool(clear))
    if versus != best and len(names) > 2 and leads[best] > leads[order[1]]:
        headline = f"{names[best]} has the largest lead over the reference, {names[versus]}."
    if analysis.study.silenced and analysis.study.models:
        headline += (
            " That is with each risk model alerting at the threshold itself. The advice weighs "
            "each at its best cut-off, and may choose another."
        )
    if any(row.reason in MISTAKES for row in rows):
        headline = "No model is called best while an input is in doubt."
    return {
        "best": headline,
        "ranking": [{"model": model, "text": text} for model, text in said.items()],
    }


def _headline(name: str, leads: Floats, clear: bool) -> str:
    if np.isnan(leads[1]):
        return "The models cannot be compared."
    if leads[0] == leads[1]:
        return "No model is ahead of all the others."
    return f"{name} does best" + (
        ", by more than chance would explain." if clear else ", though that may be chance."
    )
