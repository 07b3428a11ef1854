"""An Airflow 3 DAG: count and publish each night, then call whoever a new breach is for.

It needs the `netbenefit` command on the worker's PATH, and two Airflow variables:
netbenefit_config (the TOML file) and netbenefit_results (a folder or URI).
"""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task
from airflow.timetables.trigger import CronTriggerTimetable

# A run takes yesterday to be complete, and at noon UTC yesterday has ended in every zone.
# To run at night, give the zone of the rows' days, as in "America/Chicago", "0 3 * * *".
ZONE, CRON = "UTC", "0 12 * * *"

# A run that is triggered by hand may have no logical date.
AS_OF = "{{ day_of(dag_run.logical_date or dag_run.run_after) }}"
CONFIG, RESULTS = "{{ var.value.netbenefit_config }}", "{{ var.value.netbenefit_results }}"
DATA_KINDS = (
    "stale",
    "volume",
    "stratum_missing",
    "labels_missing",
    "constant_score",
    "alert_rate",
    "event_rate",
    "likely_mistake",
)


@task.branch
def check(config: str, results: str, as_of: str, ti: Any = None) -> list[str]:
    """A new breach of the data calls the engineer, and a new breach of a model the clinicians."""
    command = ["netbenefit", "check", f"{results}/{as_of}", "--config", config, "--as-of", as_of]
    ran = subprocess.run([*command, "--new-only", "--json"], capture_output=True, text=True)
    print(ran.stdout)
    if ran.returncode not in (0, 3, 4):
        raise RuntimeError(ran.stderr)
    calls: dict[str, list[str]] = {}
    for breach in json.loads(ran.stdout)["breaches"]:
        whom = "call_the_engineer" if breach["kind"] in DATA_KINDS else "call_the_clinicians"
        if breach["status"] == "new":
            calls.setdefault(whom, []).append(f"{breach['text']} (id: {breach['id']})")
    ti.xcom_push("calls", calls)
    return list(calls)


@task
def call(ti: Any = None) -> None:
    """Fails with the breaches, so that the task's own `on_failure_callback` can pass them on."""
    raise RuntimeError("\n".join(ti.xcom_pull("check", key="calls")[ti.task_id]))


with DAG(
    "netbenefit_nightly",
    # With a bare cron string, create_cron_data_intervals would move the logical date a day back.
    schedule=CronTriggerTimetable(CRON, timezone=ZONE),
    user_defined_macros={"day_of": lambda time: time.astimezone(ZoneInfo(ZONE)).date()},
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 0},  # trying a check again would only find the same
) as dag:
    run = BashOperator(
        task_id="run",
        bash_command='netbenefit run --config "$CONFIG" --as-of "$AS_OF" --out "$RESULTS/$AS_OF"',
        # Passed as environment variables, so that the shell never reads their text as commands.
        env={"AS_OF": AS_OF, "CONFIG": CONFIG, "RESULTS": RESULTS},
        append_env=True,
        retries=2,
        retry_delay=timedelta(minutes=10),
    )
    calls = [call.override(task_id=f"call_the_{whom}")() for whom in ("engineer", "clinicians")]
    run >> check(CONFIG, RESULTS, AS_OF) >> calls
