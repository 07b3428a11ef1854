"""--silence, from a log to advice. tests/differential/test_alerts.py checks the counts."""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from benchmarks.alerts import JOB, coverage, stays_of
from netbenefit_spark.kernel.alerts.tails import together, unpacked
from tests.differential import alert_reference as reference

pytestmark = [
    pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution"),
    pytest.mark.usefixtures("in_a_folder_of_its_own"),
]
ALERTS = {"labels_on": "stay", "event_time": "onset", "within": "12h", "silence": "8h"}


@pytest.fixture(scope="module")
def physionet(data):
    folder = data / "physionet"
    more = {"labels": folder / "events.parquet", "date": "scored_at", "date_to": "2019-12-31"}
    return ALERTS | more | {"data": folder / "scores.parquet", "cost_ratio": 49}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("silence", "published"),
    [
        (
            "8h",
            {
                "treat_all": (209_744, 2505, 8, -1.6841),
                "five": (58_366, 1440, 7, 0.2717),
                "seven": (17_969, 643, 6, 0.2826),
            },
        ),
        ("0h", {"five": (192_902, 1496, 10, -2.3539)}),
    ],
)
def test_real_stays_give_the_figures_of_other_replays(physionet, silence, published):
    rules = {"five": "news >= 5", "seven": "news >= 7"}
    result = nb.run(
        **physionet | {"silence": silence}, column=rules, models=list(rules), thresholds=0.02
    )
    for model, figures in published.items():
        row = result.curves.set_index("model").loc[model]
        assert (row.alerts, row.tp, row.lead_time, round(100 * row.net_benefit, 4)) == figures
        assert (row.n, row.tp + row.fn, row.fp, np.isnan(row.tn)) == (
            102_393,
            2506,
            row.alerts - row.tp,
            True,
        )


def test_real_stays_should_alert_at_news_6_whichever_way_the_marker_runs(physionet):
    result = nb.run(
        **physionet, column={"calm": "20 - news"}, marker=["news", "calm"], thresholds=0.02
    )
    rising, falling = result.curves.head(2).itertuples()
    assert (rising.cutoff, falling.cutoff, falling.alert_when) == (6, 14, "at or below")
    assert (rising.alerts, rising.tp, rising.lead_time) == (
        falling.alerts,
        falling.tp,
        falling.lead_time,
    )
    assert result.comparisons.difference.tolist() == pytest.approx([0], abs=1e-5)


def test_with_one_prediction_a_patient_it_is_the_usual_net_benefit():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"stay": range(500), "at": pd.Timestamp("2024-01-01"), "p": rng.random(500)}
    )
    died = rng.random(500) < rows.p
    events = pd.DataFrame({"stay": rows.stay[died], "onset": pd.Timestamp("2024-01-01 05:00")})
    curves = nb.run(rows, labels=events, models="p", date="at", thresholds=0.2, **ALERTS).curves
    for row, flagged in zip(curves.itertuples(), (rows.p >= 0.2, True, False), strict=True):
        assert row.net_benefit == pytest.approx(((died - 0.2) * flagged).mean() / 0.8)


@pytest.mark.parametrize("kind", ["models", "marker"])
def test_two_windows_add_to_their_union(kind):
    log, events = reference.awkward_log(1)

    def count(first, last):
        days = {"date": "at", "date_from": f"2024-03-{first:02}", "date_to": f"2024-03-{last:02}"}
        return nb.count(log, labels=events, by="unit", **days, **ALERTS, **{kind: ["p", "q"]})

    assert count(6, 8) + count(9, 11) == count(6, 11)


