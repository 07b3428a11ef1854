"""A reader takes the page's own numbers, knows which rows lie in which stratum, and solves."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis.disclosure.protection import protect
from netbenefit_spark.analysis.result import Result
from netbenefit_spark.pipeline import demo
from netbenefit_spark.report import html
from netbenefit_spark.study.options import Options
from tests.report.pages import embedded, rendered, visible

FEWEST = 11
MONTHS = {"date": "day", "period": "month"}
LAYOUTS = {
    "one grouping": {"by": ["hospital"]},
    "nested": {"by": ["hospital", "hospital,sex"]},
    "nested, but not crossed": {"by": ["hospital", "region", "sex"]},
    "crossed": {"by": ["hospital", "ward", "hospital,ward"], "weight": "weight"},
    "shared column": {"by": ["hospital,sex", "hospital,ward", "region"]},
    "either order": {"by": ["hospital,sex", "sex,hospital", "sex"]},
    "ring": {"by": ["hospital,sex", "sex,ward", "hospital,ward"]},
    "periods": {"by": ["hospital", "region"]} | MONTHS,
    "nested periods": {"by": ["hospital", "hospital,sex"]} | MONTHS,
    "patients": {"by": ["hospital", "region", "hospital,sex"], "patient": "patient"},
    "patients over time": {"by": ["hospital", "region"], "patient": "patient"} | MONTHS,
    "a model with gaps": {
        "by": ["hospital", "region", "hospital,sex"],
        "models": ["risk", "gappy"],
    },
    "a model that some strata lack": {
        "by": ["hospital", "region", "hospital,sex"],
        "models": ["risk", "partial"],
    },
    "a model that some periods lack": {"by": ["hospital", "sex"], "models": ["risk", "late"]}
    | MONTHS,
    "patients whom a model lacks": {
        "by": ["hospital", "region", "ward"],
        "models": ["risk", "partial"],
        "patient": "patient",
    },
}


@pytest.fixture(autouse=True)
def _without_the_slow_parts(monkeypatch):
    monkeypatch.setattr(html, "_picture", lambda *_: "")
    monkeypatch.setattr(html, "_library", str)


def analysed(rows, old=False, **settings):
    counts = nb.count(rows, **{"outcome": "ill", "models": "risk", "thresholds": 0.2} | settings)
    return Result(
        replace(counts, combinations=()) if old else counts, Options(decision_threshold=0.2)
    )


def table_of(sizes, columns=("hospital", "sex")):
    rows = pd.DataFrame([key for key, n in sizes.items() for _ in range(n)], columns=list(columns))
    return rows.assign(ill=rows.index % 2, risk=0.3, patient=rows.index)


def random_rows(seed, clustered):
    """Most cells are large, so that the few small ones stand exposed."""
    rng = np.random.default_rng(seed)
    keys = list(product("ABCDEFGH", "FM", "xyz", ["2025-01", "2025-02", "2025-03"]))
    sizes = np.full(len(keys), rng.choice([3.0, 12.0, 30.0]))
    for columns in ([0], [0, 1], [0, 2], [0, 3], [2, 3], [3]):
        cell = pd.factorize(pd.Series([tuple(key[c] for c in columns) for key in keys]))[0]
        sizes *= rng.choice([1, 0.03, 0], cell.max() + 1, p=[0.82, 0.13, 0.05])[cell]
    rows = table_of(
        dict(zip(keys, rng.poisson(sizes), strict=True)), ("hospital", "sex", "ward", "period")
    )
    rows["risk"], rows["weight"] = rng.random(len(rows)), rng.uniform(1, 50, len(rows))
    shares = dict(zip("ABCDEFGH", rng.choice([1, 0.03, 0], 8, p=[0.6, 0.3, 0.1]), strict=True))
    rows["gappy"] = rows.risk.where(rng.random(len(rows)) < rows.hospital.map(shares))
    for model, column in {"partial": "sex", "late": "period"}.items():
        stratum = rows.groupby(["hospital", column]).ngroup().to_numpy()
        chance = np.where(np.bincount(stratum) < FEWEST, 0.6, 0.1)
        rows[model] = rows.risk.mask((rng.random(len(chance)) < chance)[stratum])
    if clustered:  # a patient's rows can span the months
        rows = rows.loc[rows.index.repeat(rng.integers(1, 9, len(rows)))].reset_index(drop=True)
        rows["period"] = rows.period.mask(rng.random(len(rows)) < 0.3, "2025-02")
    region = rows.hospital.map(dict(zip("ABCDEFGH", "NNNSSSWW", strict=True)))
    return rows.assign(day=rows["period"] + "-01", region=region)


def leaks(rows, result, fewest=FEWEST):
    """Return the small strata, and pairs of them, that follow from the page's numbers.

    For a whole stratum, the reader uses all models' figures, and knows which rows each scored. For
    the few rows that one model scored in a stratum, the reader uses that model's figures.
    Also hold the page to the tables: each large stratum has its name and its verdict there.
    """
    data, rows = embedded(rendered(result, min_patients=fewest)), rows.dropna(subset="ill")
    models, curves = result.study.model_names, result.table("curves")
    scored = rows[list(models)].notna()
    atoms = rows.groupby([*result.study.stratum_names, *(scored[one] for one in models)]).ngroup()
    published, small = defaultdict(list), defaultdict(dict)  # by model, or None for all together
    for part, shown in zip(data["groupings"], protect(result.analysed, fewest), strict=True):
        columns, number = part["columns"], {key: at for at, key in enumerate(shown.own.keys)}
        stratum = np.array([number[tuple(key)] for key in rows[columns].astype(str).to_numpy()])
        for m, model in enumerate(models):
            own = scored[model].to_numpy()
            for at in np.flatnonzero(part.get("rows", np.zeros(0))[m :: len(models)] > 0):
                inside, series = shown.positions[stratum] == at, at * len(models) + m
                if part["rows"][series] != inside.sum():  # or unscored rows count as not flagged
                    inside &= own
                assert part["rows"][series] == inside.sum()
                weights = rows.weight[inside] if result.study.weight else None
                assert part["prevalence"][series] == pytest.approx(
                    np.average(rows.ill[inside], weights=weights), abs=6e-4
                )
                for reader in (model, None):
                    published[reader].append(np.bincount(atoms, inside) > 0)
            verdicts = curves[
                (curves.by == (",".join(columns) or "overall")) & (curves.model == model)
            ].verdict
            for at, patients in rows.patient[own].groupby(stratum[own]).agg(set).items():
                if len(patients) < FEWEST:
                    its = np.bincount(atoms, (stratum == at) & own) > 0
                    whole = (stratum == at).sum() == ((stratum == at) & own).sum()
                    name = (*columns, model), shown.own.keys[at]
                    small[None if whole else model][name] = its, patients
                elif len(patients) >= 30 or not result.study.patient:
                    place = shown.positions[at]
                    assert part["names"][place].startswith(", ".join(shown.own.keys[at]))
                    key = data["verdicts"][int(part["verdict"][place * len(models) + m])]["key"]
                    assert key.replace("suspect", "harmful") == (verdicts.iloc[at] or "unknown")
    return [name for one in small if published[one] for name in solved(published[one], small[one])]


def solved(published, small):
    _, strengths, directions = np.linalg.svd(np.array(published, float), full_matrices=False)
    known = directions[strengths > 1e-9]
    unknown = {name: its - known.T @ (known @ its) for name, (its, _) in small.items()}
    return [name for name, rest in unknown.items() if np.abs(rest).max() < 1e-9] + [
        (one, other)
        for one, other in combinations(small, 2)
        if one[0] == other[0] and len(small[one][1] | small[other][1]) < FEWEST
        if np.abs(unknown[one] + unknown[other]).max() < 1e-9
    ]


def names(result, grouping=-1):
    return embedded(rendered(result))["groupings"][grouping]["names"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_small_stratum_follows_from_the_page(request, layout):
    settings, shown, withheld = LAYOUTS[layout], 0, 0
    for seed in range(30 if request.config.option.seeds else 4):
        rows = random_rows(seed, "patient" in settings)
        if rows.patient.nunique() < 30:
            continue
        result = analysed(rows, old=seed % 4 == 3, **settings)
        assert leaks(rows, result) == [], seed
        figures = np.concatenate([one.withheld[:, 0] for one in protect(result.analysed, FEWEST)])
        shown, withheld = shown + (~figures).sum(), withheld + figures.sum()
    assert withheld < 0.6 * shown  # hiding everything would pass the rest


def test_the_check_itself_finds_what_subtraction_gives(monkeypatch):
    rows = table_of({("A", "F"): 3, ("A", "M"): 40, ("B", "F"): 9, ("B", "M"): 50})
    monkeypatch.setattr(
        "netbenefit_spark.analysis.disclosure.protection.join_within_parents", lambda *_: None
    )
    for rule in ("_cover_families", "_cover_differences", "_break_chains"):
        monkeypatch.setattr(
            f"netbenefit_spark.analysis.disclosure.suppression.{rule}", lambda _: False
        )
    assert (("hospital", "sex", "risk"), ("A", "F")) in leaks(
        rows, analysed(rows, by=["hospital", "hospital,sex"])
    )


@pytest.mark.parametrize("old", [False, True])
def test_a_country_less_its_hospitals_gives_none_of_ist_back(ist, old):
    rows = ist.assign(ill=ist.dead_14d, risk=ist.risk_14d, patient=ist.index)
    result = analysed(rows, old, by=["hospital", "country"])
    assert leaks(rows, result) == []
    _, hospitals, countries = embedded(rendered(result))["groupings"]
    assert not np.isnan(hospitals["rows"]).any()
    assert np.isnan(countries["rows"]).all() if old else not np.isnan(countries["rows"]).any()


@pytest.mark.parametrize(
    "by", [["hospital", "hospital,sex"], ["hospital", "sex", "hospital,sex"], ["hospital,sex"]]
)
def test_two_patients_of_another_sex_hide_no_harm(by):
    rows = table_of(
        {(h, sex): n for h in "ABCDEF" for sex, n in {"M": 2500, "F": 2000, "U": 2}.items()}
    )
    rows["risk"] = np.where(rows.ill == ((rows.hospital != "C") | (rows.sex != "F")), 0.9, 0.01)
    result = analysed(rows, by=by)
    assert leaks(rows, result) == []
    assert "for hospital and sex C, F" in visible(rendered(result))
    assert len(names(result)) == 12
    assert embedded(rendered(result))["groupings"][-1]["rows"].sum() == len(rows)


def test_a_null_age_and_a_new_month_leave_the_large_strata_their_places():
    rows = pd.concat(
        [demo.admissions(day).assign(day=f"2025-0{1 + day // 10}-01") for day in range(40)],
        ignore_index=True,
    )
    rows = pd.concat([rows, rows[:8].assign(day="2025-05-01")], ignore_index=True)
    rows.loc[20, "age_band"] = None
    result = analysed(rows, outcome="sepsis", models="vendor_score", by="age_band", **MONTHS)
    data = embedded(rendered(result))
    _, ages, months, by_age = data["groupings"]
    assert ages["names"] == ["18-39", "40-59", "60-79, with a small group", "80+"]
    assert months["names"] == [
        "2025-01",
        "2025-02",
        "2025-03",
        "2025-04, with the few patients of 2025-05",
    ]
    assert (list(months["period"]), len(by_age["names"])) == ([0, 1, 2, 3], 16)
    assert not np.isnan(by_age["gain"]).any()
    assert "Harmful for age_band 18-39 (1 of 4)" in visible(rendered(result))


def test_a_cell_that_links_two_hidden_blocks_is_not_left_solvable():
    # Every row and column hides several cells, yet the top left block's sums give B's ward y.
    sizes = dict.fromkeys(product("ABCDE", "wxyz"), 50)
    sizes |= dict.fromkeys([*product("AB", "wx"), *product("CD", "yz")], 8) | {("B", "y"): 2}
    rows = table_of(sizes, ("hospital", "ward"))
    assert leaks(rows, analysed(rows, by=["hospital", "ward", "hospital,ward"])) == []


def test_two_large_strata_that_differ_by_a_few_patients_are_not_both_shown():
    rows = table_of({("F", "woman"): 50, ("F", "man"): 2, ("M", "man"): 60}, ("sex", "gender"))
    _, sex, gender = embedded(rendered(analysed(rows, by=["sex", "gender"])))["groupings"]
    assert np.isnan(sex["rows"]).all() != np.isnan(gender["rows"]).all()
    assert (sex["names"], gender["names"]) == (["F", "M"], ["man", "woman"])


def test_small_clinics_are_neither_named_nor_shown_to_have_no_event():
    rows = table_of({("large",): 100} | {(f"clinic {n}",): 1 for n in range(20)}, ["hospital"])
    rows.loc[100:, "ill"] = 0
    page = rendered(analysed(rows, by="hospital"))
    assert embedded(page)["groupings"][1]["names"] == ["large, with small groups"]
    assert "clinic " not in visible(page) + str(embedded(page))
    assert "too small to show are judged only in the full tables" in visible(page)


def test_patients_are_counted_and_not_their_rows_or_weights():
    rows = table_of({("A",): 300, ("B",): 310, ("C",): 400}, ["hospital"]).assign(weight=100.0)
    rows.loc[rows["hospital"] == "C", "patient"] %= 10
    assert names(analysed(rows, by="hospital", patient="patient")) == ["A", "B, with a small group"]
    assert names(analysed(rows[:612], by="hospital", weight="weight")) == [
        "A",
        "B, with a small group",
    ]


def test_a_stratum_with_no_outcomes_costs_no_other():
    rows = table_of({("A",): 3, ("B",): 20, ("C",): 30, ("D",): 30}, ["hospital"])
    rows["ill"] = rows["ill"].where(rows["hospital"].isin(["B", "C"]))
    assert names(analysed(rows, by="hospital")) == ["B", "C", "D"]


def test_counts_that_are_added_stored_or_cut_still_know_their_nesting(tmp_path):
    rows = random_rows(1, False)
    study = {
        "outcome": "ill",
        "models": "risk",
        "by": ["hospital", "region"],
        "thresholds": 0.2,
    } | MONTHS
    rows.to_parquet(tmp_path / "rows.parquet")
    nb.count(rows[::2], **study).save(tmp_path / "half.parquet")
    whole, later = nb.count(rows, **study), nb.count(rows, **study, date_from="2025-02-01")
    ways = {
        "added": (nb.Counts.load(tmp_path / "half.parquet") + nb.count(rows[1::2], **study), whole),
        "cut": (
            nb.count(
                tmp_path / "rows.parquet", **study, date_from="2025-02-01", store=tmp_path / "store"
            ),
            later,
        ),
    }
    for way, pair in ways.items():
        found, expected = (str(embedded(rendered(Result(one, Options())))) for one in pair)
        assert found == expected, way
    sites = Result(whole.as_site("a") + later.as_site("b"), Options())
    assert not protect(sites.analysed, FEWEST)[-1].withheld.all()


@pytest.mark.parametrize("absent", [["T"], ["T", "C"]])
def test_a_model_that_is_absent_from_a_small_hospital_does_not_give_it_away(absent):
    """The two models' figures would differ by just its patients."""
    rows = table_of({("A",): 900, ("B",): 500, ("C",): 300, ("T",): 5}, ["hospital"])
    rows["other"] = rows.risk.mask(rows.hospital.isin(absent))
    data = embedded(rendered(analysed(rows, models=["risk", "other"], by="hospital")))
    for part in data["groupings"]:
        differences = part["rows"][::2] - part["rows"][1::2]
        assert set(differences) <= {0, 305}
    assert np.ptp(data["comparison"]["lines"][1]["difference"]) == 0


