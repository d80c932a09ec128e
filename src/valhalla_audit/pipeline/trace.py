"""Trace one name."""

from functools import partial

from msgspec import Struct

from valhalla_audit.chains import search
from valhalla_audit.chains.towards import Guide, trace_to
from valhalla_audit.locate.grep import Query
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

    def __post_init__(self) -> None:
        if self.callers and (self.to or self.backward):
            raise InputError(f"--callers cannot be combined with {'--to' if self.to else '--backward'}")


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
    question = Question(name, to, callers, backward, backend, limit)
    if callers or project.graph.is_built:
        return answer(project, question)
    return project.remember(repr(question) + project.graph.key, Trace, lambda _: answer(project, question))


def answer(project: Project, asked: Question) -> Trace:
    graph = project.graph
    if asked.callers:
        return Trace(_callers(project, asked))
    entry = graph.named(asked.name)
    if asked.to is None:
        return Trace(search.trace(graph, asked.name, entry, asked.limit, asked.backward, asked.backend))
    targets, query = graph.symbols(asked.to), Query(asked.to)
    if not targets and not graph.mentions(query.last):
        raise project.linker.unknown(asked.to)

    def is_stop(name: str) -> bool:
        return not targets and query.matches(name)

    def guide() -> Guide:
        from valhalla_audit.chains.callers import leading_to

        return leading_to(graph, targets, query.last)

    start = partial(search.Search, graph, entry, asked.backward, asked.backend)
    return Trace(*trace_to(start, asked.name, targets, is_stop, guide, asked.limit))


def _callers(project: Project, asked: Question) -> Chain:
    from valhalla_audit.chains import callers  # a forward trace needs no arrays, which are slow to import

    graph, query = project.graph, Query(asked.name)
    is_outside = query.last.isidentifier() and not graph.symbols(asked.name) and graph.mentions(query.last)
    outside = is_outside and callers.trace_outside_callers(graph, asked.name, query.last, query.matches, asked.limit)
    return outside or callers.trace_callers(graph, asked.name, graph.named(asked.name), asked.limit)
