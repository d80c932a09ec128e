"""Files that the change puts out of the analysis's reach."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.gate.breakage import native_fault, python_fault
from valhalla_audit.gate.outcome import UNPARSED, Block, block
from valhalla_audit.index.index import Index
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.coverage import Gap
from valhalla_audit.pack.manifest import MANIFEST
from valhalla_audit.source.changes import Changes
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.selection import is_swig, written_from

_UNDO = "undo that, or exclude the file in the base's valhalla.toml"


def unparsed(changes: Changes, base: Linker, head: Linker, notes: list[str]) -> Iterator[Block]:
    """A block for each file that is newly unread or certainly broken. Any other new gap is a note."""
    yield from _hidden(changes, head.index)
    for path, before in changes.touched.items():
        gaps, old = head.index.gaps(path), base.index.gaps(before) if before else []
        fault = certain_fault(head, path, base.index.snapshot.text(before) if before else b"")
        if fault and not (before and certain_fault(base, before, base.index.snapshot.text(before))):
            message = f"{path} {'no longer parses' if before else 'does not parse'}: {fault.reason}"
            yield block(UNPARSED, path, Step(path, fault.line), message, "correct the syntax")
        elif before and _is_unread(gaps) and not _is_unread(old):
            yield block(UNPARSED, path, Step(path, 0), f"{path} is no longer analysed: {gaps[0].reason}", _UNDO)
        elif len(gaps) > len(old):
            gap = next((each for each in gaps if changes.covers(path, each.line, each.end_line)), gaps[0])
            notes.append(f"{path} is only partly analysed: {f'at line {gap.line}, ' * bool(gap.line)}{gap.reason}")


def certain_fault(linker: Linker, path: str, before: bytes = b"") -> Gap | None:
    """A certain syntax error in a file, if it has one. `before` is the file's earlier text, if any."""
    index = linker.index
    text = index.snapshot.text(path)
    if is_swig(path) or written_from(path) != path or path in index.snapshot.followed:
        return None  # no compiler reads it as it stands, or it is not the project's own
    if index.snapshot.files[path].language == "cpp":
        return native_fault(path, text, before, lambda name: [each.body for each in linker.cpp.bodies.defines(name)])
    return python_fault(text, index.gaps(path)) if path.lower().endswith((".py", ".pyi")) else None


def _is_unread(gaps: list[Gap]) -> bool:
    return bool(gaps) and not gaps[0].line


def unfinished(changes: Changes, base: Linker, head: Linker) -> Iterator[Block]:
    """A block for binding code that newly passes a limit, and so could hide a binding from the register."""
    known = Counter((path, gap.reason) for path, gap in base.natives.table.gaps)
    for path, gap in head.natives.table.gaps:
        before = (changes.touched.get(path) or path, gap.reason)
        known[before] -= 1
        if known[before] < 0:
            fix = "split that code, or exclude the file in the base's valhalla.toml"
            yield block(UNPARSED, path, Step(path, gap.line), f"{path} is not read to its end, so {gap.reason}", fix)


def _hidden(changes: Changes, head: Index) -> Iterator[Block]:
    """Files that are still there but no longer read: made binary, or dressed up as a pack or a virtual environment."""
    tree = head.snapshot.tree
    reasons = {row.path: row.reason for row in head.snapshot.skipped}

    def is_there(path: str) -> bool:
        if isinstance(tree, CommitTree):
            return path in tree.blobs and path not in tree.gaps
        return (tree.root / path).is_file() and not (tree.root / path).is_symlink()

    for path in filter(is_there, changes.lost):
        in_pack = any(is_there((folder / MANIFEST).as_posix()) for folder in Path(path).parents[:-1])
        if reason := reasons.get(path, "its folder passes for a pack" if in_pack else ""):
            yield block(UNPARSED, path, Step(path, 0), f"{path} is no longer analysed: {reason}", _UNDO)
