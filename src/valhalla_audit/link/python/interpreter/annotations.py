"""Annotations as weak evidence: they stand in for a value that is not known, and what follows from them is a guess."""

from __future__ import annotations

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import lower_annotation
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.frames import Native
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANYTHING,
    DATA,
    GUESS,
    NONE,
    UNKNOWN,
    Activation,
    Class,
    Container,
    Env,
    Foreign,
    Instance,
    NativeValue,
    Value,
    Values,
    one,
    union,
)

_PLAIN = frozenset(f"builtins.{name}" for name in ("bool", "bytes", "complex", "float", "int", "str"))
_ALTERNATIVES = frozenset({"optional", "union"})
_QUALIFIERS = frozenset({"annotated", "classvar", "final"})
_MAPPINGS = frozenset({"dict", "mapping", "mutablemapping", "ordereddict", "defaultdict"})
_COLLECTIONS = frozenset({"list", "set", "frozenset", "deque", "sequence", "iterable", "iterator", "generator"})


class Annotations(Part):
    def refine(self, values: Values, annotation: py.Expression, env: Env) -> Values:
        """Replace the unknown among some values with a guess from their annotation."""
        if env.code.source.is_cython and (typed := self.world.cython.typed(values, annotation, env)) is not values:
            return typed
        if ANYTHING not in values:
            return values
        hinted = self._described(annotation, env)
        if any(isinstance(each, Instance) and self.world.classes.is_protocol(each.cls) for each in hinted):
            return values  # a protocol says which methods an object has, and nothing of whose they are
        return values if hinted == UNKNOWN else values.where(lambda each: each is not ANYTHING) | hinted | GUESS

    def instances(self, classes: Values) -> Values:
        """An instance of each of the classes, with unknown constructor arguments."""

        def instance(cls: Value) -> Values:
            match cls:
                case Class(code) if code.source.path.lower().endswith(".pyi"):
                    bound = self.world.imports.named(code.name)
                    return self.instances(bound.where(lambda each: isinstance(each, NativeValue)))
                case Class():
                    return one(Instance(cls))
                case NativeValue(native) if native.kind == "class" and (made := native.result()):
                    return one(NativeValue(made))
                case Foreign(name) if name in _PLAIN:
                    return DATA
            return UNKNOWN

        return classes.each(instance) or UNKNOWN

    @memoised("fact", UNKNOWN)
    def of_native(self, native: Native) -> Values:
        """What a native function returns, as its module's stub declares it."""
        parts = native.name.split(".")
        for at in reversed(range(1, len(parts))):
            if path := self.world.layout.stub(".".join(parts[:at])):
                codes = [self.world.imports.source(path).top]
                for name in parts[at:]:
                    codes = [child for code in codes for child in code.children if child.short_name == name]
                declared = [(code.function.returns, Activation.of(code).closure) for code in codes]
                return union([self.refine(UNKNOWN, hint, env) for hint, env in declared if hint and env]) or UNKNOWN
        return UNKNOWN

    @memoised("step", UNKNOWN)
    def _described(self, annotation: py.Expression, env: Env) -> Values:
        match annotation:
            case py.Constant(None):
                return NONE
            case py.Constant(str(text)):
                return self._described(self._quoted(text), _late(env))
            case py.Operation("|", parts) | py.Display(items=parts):
                return union([self._described(part, env) for part in parts]) or UNKNOWN
            case py.Subscript(origin, index):
                return self._generic(origin, index.items if isinstance(index, py.Display) else [index], env)
            case py.Name() | py.Attribute():
                found = self.instances(self.value(annotation, env))
                return self.instances(self.value(annotation, _late(env))) if found == UNKNOWN else found
        return UNKNOWN

    def _generic(self, origin: py.Expression, parts: list[py.Expression], env: Env) -> Values:
        outside = [each.name for each in self.value(origin, env) if isinstance(each, Foreign)]
        if not outside or not parts:
            return self._described(origin, env)
        name = outside[0].rpartition(".")[2].lower()
        if name in _ALTERNATIVES:
            return union([self._described(part, env) for part in parts])
        if name in _QUALIFIERS:
            return self._described(parts[0], env)
        if name == "type":
            return self.value(parts[0], _late(env)).where(lambda each: isinstance(each, Class)) or UNKNOWN
        if name == "tuple" and not isinstance(parts[-1], py.Opaque):
            return one(Container(tuple([(at, self._described(part, env)) for at, part in enumerate(parts)])))
        if name in _MAPPINGS:
            return one(Container(((None, self._described(parts[-1], env)),), keyed=True))
        return one(Container.of(self._described(parts[0], env))) if name in _COLLECTIONS or name == "tuple" else UNKNOWN

    @memoised("fact", py.Opaque(0))
    def _quoted(self, text: str) -> py.Expression:
        return lower_annotation(text)


def _late(env: Env) -> Env:
    """The end of the module: an annotation may name a class that is defined after it."""
    return Activation(env.code.source.top).end()
