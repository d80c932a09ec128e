"""Run stages side by side, each in a forked process."""

import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

from valhalla_audit.index.index import Index
from valhalla_audit.index.workers import cores, in_workers
from valhalla_audit.source.store import Store

T = TypeVar("T")

_WORTH_A_PROCESS = 200  # files


class Job(Generic[T]):
    """Asking for a result that no other process has given does the work here, and so meets any error."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work = work

    @cached_property
    def result(self) -> T:
        return self._work()


def side_by_side(index: Index, *jobs: Job[Any]) -> None:
    """Jobs start in order. One that fails, or whose process dies, is done again here once the others have stopped."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    if is_safe and cores() > 1 and len(index.snapshot.files) >= _WORTH_A_PROCESS:
        index.extract()
        with suppress(OSError):  # the system has no process to spare
            jobs = _in_other_processes(jobs) + jobs
    for job in jobs:
        _ = job.result


def _in_other_processes(jobs: tuple[Job[Any], ...]) -> tuple[Job[Any], ...]:
    """Stops at the first job that gives no result, and gives that."""
    with Store.disconnected() as connected:

        def work(number: int) -> list[object]:
            try:
                with connected():
                    return [jobs[number].result]
            except Exception:
                return []

        with closing(in_workers(work, range(len(jobs)), cores(), forked=True)) as results:
            for number, done in results:
                if not done:
                    return (jobs[number],)
                jobs[number].result = done[0]
    return ()