def two_models(rows, long, **study):
    """Analyse `other` and `risk`, from a column each, or from a row each."""
    if not long:
        return analysed(rows, models=["other", "risk"], **study)
    keys = [name for name in rows if name not in ("other", "risk")]
    scores = rows.melt(keys, ["other", "risk"], "name").dropna()
    return analysed(scores, models="value", model_column="name", independent=True, **study)


@pytest.mark.parametrize("long", [False, True])
def test_a_model_that_skips_each_hospital_s_few_patients_of_another_sex_gives_none_away(long):
    sizes = {(h, sex): n for h in "ABCDEF" for sex, n in {"M": 250, "F": 200, "U": 2}.items()}
    rows = table_of(sizes)
    rows["other"] = rows.risk.mask(rows.sex == "U")
    result = two_models(rows, long, by=["hospital", "hospital,sex"])
    assert leaks(rows, result) == []
    shown = embedded(rendered(result))["groupings"][1]["rows"]
    np.testing.assert_equal(shown, [np.nan if long else 452, 452] * 6)


@pytest.mark.parametrize("long", [False, True])
def test_a_model_has_no_figures_for_one_of_two_small_hospitals_that_are_joined(long):
    sizes = {"AN": 600, "BN": 200, "TS": 8, "US": 5}
    rows = table_of({tuple(key): n for key, n in sizes.items()}, ("hospital", "region"))
    rows["other"] = rows.risk.mask(rows.hospital == "U")
    data = embedded(rendered(two_models(rows, long, by=["hospital", "region"])))
    assert not any((part["rows"] < FEWEST).any() for part in data["groupings"])
    assert list(data["groupings"][0]["rows"]) == [808 if long else 813, 813]
    assert sorted(data["groupings"][1]["rows"][1::2]) == [13, 200, 600]


