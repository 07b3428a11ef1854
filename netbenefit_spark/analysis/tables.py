"""Laying arrays out as long tables: a row for each stratum, series and threshold."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from netbenefit_spark.arrays import Array, Bools
from netbenefit_spark.counting.tally import Tally
from netbenefit_spark.study.names import label_of
from netbenefit_spark.study.study import Study


def stratum_columns(study: Study, tallies: Sequence[Tally]) -> dict[str, Array]:
    """`by`, and each stratum column, which is null outside its groupings."""
    rows = [
        {"by": label_of(tally.columns), **dict(zip(tally.columns, key, strict=True))}
        for tally in tallies
        for key in tally.keys
    ]
    return {
        name: np.array([row.get(name) for row in rows], object)
        for name in ("by", *study.stratum_names)
    }


class Grid:
    """Columns shaped (stratum, series, threshold), filled a block at a time."""

    def __init__(
        self,
        strata: Mapping[str, Array],
        series: Mapping[str, Sequence[str]],
        thresholds: Mapping[str, Array],
    ) -> None:
        axes: list[Mapping[str, Sized]] = [strata, series, thresholds]
        self._shape = tuple(len(next(iter(axis.values()))) for axis in axes)
        self._labels = {name: values[:, None, None] for name, values in strata.items()}
        self._labels |= {name: np.array(values, object)[:, None] for name, values in series.items()}
        self._labels |= thresholds
        self._columns: dict[str, Array] = {}

    def put(
        self, strata: slice, series: int, thresholds: slice, columns: Mapping[str, Any]
    ) -> None:
        for name, values in columns.items():
            if name not in self._columns:
                kind = np.asarray(values).dtype
                self._columns[name] = np.empty(self._shape, object if kind.kind == "U" else kind)
            self._columns[name][strata, series, thresholds] = values

    def frame(self) -> pd.DataFrame:
        labels = {
            name: np.broadcast_to(values, self._shape).flatten()
            for name, values in self._labels.items()
        }
        columns = {name: values.ravel() for name, values in self._columns.items()}
        return pd.DataFrame(labels | columns, copy=False)


def first_of(cases: Mapping[str, Bools | bool]) -> Array:
    """The first text whose condition holds, or None."""
    conditions = np.broadcast_arrays(*cases.values())
    first = np.select(conditions, list(range(1, len(cases) + 1)), 0)
    return np.asarray(np.array([None, *cases], object)[first])


def uncertainty_basis(study: Study) -> str:
    if study.per_patient:
        return "one row per patient"
    return "clustered by patient" if study.patient else "rows taken as independent"
