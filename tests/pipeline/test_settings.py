"""Flags and TOML files, and how wrong ones are refused."""

import json
from pathlib import Path

import pytest

from tests.jobs import FLAGS
from tests.pipeline.files import saved
from tests.tables import random_table

pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")


def test_all_faults_of_a_configuration_come_at_once(netbenefit):
    Path("job.toml").write_text('modle = "p"\nthresholds = [20]\nwindow = 90\nprevalence = 15\n')
    ran = netbenefit("run", "--config", "job.toml", "--period", "year")
    assert ran.status == 2
    for said in (
        "8 faults",
        'Did you mean "model"',
        "threshold 20",
        "such as 90d",
        "prevalence",
        "--period",
        "--outcome is required",
    ):
        assert said in ran.err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--date day --as-of 2024-01-01", "needs --maturity"),
        (
            "--labels l --labels-on id --unmatched non-event --date d",
            "needs --as-of and --maturity",
        ),
        ("--from 2024-01-01", "need --date"),
        ("--date day --from 2024-02-01 --to 2024-01-01", "backwards"),
        ("--time days --horizon 5 --prevalence 0.1", "--prevalence cannot go with --time"),
        ("--cost-ratio 9 --decision-threshold 0.2", "give one"),
        ("--out-table t", "needs --name"),
        ("--patient site", "identifies patients"),
        ("--threshold 0.1", 'Did you mean "--thresholds"'),
    ],
)
def test_settings_that_do_not_go_together_are_refused_before_spark(netbenefit, flags, said):
    ran = netbenefit("run", "absent", *FLAGS, "--out", "out", *flags.split())
    assert (ran.status, said in ran.err) == (2, True), ran.err


def test_a_flag_wins_over_the_file(netbenefit):
    Path("job.toml").write_bytes(
        b'\xef\xbb\xbfout = "ignored"\r\ncost-ratio = 9\r\nlevel = 0.9\r\n'
    )
    netbenefit(
        "analyze",
        saved(random_table(0)),
        "--config",
        "job.toml",
        "--out",
        "out",
        "--decision-threshold",
        0.2,
    )
    used = json.loads(Path("out/manifest.json").read_text())["analysis"]
    assert (used["decision_threshold"], used["level"]) == (0.2, 0.9)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        (["rows.csv", "--out", "dbfs:/mnt/results"], "only Spark can open dbfs:/mnt/results"),
        (["rows.csv", "--out", "s3:/bucket/results"], "names no bucket"),
        (["rows.csv", "--out", "out", "--store", "lake:/store"], "cannot open lake:"),
        (["rows.csv", "--out", "/dev/null/out"], "cannot write to"),
        (["rows.csv", "--out", "/proc/out"], "cannot write to"),
        (["jdbc:postgresql://db/x?user=a&password=hunter2", "--out", "out"], "JDBC URL"),
        (["rows.csv", "jdbc:sqlserver://db;password=hunter2", "--out", "out"], "cannot place"),
        (
            ["rows.csv", "--labels", "pg://a:hunter2@db/x", "--labels-on", "id", "--out", "out"],
            "password",
        ),
    ],
)
def test_a_wrong_place_is_refused_before_spark_and_shows_no_secret(netbenefit, place, said):
    random_table(0).to_csv("rows.csv")
    ran = netbenefit("run", *place, *FLAGS)
    assert (bool(ran.status), said in ran.err) == (True, True), ran.err
    assert ("hunter2" in ran.err, "Starting Spark" in ran.err) == (False, False)
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]
