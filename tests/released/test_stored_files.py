"""What users stored with a release opens whole. Each release wrote its folder: see write.py."""

import gzip
import json
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.released.studies import HERE, RELEASES, ROWS, inputs, write_job_inputs
from tests.tables import assert_same_cells

STORED = {release: json.loads((HERE / release / "stored.json").read_text()) for release in RELEASES}
for study in STORED["fa86adb"]["studies"].values():
    study["independent"] = "patient" not in study  # the changelog's step, since `mrn` repeats
FIRST, OTHERS = ROWS[:200], ROWS[200:400]  # the files in counts/ are of the first
# As the result and the store, which are of all rows.
BY_WARD = STORED["fa86adb"]["studies"]["binary"] | {"by": ["ward"]}

STUDIES = [(release, name) for release in RELEASES for name in STORED[release]["studies"]]

every_release = pytest.mark.parametrize("release", RELEASES, indirect=True)
# For tests that publish, which takes a second each time.
slow_but_for_the_first_release = pytest.mark.parametrize(
    "release", ["fa86adb", pytest.param("ed6edda", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """The test works in a copy of the release's folder, since commands lock and change folders."""
    shutil.copytree(HERE / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return request.param


def old(name):
    return nb.Counts.load(f"counts/{name}.parquet")


def fresh(release, name, rows):
    counts = nb.count(**inputs(name, rows), **STORED[release]["studies"][name], source="others")
    return counts.as_site("north") if name == "site" else counts


def manifest(folder):
    return json.loads(Path(folder, "manifest.json").read_text())


def assert_holds(found, expected):
    """Later releases may add columns."""
    found, expected = (t.where(t.notna(), float("nan")) for t in (found[list(expected)], expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-8, atol=1e-12)


def assert_holds_but_for_the_changes_in_0_2(found, expected):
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


def assert_same_table(release, found, expected):
    if "action" in expected:  # since 0.3.0, advice learns from the other strata
        expected = expected.filter(regex="^(by|model|threshold|gain.*|rows|n)$")
    if release == "fa86adb":
        assert_holds_but_for_the_changes_in_0_2(found, expected)
        return
    if "estimator" in found and "brier" in found:  # since 0.3.0, time to event has a Brier score
        expected = expected.drop(columns=[*expected.filter(like="brier"), "reason"])
    if "capacity_binds" in expected and "interventions_avoided" in expected:  # see the changelog
        expected = expected.assign(interventions_avoided=float("nan"))
    assert_holds(found, expected.drop(columns="evpi", errors="ignore"))
    if "evpi" in expected:  # a mean of random draws, which may be taken in single precision
        assert list(found.evpi) == pytest.approx(list(expected.evpi), abs=1e-7, nan_ok=True)


def as_counted_then(release, rows):
    """Release 0.1.0 left out a row that any model did not score."""
    return rows.dropna(subset=["p", "q"]) if release == "fa86adb" else rows


def assert_same_answer(ran, status, expected):
    assert ran.status == status, ran.err
    found = json.loads(ran.out)
    assert found.keys() >= expected.keys()
    for key in ("threshold", "false_alarm", "tests", "unjudged"):
        assert found[key] == expected[key]
    assert_holds(pd.DataFrame(found["breaches"]), pd.DataFrame(expected["breaches"]))


@pytest.mark.slow_after(6)
@pytest.mark.parametrize(("release", "name"), STUDIES, indirect=["release"])
def test_old_counts_give_the_tables_that_they_gave(release, name):
    counts = old(name)
    tables = json.loads(gzip.decompress(Path(f"counts/{name}.json.gz").read_bytes()))
    for table, options, columns in tables:
        if release != "fa86adb":
            assert_same_table(release, getattr(nb, table)(counts, **options), pd.DataFrame(columns))
            continue
        if options.get("risk_bands"):
            assert_near_with_finer_bands(getattr(nb, table)(counts, **options), columns)
            continue
        standard = {} if table == "calibration" else {"risk_bands": False}
        found, expected = getattr(nb, table)(counts, **options | standard), pd.DataFrame(columns)
        if name == "published" and table == "curves":
            # These rows have no variance, and 0.1.0 took their limits from rounding noise.
            kept = (expected["by"] != "overall") | ~expected["model"].str.startswith("treat_")
            found, expected = found[kept], expected[kept]
        if counts.study.time:  # 0.1.0 had no AUROC or Brier score at the horizon
            expected = expected.drop(columns=expected.filter(regex="auroc|brier"))
        assert_holds_but_for_the_changes_in_0_2(found, expected)


@pytest.mark.slow_after(4)
@pytest.mark.parametrize(
    ("release", "name"),
    [
        # A kind of study is quick in the release that brought it.
        pytest.param(release, name, marks=pytest.mark.slow)
        if release != "fa86adb" and ("fa86adb", name) in STUDIES
        else (release, name)
        for release, name in STUDIES
    ],
    indirect=["release"],
)
def test_old_counts_add_to_new_ones_in_either_order_and_are_saved_whole(release, name):
    whole = fresh(release, name, pd.concat([as_counted_then(release, FIRST), OTHERS]))
    new, rows = fresh(release, name, OTHERS), fresh(release, name, ROWS[:400]).rows_read
    for total in (old(name) + new, new + old(name)):
        assert total.rows_read == rows
        assert_same_cells(*(counts.with_origins([]) for counts in (total, whole)))
        total.save("total.parquet")
        assert nb.Counts.load("total.parquet") == total


@every_release
def test_old_counts_saved_again_keep_their_harm_prevalence_and_source(release):
    """Equality looks at none of these."""
    old("published").save("again.parquet")
    again, recounted = (
        nb.Counts.load("again.parquet"),
        fresh(release, "published", as_counted_then(release, FIRST)),
    )
    expected = nb.curves(recounted, harm={"q": 0.01}, prevalence=0.1)
    assert_holds(nb.curves(again), expected.drop(columns="rows_excluded"))
    with pytest.raises(nb.InputError, match="twice"):
        again + nb.count(OTHERS, **STORED[release]["studies"]["published"], source="first")


@slow_but_for_the_first_release
def test_a_site_with_the_old_release_joins_one_with_the_new(release, netbenefit):
    south = fresh(release, "binary", OTHERS)
    south.save("new.parquet")
    ran = netbenefit("analyze", "north=counts/binary.parquet", "south=new.parquet", "--out", "out")
    assert ran.status == 0, ran.err
    both = fresh(release, "binary", as_counted_then(release, FIRST)).as_site(
        "north"
    ) + south.as_site("south")
    assert_same_cells(nb.Counts.load("out/counts.parquet"), both)


@every_release
def test_an_old_result_has_the_breaches_that_it_had(release, netbenefit):
    ran = netbenefit("check", "result", "--json", "--max-excluded", 0.02, "--ignore=likely_mistake")
    # Since 0.2.0 the gap between the two days of rows is an outage.
    assert_same_answer(ran, 3 if release == "fa86adb" else 4, STORED[release]["check"]["alone"])


@pytest.mark.parametrize("release", ["ed6edda"], indirect=True)
def test_an_old_night_keeps_its_outage_and_its_labels(release, netbenefit):
    ran, expected = netbenefit("check", "night", "--json"), STORED[release]["check"]["night"]
    assert_same_answer(ran, 4, expected)
    assert json.loads(ran.out)["labels"] == expected["labels"]
    again = nb.analyze("night").manifest
    for key in ("rows_read", "rows_used", "rows_excluded", "pending_by_date", "outages", "labels"):
        assert again[key] == manifest("night")[key], key


@slow_but_for_the_first_release
def test_an_old_result_is_the_baseline_of_a_new_one(release, netbenefit):
    nb.count(
        as_counted_then(release, ROWS).assign(p=ROWS.reversed), **BY_WARD, source="later"
    ).save("worse.parquet")
    ran = netbenefit("analyze", "worse.parquet", "--cost-ratio=4", "--harm=q=0.01", "--out=worse")
    assert ran.status == 0, ran.err
    ran = netbenefit("check", "worse", "--baseline", "result", "--json", "--ignore=likely_mistake")
    assert_same_answer(ran, 3, STORED[release]["check"]["as baseline"])
    assert "fallen" in {breach["kind"] for breach in json.loads(ran.out)["breaches"]}


@every_release
def test_an_old_result_is_analysed_again_in_place(release, netbenefit):
    ran = netbenefit("analyze", "result", "--cost-ratio", 4, "--as-meant=q", "--out", "result")
    assert ran.status == 0, ran.err
    assert manifest("result")["versions"]["netbenefit_spark"] == nb.__version__
    for table in manifest(HERE / release / "result")["files"].keys() - {"counts.parquet"}:
        name = f"result/{table}"
        assert_same_table(release, pd.read_parquet(name), pd.read_parquet(HERE / release / name))


@slow_but_for_the_first_release
def test_publishing_over_an_old_result_removes_its_stale_files(release, netbenefit):
    """With one model there are no comparisons."""
    Path("result/notes.txt").write_text("the user's own")
    ran = netbenefit("analyze", "counts/text-ids.parquet", "--out", "result")
    assert ran.status == 0, ran.err
    assert nb.Counts.load("result/counts.parquet") == old("text-ids")
    assert not Path("result/comparisons.parquet").exists()
    assert set(os.listdir("result")) == {*manifest("result")["files"], "manifest.json", "notes.txt"}


def entries(store="store"):
    return set(Path(store).glob("*/*.parquet"))


def leave_unused_for_two_days(store):
    for path in Path(store).rglob("*"):
        os.utime(path, (time.time() - 2 * 86400,) * 2)


@slow_but_for_the_first_release
def test_a_run_on_an_old_store_recounts_and_then_the_old_entries_are_pruned(
    release, spark, netbenefit
):
    before = entries()
    leave_unused_for_two_days("store")
    ROWS[1:].to_parquet("predictions", partition_cols=["day"])  # not quite the stored rows
    ran = netbenefit(*STORED[release]["run"].split(), "--independent")
    assert ran.status == 0, ran.err
    assert nb.Counts.load("result/counts.parquet") == nb.count(ROWS[1:], **BY_WARD, date="day")
    assert [manifest("result")[f"partitions_{how}"] for how in ("counted", "reused")] == [2, 0]
    new = entries() - before
    assert netbenefit("prune", "store", "--unused-for", "1d").status == 0  # the changelog's step
    assert (entries(), len(new)) == (new, 2)


@every_release
def test_an_old_store_is_pruned_by_date(release, netbenefit):
    assert len(entries()) == 2
    assert netbenefit("prune", "store", "--before", "2024-02-01").status == 0
    assert [path.stem[-10:] for path in entries()] == ["2024-02-05"]


@pytest.mark.parametrize("release", ["ed6edda"], indirect=True)
def test_a_night_on_an_old_store_equals_one_with_no_store_and_leaves_no_old_entry(
    release, netbenefit
):
    before = entries("night-store")
    leave_unused_for_two_days("night-store")
    write_job_inputs(OTHERS)  # not the stored rows
    ran = netbenefit(*STORED[release]["night"].split())
    assert ran.status == 0, ran.err
    study = STORED[release]["studies"]["within"] | {"thresholds": [0.2], "data_checks": False}
    dates = {"as_of": "2024-01-07", "window": None, "maturity": "2d"}
    assert nb.Counts.load("unused/counts.parquet") == nb.count(
        **inputs("within", OTHERS), **study | dates
    )
    assert netbenefit("prune", "night-store", "--unused-for", "1d").status == 0
    assert entries("night-store")
    assert not entries("night-store") & before


@pytest.mark.parametrize("release", ["ed6edda"], indirect=True)
def test_an_old_store_with_sums_is_pruned_by_date(release, netbenefit):
    assert any(path.name.startswith("sum-") for path in entries("night-store"))
    assert netbenefit("prune", "night-store", "--before", "2024-01-05").status == 0
    assert [path.stem[-10:] for path in entries("night-store")] == ["2024-01-05"]
