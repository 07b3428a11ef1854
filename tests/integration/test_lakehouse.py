"""Delta, Iceberg and Hive tables, as sources and as --out-table."""

import datetime as dt
import json
import random
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyspark.errors import AnalysisException

import netbenefit_spark as nb
from tests.differential.ways import check_every_way
from tests.differential.writers import as_spark_frame, typed
from tests.integration.conftest import CONNECTORS, EXTENSIONS
from tests.integration.processes import ROOT, conf_flags
from tests.jobs import FLAGS, counted
from tests.tables import BINARY, random_table

ROWS = random_table(0, 600, 0.05).assign(key=np.arange(600))
MERGE_ON_READ = {
    f"write.{change}.mode": "merge-on-read" for change in ("delete", "update", "merge")
}
# Format, properties, and whether a change to rows rewrites their files.
KINDS = {
    "delta": ("delta", {"delta.checkpointInterval": 2}, True),
    "delta with deletion vectors": (
        "delta",
        {
            "delta.enableDeletionVectors": "true",
            "delta.checkpointInterval": 2,
            "delta.checkpointPolicy": "v2",
        },
        False,
    ),
    "iceberg": ("iceberg", {}, True),
    "iceberg with delete files": ("iceberg", MERGE_ON_READ, False),
    "iceberg with deletion vectors": ("iceberg", MERGE_ON_READ | {"format-version": 3}, False),
}


@pytest.fixture
def create(lake, warehouse, tmp_path):
    ROWS.assign(day=ROWS.day.map(dt.date.fromisoformat)).to_parquet(tmp_path / "rows.parquet")
    lake.read.parquet(str(tmp_path / "rows.parquet")).coalesce(1).createOrReplaceTempView("fresh")

    def table(form, properties=(), partitions="day", columns="*"):
        """Gives its name and its path."""
        own = f"t{uuid.uuid4().hex}"
        name, path = (
            (own, warehouse / own)
            if form == "delta"
            else (f"ice.db.{own}", warehouse / "ice/db" / own)
        )
        settings = ", ".join(
            f"'{key}' = '{value}'" for key, value in {"test": 1, **dict(properties)}.items()
        )
        lake.sql(
            f"CREATE TABLE {name} USING {form} "
            f"{f'PARTITIONED BY ({partitions})' * bool(partitions)} "
            f"{f'LOCATION {str(path)!r}' * (form == 'delta')} TBLPROPERTIES ({settings}) AS "
            f"SELECT {columns} FROM fresh"
        )
        return name, path

    return table


def expected(lake, query, **dates):
    """From the rows as Spark itself reads them."""
    return nb.count(lake.sql(query).toPandas(), **BINARY, date="day", **dates)


@pytest.mark.parametrize(("form", "properties", "rewrites"), KINDS.values(), ids=KINDS)
def test_after_update_delete_and_merge(lake, create, tmp_path, form, properties, rewrites):
    name, path = create(form, properties)
    counts, how = counted(lake, input=path, date="day", store=tmp_path / "by path")
    assert (counts, how["feed"]) == (nb.count(ROWS, **BINARY, date="day"), "parquet")
    assert counted(lake, table=name, date="day", store=tmp_path / "by name")[0] == counts
    for change, touched in [
        (f"UPDATE {name} SET y = 1 - y WHERE day = '2024-01-26' AND sex = 'f'", 1),
        (f"DELETE FROM {name} WHERE day = '2024-01-27' AND p > 0.4", 1),
        (f"DELETE FROM {name} WHERE day = '2024-01-27' AND p > 0.2", 1),
        (f"DELETE FROM {name} WHERE day = '2024-01-28'", 0),
        (
            f"MERGE INTO {name} t USING (SELECT * FROM fresh WHERE day IN ('2024-01-26', "
            "'2024-01-28') AND p > 0.3) s "
            "ON t.key = s.key WHEN MATCHED THEN UPDATE SET q = 0.5 WHEN NOT MATCHED THEN INSERT *",
            2,
        ),
    ]:
        lake.sql(change)
        truth = expected(lake, f"SELECT * FROM {name}")
        by_path, how = counted(lake, input=path, date="day", store=tmp_path / "by path")
        assert (by_path, how["partitions_counted"], how["feed"] == "parquet") == (
            truth,
            touched,
            rewrites,
        )
    by_name, how = counted(lake, table=name, date="day", store=tmp_path / "by name")
    assert (by_name, how["partitions_counted"], how["feed"]) == (truth, 3, "dataframe")
    window = {"from": "2024-01-27", "to": "2024-01-29"}
    truth = expected(lake, f"SELECT * FROM {name}", date_from=window["from"], date_to=window["to"])
    for place in ({"input": path}, {"table": name}):
        counts, how = counted(lake, **place, date="day", **window)
        assert (counts, how["partitions_counted"]) == (truth, 3)


