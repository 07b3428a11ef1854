from types import SimpleNamespace as Row

import numpy as np
import pytest

from netbenefit_spark.analysis.estimation.reasons import UNSETTLED
from netbenefit_spark.analysis.scales.scale import Scale
from netbenefit_spark.report.words import ranking, sentences, verdicts

NAN = float("nan")
DEATHS = sentences.Wording("deaths", "patients", scales={"a": Scale("a", edges=[])})


@pytest.mark.parametrize(
    ("share", "text"), [(0.1, "10%"), (0.005, "0.5%"), (1 / 3, "33.3%"), (0.9995, "99.95%")]
)
def test_percent(share, text):
    assert sentences.percent(share) == text


def test_ranges_become_percentages():
    assert sentences.percent_ranges("5e-05 to 0.31, 0.35") == "0.005% to 31%, 35%"


@pytest.mark.parametrize(
    ("rate", "text"), [(0.0412, "4.1"), (-0.000123, "0.012"), (0.6, "60.0"), (1e-17, "0")]
)
def test_a_small_rate_keeps_two_digits(rate, text):
    assert sentences.per_100(rate) == text


@pytest.mark.parametrize(
    ("threshold", "ending"),
    [
        (0.05, "worth 19 needless interventions"),
        (0.5, "worth 1 needless intervention"),
        (0.00001, "worth 99,999 needless interventions"),
        (0, "costs nothing"),
    ],
)
def test_preference(threshold, ending):
    assert sentences.preference(threshold).endswith(ending)


COUNTS = {"found": 5, "needless": 5, "all_found": 9, "all_needless": 90, "flags_nobody": False}


def test_a_loss_has_the_sign_and_the_digits_of_the_tables():
    row = Row(threshold=0.1, verdict="harmful", gain=-0.02, gain_low=-0.03, gain_high=-0.015)
    vars(row).update(model="a", against_all=True, reason=None, **COUNTS)
    said = verdicts.model_at(row, DEATHS._replace(level=0.9))
    assert said["answer"] == "No at a threshold of 10%"
    assert said["text"] == (
        "Its gain over treating everyone is −2.00 per 100 patients (90% interval −3.00 to −1.50). "
        "That is as bad as missing 2.00 more deaths in every 100."
    )


def test_an_unknown_gain_gives_its_reason():
    row = Row(model="a", threshold=0.1, verdict=None, gain=NAN, gain_low=NAN, **COUNTS)
    row.reason = "too little follow-up"
    assert verdicts.model_at(row, DEATHS)["text"] == "Too little follow-up."


def test_a_lead_that_could_be_chance_is_not_called_better():
    difference = np.array([-0.01, -0.03, 0.02])
    assert ranking.against("b", difference, difference, None, DEATHS) == (
        "its difference from b is −1.00 deaths per 100 patients "
        "(95% interval −3.00 to 2.00). That could be chance."
    )


@pytest.mark.parametrize("reason", UNSETTLED)
def test_every_reason_keeps_its_cause_for_the_committee(reason):
    said = DEATHS._replace(for_analyst=False).plain(reason)
    assert reason.startswith(said)
    assert len(said) > 45
    assert "--" not in said


@pytest.mark.parametrize(("chance", "text"), [(0.004, "under 1%"), (0.5, "50%"), (1, "over 99%")])
def test_no_chance_is_called_certain(chance, text):
    assert sentences.chance(chance) == text


@pytest.mark.parametrize("remedy", ["--labels-partition hides them.", "give --as-of. Or --event."])
def test_a_finding_stays_wherever_the_flag_stands_after_it(remedy):
    said = DEATHS._replace(for_analyst=False).plain(f"Data outage: events are lost: {remedy}")
    assert said == "Data outage: events are lost."


@pytest.mark.parametrize("name", ["--none--", "North --closed", "--time--", "--by-night"])
def test_a_name_that_looks_like_a_flag_stays_in_its_finding(name):
    finding = f"Data outage: No rows arrived for ward {name} on 2025-01-01."
    said = DEATHS._replace(for_analyst=False).plain(f"{finding} Or give --no-data-checks.")
    assert said == finding
