"""The SparkSession: the caller's if there is one, else a quiet local one of our own."""

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from pyspark.sql import SparkSession

from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import s3_endpoint

__all__ = ["SparkSession", "borrowing", "parallelism", "setting", "spark_session"]

_OLDEST_JAVA = 17
_INSTALL_JAVA = f"Install Java {_OLDEST_JAVA} or later, or point JAVA_HOME at it."


@contextmanager
def spark_session(conf: Mapping[str, str], debug: bool = False) -> Iterator[SparkSession]:
    """`conf` applies only to a session that starts here, and only such a session is stopped."""
    active = SparkSession.getActiveSession()
    if active is not None:
        yield active
        return
    if not debug:
        for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger", "py4j"):
            logging.getLogger(name).disabled = True
    with tempfile.TemporaryDirectory(prefix="netbenefit-", ignore_cleanup_errors=True) as scratch:
        if _launched_elsewhere(conf):
            spark = _start(conf)
        else:
            spark = _start_here(conf, Path(scratch), debug)
        try:
            yield spark
        finally:
            spark.stop()


def _launched_elsewhere(conf: Mapping[str, str]) -> bool:
    """Under spark-submit or Spark Connect, the JVM and its settings are someone else's."""
    return "spark.remote" in conf or bool(
        {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ)
    )


def _start(conf: Mapping[str, str]) -> SparkSession:
    builder = SparkSession.Builder()
    for key, value in conf.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()


def _start_here(conf: Mapping[str, str], scratch: Path, debug: bool) -> SparkSession:
    check_java()
    settings = _defaults(scratch)
    environment = {}
    if conf.get("spark.master", "local").startswith("local"):
        settings |= _LAPTOP
        # Whatever `python` is on the PATH may lack this package.
        environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    log = scratch / "spark.log"
    try:
        with _environment(environment), nullcontext() if debug else _output_to(log):
            return _start(settings | dict(conf))
    except Exception as error:
        said = log.read_text(errors="replace") if log.exists() else ""
        causes = re.findall(r"^.*(?:Exception|Error)\b.*$", f"{said}\n{error}", re.MULTILINE)
        raise InputError(f"Spark did not start: {causes[0] if causes else error}") from error


_LAPTOP = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(os.cpu_count() or 1),
}


def _defaults(scratch: Path) -> dict[str, str]:
    settings = {
        "spark.app.name": "netbenefit",
        "spark.driver.maxResultSize": "0",  # the limit on cells bounds it
        "spark.driver.defaultJavaOptions": f'"-Dderby.system.home={scratch}"',
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.ui.showConsoleProgress": "false",
    }
    if endpoint := s3_endpoint():
        settings["spark.hadoop.fs.s3a.endpoint"] = endpoint
        settings["spark.hadoop.fs.s3a.path.style.access"] = "true"
    return settings


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    if java is None:
        where = f"JAVA_HOME ({home}) holds no bin/java" if home else "there is no java on the PATH"
        raise InputError(f"Spark needs Java, and {where}. {_INSTALL_JAVA}")
    said = subprocess.run([java, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', said.stderr + said.stdout)
    if version is None:
        raise InputError(f"Spark needs Java, and {java} does not run. {_INSTALL_JAVA}")
    if int(version[1]) < _OLDEST_JAVA:
        raise InputError(f"{java} is Java {version[1]}, which is too old. {_INSTALL_JAVA}")


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            if value is not None:
                os.environ[name] = value


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """The JVM inherits these, and prints notices that no logging setting turns off."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with log.open("ab") as file:
            for stream in saved:
                os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)


def setting(spark: SparkSession, key: str, default: str = "") -> str:
    try:
        return spark.conf.get(key, None) or default
    except Exception:  # serverless platforms refuse to show most settings
        return default


@contextmanager
def borrowing(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply those that the user has not set, and take them back afterwards."""
    with ExitStack() as undo:
        for key, value in settings.items():
            with suppress(Exception):  # serverless platforms refuse most settings
                if not setting(spark, key):
                    spark.conf.set(key, value)
                    undo.callback(spark.conf.unset, key)
        yield


def parallelism(spark: SparkSession) -> int:
    """How many tasks run at once. The plan of a range shows it, without a SparkContext."""
    plan = spark.sql("EXPLAIN SELECT * FROM range(1)").collect()[0][0]
    splits = re.search(r"splits=(?:Some\()?(\d+)", plan)
    tasks = int(splits[1]) if splits else 32
    elastic = setting(spark, "spark.dynamicAllocation.enabled") == "true"
    return max(tasks, 64) if elastic else tasks
