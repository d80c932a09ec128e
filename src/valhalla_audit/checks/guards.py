"""The run-time tests that a node of a body stands under."""

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.text import shortened

_SHOWN = 140


class Guard(Struct, frozen=True):
    """A test above a node, which runs only if `test` comes out as `outcome`. `owner` is the code that tests it."""

    test: ir.Expression
    outcome: bool
    owner: ir.Node
    is_early_exit: bool = False

    def step(self, path: str) -> Step:
        test, outcome = self.test, self.outcome
        while isinstance(test, ir.Unary) and test.op == "!":
            test, outcome = test.operand, not outcome
        words = "for each of" if isinstance(self.owner, ir.ForEach) else "only if" if outcome else "unless"
        return Step(path, self.owner.line, f"{words} {shortened(spell(test), _SHOWN)}")


class Guards:
    """The guards of one body's nodes, from its nesting: branches, `&&`, `||`, `?:`, cases, and early exits."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._known: dict[ir.Node, tuple[Guard, ...]] = {}
        self._exits: dict[ir.Node, dict[ir.Node, tuple[Guard, ...]]] = {}

    @cached_property
    def parents(self) -> dict[ir.Node, ir.Node]:
        return {child: node for node in self.reading.nodes for child in ir.children(node)}

    def ancestors(self, node: ir.Node) -> Iterator[tuple[ir.Node, ir.Node]]:
        """Each enclosing node with its child on the way, innermost first."""
        while (parent := self.parents.get(node)) is not None:
            yield parent, node
            node = parent

    def of(self, node: ir.Node) -> tuple[Guard, ...]:
        """The guards of a node, outermost first."""
        if node not in self._known:
            parent = self.parents.get(node)
            self._known[node] = (*self.of(parent), *self._between(parent, node)) if parent else ()
        return self._known[node]

    def _between(self, parent: ir.Node, child: ir.Node) -> tuple[Guard, ...]:
        match parent:
            case ir.If() | ir.Conditional() if child is not parent.test:
                return (Guard(parent.test, child is parent.then, parent),)
            case ir.Binary(op="&&" | "||") if child is parent.right:
                return (Guard(parent.left, parent.op == "&&", parent),)
            case ir.Loop(body_first=False) if parent.test and child is parent.body:
                return (Guard(parent.test, True, parent),)
            case ir.ForEach() if child is not parent.range:
                return (Guard(parent.range, True, parent),)
            case ir.Block() | ir.Configured():
                if parent not in self._exits:
                    self._exits[parent] = self._along(parent)
                return self._exits[parent][child]
        return ()

    def _along(self, block: ir.Block | ir.Configured) -> dict[ir.Node, tuple[Guard, ...]]:
        switch = self.parents.get(block)
        found: dict[ir.Node, tuple[Guard, ...]] = {}
        guards: tuple[Guard, ...] = ()
        labels: list[ir.Case] = []
        previous = None
        for statement in block.statements:
            if isinstance(statement, ir.Case) and isinstance(switch, ir.Switch):
                labels = [statement] if previous is None or leaves(previous) else [*labels, statement]
                guards = _cases(switch, labels)
            elif isinstance(statement, ir.Label):
                guards = ()
            found[statement] = guards
            guards += tuple(_passed(statement))
            previous = statement
        return found


def _cases(switch: ir.Switch, labels: list[ir.Case]) -> tuple[Guard, ...]:
    tests = [ir.Binary(label.line, "==", switch.value, label.value) for label in labels if label.value]
    if len(tests) < len(labels):
        return ()
    either = tests[0]
    for test in tests[1:]:
        either = ir.Binary(test.line, "||", either, test)
    return (Guard(either, True, labels[-1]),)


def _passed(statement: ir.Statement) -> Iterator[Guard]:
    """What is known once a statement has been got past."""
    if isinstance(statement, ir.If):
        for branch, other, outcome in (
            (statement.then, statement.otherwise, False),
            (statement.otherwise, statement.then, True),
        ):
            if branch and leaves(branch):
                yield Guard(statement.test, outcome, statement, is_early_exit=True)
                yield from _passed(other) if other else ()
    elif isinstance(statement, ir.Block):
        for inner in statement.statements:
            yield from _passed(inner)
    elif _is_wrapper(statement):
        assert isinstance(statement, ir.Loop)
        yield from _passed(statement.body)


def _is_wrapper(statement: ir.Statement) -> bool:
    """Whether a statement is the `do { ... } while (0)` round a macro's statements."""
    return (
        isinstance(statement, ir.Loop)
        and statement.body_first
        and not any(isinstance(node, ir.Jump) for node in ir.walk(statement.body))
    )


def leaves(statement: ir.Statement) -> bool:
    """Whether control never goes on to the next statement."""
    match statement:
        case ir.Return() | ir.Throw() | ir.Jump():
            return True
        case ir.Block():
            return any(map(leaves, statement.statements)) and not any(type(s) is ir.Label for s in statement.statements)
        case ir.If(otherwise=ir.Statement() as otherwise):
            return leaves(statement.then) and leaves(otherwise)
        case ir.Loop():
            return _is_wrapper(statement) and leaves(statement.body)
    return False
