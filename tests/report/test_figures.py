import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import netbenefit_spark as nb
from netbenefit_spark.report.figures import png

pytestmark = pytest.mark.filterwarnings("ignore::netbenefit_spark.Caution")


@pytest.fixture(scope="module")
def rows(make_rows):
    rows = make_rows({"north": 900, "south": 300, "west": 600})
    rows.loc[:6, "ill"] = np.nan
    return rows


@pytest.fixture(scope="module")
def counts(rows):
    return nb.count(rows, outcome="ill", models=["a", "b"], by=["site", "site,sex"])


@pytest.fixture(scope="module")
def curves(counts):
    return nb.curves(counts)


def benefit(rows, model, threshold):
    rows = rows.dropna()
    flagged = rows["ill"][rows[model] >= threshold]
    return (flagged.sum() - (1 - flagged).sum() * threshold / (1 - threshold)) / len(rows)


def line(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


def drawn(ax, label, threshold):
    return dict(line(ax, label).get_xydata())[threshold]


def small_print(figure):
    return " ".join(" ".join(text.get_text() for text in figure.texts).split())


def test_the_curve_is_net_benefit_and_says_what_was_left_out(rows, curves):
    figure = nb.plot(curves, threshold=0.1)
    assert drawn(figure.axes[0], "b", 0.2) == pytest.approx(benefit(rows, "b", 0.2))
    assert "7 rows were left out" in small_print(figure)
    assert figure.legends[0].get_texts()[-1].get_text() == "Your threshold, 10%"
    assert png(figure).startswith(b"\x89PNG")


@pytest.mark.parametrize(("logit", "widest"), [(-6, (0.03, 0.2)), (0.5, (0.9, 1))])
def test_the_axes_show_the_part_that_matters(make_rows, logit, widest):
    rows = make_rows({"one": 60_000}, logit)
    ax = nb.plot(nb.curves(nb.count(rows, outcome="ill", models="a"))).axes[0]
    (bottom, top), highest = ax.get_ylim(), benefit(rows, "a", 0.01)
    assert widest[0] < ax.get_xlim()[1] < widest[1]
    assert -0.5 * top < bottom < 0 < highest < top < 1.2 * rows["ill"].mean()


def test_small_multiples_give_each_stratum_its_own_curve(rows, curves):
    axes = nb.plot(curves, by="site").axes
    assert [ax.get_title() for ax in axes] == [
        "north (n = 893)",
        "south (n = 300)",
        "west (n = 600)",
    ]
    assert drawn(axes[1], "a", 0.1) == pytest.approx(benefit(rows.query("site=='south'"), "a", 0.1))


def test_of_too_many_strata_the_largest_are_drawn_and_it_says_so(curves):
    figure = nb.plot(curves, by="site", limit=2)
    assert [ax.get_title().split()[0] for ax in figure.axes] == ["north", "west"]
    assert "The 2 largest of 3 strata" in small_print(figure)


@pytest.mark.parametrize(
    "cut",
    [
        lambda c: c[c["model"] == "a"],
        lambda c: c[c["model"] == "treat_all"],
        lambda c: c[c["threshold"] == 0.1],
        lambda c: c[c["threshold"] > 0.9],
        lambda c: c[(c["by"] == "site") & (c["site"] == "west")],
        lambda c: c[c["by"] == "overall"][["model", "threshold", "net_benefit"]],
        lambda c: c.sample(frac=1, random_state=0),
        lambda c: c.assign(net_benefit=np.nan),
    ],
)
def test_a_filtered_table_is_drawn(curves, cut):
    ax = nb.plot(cut(curves)).axes[0]
    assert all((np.diff(one.get_xdata()) > 0).all() for one in ax.lines)
    rows = cut(curves)
    if "by" in rows and (rows["by"] == "overall").any():
        rows = rows[rows["by"] == "overall"]
    drawn = {one.get_label(): one for one in ax.lines}
    for model in {"a", "b"} & set(rows["model"]):
        own = rows[rows["model"] == model].sort_values("threshold")
        np.testing.assert_array_equal(drawn[model].get_xydata(), own[["threshold", "net_benefit"]])
    assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()


def test_the_forest_has_each_gain_worst_first(rows, curves):
    ax = nb.plot_forest(curves, by="site", threshold=0.3, model="a").axes[0]
    # At 30% treating everyone loses, so the gain is the net benefit.
    gains = sorted((benefit(own, "a", 0.3), site) for site, own in rows.groupby("site"))
    gains.append((benefit(rows, "a", 0.3), "All patients"))
    assert [label.get_text() for label in ax.get_yticklabels()] == [site for _, site in gains]
    assert line(ax, "a").get_xdata() == pytest.approx([gain for gain, _ in gains])


def test_the_difference_is_the_first_model_less_the_second(rows, counts):
    ax = nb.plot_difference(nb.comparisons(counts)).axes[0]
    expected = benefit(rows, "a", 0.2) - benefit(rows, "b", 0.2)
    assert drawn(ax, "a − b", 0.2) == pytest.approx(expected)


def test_calibration_of_a_yes_no_test_is_the_rate_among_each_answer(rows):
    rows = rows.assign(test=(rows["a"] > 0.2).astype(int))
    table = nb.calibration(nb.count(rows, outcome="ill", models="test"))
    points = line(nb.plot_calibration(table).axes[0], "test").get_xydata()
    assert dict(points) == pytest.approx(rows.groupby("test")["ill"].mean().to_dict())


def test_each_figure_draws_on_the_axes_that_it_is_given(counts, curves):
    figure = Figure()
    a, b, c, d = figure.subplots(2, 2).flat
    assert nb.plot(curves, by=("sex", "site"), strata=[("west", "F")], ax=a) is figure
    assert nb.plot_forest(curves, by="site", threshold=0.1, ax=b) is figure
    assert nb.plot_calibration(nb.calibration(counts), ax=c) is figure
    assert nb.plot_difference(nb.comparisons(counts), threshold=0.1, ax=d) is figure
    assert all(ax.get_legend() for ax in (a, b, c, d))
    assert png(figure)


def test_names_are_never_read_as_formulas(make_rows):
    rows = make_rows({r"$\oops$": 50, "北京": 50})
    curves = nb.curves(nb.count(rows, outcome="ill", models={"_$x^$": "a"}, by="site"))
    for figure in nb.plot(curves, by="site"), nb.plot_forest(curves, threshold=0.1):
        assert figure.legends[0].get_texts()[0].get_text() == r"_\$x^\$"
        assert png(figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda c: nb.plot(c, by="sit"), 'Did you mean "site"'),
        (lambda c: nb.plot(c, by="site", strata="nort"), 'Did you mean "north"'),
        (lambda c: nb.plot(c, by="site", ax=Figure().subplots()), "takes one panel"),
        (lambda c: nb.plot(c, threshold=10), "Write 10% as 0.1"),
        (lambda c: nb.plot(c[:0]), "no rows"),
        (lambda c: nb.plot(c.drop(columns="by")), "twice at a threshold"),
        (lambda c: nb.plot_difference(c), "comparisons"),
        (lambda c: nb.plot_forest(c, by="site"), "one threshold"),
        (lambda c: nb.plot_forest(c, threshold=0.1), "choose by="),
        (lambda c: nb.plot_forest(c, by="site", threshold=0.104), "the nearest is 0.1"),
    ],
)
def test_a_wrong_call_says_what_to_do(curves, draw, message):
    with pytest.raises(nb.UsageError, match=message):
        draw(curves)


