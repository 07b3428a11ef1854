"""The recipe of docs/databases.md, against a real PostgreSQL server."""

import io
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.conftest import skip_except_in_ci
from tests.integration.processes import ROOT, free_port, running, spark_environment, wait_until
from tests.jobs import QUICK_JAVA

PASSWORD, WRONG_PASSWORD = "right-4f9c1e7a", "wrong-b82d60c3"
TABLES = """
CREATE SCHEMA ml;
SELECT setseed(0.25);
CREATE TABLE ml.predictions AS SELECT
    md5(i::text)::uuid AS encounter_id,
    round(random()::numeric, 2) AS risk,
    random()::real AS "VendorScore",
    (ARRAY['north', 'North', 'South'])[1 + i % 3] AS "Hospital",
    random() < 0.5 AS icu,
    moment AT TIME ZONE 'UTC' AS scored_at,
    moment AS charted_at,
    moment::date AS day
FROM generate_series(1, 3000) AS i,
    LATERAL (SELECT timestamp '2024-03-01' + i * interval '10 minutes' AS moment) AS moments;
-- A tenth of the predictions have no label yet.
CREATE TABLE ml.labels AS
    SELECT encounter_id, random() < risk AS sepsis FROM ml.predictions WHERE random() < 0.9;
"""


class Server(NamedTuple):
    programs: Path
    port: int

    def psql(self, script, database="hospital"):
        command = [self.programs / "psql", "-X", "--quiet", "--csv", "-v", "ON_ERROR_STOP=1"]
        command.append(f"postgresql://analyst@127.0.0.1:{self.port}/{database}")
        environment = {"PGPASSWORD": PASSWORD}
        return subprocess.run(
            command, input=script, env=environment, capture_output=True, text=True
        )

    def query(self, script, database="hospital"):
        ran = self.psql(script, database)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout


