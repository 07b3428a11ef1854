"""Rounding does not mislead: the page's intervals hold those of the tables, in every design."""

import re

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis.rounding_rule import RoundingRule
from tests.report.pages import by_cell, embedded, rendered, visible

pytestmark = pytest.mark.usefixtures("without_the_slow_parts")

SIZES = {"large": 6000, "A": 900, "B": 300, "C": 90, "D": 40, "E": 11, "tiny": 4}
PRINTED = 5.01e-5  # half of the last digit in the page's data
DESIGNS = {
    "plain": {},
    "weights": {"weight": "weight"},
    "patients with many rows": {"patient": "patient"},
    "time to event": {"time": "days", "horizon": 20},
    "case-control": {"prevalence": 0.05},
    "a capacity and a harm": {"capacity": 0.2, "harm": {"b": 0.01}},
    "a marker": {"models": "a", "marker": "b"},
    "a model with gaps": {"models": ["a", "gappy"], "missing_score": "drop"},
}


def test_the_rule_is_midpoint_6_above_12():
    counts = np.array([0, 1, 10, 12, 13, 18, 19, 1000])
    assert RoundingRule(11).rounded(counts).tolist() == [6, 6, 6, 6, 15, 15, 21, 999]
    assert RoundingRule(0).rounded(counts).tolist() == counts.tolist()
    assert RoundingRule(20).limit == 24


def run(make_rows, **settings):
    rows, rng = make_rows(SIZES), np.random.default_rng(2)
    rows = rows.assign(
        weight=rng.lognormal(0, 0.7, len(rows)),
        days=rng.integers(1, 60, len(rows)),
        gappy=rows.b.where(rows.site != "B"),
    )
    if "patient" in settings:
        rows["patient"] = rows.index // 3
    job = {"outcome": "ill", "models": ["a", "b"], "by": "site", "thresholds": "0.02:0.9:0.04"}
    return nb.run(rows, **job | settings, decision_threshold=0.1, in_use="a")


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("design", DESIGNS)
def test_the_page_agrees_with_the_tables(make_rows, design):
    result = run(make_rows, **DESIGNS[design])
    data = embedded(page := rendered(result))
    sites, table = data["groupings"][1], result.curves.query("by == 'site'")
    assert {"large", "A", "B", "C"} <= {*sites["names"]} <= {*SIZES} - {"tiny"}
    order = pd.MultiIndex.from_product(
        [sites["names"], result.study.model_names, data["thresholds"]]
    )
    table = table.set_index(["site", "model", "threshold"]).reindex(order)
    keys = [data["verdicts"][int(at)]["key"] for at in sites["verdict"]]
    verdicts = pd.Series(keys).replace("suspect", "harmful")
    assert verdicts.tolist() == table.verdict.fillna("unknown").tolist()
    for name in ("gain", "net_benefit"):
        exact, low, high = (table[name + end].to_numpy() for end in ("", "_low", "_high"))
        assert (np.isnan(sites[f"{name}_low"]) == np.isnan(low)).all()
        assert not (sites[f"{name}_low"] > low + 1e-9).any()
        assert not (sites[f"{name}_high"] < high - 1e-9).any()
        assert not (sites[name] * exact < 0).any()
    # A large stratum keeps its figures, and an interval that is not much wider.
    own, at = table.loc["A", "a", 0.1], order.get_loc(("A", "a", 0.1))
    width = own.gain_high - own.gain_low
    assert sites["gain"][at] == pytest.approx(own.gain, abs=0.3 * width)
    assert sites["gain_high"][at] - sites["gain_low"][at] < 2 * width
    # The advice has the same figure as the stratum's table.
    figure = "{:.2f} ({:.2f} to {:.2f})".format(
        *(100 * sites[f"gain{e}"][at] for e in ("", "_low", "_high"))
    )
    assert figure.replace("-", "−") in re.search("<bdi>A</bdi></th><td class=.advice.*", page)[0]


