"""Has the release fa86adb (0.1.0) write the files in fa86adb/. From the repository's root:

    mkdir -p out/release && git archive fa86adb | tar -x -C out/release
    PYTHONPATH=$PWD/out/release .envs/lakehouse/bin/python tests/released/write.py

The files are as that release left them, with two exceptions that keep them small. The result lacks
report.html (5 MB), curves.png and curves.csv, and its manifest's `files` lacks those three entries.
The Delta table lacks Hadoop's hidden checksum files.
"""

import gzip
import inspect
import io
import json
import os
import re
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import pandas as pd

import netbenefit_spark as nb
from netbenefit_spark.cli import main
from tests.tables import random_table

HERE = Path(__file__).resolve().parent
COMMON = {"outcome": "y", "models": ["p", "q"], "thresholds": [0.1, 0.2, 0.4]}
TIMED = {"outcome": "status", "time": "days", "horizon": 8, "competing": 2, "time_step": 3}
WEIGHTED = {"weight": "w", "patient": "id", "date": "day", "period": "week"}
STUDIES = {
    "binary": COMMON | {"by": ["hospital", ["sex", "hospital"]]},
    "weighted": COMMON | WEIGHTED,
    "timed": COMMON | TIMED | {"by": ["sex"]},
    "text-ids": COMMON | {"models": ["p"], "patient": ["hospital", "mrn"]},
    "site": COMMON | {"by": ["sex"]},
    "published": COMMON | {"by": ["sex"]},
}
COUNT = "--outcome y --model p --model q --thresholds 0.1,0.2,0.4"
COMMANDS = {
    "run": f"run predictions {COUNT} --by ward --date day --as-of 2024-02-05 --maturity 0d "
    "--cost-ratio 4 --harm q=0.01 --source predictions --store store --out result",
    "analyze": "analyze result --thresholds 0.2 --pool ward --out analyzed",
    "pool": "pool centres.csv --decision-threshold 0.2 --out pooled",
}
# Values for flags and keys to be tried with: by key, or else by the placeholder in --help.
FORMATS = ["parquet", "orc", "csv", "delta", "iceberg"]
VALUES = {
    "format": FORMATS,
    "labels_format": FORMATS,
    "out_table_format": ["delta", "iceberg"],
    "per_patient": ["first", "last", "max"],
    "period": ["day", "week", "month"],
    "unmatched": ["pending", "non-event"],
    "feed": ["auto", "dataframe"],
    "decimal": [".", ","],
    "encoding": ["latin-1"],
    "thresholds": ["0.05,0.1", "0.01:0.5:0.01"],
    "tolerance": [3, 0.001],
    "harm": [{"p": 0.01}],
    "spark_conf": [{"spark.driver.memory": "2g"}],
    "time_zone": ["Europe/Zurich"],
    "DATE": ["2024-03-31"],
    **{days: [days] for days in ("30d", "90d")},
    **{number: [3] for number in "NRHS"},
    **{share: [0.2] for share in ("T", "L", "P", "SHARE")},
}
REQUIRED = {
    "demo": {},
    "run": {"input": "x", "out": "x", "outcome": "x", "model": "x"},
    "analyze": {"counts": ["x"], "out": "x"},
    "pool": {"input": "x", "out": "x"},
    "check": {"result": "x"},
    "prune": {"store": "x"},
}


def command(line, status=0):
    ended = 0
    with redirect_stdout(io.StringIO()) as printed:
        try:
            main(line.split())
        except SystemExit as stop:
            ended = stop.code
    assert ended == status, line
    return printed.getvalue()


def write_rows():
    rows = random_table(0, 1200, 0.05).rename(columns={"site": "ward"})
    rows["hospital"] = rows.ward.replace({"Zürich": "7", "a,b": "NA"})
    rows["mrn"] = "é" + rows.id.astype(str)
    rows["day"] = rows.day.map(lambda day: "2024-01-28" if day < "2024-02" else "2024-02-05")
    rows["q"] = rows.q.mask(rows.ward == "7", (1 - rows.q).round(2) / 4)  # for `check` to find
    rows["reversed"] = (0.4 - rows.p).clip(0).round(2)
    rows.to_parquet("rows.parquet", compression="zstd")
    rows.to_parquet("predictions", partition_cols=["day"])
    centres = {"site": list("ABCDE"), "tp": [12, 3, 8, 20, 5], "fp": 9, "fn": 3, "tn": 40}
    pd.DataFrame(centres).to_csv("centres.csv", index=False)
    return rows


