"""The demo, the example configurations and the public data sets, as a user runs them."""

import hashlib
import json
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import netbenefit_spark as nb
from netbenefit_spark.engines.java import java_fault
from netbenefit_spark.pipeline import demo, hourly_demo
from tests.jobs import write_warehouse
from tests.logs import serving_log, tidy, write_by_day
from tests.pipeline.files import ALWAYS, CONF, contents, saved
from tests.tables import random_table, row_at

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")


@pytest.mark.slow
def test_the_stroke_trial(spark, netbenefit, data):
    flags = (
        "--outcome dead_14d --model risk_14d --model risk_6m --by hospital --by country,sex "
        "--cost-ratio 9"
    )
    ran = netbenefit(
        "run", data / "ist.csv", *flags.split(), "--event-name", "deaths", "--out", "out"
    )
    assert ran.status == 0
    assert "Rows: 19,433 used, 2 left out." in ran.out
    assert "Outcome: dead_14d, in 9.16% of 19,433 patients" in ran.out
    assert "useful 4.07 (3.72 to 4.44)" in " ".join(ran.out.split())
    assert "in deaths per 100 patients" in ran.out
    files = contents("out")
    manifest = json.loads(files.pop("manifest.json"))
    assert {*files, "manifest.json"} == ALWAYS | {
        "comparisons.parquet",
        "remedies.parquet",
        "disparities.parquet",
        "decisions.parquet",
    }
    assert {name: file["sha256"] for name, file in manifest["files"].items()} == {
        name: hashlib.sha256(content).hexdigest() for name, content in files.items()
    }
    assert [manifest[key] for key in ("rows_read", "rows_used", "rows_excluded", "feed")] == [
        19435,
        19433,
        {"missing_outcome": 2},
        "csv",
    ]
    curves = pq.read_table("out/curves.parquet")
    assert all(pc.all(pc.is_finite(c)).as_py() for c in curves.columns if c.type == "double")
    assert row_at(
        curves.to_pandas(), 0.35, "risk_14d", "hospital", hospital="1"
    ).net_benefit == pytest.approx(-0.000523286)


@pytest.mark.slow
def test_the_demo_finds_its_faults_and_feeds_the_basic_example(netbenefit):
    ran = netbenefit("demo")
    engine = json.loads(Path("out/demo/manifest.json").read_text())["engine"]
    assert (engine, "runs locally" in ran.out) == (
        ("local", True) if java_fault() else ("spark", False)
    )
    assert (
        netbenefit("run", "--config", CONF / "basic.toml").status,
        Path("out/demo/pooled.parquet").exists(),
    ) == (0, True)
    found = json.loads(netbenefit("check", "out/demo", "--json").out)["breaches"]
    assert {
        (b["model"], *b["stratum"].values()) for b in found if b["by"] in ("hospital", "age_band")
    } == {
        ("vendor", demo.BROKEN_HOSPITAL),
        ("vendor", demo.REFERRAL_CENTRE),
        ("vendor", demo.MISREAD_AGE_BAND),
    }
    plain, harmed = (
        row_at(pd.read_parquet(f"out/{name}/curves.parquet"), 0.1, "vendor")
        for name in ("demo", "basic")
    )
    assert plain.net_benefit - harmed.net_benefit == pytest.approx(0.002)


def test_the_hourly_demo_finds_the_hospital_whose_results_are_late(netbenefit):
    ran = netbenefit("demo", "--hourly", "--engine", "local")
    assert "had no prediction in the 12 hours before" in " ".join(ran.out.split())
    decided = pd.read_parquet("out/demo/decisions.parquet").query("by == 'hospital'")
    assert decided.query("model == 'NEWS'").hospital.tolist() == [hourly_demo.LATE_RESULTS]
    curves = pd.read_parquet("out/demo/curves.parquet").query("by == 'overall'")
    alerts = curves.pivot(index="threshold", columns="model", values="alerts")
    pair = pd.read_parquet("out/demo/comparisons.parquet").query("by == 'overall'")
    more = alerts[pair.model.iloc[0]] - alerts[pair.versus.iloc[0]]
    assert pair.alerts_difference.tolist() == more.tolist()


def test_the_survival_example(netbenefit, data):
    assert netbenefit("run", data / "ist.csv", "--config", CONF / "survival.toml").status == 0
    assert row_at(
        pd.read_parquet("out/survival/curves.parquet"), 0.1, "risk_6m"
    ).net_benefit == pytest.approx(0.035961681)


def test_the_nightly_example(spark, netbenefit, tmp_path):
    table = write_warehouse(tmp_path)
    for as_of in ("2024-02-08", "2024-02-09"):
        ran = netbenefit("run", "--config", CONF / "labels.toml", "--as-of", as_of, "--out", "out")
    assert "1 of 9 partitions counted, 8 reused" in ran.out
    study = {
        "outcome": "sepsis",
        "models": "risk",
        "by": "hospital",
        "date": "day",
        "period": "week",
    }
    assert nb.Counts.load("out/counts.parquet") == nb.count(table, **study, date_to="2024-02-02")
    ran = netbenefit("check", "out")  # the table ends on 2024-02-05
    assert (ran.status, "stale: No rows arrived from 2024-02-06 to 2024-02-08" in ran.out) == (
        4,
        True,
    )


def test_the_network_example(netbenefit):
    for seed, site in enumerate(["north", "south", "east", "west", "central"]):
        saved(random_table(seed), f"counts/{site}.parquet", source="/data/predictions")
    assert netbenefit("analyze", "--config", CONF / "network.toml").status == 0
    assert pd.read_parquet("out/network/pooled.parquet").sites.tolist() == [5, 5, 5]
    assert (
        row_at(pd.read_parquet("out/network/curves.parquet"), 0.1, by="site", site="east").events
        == random_table(2).y.sum()
    )


def test_pooling_a_published_table(netbenefit, data):
    ran = netbenefit(
        "pool", data / "adnex_37_centres.csv", "--decision-threshold", 0.1, "--out", "out"
    )
    assert (ran.status, pd.read_parquet("out/pooled.parquet").net_benefit[0]) == (
        0,
        pytest.approx(0.257, abs=0.005),
    )


def test_the_nightly_example_on_a_serving_log(netbenefit, spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, events = serving_log()
    write_by_day(log.drop(columns=["hospital", "unit"]), "scored_at", tmp_path / "warehouse/logs")
    log[["encounter_id", "hospital"]].drop_duplicates().to_parquet("warehouse/stays")
    moves = log[["encounter_id", "unit", "scored_at"]].drop_duplicates()
    moves.rename(columns={"scored_at": "moved_at"}).to_parquet("warehouse/transfers")
    write_by_day(events, "onset", tmp_path / "warehouse/events")
    ran = netbenefit(
        "run", "--config", CONF / "nightly.toml", "--as-of", "2024-03-12", "--out", "out"
    )
    assert ran.status == 0, ran.err
    rows = tidy(log, events, "2024-03-12").query("scored_at < '2024-03-10'")
    summary = pd.read_parquet("out/summary.parquet").query("by == 'overall'").set_index("model")
    for model in ("sepsis/1", "sepsis/2"):
        own = rows.dropna(subset=model)
        days = own.groupby(["encounter_id", own.scored_at.dt.date]).ngroups
        cases = own[own.y == 1].encounter_id.nunique()
        assert summary.loc[model, ["rows_used", "n", "events"]].tolist() == [len(own), days, cases]
    assert netbenefit("check", "out").status == 0
