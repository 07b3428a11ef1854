"""Few rows leave many figures null. No mix of settings may then fail a run, or print a NaN."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

from netbenefit_spark.report import html
from tests.report.pages import visible

MODELS = ["--model a", "--model a --model b", "--marker m", "--model a --marker m"]
GROUPINGS = ["", "--by site", "--by site --by sex", "--by site --by site,sex"]
OUTCOMES = ["", "--time days --horizon 2", "--prevalence 0.05"]
OPTIONAL = ["--weight w", "--patient who", "--capacity 0.1", "--date day --period month"]


def small_table(rng):
    n = rng.choice([40, 100, 400])
    x, site = rng.normal(size=n), rng.choice(list("ABCDEF"), n, p=rng.dirichlet(np.ones(6)))
    risk = special.expit(rng.choice([-2, 0]) + rng.choice([0, 1, 4]) * x)
    rows = pd.DataFrame(
        {
            "site": site,
            "sex": rng.choice(list("FMU"), n, p=[0.5, 0.48, 0.02]),
            "y": 1 * (rng.random(n) < risk),
            "a": rng.choice([risk, risk**3, 1 - risk, 0 * risk + 0.3, 1 * (risk > 0.3)]),
            "b": rng.random(n),
            "m": rng.choice([np.round(3 * x), -x, 0 * x]),
            "w": rng.lognormal(0, 1, n),
            "who": rng.integers(0, n // 3, n),
            "days": rng.exponential(3, n).round(1) + 0.1,
            "day": np.datetime64("2025-01-01") + rng.integers(0, 65, n),
        }
    )
    gaps = [rows.index < 0, rng.random(n) < 0.03, site == site[0], rows.sex == "U"]
    return rows.assign(**{name: rows[name].mask(rng.choice(gaps)) for name in "abm"})


@pytest.fixture
def said(netbenefit, tmp_path, monkeypatch):
    monkeypatch.setattr(html, "_library", str)

    def run(rows, flags):
        rows.to_parquet(tmp_path / "rows.parquet")
        flags = f"--outcome y --thresholds 0.1,0.5 {flags}".split()
        ran = netbenefit("run", tmp_path / "rows.parquet", *flags, "--out", tmp_path / "out")
        assert ran.status == 0, (flags, ran.err)
        return " ".join(ran.out.split()) + visible((tmp_path / "out/report.html").read_text())

    return run


@pytest.mark.slow
def test_any_mix_of_settings_gives_sentences(request, said):
    for seed in range(60 if request.config.option.seeds else 5):
        rng = np.random.default_rng(seed)
        flags = [rng.choice(some) for some in (MODELS, GROUPINGS, OUTCOMES)]
        flags += [flag for flag in OPTIONAL if rng.random() < 0.4]
        flags += ["--independent"] * ("--patient who" not in flags)
        text = said(small_table(rng), f"--cost-ratio {rng.choice([1, 9])} {' '.join(flags)}")
        assert not re.search(r"\b(nan|inf|None)\b", text), seed


def test_a_capacity_whose_cost_is_unknown_is_named_last(said):
    rows = pd.DataFrame({"site": list("AB") * 40, "y": [0, 0, 0, 1] * 20, "a": 0.6})
    rows["days"] = np.where(rows.site == "A", 1, np.where(rows.y, 1, 3))
    flags = "--model a --by site --time days --horizon 2 --capacity 0.1 --cost-ratio 9"
    assert "capacity costs most in B, A" in said(rows, flags)
