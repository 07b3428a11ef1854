"""A URI reaches Spark as it was given, whatever path pyarrow knows it by."""

import pytest
from pyarrow import fs

from netbenefit_spark import locations
from netbenefit_spark.locations import Location


@pytest.mark.parametrize(
    ("uri", "inner"),
    [
        ("abfss://box@account.dfs.core.windows.net/rows", "box/rows"),
        ("abfss://rows@account.dfs.core.windows.net/rows/rows", "rows/rows/rows"),
        ("abfss://box@account.dfs.core.windows.net", "box"),
        ("abfs://account.dfs.core.windows.net/box/rows", "box/rows"),
        ("gs://bucket/my rows", "bucket/my rows"),
        ("hdfs://namenode:8020/data/rows", "/data/rows"),
        ("hdfs:///data/rows", "/data/rows"),
    ],
)
def test_files_under_a_uri_keep_its_form(monkeypatch, uri, inner):
    class Remote:
        """Gives the path that pyarrow's file system for the URI would, with no connection."""

        @staticmethod
        def from_uri(_):
            return fs.LocalFileSystem(), inner

    monkeypatch.setattr(locations.fs, "FileSystem", Remote)
    folder = Location.of(uri)
    assert (str(folder / "a.parquet"), folder.is_local) == (f"{uri}/a.parquet", False)
    assert folder.path_of(f"{uri}/a.parquet") == f"{inner}/a.parquet"
    assert folder.path_of("s3a://elsewhere/a.parquet") is None


@pytest.mark.parametrize("form", ["{}", "file:{}", "file://{}", "file://localhost{}"])
@pytest.mark.parametrize("name", ["run:1", "what?", "a b%20c"])
def test_local_paths(tmp_path, form, name):
    assert Location.of(form.format(tmp_path / name)).path == str(tmp_path / name)
