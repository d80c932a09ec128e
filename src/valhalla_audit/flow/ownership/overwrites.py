"""A member that is allocated again while it still owns memory, with the second call that shows it."""

from __future__ import annotations

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.flow.graph import evaluated
from valhalla_audit.flow.ownership.analysis import Analysis
from valhalla_audit.flow.ownership.callers import call_sites
from valhalla_audit.flow.ownership.endings import Ending
from valhalla_audit.flow.ownership.exploration import Origin, Outcome, Quest
from valhalla_audit.flow.ownership.routines import Routine, words_of
from valhalla_audit.flow.ownership.sites import Site
from valhalla_audit.flow.ownership.state import OVERWRITTEN, State
from valhalla_audit.flow.ownership.values import THIS, Held

MAX_CLIMB = 2


def displaces(analysis: Analysis, site: Site, ending: Ending, coarse: bool = False) -> bool:
    """Whether running the site's function again, with the block where it left it, loses the block at the site."""
    if ending.outcome.state.cells.get(ending.holder) is not Held.BLOCK:
        return False
    routine = analysis.routine(site.reading, site.closure)
    outcomes = analysis.explore(routine, State({ending.holder: Held.BLOCK}, "live"), Quest(site.family, coarse=coarse))
    return any(_is_lost_again(each, site, _assigned(routine)) for each in outcomes or ())


def second_call(analysis: Analysis, site: Site, ending: Ending) -> Ending | None:
    """A path on which a caller runs the site twice on one object, with no release between."""
    function = site.within
    if site.closure or not isinstance(function, Function) or ending.holder[:1] != (THIS,):
        return None
    owner = site.reading.this
    if owner and owner.last == function.name:
        return None
    if not analysis.effort(site.family).witness_files and not _is_named_twice(analysis, function):
        return None
    if not displaces(analysis, site, ending, coarse=True):
        return None
    routine = analysis.routine(site.reading)
    return _climb(
        analysis,
        site,
        function,
        Origin((), routine, (Outcome("return", ending.outcome.state),)),
        _assigned(routine),
        MAX_CLIMB,
    )


def _is_named_twice(analysis: Analysis, function: Function) -> bool:
    """Whether the text of its own file leaves room for a second call: one function names it twice."""
    users = analysis.sources.mentioning([function.path], function.name)
    texts = (analysis.cpp.bodies.text(each.path, each.body) for each in users if each.body)
    return any(text.count(f"{function.name}(".encode()) > 1 for text in texts)


def _climb(
    analysis: Analysis, site: Site, function: Function, made: Origin, flags: set[str], levels: int
) -> Ending | None:
    calls, _ = call_sites(analysis, function, site.family, analysis.effort(site.family).witness_files)
    for call in calls:
        routine = analysis.routine(call.reading, call.closure)
        is_repeated = _is_repeated(routine, call, calls)
        may_climb = levels > 1 and not call.closure and call.within.path == function.path and call.reading.this
        if not is_repeated and not may_climb:
            continue
        quest = Quest(site.family, Origin(call.nodes, made.wrapper, made.handed), thorough=is_repeated)
        outcomes = analysis.explore(routine, State(), quest) or []
        written = flags | _assigned(routine)
        if lost := next((each for each in outcomes if _is_lost_again(each, site, written)), None):
            return Ending("lost", lost) if is_repeated else None
        kept = tuple(
            Outcome("return", each.state) for each in outcomes if each.end != "throw" and _is_in_own_field(each.state)
        )
        if may_climb and kept and isinstance(call.within, Function):
            found = _climb(analysis, site, call.within, Origin((), routine, kept[-1:]), written, levels - 1)
            if found:
                return found
    return None


def _is_repeated(routine: Routine, call: Site, calls: list[Site]) -> bool:
    nodes = {node for each in calls if each.within is call.within for node in each.nodes}
    points = [
        (point, found)
        for point, words in zip(routine.graph.points, routine.words, strict=True)
        if (code := evaluated(point)) and call.api.rpartition("::")[2] in words
        if (found := nodes.intersection(ir.walk(code)))
    ]
    later = routine.graph.reachable(each for point, found in points if found & set(call.nodes) for each in point.next)
    return any(point in later for point, _ in points)


def _is_in_own_field(state: State) -> bool:
    return state.phase == "live" and not state.doubt and [at[0] for at in state.holders()] == [THIS]


def _is_lost_again(outcome: Outcome, site: Site, flags: set[str]) -> bool:
    """A branch on a field that the code itself sets may be the very guard against a second time."""
    state = outcome.state
    if outcome.end != "lost" or state.doubt or state.lent or state.weak:
        return False
    events = state.events()
    overwritten = [event for event in events if event.note == OVERWRITTEN]
    is_at_site = any(event.path == site.within.path and event.line >= site.line - 2 for event in overwritten)
    return is_at_site and not any(event.is_branch and event.about and flags & words_of(event.about) for event in events)


def _assigned(routine: Routine) -> set[str]:
    targets = (
        node.target if isinstance(node, ir.Assign) else node.operand
        for node in routine.reading.nodes
        if isinstance(node, ir.Assign) or (isinstance(node, ir.Unary) and node.op in ("++", "--"))
    )
    names = (each for each in targets if isinstance(each, ir.Member) or (isinstance(each, ir.Name) and not each.local))
    return {each.name if isinstance(each, ir.Member) else each.last for each in names}
