"""Other packages, on random tables."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from dcurves import dca
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from pymare.estimators import VarianceBasedLikelihoodEstimator
from scipy import stats
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv

import netbenefit_spark as nb
from tests.analysis.test_pooled_performance import pooled
from tests.tables import patient_group, random_table, row_at

THRESHOLDS = [percent / 100 for percent in range(1, 100)]


@pytest.mark.parametrize("seed", range(6))
def test_python_dcurves(seed):
    table = random_table(seed, 30 * 2**seed).astype({"y": int})
    options = [{}, {"harm": {"q": 0.01}}, {"prevalence": 0.07}][seed % 3]
    theirs = dca(table.copy(), "y", ["p", "q"], THRESHOLDS, **options)
    theirs["model"] = theirs["model"].replace({"all": "treat_all", "none": "treat_none"})
    both = theirs.merge(
        nb.curves(nb.count(table, outcome="y", models=["p", "q"]), **options),
        on=["model", "threshold"],
    )
    assert len(both) == 4 * 99
    assert both.net_benefit_y.to_numpy() == pytest.approx(both.net_benefit_x.to_numpy(), abs=1e-12)


@pytest.mark.filterwarnings("ignore:It looks like your weights")
@pytest.mark.parametrize("seed", range(6))
def test_lifelines_with_ties(seed):
    table, weight = random_table(seed), "w" if seed % 2 else None
    curves = nb.curves(
        nb.count(table, outcome="y", models="p", time="days", horizon=6, weight=weight)
    )
    for t in (0.01, 0.2, 0.35):
        own = table[table.p >= t]
        fit = KaplanMeierFitter().fit(own.days, own.y, weights=own.w if weight else None)
        assert row_at(curves, t).ppv == pytest.approx(1 - fit.predict(6), abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_lifelines_with_competing_risks(seed):
    table = random_table(seed)
    table["days"] += np.random.default_rng(seed).uniform(0, 0.5, len(table))  # it jitters ties
    counts = nb.count(table, outcome="status", models="p", time="days", horizon=6, competing=2)
    own = table[table.p >= 0.2]
    fit = AalenJohansenFitter(calculate_variance=False).fit(
        own.days, own.status, event_of_interest=1
    )
    assert row_at(nb.curves(counts, risk_bands=False), 0.2).ppv == pytest.approx(
        fit.cumulative_density_.loc[:6].iloc[-1, 0], abs=1e-12
    )


@pytest.mark.parametrize("seed", range(4))
def test_scikit_survival_gives_the_auroc_and_the_brier_score_at_the_horizon(seed):
    table = random_table(seed, 600)
    table["days"] += np.random.default_rng(seed).uniform(
        0, 0.5, len(table)
    )  # it orders ties otherwise
    counts = nb.count(table, outcome="y", models="p", marker="q", time="days", horizon=6, by="sex")
    found = nb.summary(counts, risk_bands=False)
    for row in found.itertuples():
        own = table[table.sex == row.sex] if row.sex else table
        outcome = Surv.from_arrays(own.y == 1, own.days)
        (theirs,), _ = cumulative_dynamic_auc(outcome, outcome, own[row.model], [6])
        assert row.auroc == pytest.approx(theirs, abs=1e-9)
        if row.model == "p":
            _, (brier,) = brier_score(outcome, outcome, 1 - own.p, [6])
            assert row.brier == pytest.approx(brier, abs=1e-4)
            assert row.brier_low < brier < row.brier_high


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"patient": "id"}])
def test_statsmodels_gives_the_calibration_intercept_and_slope(design):
    table = random_table(5, 4000).query("0 < q < 1")
    found = nb.summary(nb.count(table, outcome="y", models="q", **design)).iloc[0]
    x, ones = logit(table.q), np.ones(len(table))
    errors = {"cov_type": "HC0"} if design else {}
    if "patient" in design:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": table.id.map(patient_group)}}
    model = partial(
        sm.GLM,
        table.y,
        family=sm.families.Binomial(),
        var_weights=table.w if "weight" in design else ones,
    )
    fits = {"intercept": model(ones, offset=x), "slope": model(np.column_stack([ones, x]))}
    for name, fit in ((name, one.fit(**errors)) for name, one in fits.items()):
        assert found[f"calibration_{name}"] == pytest.approx(fit.params.iloc[-1], abs=1e-4)
        assert found[f"calibration_{name}_se"] == pytest.approx(fit.bse.iloc[-1], rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_scikit_learn_gives_the_cutoffs_of_a_marker(seed):
    table = random_table(seed, 1000).assign(lab=lambda rows: (rows.p * 300).round())
    curves = nb.curves(nb.count(table, outcome="y", marker="lab", weight="w")).query(
        "model == 'lab'"
    )
    risk = IsotonicRegression().fit_transform(table.lab, table.y, sample_weight=table.w)
    theirs = [table.lab[risk >= t - 1e-12].min() for t in THRESHOLDS]
    np.testing.assert_array_equal(curves.cutoff, theirs)


def _reml(estimates, errors):
    """PyMARE's τ. Weighted least squares then has Hartung and Knapp's limits."""
    y, v = np.asarray(estimates)[:, None], np.asarray(errors)[:, None] ** 2
    scale = y.std()  # its optimiser stops early on small numbers
    found = VarianceBasedLikelihoodEstimator("REML").fit(y / scale, v / scale**2, 1 + 0 * y)
    tau = scale * np.sqrt(found.params_["tau2"].item())
    fit = sm.WLS(y, 1 + 0 * y, 1 / (v[:, 0] + tau**2)).fit()
    width = stats.t.ppf(0.975, len(y) - 2) * np.hypot(tau, fit.bse[0])
    return tau, [fit.params[0], *fit.conf_int()[0], fit.params[0] - width, fit.params[0] + width]


def test_pymare_and_statsmodels_pool_the_sites_alike():
    result = pooled("censored")
    sites, ours = (
        result.summary.query("by == 'site'"),
        result.pooled_performance.set_index("measure"),
    )
    for name, link, slope in [
        ("auroc", logit, sites.auroc * (1 - sites.auroc)),
        ("observed_expected", np.log, sites.observed_expected),
        ("calibration_intercept", np.positive, 1),
        ("calibration_slope", np.positive, 1),
    ]:
        tau, figures = _reml(link(sites[name]), sites[f"{name}_se"] / slope)
        own = ours.loc[name, ["estimate", "low", "high", "new_site_low", "new_site_high"]]
        assert [ours.tau[name], *link(own.to_numpy(float))] == pytest.approx(
            [tau, *figures], abs=5e-3
        )
    curves = result.curves.query("by == 'site' and model == 'risk'")
    ends = ["net_benefit", "net_benefit_low", "net_benefit_high", "new_site_low", "new_site_high"]
    figures = _reml(curves.net_benefit, curves.net_benefit_se)[1]
    assert result.pooled[ends].iloc[0].tolist() == pytest.approx(figures, abs=5e-4)
