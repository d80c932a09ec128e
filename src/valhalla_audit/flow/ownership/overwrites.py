"""A member that is allocated again while it still owns memory, with the second call that shows it."""

from __future__ import annotations

from collections.abc import Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import evaluated
from valhalla_audit.flow.ownership.callers import callers_of
from valhalla_audit.flow.ownership.endings import Ending
from valhalla_audit.flow.ownership.query import BlockQuery, Origin
from valhalla_audit.flow.ownership.sites import AllocationSite
from valhalla_audit.flow.ownership.state import LIVE, BlockState
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.flow.paths.exploration import PathEnd
from valhalla_audit.flow.paths.routines import Routine, words_of
from valhalla_audit.flow.paths.values import THIS, Held
from valhalla_audit.link.cpp.writes import writes_in

MAX_CLIMB = 2


def displaces(analysis: Analysis, site: AllocationSite, ending: Ending, coarse: bool = False) -> bool:
    """Whether running the site's function again, with the block where it left it, loses the block at the site."""
    if ending.outcome.state.cells.get(ending.holder) is not Held.BLOCK:
        return False
    routine = analysis.routine(site.reading, site.closure)
    start, query = BlockState({ending.holder: Held.BLOCK}, LIVE), BlockQuery(family=site.family, coarse=coarse)
    lost = [each for each in analysis.explore(routine, start, query).outcomes if each.end == "lost"]
    return any(_is_lost_again(each, site, _assigned(routine)) for each in lost)


def second_call(analysis: Analysis, site: AllocationSite, ending: Ending) -> Ending | None:
    """A path on which a caller runs the site twice on one object, with no release between."""
    function = site.within
    if (
        site.closure
        or not isinstance(function, Function)
        or ending.holder[:1] != (THIS,)
        or site.family in analysis.outside.counted
    ):
        return None
    owner = site.reading.this
    if owner and owner.last == function.name:
        return None
    if not displaces(analysis, site, ending, coarse=True):
        return None
    routine = analysis.routine(site.reading)
    return _climb(
        analysis,
        site,
        function,
        Origin("allocation", wrapper=routine, handed=(PathEnd("return", ending.outcome.state),)),
        _assigned(routine),
        MAX_CLIMB,
    )


def _climb(
    analysis: Analysis, site: AllocationSite, function: Function, made: Origin, flags: set[str], levels: int
) -> Ending | None:
    calls = callers_of(analysis, function, site.family, True).sites
    for call in calls:
        is_repeated = _is_repeated(analysis, call, calls)
        may_climb = levels > 1 and not call.closure and call.within.path == function.path and call.reading.this
        if not is_repeated and not (may_climb and _is_called_again(analysis, call)):
            continue
        routine = analysis.routine(call.reading, call.closure)
        query = BlockQuery(origins=call.nodes, family=site.family, origin=made, thorough=is_repeated)
        outcomes = analysis.explore(routine, BlockState(), query).all or []
        written = flags | _assigned(routine)
        if lost := next((each for each in outcomes if _is_lost_again(each, site, written)), None):
            return Ending("lost", lost) if is_repeated else None
        kept = tuple(
            PathEnd("return", each.state) for each in outcomes if each.end != "throw" and _is_in_own_field(each.state)
        )
        if may_climb and kept and isinstance(call.within, Function):
            handing = Origin("allocation", wrapper=routine, handed=kept[-1:])
            found = _climb(analysis, site, call.within, handing, written, levels - 1)
            if found:
                return found
    return None


def _is_called_again(analysis: Analysis, call: AllocationSite) -> bool:
    """Whether some caller may run the function around a call twice."""
    calls = callers_of(analysis, call.within, call.family, True).sites if isinstance(call.within, Function) else ()
    return any(_is_repeated(analysis, each, calls) for each in calls)


def _is_repeated(analysis: Analysis, call: AllocationSite, calls: Sequence[AllocationSite]) -> bool:
    nodes = {node for each in calls if each.within is call.within for node in each.nodes}
    if len(nodes) == 1 and not any(isinstance(node, ir.Loop | ir.ForEach | ir.Label) for node in call.reading.nodes):
        return False
    routine = analysis.routine(call.reading, call.closure)
    points = [
        (point, found)
        for point, words in zip(routine.graph.points, routine.words, strict=True)
        if (code := evaluated(point)) and call.api.rpartition("::")[2] in words
        if (found := nodes.intersection(ir.walk(code)))
    ]
    later = routine.graph.reachable(each for point, found in points if found & set(call.nodes) for each in point.next)
    return any(point in later for point, _ in points)


def _is_in_own_field(state: BlockState) -> bool:
    return state.phase == LIVE and not state.doubt and [at[0] for at in state.holders()] == [THIS]


def _is_lost_again(outcome: PathEnd[BlockState], site: AllocationSite, flags: set[str]) -> bool:
    """Whether a path overwrites the block at the site, with no test of a field that might guard against that."""
    state = outcome.state
    if outcome.end != "lost" or state.doubt or state.lent or state.is_unusual:
        return False
    events = state.events()
    overwritten = [event for event in events if event.kind == "overwrite"]
    first = _first_line(site)
    is_at_site = any(event.path == site.within.path and event.line >= first for event in overwritten)
    return is_at_site and not any(event.is_branch and event.about and flags & words_of(event.about) for event in events)


def _first_line(site: AllocationSite) -> int:
    """The first line of the statement that allocates."""
    statements = (node for node in site.reading.nodes if isinstance(node, ir.Evaluate))
    around = (each for each in statements if site.nodes[0] in ir.walk(each, lambdas=False))
    return min((node.line for each in around for node in ir.walk(each)), default=site.line)


def _assigned(routine: Routine) -> set[str]:
    writes = writes_in(routine.reading, routine.reading.body.block, lambda each: not getattr(each, "local", None))
    return {each.name for each in writes if not each.steps and each.kind not in ("initialise", "presume")}
