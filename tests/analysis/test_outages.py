"""What is an outage and what is not, beyond the faults of tests/pipeline/test_outages.py."""

import re

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from benchmarks.monitor import HEALTHY, kinds_in_a_year
from benchmarks.network import Network, scored_often
from netbenefit_spark.analysis.cautions.outage_effects import outages_of
from tests.outages import NIGHT, STUDY, counted, found, net_benefit, on, patients

T = patients()
H3, WINDOW = T.hospital == "H3", on(T, "2024-01-23", "2024-02-05")
LATE = on(T, "2024-01-29")
WEEKEND = T.day.dt.weekday >= 5
FINISHED = {"as_of": None, "window": None, "maturity": None, "date_to": "2024-02-20"}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_network_raises_nothing_through_easter(name):
    assert kinds_in_a_year(HEALTHY[name], seed=1, days=70) == set()


HARMLESS = {
    "a site joins": T[~(H3 & on(T, last="2024-01-30"))],
    "it sends one row a fortnight before": T[
        ~(H3 & on(T, last="2024-01-30")) | (T.id == T.id[H3 & on(T, "2024-01-18")].min())
    ],
    "it triples": T[~(H3 & on(T, last="2024-01-30") & (T.id % 3 > 0))],
    "it closes at weekends, and for two days": T[
        ~(H3 & (WEEKEND | on(T, "2024-02-01", "2024-02-02")))
    ],
    "all close at weekends, and on a Monday": T[~(WEEKEND | on(T, "2024-02-05", "2024-02-05"))],
    "it sends rows on Tuesdays": T[~H3 | (T.day.dt.weekday == 1)],
    "it sends rows when it pleases": T[~H3 | T.day.dt.day.isin([16, 17, 20, 22, 25, 26, 30, 31])],
    "the model runs on Tuesdays": T.assign(risk=T.risk.where(T.day.dt.weekday == 1)),
    "a subgroup has the lowest score": T.assign(risk=T.risk.clip(0.01).mask(H3, 0.01)),
    "the column decides the score": T.assign(risk=T.hospital.str[1].astype(int) / 20 + 0.01),
    "a subgroup is at no risk": T.assign(risk=T.risk.mask(H3, T.risk / 100), y=T.y * ~H3),
    "the column follows from the outcome": T.assign(sex=np.where(T.y, "died", T.sex)),
    "only women have the event": T.assign(y=T.y * (T.sex == "F")),
    "the patients turn low-risk": T.assign(
        risk=T.risk.mask(H3 & LATE, T.risk / 200), y=T.y * ~(H3 & LATE)
    ),
    "the model predicts five times a site's events": T.assign(y=T.y * (~H3 | (T.id % 5 == 0))),
    "events lead to intensive care": T.assign(
        sex=np.where(T.y | (T.id % 2), "unit " + (T.id % 3).astype(str), "home")
    ),
    "an outbreak": T.assign(y=T.y | (on(T, "2024-01-23", "2024-01-25") & (T.id % 3 == 0))),
    "events halve": T.assign(y=T.y * ~(on(T, "2024-02-01") & (T.id % 2 == 0))),
    "one patient is scored all day": pd.concat(
        [T, pd.DataFrame({"day": T.day.unique().repeat(24), "hospital": "H9", "sex": "F", "y": 0})]
    ).pipe(
        lambda t: t.assign(risk=t.risk.fillna(t.day.dt.dayofyear // 3 / 500), id=np.arange(len(t)))
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_what_healthy_hospitals_do_is_no_outage(name):
    assert found(counted(HARMLESS[name])) == []


def test_a_finished_trial_whose_hospitals_come_and_go_has_no_outage(ist):
    study = {
        "outcome": "dead_14d",
        "models": "risk_14d",
        "by": ["hospital", "country"],
        "labels_on": "id",
    }
    rows = ist.dropna(subset="dead_14d").assign(id=lambda t: range(len(t)), day=ist.month)
    tables = {
        "data": rows.drop(columns="dead_14d"),
        "labels": rows.query("dead_14d == 1")[["id", "dead_14d"]],
    }
    for dates in ({}, {"date": "day", "period": "month", "date_to": "1996-12-31"}):
        counts = nb.count(**tables, **study, **dates, unmatched="non-event")
        assert (found(counts), counts.rows_excluded.get("missing_outcome")) == ([], None)


def with_other_keys(hit):
    return T.assign(id=T.id.mask(hit, -T.id - 1)).loc[T.y == 1, ["id", "y"]]


@pytest.mark.parametrize(
    ("hit", "where"),
    [
        (H3 & (T.id % 100 > 0), "H3"),
        (H3 & (T.id % 10 > 0), "H3"),
        (H3 & on(T, "2024-01-26") & (T.id % 12 > 0), "H3"),
        (on(T, "2024-01-27") & (T.id % 10 > 0), None),
        (on(T, "2024-01-20"), None),
        (on(T) & (T.id % 10 > 0), None),
    ],
)
def test_most_or_all_labels_are_lost(hit, where):
    counts = counted(T, labels=with_other_keys(hit))
    assert [one[:2] for one in found(counts)] == [("labels_missing", where)]
    lost = WINDOW & on(T, T.day[hit].min(), hospital=where)
    assert counts.rows_used <= (WINDOW & ~lost).sum()


@pytest.mark.parametrize("score", [0, 0.5, 1])
def test_a_site_that_has_been_stuck_for_months(score):
    counts = counted(T.assign(risk=T.risk.mask(H3, score)))
    assert found(counts) == [("constant_score", "H3", "01-16", "02-07")]


def test_most_sites_are_stuck():
    counts = counted(T.assign(risk=T.risk.mask(T.hospital < "H6", 0.5)))
    assert sorted(one[1] for one in found(counts)) == [f"H{number}" for number in range(6)]


def test_labels_that_are_pending_on_every_day_give_no_figure():
    result = nb.run(T.assign(y=T.y.mask(on(T, "2024-01-20"))), **STUDY, **NIGHT)
    assert found(result.counts) == [("labels_missing", None, "01-23", "02-05")]
    assert result.curves.net_benefit.isna().all()


def test_labels_of_patients_who_were_never_scored_cost_a_subgroup_nothing():
    labels = T.loc[(T.y == 1) & (T.sex == "F"), ["id", "y"]]
    assert found(counted(T[T.id % 2 == 0], labels=labels, **FINISHED)) == []


def test_events_that_arrive_without_the_non_events_are_left_out():
    late = on(T, "2024-02-01")
    counts = nb.count(T.assign(y=T.y.mask(late & (T.y == 0))), **STUDY, **NIGHT)
    assert found(counts) == [("labels_missing", None, "02-01", "02-05")]
    assert counts.rows_used == on(T, "2024-01-23", "2024-01-28").sum()


def test_an_outage_that_leaves_too_few_sites_to_pool_fails_no_run():
    result = nb.analyze(counted(T, labels=with_other_keys(T.hospital < "H4")), pool="hospital")
    assert ("pooled" in result.tables, len(result.manifest["outages"])) == (False, 4)
    assert "Sites were not pooled, since an outage has left only 4." in result.cautions


def test_the_report_gives_no_numbers_of_an_outage(tmp_path):
    result = nb.analyze(counted(T.assign(risk=T.risk.mask(H3, 0.4321))), min_patients=5000)
    result.report(tmp_path / "report.html")
    (notice,) = re.findall("Data outage.*", (tmp_path / "report.html").read_text())
    assert re.findall(r"\d+", re.sub(r"H3|2024-\d\d-\d\d", "", notice)) == []


def test_a_finished_study_misses_no_rows_but_does_miss_labels():
    assert found(counted(T[~(H3 & on(T, "2024-01-20"))], **FINISHED)) == []
    rows = T.assign(y=T.y * ~(H3 & on(T, "2024-01-20")))
    assert found(counted(rows, **FINISHED)) == [("labels_missing", "H3", "01-20", "02-07")]
    assert found(counted(T.assign(y=T.y * ~H3), **dict.fromkeys(NIGHT))) == []  # it may be so
    undated = counted(T, labels=with_other_keys(H3), **dict.fromkeys(NIGHT))
    assert (found(undated), undated.rows_used) == (
        [("labels_missing", "H3", None, None)],
        (~H3).sum(),
    )


def test_the_largest_hospital_s_outage_is_not_taken_for_the_network_s():
    rows = T.assign(hospital=np.where(T.hospital == "H0", "small", "large"))
    hit = (rows.hospital == "large") & on(T, "2024-02-01")
    counts = counted(rows.assign(y=rows.y * ~hit))
    assert found(counts) == [("labels_missing", "large", "02-01", "02-05")]
    assert counts.rows_used == (WINDOW & ~hit).sum()


def test_two_outages_at_once_are_both_left_out():
    stalled = on(T, "2024-02-03")
    counts = counted(T, labels=with_other_keys(H3).drop(T.index[stalled], errors="ignore"))
    assert {one[1] for one in found(counts)} == {None, "H3"}
    assert counts.rows_used == (WINDOW & ~H3 & ~stalled).sum()


def test_labels_that_take_days_to_arrive_are_missing_before_the_stall_too():
    arrives = T.day + pd.to_timedelta(T.id % 4, "d")
    counts = counted(T.assign(y=T.y * (arrives < "2024-02-02")))
    assert (
        on(T, "2024-01-23", "2024-01-27").sum()
        <= counts.rows_used
        <= on(T, "2024-01-23", "2024-01-29").sum()
    )


def test_a_score_that_sticks_at_noon_costs_that_whole_day():
    hit = H3 & (on(T, "2024-02-02") | (on(T, "2024-02-01") & (T.id % 2 == 0)))
    counts = counted(T.assign(risk=T.risk.mask(hit, 0.5)))
    assert counts.rows_used == (WINDOW & ~(H3 & on(T, "2024-02-01"))).sum()


def test_one_model_s_stuck_scores_cost_another_nothing():
    rows = T.assign(other=T.risk, risk=T.risk.mask(H3 & on(T, "2024-02-01"), 0.5).astype("float32"))
    long = rows.melt(list(T.columns.drop("risk")), var_name="name", value_name="score")
    wide = counted(rows, models=["risk", "other"])
    labels = T.loc[T.y == 1, ["id", "y"]]
    for counts in (wide, counted(long, labels=labels, models="score", model_column="name")):
        assert [(o.model, o.score) for o in outages_of(counts)] == [("risk", 0.5)]
        with pytest.warns(nb.Caution):
            curves = nb.curves(counts).query("by == 'overall'").set_index("model").net_benefit
        assert curves["other"] == pytest.approx(net_benefit(T[WINDOW]))
        assert curves["risk"] == pytest.approx(net_benefit(T[WINDOW & ~(H3 & on(T, "2024-02-01"))]))


def test_a_model_that_stops_is_stale_unless_a_new_version_took_over():
    late = on(T, "2024-02-02")
    tables = {"labels": T.loc[T.y == 1, ["id", "y"]], "model_column": "name"}
    assert found(counted(T.assign(name=np.where(late, "v2", "v1")), **tables)) == []
    both = pd.concat([T.assign(name="a"), T[~late].assign(name="b")])
    assert found(counted(both, **tables)) == [("stale", None, "02-02", "02-07")]


def test_an_outage_that_counts_as_no_alert_gives_no_verdict():
    counts = counted(T.assign(risk=T.risk.mask(H3 & on(T, "2024-01-26"))))
    with pytest.warns(nb.Caution):
        curves = nb.curves(counts, missing_score="no-alert").query("model == 'risk'")
    by_hospital = curves.dropna(subset="hospital").set_index("hospital")
    assert "outage" in by_hospital.reason["H3"]
    assert dict(by_hospital.verdict.value_counts()) == {"useful": 7, "uncertain": 1}


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_labels_stall_in_the_table_s_own_column(missing):
    hit = H3 & on(T, "2024-02-01")
    counts = nb.count(T.assign(y=T.y.mask(hit, missing)), **STUDY, **NIGHT)
    assert found(counts) == [("labels_missing", "H3", "02-01", "02-05")]
    assert counts.rows_used == (WINDOW & ~hit).sum()


def test_events_that_stop_cost_every_prediction_whose_window_reaches_the_gap():
    log, events = scored_often(Network.of_equals(8).patients(38))
    job = (
        STUDY | NIGHT | {"outcome": None, "event_time": "onset", "within": "48h", "labels_on": "id"}
    )
    log = log[log.day < "2024-02-08"]
    stalled = nb.count(log, labels=events[events.onset < "2024-02-02"], **job)
    assert [one[:2] for one in found(stalled)] == [("labels_missing", None)]
    ends = max(
        day for (day, reason), rows in stalled.row_counts.rows.items() if rows and not reason
    )
    assert "2024-01-27" <= str(ends) <= "2024-01-30"
    gap = nb.count(
        log, labels=events[~events.onset.between("2024-01-28", "2024-02-01", "left")], **job
    )
    used = {str(day) for (day, reason), rows in gap.row_counts.rows.items() if rows and not reason}
    assert used.isdisjoint(f"2024-01-{day}" for day in range(26, 32))


def test_a_hospital_s_outage_travels_with_its_counts():
    broken = counted(T.assign(y=T.y * ~on(T, "2024-02-01")), source="a")
    with pytest.warns(nb.Caution):
        result = nb.analyze({"north": broken, "south": counted(T, source="b")})
    assert [(one["kind"], one["stratum"]) for one in result.manifest["outages"]] == [
        ("labels_missing", {"site": "north"})
    ]
