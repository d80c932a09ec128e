"""Required chains that the change breaks."""

from collections import deque
from collections.abc import Iterator

from valhalla_audit.gate.outcome import BROKEN_CHAIN, Block, block
from valhalla_audit.link.frames import Frame
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.trace import Trace, run_trace
from valhalla_audit.templates.gate import RequiredChain

_FIX = "restore the call, or first merge a change that takes this [[gate.chain]] out of valhalla.toml"


def broken_chains(base: Project, head: Project, notes: list[str]) -> Iterator[Block]:
    """A block for each `[[gate.chain]]` that connects at the base, and no longer does."""
    for required in head.plan.settings.gate.chain:
        now = _trace(head, required)
        if now and now.ends:
            continue
        title = f"the required chain from {required.source} to {required.target}"
        then = _trace(base, required)
        if not then or not then.ends:
            notes.append(f"{title} does not connect at the base either, so it guards nothing")
            continue
        route = _route(then.chain, then.ends)
        steps = _retraced(head, required.source, route)
        if len(steps) == len(route) and now and now.chain.truncated:
            continue  # every edge still stands; the search only ran out of budget
        if not steps:
            cause = f"{required.source} is gone"
        elif len(steps) < len(route):
            cause = f"{route[len(steps) - 1]} no longer leads to {route[len(steps)]}"
        else:
            cause = "no configuration compiles all of it"
        entry = then.chain.nodes[0]
        place = steps[-1] if steps else Step(entry.path, 0)
        yield block(BROKEN_CHAIN, title, place, f"{title} is broken: {cause}", _FIX, tuple(steps))


def _trace(project: Project, required: RequiredChain) -> Trace | None:
    """The trace of a required chain; None when one of its names means nothing in this tree, or several things."""
    try:
        return run_trace(project, required.source, to=required.target)
    except InputError:
        return None


def _route(chain: Chain, ends: list[str]) -> list[str]:
    """The names along a shortest path. A target outside the tree is a stop, and comes last."""
    names = {node.id: node.name for node in chain.nodes}
    routes = {chain.nodes[0].id: [chain.nodes[0].name]}
    queue = deque(routes)
    while (current := queue.popleft()) not in ends:
        for edge in chain.edges:
            if edge.source == current and edge.target not in routes:
                routes[edge.target] = [*routes[current], names[edge.target]]
                queue.append(edge.target)
    return routes[current] + [stop.name for stop in chain.stops if stop.source == current][:1]


def _retraced(project: Project, source: str, route: list[str]) -> list[Step]:
    """As much of a route as can still be followed."""
    frames: list[Frame] = project.linker.frames(source)
    steps = [Step(frame.symbol.path, frame.symbol.line, route[0]) for frame in frames[:1]]
    for name in route[1:]:
        expansions = [frame.expand() for frame in frames]
        frames = list(
            dict.fromkeys(h.target for each in expansions for h in each.edges if h.target.symbol.name == name)
        )
        places = [(frame.symbol.path, frame.symbol.line) for frame in frames]
        places += [
            (stop.path, stop.line) for each in expansions for stop in each.stops if stop.name == name == route[-1]
        ]
        if not places:
            break
        steps.append(Step(*places[0], name))
    return steps
