"""kill -9, and two runs at once, on one store and one --out."""

import json
import random
import sys
import time
from contextlib import ExitStack

import pytest

import netbenefit_spark as nb
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.publishing import read_result
from tests.integration.processes import running, wait_until
from tests.jobs import FLAGS
from tests.tables import BINARY, random_table

DAYS = 20


class Nights:
    def __init__(self, folder):
        self.folder, self.results = folder, []
        self.log = folder / "log"

    def new_rows(self):
        parts = []
        for day in range(1, DAYS + 1):
            rows = random_table(100 * len(self.results) + day, 200).assign(day=f"2024-01-{day:02}")
            (self.folder / f"rows/day={rows.day[0]}").mkdir(parents=True, exist_ok=True)
            rows.drop(columns="day").to_parquet(self.folder / f"rows/day={rows.day[0]}/0.parquet")
            parts.append(nb.count(rows, **BINARY, date="day"))
        self.results.append(sum(parts))

    def start(self, log="log"):
        command = [
            sys.executable,
            "-m",
            "netbenefit_spark",
            "run",
            "rows",
            *FLAGS,
            "--date",
            "day",
            "--store",
            "store",
            "--out",
            "out",
        ]
        return running(command, self.folder / log, cwd=self.folder)

    def published(self):
        """The counts, if the result passes for whole."""
        if not (self.folder / "out/manifest.json").exists():
            return None
        read_result(Location.of(self.folder / "out"), "counts.parquet")
        return nb.Counts.load(self.folder / "out/counts.parquet")

    def touched(self, pattern):
        return {path.name for path in self.folder.glob(pattern)}


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


def test_kill_9_leaves_a_whole_result_or_none_and_the_next_run_succeeds(nights):
    chance = random.Random(0)
    # Soon after the store, or the results, begin to change: where a kill can do harm.
    for watched, longest in [
        ("out/*", 0.005),
        ("store/*/*.parquet", 0.2),
        ("store/*/*.parquet", 2),
        ("out/.*", 0.01),
    ]:
        nights.new_rows()
        before = nights.touched(watched)
        with nights.start() as run:
            deadline = time.monotonic() + 180
            while nights.touched(watched) <= before and run.poll() is None:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            time.sleep(chance.uniform(0, longest))
        assert nights.published() in [None, *nights.results]
        with nights.start() as run:
            assert run.wait(300) == 0, nights.log.read_text()
        assert nights.published() == nights.results[-1]
        assert not nights.touched("out/.*")


def test_two_runs_at_once(nights):
    nights.new_rows()
    with ExitStack() as stack:
        runs = [stack.enter_context(nights.start(f"log{i}")) for i in range(2)]
        wait_until(lambda: all(run.poll() is not None for run in runs), 400)
    assert [run.returncode for run in runs] == [0, 0]
    assert nights.published() == nights.results[-1]
    with nights.start() as run:
        run.wait(300)
    assert (
        json.loads((nights.folder / "out/manifest.json").read_text())["partitions_reused"] == DAYS
    )