@pytest.fixture(scope="module")
def server(java):
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
    if not found:
        skip_except_in_ci("Debian's postgresql is not installed")
    server = Server(found[-1].parent, free_port())
    # Not under tmp_path, which no other user may enter.
    with tempfile.TemporaryDirectory(prefix="netbenefit-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        options = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            owner = pwd.getpwnam("postgres")
            options |= {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                shutil.chown(path, owner.pw_uid, owner.pw_gid)
        create = [server.programs / "initdb", "data", "--username=analyst", "--pwfile=password"]
        create += ["--auth=scram-sha-256", "--no-sync", "--encoding=UTF8", "--locale=C"]
        # A language's order of text, as most servers have, which is not Spark's.
        create += ["--locale-provider=icu", "--icu-locale=en-US"]
        subprocess.run(create, check=True, **options)
        serve = [server.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", server.port]
        with running([*serve, "-k", "", "-F"], folder / "log", **options) as process:
            try:
                wait_until(
                    lambda: process.poll() is not None or not server.psql("", "postgres").returncode
                )
                assert process.poll() is None, (folder / "log").read_text()
                server.query("CREATE DATABASE hospital", "postgres")
                server.query(TABLES)
                yield server
            finally:
                # Killed outright, it would leave its shared memory behind.
                process.send_signal(signal.SIGINT)
                process.wait(30)


@pytest.fixture
def run(server, tmp_path):
    """Runs the command on the page's TOML block, and checks that it shows no password."""
    page = (ROOT / "docs/databases.md").read_text()
    (recipe,) = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert "localhost:5432" in recipe
    recipe = recipe.replace("localhost:5432", f"127.0.0.1:{server.port}")
    # These join [spark_conf], the last table. A flag would replace all of it.
    for key, value in (QUICK_JAVA | {"spark.jars.ivy": ROOT / ".envs/ivy"}).items():
        recipe += f'"{key}" = "{value}"\n'

    def command(*flags, pgpass=None, edit=lambda recipe: recipe):
        (tmp_path / "postgres.toml").write_text(edit(recipe))
        (tmp_path / "pgpass").write_text(
            f"127.0.0.1:{server.port}:hospital:analyst:{pgpass}\n" if pgpass else ""
        )
        arguments = ["run", "--config", "postgres.toml", "--out", "out", "--store", "store"]
        arguments += ["--thresholds", "0.1,0.25,0.5", *flags]
        ran = subprocess.run(
            [sys.executable, "-m", "netbenefit_spark", *arguments],
            cwd=tmp_path,
            # The driver reads times in the machine's zone, which UTC would hide.
            env=spark_environment(PGPASSFILE=tmp_path / "pgpass", TZ="Asia/Tokyo"),
            capture_output=True,
            text=True,
            timeout=300,
        )
        shown = {"stdout": ran.stdout, "stderr": ran.stderr}
        shown |= {path: text_of(path) for path in tmp_path.glob("*/**/*") if path.is_file()}
        for place, text in shown.items():
            assert PASSWORD not in text, place
            assert WRONG_PASSWORD not in text, place
        return ran

    return command


def text_of(path):
    text = path.read_bytes().decode("latin-1")
    if path.suffix == ".parquet":  # compressed, so its bytes would not show a password
        table = pq.read_table(path)
        text += f"{table.schema.metadata} {table.to_pydict()}"
    return text


def with_password(password):
    return lambda recipe: f'{recipe}"spark.sql.catalog.pg.password" = "{password}"\n'


def check_curves(server, out, by, where):
    """Against the definition of net benefit, worked out by PostgreSQL."""
    answer = server.query(f"""
        SELECT coalesce("{by}"::text, 'all') AS stratum, model, threshold, count(*) AS n,
            avg(CASE WHEN score < threshold THEN 0 WHEN sepsis THEN 1
                ELSE -threshold / (1 - threshold) END) AS net_benefit
        FROM ml.predictions JOIN ml.labels USING (encounter_id),
            LATERAL (VALUES ('risk', risk), ('VendorScore', "VendorScore"::numeric))
                AS scores (model, score),
            unnest(ARRAY[0.1, 0.25, 0.5]) AS threshold
        WHERE {where}
        GROUP BY model, threshold, ROLLUP ("{by}")
    """)
    key = ["stratum", "model", "threshold"]
    expected = pd.read_csv(io.StringIO(answer)).set_index(key).sort_index()
    curves = pd.read_parquet(out / "curves.parquet")
    curves = curves[~curves.model.isin(["treat_all", "treat_none"])]
    found = curves.assign(stratum=curves[by].astype(object).fillna("all"))
    found = found.astype({"model": str}).set_index(key).sort_index()
    assert len(expected) > 6
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found[expected.columns], expected, rtol=0, atol=1e-12)


MODELS = ["--model", "risk", "--model", "VendorScore"]
WINDOW = ["--as-of", "2024-03-18", "--window", "10d", "--maturity", "3d"]
DAYS = "BETWEEN '2024-03-06' AND '2024-03-15'"


def test_the_recipe_as_written(server, run, tmp_path):
    # The server's own order puts all three hospitals after "a".
    flags = ["--date", "charted_at", "--where", "Hospital < 'a'", "--by", "day"]
    ran = run(*MODELS, *WINDOW, *flags, pgpass=PASSWORD)
    assert ran.returncode == 0, ran.stderr
    where = f"""charted_at::date {DAYS} AND "Hospital" IN ('North', 'South')"""
    check_curves(server, tmp_path / "out", "day", where)
    assert "no evidence" in (tmp_path / "out/manifest.json").read_text()


def test_filters_on_the_server_and_a_password_in_the_file(server, run, tmp_path):
    def edit(recipe):
        recipe, removed = re.subn(r".*pushDownPredicate.*\n", "", recipe)
        assert removed
        return with_password(PASSWORD)(recipe)

    flags = ["--date", "scored_at", "--time-zone", "America/New_York", "--by", "Hospital"]
    ran = run(*MODELS, *WINDOW, *flags, "--where", "icu AND day <> '2024-03-08'", edit=edit)
    assert ran.returncode == 0, ran.stderr
    where = f"(scored_at AT TIME ZONE 'America/New_York')::date {DAYS}"
    check_curves(server, tmp_path / "out", "Hospital", f"{where} AND icu AND day <> '2024-03-08'")


def test_a_wrong_password_is_named_and_not_shown(run):
    ran = run(edit=with_password(WRONG_PASSWORD))
    assert ran.returncode == 1
    assert "cannot read the table pg.ml.predictions" in ran.stderr
    assert "refused the user or the password" in ran.stderr
