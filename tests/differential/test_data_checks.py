"""Every engine and feed finds the same outages, and the unmatched labels that pandas finds."""

import pandas as pd
import pytest

import netbenefit_spark as nb
from benchmarks.network import Network, scored_often
from netbenefit_spark.engines.spark.frames import dataframe_feed
from tests.jobs import counted
from tests.outages import JOIN, NIGHT, found, on, patients, write

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")
SLOW = pytest.mark.slow
FEEDS = ["local", pytest.param("auto", marks=SLOW), pytest.param("dataframe", marks=SLOW)]
STUDY = {"model": "risk", "by": ["hospital,sex"], "thresholds": 0.1, "data_checks": True} | NIGHT


@pytest.fixture(params=FEEDS)
def count(request, monkeypatch):
    spark = None if request.param == "local" else request.getfixturevalue("spark")
    monkeypatch.setattr(dataframe_feed, "is_a_large_plain_scan", lambda frame: True)  # hashes
    return lambda **keys: counted(spark, **STUDY | {"input": "rows", "feed": request.param} | keys)[
        0
    ]


@pytest.mark.parametrize("store", [None, "store"])
def test_three_faults_at_once(count, store):
    rows = patients()
    dead, stuck, bare = (on(rows, "2024-02-01", hospital=name) for name in ("H1", "H2", "H3"))
    sound = on(rows, "2024-01-23", "2024-02-05") & ~(dead | stuck | bare) & (rows.risk > 0.002)
    rows = rows.assign(risk=rows.risk.mask(stuck, 0.3), y=rows.y * ~bare)[~dead]
    write(rows, "rows")
    counts = count(where="risk > 0.002", store=store)
    assert found(counts) == [
        ("stratum_missing", "H1", "02-01", "02-07"),
        ("constant_score", "H2", "02-01", "02-07"),
        ("labels_missing", "H3", "02-01", "02-05"),
    ]
    assert counts.rows_used == sound.sum()


@pytest.mark.parametrize("by_day", [False, True])
def test_labels_that_match_nothing(count, by_day):
    rows = patients()
    labels = rows.loc[rows.id % 3 > 0, ["id", "y", "day"]]
    labels["id"] = (
        labels.id.mask(labels.id % 50 == 1, -labels.id).astype(str).mask(labels.id % 999 == 1)
    )
    rows = rows[(rows.id % 70 > 0) & ~on(rows, "2024-01-28", "2024-01-28")]
    write(rows.drop(columns="y"), "rows")
    write(labels, "labels")
    keys = {"labels_partition": "day"} if by_day else {}
    (origin,) = count(labels="labels", **JOIN, **keys, where="sex = 'F'").origins
    labels = labels[on(labels, "2024-01-23", "2024-02-05")] if by_day else labels
    lost = ~labels.id.astype(float).isin(rows.id)
    assert origin.checks.labels[:4] == (
        len(labels),
        lost.sum(),
        labels.y.sum(),
        labels.y[lost].sum(),
    )


@pytest.mark.parametrize(("store", "recurring"), [(None, False), ("store", False), ("store", True)])
def test_events_that_no_prediction_came_before(count, store, recurring):
    log, events = scored_often(Network.of_equals(8).patients(38)[::10])
    log = log[(log.id % 70 > 0) & (log.day < "2024-02-08")]
    events["onset"] += (events.id % 9 - 2) * pd.Timedelta("11h")  # before or long after a stay
    write(log.assign(folder=log.day), "rows", "folder")
    write(events.assign(folder=events.onset), "events", "folder")
    keys = {"outcome": None, "event_time": "onset", "within": "48h", "labels_on": "id"}
    keys |= {"where": "sex = 'F'", "store": store, "recurring": recurring}

    events = events[events.onset.between("2024-01-25", "2024-02-06", "left")]
    pairs = events.reset_index().merge(log[["id", "day"]])
    midnight = pairs.onset.dt.floor("D") + pd.Timedelta("1d")
    met = pairs["index"][pairs.day.between(pairs.onset - pd.Timedelta("48h"), midnight, "left")]
    assert 0 < met.nunique() < pairs["index"].nunique() < len(events)
    for _ in range(2 if store else 1):
        (origin,) = count(labels="events", **keys).origins
        assert origin.checks.labels[:2] == (len(events), len(events) - met.nunique())


@pytest.mark.parametrize("store", [None, "store"])
@pytest.mark.parametrize("long", [False, True])
def test_the_daily_totals_are_those_that_pandas_finds(request, count, store, long):
    rows = patients()[::7]
    rows = rows.assign(risk=rows.risk.mask(rows.id % 11 == 0), y=rows.y.mask(rows.id % 13 == 0))
    write(rows.assign(name="risk"), "rows")
    feed = request.node.callspec.params["count"]
    engine = {"engine": "local"} if feed == "local" else {"engine": "spark", "feed": feed}
    job = {"outcome": "y", "models": "risk", "by": "hospital,sex", "cost_ratio": 9, "store": store}
    job |= NIGHT | engine | {"model_column": "name" if long else None}
    for _ in range(2 if store else 1):
        daily = nb.run("rows", **job).daily
    flagged, unflagged = rows.risk >= 0.1, rows.risk < 0.1
    expected = rows.assign(
        day=rows.day.dt.date,
        rows=1,
        scored=rows.risk.notna(),
        score_sum=rows.risk,
        flagged=flagged,
        pending=rows.y.isna(),
        events=rows.y,
        tp=flagged & (rows.y == 1),
        fp=flagged & (rows.y == 0),
        fn=unflagged & (rows.y == 1),
        tn=unflagged & (rows.y == 0),
    )
    for totals, days in [
        (["rows", "scored", "score_sum", "flagged"], on(rows, "2024-01-18")),
        (["pending", "events", "tp", "fp", "fn", "tn"], on(rows, "2024-01-23", "2024-02-05")),
    ]:
        for by in (["hospital"], ["hospital", "sex"]):
            ours = daily[daily.by == ",".join(by)].set_index([*by, "day"])[totals]
            theirs = expected[days].groupby([*by, "day"])[totals].sum()
            pd.testing.assert_frame_equal(ours.loc[theirs.index], theirs, check_dtype=False)
