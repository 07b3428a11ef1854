"""jobs/airflow_dag.py, run by `airflow dags test`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.integration.processes import ROOT
from tests.jobs import write_warehouse
from tests.outages import patients


def test_a_night_passes_and_each_breach_calls_once_whom_it_is_for(tmp_path):
    rows = patients()
    table = write_warehouse(tmp_path, rows.assign(day=rows.day.astype(str)))
    (tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "jobs/airflow_dag.py", tmp_path / "dags")
    config = (
        (ROOT / "conf/labels.toml").read_text().replace('"warehouse/', f'"{tmp_path}/warehouse/')
    )
    (tmp_path / "nightly.toml").write_text(config.replace('"28d"', '"21d"'))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_VAR_NETBENEFIT_CONFIG": str(tmp_path / "nightly.toml"),
        "AIRFLOW_VAR_NETBENEFIT_RESULTS": str(tmp_path / "the results"),
        "AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS": "true",
        "DO_NOT_TRACK": "1",
    }

    def airflow(*arguments):
        command = [ROOT / ".envs/airflow/bin/airflow", *arguments]
        return subprocess.run(
            command,
            env=environment,
            cwd=tmp_path,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=400,
        )

    def night(day):
        """Gives the tasks that failed."""
        ran = airflow("dags", "test", "netbenefit_nightly", f"{day}T12:00:00+00:00")
        with closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
            states = database.execute(
                "SELECT task_id, task_instance.state FROM task_instance JOIN dag_run "
                "USING (run_id) WHERE logical_date LIKE ?",
                [f"{day}%"],
            ).fetchall()
        failed = {task for task, state in states if state == "failed"}
        assert (len(states), ran.returncode) == (4, bool(failed)), ran.stdout[-3000:]
        return failed, ran.stdout

    assert airflow("db", "migrate").returncode == 0
    assert night("2024-01-29")[0] == set()
    manifest = json.loads((tmp_path / "the results/2024-01-29/manifest.json").read_text())
    assert manifest["rows_used"] == table.day.between("2024-01-02", "2024-01-22").sum()

    def load(rows):
        shutil.rmtree(tmp_path / "warehouse")
        write_warehouse(tmp_path, rows)

    # From here the model's scores are another patient's.
    late = table.day > "2024-01-22"
    broken = table.assign(risk=table.risk.mask(late, table.risk[::-1].to_numpy()))
    load(broken)
    failed, said = night("2024-02-03")
    assert (failed, "risk has fallen since 2024-01-23" in said) == ({"call_the_clinicians"}, True)
    assert night("2024-02-03")[0] == {"call_the_clinicians"}  # a retry
    failed, said = night("2024-02-04")
    assert (failed, '"status": "ongoing"' in said) == (set(), True)

    load(broken[(table.day != "2024-02-05") | (table.hospital != "H3")])
    failed, said = night("2024-02-07")  # two nights were missed
    assert (failed, "hospital H3 on 2024-02-05" in said) == ({"call_the_engineer"}, True)
    assert night("2024-02-08")[0] == set()


def test_a_scheduled_run_is_for_its_own_day_and_yesterday_is_over(tmp_path):
    program = """
import pendulum, runpy, sys
from airflow.timetables.base import TimeRestriction
job = runpy.run_path(sys.argv[1])
since = TimeRestriction(pendulum.datetime(2024, 3, 31), None, catchup=True)
run = job["dag"].timetable.next_dagrun_info(last_automated_data_interval=None, restriction=since)
day = job["dag"].user_defined_macros["day_of"](run.logical_date)
print(day, run.run_after.in_timezone("Pacific/Honolulu").date())
"""
    settings = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS": "true",
        "DO_NOT_TRACK": "1",
    }
    command = [ROOT / ".envs/airflow/bin/python", "-c", program, ROOT / "jobs/airflow_dag.py"]
    said = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert said.splitlines()[-1] == "2024-03-31 2024-03-31"
