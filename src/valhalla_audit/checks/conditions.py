"""What the outcome of a run-time test says about the names in it."""

from collections.abc import Callable, Iterator

from valhalla_audit.checks.guards import Guard
from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.link.cpp.writes import changes_to
from valhalla_audit.model.patterns import Patterns

MAX_FOLLOWED = 3  # locals and getters that a test is followed through

Judge = Callable[[Reading, ir.Expression, bool], bool]


def implies(
    reading: Reading, test: ir.Expression, outcome: bool, judge: Judge, hopeful: bool = False, depth: int = 0
) -> bool:
    """Whether a test cannot have this outcome unless `judge` accepts one of its simple parts, with that part's outcome.

    A local that is set once stands for its value, and a function of one `return` for what it returns. With `hopeful`,
    so does a local that other code only may write: what holds then, and not otherwise, is not known.
    """
    test, outcome = simplified(test, outcome)
    if isinstance(test, ir.Binary) and test.op in ("&&", "||"):
        sides = (implies(reading, side, outcome, judge, hopeful, depth) for side in (test.left, test.right))
        return any(sides) if outcome == (test.op == "&&") else all(sides)
    if judge(reading, test, outcome):
        return True
    meant = meaning(reading, test, hopeful) if depth < MAX_FOLLOWED else None
    return meant is not None and implies(*meant, outcome, judge, hopeful, depth + 1)


def simplified(test: ir.Expression, outcome: bool) -> tuple[ir.Expression, bool]:
    """A test and its outcome, less negations, casts, hints and comparisons with 0: `!(p == nullptr)` is `p`, true."""
    match test:
        case ir.Cast():
            return simplified(test.operand, outcome)
        case ir.Unary(op="!"):
            return simplified(test.operand, not outcome)
        case ir.Call(callee=ir.Member(name="empty" | "load" | "get" | "has_value") as member, arguments=()):
            return simplified(member.base, outcome != (member.name == "empty"))
        case ir.Call(callee=ir.Name() as name, arguments=(first, *_)) if ir.is_hint(name):
            return simplified(first, outcome)
        case ir.Binary(op="==" | "!=" | ">"):
            for one, other in [(test.left, test.right), (test.right, test.left)][: 1 if test.op == ">" else 2]:
                if (truth := _truth(other)) is not None and not (truth and test.op == ">"):
                    return simplified(one, outcome == (truth == (test.op == "==")))
    return test, outcome


def _truth(node: ir.Expression) -> bool | None:
    node = ir.bare(node)
    if isinstance(node, ir.Constant) and node.kind != "string":
        is_zero = node.kind == "null" or node.value == "false" or node.value.rstrip("uUlL") == "0"
        return False if is_zero else True if node.value == "true" else None
    return False if isinstance(node, ir.Name) and node.text == "NULL" else None


def meaning(reading: Reading, node: ir.Expression, hopeful: bool = False) -> tuple[Reading, ir.Expression] | None:
    """The value of a local that is set once, or what a function of one `return` gives."""
    if isinstance(node, ir.Name) and (local := node.local) and local.value and local.parameter is None:
        is_changed = any(write.sure or not hopeful for write in changes_to(reading, local))
        return None if is_changed else (reading, local.value)
    if isinstance(node, ir.Call) and len(callees := targets(reading, reading.select(node)).callees) == 1:
        inner = reading.cpp.reading(callees[0].function)
        match inner.body.block.statements:
            case [ir.Return(value=ir.Expression() as value)]:
                return inner, value
    return None


def names_in(reading: Reading, node: ir.Expression) -> Iterator[str]:
    """The variables and functions in an expression, qualified as far as is known."""
    for part in ir.walk(node, lambdas=False):
        if isinstance(part, ir.Name) and part.local:
            yield "::".join((*reading.where.scope, part.text))
        elif isinstance(part, ir.Name | ir.Member):
            facts = reading.find(part).facts
            written = part.text if isinstance(part, ir.Name) else part.name
            yield qualified(facts[0]) if facts and written.endswith(facts[0].name) else written


def is_on(names: Patterns, wanted: bool = True, either_order: bool = False) -> Judge:
    """A judge that accepts a test with one of the names and the wanted outcome. `!=` counts as a failed `==`."""

    def judge(reading: Reading, test: ir.Expression, outcome: bool) -> bool:
        op = test.op if isinstance(test, ir.Binary) else ""
        agrees = (outcome != (op == "!=")) == wanted or (either_order and op in ("<", ">", "<=", ">="))
        return agrees and any(map(names.matches, names_in(reading, test)))

    return judge


def demands(reading: Reading, guard: Guard, names: Patterns, wanted: bool = True, hopeful: bool = False) -> bool:
    """Whether a guard lets code run only when one of the names is as wanted.

    Levels are compared either way round, so leaving early on any comparison of the name counts.
    """
    judge = is_on(names, wanted, guard.is_early_exit)
    return bool(names) and implies(reading, guard.test, guard.outcome, judge, hopeful)
