"""Pooling by REML: performance, and net benefit where there are no plain counts."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import special

import netbenefit_spark as nb
from benchmarks.subgroups import NETWORKS, Sites, observed_as, pooled_coverage

pytestmark = pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution")


def centres(size=4000, sites=8):
    rng, site = np.random.default_rng(0), np.arange(size * sites) % sites
    x = rng.normal(0, 1.2, len(site))
    y = (rng.random(len(x)) < Sites(sites, size, -2.5, 0.4).risks(x, site, rng)).astype(int)
    return pd.DataFrame({"site": site, "risk": special.expit(x - 2.5), "y": y})


def pooled(design="plain", rows=None, **more):
    job = observed_as(design, centres() if rows is None else rows, np.random.default_rng(0))
    return nb.run(**job | {"by": "site", "pool": "site", "thresholds": 0.1} | more)


@pytest.fixture(scope="module")
def weighted():
    return pooled("weights", cost_ratio=9)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["plain", "censored"])
def test_small_sites_with_rare_events_are_covered(design):
    shares = pooled_coverage(NETWORKS["30 sites of 500, an outcome of 1%"], design, runs=100)
    assert len(shares) >= 4
    assert np.min(list(shares.values())) >= 0.9  # 100 runs have a standard error of 0.02


def test_sites_with_no_events_count_towards_the_pooled_ratio():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"site": np.arange(20_000) % 400, "risk": rng.uniform(0, 0.04, 20_000)})
    rows["y"] = (rng.random(len(rows)) < rows.risk).astype(int)
    table = pooled("weights", rows).pooled_performance.set_index("measure")
    has_events = rows.groupby("site").y.any()
    assert table.sites.tolist() == [has_events.sum(), 400, 400, has_events.sum()]
    assert table.estimate["observed_expected"] == pytest.approx(
        rows.y.sum() / rows.risk.sum(), rel=0.05
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("design", ["censored", "weights", "prevalence"])
def test_other_designs_agree_with_the_plain_counts(design, tmp_path):
    ours, plain = pooled(design, out=tmp_path), pooled()
    figures = ["net_benefit", "gain", "treat_all"]
    assert ours.pooled[figures].to_numpy() == pytest.approx(
        plain.pooled[figures].to_numpy(), abs=0.006
    )
    assert ours.sites.gain.to_numpy() == pytest.approx(plain.sites.gain, abs=0.01)
    assert ours.pooled.p_useful_new_site[0] == pytest.approx(
        plain.pooled.p_useful_new_site[0], abs=0.07
    )
    table = pd.read_parquet(tmp_path / "pooled_performance.parquet")
    assert table.estimate.isna().tolist() == table.reason.notna().tolist()
    assert table.estimate.notna().sum() == (2 if design == "prevalence" else 4)


def test_a_broken_site_keeps_its_own_figures():
    rows = centres(1500, 40)
    rows["y"] = (np.random.default_rng(1).random(len(rows)) < rows.risk).astype(int)
    rows["risk"] = rows.risk.mask(rows.site == 0, 0.3)
    result = pooled("weights", rows)
    own = result.curves.query("site == '0' and model == 'risk'")
    assert result.sites.gain[0] == pytest.approx(own.gain.item())
    assert result.sites.reason.notna().tolist() == [True] + [False] * 39


def test_a_model_that_flags_nobody_is_not_useful():
    (row,) = pooled("weights", thresholds=0.99).pooled.itertuples()
    assert (row.net_benefit, row.p_useful_new_site) == (0, 0)


def test_a_marker_has_only_its_auroc_pooled():
    table = pooled("weights", models=None, marker="risk").pooled_performance
    assert table.measure[table.reason.isna()].tolist() == ["auroc"]


def test_the_validation_table(weighted):
    table = weighted.validation_table().set_index("Stratum")
    assert [*table.index[:9]] == [*"01234567", "All together"]
    summary, performance = weighted.summary.set_index("site"), weighted.pooled_performance
    own, auroc = summary.loc["3"], performance.iloc[0]
    assert table.loc["3", "Patients"] == f"{own.rows_used:,}"
    assert table["AUROC (95% CI)"].iloc[[3, -2, -1]].tolist() == [
        f"{own.auroc:.2f} ({own.auroc_low:.2f} to {own.auroc_high:.2f})",
        f"{auroc.estimate:.2f} ({auroc.low:.2f} to {auroc.high:.2f})",
        f"{auroc.new_site_low:.2f} to {auroc.new_site_high:.2f}",
    ]
    assert (
        table["Net benefit at 10% (95% CI)"].iloc[-2][:5] == f"{weighted.pooled.net_benefit[0]:.3f}"
    )
    with pytest.raises(nb.UsageError, match=r"no threshold 0\.2"):
        weighted.validation_table(0.2)


def test_the_sheet_keeps_names_as_text(tmp_path):
    converted, kept = ["007", "10-19", "=1+1", "1E5", "Sep 1", "TRUE", "-3"], ["12", "Zürich", "A1"]
    rows = centres(200, 10)
    rows["site"] = np.array([*converted, *kept])[rows.site]
    nb.run(rows, outcome="y", models="risk", by="site", out=tmp_path)
    content = (tmp_path / "validation_table.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    sheet = pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
    assert {*sheet.Stratum} == {"All together", *kept, *(f"'{name}" for name in converted)}
    assert not any(cell.startswith(("-", "=", "+", "@")) for cell in sheet.to_numpy().ravel())


@pytest.mark.parametrize("measure", ["gain", "auroc", "observed_expected"])
def test_the_forest_has_the_diamond_and_the_range_of_a_new_site(weighted, measure):
    (axes,) = nb.plot_forest(weighted, measure=measure).axes
    if measure == "gain":
        ends = ["gain_low", "gain", "gain_high", "new_site_gain_low", "new_site_gain_high"]
        expected = weighted.pooled[ends].iloc[0]
    else:
        ends = ["low", "estimate", "high", "new_site_low", "new_site_high"]
        expected = weighted.pooled_performance.set_index("measure").loc[measure, ends]
    drawn = [*axes.patches[0].get_xy()[:3, 0], *axes.collections[-1].get_segments()[0][:, 0]]
    assert drawn == pytest.approx(expected.tolist())
    with pytest.raises(nb.UsageError, match="pooled is the result's table"):
        nb.plot_forest(weighted, measure=measure, pooled=weighted.sites)


def test_the_figure_of_the_disparities(weighted):
    (axes,) = nb.plot_disparities(weighted).axes
    table = weighted.disparities.sort_values("observed_expected_ratio", ascending=False)
    assert axes.lines[0].get_xdata() == pytest.approx(table.observed_expected_ratio)
    bold = [name.get_fontweight() == "bold" for name in axes.get_yticklabels()]
    assert any(bold)
    assert bold == table.differs.tolist()


@pytest.mark.parametrize(("size", "risk", "events"), [(120, 0.55, 0.55), (24, 0.2, 1)])
def test_one_small_unusual_site_does_not_move_the_typical_one(size, risk, events):
    rng, rows = np.random.default_rng(1), centres(3000, 6)
    rows["y"] = (rng.random(len(rows)) < rows.risk).astype(int)
    odd = pd.DataFrame(
        {"site": 6, "risk": risk, "y": (np.arange(size) < events * size).astype(int)}
    )
    without, result = (
        pooled("weights", each) for each in (rows, pd.concat([rows, odd], ignore_index=True))
    )
    assert result.pooled.gain[0] == pytest.approx(without.pooled.gain[0])
    assert result.pooled.new_site_high[0] > 0.4 > without.pooled.new_site_high[0]
    own = result.curves.query("site == '6' and model == 'risk'")
    assert result.sites.net_benefit_low[6] == own.net_benefit_low.item()


def test_a_site_whose_labels_seem_lost_is_not_pooled():
    rows = centres()
    lost = pooled("weights", rows.assign(y=rows.y * (rows.site > 0))).pooled_performance
    assert (lost.sites.tolist(), lost.reason.str.contains("left out").all()) == ([7] * 4, True)
