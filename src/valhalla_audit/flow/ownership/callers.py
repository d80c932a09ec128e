"""The calls of a function that allocates for its caller. Each is an allocation site in its turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from posixpath import splitext

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.ownership.sites import AllocationSite, grouped
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.call_sites import CallSite, call_sites
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.words import Holder, any_of, code_of, file_spells, holders_in
from valhalla_audit.model.anchors import Step
from valhalla_audit.source.selection import is_header

MAX_CALLS = 40  # of one function

_LOOPS = any_of("for", "while", "do")
_SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")


class Callers(Struct, frozen=True):
    """The calls that can run nothing but one function. `gaps` are its other uses, and the places that may hide one."""

    sites: tuple[AllocationSite, ...] = ()
    gaps: tuple[Step, ...] = ()


@memoised("fact", Callers())
def callers_of(analysis: Analysis, function: Function, family: str, repeating: bool) -> Callers:
    """A function's calls, as allocation sites. With `repeating`, only those that may show two calls on one object."""
    cpp = analysis.cpp
    nodes: dict[Holder, set[ir.Node]] = defaultdict(set)
    gaps = []
    among = _repeating(cpp, function) if repeating else None
    for found in call_sites(cpp, function, MAX_CALLS, dispatched=False, among=among):
        if isinstance(found, Step):
            gaps.append(found)
        elif found.holder is function:
            continue
        elif found.is_exact and not _is_declared(analysis, found):
            nodes[found.holder].add(found.node)
        else:
            gaps.append(Step(found.holder.path, found.node.line, f"`{function.name}` may run here"))
    sites = (
        AllocationSite(holder, cpp.reading(holder), closure, group, cpp.symbol(function).name, family)
        for holder, wanted in nodes.items()
        for closure, group in grouped(cpp.reading(holder), wanted.__contains__)
    )
    return Callers(tuple(sites), tuple(gaps))


def _repeating(cpp: CppResolver, method: Function) -> Iterator[Holder]:
    """The code that names a method in its own file, and that which may call it twice where its class is named."""
    name, owner = any_of(method.name), cpp.names.owner(method)
    yield from holders_in(cpp, method.path, name)
    mentioning = cpp.catalogue.mentioning(owner.last) if owner else []
    paths = {path for path in mentioning if owner and file_spells(cpp, path, any_of(owner.last))}
    beside = (splitext(path)[0] + suffix for path in paths if is_header(path) for suffix in _SOURCE_SUFFIXES)
    paths |= {path for path in beside if cpp.index.has_file(path) and path in cpp.index.snapshot.files}
    for holder in (each for path in sorted(paths - {method.path}) for each in holders_in(cpp, path, name)):
        code = code_of(cpp, holder)
        first, *others = (match.start() for match in name.finditer(code))
        if others or b"goto" in code or _LOOPS.search(code, 0, first):
            yield holder


def _is_declared(analysis: Analysis, site: CallSite) -> bool:
    """Whether a call is to an allocator that a template lists, and so is a site already."""
    reading = analysis.cpp.reading(site.holder)
    return isinstance(site.node, ir.Call) and analysis.outside.allocators.of(reading, site.node) is not None
