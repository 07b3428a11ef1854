"""Delta, Iceberg and Hive tables, as sources and as --out-table."""

import datetime as dt
import json
import uuid

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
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
        assert (counts, how["feed"]) == (expected(lake, f"SELECT * FROM {name}"), "dataframe")
        lake.sql(f"INSERT INTO {name} SELECT * FROM {name} LIMIT 3")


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


@pytest.mark.parametrize(("form", "name"), [("delta", "curves"), ("iceberg", "ice.db.curves")])
def test_the_out_table(lake, netbenefit, tmp_path, form, name):
    ROWS.to_parquet(tmp_path / "rows.parquet")

    def publish(analysis, as_of, *flags):
        dates = ["--date", "day", "--as-of", as_of, "--maturity", "0d", "--thresholds", "0,0.2"]
        ran = netbenefit(
            "run",
            tmp_path / "rows.parquet",
            *dates,
            "--name",
            analysis,
            "--out-table",
            name,
            "--out",
            tmp_path / "out",
            *flags,
        )
        assert ran.status == 0, ran.err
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
