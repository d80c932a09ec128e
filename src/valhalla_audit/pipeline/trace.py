"""Trace one name."""

from msgspec import Struct

from valhalla_audit.model.chain import MAX_NODES, Chain
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import Project


class Trace(Struct, frozen=True):
    """With a target, `ends` holds the ids of the nodes that reach it; it is empty when no path was found."""

    chain: Chain
    ends: list[str] = []


class Question(Struct, frozen=True):
    name: str
    to: str | None = None
    callers: bool = False
    backward: bool = False
    backend: str = ""
    limit: int = MAX_NODES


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
    question = Question(name, to, callers, backward, backend, limit)
    return project.remember(repr(question), Trace, lambda fresh: answer(fresh, question))


def keep_trace(project: Project, chain: Chain) -> None:
    """Let `trace` with no options answer from a chain that an audit has made."""


def answer(project: Project, asked: Question) -> Trace:
    """With the project's own resolvers, and nothing remembered."""
    # Imported here, since a remembered answer needs no resolver.
    from valhalla_audit.chains import callers, search
    from valhalla_audit.link.linker import Linker
    from valhalla_audit.locate.grep import Query

    is_plain = not asked.backward and not asked.backend
    linker = project.linker if is_plain else Linker(project.index, project.plan, asked.backward, asked.backend)
    is_outside = asked.callers and Query(asked.name).last.isidentifier() and not linker.frames(asked.name)
    if is_outside and (
        chain := callers.trace_outside_callers(linker, asked.name, Query(asked.name).matches, asked.limit)
    ):
        return Trace(chain)
    entry = linker.entry(asked.name)
    if asked.callers:
        return Trace(callers.trace_callers(linker, asked.name, entry, asked.limit))
    if asked.to is None:
        return Trace(search.trace(linker, asked.name, entry, asked.limit))
    targets, query = [frame.symbol for frame in linker.frames(asked.to)], Query(asked.to)
    if not targets and not project.index.mentioning(query.last):
        raise linker.unknown(asked.to)

    def is_stop(name: str) -> bool:
        return not targets and query.matches(name)

    return Trace(*callers.trace_to(linker, asked.name, entry, targets, is_stop, asked.limit))
