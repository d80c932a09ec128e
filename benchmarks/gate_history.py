"""Replay the gate over consecutive commits, each against its parent, and print every block for reading.

    python benchmarks/gate_history.py CHECKOUT [COMMITS]

The checkout is cloned into a temporary folder, and is not changed.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile


def git(folder: str, *arguments: str) -> str:
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(checkout: str, count: str = "20") -> None:
    commits = git(checkout, "rev-list", "--first-parent", "--reverse", f"--max-count={count}", "HEAD").split()
    blocked, seconds = 0, []
    with tempfile.TemporaryDirectory() as clone:
        git(".", "clone", "--quiet", "--shared", "--no-checkout", checkout, clone)
        for commit in commits:
            git(clone, "checkout", "--quiet", "--force", commit)
            started = cpu_seconds()
            command = [sys.executable, "-m", "valhalla_audit", "gate", clone, "--base", "HEAD^", "--format", "json"]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if not done.stdout:
                sys.exit(f"{commit}: {done.stderr}")
            decision = json.loads(done.stdout)
            blocked += not decision["passed"]
            changed = decision["impact"]["changed_functions"]
            seconds.append(cpu_seconds() - started)
            print(f"{commit[:10]} {seconds[-1]:5.1f} CPU-s, {changed} native functions changed", flush=True)
            for block in decision["blocks"]:
                print(f"  BLOCK {block['path']}:{block['line']}: {block['rule']}: {block['message']}")
            for note in decision["notes"]:
                print(f"  note: {note}")
    print(f"{blocked} of {len(commits)} commits blocked; the median took {statistics.median(seconds):.1f} CPU-s")


if __name__ == "__main__":
    main(*sys.argv[1:])
