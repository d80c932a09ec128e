"""Anchor each requirement: from its Python names, along their chains, to its native functions."""

from collections.abc import Iterator

from msgspec import structs

from valhalla_audit.link.frames import Frame
from valhalla_audit.model.chain import Node, Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.requirements import Anchored, Status
from valhalla_audit.model.revision import Revision
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.trace import Question, answer
from valhalla_audit.templates.requirements import Requirement


def anchor_requirements(project: Project) -> list[Anchored]:
    rows = (row for requirement in project.plan.settings.requirement for row in _rows(project, requirement))
    return list(dict.fromkeys(rows))


def with_commits(rows: list[Anchored], revision: Revision) -> list[Anchored]:
    def commit(row: Anchored) -> str:
        is_edited = row.python_path in revision.differing or row.native_path in revision.differing
        return f"{revision.commit}-dirty" if is_edited and revision.commit else revision.commit

    return [structs.replace(row, commit=commit(row)) for row in rows]


def _rows(project: Project, requirement: Requirement) -> Iterator[Anchored]:
    blank = Anchored(requirement=requirement.id, text=requirement.text, status="no match")
    natives = {selector: [each.symbol for each in project.linker.frames(selector)] for selector in requirement.native}
    for selector, symbols in natives.items():
        if not symbols:
            yield structs.replace(blank, native_symbol=selector)
        elif not requirement.python:
            yield from (_with_native(blank, "located", symbol) for symbol in symbols)
    for name in requirement.python:
        try:
            row = _with_python(project, blank, name, project.linker.entry(name))
        except InputError:
            yield structs.replace(blank, python_name=name)
            continue
        found = [each for selector, symbols in natives.items() for each in _towards(project, row, selector, symbols)]
        found += [] if natives else [_with_native(row, "reached", node) for node in _first_native(project, name)]
        yield from found or [row]


def _towards(project: Project, row: Anchored, selector: str, symbols: list[Symbol]) -> list[Anchored]:
    """The matches of a selector that are reached; when none is, all of them."""
    if not symbols:
        return []
    trace = answer(project, Question(row.python_name, to=selector))
    reached = [_with_native(row, "reached", node) for node in trace.chain.nodes if node.id in trace.ends]
    return reached or [_with_native(row, "not reached", symbol) for symbol in symbols]


def _first_native(project: Project, name: str) -> list[Node]:
    """The bound functions and the kernels of a chain."""
    chain = answer(project, Question(name)).chain
    bound = {edge.target for edge in chain.edges if edge.kind == "binding"}
    return [node for node in chain.nodes if node.role == "kernel" or (node.role == "cpp" and node.id in bound)]


def _with_python(project: Project, row: Anchored, name: str, frame: Frame) -> Anchored:
    return structs.replace(
        row,
        status="not reached",
        python_name=name,
        python_signature=project.linker.python.signature(frame),
        python_path=frame.symbol.path,
        python_line=frame.symbol.line,
    )


def _with_native(row: Anchored, status: Status, native: Symbol | Node) -> Anchored:
    return structs.replace(
        row,
        status=status,
        native_symbol=native.name,
        native_path=native.path,
        native_line=native.line,
        condition=native.condition,
    )
