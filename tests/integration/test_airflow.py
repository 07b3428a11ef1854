"""jobs/airflow_dag.py, run by `airflow dags test`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.integration.processes import ROOT
from tests.jobs import write_warehouse


def test_a_night_passes_and_a_night_with_a_breach_fails(tmp_path):
    table = write_warehouse(tmp_path)
    (tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "jobs/airflow_dag.py", tmp_path / "dags")
    config = (
        (ROOT / "conf/labels.toml").read_text().replace('"warehouse/', f'"{tmp_path}/warehouse/')
    )
    (tmp_path / "nightly.toml").write_text(config)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_VAR_NETBENEFIT_CONFIG": str(tmp_path / "nightly.toml"),
        "AIRFLOW_VAR_NETBENEFIT_RESULTS": str(tmp_path / "the results"),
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

    assert airflow("db", "migrate").returncode == 0
    ran = airflow("dags", "test", "netbenefit_nightly", "2024-02-08T03:00:00+00:00")
    assert ran.returncode == 0, ran.stdout[-3000:]
    manifest = json.loads((tmp_path / "the results/2024-02-08/manifest.json").read_text())
    assert manifest["rows_used"] == (table.day <= "2024-02-01").sum()

    (tmp_path / "nightly.toml").write_text("harm = { risk = 0.3 }\n" + config)
    ran = airflow("dags", "test", "netbenefit_nightly", "2024-02-09T03:00:00+00:00")
    assert (ran.returncode, "is worse than treating no one" in ran.stdout) == (1, True), ran.stdout[
        -3000:
    ]
