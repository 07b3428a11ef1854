"""The report's size, the time to build it, and the time until it answers in a browser.

python -m benchmarks.report
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import Browser, sync_playwright

import netbenefit_spark as nb
from benchmarks.workload import target

IST = Path(__file__).resolve().parents[2] / "shared" / "data" / "ist.csv"
RUNS = 3
QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
STOPWATCH = """
window.moments = [];
const unfold = () => document.querySelectorAll("details").forEach((fold) => (fold.open = true));
document.addEventListener("readystatechange", unfold);
const signs = ["#choices td", "#curve svg", "body[data-drawing=no]"];
new MutationObserver(() => signs.forEach((sign, i) => {
    if (document.querySelector(sign)) moments[i] ??= performance.now();
})).observe(document, {subtree: true, childList: true, attributeFilter: ["data-drawing"]});
"""


def made_up(strata: int, rows: int) -> nb.Counts:
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(0, 1, strata)
    logit = rng.normal(-2, 1.3, rows)
    table = pd.DataFrame(
        {
            "site": rng.choice(strata, rows, p=sizes / sizes.sum()),
            "ill": rng.random(rows) < 1 / (1 + np.exp(-logit)),
            **{name: 1 / (1 + np.exp(-logit - rng.normal(0, 0.7, rows))) for name in "abc"},
        }
    )
    return nb.count(table, outcome="ill", models=list("abc"), by="site")


def workloads() -> Iterator[tuple[str, nb.Counts]]:
    if IST.exists():
        ist = pd.read_csv(IST, dtype={"hospital": str})
        models = ["risk_14d", "risk_6m"]
        yield "IST by hospital", nb.count(ist, outcome="dead_14d", models=models, by="hospital")
    yield "1,000 strata x 3 models", made_up(1_000, 1_000_000)
    yield "20,000 strata x 3 models", made_up(20_000, 2_000_000)


def built(counts: nb.Counts, file: Path) -> float:
    result = nb.analyze(counts, decision_threshold=0.1)
    started = time.perf_counter()
    result.report(file)
    return time.perf_counter() - started


def opened(browser: Browser, file: Path) -> list[float]:
    """Seconds until the controls answer, the curve is drawn and every chart is; then for a move."""
    page = browser.new_page()
    page.add_init_script(STOPWATCH)
    page.goto(file.as_uri())
    page.wait_for_selector("body[data-drawing=no]")
    moments = page.evaluate("moments")
    move = page.evaluate(
        """() => {
            const slider = document.getElementById("threshold"), started = performance.now();
            slider.stepUp();
            slider.dispatchEvent(new Event("input"));
            return performance.now() - started;
        }"""
    )
    page.close()
    return [milliseconds / 1000 for milliseconds in (*moments, move)]


def main() -> None:
    print(
        "| Report | MB | Built, s | Controls, s | Curve, s | Every chart, s | Slider to text, s |"
    )
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        file = Path(folder) / "report.html"
        for name, counts in workloads():
            seconds = built(counts, file)
            runs = [opened(browser, file) for _ in range(RUNS)]
            times = [seconds, *map(statistics.median, zip(*runs, strict=True))]
            cells = [name, f"{file.stat().st_size / 1e6:.1f}", *(f"{t:.2f}" for t in times)]
            print(f"| {' | '.join(cells)} |", flush=True)
            if name.startswith("1,000"):
                target("Megabytes", file.stat().st_size / 1e6, at_most=10)
                target("Seconds to build", seconds, at_most=5)
                target("Seconds to the first chart", times[2], at_most=2)
        browser.close()


if __name__ == "__main__":
    main()
