"""The differential test, on Delta, Iceberg and catalog tables."""

import random
import uuid
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.differential.log_ways import check_every_shape
from tests.differential.ways import check_every_way
from tests.differential.writers import as_spark_frame, typed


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


@pytest.mark.parametrize("write", [spark_delta, deltalake, iceberg, catalog_table])
def test_one_answer(lake, tmp_path, write):
    seed = f"{write.__name__} 0"
    check_every_way(
        lake, seed, tmp_path, write, random.Random(seed).choice([spark_delta, deltalake])
    )


@pytest.mark.parametrize("write", [spark_delta, iceberg, catalog_table])
def test_serving_logs(lake, tmp_path, write):
    check_every_shape(lake, write.__name__, tmp_path, write, deltalake, ["auto"])
