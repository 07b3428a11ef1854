"""Counts: all that is kept of the rows. count(a) + count(b) == count(a ∪ b)."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from netbenefit_spark.arguments import checked
from netbenefit_spark.counting import provenance
from netbenefit_spark.counting.cells import ROWS, Cells
from netbenefit_spark.counting.encoders import check_strata
from netbenefit_spark.counting.provenance import Origin
from netbenefit_spark.counting.row_counts import Reason, RowCounts
from netbenefit_spark.counting.size_limits import check_size
from netbenefit_spark.counting.tally import Key, Tally
from netbenefit_spark.errors import UsageError
from netbenefit_spark.study.dates import Period, Window, period_of
from netbenefit_spark.study.names import MISSING, PERIOD, SITE, label_of
from netbenefit_spark.study.parsers import Named
from netbenefit_spark.study.study import Grouping, Study


@dataclass(frozen=True, eq=False, repr=False)
class Counts:
    study: Study
    tallies: tuple[Tally, ...]  # one for each of study.counted_groupings
    ranks: Tally  # far finer buckets, for the AUROC of all rows
    row_counts: RowCounts
    origins: tuple[Origin, ...] = ()

    @property
    def rows_read(self) -> int:
        return sum(self.row_counts.rows.values())

    @property
    def rows_used(self) -> int:
        return self.row_counts.by_reason()[Reason.used]

    @property
    def rows_excluded(self) -> dict[str, int]:
        """By reason."""
        return {
            r.name: rows for r, rows in sorted(self.row_counts.by_reason().items()) if r and rows
        }

    def fingerprint(self, identity: int = 0) -> str | None:
        """A hash of the numbers of rows, and of what identifies their table. None with no row."""
        digest = hashlib.sha256(
            repr((identity, sorted(map(str, self.row_counts.rows.items())))).encode()
        )
        for tally in (*self.tallies, self.ranks):
            digest.update(repr((tally.keys, tally.times.tolist())).encode())
            for cells in tally.tables.values():
                if len(cells) and ROWS in cells.sums:
                    digest.update(cells.index.tobytes() + cells.sums[ROWS].tobytes())
        return digest.hexdigest()[:32] if self.rows_read else None

    def tally(self, grouping: Grouping) -> Tally:
        """The counts of one grouping, summed from the smallest tally that contains it."""
        holders = [tally for tally in self.tallies if set(grouping) <= set(tally.columns)]
        if not holders:
            raise UsageError(f'these counts were not made --by "{label_of(grouping)}".')
        return min(holders, key=lambda tally: tally.cells).grouped(grouping)

    @staticmethod
    def sum(parts: Sequence["Counts"]) -> "Counts":
        study = parts[0].study
        for part in parts[1:]:
            if part.study != study:
                provenance.check_same_study(study, part.study)
        origins = tuple(origin for part in parts for origin in part.origins)
        provenance.check_disjoint(study, origins)
        tallies = tuple(Tally.sum(same) for same in zip(*(p.tallies for p in parts), strict=True))
        for tally in tallies:
            check_strata(tally.columns, tally.keys)
        strata, cells = sum(len(t.keys) for t in tallies), sum(t.cells for t in tallies)
        check_size(study, strata, len(tallies[0].times), cells)
        ranks = Tally.sum([part.ranks for part in parts])
        return Counts(
            study, tallies, ranks, RowCounts.sum(part.row_counts for part in parts), origins
        )

    def __add__(self, other: "Counts") -> "Counts":
        return Counts.sum([self, other]) if isinstance(other, Counts) else NotImplemented

    def __radd__(self, other: int) -> "Counts":
        """Lets the built-in sum() start from its 0."""
        return self if other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """The same study and counts, wherever from. Sums of floats agree to a relative 1e-12."""
        if not isinstance(other, Counts):
            return NotImplemented
        tallies = zip((*self.tallies, self.ranks), (*other.tallies, other.ranks), strict=False)
        return (
            self.study == other.study
            and +self.row_counts.rows == +other.row_counts.rows
            and all(_same_tally(ours, theirs) for ours, theirs in tallies)
        )

    def __repr__(self) -> str:
        groupings = [label_of(grouping) for grouping in self.study.groupings]
        return f"<Counts of {self.rows_used:,} rows: {self.study.model_names} by {groupings}>"

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one Parquet file, to a local path or a URI."""
        from netbenefit_spark.counting.file import save

        save(self, path)

    @staticmethod
    @checked
    def load(path: str | os.PathLike[str]) -> "Counts":
        from netbenefit_spark.counting.file import load

        return load(path)

    @checked
    def as_site(self, site: str | int) -> "Counts":
        """These counts as one value of a new stratum column, `site`."""
        site = str(site)
        if SITE in map(str.casefold, self.study.stratum_names):
            raise UsageError(
                f'these counts have a "{SITE}" column already, so they cannot be named "{site}".'
            )
        # Wards or subgroups are kept both across sites and within each.
        within = [(Named(SITE, SITE), *grouping) for grouping in ((), *self.study.by)]
        study = replace(self.study, by=(*within, *self.study.by))

        def with_site(tally: Tally) -> Tally:
            wider = Tally(
                (SITE, *tally.columns), [(site, *k) for k in tally.keys], tally.times, tally.tables
            )
            return wider.grouped(tuple(sorted(wider.columns)))

        tallies = sorted(map(with_site, self.tallies), key=lambda tally: tally.columns)
        origins = tuple(replace(origin, site=site) for origin in self.origins)
        return Counts(study, tuple(tallies), self.ranks, self.row_counts, origins)

    @checked
    def within(self, window: Window, period: Period | None) -> "Counts":
        """From counts by day: those of a window, by a longer period or by none."""
        if self.study.period != "day" or self.study.per_patient:
            raise UsageError(
                'only counts made with period="day", and without per_patient, can be cut to other '
                "dates. Count again, with date_from and date_to."
            )

        def cut(tally: Tally) -> Tally:
            at = tally.columns.index(PERIOD)
            names = {day: _period_key(day, window, period) for day in {k[at] for k in tally.keys}}
            keys = [
                None if (name := names[key[at]]) is None else (*key[:at], *name, *key[at + 1 :])
                for key in tally.keys
            ]
            return tally.relabelled(tuple(c for c in tally.columns if period or c != PERIOD), keys)

        tallies = tuple(sorted(map(cut, self.tallies), key=lambda tally: tally.columns))
        study = replace(self.study, period=period)
        origins = tuple(filter(None, (origin.within(window) for origin in self.origins)))
        return Counts(study, tallies, cut(self.ranks), self.row_counts.within(window), origins)


def _period_key(day: str, window: Window, period: str | None) -> Key | None:
    if day != MISSING and date.fromisoformat(day) not in window:
        return None
    if not period:
        return ()
    return (day if day == MISSING else period_of(date.fromisoformat(day), period),)


def _same_tally(ours: Tally, theirs: Tally) -> bool:
    return ours.keys == theirs.keys and all(
        _same_cells(cells, theirs.tables[name], ours, theirs) for name, cells in ours.tables.items()
    )


def _same_cells(ours: Cells, theirs: Cells, our_tally: Tally, their_tally: Tally) -> bool:
    if len(ours) != len(theirs):
        return False
    # Slots are compared by their times, since either side may list times that hold no row.
    here, there = list(ours.coordinates()), list(theirs.coordinates())
    slot, other_slot = here.pop(2), there.pop(2)
    timed = ours.shape.slots > 1 and theirs.shape.slots > 1
    if timed and not np.array_equal(our_tally.times[slot], their_tally.times[other_slot]):
        return False
    return not len(ours) or (
        np.array_equal(here, there)
        and all(
            np.allclose(values, theirs.sums[name], rtol=0 if name == ROWS else 1e-12, atol=0)
            for name, values in ours.sums.items()
        )
    )
