"""Each stratum against the rest of its grouping, and the intervals of sensitivity and the like."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import netbenefit_spark as nb
from benchmarks.subgroups import DESIGNS, coverage_in_strata, grouped, observed_as
from tests.report.pages import rendered, visible

pytestmark = pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution")
JOB = {"outcome": "y", "models": "risk", "by": "group", "thresholds": 0.1, "cost_ratio": 9}
SHARES = "sensitivity", "specificity", "ppv", "npv"


def network(shift=0.62, size=30_000):
    return grouped(size, -3, shift, np.random.default_rng(0))


def test_women_and_men_in_the_stroke_trial(ist):
    result = nb.run(ist, outcome="dead_14d", models="risk_14d", by="sex", cost_ratio=9)
    women, men = result.disparities.itertuples()
    assert women.sensitivity_difference == pytest.approx(0.073177, abs=1e-6)
    assert men.specificity_difference == pytest.approx(7624 / 9539 - 5939 / 8113)
    totals = ist.dropna(subset="dead_14d").groupby("sex")[["dead_14d", "risk_14d"]].sum()
    own = totals.dead_14d / totals.risk_14d
    assert women.observed_expected_ratio == pytest.approx(own["F"] / own["M"])
    assert (women.differs, men.differs) == (False, False)
    curve = result.curves.query("sex == 'F' and model == 'risk_14d' and threshold == 0.1").iloc[0]
    cells = [(672, 242), (5939, 2174), (672, 2174), (5939, 242)]
    for name, (part, other) in zip(SHARES, cells, strict=True):
        wilson = stats.binomtest(part, part + other).proportion_ci(method="wilson")
        assert [curve[f"{name}_low"], curve[f"{name}_high"]] == pytest.approx(wilson)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("design", DESIGNS[:4] + DESIGNS[5:])
@pytest.mark.parametrize(("shift", "named"), [(0.62, ["b"]), (0, []), (-0.62, ["b"])])
def test_only_the_group_that_is_scored_wrongly_is_named(design, shift, named):
    rows = network(shift)
    table = nb.run(**JOB | observed_as(design, rows, np.random.default_rng(1))).disparities
    assert table.group[table.differs].tolist() == named
    assert table.observed_expected_ratio_low.notna().all()
    assert (
        table.specificity_difference.isna().all()
        == (design == "alerts")
        == table.reason.notna().all()
    )


def test_the_cases_missed_are_those_that_the_true_risk_would_flag():
    rows = network(size=200_000)
    own = rows[rows.group == "b"]
    missed = own.y[(own.risk < 0.1) & (special.expit(special.logit(own.risk) + 0.62) >= 0.1)].sum()
    result = nb.run(rows, **JOB)
    (found,) = result.disparities.query("differs").itertuples()
    assert (found.cases_missed, found.needless_interventions) == (pytest.approx(missed, rel=0.1), 0)
    said = visible(rendered(result, min_patients=0))
    assert "For b, the same score means a higher risk than in the rest (1.7 times)" in said
    assert f"about {round(found.cases_missed, -1):.0f} true cases were missed" in said


@pytest.mark.parametrize("shares", [[0.55, 0.35, 0.1], [0.2, 0.6, 0.2]])
def test_a_large_bad_group_does_not_make_the_others_differ(shares):
    rng, rows = np.random.default_rng(0), network(0, 60_000)
    rows["group"] = rng.choice([*"abc"], len(rows), p=shares)
    table = nb.run(
        rows.assign(risk=rows.risk.mask(rows.group == "b", rows.risk / 2)), **JOB
    ).disparities
    assert table.differs.tolist() == [False, True, False]
    assert table.observed_expected_ratio_high[0] < 1 / 1.2
    assert "comes from another stratum" in table.reason[0]


def test_a_bad_hospital_is_no_bias_against_its_patients(tmp_path):
    rng, rows = np.random.default_rng(0), network(0, 60_000)
    is_bad = rng.random(len(rows)) < np.where(rows.group == "b", 0.8, 0.1)
    rows = rows.assign(hospital=np.where(is_bad, "bad", "good"), risk=rows.risk / (1 + is_bad))
    table = nb.run(rows, **JOB | {"by": ["hospital,group", "hospital"]}).disparities
    assert table[table.differs].by.tolist() == ["hospital", "hospital"]
    assert "another risk in bad." in " ".join(str(nb.run(rows, **JOB | {"by": "hospital"})).split())


def test_a_marker_is_compared_by_its_fitted_risk():
    rows = network()
    job = JOB | {"models": None, "marker": "points"}
    table = nb.run(rows.assign(points=(3 * np.log(rows.risk)).round()), **job).disparities
    assert table.group[table.differs].tolist() == ["b"]


def test_what_cannot_be_compared_has_its_reason():
    rows = network()
    assert nb.run(rows, **JOB | {"by": None}).disparities.empty
    for more, changed, reason in [
        ({"prevalence": 0.02}, rows, "given prevalence"),
        ({}, rows.assign(group="a"), "no other stratum"),
        ({}, rows.assign(y=rows.y * (rows.group != "b")), "likely mistake"),
    ]:
        table = nb.run(changed, **JOB | more).disparities
        assert (table.differs.any(), table.reason.str.contains(reason).any()) == (False, True)


@given(st.lists(st.tuples(*[st.integers(0, 40)] * 4).filter(sum), min_size=2, max_size=5))
def test_the_rest_is_the_other_strata_added_up(tables):
    cells = [(1, 0.3), (0, 0.3), (1, 0.05), (0, 0.05)]
    rows = pd.DataFrame(
        [(at, *cell) for at, table in enumerate(tables) for cell in np.repeat(cells, table, 0)],
        columns=["group", "y", "risk"],
    )
    job = JOB | {"as_meant": "risk"}
    apart, joined = (
        nb.run(each, **job).disparities.loc[:0, "observed_expected":"specificity_difference_high"]
        for each in (rows, rows.assign(group=rows.group.clip(0, 1)))
    )
    pd.testing.assert_frame_equal(apart, joined, atol=1e-9)
    for name in ("observed_expected_ratio", "sensitivity_difference"):
        assert not (apart[f"{name}_low"] > apart[name] + 1e-12).any()
        assert not (apart[f"{name}_high"] < apart[name] - 1e-12).any()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("design", DESIGNS)
def test_the_intervals_cover_the_truth(design):
    shares = coverage_in_strata(design, 600, -3, sites=200)
    assert len(shares) >= 4
    assert min(shares.values()) >= 0.93


def test_the_defaults_have_no_doubt_about_what_they_do_by_rule():
    curves = nb.run(network(), **JOB | {"by": None}, capacity=0.2).curves.set_index("model")
    ends = curves[["sensitivity_low", "sensitivity_high"]]
    assert ends.loc[["treat_all", "treat_none"]].to_numpy() == pytest.approx(
        np.array([[0.2] * 2, [0, 0]])
    )
    everyone = curves.loc["treat_all"]
    assert everyone.npv_low == pytest.approx(1 - everyone.ppv_high)


def test_the_report_names_the_group_and_gives_no_numbers_where_events_are_few(tmp_path):
    for fewest, has_numbers in [(11, True), (1000, False)]:
        nb.run(network(), **JOB, min_patients=fewest).report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "the same score means a higher risk than in the rest" in page
        assert ("Sensitivity there is" in page) == has_numbers


def test_a_few_patients_are_never_named():
    rows = pd.DataFrame({"y": 1, "group": ["a"] * 200 + ["b"], "risk": [0.2] * 200 + [0.6]})
    table = nb.run(rows, **JOB, as_meant="risk").disparities
    assert (table.differs[1], table.reason[1]) == (False, "too few patients or events to be named")
