"""Replacing a folder's results, and reading them back.

A folder that has a manifest holds a whole result. While files are being replaced there is no
manifest, and a journal says which files are ours, so that a run that is killed blocks no later one.

Runs on one machine take turns, by a lock on the folder. Runs on two machines may share no lock. So
each run reads its result back, and publishes again if another has disturbed it: the last to write
is then sure to leave a whole result.
"""

import json
import random
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import pyarrow as pa
from pyarrow import fs

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import TEMPORARY, Location
from netbenefit_spark.locks import locked
from netbenefit_spark.pipeline.publishing.drafts import Drafts, checksum
from netbenefit_spark.pipeline.publishing.manifest import (
    MANIFEST,
    MANIFEST_FORMAT,
    PRODUCT,
    Checksums,
    Manifest,
    read_journal,
    read_manifest,
)

_JOURNAL, _DISPLACED = ".journal", ".manifest"
_TRIES = 10


def check_writable(folder: Location, names: Collection[str]) -> None:
    """Refuse a folder that cannot take these files, before any work is done."""
    with _explained(folder), _locked(folder):
        _check_ours(folder, names)
        folder.check_writable()


def publish(folder: Location, drafts: Drafts, manifest: Manifest) -> Manifest:
    """Put the drafts in place. Gives the manifest as written."""
    files = {name: drafts.checksum(name) for name in drafts.names}
    manifest = {"product": PRODUCT, "format": MANIFEST_FORMAT, **manifest, "files": files}
    drafts.new(MANIFEST).write((json.dumps(manifest, indent=2, default=str) + "\n").encode())
    whole = files | {MANIFEST: drafts.checksum(MANIFEST)}
    with _explained(folder):
        folder.make_folder()
        with _locked(folder):
            ours = _check_ours(folder, files)
            for tries in range(_TRIES):
                started, run = time.monotonic(), f"{TEMPORARY}{uuid.uuid4().hex}"
                with suppress(FileNotFoundError):  # another run has cleared our drafts
                    _replace(folder, drafts, run, files, ours)
                    cleared = _clear_others(folder, run, files, ours)
                    if not _changed(folder, whole):
                        _finish(folder, run, cleared)
                        return manifest
                time.sleep(random.uniform(0, 2 ** min(tries, 4) * (time.monotonic() - started)))
    raise InputError(f"cannot write to {folder}: other runs keep replacing its files.")


def _replace(folder: Location, drafts: Drafts, run: str, files: Checksums, ours: Checksums) -> None:
    staged = {name: folder / f"{run}-{name}" for name in (*files, MANIFEST)}
    try:
        for name, place in staged.items():
            with place.system.open_output_stream(place.path, compression=None) as sink:
                shutil.copyfileobj(drafts.reread(name), sink, 1 << 22)
        (folder / f"{run}{_JOURNAL}").write(json.dumps(ours | files).encode())
    except BaseException:
        for place in staged.values():
            place.remove()
        raise
    # Set aside and not removed: it may be another run's, and the only list of that run's files.
    with suppress(FileNotFoundError):
        (folder / MANIFEST).move_to(folder / f"{run}{_DISPLACED}")
    for name, place in staged.items():
        place.move_to(folder / name)


def _clear_others(folder: Location, run: str, files: Checksums, ours: Checksums) -> list[str]:
    """Remove other runs' drafts, then their files that we have no use for, then their lists.

    In that order no file is ever unlisted. A live run that loses its drafts writes them again.
    Gives the names of the lists.
    """
    names = (info.base_name for info in folder.listing())
    others = [name for name in names if name.startswith(TEMPORARY) and not name.startswith(run)]
    lists = [name for name in others if name.endswith((_JOURNAL, _DISPLACED))]
    for name in set(others) - set(lists):
        (folder / name).remove()
    for listed in (ours, *_lists(folder)):
        # Only if it is still what we wrote: the user may have saved their own over it.
        stale = {name: listed[name] for name in listed.keys() - files.keys() if "/" not in name}
        for name in stale.keys() - set(_changed(folder, stale)):
            (folder / name).remove()
    for name in lists:
        (folder / name).remove()
    return lists


