"""Input, store and output on a local S3 server."""

import json

import pytest

import netbenefit_spark as nb
from tests.jobs import FLAGS, counted
from tests.tables import BINARY, random_table

ROWS = random_table(0)


@pytest.mark.parametrize(("scheme", "feed"), [("s3", "auto"), ("s3a", "dataframe")])
def test_a_whole_night(lake, s3, netbenefit, scheme, feed):
    def put(site, rows):
        s3.put_object(
            Bucket="lake",
            Key=f"{scheme}/rows/site={site}/0.parquet",
            Body=rows.drop(columns="site").to_parquet(),
        )

    def run():
        places = [f"{root}/rows", "--store", f"{root}/store", "--out", f"{root}/out"]
        ran = netbenefit("run", *places, *FLAGS, "--cost-ratio", 4, "--feed", feed)
        assert ran.status == 0, ran.err
        manifest = json.load(
            s3.get_object(Bucket="lake", Key=f"{scheme}/out/manifest.json")["Body"]
        )
        return (
            nb.Counts.load(f"{root}/out/counts.parquet"),
            manifest["partitions_counted"],
            manifest["feed"],
        )

    root, used = f"{scheme}://lake/{scheme}", feed.replace("auto", "parquet")
    for site, rows in ROWS.groupby("site"):
        put(site, rows)
    assert run() == (nb.count(ROWS, **BINARY), 5, used)
    fewer = ROWS[(ROWS.site != "007") | (ROWS.sex == "f")]
    put("007", fewer[fewer.site == "007"])
    assert run() == (nb.count(fewer, **BINARY), 1, used)
    assert netbenefit("check", f"{root}/out").status == 0
    keys = [
        item["Key"] for item in s3.list_objects_v2(Bucket="lake", Prefix=f"{scheme}/")["Contents"]
    ]
    assert not [key for key in keys if ".netbenefit-" in key]


def test_csv_and_delta_on_s3(lake, s3, tmp_path):
    s3.put_object(Bucket="lake", Key="rows.csv", Body=ROWS.to_csv().encode())
    ROWS.to_parquet(tmp_path / "rows.parquet")
    lake.read.parquet(str(tmp_path)).write.format("delta").partitionBy("site").save(
        "s3a://lake/delta"
    )
    for path, feed in (("s3://lake/rows.csv", "dataframe"), ("s3://lake/delta", "parquet")):
        counts, how = counted(lake, input=path)
        assert (counts, how["feed"]) == (nb.count(ROWS, **BINARY), feed)
    with pytest.raises(nb.InputError, match="no file or folder"):
        counted(lake, input="s3://lake/absent")
