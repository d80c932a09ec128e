"""What the speed benchmarks share: the parse floor, and the time and memory of a command. Needs Linux."""

import compileall
import csv
import os
import select
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import tree_sitter_cpp
import tree_sitter_python
from tree_sitter import Language, Parser

import valhalla_audit

CPP = Parser(Language(tree_sitter_cpp.language()))
PYTHON = Parser(Language(tree_sitter_python.language()))
PARSED = {".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".inc", ".inl"}


class Cost(NamedTuple):
    """`peak` is in mebibytes: the proportional set sizes of a command's processes added up, sampled once a second."""

    seconds: float
    peak: int = 0
    failure: str = ""


def audited_files(source: Path, pack: Path) -> list[Path]:
    with (pack / "evidence/coverage.csv").open(encoding="utf-8-sig", newline="") as stream:
        files = [source / row["path"] for row in csv.DictReader(stream) if row["status"] != "skipped"]
    return [file for file in files if file.suffix in PARSED]


def parse_floor(files: list[Path]) -> float:
    """The seconds that it takes merely to parse the files, on every core."""
    start = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        list(pool.map(_parse, files, chunksize=64))
    return time.perf_counter() - start


def _parse(file: Path) -> None:
    (PYTHON if file.suffix == ".py" else CPP).parse(file.read_bytes())


def valhalla(*arguments: object, stages: Path | None = None) -> Cost:
    """With `stages`, `stages.py` writes its report on the run there."""
    # An installed wheel has its bytecode. A checkout may have none, which would add a second to every command.
    compileall.compile_dir(Path(valhalla_audit.__file__).parent, quiet=1)
    program = [Path(__file__).with_name("stages.py"), stages] if stages else ["-m", "valhalla_audit"]
    cost = timed(sys.executable, *program, *arguments)
    if cost.failure:
        sys.exit(f"valhalla {' '.join(map(str, arguments))}: {cost.failure}")
    return cost


def timed(*arguments: object, limit: float = float("inf")) -> Cost:
    """A command that runs for more than `limit` seconds is ended."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL)
    done = os.pidfd_open(process.pid)
    while not select.select([done], [], [], 1)[0] and time.perf_counter() - start < limit:
        peak = max(peak, kibibytes(process.pid))
    os.close(done)
    seconds, code = time.perf_counter() - start, process.poll()
    process.kill()
    process.wait()
    return Cost(seconds, peak // 1024, "unfinished" if code is None else f"exit code {code}" * bool(code))


def kibibytes(process: int) -> int:
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return own + sum(kibibytes(int(child)) for child in children)
    return 0
