"""The calls of a function that allocates for its caller. Each is an allocation site in its turn."""

from __future__ import annotations

from collections import defaultdict
from functools import partial

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.sites import Site, grouped
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.call_sites import CallSite, call_sites
from valhalla_audit.link.cpp.words import Holder, any_of, code_of
from valhalla_audit.model.anchors import Step

MAX_CALLS = 40  # of one function

_LOOPS = any_of("for", "while", "do")


class Callers(Struct, frozen=True):
    """The calls that can run nothing but the function. `gaps` are its other uses, and the places that may hide one."""

    sites: tuple[Site, ...] = ()
    gaps: tuple[Step, ...] = ()


@memoised("fact", Callers())
def callers_of(analysis: Analysis, function: Function, family: str, repeating: bool) -> Callers:
    """With `repeating`, only in its own file, and where the text leaves room for a second call."""
    cpp = analysis.cpp
    nodes: dict[Holder, set[ir.Node]] = defaultdict(set)
    gaps = []
    within = partial(_may_repeat, analysis, function) if repeating else None
    for found in call_sites(cpp, function, MAX_CALLS, dispatched=False, within=within):
        if isinstance(found, Step):
            gaps.append(found)
        elif found.holder is function:
            continue
        elif found.is_exact and not _is_declared(analysis, found):
            nodes[found.holder].add(found.node)
        else:
            gaps.append(Step(found.holder.path, found.node.line, f"`{function.name}` may run here"))
    sites = (
        Site(holder, cpp.reading(holder), closure, group, cpp.symbol(function).name, family)
        for holder, wanted in nodes.items()
        for closure, group in grouped(cpp.reading(holder), wanted.__contains__)
    )
    return Callers(tuple(sites), tuple(gaps))


def _may_repeat(analysis: Analysis, function: Function, holder: Holder) -> bool:
    if holder.path == function.path:
        return True
    code = code_of(analysis.cpp, holder)
    places = [match.start() for match in any_of(function.name).finditer(code)]
    return len(places) != 1 or b"goto" in code or bool(_LOOPS.search(code, 0, places[0]))


def _is_declared(analysis: Analysis, site: CallSite) -> bool:
    """A call of a declared allocator is a site already."""
    reading = analysis.cpp.reading(site.holder)
    return isinstance(site.node, ir.Call) and analysis.families.allocators.of(reading, site.node) is not None
