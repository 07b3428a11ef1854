"""The whole product from Python."""

import doctest
import inspect
import json
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import netbenefit_spark as nb
from netbenefit_spark.analysis import pieces
from netbenefit_spark.study import limits
from tests.jobs import FLAGS
from tests.tables import BINARY, TIMED, random_table, row_at, worth

TABLE = random_table(0, missing=0.05)
PUBLIC = {name: getattr(nb, name) for name in nb.__all__ if name != "__version__"}
PUBLIC |= {name: getattr(nb.Counts, name) for name in ("save", "load", "as_site")}
PUBLIC["report"] = nb.Result.report


pytestmark = pytest.mark.usefixtures("in_a_folder_of_its_own")


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_each_parameter_and_its_example_runs(name):
    text = inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(PUBLIC[name]):
        listed = {
            n for line in re.findall(r"(?m)^([\w, ]+) : .+\n    \S", text) for n in line.split(", ")
        }
        assert listed == set(inspect.signature(PUBLIC[name]).parameters) - {"self"}
    assert not re.search(r"--[a-z]", text)
    example = doctest.DocTestParser().get_doctest(text, {"nb": nb, "pd": pd}, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.slow
def test_run_publishes_what_the_command_does(netbenefit):
    TABLE.to_parquet("rows.parquet")
    netbenefit("run", "rows.parquet", *FLAGS, "--cost-ratio", 2, "--engine", "local", "--out", "a")
    ran = nb.run("rows.parquet", **BINARY, cost_ratio=2, engine="local", out="b")
    ran.report("deep/report.html")
    theirs = json.loads(Path("a/manifest.json").read_text())["files"]
    assert ran.manifest["files"] == theirs
    assert Path("deep/report.html").read_bytes() == Path("a/report.html").read_bytes()
    assert list(ran.tables) == [
        "curves",
        "summary",
        "calibration",
        "comparisons",
        "remedies",
        "decisions",
        "disparities",
    ]
    for name, table in ran.tables.items():
        pd.testing.assert_frame_equal(table, pd.read_parquet(f"a/{name}.parquet"))
    assert "Your threshold: 33.3%" in str(ran)


def test_run_reads_a_configuration_and_an_argument_wins():
    Path("job.toml").write_text('outcome = "y"\nmodel = ["p"]\nlevel = 0.8\ncost_ratio = 9\n')
    options = nb.run(TABLE, config="job.toml", decision_threshold=0.2).options
    assert (options.level, options.threshold) == (0.8, 0.2)


def test_analyze_adds_counts_and_files_and_names_sites():
    north, south = (nb.count(random_table(seed), outcome="y", models="p") for seed in (1, 2))
    south.save("south.parquet")
    assert nb.analyze([north, "south.parquet"]).counts == north + south
    sites = nb.analyze({"north": north, "south": Path("south.parquet")})
    found = row_at(sites.curves, 0.2, by="site", site="south").net_benefit
    assert found == pytest.approx(worth(random_table(2), 0.2).mean())
    with pytest.raises(nb.UsageError, match="give `pool`"):
        _ = sites.pooled


def test_any_arrow_stream_is_counted():
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    arrow = pa.Table.from_pandas(TABLE)
    frame = polars.from_arrow(arrow).with_columns(polars.col("site").cast(polars.Categorical))
    expected = nb.count(TABLE[TABLE.sex == "f"], **BINARY, patient="id")
    for data in (arrow, arrow.to_reader(7), arrow.to_batches()[0], frame, duckdb.from_arrow(arrow)):
        assert nb.count(data, **BINARY, patient="id", where="sex = 'f'") == expected
    with pytest.raises(nb.UsageError, match="a polars Series cannot be read as a table"):
        nb.count(frame["p"], **BINARY)
    with pytest.raises(nb.InputError, match="would count twice"):
        nb.count(frame, **BINARY) + nb.count(frame, **BINARY)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"time": "days"}, "`time` and `horizon` go together"),
        ({"date_from": "2024-01-01"}, "`date_from`, `date_to` and `as_of` need `date`"),
        ({"models": []}, "with `models`"),
        ({"per_patient": "first", "patient": "id"}, 'per_patient="first" needs `order_by`'),
        ({"by": "--site"}, 'no column "--site"'),
        ({"data": None}, "give either `data` or `table`"),
    ],
)
def test_errors_name_arguments(settings, said):
    with pytest.raises(nb.UsageError, match=re.escape(said)):
        nb.count(**{"data": TABLE} | BINARY | settings)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("harm", "charged"),
    [(None, [0.01, 0.02]), ({}, [0, 0]), ({"p": 0.03}, [0.03, 0.02]), ({"q": 0}, [0.01, 0])],
)
def test_a_remembered_harm_is_kept_for_each_model_that_is_not_given(harm, charged):
    rows = random_table(0)
    nb.run(rows, **BINARY, harm={"p": 0.01, "q": 0.02}, thresholds=0.2, out="out")
    curves = nb.analyze("out", harm=harm).curves
    found = [worth(rows, 0.2, m).mean() - row_at(curves, 0.2, m).net_benefit for m in "pq"]
    assert found == pytest.approx(charged)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("study", [BINARY, TIMED])
