"""The folder that holds a job's results, one for each night."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from pyarrow import fs

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import Location
from netbenefit_spark.pipeline.publishing.manifest import MANIFEST, Manifest, read_manifest
from netbenefit_spark.pipeline.publishing.published import days_of
from netbenefit_spark.study.dates import as_day

_DATE = r"(\d{4})-?(\d\d)-?(\d\d)"


class Earlier(NamedTuple):
    night: date
    folder: Location


@dataclass(frozen=True)
class Results:
    root: Location
    name: str | None  # of the analysis. A root may hold several
    night: date
    # What the name of a result's folder matches, with its date. None if only manifests tell.
    pattern: str | None
    is_given: bool

    @classmethod
    def of(
        cls, folder: str | None, root: str | None, name: str | None, night: date
    ) -> "Results | None":
        """Without a `root`, take the folders beside this night's that differ only in the date."""
        own = Location.of(folder) if folder else None
        spelling = re.search(f"{night:%Y-?%m-?%d}", own.name if own else "")
        if root:
            return cls(Location.of(root), name, night, f".*?{_DATE}.*" if spelling else None, True)
        if not (own and spelling):
            return None
        ends = map(re.escape, (own.name[: spelling.start()], own.name[spelling.end() :]))
        return cls(own.parent, name, night, _DATE.join(ends), False)

    def check_root(self) -> None:
        if self.root.info().type != fs.FileType.Directory:
            raise UsageError(f"--baseline-root {self.root} is no folder.")

    @cached_property
    def earlier(self) -> list[Earlier]:
        """The folders of earlier nights, the latest first. A date in the name spares a reading."""
        found = []
        for entry in self.root.listing():
            folder = self.root / entry.base_name
            dated = self.pattern and re.fullmatch(self.pattern, entry.base_name)
            with suppress(ValueError, InputError):  # no such day, or a damaged result
                if dated:
                    found.append(Earlier(date(*map(int, dated.groups())), folder))
                elif (
                    self.is_given
                    and not entry.is_file
                    and (night := night_of(self.manifest(folder)))
                ):
                    found.append(Earlier(night, folder))
        earlier = (result for result in found if result.night < self.night)
        return sorted(earlier, key=lambda result: (result.night, result.folder.path), reverse=True)

    def manifest(self, folder: Location) -> Manifest | None:
        """None unless the folder holds a result of this analysis."""
        manifest = read_manifest(folder / MANIFEST)
        return manifest if manifest and name_of(manifest) == self.name else None

    def manifests(self, results: list[Earlier]) -> Iterator[tuple[Location, Manifest]]:
        for result in results:
            with suppress(InputError):
                if manifest := self.manifest(result.folder):
                    yield result.folder, manifest


def name_of(manifest: Manifest) -> Any:
    return (manifest.get("settings") or {}).get("name")


def night_of(manifest: Manifest | None) -> date | None:
    """Return the --as-of of a result, or else the last day that it covers."""
    as_of = ((manifest or {}).get("settings") or {}).get("as_of")
    return as_day(as_of) if as_of else days_of(manifest or {}).last


def read_json(file: Location) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise InputError(
            f"{file} is damaged: it is not valid JSON. Mend it, or remove it."
        ) from error
