"""A program under gdb. Its output goes to standard error, which leaves standard output to the results."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from valhalla_audit.model.errors import CannotCheckError, InputError

# No start-up file, no script that a library carries, and no download of debug information.
QUIET_GDB = ("gdb", "-nx", "-batch", "-iex", "set auto-load off")
_SILENT = (f"set logging file {os.devnull}", "set logging redirect on", "set logging enabled on")
_STDERR = 2


class BreakpointHit(Struct, tag="Hit"):
    """A thread stands at a watched address."""

    address: int
    thread: int
    stack_pointer: int


class Loaded(Struct, tag=True):
    """The process has loaded or dropped code, or has been `replaced` by another program."""

    process: int
    replaced: bool


class Exit(Struct, tag=True):
    """The program has ended. The status is minus the signal's number when one ended it."""

    status: int


class _Answer(Struct):
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str = ""


class Debugger:
    """The client of `gdb_agent.py`. To watch an address is to set a breakpoint there.

    Several users may watch one address; it is watched until the last of them lets go.
    """

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests = requests
        self._answers = answers
        self._watchers: Counter[int] = Counter()

    def resume(self) -> BreakpointHit | Loaded | Exit:
        event: BreakpointHit | Loaded | Exit = msgspec.json.decode(
            self._ask("resume"), type=BreakpointHit | Loaded | Exit
        )
        return event

    def watch(self, addresses: Iterable[int]) -> None:
        added = Counter(addresses)
        self._ask("watch", *(added.keys() - self._watchers.keys()))
        self._watchers += added

    def unwatch(self, addresses: Iterable[int]) -> None:
        before = set(self._watchers)
        self._watchers -= Counter(addresses)
        self._ask("unwatch", *(before - self._watchers.keys()))

    def forget(self, addresses: range) -> None:
        """Drops the watches on code that has been unloaded."""
        self.unwatch([address for address in self._watchers.elements() if address in addresses])

    def stack(self, depth: int) -> list[int]:
        """Where the thread stands, then each return address."""
        return msgspec.json.decode(self._ask("stack", depth), type=list[int])

    def registers(self, *names: str) -> list[int]:
        return msgspec.json.decode(self._ask("registers", *names), type=list[int])

    def word(self, address: int) -> int:
        """Eight bytes of the program's memory; 0 where there is none."""
        return msgspec.json.decode(self._ask("word", address), type=int)

    def _ask(self, *request: str | int) -> msgspec.Raw:
        with suppress(BrokenPipeError):
            self._requests.write(msgspec.json.encode(request) + b"\n")
        if not (line := self._answers.readline()):
            raise CannotCheckError(
                "gdb ended before the program did", "it must be built with Python: see `valhalla doctor`"
            )
        answer = msgspec.json.decode(line, type=_Answer)
        if answer.error:
            cause = " ".join(answer.error.split())
            raise CannotCheckError(f"gdb cannot follow the program: {cause}", "in a container, allow ptrace")
        return answer.value


@contextmanager
def under_gdb(command: Sequence[str]) -> Iterator[Debugger]:
    """A debugger for a command, which starts at the first `resume` and is killed if it still runs at the end."""
    check_runnable("gdb", command)
    agent_reads, requests = os.pipe()
    answers, agent_writes = os.pipe()
    settings = [word for setting in _SILENT for word in ("-iex", setting)]
    agent = str(Path(__file__).with_name("gdb_agent.py"))
    # Through the shell's exec, since gdb itself cannot start a script, which is what `python` often is.
    program = ("/bin/sh", "-c", 'exec "$@"', "sh", *command)
    environment = {"VALHALLA_GDB_PIPES": f"{agent_reads} {agent_writes}", "DEBUGINFOD_URLS": "", "SHELL": "/bin/sh"}
    sys.stderr.flush()
    with (
        subprocess.Popen(
            [*QUIET_GDB, *settings, "-x", agent, "--args", *program],
            env=os.environ | environment,
            stdout=_STDERR,
            pass_fds=(agent_reads, agent_writes),
        ) as gdb,
        os.fdopen(requests, "wb", buffering=0) as request_pipe,
        os.fdopen(answers, "rb") as answer_pipe,
    ):
        os.close(agent_reads)
        os.close(agent_writes)
        try:
            yield Debugger(request_pipe, answer_pipe)
        finally:
            gdb.kill()


def check_runnable(tool: str, command: Sequence[str]) -> None:
    if not shutil.which(command[0]):
        raise InputError(f"there is no program named {command[0]}")
    if sys.platform != "linux":
        raise CannotCheckError("replay needs Linux", "the pack's docker/Dockerfile has a stage for it")
    if not shutil.which(tool):
        raise CannotCheckError(
            f"replay needs {tool}, which is not installed", "`valhalla doctor` lists what is missing"
        )


def ending(status: int) -> str:
    """How a program ended, to follow its name in a sentence."""
    return f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
