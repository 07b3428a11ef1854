"""Time-to-event outcomes."""

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.tables import BINARY, TIMED, patient_group, random_table, row_at, rows


def count(*cases, horizon=5, **settings):
    table = rows(*cases, columns=("t", "status", "p"))
    return nb.count(table, outcome="status", models="p", time="t", horizon=horizon, **settings)


def aalen_johansen(table, v, horizon=8, half=0):
    """The risk, and its variance for unweighted rows, one event time after another."""
    survival, steps = 1.0, []
    for time in sorted(set(table.days[(table.status > 0) & (table.days <= horizon)])):
        now = table.days == time
        r = v[table.days >= time].sum() - half * v[now & (table.status == 0)].sum()
        d, d1 = v[now & (table.status > 0)].sum(), v[now & (table.status == 1)].sum()
        steps.append((survival, r, d, d1))
        survival *= 1 - d / r
    s, r, d, d1 = np.array(steps).T
    risks = np.cumsum(s * d1 / r)
    g = risks[-1] - risks
    return risks[-1], np.sum(
        g**2 * d / (r * (r - d)) + s**2 * d1 * (r - d1) / r**3 - 2 * g * s * d1 / r**2
    )


def net_benefit(table, v, t=0.2, model="p", **settings):
    flagged = table[model] >= t
    risk, _ = aalen_johansen(table[flagged], v[flagged], **settings)
    return v[flagged].sum() / v.sum() * (risk - t / (1 - t) * (1 - risk))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"outcome": "died"}, [0.148095318, 0.105182656, 0.045334885]),
        (
            {"outcome": "cause", "event": "stroke", "competing": "other"},
            [0.035961681, 0.006126850, -0.029505321],
        ),
    ],
)
def test_the_stroke_trial(ist, settings, expected):
    counts = nb.count(
        ist, models="risk_6m", time="days", horizon=180, thresholds="0.1,0.2,0.4", **settings
    )
    assert nb.curves(counts).net_benefit[:3].tolist() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("model", "horizon", "results"),
    [
        ("cancerpredmarker", 1, "r_case2_results"),
        ("famhistory", 1.5, "r_simple_surv_dca_result_df"),
    ],
)
def test_r_dcurves(data, model, horizon, results):
    table, expected = (pd.read_csv(data / f"dcurves/{name}.csv") for name in ("df_surv", results))
    expected = expected[expected.threshold > 0].dropna(subset="net_benefit").round({"threshold": 2})
    expected["model"] = expected.variable.replace({"all": "treat_all", "none": "treat_none"})
    ours = nb.curves(
        nb.count(table, outcome="cancer", models=model, time="ttcancer", horizon=horizon)
    )
    both = expected.merge(ours, on=["model", "threshold"])
    assert len(both) == len(expected) > 250
    assert both.net_benefit_y.to_numpy() == pytest.approx(both.net_benefit_x.to_numpy(), abs=1e-9)


def test_a_horizon_before_every_event_gets_a_curve_and_a_word():
    with pytest.warns(nb.Caution, match="No event precedes the horizon.*time unit"):
        assert (
            row_at(nb.curves(count((7, 1, 0.8), (9, 0, 0.1), horizon=1.5)), 0.5).net_benefit == -0.5
        )


def test_too_little_follow_up_is_null_at_that_threshold_only():
    others = (1, 1, 0.8), (9, 0, 0.1), (9, 0, 0.1)
    curves = nb.curves(count(*others, (2, 0, 0.8)))
    assert row_at(curves, 0.05).net_benefit == pytest.approx(0.210526, abs=1e-6)
    assert np.isnan(row_at(curves, 0.5).net_benefit)
    assert "too little follow-up" in row_at(curves, 0.5).reason
    assert row_at(curves, 0.9).net_benefit == 0
    assert row_at(nb.curves(count(*others, (2, 1, 0.8))), 0.5).net_benefit == 0.5


def test_too_little_follow_up_is_null_at_that_site_only():
    table = random_table(0)
    table.loc[table.site == "7", ["days", "status"]] = 1, 0
    treat_all = nb.curves(nb.count(table, **TIMED, thresholds=0.2)).query(
        "by == 'site' and model == 'treat_all'"
    )
    assert treat_all.site[treat_all.net_benefit.isna()].tolist() == ["7"]


def test_a_competing_event_is_not_censoring():
    counts = count(
        (1, "other", 0.8),
        (2, "died", 0.8),
        (9, "alive", 0.8),
        (9, "alive", 0.8),
        event="died",
        competing="other",
    )
    assert row_at(nb.curves(counts), 0.2).net_benefit == 0.0625


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_an_event_at_the_horizon_counts_and_censoring_there_is_full_follow_up(kind):
    table = pd.DataFrame({"t": np.array([0.7, 0.7, 0.3, 0.3], kind), "y": [1, 0, 0, 1], "p": 0.9})
    curves = nb.curves(nb.count(table, outcome="y", models="p", time="t", horizon=0.7))
    assert row_at(curves, 0.5).prevalence == pytest.approx(1 - 3 / 4 * 1 / 2)


@pytest.mark.parametrize(
    ("cases", "settings", "said"),
    [
        ([(-3, 1, 0.5), (9, 0, 0.5)], {}, "negative or infinite time.*\n.*swapped"),
        ([(1, 1, 0.5), (2, 0, 0.5)], {}, "past all follow-up.*ends at 2.\n.*unit"),
        ([(1, 0, 0.5), (2, 1, 0.5)], {}, "past all follow-up"),
        ([(1, 0, 0.5), (4.5, 0, 0.5)], {"time_step": 1}, "past all follow-up"),
        (
            [(1, "died", 0.5), (9, "lost", 0.5), (9, "moved", 0.5)],
            {"event": "died"},
            '"lost", "moved".*censored',
        ),
    ],
)
def test_faults_name_their_likely_cause(cases, settings, said):
    with pytest.raises(nb.InputError, match=said):
        nb.curves(count(*cases, **settings))


