"""A use after release, and a release too many: of what a function allocates, is given, or only borrows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.cpython import REFERENCE, is_called_by_python, runs_once
from valhalla_audit.flow.outside import NEW, NEW_ARRAY
from valhalla_audit.flow.ownership.callers import callers_of
from valhalla_audit.flow.ownership.holders import keeping
from valhalla_audit.flow.ownership.loans import loans_in
from valhalla_audit.flow.ownership.query import BlockQuery, Origin, query_from
from valhalla_audit.flow.ownership.sites import AllocationSite
from valhalla_audit.flow.ownership.state import LIVE, RELEASED, BlockState
from valhalla_audit.flow.ownership.summaries import MAX_CALL_DEPTH
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.confidence import Kind, Reason, holding, unfinished, violation
from valhalla_audit.flow.paths.exploration import ExploredPaths, PathEnd
from valhalla_audit.flow.paths.state import Event
from valhalla_audit.flow.paths.values import RESULT, Held, Location, is_remote
from valhalla_audit.flow.sources import local_of
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.findings import Finding

DOUBLE_RELEASE = Kind("memory-double-release", "error", "Memory, a reference or a handle is released once too often.")
USE_AFTER_RELEASE = Kind(
    "memory-use-after-release", "error", "Memory, an object or a handle is used after its release."
)
KINDS = (DOUBLE_RELEASE, USE_AFTER_RELEASE)

MAX_HANDING = 2  # deep, out to the callers that are handed a borrowed singleton

_MAY_RELEASE = re.compile(r"free|del|destroy|release|close|dealloc|dispose", re.IGNORECASE)  # only these are read


class Misuse(Struct, frozen=True):
    """A use after release or a release too many, as it will be reported."""

    kind: Kind
    message: str
    state: BlockState
    reasons: frozenset[Reason]
    line: int


def shortfall(analysis: Analysis, site: AllocationSite, outcome: PathEnd[BlockState]) -> tuple[str, set[Reason]] | None:
    """What is wrong, when a path ends with fewer references to a counted object than it has handed out."""
    state, function = outcome.state, site.within
    is_exact = site.allocator is None or site.allocator.acquires is None
    if site.family not in analysis.outside.counted or not is_exact or state.lent or state.doubt or state.misuse:
        return None
    if state.count < 0:
        return f"is given to {state.owner}, though the function owns no reference to give", set()
    if site.closure or not isinstance(function, Function):
        return None
    is_result = state.cells.get((RESULT,)) is Held.BLOCK and is_called_by_python(analysis, function)
    if is_result and not state.count:
        return "is returned to Python, though the function owns no reference to give", set()
    is_borrowed = state.release is None and not state.owner
    for at in state.holders() if is_borrowed and state.count == is_result else ():
        is_field = is_remote(at) and state.cells[at] is Held.BLOCK
        kept = keeping(analysis, at, Held.BLOCK, site.family) if is_field else None
        if kept and kept.verdict == "released" and kept.release and kept.release.family == site.family:
            return f"is stored in `{kept.owner}`, which is released, with no reference for it", {Reason.LASTING}
    return None


def faults(
    analysis: Analysis, site: AllocationSite, outcomes: Sequence[PathEnd[BlockState]], what: str
) -> list[Misuse]:
    """The surest and shortest misuse of each kind on these paths. `what` names the block."""
    found = [fault for each in outcomes if not each.state.doubt and (fault := _fault(analysis, site, each, what))]
    found.sort(key=lambda each: (len(each.reasons), len(each.state.events())))
    return list({each.kind: each for each in reversed(found)}.values())


def _fault(analysis: Analysis, site: AllocationSite, outcome: PathEnd[BlockState], what: str) -> Misuse | None:
    state, kind, reasons = outcome.state, DOUBLE_RELEASE, set[Reason]()
    line = state.misuse.line if state.misuse else state.trail.line if state.trail else site.within.line
    has_more = (state.lent and state.shared) or (state.retained and not state.release)  # references, from a callee
    if state.misuse and state.misuse.kind == "use":
        kind, wrong = USE_AFTER_RELEASE, f"is used at line {line}, after its release"
        if site.family in analysis.outside.counted and site.api and (site.allocator is None or site.allocator.shared):
            reasons = {Reason.MAY_BE_SHARED}
    elif state.misuse and not has_more:
        unowned = f"is dropped at line {line}, though the function does not own it"
        wrong = "is released twice" if state.release else unowned
    elif short := shortfall(analysis, site, outcome):
        wrong, reasons = short
    else:
        return None
    is_once = isinstance(site.within, Function) and runs_once(analysis, site.within)
    general = holding({Reason.NOT_UNDERSTOOD: not site.reading.body.whole, Reason.RUNS_ONCE: is_once})
    return Misuse(kind, f"{what} {wrong}", state, state.reasons | reasons | general, line)


def check(analysis: Analysis, function: Function) -> Iterator[Finding]:
    """The misuses that start at a release, or at a borrowed reference. Those of an allocation go with its verdict."""
    reading = analysis.cpp.reading(function)
    for node, position, family in _releases(analysis, reading):
        operand = node.operand if isinstance(node, ir.Delete) else node.arguments[position]
        site = AllocationSite(function, reading, None, (node,), "", family)
        query = query_from(analysis, family, site.nodes, Origin("release", argument=position))
        yield from _follow(analysis, site, query, BlockState(), f"`{spell(ir.bare(operand))}`")
    for loan in loans_in(analysis, function):
        site = AllocationSite(function, reading, None, loan.nodes, "", REFERENCE)
        query = query_from(analysis, REFERENCE, site.nodes, Origin("loan", loan.allocator))
        start = _borrowing(function, loan.holder, loan.name) if loan.holder else BlockState()
        singleton = loan.name if loan.name in analysis.outside.singletons else ""
        yield from _follow(
            analysis, site, structs.replace(query, singleton=singleton), start, f"the borrowed `{loan.name}`"
        )


def _borrowing(function: Function, holder: Location, name: str) -> BlockState:
    trail = Event(None, function.path, function.line, f"`{function.name}` only borrows `{name}`")
    reasons = frozenset({Reason.IMMORTAL} if holder == (name,) else ())
    return BlockState({holder: Held.BLOCK}, RELEASED, reasons=reasons, trail=trail, count=0, shared=True)


def _follow(
    analysis: Analysis, site: AllocationSite, query: BlockQuery, start: BlockState, what: str, levels: int = MAX_HANDING
) -> Iterator[Finding]:
    routine, function = analysis.routine(site.reading), site.within

    def handed(paths: ExploredPaths[BlockState]) -> tuple[PathEnd[BlockState], ...]:
        returning = (each for each in paths.outcomes if each.state.cells.get((RESULT,)) is Held.BLOCK)
        return tuple(each for each in returning if query.singleton and not each.state.count and not each.state.lent)

    is_release = query.origin is not None and query.origin.kind == "release"
    at = routine.points_with(site.nodes) if is_release else None
    paths = analysis.explore(routine, start, structs.replace(query, coarse=True), at)
    if paths.is_whole and not faults(analysis, site, paths.outcomes, what) and not handed(paths):
        return
    paths, name = analysis.explore(routine, start, query), analysis.cpp.symbol(function).name
    found = faults(analysis, site, paths.outcomes, what)
    for fault in found:
        condition = conjoin(analysis.cpp.catalogue.condition(function.path, fault.line), fault.state.condition)
        place = Step(function.path, fault.line)
        yield violation(fault.kind, fault.reasons, fault.message, place, fault.state.steps(), name, what, condition)
    if not found and not paths.is_whole:
        yield unfinished(DOUBLE_RELEASE, Step(function.path, function.line), name)
    if not found and levels and handed(paths) and isinstance(function, Function):
        origin = Origin("loan", wrapper=routine, handed=handed(paths)[:1])
        for call in (each for each in callers_of(analysis, function, site.family, False).sites if not each.closure):
            outer = structs.replace(query, origins=call.nodes, origin=origin)
            yield from _follow(analysis, call, outer, BlockState(), what, levels - 1)


def _releases(analysis: Analysis, reading: Reading) -> Iterator[tuple[ir.Call | ir.Delete, int, str]]:
    """The releases of a variable or a field that is named again, each with the argument and its family."""
    allows = analysis.cpp.catalogue.configuration.allows
    for node in ir.walk(reading.body.block, lambdas=False):
        found = _released_by(analysis, reading, node) if isinstance(node, ir.Call | ir.Delete) else None
        if found and isinstance(node, ir.Call | ir.Delete) and allows(reading.condition(node)):
            operand = ir.bare(node.operand if isinstance(node, ir.Delete) else node.arguments[found[0]])
            is_plain = all(isinstance(each, ir.Name | ir.Member | ir.Cast) for each in ir.walk(operand))
            word = operand.last if isinstance(operand, ir.Name) else getattr(operand, "name", "")
            routine = analysis.routine(reading)
            after = (each for point in routine.points_with([node]) for each in point.next)
            if is_plain and word != "this" and any(routine.is_used(word, each) for each in after):
                yield node, *found


def _released_by(analysis: Analysis, reading: Reading, node: ir.Call | ir.Delete) -> tuple[int, str] | None:
    if isinstance(node, ir.Delete):
        return 0, NEW_ARRAY if node.array else NEW
    if table := analysis.outside.releasers.of(reading, node):
        is_last = table.destroys or table.family not in analysis.outside.counted
        is_plain = is_last and not (table.later or table.clears or table.by_address)
        return (table.argument, table.family) if is_plain and table.argument < len(node.arguments) else None
    # A helper may well put something else in a field or a global that it releases.
    is_local = len(node.arguments) == 1 and local_of(node.arguments[0])
    is_likely = is_local and isinstance(node.callee, ir.Name) and _MAY_RELEASE.search(node.callee.last)
    families = {_freed_as(analysis, each) for each in analysis.definitions(reading, node)} if is_likely else {""}
    return (0, families.pop()) if len(families) == 1 and "" not in families else None


@memoised("fact", "")
def _freed_as(analysis: Analysis, function: Function) -> str:
    """The family by which a function releases its one parameter on every path; empty when it does not."""
    routine = analysis.routine(analysis.cpp.reading(function))
    if len(routine.parameters) != 1 or "&" in routine.parameters[0].type:
        return ""
    start = BlockState({routine.parameters: Held.BLOCK}, LIVE)
    outcomes = analysis.summary(routine, start, BlockQuery(depth=MAX_CALL_DEPTH - 1, coarse=True, family=NEW)).all or []
    families = {each.state.release.family if each.state.release and each.state.is_gone else "" for each in outcomes}
    return families.pop() if len(families) == 1 else ""
