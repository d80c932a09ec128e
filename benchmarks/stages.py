"""Run a command of Valhalla's, and say how much of its processor time could be spread over more cores.

    python benchmarks/stages.py REPORT audit FOLDER -o PACK

A stage is one sharing of jobs among workers. On more cores it takes its share of its time, but no less than its longest
job. What the main process does counts as serial. The estimate leaves out what each further worker must look up again.
"""

import atexit
import sys
import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from valhalla_audit.cli.app import main
from valhalla_audit.index import workers

CORES = 16

stages: list[list[float]] = []  # the seconds of each job
share = workers.in_workers


def with_seconds(work: Callable[[Any], Any], job: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(job), time.process_time() - start


def timed_workers(work: Any, jobs: Sequence[Any], *more: Any, **named: Any) -> Generator[tuple[Any, Any], None, None]:
    stages.append(seconds := [])
    for job, done in share(partial(with_seconds, work), jobs, *more, **named):
        seconds.append(done[1] if done else 0)
        yield job, done and done[0]


def report(file: Path) -> None:
    serial, done = time.process_time(), [each for each in stages if each]
    total = serial + sum(map(sum, done))
    sharded = sum(sum(each) for each in done if len(each) >= CORES)
    wide = serial + sum(max(sum(each) / CORES, *each) for each in done)
    lines = [f"a stage of {len(each)} jobs: {sum(each):.1f} s, the longest {max(each):.1f} s" for each in done]
    lines.append(f"{total:.0f} s of processor time: {serial / total:.1%} in the main process")
    lines.append(f"{sharded / total:.1%} in stages of {CORES} jobs or more; on {CORES} cores, about {wide:.0f} s")
    file.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    workers.in_workers = timed_workers
    atexit.register(report, Path(sys.argv.pop(1)))
    main()
