"""What the monitor remembers. All of it is in the results' folders, and a night only adds files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from netbenefit_spark.analysis.cautions.notes import Note
from netbenefit_spark.errors import InputError
from netbenefit_spark.locations import Location
from netbenefit_spark.monitoring.daily.table import Daily
from netbenefit_spark.monitoring.lives import Record, to_remember
from netbenefit_spark.monitoring.night import HISTORY_DAYS
from netbenefit_spark.monitoring.series.changes import Remembered
from netbenefit_spark.pipeline.checking.results import Earlier, Results, night_of, read_json
from netbenefit_spark.pipeline.publishing.folder import read_file
from netbenefit_spark.pipeline.publishing.manifest import Manifest
from netbenefit_spark.pipeline.publishing.published import days_of
from netbenefit_spark.pipeline.publishing.table_files import DAILY
from netbenefit_spark.study.dates import days_after
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.source import digest

_ACCEPTED = "accepted.json"
_MOST_UNCHECKED = 60  # results, so that a job that is never checked does not slow down


def question_of(study: Study) -> dict[str, Any]:
    """Return what must be the same for two results to be compared."""
    return {
        "outcome": [(study.outcome or "").casefold(), study.event or "1", [*study.competing]],
        "within": [study.within, study.recurring],
        "silence": study.silence,
        "horizon": study.horizon,
        "per_patient": study.per_patient,
    }


def read_daily(content: bytes, study: Study) -> Daily:
    table = pq.ParquetFile(pa.BufferReader(content)).read()
    return Daily.from_arrow(table, [name for name, _ in study.strata])


class Memory:
    def __init__(self, results: Results | None, study: Study, scope: Sequence[object] = ()) -> None:
        """`scope` tells apart the checks that judge a result in another way than its run did."""
        self.results, self._study, self._scope = results, study, scope
        self.question = question_of(study)
        self._receipt = f"checked-{digest(scope)[:8]}.json" if scope else "checked.json"
        self._earlier = results.earlier if results else []
        self.notes: list[Note] = []

    @cached_property
    def latest(self) -> tuple[Location, Manifest, Daily] | None:
        """The last night that was monitored, and whose totals are whole."""
        return self._first_monitored(self._earlier)

    @property
    def told(self) -> list[Record]:
        """The breaches of the last night that was checked, or else of the last that was run."""
        return self._last_check[1] if self._last_check else self.known

    @property
    def told_on(self) -> date | None:
        """The night of the breaches that were `told`."""
        if self._last_check:
            return self._last_check[0]
        return self.latest and night_of(self.latest[1])

    @cached_property
    def _last_check(self) -> tuple[date, list[Record]] | None:
        for result in self._earlier[:_MOST_UNCHECKED]:
            with suppress(InputError):
                receipt = read_json(result.folder / self._receipt)
                if receipt and self._is_ours(receipt):
                    return result.night, list(receipt["breaches"])
        return None

    @cached_property
    def known(self) -> list[Record]:
        """The breaches that the last run found."""
        return (
            list(self.latest[1]["monitor"]["breaches"]) if self.latest and not self._scope else []
        )

    @cached_property
    def acceptances(self) -> list[Record]:
        """A backfill of a night before an acceptance gives what that night gave."""
        night = str(self.results and self.results.night)
        return [a for a in self._all_acceptances() if self._is_ours(a) and a["accepted"] <= night]

    @property
    def remembered(self) -> list[Remembered]:
        return list(to_remember([*self.told, *self.known], self.acceptances))

    def joined(self, daily: Daily, last_labelled: date, maturity: int) -> Daily:
        """Add the earlier nights' totals, as far back as the tests and the open breaches need.

        Each night publishes what it has joined, so the last one usually has all of those days.
        """
        starts = (change.since for change in self.remembered if not change.restart)
        first = days_after(min([last_labelled, *starts]), -HISTORY_DAYS)
        found, left = self.latest, self._earlier
        while found:
            folder, manifest, earlier = found
            daily = daily.after(earlier, first)
            reach = date.fromordinal(daily.days[np.argmax(daily.of_strata("labelled")[0] >= 0)])
            if reach <= first or reach < (days_of(manifest).first or reach):
                break  # that night has joined the nights before it
            left = left[[result.folder for result in left].index(folder) + 1 :]
            # The oldest result whose window still meets the days in hand reaches furthest.
            meeting = [result for result in left if result.night >= days_after(reach, maturity - 1)]
            found = self._first_monitored([*meeting[::-1], *left][:1])
        return daily

    def accept(self, acceptances: Sequence[Record]) -> None:
        assert self.results
        every = [*self._all_acceptances(), *(self._job | a for a in acceptances)]
        (self.results.root / _ACCEPTED).save(_as_json(every), "the accepted breaches")

    def note_as_told(self, folder: Location, breaches: list[Record]) -> None:
        receipt = self._job | {"breaches": breaches}
        try:
            (folder / self._receipt).write(_as_json(receipt))
        except OSError as error:
            said = f"This check was not recorded, so its new breaches may be new again: {error}"
            self.notes.append(Note("not_checked", said))

    @property
    def _job(self) -> dict[str, Any]:
        """Several jobs may share the results' folder, also with no --name."""
        return {"name": self.results and self.results.name, "question": self.question}

    def _is_ours(self, record: Record) -> bool:
        return all(record.get(key) == value for key, value in self._job.items())

    def _all_acceptances(self) -> list[Record]:
        return (self.results and read_json(self.results.root / _ACCEPTED)) or []

    def _first_monitored(self, results: list[Earlier]) -> tuple[Location, Manifest, Daily] | None:
        for folder, manifest in self.results.manifests(results) if self.results else ():
            if (monitor := manifest.get("monitor")) and monitor["question"] != self.question:
                said = (
                    f"{folder} answers another question, so the monitor's history starts after it."
                )
                self.notes.append(Note("baseline", said))
                break
            try:
                if monitor:
                    return (
                        folder,
                        manifest,
                        read_daily(read_file(folder, manifest, DAILY), self._study),
                    )
            except InputError as error:
                self.notes.append(Note("baseline", f"{folder} was passed over: {error}"))
        return None


def _as_json(content: object) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()
