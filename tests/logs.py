"""A serving log in long format, its table of events, and the tidy table that they amount to."""

import numpy as np
import pandas as pd

FIRST = pd.Timestamp("2024-03-01")
NIGHTLY = {
    "model_column": "model_name,model_version",
    "column": {"risk": "probability[1]"},
    "models": "risk",
    "labels_on": "encounter_id",
    "event_time": "onset",
    "within": "48h",
    "date": "scored_at",
    "where": "unit <> 'ICU'",
    "by": "hospital",
}


def serving_log(seed=0, encounters=400, days=12):
    """Each stay is scored every 8 hours. Version 2 starts on the fifth day, at two hospitals."""
    rng = np.random.default_rng(seed)
    stays = pd.DataFrame({"encounter_id": np.arange(encounters)})
    stays["hospital"] = rng.choice(["north", "south", "west"], encounters)
    stays["scored_at"] = FIRST + pd.to_timedelta(rng.integers(0, days * 24, encounters), "h")
    stays["logit"] = rng.normal(-1.5, 1.2, encounters)
    ill = stays[rng.random(encounters) < 1 / (1 + np.exp(-stays.logit))]
    onsets = ill.scored_at + pd.to_timedelta(rng.integers(0, 90, len(ill)), "h")
    events = pd.DataFrame({"encounter_id": ill.encounter_id, "onset": onsets})
    events = pd.concat([events, events[::3].assign(onset=onsets[::3] + pd.Timedelta("20h"))])
    rows = pd.concat(
        [stays.assign(scored_at=stays.scored_at + pd.Timedelta(hours=h)) for h in (0, 8, 16, 24)],
        ignore_index=True,
    )
    rows["unit"] = rng.choice(["ICU", "ward", "ward"], len(rows))
    newer = rows[(rows.scored_at >= FIRST + pd.Timedelta("4d")) & (rows.hospital != "west")]
    log = pd.concat(
        [rows.assign(model_version=1), newer.assign(model_version=2)], ignore_index=True
    )
    risk = 1 / (1 + np.exp(-log.pop("logit") - rng.normal(0, 0.5, len(log))))
    return log.assign(model_name="sepsis", probability=[[1 - p, p] for p in risk]), events


def tidy(log, events, last_day):
    """Each prediction outside the ICU and before any event, with a column for each model."""
    rows = log[log.unit != "ICU"].assign(
        risk=log.probability.str[1], name="sepsis/" + log.model_version.astype(str)
    )
    key = ["encounter_id", "scored_at", "hospital"]
    rows = rows.pivot(index=key, columns="name", values="risk").reset_index()
    first = rows.encounter_id.map(events.groupby("encounter_id").onset.min())
    ends = rows.scored_at + pd.Timedelta("48h")
    rows["y"] = (
        (first <= ends).astype(float).mask(ends >= pd.Timestamp(last_day) + pd.Timedelta("1d"))
    )
    return rows[~(first <= rows.scored_at)]


def write_by_day(table, time, folder, *also):
    table.assign(day=table[time].dt.date).to_parquet(folder, partition_cols=[*also, "day"])
