"""Joining small strata, so that a report neither shows one nor lets it be worked out."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, permutations

import numpy as np

from netbenefit_spark.arrays import Bools, Floats, Ints
from netbenefit_spark.counting.cells import ROWS
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.tally import Key, Tally, model_table
from netbenefit_spark.study.study import Grouping

SMALL = "(small strata)"


@dataclass(frozen=True)
class Disclosure:
    tallies: list[Tally]  # of each grouping; none if the whole study is too small to show
    joined: dict[Grouping, list[Key]]  # the strata that make up each grouping's SMALL


@dataclass(eq=False)
class _Level:
    tally: Tally
    rows: Floats  # by (stratum, patient group)
    hidden: Bools


def protect(counts: Counts, fewest: int) -> Disclosure:
    """Strata with fewer than `fewest` patients, and enough others to cover them, become one."""
    groupings = counts.study.groupings
    levels = {grouping: _level(counts.tally(grouping), fewest) for grouping in groupings}
    if levels[()].hidden.any():
        return Disclosure([], {})
    # hospital,sex and hospital,age tell each other the hospitals' totals, shown or not.
    shared = {tuple(sorted(set(a) & set(b))) for a, b in combinations(groupings, 2)}
    unshown = [
        _level(counts.tally(g), np.inf) for g in sorted(shared) if set(g) not in map(set, groupings)
    ]
    every = [*levels.values(), *unshown]
    nests = [
        (outer, inner, _parents(outer.tally, inner.tally))
        for outer, inner in permutations(every, 2)
        if set(outer.tally.columns) <= set(inner.tally.columns)
    ]
    shown_nests = [nest for nest in nests if nest[0] not in unshown and nest[1] not in unshown]
    while any([_cover(*nest, fewest) for nest in shown_nests]) or _break_solvable(
        every, nests, fewest
    ):  # noqa: C419
        pass
    tallies, joined = [], {}
    for grouping, level in levels.items():
        marked = list(zip(level.tally.keys, level.hidden, strict=True))
        joined[grouping] = [key for key, hidden in marked if hidden]
        keys = [(SMALL,) * len(grouping) if hidden else key for key, hidden in marked]
        tallies.append(level.tally.relabelled(grouping, keys) if joined[grouping] else level.tally)
    return Disclosure(tallies, joined)


def _level(tally: Tally, fewest: float) -> _Level:
    cells = tally.tables[model_table(0)]
    stratum, group, *_ = cells.coordinates()
    shape = cells.shape.strata, cells.shape.groups
    rows = np.bincount(
        stratum * shape[1] + group, cells.sums.get(ROWS), shape[0] * shape[1]
    ).reshape(shape)
    return _Level(tally, rows.astype(float), _patients(rows) < fewest)


def _patients(rows: Floats | Ints) -> Floats:
    """With repeated rows, the groups that hold a row are the fewest patients there can be."""
    return np.asarray(rows[..., 0] if rows.shape[-1] == 1 else (rows > 0).sum(axis=-1))


def _parents(outer: Tally, inner: Tally) -> Ints:
    number = {key: i for i, key in enumerate(outer.keys)}
    positions = [inner.columns.index(column) for column in outer.columns]
    return np.array([number[tuple(key[i] for i in positions)] for key in inner.keys], np.int64)


def _cover(outer: _Level, inner: _Level, parents: Ints, fewest: int) -> bool:
    """What is hidden inside a shown stratum must not be small, taken together."""
    before = inner.hidden.sum()
    inner.hidden |= outer.hidden[parents]
    members = defaultdict(list)
    exposed = np.unique(parents[inner.hidden & inner.rows.any(axis=1) & ~outer.hidden[parents]])
    for stratum in np.flatnonzero(np.isin(parents, exposed) & inner.rows.any(axis=1)).tolist():
        members[parents[stratum]].append(stratum)
    for strata in map(np.array, members.values()):
        for stratum in strata[np.argsort(inner.rows[strata].sum(axis=1), kind="stable")]:
            hidden = inner.rows[strata[inner.hidden[strata]]]
            if _patients(hidden.sum(axis=0)) >= fewest:
                break
            inner.hidden[stratum] = True
    return bool(inner.hidden.sum() > before)


def _break_solvable(
    levels: list[_Level], nests: list[tuple[_Level, _Level, Ints]], fewest: int
) -> bool:
    """Hide a neighbour of each small stratum that a chain of subtractions would still give."""
    solved = _solvable(levels, nests)
    changed = False
    for level in levels:
        for stratum in np.flatnonzero(solved[level] & (_patients(level.rows) < fewest)):
            changed |= _hide_a_neighbour(level, stratum, nests)
    return changed


def _solvable(
    levels: list[_Level], nests: list[tuple[_Level, _Level, Ints]]
) -> dict[_Level, Bools]:
    """A hidden stratum is solvable if no change that keeps every shown total can move it."""
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    unknown = {level: level.hidden & level.rows.any(axis=1) for level in levels}
    free = np.concatenate(list(unknown.values()))
    if len(levels) < 3 or not free.any():
        return {level: np.zeros_like(level.hidden) for level in levels}
    ends = np.cumsum([len(level.hidden) for level in levels])
    place = {
        level: np.arange(end - len(level.hidden), end)
        for level, end in zip(levels, ends, strict=True)
    }
    equations = []
    for outer, inner, parents in nests:  # each parent is the sum of its children
        totals = np.arange(len(outer.hidden))
        signs = np.concatenate([np.ones(len(parents)), -np.ones(len(totals))])
        where = np.concatenate([parents, totals]), np.concatenate([place[inner], place[outer]])
        equations.append(sparse.csc_matrix((signs, where), (len(totals), len(free))))
    system = sparse.vstack(equations).tocsc()[:, free]
    change = np.random.default_rng(0).standard_normal(system.shape[1])
    change -= lsqr(system, system @ change, atol=1e-13, btol=1e-13, iter_lim=10_000)[0]
    fixed = np.zeros(len(free), bool)
    fixed[free] = np.abs(change) < 1e-7
    return {level: fixed[place[level]] for level in levels}


def _hide_a_neighbour(
    level: _Level, stratum: int, nests: list[tuple[_Level, _Level, Ints]]
) -> bool:
    """The smallest shown stratum in the closest family that has one, or else in a coarser grouping."""
    families = [
        (inner, parents == parents[stratum]) for _, inner, parents in nests if inner is level
    ]
    families.sort(key=lambda family: family[1].sum())
    families += [
        (outer, np.ones_like(outer.hidden))
        for outer, inner, _ in nests
        if inner is level and outer.tally.columns
    ]
    for kin, family in families:
        if len(shown := np.flatnonzero(family & ~kin.hidden)):
            kin.hidden[shown[kin.rows[shown].sum(axis=1).argmin()]] = True
            return True
    return False
