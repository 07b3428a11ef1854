"""What the default settings say of small sites, rare outcomes and scores that are no risks."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netbenefit_spark as nb
from benchmarks import verdicts
from tests.tables import copies, said


def risks(n, logit, spread=1.2):
    rng = np.random.default_rng(0)
    p = 1 / (1 + np.exp(-rng.normal(logit, spread, n)))
    return pd.DataFrame({"p": p, "y": rng.random(n) < p, "site": np.arange(n) % 4})


def exact_auroc(table):
    cases, others = (table.p[table.y == y].astype(float) for y in (1, 0))
    return stats.mannwhitneyu(cases, others, method="asymptotic")[0] / len(cases) / len(others)


def run(table, **settings):
    return nb.run(table, **{"outcome": "y", "models": "p"} | settings)


@pytest.mark.parametrize("t", [0.001, 0.01, 0.1])
@pytest.mark.parametrize("false_alarms", [10, 40])
@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"patient": "id"}])
def test_false_alarms_and_no_event_never_look_useful(t, false_alarms, design):
    table = copies((false_alarms, 0, 0.9), (1990, 0, 0)).assign(w=2, id=lambda t: t.index)
    assert run(table, thresholds=t, **design).curves.p_useful[0] < 0.5
    assert (
        nb.value_of_information(tp=0, fp=false_alarms, fn=0, tn=1990, threshold=t)["p_useful"] < 0.5
    )


def test_one_lucky_event_does_not_make_a_model_likely_useful():
    row = run(
        copies((1, 1, 0.9), (40, 0, 0.9), (259, 0, 0)), thresholds=0.01, as_meant="p"
    ).curves.iloc[0]
    assert (row.gain > 0, np.isnan(row.p_useful), "too few events" in row.reason) == (True,) * 3
    assert np.isnan(nb.value_of_information(tp=1, fp=40, fn=0, tn=259, threshold=0.01)["p_useful"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(p=t.p.mask(t.site == 2, 1 - t.p)), "site 2: p gives events the lower"),
        (lambda t: t.assign(y=t.y & (t.site != 2)), "site 2: p predicts over 20 times"),
    ],
)
def test_a_mistake_at_one_site_is_named(change, words):
    assert words in run(change(risks(8000, -2)), by="site", thresholds=0.1).cautions[0]


def test_events_that_all_weigh_nothing_give_figures():
    assert (
        run(copies((1, 1, 0.5), (3, 0, 0.2)).assign(w=[0, 1, 1, 1]), weight="w").curves.tp[0] == 0
    )


def test_a_prevalence_at_the_threshold_gives_one_interval_in_any_order_of_rows():
    table = risks(400, -1).assign(w=np.random.default_rng(0).lognormal(size=400))
    shuffled = (table.sample(frac=1, random_state=seed) for seed in range(8))
    highs = [
        run(t, weight="w", prevalence=0.1, thresholds=0.1).curves.gain_high[0] for t in shuffled
    ]
    assert np.ptp(highs) < 1e-9


def test_the_prior_is_the_same_with_events_and_non_events_swapped():
    low = nb.value_of_information(tp=1, fp=30, fn=2, tn=400, threshold=0.02)
    high = nb.value_of_information(tp=400, fp=2, fn=30, tn=1, threshold=0.98)
    assert low["p_useful"] == pytest.approx(high["p_useful"], abs=0.02)


@pytest.mark.parametrize("case", verdicts.TIES, ids=lambda case: case.name)
def test_a_tie_gets_a_false_verdict_at_most_4_times_in_100(case):
    assert max(verdicts.false_verdicts(case)) <= 0.04


def test_the_headline_and_check_name_the_same_strata(ist, netbenefit, tmp_path):
    # Six missed deaths in 40 patients would be a finding, were this the only hospital.
    ist = pd.concat(
        [ist, pd.DataFrame({"dead_14d": [1] * 6 + [0] * 34, "risk_14d": 0.01, "hospital": "x"})]
    )
    broken = ist.assign(risk_14d=ist.risk_14d.mask(ist.hospital == "1", 0.05 * (1 - ist.dead_14d)))
    for table, harmed in ((ist, []), (broken, ["1"])):
        study = {"outcome": "dead_14d", "models": "risk_14d", "by": "hospital", "thresholds": 0.05}
        result = nb.run(table, **study, as_meant="risk_14d", decision_threshold=0.05, out=tmp_path)
        breaches = json.loads(netbenefit("check", tmp_path, "--json").out)["breaches"]
        assert [breach["stratum"]["hospital"] for breach in breaches] == harmed
        assert re.findall(r"harmful in (\w+)", said(result)) == harmed
        assert (result.curves.verdict == "harmful").sum() > len(harmed)
        assert "may be chance, in x" in said(result)


@pytest.mark.parametrize(
    ("score", "settings", "words"),
    [
        (lambda p: 1 - p, {}, "lower scores to those who have the event (AUROC 0."),
        (lambda p: 1 - p, {"time": "t", "horizon": 5}, "probability of surviving"),
        (lambda p: (30 * p).clip(upper=1), {}, "times as many events as there are"),
        (lambda p: p / 100, {}, "one event for every"),
    ],
)
def test_a_score_that_is_no_risk_leads_every_summary(score, settings, words, netbenefit, tmp_path):
    table = risks(5000, -4.5).assign(p=lambda t: score(t.p), t=lambda t: 9 - 8 * t.y)
    with warnings.catch_warnings(record=True, action="always") as warned:
        result = run(table, cost_ratio=9, thresholds=0.1, out=tmp_path, **settings)
    first = result.cautions[0]
    assert (first.startswith("Likely mistake in the input: p"), words in first) == (True, True)
    assert (str(warned[0].message), said(result)[: len(first)]) == (first, first)
    assert netbenefit("check", tmp_path).out.startswith(first)
    assert "Likely mistake" in (tmp_path / "report.html").read_text().split("<main>")[0]


@pytest.mark.parametrize(
    "score", [lambda p: p, lambda p: 1.0 * (p > 0.005), lambda p: 2 * p / (1 + p)]
)
def test_a_risk_or_a_yes_no_test_is_no_mistake(score):
    assert run(risks(5000, -4.5).assign(p=lambda t: score(t.p))).mistakes == []


@pytest.mark.parametrize(
    "score",
    [
        lambda t: 100 * t.p,
        lambda t: t.p.mask(t.site == 0, 100 * t.p),
        lambda t: np.floor(150 * t.p).clip(upper=3),
        lambda t: (100 * t.p).clip(upper=2),
    ],
)
def test_a_tolerance_does_not_cover_another_scale(score):
    with pytest.raises(nb.InputError, match=r"(?s)percentages.*`marker`.*another scale"):
        run(risks(20_000, -7).assign(p=score), tolerance=0.2)


@pytest.mark.parametrize(
    "strays", [[-1, 999] * 50, 1 + np.arange(1, 50) / 1e4, [1.5, 7, 40], np.arange(2, 22)]
)
def test_a_tolerance_still_covers_codes_and_strays(strays):
    table = risks(5000, -2)
    table.loc[: len(strays) - 1, "p"] = strays
    assert run(table, tolerance=0.05).counts.rows_excluded == {"invalid_score": len(strays)}


@pytest.mark.parametrize(
    "score",
    [
        lambda p: p,
        lambda p: p / 10,
        lambda p: p.round(2),
        lambda p: p.clip(lower=0.002),
        lambda p: 1.0 * (p > 0.004),
        lambda p: np.where(p > 0.004, 0.7, 0.3).astype(np.float32),
    ],
)
def test_a_rare_outcome_or_tied_scores_keep_their_auroc(score):
    table = risks(200_000, -6.2).assign(p=lambda t: score(t.p))
    summary = run(table, by="site", thresholds=0.01).summary
    exact = [exact_auroc(table), *(exact_auroc(own) for _, own in table.groupby("site"))]
    assert summary.auroc.tolist() == pytest.approx(exact, abs=0.01)
    assert ((summary.auroc - exact).abs() <= summary.auroc_bound + 1e-12).all()


def test_the_auroc_of_a_few_distinct_scores_is_known_to_be_exact():
    table = risks(5000, -3).assign(p=lambda t: t.p.round(1))
    assert run(table, by="site", thresholds=0.1).summary.auroc_bound.tolist() == [0] * 5


@pytest.mark.parametrize("width", [1e-2, 1e-3, 1e-6])
def test_squeezed_scores_get_a_right_auroc_or_none(width):
    table = risks(20_000, -2).assign(p=lambda t: 0.505 + width * t.p)
    summary = run(table, by="site", thresholds=0.1).summary
    assert not ((summary.auroc - exact_auroc(table)).abs() > 0.04).any()
    assert "too close together" in summary.reason[1]


def test_a_rare_outcome_has_several_bins_over_5_percent_and_a_word_on_the_thresholds(
    netbenefit, tmp_path
):
    with pytest.warns(nb.Caution, match="rarer than the lowest threshold"):
        result = run(risks(200_000, -6.6, 1.5), cost_ratio=19, out=tmp_path)
    assert {0.05, 0.1, 0.2} <= set(result.calibration.risk_from)
    for text in (said(result), netbenefit("check", tmp_path).out):
        assert "--thresholds 0.001:0.1:0.001" in text
    assert "rarer than the lowest threshold" in (tmp_path / "report.html").read_text()
