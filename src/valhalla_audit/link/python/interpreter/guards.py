"""Prune the branches that a call's arguments rule out, and narrow values by `isinstance` inside a branch.

Only parameters decide a test. An attribute or a global may be changed by code that is never seen.
"""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.interpreter.variables import enclosing_functions
from valhalla_audit.link.python.scopes import ProgramPoint, Suite, is_for_checkers
from valhalla_audit.link.python.values import (
    ANYTHING,
    UNKNOWN,
    Activation,
    Class,
    Const,
    Container,
    Decorated,
    Env,
    Function,
    Instance,
    Module,
    NativeValue,
    Partial,
    Value,
    Values,
)

_CALLABLES = Function | Class | Decorated | Partial
_DECIDABLE = Instance | Const | Container | Function | NativeValue


class Reachability(Part):
    @memoised("step", ())
    def live(self, activation: Activation) -> list[Env]:
        """The statements that may run, in source order."""
        found: list[Env] = []

        def run(block: Suite) -> bool:
            """Whether control may come out at the end."""
            for point in block.points[:-1]:
                env = Env(activation, point)
                found.append(env)
                passes = [run(inner) for inner in self.taken(env)] if point.blocks else ()
                if type(point.statement) is py.Leave or (type(point.statement) is py.If and not any(passes)):
                    return False
            return True

        run(activation.code.scope.root)
        return found

    def taken(self, env: Env) -> list[Suite]:
        """The blocks of a statement that may be entered."""
        statement, blocks = env.point.statement, env.point.blocks
        if type(statement) is not py.If:
            return blocks
        if is_for_checkers(statement):
            return blocks[1:]
        found = []
        for branch, block in zip(statement.branches, blocks, strict=False):
            truth = self.truth(branch.test, env)
            if truth is not False:
                found.append(block)
            if truth:
                return found
        return [*found, blocks[-1]]

    def reachable(self, env: Env) -> bool:
        """Whether every branch round a statement may be taken."""
        return all(block in self.taken(env.at(header)) for block, header in _round(env.point))

    def truth(self, test: py.Expression, env: Env) -> bool | None:
        """A test's outcome, where it is the same on every run with these arguments."""
        if type(test) is py.Attribute:
            return None
        match None if type(test) is py.Name else test:
            case py.Operation("not", [operand]):
                truth = self.truth(operand, env)
                return None if truth is None else not truth
            case py.Operation("and" | "or" as word, operands):
                truths = {self.truth(operand, env) for operand in operands}
                decisive = word == "or"
                return decisive if decisive in truths else None if None in truths else not decisive
            case py.Operation("is" | "is not" | "==" | "!=" as sign, [left, py.Constant(constant)]):
                same = _agreed([_equals(each, constant) for each in self._settled(left, env)])
                return None if same is None else same == (sign in ("is", "=="))
            case py.Call(py.Name("isinstance"), [py.Argument(subject), py.Argument(kinds)]):
                settled = self._settled(subject, env)
                return None if settled is UNKNOWN else _agreed(list(self._instances(settled, kinds, env).values()))
            case py.Call(py.Name("callable"), [py.Argument(subject)]):
                return _agreed([_is_callable(each) for each in self._settled(subject, env)])
        settled = self._settled(test, env)
        return None if settled is UNKNOWN else _agreed([_is_true(each) for each in settled])

    def narrowed(self, values: Values, name: str, block: Suite, header: Env) -> Values:
        """What is left of a name's values inside one branch of an `if`."""
        statement = header.point.statement
        if type(statement) is py.If and name in header.code.refined:
            chosen = header.point.blocks.index(block)
            for at, branch in enumerate(statement.branches[: chosen + 1]):
                for tested, kinds, holds in _class_tests(branch.test, at == chosen):
                    values = self._filtered(values, kinds, holds, header) if tested == name else values
        return values

    def assuming(self, test: py.Expression, outcome: bool, env: Env) -> Env:
        """The environment in the part of an expression that only runs after a test has had this outcome."""
        for name, kinds, holds in _class_tests(test, outcome):
            left = self._filtered(self.world.variables.read(name, env), kinds, holds, env)
            env = Env(env.activation, env.point, (*env.extra, (name, left)))
        return env

    def _filtered(self, values: Values, kinds: py.Expression, holds: bool, env: Env) -> Values:
        outcomes = self._instances(values, kinds, env)
        left = values.where(lambda each: outcomes[each] in (None, holds))
        vague = holds and ANYTHING in left
        return self.world.annotations.refine(left, kinds, env) if vague else left

    def _instances(self, values: Values, kinds: py.Expression, env: Env) -> dict[Value, bool | None]:
        """`isinstance(value, kinds)` for each value, where that is certain."""
        found: dict[Value, bool | None] = dict.fromkeys(values)
        if decidable := [each for each in found if isinstance(each, _DECIDABLE)]:
            parts = kinds.items if isinstance(kinds, py.Display) else [kinds]
            classes = [kind for part in parts for kind in self.value(part, env) or UNKNOWN]
            for value in decidable:
                outcomes = {self.world.classes.holds(kind, value) for kind in classes}
                found[value] = True if True in outcomes else None if None in outcomes else False
        return found

    def _settled(self, expression: py.Expression, env: Env) -> Values:
        """The value of a literal, or of a parameter that cannot have been rebound."""
        if type(expression) is py.Constant:
            return self.value(expression, env)
        if type(expression) is not py.Name or expression.name in dict(env.extra):
            return UNKNOWN
        for place in enclosing_functions(env):
            code = place.code
            binders = code.scope.binders.get(expression.name)
            if binders and (place is not env or binders[0].order <= env.point.order or _in_loop(env.point)):
                break
            if expression.name in code.positions:
                if place.activation.arguments is None or code.spells("nonlocal "):
                    break
                return place.activation.arguments[code.positions[expression.name]]
            if binders:
                break
        return UNKNOWN


