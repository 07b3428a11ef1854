"""Adding up some days from the store's sums and entries, and counting what the store lacks."""

import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import reduce
from itertools import chain, groupby

import pyarrow as pa

from netbenefit_spark.counts.counts import Counts, without_idle_models
from netbenefit_spark.counts.daily import at_thresholds
from netbenefit_spark.errors import LimitError
from netbenefit_spark.pipeline.console import Advance, unseen
from netbenefit_spark.pipeline.jobs import Jobs
from netbenefit_spark.pipeline.store import Store
from netbenefit_spark.plan import store_folders
from netbenefit_spark.plan.jobs import Bundle, Part, State
from netbenefit_spark.plan.plan import Plan, Portion
from netbenefit_spark.plan.store_folders import EntryKey
from netbenefit_spark.study.dates import Window, days_after
from netbenefit_spark.tables.source import bytes_in, digest

# One job's counts are in the driver's memory together: those of so many bundles, or of more if
# their files are this small.
_BUNDLES_AT_ONCE, _BYTES_AT_ONCE = 16, 128 << 20
# Blocks of so many days are kept summed too, so that a night loads a few sums and not every day.
_BLOCK_DAYS = 16, 4
_FEWEST_CELLS = 50_000  # a smaller block loads quickly enough as it is

Block = list[EntryKey]  # the bundles whose last day lies in one block of days


class Runner:
    """Gives the counts of a plan's portions, through the store where there is one."""

    def __init__(self, plan: Plan) -> None:
        self.jobs, self.store, self.no_store_reason = Jobs(plan), Store(plan), plan.no_store_reason

    def count(self, portion: Portion, advance: Advance = unseen) -> Counts:
        counts = self._total(portion, advance)
        return without_idle_models(counts) if portion.history else counts

    def _total(self, portion: Portion, advance: Advance) -> Counts:
        if portion.shelf and not self.no_store_reason:
            try:
                with ThreadPoolExecutor(pa.cpu_count()) as background:
                    return _Summation(self.store, self.jobs, portion, background).total(advance)
            except LimitError:
                self.no_store_reason = "a partition's counts by day are past the limits"
        counts: Counts = self.jobs.total(portion.whole)
        return counts


