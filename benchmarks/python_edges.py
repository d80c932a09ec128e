"""Compare Python's static edges with the calls that a program really makes.

    python benchmarks/python_edges.py PACKAGE_FOLDER PROGRAM.py [--python INTERPRETER] [--show N]

The program must import the package from that folder. Each call that it makes from one of the package's functions to
another is looked up in the caller's expansion, with nothing known of the caller's own arguments. Generators, lambdas
and special methods are left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from valhalla_audit.link.frames import Frame
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Request

RECORDER = """
import inspect, json, runpy, sys
root, program, output = sys.argv[1:]
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
calls = set()
def record(frame, event, _):
    if event == "call" and frame.f_back:
        calls.add((frame.f_back.f_code, frame.f_back.f_lineno, frame.f_code))
sys.setprofile(record)
runpy.run_path(program, run_name="__main__")
sys.setprofile(None)
rows = {
    (a.co_filename[len(root):], line, b.co_filename[len(root):], b.co_firstlineno, b.co_name)
    for a, line, b in calls
    if a.co_filename.startswith(root) and b.co_filename.startswith(root) and "<lambda>" not in a.co_qualname
    if a.co_flags & b.co_flags & inspect.CO_OPTIMIZED
    if not b.co_flags & RESUMABLE and not b.co_name.startswith(("<", "__"))
}
json.dump(sorted(rows), open(output, "w"))
"""
DECORATOR_LINES = 20  # the interpreter counts a function from its first decorator


def observed_calls(folder: Path, program: Path, interpreter: str) -> list[list]:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "calls.json")
        command = [interpreter, "-B", "-c", RECORDER, f"{folder}/", str(program), str(output)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(output.read_text())


def outcome(caller: Frame, line: int, path: str, first_line: int, name: str) -> str:
    expansion = caller.expand()
    namesakes = [edge for edge in expansion.edges if edge.line == line and edge.target.symbol.name.endswith(f".{name}")]
    for edge in namesakes:
        if edge.target.symbol.path == path and 0 <= edge.target.symbol.line - first_line < DECORATOR_LINES:
            return f"{edge.confidence} edge"
    if any(stop.line == line for stop in expansion.stops):
        return "stop"
    return "edge to another definition of that name" if namesakes else "nothing"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("program", type=Path)
    parser.add_argument("--python", default=sys.executable, help="an interpreter of version 3.11 or later")
    parser.add_argument("--show", type=int, default=0, help="how many calls of each outcome to list")
    options = parser.parse_args()
    outcomes = defaultdict(list)
    with open_project(options.folder, Request(exclude=("include/",))) as project:
        for path, line, *callee in observed_calls(options.folder, options.program, options.python):
            if caller := project.linker.python.at(path, line):
                outcomes[outcome(caller, line, *callee)].append(f"{path}:{line} {callee[2]} in {callee[0]}")
    total = sum(map(len, outcomes.values()))
    for name, places in sorted(outcomes.items()):
        print(f"{len(places):6} {len(places) / total:6.1%} {name}", *places[: options.show], sep="\n         ")


if __name__ == "__main__":
    main()
