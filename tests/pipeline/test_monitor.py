"""What goes wrong in a network, played from `run` through `check`: who is called, and for what."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.monitor import checked, faded
from benchmarks.network import FIRST, scored_often
from tests.logs import write_by_day
from tests.nights import H3, Nights, date_of, named, on, pages, patients

pytestmark = pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution")
SLOW = pytest.mark.slow
T = patients()
NIGHTLY = Path(__file__).parents[2] / "conf/nightly.toml"


def advice(nights, day, **stratum):
    (verdict,) = nights.table(day, "curves", model="risk", threshold=0.1, **stratum).verdict
    (action,) = nights.table(day, "decisions", **stratum).action
    return verdict, action if pd.notna(action) else None


def rows_in_the_window(rows, night):
    return on(rows, night - 30, night - 3, None).sum()


@SLOW
def test_a_fading_site_is_named_once_and_stays_open_until_it_recovers(tmp_path):
    rows = patients(330)
    nights = Nights(tmp_path, faded(rows, on(rows, 70, 299)))
    answers = nights.play(28, 49, 70, 80, 90, *range(110, 300, 15), 315, 330)
    assert [page[1:] for page in pages(answers)] == [
        ("fallen", "H3"),
        ("worse_than_treat_none", "H3"),
    ]
    falls = [b for day in answers for b in answers[day]["breaches"] if b["kind"] == "fallen"]
    assert [fall["status"] for fall in falls] == ["new", *["ongoing"] * (len(falls) - 1)]
    assert all("fallen" in str(answers[day]["breaches"]) for day in range(110, 300, 15))
    (since,) = {fall["since"] for fall in falls}
    assert date_of(70) <= since <= date_of(85)
    assert ("fallen", "H3", "resolved") in named(answers[315], "resolved")
    assert (answers[330]["breaches"], answers[330]["resolved"]) == ([], [])


@pytest.mark.parametrize("copies", [1, pytest.param(5, marks=SLOW)])
def test_a_site_that_ranks_nobody_is_named_as_harmed_with_many_rows_a_stay(tmp_path, copies):
    rows = T[T.id % 4 == 0]
    noise = np.random.default_rng(0).permutation(rows.risk) / (1 + 0.15 * rows.y)
    nights = Nights(tmp_path, rows.assign(risk=rows.risk.mask(on(rows), noise)), log=True)
    log, events = nights.tables
    hourly = [log.assign(day=log.day + pd.Timedelta(hours=hour)) for hour in range(copies)]
    nights.tables = pd.concat(hourly).sort_values("day"), events
    answer = nights.play(60)[60]
    assert nights.table(60, "summary", **H3).auroc.item() < 0.5
    assert named(answer) == {("worse_than_treat_none", "H3", "new")}


@SLOW
def test_a_new_version_is_held_to_the_one_that_it_replaced(netbenefit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, events = scored_often(patients(100, 4)[::3].rename(columns={"risk": "first"}))
    log = log.rename(columns={"id": "encounter_id", "day": "scored_at"})
    is_new = log.scored_at >= date_of(80)
    others = log["first"].to_numpy()[::-1]
    risk = log["first"].mask(is_new & (log.encounter_id % 10 > 0), others).to_numpy()
    served = log[["encounter_id", "scored_at"]].assign(
        model_name="sepsis", model_version=1 + is_new, probability=[*np.c_[1 - risk, risk]]
    )
    write_by_day(served, "scored_at", "warehouse/logs")
    write_by_day(events.rename(columns={"id": "encounter_id"}), "onset", "warehouse/events")
    stays = log.drop_duplicates("encounter_id")
    stays[["encounter_id", "hospital"]].to_parquet("warehouse/stays")
    stays[["encounter_id"]].assign(unit="ward", moved_at=FIRST).to_parquet("warehouse/transfers")
    for day in (80, 92):
        job = "--config", NIGHTLY, "--as-of", date_of(day)
        assert netbenefit("run", *job, "--out", f"results/{date_of(day)}").status == 0
        answer = checked(Path("results", date_of(day)), *map(str, job))
        falls = [breach for breach in answer["breaches"] if breach["kind"] == "fallen"]
        assert len(falls) == (day == 92)
    assert (falls[0]["model"], falls[0]["by"]) == ("sepsis/2", "overall")
    assert "against sepsis/1, which it replaced" in falls[0]["text"]
    assert date_of(79) <= falls[0]["since"] <= date_of(81)


@SLOW
@pytest.mark.parametrize(("days", "called"), [(120, 0), (45, 0), (1, 1)])
def test_a_fifth_fewer_events_call_no_clinician(tmp_path, days, called):
    """The season is flattened first. Only a sudden change may call the engineer."""
    rows, rng = patients(220, 12), np.random.default_rng(1)
    fewer = 0.2 * (((rows.day - FIRST).dt.days - 80) / days).clip(0, 1)
    rows["y"] = (rng.random(len(rows)) < rows.risk * (1 - fewer)).astype(int)
    answers = Nights(tmp_path, rows).play(*range(28, 220, 14))
    assert [page[1:] for page in pages(answers)] in ([], [("event_rate", "")] * called)


@pytest.mark.parametrize(
    ("hit", "where"),
    [(on(T, 44, 57, None) & (T.id % 10 < 7), ""), (on(T) & (T.id % 100 < 97), "H3")],
    ids=["70% for 14 days", "97% at one site"],
)
def test_a_fallback_score_on_much_of_the_rows(tmp_path, hit, where):
    nights = Nights(tmp_path, T.assign(risk=T.risk.mask(hit, 0.08)))
    assert named(nights.play(60)[60]) == {("constant_score", where, "new")}
    spoiled = on(T, 44, 57, None) if not where else on(T)
    (used,) = nights.table(60, "summary", by="overall").rows_used
    assert used == rows_in_the_window(T[~spoiled], 60)


@pytest.mark.parametrize("hospital", [None, "H3"])
def test_a_day_that_is_loaded_twice_is_named_next_morning_and_never_counted_twice(
    tmp_path, hospital
):
    twice = on(T, 58, 58, hospital)
    nights = Nights(tmp_path, pd.concat([T, T[twice]]))
    assert pages(nights.play(59, 65)) == [(59, "volume", hospital or "")]
    (used,) = nights.table(65, "summary", by="overall").rows_used
    assert used == rows_in_the_window(T[~twice], 65)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("thirds", [2, 1])
def test_lost_events_go_to_the_engineer_and_no_cut_off_is_advised(tmp_path, thirds):
    nights = Nights(tmp_path, T.assign(y=T.y * ~(on(T, 60) & (T.id % 3 < thirds))))
    answers = nights.play(39, 60, 80, 105)
    assert pages(answers) == [(80, "event_rate", "H3")]
    assert named(answers[105]) == {("event_rate", "H3", "ongoing")}
    for day in (80, 105):
        assert advice(nights, day, **H3) == ("uncertain", None)
        assert advice(nights, day, hospital="H1") == ("useful", "keep")
        assert nights.table(day, "summary", by="overall").rows_used.item() == rows_in_the_window(
            T, day
        )


@SLOW
def test_a_network_that_loses_a_third_of_its_events_calls_the_engineer_once(tmp_path):
    answers = Nights(tmp_path, T.assign(y=T.y * ~(on(T, 60, 999, None) & (T.id % 3 == 0)))).play(
        39, 60, 72, 95
    )
    assert pages(answers) == [(72, "event_rate", "")]
    assert named(answers[95]) == {("event_rate", "", "ongoing")}


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("first", "kind", "more"),
    [
        (50, "labels_missing", {"time": "days", "horizon": 3}),
        (0, "likely_mistake", {"time": "days", "horizon": 3}),
        (0, "likely_mistake", {"weight": "days"}),
    ],
)
def test_a_site_that_loses_all_its_events_is_not_blamed_on_the_model(tmp_path, first, kind, more):
    dead = T.y * ~on(T, first)
    rows = T.assign(dead=dead, days=np.where(dead, 2 + T.id % 3 / 2, 3))
    own_outcome = {"outcome": "dead", "labels": None, "labels_on": None, "unmatched": None}
    nights = Nights(tmp_path, rows, **own_outcome, **more)
    assert named(nights.play(60)[60]) == {(kind, "H3", "new")}
    assert advice(nights, 60, **H3)[1] in (None, "keep")


def test_one_dead_day_calls_once_and_is_over_the_next_night(tmp_path):
    answers = Nights(tmp_path, T[~on(T, 58, 58)]).play(59, 60, 61)
    assert [named(answer) | named(answer, "resolved") for answer in answers.values()] == [
        {("stratum_missing", "H3", "new")},
        {("stratum_missing", "H3", "resolved")},
        set(),
    ]


@pytest.mark.parametrize(("scale", "kinds"), [(0.001, set()), (1, {"likely_mistake"})])
def test_a_subgroup_with_no_events_keeps_its_rows(tmp_path, scale, kinds):
    """If the model predicts many there, the model may be wrong, or the labels."""
    men = T.sex == "M"
    rows = T.assign(y=T.y * ~men, risk=T.risk.mask(men, scale * T.risk))
    nights = Nights(tmp_path, rows, by="sex")
    assert {kind for kind, _, _ in named(nights.play(60)[60])} == kinds
    assert nights.table(60, "summary", sex="M").rows_used.item() == rows_in_the_window(T[men], 60)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("factor", [2.5, 0.4])
def test_a_jump_in_alerts_is_named_within_two_nights_and_no_cut_off_follows_it(tmp_path, factor):
    rows = T.assign(risk=T.risk.mask(on(T, 58), (factor * T.risk).clip(upper=1)))
    nights = Nights(tmp_path, rows, thresholds="0.01:0.5:0.01")
    answers = nights.play(60, 85)
    assert named(answers[60]) == {("alert_rate", "H3", "new")}
    assert answers[60]["breaches"][0]["since"] == date_of(58)
    assert advice(nights, 85, **H3)[1] != "recalibrate"


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_marker_is_watched_at_the_cut_off_that_it_began_with(tmp_path, sign):
    noise = np.random.default_rng(0).permutation(T.risk)
    rows = T.assign(level=sign * np.log(T.risk.mask(on(T, 60), noise)).round(2))
    nights = Nights(tmp_path, rows, models=None, marker="level")
    answers = nights.play(39, 60, 75)
    assert ("fallen", "H3") in [page[1:] for page in pages(answers)]
    daily = nights.table(75, "daily", **H3).dropna(subset="tp")
    (cutoff,) = {*daily.cutoff, *nights.table(39, "daily").cutoff}
    own = rows[on(rows, 9, 72) & (sign * rows.level >= sign * cutoff)]
    assert (daily.tp.sum(), daily.fp.sum()) == (own.y.sum(), (1 - own.y).sum())


@SLOW
def test_events_that_stay_away_for_longer_than_the_window_call_once(tmp_path):
    answers = Nights(tmp_path, T.assign(y=T.y * ~on(T, 50))).play(45, 60, 78, 90)
    assert pages(answers) == [(60, "labels_missing", "H3")]
    assert named(answers[90]) == {("labels_missing", "H3", "ongoing")}


@SLOW
@pytest.mark.parametrize("played", [(58, 60, 63, 64), (64,)])
def test_a_version_that_was_rolled_back_takes_the_blame_once(tmp_path, played):
    """H0 closes at weekends, so it is a day late with the rollback, which is on a Sunday."""
    rows = T[~(on(T, hospital="H0") & (T.day.dt.weekday > 4))]
    is_new = on(rows, 55, 61, None)
    rows = rows.assign(version=1 + is_new, risk=rows.risk.mask(is_new, rows.risk / 3))
    answers = Nights(tmp_path, rows, model_column="version").play(39, 54, *played, 65, 85)
    assert [page[1:] for page in pages(answers)] == [("alert_rate", ""), ("fallen", "")]
    assert {breach["model"] for a in answers.values() for breach in a["breaches"]} == {"2"}
    assert answers[85]["breaches"] == []


@pytest.mark.parametrize("days", [1, 5])
def test_a_feed_that_dies_in_its_first_week_is_missed_within_another(tmp_path, days):
    answer = Nights(tmp_path, T[on(T, 14, 13 + days, None)]).play(21 + days)[21 + days]
    assert named(answer) == {("stale", "", "new")}
