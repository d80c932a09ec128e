"""Open a project for a command: from its options, and with a progress bar on a terminal."""

import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from valhalla_audit.cli.terminal import say
from valhalla_audit.pipeline.project import Project, open_project
from valhalla_audit.templates.plan import Request

if TYPE_CHECKING:
    from rich.progress import Progress

_WORTH_A_BAR = 100  # steps


class _Bar:
    """Drawn by the calls that update it: a thread of its own would make it unsafe to fork."""

    def __init__(self) -> None:
        self._progress: Progress | None = None
        self._stage = ""
        self._process = os.getpid()

    def update(self, stage: str, done: int, total: int) -> None:
        if os.getpid() != self._process:
            return
        if stage != self._stage:
            self.close()
        if self._progress is None and total >= _WORTH_A_BAR:
            from rich import progress
            from rich.console import Console

            columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
            self._progress = progress.Progress(
                f"Reading {stage}", *columns, console=Console(stderr=True), transient=True, auto_refresh=False
            )
            self._stage = stage
            self._progress.add_task("", total=total)
            self._progress.start()
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=done, total=total, refresh=True)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
        self._progress = None


def request_of(quick: bool = False, /, **options: Sequence[str] | None) -> Request:
    return Request(quick=quick, **{name: tuple(values or ()) for name, values in options.items()})


@contextmanager
def opened(
    source: Path,
    rev: str | None = None,
    quick: bool = False,
    mounts: Sequence[Path] | None = None,
    /,
    **options: Sequence[str] | None,
) -> Iterator[Project]:
    """`mounts` are as for `open_project`, and `options` are the other fields of a `Request`."""
    request = request_of(quick, **options)
    with progress_bar() as progress, open_project(source, request, rev, progress=progress, mounts=mounts) as project:
        store = project.index.store
        yield project
        gc.freeze()  # the command is about to end, and collecting what a large tree leaves would take seconds
        if store.trouble:
            say(f"note: the cache at {store.file} could not be written ({store.trouble})", err=True)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    with closing(_Bar()) as bar:
        yield bar.update if sys.stderr.isatty() else None