@pytest.mark.parametrize(
    ("form", "properties"), [("delta", {"delta.columnMapping.mode": "name"}), ("iceberg", {})]
)
def test_swapped_column_names_are_followed(lake, create, tmp_path, form, properties):
    name, path = create(form, properties, partitions="site")
    counted(lake, input=path, date="day", store=tmp_path / "store")
    for old, new in (("p", "swap"), ("q", "p"), ("swap", "q")):
        lake.sql(f"ALTER TABLE {name} RENAME COLUMN {old} TO {new}")
    for _ in range(2):  # before, and after, a snapshot with the new names
        counts, how = counted(lake, input=path, date="day", store=tmp_path / "store")
        assert counts == expected(lake, f"SELECT * FROM {name}")
        lake.sql(f"INSERT INTO {name} SELECT * FROM {name} LIMIT 3")
    assert how["feed"] == {"delta": "dataframe", "iceberg": "parquet"}[form]


@pytest.mark.parametrize(
    "changes",
    [
        ["RENAME COLUMN p TO swap", "RENAME COLUMN q TO p", "RENAME COLUMN swap TO q"],
        ["DROP COLUMN q", "ADD COLUMN q double"],
        ["ALTER COLUMN q TYPE double"],
    ],
    ids=["swapped", "added again", "widened"],
)
def test_iceberg_columns_are_found_by_id_once_old_schemas_have_expired(lake, create, changes):
    name, path = create("iceberg", partitions="", columns="y, p, float(q) q, site, sex, day")
    for change in changes:
        lake.sql(f"ALTER TABLE {name} {change}")
    lake.sql(f"INSERT INTO {name} SELECT * FROM {name} LIMIT 3")
    lake.sql(
        f"CALL ice.system.expire_snapshots(table => '{name}', older_than => TIMESTAMP "
        "'2999-01-01', retain_last => 1, clean_expired_metadata => true)"
    )
    assert counted(lake, input=path, date="day")[0] == expected(lake, f"SELECT * FROM {name}")


def test_iceberg_branches_tags_and_gzipped_metadata(lake, create, tmp_path):
    properties = {"write.metadata.compression-codec": "gzip", "write.wap.enabled": "true"}
    name, path = create("iceberg", properties)
    lake.sql(f"ALTER TABLE {name} CREATE TAG first")
    lake.sql(f"ALTER TABLE {name} CREATE BRANCH audit")
    lake.sql(f"DELETE FROM {name}.branch_audit WHERE sex = 'f'")
    lake.sql(f"DELETE FROM {name} WHERE sex = 'm'")
    keys = {"date": "day", "store": tmp_path / "store"}
    rows = {sex: nb.count(ROWS[ROWS.sex == sex], **BINARY, date="day") for sex in "fm"}
    for table, truth in (
        (name, rows["f"]),
        (f"{name}.branch_audit", rows["m"]),
        (f"{name}.tag_first", rows["f"] + rows["m"]),
    ):
        counts, how = counted(lake, table=table, **keys)
        assert (counts, how["partitions_counted"]) == (truth, 12)
    for branch, sex in (("audit", "m"), ("not_made_yet", "f")):
        lake.conf.set("spark.wap.branch", branch)
        try:
            assert counted(lake, table=name, **keys)[0] == rows[sex]
            assert counted(lake, input=path, **keys)[0] == rows[sex]
        finally:
            lake.conf.unset("spark.wap.branch")


