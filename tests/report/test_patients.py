"""A figure stands beside its own patients, and beside the comparator of those patients."""

import re

import numpy as np
import pytest

import netbenefit_spark as nb
from tests.report.pages import embedded, rendered, visible

pytestmark = pytest.mark.usefixtures("without_the_slow_parts")

SITES = dict.fromkeys("ABCDEFG", 600)
JOB = {"outcome": "ill", "by": "site", "thresholds": 0.1, "cost_ratio": 9}


def test_the_header_has_all_patients_where_each_model_has_a_part(ist):
    rows = ist.dropna(subset="dead_14d")
    is_old = rows.age_band == "80 and over"
    rows = rows.assign(young=rows.risk_14d.where(~is_old), old=rows.risk_14d.where(is_old))
    result = nb.run(rows, outcome="dead_14d", models=["young", "old"], thresholds=0.1, cost_ratio=9)
    assert "about 19,431 patients 9.16% deaths" in visible(rendered(result, event_name="deaths"))
    assert "in 9.16% of 19,433 patients" in str(result)
    assert "none is called best" in str(result)


@pytest.mark.parametrize("key", [{"unique_on": "id", "order_by": "id"}, {"independent": True}])
def test_a_patient_with_a_row_for_each_model_is_one_patient(make_rows, key):
    wide = make_rows({"A": 600}).assign(c=0.2).rename_axis("id").reset_index()
    rows = wide.melt(["id", "site", "ill"], ["a", "b", "c"], "name")
    result = nb.run(rows, **JOB, models="value", model_column="name", **key)
    assert f"600 patients {wide.ill.mean():.1%}" in visible(rendered(result))


def test_each_model_is_listed_with_the_treat_all_of_its_own_patients(make_rows):
    rows = make_rows(SITES)
    sick = rows.a > 0.2
    rows = rows.assign(ward=rows.b.mask(sick), icu=rows.b.where(sick), also_icu=rows.a.where(sick))
    data = embedded(
        rendered(nb.run(rows, **JOB, models=["ward", "icu", "also_icu"]), min_patients=0)
    )
    assert [cohort["models"] for cohort in data["cohorts"]] == [[0], [1, 2]]
    for cohort, rate in zip(data["cohorts"], rows.ill.groupby(sick).mean(), strict=True):
        assert cohort["net_benefit"][0] == pytest.approx(rate - (1 - rate) / 9)


def test_a_model_of_other_patients_has_no_rank(make_rows):
    rows = make_rows(SITES)
    rows = rows.assign(c=(0.01 + 0.9 * rows.ill).where(rows.site < "C"))
    result = nb.run(rows, **JOB, models=["b", "c", "a"])
    (found,) = embedded(rendered(result))["comparison"]["at"]
    assert found["best"].startswith("Of the models that scored the same patients, a does best")
    assert [place["model"] for place in found["ranking"]] == [2, 0]
    assert found["apart"][0]["text"].startswith(
        "On only the patients that both scored, better than a"
    )
    assert found["best"] in " ".join(str(result).split())


def test_no_model_is_best_where_all_do_harm(make_rows):
    rows, noise = make_rows(SITES), np.random.default_rng(0).random((2, 4200))
    result = nb.run(rows.assign(a=noise[0] * 0.2, b=noise[1] * 0.15), **JOB, models=["a", "b"])
    assert set(result.curves.query("by == 'overall'").verdict.dropna()) == {"harmful"}
    for text in (visible(rendered(result)), str(result)):
        assert "Every model does harm, so none is called best." in text


@pytest.mark.slow
def test_each_forecast_names_the_sites_that_its_model_was_pooled_over(make_rows):
    rows = make_rows(SITES)
    result = nb.run(
        rows.assign(b=rows.b.where(rows.site < "F")), **JOB, models=["a", "b"], pool="site"
    )
    assert re.findall(r"(\w)\. Of the (\d) sites", visible(rendered(result))) == [
        ("a", "7"),
        ("b", "5"),
    ]


def test_under_a_capacity_nothing_is_set_against_treating_everyone(make_rows):
    result = nb.run(make_rows(SITES), **JOB, models="a", capacity=0.05)
    assert result.curves["interventions_avoided"].isna().all()
    for text in (visible(rendered(result)), " ".join(str(result).split())):
        assert "treating a random 5%" in text
        assert "treating everyone" not in text


def test_the_first_screen_names_the_live_model_the_best_and_where_none_is_live(make_rows):
    rows = make_rows(SITES)
    rows = rows.assign(b=rows.b.mask(rows.site == "A"))
    result = nb.run(rows, **JOB, models=["a", "b"], in_use="b", missing_score="no-alert")
    first_screen = visible(rendered(result)).split("At what threshold?")[0]
    assert re.findall(r"\b([ab]) [\w %,]+ In use", first_screen) == ["b"]
    assert "a does best" in first_screen
    for said in (first_screen, " ".join(str(result).split())):
        assert "Where b is not in use, the advice starts from a gain of 0" in said
