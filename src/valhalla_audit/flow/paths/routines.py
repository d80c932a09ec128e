"""A function or a lambda, made ready to be explored many times."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import Point, build_graph, evaluated
from valhalla_audit.flow.paths.values import COMPILED, RAISED, RESULT, TESTED, THIS, WATCHED, Location, name_of
from valhalla_audit.link.cpp.reading import Reading

_FOR_EVER = 1 << 30


def lambda_of(node: ir.Expression) -> ir.Lambda | None:
    """The lambda that an expression is, or that the local which it names was set to."""
    if isinstance(node, ir.Call) and len(node.arguments) == 1 and ir.called_name(node) == "move":
        node = node.arguments[0]
    if isinstance(node, ir.Name) and (local := node.local):
        node = local.value or (local.arguments[0] if local.arguments else node)
    return node if isinstance(node, ir.Lambda) else None


def words_of(code: ir.Node) -> set[str]:
    """The identifiers that running some code may read or write, with those of the local lambdas that it names."""
    words: set[str] = set()
    pending = [code]
    for root in pending:
        for node in ir.walk(root):
            if isinstance(node, ir.Name):
                words.add(THIS if node.text == "this" else node.last)
                if node.local and (action := lambda_of(node)) and action not in pending:
                    pending.append(action)
            elif isinstance(node, ir.Member | ir.Declare | ir.Initialise):
                words.add(node.name)
    return words


class Routine:
    """A body's control-flow graph, with where each identifier is last used. `closure` is the lambda, if it is one.

    A lambda's `result` is a location of its own, since it may run inside its function.
    """

    def __init__(self, reading: Reading, closure: ir.Lambda | None = None) -> None:
        self.reading = reading
        self.closure = closure
        self.path = reading.body.path
        self.block = closure.body if closure else reading.body.block
        self.parameters = closure.parameters if closure else reading.body.parameters
        self.result: Location = (closure or RESULT,)
        self.graph = build_graph(self.block)
        self.words = [_words_at(point) for point in self.graph.points]
        self._twins = _twins(reading.nodes) if any(point.kind == "configured" for point in self.graph.points) else {}
        self._needs: dict[Location, int] = {}
        self._horizon = _horizons(self.graph.points)
        self._last_use = {word: number for number, words in enumerate(self.words) for word in words}
        for node in reading.nodes:
            if type(node) is ir.Lambda:  # it may run at any later point
                self._last_use.update(dict.fromkeys(words_of(node), _FOR_EVER))
            elif type(node) is ir.Declare and node.cleanup:
                self._last_use[node.name] = _FOR_EVER
        self._last_use.update(dict.fromkeys((RESULT, COMPILED, WATCHED, RAISED), _FOR_EVER))

    def twin(self, local: ir.Declare) -> ir.Declare:
        """The declaration that stands for a local: of several in the branches of an `#if`, the last."""
        return self._twins.get(local, local)

    def points_with(self, nodes: Sequence[ir.Node]) -> list[Point]:
        """Where some pieces of code run."""
        return list(dict.fromkeys(point for node in nodes for point in self._points_of.get(node, ())))

    @cached_property
    def _points_of(self) -> dict[ir.Node, list[Point]]:
        """A loop's test stands at two points."""
        found: dict[ir.Node, list[Point]] = {}
        for point in self.graph.points:
            for node in ir.walk(code, lambdas=False) if (code := evaluated(point)) else ():
                if isinstance(node, ir.Call | ir.New | ir.Delete | ir.Declare):
                    found.setdefault(node, []).append(point)
        return found

    def has_rival_macro(self, line: int) -> bool:
        """Whether a line uses a macro that is defined under an `#if`. It is expanded in one way, whatever the path."""
        return any(map(self.reading.cpp.bodies.condition, self.reading.body.macros.get(line, ())))

    def mentions(self, word: str) -> bool:
        return word in self._last_use

    def is_used(self, word: str, point: Point) -> bool:
        """Whether an identifier may be met from this point on."""
        return self._last_use.get(word, -1) >= self._horizon[point.number]

    def is_wanted(self, at: Location, point: Point) -> bool:
        """Whether what is known of a location may matter from this point on."""
        if at not in self._needs:
            self._needs[at] = self._needed_until(at)
        return self._needs[at] >= self._horizon[point.number]

    def _needed_until(self, at: Location) -> int:
        root = at[0]
        if root == TESTED:
            return min((self._last_use.get(name_of(word), -1) for word in at[2:]), default=-1)
        if at == self.result or not isinstance(root, str | ir.Node):  # a callee may read a global
            return _FOR_EVER
        names = (name for step in at if (name := name_of(step)).isidentifier() or name in (RESULT, COMPILED))
        return min((self._last_use.get(name, -1) for name in names), default=_FOR_EVER)

    def is_last(self, statement: ir.Statement) -> bool:
        """Whether a statement ends the body. So does its copy in another `#if` variant, or in one macro with it."""
        last: ir.Statement = self.block
        around = last
        while isinstance(last, ir.Block | ir.Configured) and last.statements:
            around, last = last, last.statements[-1]
        if last.line != statement.line or type(last) is not type(statement):
            return False
        return last is statement or last.line in self.reading.body.macros or statement not in ir.walk(around)


def _twins(nodes: list[ir.Node]) -> dict[ir.Declare, ir.Declare]:
    twins = {}
    for block in (node for node in nodes if isinstance(node, ir.Block)):
        inner = (s for each in block.statements if isinstance(each, ir.Configured) for s in each.statements)
        declared = [each for each in inner if isinstance(each, ir.Declare)]
        last = {each.name: each for each in declared}
        twins.update({each: last[each.name] for each in declared})
    return twins


def _words_at(point: Point) -> set[str]:
    code = evaluated(point)
    return words_of(code) if code else set()


def _horizons(points: list[Point]) -> list[int]:
    """For each point, the first in source order that can be reached from it."""
    horizons = list(range(len(points)))
    is_changed = any(each.number <= point.number for point in points for each in point.next)
    while is_changed:
        is_changed = False
        for point in reversed(points):
            first = min((horizons[each.number] for each in point.next), default=point.number)
            if first < horizons[point.number]:
                horizons[point.number], is_changed = first, True
    return horizons
