"""Other packages, on random tables."""

import numpy as np
import pytest
from dcurves import dca
from lifelines import AalenJohansenFitter, KaplanMeierFitter

import netbenefit_spark as nb
from tests.tables import random_table, row_at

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
