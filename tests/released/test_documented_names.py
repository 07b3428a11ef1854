"""A program that follows release 0.1.0's docs finds every name that it uses. See write.py."""

import inspect
import json
import shutil
from functools import reduce
from pathlib import Path

import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.released.write import names_in

OLD = Path(__file__).parent / "fa86adb"
NAMES = json.loads((OLD / "names.json").read_text())


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(its)}' for key, its in value.items()) + "}"
    return json.dumps(value)


@pytest.fixture(params=NAMES["settings"])
def command(request):
    return request.param


@pytest.fixture
def accepts(netbenefit, command):
    """A key that never existed stops the command before any work.

    All faults of the settings are told at once, so the rest is accepted if that is the only one.
    """

    def complaint(*flags, **keys):
        keys = NAMES["settings"][command]["required"] | {"never_a_key": 1} | keys
        Path("keys.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in keys.items()))
        ran = netbenefit(command, "--config", "keys.toml", *flags)
        assert ran.status == 2
        return ran.err

    alone = complaint()
    assert ("never_a_key" in alone, len(alone.splitlines())) == (True, 1), alone

    def accepted(*flags, **keys):
        return complaint(*flags, **keys).endswith(alone)  # --debug puts a traceback first

    assert not accepted("--never-a-flag")
    assert not accepted(nor_this=1)
    return accepted


def spelled(flag, value):
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag[2:]}"]
    return [flag, *(f"{k}={v}" for k, v in value.items())] if type(value) is dict else [flag, value]


def test_every_flag_is_accepted(command, accepts):
    flags = NAMES["settings"][command]["flags"]
    given = [spelled(flag, value) for flag, values in flags.items() for value in values]
    assert [words for words in [["--debug"], *given] if not accepts(*words)] == []


def test_every_key_is_accepted(command, accepts):
    keys = NAMES["settings"][command]["keys"]
    given = [{key: value} for key, values in keys.items() for value in values]
    assert [pair for pair in given if not accepts(**pair)] == []


def test_the_version_is_printed(netbenefit):
    assert netbenefit("--version")[:2] == (0, f"{nb.__version__}\n")


@pytest.mark.parametrize("name", NAMES["python"])
def test_every_python_name_takes_the_arguments_that_it_took(name):
    found = reduce(getattr, name.split("."), nb)
    if arguments := NAMES["python"][name]:
        signature = inspect.signature(found)
        assert arguments.keys() <= signature.parameters.keys()
        signature.bind(**dict.fromkeys(arguments))
        signature.bind(**{key: None for key, its in arguments.items() if its["required"]})
        in_order = [key for key, its in arguments.items() if its["by position"]]
        assert signature.bind_partial(*in_order).arguments == {key: key for key in in_order}


def test_faults_and_cautions_are_caught_as_they_were():
    assert issubclass(nb.UsageError, nb.NetBenefitError)
    assert issubclass(nb.InputError, nb.NetBenefitError)
    assert issubclass(nb.Caution, Warning)


def assert_writes_the_old_names(netbenefit, command, *more):
    old = NAMES["outputs"][command]
    arguments = old["command"].split()
    ran = netbenefit(*arguments, *more)
    assert ran.status == 0, ran.err
    new = names_in(Path(arguments[-1]))
    assert set(old["manifest"]) - set(new["manifest"]) == set()
    for table, columns in old["columns"].items():
        assert set(columns) - set(new["columns"][table]) == set(), table


def test_run_writes_every_column_and_manifest_key(spark, netbenefit):
    rows = pd.read_parquet(OLD / "rows.parquet")
    rows["q"] = rows.q.mask(rows.p.isna())  # so that `missing_score` is a reason, as it was
    rows.to_parquet("predictions", partition_cols=["day"])
    assert_writes_the_old_names(netbenefit, "run", "--independent")  # `mrn` repeats


def test_analyze_writes_every_column_and_manifest_key(netbenefit):
    shutil.copytree(OLD / "result", "result")
    assert_writes_the_old_names(netbenefit, "analyze")


def test_pool_writes_every_column_and_manifest_key(netbenefit):
    shutil.copy(OLD / "centres.csv", ".")
    assert_writes_the_old_names(netbenefit, "pool")
