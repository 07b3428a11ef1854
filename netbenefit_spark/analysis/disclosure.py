"""Joining small strata, so that a report neither shows one nor lets it be worked out."""

from dataclasses import dataclass, field
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from netbenefit_spark.analysis.clusters import by_group, fewest_patients, tables_of_patients
from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import (
    Key,
    Tally,
    model_table,
    score_table,
    unscored_table,
)
from netbenefit_spark.study.study import Grouping

SMALL = "(small strata)"


@dataclass(frozen=True)
class Disclosure:
    tallies: list[Tally]  # of each grouping; none if the whole study is too small to show
    joined: dict[Grouping, list[Key]]  # the strata that make up each grouping's SMALL
    # By grouping and model: shown strata whose counts of that model were taken out, as too few.
    withheld: dict[tuple[Grouping, int], Bools] = field(default_factory=dict)


@dataclass(eq=False)
class _Level:
    tally: Tally
    rows: Floats  # by (stratum, patient group)
    hidden: Bools

    @property
    def unknown(self) -> Bools:
        """The hidden strata that have a usable row. An empty one conceals nothing."""
        return np.asarray(self.hidden & self.rows.any(axis=1))

    def smallest_first(self, strata: Ints) -> Ints:
        return strata[np.argsort(self.rows[strata].sum(axis=1), kind="stable")]


class _Nest(NamedTuple):
    """Each stratum of `outer` is the sum of its children in `inner`."""

    outer: _Level
    inner: _Level
    parents: Ints  # of each inner stratum


def protect(counts: Counts, fewest: int) -> Disclosure:
    """Merge strata of under `fewest` patients, and any others needed to prevent subtraction.

    Do the same for the patients that each model scored, by withholding its figures.
    """
    groupings = counts.study.groupings
    tables = tables_of_patients(counts.study)
    levels = {
        g: _level(counts.tally(g), fewest, tables) for g in [*groupings, *_implied(groupings)]
    }
    if levels[()].hidden.any():
        return Disclosure([], {})
    _hide_enough(levels, fewest)
    tallies = [_joined(levels[grouping]) for grouping in groupings]
    joined = {
        g: [levels[g].tally.keys[stratum] for stratum in np.flatnonzero(levels[g].hidden)]
        for g in groupings
    }
    withheld = {}
    for model in range(len(counts.study.scores)):
        if tallies[0].rows(model_table(model)) == tallies[0].rows():
            continue
        own = {g: _level(level.tally, fewest, [model_table(model)]) for g, level in levels.items()}
        for grouping, level in own.items():
            level.hidden |= levels[grouping].hidden
        _hide_enough(own, fewest)
        for at, grouping in enumerate(groupings):
            withheld[grouping, model] = strata = _withheld_strata(
                own[grouping], levels[grouping], tallies[at]
            )
            tallies[at] = _without_model(tallies[at], model, strata)
    return Disclosure(tallies, joined, withheld)


def _withheld_strata(own: _Level, level: _Level, shown: Tally) -> Bools:
    """Return the shown strata in which a model's figures must be hidden.

    If there are any, the stratum that joins the small ones is hidden too.
    """
    keys = {own.tally.keys[at] for at in np.flatnonzero(own.unknown & ~level.hidden)}
    if keys or not own.rows[~own.hidden].any():
        keys |= {(SMALL,) * len(shown.columns)} - {()}
    return np.array([key in keys for key in shown.keys], bool)


def _without_model(tally: Tally, model: int, strata: Bools) -> Tally:
    names = model_table(model), score_table(model), unscored_table(model)
    tables = {name: tally.tables[name] for name in names}
    return tally.with_tables({n: t.where(~strata[t.along("strata")]) for n, t in tables.items()})


def _hide_enough(levels: dict[Grouping, _Level], fewest: int) -> None:
    nests = [
        _Nest(outer, inner, _parents(outer.tally, inner.tally))
        for outer, inner in permutations(levels.values(), 2)
        if set(outer.tally.columns) <= set(inner.tally.columns)
    ]
    # The closest family first: its cover often serves the wider ones too.
    nests.sort(key=lambda nest: (len(nest.inner.tally.columns), -len(nest.outer.hidden)))
    changed = True
    while changed:
        covered = [_cover(nest, fewest) for nest in nests]
        changed = any(covered) or _break_chains(list(levels.values()), nests)


def _implied(groupings: list[Grouping]) -> list[Grouping]:
    """hospital,sex and hospital,age tell each other the hospitals' totals, so guard those too."""
    given = {frozenset(grouping) for grouping in groupings}
    every = set(given)
    while shared := {a & b for a, b in combinations(every, 2)} - every:
        every |= shared
    return sorted(tuple(sorted(columns)) for columns in every - given)


