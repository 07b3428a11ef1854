"""Rows that belong together: those of one patient, or those that share the labels' key."""

from dataclasses import replace

import numpy as np

from netbenefit_spark.arrays import Floats, ratio
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.repeats import rows_per_id
from netbenefit_spark.counting.tally import KEYS, Tally
from netbenefit_spark.study.study import PATIENT_GROUPS


def with_key_as_patient(counts: Counts) -> Counts:
    """Take the labels' key for the patient's id if it repeats. Otherwise drop its groups."""
    if not counts.study.label_key:
        return counts
    repeats = rows_per_id(counts.ranks.tables[KEYS]) > 1
    study = replace(counts.study, patient=counts.study.label_key * repeats, label_key=())
    return replace(counts if repeats else counts.changed(Tally.ungrouped), study=study)


def hashed_groups(groups: int) -> slice:
    """Return which of a table's groups hold hashed patients. Any before them is of single rows."""
    return slice(groups % PATIENT_GROUPS, None)


def design_effects(successes: Floats, trials: Floats) -> Floats:
    """Return how many times a proportion's variance is the binomial one, given (site, group).

    That is 1 + correlation x (rows of a patient - 1). A site's own groups show the rows of its
    patients. The correlation between them is taken from all sites, since one gives a noisy value.
    """
    rows, hashed = trials.sum(axis=1), hashed_groups(trials.shape[1])
    p = np.nan_to_num(ratio(successes.sum(axis=1), rows))
    single = trials[:, : hashed.start].sum(axis=1)

    def spread(by_group: Floats) -> Floats:
        return np.asarray(by_group[:, hashed].var(axis=1, ddof=1) * PATIENT_GROUPS)

    # Patients fall into groups at random, so the groups' spread shows the patients' sizes.
    others = np.nan_to_num(ratio(spread(trials) + single, rows) - 1).clip(0)
    binomial = rows * p * (1 - p)
    excess = spread(successes - p[:, None] * trials) + single * p * (1 - p) - binomial
    correlation = np.nan_to_num(ratio(excess.sum(), (binomial * others).sum()), nan=1).clip(0, 1)
    return np.asarray(1 + correlation * others)