def test_a_job_gets_no_pyplot_and_so_no_open_figures():
    script = """
import sys, pandas as pd
import netbenefit_spark.report.html
from netbenefit_spark.report.figures import plot
figure = plot(pd.DataFrame({"model": "a", "threshold": [0.1, 0.2], "net_benefit": [0.2, 0.1]}))
assert figure._repr_png_() and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_curves_of_different_patients_get_a_note_and_their_own_treat_all(make_rows):
    rows = make_rows({"A": 300, "B": 300}).assign(id=np.arange(600) // 2)
    rows["b"] = rows.b.where(rows.site == "B")
    curves = nb.curves(nb.count(rows, outcome="ill", models=["a", "b"], by="site", patient="id"))
    for figure in (nb.plot(curves), nb.plot_forest(curves.query("by == 'overall'"), threshold=0.1)):
        texts = " ".join(" ".join(t.get_text() for t in figure.findobj(Text)).split())
        assert "scored different patients" in texts
        assert "per 100 predictions" in texts
    lines = {line.get_label(): line.get_ydata()[9] for line in nb.plot(curves).axes[0].lines[:3]}
    prevalence = rows.ill[300:].mean()
    assert lines["Treat everyone, for b"] == pytest.approx(prevalence - (1 - prevalence) / 9)
