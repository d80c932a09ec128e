"""Run one stage in a second process while this one runs another."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from valhalla_audit.index.extraction import cores
from valhalla_audit.index.index import Index

T = TypeVar("T")

_WORTH_A_PROCESS = 200  # files


@contextmanager
def beside(index: Index, work: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Gives a function that waits for the result.

    If the other process cannot be had or does not finish, that function does the work, and so meets any error itself.
    """
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    if not is_safe or cores() < 2 or len(index.snapshot.files) < _WORTH_A_PROCESS:
        yield work
        return
    index.extract()
    (results, sink), (lifeline, held) = os.pipe(), os.pipe()
    with index.store.disconnected():
        try:
            child = os.fork()
        except OSError:
            child = -1
    if child == 0:
        os.close(held)
        _serve(index, work, sink, lifeline)
    os.close(sink)
    os.close(lifeline)
    with os.fdopen(results, "rb") as stream:

        def result() -> T:
            try:
                done: T = pickle.load(stream)
            except (EOFError, pickle.UnpicklingError):
                return work()
            return done

        try:
            yield result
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
