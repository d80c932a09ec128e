"""Time the commands on one tree, each as a multiple of the time that merely parsing its files takes.

    python benchmarks/speed.py FOLDER --name NAME --other NAME... --edit FILE:LINE... [--add FILE...] [--random N]
        [--small FOLDER...] [--peers SECONDS] [--keep FOLDER]

The tree is copied first, and the cache starts empty. `--name` should be one of the audit's entries, and no `--other`.
Each edit repeats a line of a file, and is undone afterwards. `--add` puts a copy beside each file. `--random` goes on
to repeat a statement in each of so many files, with an audit after each. `--small` audits other trees, against the
same floor. `--peers` runs cscope, Doxygen and Cppcheck on the audited files, for at most so long each.
`--keep` saves the cold audit's pack and cache.
"""

import argparse
import os
import random
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from timing import Cost, audited_files, parse_floor, timed, valhalla

STATEMENT = re.compile(rb"\s*(?:\w[^(){}]*(?:\([^(){}]*\))?;|[\w.]+ = [^(\[{]*(?:\([^()]*\))?)\s*")
# The least that gives who calls whom: no pages and no drawings.
DOXYGEN = """
EXTRACT_ALL = YES
EXTRACT_PRIVATE = YES
EXTRACT_STATIC = YES
REFERENCES_RELATION = YES
EXTENSION_MAPPING = cu=C++ cuh=C++
GENERATE_XML = YES
XML_PROGRAMLISTING = NO
GENERATE_HTML = NO
GENERATE_LATEX = NO
HAVE_DOT = NO
QUIET = YES
WARN_LOGFILE = /dev/null
"""


@contextmanager
def edited(source: Path, place: str, times: int) -> Iterator[None]:
    name, _, number = place.rpartition(":")
    file = source / name
    before = file.read_bytes()
    lines = before.splitlines(keepends=True)
    lines.insert(int(number), lines[int(number) - 1] * times)
    file.write_bytes(b"".join(lines))
    yield
    file.write_bytes(before)


def commit_settings(source: Path) -> None:
    """The gate takes its settings from the base. A mirror may lack some large files, which `git commit` refuses."""

    def git(*arguments: str) -> str:
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")
        return subprocess.check_output(["git", "-C", source, *identity, *arguments], text=True).strip()

    git("add", "valhalla.toml")
    git("update-ref", "HEAD", git("commit-tree", git("write-tree", "--missing-ok"), "-p", "HEAD", "-m", "Settings"))


def statements(files: list[Path], count: int) -> Iterator[str]:
    chance = random.Random(0)
    for file in chance.sample(files, len(files)):
        lines = [n for n, line in enumerate(file.read_bytes().splitlines(), 1) if STATEMENT.fullmatch(line)]
        if lines and (count := count - 1) >= 0:
            yield f"{file}:{chance.choice(lines)}"


