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
from netbenefit_spark.pipeline.drafts import Drafts, checksum
from netbenefit_spark.pipeline.manifest import (
    MANIFEST,
    MANIFEST_FORMAT,
    PRODUCT,
    Checksums,
    Manifest,
    read_journal,
    read_manifest,
)

_JOURNAL = ".journal"
_TRIES = 10


def check_writable(folder: Location, names: Collection[str]) -> None:
    """Before any work is done."""
    with _explained(folder), _locked(folder):
        _check_ours(folder, names)
        folder.check_writable()


def publish(folder: Location, drafts: Drafts, manifest: Manifest) -> Manifest:
    """Put the drafts in place. Gives the manifest as written."""
    files = {name: checksum(drafts.reread(name)) for name in drafts.names}
    manifest = {"product": PRODUCT, "format": MANIFEST_FORMAT, **manifest, "files": files}
    drafts.new(MANIFEST).write((json.dumps(manifest, indent=2, default=str) + "\n").encode())
    whole = files | {MANIFEST: checksum(drafts.reread(MANIFEST))}
    with _explained(folder):
        folder.make_folder()
        with _locked(folder):
            ours = _check_ours(folder, files)
            for tries in range(_TRIES):
                started = time.monotonic()
                with suppress(
                    FileNotFoundError
                ):  # another run has finished, and cleared our drafts
                    _replace(folder, drafts, files, ours)
                    if not _changed(folder, whole):
                        _clear_leftovers(folder)
                        return manifest
                ours |= _ours(folder) | files
                time.sleep(random.uniform(0, 2 ** min(tries, 4) * (time.monotonic() - started)))
    raise InputError(f"cannot write to {folder}: other runs keep replacing its files.")


def _replace(folder: Location, drafts: Drafts, files: Checksums, ours: Checksums) -> None:
    run = f"{TEMPORARY}{uuid.uuid4().hex}"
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
    (folder / MANIFEST).remove()
    # A stale file goes only if it is still what we wrote: the user may have saved over it.
    stale = {name: ours[name] for name in ours.keys() - files.keys()}
    for name in stale.keys() - set(_changed(folder, stale)):
        (folder / name).remove()
    for name, place in staged.items():
        place.move_to(folder / name)


def read_result(folder: Location, name: str) -> tuple[Manifest, bytes]:
    """The manifest and one file, once every file is seen to match the manifest."""
    with _explained(folder, "read"), _locked(folder):
        manifest = read_manifest(folder)
        if manifest is None:
            raise InputError(f"{folder} holds no whole result: it has no readable {MANIFEST}.")
        if name not in manifest["files"]:
            raise InputError(f"the result in {folder} has no {name}.")
        content = (folder / name).read() if (folder / name).exists() else b""
        changed = _changed(folder, manifest["files"])
        if checksum(pa.BufferReader(content)) != manifest["files"][name]:
            changed.append(name)
        if changed:
            raise InputError(
                f"{folder / changed[0]} does not match the manifest: it was changed or removed, or "
                "a run is replacing it just now. Run the job again."
            )
    return manifest, content


def _changed(folder: Location, expected: Checksums) -> list[str]:
    return [name for name in expected if _checksum(folder / name) != expected[name]]


def _checksum(file: Location) -> dict[str, Any] | None:
    with suppress(FileNotFoundError):
        if file.info().is_file:
            with file.system.open_input_stream(file.path, compression=None) as stream:
                return checksum(stream)
    return None


def _ours(folder: Location) -> Checksums:
    """The files that we wrote, with their checksums."""
    ours: Checksums = {}
    for info in folder.listing():
        if info.base_name.startswith(TEMPORARY) and info.base_name.endswith(_JOURNAL):
            ours |= read_journal(folder.at(info.path))
    ours |= (read_manifest(folder) or {}).get("files", {})
    return {name: its for name, its in ours.items() if "/" not in name}


def _check_ours(folder: Location, names: Collection[str]) -> Checksums:
    """Refuse if a file that we did not write is in the way. Gives those that we did."""
    if folder.info().is_file:
        raise UsageError(f"--out {folder} is a file: give a folder.")
    for _ in range(3):  # a look can fall between another machine's manifest and its journal
        kinds = {name: (folder / name).info().type for name in (*names, MANIFEST)}
        ours = _ours(folder)
        known = {*ours, *[MANIFEST] * bool(read_manifest(folder))}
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


def _clear_leftovers(folder: Location) -> None:
    """Those of killed runs too. A live run that loses its drafts writes them again."""
    for info in folder.listing():
        if info.base_name.startswith(TEMPORARY):
            folder.at(info.path).remove()


def _locked(folder: Location) -> AbstractContextManager[object]:
    return locked(folder.path) if folder.is_local else nullcontext()


@contextmanager
def _explained(folder: Location, verb: str = "write to") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {folder}: {error}") from error