def test_a_given_prevalence_is_refused():
    with pytest.raises(nb.UsageError, match="`prevalence` cannot go with `time`"):
        nb.curves(count((1, 1, 0.5), (9, 0, 0.5)), prevalence=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_the_variance_is_the_textbook_one(seed):
    table = random_table(seed)
    flagged = table[table.p >= 0.2]
    q, w = len(flagged) / len(table), 0.25
    risk, variance = aalen_johansen(flagged, pd.Series(1, flagged.index))
    row = row_at(nb.curves(nb.count(table, **TIMED), risk_bands=False), 0.2)
    assert row.net_benefit == pytest.approx(q * (risk - w * (1 - risk)))
    assert row.net_benefit_se**2 == pytest.approx(
        (risk * (1 + w) - w) ** 2 * q * (1 - q) / len(table) + q**2 * (1 + w) ** 2 * variance
    )


@pytest.mark.parametrize("step", [None, 3])
def test_weighted_and_paired_errors_equal_numerical_influence(step):
    table = random_table(7, 70)
    counts = nb.count(table, **TIMED, weight="w", time_step=step)
    if step:  # slots end at 2, 5 and 8, and censoring at 8 is full follow-up
        table["days"] = np.where(
            (table.days == 8) & (table.status == 0), 9, np.ceil((table.days - 8) / 3) * 3 + 8
        )

    def figures(v):
        a, b = (net_benefit(table, v, model=model, half=0.5 * bool(step)) for model in "pq")
        return np.array([a, a - b])

    base = figures(table.w)
    influence = [
        (figures(table.w * (1 + 1e-6 * (table.index == i))) - base) / 1e-6 for i in table.index
    ]
    row, paired = row_at(nb.curves(counts), 0.2), row_at(nb.comparisons(counts), 0.2)
    assert [row.net_benefit, paired.difference] == pytest.approx(base)
    assert [row.net_benefit_se, paired.difference_se] == pytest.approx(
        np.sqrt(np.square(influence).sum(axis=0)), rel=1e-4
    )


def test_the_clustered_error_is_close_to_a_full_jackknife():
    table = random_table(1, 1500)
    group = table.id.map(patient_group)
    left_out = [net_benefit(table, 1.0 * (group != g)) for g in range(32)]
    row = row_at(nb.curves(nb.count(table, **TIMED, patient="id")), 0.2)
    assert row.net_benefit_se == pytest.approx(np.sqrt(31 * np.var(left_out)), rel=0.01)


@pytest.mark.parametrize("design", [{}, {"weight": "w", "patient": "id"}])
def test_with_no_censoring_it_is_the_binary_outcome(design):
    table = random_table(2, 900)
    table["days"] = np.where(table.y == 1, table.days.clip(upper=8), table.days + 7)
    binary, timed = (
        nb.count(table, **BINARY, **design, **extra)
        for extra in ({}, {"time": "days", "horizon": 8})
    )
    for result in (nb.curves, nb.comparisons, nb.calibration):
        pd.testing.assert_frame_equal(result(timed), result(binary), check_dtype=False, atol=1e-7)


def test_figures_that_censoring_spoils_are_adjusted():
    table = random_table(3)
    row = nb.summary(nb.count(table, **TIMED), risk_bands=False).iloc[0]
    assert row[["auroc", "brier"]].isna().tolist() == [False, False]
    assert row.observed_expected == pytest.approx(
        aalen_johansen(table, table.w * 0 + 1)[0] / table.p.mean()
    )


def test_a_sensitivity_past_one_is_null_and_net_benefit_stands(ist):
    curves = nb.curves(
        nb.count(ist, outcome="died", models="risk_6m", time="days", horizon=180, by="hospital")
    )
    over = curves[curves.tp > curves.events + 1e-9]
    assert len(over) > 0
    assert over.sensitivity.isna().all()
    assert over.net_benefit.notna().all()


def test_bands_remove_the_bias_of_censoring_that_depends_on_risk():
    rng = np.random.default_rng(0)
    p = rng.uniform(0.02, 0.8, 200_000)
    event, lost = rng.exponential(-1 / np.log1p(-p)), rng.exponential(0.3 / p)
    table = pd.DataFrame({"p": p, "t": np.minimum(event, lost).round(2), "y": event < lost})
    counts = nb.count(table, outcome="y", models="p", time="t", horizon=1, thresholds=0.22)
    truth = np.mean((p >= 0.22) * (p - (1 - p) * 0.22 / 0.78))
    standard, banded = (
        row_at(nb.curves(counts, risk_bands=bands), 0.22) for bands in (False, True)
    )
    assert standard.net_benefit_high < truth - 0.01
    assert banded.net_benefit_low < truth < banded.net_benefit_high


@pytest.mark.parametrize("horizon", [180, 365])
def test_thin_follow_up_gives_nothing_impossible_or_contradictory(ist, horizon):
    counts = nb.count(
        ist, outcome="died", models="risk_6m", time="days", horizon=horizon, by="country"
    )
    curves = nb.curves(counts)
    assert curves[["net_benefit_high", "standardized_net_benefit"]].max().max() <= 1 + 1e-9
    assert curves.p_useful[curves.verdict == "uncertain"].max() < 0.999
