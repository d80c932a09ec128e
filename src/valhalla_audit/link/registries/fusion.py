"""Which operators each graph-rewriting pass, such as a fusion, matches and which it creates."""

from collections.abc import Iterator, Sequence
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.link.cpp.types import outer_scope
from valhalla_audit.link.registries.entries import RegistryEntry
from valhalla_audit.link.registries.registries import Registries
from valhalla_audit.model.operators import Rewrite
from valhalla_audit.templates.registries import Registry


def rewrites(registries: Registries) -> list[Rewrite]:
    return registries.cpp.index.remember("rewrites", list[Rewrite], lambda: _rewrites(registries))


def _rewrites(registries: Registries) -> list[Rewrite]:
    tables = [each for each in registries.tables.values() if isinstance(each, Registry) and each.purpose == "pass"]
    paths = {entry.path for table in tables for same in registries.by_key(table.id).values() for entry in same}
    derived = registries.cpp.index.derived
    found = derived.each("passes", list[Rewrite], sorted(paths), partial(_in_file, registries))
    return sorted(row for rows in found.values() for row in rows)


def _in_file(registries: Registries, path: str) -> list[Rewrite]:
    """The rows of one file. A function outside classes is credited to a pass only if the file has no other pass."""
    entries = [each.entry for each in registries.in_file(path) if each.purpose == "pass"]
    passes = {_pass_of(each): registries.tables[each.table] for each in entries}
    backend, catalogue = registries.backends.holding(path).backend, registries.cpp.catalogue
    row = partial(Rewrite, backend=backend, path=path)
    rows = [row(name=_pass_of(each), role="matches", operator=each.key, line=each.line) for each in entries]
    for function in catalogue.definitions(path):
        owner = "::".join(outer_scope(function))
        is_shared = len(passes) == 1 and registries.cpp.names.owner(function) is None
        for name, table in passes.items():
            if isinstance(table, Registry) and (is_shared or owner == name):
                made = _made(registries, function, table.makes)
                rows += (row(name=name, role="makes", operator=key, line=line) for key, line in made)
    return list({(each.name, each.role, each.operator): each for each in reversed(rows)}.values())


def _pass_of(entry: RegistryEntry) -> str:
    return entry.target.rpartition("::")[0] or entry.target


def _made(registries: Registries, function: Function, makers: Sequence[str]) -> Iterator[tuple[str, int]]:
    cpp = registries.cpp
    if any(cpp.bodies.mentions(function, word) for word in makers):
        reading = cpp.reading(function)
        for call in (node for node in reading.nodes if isinstance(node, ir.Call) and node.arguments):
            given = call.arguments[0]
            given = (given.local.value or given) if isinstance(given, ir.Name) and given.local else given
            if ir.called_name(call) in makers and (key := registries.keys.value(reading, given)):
                yield key.text, given.line
