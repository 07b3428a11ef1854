"""Labels, missing values, names and limits."""

import datetime as dt
from decimal import Decimal
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import netbenefit_spark as nb
from netbenefit_spark.counts.id_histogram import bucket_of
from netbenefit_spark.counts.sparse import accumulator
from netbenefit_spark.kernel.filling import filler
from netbenefit_spark.kernel.values.id_hashes import hashes
from netbenefit_spark.study import limits
from tests.tables import BINARY, random_table, row_at, rows


def count(table, **settings):
    return nb.count(table, **{"outcome": "y", "models": "p"} | settings)


@pytest.mark.parametrize(
    "labels",
    [
        [True, False, None],
        ["TRUE", " false", "NA"],
        ["Yes", "no", ""],
        ["1.0", "0", "NULL"],
        ["1", "0", "."],
        ["1", "0", ".a"],
        pd.array([1, 0, None], "Int8"),
        pd.Categorical(["yes", "no", None]),
        [1, "0", np.nan],
    ],
)
def test_every_spelling_of_a_label_counts_alike(labels):
    assert count(pd.DataFrame({"y": labels, "p": [0.9, 0.2, 0.5]})) == count(
        rows((1, 0.9), (0, 0.2), (None, 0.5))
    )


def test_outcomes_coded_1_and_2_need_the_event_named():
    table = rows((1, 0.9), (2, 0.9), (2, 0.9))
    with pytest.raises(nb.InputError, match="which value is the event"):
        count(table)
    assert [row_at(nb.curves(count(table, event=event)), 0.5).tp for event in (1, "2.0")] == [1, 2]


def test_a_third_label_is_refused_unless_it_is_named_or_tolerated():
    table = rows(("dead", 0.9), ("alive", 0.9), ("lost", 0.9))
    with pytest.raises(nb.InputError, match='"alive", "lost"'):
        count(table, event="dead")
    assert row_at(nb.curves(count(table, event="Dead", non_event=["alive", "lost"])), 0.5).fp == 2
    assert count(table, event="dead", non_event="alive", tolerance=1).rows_excluded == {
        "invalid_outcome": 1
    }


def test_a_stratum_with_no_usable_row_is_listed_with_its_reason():
    table = rows((1, 0.9, "a"), (None, 0.9, "b"), columns=("y", "p", "site"))
    row = row_at(nb.curves(count(table, by="site")), 0.5, by="site", site="b")
    assert (row.n, row.rows_excluded, row.reason) == (0, 1, "no usable rows")
    assert np.isnan(row.net_benefit)


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        (
            [12.5, 97.2, 0.4],
            r"2 scores outside 0 to 1 \(from 12.5 to 97.2\).\nIf they are percentages",
        ),
        ([-2.5, 0.3, 1.7], "logits"),
        ([-999, 0.3, 0.2], "code for a missing score"),
        ([np.inf, 0.3, 0.2], "1 score outside"),
        (["120%", "0.3", "0.2"], "1 score outside"),
        ([1.00000001, 0.3, 0.2], "1 score outside"),
        (["high", "0.3", "0.2"], 'cannot be read as a number \\("high"\\)'),
    ],
)
def test_invalid_scores_fail_with_the_likely_cause(scores, said):
    with pytest.raises(nb.InputError, match=said):
        count(pd.DataFrame({"y": [None, 0, 1], "p": scores}))


def test_a_tolerance_is_a_number_of_rows_or_a_share():
    table = rows(*[(1, 0.5)] * 98, (1, 7), (9, 0.5))
    for enough, too_little in ((2, 1), (0.02, 0.019)):
        assert count(table, tolerance=enough).rows_excluded == {
            "invalid_score": 1,
            "invalid_outcome": 1,
        }
        with pytest.raises(nb.InputError, match="more than tolerance="):
            count(table, tolerance=too_little)


@pytest.mark.parametrize("weight", [-1, np.inf])
def test_a_bad_weight_is_never_tolerated(weight):
    with pytest.raises(nb.InputError, match="negative or infinite weight"):
        count(rows((1, 0.9, 1), (0, 0.1, weight), columns="ypw"), weight="w", tolerance=5)


@pytest.mark.parametrize("table", [rows((None, 0.5)), rows((1, 0.5))[:0]])
def test_no_usable_row_fails(table):
    with pytest.raises(nb.InputError, match="no usable row"):
        nb.curves(count(table))


