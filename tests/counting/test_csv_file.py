"""CSV files as people save them."""

import gzip

import pyarrow as pa
import pytest

import netbenefit_spark as nb
from netbenefit_spark.counting.csv_file import CsvFile
from netbenefit_spark.locations import Location
from netbenefit_spark.study.reading import Reading

CLEAN = "site,risk,dead\n007,0.25,1\nNA,0.5,0\nZürich,1234.5,1\n"
SEMICOLONS = CLEAN.replace(",", ";")
EXPECTED = [["007", "NA", "Zürich"], ["0.25", "0.5", "1234.5"], ["1", "0", "1"]]


def read(tmp_path, content, name="rows.csv", **settings):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    file = CsvFile(
        Location.of(tmp_path / name), Reading(["site", "risk", "dead"], ["risk"], **settings)
    )
    return list(pa.concat_tables(file.tables(file.names[:3])).to_pydict().values())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nNA", "\n\n,,\n  \nNA") + "\n,,\n",
        CLEAN.replace("site,risk,dead", ' Site ,"RISK",Dead'),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        'Risk by site, "March"\n\nExported; 2024\n' + CLEAN,
        "Risk by site,,\r\n,,\r\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ',"two\nlines"\n').replace('dead,"two\nlines"', "dead,note"),
    ],
)
def test_the_same_rows_however_they_were_saved(tmp_path, content):
    assert read(tmp_path, content) == EXPECTED


def test_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "rows.csv.gz") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    with pytest.raises(nb.InputError, match="--encoding"):
        read(tmp_path, CLEAN.encode(encoding))
    assert read(tmp_path, CLEAN.encode(encoding), encoding=encoding) == EXPECTED


def test_a_bad_byte_deep_in_the_file_is_found(tmp_path):
    with pytest.raises(nb.InputError, match="--encoding"):
        read(tmp_path, (CLEAN + "a,0.5,1\n" * 200_000).encode() + b"Z\xfcrich,0.5,1\n")


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("Jane Doe,0.5,1,extra\n", "row 5 .* has 4 fields"),
        ('a,0.5,"1\nJane Doe,0.5,1\nb,0.5,"1\nc,0.5,1\n', "never closed"),
        ('"a,0.5,1\nJane Doe,0.5,1\n"b,0.5,1\n', "never closed"),
        ("Jane Doe,0.5\n", "row 5 .* has 2 fields"),
        ('a,0.5,"1\nJane Doe,0.5,1\n', "never closed"),
        ('a,0.5,"1\nJane Doe,0.5,1', "never closed"),
    ],
)
def test_a_malformed_row_fails_without_showing_its_content(tmp_path, ending, said):
    with pytest.raises(nb.InputError, match=said) as raised:
        read(tmp_path, CLEAN + ending)
    assert "Jane" not in str(raised.value)


def test_a_mark_that_could_be_either_is_not_guessed(tmp_path):
    content = "site;risk;dead\na;1,234;1\n"
    assert read(tmp_path, content)[1] == ["1,234"]  # which is then refused as no number
    assert read(tmp_path, content, decimal=",")[1] == ["1.234"]
    assert read(tmp_path, content, decimal=".")[1] == ["1234"]


def test_a_file_with_no_header_does_not_show_its_first_row(tmp_path):
    with pytest.raises(nb.UsageError, match="no header") as raised:
        read(tmp_path, "Jane Doe,0.5,1\n")
    assert "Jane" not in str(raised.value)
