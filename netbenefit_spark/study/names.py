"""The names in the output tables, and finding the columns that a user names."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import TypeVar

from netbenefit_spark.errors import UsageError

T = TypeVar("T")

OVERALL = "overall"
PERIOD = "period"
SITE = "site"
MISSING = "(missing)"
TREAT_ALL = "treat_all"
TREAT_NONE = "treat_none"

# A stratum column sits beside these, so it cannot share a name with one.
OUTPUT_COLUMNS = frozenset(
    """
    by model versus threshold cost_ratio reason uncertainty
    n events prevalence tp fp fn tn rows event_rows tp_rows fp_rows
    sensitivity specificity ppv npv interventions_avoided expected_cost test_tradeoff
    net_benefit net_benefit_se net_benefit_low net_benefit_high
    standardized_net_benefit standardized_net_benefit_se
    standardized_net_benefit_low standardized_net_benefit_high
    gain gain_se gain_low gain_high verdict p_useful evpi treat_all
    difference difference_se difference_low difference_high
    rows_used rows_excluded rows_pending gain_positive gain_negative
    useful_thresholds harmful_thresholds uncertain_thresholds
    auroc auroc_bound brier observed_expected
    rows_unscored events_unscored estimator at_risk
    risk_from risk_to predicted observed observed_low observed_high
    cutoff optimism capacity_binds capacity_cost alert_when
    auroc_se auroc_low auroc_high brier_se brier_low brier_high
    observed_expected_se observed_expected_low observed_expected_high
    calibration_intercept calibration_intercept_se
    calibration_intercept_low calibration_intercept_high
    calibration_slope calibration_slope_se calibration_slope_low calibration_slope_high
    action intercept slope new_gain new_gain_low new_gain_high tipping_point
    rows_needed more_rows evsi in_use
    alerts alerts_difference lead_time lead_time_q1 lead_time_q3
    analysis as_of run_id
    sensitivity_low sensitivity_high specificity_low specificity_high
    ppv_low ppv_high npv_low npv_high differs cases_missed needless_interventions
    observed_expected_ratio observed_expected_ratio_low observed_expected_ratio_high
    sensitivity_difference sensitivity_difference_low sensitivity_difference_high
    specificity_difference specificity_difference_low specificity_difference_high
    """.split()  # noqa: SIM905
)

_WHOSE = (
    "patient|pat|pt|person|subject|u?subj|member|bene(ficiary)?|participant|encounter|enc|visit|admission|h?adm|"
    "(icu_?|hosp_?|patient_?unit_?)?stay|episode|spell|hospitali[sz]ation"
)
_ID = "id|identifier|key|sk|uid|[gu]uid|no|nb?r|num|number|ref|hash|pseudonym|source_value"
_ID_NAME = re.compile(
    rf"((deid|anon|hashed)_)?(patient|encounter|subject)|(unique)?pid|"
    rf"(\w+_)?(({_WHOSE})_?(occurrence_)?({_ID})|mrn|csn|empi|"
    r"(nhs|medical_?record)_?(no|num|number))(_(id|hash|hashed|anon|deid|coded))*"
)


def is_id_name(name: str) -> bool:
    """Whether a column's name marks it as a patient's or a stay's id, as PatientID and mrn do."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return bool(_ID_NAME.fullmatch("_".join(words)))


def names_a_person(id_name: str) -> bool:
    """Whether an id is a patient's, and not that of one of their stays."""
    person = "pat|pt|person|subj|member|bene|participant|pid|mrn|empi|nhs|medical"
    stay = "enc|csn|visit|adm|stay|episode|spell"
    return bool(re.search(person, id_name, re.I) and not re.search(stay, id_name, re.I))


def label_of(grouping: tuple[str, ...]) -> str:
    """The `by` value of a grouping."""
    return ",".join(grouping) or OVERALL


def spellings(name: str, present: Iterable[str]) -> list[str]:
    """The columns that `name` could mean: itself, or else those that differ in case or padding."""
    present = list(present)
    same = [column for column in present if column == name]
    return same or [c for c in present if c.strip().casefold() == name.strip().casefold()]


def look_up(names: Iterable[str], by_column: Mapping[str, T]) -> dict[str, T]:
    """Return the entry of each name that has one, whatever its case or padding there."""
    return {name: by_column[found[0]] for name in names if (found := spellings(name, by_column))}


def match_columns(wanted: Iterable[str], present: Iterable[str], table: str) -> dict[str, str]:
    """Each wanted name's spelling in the table. All that are wrong are reported at once."""
    present = list(present)
    found, faults = {}, []
    for name in wanted:
        matches = spellings(name, present)
        if len(matches) == 1:
            found[name] = matches[0]
        elif matches:
            faults.append(f'{table} has several columns called "{name}": {quoted(matches)}.')
        else:
            faults.append(f'{table} has no column "{name}". {suggestion(name, present)}')
    if faults:
        raise UsageError("\n".join(faults))
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    folded = {option.casefold(): option for option in known}
    near = [folded[match] for match in get_close_matches(name.casefold(), folded, cutoff=0.55)]
    if near:
        return f"Did you mean {quoted(near, ' or ')}?"
    if not folded:
        return "It has none."
    return f"It has {quoted(list(folded.values())[:20])}{', ...' * (len(folded) > 20)}."


def quoted(names: Iterable[str], joint: str = ", ") -> str:
    return joint.join(f'"{name}"' for name in names)


@lru_cache(maxsize=1 << 17)
def natural_order(value: str) -> tuple[str, str]:
    """Return a sort key that puts hospital 2 before hospital 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), value.casefold()), value