def _round(point: ProgramPoint) -> Iterator[tuple[Suite, ProgramPoint]]:
    """The blocks that hold a point, each with the statement that it belongs to."""
    while header := point.block.parent:
        yield point.block, header
        point = header


def _in_loop(point: ProgramPoint) -> bool:
    return any(isinstance(header.statement, py.Loop) for _, header in _round(point))


def _class_tests(test: py.Expression, outcome: bool) -> Iterator[tuple[str, py.Expression, bool]]:
    """The results of `isinstance(name, ...)`, or of a class pattern, that follow from a test's outcome."""
    match test:
        case py.Call(py.Name("isinstance"), [py.Argument(py.Name(subject)), py.Argument(kinds)]):
            yield subject, kinds, outcome
        case py.Operation("case", [py.Name(subject), kind]):
            yield subject, kind, outcome
        case py.Operation("not", [operand]):
            yield from _class_tests(operand, not outcome)
        case py.Operation(word, operands) if word == ("and" if outcome else "or"):
            for operand in operands:
                yield from _class_tests(operand, outcome)


def _agreed(outcomes: list[bool | None]) -> bool | None:
    return outcomes[0] if len(set(outcomes)) == 1 else None


def _equals(value: Value, constant: object) -> bool | None:
    if isinstance(value, Const):
        # True is kept as 1, so numbers are left undecided.
        return None if isinstance(value.value, int) and constant is not None else value.value == constant
    return False if constant is None and isinstance(value, _CALLABLES | Instance | Container | Module) else None


def _is_true(value: Value) -> bool | None:
    return bool(value.value) if isinstance(value, Const) else isinstance(value, _CALLABLES | Module) or None


def _is_callable(value: Value) -> bool | None:
    return False if isinstance(value, Const | Container) else isinstance(value, _CALLABLES) or None
