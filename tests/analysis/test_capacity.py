"""A limit on the share of patients who can be acted on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import netbenefit_spark as nb
from tests.tables import DESIGNS, random_table, risks, row_at, said


def acted_on(table, model, threshold, capacity):
    """Each row's chance of being acted on. Equal scores share the room that is left."""
    score, room = table[model].to_numpy()[:, None], capacity * table.w.sum()
    above, equal = ((relation @ table.w) for relation in (score < score.T, score == score.T))
    return ((room - above) / equal).clip(0, 1) * (table[model].to_numpy() >= threshold)


def test_the_example_of_modelrecon():
    table = pd.DataFrame(
        {
            "p": [0.8, 0.7, 0.6, 0.5, 0.3, 0.2, 0.1, 0.1, 0.05, 0.01],
            "y": [1, 1, 0, 1, 1, 0, 0, 0, 1, 0],
        }
    )
    result = nb.run(table, outcome="y", models="p", cost_ratio=4, capacity=0.3)
    row = row_at(result.curves, 0.2)
    assert (row.net_benefit, row.capacity_cost) == pytest.approx((0.175, 0.35 - 0.175))
    assert (row.cutoff, row.capacity_binds, row_at(result.curves, 0.6).capacity_binds) == (
        0.6,
        True,
        False,
    )
    treat_all = row_at(result.curves, 0.2, "treat_all").net_benefit
    assert (treat_all, row.treat_all) == pytest.approx((0.3 * 0.375,) * 2)
    assert "The limit of 30% costs" in said(result)


@pytest.mark.slow
@given(st.integers(0, 999), st.sampled_from([0.01, 0.1, 0.25, 0.9, 1]))
def test_each_stratum_acts_on_its_own_highest_scores(seed, capacity):
    table = random_table(seed, 80)
    counts = nb.count(table, outcome="y", models=["p", "q"], by="sex", weight="w", thresholds=0.3)
    result = nb.analyze(counts, capacity=capacity)
    for sex, own in table.groupby("sex"):
        worth = np.where(own.y, 1, -3 / 7)
        p, q = (np.average(worth * acted_on(own, m, 0.3, capacity), weights=own.w) for m in "pq")
        row = row_at(result.curves, 0.3, by="sex", sex=sex)
        assert row.net_benefit == pytest.approx(p)
        assert row.gain == pytest.approx(
            p - max(capacity * np.average(worth, weights=own.w), 0), abs=1e-9
        )
        assert row_at(result.comparisons, 0.3, by="sex", sex=sex).difference == pytest.approx(
            p - q, abs=1e-9
        )


def test_a_capacity_for_everyone_changes_nothing():
    counts = nb.count(random_table(0, missing=0.1), outcome="y", models=["p", "q"], by="site")
    free, full = (nb.analyze(counts, cost_ratio=3, capacity=one).tables for one in (None, 1))
    for name, table in free.items():
        pd.testing.assert_frame_equal(full[name][table.columns], table, check_dtype=False)


@pytest.mark.parametrize(("study", "options"), DESIGNS.values(), ids=DESIGNS)
def test_each_design_keeps_to_the_limit(study, options):
    table = risks(0, 8000)
    result = nb.analyze(
        nb.count(table, models=["p", "noise"], thresholds=0.1, **study),
        capacity=0.05,
        cost_ratio=9,
        **options,
    )
    top = table.true.nlargest(400)
    row = result.curves.iloc[0]
    assert (row.tp + row.fp) / row.n == pytest.approx(0.05)
    assert row.net_benefit_low < (top - (1 - top) / 9).sum() / 8000 < row.net_benefit_high
    assert result.remedies.action[0] == "keep"
    assert result.remedies.cutoff[0] == pytest.approx(row.cutoff + 0.01)  # the next whole bucket
    compared = result.comparisons.iloc[0]
    assert "which rows both models flag" in compared.reason
    assert (
        np.isnan(compared.difference) if options.get("risk_bands") else compared.difference_low > 0
    )


@pytest.mark.slow
def test_pooling_and_the_alert_gate_keep_to_the_limit(netbenefit, tmp_path):
    """With no limit, treating everyone is better."""
    table = risks(0, 12_000, -1.5, mean=-1).assign(site=lambda rows: rows.id % 6)
    counts = nb.count(table, outcome="y", models="p", by="site", thresholds=0.1)
    for capacity, status in ((None, 3), (0.2, 0)):
        result = nb.analyze(counts, cost_ratio=9, capacity=capacity, pool="site", out=tmp_path)
        assert result.pooled.gain[0] == pytest.approx(result.curves.gain[0], abs=0.005)
        assert netbenefit("check", tmp_path).status == status


@pytest.mark.parametrize("capacity", [0, 5, -0.1, float("nan")])
def test_a_capacity_is_a_share(capacity):
    with pytest.raises(nb.UsageError, match="capacity"):
        nb.run(random_table(0), outcome="y", models="p", capacity=capacity)
