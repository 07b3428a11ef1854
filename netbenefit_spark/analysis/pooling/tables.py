"""Reads and checks a table of TP, FP, FN and TN per site."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from netbenefit_spark.analysis.pooling.totals import total_rows
from netbenefit_spark.arrays import Array, Floats
from netbenefit_spark.errors import Caution, InputError, UsageError
from netbenefit_spark.study.names import quoted

CELLS = ["tp", "fp", "fn", "tn"]
MIN_SITES = 5
_NAMES = {
    "tp": r"tps?|true.?pos(itives?)?",
    "fp": r"fps?|false.?pos(itives?)?",
    "fn": r"fns?|false.?neg(atives?)?",
    "tn": r"tns?|true.?neg(atives?)?",
    "threshold": r"thresholds?|cut.?offs?",
}


@dataclass(frozen=True)
class SiteCounts:
    """One model at one threshold, at the sites that have patients."""

    model: str
    threshold: float
    harm: float
    sites: Array
    cells: Floats  # (4, sites): TP, FP, FN, TN
    # How many of a patient's rows tell as much as an independent row, by (proportion, site).
    design_effects: Floats | float = 1
    capacity: float = 1  # the share of a site that treat-all reaches
    # With --silence, the cells split each site's events and the needless alerts of treat-all.
    per_day: Floats | None = None  # by site: the sum of the cells, for each patient-day
    reviewed: float = 1  # the share of all events that treat-all catches

    @property
    def sizes(self) -> Floats:
        """Each site's patients, or its patient-days."""
        return np.asarray(self.cells.sum(axis=0) / (1 if self.per_day is None else self.per_day))


def read_table(
    table: pd.DataFrame,
    threshold: float | None,
    site: str | None,
    harm: Mapping[str, float],
) -> pd.DataFrame:
    """Return the columns tp, fp, fn, tn, threshold, model and site, checked."""
    table = _without_roc_ends(table)
    rows = pd.DataFrame({cell: _counts(table, cell) for cell in CELLS})
    if rows.empty:
        raise InputError("the table has no rows.")
    rows["threshold"] = _thresholds(table, threshold)
    models = _column(table, "model")
    rows["model"] = "model" if models is None else _names(models).astype(str)
    _check_harm(harm, list(rows["model"].unique()))

    sites = _column(table, "site" if site is None else site)
    if sites is not None:
        rows["site"] = _names(sites)
    elif site is None:
        rows["site"] = rows.groupby(["model", "threshold"]).cumcount() + 1
    else:
        raise UsageError(f'there is no column "{site}" of site names. {_columns_of(table)}')
    return _without_totals(rows)


def by_model_and_threshold(rows: pd.DataFrame, harm: Mapping[str, float]) -> list[SiteCounts]:
    """The counts of each model and threshold, in the table's order."""
    return [
        _site_counts(group, model, float(at), float(harm.get(model, 0)))
        for model, of_model in rows.groupby("model", sort=False)
        for at, group in of_model.groupby("threshold", sort=False)
    ]


def _without_roc_ends(table: pd.DataFrame) -> pd.DataFrame:
    """Tools that draw ROC curves add rows at which everyone or no one is flagged."""
    if (column := _column(table, "threshold")) is None:
        return table
    thresholds = _numbers(column)
    ends = np.isinf(thresholds) | (thresholds == 1)
    if ends.all() or not ends.any():
        return table
    said = "Left out, as net benefit has no value there: the rows at a threshold of 1 or infinity."
    warnings.warn(said, Caution, stacklevel=5)
    return table[~ends]


def _without_totals(rows: pd.DataFrame) -> pd.DataFrame:
    totals = np.zeros(len(rows), bool)
    for (model, threshold), group in rows.groupby(["model", "threshold"], sort=False):
        where = f'for "{model}" at threshold {threshold:g}'
        totals[group.index] = total_rows(group["site"].to_numpy(), group[CELLS].to_numpy().T, where)
    if totals.any():
        names = quoted(map(str, rows["site"][totals].unique()))
        warnings.warn(f"Left out, as the sum of other rows: site {names}.", Caution, stacklevel=5)
    return rows[~totals]


