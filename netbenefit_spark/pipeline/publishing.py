"""Replacing a folder's results, and reading them back.

A folder that has a manifest holds a whole result. While files are being replaced there is no
manifest, and a journal says which files are ours, so that a run that is killed blocks no later one.
"""

import hashlib
import json
import shutil
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from pyarrow import fs

from netbenefit_spark.errors import InputError, UsageError
from netbenefit_spark.locations import TEMPORARY, Location

MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
_PRODUCT = "netbenefit_spark"
_JOURNAL = ".journal"
_A_DAY = 24 * 3600

Manifest = dict[str, Any]


def check_writable(folder: Location, names: Collection[str]) -> None:
    """Before any work is done."""
    with _explained(folder), _locked(folder):
        _check_ours(folder, names, _ours(folder))


def publish(folder: Location, drafts: Path, manifest: Manifest) -> Manifest:
    """Put the files of the local folder `drafts` in place. Gives the manifest as written."""
    files = {path.name: _checksum(Location.of(path)) for path in sorted(drafts.iterdir())}
    manifest = {"product": _PRODUCT, "format": MANIFEST_FORMAT, **manifest, "files": files}
    (drafts / MANIFEST).write_text(json.dumps(manifest, indent=2, default=str) + "\n")
    with _explained(folder), _locked(folder):
        ours = _ours(folder)
        _check_ours(folder, files, ours)
        folder.make_folder()
        run = f"{TEMPORARY}{uuid.uuid4().hex}"
        staged = {name: folder / f"{run}-{name}" for name in (*files, MANIFEST)}
        try:
            for name, place in staged.items():
                with (
                    (drafts / name).open("rb") as source,
                    place.system.open_output_stream(place.path, compression=None) as sink,
                ):
                    shutil.copyfileobj(source, sink, 1 << 22)
            (folder / f"{run}{_JOURNAL}").write(json.dumps(ours | files).encode())
        except BaseException:
            for place in staged.values():
                place.remove()
            raise
        (folder / MANIFEST).remove()
        for name in ours.keys() - files.keys():
            # Only if it is still what we wrote: the user may have saved their own over it.
            if (folder / name).info().is_file and _checksum(folder / name) == ours[name]:
                (folder / name).remove()
        for name, place in staged.items():
            folder.system.move(place.path, (folder / name).path)
        _clear_leftovers(folder, run)
    return manifest


def read_result(folder: Location, name: str) -> tuple[Manifest, bytes]:
    """The manifest and one file, once every file is seen to match the manifest."""
    with _explained(folder, "read"), _locked(folder):
        manifest = _manifest(folder)
        if manifest is None:
            raise InputError(f"{folder} holds no whole result: it has no readable {MANIFEST}.")
        if manifest["format"] > MANIFEST_FORMAT:
            raise InputError(f"{folder} was written by a later release: upgrade netbenefit_spark.")
        if name not in manifest["files"]:
            raise InputError(f"the result in {folder} has no {name}.")
        content = (folder / name).read() if (folder / name).exists() else b""
        for listed, expected in manifest["files"].items():
            if listed == name:
                matches = hashlib.sha256(content).hexdigest() == expected["sha256"]
            else:
                matches = (folder / listed).exists() and _checksum(folder / listed) == expected
            if not matches:
                raise InputError(
                    f"{folder / listed} does not match the manifest: it was changed or removed, or "
                    "two runs wrote at once. Run the job again."
                )
    return manifest, content


def _manifest(folder: Location) -> Manifest | None:
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        manifest = json.loads((folder / MANIFEST).read())
        if (
            isinstance(manifest, dict)
            and manifest.get("product") == _PRODUCT
            and "files" in manifest
        ):
            return manifest
    return None


def _ours(folder: Location) -> dict[str, Any]:
    """The files that we wrote, with their checksums."""
    if folder.info().is_file:
        raise UsageError(f"--out {folder} is a file: give a folder.")
    ours: dict[str, Any] = {}
    for info in folder.listing():
        if info.base_name.startswith(TEMPORARY) and info.base_name.endswith(_JOURNAL):
            with suppress(FileNotFoundError):
                ours |= json.loads(folder.at(info.path).read())
    ours |= (_manifest(folder) or {}).get("files", {})
    return {name: checksum for name, checksum in ours.items() if "/" not in name}


def _check_ours(folder: Location, names: Collection[str], ours: Collection[str]) -> None:
    kinds = {name: (folder / name).info().type for name in (*names, MANIFEST)}
    ours = {*ours, *[MANIFEST] * bool(_manifest(folder))}
    foreign = [
        n
        for n, kind in kinds.items()
        if kind != fs.FileType.NotFound and (n not in ours or kind != fs.FileType.File)
    ]
    if foreign:
        raise UsageError(
            f"{folder} holds {', '.join(foreign)}, which no manifest of ours lists. "
            "Nothing was overwritten: choose another --out, or move them."
        )


def _clear_leftovers(folder: Location, run: str) -> None:
    for info in folder.listing():
        # An object store has no lock, so a young file may belong to a run that is still going.
        abandoned = folder.is_local or time.time() - (info.mtime_ns or 0) / 1e9 > _A_DAY
        if info.base_name.startswith(run) or (info.base_name.startswith(TEMPORARY) and abandoned):
            folder.at(info.path).remove()


def _checksum(file: Location) -> dict[str, Any]:
    digest, size = hashlib.sha256(), 0
    with file.system.open_input_stream(file.path, compression=None) as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
            size += len(block)
    return {"sha256": digest.hexdigest(), "bytes": size}


def _locked(folder: Location) -> FileLock:
    """Keeps runs on one machine apart. The system frees the lock of a process that dies."""
    name = hashlib.sha256(f"{Path.home()} {folder}".encode()).hexdigest()[:24]
    return FileLock(Path(tempfile.gettempdir(), f"netbenefit-{name}.lock"))


@contextmanager
def _explained(folder: Location, verb: str = "write to") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {folder}: {error}") from error