def test_the_size_of_the_pieces_changes_no_file(study, monkeypatch):
    counts = nb.count(TABLE, **study, thresholds="0.1:0.3:0.1")
    whole = nb.analyze(counts, out="whole")
    monkeypatch.setattr(pieces, "_ROWS_AT_ONCE", 150)
    split = nb.analyze(counts, out="pieces")
    assert len(list(split.pieces("curves"))) > len(whole.tallies)
    for name in whole.tables:
        pd.testing.assert_frame_equal(
            *(pd.read_parquet(f"{out}/{name}.parquet") for out in ("whole", "pieces"))
        )
    pd.testing.assert_frame_equal(pd.read_csv("whole/curves.csv"), pd.read_csv("pieces/curves.csv"))


def test_too_many_comparisons_are_refused_before_any_table_is_made(monkeypatch):
    counts = nb.count(TABLE, outcome="y", models={f"m{i}": "p" for i in range(10)})
    monkeypatch.setattr(limits, "TABLE_ROWS", 2000)
    assert len(nb.curves(counts)) == 12 * 99
    with pytest.raises(nb.InputError, match="comparisons would have 4,455 rows.*a `reference`"):
        nb.analyze(counts, out="out")
    assert not Path("out").exists()


def test_a_result_s_counts_remember_how_they_were_analysed():
    first = nb.run(TABLE, **BINARY, prevalence=0.02, harm={"p": 0.01}, date="day", seed=1)
    again = nb.analyze(first.counts, seed=1)
    pd.testing.assert_frame_equal(again.curves, first.curves)
    assert "Using p is charged a harm of 1 per 100" in str(again)
    assert json.loads(json.dumps(first.manifest))["sources"][0]["to"] == "2024-02-05"
    assert not hasattr(again, "pooled")


def test_a_filtered_part_of_a_dataframe_does_not_add_to_the_whole():
    whole, women, men = (
        nb.count(TABLE, **BINARY, where=w) for w in (None, "sex = 'f'", "sex = 'm'")
    )
    assert women + men == whole
    with pytest.raises(nb.InputError, match="would count twice"):
        whole + women


def test_chunks_may_have_narrow_dictionaries_that_hold_a_null():
    def chunk(first):
        sites = pa.DictionaryArray.from_arrays(
            pa.array(range(100), pa.int8()), [None, *map(str, range(first, first + 99))]
        )
        return pa.table({"y": [1] * 100, "p": [0.5] * 100, "site": sites})

    counts = nb.count(pa.concat_tables([chunk(0), chunk(99)]), outcome="y", models="p", by="site")
    assert nb.summary(counts)["site"].tolist() == [None, "(missing)", *map(str, range(198))]
