"""Counts kept for each partition, by day, so that a night recounts only what has changed.

An entry's path is made from all that decides its content: the settings, the partition, and the
hashes of its files. So an entry is never updated, and runs that share a store cannot disagree.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from netbenefit_spark.counting import file
from netbenefit_spark.counting.counts import Counts, from_bytes, to_bytes
from netbenefit_spark.counting.kernel import Kernel
from netbenefit_spark.counting.origins import Origin
from netbenefit_spark.engines.scan import Scan
from netbenefit_spark.errors import InputError, LimitError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline import store_folders
from netbenefit_spark.pipeline.console import Advance
from netbenefit_spark.pipeline.store_folders import EntryKey
from netbenefit_spark.study.dates import Window
from netbenefit_spark.study.inputs import Inputs
from netbenefit_spark.study.reading import READING_RULES
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.source import Partition, digest
from netbenefit_spark.tables.sql import is_deterministic

_AT_ONCE = 16  # partitions in one Spark job, and in the driver's memory
_READERS = 4


@dataclass(frozen=True)
class Counted:
    counts: Counts
    counted: int
    reused: int
    note: str | None = None


def count_with_store(
    scan: Scan, inputs: Inputs, window: Window, store: Location, advance: Advance
) -> Counted:
    partitions = scan.partitions(window)
    obstacle = _obstacle(scan)
    if obstacle is None:
        try:
            by_day = replace(scan.study, period="day") if scan.study.date else scan.study
            return Store(scan, by_day, inputs, store).count(partitions, window, advance)
        except LimitError:
            obstacle = "a partition's counts by day are past the limits"
    note = f"nothing was reused or kept, because {obstacle}"
    return Counted(scan.count(window), len(partitions), 0, note)


def _obstacle(scan: Scan) -> str | None:
    if scan.study.per_patient:
        return "--per-patient counts do not add across partitions"
    if scan.study.date and "period" in (name.casefold() for name, _ in scan.study.strata):
        return 'a stratum column is called "period", the name that stored days go under'
    if not is_deterministic(scan.source.reading.where, scan.source.columns):
        return "--where may keep other rows on another day"
    if scan.labels and scan.labels.source.no_reuse_reason:
        return f"for the labels, {scan.labels.source.no_reuse_reason}"
    return scan.source.no_reuse_reason


class Store:
    """The entries of one set of settings."""

    def __init__(self, scan: Scan, study: Study, inputs: Inputs, store: Location) -> None:
        self._scan, self._study, self._store = scan, study, store
        source, labels = scan.source, scan.labels
        # The tables by their full names, and the filter with the types that it reads text as.
        resolved = replace(
            inputs, data=source.name, labels=labels and labels.source.name, where=source.where
        )
        self._folder = store / digest(
            file.FORMAT_VERSION,
            READING_RULES,
            asdict(study),
            asdict(resolved),
            scan.engine.sql_settings(),
        )
        self._fault: OSError | None = None
        self._files: dict[EntryKey, Location] = {}
        with self._as_a_cache():
            self._files = {entry.key: entry.file for entry in store_folders.entries(self._folder)}
            store_folders.mark_used(self._folder, digest(source.name))

    @contextmanager
    def _as_a_cache(self) -> Iterator[None]:
        """Note an OSError and go on: a store that is full or unreachable only slows the run."""
        try:
            yield
        except OSError as error:
            self._fault = self._fault or error

    def count(self, partitions: Sequence[Partition], window: Window, advance: Advance) -> Counted:
        asked = self._scan.study
        total = Counts.sum([Kernel(asked).counts()])
        keys = {partition.name: self._key(partition) for partition in partitions}
        counted = 0
        # Those to be counted come first, so that they share Spark jobs.
        partitions = sorted(partitions, key=lambda partition: keys[partition.name] in self._files)
        for start in range(0, len(partitions), _AT_ONCE):
            some = partitions[start : start + _AT_ONCE]
            with ThreadPoolExecutor(_READERS) as readers:
                loaded = readers.map(self._load, (keys[partition.name] for partition in some))
                parts = dict(zip((partition.name for partition in some), loaded, strict=True))
            stale = [partition for partition in some if parts[partition.name] is None]
            for partition, counts in zip(
                stale, self._scan.count_each(stale, self._study), strict=True
            ):
                self._save(keys[partition.name], counts)
                parts[partition.name] = counts
            counted += len(stale)
            cut = [c.within(window, asked.period) if asked.date else c for c in parts.values() if c]
            total = Counts.sum([total, *cut])
            advance(start + len(some), len(partitions))
        with self._as_a_cache():
            self._drop_outdated(keys)
        reused = len(partitions) - counted
        note = f"{counted:,} of {len(partitions):,} partitions counted, {reused:,} reused"
        if self._fault:
            note += f"; the store could not be kept up to date: {str(self._fault).rstrip('.')}"
        return Counted(total, counted, reused, note)

    def _key(self, partition: Partition) -> EntryKey:
        labels, matching = self._scan.labels, self._label_partitions(partition)
        marks = list(self._scan.source.change_marks(partition))
        if labels:
            marks += [mark for its in matching for mark in labels.source.change_marks(its)]
        fingerprint = _rows_hash(partition), _labels_hash(matching), digest(marks)[:8]
        return EntryKey(digest(partition.name), *fingerprint)

    def _label_partitions(self, partition: Partition) -> list[Partition]:
        labels = self._scan.labels
        return labels.partitions_for([partition]) if labels else []

    def _load(self, key: EntryKey) -> Counts | None:
        """None if it is missing or damaged."""
        if key in self._files:
            with suppress(InputError, OSError):
                counts = from_bytes(self._files[key].read(), str(key))
                if counts.origins == self._stamp(key):
                    return replace(counts, origins=())
        return None

    def _save(self, key: EntryKey, counts: Counts) -> None:
        last = max((day for day, _ in counts.row_counts.rows if day), default=None)
        with self._as_a_cache():
            store_folders.entry_file(self._folder, key, last).write(
                to_bytes(replace(counts, origins=self._stamp(key)))
            )

    def _stamp(self, key: EntryKey) -> tuple[Origin, ...]:
        """Return an origin that names the entry, to detect a file copied to the wrong name."""
        return (Origin(f"{self._folder.name}/{key}"),)

    def _drop_outdated(self, keys: dict[str, EntryKey]) -> None:
        """Remove the entries of this table's partitions that have changed or gone.

        They may describe patients who were deleted, so this covers all days and all settings.
        """
        source = self._scan.source
        partitions = {digest(partition.name): partition for partition in source.partitions}
        for folder in store_folders.folders(self._store):
            own = folder.path == self._folder.path
            if own or store_folders.is_of_table(folder, digest(source.name)):
                for key, _, entry in store_folders.entries(folder):
                    partition = partitions.get(key.partition)
                    if partition is None or key.rows != _rows_hash(partition):
                        entry.remove()
                    elif own:  # other settings may join other labels, which this run cannot judge
                        current = keys.get(partition.name) or key._replace(
                            labels=_labels_hash(self._label_partitions(partition))
                        )
                        if key != current:
                            entry.remove()


def _rows_hash(partition: Partition) -> str:
    return digest(partition.fingerprint)[:16]


def _labels_hash(partitions: Sequence[Partition]) -> str:
    return digest(sorted((its.name, its.fingerprint) for its in partitions))[:8]
