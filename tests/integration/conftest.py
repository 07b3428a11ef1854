import datetime as dt
import os
import sys
import uuid

import numpy as np
import pytest

from netbenefit_spark.engines.spark.session import spark_session
from tests.integration.processes import ROOT, free_port, is_open, running, wait_until
from tests.jobs import QUICK_JAVA
from tests.tables import random_table

ROWS = random_table(0, 600, 0.05).assign(key=np.arange(600))
CONNECTORS = [
    "io.delta:delta-spark_4.1_2.13:4.4.1",
    "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    "org.apache.hadoop:hadoop-aws:3.4.2",
]
CREDENTIALS = "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"
EXTENSIONS = [
    "io.delta.sql.DeltaSparkSessionExtension",
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A client of a local S3 server that has the bucket `lake`."""
    import boto3

    port = free_port()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        with running(command, tmp_path_factory.mktemp("s3") / "log"):
            wait_until(lambda: is_open(port))
            client = boto3.client(
                "s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"], region_name="us-east-1"
            )
            client.create_bucket(Bucket="lake")
            yield client


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="session")
def lake(s3, warehouse):
    """Spark with a Hive metastore, Delta, an Iceberg catalog called `ice`, and S3."""
    conf = {
        "spark.jars.packages": ",".join(CONNECTORS),
        "spark.jars.ivy": str(ROOT / ".envs/ivy"),
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.extensions": ",".join(EXTENSIONS),
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.catalog.ice": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.ice.type": "hadoop",
        "spark.sql.catalog.ice.warehouse": str(warehouse / "ice"),
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
        "spark.hadoop.fs.s3a.aws.credentials.provider": CREDENTIALS,
    }
    with spark_session(conf | QUICK_JAVA) as session:
        yield session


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
