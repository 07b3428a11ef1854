import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis.analysis import Analysis
from netbenefit_spark.analysis.pooling.pool import Pooling
from netbenefit_spark.pipeline import demo
from netbenefit_spark.report import html
from netbenefit_spark.study.options import Options
from tests import nights
from tests.report.pages import embedded, rendered, visible

SIZES = {"A": 400, "B": 300, "C": 200, "D": 100, "tiny": 4, "wee": 7}


def analysed(rows, own=0.1, pool=None, **settings):
    settings = {"models": ["a", "b"], "by": "site", "thresholds": "0.05:0.5:0.05"} | settings
    return Analysis(
        nb.count(rows, outcome="ill", **settings), Options(decision_threshold=own, pool=pool)
    )


def benefit(rows, model, threshold):
    flagged = rows["ill"][rows[model] >= threshold]
    return (flagged.sum() - (1 - flagged).sum() * threshold / (1 - threshold)) / len(rows)


def test_the_embedded_curves_are_those_of_the_rows(make_rows):
    rows = make_rows(SIZES)
    sites = embedded(rendered(analysed(rows), min_patients=0))["groupings"][1]
    parts = [rows[rows["site"] == site] for site in sites["names"]]
    expected = [benefit(part, m, t / 20) for part in parts for m in "ab" for t in range(1, 11)]
    assert sites["net_benefit"] == pytest.approx(expected, abs=0.0000501)
    assert list(sites["rows"]) == [SIZES[site] for site in sites["names"] for _ in "ab"]


def test_a_pooled_gain_is_rounded_to_six_events_and_needs_enough_events(make_rows):
    analysis = analysed(make_rows(SIZES | {"D": 30}), models="a", thresholds=[0.1], pool="site")
    figures = {"gain": 0.05, "gain_low": 0.041, "gain_high": 0.059}
    common = {"model": "a", "threshold": 0.1}
    sites = pd.DataFrame({"by": "site", "site": list(SIZES), **common, **figures})
    pooled = sites[:1].assign(
        sites=6,
        new_site_gain_low=-0.01,
        new_site_gain_high=0.03,
        p_useful_new_site=0.8,
        reason=None,
    )
    analysis.pooling = Pooling(pooled, sites)
    data = embedded(rendered(analysis))
    shrunken = data["groupings"][1]["shrunken"]
    expected = [18 / 411, 12 / 297, 12 / 201, np.nan]  # A takes in the 11 of the two small sites
    assert shrunken["gain"] == pytest.approx(expected, nan_ok=True, abs=1e-4)
    assert (shrunken["gain_low"][:3] < 0.041).all()
    assert (
        "between −1.00 and 3.00. The chance that the model is useful there is 80%"
        in data["pooled"][0]["at"][0]
    )


def test_a_study_that_is_too_small_has_no_numbers(make_rows):
    rows = make_rows({"A": 9})
    rows.loc[:1, "ill"] = np.nan
    page = rendered(analysed(rows), {"Source": "ward"})
    assert "<script" not in page
    assert re.findall(r"\d+", visible(page)) == ["11"]


def test_the_verdict_and_the_cautions_need_no_script(make_rows):
    rows = make_rows({"A": 3000})
    rows.loc[:29, "ill"] = np.nan
    text = visible(rendered(analysed(rows, own=0.3), event_name="deaths"))
    assert "Yes at a threshold of 30%" in text
    assert f"finding {100 * benefit(rows[30:], 'a', 0.3):.2f} more deaths in every 100" in text
    assert "Some rows were left out: about 27 with no outcome yet" in text
    assert "no recommendation" not in text


def test_with_no_threshold_the_start_is_called_no_recommendation(make_rows):
    page = rendered(analysed(make_rows(SIZES), own=None))
    assert "no recommendation" in visible(page)


def test_names_and_settings_are_escaped(make_rows):
    name = "</script><img src=x>"
    analysis = analysed(make_rows({name: 50}), models={name: "a"})
    page = rendered(analysis, {name: name}, event_name=name, name=name)
    assert "<img src=x>" not in page
    assert embedded(page)["groupings"][1]["names"] == [name]


def test_a_grouping_that_does_not_fit_keeps_the_decision_threshold(make_rows, monkeypatch):
    monkeypatch.setattr(html, "_ROOM", 5000)
    rows = make_rows({f"site {i}": 20 for i in range(100)})
    data = embedded(rendered(analysed(rows, own=0.15, by=["site", "sex"]), min_patients=0))
    _, sites, sexes = data["groupings"]
    assert (len(sexes["at"]), bool(sexes["calibration"])) == (10, True)
    assert len(sites["at"]) < 5
    assert "calibration" not in sites
    at_own = sites["net_benefit"][sites["at"].index(2)]
    assert at_own == pytest.approx(benefit(rows[:20], "a", 0.15), abs=0.0000501)