def test_counting_a_few_unscored_as_not_flagged_changes_no_verdict_and_no_rank():
    rows = table_of({("A",): 300, ("B",): 200, ("T",): 9}, ["hospital"])
    rows["ill"] = rows.ill.mask(rows.hospital == "T", 1)
    rows["risk"] = np.where((rows.ill == 0) & (rows.index % 10 == 0), 0.1, 0.8)
    rows["other"] = rows.risk.mask(rows.hospital == "T")
    counts = two_models(rows, False, by="hospital").counts
    result = Result(counts, Options(decision_threshold=0.2, missing_score="drop"))
    assert list(result.table("curves").verdict[:2]) == ["useful", "useful"]
    text = visible(rendered(result))
    assert text.count("Yes at a threshold of 20%") == 2
    assert text.count("treating no one at a threshold of 20%") == 2
    assert "No model is ahead of all the others" in text
    assert "its figures and charts count them as not flagged" in text


@pytest.mark.parametrize("absent", [0, 3])
def test_skipping_a_rare_sex_in_many_hospitals_costs_the_first_model_few_figures(absent):
    sizes = {"M": 250, "F": 200, "U": 1}
    rows = table_of({(h, sex): n for h in range(30) for sex, n in sizes.items()} | {(29, "U"): 12})
    rows["other"] = rows.risk.mask((rows.sex == "U") | (rows.hospital < absent))
    result = analysed(rows, models=["risk", "other"], by=["hospital", "hospital,sex"])
    assert leaks(rows, result) == []
    _, hospitals, by_sex = protect(result.analysed, FEWEST)
    assert not hospitals.withheld[:, 0].any()
    assert by_sex.withheld[:, 0].sum() <= 2
    assert absent or hospitals.withheld[:, 1].sum() == 1  # the one that has 12


