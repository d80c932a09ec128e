"""Keep calling contexts few: cut nested values short, and forget those that decide no call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    ANYTHING,
    GUESS,
    GUESSED,
    UNKNOWN,
    Activation,
    Arguments,
    Class,
    Const,
    Decorated,
    Descriptor,
    Env,
    Foreign,
    Function,
    Instance,
    Intrinsic,
    Mark,
    NativeValue,
    Partial,
    Super,
    Table,
    Value,
    Values,
    one,
    union,
)

if TYPE_CHECKING:
    from valhalla_audit.link.python.interpreter import Interpreter

MAX_NESTING = 4
_MAX_INDEX = 8  # larger numbers are data, and seldom choose an item


class Contexts(Part):
    def __init__(self, world: Interpreter) -> None:
        super().__init__(world)
        self._cut: dict[tuple[Value, int], Value] = {}

    def bounded(self, values: Values, depth: int = MAX_NESTING) -> Values:
        """The same values, with what is nested deeper than `depth` forgotten."""
        if all(isinstance(value, Mark | Const) for value, _ in values.flows):
            return values
        return union([one(self._bounded(value, depth), trail) for value, trail in values.flows])

    def for_instance(self, cls: Class, arguments: Arguments) -> Arguments:
        """What an instance remembers of the arguments that built it. Options matter only to one that is called."""
        is_callable = self._is_callable(cls)

        def remembered(values: Values) -> Values:
            others = values.replaced(lambda each: ANYTHING if isinstance(each, Instance) and each.cls == cls else each)
            return self.bounded(self._essential(values if is_callable else others, is_callable), MAX_NESTING - 1)

        kept = arguments.changed(remembered)
        return ANY_ARGUMENTS if kept.everything() == UNKNOWN or not (kept.everything() or is_callable) else kept

    def for_evaluation(self, arguments: Arguments) -> Arguments:
        return arguments.changed(lambda values: self._essential(values, True))

    def for_frame(self, activation: Activation) -> Activation:
        """An activation with only what can change the calls that it makes."""
        if activation.arguments is None:
            return activation
        code = activation.code
        given = zip(code.function.parameters, activation.arguments, strict=True)
        kept = [self._essential(values, bool(values.strings()) and each.name in code.keys) for each, values in given]
        return replace(activation, arguments=tuple(kept))

    def _is_callable(self, cls: Class) -> bool:
        ancestry = self.world.classes.ancestry(cls)
        return any(isinstance(each, Class) and "__call__" in each.code.scope.binders for each in ancestry)

    def _holds_code(self, table: Table) -> bool:
        pending, seen = [table], {table}
        for value in (value for each in pending for value in each.contents()):
            if not isinstance(value, Table):
                if self._is_callable(value.cls) if isinstance(value, Instance) else value.spelling():
                    return True
            elif value not in seen:
                seen.add(value)
                pending.append(value)
        return False

    def _bounded(self, value: Value, depth: int) -> Value:
        if isinstance(value, Mark | Const):
            return value
        if (value, depth) not in self._cut:
            cut = self._shortened(value, depth)
            self._cut[value, depth] = value if cut == value else cut
        return self._cut[value, depth]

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
            case Partial() | Table() | Descriptor() | Super() | Intrinsic() if not depth:
                return ANYTHING
            case Partial(callee, arguments):
                return Partial(self._bounded(callee, depth - 1), arguments.changed(inner))
            case Table(entries):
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

    def _essential(self, values: Values, keep_constants: bool) -> Values:
        """Plain data becomes unknown, and trails are kept only for what can be called."""
        if not values or values is UNKNOWN:
            return values
        kept = []
        for value, trail in values.flows:
            match value:
                case Const(constant) if keep_constants and (
                    not isinstance(constant, int) or abs(constant) <= _MAX_INDEX
                ):
                    kept.append(one(value))
                case Const(None) if len(values) > 1:
                    pass
                case Table():
                    kept.append(one(self._essential_table(value, keep_constants)))
                case Mark() | Const() | Intrinsic():
                    kept.append(GUESS if value is GUESSED else UNKNOWN)
                case Foreign(name) if "()" in name or name.endswith("__"):
                    kept.append(UNKNOWN)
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

    def _essential_table(self, table: Table, keep_constants: bool) -> Value:
        def kept(values: Values) -> Values:
            flat = values.replaced(
                lambda each: each if not isinstance(each, Table) or self._holds_code(each) else ANYTHING
            )
            return self._essential(flat, keep_constants and table.keyed)

        entries = [(key, kept(values)) for key, values in table.entries]
        whole = len(entries)
        while entries and entries[-1][1] == UNKNOWN:
            entries.pop()
        if not entries:
            return ANYTHING
        return Table((*entries, (None, UNKNOWN)) if len(entries) < whole else tuple(entries), table.keyed)
