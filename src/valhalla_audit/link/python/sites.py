"""Find the call sites in a body of code, explicit and implicit.

Operators, subscripts, properties, loops, `with` and decorators all run other code: `a + b` is a call site of `__add__`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import expressions, head, operands
from valhalla_audit.link.python.interpreter.part import GLANCED_CALLS, Part
from valhalla_audit.link.python.protocols import FUNCTIONS, ITERATING, runs_arguments
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ATOMS,
    DATA,
    GUESSED,
    NOTHING,
    OBJECTS,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Arguments,
    Decorated,
    Env,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    NativeValue,
    Pending,
    Value,
    Values,
    one,
    passing,
)
from valhalla_audit.model.chain import Confidence, EdgeKind

_INERT = frozenset({py.Name, py.Constant})  # evaluating them runs no code


class PythonSite(Struct, frozen=True):
    """A call site, with the values that it may call.

    `token` is the word on `line` that witnesses the call, and `written` the callee as the source has it. `stores` marks
    an assignment, which runs a setter.
    """

    callees: Values
    arguments: Arguments
    token: str
    line: int
    kind: EdgeKind = "protocol"
    written: str = ""
    stores: bool = False
    confidence: Confidence = "exact"
    receivers: Values = NOTHING
    turn: Literal["", "forward", "backward"] = ""


class Sites(Part):
    def of(self, activation: Activation) -> Iterator[PythonSite]:
        """The call sites that an activation may reach, in the order of evaluation."""
        for env in self.world.guards.live(activation):
            statement = env.point.statement
            assert statement
            for expression in expressions(statement):
                if type(expression) not in _INERT:
                    yield from self._expression(expression, env)
            if type(statement) is not py.Evaluate and type(statement) is not py.Leave:
                yield from self._statement(statement, env)
            for leaf in env.point.leaves if type(statement) is not py.Augment else ():
                if type(leaf) is not py.Name:
                    yield from self._store(leaf, env)

    def returned(self, activation: Activation) -> Iterator[PythonSite]:
        """The closures that an activation returns, as calls that its caller may make."""
        for env in self.world.guards.live(activation):
            match env.point.statement:
                case py.Leave("return", value) if value and head(value)[0]:
                    closures = self.value(value, env).where(_is_closure)
                    yield PythonSite(closures, ANY_ARGUMENTS, *head(value), "callback", confidence="possible")

    def _statement(self, statement: py.Statement, env: Env) -> Iterator[PythonSite]:
        match statement:
            case py.Assign([py.Display(), *_], value) if value:
                yield from self._iteration(self._glance(value, env), *head(value))
            case py.Augment(target, operator, value, line):
                yield from self._expression(target, env)
                both = [self._glance(target, env), self._glance(value, env)]
                for methods, arguments in self.world.evaluation.special_methods(operator, both, in_place=True):
                    yield PythonSite(methods, arguments, f"{operator}=", line)
                yield from self._setters(target, env)
            case py.Delete(deleted):
                for target in deleted:
                    if isinstance(target, py.Subscript):
                        yield from self._operands(target, env)
                        yield self._special(target.value, "__delitem__", env, passing(UNKNOWN), "[", target.line)
            case py.If(branches):
                for branch in branches:
                    if isinstance(branch.test, py.Name | py.Attribute):
                        yield self._special(branch.test, "__bool__", env, Arguments(), *head(branch.test))
            case py.Loop(target, source) if target:
                yield from self._iteration(self._glance(source, env), *head(source))
            case py.With(items):
                for item in items:
                    for name in ("__enter__", "__aenter__", "__exit__", "__aexit__"):
                        yield self._special(item.manager, name, env, Arguments(rest=UNKNOWN), *head(item.manager))
            case py.FunctionDef() | py.ClassDef():
                code = env.code.child(statement, env.point)
                if code.is_class:
                    yield from self.of(Activation(code, env))
                for decorator in reversed(statement.decorators):
                    # What a decorator from elsewhere does with the definition shows where that is called.
                    callees = self.value(decorator, env).where(lambda each: not isinstance(each, Foreign))
                    if callees:
                        given = passing(self.world.calls.given_to(decorator, code, env))
                        yield PythonSite(callees, given, *head(decorator), "call", _written(decorator))

    def _expression(self, expression: py.Expression, env: Env) -> Iterator[PythonSite]:
        if type(expression) is py.Attribute:
            if type(expression.value) not in _INERT:
                yield from self._expression(expression.value, env)
            if not (owners := self._glance(expression.value, env)).has_only(ATOMS):
                yield from self._getters(owners, expression.name, *head(expression))
            return
        yield from self._operands(expression, env)
        match expression:
            case py.Call():
                yield from self._call(expression, env)
            case py.Subscript(owner, index, line):
                if methods := self.world.attributes.special(self._glance(owner, env), "__getitem__"):
                    yield PythonSite(methods, passing(self._glance(index, env)), "[", line)
            case py.Operation(operator, parts, line) if operator not in ("and", "or", "is", "is not", "f", ":"):
                values = [self._glance(part, env) for part in parts]
                has_object = any(each.has_any(OBJECTS) for each in values)
                for methods, arguments in self.world.evaluation.special_methods(operator, values) if has_object else ():
                    yield PythonSite(methods, arguments, operator.rpartition(" ")[2], line)
            case py.Starred(value) | py.Yield(value, delegates=True):
                yield from self._iteration(self._glance(value, env), *head(value))
            case py.Comprehension(key, element, clauses):
                for clause in clauses:
                    yield from self._expression(clause.source, env)
                    yield from self._iteration(self._glance(clause.source, env), *head(clause.source))
                    env = self.world.containers.opened(clause, env)
                    for test in clause.tests:
                        yield from self._expression(test, env)
                for part in filter(None, (key, element)):
                    yield from self._expression(part, env)
            case py.Opaque(line, cut=True):
                yield PythonSite(TOO_DEEP, Arguments(), "", line, "call", "a deeply nested expression")

    def _operands(self, expression: py.Expression, env: Env) -> Iterator[PythonSite]:
        guards = self.world.guards
        parts = [(part, env) for part in operands(expression)]
        match None if type(expression) is py.Call else expression:
            case py.Conditional(test) as choice:
                parts = [(test, env), *self.world.evaluation.chosen(choice, env)]
            case py.Operation("and" | "or" as word, [left, right]):
                is_needed = guards.truth(left, env) in (None, word == "and")
                parts = [(left, env), (right, guards.assuming(left, word == "and", env))][: 1 + is_needed]
        for part, place in parts:
            if type(part) not in _INERT:
                yield from self._expression(part, place)

    def _call(self, call: py.Call, env: Env) -> Iterator[PythonSite]:
        callees, arguments = self.value(call.function, env), ANY_ARGUMENTS
        if any(map(self._uses_arguments, callees)):
            arguments = self.memo.within(GLANCED_CALLS, self.world.evaluation.arguments, call, env)
        token, line = head(call.function)
        receivers = self.value(call.function.value, env) if type(call.function) is py.Attribute else NOTHING
        confidence: Confidence = "possible" if self._may_be_subclass(call.function, env) else "exact"
        yield PythonSite(callees, arguments, token, line, "call", _written(call.function), False, confidence, receivers)
        for name in [each.name for each in callees if type(each) is Foreign]:
            first = arguments.at(0)
            if name in FUNCTIONS:
                yield PythonSite(
                    self.world.attributes.special(first, FUNCTIONS[name]), Arguments(rest=DATA), token, line
                )
            elif name in ITERATING:
                yield from self._iteration(first, token, line)
            elif name == "builtins.getattr":
                names = arguments.at(1)
                for site in (site for each in names.strings() for site in self._getters(first, each, token, line)):
                    yield site if len(names) == 1 else replace(site, confidence="possible")

    def _may_be_subclass(self, callee: py.Expression, env: Env) -> bool:
        """Whether a callee is the class of an object that was not seen to be built."""
        match callee if type(callee) is py.Call or getattr(callee, "name", "") == "__class__" else None:
            case py.Attribute(owner, "__class__") | py.Call(py.Name("type"), [py.Argument(owner)]):
                return any(isinstance(each, Instance) and not each.arguments for each in self.value(owner, env))
        return False

    def _uses_arguments(self, callee: Value) -> bool:
        if type(callee) is Foreign:
            return runs_arguments(callee.name) or callee.name == "builtins.object.__new__"
        if type(callee) is Intrinsic:
            return callee.name == "sort"
        return type(callee) is not Instance or not self.world.framework.operator_keys(callee)

    def _getters(self, owners: Values, name: str, token: str, line: int) -> Iterator[PythonSite]:
        found = owners.each(lambda owner: self.world.attributes.computed(owner, name))
        confidence: Confidence = "exact" if len(found) == 1 else "possible"
        for each, trail in found.flows:
            if type(each) is Pending:
                yield PythonSite(one(each.callee, trail), each.arguments, token, line, confidence=confidence)

    def _iteration(self, iterables: Values, token: str, line: int) -> Iterator[PythonSite]:
        special = self.world.attributes.special
        objects = iterables.where(lambda each: isinstance(each, Instance | NativeValue) or each is GUESSED)
        if start := special(objects, "__iter__") or special(objects, "__aiter__"):
            iterators = self.world.calls.result(start, Arguments())
            yield PythonSite(start, Arguments(), token, line)
            yield PythonSite(
                special(iterators, "__next__") or special(iterators, "__anext__"), Arguments(), token, line
            )
        else:
            yield PythonSite(special(objects, "__getitem__"), passing(DATA), token, line)

    def _store(self, leaf: py.Expression, env: Env) -> Iterator[PythonSite]:
        yield from self._operands(leaf, env)
        yield from self._setters(leaf, env)

    def _setters(self, leaf: py.Expression, env: Env) -> Iterator[PythonSite]:
        match leaf:
            case py.Attribute(owner, name):
                owners = self._glance(owner, env)
                confidence: Confidence = "exact" if len(owners) == 1 else "possible"
                for setter, trail in owners.each(lambda each: self.world.attributes.setters(each, name)).flows:
                    yield PythonSite(
                        one(setter, trail), passing(UNKNOWN), *head(leaf), stores=True, confidence=confidence
                    )
            case py.Subscript(owner, _, line):
                yield self._special(owner, "__setitem__", env, passing(UNKNOWN, UNKNOWN), "[", line)

    def _glance(self, expression: py.Expression, env: Env) -> Values:
        """Evaluate cheaply, following at most `GLANCED_CALLS` nested calls."""
        return self.memo.within(GLANCED_CALLS, self.world.evaluation.of, expression, env)

    def _special(
        self, owner: py.Expression, name: str, env: Env, arguments: Arguments, token: str, line: int
    ) -> PythonSite:
        return PythonSite(self.world.attributes.special(self._glance(owner, env), name), arguments, token, line)


def _is_closure(value: Value) -> bool:
    function = value.function if isinstance(value, Decorated) else value
    return isinstance(function, Function) and function.code.in_function


def _written(callee: py.Expression) -> str:
    if type(callee) is py.Name:
        return callee.written or callee.name
    if type(callee) is py.Attribute:
        return f"{_written(callee.value)}.{callee.written or callee.name}"
    match callee:
        case py.Call(function):
            return f"{_written(function)}()"
        case py.Subscript(owner):
            return f"{_written(owner)}[]"
    return "(...)"
