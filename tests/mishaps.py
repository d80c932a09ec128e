"""Runs the real command in a process of its own, and has something go wrong at an exact moment.

A moment is one of Python's audit events, such as the opening of a file, so it names nothing inside Valhalla.
"""

import ctypes
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_PATIENCE = 60  # seconds; only a hang or an orphan takes them


def suffer(*arguments, at=None, within="main", does="", file_size=None):
    """`at` is a pattern for "event first-argument ...". The first time that it fits, the code in `does` runs.

    `within` is "main", or "child" for a forked process. With `file_size`, no file can grow past so many bytes.
    This returns only when every process that shares the command's output has ended.
    """
    with tempfile.TemporaryDirectory() as folder:
        came = Path(folder, "came")
        terms = json.dumps([at, within, does, file_size, str(came)])
        command = [sys.executable, __file__, terms, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
            try:
                output, errors = process.communicate(timeout=_PATIENCE)
            except BaseException:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert came.exists() or not at, f"the moment never came: {errors}"
    return subprocess.CompletedProcess(arguments, process.returncode, output, errors)


def _obey_permissions():
    """Root does so only without its capabilities."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0


def _drive(at, within, does, file_size, came):
    from valhalla_audit.cli.app import main

    first = os.getpid()

    def watch(event, details):
        if (os.getpid() == first) == (within == "main") and event in at:
            words = [os.fspath(each) for each in details if isinstance(each, str | Path)]
            if re.match(at, " ".join([event, *words])):
                try:
                    os.mkdir(came)  # noqa: PTH102 - only one process can
                except FileExistsError:
                    return
                exec(does, globals(), {"main": first})

    os.sched_getaffinity = lambda _: {0, 1}  # so that there are other processes on any machine
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background inherits it as ignored
    _obey_permissions()
    if file_size is not None:
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    if at:
        sys.addaudithook(watch)
    main()


if __name__ == "__main__":
    _drive(*json.loads(sys.argv.pop(1)))
