"""The table of a validation paper: a row for each stratum and model, as journals print it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.curves.table import estimates
from netbenefit_spark.analysis.performance.summary import summary
from netbenefit_spark.arrays import Array
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.report.words.sentences import capitalized, percent, places_for

MOST_THRESHOLDS = 5  # more are a grid for curves, and no choice
_MEASURES = {
    "auroc": "AUROC",
    "observed_expected": "O:E",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "brier": "Brier score",
}
_UNKNOWN = "–"


def chosen_thresholds(analysis: Analysis) -> tuple[float, ...]:
    analysed = tuple(analysis.context.thresholds.tolist())
    return analysed if len(analysed) <= MOST_THRESHOLDS else analysis.options.with_own(())


def validation_table(analysis: Analysis, thresholds: Sequence[float]) -> pd.DataFrame:
    """Each model has the strata that were asked for, then all rows, and then what is pooled."""
    layout, tallies = _Layout(analysis, thresholds), [*analysis.context.asked]
    if (pool := analysis.options.pool) and (pool,) not in analysis.study.asked_groupings:
        tallies.append(analysis.analysed.tally((pool,)))
    parts = [layout.of_strata(tally) for tally in (*tallies, analysis.context.overall)]
    table = pd.concat([*parts, *(layout.pooled(pool) if pool else ())])
    order = table["Model"].map(analysis.study.model_names.index).argsort(kind="stable")
    return table.iloc[order].fillna("").reset_index(drop=True)


class _Layout:
    def __init__(self, analysis: Analysis, thresholds: Sequence[float]) -> None:
        self._analysis, self._thresholds = analysis, list(thresholds)
        self._level = percent(analysis.options.level)
        # A rare outcome has a small Brier score and net benefit.
        self._places = places_for(float(np.fmax.reduce(analysis.overall["prevalence"].ravel()))) + 1

    def of_strata(self, tally: Tally) -> pd.DataFrame:
        analysis, study = self._analysis, self._analysis.study
        counted = self._thresholds or analysis.context.thresholds[:1].tolist()
        figures, curves = (analysis.grid(make, tally, counted) for make in (summary, estimates))
        names = [", ".join(key) or "All together" for key in tally.keys]
        columns = {
            "Grouping": ", ".join(tally.columns),
            "Stratum": np.repeat(names, len(study.scores)),
            "Model": study.model_names * len(names),
            capitalized(study.unit): [f"{n:,}" for n in curves["rows"][..., 0].ravel().tolist()],
            "Events": [f"{n:,}" for n in curves["event_rows"][..., 0].ravel().tolist()],
        }
        for name in _MEASURES:
            ends = (figures[f"{name}{end}"] for end in ("", "_low", "_high"))
            columns[self._heading(name)] = self._cells(name, *ends)
        for at, threshold in enumerate(self._thresholds):
            ends = (curves[f"net_benefit{end}"][..., at] for end in ("", "_low", "_high"))
            columns[self._heading(threshold)] = self._cells(threshold, *ends)
        return pd.DataFrame(columns | {"Note": figures["reason"].ravel()})

    def pooled(self, column: str) -> Iterator[pd.DataFrame]:
        """Yield the rows of the typical site, and those of a new one."""
        analysis, models = self._analysis, self._analysis.study.model_names
        benefit = analysis.table("pooled").rename(columns=lambda c: c.replace("net_benefit_", ""))
        figures = dict(list(analysis.table("pooled_performance").groupby("measure")))
        figures |= {
            t: benefit[benefit["threshold"] == t].rename(columns={"net_benefit": "estimate"})
            for t in self._thresholds
        }
        notes = [
            "; ".join(dict.fromkeys(filter(None, why)))
            for why in zip(*(rows["reason"].fillna("") for rows in figures.values()), strict=True)
        ]
        for name, prefix in (
            ("Pooled, random effects", ""),
            (f"A new {column}, {self._level} prediction interval", "new_site_"),
        ):
            columns = {"Grouping": column, "Stratum": name, "Model": models, "Note": notes}
            for what, rows in figures.items():
                value = None if prefix else rows["estimate"].to_numpy()
                ends = (rows[prefix + end].to_numpy() for end in ("low", "high"))
                columns[self._heading(what)] = self._cells(what, value, *ends)
            yield pd.DataFrame(columns)

    def _heading(self, what: str | float) -> str:
        name = _MEASURES[what] if isinstance(what, str) else f"Net benefit at {percent(what)}"
        return f"{name} ({self._level} CI)"

    def _cells(self, what: str | float, value: Array | None, low: Array, high: Array) -> list[str]:
        places = 2 if what in _MEASURES and what != "brier" else self._places

        def shown(numbers: Array) -> list[str]:
            # A spreadsheet takes a leading hyphen for a formula, and a minus sign for text.
            return [
                _UNKNOWN if math.isnan(x) else f"{x:z.{places}f}".replace("-", "−")
                for x in numbers.ravel().tolist()
            ]

        spans = [
            "" if _UNKNOWN in ends else " to ".join(ends)
            for ends in zip(shown(low), shown(high), strict=True)
        ]
        if value is None:
            return [span or _UNKNOWN for span in spans]
        return [v + f" ({span})" * bool(span) for v, span in zip(shown(value), spans, strict=True)]
