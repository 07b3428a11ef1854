"""Reading a session's settings, and borrowing some. Serverless platforms refuse most of both."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from pyspark.sql import SparkSession

VERIFY_CHECKSUMS = {"parquet.page.verify-checksum.enabled": "true"}

_lock = threading.Lock()
_borrowers: list[object] = []
_undo = ExitStack()


def conf_value(spark: SparkSession, key: str) -> str:
    """The value in force, which is Spark's default if none is set. Empty if there is neither."""
    with suppress(Exception):
        return spark.conf.get(key) or ""
    return ""


def is_on(spark: SparkSession, setting: str) -> bool:
    """`setting` is what follows spark.sql. in its key."""
    return conf_value(spark, f"spark.sql.{setting}").lower() == "true"


@contextmanager
def borrowing(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply those that the user has not set, until no thread needs them any more."""
    with _lock:
        _borrowers.append(spark)
        for key, value in settings.items():
            with suppress(Exception):
                if spark.conf.get(key, None) is None:
                    spark.conf.set(key, value)
                    _undo.callback(spark.conf.unset, key)
    try:
        yield
    finally:
        with _lock:
            _borrowers.pop()
            if not _borrowers:
                _undo.close()


def parallelism(spark: SparkSession) -> int:
    """How many tasks run at once. The plan of a range shows it, without a SparkContext."""
    plan = spark.sql("EXPLAIN SELECT * FROM range(1)").collect()[0][0]
    splits = re.search(r"splits=(?:Some\()?(\d+)", plan)
    tasks = int(splits[1]) if splits else 32
    elastic = conf_value(spark, "spark.dynamicAllocation.enabled") == "true"
    return max(tasks, 64) if elastic else tasks


def session_zone(spark: SparkSession) -> str:
    zone = conf_value(spark, "spark.sql.session.timeZone")
    return "UTC" if zone.removeprefix("Etc/") in ("UTC", "GMT", "Z", "+00:00") else zone