@pytest.mark.parametrize("long", [False, True])
def test_a_small_hospital_that_alone_in_its_region_lacks_a_model_is_not_given_away(long):
    sizes = {"AN": 900, "BN": 500, "TN": 5, "CS": 300, "DS": 400, "EW": 200, "FW": 250}
    rows = table_of({tuple(key): n for key, n in sizes.items()}, ("hospital", "region"))
    rows["other"] = rows.risk.mask(rows.hospital.isin(["T", "C"]))
    result = two_models(rows, long, by=["hospital", "region"])
    assert leaks(rows, result) == []
    assert not np.isnan(embedded(rendered(result))["groupings"][1]["rows"][-4:]).any()


def test_a_few_scored_patients_in_a_large_hospital_cost_the_other_model_nothing():
    rows = table_of({("A",): 900, ("B",): 500, ("C",): 300}, ["hospital"])
    rows["pilot"] = rows.risk[:903]
    part = embedded(rendered(analysed(rows, models=["risk", "pilot"], by="hospital")))["groupings"]
    assert list(part[1]["rows"][::2]) == [900, 500, 300]
    assert np.isnan(part[1]["rows"][3])


def test_advice_for_all_patients_stands_where_the_few_unscored_would_change_it():
    rows = table_of({("A",): 300, ("T",): 5}, ["hospital"])
    rows["other"] = (0.9 - 0.89 * rows.ill * (rows.index % 4 == 1))[:300]
    rows["weight"] = np.where(rows.hospital == "T", 300, 1)
    rows["ill"] = rows.ill.mask(rows.hospital == "T", 0)
    counts = analysed(rows, models=["risk", "other"], by="hospital", weight="weight").counts
    result = Result(counts, Options(decision_threshold=0.2, missing_score="drop"))
    assert result.table("remedies").action[1] == "treat_all"
    text = visible(rendered(result))
    assert "Retire it and treat everyone" in text
    assert not re.search(r"\bnan\b", text)


