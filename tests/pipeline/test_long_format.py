"""Logs with a row for each model, and rows that were written twice."""

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.report.pages import embedded, rendered

LONG = pd.DataFrame(
    {
        "encounter_id": [*range(600), *range(300)],
        "name": ["old"] * 600 + ["new"] * 300,
        "y": [1, 0, 0] * 300,
        "p": [0.6, 0.3, 0.1] * 200 + [0.6, 0.1, 0.1] * 100,
    }
)
STUDY = {"outcome": "y", "models": "p", "model_column": "name", "thresholds": 0.2}


def test_models_are_compared_only_by_a_key():
    unmatched = nb.run(LONG, **STUDY)
    assert dict(zip(unmatched.summary.model, unmatched.summary.n, strict=True)) == {
        "new": 300,
        "old": 600,
    }
    assert unmatched.curves.verdict.dropna().tolist() == ["useful", "useful"]
    assert unmatched.comparisons.difference.isna().all()
    assert "--unique-on" in unmatched.comparisons.reason[0]
    matched = nb.run(LONG, **STUDY, unique_on="encounter_id,name", order_by="p", reference="old")
    assert matched.comparisons[["model", "rows"]].values.tolist() == [["new", 300]]
    assert matched.comparisons.difference[0] == pytest.approx(0.25 / 3)


def test_ids_that_repeat_within_a_model_or_beside_a_time_are_still_seen():
    twice = pd.concat([LONG.assign(turn=turn) for turn in (1, 2)])
    for more in ({}, {"unique_on": "encounter_id,turn", "order_by": "turn"}):
        with pytest.raises(nb.UsageError, match="its values repeat"):
            nb.count(twice, **STUDY, **more)


def test_the_report_sizes_a_stratum_by_one_model_s_rows():
    rows = LONG.assign(
        site=np.select([LONG.encounter_id < 6, LONG.encounter_id < 200], ["tiny", "a"], "b")
    )
    _, sites = embedded(rendered(nb.run(rows, **STUDY, by="site")))["groupings"]
    assert sites["names"] == ["a", "b"]


@pytest.mark.parametrize(
    ("rows", "more", "said"),
    [
        (LONG, {"models": ["p", "y"]}, "give one"),
        (LONG, {"reference": "olde"}, 'Did you mean "old"'),
        (LONG, {"harm": {"p": 0.1}}, 'no model "p"'),
        (LONG, {"model_column": "encounter_id"}, "more than 50 models"),
        (LONG.assign(name="treat_all"), {}, "default strategy"),
        (LONG.assign(a=["x/y", "x"] * 450, b=["z", "y/z"] * 450), {"model_column": "a,b"}, "twice"),
        (LONG, {"unique_on": "encounter_id"}, "needs `order_by` or `date`"),
    ],
)
def test_what_long_format_refuses(rows, more, said):
    with pytest.raises(nb.NetBenefitError, match=said):
        nb.run(rows, **STUDY | more)


@pytest.mark.parametrize("order", [1, -1])
def test_duplicates_leave_the_last_row_whatever_it_holds(order):
    rows = pd.DataFrame(
        [
            *[("a", 1, 1, 9.0), ("a", 2, 0, 0.1)],  # an invalid score that was replaced
            *[("b", 1, 1, 0.9), ("b", 2, None, 0.9)],
            *[("c", None, 0, 0.9), ("c", 1, 1, 0.3), ("c", 1, 1, 0.3)],
            *[("d", 1, 1, 0.1), ("d", 1, 1, 0.3)],
            *[(None, 1, 0, 0.3), (None, 1, 0, 0.3)],
        ],
        columns=["key", "turn", "y", "p"],
    )[::order]
    result = nb.run(rows, outcome="y", models="p", unique_on="key", order_by="turn", thresholds=0.2)
    assert result.counts.rows_excluded == {
        "missing_outcome": 1,
        "duplicate": 4,
        "tied_duplicate": 1,
    }
    assert result.curves.loc[0, ["tp", "fp", "fn", "tn"]].tolist() == [2, 2, 0, 1]


def test_a_model_s_absence_is_never_compared_with_another_s_score():
    job = STUDY | {"patient": "encounter_id", "missing_score": "no-alert"}
    assert nb.run(LONG, **job).comparisons.difference.isna().all()
    job["missing_score"], no_alert = "drop", dict(job)
    assert nb.run(LONG, **job).comparisons.difference[0] == pytest.approx(0.25 / 3)
    unscored = nb.run(LONG.assign(p=LONG.p.mask(LONG.index == 899)), **no_alert).comparisons
    assert unscored.difference.isna().all()
    earlier = LONG[LONG.name == "old"].assign(turn=0, p=lambda rows: rows.y)
    rows = pd.concat([LONG.assign(turn=1), earlier[earlier.encounter_id >= 30]])
    for rule, same in (("max", 30), ("first", 30), ("last", 300)):
        assert nb.run(rows, **job, per_patient=rule, order_by="turn").comparisons.rows[0] == same


def test_one_model_s_rows_do_not_hide_or_change_another_s():
    with pytest.raises(nb.UsageError, match="different rows"):
        nb.run(LONG, **STUDY, prevalence=0.05)
    same = nb.run(LONG[LONG.encounter_id < 300], **STUDY, prevalence=0.05)
    assert same.summary.prevalence.tolist() == pytest.approx([0.05, 0.05])
    many = pd.DataFrame({"encounter_id": range(200_000), "name": "old", "y": 0, "p": 0.1})
    with pytest.raises(nb.UsageError, match="its values repeat"):
        nb.count(pd.concat([many, LONG[600:].assign(encounter_id=np.arange(300) // 10)]), **STUDY)


def test_results_whose_models_differ_add_and_serve_as_baselines(netbenefit, tmp_path):
    for name in ("old", "new"):
        nb.run(LONG[LONG.name == name], **STUDY, cost_ratio=4, out=tmp_path / name)
    added = nb.analyze([tmp_path / "old", tmp_path / "new"])
    assert added.summary.n.tolist() == [300, 600]
    ran = netbenefit("check", tmp_path / "new", "--baseline", tmp_path / "old")
    assert (ran.status, "old has rows in the baseline, and none" in ran.out) == (0, True)
