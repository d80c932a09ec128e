"""The second level: each chain hangs together, and each edge is supported by its own excerpts.

This is a second opinion on the resolvers, so it shares no code with them. It sees only the cited lines, and so
cannot tell one `Run` from another; the rerun does that.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.verifier.reading import code_of, parts, shows, words

Excerpts = Mapping[tuple[str, int], str]

_MACRO_USE = re.compile(r"\b[A-Z][A-Z0-9_]+\s*\(")
_LAMBDA = re.compile(r"\blambda\b|\[")
_DECORATOR_LINES = 40


def faults_in(chain: Chain, excerpts: Excerpts) -> Iterator[str]:
    witness = _Witness(excerpts)
    nodes = {node.id: node for node in chain.nodes}
    for node in _unreached(chain):
        yield f"{_named(node)} is not connected to the entry {chain.entry}"
    for node in chain.nodes:
        if not witness.declares(node):
            yield f"{_named(node)} is not declared at {node.path}:{node.line}"
    for edge in chain.edges:
        source, target = nodes[edge.source], nodes[edge.target]
        if objection := witness.objection(edge, source, target):
            yield f"the edge from {_named(source)} to {_named(target)} at {edge.path}:{edge.line}: {objection}"


def _named(node: Node) -> str:
    return f"{node.name} ({node.id})"


def _unreached(chain: Chain) -> list[Node]:
    following = defaultdict(list)
    for edge in chain.edges:
        start, end = (edge.target, edge.source) if chain.direction == "callers" else (edge.source, edge.target)
        following[start].append(end)
    reached, pending = set(), [chain.nodes[0].id]
    while pending:
        if (node := pending.pop()) not in reached:
            reached.add(node)
            pending += following[node]
    return [node for node in chain.nodes if node.id not in reached]


class _Witness:
    def __init__(self, excerpts: Excerpts) -> None:
        self._excerpts = excerpts

    def declares(self, node: Node) -> bool:
        if (node.path, node.line) not in self._excerpts:
            return False
        code = self._code(node.path, node.line)
        name = parts(node.name)[-1]
        if _is_lambda(node):
            return _LAMBDA.search(code) is not None
        return shows(code, name) or _is_module(node) or _MACRO_USE.search(code) is not None

    def objection(self, edge: Edge, source: Node, target: Node) -> str:
        """Why the excerpts do not support an edge; empty when they do."""
        places = [(edge.path, edge.line), *((step.path, step.line) for step in edge.via)]
        if absent := [place for place in places if place not in self._excerpts]:
            return f"there is no excerpt for {absent[0][0]}:{absent[0][1]}"
        if not shows(self._code(edge.path, edge.line), edge.token):
            return f"`{edge.token}` is not on that line"
        if not any(self._within(source, *place) for place in places):
            return "that line is not in the caller"
        if not self._leads_to(edge, target, places):
            return "neither that line nor its steps name the target"
        return ""

    def _code(self, path: str, line: int) -> str:
        return code_of(path, self._excerpts[path, line])

    def _within(self, node: Node, path: str, line: int) -> bool:
        if path != node.path:
            return False
        decorates = node.line - _DECORATOR_LINES <= line < node.line and self._code(path, line).startswith("@")
        return node.line <= line <= node.end_line or decorates

    def _leads_to(self, edge: Edge, target: Node, places: list[tuple[str, int]]) -> bool:
        own_place = (target.path, target.line)
        if _is_lambda(target):
            return own_place in places or any(path == target.path for path, _ in places)
        if own_place == places[0]:
            return True
        # A definition names itself, which says nothing of who calls it.
        said = frozenset().union(*(words(self._code(*place)) for place in places if place != own_place))
        *scope, name = parts(target.name)
        if words(name) and words(name) <= said:
            return True
        if _is_special(name):
            return edge.kind in ("protocol", "destruct") or (bool(scope) and scope[-1] in said)
        return False


def _is_lambda(node: Node) -> bool:
    name = parts(node.name)[-1]
    return not name.isidentifier() and "lambda" in name


def _is_module(node: Node) -> bool:
    return node.role == "python" and node.line == 1 and parts(node.name)[-1] in node.path


def _is_special(name: str) -> bool:
    """Whether the language runs it without its name being written."""
    return name.startswith(("~", "operator")) or (name.startswith("__") and name.endswith("__"))
