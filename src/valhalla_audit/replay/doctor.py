"""Explains why evidence is thin or a replay sees nothing: the machine, the source, and the build."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from valhalla_audit.locate.binary import Binary, is_same_file
from valhalla_audit.locate.demangled import LAMBDA, comparable
from valhalla_audit.model.chain import Node
from valhalla_audit.model.errors import InputError, ValhallaError
from valhalla_audit.model.text import counted
from valhalla_audit.replay.debugger import QUIET_GDB, Exit, under_gdb
from valhalla_audit.replay.evidence import PackOnDisk, ReplayedEvidence, is_compiled_from
from valhalla_audit.source.cache import cache_folder
from valhalla_audit.source.snapshot import Snapshot, open_tree

_PROGRAMS = {
    "git": ("git", "reading a checkout, and blame"),
    "nm": ("binutils", "--binary and replay"),
    "addr2line": ("binutils", "--binary and replay"),
    "gdb": ("gdb", "replay"),
    "valgrind": ("valgrind", "replay --memory"),
    "ssh-keygen": ("openssh-client", "--sign and --allowed-signers"),
}
_EXAMPLES = 5
_INLINE_QUERIES = 200


class Diagnosis(NamedTuple):
    state: Literal["ok", "note", "problem"]
    subject: str
    finding: str
    advice: tuple[str, ...] = ()


def examine_machine() -> Iterator[Diagnosis]:
    for program, (package, purpose) in _PROGRAMS.items():
        if not (found := shutil.which(program)):
            yield Diagnosis("problem", program, f"not installed; needed only for {purpose}", (f"install {package}",))
        elif program == "gdb" and (error := _gdb_failure()):
            yield Diagnosis("problem", program, str(error), (error.hint,))
        else:
            yield Diagnosis("ok", program, found)
    folder = cache_folder()
    size = 0
    for file in folder.rglob("*"):
        with suppress(OSError):  # another audit may be tidying the cache
            size += file.stat().st_size if file.is_file() else 0
    nearest = next(parent for parent in (folder, *folder.parents) if os.path.lexists(parent))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        yield Diagnosis("ok", "cache", f"{size / 2**20:,.1f} MiB in {folder}; it is safe to delete")
    else:
        yield Diagnosis("problem", "cache", f"{folder} cannot be written, so audits stay slow", ("set VALHALLA_CACHE",))


def examine_source(source: Path, pack: PackOnDisk | None) -> Iterator[Diagnosis]:
    try:
        tree = open_tree(source)
    except InputError as error:
        yield Diagnosis("problem", "source", str(error), (error.hint,))
        return
    if not tree.repository or not tree.commit:
        yield Diagnosis("note", "source", f"{source} stands on no commit, so there is no blame and no permanent link")
    else:
        yield Diagnosis("ok", "source", f"{source} is at commit {tree.commit[:12]}")
        if tree.repository.shallow:
            finding = "the clone is shallow, so blame gives old lines to its first commit"
            yield Diagnosis("problem", "source", finding, ("git fetch --unshallow",))
        snapshot = Snapshot(tree)
        if differing := snapshot.revision.differing:
            finding = f"it differs from that commit in {counted(len(differing), 'file')}"
            yield Diagnosis("note", "source", finding, _examples(differing))
        if gaps := [f"{row.path}: {row.reason}" for row in snapshot.skipped if tree.gaps.get(row.path) == row.reason]:
            yield Diagnosis("note", "source", f"{counted(len(gaps), 'path')} cannot be audited", _examples(gaps))
    if pack and tree.commit and pack.manifest.commit not in ("", tree.commit):
        finding = f"the pack was made at commit {pack.manifest.commit[:12]}"
        yield Diagnosis("problem", "source", finding, ("check that commit out, or see `valhalla verify --drift`",))


def examine_build(binaries: Sequence[Binary], evidence: ReplayedEvidence | None) -> Iterator[Diagnosis]:
    for binary in binaries:
        if binary.has_lines:
            yield Diagnosis("ok", binary.path.name, binary.describe())
        else:
            yield Diagnosis("problem", binary.path.name, binary.describe(), ("build with -g, and do not strip",))
    if evidence is None:
        return
    present, moved = set(), {}
    for binary in binaries:
        for node, symbols in evidence.symbols_in(binary).items():
            if any(is_compiled_from(symbol, node) for symbol in symbols):
                present.add(node)
            elif lines := [symbol.debug_line for symbol in symbols if is_same_file(symbol.debug_path, node.path)]:
                moved[node] = lines[0]
    total = counted(len(evidence.functions), "function")
    yield Diagnosis(
        "ok" if present else "problem", "chain", f"the build has symbols for {len(present):,} of its {total}"
    )

    missing = [node for node in evidence.functions if node not in present]
    # Another `#if` variant or a lambda's sibling stands at other lines in a build that does match.
    drifted = [node for node in missing if node in moved and not node.condition and LAMBDA not in comparable(node.name)]
    inlined = _inlined([node for node in missing if node not in moved], binaries)
    if drifted:
        finding = f"{counted(len(drifted), 'function')} at other lines: other overloads, or a build from other source"
        yield Diagnosis(
            "problem", "chain", finding, _examples([f"{_named(n)}, built at line {moved[n]}" for n in drifted])
        )
    if inlined:
        finding = f"{counted(len(inlined), 'function')} inlined; build with -O0 to observe them"
        yield Diagnosis("note", "chain", finding, _examples([_named(node) for node in inlined]))
    explained = {*drifted, *inlined}
    if absent := [node for node in missing if node not in explained]:
        certain = (
            all(binary.has_lines for binary in binaries) and len(missing) <= _INLINE_QUERIES and shutil.which("gdb")
        )
        cause = "absent from this build" if certain else "with no symbol: hidden, inlined or absent"
        yield Diagnosis(
            "note", "chain", f"{counted(len(absent), 'function')} {cause}", _examples([*map(_named, absent)])
        )


def _gdb_failure() -> ValhallaError | None:
    try:
        with under_gdb(["true"]) as debugger:
            while not isinstance(debugger.resume(), Exit):
                pass
    except ValhallaError as error:
        return error
    return None


def _inlined(nodes: Sequence[Node], binaries: Sequence[Binary]) -> list[Node]:
    """The functions with no symbol for which gdb still finds code."""
    # The names come from a pack and go into gdb's commands, so only the plainest are asked about.
    asked = [node for node in nodes if re.fullmatch(r"[\w:~]+", comparable(node.name))][:_INLINE_QUERIES]
    steps = [step for node in asked for step in (r"echo @@\n", f"break -qualified {comparable(node.name)}")]
    found = set()
    for binary in binaries:
        if asked and binary.has_lines and shutil.which("gdb"):
            command = [*QUIET_GDB, *(word for step in steps for word in ("-ex", step)), str(binary.path)]
            environment = os.environ | {"LC_ALL": "C", "DEBUGINFOD_URLS": ""}
            answers = subprocess.run(command, env=environment, capture_output=True, check=False).stdout.split(b"@@\n")
            found |= {node for node, answer in zip(asked, answers[1:], strict=False) if b"Breakpoint " in answer}
    return [node for node in asked if node in found]


def _named(node: Node) -> str:
    return f"{node.name}  {node.path}:{node.line}" + (f"  (only if {node.condition})" if node.condition else "")


def _examples(items: Sequence[str]) -> tuple[str, ...]:
    more = (f"and {len(items) - _EXAMPLES:,} more",) if len(items) > _EXAMPLES else ()
    return (*items[:_EXAMPLES], *more)
