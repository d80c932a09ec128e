"""How many worker processes to start, and how large one may grow."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from valhalla_audit.model.errors import InputError

JOBS_VARIABLE = "VALHALLA_JOBS"
MAX_JOBS = 256

_BYTES_A_WORKER = 3 * 2**29  # on the largest trees; each worker holds resolvers of its own
_MAX_GROWTH = _BYTES_A_WORKER * 4 // 5  # the rest is for what it shares with the main process, and for its last job
_LEAST_SECONDS = 90  # of processor time. A new worker looks much up again, so one that fills up at once is kept a while


class Allowance:
    """Made in a worker as it starts. Only Linux is asked about memory; elsewhere an allowance is never spent."""

    def __init__(self) -> None:
        self._bytes, self._seconds = _peak_bytes(), time.process_time()

    @property
    def is_spent(self) -> bool:
        """Whether the worker has grown so much that a new one should take its place."""
        return _peak_bytes() - self._bytes > _MAX_GROWTH and time.process_time() - self._seconds >= _LEAST_SECONDS


def _peak_bytes() -> int:
    if sys.platform != "linux":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 2**10


def worker_count() -> int:
    """What the user asks for, or what the machine and its container allow."""
    asked = os.environ.get(JOBS_VARIABLE, "").strip()
    if not asked:
        return _default_count()
    if not (asked.isascii() and asked.isdigit() and len(asked) < 9 and 1 <= int(asked) <= MAX_JOBS):
        raise InputError(f"{JOBS_VARIABLE} is {asked[:20]!r}", f"give a number from 1 to {MAX_JOBS}")
    return int(asked)


@cache
def _default_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [cores, MAX_JOBS, *container_limits(Path("/"))]
    with suppress(AttributeError, ValueError, OSError):  # Windows cannot say
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _BYTES_A_WORKER)
    return max(1, min(limits))


def container_limits(root: Path) -> Iterator[int]:
    """The workers that each processor quota and memory limit of Linux's control groups has room for."""
    for folder in _control_groups(root):
        quota = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us")
        if len(quota) == 2:
            yield math.ceil(quota[0] / quota[1])
        for limit in _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes"):
            yield limit // _BYTES_A_WORKER


def _control_groups(root: Path) -> Iterator[Path]:
    """The folders of this process's groups and of their ancestors, in either version of the layout."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        parts = [part for part in path.split("/") if part not in ("", "..")]
        for depth in range(len(parts) + 1):
            yield root.joinpath("sys/fs/cgroup", controllers, *parts[:depth])


def _numbers(*files: Path) -> list[int]:
    """Nothing where there is no limit, which is written `max` or `-1`."""
    words = [word for file in files for word in _text(file).split()]
    return [int(word) for word in words] if all(word.isdigit() and int(word) for word in words) else []


def _text(file: Path) -> str:
    try:
        return file.read_text("ascii", "replace")
    except OSError:
        return ""
