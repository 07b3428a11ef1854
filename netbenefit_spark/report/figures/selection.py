"""Which strata of a table a figure shows. The table may have been filtered."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from netbenefit_spark.analysis.grid import CLUSTERED
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.names import OVERALL, TREAT_ALL, TREAT_NONE, quoted, suggestion
from netbenefit_spark.study.policies import PATIENT_DAYS, Defaults

By = str | Sequence[str] | None
Strata = str | Iterable[object] | None


@dataclass(frozen=True)
class Selection:
    by: str
    panels: dict[str, pd.DataFrame]  # by the stratum's name
    note: str  # says so if some strata were left out

    @property
    def rows(self) -> pd.DataFrame:
        return pd.concat(self.panels.values())

    def title(self, name: str) -> str:
        """Return a panel's title. A bare number gets its column's name: "hospital 134"."""
        return f"{self.by} {name}" if name.isdigit() else name


def check_table(table: pd.DataFrame, maker: str, columns: Sequence[str]) -> None:
    if lacking := [column for column in columns if column not in table]:
        raise UsageError(
            f"the table has no {quoted(lacking)}: give the one that {maker}() returns."
        )
    if table.empty:
        raise UsageError("the table has no rows to draw.")


def select(table: pd.DataFrame, by: By, strata: Strata, limit: int | None) -> Selection:
    """The strata asked for, in that order. Otherwise all, or the `limit` largest."""
    if limit is not None and limit < 1:
        raise UsageError(f"limit is the most strata to draw, from 1 up, not {limit}.")
    label = _grouping(table, by)
    rows = table[table["by"] == label] if "by" in table else table
    if label == OVERALL and strata is None:
        return Selection(label, {"All patients": rows}, "")
    if label == OVERALL:
        raise UsageError("strata= needs by=, the grouping that they belong to.")
    first, *others = label.split(",")
    check_table(rows, "curves", [first, *others])
    names = rows[first].astype(str)
    for column in others:
        names = names + ", " + rows[column].astype(str)
    chosen, note = list(names.unique()), ""
    if strata is not None:
        chosen = _named(strata, chosen, label)
    elif limit is not None and len(chosen) > limit:
        which, total = "first", len(chosen)
        if size := next((column for column in ("rows", "rows_used") if column in rows), None):
            sizes = rows[size].groupby(names.to_numpy(), sort=False).sum()
            which, chosen = "largest", list(sizes.sort_values(ascending=False, kind="stable").index)
        chosen = chosen[:limit]
        note = f"The {limit} {which} of {total:,} strata: choose others with strata= or limit=."
    wanted = names.isin(chosen).to_numpy()
    found = dict(list(rows[wanted].groupby(names.to_numpy()[wanted])))
    return Selection(label, {name: found[name] for name in chosen}, note)


def models_of(table: pd.DataFrame) -> list[str]:
    return [name for name in table["model"].unique() if name not in (TREAT_ALL, TREAT_NONE)]


def along_thresholds(rows: pd.DataFrame) -> pd.DataFrame:
    if rows["threshold"].duplicated().any():
        raise UsageError(
            "the table has one stratum and model twice at a threshold. Keep its column `by`, "
            "and give the models of separate analyses names of their own."
        )
    return rows.sort_values("threshold")


def unit_of(table: pd.DataFrame) -> str:
    """Return what the table's rates are per hundred of."""
    if "alerts" in table or "alerts_difference" in table:
        return PATIENT_DAYS
    clustered = "uncertainty" in table and (table["uncertainty"] == CLUSTERED).any()
    return "predictions" if clustered else "patients"


def defaults_of(table: pd.DataFrame) -> Defaults:
    """A table does not say how long the silence is, nor how large the capacity."""
    if "capacity_binds" in table:
        return Defaults.of_capacity("share")
    return Defaults.of_alerts() if unit_of(table) == PATIENT_DAYS else Defaults()


def different_rows_note(selection: Selection) -> str:
    differ = any(
        len(rows.loc[rows["rows"] > 0, ["rows", "event_rows"]].drop_duplicates()) > 1
        for rows in selection.panels.values()
        if {"rows", "event_rows"} <= {*rows}
    )
    return "The models scored different patients, so do not compare them with each other." * differ


def left_out(rows: pd.DataFrame) -> int:
    """Return the number of rows that one stratum left out, for the model that kept most."""
    return int(rows["rows_excluded"].min()) if "rows_excluded" in rows else 0


def left_out_note(selection: Selection) -> str:
    rows = sum(map(left_out, selection.panels.values()))
    were = "row was" if rows == 1 else "rows were"
    return f"{rows:,} {were} left out for a missing or invalid value." if rows else ""


def _grouping(table: pd.DataFrame, by: By) -> str:
    present = list(table["by"].unique()) if "by" in table else [OVERALL]
    if by is None:
        if OVERALL in present or len(present) == 1:
            return OVERALL if OVERALL in present else str(present[0])
        raise UsageError(f"the table has no overall rows: choose by= from {quoted(present)}.")
    columns = [column.strip() for column in (by.split(",") if isinstance(by, str) else by)]
    for label in present:
        if set(label.split(",")) == set(columns):
            return str(label)
    wanted = ",".join(columns)
    raise UsageError(f'the table has no grouping "{wanted}". {suggestion(wanted, present)}')


def _named(strata: Iterable[object], known: list[str], label: str) -> list[str]:
    given = [strata] if isinstance(strata, str) else strata
    names = [
        ", ".join(map(str, stratum)) if isinstance(stratum, tuple) else str(stratum)
        for stratum in given
    ]
    if not names:
        raise UsageError("strata= names no stratum.")
    for name in names:
        if name not in known:
            raise UsageError(f'{label} has no stratum "{name}". {suggestion(name, known)}')
    return list(dict.fromkeys(names))