@pytest.mark.slow
def test_the_page_is_built_from_a_zip_of_the_package(tmp_path):
    package = Path(nb.__file__).parent
    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        for file in package.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                archive.write(file, file.relative_to(package.parent))
    script = """
import sys
sys.path.insert(0, "job.zip")
import pandas as pd
from netbenefit_spark import api
assert "job.zip" in api.__file__
counts = api.count(pd.DataFrame({"ill": [0, 1] * 9, "a": 0.3}), outcome="ill", models="a")
api.analyze(counts).report("report.html")
assert "Plotly.react" in open("report.html", encoding="utf-8").read()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)


def test_models_with_different_patients_are_marked_and_each_has_its_own_treat_all(make_rows):
    rows = make_rows(SIZES)
    assert "scored different patients" not in visible(rendered(analysed(rows)))
    page = rendered(analysed(rows.assign(b=rows.b.where(rows.site == "B"))))
    data, own = embedded(page), rows[rows.site == "B"].assign(b=1)
    assert "scored different patients" in visible(page)
    assert data["cohorts"][1]["net_benefit"][1] == pytest.approx(benefit(own, "b", 0.1), abs=0.012)


def test_the_page_is_the_same_whatever_befell_the_few_patients_that_a_model_scored(make_rows):
    rows = make_rows({"A": 400}).assign(id=np.arange(400) // 4)
    rows.loc[:23, "ill"], rows.loc[:23, "a"] = [0] * 12 + [1] * 12, 0.3
    rows["id"] = rows.id.mask(rows.index < 24, -1 - rows.index % 3)
    for missing_score in (None, "no-alert"):
        pages = set()
        for scored in (rows.index < 12, (rows.index >= 12) & (rows.index < 24)):
            table = rows.assign(b=np.where(scored, 0.02, np.nan))
            study = {"outcome": "ill", "models": ["a", "b"], "patient": "id", "thresholds": 0.1}
            pages.add(
                rendered(Analysis(nb.count(table, **study), Options(missing_score=missing_score)))
            )
        assert len(pages) == 1


@pytest.mark.parametrize("elsewhere", [["B", "C"], []])
def test_nothing_is_shown_of_a_model_s_few_patients_in_a_large_stratum(make_rows, elsewhere):
    rows = make_rows({"A": 400, "B": 300, "C": 200})
    rows["b"] = rows.b.where(rows.site.isin(elsewhere) | (rows.index < 3))
    data = embedded(rendered(analysed(rows)))
    sites = data["groupings"][1]
    assert np.isnan(sites["rows"]).tolist() == [False, True, False, False, False, False]
    assert "Too few scored patients to show" in sites["notes"]
    assert ("which hold" in visible(rendered(analysed(rows)))) == bool(elsewhere)
    for overall in (
        data["curves"][1]["net_benefit"],
        data["comparison"]["lines"][1]["difference_low"],
    ):
        assert np.isnan(overall).all() == (not elsewhere)


def test_with_no_script_the_page_has_the_findings_and_the_decisions():
    rows = pd.concat(
        demo.admissions(day).assign(day=f"2025-0{1 + day // 30}-01") for day in range(60)
    )
    study = {
        "models": ["vendor=vendor_score", "in_house_score"],
        "by": "hospital",
        "thresholds": 0.1,
    }
    result = nb.run(
        rows, outcome="sepsis", **study, date="day", period="month", cost_ratio=9, in_use="vendor"
    )
    text = visible(rendered(result, min_patients=0))
    assert "Yes at a threshold of 10%, but not everywhere" in text
    assert re.search("Harmful for hospital [^.]*Eastgate", text)
    assert "in_house_score does best" in text
    assert "threshold of :" not in text
    row = result.decisions.query("by == 'hospital'").set_index("hospital").loc["Glenwood"]
    after = (
        f"{100 * row.new_gain:.2f} ({100 * row.new_gain_low:.2f} to {100 * row.new_gain_high:.2f})"
    )
    assert re.search(f"Glenwood[^.]* alert at a score of {row.cutoff} .*?{re.escape(after)}", text)
    assert "EastgateSwitch to in_house_score" in text


def test_a_marker_a_capacity_and_a_horizon_are_in_the_sentences(make_rows):
    rows = make_rows({"A": 3000})
    rows = rows.assign(news=(rows.a * 20).round(), follow_up_years=np.where(rows.ill, 1, 2))
    counts = nb.count(
        rows,
        outcome="ill",
        marker="news",
        time="follow_up_years",
        horizon=1.5,
        thresholds="0.2,0.99",
    )
    result = Analysis(counts, Options(decision_threshold=0.2, capacity=0.5))
    text = visible(rendered(result, event_name="deaths"))
    assert f"alert at news {result.table('curves').cutoff[0]:g} or more" in text
    assert "more deaths within 1.5 years in every 100" in text
    assert "capacity for 50% of each group" in text
    tight = visible(rendered(Analysis(counts, Options(decision_threshold=0.2, capacity=0.05))))
    assert "The limit of 5% costs" in tight


def test_a_model_that_flags_nobody_is_called_so(make_rows):
    page = rendered(analysed(make_rows(SIZES).assign(a=0.1), own=0.5))
    assert "It flags nobody at a threshold of 50%" in visible(page)


def test_the_strip_of_verdicts_is_to_scale_on_an_uneven_grid(make_rows):
    data = embedded(
        rendered(
            analysed(make_rows({"A": 5000}).assign(b=0.6), thresholds="0.01,0.02,0.03,0.1,0.51")
        )
    )
    assert data["positions"] == [0, 2, 4, 18, 100]
    assert data["models"][1]["strip"] == [["uncertain", 59], ["harmful", 41]]


@pytest.mark.parametrize(
    ("period", "days", "periods"),
    [
        ("month", ["2024-12-31", "2025-03-01"], ["2024-12", "2025-01", "2025-02", "2025-03"]),
        ("week", ["2025-01-01", "2025-01-15"], ["2024-12-30", "2025-01-06", "2025-01-13"]),
    ],
)
def test_a_period_with_no_rows_keeps_its_place(make_rows, period, days, periods):
    page = rendered(
        analysed(make_rows({"A": 100}).assign(day=days * 50), date="day", period=period)
    )
    assert embedded(page)["trend"]["periods"] == periods
    assert f"There is no point for {periods[1]}" in visible(page)


def test_the_models_are_ranked_against_one_on_an_axis_that_shows_the_difference(data):
    rows = pd.read_csv(data / "dcurves/df_binary.csv")
    counts = nb.count(
        rows, outcome="cancer", models=["famhistory", "cancerpredmarker"], marker="age"
    )
    comparison = embedded(rendered(Analysis(counts, Options(decision_threshold=0.2))))["comparison"]
    assert [place["model"] for place in comparison["at"][19]["ranking"]] == [1, 2, 0]
    assert comparison["lines"][0]["difference"][19] == pytest.approx(-0.0657, abs=1e-4)
    assert -0.2 < comparison["limits"][0] < -0.0657


@pytest.mark.parametrize("stray", [1, 30])
def test_a_stray_date_does_not_stretch_the_axis_and_a_gap_is_counted_in_full(make_rows, stray):
    days = ["1970-01-01"] * stray + ["2025-01-01", "2025-01-02", "2025-04-02"] * 40
    page = rendered(
        analysed(make_rows({"A": len(days)}).assign(day=days), date="day", period="day")
    )
    recent = ["2025-01-01", "2025-01-02", "…", "2025-04-02"]
    assert embedded(page)["trend"]["periods"] == ["1970-01-01", "…"] * (stray > 1) + recent
    assert ("no point for 89 of the days" in visible(page)) == (stray == 1)


def test_the_committee_is_given_the_cause_and_no_command(make_rows):
    rows = make_rows({"A": 900, "B": 900, "C": 900}).assign(rare=0.001)
    rows["a"] = rows.a.mask((rows.site == "A") & (rows.a > 0.1))
    rows["b"] = rows.b.mask(rows.site == "C", 1 - rows.b)
    result = analysed(rows, models=["a", "b", "rare"], thresholds="0.3:0.7:0.1", own=0.3)
    page = rendered(result)
    assert "--as-meant" in " ".join(result.cautions)
    assert "Likely mistake in the input for site C: b gives events the lower" in visible(page)
    assert "Where counting them as no alert would change a verdict" in visible(page)
    assert not re.search(r"--[a-z]", visible(page) + str(embedded(page)))


def test_a_run_with_no_data_checks_says_so(make_rows):
    job = {"outcome": "ill", "models": "a", "thresholds": 0.1}
    for checks in (True, False):
        page = rendered(nb.run(make_rows({"A": 100}), **job, data_checks=checks))
        assert ("The data checks were switched off" in visible(page)) != checks


def test_an_outage_that_counts_as_no_alert_is_given_as_the_reason(tmp_path):
    rows = nights.patients(40, 3)
    rows = rows.assign(risk=rows.risk.mask(nights.on(rows, 30, hospital="H1")))
    result = nights.Nights(tmp_path, rows, missing_score="no-alert").run(38)
    assert "Uncertain: an outage of this model's scores counts as no alert" in visible(
        rendered(result)
    )
