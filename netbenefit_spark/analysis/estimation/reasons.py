"""Why a figure is null, in the words of the `reason` column."""

import numpy as np

from netbenefit_spark.analysis.cautions.mistaken import MISTAKES
from netbenefit_spark.analysis.cautions.outage_effects import strata_inside
from netbenefit_spark.analysis.estimation.blocks import Block
from netbenefit_spark.analysis.estimation.patient_groups import FEWEST_GROUPS
from netbenefit_spark.analysis.estimation.proportions import Proportions
from netbenefit_spark.arrays import Bools

NO_ROWS = "no usable rows"
NO_FOLLOW_UP = "too little follow-up: nobody in this stratum was followed to the horizon"
NO_FLAGGED_FOLLOW_UP = (
    "too little follow-up: nobody at or above this threshold was followed to the horizon"
)
NO_BAND_FOLLOW_UP = "too little follow-up: in a band of risk, nobody was followed to the horizon"
CLUSTERED_CASE_CONTROL = "no interval: clustered rows with a given prevalence"
UNSCORED = (
    "the verdict depends on the rows that this model did not score: give --missing-score drop to "
    "leave them out, or --missing-score no-alert if those patients got no alert"
)
LEFT_EARLY = (
    "patients at low risk left early, and the verdict would be the opposite if they stayed well: "
    "give --risk-bands if the score explains who left"
)
ONLY_EVENTS = (
    "in these rows, or a part of them, nearly all labels are events and many rows have none: wait "
    "for the rest, or give --unmatched non-event if no label means no event"
)
OUTAGE_AS_NO_ALERT = (
    "an outage of this model's scores counts as no alert here: give --missing-score drop to judge "
    "the model itself"
)
# Each of those four, with the setting that settles it.
WAITS_FOR = {
    UNSCORED: "--missing-score",
    LEFT_EARLY: "--risk-bands",
    ONLY_EVENTS: "--unmatched",
    OUTAGE_AS_NO_ALERT: "--missing-score drop",
}
MOVED = (
    "patients move between strata, so alerts in one catch the events of another: decide --by a "
    "column that is fixed for the whole stay"
)
NEW_ALERT_RATE = (
    "another cut-off seems better, but the share of patients flagged changed suddenly: find the "
    "cause first, and accept the breach with netbenefit check --accept if the scores are right"
)
UNSETTLED = *MISTAKES, *WAITS_FOR, MOVED, NEW_ALERT_RATE
LABELS_MISSING = "the labels of these rows are missing, in a data outage"
SCORES_MISSING = "the scores of these rows are stuck or missing, in a data outage"
LOADED_TWICE = "these rows were loaded more than once, in a data outage"
OF_NO_ROWS = LABELS_MISSING, SCORES_MISSING, LOADED_TWICE, NO_ROWS


def no_rows(block: Block, empty: Bools) -> dict[str, Bools]:
    """Say why the `empty` strata have no usable rows."""
    outages = block.context.outages
    causes = {
        LABELS_MISSING: [o for o in outages if o.kind == "labels_missing"],
        SCORES_MISSING: [o for o in outages if o.model],
        LOADED_TWICE: [o for o in outages if o.measure == "extra rows"],
    }
    named = {why: empty & strata_inside(block.tally, of)[:, None] for why, of in causes.items()}
    return named | {NO_ROWS: empty}


def unknown_estimate(block: Block, proportions: Proportions) -> dict[str, Bools]:
    unknown = np.isnan(proportions.totals).any(axis=0)
    return {
        **no_rows(block, proportions.n == 0),
        NO_BAND_FOLLOW_UP: unknown & block.banded,
        NO_FLAGGED_FOLLOW_UP: np.isnan(proportions.totals[0]),
        NO_FOLLOW_UP: unknown,
    }


def unknown_interval(block: Block, proportions: Proportions) -> dict[str, Bools]:
    unknown = np.asarray(np.isnan(proportions.covariance).any(axis=(0, 1)))
    if block.context.reweighting:
        return {CLUSTERED_CASE_CONTROL: unknown}
    return {f"no interval: the patients fill fewer than {FEWEST_GROUPS} groups": unknown}
