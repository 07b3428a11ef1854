"""Tables for tests, and answers worked out row by row."""

import zlib

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy.special import expit

import netbenefit_spark as nb


def rows(*pairs, columns=("y", "p")):
    return pd.DataFrame(pairs, columns=list(columns))


def cells(tp=0, fp=0, fn=0, tn=0):
    return rows(*[(1, 0.9)] * tp, *[(0, 0.9)] * fp, *[(1, 0.001)] * fn, *[(0, 0.001)] * tn)


def random_table(seed, n=400, missing=0.0):
    """Scores have two decimals, so most of them sit on a threshold."""
    rng = np.random.default_rng(seed)
    risk = rng.beta(1.2, 3, n)
    table = pd.DataFrame(
        {
            "y": (rng.random(n) < risk).astype(float),
            "p": risk.round(2),
            "q": (risk + rng.normal(0.03, 0.1, n)).clip(0, 1).round(2),
            "site": rng.choice(["007", "7", "NA", "Zürich", "a,b"], n),
            "sex": rng.choice(["f", "m"], n),
            "w": rng.lognormal(0, 0.7, n).round(3),
            "id": rng.integers(0, max(n // 3, 1), n),
            "days": np.ceil(rng.exponential(4 / (risk + 0.1))),
            "status": rng.choice(3, n, p=[0.3, 0.5, 0.2]),
            "day": (np.datetime64("2024-01-25") + rng.integers(0, 12, n)).astype(str),
        }
    )
    for column in ("y", "p", "site", "w", "days"):
        table[column] = table[column].mask(rng.random(n) < missing)
    return table


tables = st.builds(
    random_table, st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([0, 0.1])
)

BINARY = {"outcome": "y", "models": ["p", "q"], "by": ["site", ("sex", "site")]}
TIMED = BINARY | {"outcome": "status", "time": "days", "horizon": 8, "competing": 2}
# One of each kind of state that Counts can hold.
STUDIES = {
    "binary": BINARY,
    "weighted, clustered": BINARY | {"weight": "w", "patient": "id", "by": ["site", "sex"]},
    "by week": BINARY | {"date": "day", "period": "week", "date_from": "2024-01-27"},
    "markers": BINARY | {"marker": ["days", "m=q"], "weight": "w"},
    "timed": TIMED,
    "timed, stepped, weighted": TIMED | {"time_step": 3, "weight": "w", "reference": "p"},
}


def worth(table, threshold, model="p", outcome="y"):
    """What each row adds to net benefit."""
    each = np.where(table[outcome] == 1, 1, -threshold / (1 - threshold))
    return each * (table[model].to_numpy() >= threshold)


def row_at(frame, threshold, model="p", by="overall", **stratum):
    wanted = {"threshold": threshold, "model": model, "by": by, **stratum}
    (position,) = np.flatnonzero(np.all([frame[k] == v for k, v in wanted.items()], axis=0))
    return frame.iloc[position]


def patient_group(patient):
    """The group that release 0.1.0 gave an id. Stored counts depend on it."""
    mixed = zlib.crc32(str(patient).encode()) * 0x9E3779B1 & 0xFFFFFFFF
    return ((mixed ^ mixed >> 15) * 0x85EBCA6B & 0xFFFFFFFF) >> 27


def assert_same_cells(one, other):
    """The two Counts used the same rows, whatever they left out."""
    for table in (nb.curves, nb.comparisons)[: len(one.study.scores)]:
        found, expected = (
            table(counts, risk_bands=False).query("rows > 0").reset_index(drop=True)
            for counts in (one, other)
        )
        same = found.columns.drop("rows_excluded", errors="ignore")
        pd.testing.assert_frame_equal(found[same], expected[same])


def copies(*kinds, columns=("y", "p")):
    """Rows given as (number of copies, values...)."""
    table = rows(*(kind[1:] for kind in kinds), columns=columns)
    return table.loc[table.index.repeat([kind[0] for kind in kinds])].reset_index(drop=True)


def said(result):
    """What the terminal prints, on one line."""
    return " ".join(str(result).split())


def risks(seed, n, shift=0.0, mean=-2.6):
    """The score `p` is the true risk, moved by `shift` on the logit scale."""
    rng = np.random.default_rng(seed)
    true = rng.normal(mean, 1.2, n)
    days, lost = np.ceil(rng.exponential([30 / -np.log1p(-expit(true)), np.full(n, 80)]))
    return pd.DataFrame(
        {
            "y": days <= 30,
            "p": expit(true + shift),
            "true": expit(true),
            "noise": expit(rng.normal(mean, 1.2, n)),
            "w": rng.lognormal(0, 0.5, n),
            "id": np.arange(n) // 2,
            "days": np.minimum(days, lost),
            "seen": days <= lost,
        }
    )


# For `risks`: the settings of the count, and those of the analysis.
DESIGNS = {
    "plain": ({"outcome": "y"}, {}),
    "weights": ({"outcome": "y", "weight": "w"}, {}),
    "patients": ({"outcome": "y", "patient": "id"}, {}),
    "prevalence": ({"outcome": "y"}, {"prevalence": 0.11}),
    "time": ({"outcome": "seen", "time": "days", "horizon": 30}, {}),
    "bands": (
        {"outcome": "seen", "time": "days", "horizon": 30, "time_step": 5},
        {"risk_bands": True},
    ),
}
