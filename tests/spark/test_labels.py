"""Outcomes joined from another table."""

import uuid

import numpy as np
import pandas as pd
import pytest

import netbenefit_spark as nb
from tests.jobs import counted
from tests.tables import BINARY, TIMED, random_table

# As floats, neighbouring keys would be equal.
TABLE = random_table(0).assign(key=2**60 + np.arange(400))
MATURE = {"date": "day", "as_of": "2024-02-05", "maturity": "0d"}


@pytest.fixture
def joined(engine, tmp_path):
    def count(labels, predictions=TABLE, **keys):
        predictions.drop(columns=["y", "status", "days"]).to_parquet(
            tmp_path / "predictions.parquet"
        )
        labels.to_csv(tmp_path / "labels.csv", index=False)
        places = {"input": tmp_path / "predictions.parquet", "labels": tmp_path / "labels.csv"}
        return counted(engine, **places | {"labels_on": "key"} | keys)[0]

    return count


def test_an_unmatched_prediction_is_pending(joined):
    counts = joined(TABLE[::2].rename(columns={"key": "visit"}), labels_on="key=visit", date="day")
    assert counts == nb.count(TABLE.assign(y=TABLE.y[::2]), **BINARY, date="day")
    assert sum(pending for _, pending in counts.row_counts.pending_by_day().values()) == 200


def test_an_unmatched_prediction_is_a_non_event_if_the_user_says_so(joined):
    cases = TABLE[TABLE.y == 1].assign(y="sepsis")
    cases.loc[cases.index[0], "y"] = None  # a row with no label yet is still pending
    counts = joined(cases, unmatched="non-event", event="sepsis", **MATURE)
    expected = TABLE.assign(y=TABLE.y.map({1: "sepsis", 0: "no"}).drop(cases.index[0]))
    assert counts == nb.count(expected, **BINARY, event="sepsis", date="day")


def test_the_time_comes_with_the_status(joined):
    assert joined(TABLE, outcome="status", time="days", horizon=8, competing="2") == nb.count(
        TABLE, **TIMED
    )


def test_many_predictions_may_share_a_label(joined):
    table = TABLE.assign(y=TABLE.id % 2)
    assert joined(table.drop_duplicates(["id", "sex"]), table, labels_on="id,sex") == nb.count(
        table, **BINARY
    )


def test_a_duplicate_key_is_refused_if_a_prediction_in_the_window_meets_it(joined):
    labels = pd.concat([TABLE, TABLE[TABLE.day == "2024-01-25"][:1]])
    with pytest.raises(nb.InputError, match="1 prediction would match more than one row") as raised:
        joined(labels, tolerance=100)
    assert str(2**60)[:8] not in str(raised.value)
    assert (
        joined(labels, date="day", **{"from": "2024-01-26"}).rows_used
        == (TABLE.day > "2024-01-25").sum()
    )


def test_a_wrong_name_in_the_labels_gets_its_near_matches(joined):
    with pytest.raises(nb.UsageError, match='labels\' table .* Did you mean "keys"'):
        joined(TABLE.rename(columns={"key": "keys"}))


@pytest.mark.parametrize("spelled", ["{}.0", "00{}"])
def test_a_key_matches_however_its_number_is_spelled(joined, spelled):
    table = TABLE.assign(key=range(400))
    assert joined(table.assign(key=table.key.map(spelled.format)), table) == nb.count(
        table, **BINARY
    )
    assert joined(table, table.astype({"key": float})) == nb.count(table, **BINARY)


def test_a_float_key_that_has_lost_digits_is_refused(joined):
    with pytest.raises(nb.UsageError, match="cannot be matched exactly"):
        joined(TABLE, TABLE.astype({"key": float}))


def test_missing_keys_stay_pending(joined):
    table = TABLE.assign(key=["", "NULL", *map(str, range(398))])
    labels = table[(table.y == 1) & (table.day < "2024-02-05") | (table.index < 2)]
    counts = joined(labels, table, unmatched="non-event", **MATURE)
    assert counts.rows_excluded == {"missing_outcome": 2}
    assert counts.row_counts.unmatched.total() == 400 - len(labels)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("key", ["1.23457E+11", "1e+17"])
def test_a_key_that_was_written_rounded_is_refused(joined, key):
    with pytest.raises(nb.UsageError, match="cannot be matched exactly"):
        joined(TABLE.assign(key=[key, *TABLE.key[1:]]))


