"""The check plays a reader who knows every shown number and which strata exist, and solves."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis.curves import curves
from netbenefit_spark.analysis.disclosure import SMALL, protect
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.study.options import Options
from tests.tables import worth

FEWEST = 11
LAYOUTS = {
    "one grouping": {"by": ["hospital"]},
    "nested": {"by": ["hospital", "hospital,sex"]},
    "crossed": {"by": ["hospital", "ward", "hospital,ward"]},
    "shared column": {"by": ["hospital,sex", "hospital,ward"]},
    "either order": {"by": ["hospital,sex", "sex,hospital", "sex"]},
    "ring": {"by": ["hospital,sex", "sex,ward", "hospital,ward"]},
    "periods": {"by": ["hospital", "ward"], "date": "day", "period": "month"},
    "nested periods": {"by": ["hospital", "hospital,sex"], "date": "day", "period": "month"},
    "clustered": {"by": ["hospital", "sex", "hospital,sex"], "patient": "patient"},
}


def counted(rows, **settings):
    return nb.count(rows, outcome="ill", models="risk", thresholds=[0.2], **settings)


def table_of(sizes, columns=("hospital", "sex")):
    rows = pd.DataFrame([key for key, n in sizes.items() for _ in range(n)], columns=list(columns))
    return rows.assign(ill=rows.index % 2, risk=0.3, patient=rows.index)


def random_rows(seed, clustered):
    """Most cells are large, so that the few small ones stand exposed."""
    rng = np.random.default_rng(seed)
    keys = list(product("ABCDEF", "FM", "xyz", ["2025-01", "2025-02", "2025-03"]))
    sizes = np.full(len(keys), rng.choice([3.0, 12.0, 30.0]))
    for columns in ([0], [0, 1], [0, 2], [0, 3], [2, 3], [3]):
        cell = pd.factorize(pd.Series([tuple(key[c] for c in columns) for key in keys]))[0]
        sizes *= rng.choice([1, 0.03, 0], cell.max() + 1, p=[0.84, 0.11, 0.05])[cell]
    columns = ("hospital", "sex", "ward", "period")
    rows = table_of(dict(zip(keys, rng.poisson(sizes), strict=True)), columns)
    if clustered:
        rows = rows.loc[rows.index.repeat(rng.integers(1, 9, len(rows)))].reset_index(drop=True)
    return rows.assign(day=rows["period"] + "-01")


def keys_of(rows, grouping):
    return [tuple(key) for key in rows[list(grouping)].to_numpy()]


def patients_by(rows, grouping):
    return rows["patient"].groupby(pd.Series(keys_of(rows, grouping))).nunique().to_dict()


def leaks(rows, disclosure):
    """The small strata that are combinations of the published numbers."""
    groupings = list(disclosure.joined)
    columns = sorted({column for grouping in groupings for column in grouping})
    cells = pd.DataFrame(product(*(rows[c].unique() for c in columns)), columns=columns)
    for grouping in groupings:
        present = set(keys_of(rows, grouping))
        cells = cells[[key in present for key in keys_of(cells, grouping)]]

    def members(grouping, keys):
        return np.array([key in keys for key in keys_of(cells, grouping)], float)

    published = [
        members(tally.columns, disclosure.joined[tally.columns] if SMALL in key else [key])
        for tally in disclosure.tallies
        for key in tally.keys
    ]
    _, strengths, directions = np.linalg.svd(np.array(published), full_matrices=False)
    known = directions[strengths > 1e-9]
    found = []
    for grouping in {*groupings, *((column,) for column in columns)}:
        small = [key for key, n in patients_by(rows, grouping).items() if n < FEWEST]
        for key in small:
            wanted = members(grouping, [key])
            if np.allclose(known.T @ (known @ wanted), wanted, atol=1e-9):
                found.append((grouping, key))
    return found


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_small_stratum_is_shown_or_follows_from_those_that_are(layout):
    settings = LAYOUTS[layout]
    joined = shown = 0
    for seed in range(14):
        rows = random_rows(seed, "patient" in settings)
        if rows.empty or not (disclosure := protect(counted(rows, **settings), FEWEST)).tallies:
            continue
        assert leaks(rows, disclosure) == [], seed
        for tally in disclosure.tallies:
            hidden = disclosure.joined[tally.columns]
            inside = rows[[key in hidden for key in keys_of(rows, tally.columns)]]
            sizes = patients_by(rows, tally.columns)
            for key in tally.keys:
                assert (inside["patient"].nunique() if SMALL in key else sizes[key]) >= FEWEST
            joined, shown = joined + len(hidden), shown + len(tally.keys) - 1
    assert 0 < joined < 1.5 * shown  # hiding everything would pass the rest


def test_the_check_itself_finds_a_stratum_that_subtraction_gives():
    rows = table_of({("A", "F"): 3, ("A", "M"): 40, ("B", "F"): 30, ("B", "M"): 50})
    counts = counted(rows, by=["hospital", "hospital,sex"])
    naive = protect(counts, 0)
    naive.joined["hospital", "sex"] = [("A", "F"), ("B", "F")]
    keys = [(SMALL, SMALL), ("A", "M"), (SMALL, SMALL), ("B", "M")]
    naive.tallies[2] = naive.tallies[2].relabelled(("hospital", "sex"), keys)
    assert leaks(rows, naive) == [(("hospital", "sex"), ("A", "F"))]


def joined_of(sizes, by, columns=("hospital", "sex"), **settings):
    return protect(counted(table_of(sizes, columns), by=by, **settings), FEWEST).joined


def test_a_lone_small_hospital_takes_the_next_smallest_with_it():
    sizes = {("A",): 10, ("B",): 40, ("C",): 11, ("D",): 30}
    assert joined_of(sizes, "hospital", ["hospital"])["hospital",] == [("A",), ("C",)]


def test_small_hospitals_that_are_enough_together_take_no_other():
    sizes = {("A",): 5, ("B",): 6, ("C",): 11}
    assert joined_of(sizes, "hospital", ["hospital"])["hospital",] == [("A",), ("B",)]


def test_a_small_subgroup_takes_its_sibling_and_leaves_its_hospital_shown():
    sizes = {("A", "F"): 3, ("A", "M"): 40, ("B", "F"): 20, ("B", "M"): 20}
    joined = joined_of(sizes, ["hospital", "hospital,sex"])
    assert joined["hospital",] == []
    assert joined["hospital", "sex"] == [("A", "F"), ("A", "M")]


def test_cover_that_its_own_hospital_would_give_away_is_covered_in_turn():
    # Were C's women the only cover, C less its men would give them, and so A's and B's two women.
    sizes = {("A", "F"): 1, ("A", "M"): 30, ("B", "F"): 1, ("B", "M"): 30}
    sizes |= {("C", "F"): 20, ("C", "M"): 90, ("D", "F"): 80, ("D", "M"): 80}
    joined = joined_of(sizes, ["hospital", "sex", "hospital,sex"])["hospital", "sex"]
    assert joined == list(product("ABC", "FM"))


def test_a_cell_that_links_two_hidden_blocks_is_not_left_solvable():
    # Every row and column hides several cells, yet the top left block's sums give B's ward y.
    sizes = dict.fromkeys(product("ABCDE", "wxyz"), 50)
    sizes |= dict.fromkeys([*product("AB", "wx"), *product("CD", "yz")], 8) | {("B", "y"): 2}
    rows = table_of(sizes, ("hospital", "ward"))
    disclosure = protect(counted(rows, by=["hospital", "ward", "hospital,ward"]), FEWEST)
    assert leaks(rows, disclosure) == []
    assert 9 < len(disclosure.joined["hospital", "ward"]) <= 12


def test_many_rows_of_a_few_patients_are_a_small_stratum():
    rows = table_of({("A",): 300, ("B",): 300, ("C",): 400}, ["hospital"])
    rows.loc[rows["hospital"] == "C", "patient"] %= 10
    joined = protect(counted(rows, by="hospital", patient="patient"), FEWEST).joined
    assert joined["hospital",] == [("A",), ("C",)]


def test_large_weights_do_not_make_a_stratum_large():
    rows = table_of({("A",): 2, ("B",): 20, ("C",): 30}, ["hospital"]).assign(weight=100.0)
    joined = protect(counted(rows, by="hospital", weight="weight"), FEWEST).joined
    assert joined["hospital",] == [("A",), ("B",)]


def test_a_stratum_with_only_pending_rows_is_dropped_and_costs_no_other():
    rows = table_of({("A",): 3, ("B",): 20, ("C",): 30}, ["hospital"])
    rows["ill"] = rows["ill"].where(rows["hospital"] != "A")
    disclosure = protect(counted(rows, by="hospital"), FEWEST)
    assert disclosure.tallies[1].keys == [("B",), ("C",)]
    assert disclosure.joined["hospital",] == [("A",)]


def test_a_stratum_named_like_the_joined_one_is_listed_as_joined():
    sizes = {(SMALL,): 50, ("A",): 3, ("B",): 20}
    assert joined_of(sizes, "hospital", ["hospital"])["hospital",] == [(SMALL,), ("A",)]


def test_a_study_that_is_small_as_a_whole_shows_nothing():
    assert protect(counted(table_of({("A", "F"): 10}), by="hospital"), FEWEST).tallies == []


def test_the_joined_stratum_of_ist_is_its_128_small_hospitals_counted_as_one(ist):
    counts = nb.count(ist, outcome="dead_14d", models="risk_14d", by="hospital", thresholds=[0.1])
    result = Result(counts, Options())
    disclosure = protect(result.analysed, FEWEST)
    known = ist.dropna(subset="dead_14d")
    small = known[known.groupby("hospital")["dead_14d"].transform("size") < FEWEST]
    rows = result.grid(curves, disclosure.tallies[1]).frame()
    row = rows[(rows["hospital"] == SMALL) & (rows["model"] == "risk_14d")].iloc[0]
    assert len(disclosure.joined["hospital",]) == 128
    assert (row["n"], row["tp"]) == (len(small), small["dead_14d"][small["risk_14d"] >= 0.1].sum())
    assert row["net_benefit"] == pytest.approx(worth(small, 0.1, "risk_14d", "dead_14d").mean())
