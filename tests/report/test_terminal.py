"""The terminal's summary reads at a glance."""

import re

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.commands import execute
from netbenefit_spark.pipeline import demo


def test_the_demo_takes_about_30_lines_and_has_the_figures_of_the_tables():
    rows = pd.concat(map(demo.admissions, range(60)))
    job = {"models": ["vendor=vendor_score", "own=in_house_score"], "by": ["hospital", "age_band"]}
    result = nb.run(rows, outcome="sepsis", **job, thresholds=0.1, cost_ratio=9, in_use="vendor")
    said = str(result)
    assert said.count("\n") < 35
    assert max(map(len, said.splitlines())) <= 100
    assert said.startswith(f"Outcome: sepsis, in {rows.sepsis.mean():.2%} of 90,000 patients.")
    assert "own does best, by more than chance" in said
    gain = 100 * result.curves.query("model == 'own'").iloc[0][["gain", "gain_low", "gain_high"]]
    assert "useful  {:.2f} ({:.2f} to {:.2f})".format(*gain) in said
    changing = result.decisions.query("by == 'hospital' and action != 'keep'").hospital
    assert set(re.findall(r"(?m)^(\S+(?: \S+)?)  .*  (?:Switch|Recal|Retire)", said)) == set(
        changing
    )


def test_noise_is_given_its_gain_and_not_the_net_benefit_of_treating_everyone():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": rng.random(3000) < 0.22, "noise": rng.uniform(0.09, 0.4, 3000)})
    said = str(nb.run(rows, outcome="y", models="noise", cost_ratio=9))
    gain, low, high = re.search(
        r"noise  \w+ +(\S+) \((\S+) to (\S+)\)", said.replace("−", "-")
    ).groups()
    assert float(low) < float(gain) < min(float(high), 0)


def test_the_help_starts_with_an_example_that_runs(netbenefit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        execute(["run", "--help"])
    first_screen = capsys.readouterr().out.split("all other settings")[0]
    assert first_screen.count("\n") < 30
    example = re.search(r"  netbenefit (.*\\\n.*)", first_screen)[1].replace("\\", "").split()
    demo.admissions(0).rename(columns={"vendor_score": "risk"}).to_parquet("predictions.parquet")
    assert netbenefit(*example).status == 0
    assert (tmp_path / "out/sepsis/report.html").exists()
