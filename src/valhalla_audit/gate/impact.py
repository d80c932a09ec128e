"""The public Python APIs that can reach the native code that changed."""

from collections import defaultdict
from collections.abc import Iterator

from valhalla_audit.chains.callers import climb
from valhalla_audit.gate.changes import Changes
from valhalla_audit.gate.outcome import Impact, Reach
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol

_CALLERS = 400  # looked at beyond the changed functions themselves


def measure_impact(changes: Changes, linker: Linker) -> Impact:
    changed = list(dict.fromkeys(_changed(changes, linker)))
    if not changed:
        return Impact(0, [], False)
    graph, truncated = climb(linker, changed, len(changed) + _CALLERS)
    callers = defaultdict(list)
    for source, target in graph.hops:
        callers[target].append(source)
    reaching: dict[Symbol, set[str]] = defaultdict(set)
    for start in changed:
        pending, seen = [start], {start}
        for symbol in pending:
            reaching[symbol].add(start.name)
            pending += [caller for caller in callers[symbol] if caller not in seen]
            seen.update(callers[symbol])
    apis: dict[str, Reach] = {}
    for symbol, names in sorted(reaching.items()):
        if name := _public_name(symbol, linker):
            others = apis[name].changed if name in apis else ()
            apis[name] = Reach(name, symbol.path, symbol.line, tuple(sorted(names.union(others))))
    return Impact(len(changed), sorted(apis.values()), truncated)


def _changed(changes: Changes, linker: Linker) -> Iterator[Symbol]:
    native = [path for path in changes.touched if linker.index.snapshot.files[path].language == "cpp"]
    for path in native:
        for function in linker.cpp.catalogue.definitions(path):
            if changes.covers(path, function.line, function.end_line):
                yield linker.cpp.frame(function).symbol
    for entry in linker.natives.table.entries if native else ():
        if entry.row.binding_path in changes.touched:
            symbol = linker.natives.frame(entry).symbol
            if changes.covers(symbol.path, symbol.line, symbol.end_line):
                yield symbol


def _public_name(symbol: Symbol, linker: Linker) -> str:
    """The shortest name with no private part that Python can use for a symbol; empty when it has none."""
    if symbol.role not in ("python", "glue"):
        return ""
    parts = symbol.name.split(".")
    # A package may lift a function, or a class with its method, out of the module that defines it.
    lifted = [
        parts[:depth] + parts[-own:] for depth in range(1, len(parts)) for own in (1, 2) if depth + own <= len(parts)
    ]
    for name in (".".join(each) for each in lifted if all(map(_is_public, each))):
        if any(frame.symbol == symbol for frame in linker.python.entries(name)):
            return name
    return symbol.name if symbol.role == "glue" and all(map(_is_public, parts)) else ""


def _is_public(name: str) -> bool:
    return name.isidentifier() and (not name.startswith("_") or (name.startswith("__") and name.endswith("__")))