class _Summation:
    def __init__(
        self, store: Store, jobs: Jobs, portion: Portion, background: ThreadPoolExecutor
    ) -> None:
        """`background` loads and saves sums while this thread waits for the engine."""
        assert portion.shelf
        self._store, self._jobs, self._portion, self._background = store, jobs, portion, background
        self._window, self._bundles = portion.recipe.window, portion.by_key
        self._folder = portion.shelf.folder
        self._entries = dict(store.entries[self._folder.path])
        self._keys = sorted(self._bundles, key=self._last_day)
        self._to_count = self._in_jobs([key for key in self._keys if key not in self._entries])
        self._saving: list[Future[None]] = []
        self._fresh: dict[EntryKey, Counts] = {}

    def total(self, advance: Advance) -> Counts:
        blocks = self._blocks(self._keys, _BLOCK_DAYS[0])
        stored = list(filter(self._is_stored, blocks))
        # The blocks that lie wholly in the window stay for many nights, so their sum is kept too.
        whole = [block for block in stored if self._calendar_days(block, _BLOCK_DAYS[0])]
        loading = [self._background.submit(self._sum_of_whole_blocks, whole)]
        loading += [
            self._background.submit(self._addends, block) for block in stored if block not in whole
        ]
        counted, done = self._portion.whole.total([]), sum(map(len, stored))
        for block in (block for block in blocks if block not in stored):
            counted = sum(self._addends(block), counted)
            advance(done := done + len(block), len(self._keys))
        total = Counts.sum(
            [counted, *(addend for addends in loading for addend in addends.result())]
        )
        for saving in self._saving:
            saving.result()
        return total

    def _sum_of_whole_blocks(self, blocks: list[Block]) -> list[Counts]:
        keys = list(chain.from_iterable(blocks))
        addends = chain.from_iterable(map(self._addends, blocks))
        if len(blocks) > 1 and (days := self._calendar_days(keys, _BLOCK_DAYS[0])):
            return [self._kept_sum(keys, days, lambda: [reduce(operator.add, addends)])]
        return list(addends)

    def _addends(self, block: Block, level: int = 0) -> list[Counts]:
        """Return a few counts that add up to a block of `_BLOCK_DAYS[level]` days."""
        if level == len(_BLOCK_DAYS):
            return [reduce(operator.add, map(self._entry, block))]

        def parts() -> list[Counts]:
            shorter = (
                self._blocks(block, _BLOCK_DAYS[level + 1])
                if level + 1 < len(_BLOCK_DAYS)
                else [block]
            )
            return [addend for keys in shorter for addend in self._addends(keys, level + 1)]

        days = self._calendar_days(block, _BLOCK_DAYS[level]) if len(block) > 1 else None
        return [self._kept_sum(block, days, parts)] if days else parts()

    def _kept_sum(self, block: Block, days: Window, parts: Callable[[], list[Counts]]) -> Counts:
        # A row dated 9999-12-31 is in no bundle's days, but it is in a window with no end.
        recipe = self._portion.recipe
        content = digest(
            block, recipe.study.period, recipe.daily_thresholds, date.max in self._window
        )
        file = store_folders.sum_file(self._folder, days, content)
        if self._is_stored(block) and (counts := self._store.load(file)):
            return counts
        counts = Counts.sum(parts())
        if not self._store.fault and sum(tally.cells for tally in counts.tallies) >= _FEWEST_CELLS:
            self._saving.append(self._background.submit(self._store.save, file, counts))
        return counts

    def _entry(self, key: EntryKey) -> Counts:
        if key in self._entries:
            stored = self._store.load(self._entries[key])
            return self._in_window(stored) if stored else self._counted([key])[key]
        while key not in self._fresh:
            self._fresh |= self._counted(next(self._to_count))
        return self._fresh.pop(key)

    def _counted(self, keys: Sequence[EntryKey]) -> dict[EntryKey, Counts]:
        key_of = {self._bundles[key].partitions[0].name: key for key in keys}

        def kept_and_cut(part: Part, states: list[State]) -> tuple[EntryKey, Counts]:
            key, counts = key_of[part.partitions[0].name], part.total(states)
            states.clear()
            self._store.keep_entry(self._portion, key, self._bundles[key], counts)
            return key, self._in_window(counts)

        counted: dict[EntryKey, Counts] = {}
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            for parts in self._portion.runs([self._bundles[key] for key in keys], self._tails):
                counted |= pool.map(kept_and_cut, parts, self._jobs.states(parts))
        return counted

    def _tails(self, bundle: Bundle) -> tuple[bytes, ...] | None:
        entries = self._store.entries[self._folder.path]
        stored = self._store.load(entries.get(self._portion.key_of(bundle)))
        return stored.tails if stored else None

    def _in_window(self, by_day: Counts) -> Counts:
        recipe, study = self._portion.recipe, self._portion.recipe.study
        daily = tuple(at_thresholds(tally, recipe.daily_thresholds) for tally in by_day.daily)
        by_day = replace(by_day, tails=(), daily=daily)
        return by_day.within(self._window, study.period) if study.date else by_day

    def _in_jobs(self, lacking: list[EntryKey]) -> Iterator[list[EntryKey]]:
        job, size = list[EntryKey](), 0
        for key in lacking:
            if len(job) >= _BUNDLES_AT_ONCE and size >= _BYTES_AT_ONCE:
                yield job
                job, size = [], 0
            job.append(key)
            # A table that lists no files may be of any size.
            size += bytes_in(self._bundles[key].partitions) or _BYTES_AT_ONCE
        yield job

    def _calendar_days(self, block: Block, length: int) -> Window | None:
        """Return the calendar's blocks of `length` days in which these bundles end, as one window.

        None unless those days and the bundles lie wholly in the window. Only then will a later
        night need the same sum.
        """
        if not all(
            self._window.holds(days := self._bundles[key].days) and days.last for key in block
        ):
            return None
        first, last = (
            self._last_day(key).toordinal() // length * length for key in (block[0], block[-1])
        )
        calendar = Window(
            date.fromordinal(max(first, 1)), days_after(date.fromordinal(max(last, 1)), length - 1)
        )
        return calendar if self._window.holds(calendar) else None

    def _is_stored(self, block: Block) -> bool:
        return self._entries.keys() >= set(block)

    def _blocks(self, keys: list[EntryKey], length: int) -> list[Block]:
        """Group bundles by the block of days that they end in. Blocks are fixed to the calendar."""
        by_block = groupby(keys, key=lambda key: self._last_day(key).toordinal() // length)
        return [list(block) for _, block in by_block]

    def _last_day(self, key: EntryKey) -> date:
        return self._bundles[key].days.last or date.max
