"""Extract many files on all cores, and survive a worker that dies."""

import gc
import os
import signal
import threading
from collections.abc import Iterator, Sequence

import msgspec

from valhalla_audit.model.coverage import Gap
from valhalla_audit.source.snapshot import Snapshot

_BATCH_FILES = 48
_WORTH_WORKERS = 40
_MAX_WORKERS = 16
_WORDS_ONLY = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else ord(" ") for byte in range(256))


class Summary(msgspec.Struct, array_like=True, gc=False):
    """The part of a file's facts that every run reads."""

    keys: list[str] = []
    gaps: list[Gap] = []
    includes: list[str] = []  # each after the `<` or `"` that opens it


class Extracted(msgspec.Struct):
    """One file's encoded results. `facts` is empty when the file could not be read at all."""

    path: str
    summary: bytes
    words: bytes = b""
    facts: bytes = b""


def extract_file(snapshot: Snapshot, path: str, masked: tuple[str, ...]) -> Extracted:
    from valhalla_audit.facts.cpp import extract as cpp
    from valhalla_audit.facts.python import extract as python
    from valhalla_audit.syntax.lexical import blank_stray_spaces

    text = snapshot.text(path)
    facts: object
    try:
        if snapshot.files[path].language == "cpp":
            facts, gaps = cpp.extract(text, masked)
            includes = [("<" if each.angled else '"') + each.name for each in facts.includes]
            summary = Summary(sorted(cpp.keys(facts)), gaps, includes)
        else:
            facts, gaps = python.extract(text)
            summary = Summary(sorted(python.keys(facts)), gaps)
        encoded = msgspec.msgpack.encode(facts)
    except RecursionError:
        return _unread(path, "nested too deeply")
    words = b" %s" % b" ".join(set(blank_stray_spaces(text).translate(_WORDS_ONLY).split()))
    return Extracted(path, msgspec.msgpack.encode(summary), words, encoded)


def _unread(path: str, reason: str) -> Extracted:
    return Extracted(path, msgspec.msgpack.encode(Summary(gaps=[Gap(0, 0, reason)])))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def extract_files(snapshot: Snapshot, paths: Sequence[str], masked: tuple[str, ...]) -> Iterator[list[Extracted]]:
    """Results in batches, in no set order."""
    if len(paths) < _WORTH_WORKERS:
        yield [extract_file(snapshot, path, masked) for path in paths]
        return
    pending = dict.fromkeys(paths)
    workers, size = min(cores(), _MAX_WORKERS), min(_BATCH_FILES, len(paths) // (2 * cores()) + 1)
    # After a death, one worker takes the files that were in hand one at a time: the first to fail is then the cause.
    suspects: list[str] = []
    while pending:
        todo = suspects or list(pending)
        step = 1 if suspects else size
        batches = [todo[start : start + step] for start in range(0, len(todo), step)]
        for done in _in_workers(snapshot, batches, masked, 1 if suspects else workers):
            for each in done:
                del pending[each.path]
            yield done
        left = [path for path in todo if path in pending]
        if suspects and left:
            del pending[left[0]]
            yield [_unread(left[0], "the parser crashed or ran out of memory")]
        suspects = [] if suspects else left[: size * (workers + 1)]


def _in_workers(
    snapshot: Snapshot, batches: list[list[str]], masked: tuple[str, ...], workers: int
) -> Iterator[list[Extracted]]:
    """Ends early when a worker dies."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(snapshot, masked))
    try:
        yield from pool.map(_work, batches)
    except BrokenExecutor:
        return
    finally:
        pool.shutdown(cancel_futures=True)


_job: list[tuple[Snapshot, tuple[str, ...]]] = []


def _start_worker(snapshot: Snapshot, masked: tuple[str, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()
    _job.append((snapshot, masked))


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(paths: list[str]) -> list[Extracted]:
    snapshot, masked = _job[0]
    return [extract_file(snapshot, path, masked) for path in paths]
