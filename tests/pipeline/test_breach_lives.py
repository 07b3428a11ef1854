"""A breach from night to night: retries, backfills, missed nights, acceptance and history."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.nights import H3, Nights, date_of, named, on, pages, patients

pytestmark = pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution")
T = patients(110, 4)
BROKEN = T.assign(risk=T.risk.mask(on(T, 60), np.random.default_rng(0).permutation(T.risk)))
ONLY_FALLS = "--fail-on", "fallen"


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """H3's scores are noise from day 60."""
    root = tmp_path_factory.mktemp("results")
    return root, Nights(root, BROKEN, period="week").play(39, 60, 72, 73)


@pytest.fixture
def nights(played, tmp_path):
    return Nights(shutil.copytree(played[0], tmp_path / "results"), BROKEN, period="week")


def fall_of(answer):
    (fall,) = (breach for breach in answer["breaches"] if breach["kind"] == "fallen")
    return fall


def test_the_status_stays_while_a_breach_is_open_and_new_only_calls_once(nights, netbenefit):
    ran = {
        (day, bool(flags)): netbenefit("check", nights.folder(day), *ONLY_FALLS, *flags)
        for day in (72, 73)
        for flags in ([], ["--new-only"])
    }
    assert [one.status for one in ran.values()] == [3, 3, 3, 0]
    assert f"Open since {fall_of(nights.check(73))['since']}" in ran[73, True].out


def test_a_retry_and_a_backfill_give_the_same_answer(played, nights):
    for day in (73, 72, 60, 73):
        assert nights.play(day)[day]["breaches"] == played[1][day]["breaches"]


@pytest.mark.parametrize("missed", ["the night", "its check"])
def test_a_missed_night_loses_nothing(played, nights, missed):
    if missed == "the night":
        shutil.rmtree(nights.folder(72))
    else:
        (nights.folder(72) / "checked.json").unlink()
    fall = fall_of(nights.play(73)[73])
    assert (fall["status"], fall["since"]) == ("new", fall_of(played[1][72])["since"])


def test_an_outage_that_came_and_went_between_two_runs_still_calls(tmp_path):
    answers = Nights(tmp_path, T[~on(T, 50, 51)]).play(49, 56, 57)
    assert pages(answers) == [(56, "stratum_missing", "H3")]
    assert answers[57]["breaches"] == []


def test_an_accepted_fall_is_closed_and_a_further_fall_is_new(played, nights, netbenefit):
    accept = "--accept", fall_of(played[1][73])["id"]
    refused = netbenefit("check", nights.folder(73), "--accept", accept[1][:-1])
    assert (refused.status, accept[1] in refused.err) == (2, True)
    for _ in range(2):
        assert netbenefit("check", nights.folder(73), *ONLY_FALLS, *accept).status == 0
    assert fall_of(nights.check(72))["status"] == "new"  # an earlier night keeps its answer

    nights.load(BROKEN.assign(risk=BROKEN.risk.mask(on(T, 95) & (T.y == 1), 0.01 * T.risk)))
    later = nights.play(74, 90, 110)
    falls = {day: [b for b in a["breaches"] if b["kind"] == "fallen"] for day, a in later.items()}
    assert (falls[74], falls[90]) == ([], [])
    assert [(b["status"], b["since"] > date_of(90)) for b in falls[110]] == [("new", True)]


@pytest.mark.slow
def test_an_accepted_event_rate_gives_the_advice_back(tmp_path):
    rows = T.assign(y=T.y * ~(on(T, 60) & (T.id % 3 > 0)))
    nights = Nights(tmp_path, rows, thresholds="0.01:0.5:0.01")
    (breach,) = nights.play(39, 60, 80)[80]["breaches"]
    assert nights.table(80, "decisions", **H3).action.isna().all()
    nights.check(80, "--accept", breach["id"])
    assert "event_rate" not in {kind for kind, _, _ in named(nights.play(95)[95])}
    assert nights.table(95, "decisions", **H3).action.item() == "recalibrate"


def test_another_analysis_in_the_same_folder_shares_no_history(nights):
    other = Nights(nights.root, T, name="falls")
    answer = other.play(74)[74]
    assert (answer["history"]["folder"], answer["breaches"], answer["resolved"]) == (None, [], [])
    assert fall_of(nights.play(75)[75])["status"] == "ongoing"


@pytest.mark.slow
def test_folders_with_no_date_in_their_names_are_found_by_their_manifests(played, tmp_path):
    nights = Nights(tmp_path, BROKEN, period="week")
    nights.folder = lambda day: tmp_path / f"run-{997 * day % 101}"
    for day, answer in nights.play(*played[1]).items():
        assert answer["breaches"] == played[1][day]["breaches"]


def test_a_damaged_night_is_passed_over(nights):
    (nights.folder(73) / "daily.parquet").write_text("cut short")
    answer = nights.play(74)[74]
    assert answer["history"]["folder"] == str(nights.folder(72))
    assert fall_of(answer)["status"] == "ongoing"


