"""Sending strata to the kernel as 64-bit hashes, since Spark is slow to write text to Arrow.

The tasks count by hash, and the driver then asks Spark for the text of each. With 100,000 strata,
the chance that any two share a hash is 3 in 10 billion.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from netbenefit_spark.counts.counts import Counts
from netbenefit_spark.counts.daily import ALL
from netbenefit_spark.counts.tally import Tally
from netbenefit_spark.engines.spark.sql import INTERNAL, column
from netbenefit_spark.kernel.kernel import Recipe
from netbenefit_spark.kernel.values.arrow_types import as_utf8
from netbenefit_spark.study.names import MISSING
from netbenefit_spark.study.values.parsers import Named
from netbenefit_spark.study.values.spellings import canonical_name

_FIRST_ROWS = 200_000
_HASH = f"{INTERNAL}hash"
_Names = dict[str, dict[str, str]]  # by hash: the value of each stratum column


class HashedStrata:
    """Columns that are in the same groupings share one hash, which the first of them carries."""

    def __init__(self, frame: DataFrame, found: Mapping[str, str], recipe: Recipe) -> None:
        self._frame, self._found, study = frame, found, recipe.study
        other_uses = replace(study, by=()).columns + list(study.unused_ids)
        sets: dict[object, list[Named]] = defaultdict(list)
        for stratum in study.strata:
            is_text = isinstance(frame.schema[found[stratum.column]].dataType, T.StringType)
            named_once = [one.column for one in study.strata].count(stratum.column) == 1
            in_an_outage = any(o.stratum and o.stratum[0] == stratum.name for o in recipe.outages)
            if is_text and named_once and not (stratum.column in other_uses or in_an_outage):
                groupings = tuple(stratum.name in one for one in study.counted_groupings)
                # The daily totals are also kept by each column alone.
                sets[stratum if recipe.daily_totals else groupings].append(stratum)
        self._sets = list(sets.values())

    @property
    def sent(self) -> dict[str, Column | None]:
        """What to send in the place of each column. None for one that another's hash covers."""
        return {
            stratum.column: None if at else self._hash(its)
            for its in self._sets
            for at, stratum in enumerate(its)
        }

    def named(self, parts: dict[int, list[Counts]]) -> dict[int, list[Counts]] | None:
        """Return the counts with the strata's own names. None if the rows have changed since."""
        counts = [one for some in parts.values() for one in some]
        tallies = [tally for one in counts for tally in (*one.tallies, *one.daily)]
        names = []
        for its in self._sets:
            carriers = (tally for tally in tallies if its[0].name in tally.columns)
            hashes = {key[t.columns.index(its[0].name)] for t in carriers for key in t.keys}
            hashes.discard(ALL)
            names.append(self._names(its, hashes))
            if hashes - names[-1].keys():
                return None

        def relabelled(tally: Tally) -> Tally:
            rows = [dict(zip(tally.columns, key, strict=True)) for key in tally.keys]
            for its, by_hash in zip(self._sets, names, strict=True):
                for row in rows if its[0].name in tally.columns else ():
                    row.update(by_hash.get(row[its[0].name], {}))
            return tally.relabelled(tally.columns, [tuple(row.values()) for row in rows])

        def with_names(one: Counts) -> Counts:
            daily = tuple(map(relabelled, one.daily))
            combinations = tuple(map(relabelled, one.combinations))
            return replace(one.changed(relabelled), daily=daily, combinations=combinations)

        return {part: list(map(with_names, some)) for part, some in parts.items()}

    def _names(self, strata: list[Named], hashes: set[str]) -> _Names:
        """The first rows mostly have every stratum. Only the others need a second scan."""
        rows = self._frame.select(self._hash(strata).alias(_HASH), *self._bytes(strata))
        found = rows.limit(_FIRST_ROWS).distinct().collect()
        if rest := hashes - {str(row[0]) for row in found}:
            found += rows.where(f"{_HASH} in ({', '.join(rest)})").distinct().collect()
        names: _Names = {str(row[0]): {} for row in found}
        for at, stratum in enumerate(strata, 1):
            texts = as_utf8(
                pa.array([bytes(row[at]) for row in found], pa.binary()), stratum.column
            )
            for row, text in zip(found, texts.to_pylist(), strict=True):
                names[str(row[0])][stratum.name] = canonical_name(text) or MISSING
        return names

    def _hash(self, strata: list[Named]) -> Column:
        """Each value is hashed with its length, so text cannot move between columns unnoticed."""
        return F.xxhash64(*self._bytes(strata))

    def _bytes(self, strata: list[Named]) -> list[Column]:
        """Bytes have no collation. A null, which xxhash64 passes over, is the empty stratum."""
        columns = (column(self._found[stratum.column]) for stratum in strata)
        return [F.coalesce(one.cast("binary"), F.lit(b"")) for one in columns]
