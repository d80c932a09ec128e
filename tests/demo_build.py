"""The demo framework, compiled once for the whole test run, and the rule for programs that a machine may lack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parent.parent / "fixtures" / "demo"


def require(*programs):
    """Skips the test when a program is missing, except in CI, where everything must run."""
    if missing := [program for program in programs if not shutil.which(program)]:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {' and '.join(missing)}")


@pytest.fixture(scope="session")
def built_demo(tmp_path_factory):
    """A copy of the demo with `ember/_core.so` built for the CPU, with debug information. Do not change it."""
    require("make", "g++")
    folder = shutil.copytree(DEMO, tmp_path_factory.mktemp("built") / "demo", ignore=shutil.ignore_patterns("*.so"))
    subprocess.run(["make", "-s", "-C", folder, f"PYTHON={sys.executable}"], check=True)
    return folder
