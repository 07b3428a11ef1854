"""A local path or a URI, with the file system that holds it."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import pyarrow as pa
from pyarrow import fs

from netbenefit_spark.errors import InputError

TEMPORARY = ".netbenefit-"


@dataclass(frozen=True)
class Location:
    system: fs.FileSystem
    path: str
    prefix: str = ""  # what goes before `path` in a URI that Spark reads

    @classmethod
    def of(cls, where: str | os.PathLike[str]) -> "Location":
        text = os.fspath(where)
        scheme, is_uri, rest = text.partition("://")
        if text.startswith("file:"):
            text, is_uri = "/" + text.removeprefix("file:").lstrip("/"), ""
        if not is_uri:
            return cls(fs.LocalFileSystem(), os.path.realpath(os.path.expanduser(text)))
        if scheme in ("s3", "s3a"):
            # Given outright, since from_uri would ask AWS for the region of any bucket.
            system = fs.S3FileSystem(
                endpoint_override=s3_endpoint(),
                region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
            )
            return cls(system, rest.rstrip("/"), "s3a://")
        try:
            system, path = fs.FileSystem.from_uri(text.rstrip("/"))
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"cannot open {text}: {error}\nIf only Spark can reach it, read it as a --table."
            ) from error
        return cls(system, path, text.rstrip("/").removesuffix(path))

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.prefix + self.path

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.prefix

    def info(self) -> fs.FileInfo:
        return self.system.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def listing(self, recursive: bool = False) -> list[fs.FileInfo]:
        """Empty for a folder that does not exist."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return sorted(self.system.get_file_info(selector), key=lambda info: info.path)

    def read(self) -> bytes:
        with self.system.open_input_stream(self.path, compression=None) as stream:
            return bytes(stream.read())

    def make_folder(self) -> None:
        if self.is_local:  # an object store has no folders to make
            self.system.create_dir(self.path)

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.system.delete_file(self.path)

    @contextmanager
    def replaced(self) -> Iterator[pa.NativeFile]:
        """A stream whose content takes this file's place whole, or not at all."""
        draft = self.parent / f"{TEMPORARY}{uuid.uuid4().hex}.tmp"
        try:
            with self.system.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            self.system.move(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    def write(self, content: bytes) -> None:
        with self.replaced() as stream:
            stream.write(content)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
