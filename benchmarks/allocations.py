"""Judge a tree's allocation sites: the verdicts, the CPU time, and a random sample of confident leaks to read.

Run it twice: the second run finds the verdicts in the cache.
"""

import argparse
import random
import time
from collections import Counter
from pathlib import Path

from valhalla_audit.flow.ownership.verdicts import LEAK, LEAK_ON_PATH
from valhalla_audit.pipeline.project import open_project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--sample", type=int, default=0, help="how many confident leaks to print")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with open_project(options.source) as project:
        files = len(project.linker.index.snapshot.files)
        start = time.process_time()
        judgements = project.allocations
        print(f"{len(judgements)} sites in {files} files, {time.process_time() - start:.1f} CPU-s after indexing")
    for verdict, count in Counter(each.row.verdict for each in judgements).most_common():
        print(f"{verdict:>13} {count:6} {count / len(judgements):6.1%}")
    leaks = [
        f for each in judgements for f in each.findings if f.confident and f.rule in (LEAK.rule, LEAK_ON_PATH.rule)
    ]
    for finding in random.Random(options.seed).sample(leaks, min(options.sample, len(leaks))):
        print(f"\n{finding.path}:{finding.line}  {finding.message}")
        print("\n".join(f"    {step.path}:{step.line}  {step.note}" for step in finding.steps))


if __name__ == "__main__":
    main()