def test_an_iceberg_catalog_whose_files_only_it_can_open(lake, create, tmp_path):
    lake.conf.set("spark.sql.catalog.own", "org.apache.iceberg.spark.SparkCatalog")
    lake.conf.set(
        "spark.sql.catalog.own.catalog-impl", "org.apache.iceberg.inmemory.InMemoryCatalog"
    )
    lake.conf.set("spark.sql.catalog.own.warehouse", "private://warehouse")
    lake.sql("CREATE NAMESPACE own.db")
    lake.sql("CREATE TABLE own.db.rows USING iceberg AS SELECT * FROM fresh")
    counts, how = counted(lake, table="own.db.rows", store=tmp_path / "store")
    assert (counts, "only its catalog" in how["store"]) == (nb.count(ROWS, **BINARY), True)


@pytest.mark.parametrize(
    ("form", "refused"),
    [
        ("delta", "DESCRIBE HISTORY"),
        ("delta", "DESCRIBE DETAIL"),
        ("delta", "versionAsOf"),
        ("iceberg", "REFRESH TABLE"),
    ],
)
def test_a_platform_that_refuses_a_command_does_not_fail_the_run(
    lake, create, netbenefit, tmp_path, monkeypatch, form, refused
):
    """Databricks does so for a table with a row filter, and on serverless compute."""

    def refusing(method):
        def call(*given, **named):
            if refused in str((given[1:], named)) or "REFRESH" in str(given[1:]):
                raise AnalysisException("[UNSUPPORTED_FEATURE] not on this platform")
            return method(*given, **named)

        return call

    name, _ = create(form)
    monkeypatch.setattr(type(lake), "sql", refusing(type(lake).sql))
    monkeypatch.setattr(type(lake.read), "options", refusing(type(lake.read).options))
    places = [
        "--store",
        tmp_path / "store",
        "--out",
        tmp_path / "out",
        "--out-table",
        f"{name}_out",
    ]
    dates = ["--date", "day", "--to", "2024-02-05", "--name", "a"]
    ran = netbenefit("run", "--table", name, *FLAGS, *dates, *places)
    assert ran.status == 0, ran.err
    assert nb.Counts.load(tmp_path / "out/counts.parquet") == nb.count(ROWS, **BINARY, date="day")


def test_a_delta_partition_of_empty_text(lake, tmp_path):
    rows = ROWS.assign(sex=np.array(["", None, "f"])[ROWS.status])
    write_deltalake(tmp_path / "rows", rows, partition_by=["sex", "day"])
    truth = nb.count(rows, **BINARY, date="day", date_from="2024-02-04")
    for more in ({}, {"store": tmp_path / "store"}):
        keys = {"date": "day", "from": "2024-02-04", "feed": "dataframe"}
        assert counted(lake, input=tmp_path / "rows", **keys, **more)[0] == truth


@pytest.mark.parametrize("feed", ["auto", "dataframe"])
@pytest.mark.parametrize("form", ["delta", "iceberg"])
def test_a_flipped_bit_in_a_table_s_file_is_found(lake, create, form, feed):
    columns = "y, double(key) / 1000 p, q, site, sex"
    lake.conf.set("spark.sql.parquet.compression.codec", "none")
    _, path = create(form, {"write.parquet.compression-codec": "uncompressed"}, "", columns)
    lake.conf.unset("spark.sql.parquet.compression.codec")
    (file,) = path.rglob("*.parquet")
    (file.parent / f".{file.name}.crc").unlink(missing_ok=True)
    content = bytearray(file.read_bytes())
    content[content.index(np.float64(0.317).tobytes()) + 6] ^= 0x10
    file.write_bytes(content)
    with pytest.raises(nb.InputError, match=f"{file.name}|hecksum"):
        counted(lake, input=path, feed=feed)


def spark_delta(rows, chance, folder, spark):
    frame, keys = as_spark_frame(rows, chance, folder, spark)
    frame.write.format("delta").partitionBy(*keys).save(str(folder))


