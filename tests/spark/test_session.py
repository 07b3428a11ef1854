"""A session that the command starts by itself, in a process of its own."""

import logging
import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.jobs import FLAGS
from tests.tables import random_table

COMMAND = [sys.executable, "-m", "netbenefit_spark", "run", "rows.csv", *FLAGS, "--out", "out"]
COMMAND += ["--engine", "spark"]


@pytest.fixture
def folder(tmp_path):
    random_table(0).to_csv(tmp_path / "rows.csv")
    return tmp_path


def listening(process):
    """The addresses on which a process and those under it accept connections."""
    try:
        family = psutil.Process(process.pid).children(recursive=True)
        return {c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"}
    except psutil.Error:
        return set()


@pytest.mark.slow
def test_it_is_quiet_listens_on_loopback_only_and_leaves_only_its_results(java, folder):
    # With no virtual environment on the PATH, workers must still get the driver's Python.
    environment = {name: os.environ[name] for name in ("HOME", "JAVA_HOME") if name in os.environ}
    environment["PATH"] = os.pathsep.join(
        p for p in os.get_exec_path() if not p.startswith(sys.prefix)
    )
    process = subprocess.Popen(
        COMMAND,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )
    addresses = set()
    while process.poll() is None:
        addresses |= listening(process)
        time.sleep(0.2)
    out, err = process.communicate()
    assert (process.returncode, out.splitlines()[1]) == (0, "Rows: 400 used, 0 left out.")
    steps = [
        "Starting Spark",
        "Planning",
        "Counting",
        "Analysing",
        "Drawing the report",
        "Writing the tables",
    ]
    assert [line[20:] for line in err.splitlines()] == steps
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert {path.name for path in folder.iterdir()} == {"rows.csv", "out"}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("says", "said"),
    [
        (None, "holds no bin/java"),
        ('version "1.8.0_392"', "is Java 8"),
        ('version "11.0.2"', "is Java 11"),
    ],
)
def test_a_missing_or_old_java_gets_one_line(folder, says, said):
    if says:
        (folder / "bin").mkdir()
        (folder / "bin/java").write_text(f"#!/bin/sh\necho 'openjdk {says}' >&2\n")
        (folder / "bin/java").chmod(0o755)
    ran = subprocess.run(
        COMMAND,
        cwd=folder,
        env=os.environ | {"JAVA_HOME": str(folder)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 1
    assert [said in line and "Install Java 17" in line for line in ran.stderr.splitlines()] == [
        False,
        True,
    ]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import netbenefit_spark as nb; nb.count, nb.curves", "pyspark matplotlib"),
        (
            "import netbenefit_spark.cli, netbenefit_spark.pipeline.analyze, "
            "netbenefit_spark.pipeline.checking.check",
            "pyspark",
        ),
        (
            # For executors. numba looks for scipy, but does without.
            "import sys; sys.modules['scipy'] = None; import netbenefit_spark.engines.spark.engine",
            "pydantic matplotlib sqlglot",
        ),
    ],
)
def test_imports_bring_in_no_more_than_they_need(code, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(absent.split()) & set(loaded.split())


def test_py4j_logs_no_traceback_from_any_of_its_loggers(spark, caplog):
    """Which of them speaks after Ctrl-C depends on whether the JVM has gone by then."""
    for name in ("py4j", "py4j.clientserver", "py4j.java_gateway", "a.user.logger"):
        logging.getLogger(name).error("from %s", name)
    assert caplog.messages == ["from a.user.logger"]