@pytest.mark.parametrize(
    ("values", "strata"),
    [
        (["007", "7", "NA", "7 ", None, ""], ["(missing)", "007", "7", "7 ", "NA"]),
        ([10, 2, None, 2, 2, 2], ["(missing)", "2", "10"]),
        ([2**60, 2**60 + 1] * 3, [str(2**60), str(2**60 + 1)]),
        ([True, False] * 3, ["false", "true"]),
        (pd.cut([20, 70, 99] * 2, [0, 60, 80]), ["(0, 60]", "(60, 80]", "(missing)"]),
        ([dt.date(2024, 1, 31)] * 6, ["2024-01-31"]),
        (pd.to_datetime(["2024-01-31"] * 6), ["2024-01-31"]),
        (pd.period_range("2024-01", periods=2, freq="M").repeat(3), ["2024-01", "2024-02"]),
        ([Decimal(10**30), Decimal(10**30 + 1)] * 3, [str(10**30), str(10**30 + 1)]),
    ],
)
def test_stratum_values_stay_as_written(values, strata):
    summary = nb.summary(count(pd.DataFrame({"y": 1, "p": 0.5, "site": values}), by="site"))
    assert summary["site"].tolist() == [None, *strata]


@pytest.mark.parametrize("twin", ["zürich", " Zürich", "Zürich."])
def test_strata_that_look_alike_stay_apart_with_a_caution(twin):
    counts = count(rows((1, 0.5, "Zürich"), (0, 0.5, twin), columns=("y", "p", "site")), by="site")
    with pytest.warns(nb.Caution, match='"site" differ only'):
        assert len(nb.summary(counts)) == 3


def test_wrong_names_are_reported_together_with_their_near_matches():
    with pytest.raises(
        nb.UsageError, match=r'(?s)"ris".*Did you mean "risk".*"sits".*Did you mean "site"'
    ):
        count(random_table(0).rename(columns={"p": "risk"}), models="ris", by="sits")


def test_a_stratum_that_clashes_with_an_output_column_can_be_renamed():
    table = random_table(0).rename(columns={"sex": "model"})
    with pytest.raises(nb.UsageError, match='by="NAME=model"'):
        count(table, by="model")
    assert set(nb.curves(count(table, by="scanner=model"))["scanner"]) == {None, "f", "m"}


def test_every_output_column_is_a_reserved_name():
    counts = nb.count(random_table(0), **BINARY)
    for table in (nb.curves, nb.summary, nb.comparisons, nb.calibration):
        for name in set(table(counts)) - {"site", "sex"}:
            with pytest.raises(nb.UsageError, match="cannot be called"):
                count(random_table(0), by=f"{name}=sex")


@pytest.mark.parametrize(
    ("dates", "zone"),
    [
        (["2024-01-31", "20240201"], "UTC"),
        (["2024/01/31", "2024/02/01 08:00"], "UTC"),
        ([20240131, 20240201], "UTC"),
        (["31JAN2024", "01FEB2024:09:05:00"], "UTC"),
        (["31 Jan 2024", "1-february-2024"], "UTC"),
        (["January 31, 2024 11:59 PM", "Feb 1 2024"], "UTC"),
        (["2024/1/31", "2024-2-1 9:05"], "UTC"),
        (["20240131.0", "20240201090500"], "UTC"),
        (["202402010100+0530", "2024-01-31 23:30 GMT-5"], "UTC"),
        (["Wednesday, January 31, 2024", "01-FEB-2024 12.05.00.000000 AM"], "UTC"),
        (["2024-02-01 04:59:00 UTC", "2024-02-01 5:00 +0000"], "America/New_York"),
        (["2024-02-01 08:59:00 Asia/Tokyo", "2024-01-31 19:00:00 -05:00"], "UTC"),
        (["2024-02-01T04:59:00Z", "2024-02-01 05:00:00+00:00"], "America/New_York"),
        (pd.to_datetime(["2024-01-31 14:59", "2024-01-31 15:00"], utc=True), "Asia/Tokyo"),
        (pd.to_datetime(["2024-01-31 23:59", "2024-02-01 00:00"]), "Asia/Tokyo"),
    ],
)
def test_every_form_of_date_falls_on_its_day(dates, zone):
    counts = count(
        pd.DataFrame({"y": 1, "p": 0.5, "d": dates}), date="d", period="month", time_zone=zone
    )
    assert nb.summary(counts)["period"].tolist() == [None, "2024-01", "2024-02"]


@pytest.mark.parametrize("text", ["01/02/2024", "01MAR24", "30FEB2024", "2024-03-01 09:05 CST"])
def test_an_ambiguous_or_impossible_date_is_refused(text):
    with pytest.raises(nb.InputError, match=f'"{text}"'):
        count(rows((1, 0.5, text), columns="ypd"), date="d", date_to="2020-01-01")


def test_a_percent_sign_divides_exactly():
    written = count(rows((1, "12.5%"), (0, " 29 %"), (1, "7%"), (1, ".")))
    assert written == count(rows((1, 0.125), (0, 0.29), (1, 0.07), (1, None)))


