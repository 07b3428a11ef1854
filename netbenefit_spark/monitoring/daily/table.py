"""The daily totals as arrays, joined to those of earlier nights, and as daily.parquet."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.counts.daily import UNDATED
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.names import OVERALL, label_of

Stratum = tuple[tuple[str, str], ...]  # each column with its value

OF_SCORES = "rows", "scored", "score_sum", "at_commonest_score", "copies", "flagged"
OF_LABELS = "labelled", "pending", "unmatched", "follow_up", "events", "tp", "fp", "fn", "tn"
AT_THE_CUTOFF = "flagged", "tp", "fp", "fn", "tn"
_OF_STRATA = "rows_per_patient", "rows_per_event"
_EPOCH = date(1970, 1, 1).toordinal()


class Rule(NamedTuple):
    """Which rows of a model are flagged."""

    threshold: float
    cutoff: float
    alert_when: str


@dataclass(frozen=True)
class Daily:
    columns: list[str]  # of the strata
    strata: list[Stratum]  # all rows first
    models: list[str]
    days: Ints  # consecutive ordinals
    values: Mapping[str, Floats]  # each by (stratum, model, day). NaN where no night has read it
    # Evidence is counted in patients, since one patient's rows come and go together. By stratum:
    rows_per_patient: Floats
    rows_per_event: Floats
    rules: Mapping[str, Rule]  # by model

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    def of_strata(self, name: str) -> Floats:
        """Return a total by (stratum, day). In long format, that of the model with most rows."""
        return np.take_along_axis(self[name], self._widest, axis=1)[:, 0]

    @cached_property
    def _widest(self) -> Ints:
        return np.asarray(np.nan_to_num(self["rows"]).argmax(axis=1, keepdims=True))

    @cached_property
    def codes(self) -> Ints:
        """A number for each value, by (stratum, column), or -1 outside the stratum's grouping."""
        numbers: dict[str | None, int] = {None: -1}
        rows = map(dict, self.strata)
        codes = [
            [numbers.setdefault(row.get(c), len(numbers)) for c in self.columns] for row in rows
        ]
        return np.array(codes, np.int64).reshape(len(self.strata), -1)

    @cached_property
    def depths(self) -> Ints:
        """The number of columns of each stratum."""
        return np.asarray((self.codes >= 0).sum(axis=1))

    @cached_property
    def groupings(self) -> Ints:
        """A number for the grouping of each stratum."""
        return np.asarray((self.codes >= 0) @ (1 << np.arange(len(self.columns))))

    @cached_property
    def positions(self) -> dict[Stratum, int]:
        return {stratum: at for at, stratum in enumerate(self.strata)}

    @cached_property
    def sizes(self) -> Floats:
        """Each stratum's mean rows on the days that it has any."""
        rows = np.nan_to_num(self.of_strata("rows"))
        return np.asarray(rows.sum(axis=1) / (rows > 0).sum(axis=1).clip(1))

    def inside(self, stratum: int) -> Bools:
        """Return the strata that are parts of this one, and itself."""
        own = self.codes[stratum]
        return np.asarray(((self.codes == own) | (own < 0)).all(axis=1))

    def sharing_rows(self, stratum: int) -> Bools:
        own = self.codes[stratum]
        return np.asarray(((self.codes == own) | (own < 0) | (self.codes < 0)).all(axis=1))

    def on(self, window: Window) -> Bools:
        first = window.first.toordinal() if window.first else UNDATED
        return (self.days >= first) & (self.days <= (window.last or date.max).toordinal())

    def window(self, start: int, stop: int) -> Window:
        if self.days[start] == UNDATED:
            return ALL_DATES
        return Window(*(date.fromordinal(int(self.days[day])) for day in (start, stop - 1)))

    def after(self, earlier: "Daily", first: date) -> "Daily":
        """Fill in what these totals lack from an `earlier` night's, back to the day `first`."""
        start = min(max(first.toordinal(), int(earlier.days[0])), int(self.days[0]))
        days = np.arange(start, self.days[-1] + 1)
        groupings = {tuple(dict(stratum)) for stratum in self.strata}
        had_rows = np.nansum(earlier["rows"][..., earlier.days >= start], axis=2)
        kept = [
            stratum
            for stratum, is_kept in zip(earlier.strata, had_rows.sum(axis=1), strict=True)
            if is_kept and tuple(dict(stratum)) in groupings
        ]
        models = (m for at, m in enumerate(earlier.models) if had_rows[:, at].any())
        merged = replace(
            self,
            strata=list(dict.fromkeys([*self.strata, *kept])),
            models=list(dict.fromkeys([*self.models, *models])),
            days=days,
        )
        thresholds = {rule.threshold for rule in self.rules.values()}
        rules = {m: r for m, r in earlier.rules.items() if r.threshold in thresholds} | {
            **self.rules
        }
        # What was flagged by another rule says nothing of this one.
        other_rule = [
            m in earlier.models and rules.get(m) != earlier.rules.get(m) for m in merged.models
        ]
        values = {}
        for name in self.values:
            new, old = (merged._placed(part, name) for part in (self, earlier))
            if name in AT_THE_CUTOFF:
                old[:, other_rule] = np.nan
            values[name] = np.where(np.isnan(new), old, new)
        is_current = np.nansum(self["labelled"], axis=(1, 2)) > 0
        effects = {name: merged._by_stratum(name, earlier, self, is_current) for name in _OF_STRATA}
        return replace(merged, values=values, rules=rules, **effects)  # type: ignore[arg-type]

    def _placed(self, part: "Daily", name: str) -> Floats:
        """Return a part's values on these axes. On a day that was read, an absence is 0."""
        strata = np.array([self.positions.get(stratum, -1) for stratum in part.strata])
        models = np.array([self.models.index(m) if m in self.models else -1 for m in part.models])
        on_days = np.isin(part.days, self.days)
        days, values = part.days[on_days] - self.days[0], part[name][..., on_days]
        placed = np.full((len(self.strata), len(self.models), len(self.days)), np.nan)
        placed[..., days[~np.isnan(values[0]).all(axis=0)]] = 0
        if len(days):
            there = placed[..., days[0] : days[-1] + 1]
            there[np.ix_(strata[strata >= 0], models[models >= 0])] = values[strata >= 0][
                :, models >= 0
            ]
        return placed

    def _by_stratum(self, name: str, earlier: "Daily", own: "Daily", is_current: Bools) -> Floats:
        values = dict(zip(own.strata, getattr(own, name), strict=True))
        values |= zip(earlier.strata, getattr(earlier, name), strict=True)
        values |= {own.strata[at]: getattr(own, name)[at] for at in np.flatnonzero(is_current)}
        return np.array([values[stratum] for stratum in self.strata])

    def arrow(self) -> pa.Table:
        """Return a row for each day from the first on which a stratum had a row of the model."""
        rows = self["rows"]
        present = (np.nan_to_num(rows).cumsum(axis=2) > 0) & ~np.isnan(rows)
        present[..., -1] &= np.nansum(rows[0, :, -1]) > 0  # the day of --as-of may not have begun
        stratum, model, day = np.nonzero(present)

        def texts(values: list[str | None], positions: Ints) -> pa.Array:
            return pa.array(values, pa.string()).take(positions)

        rules = [self.rules.get(name, (None,) * 3) for name in self.models]
        columns = {
            "by": texts([label_of(tuple(dict(key))) for key in self.strata], stratum),
            **{
                stored_name(column): texts([dict(key).get(column) for key in self.strata], stratum)
                for column in self.columns
            },
            "model": texts([*self.models], model),
            "day": pa.array((self.days[day] - _EPOCH).astype(np.int32), pa.date32()),
            **{
                name: pa.array([rule[at] for rule in rules], kind).take(model)
                for at, (name, kind) in enumerate(
                    zip(Rule._fields, ["f8", "f8", "str"], strict=True)
                )
            },
            **{
                name: pa.array(values[present], from_pandas=True)
                for name, values in self.values.items()
            },
            **{name: getattr(self, name)[stratum] for name in _OF_STRATA},
        }
        return pa.table(columns)

    @classmethod
    def from_arrow(cls, table: pa.Table, columns: list[str]) -> "Daily":
        """Read what `arrow` gave. Strata of other `columns` than these are dropped."""
        shared = [column for column in columns if stored_name(column) in table.column_names]
        texts = table.select(["by", *map(stored_name, shared)])
        code = np.zeros(len(table), np.int64)
        for column in texts.columns:
            coded = pc.fill_null(column, "").combine_chunks().dictionary_encode()
            code = np.unique(
                code * len(coded.dictionary) + coded.indices.to_numpy(), return_inverse=True
            )[1]
        examples, strata, place = np.unique(code, return_index=True)[1], [()], []
        for row in texts.take(examples).to_pylist():
            stratum = tuple(
                (c, row[stored_name(c)]) for c in shared if row[stored_name(c)] is not None
            )
            is_whole = {*row["by"].split(",")} == {*dict(stratum)}
            place.append(len(strata) if is_whole else 0 if row["by"] == OVERALL else -1)
            strata += [stratum] * is_whole  # type: ignore[list-item]
        stratum_at = np.array(place)[code]
        table, stratum_at = table.filter(pa.array(stratum_at >= 0)), stratum_at[stratum_at >= 0]
        models = table["model"].combine_chunks().dictionary_encode()
        names, model_at = models.dictionary.to_pylist(), models.indices.to_numpy()
        ordinals = table["day"].cast(pa.int32()).to_numpy() + _EPOCH
        days = np.arange(ordinals.min(), ordinals.max() + 1)

        def dense(name: str) -> Floats:
            values, day_at = table[name].to_numpy(), ordinals - days[0]
            placed = np.full((len(strata), len(names), len(days)), np.nan)
            placed[..., np.unique(day_at[(stratum_at == 0) & ~np.isnan(values)])] = 0
            placed[stratum_at, model_at, day_at] = values
            return placed

        effects = np.ones((len(_OF_STRATA), len(strata)))
        effects[:, stratum_at] = [table[name].to_numpy() for name in _OF_STRATA]
        of_models = table.select(Rule._fields).take(np.unique(model_at, return_index=True)[1])
        rules = {name: Rule(**row) for name, row in zip(names, of_models.to_pylist(), strict=True)}
        values = {name: dense(name) for name in (*OF_SCORES, *OF_LABELS)}
        known = {name: rule for name, rule in rules.items() if rule.threshold is not None}
        return cls(columns, strata, names, days, values, effects[0], effects[1], known)  # type: ignore[arg-type]


def stored_name(column: str) -> str:
    """A stratum column gives way to a column of the monitor's tables that has its name."""
    taken = *OF_SCORES, *OF_LABELS, *_OF_STRATA, "day", "id", "kind", "status", "since", "text"
    return f"{column}_stratum" if column.casefold() in taken else column
