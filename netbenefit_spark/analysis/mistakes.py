"""Signs that the analysis answers another question than the one that was meant."""

import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from netbenefit_spark.analysis.accuracy import score_sums
from netbenefit_spark.analysis.auroc import auroc
from netbenefit_spark.analysis.context import Context
from netbenefit_spark.analysis.grid import Grid
from netbenefit_spark.counting.tally import SCORE_SQUARED, model_table

_BACKWARDS = 0.4  # AUROC
_FAR_OFF = 5  # times as many events as predicted, or as few
_A_RANGE = 5  # thresholds. Fewer were picked one by one, and are meant
_CREDIBLE = 20  # events, whether seen or predicted


def likely_mistakes(context: Context, overall: Grid) -> Iterator[str]:
    """`overall` is the summary of all rows."""
    for model, row in enumerate(overall.records()):
        table, tally = model_table(model), context.overall
        rows, events = int(tally.rows(table)[0]), int(tally.event_rows(table)[0])
        if not 0 < events < rows:
            continue
        ranking = float(auroc(context, tally, model).value[0])
        chance = math.sqrt((1 / events + 1 / (rows - events)) / 12)  # its standard error
        total = score_sums(tally, model, context).sum()
        is_test = np.isclose(total, score_sums(tally, model, context, SCORE_SQUARED).sum())
        observed, lead = row.observed_expected, f"Likely mistake in the input: {row.model}"
        if ranking < min(_BACKWARDS, 0.5 - 3 * chance):
            shown = f" (AUROC {ranking:.2f})" * (not context.study.time)
            yield (
                f"{lead} gives lower scores to those who have the event{shown}. It may be the "
                "probability of surviving, or of no event: give 1 minus it. Or the outcome may be "
                "coded the other way round: check --event."
            )
        elif not is_test and observed < 1 / _FAR_OFF and events >= _CREDIBLE * observed:
            yield (
                f"{lead} predicts {1 / observed:,.0f} times as many events as there are (O:E "
                f"{observed:.2g}). Its scores may be percentages, rescaled points, or risks of "
                "another outcome or horizon; or events may be missing from the labels."
            )
        elif not is_test and observed > _FAR_OFF and events >= _CREDIBLE:
            yield (
                f"{lead} predicts one event for every {observed:,.0f} that there are (O:E "
                f"{observed:.3g}). Its scores may be rescaled points, or risks of another outcome "
                "or horizon; or the rows may be a case-control sample, which needs --prevalence."
            )


def missed_range(context: Context, overall: Grid) -> Iterator[str]:
    """A model has most to add at thresholds near the prevalence."""
    grid, prevalence = context.thresholds, overall["prevalence"].flat[overall["n"].argmax()]
    if len(grid) >= _A_RANGE and 0 < prevalence < grid[0]:
        step = Decimal(10) ** math.floor(math.log10(prevalence / 2))
        yield (
            f"The outcome ({prevalence * 100:.2g}%) is rarer than the lowest threshold analysed, "
            f"{grid[0] * 100:g}%, so the thresholds miss the range in which a model has most to "
            f"add. Give lower ones, as --thresholds {step:f}:{(100 * step).normalize():f}:{step:f}."
        )
