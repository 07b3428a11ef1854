"""Scores that are no risks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

import netbenefit_spark as nb
from netbenefit_spark.study import limits
from tests.tables import DESIGNS, copies, risks, row_at, said

TABLE = risks(0, 3000).assign(
    news=lambda rows: (9 + 2 * logit(rows.p)).round().clip(0), site=lambda rows: rows.id % 6
)


def curves(table, marker="m", thresholds="0.05,0.1,0.3", **study):
    return nb.curves(nb.count(table, outcome="y", marker=marker, thresholds=thresholds, **study))


def flagged(table, row):
    values = table[row.model]
    return values <= row.cutoff if row.alert_when == "at or below" else values >= row.cutoff


def test_a_score_of_two_values():
    table = copies((8, 1, 7), (42, 0, 7), (2, 1, 2), (948, 0, 2), columns=["y", "m"])
    result = nb.run(table, outcome="y", marker={"NEWS": "m"}, decision_threshold=0.02)
    row = row_at(result.curves, 0.02, "NEWS")
    assert (row.cutoff, row.net_benefit) == (7, pytest.approx(0.007143, abs=1e-6))
    assert "alert at NEWS 7 or more" in said(result)


def test_the_marker_of_dcurves_is_near_its_logistic_fit(data):
    table = pd.read_csv(data / "dcurves/df_binary.csv").rename(columns={"cancer": "y"})
    found = curves(table, "marker", "0.1,0.15,0.2").net_benefit[:3]
    assert found.tolist() == pytest.approx([0.0624, 0.0467, 0.029], abs=0.007)


@given(st.integers(0, 999), st.floats(-30, 30), st.sampled_from([-1, 1]), st.integers(-3, 3))
def test_the_counts_are_those_of_the_rows_at_the_cutoff(seed, power, sign, offset):
    table = risks(seed, 200).assign(m=lambda rows: sign * 10**power * (logit(rows.p) + offset))
    for row in curves(table).query("model == 'm'").itertuples():
        alerts = flagged(table, row)
        assert (row.tp, row.fp) == ((alerts & table.y).sum(), (alerts & ~table.y).sum())


@pytest.mark.parametrize(
    "coded",
    [
        lambda news: -news,
        lambda news: 9000 - news,
        lambda news: (35 + news / 10).astype("float32"),
        lambda news: news * 1e-40,
        lambda news: news.astype(str) + " %",
        lambda news: news.astype(int).astype(str),
    ],
)
def test_the_unit_and_the_direction_change_only_the_cutoff(coded):
    expected, found = (curves(TABLE.assign(m=m))[:3] for m in (TABLE.news, coded(TABLE.news)))
    same = found.columns.drop(["cutoff", "alert_when"])
    pd.testing.assert_frame_equal(found[same], expected[same])
    cutoffs = [float(str(cutoff).strip("%")) for cutoff in coded(expected.cutoff)]
    assert found.cutoff.tolist() == pytest.approx(cutoffs, rel=1e-6, abs=0)


def test_noise_shows_no_gain():
    found = pd.concat(curves(risks(seed, 200), "noise", 0.11)[:1] for seed in range(40))
    assert found.gain.mean() < 0 < 0.005 < (found.gain + found.optimism).mean()
    assert (found.verdict == "useful").sum() <= 1


@pytest.mark.parametrize(("study", "options"), DESIGNS.values(), ids=DESIGNS)
def test_each_design_gives_a_marker_nearly_the_benefit_of_the_risk(study, options):
    counts = nb.count(
        TABLE.assign(m=-logit(TABLE.p)), models="p", marker="m", by="site", thresholds=0.1, **study
    )
    result = nb.analyze(counts, cost_ratio=9, **options)
    risk, marker = result.curves[:2].itertuples()
    assert marker.net_benefit == pytest.approx(risk.net_benefit, abs=0.004)
    assert result.comparisons.difference[0] == pytest.approx(
        risk.net_benefit - marker.net_benefit, abs=1e-3
    )
    assert result.summary.auroc[1] == pytest.approx(result.summary.auroc[0], abs=0.002)
    assert result.summary.filter(regex="brier|expected|calibration").iloc[1].isna().all()
    assert set(result.calibration.model) == {"p"}
    assert set(result.remedies.action) <= {"keep", "more_data"}


def test_strata_and_comparisons_are_at_the_cutoffs_of_all_rows():
    table = TABLE.assign(
        news=TABLE.news.mask(TABLE.id % 7 == 0), lab=-(100 * TABLE.noise + 200 * TABLE.p).round()
    )
    counts = nb.count(
        table, outcome="y", models="p", marker=["news", "lab"], by="site", thresholds=0.1
    )
    result = nb.analyze(counts, missing_score="drop")
    rules = {row.model: row for row in result.curves[:3].itertuples()}
    assert result.curves.groupby("model").cutoff.nunique().max() == 1
    for row in result.comparisons.itertuples():
        own = table.dropna(subset=[row.model, row.versus])
        own, pair = (
            own[own.site == int(row.site)] if row.site else own,
            (rules[row.model], rules[row.versus]),
        )
        each = np.where(own.y, 1, -1 / 9) * (1 * flagged(own, pair[0]) - flagged(own, pair[1]))
        assert row.difference == pytest.approx(each.mean() - pair[0].optimism + pair[1].optimism)
        assert row.difference_se == pytest.approx(each.std(ddof=0) / len(each) ** 0.5)


def test_too_many_pairs_of_values_only_widen_the_interval(monkeypatch):
    def compared():
        return nb.comparisons(
            nb.count(TABLE, outcome="y", models="p", marker="news", thresholds=0.1)
        ).iloc[0]

    paired = compared()
    monkeypatch.setattr(limits, "JOINT_CELLS", 10)
    unpaired = compared()
    assert (unpaired.difference, unpaired.rows) == (pytest.approx(paired.difference), 3000)
    assert (
        unpaired.difference_low
        < paired.difference_low
        < paired.difference_high
        < unpaired.difference_high
    )
    assert "wider than need be" in unpaired.reason


def test_a_site_that_scores_higher_gets_a_cutoff_of_its_own():
    table = TABLE.assign(news=TABLE.news + 5 * (TABLE.site == 0))
    result = nb.run(
        pd.concat([table] * 3),
        independent=True,
        outcome="y",
        marker="news",
        by="site",
        thresholds=0.1,
        cost_ratio=9,
        pool="site",
    )
    usual, row = row_at(result.remedies, 0.1, "news"), result.remedies.iloc[1]
    assert (usual.action, row.action) == ("keep", "recalibrate")
    assert row.cutoff >= usual.cutoff + 3
    assert f"Recalibrate, to alert at news {row.cutoff:g} or more" in said(result)
    assert result.pooled.net_benefit[0] == pytest.approx(result.curves.net_benefit[0], abs=0.01)


def test_many_values_keep_the_cutoffs_and_nearly_the_auroc():
    table = risks(0, 20_000).assign(m=lambda rows: rows.p**8)
    summary = nb.summary(nb.count(table, outcome="y", models="p", marker="m", thresholds=0.1))
    assert abs(summary.auroc[0] - summary.auroc[1]) <= summary.auroc_bound.sum() < 0.002
    row = curves(table).iloc[1]
    assert row.tp + row.fp == flagged(table, row).sum()


def test_markers_that_cannot_be_judged_are_named():
    with pytest.warns(nb.Caution, match="agree to three significant digits"):
        curves(TABLE.assign(m=1e6 + TABLE.news))
    with pytest.raises(nb.UsageError, match="lower values .* keeps the highest"):
        curves(
            TABLE.assign(m=-TABLE.news, id=TABLE.index),
            patient="id",
            per_patient="max",
            order_by="days",
        )
    with pytest.raises(nb.InputError, match='"m"'):
        curves(TABLE.assign(m=np.inf))
    with pytest.raises(nb.InputError, match="Give such a score as `marker`"):
        nb.count(TABLE, outcome="y", models="news")
    empty = curves(TABLE.assign(m=np.nan), models="p").query("model == 'm'")
    assert (empty.net_benefit.isna() & empty.cutoff.isna()).all()


def test_a_filter_reads_a_percent_sign_as_the_counting_does(tmp_path):
    table = TABLE.assign(m=100 - TABLE.news)
    table.assign(m=table.m.astype(str) + "%").to_csv(tmp_path / "rows.csv")
    found = curves(tmp_path / "rows.csv", where="m < 98", independent=True)
    pd.testing.assert_frame_equal(found, curves(table[table.m < 98]))
