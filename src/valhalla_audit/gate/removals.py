"""Bindings that the change removes or renames while Python still uses them."""

from collections.abc import Iterator

from valhalla_audit.gate.outcome import REMOVED, Block, block
from valhalla_audit.link.linker import Linker
from valhalla_audit.link.python.resolver import PythonResolver
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.text import counted


def still_used(base: Linker, head: Linker, notes: list[str]) -> Iterator[Block]:
    before, after = ({row.python_name: row for row in side.bindings()} for side in (base, head))
    removed = [row for name, row in before.items() if name not in after and not _is_inherited(name, head)]
    if not removed:
        return
    # Today's Python against yesterday's extensions shows which names were meant for them.
    python = PythonResolver(head.index, head.plan, base.natives, head.registries)
    added = [row for name, row in after.items() if name not in before]
    unused = []
    for row in removed:
        uses = python.uses_of(row.python_name)
        for use in uses:
            message = f"{row.python_name} is no longer bound, but {use.note} still uses it"
            subject = f"{row.python_name} {use.note} {head.index.snapshot.line(use.path, use.line).strip()}"
            yield block(REMOVED, subject, use, message, _fix(row, added))
        if not uses:
            unused.append(row.python_name)
    if unused:
        names = ", ".join(unused[:5]) + (", …" if len(unused) > 5 else "")
        notes.append(f"{counted(len(unused), 'binding')} removed, with no use found in this tree's Python: {names}")


def _is_inherited(name: str, linker: Linker) -> bool:
    owner, _, member = name.rpartition(".")
    return any(member in linker.natives.names(base) for base in linker.natives.ancestors(owner))


def _fix(removed: Binding, added: list[Binding]) -> str:
    fix = f"restore the binding, which stood at {removed.binding_path}:{removed.binding_line}, or change this line"
    successors = [row for row in added if removed.native_path and row.native_symbol == removed.native_symbol]
    return f"{fix}; the same native code is now bound as {successors[0].python_name}" if successors else fix