def _site_counts(rows: pd.DataFrame, model: str, threshold: float, harm: float) -> SiteCounts:
    where = f'for "{model}" at threshold {threshold:g}'
    repeated = rows["site"][rows["site"].duplicated()]
    if len(repeated):
        raise InputError(
            f'site "{repeated.iloc[0]}" has more than one row {where}. '
            "Add its rows together, or give each a name of its own."
        )
    cells = rows[CELLS].to_numpy(dtype=float).T
    used = cells.sum(axis=0) > 0
    check_sites(int(used.sum()), where)
    return SiteCounts(model, threshold, harm, rows["site"].to_numpy()[used], cells[:, used])


def check_sites(sites: int, where: str) -> None:
    if sites < MIN_SITES:
        raise InputError(
            f"pooling needs at least {MIN_SITES} sites with patients, and the table has "
            f"{sites} {where}. Fewer cannot show how sites vary: read each site's own curve."
        )


def number_named(column: object) -> str | None:
    """Return which of the table's numbers a column of this name holds."""
    text = str(column).strip().lower()
    return next((name for name, regex in _NAMES.items() if re.fullmatch(regex, text)), None)


def _column(table: pd.DataFrame, name: str) -> "pd.Series | None":
    """The column of that name in any letter case, or of another name that tools give it."""
    found = [at for at, column in enumerate(table) if str(column).lower() == str(name).lower()]
    found = found or [at for at, column in enumerate(table) if number_named(column) == name]
    if len(found) > 1:
        raise UsageError(f'the table has {len(found)} columns named "{name}". Keep one.')
    return table.iloc[:, found[0]] if found else None


def _columns_of(table: pd.DataFrame) -> str:
    return f"The table has: {', '.join(map(str, table.columns))}."


def _numbers(column: pd.Series) -> Floats:
    return np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))


def _counts(table: pd.DataFrame, name: str) -> Floats:
    column = _column(table, name)
    if column is None:
        raise UsageError(
            f'there is no column "{name}". The table needs tp, fp, fn and tn. {_columns_of(table)}'
        )
    counts = _numbers(column)
    faults = {
        "missing or not a number": ~np.isfinite(counts),
        "negative": counts < 0,
        "not a whole number": counts != np.round(counts),
    }
    for fault, bad in faults.items():
        if bad.any():
            raise InputError(
                f'column "{column.name}" is {fault} in {bad.sum():,} of {len(bad):,} rows, first '
                f"in row {bad.argmax() + 1}. The table needs plain, unweighted counts of patients."
            )
    return counts


def _names(column: pd.Series) -> Array:
    if column.isna().any():
        raise InputError(
            f'column "{column.name}" is empty in {column.isna().sum():,} of {len(column):,} rows. '
            "Give every row a name."
        )
    return np.asarray(column)


def _thresholds(table: pd.DataFrame, threshold: float | None) -> Floats:
    column = _column(table, "threshold")
    if column is None and threshold is None:
        raise UsageError(
            "the threshold at which the table was counted is unknown. "
            'Give threshold=, or add a column "threshold".'
        )
    if column is not None and threshold is not None:
        raise UsageError('the table has a column "threshold", so leave threshold= out.')
    given = pd.Series([threshold] * len(table)) if column is None else column
    thresholds = _numbers(given)
    bad = ~((thresholds >= 0) & (thresholds < 1))
    if bad.any():
        raise (UsageError if column is None else InputError)(
            f"threshold {given.iloc[bad.argmax()]} is not a risk from 0 up to, not including, 1. "
            "Write 10% as 0.1."
        )
    return thresholds


def _check_harm(harm: Mapping[str, float], models: list[str]) -> None:
    for model, cost in harm.items():
        if model not in models:
            raise UsageError(f'harm is given for "{model}". The models are: {", ".join(models)}.')
        if not 0 <= cost < np.inf:
            raise UsageError(f'the harm of "{model}" is {cost}. Give a number, 0 or more.')
