"""When a piece of code runs: on every call, on the first, only if asked for, or after an error."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from valhalla_audit.checks.conditions import demands, implies, meaning, names_in
from valhalla_audit.checks.guards import Guard, Guards, leaves
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.writes import writes_in
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import GuardNames

_ERROR_LEVELS = ("err", "fatal", "exception", "critical")


class PathClass(IntEnum):
    """How often some code runs, from the most often. A path's class is the greatest along it."""

    STEADY_STATE = 0
    FIRST_CALL = 1
    OPT_IN = 2
    ERROR_PATH = 3

    def __str__(self) -> str:
        return ("steady state", "first call", "opt-in", "error path")[self]


def is_error_level(level: str) -> bool:
    return any(word in level.lower() for word in _ERROR_LEVELS)


class Classifier:
    """Gives a node its `PathClass`, from the guards and the statements around it."""

    def __init__(self, memo: Memo, names: GuardNames) -> None:
        self.memo = memo
        self._switches = Patterns(names.switches, any_case=True)
        self._successes = Patterns(names.successes, any_case=True)

    def of(self, guards: Guards, node: ir.Node) -> PathClass:
        classes = [self.of_guard(guards, guard) for guard in guards.of(node)]
        classes += [self._inside(guards, parent, child) for parent, child in guards.ancestors(node)]
        return max([*classes, PathClass.FIRST_CALL if _is_static(node) else PathClass.STEADY_STATE])

    def is_check(self, guards: Guards, guard: Guard) -> bool:
        """Whether a guard says no more than that an earlier step did not fail."""
        owner = guard.owner
        if not guard.is_early_exit or not isinstance(owner, ir.If):
            return False
        left_by = owner.otherwise if guard.outcome else owner.then
        inner = left_by.statements[-1] if isinstance(left_by, ir.Block) else left_by
        return inner is not None and self.of(guards, inner) is PathClass.ERROR_PATH

    @memoised("fact", PathClass.STEADY_STATE)
    def of_guard(self, guards: Guards, guard: Guard) -> PathClass:
        reading, owner = guards.reading, guard.owner
        if isinstance(owner, ir.If) and owner.macro and guard.outcome:
            macro = reading.cpp.bodies.meanings.of(owner.macro)
            if macro and (macro.means != "guards" or is_error_level(macro.level)):
                return PathClass.ERROR_PATH
        if implies(reading, guard.test, guard.outcome, self._has_failed):
            return PathClass.ERROR_PATH
        if demands(reading, guard, self._switches):
            return PathClass.OPT_IN

        def is_unset(inner: Reading, test: ir.Expression, outcome: bool) -> bool:
            state = _unset_state(reading, test, outcome) if inner is reading else None
            return state is not None and _is_filled(guards, guard, state)

        return PathClass.FIRST_CALL if implies(reading, guard.test, guard.outcome, is_unset) else PathClass.STEADY_STATE

    def _has_failed(self, reading: Reading, test: ir.Expression, outcome: bool) -> bool:
        if not isinstance(test, ir.Binary) or test.op != ("!=" if outcome else "=="):
            return False
        sides = (side for side in map(ir.bare, (test.left, test.right)) if isinstance(side, ir.Name))
        return any(self._successes.matches(name) for side in sides for name in names_in(reading, side))

    def _inside(self, guards: Guards, parent: ir.Node, child: ir.Node) -> PathClass:
        match parent:
            case ir.Handler() | ir.Throw():
                return PathClass.ERROR_PATH
            case ir.Log():
                # A logging macro tests its level before it works out its arguments.
                return PathClass.ERROR_PATH if is_error_level(parent.level) else PathClass.OPT_IN
            case ir.Block() if _reports_failure(guards, parent, child):
                return PathClass.ERROR_PATH
            case ir.Call() if ir.called_name(parent) == "call_once" and child is not parent.callee:
                return PathClass.FIRST_CALL
        return PathClass.FIRST_CALL if _is_static(parent) else PathClass.STEADY_STATE


def _is_static(node: ir.Node) -> bool:
    return isinstance(node, ir.Declare) and node.static


def _reports_failure(guards: Guards, block: ir.Block, child: ir.Node) -> bool:
    """Whether a statement runs only along with a throw, an error log, or a warning in a branch that gives up."""
    is_branch = isinstance(guards.parents.get(block), ir.If)
    gives_up = is_branch and (leaves(block) or all(isinstance(each, ir.Log) for each in block.statements))
    for statement in _together(block.statements, child):
        level = statement.level if isinstance(statement, ir.Log) else ""
        if isinstance(statement, ir.Throw) or is_error_level(level):
            return isinstance(guards.parents.get(block), ir.Switch) or bool(guards.of(statement)) or statement is child
        if gives_up and "warn" in level.lower():
            return True
    return False


def _together(statements: Sequence[ir.Statement], child: ir.Node) -> Iterator[ir.Statement]:
    """The statements of a block that have run before one of them, or are sure to run after it."""
    position = next(number for number, each in enumerate(statements) if each is child)
    for statement in reversed(statements[:position]):
        if isinstance(statement, ir.Case | ir.Label):
            break
        yield statement
    rest = statements[position:]
    if any(isinstance(each, ir.Log | ir.Throw) for each in rest):
        for statement in rest:
            yield statement
            if any(isinstance(node, ir.Return | ir.Jump | ir.Case) for node in ir.walk(statement, lambdas=False)):
                break


def _unset_state(reading: Reading, test: ir.Expression, outcome: bool) -> str | None:
    """The lasting variable that a test finds null, false or empty, or without some key."""
    if isinstance(test, ir.Binary) and test.op == ("==" if outcome else "!="):
        ends = [side.callee for side in (test.left, test.right) if isinstance(side, ir.Call)]
        test = next((end.base for end in ends if isinstance(end, ir.Member) and end.name in ("end", "cend")), test)
    elif outcome:
        return None
    elif isinstance(test, ir.Call) and isinstance(test.callee, ir.Member) and test.callee.name in ("count", "contains"):
        test = test.callee.base
    root = test
    while isinstance(root, ir.Member):
        root = root.base
    if not isinstance(root, ir.Name) or (root.local and not root.local.static and not meaning(reading, root)):
        return None
    return spell(test) if not root.local or root.local.static or root.local.type.endswith("&") else None


def _is_filled(guards: Guards, guard: Guard, state: str) -> bool:
    """Whether the code under a guard gives the variable a value, or hands it to a call that may."""
    reading = guards.reading
    writes = writes_in(reading, reading.body.block, lambda variable: spell(variable) == state)
    filling = (each for each in writes if each.kind != "initialise" and each.changes_variable)
    return any(guard in guards.of(each.node) for each in filling)