def test_a_patient_id_as_a_stratum_is_refused_by_name():
    table = pd.DataFrame({"y": 1, "p": 0.5, "sex": "f", "mrn": np.arange(limits.STRATA + 1)})
    with pytest.raises(nb.InputError, match='limit: column "mrn"'):
        count(table, by="sex,mrn")


def test_twenty_thousand_strata_work():
    table = pd.DataFrame({"y": [1, 0] * 20_000, "p": 0.5, "ward": np.arange(40_000) // 2})
    curves = nb.curves(count(table, by="ward", thresholds=0.2)).query("model == 'p'")
    assert curves["net_benefit"].tolist() == [0.375] * 20_001


def test_too_many_times_are_refused_with_a_step_that_fits():
    table = pd.DataFrame({"y": 1, "p": 0.5, "t": np.linspace(0, 400, 300_000)})
    with pytest.raises(nb.InputError, match="time_step=0.5 fits"):
        count(table, time="t", horizon=365)
    assert count(table, time="t", horizon=365, time_step=0.5).rows_used == 300_000


def test_too_many_cells_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 500)
    with pytest.raises(nb.InputError, match='more than 500 cells.*by="sex,site"'):
        nb.count(random_table(0), **BINARY)


def test_many_models_are_refused_before_one_batch_has_filled_every_pair(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 500)
    monkeypatch.setattr(accumulator, "DENSE_CELLS", 0)
    monkeypatch.setattr(accumulator, "_PENDING_ROWS", 0)
    monkeypatch.setattr(filler, "count_pair", counted := Mock(wraps=filler.count_pair))
    scores = pd.DataFrame(np.random.default_rng(0).random((200, 20))).add_prefix("m")
    with pytest.raises(nb.InputError, match="more than 500 cells"):
        nb.count(scores.assign(y=1), outcome="y", models=list(scores))
    assert 0 < counted.call_count < 20 * 19 / 2


def test_patient_groups_are_fixed_even_and_the_same_for_numbers_and_text():
    assert bucket_of(hashes([pa.array(["1", "2", "MRN-0042"])]), 32).tolist() == [10, 9, 27]
    sizes = np.bincount(bucket_of(hashes([pa.array(range(32_000))]), 32))
    assert 15 < sizes.std() < 50  # as even as chance, sqrt(1000), and no more
    table = random_table(0)
    assert count(table, patient="id") == count(table.astype({"id": str}), patient="id")


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("first", [(0, 0.3, 0.9), (0, 0.2, 0.1)]),
        ("last", [(1, 0.4, 0.2), (0, 0.2, 0.1)]),
        ("max", [(1, 0.8, 0.9), (0, 0.2, 0.1)]),
    ],
)
def test_one_row_for_each_patient(rule, expected):
    table = rows(
        (0, 0.1, 0.5, "a", "9"),
        (0, 0.3, 0.9, "a", "9"),  # a tie in order goes to the higher score
        (0, 0.8, 0.1, "a", "10"),
        (1, 0.4, 0.2, "a", "11"),
        (None, 0.99, 0.99, "a", "12"),
        (0, 0.2, 0.1, "b", "1"),
        (1, 0.5, 0.5, None, "1"),
        columns=("y", "p", "q", "id", "at"),
    )
    for shuffled in (table, table[::-1]):
        counts = count(
            shuffled,
            models=["p", "q"],
            patient="id",
            per_patient=rule,
            order_by="at",
        )
        assert counts.rows_excluded == {
            "repeated_patient": 3,
            "missing_patient": 1,
            "missing_outcome": 1,
        }
        plain = nb.curves(count(rows(*expected, columns="ypq"), models=["p", "q"]))
        assert nb.curves(counts)[["tp", "fp", "n"]].equals(plain[["tp", "fp", "n"]])


def test_ids_that_each_hospital_gives_out_need_the_hospital_too():
    table = rows(
        (1, 0.9, "a", "1"),
        (1, 0.2, "a", "1"),
        (0, 0.9, "NA", "1"),
        (0, 0.9, "a,b", "1"),
        (0, 0.9, "a", "b,1"),
        (0, 0.9, None, "1"),
        columns=("y", "p", "site", "mrn"),
    )
    counts = count(table, by="site", patient="site,mrn", per_patient="max")
    with pytest.warns(nb.Caution, match="5 rows were taken as 4 patients|left out"):
        assert row_at(nb.curves(counts), 0.5)[["tp", "fp"]].tolist() == [1, 3]


@pytest.mark.parametrize("setting", ["outcome", "models", "weight", "by", "patient"])
def test_a_column_given_in_place_of_its_name_is_refused_without_its_values(setting):
    table = random_table(0)
    with pytest.raises(nb.UsageError, match=rf"^count\(\): {setting} is [a-z, ]+, not a Series.$"):
        count(table, **{setting: table.p})
