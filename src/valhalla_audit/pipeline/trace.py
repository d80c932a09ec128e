"""Trace one name."""

from msgspec import Struct

from valhalla_audit.chains import callers as reverse
from valhalla_audit.chains import search
from valhalla_audit.chains.graph import MAX_NODES
from valhalla_audit.link.linker import Linker
from valhalla_audit.locate.grep import Query
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import Project


class Trace(Struct, frozen=True):
    """With a target, `ends` holds the ids of the nodes that reach it; it is empty when no path was found."""

    chain: Chain
    ends: list[str] = []


def run_trace(
    project: Project,
    name: str,
    *,
    to: str | None = None,
    callers: bool = False,
    backward: bool = False,
    backend: str = "",
    limit: int = MAX_NODES,
) -> Trace:
    if callers and (to or backward):
        raise InputError(f"--callers cannot be combined with {'--to' if to else '--backward'}")
    linker = Linker(project.index, project.plan, backward, backend) if backward or backend else project.linker
    entry = linker.entry(name)
    if callers:
        return Trace(reverse.trace_callers(linker, name, entry, limit))
    if to is None:
        return Trace(search.trace(linker, name, entry, limit))
    targets, query = [frame.symbol for frame in linker.frames(to)], Query(to)
    if not targets and not project.index.mentioning(query.last):
        raise linker.unknown(to)
    return Trace(
        *reverse.trace_to(linker, name, entry, targets, lambda stop: not targets and query.matches(stop), limit)
    )
