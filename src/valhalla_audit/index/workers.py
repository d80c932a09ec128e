"""Do batches of work in other processes, which end when this one does."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

B = TypeVar("B")
R = TypeVar("R")

_job: list[Callable[[Any], Any]] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_workers(work: Callable[[B], R], batches: Sequence[B], count: int) -> Iterator[R]:
    """The results in order. They end early when a worker dies. Each worker gets one copy of `work`."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_start, initargs=(work, sys.getrecursionlimit()))
    try:
        yield from pool.map(_run, batches)
    except BrokenExecutor:
        return
    finally:
        pool.shutdown(cancel_futures=True)


def _start(work: Callable[[Any], Any], recursion_limit: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.setrecursionlimit(recursion_limit)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()
    _job.append(work)


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(batch: Any) -> Any:
    return _job[0](batch)
