"""Delta and Iceberg tables as --out-table."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from deltalake import DeltaTable

import netbenefit_spark as nb
from tests import outages
from tests.integration.conftest import CONNECTORS, EXTENSIONS, ROWS
from tests.integration.processes import ROOT, conf_flags
from tests.jobs import FLAGS
from tests.spark.test_sending import another_default_file_system


@pytest.mark.parametrize(
    ("form", "given"), [("delta", "curves"), ("delta", "./curves"), ("iceberg", "ice.db.curves")]
)
def test_the_out_table(lake, netbenefit, tmp_path, monkeypatch, form, given):
    monkeypatch.chdir(tmp_path)
    name = f"delta.`{tmp_path}/curves`" if "/" in given else given
    ROWS.to_parquet(tmp_path / "rows.parquet")

    def publish(analysis, as_of, *flags, status=0):
        dates = ["--date", "day", "--as-of", as_of, "--maturity", "0d", "--thresholds", "0,0.2"]
        ran = netbenefit(
            "run",
            tmp_path / "rows.parquet",
            *dates,
            "--name",
            analysis,
            "--out-table",
            given,
            "--out",
            tmp_path / "out",
            *flags,
        )
        assert (ran.status, "Counting" in ran.err) == (status, not status), ran.err
        return pd.read_parquet(tmp_path / "out/curves.parquet")

    def commits():
        return lake.sql(
            f"DESCRIBE HISTORY {name}" if form == "delta" else f"SELECT * FROM {name}.snapshots"
        ).count()

    weighted = ["--outcome", "y", "--model", "p", "--weight", "w", "--by", "ward=sex"]
    published = {
        ("it's a", "2024-02-05"): publish("it's a", "2024-02-05", *FLAGS),
        ("it's a", "2024-02-01"): publish("it's a", "2024-02-01", *FLAGS),  # a backfill
        ("b", "2024-02-05"): publish("b", "2024-02-05", *weighted),
    }
    before = commits()
    published["it's a", "2024-02-05"] = publish(
        "it's a", "2024-02-05", *FLAGS, "--where", "sex = 'f'"
    )  # a retry
    publish("b", "2024-02-05", "--outcome", "y", "--model", "q", status=2)  # it would delete p's
    assert commits() == before + 1
    assert lake.table(name).where("isnan(cost_ratio) OR isnan(ppv)").count() == 0
    table = lake.table(name).toPandas()
    assert len(table) == sum(map(len, published.values()))
    for (analysis, as_of), curves in published.items():
        own = table[(table.analysis == analysis) & (table.as_of.astype(str) == as_of)]
        order = list(curves.loc[:, :"threshold"])
        ours, theirs = (
            f[list(curves)].sort_values(order).reset_index(drop=True) for f in (own, curves)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert manifest["timings"]["out_table"] > 0
    retried = table[table.run_id == manifest["run_id"]]
    assert (len(retried), table.run_id.nunique()) == (len(published["it's a", "2024-02-05"]), 3)
    days = retried[["window_from", "window_to"]].astype(str).drop_duplicates()
    assert days.to_numpy().tolist() == [[ROWS.day.min(), "2024-02-05"]]


def test_the_out_table_has_no_figure_that_an_outage_distorts(lake, tmp_path):
    rows = outages.patients()
    tables = outages.tables(rows)
    # H3's events have keys that match no prediction.
    tables["labels"] = outages.tables(rows.assign(id=rows.id + 10**7 * (rows.hospital == "H3")))[
        "labels"
    ]
    job = outages.STUDY | outages.JOIN | outages.NIGHT
    nb.run(**tables, **job, name="a", out_table=tmp_path / "curves")
    table = DeltaTable(tmp_path / "curves").to_pyarrow_table().to_pandas().query("model == 'risk'")
    assert table.hospital[table.net_benefit.isna()].tolist() == ["H3"]
    assert "outage" in table.reason[table.hospital == "H3"].item()


def test_the_out_table_never_overwrites_a_table_of_something_else(
    lake, create, netbenefit, tmp_path
):
    name, _ = create("delta")
    dates = ["--date", "day", "--to", "2024-02-05", "--name", "a"]
    ran = netbenefit(
        "run", "--table", name, *FLAGS, *dates, "--out-table", name, "--out", tmp_path / "out"
    )
    assert (ran.status, lake.table(name).count()) == (2, len(ROWS))


def test_the_out_table_of_a_session_that_the_command_starts(tmp_path):
    """With the settings in docs/nightly.md, a table by name would vanish with the catalog."""
    ROWS.to_parquet(tmp_path / "rows.parquet")
    conf = {
        "spark.jars.packages": CONNECTORS[0],
        "spark.jars.ivy": ROOT / ".envs/ivy",
        "spark.sql.extensions": EXTENSIONS[0],
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }

    def run(table, **more):
        flags = [*FLAGS, "--date", "day", "--to", "2024-02-05", "--name", "a", "--out", "out"]
        command = [sys.executable, "-m", "netbenefit_spark", "run", "rows.parquet", *flags]
        command += ["--out-table", table, *conf_flags(conf | more, "--spark-conf")]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for more in (
        {},
        {"spark.sql.catalogImplementation": "hive", "spark.sql.warehouse.dir": tmp_path},
    ):
        ran = run("curves", **more)
        assert (ran.returncode, "would be lost" in ran.stderr) == (2, True), ran.stderr
        assert "Counting" not in ran.stderr
    ran = run("tables/curves")
    assert ran.returncode == 0, ran.stderr
    kept = DeltaTable(tmp_path / "tables/curves").to_pyarrow_table()
    assert len(kept) == len(pd.read_parquet(tmp_path / "out/curves.parquet"))


def test_local_tables_under_another_default_file_system(lake, create, tmp_path):
    _, path = create("delta", partitions="")
    study = {"outcome": "y", "models": "p", "date": "day", "date_to": "2024-02-05", "name": "a"}
    with another_default_file_system(lake):
        result = nb.run(path, **study, data_checks=False, out_table=tmp_path / "the curves")
    assert result.counts.rows_read == (ROWS.day <= "2024-02-05").sum()
    assert len(DeltaTable(tmp_path / "the curves").to_pyarrow_table()) == len(result.curves)


def test_analyses_share_no_table_on_s3_under_the_default_log_store(lake):
    job = {"outcome": "y", "models": "p", "date": "day", "date_to": "2024-02-05", "thresholds": 0.2}
    nb.run(ROWS, **job, name="a", out_table="s3://lake/curves")
    with pytest.raises(nb.UsageError, match="logStore.s3a.impl"):
        nb.run(ROWS, **job, name="b", out_table="s3://lake/curves")


@pytest.mark.parametrize("place", ["./{}", "ice.db.nightly_{}"])
def test_the_summary_and_the_decisions_have_tables_of_their_own(lake, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    names = {content: place.format(content) for content in ("curves", "summary", "decisions")}
    job = outages.STUDY | outages.NIGHT | {"data": outages.patients(), "cost_ratio": 9, "name": "a"}
    for _ in range(2):  # a retry
        result = nb.run(**job, out_table=["=".join(pair) for pair in names.items()])
    for content, name in names.items():
        table = lake.table(f"delta.`{tmp_path / name}`" if "/" in name else name).toPandas()
        assert set(table.run_id) == {result.manifest["run_id"]}
        expected = result.table(content)
        order = [c for c in ("by", "hospital", "sex", "model") if c in expected]
        ours, theirs = (
            f[list(expected)].sort_values(order, ignore_index=True) for f in (table, expected)
        )
        pd.testing.assert_frame_equal(ours, theirs, check_dtype=False)
    with pytest.raises(nb.UsageError, match="table of decisions"):
        nb.run(**job, out_table=f"decisions={names['curves']}")
