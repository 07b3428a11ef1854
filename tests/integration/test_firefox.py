"""The report's main paths again in Firefox, through Marionette, which is its own driver."""

import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.conftest import skip_except_in_ci
from tests.integration.processes import free_port
from tests.integration.test_browser import GAIN, ROUNDING, demo, numbers, rows  # noqa: F401

OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (firefox := shutil.which("firefox-esr")):
        skip_except_in_ci("firefox-esr is not on PATH")
    log = str(tmp_path_factory.mktemp("firefox") / "log")
    client = Marionette(port=free_port(), bin=firefox, headless=True, gecko_log=log, prefs=OFFLINE)
    client.start_session()
    client.set_window_rect(width=1200, height=900)
    yield client
    client.quit()


@pytest.fixture
def page(browser, demo, tmp_path):  # noqa: F811
    demo.report(tmp_path / "report.html")
    browser.navigate((tmp_path / "report.html").as_uri())
    Wait(browser, 20).until(lambda _: browser.find_elements(By.CSS_SELECTOR, "#choices td"))
    browser.execute_script("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    Wait(browser, 20).until(lambda _: browser.find_elements(By.CSS_SELECTOR, "#curve svg"))
    return browser


def found(page, selector):
    """Return an element, once every chart is drawn."""
    Wait(page, 20).until(lambda _: page.find_elements(By.CSS_SELECTOR, "body[data-drawing=no]"))
    return page.find_element(By.CSS_SELECTOR, selector)


def test_the_slider_moves_the_sentences_the_tables_and_the_charts(page, demo):  # noqa: F811
    assert found(page, ".answer").text == "Yes at a threshold of 10%, but not everywhere"
    found(page, "#threshold").send_keys(Keys.ARROW_RIGHT * 4)
    assert found(page, ".answer").text == "No at a threshold of 30%"
    name, _, gain = (
        found(page, f"#group-1-table tbody :nth-child({n}):is(th, td)").text for n in (1, 2, 3)
    )
    row = demo.curves.query("by == 'hospital' and hospital == @name and threshold == 0.3").iloc[0]
    assert numbers(gain) == pytest.approx(list(100 * row[GAIN]), abs=ROUNDING)
    charts = [
        chart for chart in page.find_elements(By.CSS_SELECTOR, ".chart") if chart.is_displayed()
    ]
    assert len(charts) >= 8
    assert all(chart.find_elements(By.CSS_SELECTOR, "svg .xtick") for chart in charts)


def test_the_cost_ratio_the_search_and_the_choice_of_a_hospital(page):
    found(page, "#cost-ratio").clear()
    found(page, "#cost-ratio").send_keys("1:4" + Keys.ENTER)
    assert found(page, "#controls .threshold").text == "20%"
    found(page, "#group-1 input").send_keys("FÉRN")
    found(page, "#group-1-table tbody button").send_keys(Keys.ENTER)
    assert found(page, "#detail-name").text == "Fernlea (hospital)"
    assert "Fernlea" in found(page, "#stratum-trend-title").text
