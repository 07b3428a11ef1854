"""Models that did not score every row."""

import json

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.tables import BINARY, STUDIES, cells, copies, random_table, row_at, said, worth

GOOD, BAD = cells(75, 135, 25, 765), cells(3, 300, 97, 600)
# Half of the events have no score. The rest look well predicted.
FLATTERED = copies((272, 1, 0.6), (128, 1, 0.01), (400, 1, None), (700, 0, 0.6), (8500, 0, 0.01))
ONE_EACH = {"patient": "id", "order_by": "day", "tolerance": 400}
KINDS = STUDIES | {
    "first": BINARY | ONE_EACH | {"per_patient": "first"},
    "highest": BINARY | ONE_EACH | {"per_patient": "max"},
    "last, timed": STUDIES["timed"] | ONE_EACH | {"per_patient": "last"},
}


def gappy(seed, n=500):
    table = random_table(seed, n, 0.1)
    rng = np.random.default_rng(seed)
    table["q"] = table.q.mask((table.site == "7") | (rng.random(n) < 0.3))
    return table


def network(**sites):
    return pd.concat([own.assign(site=site) for site, own in sites.items()], ignore_index=True)


@pytest.mark.slow_after(6)
@pytest.mark.parametrize("missing_score", [None, "no-alert"])
@pytest.mark.parametrize("study", KINDS.values(), ids=KINDS)
def test_adding_a_model_changes_no_other_s_figures(study, missing_score):
    table, study = gappy(len(str(study))), study | {"thresholds": "0.1,0.3", "reference": None}
    table.loc[:2, "q"] = 7  # invalid, and tolerated

    def tables(*models):
        counts = nb.count(table, **{"tolerance": 3} | study | {"models": models})
        return nb.analyze(counts, missing_score=missing_score).tables

    together = tables("q", "p")
    for model in "pq":
        for name, alone in tables(model).items():
            if name == "comparisons":  # with a marker
                continue
            found, expected = (
                t[(t.model == model) & (t.n > 0)].reset_index(drop=True)
                for t in (together[name], alone)
            )
            pd.testing.assert_frame_equal(found, expected, obj=f"{name} of {model}")


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_each_model_is_judged_on_its_own_rows_and_each_pair_on_those_of_both(study):
    table, study = gappy(0), study | {"thresholds": "0.1,0.3", "marker": None}

    def same(make, scored, rows, columns):
        found, expected = (
            make(nb.count(t, **study), missing_score="drop", risk_bands=False)
            .query(f"{rows} and rows > 0")
            .filter(regex=columns)
            .reset_index(drop=True)
            for t in (table, table.dropna(subset=scored))
        )
        pd.testing.assert_frame_equal(found, expected)

    same(nb.curves, ["q"], "model == 'q'", "^(n|tp|fp|gain.*|net_benefit.*|treat_all|verdict)$")
    same(nb.comparisons, ["p", "q"], "threshold > 0", "difference|rows")


@pytest.mark.parametrize("study", [BINARY, STUDIES["weighted, clustered"], STUDIES["timed"]])
def test_no_alert_is_a_score_of_0(study):
    table, options = gappy(1), {"thresholds": "0.1,0.3", "risk_bands": False}
    for make in (nb.curves, nb.comparisons):
        found = make(nb.count(table, **study), missing_score="no-alert", **options)
        expected = make(nb.count(table.fillna({"p": 0, "q": 0}), **study), **options)
        same = found.columns.drop(["rows_unscored", "events_unscored"], errors="ignore")
        pd.testing.assert_frame_equal(found[same], expected[same])


def test_a_shadow_model_with_no_scores_at_a_site_hides_no_harm_there():
    table = network(A=GOOD, B=GOOD, C=BAD)
    table["shadow"] = table.p.mask(table.site == "C")
    result = nb.run(
        table, outcome="y", models=["shadow", "p"], by="site", cost_ratio=9, as_meant="p"
    )
    assert "by site: harmful in C" in said(result)
    assert "shadow did not score 1,000 of 3,000 rows, which hold 100 of the 300 events" in said(
        result
    )
    pair = row_at(result.comparisons, 0.1, "shadow", "site", site="C")
    assert (pair.rows, pair.reason) == (0, "no row was scored by both models")


def test_a_challenger_at_two_sites_is_judged_there_and_treat_all_follows_the_champion():
    table = network(
        **dict.fromkeys("AB", GOOD), **dict.fromkeys("CDEFGH", cells(150, 135, 50, 665))
    )
    table = table.assign(new=table.p.where(table.site < "C"), age=np.arange(len(table)) % 3)
    table.loc[[0, 500], "new"] = None  # where it is in use, too few to matter
    result = nb.run(table, outcome="y", models=["new", "p"], by=["site", "age"], thresholds=0.1)
    new, everyone = (row_at(result.curves, 0.1, model) for model in ("new", "treat_all"))
    assert (new.n, new.rows_unscored, new.events_unscored, everyone.n) == (1998, 6002, 1201, 8000)
    scored = table.dropna().assign(p=1)
    assert new.treat_all == pytest.approx(worth(scored, 0.1).mean())
    assert everyone.net_benefit == pytest.approx(worth(table.assign(p=1), 0.1).mean())
    assert set(result.curves.query("model == 'new' and n > 0").verdict) == {"useful"}


def test_a_site_without_the_model_does_not_dilute_the_missed_events_of_an_age_band():
    young = network(A=cells(60, 100, 10, 830), B=copies((2000, 1, np.nan), (18_000, 0, np.nan)))
    old = network(A=pd.concat([cells(60, 100, 10, 830), copies((120, 1, np.nan))]))
    table = pd.concat([young.assign(age="young"), old.assign(age="old")])
    curves = nb.run(table, outcome="y", models="p", by=["site", "age"], thresholds=0.1).curves
    assert "--missing-score" in row_at(curves, 0.1, by="age", age="old").reason