def test_markers_in_long_format_are_judged_as_columns_are():
    log, events = stays_of(np.random.default_rng(0), 2, 200, intercept=-5)
    log[["p", "q"]] = (log[["p", "q"]] * 100).round()
    long = log.melt(["stay", "at", "site"], ["p", "q"], "name", "points")
    long.assign(day=long["at"].dt.date).query("name == 'p' or day > day.min()").to_parquet(
        "long", partition_cols=["day"]
    )
    log.loc[log["at"].dt.date == log["at"].dt.date.min(), "q"] = np.nan
    for silence in (None, "8h"):
        job = JOB | {
            "labels": events,
            "thresholds": [0.05, 0.2],
            "missing_score": "drop",
            "silence": silence,
        }
        wide = nb.run(log, marker=["p", "q"], **job)
        found = nb.run("long", marker="points", model_column="name", **job)
        for table, columns in (
            ("curves", ["cutoff", "n", "net_benefit"]),
            ("comparisons", ["difference"]),
        ):
            pd.testing.assert_frame_equal(found.table(table)[columns], wide.table(table)[columns])


def test_a_night_reads_what_is_new_and_the_store_holds_no_id():
    log, events = stays_of(np.random.default_rng(0), 1, 150, intercept=-5)
    for table, time, folder in ((log, "at", "all/log"), (events, "onset", "all/events")):
        table = table.assign(stay="stay-" + table.stay.astype(str), day=table[time].dt.date)
        table.to_parquet(folder, partition_cols=["day"])
    job = {
        "labels": "events",
        "models": "p",
        "date": "at",
        "window": "4d",
        "maturity": "2d",
        "data_checks": False,
        **ALERTS,
    }

    def night(day):
        for table in ("log", "events"):
            for earlier in (f"{table}/day={date(2026, 1, n)}" for n in range(1, day + 1)):
                if Path("all", earlier).exists() and not Path(earlier).exists():
                    shutil.copytree(f"all/{earlier}", earlier)
        result = nb.run("log", as_of=date(2026, 1, day), store="store", **job)
        assert result.counts == nb.count("log", as_of=date(2026, 1, day), **job)
        return result.manifest["partitions_counted"], result.manifest["reads"]["counts"][
            "partitions"
        ]

    assert night(8) == (4, 7)  # with two days of history, and the day after the window
    assert night(9) == (1, 2)
    pd.read_parquet(late := next(Path("log/day=2026-01-02").iterdir()))[::2].to_parquet(late)
    assert night(9) == (4, 8)
    for entry in Path("store").glob("*/*.parquet"):
        tails = together(map(unpacked, nb.Counts.load(entry).tails))
        assert b"stay-" not in entry.read_bytes()
        (tail,) = tails.values()
        assert (len(tail.key) > 0, tail.key.dtype) == (True, np.int64)


def test_advice_pooling_and_check_name_the_hospital_whose_scores_run_high(netbenefit):
    log, events = stays_of(np.random.default_rng(0), 6, 600, shifts=[0, 0, 0, 0, 0, 3])
    job = JOB | {"labels": events, "models": "p", "silence": "8h", "thresholds": 0.05}
    result = nb.run(log, **job, decision_threshold=0.05, as_meant="p", pool="site", out="out")
    cutoffs = result.decisions.set_index("site").cutoff
    assert cutoffs["5"] > 4 * cutoffs["0"]
    own = result.curves.query("by == 'site' and model == 'p'")
    assert result.sites.n.tolist() == own.n.tolist()
    assert result.sites.net_benefit.between(
        own.net_benefit_low.values, own.net_benefit_high.values
    ).all()
    ran = netbenefit("check", "out")
    assert (ran.status, "site=5: p is worse than having no alerts" in ran.out) == (3, True)
    assert "per 100 patient-days" in ran.out


