"""Files that the change puts out of the analysis's reach."""

import ast
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.gate.outcome import UNPARSED, Block, block
from valhalla_audit.index.index import Index
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.coverage import Gap
from valhalla_audit.pack.manifest import MANIFEST
from valhalla_audit.source.changes import Changes

# No compiler takes these, whereas other gaps in C++ may be valid code that the grammar lacks.
_MALFORMED = re.compile(r"unbalanced brace|#\w+ without #\w+")
_C_STACK_DEPTH = 1_000  # `ast` recurses in C, where the depth that an open project allows would crash
_FIX = "correct the syntax. If it is valid, have the base's valhalla.toml describe the macro or exclude the file"


def unparsed(changes: Changes, base: Index, head: Index, notes: list[str]) -> Iterator[Block]:
    yield from _hidden(changes, head)
    for path, before in changes.touched.items():
        gaps, old = head.gaps(path), base.gaps(before) if before else []
        if head.snapshot.files[path].language == "cpp":
            fault = _native_fault(gaps, old, is_new=not before)
        else:
            fault = python_fault(head.snapshot.text(path), gaps)
            if fault and before and python_fault(base.snapshot.text(before), old):
                fault = None
        if fault:
            message = f"{path} {'no longer parses' if before else 'does not parse'}: {fault.reason}"
            yield block(UNPARSED, path, Step(path, fault.line), message, _FIX)
        elif len(gaps) > len(old):
            notes.append(f"{path} is only partly analysed: at line {gaps[0].line}, {gaps[0].reason}")


def unfinished(changes: Changes, base: Linker, head: Linker) -> Iterator[Block]:
    """Set-up code that has come to pass a limit, and so could hide a binding from the register."""
    known = Counter((path, gap.reason) for path, gap in base.natives.table.gaps)
    for path, gap in head.natives.table.gaps:
        before = (changes.touched.get(path) or path, gap.reason)
        known[before] -= 1
        if known[before] < 0:
            fix = "split that code, or exclude the file in the base's valhalla.toml"
            yield block(UNPARSED, path, Step(path, gap.line), f"{path} is not read to its end, so {gap.reason}", fix)


def _hidden(changes: Changes, head: Index) -> Iterator[Block]:
    """Files that are still there but no longer read: made binary, or dressed up as a pack or a virtual environment."""
    root = head.snapshot.root
    reasons = {row.path: row.reason for row in head.snapshot.skipped}
    for path in changes.lost:
        if (root / path).is_file() and not (root / path).is_symlink():
            in_pack = any((root / folder / MANIFEST).exists() for folder in Path(path).parents[:-1])
            if reason := reasons.get(path, "its folder passes for a pack" if in_pack else ""):
                fix = "undo that, or exclude the file in the base's valhalla.toml"
                yield block(UNPARSED, path, Step(path, 0), f"{path} is no longer analysed: {reason}", fix)


def _native_fault(gaps: list[Gap], old: list[Gap], is_new: bool) -> Gap | None:
    if gaps and not old and not is_new:
        return gaps[0]
    grave, grave_before = (
        [gap for gap in each if not gap.line or _MALFORMED.match(gap.reason)] for each in (gaps, old)
    )
    return grave[0] if len(grave) > len(grave_before) else None


def python_fault(text: bytes, gaps: list[Gap]) -> Gap | None:
    """Each parser corrects the other: the grammar passes bad indentation, and this Python lacks newer syntax."""
    if gaps and not gaps[0].line:
        return gaps[0]
    limit = sys.getrecursionlimit()
    try:
        sys.setrecursionlimit(_C_STACK_DEPTH)
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text.decode())
    except SyntaxError as error:
        if gaps or isinstance(error, IndentationError):
            return Gap(error.lineno or 1, error.lineno or 1, error.msg)
    except (ValueError, RecursionError, MemoryError):
        return gaps[0] if gaps else None
    finally:
        sys.setrecursionlimit(limit)
    return None
