from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import netbenefit_spark as nb
from netbenefit_spark.counting.counts import from_bytes, to_bytes
from tests.tables import BINARY, STUDIES, random_table

STORED = Path(__file__).parent / "formats"
EVERYTHING = STUDIES["timed"] | {
    "weight": "w",
    "patient": "id",
    "date": "day",
    "period": "month",
    "source": "north",
}


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
@pytest.mark.parametrize("rows", [0, 300])
def test_counts_come_back_whole(study, rows, tmp_path):
    table = random_table(0, rows, 0.1)
    table.loc[table.index[:2], "q"] = np.inf
    counts = nb.count(table, **study, tolerance=2, source="north")
    counts.save(tmp_path / "new" / "counts.parquet")
    loaded = nb.Counts.load(tmp_path / "new" / "counts.parquet")
    assert (loaded, loaded.row_counts, loaded.origins) == (
        counts,
        counts.row_counts,
        counts.origins,
    )


@pytest.mark.parametrize(("name", "study"), [("1-binary", BINARY), ("1-timed", EVERYTHING)])
def test_files_of_every_format_version_open_and_equal_a_fresh_count(name, study):
    table = pd.read_csv(
        STORED / "rows.csv", dtype={"site": str}, keep_default_na=False, na_values=[""]
    )
    assert nb.Counts.load(STORED / f"{name}.parquet") == nb.count(table, **study)


def test_no_damage_gives_other_counts():
    counts = nb.count(random_table(0), **BINARY)
    content, refused = to_bytes(counts), 0
    for position in np.random.default_rng(0).integers(len(content), size=150):
        damaged = bytearray(content)
        damaged[position] ^= 0x04
        try:
            assert from_bytes(bytes(damaged), "x") == counts
        except nb.InputError:
            refused += 1
    assert refused > 50


def test_other_files_are_refused_by_name(tmp_path):
    random_table(0).to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "text").write_text("hello")
    for name, said in (
        ("rows.parquet", "not a counts file"),
        ("text", "damaged"),
        ("absent", "cannot read"),
    ):
        with pytest.raises(nb.InputError, match=said):
            nb.Counts.load(tmp_path / name)


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    nb.count(random_table(0), **BINARY).save(tmp_path / "counts.parquet")
    table = pq.read_table(tmp_path / "counts.parquet")
    pq.write_table(
        table.replace_schema_metadata({"netbenefit.format": "3"}), tmp_path / "later.parquet"
    )
    with pytest.raises(nb.InputError, match="upgrade"):
        nb.Counts.load(tmp_path / "later.parquet")
