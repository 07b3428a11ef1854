"""A reader has the page alone, and tries to work out a small count."""

import re

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.report.disclosure.rounding import Rounding
from tests.report.pages import by_cell, embedded, rendered, visible

pytestmark = pytest.mark.usefixtures("without_the_slow_parts")

MODELS = ["a", "b", "c"]
JOB = {"outcome": "ill", "models": MODELS, "thresholds": "0.1:0.5:0.004"}


def network(events, patients):
    """Site S has the secret. Its patients score high, so that every threshold shows them."""
    rng, sites = np.random.default_rng(0), {"A": 4000, "S": patients, "B": 3000, "C": 2000}
    site = np.repeat(list(sites), list(sites.values()))
    risk = np.where(site == "S", 0.9, rng.beta(1, 2, len(site)))
    ill = rng.random(len(site)) < risk
    ill[site == "S"] = np.arange(patients) < events
    scores = {name: risk ** rng.uniform(0.5, 2, len(site)) for name in MODELS}
    return pd.DataFrame({"site": site, "ill": ill, "north": np.isin(site, ["C", "S"]), **scores})


def guess(page, whole, parts):
    """Estimate the events of a `whole` stratum that lie in none of its `parts`.

    Patients times net benefit is TP less the odds times FP. So the difference is a straight line
    in the odds, and all models and thresholds together average the rounding out.
    """
    data = embedded(page)
    benefit = {
        name: values
        for grouping in data["groupings"]
        for name, values in zip(
            grouping["names"],
            by_cell(grouping, "net_benefit", 3) * by_cell(grouping, "rows", 3),
            strict=True,
        )
    }
    rest = (benefit[whole] - sum(benefit[part] for part in parts)).ravel()
    odds = np.tile([t / (1 - t) for t in data["thresholds"]], 3)
    return np.polyfit(odds[~np.isnan(rest)], rest[~np.isnan(rest)], 1)[1]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("patients", [10, 200, 5000], ids=["not listed", "listed", "the largest"])
@pytest.mark.parametrize(
    ("by", "whole", "parts"), [(["site"], "All patients", "ABC"), (["site", "north"], "true", "C")]
)
def test_subtraction_over_all_models_and_thresholds_learns_nothing(
    monkeypatch, patients, by, whole, parts
):
    def guesses():
        tables = (network(events, patients) for events in (2, 8))
        return [
            guess(rendered(nb.run(t, **JOB, by=by, as_meant=MODELS)), whole, parts) for t in tables
        ]

    few, more = guesses()
    assert abs(more - few) < 1
    # The attack is a real one: rounding alone does not stop it.
    monkeypatch.setattr(Rounding, "_taken_in", lambda *_: (0, 0))
    few, more = guesses()
    assert abs(more - few - 6) < 1


def test_ist_gives_no_hospital_s_few_deaths(ist):
    result = nb.run(ist, outcome="dead_14d", models="risk_14d", by="hospital", cost_ratio=9)
    deaths = (
        ist.dropna(subset="dead_14d")
        .groupby(ist.hospital.astype(str))
        .dead_14d.agg(["sum", "size"])
    )
    hospitals = embedded(rendered(result))["groupings"][1]
    assert set(hospitals["names"]) == set(deaths.index[deaths["size"] >= 11])
    deaths = deaths.loc[hospitals["names"]].assign(shown=hospitals["rows"])
    few = (deaths["sum"] <= 10).to_numpy()
    assert few.sum() > 250
    assert np.isnan(hospitals["prevalence"][few]).all()
    # Hospitals of one rounded size have the same figures, whether none died there or ten.
    at = deaths[few & (deaths["size"] < 24)].reset_index()
    bounds = pd.Series(hospitals["prevalence_high"][few & (deaths["size"] < 24)])
    assert at["sum"].nunique() > 4
    assert (bounds.groupby(at.shown).nunique() == 1).all()


