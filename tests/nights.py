"""A nightly job on simulated hospitals, played night by night. Days are numbered from 0."""

from functools import cache
from pathlib import Path

import pandas as pd

import netbenefit_spark as nb
from benchmarks.monitor import DAY, Job, checked
from benchmarks.network import FIRST, Network

H3 = {"hospital": "H3"}


@cache
def _patients(days, sites, seed):
    rows = Network.of_equals(sites).patients(days, seed).drop(columns="test")
    return rows.astype({"hospital": str, "sex": str})


def patients(days=120, sites=6, seed=0):
    return _patients(days, sites, seed).copy()


def date_of(day):
    return str((FIRST + day * DAY).date())


def on(rows, first=0, last=999, hospital="H3"):
    """The rows of these days at one hospital, or with None at all."""
    days = (rows.day - FIRST).dt.days.between(first, last)
    return days & (hospital is None or rows.hospital == hospital)


class Nights:
    def __init__(self, root, rows, log=False, **settings):
        self.root, self.settings = Path(root), {"name": "sepsis"} | settings
        self.job = Job(Network.of_equals(1), 0.05 if log else 0.1, log)
        self.load(rows)

    def load(self, rows):
        predictions, labels = self.job.tables(rows)
        self.tables = predictions.sort_values("day", kind="stable"), labels.drop_duplicates("id")

    def folder(self, day):
        return self.root / date_of(day)

    def run(self, day):
        settings = self.job.settings(*self.tables, day) | self.settings
        return nb.run(**settings, out=self.folder(day))

    def check(self, day, *flags):
        return checked(self.folder(day), *flags)

    def play(self, *days):
        """Run and check each night. Gives the answers by day."""
        answers = {}
        for day in days:
            self.run(day)
            answers[day] = self.check(day)
        return answers

    def table(self, day, name, **where):
        table = pd.read_parquet(self.folder(day) / f"{name}.parquet")
        return table[(table[list(where)] == pd.Series(where, dtype=object)).all(axis=1)]


def named(answer, key="breaches"):
    """Each breach as its kind, its stratum's values and its status."""
    return {(b["kind"], ",".join(b["stratum"].values()), b["status"]) for b in answer[key]}


def pages(answers):
    """The night, the kind and the stratum's values of each call under --new-only."""
    return [
        (day, kind, where)
        for day, answer in answers.items()
        for kind, where, status in sorted(named(answer))
        if status == "new"
    ]
