"""Audit each of some trees from an empty cache, and then all of them side by side.

python benchmarks/scaling.py FOLDER... [--together]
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
        name = folders[0].name if len(folders) == 1 else "side by side"
        print(
            f"{name:18}{millions:6.2f} M lines; floor {floor:5.1f} s; cold {cold.seconds:5.1f} s, {cold.peak:5} MiB; "
            f"again {again.seconds:4.1f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--together", action="store_true", help="audit them only side by side")
    given = parser.parse_args()
    for folder in () if given.together else given.folders:
        measure([folder])
    measure(given.folders)


if __name__ == "__main__":
    main()
