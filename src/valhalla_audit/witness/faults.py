"""Checks that a chain hangs together, and that each node and edge is supported by its own excerpts.

It sees only the cited lines, and so cannot tell one `Run` from another.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.witness.reading import CYTHON, code_of, has_words, parts, shows, words

Place = tuple[str, int]

_MACRO_USE = re.compile(r"\b[A-Z][A-Z0-9_]+\s*\(")
_LAMBDA = re.compile(r"\blambda\b|\[")
_DECORATOR_LINES = 40


class Fault(Struct, frozen=True):
    """An edge, or with no `target` a node, that the excerpts do not support. `source` and `target` are ids."""

    source: str
    target: str
    path: str
    line: int
    reason: str

    @property
    def subject(self) -> tuple[str, str, str, int]:
        return self.source, self.target, self.path, self.line


def unreached(chain: Chain) -> list[Node]:
    """The nodes that no path of edges joins to the chain's first."""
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


class Witness:
    """Checks chains against `excerpts`, the text of each cited line."""

    def __init__(self, excerpts: Mapping[Place, str]) -> None:
        self._excerpts = excerpts

    def faults(self, chain: Chain) -> Iterator[Fault]:
        nodes = {node.id: node for node in chain.nodes}
        for node in chain.nodes:
            if not self._declares(node):
                yield Fault(node.id, "", node.path, node.line, f"{node.name} is not named on its line")
        for edge in chain.edges:
            source, target = nodes[edge.source], nodes[edge.target]
            if objection := self._objection(edge, source, target):
                reason = f"from {source.name} to {target.name}: {objection}"
                yield Fault(edge.source, edge.target, edge.path, edge.line, reason)

    def _code(self, place: Place) -> str:
        return code_of(place[0], self._excerpts.get(place, ""))

    def _declares(self, node: Node) -> bool:
        place, name = (node.path, node.line), parts(node.name)[-1]
        code = self._code(place)
        if _is_lambda(name):
            return _LAMBDA.search(code) is not None
        if node.role == "python" and node.note == "generated":
            return any(_key(word) in _key(name) for word in words(code))
        if node.role == "python" or node.path.lower().endswith(CYTHON):
            return shows(code, name) or (node.line == 1 and place in self._excerpts and name in node.path)
        # A binding library gives constructors and operators their Python names, and a macro may paste any name.
        supplied = node.role == "glue" and _is_special(name) and code != ""
        return supplied or _is_named(node, code) or _MACRO_USE.search(code) is not None

    def _objection(self, edge: Edge, source: Node, target: Node) -> str:
        """Why the excerpts do not support an edge; empty when they do."""
        places = [(edge.path, edge.line)]
        if edge.via:
            places += [(step.path, step.line) for step in edge.via]
        if not all(map(self._excerpts.__contains__, places)):
            return "a line that it cites is gone"
        if edge.kind == "overload":
            return "" if parts(source.name)[-1] == parts(target.name)[-1] else "they are not overloads of one name"
        if not shows(self._code(places[0]), edge.token):
            return f"`{edge.token}` is not on the line"
        if not (self._is_within(source, places[0]) or any(self._is_within(source, step) for step in places[1:])):
            return "the line is not in the caller"
        if not self._leads_to(edge, source, target, places):
            return "neither the line nor its steps name the target"
        return ""

    def _is_within(self, node: Node, place: Place) -> bool:
        return (place[0] == node.path and node.line <= place[1] <= node.end_line) or self._decorates(node, place)

    def _decorates(self, node: Node, place: Place) -> bool:
        above = place[0] == node.path and node.line - _DECORATOR_LINES <= place[1] < node.line
        return above and self._code(place).startswith("@")

    def _leads_to(self, edge: Edge, source: Node, target: Node, places: list[Place]) -> bool:
        own_place = (target.path, target.line)
        *scope, name = parts(target.name)
        if _is_lambda(name):
            return own_place in places or self._is_within(source, own_place)
        if name == edge.token and name.isascii() and name.isidentifier():
            return True  # the token is known to be on the line
        # A definition names itself, which says nothing of who calls it.
        telling = places[:1] + [place for place in places[1:] if place != own_place]
        said = " ".join(map(self._code, telling))
        if _is_named(target, said) or any(self._decorates(target, place) for place in telling):
            return True
        if _is_mangled(name, edge.token, source) or _is_mangled(edge.token, name, target):
            return True
        names_class = bool(scope) and scope[-1] in words(said)
        if _is_special(name):
            is_own_member = target.name.startswith(f"{source.name}.")
            return edge.kind in ("protocol", "destruct") or names_class or is_own_member
        if edge.kind == "protocol" and edge.token == "for" and name in ("begin", "end"):
            return True
        if edge.kind == "construct" and own_place in places[1:]:
            # A class and its constructor may share a line, and then the step that cites the class is not the target's.
            return re.search(rf"\b(?:class|struct)\b[^{{(]*\b{re.escape(name)}\b", self._code(own_place)) is not None
        has_suffix = re.match(rf"{re.escape(edge.token)}[_A-Z]", name) is not None
        if edge.kind in ("protocol", "registry"):
            # A framework's convention chooses the method, or pairs the caller with a function that is named after it.
            return names_class or (has_suffix and edge.token == parts(source.name)[-1])
        if edge.kind == "generated":
            names_file = target.path.rpartition("/")[2] in said
            has_prefix = _key(name).endswith(_key(edge.token))
            return has_suffix or has_prefix or edge.token.startswith(f"{name}_") or names_file
        return False


def _is_named(node: Node, said: str) -> bool:
    name = parts(node.name)[-1]
    # The body after a macro goes by the macro and its arguments.
    arguments = name.partition("(")[2]
    if has_words(said, arguments if arguments and words(arguments) else name):
        return True
    return node.role == "registry" and _key(name) in map(_key, words(said))


def _is_mangled(stored: str, written: str, inside: Node) -> bool:
    """Whether `stored` is the private name `written`, mangled: in the class `Box`, `__x` is `_Box__x`."""
    return written.startswith("__") and any(stored == f"_{cls.lstrip('_')}{written}" for cls in parts(inside.name))


def _key(word: str) -> str:
    """A word without case or underscores, since registries spell one operator as `LogAddExp` and `log_add_exp`."""
    return word.replace("_", "").lower()


def _is_lambda(name: str) -> bool:
    return not name.isidentifier() and "lambda" in name


def _is_special(name: str) -> bool:
    """Whether the language runs a function without its name being written."""
    is_operator = name.startswith("operator") and not name.isidentifier()
    return is_operator or name.startswith("~") or (name.startswith("__") and name.endswith("__"))