def test_a_small_month_costs_no_hospital_its_figures():
    sizes = {("A", 1): 600, ("A", 2): 500, ("B", 1): 400, ("B", 2): 4, ("C", 2): 300}
    rows = table_of({(h, f"2025-0{m}-01"): n for (h, m), n in sizes.items()}, ("hospital", "day"))
    assert list(
        embedded(rendered(analysed(rows, by="hospital", **MONTHS)))["groupings"][1]["rows"]
    ) == [1100, 404, 300]


def test_a_small_group_that_sways_the_figures_sways_neither_the_verdict_nor_the_advice():
    rows = table_of({("A",): 900, ("B",): 500, ("T",): 5}, ["hospital"])
    rows["risk"] = np.where(rows.hospital == "A", 0.01 + 0.9 * rows.ill, 0.01)
    rows["ill"] = rows.ill.mask(rows.hospital == "T", 1)
    result = analysed(
        rows.assign(weight=np.where(rows.hospital == "T", 300, 1)), by="hospital", weight="weight"
    )
    text = visible(rendered(result))
    assert "A, with a small groupUseful, without the small group" in text
    assert "A, with a small groupKeep it" in text
    assert f"or {500 * 0.375 * 1405 / 2900:.0f} in all" in text


def test_a_model_whose_overall_figures_are_withheld_keeps_its_verdict():
    """All of its rows lie in one month, whose figures are withheld."""
    result = analysed(random_rows(101, False), **LAYOUTS["a model that some periods lack"])
    assert result.table("curves").verdict[1] == "uncertain"
    said = "late Not clear at a threshold of 20% Its figures are withheld"
    assert said in visible(rendered(result))
