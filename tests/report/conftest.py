import numpy as np
import pandas as pd
import pytest

from netbenefit_spark.report import html


@pytest.fixture(scope="session")
def make_rows():
    """Calibrated risks `a`, noisier ones `b`, and sites of the given sizes."""

    def make(sizes, logit=-2.0):
        rng, n = np.random.default_rng(1), sum(sizes.values())
        truth = rng.normal(logit, 1.2, n)
        return pd.DataFrame(
            {
                "site": np.repeat(list(sizes), list(sizes.values())),
                "sex": rng.choice(["F", "M"], n),
                "ill": (rng.random(n) < 1 / (1 + np.exp(-truth))).astype(float),
                "a": 1 / (1 + np.exp(-truth)),
                "b": 1 / (1 + np.exp(-truth - rng.normal(0, 1, n))),
            }
        )

    return make


@pytest.fixture
def without_the_slow_parts(monkeypatch):
    """Leave the picture and the charting library out of each report."""
    monkeypatch.setattr(html, "picture_of", lambda *_: b"picture")
    monkeypatch.setattr(html, "_library", str)
