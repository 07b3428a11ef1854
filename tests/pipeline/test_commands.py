"""The commands, as a user types them."""

import csv
import hashlib
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import netbenefit_spark as nb
from netbenefit_spark.engines.java import java_fault
from netbenefit_spark.pipeline import demo
from tests.jobs import FLAGS, write_warehouse
from tests.tables import BINARY, cells, random_table, row_at

CONF = Path(__file__).parents[2] / "conf"
ALWAYS = {
    "counts.parquet",
    "curves.parquet",
    "curves.csv",
    "curves.png",
    "summary.parquet",
    "calibration.parquet",
    "report.html",
    "manifest.json",
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def saved(table, path="counts.parquet", **settings):
    nb.count(
        table, **{"outcome": "y", "models": "p", "thresholds": "0.05,0.1,0.2"} | settings
    ).save(path)
    return path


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
    assert (
        "as good as finding 4.1 deaths per 100 patients with no needless intervention"
        in " ".join(ran.out.split())
    )
    files = contents("out")
    manifest = json.loads(files.pop("manifest.json"))
    assert {*files, "manifest.json"} == ALWAYS | {"comparisons.parquet"}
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


def test_the_demo_finds_its_two_faults_and_feeds_the_basic_example(netbenefit):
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
        ("vendor", demo.MISREAD_AGE_BAND),
    }
    plain, harmed = (
        row_at(pd.read_parquet(f"out/{name}/curves.parquet"), 0.1, "vendor")
        for name in ("demo", "basic")
    )
    assert plain.net_benefit - harmed.net_benefit == pytest.approx(0.002)


def test_the_survival_example(netbenefit, data):
    assert netbenefit("run", data / "ist.csv", "--config", CONF / "survival.toml").status == 0
    assert row_at(
        pd.read_parquet("out/survival/curves.parquet"), 0.1, "risk_6m"
    ).net_benefit == pytest.approx(0.035961681)


def test_the_nightly_example(spark, netbenefit, tmp_path):
    table = write_warehouse(tmp_path)
    for as_of in ("2024-02-08", "2024-02-09"):
        ran = netbenefit("run", "--config", CONF / "nightly.toml", "--as-of", as_of, "--out", "out")
    assert "1 of 9 partitions counted, 8 reused" in ran.out
    study = {
        "outcome": "sepsis",
        "models": "risk",
        "by": "hospital",
        "date": "day",
        "period": "week",
    }
    assert nb.Counts.load("out/counts.parquet") == nb.count(table, **study, date_to="2024-02-02")
    assert netbenefit("check", "out").status == 0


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


@pytest.mark.parametrize(
    ("files", "status", "said"),
    [
        (["a", "a"], 1, "same counts"),
        (["x=a", "y=copy"], 1, "same counts"),
        (
            ["a", "other"],
            1,
            "a and other: these counts were made with different settings.*\n  thresholds",
        ),
        (["x=a", "b"], 2, "name every file"),
        (["a", "b", "--pool", "site"], 2, "north=a.parquet"),
        (["a", "--cost-ratio", "2"], 2, "no threshold 0.333333"),
        (["absent"], 1, "cannot read counts"),
    ],
)
def test_analyze_refuses(netbenefit, files, status, said):
    shutil.copy(saved(random_table(0), "a"), "copy")
    saved(random_table(1), "b")
    saved(random_table(1), "other", thresholds=0.3)
    ran = netbenefit("analyze", *files, "--out", "out")
    assert (ran.status, Path("out").exists()) == (status, False)
    assert re.search(said, ran.err)


def test_bad_input_gets_a_message_and_leaves_the_last_results_whole(spark, netbenefit):
    table = random_table(0)
    table.to_parquet("rows.parquet")
    table.assign(p=table.p * 100).to_parquet("percent.parquet")
    Path("rows.csv").write_text(table.to_csv() + "1,2\n")
    assert netbenefit("run", "rows.parquet", *FLAGS, "--out", "out").status == 0
    before = contents("out")
    for arguments, status, said in [
        (["percent.parquet"], 1, "percentages"),
        (["rows.csv"], 1, "row 402"),
        (["absent.csv"], 1, "no file or folder"),
        (["rows.parquet", "--by", "sax"], 2, 'Did you mean "sex"'),
        (["rows.parquet", "--where", "sax = 1"], 2, "sax"),
        (["rows.parquet", "--where", "p >"], 2, "--where"),
        (["rows.parquet", "--where", "p > 2"], 1, "no usable row"),
        (["rows.parquet", "--by", "sex", "--pool", "sex"], 1, "at least 5 sites with patients"),
        (["."], 2, "lies inside"),
    ]:
        ran = netbenefit("run", *arguments, *FLAGS, "--out", "out")
        assert (ran.status, ran.err.count("error: "), said in ran.err, "Traceback" in ran.err) == (
            status,
            1,
            True,
            False,
        ), ran.err
    assert contents("out") == before
    assert "Traceback" in netbenefit("run", "absent.csv", *FLAGS, "--out", "out", "--debug").err


