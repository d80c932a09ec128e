"""Share jobs among processes, any of which may die.

The standard pools share one pipe among their workers, and hang when one dies halfway through writing to it.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any, Generic, TypeVar

from valhalla_audit.index.capacity import Allowance, worker_count
from valhalla_audit.source.store import Store

Job = TypeVar("Job")
Done = TypeVar("Done")

_UNITS_A_JOB = 24  # at most
_JOBS_A_CORE = 8  # at least, so that the workers end at about the same time


def batched(units: Sequence[Job]) -> list[Sequence[Job]]:
    """Runs of neighbouring units, each of a size for one job."""
    size = min(_UNITS_A_JOB, len(units) // (_JOBS_A_CORE * worker_count()) + 1)
    return [units[at : at + size] for at in range(0, len(units), size)]


def in_shards(
    work: Callable[[Job], Done], jobs: Sequence[Job], is_worth_it: bool = True, fresh: bool = False
) -> Iterator[tuple[Job, Done]]:
    """Each job with its result, in no set order, from forked workers where that is safe and worth it.

    Once a job fails, or its worker dies, the rest are done in this process, which so meets any error itself.
    `fresh` workers do one job each, and give their memory back.
    """
    left = dict.fromkeys(range(len(jobs)))

    def attempt(number: int) -> list[Done]:
        try:
            return [_with_room(work, jobs[number])]
        except Exception:
            return []
        finally:
            Store.note_all_uses()

    is_safe = sys.platform == "linux" and threading.active_count() == 1 and may_start_workers()
    if is_worth_it and is_safe and (count := worker_count()) > 1 and len(jobs) > 1:
        results = in_workers(attempt, list(left), count, forked=True, fresh=fresh)
        with closing(results):
            while True:
                try:
                    number, done = next(results, (0, None))
                except OSError:  # the system has no process to spare
                    break
                if not done:
                    break
                del left[number]
                yield jobs[number], done[0]
    yield from ((jobs[number], _with_room(work, jobs[number])) for number in left)


class _Waiting(Generic[Job]):
    """Neighbouring jobs share most of what they look up, so each worker has a stretch of them to itself.

    One that comes to the end of its own takes the later half of the longest that is left.
    """

    def __init__(self, jobs: Sequence[Job], workers: int) -> None:
        size = -(-len(jobs) // workers) or 1
        self._free = [deque(jobs[at : at + size]) for at in range(0, len(jobs), size)]
        self._owned: dict[object, deque[Job]] = {}

    def __bool__(self) -> bool:
        return any(self._free) or any(self._owned.values())

    def take(self, worker: object) -> Job:
        if not self._owned.get(worker):
            self._owned[worker] = self._free.pop(0) if self._free else self._stolen()
        return self._owned[worker].popleft()

    def release(self, worker: object) -> None:
        if left := self._owned.pop(worker, None):
            self._free.insert(0, left)

    def _stolen(self) -> deque[Job]:
        longest = max(self._owned.values(), key=len)
        return deque(reversed([longest.pop() for _ in range(-(-len(longest) // 2))]))


def _with_room(work: Callable[[Job], Done], job: Job) -> Done:
    """Run on one large piece of the interpreter's stack.

    CPython maps its stack in small pieces, and unmaps each as soon as it is empty. The resolvers recurse deeply, and
    would spend a twentieth of their time doing so.
    """
    return work(job)


_with_room.__code__ = _with_room.__code__.replace(co_stacksize=2**19)


def in_workers(
    work: Callable[[Job], Done], jobs: Sequence[Job], workers: int, forked: bool = False, fresh: bool = False
) -> Generator[tuple[Job, Done | None], None, None]:
    """Each job with its result, or with None if its worker died. In no set order. No worker outlasts the iterator.

    `forked` workers start with all that this process holds, so `work` need not be fit to pickle. One that has spent
    its `Allowance` is replaced between two jobs.
    """
    context: Any = multiprocessing.get_context("fork" if forked or forks_by_default() else "spawn")
    waiting = _Waiting(jobs, workers)
    processes: dict[Any, multiprocessing.Process] = {}  # by the pipe to each
    busy: dict[Any, Job] = {}

    def assign(pipe: Connection) -> None:
        busy[pipe] = waiting.take(pipe)
        with suppress(OSError):  # a death shows when the answer is read
            pipe.send(busy[pipe])

    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                ours, theirs = multiprocessing.Pipe()
                process = context.Process(target=_serve, args=(work, theirs), daemon=True)
                with _uninterrupted(), Store.disconnected(), _without_main(context.get_start_method()):
                    process.start()
                    processes[ours] = process
                theirs.close()
                assign(ours)
            pipe: Any = wait(list(busy))[0]
            job = busy.pop(pipe)
            try:
                done, is_spent = pipe.recv()
            except (EOFError, OSError):
                done, is_spent = None, True
            if isinstance(done, Exception):
                raise done
            if waiting and not (is_spent or fresh):
                assign(pipe)
            else:
                waiting.release(pipe)
                _end(pipe, processes.pop(pipe))
            yield job, done
    finally:
        for pipe, process in processes.items():
            _end(pipe, process)


def may_start_workers() -> bool:
    """A worker may have none of its own."""
    return not multiprocessing.current_process().daemon


def allow(seconds: float) -> None:
    """End this worker, even inside native code, once it has used so much more processor time."""
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def forks_by_default() -> bool:
    return (multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]) == "fork"


@contextmanager
def _without_main(method: str) -> Iterator[None]:
    """A spawned worker runs the caller's script again, unless that is hidden while it starts. It needs none of it."""
    main = sys.modules["__main__"]
    try:
        if method != "fork":
            sys.modules["__main__"] = ModuleType("__main__")
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back, so that it cannot reach a new worker before that ignores it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end(pipe: Connection, process: multiprocessing.Process) -> None:
    process.kill()
    process.join()
    pipe.close()


def _serve(work: Callable[[Any], object], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()
    Store.reconnect()
    allowance = Allowance()
    with suppress(EOFError, OSError):
        while True:
            job = pipe.recv()
            try:
                done = work(job)
            except Exception as error:
                error.add_note(traceback.format_exc())
                done = error
            pipe.send((done, allowance.is_spent))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