def _finish(folder: Location, run: str, cleared: list[str]) -> None:
    (folder / f"{run}{_DISPLACED}").remove()
    # An object store moves by copying and then deleting. So a run that has set a manifest aside may
    # yet delete ours, and only our journal would list our files. The next run removes it.
    if not (folder.bucket and any(name.endswith(_DISPLACED) for name in cleared)):
        (folder / f"{run}{_JOURNAL}").remove()


def read_result(folder: Location, name: str) -> tuple[Manifest, bytes]:
    """The manifest and one file, once every file is seen to match the manifest."""
    with _explained(folder, "read"), _locked(folder):
        manifest = read_manifest(folder / MANIFEST)
        if manifest is None:
            raise InputError(f"{folder} holds no whole result: it has no readable {MANIFEST}.")
        content = read_file(folder, manifest, name)
        if changed := _changed(folder, manifest["files"]):
            raise _mismatch(folder / changed[0])
    return manifest, content


def read_file(folder: Location, manifest: Manifest, name: str) -> bytes:
    """Return one file of a result, if it matches the `manifest`."""
    if name not in manifest["files"]:
        raise InputError(f"the result in {folder} has no {name}.")
    content = b""
    with _explained(folder, "read"), suppress(FileNotFoundError):
        content = (folder / name).read_one_version(pa.NativeFile.read)
    if checksum(pa.BufferReader(content)) != manifest["files"][name]:
        raise _mismatch(folder / name)
    return content


def _mismatch(file: Location) -> InputError:
    return InputError(
        f"{file} does not match the manifest: it was changed or removed, or a run is replacing it "
        "just now. Run the job again."
    )


def _changed(folder: Location, expected: Checksums) -> list[str]:
    return [name for name in expected if _checksum(folder / name) != expected[name]]


def _checksum(file: Location) -> dict[str, Any] | None:
    with suppress(FileNotFoundError):
        if file.info().is_file:
            return file.read_one_version(checksum)
    return None


def _lists(folder: Location) -> Iterator[Checksums]:
    """The files that runs have written or are writing, by their journals and manifests."""
    for info in folder.listing():
        if info.base_name.startswith(TEMPORARY) and info.base_name.endswith(_JOURNAL):
            yield read_journal(folder.at(info.path))
        elif info.base_name.startswith(TEMPORARY) and info.base_name.endswith(_DISPLACED):
            yield (read_manifest(folder.at(info.path)) or {}).get("files", {})
    yield (read_manifest(folder / MANIFEST) or {}).get("files", {})


def _check_ours(folder: Location, names: Collection[str]) -> Checksums:
    """Refuse if a file that we did not write is in the way. Gives those that we did."""
    if folder.info().is_file:
        raise UsageError(f"--out {folder} is a file: give a folder.")
    for _ in range(3):  # another machine may swap its journal for a manifest as we read
        kinds = {name: (folder / name).info().type for name in (*names, MANIFEST)}
        ours = {name: sums for listed in _lists(folder) for name, sums in listed.items()}
        known = {*ours, *[MANIFEST] * bool(read_manifest(folder / MANIFEST))}
        foreign = [
            name
            for name, kind in kinds.items()
            if kind != fs.FileType.NotFound and (name not in known or kind != fs.FileType.File)
        ]
        if not foreign:
            return ours
        time.sleep(0.2)
    raise UsageError(
        f"{folder} holds {', '.join(foreign)}, which no manifest of ours lists. "
        "Nothing was overwritten: choose another --out, or move them."
    )


def _locked(folder: Location) -> AbstractContextManager[object]:
    return locked(folder.path) if folder.is_local else nullcontext()


@contextmanager
def _explained(folder: Location, verb: str = "write to") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {folder}: {error}") from error