def test_all_faults_of_a_configuration_come_at_once(netbenefit):
    Path("job.toml").write_text('modle = "p"\nthresholds = [20]\nwindow = 90\nprevalence = 15\n')
    ran = netbenefit("run", "--config", "job.toml", "--period", "year")
    assert ran.status == 2
    for said in (
        "8 faults",
        'Did you mean "model"',
        "threshold 20",
        "such as 90d",
        "prevalence",
        "--period",
        "--outcome is required",
    ):
        assert said in ran.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--date day --as-of 2024-01-01", "needs --maturity"),
        ("--labels l --labels-on id --unmatched non-event", "needs --as-of and --maturity"),
        ("--from 2024-01-01", "need --date"),
        ("--date day --from 2024-02-01 --to 2024-01-01", "backwards"),
        ("--time days --horizon 5 --prevalence 0.1", "--prevalence cannot go with --time"),
        ("--cost-ratio 9 --decision-threshold 0.2", "give one"),
        ("--out-table t", "needs --name"),
        ("--patient site", "identifies patients"),
        ("--threshold 0.1", 'Did you mean "--thresholds"'),
    ],
)
def test_settings_that_do_not_go_together_are_refused_before_spark(netbenefit, flags, said):
    ran = netbenefit("run", "absent", *FLAGS, "--out", "out", *flags.split())
    assert (ran.status, said in ran.err) == (2, True), ran.err


def test_published_counts_remember_their_prevalence_and_harm(netbenefit):
    netbenefit(
        "analyze", saved(random_table(0)), "--prevalence", 0.02, "--harm", "p=0.01", "--out", "a"
    )
    netbenefit("analyze", "a", "--out", "b")
    assert contents("a")["curves.csv"] == contents("b")["curves.csv"]
    ran = netbenefit("analyze", "a", saved(random_table(1)), "--out", "c")
    assert (ran.status, "different --prevalence" in ran.err) == (2, True)


def test_sites_with_broken_inputs_are_named(netbenefit):
    table = random_table(0, 3000)
    table.loc[(table.site == "7") & (table.y == 0), "y"] = None
    table.loc[table.site == "NA", "p"] /= 1000
    said = " ".join(
        netbenefit(
            "analyze", saved(table, by="site"), "--cost-ratio", 9, "--out", "out"
        ).out.split()
    )
    assert "were left out for site 7." in said
    assert "p flags nobody for site NA:" in said


def test_a_flag_wins_over_the_file(netbenefit):
    Path("job.toml").write_bytes(
        b'\xef\xbb\xbfout = "ignored"\r\ncost-ratio = 9\r\nlevel = 0.9\r\n'
    )
    netbenefit(
        "analyze",
        saved(random_table(0)),
        "--config",
        "job.toml",
        "--out",
        "out",
        "--decision-threshold",
        0.2,
    )
    used = json.loads(Path("out/manifest.json").read_text())["analysis"]
    assert (used["decision_threshold"], used["level"]) == (0.2, 0.9)


def test_a_rerun_gives_the_same_tables_drops_its_stale_files_and_keeps_the_user_s(netbenefit):
    netbenefit("analyze", saved(random_table(0), "two", **BINARY), "--out", "out")
    Path("out/notes.txt").write_text("mine")
    Path("out/pooled.parquet").write_text("also mine")
    runs = [
        (netbenefit("analyze", saved(random_table(0)), "--out", "out"), contents("out"))[1]
        for _ in range(2)
    ]
    assert set(runs[0]) == ALWAYS | {"notes.txt", "pooled.parquet"}
    assert {name for name in runs[0] if runs[0][name] != runs[1][name]} <= {"manifest.json"}


