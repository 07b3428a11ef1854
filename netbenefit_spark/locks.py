"""A lock on a local folder, which the system frees when its holder dies."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def locked(folder: str | os.PathLike[str], wait: bool = True) -> Iterator[bool]:
    """Gives whether the lock is held. Windows and some network file systems have none to give."""
    with ExitStack() as stack:
        held = False
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        yield held
