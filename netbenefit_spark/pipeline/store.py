"""Counts kept for each partition, by day, so that a night recounts only what has changed.

An entry's path is made from all that decides its content: the settings, the partition, and the
evidence of its rows. So an entry is never updated, and runs that share a store cannot disagree.
"""

import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import date

from netbenefit_spark.counting import file
from netbenefit_spark.counting.counts import Counts
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.counting.provenance import Origin
from netbenefit_spark.errors import InputError, LimitError, UsageError
from netbenefit_spark.locations import TEMPORARY, Location
from netbenefit_spark.pipeline.console import Advance
from netbenefit_spark.spark.counter import Counter
from netbenefit_spark.spark.session import setting
from netbenefit_spark.spark.sources.base import Partition, digest
from netbenefit_spark.spark.sql import is_steady
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.study import Study

_AT_ONCE = 16  # partitions in one Spark job, and in the driver's memory
_READERS = 4
_SHELF = re.compile(r"[0-9a-f]{32}")
_ENTRY = re.compile(
    r"(?P<key>(?P<partition>[0-9a-f]{32})-[0-9a-f]{32})-(?P<last>[0-9-]{10}|undated)\.parquet"
)
_LAST_USED = "last-used"
_A_DAY = 24 * 3600


@dataclass(frozen=True)
class Counted:
    counts: Counts
    counted: int
    reused: int
    note: str | None = None


def count_with_store(
    counter: Counter, window: Window, store: Location, reading: object, advance: Advance
) -> Counted:
    """`reading`: the settings, beyond the study's, that decide how rows are read."""
    partitions = counter.partitions(window)
    obstacle = _obstacle(counter)
    if obstacle is None:
        try:
            by_day = replace(counter.study, period="day") if counter.study.date else counter.study
            return _Shelf(counter, by_day, store, reading).count(partitions, window, advance)
        except LimitError:
            obstacle = "a partition's counts by day are past the limits"
        except OSError as error:
            raise InputError(f"cannot use the store {store}: {error}") from error
    note = f"nothing was reused or kept, because {obstacle}"
    return Counted(counter.count(window), len(partitions), 0, note)


def _obstacle(counter: Counter) -> str | None:
    if counter.study.per_patient:
        return "--per-patient counts do not add across partitions"
    if counter.study.date and "period" in (name.casefold() for name, _ in counter.study.strata):
        return 'a stratum column is called "period", the name that stored days go under'
    if not is_steady(counter.where):
        return "--where may keep other rows on another day"
    if counter.labels and counter.labels.source.unproven:
        return f"for the labels, {counter.labels.source.unproven}"
    return counter.source.unproven


class _Shelf:
    """The entries of one set of settings."""

    def __init__(self, counter: Counter, study: Study, store: Location, reading: object) -> None:
        self._counter, self._study = counter, study
        source, labels = counter.source, counter.labels
        # What a filter or a join makes of a timestamp or a cast depends on these.
        session = [
            setting(source.spark, f"spark.sql.{key}")
            for key in ("session.timeZone", "ansi.enabled")
        ]
        join = labels and (labels.source.name, labels.all_keys, labels.unmatched_is_non_event)
        self._folder = store / digest(
            file.FORMAT_VERSION,
            asdict(study),
            source.name,
            counter.where,
            source.numeric,
            join,
            reading,
            (counter.where or join) and session,
        )
        self._folder.make_folder()
        (self._folder / _LAST_USED).write(b"")
        self._entries = _entries(self._folder)
        self._names = {entry["key"]: entry[0] for entry in self._entries}

    def count(self, partitions: Sequence[Partition], window: Window, advance: Advance) -> Counted:
        asked = self._counter.study
        total = Counts.sum([Kernel(asked).counts()])
        keys = {partition.name: self._key(partition) for partition in partitions}
        counted = 0
        # Those to be counted come first, so that they share Spark jobs.
        partitions = sorted(partitions, key=lambda partition: keys[partition.name] in self._names)
        for start in range(0, len(partitions), _AT_ONCE):
            some = partitions[start : start + _AT_ONCE]
            with ThreadPoolExecutor(_READERS) as readers:
                loaded = readers.map(self._load, (keys[partition.name] for partition in some))
                parts = dict(zip((partition.name for partition in some), loaded, strict=True))
            stale = [partition for partition in some if parts[partition.name] is None]
            for partition, counts in zip(
                stale, self._counter.count_each(stale, self._study), strict=True
            ):
                self._save(keys[partition.name], counts)
                parts[partition.name] = counts
            counted += len(stale)
            cut = [c.within(window, asked.period) if asked.date else c for c in parts.values() if c]
            total = Counts.sum([total, *cut])
            advance(start + len(some), len(partitions))
        self._drop_outdated(set(keys.values()))
        reused = len(partitions) - counted
        return Counted(
            total,
            counted,
            reused,
            f"{counted:,} of {len(partitions):,} partitions counted, {reused:,} reused",
        )

    def _key(self, partition: Partition) -> str:
        labels = self._counter.labels
        matching = labels and [(p.name, p.evidence) for p in labels.partitions_for([partition])]
        return (
            f"{digest(partition.name)}-{digest(partition.evidence, matching and sorted(matching))}"
        )

    def _load(self, key: str) -> Counts | None:
        """None if it is missing or damaged."""
        if key in self._names:
            with suppress(InputError, FileNotFoundError):
                counts = file.from_bytes((self._folder / self._names[key]).read(), key)
                if counts.origins == self._stamp(key):
                    return replace(counts, origins=())
        return None

    def _save(self, key: str, counts: Counts) -> None:
        last = max((day for day, _ in counts.ledger.rows if day), default="undated")
        (self._folder / f"{key}-{last}.parquet").write(
            file.to_bytes(replace(counts, origins=self._stamp(key)))
        )

    def _stamp(self, key: str) -> tuple[Origin, ...]:
        """Shows up a whole file that was copied to the wrong name."""
        return (Origin(f"{self._folder.name}/{key}"),)

    def _drop_outdated(self, current: set[str]) -> None:
        """Those of partitions that are gone or were replaced. Other days' stay, for backfills."""
        seen = {key.partition("-")[0] for key in current}
        unseen = {digest(partition.name) for partition in self._counter.source.partitions} - seen
        for entry in self._entries:
            if entry["key"] not in current and entry["partition"] not in unseen:
                (self._folder / entry[0]).remove()


def _entries(shelf: Location) -> list[re.Match[str]]:
    return [entry for info in shelf.listing() if (entry := _ENTRY.fullmatch(info.base_name))]


def prune(store: Location, before: date | None, unused_for: int | None) -> int:
    """Remove old entries, and nothing that the store did not write. Gives how many."""
    listed = [] if store.info().is_file else store.listing()
    shelves = [store.at(info.path) for info in listed if _SHELF.fullmatch(info.base_name)]
    if not shelves:
        raise UsageError(f"there is no store at {store}.")
    removed = 0
    for shelf in shelves:
        ages = {
            info.base_name: (time.time() - (info.mtime_ns or 0) / 1e9) / _A_DAY
            for info in shelf.listing()
        }
        unused = unused_for is not None and ages.get(_LAST_USED, 0) >= unused_for
        old = [
            e[0] for e in _entries(shelf) if unused or (before and e["last"] < before.isoformat())
        ]
        drafts = [name for name, age in ages.items() if name.startswith(TEMPORARY) and age > 1]
        for name in (*old, *drafts, *[_LAST_USED] * unused):
            (shelf / name).remove()
        removed += len(old)
    return removed