@pytest.mark.parametrize(
    ("grouping", "where", "verdict"),
    [
        ({"by": "site"}, {"site": None}, "uncertain"),
        ({"by": "site"}, {"site": "NA"}, "uncertain"),
        ({"by": "site"}, {"site": "Unknown "}, "uncertain"),
        ({"by": "site"}, {"site": "not yet live"}, "useful"),
        ({"date": "day", "period": "day"}, {"day": "2024-01-01"}, "useful"),
        ({"date": "day", "period": "day"}, {"day": "2024-01-03"}, "uncertain"),
        ({"date": "day", "period": "day", "by": "site"}, {"day": "2024-01-03"}, "uncertain"),
    ],
)
def test_an_outage_or_an_unknown_site_is_no_place_where_the_model_is_not_in_use(
    grouping, where, verdict
):
    table = FLATTERED.assign(site="A", day="2024-01-02")
    table.loc[table.p.isna(), list(where)] = list(where.values())
    result = nb.run(table, outcome="y", models="p", thresholds=0.03, **grouping)
    assert result.curves.verdict[0] == verdict


def test_a_patient_counts_once_towards_a_given_prevalence_though_models_choose_other_rows():
    first = GOOD.assign(id=GOOD.index, turn=1, ward="a", q=np.nan)
    table = pd.concat([first, first.assign(turn=2, q=GOOD.p, ward=np.where(GOOD.y, "b", "a"))])
    study = {"by": "ward", "patient": "id", "per_patient": "first", "order_by": "turn"}
    result = nb.run(table, outcome="y", models=["q", "p"], **study, prevalence=0.05, thresholds=0.1)
    assert result.curves.prevalence[:2].tolist() == pytest.approx([0.05, 0.05])
    assert "2,000 rows were taken as 1,000 patients" in said(result)


def test_treat_all_follows_the_model_that_scored_most_in_each_stratum():
    table = network(A=GOOD, B=GOOD[:400]).assign(q=lambda t: t.p.where(t.site == "B"))
    table.loc[table.index[-100:], "p"] = None
    curves = nb.curves(nb.count(table, **BINARY | {"by": "site"}), thresholds=0.1)
    assert curves.query("model == 'treat_all'").n.tolist() == [1300, 1000, 400]


def test_a_verdict_that_depends_on_unscored_rows_waits_for_the_setting():
    counts = nb.count(FLATTERED, outcome="y", models="p", thresholds="0.03,0.2")
    rows = {
        how: row_at(nb.curves(counts, missing_score=how), 0.03)
        for how in (None, "drop", "no-alert")
    }
    assert [row.verdict for row in rows.values()] == ["uncertain", "useful", "harmful"]
    assert [row.sensitivity for row in rows.values()] == [0.68, 0.68, 0.34]
    assert [row.rows_excluded for row in rows.values()] == [400, 400, 0]
    assert {(row.rows_unscored, row.events_unscored) for row in rows.values()} == {(400, 400)}
    assert ("--missing-score" in rows[None].reason, np.isnan(rows[None].p_useful)) == (True, True)
    assert nb.summary(counts).useful_thresholds[0] == "0.2"  # both readings agree there
    assert "--missing-score no-alert" in said(nb.analyze(counts, decision_threshold=0.03))
    no_alert = nb.analyze(counts, missing_score="no-alert")
    assert (no_alert.manifest["rows_used"], no_alert.manifest["rows_excluded"]) == (10_000, {})
    assert no_alert.summary.auroc[0] == nb.summary(counts).auroc[0]


def test_check_raises_no_breach_on_one_reading_alone(netbenefit, tmp_path):
    nb.count(FLATTERED, outcome="y", models="p").save(tmp_path / "counts.parquet")

    def check(*flags):
        threshold = "--decision-threshold=0.03"
        netbenefit(
            "analyze", tmp_path / "counts.parquet", threshold, "--out", tmp_path / "o", *flags
        )
        return netbenefit("check", tmp_path / "o")

    unsettled, settled = check(), check("--missing-score=no-alert")
    assert (unsettled.status, "just one reading of the data: 1." in unsettled.out) == (0, True)
    assert (settled.status, "worse than treating everyone" in settled.out) == (3, True)


def test_check_minds_scores_that_go_missing_but_not_a_model_that_is_not_in_use(
    netbenefit, tmp_path
):
    table = network(A=GOOD, B=GOOD, C=GOOD, D=GOOD)
    table["q"] = table.p.where((table.site == "A") | (table.site == "B") & (table.index % 2 == 0))
    table.loc[table.site == "D", "p"] = None
    nb.run(table, **BINARY | {"by": "site"}, thresholds=0.1, cost_ratio=9, out=tmp_path)
    breaches = json.loads(netbenefit("check", tmp_path, "--json").out)["breaches"]
    assert {(b["kind"], b["stratum"].get("site")) for b in breaches} == {
        ("excluded", site) for site in (None, "B", "D")
    }


def test_pooling_takes_each_model_at_its_own_sites():
    table = network(**dict.fromkeys("ABCDE", GOOD), F=FLATTERED)
    table["q"] = table.p.where(table.site < "C")
    study = {"outcome": "y", "by": "site", "thresholds": 0.03}
    both, alone = (nb.pool(nb.count(table, models=m, **study), "site") for m in (["q", "p"], "p"))
    assert "fewer than 5 sites" in both.pooled.reason[0]
    assert both.pooled.gain[1] == alone.pooled.gain[0]
    assert alone.sites.p_useful.isna().tolist()[-1]
    assert "--missing-score" in alone.sites.reason.iloc[-1]