def write_counts(rows):
    """Each file counts the first 200 rows. Beside it are the tables that it gave."""
    os.mkdir("counts")
    for name, study in STUDIES.items():
        counts, path = nb.count(rows[:200], **study, source="first"), f"counts/{name}.parquet"
        (counts.as_site("north") if name == "site" else counts).save(path)
        if name == "published":
            command(f"analyze {path} --harm q=0.01 --prevalence 0.1 --out case-control")
            shutil.copy("case-control/counts.parquet", path)
        counts = nb.Counts.load(path)
        asked = [(table, {}) for table in ("curves", "summary", "calibration")]
        asked += [("comparisons", {})] * (len(study["models"]) > 1)
        if name == "timed":
            asked += [(t, {"risk_bands": True}) for t in ("curves", "summary", "comparisons")]
        tables = [(t, more, getattr(nb, t)(counts, **more).to_dict("list")) for t, more in asked]
        short = json.loads(json.dumps(tables), parse_float=lambda x: float(f"{float(x):.10g}"))
        packed = gzip.compress(json.dumps(short).encode(), mtime=0)
        Path(f"counts/{name}.json.gz").write_bytes(packed)


def write_breaches(rows):
    worse = rows.assign(p=rows.reversed)
    nb.count(worse, **COMMON, by=["ward"], source="later").save("worse.parquet")
    command("analyze worse.parquet --cost-ratio 4 --harm q=0.01 --out worse")
    return {
        "alone": json.loads(command("check result --json --max-excluded 0.02", 3)),
        "as baseline": json.loads(command("check worse --baseline result --json", 3)),
    }


def settings(name):
    flags, keys = {}, {}
    for flag, value, about in re.findall(
        r"^  (--[a-z-]+)(?:, --no-\S+| (\S+))?\s+(.*)", command(f"{name} --help"), re.M
    ):
        key = flag[2:].replace("-", "_")
        if key in ("config", "debug"):
            continue
        values = VALUES.get(key) or VALUES.get(value, ["x"]) if value else [True, False]
        flags[flag] = values
        listed = "repeatable" in about and not isinstance(values[0], dict)
        keys[key] = values + [values] * listed
    return {"required": REQUIRED[name], "flags": flags, "keys": keys}


def python_names():
    found = {name: getattr(nb, name) for name in nb.__all__}
    for name in ("save", "load", "as_site", "rows_read", "rows_used", "rows_excluded"):
        found[f"Counts.{name}"] = getattr(nb.Counts, name)
    return {
        name: {
            p.name: {"by position": p.kind != p.KEYWORD_ONLY, "required": p.default is p.empty}
            for p in inspect.signature(its).parameters.values()
        }
        if inspect.isfunction(its)
        else None
        for name, its in found.items()
    }


def outputs(line):
    command(line)
    return {"command": line, **names_in(Path(line.split()[-1]))}


def names_in(out):
    """The columns of a result's tables, and the keys of its manifest at every depth."""
    manifest = json.loads((out / "manifest.json").read_text())
    tables = [name for name in manifest["files"] if name.endswith((".parquet", ".csv"))]
    read = {".parquet": pd.read_parquet, ".csv": pd.read_csv}
    columns = {n: list(read[Path(n).suffix](out / n)) for n in tables if n != "counts.parquet"}
    return {"columns": columns, "manifest": keys_of(manifest)}


def keys_of(value, prefix=""):
    if isinstance(value, list):
        return sorted({key for item in value for key in keys_of(item, prefix)})
    items = value.items() if isinstance(value, dict) else ()
    return [key for k, v in items for key in (prefix + k, *keys_of(v, f"{prefix}{k}/"))]


def write_all(target):
    rows = write_rows()
    write_counts(rows)
    names = {
        "outputs": {name: outputs(line) for name, line in COMMANDS.items()},
        "settings": {name: settings(name) for name in REQUIRED},
        "python": python_names(),
    }
    stored = {"studies": STUDIES, "run": COMMANDS["run"], "check": write_breaches(rows)}
    command(
        "run predictions --outcome y --model p --by sex --thresholds 0.2 --date day "
        "--to 2024-02-05 --name old --out-table curves --out unused"
    )
    manifest = json.loads(Path("result/manifest.json").read_text())
    for name in ("report.html", "curves.png", "curves.csv"):
        os.remove(f"result/{name}")
        del manifest["files"][name]
    Path("result/manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")

    with suppress(FileNotFoundError):
        shutil.rmtree(target)
    for name in ("counts", "result", "store"):
        shutil.copytree(name, target / name)
    hidden = shutil.ignore_patterns(".*.crc")
    shutil.copytree("warehouse/curves", target / "out-table", ignore=hidden)
    for name in ("rows.parquet", "centres.csv"):
        shutil.copy(name, target)
    for name, content in {"names": names, "stored": stored}.items():
        (target / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    assert nb.__version__ == "0.1.0", "put the release on PYTHONPATH"
    os.environ["COLUMNS"] = "500"  # so that --help wraps no line
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # Paths are relative, so that no file names the folder that it was made in.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        conf = {
            "spark.master": "local[1]",
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.jars.packages": "io.delta:delta-spark_4.1_2.13:4.4.1",
            "spark.jars.ivy": str(HERE.parents[1] / ".envs/ivy"),
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.sql.warehouse.dir": f"{folder}/warehouse",
            "spark.databricks.delta.snapshotPartitions": "1",
        }
        with SparkSession.builder.config(map=conf).getOrCreate():
            write_all(HERE / "fa86adb")
