"""Audit one tree from an empty cache, and then the same tree side by side with others.

python benchmarks/scaling.py SMALL OTHER...
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from timing import audited_files, parse_floor, valhalla


def measure(folders: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, pack = Path(scratch, "source"), Path(scratch, "pack")
        for folder in folders:
            shutil.copytree(folder, source / folder.name, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        os.sync()
        os.environ["VALHALLA_CACHE"] = f"{scratch}/cache"
        cold, again = (valhalla("audit", source, "-o", pack) for _ in range(2))
        files = audited_files(source, pack)
        floor, millions = parse_floor(files), sum(file.read_bytes().count(b"\n") for file in files) / 1e6
        print(f"{millions:.2f} million lines in {len(files):,} files; parse floor {floor:.1f} s")
        for work, cost in (("cold", cold), ("again", again)):
            print(
                f"  {work:6}{cost.seconds:7.1f} s{cost.seconds / floor:6.2f} x{cost.peak:6} MiB;"
                f" for a million lines, {cost.seconds / millions:.1f} s and {cost.peak / millions:.0f} MiB",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("small", type=Path)
    parser.add_argument("others", type=Path, nargs="+")
    given = parser.parse_args()
    measure([given.small])
    measure([given.small, *given.others])


if __name__ == "__main__":
    main()