def _level(tally: Tally, fewest: int, tables: list[str]) -> _Level:
    """Size each stratum by the one of these tables in which it has the most patients."""
    each = np.array([by_group(tally.tables[table]) for table in tables])
    rows = each[fewest_patients(each).argmax(axis=0), np.arange(len(tally.keys))]
    # A stratum that really has this name could not be told from the joined one.
    clashes = np.array([set(key) == {SMALL} for key in tally.keys], bool)
    return _Level(tally, rows, (fewest_patients(rows) < fewest) | clashes)


def _joined(level: _Level) -> Tally:
    tally = level.tally
    if not level.hidden.any():
        return tally
    small = (SMALL,) * len(tally.columns) if level.unknown.any() else None
    keys = [small if hidden else key for key, hidden in zip(tally.keys, level.hidden, strict=True)]
    return tally.relabelled(tally.columns, keys)


def _parents(outer: Tally, inner: Tally) -> Ints:
    number = {key: i for i, key in enumerate(outer.keys)}
    positions = [inner.columns.index(column) for column in outer.columns]
    return np.array([number[tuple(key[i] for i in positions)] for key in inner.keys], np.int64)


def _cover(nest: _Nest, fewest: int) -> bool:
    """Hide more strata, so that subtracting from a shown total reveals no small one.

    Returns whether more was hidden.
    """
    outer, inner, parents = nest
    before = inner.hidden.sum() + outer.hidden.sum()
    inner.hidden |= outer.hidden[parents]
    unknown = inner.unknown
    number = np.bincount(parents[unknown], minlength=len(outer.hidden))
    rows = np.zeros_like(outer.rows)
    np.add.at(rows, parents[unknown], inner.rows[unknown])

    exposed = ~outer.hidden & (number > 0) & ((number == 1) | (fewest_patients(rows) < fewest))
    for stratum in inner.smallest_first(np.flatnonzero(exposed[parents] & ~inner.hidden)).tolist():
        # A shown stratum is not small, so one is cover enough.
        if exposed[parents[stratum]]:
            inner.hidden[stratum], exposed[parents[stratum]] = True, False
    if outer.tally.columns:
        outer.hidden |= exposed  # their only child is hidden, and they would repeat it
    return bool(inner.hidden.sum() + outer.hidden.sum() > before)


def _break_chains(levels: list[_Level], nests: list[_Nest]) -> bool:
    """Hide a neighbour of each stratum that a chain of subtractions would still give."""
    if len(levels) < 3 or not any(level.unknown.any() for level in levels):
        return False
    hid = [
        _hide_a_neighbour(level, stratum, nests)
        for level, solvable in zip(levels, _solvable(levels, nests), strict=True)
        for stratum in np.flatnonzero(solvable).tolist()
    ]
    return any(hid)


def _solvable(levels: list[_Level], nests: list[_Nest]) -> list[Bools]:
    """A hidden stratum is solvable if no change that keeps every shown total can move it.

    One random change, projected onto those that keep the totals, moves all that can be moved.
    """
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    unknown = np.concatenate([level.unknown for level in levels])
    ends = np.cumsum([len(level.hidden) for level in levels])[:-1]
    place = dict(zip(levels, np.split(np.arange(len(unknown)), ends), strict=True))
    equations = []
    for outer, inner, parents in nests:
        totals = np.arange(len(outer.hidden))
        # Equations of one length make the solver converge in few steps.
        length = np.sqrt(1 + np.bincount(parents, inner.unknown, len(totals)))
        signs = np.concatenate([1 / length[parents], -1 / length])
        where = np.concatenate([parents, totals]), np.concatenate([place[inner], place[outer]])
        equations.append(sparse.csc_matrix((signs, where), (len(totals), len(unknown))))
    system = sparse.vstack(equations).tocsc()[:, unknown]
    change = np.random.default_rng(0).standard_normal(system.shape[1])
    change -= lsqr(system, system @ change, atol=1e-14, btol=1e-14, conlim=0, iter_lim=10**6)[0]
    fixed = np.zeros(len(unknown), bool)
    fixed[unknown] = np.abs(change) < 1e-7
    return np.split(fixed, ends)


def _hide_a_neighbour(level: _Level, stratum: int, nests: list[_Nest]) -> bool:
    """The smallest shown stratum in the closest family that has one, or in a coarser grouping."""
    above = [nest for nest in nests if nest.inner is level]
    families = [(level, nest.parents == nest.parents[stratum]) for nest in above]
    families.sort(key=lambda family: family[1].sum())
    families += [(n.outer, np.ones_like(n.outer.hidden)) for n in above if n.outer.tally.columns]
    for kin, family in families:
        if len(shown := np.flatnonzero(family & ~kin.hidden)):
            kin.hidden[kin.smallest_first(shown)[0]] = True
            return True
    return False
