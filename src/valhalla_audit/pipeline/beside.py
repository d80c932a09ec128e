"""Run stages side by side, each in a forked process."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from valhalla_audit.index.index import Index
from valhalla_audit.index.workers import in_shards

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
    """Jobs start in order."""
    index.extract()
    for job, result in in_shards(lambda job: job.result, jobs, len(index.snapshot.files) >= _WORTH_A_PROCESS, True):
        job.result = result
