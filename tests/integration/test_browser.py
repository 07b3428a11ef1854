"""The report in headless Chromium: what a reader sees is what the tables hold."""

import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright

import netbenefit_spark as nb
from netbenefit_spark.pipeline import hourly_demo
from netbenefit_spark.pipeline.demo import admissions
from netbenefit_spark.report import html
from tests import nights
from tests.conftest import skip_except_in_ci
from tests.report.pages import embedded

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
UNFOLD = """async () => {
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  await new Promise((done) => setTimeout(done, 30));
}"""
GAIN = ["gain", "gain_low", "gain_high"]
ROUNDING = 0.00501  # of a figure per 100, shown to two decimals


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        skip_except_in_ci("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report. Any console message, error or request fails the test."""
    page, file, faults = browser.new_page(), tmp_path / "report.html", []
    own = (file.as_uri(), "data:", "blob:")
    page.set_default_timeout(10_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))

    def opened(analysis=None, width=1200, folded=False):
        if analysis:  # or else a command has published it
            analysis.report(file)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(file.as_uri())
        page.wait_for_selector("#choices td", state="attached")
        if not folded:
            page.evaluate(UNFOLD)
        return settled(page)

    yield opened
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def rows():
    days = pd.date_range("2025-01-01", periods=120)
    return pd.concat(
        [admissions(i).assign(day=days[i]) for i in range(0, 120, 4)], ignore_index=True
    )


def analysed(rows, options=None, **settings):
    models = ["vendor=vendor_score", "in_house=in_house_score"]
    settings = {"models": models, "by": "hospital", "thresholds": "0.05:0.4:0.05"} | settings
    options = {"min_patients": 0} | (options or {})
    return nb.analyze(nb.count(rows, outcome="sepsis", **settings), **options)


@pytest.fixture(scope="module")
def demo(rows):
    return analysed(rows, {"decision_threshold": 0.1}, date="day", period="month")


def settled(page):
    page.wait_for_selector("body[data-drawing=no]", timeout=10_000)
    return page


