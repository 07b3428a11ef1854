"""One action for each stratum, which learns from its grouping."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit

import netbenefit_spark as nb
from benchmarks.decisions import NETWORKS, outcome
from netbenefit_spark.analysis.decisions import partial_pooling
from netbenefit_spark.analysis.decisions.actions import CHANGES
from netbenefit_spark.pipeline import demo
from tests.report.pages import rendered, visible
from tests.tables import DESIGNS, cells, copies, risks, said


def network(sites, rows, shift=0.0, seed=0, **more):
    table = risks(seed, sites * rows, shift, **more)
    return table.assign(site=[f"S{at // rows:02}" for at in range(len(table))])


def decided(table, study=None, **options):
    counts = nb.count(table, **{"outcome": "y", "models": "p", "by": "site"} | (study or {}))
    found = nb.decisions(counts, **{"cost_ratio": 9} | options)
    return found[found.by == "site"].set_index("site")


def blurred(table, seed, noise=2.0):
    """A worse score for the same patients."""
    draws = np.random.default_rng(seed).normal(0, noise, len(table))
    return expit(-2.3 + (logit(table.true) + 2.6 + draws) * 1.44 / (1.44 + noise**2))


def test_the_posterior_is_that_of_plain_sampling():
    """Eight strata that agree, so that hardly any is an outlier."""
    seen, se = np.array([0.5, 0.9, 0.4, 0.8, 0.7, 0.3, 1.0, 0.6]), 0.25
    data = partial_pooling.Likelihood(np.full((8, 1, 1), se**-2), seen[:, None] / se**2)
    found = partial_pooling.partially_pooled(lambda _: data, np.zeros((8, 1)))
    rng, spreads = np.random.default_rng(0), partial_pooling._SPREADS[0]
    tau = rng.choice(list(spreads), (200_000, 1), p=list(spreads.values()))
    mean = rng.normal(size=tau.shape) * rng.choice([0.05, 1], tau.shape, p=[2 / 3, 1 / 3])
    is_outlier = rng.random((len(tau), 8)) < 0.04
    mean, tau = np.where(is_outlier, 0, mean), np.where(is_outlier, 2, tau)
    weight = stats.norm.pdf(seen, mean, np.hypot(tau, se)).prod(axis=1)
    values = mean + (seen - mean) * tau**2 / (tau**2 + se**2)
    assert found.mean[:, 0] == pytest.approx(np.average(values, 0, weight), abs=0.015)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("in_use", ["vendor", None])
def test_the_demo_takes_the_in_house_model_where_the_vendors_fails(in_use):
    rows = pd.concat(map(demo.admissions, range(60)))
    study = {"models": ["vendor=vendor_score", "own=in_house_score"], "by": "hospital"}
    result = nb.run(rows, outcome="sepsis", **study, cost_ratio=9, in_use=in_use)
    hospitals = result.decisions.set_index("hospital").loc[["Eastgate", "Ivybridge"]]
    assert hospitals[["action", "model"]].values.tolist() == [["adopt", "own"]] * 2
    assert (hospitals.new_gain > hospitals.gain.clip(0)).all()
    assert "retire" not in said(result)
    assert said(result).count("Before switching") == bool(in_use)
    assert ("--in-use" in said(result)) == (in_use is None)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(("study", "options"), DESIGNS.values(), ids=DESIGNS)
def test_small_sites_learn_a_shared_shift_and_leave_a_sound_model_alone(study, options):
    sites = decided(network(30, 400, 0.9), study, **options)
    assert (sites.action == "recalibrate").mean() >= 0.9
    assert logit(sites.cutoff).median() == pytest.approx(logit(0.1) + 0.9, abs=0.15)
    assert decided(network(30, 400), study, **options).action.isin(CHANGES).mean() <= 0.05


def test_a_broken_site_is_not_drawn_towards_the_rest():
    table = network(20, 1500, 0.9, mean=-3.2)
    table["p"] = table.p.mask(table.site == "S00", expit(logit(table.noise) + 1.5))
    sites = decided(table)
    assert sites.action["S00"] == "treat_none"
    assert (sites.action[1:] == "recalibrate").all()
    small = network(30, 500, 0.9)
    sites = decided(small.assign(p=small.p.mask(small.site == "S00", small.noise)))
    assert (sites.action["S00"], "far worse here" in sites.reason["S00"]) == ("more_data", True)


def test_a_verdict_and_todays_gain_are_of_the_sites_own_rows():
    table = network(30, 400, 0.9)
    alone = nb.curves(nb.count(table[:400], outcome="y", models="p", thresholds=0.1)).iloc[0]
    assert decided(table).gain["S00"] == pytest.approx(alone.gain)


@pytest.mark.slow
def test_a_small_gain_is_no_reason_to_change_however_sure():
    assert set(decided(network(1, 400_000, 0.2)).action) == {"keep"}
    assert set(decided(network(1, 400_000, 0.6)).action) == {"recalibrate"}


def test_another_model_must_be_credibly_better_than_the_live_one():
    table = network(20, 500)
    table = table.assign(a=blurred(table, 1), b=blurred(table, 2))
    assert "adopt" not in set(decided(table, {"models": ["a", "b"]}, in_use="a").action)
    for reference in (None, "b"):
        sites = decided(table, {"models": ["a", "b", "p"], "reference": reference}, in_use="a")
        assert ((sites.action == "adopt") & (sites.model == "p")).mean() >= 0.9
        assert set(sites.in_use) == {"a"}


def test_a_rival_is_judged_at_its_own_best_cutoff():
    table = network(10, 1000, 2.0)
    sites = decided(table.assign(a=blurred(table, 1)), {"models": ["a", "p"]}, in_use="a")
    assert set(sites.model) == {"p"}
    assert logit(sites.cutoff).median() == pytest.approx(logit(0.1) + 2, abs=0.2)


def test_with_none_in_use_the_best_is_named_with_its_equals_in_any_order():
    table = network(1, 5000)
    table = table.assign(twin=blurred(table, 1, 0.1), poor=blurred(table, 2))
    one, other = (
        decided(table, {"models": models}).iloc[0]
        for models in (["p", "twin", "poor"], ["poor", "twin", "p"])
    )
    (loser,) = {"p", "twin"} - {one.model}
    assert (one.action, one.in_use, one.gain) == ("adopt", None, 0)
    assert one.reason == f"it does best, though {loser} cannot be told from it"
    assert (other.model, other.new_gain) == (one.model, pytest.approx(one.new_gain))


@pytest.mark.parametrize("in_use", ["a", None])
def test_a_model_cannot_win_by_scoring_other_patients_or_none(in_use):
    table = network(3, 4000)
    table["a"] = blurred(table, 1, 1.0)
    easy = (table.site == "S01") | ((table.site == "S00") & (abs(logit(table.p) + 2.2) > 1))
    study = {"models": ["a", "p"]}
    sites = decided(table.assign(p=table.p.where(easy)), study, in_use=in_use, missing_score="drop")
    assert sites.model.tolist() == ["a", "p", "a"]


@pytest.mark.parametrize("in_use", ["a", None])
def test_a_model_cannot_win_by_skipping_the_sickest(in_use):
    table = network(1, 20_000)
    table = table.assign(
        a=blurred(table, 1, 0.8), p=table.p.where(table.p < table.p.quantile(0.92))
    )
    assert (
        decided(table, {"models": ["a", "p"]}, in_use=in_use, missing_score="drop").model.item()
        == "a"
    )


def test_a_model_cannot_win_by_a_cutoff_that_suits_other_patients():
    table = network(1, 20_000)
    in_icu = table.id % 10 < 3
    table = table.assign(
        a=table.p.where(in_icu), p=table.p.where(in_icu, expit(logit(table.p) + 1.3))
    )
    sites = decided(table, {"models": ["a", "p"]}, in_use="a", missing_score="drop")
    assert sites.action.item() == "keep"


@pytest.mark.parametrize(("scored", "action"), [(85, "adopt"), (50, "treat_all")])
def test_a_useful_model_with_gaps_is_not_passed_over_in_silence(scored, action):
    table = network(1, 20_000, mean=-2.3)
    table["p"] = table.p.where(table.id % 100 < scored)
    row = decided(table, {"models": ["noise", "p"]}, in_use="noise", missing_score="drop").iloc[0]
    assert (row.action, "p may help" in row.reason) == (action, action != "adopt")


def test_tiny_sites_with_no_model_take_the_networks_best_and_expect_a_gain():
    table = network(300, 12)
    table["worse"] = expit(logit(blurred(table, 1)) + 1.2)
    sites = decided(table, {"models": ["p", "worse"]})
    assert (sites.model == "p").mean() >= 0.95
    assert sites.new_gain[sites.action == "adopt"].min() > 0


def test_the_networks_total_is_of_all_its_patients():
    table = network(5, 2000)
    table["a"] = table.p.where(table.site == "S00")
    result = nb.run(table, outcome="y", models=["a", "p"], by="site", cost_ratio=9, in_use="a")
    sites = result.decisions[1:]
    assert f"finding {100 * (sites.new_gain - sites.gain).mean():.1f} more" in said(result)


def test_noise_that_harms_the_network_is_retired_at_its_small_sites():
    sites = decided(network(30, 400, mean=-2.4), {"models": "noise"})
    assert (sites.action == "treat_all").mean() > 0.6


@pytest.mark.slow
def test_the_pooled_sites_get_the_instructions_though_they_were_counted_by_race():
    table = network(5, 1000, 1.2).assign(race=["A", "B"] * 2500)
    result = nb.run(
        table, outcome="y", models="p", by="site,race", pool="site", thresholds=0.1, cost_ratio=9
    )
    assert "What to do by site: recalibrate in 5. site Gain now Gain after What to do S" in said(
        result
    )
    assert not re.search(r"S\d+, [AB] ", said(result))


def test_models_of_different_patients_are_not_ranked():
    table = network(1, 8000).assign(arm=["a", "b"] * 4000)
    row = decided(table, {"model_column": "arm", "independent": True}).iloc[0]
    assert (row.action, row.model, "cannot be compared" in row.reason) == (None, None, True)


def test_where_the_live_model_is_not_in_use_none_is():
    table = network(2, 3000)
    table = table.assign(a=table.p.where(table.site == "S00"))
    sites = decided(table, {"models": ["a", "p"]}, in_use="a")
    assert sites[["in_use", "action"]].values.tolist() == [["a", "keep"], [None, "adopt"]]
    result = nb.run(table, outcome="y", models="a", by="site", cost_ratio=9)
    assert result.remedies.action[2] is None
    assert "wait for more data" not in said(result)


@pytest.mark.parametrize(("scored", "live"), [(1, None), (4, None), (19, None), (60, "a")])
@pytest.mark.parametrize("long", [False, True])
def test_a_few_stray_scores_do_not_make_a_model_live(scored, live, long):
    table, study = network(2, 3000).assign(id=range(6000)), {"models": ["a", "p"]}
    table["a"] = table.p.where(table.id < 3000 + scored)
    if long:
        table = table.melt(["id", "site", "y"], ["a", "p"], "model", "score").dropna()
        study = {"models": "score", "model_column": "model"}
    row = decided(table, study, in_use="a", missing_score="drop").loc["S01"]
    assert row.in_use == live
    if not live:
        assert (row.action, row.model, row.rows) == ("adopt", "p", 3000)


def test_an_unknown_live_model_is_refused():
    with pytest.raises(nb.UsageError, match='the study has no model "q"'):
        decided(network(1, 100), in_use="q")


def test_the_better_default_is_taken():
    table = copies((6, 1, 0.3), (94, 0, 0.3)).assign(site="A")
    counts = nb.count(table, outcome="y", models="p")
    row = nb.decisions(counts, cost_ratio=9, harm={"p": 0.01}).iloc[0]
    assert (row.action, row.new_gain) == ("treat_none", 0)


def test_a_marker_of_noise_gets_no_rule():
    rng, actions = np.random.default_rng(0), []
    for rows in [300, 3000, 30_000] * 10:
        table = pd.DataFrame({"y": rng.random(rows) < 0.3, "m": rng.normal(100, 15, rows).round()})
        counts = nb.count(table, outcome="y", marker="m", thresholds=0.25)
        actions += nb.decisions(counts, decision_threshold=0.25).action.tolist()
    assert set(actions) == {"treat_all", "more_data"}


@pytest.mark.parametrize("capacity", [0.02, 0.1])
def test_an_advised_cutoff_is_within_capacity(capacity):
    table = network(4, 5000)
    sites = decided(table, capacity=capacity)
    flagged = (table.p >= table.site.map(sites.cutoff)).groupby(table.site).mean()
    assert flagged.between(0.8 * capacity, capacity).all()


def test_a_stratum_that_may_be_chance_is_not_retired():
    sites = [cells(tp=30, fp=100, fn=20, tn=350).assign(site=f"S{at}") for at in range(40)]
    table = pd.concat([*sites, cells(tp=4, fp=110, fn=2, tn=384).assign(site="unlucky")])
    result = nb.run(table, outcome="y", models="p", by="site", cost_ratio=9)
    assert "it may be chance, in unlucky" in said(result)
    assert result.remedies.action.iloc[-1] == "more_data"
    assert "does harm" not in said(result)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("by", "pool"), [(["site", "age"], None), (["age", "site"], "site")], ids=["first", "pooled"]
)
def test_only_one_grouping_gets_instructions(by, pool):
    table = network(5, 3000).assign(age=["young", "old", "old"] * 5000)
    table["p"] = table.p.mask(table.age == "young", expit(logit(table.p) + 1.5))
    result = nb.run(table, outcome="y", models="p", by=by, pool=pool, thresholds=0.1, cost_ratio=9)
    advised, findings = visible(rendered(result)).split("Where and for whom does it fail?")
    assert "young" not in advised.split("What should we do?")[1]
    assert "For young, the same score means a lower" in findings
    assert said(result).count("young") == said(result).count("another risk in young") == 1
    assert re.findall(r"What to do by (\w+)", said(result)) == ["site"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "share"),
    [("30 x 400, shift 0.9", 0.85), ("30 x 400, shift 0.9, SD 0.5", 0.85), ("100 x 50, SD 1", 0.5)],
)
def test_the_decisions_win_most_of_what_there_is_to_win(name, share):
    found = outcome(NETWORKS[name], 20)
    assert found.truth >= share * (found.best - found.today)
    assert found.after >= found.one_rule - 0.02
    assert (found.promised <= 1.2 * found.truth, found.covered >= 93) == (True, True)


@pytest.mark.slow
def test_choosing_among_many_equals_promises_no_more_than_comes_true():
    found = outcome(NETWORKS["5 x 400, six equal, none live"], 30)
    assert (found.promised <= 1.2 * found.truth, found.covered >= 93) == (True, True)