@pytest.mark.slow
def test_intervals_hold_the_truth_with_few_events():
    assert (coverage(100, -7, "8h", replicates=300, seed=1) >= 0.93).all(axis=None)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"within": None, "event_time": None, "outcome": "p"}, "needs `within`"),
        ({"patient": "stay", "per_patient": "max"}, "no run of alerts"),
        ({"weight": "q"}, "fires other alerts"),
        ({"independent": True}, "belong together"),
        ({"capacity": 0.1}, "no limit on alerts"),
        ({"prevalence": 0.1}, "no true rate"),
        ({"unique_on": "stay"}, "cannot take back an alert"),
        ({"silence": "8"}, "from 0s"),
    ],
)
def test_what_cannot_go_with_it_is_refused_with_the_reason(more, said):
    with pytest.raises(nb.UsageError, match=said):
        nb.run("log", labels="events", models="p", date="at", **ALERTS | more)


def test_a_row_that_was_logged_twice_fires_once():
    log, events = reference.awkward_log(2)
    log = log.drop_duplicates(["stay", "at"])
    job = ALERTS | {"labels": events, "models": "p", "date": "at", "silence": timedelta(0)}
    twice = nb.count(pd.concat([log, log]), unique_on="stay,at", **job)
    assert nb.curves(twice).alerts.equals(nb.curves(nb.count(log, **job)).alerts)


def test_counts_with_other_silences_do_not_add():
    log, events = reference.awkward_log(2)
    job = ALERTS | {"labels": events, "models": "p", "date": "at"}
    none, zero = (nb.count(log, **job | {"silence": length}) for length in (None, "0h"))
    with pytest.raises(nb.InputError, match="silence: none against 0 hours"):
        none.as_site("a") + zero.as_site("b")


def moving_stays(hours_after_the_move):
    """A tenth of the stays end in an event at hour 36. They and a tenth more move at hour 28."""
    stay, hour = np.divmod(np.arange(1000 * 36), 36)
    at = pd.Timestamp("2024-01-01 18:00") + pd.to_timedelta(hour, "h")
    alerts = (stay % 10 == 0) & (hour >= 28 + hours_after_the_move) | (stay % 7 == 0) & (hour == 5)
    unit = np.where((stay % 10 < 2) & (hour >= 28), "stepdown", "ward")
    log = pd.DataFrame({"stay": stay, "at": at, "unit": unit, "p": np.where(alerts, 0.5, 0.01)})
    events = pd.DataFrame({"stay": range(0, 1000, 10), "onset": pd.Timestamp("2024-01-03 06:00")})
    job = JOB | {"by": "unit", "models": "p", "silence": "12h", "thresholds": 0.05}
    return nb.run(log, labels=events, **job, decision_threshold=0.05, out="out")


def test_a_unit_whose_alerts_catch_another_s_events_is_not_told_to_stop_them(netbenefit):
    result = moving_stays(4)
    by_unit = result.curves.query("by == 'unit' and model == 'p'").set_index("unit")
    assert (by_unit.alerts["stepdown"], by_unit.tp["ward"]) == (100, 100)
    assert by_unit.verdict.tolist() == ["uncertain"] * 2
    assert result.decisions.action.isna().tolist() == [False, True, True]
    assert result.decisions.reason[1:].str.startswith("patients move between strata").all()
    assert "alerts in one catch the events of another, in " in " ".join(str(result).split())
    assert netbenefit("check", "out").status == 0


def test_a_move_after_the_alert_leaves_no_doubt():
    by_unit = moving_stays(-2).curves.query("by == 'unit' and model == 'p'").set_index("unit")
    assert (by_unit.verdict["ward"], by_unit.tp["ward"]) == ("useful", 100)


@pytest.mark.parametrize("silence", [None, "0h"])
def test_a_baseline_with_another_silence_is_refused(netbenefit, silence):
    log, events = stays_of(np.random.default_rng(0), 1, 100, intercept=-5)
    job = JOB | {"labels": events, "models": "p", "thresholds": 0.05, "decision_threshold": 0.05}
    nb.run(log, **job | {"date_to": "2026-01-05"}, silence="8h", out="before")
    nb.run(log, **job, date_from="2026-01-06", silence=silence, out="now")
    ran = netbenefit("check", "now", "--baseline", "before")
    assert (ran.status, "it differs in silence" in ran.err) == (2, True)
