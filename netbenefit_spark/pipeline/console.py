"""Progress: a bar on a terminal, plain log lines anywhere else."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int, int], None]  # done, total


class Steps:
    """Shows each step of a run, and keeps how long it took."""

    def __init__(self, plain: bool = False, quiet: bool = False) -> None:
        self.seconds: dict[str, float] = {}
        self._shown = _quiet if quiet else _logged if plain or not sys.stderr.isatty() else _bar

    @contextmanager
    def step(self, name: str, doing: str) -> Iterator[Advance]:
        started = time.perf_counter()
        with self._shown(doing) as advance:
            yield advance
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - started, 3)


def unseen(done: int, total: int) -> None:
    """An Advance that shows nothing."""


@contextmanager
def _quiet(doing: str) -> Iterator[Advance]:
    yield unseen


def _log(text: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


@contextmanager
def _logged(doing: str) -> Iterator[Advance]:
    _log(doing)
    last = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > 10:
            last = time.monotonic()
            _log(f"{doing}: {done:,} of {total:,}")

    yield advance


@contextmanager
def _bar(doing: str) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    # A descriptor of its own, since standard error is redirected while the JVM starts.
    with os.fdopen(os.dup(sys.stderr.fileno()), "w") as terminal:
        columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
        bar = progress.Progress(
            *columns,
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(file=terminal),
            redirect_stdout=False,
            redirect_stderr=False,
        )
        with bar:
            task = bar.add_task(f"{doing:<24}", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
            bar.update(task, completed=1, total=1)
