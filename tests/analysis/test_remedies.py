"""What each stratum should do."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import netbenefit_spark as nb
from benchmarks import advice
from netbenefit_spark.analysis.decisions.actions import HARDLY_MATTERS
from netbenefit_spark.pipeline import demo
from tests.tables import DESIGNS, cells, copies, risks, row_at, said, worth


def remedy(table, threshold=0.1, study=None, **options):
    counts = nb.count(table, **{"outcome": "y", "models": "p"} | (study or {}))
    return nb.remedies(counts, decision_threshold=threshold, **options).iloc[0]


def test_the_stroke_trial(ist):
    counts = nb.count(ist, outcome="dead_14d", models=["risk_14d", "risk_6m"], by="country")
    table = (
        nb.remedies(counts, cost_ratio=9).fillna({"country": ""}).set_index(["model", "country"])
    )
    assert table.action["risk_14d", ""] == "keep"
    # From fits to the rows: the cut-off, and the gain before and after. The last is apparent.
    # A country is drawn a little towards the others.
    fits = {
        "": (0.2863, 0.0193, 0.0383),
        "UK": (0.2772, 0.022, 0.0391),
        "SWED": (0.4255, -0.025, 0.0194),
    }
    for country, (cutoff, before, after) in fits.items():
        row = table.loc["risk_6m", country]
        assert row.action == "recalibrate"
        assert (row.cutoff, row.gain) == (
            pytest.approx(cutoff, rel=0.07),
            pytest.approx(before, abs=1e-4),
        )
        assert row.new_gain_low < after < row.new_gain_high
        assert before < row.new_gain < after + 0.003
        assert expit(row.intercept + row.slope * logit(row.cutoff)) == pytest.approx(0.1)


def test_the_demo_retires_the_vendor_at_eastgate():
    rows = pd.concat(map(demo.admissions, range(60)))
    result = nb.run(
        rows, outcome="sepsis", models="vendor_score", by=["hospital", "age_band"], cost_ratio=9
    )
    hospitals = result.remedies.query("by == 'hospital'").set_index("hospital")
    assert hospitals.action["Eastgate"] == "treat_none"
    there = rows[(rows.hospital == "Eastgate") & (rows.vendor_score >= 0.1)].sepsis.dropna()
    share = 1 - there.mean() / 0.1
    assert hospitals.tipping_point["Eastgate"] == pytest.approx(share)
    text = said(result)
    assert re.search(r"Eastgate −[\d.]+ 0.00 Retire it and treat no one", text)
    assert f"already prevents more than {int(share * 100)}% of these events" in text
    total = ((hospitals.new_gain - hospitals.gain) * hospitals.n).sum()
    assert (
        text.count("would gain the network"),
        f"or about {round(total, -1):.0f} in all" in text,
    ) == (1, True)


@pytest.mark.parametrize(("study", "options"), DESIGNS.values(), ids=DESIGNS)
def test_each_design_finds_the_true_cutoff(study, options):
    for shift in (-1.5, 1.5):
        row = remedy(risks(0, 8000, shift), study=study, **options)
        assert row.action == "recalibrate"
        assert logit(row.cutoff) == pytest.approx(logit(0.1) + shift, abs=0.2)
        assert row.new_gain_low < 0.039 < row.new_gain_high  # the gain of the true risk
        assert np.isnan(row.tipping_point) == (shift < 0)
    assert remedy(risks(0, 8000), study=study, **options).action == "keep"


@pytest.mark.parametrize(("mean", "action"), [(-3.5, "treat_none"), (-1.5, "treat_all")])
def test_noise_gives_way_to_the_better_default(mean, action):
    table = risks(1, 5000, mean=mean).assign(p=risks(2, 5000).noise)
    row = remedy(table)
    assert (row.action, row.new_gain, row.gain_high < 0) == (action, 0, True)
    assert row[["cutoff", "intercept", "slope", "rows_needed"]].isna().all()


def test_a_model_that_ranks_but_costs_too_much_is_retired():
    row = remedy(risks(1, 5000, mean=-3.5), harm={"p": 0.05})
    assert (row.action, row.reason) == ("treat_none", "it does harm, and no cut-off rescues it")


def test_a_cutoff_is_found_where_no_logistic_curve_fits():
    table = copies(
        (100, 1, 0.001),
        (4900, 0, 0.001),
        (100, 1, 0.6),
        (4900, 0, 0.6),
        (300, 1, 0.62),
        (300, 0, 0.62),
    )
    row = remedy(table, as_meant="p")
    assert (row.action, row.cutoff) == ("recalibrate", 0.62)
    assert row.new_gain == pytest.approx((300 - 300 / 9) / len(table))
    assert row.tipping_point == pytest.approx(1 - 100 / 500)  # of the rows that lose their alert


@pytest.mark.slow
@pytest.mark.parametrize("tp", [8, 10])  # far from a verdict, and just short of one
def test_the_rows_needed_would_probably_settle_it(tp):
    small = np.array([tp, 50, 4, 140])
    row, rng = remedy(cells(*small)), np.random.default_rng(0)
    assert (row.action, row.cutoff, row.new_gain) == ("more_data", 0.1, row.gain)
    more = (rng.multinomial(row.rows_needed, truth) for truth in rng.dirichlet(small, 25))
    assert np.mean([remedy(cells(*small + rows)).action != "more_data" for rows in more]) >= 0.7


def test_a_choice_that_hardly_matters_needs_no_more_data():
    row = remedy(cells(tp=5, fp=45, fn=2000, tn=50_000), as_meant="p")
    assert (row.action, row.reason) == ("keep", HARDLY_MATTERS)
    assert remedy(risks(0, 500), 0, {"thresholds": 0}).reason == HARDLY_MATTERS


def test_what_cannot_be_judged_says_why():
    table = risks(0, 3000, 1.5)
    row = remedy(table, study={"patient": "id"}, prevalence=0.1)
    assert (row.action, row.reason) == (None, "no interval: clustered rows with a given prevalence")
    row = remedy(table.assign(id=table.id % 5), study={"patient": "id"})
    assert (row.action, "fewer than 10 groups" in row.reason) == ("more_data", True)
    table = risks(0, 3000).assign(p=lambda rows: rows.p.mask(rows.y & (rows.id % 8 > 0)))
    row = remedy(table, 0.02, as_meant="p")
    assert (row.action, "--missing-score" in row.reason) == (None, True)
    with pytest.raises(nb.UsageError, match="need a decision threshold"):
        nb.remedies(nb.count(table, outcome="y", models="p"))


def test_advice_is_repeatable_and_does_not_depend_on_other_models():
    table = risks(0, 3000, 1.5).assign(site=lambda rows: rows.id % 5)
    both, again, alone = (
        nb.remedies(nb.count(table, outcome="y", models=models, by="site"), cost_ratio=9)
        for models in (["noise", "p"], ["noise", "p"], ["p"])
    )
    pd.testing.assert_frame_equal(both, again)
    pd.testing.assert_frame_equal(both[both.model == "p"].reset_index(drop=True), alone)


def test_untreated_rows_with_weights_undo_the_effect_of_alerts():
    table, rng = risks(0, 100_000, mean=-3.2), np.random.default_rng(1)
    flagged = table.p >= 0.1
    treated = flagged & (rng.random(len(table)) < 0.8)
    seen = table.assign(y=table.y & ~(treated & (rng.random(len(table)) < 0.7)), treated=treated)
    naive = remedy(seen)
    assert naive.gain_high < 0 < naive.tipping_point < 0.8 * 0.7
    seen["w"] = np.where(flagged, 1 / 0.2, 1)
    row = remedy(seen, study={"where": "not treated", "weight": "w"})
    assert row.action == "keep"
    assert row.gain_low < worth(table, 0.1).mean() < row.gain_high


def test_a_random_share_takes_alerts_away_and_so_has_a_tipping_point():
    table = risks(0, 20_000, mean=-1)
    top = table.p.rank(ascending=False) <= 1000
    result = nb.run(
        table.assign(y=table.y & ~(top & (table.id % 4 > 0))),
        outcome="y",
        models="p",
        cost_ratio=9,
        capacity=0.05,
    )
    row, curve = result.remedies.iloc[0], row_at(result.curves, 0.1)
    events = curve.tp / (1 - row.tipping_point)  # with these, the two would tie
    benefit = events - (1000 - events) / 9
    assert benefit == pytest.approx(0.05 * (benefit + curve.fn - curve.tn / 9))
    assert "Retire it and treat a random 5%, unless acting on its alerts" in said(result)
    assert "alert for the worst scores that capacity allows." in said(result)


def test_signs_of_broken_input_come_with_the_advice():
    table = risks(0, 3000)
    assert (
        "check its input"
        in remedy(table.assign(p=table.true.rank(ascending=False) / 15_000), as_meant="p").reason
    )
    assert "check the labels" in remedy(table.assign(y=False)).reason


def test_a_marker_that_adds_nothing_is_not_kept():
    assert (
        remedy(risks(0, 20_000).assign(m=5), 0.3, {"models": None, "marker": "m"}).action
        == "treat_none"
    )


@pytest.mark.slow
def test_the_advice_keeps_its_promises_in_a_network_of_mixed_faults():
    for size in (200, 1800):
        sites = advice.advised(size, 200)
        assert (sites.new_gain - sites.gain).sum() < 1.2 * (sites.after - sites.today).sum()
        assert sites.groupby("kind").covered.mean().min() >= 0.93
    assert sites.query("kind == 'calibrated'").changed.mean() <= 0.05
    assert sites.query("kind.str.startswith('too')").changed.mean() >= 0.9


def test_a_marker_is_never_retired_where_it_seems_to_gain():
    rng, n = np.random.default_rng(0), 120_000
    points = rng.poisson(3, n)
    ill = rng.random(n) < 1 / (1 + np.exp(3 - 0.3 * points))
    rows = pd.DataFrame({"site": np.arange(n) % 200, "ill": ill, "points": points})
    found = nb.remedies(nb.count(rows, outcome="ill", marker="points", by="site"), cost_ratio=9)
    unclear = found[(found.gain > 0) & (found.gain_low < 0)]
    assert set(unclear.action) - {"recalibrate"} == {"keep"}