@pytest.mark.parametrize("name", ["curves.csv", "manifest.json"])
def test_a_file_that_we_did_not_write_is_not_overwritten(netbenefit, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    assert netbenefit("analyze", saved(random_table(0)), "--out", "out").status == 2
    assert contents("out") == {name: b"{}"}


def test_text_in_the_csv_file_cannot_become_a_formula(netbenefit):
    names = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1", "-7", 'a,"b"']
    table = pd.DataFrame({"y": 1, "p": 0.5, "@site": names})
    netbenefit("analyze", saved(table, models={"=model": "p"}, by="@site"), "--out", "out")
    with open("out/curves.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["'@site"] for row in rows} == {"", *(f"'{name}" for name in names[:6]), *names[6:]}
    assert rows[0]["model"] == "'=model"
    assert set(pd.read_parquet("out/curves.parquet")["@site"]) == {None, *names}


def test_check_exits_3_on_a_breach_and_refuses_a_changed_result(netbenefit):
    for out, table in (
        ("good", cells(300, 200, 50, 2000)),
        ("worse", cells(150, 300, 200, 1900)),
        ("bad", cells(10, 600, 30, 900)),
    ):
        netbenefit("analyze", saved(table), "--out", out, "--cost-ratio", 4)
    assert [netbenefit("check", out).status for out in ("good", "worse", "bad")] == [0, 0, 3]
    assert (
        "overall: p has fallen against the baseline"
        in netbenefit("check", "worse", "--baseline", "good").out
    )
    assert netbenefit("check", "good", "--baseline", "worse").status == 0
    assert netbenefit("check", "worse", "--decision-threshold", 0.5).status == 3
    with open("good/curves.csv", "a") as file:
        file.write("\n")
    ran = netbenefit("check", "good")
    assert (ran.status, "does not match the manifest" in ran.err) == (1, True)


def test_check_notes_a_site_that_has_vanished_and_days_with_no_rows(netbenefit):
    table, study = random_table(0), {"by": "site", "date": "day", "date_to": "2024-02-09"}
    for out, rows in (("before", table), ("now", table[table.site != "NA"])):
        netbenefit("analyze", saved(rows, **study), "--out", out, "--cost-ratio", 4)
    said = netbenefit("check", "now", "--baseline", "before").out
    assert "rows for site NA, and this result has none" in said
    assert "no row after 2024-02-05" in said


@pytest.mark.parametrize("old", [False, True])
def test_counts_are_not_added_twice_to_a_running_total(netbenefit, old):
    netbenefit("analyze", saved(random_table(0), **BINARY, thresholds=None), "--out", "total")
    more = saved(random_table(1), **BINARY, thresholds=None)
    more = CONF.parent / "tests/counting/formats/1-binary.parquet" if old else more
    runs = [netbenefit("analyze", "total", more, "--out", "total") for _ in range(2)]
    assert ([run.status for run in runs], "count twice" in runs[1].err) == ([0, 1], True)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        (["rows.csv", "--out", "dbfs:/mnt/results"], "only Spark can open dbfs:/mnt/results"),
        (["rows.csv", "--out", "s3:/bucket/results"], "names no bucket"),
        (["rows.csv", "--out", "out", "--store", "lake:/store"], "cannot open lake:"),
        (["rows.csv", "--out", "/dev/null/out"], "cannot write to"),
        (["rows.csv", "--out", "/proc/out"], "cannot write to"),
        (["jdbc:postgresql://db/x?user=a&password=hunter2", "--out", "out"], "JDBC URL"),
        (["rows.csv", "jdbc:sqlserver://db;password=hunter2", "--out", "out"], "cannot place"),
        (
            ["rows.csv", "--labels", "pg://a:hunter2@db/x", "--labels-on", "id", "--out", "out"],
            "password",
        ),
    ],
)
def test_a_wrong_place_is_refused_before_spark_and_shows_no_secret(netbenefit, place, said):
    random_table(0).to_csv("rows.csv")
    ran = netbenefit("run", *place, *FLAGS)
    assert (bool(ran.status), said in ran.err) == (True, True), ran.err
    assert ("hunter2" in ran.err, "Starting Spark" in ran.err) == (False, False)
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


def test_check_names_a_setting_that_the_manifest_has_lost(netbenefit):
    netbenefit("analyze", saved(random_table(0)), "--out", "out", "--cost-ratio", 4)
    manifest = json.loads(Path("out/manifest.json").read_text())
    del manifest["analysis"]["harm"]
    Path("out/manifest.json").write_text(json.dumps(manifest))
    assert 'lacks the key "analysis.harm"' in netbenefit("check", "out").err


def test_pool_leaves_out_a_total_row_and_says_so(netbenefit):
    sites = pd.DataFrame({"tp": range(20, 26), "fp": 30, "fn": 5, "tn": 99}, index=list("abcdef"))
    pd.concat([sites, sites.sum().to_frame("Total").T]).to_csv("sites.csv", index_label="site")
    ran = netbenefit("pool", "sites.csv", "--decision-threshold", 0.1, "--out", "out")
    assert 'Note: Left out, as the sum of other rows: site "Total"' in ran.out
    assert pd.read_parquet("out/sites.parquet").site.tolist() == list("abcdef")