def test_a_uuid_matches_its_text_in_either_case(joined):
    ids = [uuid.UUID(int=2**127 + 0xABC + i) for i in range(400)]
    labels = TABLE.assign(key=[str(one).upper() for one in ids])
    assert joined(labels, TABLE.assign(key=[one.bytes for one in ids])) == nb.count(TABLE, **BINARY)


def test_a_date_in_a_key_matches_its_text_in_any_form(joined):
    days = pd.to_datetime(TABLE.day)
    labels, table = TABLE.assign(day=days.dt.strftime("%d%b%Y")), TABLE.assign(day=days.dt.date)
    assert joined(labels, table, labels_on="key,day") == nb.count(TABLE, **BINARY)


def test_a_missing_date_in_a_key_stays_pending(engine, tmp_path):
    seen = ["NA", ".", "NULL", "NaT", *TABLE.day[4:]]
    TABLE.drop(columns="y").assign(seen=seen).to_parquet(tmp_path / "predictions.parquet")
    TABLE.assign(seen=pd.to_datetime(TABLE.day).dt.date).to_parquet(tmp_path / "labels.parquet")
    places = {"input": tmp_path / "predictions.parquet", "labels": tmp_path / "labels.parquet"}
    counts, _ = counted(engine, **places, labels_on="key,seen", unmatched="non-event", **MATURE)
    assert counts == nb.count(TABLE.assign(y=TABLE.y[4:]), **BINARY, date="day")


def test_labels_that_list_only_events_are_refused_until_the_rest_are_explained(joined):
    table = TABLE[:100].assign(p=[0.6] * 19 + [0.02] * 81)
    events = table[:10].assign(y=1)
    with pytest.raises(nb.InputError, match=r"(?s)only events.*--unmatched non-event"):
        joined(events, table)
    curves = nb.curves(joined(events, table, unmatched="non-event"), thresholds=0.1)
    assert curves.net_benefit[0] == pytest.approx(0.09)


def test_times_of_events_alone_are_refused_though_some_lie_past_the_horizon(joined):
    with pytest.raises(nb.InputError, match=r"(?s)only events.*end of follow-up"):
        joined(TABLE[TABLE.status == 1], outcome="status", time="days", horizon=8)


def test_a_table_that_was_joined_to_such_labels_beforehand_is_refused_too():
    with pytest.raises(nb.InputError, match="only events"):
        nb.run(TABLE.assign(y=TABLE.y.where(TABLE.y == 1)), **BINARY)


def test_labels_with_hardly_any_non_event_are_refused():
    table = random_table(0, 2000)
    table.loc[(table.index > 5) & (table.y == 0), "y"] = None
    with pytest.raises(nb.InputError, match=r"\d+ of the \d+ rows with a label are events"):
        nb.run(table, **BINARY)


def test_a_site_that_lists_only_events_is_not_called_harmful(netbenefit, tmp_path):
    table = random_table(0, 5000)
    table.loc[(table.site == "7") & (table.y == 0), "y"] = None
    result = nb.run(table, **BINARY, thresholds=0.3, decision_threshold=0.3, out=tmp_path)
    row = result.curves.query("site == '7'").iloc[0]
    assert (row.gain_high < 0, row.verdict, "--unmatched" in row.reason) == (
        True,
        "uncertain",
        True,
    )
    assert "uncertain until --unmatched is given in 7" in str(result)
    unsettled = result.curves.query("model == 'p' and reason == @row.reason")
    assert set(unsettled.site) == {None, "7"}  # the whole too, and no other site
    assert "site=7: p is worse" not in netbenefit("check", tmp_path).out


def test_labels_that_favour_events_lead_the_summary():
    table = random_table(0, 3000).assign(p=lambda t: t.p / 1.2)
    table.loc[(table.index > 300) & (table.y == 0), "y"] = None
    assert "The labels may favour events" in nb.run(table, **BINARY, thresholds=0.1).cautions[0]


def test_one_early_label_can_be_counted_but_not_analysed(joined):
    counts = joined(TABLE[TABLE.y == 1][:1])
    with pytest.raises(nb.InputError, match="only events"):
        nb.curves(counts)


@pytest.mark.parametrize(
    ("status", "known"), [(TABLE.status.replace(0, 2), 200), (TABLE.y * 0 + 1, 399)]
)
def test_stays_that_all_end_in_some_event_are_no_list_of_events(status, known):
    table = TABLE.assign(status=status[:known])
    assert nb.run(table, **TIMED, thresholds=0.1).manifest["rows_used"] == known
