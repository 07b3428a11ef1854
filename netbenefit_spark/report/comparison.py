"""The page's paired differences between models, and its ranking at each threshold."""

import numpy as np

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.comparisons import comparisons
from netbenefit_spark.analysis.estimation.clusters import by_group, fewest_patients
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.counts.tables import pair_table
from netbenefit_spark.report.disclosure.rates import to_the_grain
from netbenefit_spark.report.disclosure.shown import Shown
from netbenefit_spark.report.packing import Json, numbers
from netbenefit_spark.report.theme import gain_limits
from netbenefit_spark.report.words.ranking import DIFFERENCE, Pairs, against, ranking
from netbenefit_spark.report.words.sentences import Wording, capitalized

_TOO_FEW = "too few patients were scored by both"


def comparison_data(
    analysis: Analysis, shown: Shown, figures: Grid, overall: Json, words: Wording, fewest: int
) -> Json:
    """`shown` has all patients, and `figures` their shown figures."""
    study, thresholds = analysis.study, analysis.context.thresholds
    exact = _pairs(analysis, shown, thresholds, fewest)
    rounded = _rounded(exact, shown, figures, words)[:, 0]
    rows, verdicts = analysis.overall["n" if study.silenced else "rows_used"], figures["verdict"]
    rankings = [
        ranking(study, exact.at(at), rows[0], verdicts[0, :, at], words)
        for at in range(len(thresholds))
    ]

    def place(at: int, model: int, lead: str = "") -> Json:
        pair = at, model, rankings[at].versus
        said = against(
            study.model_names[pair[-1]],
            exact.difference[:, 0, *pair],
            rounded[:, *pair],
            exact.reason[0, *pair],
            words,
        )
        lead *= bool(exact.rows[0, *pair])
        return {"model": model, "text": capitalized(lead + said) * (model != pair[-1])}

    reference = rankings[overall["start"]].versus
    lines = rounded[..., reference]  # by (column, threshold, model)
    seen = lines[:, thresholds <= overall["reach"]]
    return {
        "reference": reference,
        "lines": [
            {name: numbers(values, 10) for name, values in zip(DIFFERENCE, line, strict=True)}
            for line in np.moveaxis(lines, -1, 0)
        ],
        "limits": gain_limits(seen[0], seen[1:], overall["highestPrevalence"]),
        "at": [
            {
                "best": found.headline,
                "ranking": [place(at, model) for model in found.ranked if found.ranked[1:]],
                "apart": [
                    place(at, m, "On only the patients that both scored, ") for m in found.apart
                ],
            }
            for at, found in enumerate(rankings)
        ],
    }


def differences_by_stratum(
    analysis: Analysis, shown: Shown, figures: Grid, overall: Json, words: Wording, fewest: int
) -> Floats:
    """Return each model less the reference at the starting threshold: (column, stratum, model)."""
    exact = _pairs(analysis, shown, analysis.context.thresholds[[overall["start"]]], fewest)
    return _rounded(exact, shown, figures, words)[:, :, 0, :, overall["comparison"]["reference"]]


def _pairs(analysis: Analysis, shown: Shown, thresholds: Floats, fewest: int) -> Pairs:
    """Return the listed strata's exact differences, where both models scored enough patients."""
    grid = analysis.grid(comparisons, shown.tally, thresholds.tolist())
    tables = (shown.tally.tables[pair_table(*pair)] for pair in analysis.study.pairs)
    both = np.column_stack([fewest_patients(by_group(table)) for table in tables])
    too_few = (both > 0) & (both < fewest)
    for name in DIFFERENCE:
        grid[name][too_few] = np.nan
    grid["reason"][too_few] = _TOO_FEW
    return Pairs.of(analysis.study, grid.isel(stratum=shown.listed.tolist()))


def _rounded(exact: Pairs, shown: Shown, figures: Grid, words: Wording) -> Floats:
    """A difference is rounded as finely as the coarser of the two models, on the rows of both."""
    step = (figures["grain"] * figures["rows"])[:, None, :, 0]  # by (stratum, 1, model)
    coarser = np.maximum(step[..., :, None], step[..., None, :])
    grain = np.where(coarser == 0, 0, ratio(coarser, shown.rule.rounded(exact.rows)))
    return to_the_grain(exact.difference, grain, words.resolution)
