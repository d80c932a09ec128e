"""Reaching definitions: what a name may hold at a use, through blocks, enclosing scopes and star imports."""

from __future__ import annotations

import builtins
from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.walk import leaves
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import STAR, Suite, is_for_checkers, targets, walruses
from valhalla_audit.link.python.values import (
    ANYTHING,
    DATA,
    GUESS,
    NONE,
    NOTHING,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Const,
    Container,
    Env,
    Foreign,
    Instance,
    Values,
    one,
    union,
)

# What `site` adds is left out, since it depends on how Valhalla itself was started.
_BUILTINS = frozenset(dir(builtins)) - {"_", "copyright", "credits", "exit", "help", "license", "quit"}

_ORDER = attrgetter("order")

Reach = tuple[Values, bool]
"""The values found so far, and whether they hide every earlier binding."""


class Variables(Part):
    def read(self, name: str, env: Env) -> Values:
        """What a name holds when the statement at `env` starts."""
        for bound, values in reversed(env.extra):
            if bound == name:
                return values
        run = env.activation
        code = run.code
        if code.is_function:
            if name not in code.changeable:
                if name in code.positions:
                    return self.parameter(name, run)
                if not code.in_function and run.closure and not run.closure.extra and name != "__class__":
                    return self.of_module(code.source, name) or self._unbound(name, code.source)
            elif (binder := code.assigned_once.get(name)) and binder.order < env.point.order <= binder.block.end.order:
                return self._bound(name, Env(run, binder))
        return self._read(name, env.at(env.point) if env.extra else env)

    def of_module(self, source: Source, name: str) -> Values:
        """What a global holds once its module has run; nothing when the module does not bind it."""
        found = self.of_file(source, name)
        return self.world.cython.shared(source, name) if source.is_cython and not found else found

    @memoised("fact", NOTHING, TOO_DEEP)
    def of_file(self, source: Source, name: str) -> Values:
        """As `of_module`, but without the other files of a Cython module."""
        top = Activation(source.top)
        found = self.final(top, name) | self._rebound(name, source.top)
        if any(isinstance(each, Const) and not isinstance(each.value, str) for each in found) and not found.where(
            lambda each: not isinstance(each, Const)
        ):
            found |= DATA  # a switch, which other code may set
        return self.world.heap.filled_global(found, source, name)

    @memoised("fact", NOTHING, TOO_DEEP)
    def for_checkers(self, source: Source, name: str) -> Values:
        """What a module tells type checkers alone that a name is. A package that imports lazily names its API so."""
        top = Activation(source.top)
        blocks = [point.blocks[0] for point in source.top.scope.root.points if is_for_checkers(point.statement)]
        found = union([self._within(name, Env(top, block.end))[0] for block in blocks])
        return found and found | GUESS

    def final(self, activation: Activation, name: str) -> Values:
        """What a module's or class's body leaves in a name."""
        binders = activation.code.scope.binders
        return self._final(activation, name) if name in binders or STAR in binders else NOTHING

    @memoised("fact", NOTHING, TOO_DEEP)
    def _final(self, activation: Activation, name: str) -> Values:
        return self._reaching(name, activation.end())[0]

    def parameter(self, name: str, activation: Activation) -> Values:
        """What a parameter holds on entry: its argument, or else what its default, annotation or a hint suggests."""
        code = activation.code
        at = code.positions[name]
        parameter = code.function.parameters[at]
        if activation.arguments is not None:
            given = activation.arguments[at]
        elif at == 0 and (receiver := self._receiver(activation)):
            given = one(Container(((0, receiver), (None, UNKNOWN)))) if parameter.kind == "*" else receiver
        else:
            given = self.world.calls.unspecified(parameter, activation.closure)
        if parameter.kind in ("*", "**"):
            return one(Container(((None, UNKNOWN),), parameter.kind == "**")) if given == UNKNOWN else given
        if parameter.annotation and activation.closure:
            return self.world.annotations.refine(given, parameter.annotation, activation.closure)
        return self.world.framework.parameter(activation, name) if given == UNKNOWN else given

    def assigned(self, leaf: py.Expression, env: Env) -> Values:
        """What the statement at `env` stores into one leaf of its targets."""
        containers, statement = self.world.containers, env.point.statement
        assert statement
        patterns = targets(statement)
        pattern = leaf if leaf in patterns else next(each for each in patterns if leaf in leaves(each))
        match statement:
            case py.Assign(value=value, annotation=annotation) if value:
                whole = self.value(value, env)
                if annotation:
                    # A lasting variable that starts as None is declared for what other code will store in it.
                    is_awaited = whole == NONE and not (env.code.is_function and isinstance(leaf, py.Name))
                    whole = self.world.annotations.refine(whole | UNKNOWN if is_awaited else whole, annotation, env)
            case py.Loop():
                whole = containers.iterated(self.value(statement.source, env))
            case py.With():
                item = next(item for item in statement.items if item.target is pattern)
                whole = containers.entered(self.value(item.manager, env))
            case _:
                assert isinstance(statement, py.Augment)
                whole = self.world.evaluation.augmented(statement, env)
        if pattern is leaf:
            return whole
        return next(values for part, values in containers.unpacked(pattern, whole) if part is leaf)

    @memoised("step", NOTHING, TOO_DEEP)
    def _read(self, name: str, env: Env) -> Values:
        code = env.code
        if code.is_function:
            found = self._local(name, env) if _is_local(name, code) else self._enclosing(name, env.activation)
            return self.world.heap.filled_local(found, name, env)
        found, certain = self._reaching(name, env)
        if code.is_class:
            return found if certain else found | self._enclosing(name, env.activation)
        return self.world.heap.filled_local(found, name, env) or self._unbound(name, code.source)

    def _local(self, name: str, env: Env) -> Values:
        found = self._reaching(name, env)[0] | self._rebound(name, env.code)
        # A walrus binds within its own statement.
        own = name in env.point.binds and env.code.source.has_walrus and self._walrus(name, env)
        return found | own if own else found

    def _enclosing(self, name: str, activation: Activation) -> Values:
        source, outer = activation.code.source, activation.closure
        around = activation.code.parent if name == "__class__" else None
        while around:
            if around.is_class:
                return one(Class.of(around))
            around = around.parent
        while outer and outer.code.node and name not in activation.code.scope.globals:
            if name in dict(outer.extra):
                return self.read(name, outer)
            if outer.code.is_function and _is_local(name, outer.code):
                later = self._between(name, outer, outer.point.order, len(outer.code.scope.points))
                return self.world.heap.filled_local(self._local(name, outer) | later, name, outer)
            outer = outer.activation.closure
        if outer and name in dict(outer.extra):
            return self.read(name, outer)
        return self.of_module(source, name) or self._unbound(name, source)

    def _unbound(self, name: str, source: Source) -> Values:
        if source.is_cython and (found := self.of_module(source, name)):
            return found  # what C declares holds in all of the module, wherever it stands
        if name.startswith("__") and name != "__import__":
            return DATA
        if name in _BUILTINS:
            return one(Foreign(f"builtins.{name}"))
        return self.world.imports.unlisted(name, source) or UNKNOWN

    def _reaching(self, name: str, env: Env) -> Reach:
        block = env.point.block
        found, certain = self._within(name, env)
        if certain:
            return found, True
        if block.parent is None:
            given = name in env.code.positions
            return (self.parameter(name, env.activation) | found if given else found), given
        header = env.at(block.parent)
        earlier, certain = self._entering(name, block, header)
        return self.world.guards.narrowed(earlier, name, block, header) | found, certain

    def _entering(self, name: str, block: Suite, header: Env) -> Reach:
        """What a name holds on entry to one block of the compound statement at `header`."""
        point, is_first = header.point, block is header.point.blocks[0]
        if name in point.binds and not (isinstance(point.statement, py.Try) and is_first):
            return self._bound(name, header), True
        found, certain = self._reaching(name, header)
        if isinstance(point.statement, py.Loop):
            return found | self._between(name, header, point.order, point.last), certain
        if isinstance(point.statement, py.Try) and not is_first:
            return found | self._between(name, header, point.order, block.points[0].order - 1), certain
        return found, certain

    def _within(self, name: str, env: Env) -> Reach:
        """What the earlier statements of the same block bind."""
        binders = env.point.block.binders
        points = binders.get(name, [])
        if STAR in binders:
            points = sorted({*points, *binders[STAR]}, key=_ORDER)
        found: list[Values] = []
        for at in reversed(range(bisect_left(points, env.point.order, key=_ORDER))):
            values, certain = self._after(name, env.at(points[at]))
            found.insert(0, values)
            if certain:
                return union(found), True
        return union(found), False

    def _after(self, name: str, env: Env) -> Reach:
        """What one statement, with all that is nested in it, leaves in a name."""
        point = env.point

        def at_end(blocks: list[Suite]) -> list[Reach]:
            return [self._within(name, env.at(block.end)) for block in blocks if not block.returns]

        if not point.blocks:
            values = self._bound(name, env)
            return values, name in point.binds or bool(values)
        match point.statement:
            case py.If():
                ends = at_end(self.world.guards.taken(env))
            case py.Try():
                body, *handlers, otherwise, final = point.blocks
                ends = at_end([otherwise if name in otherwise.binders else body, *handlers])
                if name in final.binders:
                    ends += at_end([final])
            case py.With():
                ends = at_end(point.blocks)
            case _:
                ends = [(self._between(name, env, point.order, point.last), False)]
        found, certain = union([values for values, _ in ends]), all(sure for _, sure in ends)
        if name in point.binds and not certain and isinstance(point.statement, py.If | py.With):
            return self._bound(name, env) | found, True
        return found, certain

    def _between(self, name: str, env: Env, first: int, last: int) -> Values:
        """What any statement in a range may bind, in whatever order they run."""
        binders = env.code.scope.binders
        places = [
            env.at(each) for each in (*binders.get(name, ()), *binders.get(STAR, ())) if first <= each.order <= last
        ]
        return union([self._bound(name, place) for place in places if self.world.guards.reachable(place)])

    @memoised("step", NOTHING, TOO_DEEP)
    def _bound(self, name: str, env: Env) -> Values:
        """What the statement at `env` itself binds to a name."""
        statement = env.point.statement
        if name not in env.point.binds:
            return self.world.imports.starred(name, env)
        match None if type(statement) is py.Assign else statement:
            case py.Import() as imported:
                return self.world.imports.bound(imported, env)
            case py.FunctionDef() | py.ClassDef() as definition:
                code = env.code.child(definition, env.point)
                return (code.is_extension_type and self.world.cython.defined(code, env)) or self.world.calls.defined(
                    code, env
                )
            case py.Try(handlers=handlers):
                caught = [each.type for each in handlers if each.name == name and each.type]
                return union([self.world.annotations.refine(UNKNOWN, each, env) for each in caught])
        leaf = next((leaf for leaf in reversed(env.point.leaves) if type(leaf) is py.Name and leaf.name == name), None)
        if leaf is None:
            return self._walrus(name, env)
        found = self.assigned(leaf, env).through(env.path, leaf.line, f"assigned to {name}")
        if env.code.is_function and ANYTHING in found and (hinted := self.world.framework.variable(env.code, name)):
            return found.where(lambda each: each is not ANYTHING) | hinted
        if env.code.node is None and isinstance(statement, py.Assign):
            home = env.code.source, name
            return found.replaced(
                lambda each: replace(each, home=each.home or home) if isinstance(each, Instance) else each
            )
        return found

    @memoised("step", NOTHING, TOO_DEEP)
    def _walrus(self, name: str, env: Env) -> Values:
        found = walruses(env.point.statement) if env.point.statement else []
        return union([self.value(each.value, env) for each in found if each.target.name == name])

    def _rebound(self, name: str, owner: Code) -> Values:
        """What inner functions store in a variable that they declare `global` or `nonlocal`."""
        found = NOTHING
        for code in owner.declaring:
            if name in (code.scope.nonlocals if owner.node else code.scope.globals):
                end = Activation.of(code).end()
                found |= self._between(name, end, 0, end.point.order)
        return found

    def _receiver(self, activation: Activation) -> Values:
        """The first argument of a method whose caller is not known."""
        code, outer = activation.code, activation.closure
        if not outer or not outer.code.is_class or not outer.activation.closure or code.decorated_with("staticmethod"):
            return NOTHING
        cls = Class(outer.code, outer.activation.closure)
        takes_class = code.decorated_with("classmethod") or code.short_name in ("__new__", "__init_subclass__")
        if extended := self.world.classes.extended_by(cls):
            return one(extended) if takes_class else self.world.calls.result(one(extended), Arguments())
        return one(cls if takes_class else Instance(cls))


def _is_local(name: str, code: Code) -> bool:
    scope = code.scope
    return name in code.positions or (
        name in scope.binders and name not in scope.globals and name not in scope.nonlocals
    )


def enclosing_functions(env: Env) -> Iterator[Env]:
    """The statement at `env`, and those that define each function round it."""
    outer: Env | None = env
    while outer and outer.code.node:
        if outer.code.is_function:
            yield outer
        outer = outer.activation.closure
