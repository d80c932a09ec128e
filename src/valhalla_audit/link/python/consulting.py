"""Limit context sensitivity: find what a function, with all that it calls, reads of an object that it is given.

Most methods of a base class run alike for every subclass. Such a method is analysed once, with an instance of the base
in place of the real one, unless it consults (reads or tests) something in which the two differ.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import descendants, dotted, expressions
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.interpreter.part import GLANCED_CALLS
from valhalla_audit.link.python.protocols import BINARY, COMPARISONS, UNARY
from valhalla_audit.link.python.scopes import targets
from valhalla_audit.link.python.sites import Sites
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    OBJECTS,
    UNKNOWN,
    Activation,
    Class,
    Env,
    Function,
    Instance,
    Value,
    Values,
    nested,
    one,
    union,
)

MAX_RUNS = 150  # activations followed with one object; past that, the whole object counts as consulted
# What the language may run on an object without naming it, construction and calling apart.
_PROTOCOLS = "getattr getattribute setattr getitem setitem delitem contains iter next aiter anext bool len enter exit"
_IMPLIED = frozenset({
    *(f"__{name}__" for name in f"{_PROTOCOLS} aenter aexit".split()),
    *(name for pair in (*BINARY.values(), *COMPARISONS.values()) for name in pair),
    *UNARY.values(),
})  # fmt: skip


class Consulted(Struct):
    """What some code reads of one object.

    `names` are the attributes read, `keys` those whose strings choose an item or an attribute, and `kinds` the classes
    that the object is tested against. It `escapes` when it is passed to an unknown callee. With `whole`, anything about
    it may matter.
    """

    names: set[str] = set()
    keys: set[str] = set()
    kinds: set[Value] = set()
    escapes: bool = False
    whole: bool = False


_WHOLE = Consulted(whole=True)


class Consulting:
    """Replaces objects in a calling context with instances of a base class, where that changes no call.

    It has a memo apart from the interpreter's, so that a query past a limit there costs only one expression.
    """

    def __init__(self, world: Interpreter, sites: Sites) -> None:
        self.memo = world.index.memo()
        self._world = world
        self._sites = sites

    def for_frame(self, activation: Activation) -> Activation:
        """An activation with only what can change the calls that it makes."""
        run, code = self._world.contexts.coarse(activation), activation.code
        if run.arguments is None or code.in_function:
            return run
        has_company = sum(values != UNKNOWN for values in run.arguments) > 1

        def widened(values: Values, position: int) -> Values:
            if not values.has_any(OBJECTS):
                return values
            stand_in = self._stand_in
            plain = [isinstance(each, Instance) and stand_in(each, code, position, has_company) for each in values]
            return union([one(new) if new else one(*flow) for new, flow in zip(plain, values.flows, strict=True)])

        return replace(run, arguments=tuple([widened(values, at) for at, values in enumerate(run.arguments)]))

    @memoised("fact", None)
    def _stand_in(self, instance: Instance, code: Code, position: int, has_company: bool) -> Instance | None:
        """An instance of a base that serves as well in one parameter. `has_company` if others are known too."""
        base = self._base(instance, code, position)
        plain = Instance(base, ANY_ARGUMENTS) if base else instance
        if plain == instance or (base == instance.cls and (instance.home or not instance.arguments)):
            return None
        consulted = self._consulted(plain, code, position)
        if consulted.whole or (consulted.escapes and has_company):
            return None
        holds = self._world.classes.holds
        is_alike = all(holds(kind, instance) == holds(kind, plain) for kind in consulted.kinds)
        is_alike = is_alike and consulted.names.isdisjoint(self._overridden(instance.cls, plain.cls))
        keys, names = consulted.keys, sorted(consulted.names)
        return plain if is_alike and all(self._agree(instance, plain, n, n in keys) for n in names) else None

    def _base(self, instance: Instance, code: Code, position: int) -> Class | None:
        """The base to stand in: for a method's receiver the class that defines it, otherwise the root class."""
        ancestors = self._world.classes.ancestors
        line = list(ancestors(instance.cls))
        classes = [each for each in line if isinstance(each, Class)]
        base = next((each for each in classes if not position and each.code is code.parent), classes[-1])
        is_linear = line[line.index(base) :] == list(ancestors(base)) and not base.code.in_function
        is_known = all(isinstance(each, Class) for each in line[: line.index(base)])
        return base if is_linear and is_known and _IMPLIED.isdisjoint(self._overridden(instance.cls, base)) else None

    @memoised("fact", frozenset())
    def _overridden(self, cls: Class, base: Class) -> frozenset[str]:
        line = list(self._world.classes.ancestors(cls))
        between = (each for each in line[: line.index(base)] if isinstance(each, Class))
        return frozenset(name for each in between for name in each.code.scope.binders)

    @memoised("fact", False)
    def _agree(self, instance: Instance, plain: Instance, name: str, is_key: bool) -> bool:
        """Whether an attribute is alike on the real instance and on its stand-in, `plain`."""
        world = self._world
        shared = world.attributes.member(world.classes.ancestors(plain.cls), name)
        if methods := [each for each in shared if isinstance(each, Function)]:
            is_open = not instance.arguments
            return not is_open or not (methods[0].code.is_abstract or world.classes.overriding(instance.cls, name))
        if instance.home and world.heap.attached(instance, name):
            return False
        usual = world.heap.attribute(plain, name)
        line = list(world.classes.ancestors(instance.cls))
        between = (each.code for each in line[: line.index(plain.cls)] if isinstance(each, Class))
        if ANYTHING not in usual and not any(code.functions_spelling(name) for code in between):
            return True  # neither what the base is given nor a subclass's own code can fill it
        own, usual = (world.contexts.essential(each, is_key) for each in (world.heap.attribute(instance, name), usual))
        return {*own, ANYTHING} == {*usual, ANYTHING}

    @memoised("fact", _WHOLE)
    def _consulted(self, plain: Instance, code: Code, position: int) -> Consulted:
        given = tuple(one(plain) if at == position else UNKNOWN for at in range(len(code.function.parameters)))
        runs, found = [Activation(code, Activation.of(code).closure, given)], Consulted()
        for run in runs:
            own, further = self._in_run(plain, run)
            runs += [each for each in further if each not in runs]
            if own.whole or len(runs) > MAX_RUNS:
                return _WHOLE
            found.names |= own.names
            found.keys |= own.keys
            found.kinds |= own.kinds
            found.escapes |= own.escapes
        return found

    @memoised("fact", (_WHOLE, []))
    def _in_run(self, plain: Instance, run: Activation) -> tuple[Consulted, list[Activation]]:
        """What one body consults itself, and the activations that it passes the object on to."""
        world, found, further = self._world, Consulted(), []
        for point in run.code.scope.points:
            if point.statement:
                self._note(plain, point.statement, Env(run, point), found)
        for site in () if found.whole else self._sites.of(run):
            found.whole |= plain in site.callees
            for call in world.calls.invocations(site.callees, site.arguments):
                if _holds(call.arguments.everything() | one(call.callee), plain):
                    found.escapes |= call.callee is ANYTHING
                    found.whole |= isinstance(call.callee, Class)  # it is kept, and may be consulted at any time
                    if isinstance(call.callee, Function):
                        further.append(world.contexts.coarse(world.calls.activation(call.callee, call.arguments)))
        return found, further

    def _note(self, plain: Instance, statement: py.Statement, env: Env, found: Consulted) -> None:
        world = self._world

        def value(expression: py.Expression) -> Values:
            return world.memo.within(GLANCED_CALLS, world.evaluation.of, expression, env)

        def is_it(expression: py.Expression) -> bool:
            return type(expression) in (py.Name, py.Subscript) and plain in value(expression)

        every = descendants([expressions(statement), targets(statement)])
        nodes = [node for node in every if type(node) in (py.Attribute, py.Call, py.Subscript)]
        named = {node.value for node in nodes if type(node) is py.Attribute and node.name == "__name__"}
        for node in nodes:
            match node:
                case py.Attribute(owner, "__class__") | py.Call(py.Name("type"), [py.Argument(owner)]):
                    found.whole |= node not in named and is_it(owner)
                case py.Attribute(owner, name) if is_it(owner):
                    found.names.add(name)
                case py.Call(py.Name("getattr"), [py.Argument(owner), py.Argument(key), *_]) if is_it(owner):
                    found.names.update(value(key).strings())
                case py.Call(py.Name("isinstance"), [py.Argument(owner), py.Argument(kinds)]) if is_it(owner):
                    parts = kinds.items if isinstance(kinds, py.Display) else [kinds]
                    found.kinds.update(kind for part in parts for kind in value(part))
        found.keys.update(each.name for each in _choosing(statement, nodes, env.code) if is_it(each.value))


def _choosing(statement: py.Statement, nodes: list[py.Syntax], code: Code) -> Iterator[py.Attribute]:
    """The attributes whose values choose an item or another attribute."""
    choosers: list[py.Expression] = []
    for node in nodes:
        match node:
            case py.Subscript(index=key) | py.Call(py.Attribute(name="get"), [py.Argument(key), *_]):
                choosers.append(key)
            case py.Call(py.Name("getattr"), [_, py.Argument(key), *_]):
                choosers.append(key)
    if isinstance(statement, py.Assign) and statement.value and dotted(statement.targets[0]) in code.keys:
        choosers.append(statement.value)
    return (node for node in descendants(choosers) if isinstance(node, py.Attribute))


def _holds(values: Values, wanted: Value) -> bool:
    pending = list(values)
    for value in pending:
        if value == wanted:
            return True
        pending += (inner for each in nested(value) for inner in each)
    return False
