"""Evaluate an expression to its abstract values, by handing each kind of expression to the part that knows it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.interpreter.variables import enclosing_functions
from valhalla_audit.link.python.protocols import BINARY, COMPARISONS, UNARY
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    DATA,
    GUESS,
    GUESSED,
    NONE,
    NOTHING,
    OBJECTS,
    PLAIN,
    TABLES,
    TOO_DEEP,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Container,
    Env,
    Function,
    Super,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.anchors import Step

_MAX_STRINGS = 8
_MAX_LENGTH = 256


class Evaluation(Part):
    def of(self, expression: py.Expression, env: Env) -> Values:
        world = self.world
        # The commonest come before the `match`, each of whose cases is slow on a struct.
        if type(expression) is py.Name:
            name = expression.name
            return world.variables.read(name, env).spelt(expression.written or name, env.path, expression.line)
        if type(expression) is py.Attribute:
            name = expression.name
            found = world.heap.set_locally(world.attributes.get(self.of(expression.value, env), name), expression, env)
            return found.spelt(expression.written or name, env.path, expression.line)
        if type(expression) is py.Constant:
            constant = expression.value
            return DATA if isinstance(constant, float) else one(Const(+constant if constant in (0, 1) else constant))
        if type(expression) is py.Call:
            return self._call(expression, env)
        match expression:
            case py.Subscript(owner, py.Operation(":", bounds)):
                return world.containers.sliced(self.of(owner, env), bounds)
            case py.Subscript(owner, index):
                owners = self.of(owner, env)
                kept = world.cython.indexed(owners) if env.code.source.is_cython else NOTHING
                return kept or world.containers.item(owners, self.of(index, env))
            case py.Cast():
                return world.cython.cast(expression, env)
            case py.Extern():
                return world.cython.external(expression, env)
            case py.Operation():
                return self._operation(expression, env)
            case py.Conditional():
                return union([self.of(*arm) for arm in self.chosen(expression, env)])
            case py.Display() | py.Dictionary() | py.Comprehension():
                return world.containers.built(expression, env)
            case py.Lambda():
                here = Step(env.path, expression.line, "a lambda")
                return one(Function(env.code.child(expression, env.point), env), (here,))
            case py.Walrus(value=value):
                return self.of(value, env)
            case py.Opaque(cut=cut):
                return TOO_DEEP if cut else DATA
        return UNKNOWN

    def chosen(self, expression: py.Conditional, env: Env) -> list[tuple[py.Expression, Env]]:
        """The arms of `a if test else b` that may run, each in an environment narrowed by the test."""
        guards, test = self.world.guards, expression.test
        truth = guards.truth(test, env)
        arms = (expression.then, True), (expression.otherwise, False)
        return [(arm, guards.assuming(test, outcome, env)) for arm, outcome in arms if truth in (None, outcome)]

    @memoised("step", Arguments())
    def arguments(self, call: py.Call, env: Env) -> Arguments:
        found, plain = Arguments(), list[Values]()
        for argument in call.arguments:
            values, keyword = self.of(argument.value, env), argument.keyword
            if keyword not in ("*", "**"):
                values = values.through(env.path, call.line, "passed as an argument") or UNKNOWN
            if not keyword:
                plain.append(values)
                continue
            if plain:
                found, plain = found.then(passing(*plain)), []
            if keyword in ("*", "**"):
                found = found.then(self.world.containers.spread(values, keyword == "**"))
            else:
                found = found.then(Arguments(keywords=((keyword, values),)))
        return found.then(passing(*plain)) if plain else found

    def augmented(self, statement: py.Augment, env: Env) -> Values:
        target, value = self.of(statement.target, env), self.of(statement.value, env)
        # In a loop, a string that grows has more values than one pass shows.
        target = target.replaced(lambda each: PLAIN if isinstance(each, Const) else each)
        return self._combined(statement.operator, [target, value], in_place=True)

    def special_methods(
        self, operator: str, operands: list[Values], in_place: bool = False
    ) -> Iterator[tuple[Values, Arguments]]:
        """The methods that an operator runs on objects, with their arguments."""
        special = self.world.attributes.special
        if len(operands) == 1 and operator in UNARY:
            yield special(operands[0], UNARY[operator]), Arguments()
        elif len(operands) == 2 and operator in ("in", "not in"):
            yield special(operands[1], "__contains__"), passing(operands[0])
        elif len(operands) == 2 and (names := BINARY.get(operator) or COMPARISONS.get(operator)):
            (left, right), (forward, reflected) = operands, names
            methods = (in_place and special(left, f"__i{forward[2:]}")) or special(left, forward)
            if not methods and operator == "!=":
                methods = special(left, "__eq__")
            yield methods, passing(right)
            if not methods and all(isinstance(each, Const) or each in (PLAIN, GUESSED) for each in left):
                yield special(right, reflected), passing(left)
            elif not methods and operator in BINARY and ANYTHING in left and (found := special(right, reflected)):
                yield found | GUESS, passing(left)  # it runs if the unknown operand declines

    @memoised("step", NOTHING, TOO_DEEP)
    def _call(self, call: py.Call, env: Env) -> Values:
        spelt = call.function.name if type(call.function) is py.Name else ""
        if spelt == "super" and not call.arguments:
            return self._super(env)
        callees, calls = self.of(call.function, env), self.world.calls
        if callees == UNKNOWN:
            return UNKNOWN
        is_identity = callees and call.arguments and all(map(self.world.framework.is_identity, callees))
        if is_identity and not self.of(call.arguments[0].value, env):
            return NOTHING  # an import that leads back here, and not an unknown object
        needed = not all(map(calls.ignores_arguments, callees))
        found = calls.result(callees, self.arguments(call, env) if needed else ANY_ARGUMENTS)
        match call.arguments if spelt == "getattr" else ():
            case [_, py.Argument(py.Constant(str(name))), *_]:
                return found.spelt(name, env.path, call.line)
        return found

    def _super(self, env: Env) -> Values:
        for place in enclosing_functions(env):
            outer, parameters = place.activation.closure, place.code.function.parameters
            if outer and outer.code.is_class and outer.activation.closure and parameters:
                cls = Class(outer.code, outer.activation.closure)
                receivers = self.world.variables.parameter(parameters[0].name, place.activation)
                return receivers.each(lambda each: one(Super(cls, each)))  # noqa: B023
        return UNKNOWN

    def _operation(self, operation: py.Operation, env: Env) -> Values:
        match operation:
            case py.Operation("not" | "is" | "is not" | "in" | "not in" | ":"):
                return DATA
            case py.Operation("-", [py.Constant(int(number))]):
                return one(Const(-number))
            case py.Operation("await", [operand]):
                return self.of(operand, env)
            case py.Operation("or" | "and" as word, [left, right]):
                truth = self.world.guards.truth(left, env)
                if truth is not None:
                    return self.of(left if truth == (word == "or") else right, env)
                first = self.of(left, env).where(lambda each: each not in NONE) if word == "or" else DATA
                return first | self.of(right, env)
        operands = [self.of(each, env) for each in operation.operands]
        return joined(operands) if operation.operator == "f" else self._combined(operation.operator, operands)

    def _combined(self, operator: str, operands: list[Values], in_place: bool = False) -> Values:
        found = NOTHING
        if any(values.has_any(OBJECTS) for values in operands):
            runs = self.special_methods(operator, operands, in_place)
            found = union([self.world.calls.result(methods, arguments) for methods, arguments in runs])
        if found:
            return found
        if len(operands) == 2 and operands[0].has_any(TABLES):
            return self.world.containers.combined(operator, *operands)
        if operator == "+" and all(each.strings() for each in operands):
            return joined(operands)
        return DATA if all(_is_plain(each) for values in operands for each in values) else UNKNOWN


def joined(pieces: list[Values]) -> Values:
    """The concatenations of the pieces' strings; plain data if they would be too many or too long."""
    texts = [""]
    for piece in pieces:
        texts = ["".join(pair) for pair in product(texts, piece.strings())]
        if not 0 < len(texts) <= _MAX_STRINGS or len(texts[0]) > _MAX_LENGTH:
            return DATA
    is_sure = all(len(piece.strings()) == len(piece) for piece in pieces)
    return union([*(one(Const(text)) for text in texts), NOTHING if is_sure else DATA])


def _is_plain(value: Value) -> bool:
    return isinstance(value, Const | Container) or value is PLAIN