def peers(files: list[Path], scratch: Path, limit: float) -> Iterator[tuple[str, Cost]]:
    listing, settings = scratch / "cscope.files", scratch / "Doxyfile"
    listing.write_text("".join(f'"{file}"\n' for file in files))
    yield "cscope: build its index", timed("cscope", "-bqk", "-i", listing, "-f", scratch / "cscope.out", limit=limit)
    inputs = "".join(f'INPUT += "{file}"\n' for file in files)
    settings.write_text(f'{DOXYGEN}OUTPUT_DIRECTORY = "{scratch}"\n{inputs}')
    yield "Doxygen: XML with references", timed("doxygen", settings, limit=limit)
    listing.write_text("".join(f"{file}\n" for file in files if file.suffix in (".c", ".cc", ".cpp")))
    options = ("--quiet", f"-j{os.cpu_count()}", f"--file-list={listing}", f"--output-file={scratch}/cppcheck.txt")
    yield "Cppcheck: its default checks", timed("cppcheck", *options, limit=limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--name", required=True)
    parser.add_argument("--other", nargs="+", required=True)
    parser.add_argument("--settings", type=Path, metavar="FILE", help="to stand as the tree's valhalla.toml")
    parser.add_argument("--edit", nargs="+", default=[])
    parser.add_argument("--add", nargs="+", default=[], metavar="FILE")
    parser.add_argument("--small", nargs="+", type=Path, default=[], metavar="FOLDER")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("--random", type=int, default=0, metavar="N")
    parser.add_argument("--peers", type=float, metavar="SECONDS")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, pack = Path(scratch, "source"), Path(scratch, "pack")
        shutil.copytree(given.folder, source, symlinks=True)
        if given.settings:
            shutil.copy(given.settings, source / "valhalla.toml")
            if (source / ".git").exists():
                commit_settings(source)
        os.sync()
        os.environ["VALHALLA_CACHE"] = f"{scratch}/cache"
        cold = valhalla("audit", source, "-o", pack, stages=Path(scratch, "stages"))
        if given.keep:
            shutil.copytree(f"{scratch}/cache", given.keep / "cache")
            shutil.copytree(pack, given.keep / "pack")
        files = audited_files(source, pack)
        floor = statistics.median(parse_floor(files) for _ in range(3))

        def report(work: str, cost: Cost) -> None:
            figures = f"{cost.seconds:8.2f} s{cost.seconds / floor:7.2f} x" + f"{cost.peak:7} MiB" * bool(cost.peak)
            print(f"{work:56}{figures}  {cost.failure}".rstrip(), flush=True)

        report("parse floor, median of three", Cost(floor))
        report("cold audit", cold)
        print(Path(scratch, "stages").read_text(), end="")
        report("audit again", valhalla("audit", source, "-o", pack))
        report("trace an entry of the audit", valhalla("trace", given.name, "--source", source))
        for name in given.other:
            report(f"trace {name[-40:]}", valhalla("trace", name, "--source", source))
            report("its callers", valhalla("trace", name, "--callers", "--source", source))
            report("its impact", valhalla("impact", name, "--source", source))
        report("locate", valhalla("locate", given.other[0], "--source", source))
        for place in given.edit:
            report(f"impact of {Path(place).name}", valhalla("impact", place.rpartition(":")[0], "--source", source))
            with edited(source, place, 1):
                report(f"audit after an edit to {Path(place).name}", valhalla("audit", source, "-o", pack))
            if (source / ".git").exists():
                with edited(source, place, 2):
                    report(f"gate after another edit to {Path(place).name}", valhalla("gate", source, "--base", "HEAD"))
            valhalla("audit", source, "-o", pack)
        for file in given.add:
            copy = (source / file).with_stem(f"{Path(file).stem}_again")
            shutil.copy(source / file, copy)
            report(f"audit after adding {copy.name[-36:]}", valhalla("audit", source, "-o", pack))
        with ExitStack() as edits:
            for place in list(statements(files, given.random)):
                edits.enter_context(edited(source, place, 1))
                report(f"audit after a random edit to {Path(place).name[-26:]}", valhalla("audit", source, "-o", pack))
        valhalla("audit", source, "-o", pack)
        other = source.rename(Path(scratch, "elsewhere"))
        os.environ["VALHALLA_CACHE"] = shutil.copytree(f"{scratch}/cache", f"{scratch}/carried")
        report("audit in another folder, with a copy of the cache", valhalla("audit", other, "-o", pack))
        other.rename(source)
        os.environ["VALHALLA_CACHE"] = f"{scratch}/quick"
        report("cold audit with --quick", valhalla("audit", source, "-o", pack, "--quick"))
        for folder in given.small:
            os.environ["VALHALLA_CACHE"] = f"{scratch}/small-{folder.name}"
            report(f"cold audit of {folder.name}", valhalla("audit", folder, "-o", Path(scratch, "small")))
        report("--help", valhalla("--help"))
        for work, cost in peers(files, Path(scratch), given.peers) if given.peers else ():
            report(work, cost)


if __name__ == "__main__":
    main()
