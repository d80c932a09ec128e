"""Anchor each requirement: from its Python names, along their chains, to its native functions."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import structs

from valhalla_audit.chains.walk import Walk
from valhalla_audit.flow.ownership.episodes import tell
from valhalla_audit.link.frames import Frame
from valhalla_audit.model.chain import Chain, Node, Symbol
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.lifecycle import Episode
from valhalla_audit.model.patterns import GLOB, Patterns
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
    if requirement.subject:
        yield from _life(blank, requirement.subject, episodes_of(project))
    natives = {selector: project.graph.symbols(selector) for selector in requirement.native}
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
        asked = Question(name, backward=requirement.backward, backend=requirement.backend)
        questions = [(structs.replace(asked, to=selector), symbols) for selector, symbols in natives.items() if symbols]
        found = [each for question, symbols in questions for each in _towards(project, row, question, symbols)]
        if requirement.passes:
            found += (_with_native(row, "reached", each) for each in _passes(project, asked))
        elif not natives:
            found += (_with_native(row, "reached", node) for node in _carrying(project, asked))
        yield from found or [row]


def episodes_of(project: Project) -> list[Episode]:
    found: list[Episode] = project.index.remember("episodes", list[Episode], lambda: tell(project.linker))
    return found


def _life(blank: Anchored, subject: str, episodes: list[Episode]) -> Iterator[Anchored]:
    """Each end at the line that calls it. A stage that has none is not reached."""
    own = [each for each in episodes if each.subject == subject]
    yield from [structs.replace(blank, native_symbol=subject)] * (not own)
    for stage in dict.fromkeys(each.stage for each in own):
        ended = [each for each in own if each.stage == stage and each.end]
        if not ended:
            yield structs.replace(blank, status="not reached", native_symbol=f"{subject}: {stage}")
        for each in ended:
            first, last = each.steps[0], each.steps[-1]
            row = _with_native(blank, "reached", Symbol(each.end, "cpp", last.path, last.line, last.line))
            started = structs.replace(row, python_name=each.start, python_path=first.path, python_line=first.line)
            yield started if stage == "create" else row


def _towards(project: Project, row: Anchored, asked: Question, symbols: list[Symbol]) -> list[Anchored]:
    """The matches of a selector that are reached; when none is, all of them."""
    trace = answer(project, asked)
    reached = [_with_native(row, "reached", node) for node in trace.chain.nodes if node.id in trace.ends]
    return reached or [_with_native(row, "not reached", symbol) for symbol in symbols]


def _carrying(project: Project, asked: Question) -> list[Node]:
    """A chain's kernels, and the bound functions that lead to one or run operators. Without kernels, all bound ones."""
    chain = answer(project, asked).chain
    bound = {edge.target for edge in chain.edges if edge.kind == "binding"}
    if kernels := {node.id for node in chain.nodes if node.role == "kernel"}:
        runtime = Patterns(project.plan.settings.runtime, GLOB)
        bound &= _leading_to(chain, kernels | {node.id for node in chain.nodes if node.name in runtime})
    return [node for node in chain.nodes if node.id in kernels or (node.role == "cpp" and node.id in bound)]


def _passes(project: Project, asked: Question) -> list[Symbol]:
    """Those that look for an operator which the name runs itself, each at the line that names the operator."""
    chain, registries = answer(project, asked).chain, project.linker.registries
    nodes = {node.id: node for node in chain.nodes}
    ends = ((nodes[edge.source], nodes[edge.target]) for edge in chain.edges)
    keys = sorted({target.name for source, target in ends if (source.role, target.role) == ("python", "registry")})
    found = (each for key in keys for each in registries.of_key(key, {"pass"}))
    kept = (each for each in found if asked.backend in ("", each.symbol.backend))
    named = {each.entry.target.rpartition("::")[0] or each.entry.target: each.symbol for each in kept}
    return [structs.replace(symbol, name=name) for name, symbol in named.items()]


def _leading_to(chain: Chain, ends: set[str]) -> set[str]:
    callers = defaultdict(list)
    for edge in chain.edges:
        callers[edge.target].append((edge.source, 0))
    return set(Walk(sorted(ends), lambda node, _: callers[node]))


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
