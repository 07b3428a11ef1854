"""Simulated networks of hospitals, day by day, for the tests and the simulations of outages."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

FIRST = pd.Timestamp("2024-01-01")  # a Monday
HOLIDAYS = pd.to_datetime(
    """2024-01-01 2024-03-29 2024-04-01 2024-05-06 2024-05-27 2024-08-26 2024-11-28 2024-12-24
    2024-12-25 2024-12-26 2024-12-31 2025-01-01""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Network:
    """Each array has a value for each site."""

    admissions: np.ndarray  # on a weekday
    weekend: np.ndarray  # as a share of a weekday's; a holiday is a little quieter still
    logit: np.ndarray  # of the typical patient's risk
    joins: np.ndarray  # the first day, from 0
    noise: float = 0.1  # of the admissions, from day to day

    @classmethod
    def of_equals(cls, sites: int, admissions: float = 300, logit: float = -3.0) -> "Network":
        alike = np.ones(sites)
        return cls(admissions * alike, 0.6 * alike, logit * alike, 0 * alike)

    @classmethod
    def of_300(cls, logit: float = -3.0, largest: float = 300) -> "Network":
        """From a patient a week up. A fifth close at weekends, and ten join during the year."""
        rng = np.random.default_rng(0)
        weekend = np.where(np.arange(300) % 5 == 0, 0, rng.uniform(0.3, 0.9, 300))
        joins = np.where(np.arange(300) % 30 == 28, rng.integers(30, 360, 300), 0)
        logits = logit + rng.normal(0, 0.5, 300)
        return cls(np.geomspace(1 / 7, largest, 300), weekend, logits, joins, 0.2)

    def patients(self, days: int, seed: int = 0) -> pd.DataFrame:
        """`risk` ranks well, and is miscalibrated by the site and the season. `test` is 0 or 1."""
        rng, dates = np.random.default_rng(seed), pd.date_range(FIRST, periods=days)
        level = np.where((dates.weekday >= 5)[:, None], self.weekend, 1)
        level = np.where(dates.isin(HOLIDAYS)[:, None], 0.8 * self.weekend, level)
        winter = np.cos(2 * np.pi * np.arange(days) / 365)
        level *= (np.arange(days)[:, None] >= self.joins) * (1 + 0.15 * winter[:, None])
        admitted = rng.poisson(self.admissions * level * rng.lognormal(0, self.noise, level.shape))
        day, site = (at.ravel().repeat(admitted.ravel()) for at in np.indices(admitted.shape))
        logit = self.logit[site] + rng.normal(0, 1.2, len(site))
        off = np.random.default_rng(1).normal(0, 0.15, len(self.logit))[site] + 0.15 * winter[day]
        names = [f"H{number}" for number in range(len(self.logit))]
        return pd.DataFrame(
            {
                "id": np.arange(len(site)),
                "day": dates[day],
                "hospital": pd.Categorical.from_codes(site, names),
                "sex": pd.Categorical.from_codes(rng.integers(0, 2, len(site)), ["F", "M"]),
                "risk": special.expit(logit),
                "test": (logit > self.logit.mean() + 2.8).astype(float),
                "y": (rng.random(len(site)) < special.expit(logit + off)).astype(int),
            }
        )


def scored_often(patients: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a log that scores each stay every 6 hours, for 3 days on average, and its events."""
    rng = np.random.default_rng(seed)
    rows = rng.geometric(1 / 12, len(patients))
    admitted = patients.day + pd.to_timedelta(rng.integers(0, 24, len(patients)), "h")
    onset = admitted + pd.to_timedelta(rng.integers(1, 6 * rows + 1), "h")
    log = patients.assign(day=admitted).drop(columns="y").loc[patients.index.repeat(rows)]
    log["day"] += pd.to_timedelta(6 * log.groupby("id").cumcount(), "h")
    return log.sort_values("day"), patients.assign(onset=onset).loc[
        patients.y == 1, ["id", "onset"]
    ]
