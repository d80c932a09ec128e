"""One replay: the choice between gdb and valgrind."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from valhalla_audit.model.errors import InputError
from valhalla_audit.replay.allocators import allocators_of
from valhalla_audit.replay.chain_run import Progress, replay_chain
from valhalla_audit.replay.evidence import PackOnDisk
from valhalla_audit.replay.memory_run import judge_memory
from valhalla_audit.replay.outcome import ReplayOutcome
from valhalla_audit.replay.valgrind import read_log, run_memcheck


def replay(
    pack: Path, command: Sequence[str], *, memory: bool = False, progress: Progress | None = None
) -> ReplayOutcome:
    """Runs `command` under gdb, or with `memory` under valgrind, whose XML files may stand in its place."""
    if not command:
        raise InputError("replay needs a command to run", "valhalla replay PACK -- python example.py")
    given_logs = all(word.lower().endswith(".xml") for word in command)
    if given_logs and not memory:
        raise InputError(f"{command[0]} is not a command", "add --memory to read valgrind's XML")
    opened = PackOnDisk(pack)
    if not memory:
        return replay_chain(opened.evidence, command, allocators_of(opened.memory_settings()), progress)
    logs = [read_log(Path(word)) for word in command] if given_logs else run_memcheck(command)
    return judge_memory(opened.evidence, logs, shlex.join(command))
