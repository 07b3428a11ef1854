"""Standard errors, intervals, P(useful) and EVPI, against row-level calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netbenefit_spark as nb
from benchmarks import coverage
from netbenefit_spark.analysis.estimation.patient_groups import jackknife
from tests.tables import BINARY, cells, patient_group, random_table, row_at, worth

T = 0.2


def one_row(table, threshold, **options):
    return row_at(
        nb.curves(nb.count(table, outcome="y", models="p", thresholds=threshold), **options),
        threshold,
    )


def linearised(top, bottom):
    """The standard error of sum(top) / sum(bottom)."""
    return np.sqrt(np.sum((top - top.sum() / bottom.sum() * bottom) ** 2)) / bottom.sum()


def test_the_stroke_trial(ist):
    counts = nb.count(ist, outcome="dead_14d", models=["risk_14d", "risk_6m"])
    assert row_at(nb.curves(counts), 0.1, "risk_14d").net_benefit_se == pytest.approx(
        0.00182967, abs=5e-9
    )
    paired = row_at(nb.comparisons(counts), 0.1, "risk_14d")
    assert (paired.difference, paired.difference_se) == pytest.approx(
        (0.02139545, 0.00117485), abs=5e-9
    )
    assert (paired.versus, paired.test_tradeoff) == ("risk_6m", pytest.approx(1 / 0.02139545))


@pytest.mark.parametrize("weight", [None, "w"])
def test_standard_errors_equal_row_level_ones(weight):
    table = random_table(0, 900)
    counts = nb.count(table, **BINARY, weight=weight)
    own = table[table.site == "7"]
    v = own.w.to_numpy() if weight else np.ones(len(own))
    row = row_at(nb.curves(counts), T, by="site", site="7")
    assert row.net_benefit_se == pytest.approx(linearised(v * worth(own, T), v))
    assert row.standardized_net_benefit_se == pytest.approx(
        linearised(v * worth(own, T), v * own.y.to_numpy())
    )
    over_all = v * (worth(own, T) - worth(own.assign(p=1), T))
    assert row.gain == pytest.approx(over_all.sum() / v.sum())
    assert row.gain_se == pytest.approx(linearised(over_all, v))
    paired = row_at(nb.comparisons(counts, harm={"q": 0.01}), T, by="site", site="7")
    difference = v * (worth(own, T) - worth(own, T, "q"))
    assert (paired.difference, paired.difference_se) == pytest.approx(
        (difference.sum() / v.sum() + 0.01, linearised(difference, v))
    )


def test_clustered_errors_equal_a_jackknife_by_hand():
    table = random_table(1, 900)
    counts = nb.count(table, **BINARY, patient="id", weight="w")
    group = table.id.map(patient_group)

    def jackknife(values):
        left_out = [np.average(values[group != g], weights=table.w[group != g]) for g in set(group)]
        return np.sqrt((len(left_out) - 1) * np.var(left_out))

    assert row_at(nb.curves(counts), T).net_benefit_se == pytest.approx(jackknife(worth(table, T)))
    assert row_at(nb.comparisons(counts), T).difference_se == pytest.approx(
        jackknife(worth(table, T) - worth(table, T, "q"))
    )


def test_copies_of_a_row_add_no_certainty_once_patients_are_named():
    once = random_table(2, 600).assign(id=range(600))
    single, copied = (
        row_at(nb.curves(nb.count(t, **BINARY, patient="id")), T)
        for t in (once, pd.concat([once] * 20))
    )
    assert (copied.net_benefit_se, copied.p_useful) == pytest.approx(
        (single.net_benefit_se, single.p_useful)
    )
    assert copied.uncertainty == "clustered by patient"


def test_a_few_patients_with_many_rows_get_no_interval():
    row = row_at(
        nb.curves(nb.count(random_table(0).assign(id=np.arange(400) % 6), **BINARY, patient="id")),
        T,
    )
    assert row[["net_benefit_low", "gain_high", "p_useful", "evpi", "verdict"]].isna().all()
    assert "fewer than 10 groups" in row.reason


def test_a_given_prevalence_uses_the_binomial_variances():
    row = one_row(cells(tp=30, fn=10, fp=20, tn=60), T, prevalence=0.1)
    assert row.net_benefit_se**2 == pytest.approx(
        0.1**2 * 0.75 * 0.25 / 40 + (0.25 * 0.9) ** 2 * 0.25 * 0.75 / 80
    )


@pytest.mark.parametrize(
    ("tp", "fp", "n"), [(0, 0, 30), (0, 70, 300), (61, 90, 300), (200, 900, 5000)]
)
def test_the_interval_is_mover_over_wilson_limits(tp, fp, n):
    p, c = np.array([tp, fp]) / n, np.array([1, -0.25])
    (l1, u1), (l2, u2) = (stats.binomtest(k, n).proportion_ci(method="wilson") for k in (tp, fp))
    r = -np.sqrt(p.prod() / (1 - p).prod())
    down, up = (
        np.sqrt(d @ [[1, r], [r, 1]] @ d)
        for d in (c * [p[0] - l1, u2 - p[1]], c * [u1 - p[0], p[1] - l2])
    )
    row = one_row(cells(tp=tp, fp=fp, tn=n - tp - fp), T)
    assert (row.net_benefit_low, row.net_benefit_high) == pytest.approx((c @ p - down, c @ p + up))


@pytest.mark.parametrize(
    ("tp", "n"), [(1, 1), (1, 100), (2, 12), (11, 12), (6, 12), (3, 300), (20, 5000)]
)
def test_a_small_count_gets_an_exact_lower_limit(tp, n):
    assert one_row(cells(tp=tp, tn=n - tp), 0).net_benefit_low == pytest.approx(
        stats.beta.ppf(0.035, tp, n - tp + 1), rel=0.01
    )


@pytest.mark.parametrize(
    ("table", "verdict"),
    [
        ((80, 50, 20, 850), "useful"),
        ((5, 300, 60, 600), "harmful"),
        ((90, 10, 400, 500), "harmful"),
        ((2, 1, 1, 8), "uncertain"),
    ],
)
def test_verdicts(table, verdict):
    assert one_row(cells(*table), T, as_meant="p").verdict == verdict


def test_a_model_that_flags_nobody_is_not_useful():
    row = one_row(cells(fn=500, tn=9500), 0.1, as_meant="p")
    assert (row.p_useful, row.verdict) == (0, "uncertain")


def test_few_rows_on_one_side_give_no_probability():
    row = one_row(cells(tp=8, fp=1, fn=20, tn=300), T)
    assert row[["p_useful", "evpi"]].isna().all()
    assert "too few rows" in row.reason
    assert np.isnan(nb.value_of_information(tp=8, fp=1, fn=20, tn=300, threshold=T)["p_useful"])


def test_the_published_evpi():
    assert one_row(cells(41, 310, 2, 147), 0.02).gain == pytest.approx(0.0020, abs=5e-5)
    assert nb.value_of_information(tp=41, fp=310, fn=2, tn=147, threshold=0.02, prior=0)[
        "evpi"
    ] == pytest.approx(0.0005, abs=5e-5)


@pytest.mark.parametrize(
    "table",
    [(3, 9, 0, 12), (5, 18, 4, 20), (41, 130, 30, 150), (2050, 8000, 1950, 8000), (0, 10, 1, 30)],
)
@pytest.mark.parametrize("harm", [0, 0.004])
def test_p_useful_and_evpi_equal_plain_dirichlet_draws(table, harm):
    rng, sides = np.random.default_rng(0), np.reshape(table, (2, 2))
    assert stats.beta.median(0.5, 1.3) == pytest.approx(T, rel=0.06)  # the neutral prior
    shares = rng.dirichlet(sides.sum(axis=1) + 1, 300_000).T
    risks = rng.beta(sides[:, :1] + 0.5, sides[:, 1:] + 1.3, shares.shape)
    (tp, fn), (fp, tn) = shares * risks, shares * (1 - risks)
    benefits = np.stack([tp - fp / 4 - harm, tp + fn - (fp + tn) / 4, 0 * tp])
    row = one_row(cells(*table), T, harm={"p": harm})
    assert row.p_useful == pytest.approx(np.mean(benefits.argmax(axis=0) == 0), abs=0.015)
    assert row.evpi == pytest.approx(
        benefits.max(axis=0).mean() - benefits.mean(axis=1).max(), rel=0.07, abs=2e-5
    )


def test_equal_weights_give_nearly_the_unweighted_probability():
    table = cells(410, 1500, 370, 1600).assign(w=7.5)
    weighted = row_at(nb.curves(nb.count(table, outcome="y", models="p", weight="w")), T)
    plain = one_row(table, T)
    half_a_row = 0.5 / len(table)
    assert plain.gain_low - weighted.gain_low == pytest.approx(half_a_row, rel=0.2)
    assert (weighted.p_useful, weighted.evpi) == pytest.approx(
        (plain.p_useful, plain.evpi), rel=0.07
    )


def test_a_stratum_s_figures_depend_on_its_own_rows_alone():
    table = random_table(3, 900)
    among = nb.curves(nb.count(table, **BINARY)).query("by == 'site' and site == '7'")
    alone = nb.curves(nb.count(table[table.site == "7"], **BINARY)).query("by == 'site'")
    pd.testing.assert_frame_equal(among.reset_index(drop=True), alone.reset_index(drop=True))


def test_a_reference_model_makes_the_pairs_linear():
    models = dict.fromkeys("abcd", "p")
    pairs = [
        nb.comparisons(nb.count(cells(1, 1), outcome="y", models=models, thresholds=T, reference=r))
        for r in (None, "c")
    ]
    assert [list(frame.model + frame.versus) for frame in pairs] == [
        ["ab", "ac", "ad", "bc", "bd", "cd"],
        ["ac", "bc", "dc"],
    ]


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    "scenario", [coverage.SCENARIOS[i] for i in (1, 2, 3, 7, 9, 12, 16)], ids=lambda s: s.name
)
def test_nominal_95_percent_intervals_cover_93(scenario):
    assert coverage.coverage(scenario, 1500)[coverage.FIGURES].min() >= 0.93


@pytest.mark.slow
def test_pooling_counts_equals_pooling_their_table():
    table = random_table(0, 1500)
    table.loc[:20, "site"] = None
    pooling = nb.pool(nb.count(table, outcome="y", models="p", by="site,sex", thresholds=T), "site")
    kinds = np.array([["tn", "fp"], ["fn", "tp"]])[table.y.astype(int), (table.p >= T).astype(int)]
    by_hand = pd.crosstab(table.site, kinds).loc[pooling.sites.site].reset_index().assign(model="p")
    pd.testing.assert_frame_equal(pooling.pooled, nb.pool_table(by_hand, threshold=T).pooled)
    assert list(pooling.sites)[:5] == ["by", "site", "sex", "model", "threshold"]


def test_groups_whose_sizes_cancel_give_no_variance():
    """The patient-days that two models share are a difference of two tables."""
    sizes = np.array([[1.0] * 12 + [-11.0]])
    covariance, _ = jackknife(np.ones((1, 1, 1, 13)), np.ones((1, 1, 1, 1)), sizes, sizes.sum(1))
    assert np.isnan(covariance).all()