def test_one_file_serves_run_and_check(netbenefit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    T[~on(T, 38)].to_parquet("rows.parquet")
    Path("job.toml").write_text(
        'input = "rows.parquet"\noutcome = "y"\nmodel = "risk"\nby = ["hospital"]\ncost_ratio = 9\n'
        'date = "day"\nwindow = "14d"\nmaturity = "1d"\nignore = ["stratum_missing"]\n'
    )
    job = "--config", "job.toml", "--as-of", date_of(40)
    assert netbenefit("run", *job, "--out", "night").status == 0
    assert [netbenefit("check", "night", *flags).status for flags in (job, ())] == [0, 4]
    Path("job.toml").write_text(Path("job.toml").read_text() + "ignor = 1\n")
    ran = netbenefit("check", "night", *job)
    assert (ran.status, "ignor" in ran.err) == (2, True)


def test_daily_totals_are_those_of_the_rows(nights):
    daily = nights.table(73, "daily", **H3).set_index("day")
    rows = BROKEN[on(T, 9, 70)].assign(day=T.day.dt.date, flagged=BROKEN.risk >= 0.1)
    cells = pd.crosstab(rows.day, [rows.flagged, rows.y])
    ours = daily.loc[cells.index]
    assert np.array_equal(ours[["tn", "fn", "fp", "tp"]], cells)
    assert np.allclose(ours.score_sum, rows.groupby("day").risk.sum())
    assert daily.tp.notna().sum() == len(cells) < len(daily)  # the last days have no labels yet


def test_the_queries_in_the_docs(played, nights, monkeypatch):
    monkeypatch.chdir(nights.root.parent)
    page = (Path(__file__).parents[2] / "docs/monitor.md").read_text()
    gains, breaches = (duckdb.sql(sql).df() for sql in re.findall(r"(?s)```sql\n(.*?)```", page))
    own = gains[gains.hospital == "H3"]
    assert list(own.as_of.astype(str)) == [date_of(day) for day in played[1]]
    curves = nights.table(73, "curves", by="hospital", model="risk", **H3)
    assert own.gain.iloc[-1] == curves.gain.item()
    fall = breaches.set_index("id").loc[fall_of(played[1][73])["id"]]
    assert (fall.nights_open, fall.status) == (2, "ongoing")
    run_id = json.loads((nights.folder(73) / "manifest.json").read_text())["run_id"]
    for name in ("curves", "summary", "decisions", "daily", "breaches"):
        marks = nights.table(73, name)[["analysis", "as_of", "run_id"]].drop_duplicates()
        assert marks.astype(str).to_numpy().tolist() == [["sepsis", date_of(73), run_id]]


def test_another_threshold_does_not_resolve_a_fall(nights):
    nights.settings |= {"thresholds": 0.12, "decision_threshold": 0.12}
    for answer in nights.play(94, 95).values():
        assert fall_of(answer)["status"] == "ongoing"
        assert fall_of(answer)["text"].count("at another threshold") == 1
    nights.check(95, "--accept", fall_of(answer)["id"])
    assert "fallen" not in {kind for kind, _, _ in named(nights.play(96)[96])}
    assert nights.table(96, "breaches", kind="fallen").status.tolist() == ["resolved"]


def test_an_open_fall_leads_the_summary_and_the_report(nights):
    said = "Fallen: hospital H3: risk does worse than before"
    assert str(nights.run(74)).startswith(said)
    page = (nights.folder(74) / "report.html").read_text()
    assert page.index(said) < page.index("Should we use")


def test_a_site_s_own_outage_does_not_bring_back_one_of_all_rows(tmp_path):
    answers = Nights(tmp_path, T[~(on(T, 45, 45, None) | on(T, 50, 50))]).play(46, 47, 51, 52)
    assert pages(answers) == [(46, "stale", ""), (51, "stratum_missing", "H3")]


def test_an_outage_between_checks_that_are_weeks_apart_calls(tmp_path):
    assert pages(Nights(tmp_path, T[~on(T, 50, 50)]).play(49, 72)) == [
        (72, "stratum_missing", "H3")
    ]


def test_a_job_that_is_not_checked_lists_a_breach_as_resolved_once(tmp_path):
    nights = Nights(tmp_path, T[~on(T, 50, 50)])
    nights.play(51)
    assert [nights.run(day).breaches.status.tolist() for day in (52, 53)] == [["resolved"], []]


def test_an_acceptance_is_for_its_own_question(tmp_path):
    rows = T.assign(death=T.y)[~on(T, 50)]
    own_outcome = {"outcome": "death", "labels": None, "labels_on": None, "unmatched": None}
    first, other = (Nights(tmp_path, rows, name=None, **job) for job in ({}, own_outcome))
    other.folder = lambda day: tmp_path / f"death-{date_of(day)}"
    (breach,) = first.play(52)[52]["breaches"]
    assert first.check(52, "--accept", breach["id"])["breaches"] == []
    assert named(other.play(52)[52]) == {("stratum_missing", "H3", "new")}


def test_an_outage_with_no_dates_can_be_ignored(netbenefit, tmp_path):
    labels = T[T.y == 1].assign(id=lambda rows: "a" + rows.id.astype(str))[["id", "y"]]
    labels["id"] = labels.id.mask(labels.index % 2 == 0, labels.id.str.upper())
    rows = T.assign(id="a" + T.id.astype(str))[["id", "risk"]]
    job = {"outcome": "y", "models": "risk", "labels_on": "id", "unmatched": "non-event"}
    nb.run(rows, labels=labels, **job, cost_ratio=9, out=tmp_path)
    ran = netbenefit("check", tmp_path, "--ignore", "labels_missing")
    assert (ran.status, "Ignored: " in ran.out) == (0, True)