def table(page, selector):
    cells = page.locator(f"{selector} tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return pd.DataFrame(cells[1:], columns=cells[0]).set_index(cells[0][0])


def numbers(text):
    return [float(n.replace("−", "-").replace(",", "")) for n in re.findall(r"−?\d[\d.,]*", text)]


def trace(page, chart, name):
    traces = settled(page).locator(f"#{chart}").evaluate("chart => chart.data")
    return np.array(next(one["y"] for one in traces if one.get("name") == name), float)


def test_the_slider_moves_the_sentences_the_tables_and_the_plots(show, demo, netbenefit, tmp_path):
    demo.counts.save(tmp_path / "saved.parquet")
    netbenefit(
        "analyze",
        tmp_path / "saved.parquet",
        "--cost-ratio=9",
        "--min-patients=0",
        "--out",
        tmp_path,
    )
    page, published = show(), pd.read_parquet(tmp_path / "curves.parquet")
    assert page.inner_text(".answer") == "Yes at a threshold of 10%, but not everywhere"
    for _ in range(4):
        page.press("#threshold", "ArrowRight")
    at = published.query("threshold == 0.3 and model == 'vendor'")
    overall = at.iloc[0]
    assert page.inner_text(".answer") == "No at a threshold of 30%"
    assert numbers(page.inner_text(".text"))[0] == pytest.approx(
        100 * overall["gain"], abs=ROUNDING
    )
    assert page.is_visible("#other-threshold")
    assert page.input_value("#cost-ratio") == "2.33"
    choice = [numbers(text)[0] for text in table(page, "#choices").loc["vendor"]]
    assert choice[1:4] == pytest.approx(
        list(1000 * overall[["tp", "fn", "fp"]] / overall["n"]), abs=0.5
    )
    shown = table(page, "#group-1-table")
    checked = netbenefit("check", tmp_path, "--decision-threshold=0.3", "--json").out
    breaches = [b for b in json.loads(checked)["breaches"] if b["by"] == "hospital"]
    named = {breach["stratum"]["hospital"] for breach in breaches if breach["model"] == "vendor"}
    ranks = pd.read_parquet(tmp_path / "summary.parquet").query("model == 'vendor'")
    named |= set(ranks.hospital[ranks.auroc_low < 0.5])  # where the score has stopped ranking
    for _, row in at.query("by == 'hospital'").iterrows():
        own = shown.loc[row["hospital"]]
        assert numbers(own["Gain"]) == pytest.approx(list(100 * row[GAIN]), abs=ROUNDING)
        found = (
            row["verdict"]
            if row["hospital"] in named
            else row["verdict"].replace("harmful", "worth a look")
        )
        assert (own["Verdict"].lower(), numbers(own["Patients"])) == (found, [row["n"]])
    assert settled(page).locator("#curve").evaluate("chart => chart.layout.shapes[0].x0") == 30
    assert trace(page, "trend", "vendor") == pytest.approx(
        100 * at.query("by == 'period'")["gain"], abs=ROUNDING
    )


def test_a_cost_ratio_takes_the_nearest_threshold_and_says_so(show, demo):
    page = show(demo)
    for ratio, threshold, note in [
        ("19", "5%", ""),
        ("5", "15%", "16.7%"),
        ("-1", "15%", "above 0"),
        ("1:9", "10%", ""),
        ("1,5", "40%", ""),
        ("1,000", "40%", "one number"),
        ("9:1", "40%", "one number"),
    ]:
        page.fill("#cost-ratio", ratio)
        page.press("#cost-ratio", "Enter")
        assert page.inner_text("#controls .threshold") == threshold
        assert note in page.inner_text("#snapped")
    page.click("#reset")
    assert (page.input_value("#cost-ratio"), page.inner_text("#snapped")) == ("9", "")


def test_every_view_draws_its_column(show, demo):
    page, own = show(demo), demo.curves.query("by == 'overall' and model == 'vendor'")
    views = {
        "avoided": ("vendor", 100 * own["interventions_avoided"]),
        "standardized": ("vendor", 100 * own["standardized_net_benefit"]),
        "impact": ("vendor: flagged", 1000 * (own["tp"] + own["fp"]) / own["n"]),
        "benefit": ("vendor", 100 * own["net_benefit"]),
    }
    for view, (name, expected) in views.items():
        page.check(f"[value={view}]")
        assert trace(page, "curve", name) == pytest.approx(expected.to_numpy(), abs=1e-6)
    expected = 100 * demo.comparisons.query("by == 'overall'")["difference"].to_numpy()
    assert trace(page, "difference", "vendor") == pytest.approx(expected, abs=1e-6)


def test_choosing_a_hospital_shows_its_curve_calibration_and_trend(show, demo):
    page = show(demo)
    assert page.inner_text("#detail-name") == "Ivybridge (hospital)"
    page.check("#models [value='1']")
    page.select_option("#trends select.stratum", label="Fernlea")
    own = "hospital == 'Fernlea' and model == 'in_house' and by == "
    for chart, name, expected, rounding in [
        ("stratum-curve", "in_house here", demo.curves.query(own + "'hospital'")["net_benefit"], 1),
        ("calibration", "Fernlea", demo.calibration.query(own + "'hospital'")["observed"], 10),
        (
            "stratum-trend",
            "in_house",
            demo.curves.query(own + "'hospital,period'")["gain"][1::8],
            1,
        ),
    ]:
        drawn = trace(page, chart, name)
        assert drawn[~np.isnan(drawn)] == pytest.approx(100 * expected, abs=rounding * ROUNDING)
    months = [numbers(text)[0] for text in table(page, "#stratum-periods")["in_house: gain"]]
    assert months == pytest.approx(100 * expected, abs=ROUNDING)
    paired = demo.comparisons.query(
        "by == 'hospital' and hospital == 'Fernlea' and threshold == 0.1"
    ).iloc[0]
    shown = table(page, "#stratum-models").loc["vendor", "Difference from in_house"]
    assert numbers(shown) == pytest.approx(
        list(100 * paired[["difference", "difference_low", "difference_high"]]), abs=ROUNDING
    )


def test_a_new_hospital_and_the_pooled_gains(show, rows):
    analysis = analysed(rows, {"pool": "hospital"}, models="vendor_score", thresholds=[0.1])
    page, pooling = show(analysis), analysis.pool()
    assert f"{pooling.pooled['p_useful_new_site'][0]:.0%}" in page.inner_text("#new-site")
    expected = 100 * pooling.sites.set_index("hospital").loc["Fernlea", GAIN]
    shown = table(page, "#group-1-table").loc["Fernlea", "Pooled gain"]
    assert numbers(shown) == pytest.approx(list(expected), abs=ROUNDING)


def test_ist_can_be_sorted_searched_and_read_on_a_phone(show, ist):
    counts = nb.count(ist, outcome="dead_14d", models="risk_14d", by="hospital")
    page = show(nb.analyze(counts, decision_threshold=0.1), width=360)
    sizes = ist.dropna(subset="dead_14d")["hospital"].value_counts()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.click("#group-1 .more")
    for _ in range(2):
        page.get_by_role("button", name="Patients").press("Enter")
    shown = table(page, "#group-1-table")
    patients = shown["Patients"].map(numbers).str[0]
    assert patients.is_monotonic_decreasing
    # The largest hospital may have taken in the smallest.
    assert patients[1:].to_dict() == pytest.approx(sizes[sizes >= 11][1:].to_dict(), abs=3)
    assert re.fullmatch(r"−?[\d.]+ to [\d.]+", shown["Gain"].iloc[-1])
    assert shown["Patients"].iloc[-1] == "≤\xa012"
    page.fill("#group-1 input", "4")
    assert table(page, "#group-1-table").index[0] == "4"
    page.locator("#group-1 .live .scroll").evaluate("box => box.scrollTo(500, 0)")
    assert page.locator("#group-1-table tbody th").first.bounding_box()["x"] > 0


def test_a_search_ignores_accents_and_punctuation(show, rows):
    rows = rows.assign(
        hospital=np.resize(["Hôpital Nord", "UK", "Tromsø"], len(rows)),
        sex=np.resize(["F", "M"], len(rows)),
    )
    page = show(analysed(rows, by="hospital,sex"))
    for typed, found in {
        "hopital m": "Hôpital Nord, M",
        "UK F": "UK, F",
        "f tromso": "Tromsø, F",
    }.items():
        page.fill("#group-1 input", typed)
        assert table(page, "#group-1-table").index[0] == found


def test_long_names_get_labels_of_their_own_and_do_not_widen_the_page(show, rows):
    towns = ["Derby", "Durham", "Devon East", "Devon West", "Tees"]
    names = [
        *(f"University Hospitals of North {town} NHS Foundation Trust" for town in towns),
        "x" * 200,
    ]
    rows = rows.assign(hospital=np.resize(names, len(rows)))
    for width in (1200, 360):
        page = show(
            analysed(
                rows, {"cost_ratio": 9}, models={"m" * 200: "vendor_score", "b": "in_house_score"}
            ),
            width,
        )
        page.select_option("#detail select.stratum", label=names[-1])
        labels = settled(page).locator("#group-1-forest .ytick text").all_text_contents()
        assert all(sum(town.split()[-1] in label for label in labels) == 1 for town in towns), (
            labels
        )
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_forced_dark_theme_leaves_the_labels_readable(show, demo):
    page = show(demo)
    page.context.new_cdp_session(page).send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    for forced_colors in ("none", "active"):
        page.emulate_media(color_scheme="dark", forced_colors=forced_colors)
        label = imread(io.BytesIO(page.locator("#curve .xtitle").screenshot()))[..., :3]
        assert np.ptp(label.mean(axis=-1)) > 0.7


def test_with_no_script_the_findings_are_the_same(show, demo, browser, tmp_path):
    live, plain = show(demo), browser.new_page(java_script_enabled=False)
    plain.goto((tmp_path / "report.html").as_uri())
    for fold in plain.locator("section > details summary").all():
        fold.click()
    for part in (".cards", "#remedies table", "#ranking", "#trend-findings"):
        assert plain.inner_text(part).split() == live.inner_text(part).split()
    assert plain.is_visible("#curves img")
    assert plain.locator(".chart:visible, select:visible, input:visible").count() == 0
    worst = plain.locator("#group-1 .plain tbody tr").first.inner_text().split("\t")
    assert worst == table(live, "#group-1-table").reset_index().iloc[0, :3].tolist()
    plain.close()


def test_the_chosen_threshold_is_on_the_axis_in_every_view(show, rows):
    page = show(
        analysed(rows.assign(in_house_score=rows.in_house_score / 20), {"decision_threshold": 0.05})
    )
    page.check("[value=avoided]")
    low, high = settled(page).locator("#curve").evaluate("chart => chart.layout.yaxis.range")
    assert low < trace(page, "curve", "in_house")[0] < 0 < trace(page, "curve", "vendor")[0] < high


def test_names_stay_text(show, rows):
    names = ["</script><b>x", "\"q\" & 'r' &lt;", "$a$ %{y}", "北京", "مستشفى", "2024-01-01"]
    rows = rows.assign(hospital=np.resize(names, len(rows)))
    page = show(analysed(rows, models={"<i>m</i>": "vendor_score", "steps": "in_house_score"}))
    assert page.inner_text(".card h3") == "<i>m</i>"
    labels = page.locator("#group-1-forest .ytick text").all_text_contents()
    for shown in (table(page, "#group-1-table").index, labels):
        assert {name.strip("\u2068\u2069") for name in shown} == set(names)


def test_a_grouping_with_fewer_thresholds_says_which_it_shows(show, rows, monkeypatch):
    monkeypatch.setattr(html, "_ROOM", 300)
    analysis = analysed(rows, {"decision_threshold": 0.1})
    page = show(analysis)
    page.press("#threshold", "End")
    assert "1 of the 8 thresholds. It is shown at the nearest, 10%" in page.inner_text(".thinned")
    assert page.is_visible("#no-calibration")
    own = analysis.curves.query("hospital == 'Dunmore' and threshold == 0.1").iloc[0]
    shown = table(page, "#group-1-table").loc["Dunmore", "Gain"]
    assert numbers(shown) == pytest.approx(list(100 * own[GAIN]), abs=ROUNDING)


def test_charts_are_redrawn_to_fit_the_paper(show, demo):
    page = show(demo)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#curve svg").first.get_attribute("width") == "700"


def test_printing_does_not_wait_for_the_charts_to_load(show, demo, browser, tmp_path):
    show(demo)
    page = browser.new_page()
    page.add_init_script("URL.createObjectURL = () => 'data:,'")  # they never do
    page.goto((tmp_path / "report.html").as_uri())
    page.wait_for_selector("#choices td", state="attached")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (
        page.locator(".chart:visible:not(:has(svg))").count()
        == 0
        < page.locator(".chart svg").count()
    )
    page.close()


DESIGNS = {
    "one model, no grouping": {"models": "vendor_score", "by": ()},
    "a yes/no test with a harm": {"models": "test", "options": {"harm": {"test": 0.01}}},
    "weights": {"weight": "weight"},
    "clusters": {"patient": "pair"},
    "case-control": {"options": {"prevalence": 0.005}},
    "no intervals": {"patient": "pair", "options": {"prevalence": 0.05}},
    "time to event": {"time": "time", "horizon": 29, "thresholds": "0.1:0.9:0.1"},
    "a marker and a capacity": {"marker": "weight", "options": {"capacity": 0.1, "cost_ratio": 9}},
    "a marker alone": {"models": None, "marker": "time", "options": {"cost_ratio": 9}},
    "only small groups": {"by": ["pair", "hospital"], "options": {"cost_ratio": 9}},
    "only threshold 0": {"thresholds": [0]},
    "from threshold 0": {"thresholds": [0, 0.1, 0.99]},
    "no events": {"event": "never", "non_event": ["0", "1"]},
    "small periods": {"by": ["hospital", "hospital,age_band"], "date": "day", "period": "day"},
    "periods alone": {"by": (), "date": "day", "period": "week"},
}


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_reads_cleanly_at_both_ends_of_the_slider(show, rows, design):
    rng, few = np.random.default_rng(0), rows[::40]
    few = few.assign(
        test=few["vendor_score"] > 0.1,
        weight=rng.uniform(0.5, 3, len(few)),
        pair=np.arange(len(few)) // 2,
        time=rng.integers(1, 31, len(few)),
    )
    options = {"min_patients": 11} | DESIGNS[design].get("options", {})
    page = show(analysed(few, **DESIGNS[design] | {"options": options}))
    for key, view in [("Home", "avoided"), ("End", "standardized"), ("Home", "impact")]:
        page.press("#threshold", key)
        page.check(f"[value={'benefit' if 'capacity' in options else view}]")
        text = settled(page).inner_text("body")
        assert not re.search(r"\b(nan|NaN|undefined|null|None|Infinity|inf)\b", text)
        assert page.inner_text(".text")
    assert ("AUROC" in text) == (design not in ("periods alone", "one model, no grouping"))


def test_a_model_with_gaps_has_its_own_patients_and_only_findings_are_named(show, rows):
    lacking = rows.hospital.isin(["Alder Bay", "Birchfield"])
    suspect = pd.DataFrame(
        {"sepsis": [True] * 9 + [False] * 31, "vendor_score": 0.01, "hospital": "X"}
    )
    gappy = pd.concat([rows.assign(in_house_score=rows.in_house_score.mask(lacking)), suspect])
    page = show(analysed(gappy, {"decision_threshold": 0.1}))
    assert re.fullmatch(
        r"Harmful for hospital Ivybridge; Eastgate \(2 of 13\)\.\s+2 groups are worth.*",
        page.inner_text(".harms"),
    )
    shown = table(page, "#group-1-table")
    assert shown.Verdict[1:3].to_dict() == {"Eastgate": "Harmful", "X": "Worth a look"}
    assert "scored different patients" in page.inner_text("#curves")
    own = rows.sepsis[~lacking].mean()
    line = trace(page, "curve", "Treat everyone, for in_house")
    assert line[1] == pytest.approx(100 * (own - (1 - own) / 9), abs=0.01)
    choices = table(page, "#choices")
    assert list(choices.index[3:5]) == ["in_house", "Treat everyone, for in_house"]
    assert numbers(choices.iloc[4]["Net benefit per\xa0100"]) == pytest.approx([line[1]], abs=0.01)
    page.check("#models input[value='1']")
    assert table(page, "#group-1-table").loc["Alder Bay", "Patients"] == "0"


def test_the_chosen_cut_off_of_silenced_alerts_follows_the_slider(show):
    tables = hourly_demo.tables()
    events = {"labels": tables["events"], "labels_on": "stay", "event_time": "onset"}
    times = {"within": "12h", "silence": "8h", "date": "scored_at", "date_to": "2025-03-05"}
    job = {"marker": {"NEWS": "news"}, "by": "hospital", "thresholds": [0.01, 0.2]}
    result = nb.run(tables["scores"], **events, **times, **job, decision_threshold=0.01)
    page, curves = show(result), result.curves.query("model == 'NEWS'")
    assert curves["cutoff"].nunique() == 2
    for row, key in zip(curves[:2].itertuples(), ("Home", "End"), strict=True):
        page.locator("#threshold").press(key)
        chosen = settled(page).locator("#cutoffs-0 [aria-current=true]").inner_text()
        assert numbers(chosen)[:2] == [row.cutoff, row.tp]
        ring = page.evaluate("document.getElementById('caught').data.at(-1)")
        expected = [100 * row.alerts / row.n, 100 * row.tp / row.events]
        assert ring["x"] + ring["y"] == pytest.approx(expected, abs=1e-3)
    days = table(page, "#group-1-table")["Patient-days"].map(numbers).str[0]
    assert days.sum() == pytest.approx(curves["n"].iloc[0], abs=3 * len(days))


def test_the_trend_marks_the_day_on_which_an_open_breach_began(show, tmp_path):
    rows = nights.patients(70, 3)
    rows = rows.assign(risk=rows.risk.mask(nights.on(rows, 52, hospital="H1"), rows.risk / 3))
    page = show(nights.Nights(tmp_path, rows, period="week").run(65))
    said = "hospital H1: the share of patients that risk flags changed suddenly, since 2024-02-22"
    assert said in page.inner_text("#breaches")
    for hospital, marks in (("H1", ["2024-02-22"]), ("H2", [])):
        page.select_option("#trends select.stratum", label=hospital)
        assert settled(page).locator("#stratum-trend .annotation").all_text_contents() == marks
    # It is a Thursday, so the line stands near the middle of the third of five weeks.
    line = page.evaluate("document.getElementById('trend').layout.shapes[0].x0")
    assert line == pytest.approx(2, abs=0.1)


def test_the_first_screen_has_the_verdicts_and_every_change(show, rows):
    page = show(
        analysed(rows, {"cost_ratio": 9, "in_use": "vendor", "min_patients": 11}), folded=True
    )
    changes = page.locator("#remedies table").first
    assert changes.locator("tbody tr").count() >= 3
    box = changes.bounding_box()
    assert box["y"] + box["height"] < 800
    assert page.locator(".chart:visible").count() == 0
    page.click(".harms button")
    assert settled(page).is_visible("#stratum-curve svg")


def test_the_best_model_on_the_first_screen_follows_the_slider(show, rows):
    page = show(analysed(rows, thresholds="0.1,0.5,0.99"), folded=True)
    expected = [at["best"] for at in embedded(page.content())["comparison"]["at"]]
    assert len(set(expected)) > 1
    for best in set(expected):
        page.fill("#threshold", str(expected.index(best)))
        assert settled(page).inner_text("#verdicts .best") == best


def test_the_click_after_a_typed_cost_ratio_is_not_lost(show, demo):
    page = show(demo, folded=True)
    for typed in ("5", "9.1", "x"):
        page.fill("#cost-ratio", typed)
        page.click("#curves summary")
        assert page.is_visible("#curve")
        page.fill("#cost-ratio", typed + "0")
        page.click("#reset")
        assert (page.input_value("#cost-ratio"), page.inner_text("#snapped")) == ("9", "")
        page.click("#curves summary")


def test_a_search_tells_signs_apart(show, rows):
    page = show(analysed(rows.assign(hospital=np.resize([">18", "<18", "≥18", "18"], len(rows)))))
    for typed, found in {"<18": "<18", "> 18": ">18", ">=18": "≥18", "18": "18"}.items():
        page.fill("#group-1 input", typed)
        assert table(page, "#group-1-table").index[0] == found


def test_a_name_from_right_to_left_does_not_turn_a_date_round(show, rows):
    rows = rows.assign(hospital="مستشفى", month="2025-01")
    page = show(analysed(rows, {"cost_ratio": 9}, by="hospital,month"))
    left_of = """(cell, part) => {
      const text = cell.firstChild, at = text.data.indexOf(part), range = new Range();
      range.setStart(text, at);
      range.setEnd(text, at + part.length);
      return range.getBoundingClientRect().left;
    }"""
    for name in ("#remedies tbody bdi", "#group-1-table tbody bdi"):
        year, month = (page.locator(name).evaluate(left_of, part) for part in ("2025", "01"))
        assert year < month


def test_paper_has_the_folded_parts_even_with_no_script(show, demo, browser, tmp_path):
    show(demo)
    plain = browser.new_page(java_script_enabled=False)
    plain.goto((tmp_path / "report.html").as_uri())
    assert plain.locator(".folded:visible").count() == 0
    plain.emulate_media(media="print")
    assert plain.locator("#remedies tbody tr:visible").count() == 12
    assert plain.is_visible("#curves img")
    plain.close()


def test_each_model_s_months_have_its_own_patients(show, rows):
    late = rows.assign(vendor_score=rows.vendor_score.where(rows.day >= "2025-02"))
    page = show(analysed(late, {"cost_ratio": 9}, date="day", period="month"))
    january = table(page, "#periods").loc["2025-01", "Patients"]
    assert [numbers(text)[0] for text in january] == [0, rows.sepsis[rows.day < "2025-02"].count()]
