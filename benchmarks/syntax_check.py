"""Ask the gate's syntax check about every file of some released trees, each as if it were new. None should be broken.

python benchmarks/syntax_check.py FOLDER...
"""

import sys
from pathlib import Path

from valhalla_audit.gate.parsing import certain_fault
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Request


def main() -> None:
    for folder in map(Path, sys.argv[1:]):
        with open_project(folder, Request(include=("*",))) as project:
            paths = list(project.snapshot.files)
            faults = {path: fault for path in paths if (fault := certain_fault(project.linker, path))}
            partial = sum(bool(project.index.gaps(path)) for path in paths)
        print(f"{folder.name}: {len(paths)} files, {partial} with gaps, {len(faults)} called broken", flush=True)
        for path, fault in faults.items():
            print(f"  {path}:{fault.line}: {fault.reason}")


if __name__ == "__main__":
    main()
