"""Ask `valhalla mcp` many different questions about a tree, and give their times and the server's memory.

    python benchmarks/mcp_questions.py FOLDER PACK [QUESTIONS]

The names come from the pack of an audit of that folder, which has also filled the cache.
"""

import asyncio
import csv
import os
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mcp import Client, StdioServerParameters
from timing import kibibytes


def rows(pack: Path, table: str) -> list[dict[str, str]]:
    with (pack / "evidence" / table).open(encoding="utf-8-sig", newline="") as stream:
        return [row for row in csv.DictReader(stream) if "@" not in row["path"]]


def questions(pack: Path) -> Iterator[tuple[str, str, dict[str, object]]]:
    apis, kernels, chance = rows(pack, "api_reach.csv"), rows(pack, "kernel_reach.csv"), random.Random(0)
    while True:
        api, kernel = chance.choice(apis), chance.choice(kernels)
        place = f"{kernel['path']}:{kernel['line']}"
        yield "trace", "trace", {"name": api["python_name"]}
        yield "callers", "trace", {"name": place, "callers": True}
        yield "impact", "impact", {"targets": [kernel["path"]]}
        yield "locate", "locate", {"name": kernel["kernel"]}
        yield "findings", "findings", {"path": kernel["path"]}
        yield "cite", "cite", {"text": f"`{kernel['kernel']}` is at `{place}`."}


async def main(folder: str, pack: str, count: str = "1000") -> None:
    arguments = ["-m", "valhalla_audit", "mcp", "--source", folder]
    seconds, errors, peaks = defaultdict[str, list[float]](list), defaultdict[str, int](int), []
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))) as client:
        for kind, tool, given in islice(questions(Path(pack)), int(count)):
            start = time.perf_counter()
            errors[kind] += bool((await client.call_tool(tool, given)).is_error)
            seconds[kind].append(time.perf_counter() - start)
            peaks.append(kibibytes(os.getpid()) // 1024)
    for kind, (first, *warm) in seconds.items():
        median, ninth = statistics.median(warm), statistics.quantiles(warm, n=10)[-1]
        print(f"{kind:9} first {first:5.2f} s, then median {median:.2f}, nine in ten {ninth:.2f}", end="")
        print(f", slowest {max(warm):.2f}; {errors[kind]} errors")
    print("MiB after each quarter, with the client:", *(peaks[len(peaks) * n // 4 - 1] for n in (1, 2, 3, 4)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
