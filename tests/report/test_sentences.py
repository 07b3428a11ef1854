from types import SimpleNamespace as Row

import pytest

from netbenefit_spark.report import sentences, verdicts

NAN, DEATHS = float("nan"), sentences.Wording("deaths", "patients")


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


def test_a_limit_just_above_0_does_not_read_as_0():
    assert sentences.span_per_100(0.00004, 0.03) == "0.004 to 3.000"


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


def test_a_loss_is_stated_with_its_interval_the_same_way_round():
    row = Row(threshold=0.1, verdict="harmful", gain=-0.02, gain_low=-0.03, gain_high=-0.015)
    row.treat_all, row.reason = 0.05, None
    said = verdicts.model_at(row, DEATHS, 0.9)
    assert said["answer"] == "No at a threshold of 10%"
    assert said["text"] == (
        "Against treating everyone, it loses the equivalent of 2.0 deaths found per 100 patients "
        "(90% interval 1.5 to 3.0)."
    )


def test_an_unknown_gain_gives_its_reason():
    row = Row(threshold=0.1, verdict=None, gain=NAN, reason="too little follow-up")
    assert verdicts.model_at(row, DEATHS, 0.95)["text"] == "Too little follow-up."


def test_a_lead_that_could_be_chance_is_not_called_better():
    row = Row(model="a", versus="b", difference=-0.01, difference_low=-0.03, difference_high=0.02)
    assert verdicts.pair_at(row, DEATHS, 0.95) == (
        "b is ahead of a by the equivalent of 1.0 deaths per 100 patients "
        "(95% interval −2.0 to 3.0). That could be chance."
    )
