"""Input that is likely a mistake gets no verdict and no advice, and its look-alikes get both."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import special

import netbenefit_spark as nb
from benchmarks import markers
from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.cautions import mistaken
from netbenefit_spark.monitoring.alerts import find_breaches
from netbenefit_spark.study.options import Options
from tests.tables import said

RNG = np.random.default_rng(0)
RISK = special.expit(RNG.normal(-3.2, 1.2, 6000))
ROWS = pd.DataFrame({"p": RISK, "y": RNG.random(6000) < RISK, "site": np.arange(6000) % 10})
MARKERS = markers.patients(3000, RNG, markers.SOUND | markers.MISTAKEN)


def run(table, **settings):
    study = {"outcome": "y", "models": "p", "thresholds": 0.1, "cost_ratio": 9}
    return nb.run(table, **study | settings)


def advice(result):
    return [action if isinstance(action, str) else None for action in result.remedies.action]


def breaches(netbenefit, folder, *flags):
    ran = netbenefit("check", folder, "--json", *flags)
    found = json.loads(ran.out)["breaches"]
    return ran.status, [(breach["kind"], breach["model"], breach["stratum"]) for breach in found]


def test_a_backwards_model_is_judged_nowhere_and_the_other_model_is(netbenefit, tmp_path):
    result = run(ROWS.assign(q=1 - ROWS.p), models=["p", "q"], by="site", out=tmp_path)
    curves, remedies = (t[t.model == "q"] for t in (result.curves, result.remedies))
    assert (set(curves.verdict), set(curves.reason)) == ({"uncertain"}, {mistaken.REVERSED})
    assert curves.p_useful.isna().all()
    assert remedies[["action", "cutoff"]].isna().all(axis=None)
    assert (advice(result)[0], set(result.comparisons.reason)) == ("keep", {mistaken.REVERSED})
    assert " q uncertain – no verdict, until the doubt" in said(result)
    assert not re.search("[Kk]eep it|[Rr]etire|harmful in", said(result))
    page = (tmp_path / "report.html").read_text()
    assert "Use p, and alert" in page
    assert "does best" not in page
    assert breaches(netbenefit, tmp_path) == (4, [("likely_mistake", "q", {})])
    assert breaches(netbenefit, tmp_path, "--model", "p") == (0, [])
    assert breaches(netbenefit, tmp_path, "--ignore", "likely_mistake") == (0, [])


def test_a_backwards_model_is_not_kept_even_if_it_is_as_meant():
    table = ROWS.assign(p=0.05 * ROWS.p.rank(ascending=False, pct=True))  # it flags nobody
    assert advice(run(table)) == [None]
    assert advice(run(table, as_meant="p")) == ["treat_none"]
    assert "keep" not in advice(run(table, as_meant="p", by="site"))


def test_a_broken_site_pages_and_costs_no_other_site_its_verdict(netbenefit, tmp_path):
    table = ROWS.assign(p=ROWS.p.mask(ROWS.site == 2, 1 - ROWS.p))
    study = {"by": "site", "cost_ratio": 4}
    result, sound = run(table, **study, out=tmp_path), advice(run(ROWS, **study))
    assert advice(result) == [advice(result)[0], *sound[1:3], None, *sound[4:]]
    status, found = breaches(netbenefit, tmp_path)
    at_site = {kind for kind, _, stratum in found if stratum == {"site": "2"}}
    assert (status, at_site) == (3, {"likely_mistake", "worse_than_treat_none"})


def test_a_model_that_has_broken_since_the_baseline_pages_for_its_harm():
    before, now = (
        Analysis(nb.count(ROWS.assign(p=p), outcome="y", models="p"), Options())
        for p in (RISK, 1 - RISK)
    )
    for baseline, kinds in ((before, {"worse_than_treat_none", "fallen"}), (now, set())):
        found = find_breaches(now, baseline, ["p"], 0.2, 0.05, 0.1).breaches
        assert {breach.kind for breach in found} == kinds


def test_rows_that_mix_in_much_broken_input_get_no_advice():
    table = ROWS.assign(p=ROWS.p.mask(ROWS.site < 4, 1 - ROWS.p), half=ROWS.site < 4)
    remedies = run(table, by="half").remedies
    assert remedies.reason[[0, 2]].tolist() == [mistaken.IN_A_PART, mistaken.REVERSED]
    assert remedies.action[1] == "keep"


def test_a_miscalibrated_model_is_recalibrated():
    high, far_off = (ROWS.assign(p=special.expit(special.logit(RISK) + by)) for by in (1.5, 3.5))
    assert advice(run(high)) == ["recalibrate"]
    assert advice(run(far_off)) == [None]
    assert advice(run(far_off, as_meant="p")) == ["recalibrate"]
    with pytest.raises(nb.UsageError, match='no model "q"'):
        run(far_off, as_meant="q")


@pytest.mark.parametrize(
    ("name", "rows", "settings"),
    [
        ("CNSR", 6000, {"time": "t", "horizon": 5}),
        ("is_censored", 60, {}),
        ("OS_CENS", 6000, {"models": None, "marker": "p"}),
        ("survived", 6000, {}),
        ("alive30", 6000, {"models": None, "marker": "p"}),
    ],
)
def test_an_outcome_that_is_named_for_the_other_class_needs_its_event(name, rows, settings):
    table = ROWS.assign(**{name: 1 - ROWS.y}, t=9 - 8 * ROWS.y)[:rows]
    assert advice(result := run(table, outcome=name, **settings)) == [None]
    assert result.remedies.reason[0] == mistaken.OUTCOME_NAME
    pd.testing.assert_frame_equal(
        run(table, outcome=name, event=0, **settings).remedies, run(table, **settings).remedies
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("survived", {}),
        ("cens", {}),
        ("CNSR", {"event": 1}),
        ("uncensored", {"models": None, "marker": "p"}),
        ("license_lost", {"models": None, "marker": "p"}),
    ],
)
def test_an_outcome_whose_event_is_1_after_all_is_judged(name, settings):
    assert advice(run(ROWS.rename(columns={"y": name}), outcome=name, **settings)) == ["keep"]


def run_marker(name, **settings):
    return run(MARKERS.assign(x=MARKERS[name]), **{"models": None, "marker": "x"} | settings)


@pytest.mark.parametrize("name", markers.SOUND)
def test_a_sound_marker_is_no_mistake(name):
    assert run_marker(name, thresholds="0.05:0.3:0.05").mistakes == []


@pytest.mark.parametrize("name", markers.MISTAKEN)
def test_the_flags_that_a_mistaken_marker_is_told_to_take_settle_it(name):
    result, two_sided = run_marker(name), name == "Bad at both ends"
    assert (advice(result), result.curves.verdict[0]) == ([None], "uncertain")
    assert result.remedies.reason[0] == (mistaken.TWO_SIDED if two_sided else mistaken.CODE)
    _, column, _, marker = shlex.split(
        re.search("--column .* --marker \\w+", result.cautions[0])[0]
    )
    mended = run_marker(
        name,
        marker=marker,
        column=dict([column.split("=", 1)]),
        missing_score="drop",
        engine="local",
    )
    assert advice(mended) == ["keep"]
    if two_sided:
        assert mended.curves.gain[0] > 1.5 * result.curves.gain[0]
    else:
        codes = {-9, -1, 99, 999} | ({0} if name.startswith("0") else set())
        assert mended.curves.rows[0] == (~MARKERS[name].isin(codes)).sum()


def test_a_marker_that_is_as_meant_is_judged():
    assert advice(run_marker("Bad at both ends", as_meant="x")) == ["keep"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--outcome y --outcome y2", "--outcome is given twice"),
        ("--where a>1 --where=b>1", "join the conditions"),
        ("--patient hospital --patient mrn", "with commas"),
        ("--config a.toml --config b.toml", "--config is given twice"),
        ("--independent --no-independent", "opposite things"),
        ("--harm p=0.1 --harm p=0.2", '"p" is given twice'),
        ("--column a=1 --column a=2", '"a" is given twice'),
    ],
)
def test_a_setting_that_is_given_twice_is_refused(flags, words, netbenefit):
    ran = netbenefit("run", "table.csv", *flags.split())
    assert (ran.status, words in ran.err) == (2, True)


def test_a_flag_may_repeat_itself_and_overrule_a_file(netbenefit, tmp_path):
    ROWS.to_csv(table := tmp_path / "rows.csv")
    (config := tmp_path / "job.toml").write_text('outcome = "other"\nindependent = true')
    flags = "--outcome y --outcome y --model p --no-independent --engine local --dry-run"
    assert netbenefit("run", table, "--config", config, *flags.split()).status == 0
