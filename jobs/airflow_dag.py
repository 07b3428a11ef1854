"""An Airflow 3 DAG: count and publish each night, then fail if a stratum needs attention.

It needs the `netbenefit` command on the worker's PATH, and two Airflow variables:
netbenefit_config (the TOML file) and netbenefit_results (a folder or URI).
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

# Under a cron schedule Airflow 3's data interval is empty: it starts and ends at the trigger time.
# So the day comes from the logical date, or, for a run triggered without one, from run_after.
AS_OF = "{{ (dag_run.logical_date or dag_run.run_after).strftime('%Y-%m-%d') }}"
# Passed as environment variables, so that the shell never reads their text as commands.
ENVIRONMENT = {
    "AS_OF": AS_OF,
    "CONFIG": "{{ var.value.netbenefit_config }}",
    "OUT": "{{ var.value.netbenefit_results }}/" + AS_OF,
}

with DAG(
    "netbenefit_nightly",
    schedule="0 3 * * *",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"env": ENVIRONMENT, "append_env": True},
):
    run = BashOperator(
        task_id="run",
        bash_command='netbenefit run --config "$CONFIG" --as-of "$AS_OF" --out "$OUT"',
        retries=2,
        retry_delay=timedelta(minutes=10),
    )
    # A breach exits with 3. Trying again would only find it again.
    check = BashOperator(task_id="check", bash_command='netbenefit check "$OUT"', retries=0)
    run >> check
