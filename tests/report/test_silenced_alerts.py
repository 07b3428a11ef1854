"""With --silence, the terminal, the page and the figures speak of alerts and patient-days."""

import re

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from netbenefit_spark.pipeline import hourly_demo
from netbenefit_spark.report.terminal.summary import label_line
from tests.report.pages import embedded, rendered, visible

TABLES = hourly_demo.tables()
SCORES, EVENTS = (TABLES[name].query("stay < 600") for name in ("scores", "events"))
DAYS = len(SCORES.groupby(["stay", SCORES["scored_at"].dt.date]))
HOUR = pd.Timedelta(hours=1)


def replayed(cutoff):
    """Return the number of alerts, and the lead time of each event caught."""
    onsets, last, leads, alerts = dict(zip(EVENTS.stay, EVENTS.onset, strict=True)), {}, {}, 0
    for row in SCORES[SCORES["news"] >= cutoff].itertuples():
        if row.stay not in last or row.scored_at - last[row.stay] >= 8 * HOUR:
            last[row.stay], alerts = row.scored_at, alerts + 1
            if row.stay in onsets and (lead := (onsets[row.stay] - row.scored_at) / HOUR) <= 12:
                leads.setdefault(row.stay, lead)
    return alerts, list(leads.values())


@pytest.fixture(scope="module")
def result():
    events = {"labels": EVENTS, "labels_on": "stay", "event_time": "onset", "within": "12h"}
    job = {"marker": {"NEWS": "news"}, "by": "hospital", "thresholds": [0.04], "cost_ratio": 24}
    return nb.run(SCORES, **events, **job, silence="8h", date="scored_at", date_to="2025-03-05")


@pytest.fixture(scope="module")
def page(result):
    return rendered(result)


def test_the_terminal_says_what_is_caught_at_what_cost(result):
    said = " ".join(str(result).split())
    alerts, leads = replayed(result.curves["cutoff"][0])
    assert f"It catches {len(leads)} of {len(EVENTS)} " in said
    assert f"with {100 * alerts / DAYS:.1f} alerts per 100 patient-days" in said
    assert f"The median lead time is {np.median(leads):g} hours" in said
    assert "the lead over reviewing everyone every 8 hours or having no alerts" in said
    assert re.search("Question: [^?]* 8 hours", said)


def test_the_page_has_every_cut_off_but_no_lead_time_of_a_few_events(page):
    (points,) = embedded(page)["alerts"]
    assert list(map(int, points["labels"])) == sorted(SCORES["news"].unique())
    for at in range(4, len(points["labels"])):
        alerts, leads = replayed(int(points["labels"][at]))
        assert points["rate"][at] == pytest.approx(alerts / DAYS, abs=1e-6)
        assert points["share"][at] == pytest.approx(len(leads) / len(EVENTS), abs=1e-6)
        expected = np.quantile(leads, [0.25, 0.5, 0.75]) if len(leads) >= 11 else np.nan
        np.testing.assert_allclose(
            [points[f"lead_time{q}"][at] for q in ("_q1", "", "_q3")], expected
        )


def test_predictions_are_not_called_patient_days(result, page):
    assert f"{len(SCORES):,} predictions {DAYS:,} patient-days" in visible(page)
    assert embedded(page)["groupings"][1]["rows"].sum() == pytest.approx(DAYS, abs=9)
    for text in (visible(page), str(result)):
        assert not re.search(r"[Tt]reat(ing)?\s+(everyone|no)|per\s+prediction", text)
    figure = nb.plot(result.curves)
    labels = [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]
    assert {"Net benefit, per 100 patient-days", "Have no alerts"} <= {*labels}


def test_unmatched_events_are_those_that_no_alert_could_catch():
    labels = {"site": None, "from": None, "to": None, "rows": 9, "unmatched": 2, "within": 43200}
    assert label_line(labels | {"before_only": True}) == (
        "Labels: 9, of which 2 had no prediction in the 12 hours before, so that no alert could "
        "have caught them."
    )
