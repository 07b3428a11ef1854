"""Calibration, discrimination and their intervals."""

import numpy as np
import pytest

import netbenefit_spark as nb
from tests.tables import DESIGNS, cells, risks

FIGURES = ["calibration_intercept", "calibration_slope", "auroc"]


@pytest.mark.parametrize(
    ("country", "model", "values", "errors"),
    [
        ("", "risk_14d", (-0.0343, 1.0109, 0.8027), (0.0266, 0.0245, 0.0052)),
        ("", "risk_6m", (-1.3207, 0.9045, 0.7889), (0.0268, 0.0232, 0.0054)),
        ("UK", "risk_6m", (-1.3302, 0.8407, 0.7724), (0.0441, 0.0379, 0.009)),
        ("SWED", "risk_6m", (-1.9158, 1.1482, 0.8175), (0.1898, 0.18, 0.0417)),
    ],
)
def test_fits_to_the_rows_of_the_stroke_trial(ist, country, model, values, errors):
    summary = nb.summary(
        nb.count(ist, outcome="dead_14d", models=model, by="country", thresholds=0.1)
    )
    row = summary.fillna({"country": ""}).set_index("country").loc[country]
    assert row[FIGURES].tolist() == pytest.approx(values, abs=0.003)
    assert row[[f"{name}_se" for name in FIGURES]].tolist() == pytest.approx(errors, rel=0.02)


@pytest.mark.parametrize(("study", "options"), DESIGNS.values(), ids=DESIGNS)
def test_the_intervals_cover_the_truth(study, options):
    table = risks(0, 200_000, 0.5)
    table["site"] = table.index // 1000
    if "patient" in study:  # each patient's two rows are alike
        table = table.iloc[table.index // 2 * 2]
    counts = nb.count(table, models="p", by="site", thresholds=0.1, **study)
    summary = nb.summary(counts, **options)
    overall, sites = summary.iloc[0], summary[1:]
    assert overall[FIGURES[:2]].tolist() == pytest.approx([-0.5, 1], abs=0.04)
    absent = {"observed_expected": "prevalence" in options}
    for name in (*FIGURES, "brier", "observed_expected"):
        low, high = sites[f"{name}_low"], sites[f"{name}_high"]
        if absent.get(name):
            assert (low.isna() & sites.reason.notna()).all()
            continue
        assert ((low <= overall[name]) & (overall[name] <= high))[low.notna()].mean() >= 0.9, name
        assert 0.85 < sites[f"{name}_se"].mean() / sites[name].std() < 1.3, name


@pytest.mark.parametrize(
    ("table", "null", "why"),
    [
        (cells(9, 9, 9, 9).assign(p=lambda rows: rows.p.round()), "calibration_slope", "distinct"),
        (cells(tp=9, tn=9), "calibration_slope", "part the outcomes"),
        (risks(0, 30), "calibration_slope_low", "too few events"),
        (cells(fp=9, tn=9), "calibration_intercept", "both events and non-events"),
    ],
)
def test_what_the_rows_cannot_tell_is_null(table, null, why):
    row = nb.summary(nb.count(table, outcome="y", models="p")).iloc[0]
    assert (np.isnan(row[null]), why in row.reason) == (True, True), row.reason
