"""What the store holds for one scan, and all that decides the content of an entry.

An entry's path is made from the settings, the partition, and the hashes of its files. So an entry
is never updated, and runs that share a store cannot disagree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from netbenefit_spark.counts import file
from netbenefit_spark.kernel.kernel import Recipe
from netbenefit_spark.locations import Location
from netbenefit_spark.plan import store_folders
from netbenefit_spark.plan.held_keys import HeldKeys
from netbenefit_spark.plan.jobs import Bundle, Scan, days_replayed
from netbenefit_spark.plan.label_sources import LabelSource
from netbenefit_spark.plan.store_folders import Entry, EntryKey, rows_hash
from netbenefit_spark.study.dates import ALL_DATES, Window
from netbenefit_spark.study.inputs import Inputs
from netbenefit_spark.study.outages import Outage
from netbenefit_spark.study.reading import READING_RULES
from netbenefit_spark.study.study import Study
from netbenefit_spark.tables.source import Partition, Source, digest
from netbenefit_spark.tables.sql.syntax import SqlSettings, is_deterministic


def obstacle_to_reuse(study: Study, sources: Sequence[Source]) -> str | None:
    if not study.policy.adds_across_rows:
        return "--per-patient counts do not add across partitions"
    if study.date and "period" in (name.casefold() for name, _ in study.strata):
        return 'a stratum column is called "period", the name that stored days go under'
    for source in sources:
        if not is_deterministic(source.reading.where, source.columns):
            return "--where may keep other rows on another day"
        for name, sql in source.reading.derived.items():
            if not is_deterministic(sql, source.columns):
                return f'--column "{name}" may have other values on another day'
    predictions, *labels = sources
    if predictions.narrowed(list(filter(None, [study.date, study.moment]))).lookups:
        return "the predictions' dates come from a lookup"
    if labels and labels[0].no_reuse_reason:
        return f"for the labels, {labels[0].no_reuse_reason}"
    return predictions.no_reuse_reason


def folder_of(
    store: Location, study: Study, sources: Sequence[Source], inputs: Inputs, sql: SqlSettings
) -> Location:
    """Return the folder of the entries of these settings."""
    # The tables by their full names, and the SQL with the types that it reads text as.
    tables = [(source.name, source.where, source.derived) for source in sources]
    # A lookup's rows are in each entry's key, so even a table in memory can be one.
    lookups = tuple(lookup.name for lookup in sources[0].lookups)
    settings = (
        asdict(_by_day(study)),
        asdict(replace(inputs, data=None, labels=None, lookup=lookups)),
    )
    return store / digest(file.FORMAT_VERSION, READING_RULES, *settings, tables, sql)


def stored_scan(scan: Scan) -> Scan:
    """Return the scan whose counts are kept: those by day, with all that a later run may check."""
    assert isinstance(scan.recipe, Recipe)
    study = scan.recipe.study
    window = scan.recipe.window if depends_on_the_window(study) else ALL_DATES
    totals = bool(study.date or study.joined_on)
    recipe = replace(
        scan.recipe,
        study=_by_day(study),
        window=window,
        daily_totals=totals,
        daily_thresholds=study.thresholds if study.date else (),
        keeps_tails=study.silenced,
    )
    return replace(scan, recipe=recipe, notes_matches=True)


def depends_on_the_window(study: Study) -> bool:
    """Whether a row can have a duplicate on another day, which counts only inside the window."""
    return bool(study.unique_on and study.date and study.date not in study.unique_key)


def _by_day(study: Study) -> Study:
    return replace(study, period="day" if study.date else None)


class Keys:
    """Makes the keys of the entries in one folder of the store."""

    def __init__(
        self, source: Source, labels: LabelSource, study: Study, held: HeldKeys | None
    ) -> None:
        self._source, self._labels, self._study, self._held = source, labels, study, held
        self._marks: dict[str, str] = {}

    def of(self, bundle: Bundle, window: Window, outages: Sequence[Outage] = ()) -> EntryKey:
        first, days, table = bundle.partitions[0], bundle.days, self._labels.table
        marks: list[object] = list(map(self._source.change_marks, bundle.partitions))
        if table:
            marks += [*map(table.source.change_marks, bundle.labels), table.matching.key_types]
        if self._study.silenced:
            marks += map(self._mark_of, (*bundle.earlier, *bundle.ahead))
            # An outage of scores also moves the alerts of later days.
            days = days_replayed(self._study, days)
        if self._held:
            marks += self._held.marks(self._source.lookups, bundle)
        if not self._labels.is_final(bundle.partitions):
            marks.append(self._labels.follow_up_end)
        if depends_on_the_window(self._study) and not window.holds(bundle.days):
            marks.append(window)
        left_out = [
            (outage.kind, outage.stratum, outage.model, outage.left_out.cut_to(days))
            for outage in outages
            if outage.left_out and outage.left_out.overlaps(days)
        ]
        return EntryKey(
            digest(first.name),
            rows_hash(first),
            _others_hash([*bundle.partitions[1:], *bundle.labels]),
            digest(marks)[:8],
            digest(left_out)[:8] if left_out else "",
        )

    def _mark_of(self, partition: Partition) -> str:
        """A long history is in the key of every bundle, so each partition is hashed once."""
        if partition.name not in self._marks:
            files = partition.name, partition.fingerprint, self._source.change_marks(partition)
            self._marks[partition.name] = digest(files)
        return self._marks[partition.name]

    def outdated(
        self, folder: Location, store: Location, bundles: Sequence[Bundle], window: Window
    ) -> Iterator[tuple[Location, list[Entry]]]:
        """Yield, by folder, the entries of this table's partitions that have changed or gone.

        They may describe patients who were deleted, so this covers all days and all settings.
        """
        partitions = {digest(partition.name): partition for partition in self._source.partitions}
        in_window = {digest(p.name) for bundle in bundles for p in bundle.partitions}
        current = {self.of(bundle, window) for bundle in bundles}

        def is_outdated(key: EntryKey, own: bool) -> bool:
            partition = partitions.get(key.partition)
            if partition is None or key.rows != rows_hash(partition):
                return True
            if not own:  # other settings may join other labels, which this run cannot judge
                return False
            if key.partition in in_window:
                return key._replace(outages="") not in current
            return key.others != _others_hash(self._labels.partitions_for([partition]))

        for other in store_folders.folders(store):
            own = other.path == folder.path
            if own or store_folders.is_of_table(other, digest(self._source.name)):
                yield other, [e for e in store_folders.entries(other) if is_outdated(e.key, own)]


def _others_hash(partitions: Sequence[Partition]) -> str:
    return digest(sorted((partition.name, partition.fingerprint) for partition in partitions))[:8]