def deltalake(rows, chance, folder, spark):
    keys = {"site": pa.string()} if "site" in rows[0] else {}
    write_deltalake(folder, typed(rows, chance, rare=False, **keys), partition_by=list(keys))


def iceberg(rows, chance, folder, spark):
    frame, keys = as_spark_frame(rows, chance, folder, spark)
    name = f"ice.db.t{uuid.uuid4().hex}"
    frame.write.format("iceberg").partitionBy(*keys).saveAsTable(name)
    path = Path(spark.conf.get("spark.sql.catalog.ice.warehouse"), *name.split(".")[1:])
    return chance.choice([{"input": path}, {"table": name}])


def catalog_table(rows, chance, folder, spark):
    name = f"t{uuid.uuid4().hex}"
    as_spark_frame(rows, chance, folder, spark)[0].write.saveAsTable(name)
    return {"table": name}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("write", [spark_delta, deltalake, iceberg, catalog_table])
def test_one_answer(lake, tmp_path, write, seed):
    seed = f"{write.__name__} {seed}"
    check_every_way(
        lake, seed, tmp_path, write, random.Random(seed).choice([spark_delta, deltalake])
    )


@pytest.mark.parametrize("form", ["delta", "iceberg"])
def test_a_column_added_later_is_null_in_older_files(lake, create, form):
    name, path = create(form, partitions="", columns="y, p, site, sex, day")
    lake.sql(f"ALTER TABLE {name} ADD COLUMNS (q double)")
    lake.sql(f"INSERT INTO {name} SELECT y, p, site, sex, day, q FROM fresh")
    assert counted(lake, input=path, date="day")[0] == expected(lake, f"SELECT * FROM {name}")


def test_iceberg_s_hidden_and_changing_partitions(lake, create, tmp_path):
    name, _ = create("iceberg", MERGE_ON_READ, partitions="months(day), bucket(2, key)")
    lake.sql(f"ALTER TABLE {name} ADD PARTITION FIELD sex")
    lake.sql(f"INSERT INTO {name} SELECT * FROM fresh WHERE p > 0.3")
    for _ in range(2):
        counts, how = counted(
            lake, table=name, date="day", store=tmp_path / "store", **{"from": "2024-02-02"}
        )
        assert counts == expected(lake, f"SELECT * FROM {name}", date_from="2024-02-02")
        assert how["partitions_counted"] == 6  # February's, under the old layout and the new
        lake.sql(f"DELETE FROM {name} WHERE q > 0.3")


@pytest.mark.parametrize("form", ["delta", "iceberg"])
def test_a_late_label_recounts_its_own_day(lake, create, tmp_path, form):
    (predictions, _), (labels, _) = (
        create(form, columns="key, p, q, site, sex, day"),
        create(form, columns="key, y, day"),
    )
    keys = {
        "table": predictions,
        "labels_table": labels,
        "labels_on": "key",
        "labels_partition": "day",
        "date": "day",
    }
    window = {"from": "2024-02-02", "store": tmp_path / "store"}
    counted(lake, **keys, **window)
    lake.sql(f"UPDATE {labels} SET y = 1 WHERE day = '2024-02-03'")
    counts, how = counted(lake, **keys, **window)
    truth = nb.count(
        ROWS.assign(y=ROWS.y.mask(ROWS.day == "2024-02-03", 1)),
        **BINARY,
        date="day",
        date_from="2024-02-02",
    )
    assert (counts, how["partitions_counted"], how["partitions_reused"]) == (truth, 1, 3)


def test_a_hive_table(lake, create):
    lake.conf.set("hive.exec.dynamic.partition.mode", "nonstrict")
    lake.sql(
        "CREATE TABLE hive_rows STORED AS PARQUET PARTITIONED BY (site) AS SELECT * FROM fresh"
    )
    assert counted(lake, table="hive_rows")[0] == nb.count(ROWS, **BINARY)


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
    assert json.loads((tmp_path / "out/manifest.json").read_text())["timings"]["out_table"] > 0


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
