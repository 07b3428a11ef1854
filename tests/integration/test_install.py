"""The wheel, and an install from a git URL, run the main job elsewhere with nothing activated."""

import os
import subprocess
import sys
import venv

import netbenefit_spark as nb
from tests.integration.processes import ROOT
from tests.jobs import FLAGS
from tests.tables import BINARY, random_table


def test_the_wheel_and_a_git_url(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    venv.create(tmp_path / "env", with_pip=True)
    pip, command = (tmp_path / "env/bin" / name for name in ("pip", "netbenefit"))
    random_table(0).to_csv(tmp_path / "rows.csv")
    bare = {"PATH": os.defpath} | {
        name: os.environ[name] for name in ("HOME", "JAVA_HOME") if name in os.environ
    }
    packages = {"spark": next(tmp_path.glob("*.whl")), "local": f"git+{ROOT.as_uri()}"}
    for engine, package in packages.items():
        subprocess.run([pip, "install", "--quiet", package], check=True)
        subprocess.run(
            [command, "run", "rows.csv", *FLAGS, "--engine", engine, "--out", engine],
            cwd=tmp_path,
            env=bare,
            check=True,
        )
        assert nb.Counts.load(tmp_path / engine / "counts.parquet") == nb.count(
            random_table(0), **BINARY
        )
        subprocess.run([pip, "uninstall", "--quiet", "--yes", "netbenefit-spark"], check=True)