def test_moving_a_death_between_small_hospitals_changes_no_figure(make_rows):
    rows = make_rows({"A": 500, "B": 47, "C": 47})
    rows.loc[500:, ["ill", "a", "b"]] = 0, 0.05, 0.05
    rows.loc[[500, 547, 548], ["ill", "a"]] = [[1, 0.7], [1, 0.3], [1, 0.01]]
    other = rows.copy()
    other.loc[[500, 560], "site"] = "C", "B"

    def differences(fewest):
        job = {"outcome": "ill", "models": ["a", "b"], "by": "site", "cost_ratio": 9}
        pages = (rendered(nb.run(table, **job), min_patients=fewest) for table in (rows, other))
        first, second = (embedded(page)["groupings"][1] for page in pages)
        # Verdicts are exact, and an interval is cut at 0 to agree with its verdict.
        differs = first["verdict"] != second["verdict"]
        for sites in (first, second):
            sites |= sites["calibration"]
            sites["gain_low"][differs] = sites["gain_high"][differs] = sites["verdict"][differs] = 0
        arrays = (name for name in first if isinstance(first[name], np.ndarray))
        return {n for n in arrays if not np.array_equal(first[n], second[n], equal_nan=True)}

    assert differences(11) == set()
    assert differences(0) > {"prevalence", "net_benefit", "observed"}


@pytest.mark.parametrize("long", [False, True])
def test_two_models_do_not_give_the_site_that_one_of_them_lacks(make_rows, long):
    def seen(events):
        rows = make_rows({"A": 300, "B": 296, "tiny": 4}).rename_axis("id").reset_index()
        rows["ill"] = np.where(rows.site == "tiny", rows.id >= 600 - events, rows.id % 8 == 0) * 1
        rows.loc[0:8, "ill"] = 0  # 73 events in the other 596
        rows["b"] = rows.b.where(rows.site != "tiny")
        job = {"models": ["a", "b"]}
        if long:
            rows = rows.melt(["id", "site", "ill"], ["a", "b"], "name").dropna()
            job = {"models": "value", "model_column": "name", "patient": "id"}
        page = rendered(nb.run(rows, outcome="ill", by="site", cost_ratio=9, **job))
        overall = embedded(page)["groupings"][0]
        assert not re.search(r"\b(596|73|[1-9] of)\b|tiny", visible(page).split("At what thr")[0])
        return [*overall["rows"], *overall["prevalence"]]

    assert seen(1) == seen(3) == [597, 597, seen(1)[2], seen(1)[2]]


def test_a_few_rows_left_out_are_not_counted_on_the_page(make_rows):
    def page(pending, unscored):
        rows = make_rows({"A": 300, "B": 300})
        extra = rows[:pending].assign(ill=np.nan), rows[:unscored].assign(a=np.nan, ill=1)
        job = {"outcome": "ill", "models": "a", "by": "site", "thresholds": 0.2}
        return rendered(nb.run(pd.concat([rows, *extra]), **job, missing_score="drop"))

    assert page(1, 2) == page(3, 1)
    assert "at most 12 with no outcome yet" in visible(page(1, 2))


def test_the_picture_s_caption_has_no_small_count(make_rows, monkeypatch, tmp_path):
    drawn = []
    monkeypatch.setattr(
        "netbenefit_spark.report.html.picture_of", lambda *_: drawn.append(1) or b"x"
    )
    rows = make_rows({"A": 300})
    for pending in (30, 3):
        table = rows.assign(ill=rows.ill.mask(rows.index < pending))
        nb.run(table, outcome="ill", models="a", thresholds=0.2, out=tmp_path / str(pending))
        assert len(drawn) == (pending == 3)  # and so not taken from curves.png


def test_a_model_s_few_patients_are_not_described_in_the_header(make_rows):
    rows = make_rows({"A": 200})
    result = nb.run(rows.assign(a=rows.a[:5]), outcome="ill", models="a", thresholds=0.2)
    assert "ill? 1 model" in visible(rendered(result))


def test_models_that_lack_as_many_patients_but_not_the_same_are_rounded(make_rows):
    rows = make_rows({"A": 2000})
    well = rows.index[rows.ill == 0]
    rows.loc[well[:3], "a"] = rows.loc[well[3:6], "b"] = np.nan
    data = embedded(rendered(nb.run(rows, outcome="ill", models=["a", "b"], thresholds=0.2)))
    assert list(data["groupings"][0]["rows"]) == [1995, 1995]
    assert [cohort["models"] for cohort in data["cohorts"]] == [[0], [1]]


def test_a_stratum_that_takes_in_as_many_events_as_it_has_shows_no_point(make_rows):
    rows = make_rows({"A": 1200, "B": 1000}).assign(a=0.01)
    rows["ill"] = (rows.index < 13) | (rows.index >= 2188)
    result = nb.run(rows, outcome="ill", models="a", by="site", thresholds=0.005)
    sites = embedded(rendered(result))["groupings"][1]
    assert np.isnan([sites["prevalence"], sites["observedExpected"], sites["gain"]]).all()
    assert sites["prevalence_low"][0] < 13 / 1200 < sites["prevalence_high"][0]
