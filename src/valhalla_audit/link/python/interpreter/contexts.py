"""Bound context sensitivity: cut deeply nested values short, and forget those that cannot change a callee.

`bounded` and `essential` keep evaluation finite. `coarse` goes further for the context of a frame, since each distinct
context is one more node of the graph.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    ATOMS,
    GUESS,
    GUESSED,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Const,
    Container,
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
    Partial,
    Super,
    Value,
    Values,
    one,
    union,
)

MAX_NESTING = 4
MAX_INNER_TABLES = 256  # containers nested in all the containers that one expression may give
_OBJECT_DEPTH = 1  # deeper in a frame's context only code and strings are kept, since the rest would multiply frames
_MAX_PLAIN = 4  # classes of plain objects in one parameter
_TRAIL = 2  # steps kept in a frame's context: the line that names a value, and any that decorates it
_MAX_INDEX = 8  # larger numbers are data, and seldom choose an item
_MAX_KEPT = 50_000  # values that were cut short


class Contexts(Part):
    def _set_up(self) -> None:
        self._cut: dict[tuple[Value, int], Value] = {}

    def bounded(self, values: Values, depth: int = MAX_NESTING) -> Values:
        """The values, with what is nested deeper than `depth` forgotten."""
        if values.has_only(ATOMS):
            return values
        if len(values.flows) == 1:
            value, trail = values.flows[0]
            return values if (cut := self._bounded(value, depth)) is value else one(cut, trail)
        found = union([one(self._bounded(value, depth), trail) for value, trail in values.flows])
        tables = [each for each in found if type(each) is Container]
        if tables[1:] and _holds_too_much(tables):
            return found.replaced(lambda each: ANYTHING if type(each) is Container else each)
        return found

    def for_instance(self, cls: Class, arguments: Arguments) -> Arguments:
        """What an instance remembers of its constructor's arguments. Constants are kept only if it is callable."""
        if self._is_algebraic(cls):
            return ANY_ARGUMENTS
        is_callable = self._is_callable(cls)
        is_native = any(isinstance(each, NativeValue) for each in self.world.classes.ancestors(cls))

        def is_copied(value: Value) -> bool:
            """An object is often built from another of its class, and one of a bound class from any plain object."""
            return (isinstance(value, Instance) and value.cls == cls) or (is_native and self._is_plain_object(value))

        def remembered(values: Values) -> Values:
            others = values.replaced(lambda each: ANYTHING if is_copied(each) else each)
            return self.bounded(self.essential(values if is_callable else others, is_callable), MAX_NESTING - 1)

        kept = arguments.changed(remembered)
        return ANY_ARGUMENTS if kept.everything() == UNKNOWN or not (kept.everything() or is_callable) else kept

    def for_evaluation(self, arguments: Arguments) -> Arguments:
        return arguments.changed(lambda values: self.essential(values, True))

    def coarse(self, activation: Activation) -> Activation:
        """An activation as a frame's context: without plain data, and without objects that lie deep inside others."""
        code, arguments = activation.code, None
        if activation.arguments is not None:
            given = zip(code.function.parameters, activation.arguments, strict=True)
            arguments = tuple([self._coarse_argument(values, each.name, code) for each, values in given])
        closure = activation.closure
        return Activation(code, closure and self._coarse_closure(closure, code, 1), arguments)

    def coarse_instance(self, instance: Instance, depth: int = 0) -> Instance:
        given = instance.arguments and instance.arguments.changed(lambda values: self._coarse(values, depth + 1))
        cls = instance.cls
        if cls.code.in_function:
            cls = Class(cls.code, self._coarse_closure(cls.closure, cls.code, depth + 1))
        if given and given.everything() == UNKNOWN:
            given = ANY_ARGUMENTS
        return replace(instance, cls=cls, arguments=given)

    def _coarse_argument(self, values: Values, name: str, code: Code) -> Values:
        if values is UNKNOWN:
            return values
        kept = self.essential(values, bool(values.strings()) and name in code.keys)
        return self._coarse(kept, 0, len(kept.flows) > 1 and name in code.operands)

    def _coarse(self, values: Values, depth: int, is_operand: bool = False) -> Values:
        return values if values is UNKNOWN else self._coarsened(values, depth, is_operand)

    @memoised("fact", UNKNOWN)
    def _coarsened(self, values: Values, depth: int, is_operand: bool) -> Values:
        """Values as a frame's context keeps them.

        A guess at a plain object is kept only where it is used, and not where it is merely passed on.
        """
        flows = {self._coarse_value(value, depth): trail[:_TRAIL] for value, trail in reversed(values.flows)}
        flows = dict(reversed(flows.items()))
        if ANYTHING in flows:  # a call on it is a stop in any case, and mixtures of data are beyond counting
            flows = {each: trail for each, trail in flows.items() if not self._is_data(each)}
        plain = [each for each in flows if self._is_plain_object(each)]
        marks = [each for each in flows if isinstance(each, Mark)]
        if plain and (marks or len(plain) > _MAX_PLAIN):
            for each in (*plain, *marks):
                del flows[each]
            if is_operand and len(classes := {_class_name(each): each for each in plain}) <= _MAX_PLAIN:
                flows |= {classes[name]: () for name in sorted(classes)}
            flows[GUESSED if is_operand and marks == [GUESSED] and flows else ANYTHING] = ()
        return UNKNOWN if flows.keys() == {ANYTHING} else Values(tuple(flows.items()))

    def _is_data(self, value: Value) -> bool:
        """Whether a value holds none of the tree's code, and is neither an object of the tree nor a string."""
        if type(value) is Container:
            return not value.keyed and not self._holds_code(value)
        return type(value) is Foreign and value.given is None

    def _is_plain_object(self, value: Value) -> bool:
        """Whether a value is an object that is not callable, and was given no code that it might call."""
        if isinstance(value, Instance):
            is_bare = not value.arguments or value.arguments == ANY_ARGUMENTS
            return is_bare and not value.home and not self._is_callable(value.cls)
        return isinstance(value, NativeValue) and value.native.kind == "instance"

    def _coarse_value(self, value: Value, depth: int) -> Value:
        match value:
            case Instance():
                return self.coarse_instance(value, depth) if depth <= _OBJECT_DEPTH or value.home else ANYTHING
            case Const(int() | None) if depth > _OBJECT_DEPTH:
                return ANYTHING
            case Function() | Class() if value.code.in_function:
                return replace(value, closure=self._coarse_closure(value.closure, value.code, depth + 1))
            case Decorated(function, wrapper):
                inner = (self._coarse_value(each, depth) for each in (function, wrapper))
                return replace(value, **dict(zip(("function", "wrapper"), inner, strict=True)))
            case Partial(callee, arguments):
                return Partial(self._coarse_value(callee, depth), arguments.changed(lambda v: self._coarse(v, depth)))
            case Container(entries):
                kept = tuple([(key, self._coarse(values, depth + bool(depth))) for key, values in entries])
                return _trimmed(kept, value.keyed) if kept else value
        return value

    def _coarse_closure(self, env: Env, inner: Code, depth: int) -> Env:
        """A closure, cut down to the arguments that the nested code `inner` can see."""
        run, code = env.activation, env.code
        if not (code.is_function or code.in_function):
            return env
        arguments = None
        if run.arguments is not None:
            sees_all = any(name != inner.short_name and inner.spells(name) for name in code.scope.binders)
            arguments = tuple([
                self._coarse(values, depth) if sees_all or inner.spells(each.name) else UNKNOWN
                for each, values in zip(code.function.parameters, run.arguments, strict=True)
            ])  # fmt: skip
        outer = run.closure and self._coarse_closure(run.closure, code, depth + code.is_function)
        extra = tuple([(name, self._coarse(values, depth)) for name, values in env.extra])
        return Env(Activation(code, outer, arguments), env.point, extra)

    @memoised("fact", False)
    def _is_callable(self, cls: Class) -> bool:
        ancestors = self.world.classes.ancestors(cls)
        return any(isinstance(each, Class) and "__call__" in each.code.scope.binders for each in ancestors)

    @memoised("fact", False)
    def _is_algebraic(self, cls: Class) -> bool:
        """Whether arithmetic makes new instances from old ones, so that there is no end to what they are built from."""
        binders = [each.code.scope.binders for each in self.world.classes.ancestors(cls) if isinstance(each, Class)]
        return all(any(name in each for each in binders) for name in ("__add__", "__sub__", "__mul__"))

    def _holds_code(self, table: Container) -> bool:
        pending, seen = [table], {table}
        for value in (value for each in pending for value in each.contents()):
            if not isinstance(value, Container):
                if self._is_callable(value.cls) if isinstance(value, Instance) else value.spelling():
                    return True
            elif value not in seen:
                seen.add(value)
                pending.append(value)
        return False

    def _bounded(self, value: Value, depth: int) -> Value:
        if type(value) in ATOMS:
            return value
        cut = self._cut.get((value, depth))
        if cut is None:
            cut = self._shortened(value, depth)
            if len(self._cut) > _MAX_KEPT:
                self._cut.clear()
            cut = self._cut[value, depth] = value if cut == value else cut
        return cut

    def _shortened(self, value: Value, depth: int) -> Value:
        def inner(values: Values) -> Values:
            return self.bounded(values, depth - 1)

        match value:
            case Function() | Class() if value.code.in_function or value.closure.extra:
                return replace(value, closure=self._closure(value.closure, depth))
            case Instance(cls, arguments):
                kept = arguments.changed(inner) if arguments and depth else None
                return replace(value, cls=self._bounded(cls, depth), arguments=kept)
            case Decorated(function, wrapper):
                return replace(value, function=self._bounded(function, depth), wrapper=self._bounded(wrapper, depth))
            case Partial() | Container() | Descriptor() | Super() | Intrinsic() if not depth:
                return ANYTHING
            case Partial(callee, arguments):
                return Partial(self._bounded(callee, depth - 1), arguments.changed(inner))
            case Container(entries):
                return replace(value, entries=tuple([(key, inner(values)) for key, values in entries]))
            case Descriptor(kind, callee, setter):
                return Descriptor(kind, inner(callee), inner(setter))
            case Super(receiver=receiver) | Intrinsic(receiver):
                return replace(value, receiver=self._bounded(receiver, depth - 1))
        return value

    def _closure(self, env: Env, depth: int) -> Env:
        run = env.activation
        arguments = None
        if run.arguments is not None and depth:
            arguments = tuple([self.bounded(values, depth - 1) for values in run.arguments])
        extra = tuple([(name, self.bounded(values, depth - 1) if depth else UNKNOWN) for name, values in env.extra])
        return Env(Activation(run.code, run.closure and self._closure(run.closure, depth), arguments), env.point, extra)

    def essential(self, values: Values, keep_constants: bool) -> Values:
        """The values that can decide a call. Plain data becomes unknown, and only callables keep their trails."""
        if not values.flows or values is UNKNOWN:
            return values
        if len(values.flows) == 1 and type(value := values.flows[0][0]) in ATOMS:
            return values if type(value) is Const and keep_constants and _may_choose(value) else UNKNOWN
        return self._essential(values, keep_constants)

    @memoised("fact", UNKNOWN)
    def _essential(self, values: Values, keep_constants: bool) -> Values:
        kept = []
        for value, trail in values.flows:
            match value:
                case Const() if keep_constants and _may_choose(value):
                    kept.append(one(value))
                case Const(None) if len(values) > 1:
                    pass
                case Container():
                    kept.append(one(self._essential_table(value, keep_constants)))
                case Mark() | Const() | Intrinsic():
                    kept.append(GUESS if value is GUESSED else UNKNOWN)
                case Foreign(name, given=None, origin=origin):
                    # A function that passes `x.left` to itself would otherwise have a context for every such path.
                    is_data = origin == "member" or "()" in name or name.endswith("__")
                    kept.append(UNKNOWN if is_data else one(replace(value, origin="passed"), trail))
                case Instance(cls):
                    kept.append(one(value, trail[:1] if trail and self._is_callable(cls) else ()))
                case NativeValue(native) if native.kind in ("instance", "constant"):
                    kept.append(one(value) if native.kind == "instance" else UNKNOWN)
                case _:
                    kept.append(one(value, trail))
        found = union(kept)
        known = found.where(lambda each: not isinstance(each, Mark))
        if not known or len(known) == len(found):
            return known or UNKNOWN
        return known | (UNKNOWN if ANYTHING in found else GUESS)

    def _essential_table(self, table: Container, keep_constants: bool) -> Value:
        def kept(values: Values) -> Values:
            flat = values.replaced(
                lambda each: each if not isinstance(each, Container) or self._holds_code(each) else ANYTHING
            )
            return self.essential(flat, keep_constants and table.keyed)

        return _trimmed([(key, kept(values)) for key, values in table.entries], table.keyed)


def _holds_too_much(tables: Sequence[Container]) -> bool:
    """Whether the containers hold more than `MAX_INNER_TABLES` others.

    Code that merges containers into each other makes ever more alternatives, each of which holds the others.
    """
    pending, count = list(tables), 0
    for table in pending:
        inner = [value for _, values in table.entries for value, _ in values.flows if type(value) is Container]
        count += len(inner)
        if count > MAX_INNER_TABLES:
            return True
        pending += inner
    return False


def _trimmed(entries: Sequence[tuple[Key, Values]], keyed: bool) -> Value:
    """A container of the entries, in which the unknown items at the end count as one."""
    known = list(entries)
    while known and known[-1][1] == UNKNOWN:
        known.pop()
    if not known:
        return ANYTHING
    return Container((*known, (None, UNKNOWN)) if len(known) < len(entries) else tuple(known), keyed)


def _may_choose(constant: Const) -> bool:
    return not isinstance(constant.value, int) or abs(constant.value) <= _MAX_INDEX


def _class_name(value: Value) -> str:
    return value.cls.code.name if isinstance(value, Instance) else value.spelling()
