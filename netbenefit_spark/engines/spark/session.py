"""The SparkSession: the caller's if there is one, else one of our own for as long as it is used."""

import logging
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from netbenefit_spark.engines.spark.launch import start, started_here


@dataclass
class _OwnSession:
    """Calls from several threads share it, and the last to finish stops it."""

    spark: SparkSession | None = None
    users: int = 0
    cleanup: ExitStack = field(default_factory=ExitStack)


_own, _lock = _OwnSession(), threading.Lock()


@contextmanager
def spark_session(conf: Mapping[str, str], debug: bool = False) -> Iterator[SparkSession]:
    """`conf` applies only to a session that starts here, and only such a session is stopped."""
    with _lock:
        spark = running_session() or _own.spark
        if spark is None:
            spark = _own.spark = _start(conf, debug, _own.cleanup)
        _own.users += 1
    try:
        yield spark
    finally:
        with _lock:
            _own.users -= 1
            if not _own.users:
                _own.spark = None
                _own.cleanup.close()


def ends_with_this_call() -> bool:
    """Whether the session was started for the running call, and so is stopped after it."""
    return _own.spark is not None and _own.users == 1


def running_session() -> SparkSession | None:
    """A session is active only in the thread that made it, but other threads can use it."""
    if active := SparkSession.getActiveSession():
        return active
    # The client for Spark Connect has no SparkContext.
    if getattr(getattr(pyspark, "SparkContext", None), "_active_spark_context", None):
        return SparkSession.Builder().getOrCreate()
    if "SPARK_CONNECT_MODE_ENABLED" in os.environ:
        with suppress(PySparkException):
            return SparkSession.active()
    return None


def _start(conf: Mapping[str, str], debug: bool, cleanup: ExitStack) -> SparkSession:
    if not debug:
        logging.getLogger("py4j").setLevel(logging.CRITICAL)  # the loggers under it follow
        logging.getLogger().addFilter(_not_from_py4j)
    on_interrupt = signal.getsignal(signal.SIGINT)
    # Under spark-submit or Spark Connect, the JVM and its settings are someone else's.
    if "spark.remote" in conf or {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & set(os.environ):
        spark = start(conf)
    else:
        spark = cleanup.enter_context(started_here(conf, debug))
    cleanup.callback(spark.stop)
    # Spark's own handler calls the JVM in the middle of another call, which then fails.
    if on_interrupt is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return spark


def _not_from_py4j(record: logging.LogRecord) -> bool:
    """It logs a traceback to the root logger on Ctrl-C."""
    return "py4j" not in record.pathname
