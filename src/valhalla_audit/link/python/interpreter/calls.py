"""Evaluate calls: unwrap the callee, bind arguments to parameters, apply decorators, and find the result."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import head
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.protocols import GIVING_DATA
from valhalla_audit.link.python.values import (
    ANYTHING,
    EXHAUSTED,
    GUESS,
    GUESSED,
    NONE,
    NOTHING,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Const,
    Container,
    Conventional,
    Decorated,
    Descriptor,
    Env,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    Key,
    Mark,
    NativeValue,
    Operator,
    Partial,
    Trail,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.anchors import Step

MAX_UNWRAPPING = 8
MAX_CALLEES = 12
_TRUSTED = sys.stdlib_module_names | {"cython"}  # their decorators leave a function as it is
_RUN_AS_THEY_ARE = frozenset({Function, Class, Foreign, Mark, Intrinsic, Operator, Conventional})


class Invocation(Struct, frozen=True):
    """A call reduced to what really runs, with bound methods, partials and decorators unwrapped.

    It is `implicit` when it runs an object's `__call__`. If the callee is a decorator's wrapper, `decorated` is the
    function that it wraps.
    """

    callee: Value
    arguments: Arguments
    trail: Trail = ()
    implicit: bool = False
    decorated: Code | None = None


class Calls(Part):
    def invocations(self, callees: Values, arguments: Arguments, depth: int = 0) -> Iterator[Invocation]:
        for callee, trail in callees.flows:
            if depth == MAX_UNWRAPPING:
                yield Invocation(EXHAUSTED, arguments)
                return
            if type(callee) in _RUN_AS_THEY_ARE:
                yield Invocation(callee, arguments, trail)
                continue
            match callee:
                case Partial(inner, given):
                    yield from self.invocations(one(inner, trail), given.then(arguments), depth + 1)
                case Decorated(function, wrapper, inner_trail):
                    for each in self.invocations(one(wrapper, inner_trail), arguments, depth + 1):
                        yield replace(each, decorated=function.code)
                case Descriptor("static", inner):
                    yield from self.invocations(inner, arguments, depth + 1)
                case Instance() | NativeValue() if _is_object(callee):
                    methods = self.world.attributes.special(one(callee), "__call__")
                    for each in self.invocations(methods or UNKNOWN, arguments, depth + 1):
                        yield replace(each, trail=each.trail + trail, implicit=True)
                case Const() | Container():
                    pass
                case _:
                    yield Invocation(callee, arguments, trail)

    def activations(self, callees: Values, arguments: Arguments) -> Iterator[Activation]:
        """The Python functions that a call runs."""
        for each in self.invocations(callees, arguments):
            if isinstance(each.callee, Function):
                yield self.activation(each.callee, each.arguments)

    def activation(self, function: Function, arguments: Arguments) -> Activation:
        """Bind a call's arguments to the function's parameters."""
        arguments = self.world.contexts.for_evaluation(arguments)
        positional, keywords = list(arguments.positional), dict(arguments.keywords)
        bound = []
        for parameter in function.code.function.parameters:
            entries: list[tuple[Key, Values]]
            if parameter.kind == "*":
                entries = [*enumerate(positional), *([(None, arguments.rest)] if arguments.rest else [])]
                values, positional = one(Container(tuple(entries))), []
            elif parameter.kind == "**":
                entries = [*keywords.items(), *([(None, arguments.more)] if arguments.more else [])]
                values = one(Container(tuple(entries), keyed=True))
            elif parameter.kind == "positional" and positional:
                values = positional.pop(0)
            elif parameter.name in keywords:
                values = keywords.pop(parameter.name)
            elif loose := (arguments.rest if parameter.kind == "positional" else NOTHING) | (
                arguments.more and UNKNOWN
            ):
                values = loose | self.unspecified(parameter, function.closure)
                # An object whose place among the arguments is not known is tried in the first alone.
                arguments = replace(arguments, rest=arguments.rest and UNKNOWN)
            else:
                values = self.value(parameter.default, function.closure) if parameter.default else UNKNOWN
            bound.append(self.world.contexts.bounded(values))
        return Activation(function.code, function.closure, tuple(bound))

    def unspecified(self, parameter: py.Parameter, closure: Env | None) -> Values:
        """The values of a parameter that may or may not be given: anything, or a default that names some code."""
        if closure and isinstance(parameter.default, py.Name | py.Attribute | py.Lambda):
            return UNKNOWN | self.value(parameter.default, closure).where(lambda each: bool(each.spelling()))
        return UNKNOWN

    def result(self, callees: Values, arguments: Arguments) -> Values:
        if len(callees) > MAX_CALLEES and not all(isinstance(each, Class | Const | Mark) for each in callees):
            return UNKNOWN
        found = []
        for callee, trail in callees.flows:
            special = self.world.framework.result(callee, arguments)
            if special is None:
                found += [self._outcome(each) for each in self.invocations(one(callee, trail), arguments)]
            else:
                found.append(special)
        return union(found)

    def ignores_arguments(self, callee: Value) -> bool:
        """Whether a call's result can be told without evaluating what it is given."""
        inner = callee.callee if type(callee) is Partial else callee
        if type(inner) is Function:
            return not inner.code.returns_something
        if type(inner) is Instance:
            return bool(self.world.framework.operator_keys(inner))
        if type(inner) is Conventional:
            return True
        if type(inner) is Foreign:
            return inner.name in GIVING_DATA
        framework = self.world.framework
        is_opaque = type(inner) in (Mark, Const, NativeValue, Operator)
        return is_opaque and not framework.is_identity(inner) and framework.forwarded(inner) is None

    def defined(self, code: Code, env: Env) -> Values:
        """What a `def` or `class` statement binds, once its decorators have run."""
        return self.given_to(None, code, env)

    @memoised("step", NOTHING, TOO_DEEP)
    def given_to(self, decorator: py.Expression | None, code: Code, env: Env) -> Values:
        """A definition as one of its decorators receives it; with None, as the last one leaves it."""
        below = code.decorators[code.decorators.index(decorator) + 1 :] if decorator else code.decorators
        plain = Class(code, env) if code.is_class else Function(code, env)
        found = self._decorated(plain, below[0], env) if below else one(plain)
        if decorator is None:
            return found
        trail = (
            Step(env.path, code.symbol.line, f"defines {code.short_name}"),
            Step(env.path, head(decorator)[1], "decorates it"),
        )
        return union([one(each, trail) for each in found])

    def wrapped(self, decorated: Decorated, arguments: Arguments) -> list[Activation]:
        """The activations of a decorated function that a call of its wrapper is seen to make."""
        found: list[Activation] = []
        seen: set[Activation] = set()

        def follow(runs: Iterator[Activation]) -> None:
            for run in runs:
                if run.code is decorated.function.code:
                    found.append(run)
                elif run not in seen and len(seen) < MAX_UNWRAPPING:
                    seen.add(run)
                    for node, point in run.code.nodes():
                        env = Env(run, point)
                        if isinstance(node, py.Call) and _may_hold_argument(node.function, run.code):
                            callees = self.value(node.function, env).where(lambda each: each.spelling() == name)
                            if callees:
                                follow(self.activations(callees, self.world.evaluation.arguments(node, env)))

        name = decorated.spelling()
        follow(self.activations(one(decorated), arguments))
        return found

    def _decorated(self, plain: Function | Class, decorator: py.Expression, env: Env) -> Values:
        given = self.given_to(decorator, plain.code, env)
        unchanged = union([one(each) for each in given])
        found = []
        for callee, trail in self.value(decorator, env).flows or UNKNOWN.flows:
            made = self.result(one(callee, trail), passing(given))
            known = made.where(lambda each: not isinstance(each, Mark | Foreign | Const))
            if isinstance(plain, Class):
                known = known.where(lambda each: isinstance(each, Class))
            if not known:
                # A decorator that cannot be followed is taken to leave what it is given callable.
                trusted = isinstance(callee, Foreign) and callee.name.partition(".")[0] in _TRUSTED
                found.append(unchanged if trusted or isinstance(plain, Class) else unchanged | GUESS)
                if isinstance(callee, Foreign) and "dispatch" in callee.name:
                    found.append(UNKNOWN)  # other functions are registered under the same name
            for each, made_at in known.flows:
                if isinstance(plain, Function) and each not in given and not isinstance(each, Descriptor):
                    each = Decorated(plain, each, made_at)
                found.append(one(each))
        return union(found)

    def _outcome(self, invocation: Invocation) -> Values:
        callee, arguments = invocation.callee, invocation.arguments
        match callee:
            case Function():
                return self._returned(self.activation(callee, arguments))
            case Class():
                return one(Instance(callee, self.world.contexts.for_instance(callee, arguments)), invocation.trail)
            case NativeValue(native):
                made = native.result()
                if made:
                    return one(NativeValue(made), invocation.trail)
                return self.world.framework.native_result(native.name) or self.world.annotations.of_native(native)
            case Operator(key, made, True):
                return one(Operator(key, made), invocation.trail)
            case Operator(key):
                return self.world.framework.schema_result(key)
            case Foreign() | Intrinsic():
                return self.world.standard.result(callee, arguments)
        return one(callee if callee is GUESSED or callee is EXHAUSTED else ANYTHING)

    @memoised("call", NOTHING, TOO_DEEP)
    def _returned(self, run: Activation) -> Values:
        code = run.code
        self.memo.follow(code.name)
        if code.yields:
            items = []
            for node, point in code.yields:
                values = self.value(node.value, Env(run, point))
                values = self.world.containers.iterated(values) if node.delegates else values
                items.append(values.through(code.source.path, node.line, "yielded"))
            return self.world.contexts.bounded(one(Container.of(union(items))))
        found = []
        for env in self.world.guards.live(run):
            if type(leave := env.point.statement) is py.Leave and leave.how == "return":
                value = leave.value
                found.append(self.value(value, env).through(env.path, leave.line, "returned") if value else NONE)
        if not code.scope.root.returns:
            found.append(NONE)
        returned = self.world.contexts.bounded(union(found))
        if code.function.returns and run.closure and code.short_name != "__getattr__":
            # An abstract method gives nothing itself, but its overrides give what it declares.
            return self.world.annotations.refine(
                UNKNOWN if code.is_abstract else returned, code.function.returns, run.closure
            )
        return returned


def _is_object(value: Instance | NativeValue) -> bool:
    return isinstance(value, Instance) or value.native.kind == "instance"


def _may_hold_argument(callee: py.Expression, code: Code) -> bool:
    """Whether a wrapper could be calling what it was given: a variable, or an attribute of its first parameter."""
    match callee:
        case py.Attribute(py.Name(owner)):
            return code.positions.get(owner) == 0
    return isinstance(callee, py.Name)
