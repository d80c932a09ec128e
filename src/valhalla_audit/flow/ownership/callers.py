"""The calls of a function that allocates for its caller. Each is an allocation site in its turn."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.sites import Site, grouped
from valhalla_audit.flow.ownership.sources import is_private
from valhalla_audit.link.cpp.reading import Reading


def call_sites(analysis: Analysis, function: Function, family: str, most_files: int) -> tuple[list[Site], bool]:
    """The calls that can run nothing but the function, and whether the tree can have no other use of it."""
    key = ("callers", function, family, most_files)
    return analysis.sources.memo(key, lambda: _search(analysis, function, family, most_files))


def _search(analysis: Analysis, function: Function, family: str, most_files: int) -> tuple[list[Site], bool]:
    cpp, sources, most = analysis.cpp, analysis.sources, analysis.effort(family).callers
    if not function.name.isidentifier() or function.has(Trait.MACRO):
        return [], False
    paths = sources.files_using(function) if most_files or is_private(function) else []
    if len(paths) > 1 and (declared := cpp.definitions.declaration(function)).has(Trait.MEMBER):
        paths = [path for path in paths if cpp.includes.sees(path, declared.path)]
    users = sources.mentioning(paths, function.name) if len(paths) <= max(most_files, 1) else []
    is_whole = 0 < len(users) <= most
    if not is_whole:
        users = sources.mentioning([function.path], function.name)[:most]
    sites = [site for user in users if user is not function for site in _calls(analysis, user, function, family)]
    return sites, is_whole and {site.within for site in sites} >= set(users) - {function}


def _calls(analysis: Analysis, user: Function, function: Function, family: str) -> Iterator[Site]:
    reading = analysis.cpp.reading(user)
    for closure, nodes in grouped(reading, partial(_runs, analysis, reading, function)):
        yield Site(user, reading, closure, nodes, analysis.cpp.symbol(function).name, family)


def _runs(analysis: Analysis, reading: Reading, function: Function, node: ir.Call | ir.New) -> bool:
    if not isinstance(node, ir.Call) or ir.called_name(node) != function.name:
        return False
    if analysis.families.allocators.of(reading, node):  # declared, so it is a site already
        return False
    found = analysis.callees(reading, reading.select(node))
    runs = [each for each in found.callees if each.function is function]
    return bool(runs) and (len(found.callees) == 1 or runs[0].confidence == "exact")
