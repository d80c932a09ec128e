"""Run stages in other processes while this one runs another."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

from valhalla_audit.index.extraction import cores
from valhalla_audit.index.index import Index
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


@contextmanager
def beside(index: Index, *jobs: Job[Any]) -> Iterator[None]:
    """Other processes take the jobs in order. When the block ends, this one joins in until none is left."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    if not is_safe or cores() < 2 or len(index.snapshot.files) < _WORTH_A_PROCESS:
        yield
        return
    index.extract()
    queue, numbers = os.pipe()
    os.write(numbers, bytes(range(len(jobs))))
    os.close(numbers)
    with ExitStack() as children:
        children.callback(os.close, queue)
        collectors = [children.enter_context(_child(index, jobs, queue)) for _ in range(min(cores() - 1, len(jobs)))]
        yield
        _take(jobs, queue)
        for collect in collectors:
            for number, result in collect().items():
                jobs[number].result = result


def _take(jobs: Sequence[Job[Any]], queue: int) -> dict[int, object]:
    return {number: jobs[number].result for (number,) in iter(lambda: os.read(queue, 1), b"")}


@contextmanager
def _child(index: Index, jobs: Sequence[Job[Any]], queue: int) -> Iterator[Callable[[], dict[int, object]]]:
    """Gives a function that waits for what a new process did, which is nothing if it fails or cannot be had."""
    (results, sink), (lifeline, held) = os.pipe(), os.pipe()
    with Store.all_disconnected():
        try:
            child = os.fork()
        except OSError:
            child = -1
    if child == 0:
        os.close(held)
        _serve(index, lambda: _take(jobs, queue), sink, lifeline)
    os.close(sink)
    os.close(lifeline)
    with os.fdopen(results, "rb") as stream:

        def collect() -> dict[int, object]:
            with suppress(EOFError, pickle.UnpicklingError):
                return dict(pickle.load(stream))
            return {}

        try:
            yield collect
        finally:
            os.close(held)
            if child > 0:
                os.waitpid(child, 0)


def _serve(index: Index, work: Callable[[], object], sink: int, lifeline: int) -> None:
    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=end_with_parent, daemon=True).start()
        done = pickle.dumps(work())
        index.close()
        with os.fdopen(sink, "wb") as stream:
            stream.write(done)
    finally:
        os._exit(0)
