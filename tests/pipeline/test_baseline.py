"""Which earlier result `check` compares with, and which night it judges."""

import json
import shutil
from pathlib import Path

import pytest

import netbenefit_spark as nb
from tests.outages import NIGHT, STUDY, counted, on, patients

T = patients()


def publish(folder, rows, as_of, window="7d", **settings):
    nb.analyze(counted(rows, as_of=as_of, window=window), out=folder, cost_ratio=9, **settings)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The model's scores lose their meaning from 2024-01-30, and H3 stopped on 2024-01-15."""
    root = tmp_path_factory.mktemp("results")
    rows = T.assign(risk=T.risk.mask(on(T, "2024-01-30"), T.risk[::-1].to_numpy() / 2))
    rows = rows[~on(T, "2024-01-15", hospital="H3")]
    for night in ("2024-01-16", "2024-02-01", "2024-02-06", "2024-02-08"):
        publish(root / night, rows, night)
    return root


@pytest.fixture
def check(netbenefit, results, tmp_path, monkeypatch):
    shutil.copytree(results, tmp_path / "results")
    monkeypatch.chdir(tmp_path / "results")
    Path("notes.txt").write_text("the user's own")
    return lambda *flags: netbenefit("check", *flags)


def test_the_root_gives_the_latest_result_that_shares_no_day(check):
    answer = json.loads(check("2024-02-08", "--baseline-root", ".", "--json").out)
    assert (answer["baseline"]["from"], answer["baseline"]["to"]) == ("2024-01-23", "2024-01-29")
    assert answer["days"] == {"from": "2024-01-30", "to": "2024-02-05"}
    assert ("fallen", {"hospital": "H0"}) in [
        (one["kind"], one["stratum"]) for one in answer["breaches"]
    ]
    first = check("2024-01-16", "--baseline-root", ".", "--ignore", "stratum_missing")
    assert (first.status, "Baseline: none," in first.out) == (0, True)


def test_a_damaged_result_is_passed_over_and_a_site_that_stopped_long_ago_is_missed(check):
    Path("2024-02-01/curves.csv").write_text("edited")
    ran = check("2024-02-08", "--baseline-root", ".")
    assert "2024-02-01 was passed over" in ran.out
    assert (ran.status, "stratum_missing: No rows arrived for hospital H3" in ran.out) == (4, True)


@pytest.mark.parametrize(
    ("result", "baseline", "why"),
    [
        ("2024-02-08", "./2024-02-08/", "is the result itself"),
        ("2024-02-01", "2024-02-08", "is later than the result"),
        ("2024-02-08", "2024-02-06", "shares 5 days"),
    ],
)
def test_a_baseline_that_could_show_no_fall_is_refused(check, result, baseline, why):
    ran = check(result, "--baseline", baseline)
    assert (ran.status, why in ran.err) == (2, True)


def test_the_result_of_another_night_is_refused(check):
    assert check("2024-02-01", "--as-of", "2024-02-01", "--fail-on", "fallen").status == 0
    ran = check("2024-02-01", "--as-of", "2024-02-02")
    assert (ran.status, "was made as of 2024-02-01" in ran.err) == (1, True)


def test_an_outage_that_ended_weeks_ago_is_still_left_out_but_only_a_note(check):
    gap = on(T, "2024-01-10", "2024-01-14")
    with pytest.warns(nb.Caution):
        publish("long", T.assign(y=T.y * ~gap), "2024-02-08", "30d")
    ran = check("long")
    assert (ran.status, "Note: Earlier: No rows had the event from 2024-01-10" in ran.out) == (
        0,
        True,
    )
    assert nb.Counts.load("long/counts.parquet").rows_excluded == {"missing_outcome": gap.sum()}


@pytest.mark.parametrize("broken", ["then", "now"])
def test_a_missing_site_changes_the_mix_and_is_no_fall(check, broken):
    """The model gains far more at H3 than elsewhere."""
    rows = T[(T.hospital == "H3") | (T.risk < 0.12)]
    rows = rows[(rows.hospital != "H3") | (rows.risk > 0.05)]
    hit = (rows.hospital == "H3") == (broken == "now")
    for name, night in ("then", "2024-01-31"), ("now", "2024-02-08"):
        lost = hit & (rows.hospital < "H5") & (name == broken)
        labels = rows.assign(id=rows.id.mask(lost, -rows.id - 1)).query("y == 1")[["id", "y"]]
        nb.analyze(counted(rows, as_of=night, window="7d", labels=labels), out=name, cost_ratio=9)
    answer = json.loads(check("now", "--baseline", "then", "--json").out)
    assert "fallen" not in {breach["kind"] for breach in answer["breaches"]}
    assert "has changed the mix of patients" in " ".join(answer["notes"])


def test_an_outage_excuses_only_the_rows_that_it_cost(check):
    half = (T.hospital == "H5") & (T.id % 2 == 0)
    rows = T.assign(y=T.y.mask(half), risk=T.risk.mask(on(T, "2024-01-08", "2024-01-08")))
    nb.run(rows, **STUDY, **NIGHT | {"window": "30d"}, cost_ratio=9, out="long")
    breaches = json.loads(check("long", "--json").out)["breaches"]
    assert [(one["kind"], one["stratum"]) for one in breaches] == [("excluded", {"hospital": "H5"})]


def test_sites_that_join_with_other_patients_are_no_fall(check):
    rows = T[(T.hospital < "H4") | (T.risk < 0.09)]
    publish("then", rows[rows.hospital < "H4"], "2024-01-31")
    publish("now", rows, "2024-02-08")
    assert check("now", "--baseline", "then").status == 0
