"""The counts of one grouping: its strata, and tables of sums with a stratum axis."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from netbenefit_spark.arrays import Floats
from netbenefit_spark.counting.cells import Cells
from netbenefit_spark.study.study import Grouping

Key = tuple[str, ...]

# Names of tables and of their sums. docs/formats.md says what each holds.
EXCLUDED = "excluded"
WEIGHT, WEIGHT_SQUARED = "weight", "weight_squared"
SCORE, SCORE_SQUARED = "score", "score_squared"


def model_table(model: int) -> str:
    return f"model:{model}"


def pair_table(model: int, versus: int) -> str:
    return f"pair:{model}:{versus}"


def score_table(model: int) -> str:
    return f"scores:{model}"


def rank_table(model: int) -> str:
    return f"ranks:{model}"


def has_slots(table: str) -> bool:
    return table.startswith(("model:", "pair:"))


@dataclass(frozen=True, eq=False)
class Tally:
    columns: Grouping
    keys: list[Key]
    times: Floats  # of each slot. Follow-up past the horizon, and a binary outcome, is at infinity.
    tables: dict[str, Cells]

    @property
    def cells(self) -> int:
        return sum(len(table) for table in self.tables.values())

    def grouped(self, columns: Grouping) -> "Tally":
        """Summed over every column but these."""
        if columns == self.columns:
            return self
        positions = [self.columns.index(column) for column in columns]
        return self.relabelled(columns, [tuple(key[i] for i in positions) for key in self.keys])

    def relabelled(self, columns: Grouping, keys: Sequence[Key | None]) -> "Tally":
        """Strata that get the same new key are summed, and those that get None are dropped."""
        return _combined(columns, [(self, keys)])

    @staticmethod
    def sum(tallies: Sequence["Tally"]) -> "Tally":
        return _combined(tallies[0].columns, [(tally, tally.keys) for tally in tallies])


def _combined(columns: Grouping, parts: list[tuple[Tally, Sequence[Key | None]]]) -> Tally:
    # Strata and times are sorted, so that the result does not depend on the order of the rows.
    distinct = {key for _, keys in parts for key in keys if key is not None}
    ordered = sorted(distinct, key=lambda key: tuple(map(natural_order, key)))
    number: dict[Key | None, int] = {None: -1} | {key: i for i, key in enumerate(ordered)}
    strata = [np.array([number[key] for key in keys], np.int64) for _, keys in parts]
    times = np.unique(np.concatenate([tally.times for tally, _ in parts]))
    slots = [np.searchsorted(times, tally.times) for tally, _ in parts]
    no_slots = np.zeros(1, np.int64)
    tables = {}
    for name, first in parts[0][0].tables.items():
        timed = has_slots(name)
        shape = first.shape._replace(strata=len(ordered), slots=len(times) if timed else 1)
        tables[name] = Cells.summed(
            shape,
            (
                tally.tables[name].moved(shape, new_strata, new_slots if timed else no_slots)
                for (tally, _), new_strata, new_slots in zip(parts, strata, slots, strict=True)
            ),
        )
    return Tally(columns, ordered, times, tables)


@lru_cache(maxsize=1 << 17)
def natural_order(value: str) -> tuple[str, str]:
    """Puts hospital 2 before hospital 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), value.casefold()), value
