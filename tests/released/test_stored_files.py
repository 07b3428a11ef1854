"""What users stored with release 0.1.0 opens whole. That release wrote fa86adb/: see write.py."""

import gzip
import json
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.tables import assert_same_cells

OLD = Path(__file__).parent / "fa86adb"
STORED = json.loads((OLD / "stored.json").read_text())
STUDIES = STORED["studies"]
for study in STUDIES.values():
    study["independent"] = "patient" not in study  # the changelog's step, since `mrn` repeats
ROWS = pd.read_parquet(OLD / "rows.parquet")
FIRST, OTHERS = ROWS[:200], ROWS[200:400]  # the files in counts/ are of the first
BY_WARD = STUDIES["binary"] | {"by": ["ward"]}  # as the result and the store, which are of all


@pytest.fixture(autouse=True)
def _copies(tmp_path, monkeypatch):
    """Commands lock and change folders, so they get copies."""
    shutil.copytree(OLD, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def old(name):
    return nb.Counts.load(f"counts/{name}.parquet")


def fresh(name, rows):
    counts = nb.count(rows, **STUDIES[name], source="others")
    return counts.as_site("north") if name == "site" else counts


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


def assert_holds(found, expected):
    """Later releases may add columns."""
    found, expected = (t.where(t.notna(), float("nan")) for t in (found[list(expected)], expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-8, atol=1e-12)


def assert_holds_but_for_the_changelog(found, expected):
    """Estimates and errors are as they were. Intervals may be wider, and so verdicts fewer."""
    limits = {n: -1 if n.endswith("_low") else 1 for n in expected if n.endswith(("_low", "_high"))}
    for name, side in (limits | {"auroc_bound": -1} if "auroc" in expected else limits).items():
        outward = side * (found[name] - expected[name].astype(float))
        assert (outward.isna() == expected[name].isna()).all()
        assert not (outward < -1e-7).any(), name
    if "verdict" in expected:
        changed = found.verdict.fillna("") != expected.verdict.fillna("")
        assert set(found.verdict[changed]) <= {"uncertain"}
        assert (found.p_useful - expected.p_useful.astype(float)).abs().max() < 0.15
    others = "p_useful|evpi|verdict|reason|auroc_bound|_thresholds"
    assert_holds(found, expected.drop(columns=[*limits, *expected.filter(regex=others)]))


def assert_near_with_finer_bands(found, columns):
    expected = pd.DataFrame(columns)
    assert_holds(found, expected.filter(regex="^(by|model|threshold|n|rows.*)$"))
    for name in expected.filter(["net_benefit", "prevalence", "difference"]):
        assert (found[name] - expected[name].astype(float)).abs().median() < 0.02, name


def as_counted_then(rows):
    """Release 0.1.0 left out a row that any model did not score."""
    return rows.dropna(subset=["p", "q"])


def assert_same_answer(ran, expected):
    assert ran.status == 3, ran.err
    found = json.loads(ran.out)
    assert found.keys() >= expected.keys()
    for key in ("threshold", "false_alarm", "tests", "unjudged"):
        assert found[key] == expected[key]
    assert_holds(pd.DataFrame(found["breaches"]), pd.DataFrame(expected["breaches"]))


@pytest.mark.parametrize("name", STUDIES)
def test_old_counts_give_the_tables_that_they_gave(name):
    counts = old(name)
    tables = json.loads(gzip.decompress(Path(f"counts/{name}.json.gz").read_bytes()))
    for table, options, columns in tables:
        if options.get("risk_bands"):
            assert_near_with_finer_bands(getattr(nb, table)(counts, **options), columns)
            continue
        standard = {} if table == "calibration" else {"risk_bands": False}
        found, expected = getattr(nb, table)(counts, **options | standard), pd.DataFrame(columns)
        if name == "published" and table == "curves":
            # These rows have no variance, and 0.1.0 took their limits from rounding noise.
            kept = (expected["by"] != "overall") | ~expected["model"].str.startswith("treat_")
            found, expected = found[kept], expected[kept]
        if counts.study.time:  # 0.1.0 had no AUROC at the horizon
            expected = expected.drop(columns=expected.filter(like="auroc"))
        assert_holds_but_for_the_changelog(found, expected)


@pytest.mark.parametrize("name", STUDIES)
def test_old_counts_add_to_new_ones_in_either_order_and_are_saved_whole(name):
    whole = fresh(name, pd.concat([as_counted_then(FIRST), OTHERS]))
    for total in (old(name) + fresh(name, OTHERS), fresh(name, OTHERS) + old(name)):
        assert total.rows_read == 400
        assert_same_cells(*(counts.with_origins([]) for counts in (total, whole)))
        total.save("total.parquet")
        assert nb.Counts.load("total.parquet") == total


def test_old_counts_saved_again_keep_their_harm_prevalence_and_source():
    """Equality looks at none of these."""
    old("published").save("again.parquet")
    again, recounted = nb.Counts.load("again.parquet"), fresh("published", as_counted_then(FIRST))
    expected = nb.curves(recounted, harm={"q": 0.01}, prevalence=0.1)
    assert_holds(nb.curves(again), expected.drop(columns="rows_excluded"))
    with pytest.raises(nb.InputError, match="twice"):
        again + nb.count(OTHERS, **STUDIES["published"], source="first")


def test_a_site_with_the_old_release_joins_one_with_the_new(netbenefit):
    south = fresh("binary", OTHERS)
    south.save("new.parquet")
    ran = netbenefit("analyze", "north=counts/binary.parquet", "south=new.parquet", "--out", "out")
    assert ran.status == 0, ran.err
    both = fresh("binary", as_counted_then(FIRST)).as_site("north") + south.as_site("south")
    assert_same_cells(nb.Counts.load("out/counts.parquet"), both)


def test_an_old_result_has_the_breaches_that_it_had(netbenefit):
    ran = netbenefit("check", "result", "--json", "--max-excluded", 0.02)
    assert_same_answer(ran, STORED["check"]["alone"])


def test_an_old_result_is_the_baseline_of_a_new_one(netbenefit):
    nb.count(as_counted_then(ROWS).assign(p=ROWS.reversed), **BY_WARD, source="later").save(
        "worse.parquet"
    )
    ran = netbenefit("analyze", "worse.parquet", "--cost-ratio=4", "--harm=q=0.01", "--out=worse")
    assert ran.status == 0, ran.err
    ran = netbenefit("check", "worse", "--baseline", "result", "--json")
    assert_same_answer(ran, STORED["check"]["as baseline"])
    assert "fallen" in {breach["kind"] for breach in json.loads(ran.out)["breaches"]}


def test_an_old_result_is_analysed_again_in_place(netbenefit):
    ran = netbenefit("analyze", "result", "--cost-ratio", 4, "--out", "result")
    assert ran.status == 0, ran.err
    assert manifest("result")["versions"]["netbenefit_spark"] == nb.__version__
    for table in ("curves", "summary", "comparisons", "calibration"):
        name = f"result/{table}.parquet"
        assert_holds_but_for_the_changelog(pd.read_parquet(name), pd.read_parquet(OLD / name))


def test_publishing_over_an_old_result_removes_its_stale_files(netbenefit):
    """With one model there are no comparisons."""
    Path("result/notes.txt").write_text("the user's own")
    ran = netbenefit("analyze", "counts/text-ids.parquet", "--out", "result")
    assert ran.status == 0, ran.err
    assert nb.Counts.load("result/counts.parquet") == old("text-ids")
    assert not Path("result/comparisons.parquet").exists()
    assert set(os.listdir("result")) == {*manifest("result")["files"], "manifest.json", "notes.txt"}


def entries():
    return set(Path("store").glob("*/*.parquet"))


def test_a_run_on_an_old_store_recounts_and_then_the_old_entries_are_pruned(spark, netbenefit):
    before = entries()
    for path in Path("store").rglob("*"):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    ROWS[1:].to_parquet("predictions", partition_cols=["day"])  # not quite the stored rows
    ran = netbenefit(*STORED["run"].split(), "--independent")
    assert ran.status == 0, ran.err
    assert nb.Counts.load("result/counts.parquet") == nb.count(ROWS[1:], **BY_WARD, date="day")
    assert [manifest("result")[f"partitions_{how}"] for how in ("counted", "reused")] == [2, 0]
    new = entries() - before
    assert netbenefit("prune", "store", "--unused-for", "1d").status == 0  # the changelog's step
    assert (entries(), len(new)) == (new, 2)


def test_an_old_store_is_pruned_by_date(netbenefit):
    assert len(entries()) == 2
    assert netbenefit("prune", "store", "--before", "2024-02-01").status == 0
    assert [path.stem[-10:] for path in entries()] == ["2024-02-05"]
