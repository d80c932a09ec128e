"""Time the commands on one tree, each as a multiple of the time that merely parsing its files takes.

    python benchmarks/speed.py FOLDER --name NAME --other NAME --change FILE

The tree is copied first, and the cache starts empty. `--name` should be one of the audit's entries, and `--other`
should not. Memory is the peak of the proportional set sizes of a command's processes added up, so this needs Linux.
"""

import argparse
import csv
import os
import select
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import tree_sitter_cpp
import tree_sitter_python
from tree_sitter import Language, Parser

CPP = Parser(Language(tree_sitter_cpp.language()))
PYTHON = Parser(Language(tree_sitter_python.language()))
PARSED = {".py", ".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".inc", ".inl"}


def parse(file: Path) -> None:
    (PYTHON if file.suffix == ".py" else CPP).parse(file.read_bytes())


def parse_floor(source: Path, pack: Path) -> float:
    with (pack / "evidence/coverage.csv").open(encoding="utf-8-sig", newline="") as stream:
        files = [source / row["path"] for row in csv.DictReader(stream) if row["status"] != "skipped"]
    start = time.perf_counter()
    with ProcessPoolExecutor() as pool:
        list(pool.map(parse, [file for file in files if file.suffix in PARSED], chunksize=64))
    return time.perf_counter() - start


def kibibytes(process: int) -> int:
    with suppress(OSError, StopIteration):
        lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        return own + sum(kibibytes(int(child)) for child in children)
    return 0


def timed(*arguments: object) -> tuple[float, int]:
    """Seconds, and peak mebibytes as sampled twice a second."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "valhalla_audit", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    done = os.pidfd_open(process.pid)
    while not select.select([done], [], [], 0.5)[0]:
        peak = max(peak, kibibytes(process.pid))
    os.close(done)
    if process.wait():
        sys.exit(f"{' '.join(command)} exited {process.returncode}")
    return time.perf_counter() - start, peak // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    for option in ("--name", "--other", "--change"):
        parser.add_argument(option, required=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, pack = Path(scratch, "source"), Path(scratch, "pack")
        shutil.copytree(given.folder, source, symlinks=True)
        os.sync()
        os.environ["VALHALLA_CACHE"] = f"{scratch}/cache"
        cold = timed("audit", source, "-o", pack)
        floor = parse_floor(source, pack)

        def report(work: str, seconds: float, peak: int) -> None:
            print(f"{work:44}{seconds:7.2f} s{seconds / floor:7.2f} x" + f"{peak:7} MiB" * bool(peak), flush=True)

        report("parse floor", floor, 0)
        report("cold audit", *cold)
        report("audit again", *timed("audit", source, "-o", pack))
        report("trace an entry of the audit", *timed("trace", given.name, "--source", source))
        report("trace another name, first time", *timed("trace", given.other, "--source", source))
        report("trace it again", *timed("trace", given.other, "--source", source))
        report("locate", *timed("locate", given.other, "--source", source))
        is_checkout = (source / ".git").exists()
        for command in (["audit", source, "-o", pack], *[["gate", source, "--base", "HEAD"]] * 2 * is_checkout):
            with (source / given.change).open("a") as stream:
                stream.write("\n")
            report(f"{command[0]} after one file changed", *timed(*command))
        report("--help", *timed("--help"))


if __name__ == "__main__":
    main()