def test_calibration_holds_the_exact_intervals(make_rows):
    result = run(make_rows)
    sites = embedded(rendered(result))["groupings"][1]
    bins, table = sites["calibration"] | {"names": sites["names"]}, result.calibration
    for row in table[table.site.isin(sites["names"]) & (table.model == "a")].itertuples():
        cell = (
            sites["names"].index(row.site),
            0,
            bins["bins"][0].index([row.risk_from, row.risk_to]),
        )
        point, low, high = (by_cell(bins, f"observed{e}", 2)[cell] for e in ("", "_low", "_high"))
        assert np.isnan(low) == (row.rows <= 12)
        assert np.isnan(point) == (min(row.events, row.rows - row.events) <= 12)
        assert not low > row.observed_low + 1e-9
        assert not high < row.observed_high - 1e-9


def test_with_few_events_the_interval_stands_alone_beside_the_verdict_and_the_advice(make_rows):
    result = run(make_rows)
    page = rendered(result)
    sites = embedded(page)["groupings"][1]
    few = result.summary.query("model == 'a' and events <= 12 and n >= 11").site
    assert set(few) == {"D", "E"}
    for at in map(sites["names"].index, few):
        for column in ("gain", "net_benefit", "prevalence", "auroc", "observedExpected"):
            assert np.isnan(by_cell(sites, column, 2)[at]).all()
        assert np.isfinite(by_cell(sites, "gain_high", 2)[at]).all()
    for site in set(SIZES) - {"tiny"}:
        assert f'<bdi>{site}</bdi></th><td class="advice' in page
    assert visible(page).count("rounded") == 1


def test_all_patients_stay_exact_and_so_does_every_stratum_with_no_limit(make_rows):
    result = run(make_rows)
    models = result.curves.query("model in ('a', 'b')")
    rounded, exact = (embedded(rendered(result, min_patients=n)) for n in (11, 0))
    for column in ("gain", "gain_low", "net_benefit_high"):
        overall, sites = (rows[column] for _, rows in models.groupby("by"))
        assert rounded["groupings"][0][column] == pytest.approx(overall.to_numpy(), abs=PRINTED)
        assert exact["groupings"][1][column] == pytest.approx(sites.to_numpy(), abs=PRINTED)
    assert sorted(exact["groupings"][1]["rows"][::2]) == sorted(SIZES.values())


def test_patients_are_counted_and_not_their_rows_or_weights(make_rows):
    rows = make_rows({"A": 300, "B": 310, "C": 400}).assign(weight=100.0)
    rows["patient"] = np.where(rows.site == "C", -(rows.index % 10), rows.index + 1)
    job = {"outcome": "ill", "models": "a", "by": "site", "thresholds": 0.2}
    for result in (
        nb.run(rows, **job, patient="patient"),
        nb.run(rows[:612], **job, weight="weight"),
    ):
        assert embedded(rendered(result))["groupings"][1]["names"] == ["A", "B"]


def test_a_stratum_with_no_outcomes_keeps_its_name_if_it_is_large(make_rows):
    rows = make_rows({"A": 3, "B": 20, "C": 30, "D": 30})
    rows["ill"] = rows["ill"].where(rows.site.isin(["B", "C"]))
    result = nb.run(rows, outcome="ill", models="a", by="site", thresholds=0.2)
    assert embedded(rendered(result))["groupings"][1]["names"] == ["B", "C", "D"]


def test_a_large_stratum_keeps_its_decision_where_the_live_model_scored_few(make_rows):
    rows = make_rows({"A": 900, "B": 900})
    rows["b"] = rows.b.where(rows.index < 905)
    result = nb.run(rows, outcome="ill", models=["a", "b"], by="site", cost_ratio=9, in_use="b")
    advice = re.search("<bdi>B</bdi></th><td class=.advice.*", rendered(result))[0]
    assert visible(f"</style>{advice}").endswith("to show why––")
