"""The class hierarchy: method resolution order, metaclasses, subclasses, and `isinstance`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import EXTENDS
from valhalla_audit.facts.python.walk import dotted, head
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANYTHING,
    Class,
    Const,
    Container,
    Foreign,
    Function,
    Instance,
    NativeValue,
    Value,
)

_EMPTY_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"})
_CONTAINERS = frozenset(f"builtins.{name}" for name in ("list", "tuple", "set", "frozenset"))
_BUILT_IN_KINDS = _CONTAINERS | {
    f"builtins.{name}" for name in ("bool", "bytes", "dict", "float", "int", "slice", "str")
}


class Classes(Part):
    @memoised("fact", ())
    def ancestors(self, cls: Class) -> Sequence[Value]:
        """The class and its ancestors in C3 order. A base outside the tree's Python is one entry."""
        bases = [self._base(each, cls) for each in _bases(cls)]
        bases = [base for base in bases if not (isinstance(base, Foreign) and base.name in _EMPTY_BASES)]
        lines = [list(self.ancestors(base)) if isinstance(base, Class) else [base] for base in bases]
        order: list[Value] = [cls, *self.world.cython.declarations(cls)]
        lines.append(bases)
        while lines := [line for line in lines if line]:
            heads = [line[0] for line in lines]
            chosen = next((head for head in heads if not any(head in line[1:] for line in lines)), heads[0])
            order.append(chosen)
            lines = [[each for each in line if each != chosen] for line in lines]
        return list(dict.fromkeys(order))

    @memoised("fact", None)
    def metaclass(self, cls: Class) -> Class | None:
        for ancestor in self.ancestors(cls):
            if isinstance(ancestor, Class):
                for base in _arguments(ancestor):
                    if base.keyword == "metaclass":
                        meta = self._base(base.value, ancestor)
                        return meta if isinstance(meta, Class) else None
        return None

    def overriding(self, cls: Class, name: str) -> list[Class]:
        """The subclasses that define a method of this name."""
        return self._definers(name).get(cls.code, [])

    @memoised("fact", {})
    def _definers(self, name: str) -> dict[Code, list[Class]]:
        """The classes with a method of this name, under each of their ancestors."""
        found: dict[Code, list[Class]] = {}
        for cls in self._having(name):
            for ancestor in self.ancestors(cls)[1:]:
                if isinstance(ancestor, Class):
                    found.setdefault(ancestor.code, []).append(cls)
        return found

    def _having(self, method: str) -> list[Class]:
        owners = (code.parent for code in self.world.imports.defining(method) if code.parent and code.parent.is_class)
        return list(map(Class.of, dict.fromkeys(owners)))

    def subclasses(self, base: Class) -> Iterator[Class]:
        """The module-level classes that inherit from `base`, nearest first. A base under an alias is missed."""
        found = {base: None}
        pending = [base.code.short_name]
        for word in pending:
            for source in self.world.imports.marked(EXTENDS + word):
                for cls in (Class.of(code) for code in source.top.children if code.is_class):
                    if (
                        cls not in found
                        and any(head(each)[0] == word for each in _bases(cls))
                        and self.inherits(cls, base)
                    ):
                        found[cls] = None
                        pending.append(cls.code.short_name)
                        yield cls

    @memoised("fact", ())
    def donors(self, name: str) -> list[tuple[Class, NativeValue]]:
        """The classes with a method of this name whose members are copied into a native class, and that class."""
        return [(cls, extended) for cls in self._having(name) if (extended := self.extended_by(cls))]

    @memoised("fact", None)
    def extended_by(self, cls: Class) -> NativeValue | None:
        """The native class into which a decorator such as `@extend(Native)` copies this one's members by `setattr`."""
        for decorator in cls.code.decorators:
            match decorator:
                case py.Call(function, [py.Argument(argument)]):
                    callees = self.value(function, cls.closure)
                    if any(isinstance(each, Function) and each.code.spells("setattr(") for each in callees):
                        return next(
                            (each for each in self.value(argument, cls.closure) if isinstance(each, NativeValue)), None
                        )
        return None

    @memoised("fact", ())
    def fields(self, cls: Class) -> list[str]:
        """The parameters of a dataclass or the like: the annotated names of a class with no `__init__` of its own."""
        ancestors = self.ancestors(cls)
        codes = [each.code for each in reversed(ancestors) if isinstance(each, Class)]
        is_record = any(code.decorators for code in codes) or any(isinstance(each, Foreign) for each in ancestors)
        if not is_record or cls.code.is_extension_type or any("__init__" in code.scope.binders for code in codes):
            return []
        declared = [
            each for code in codes for each in code.function.body if isinstance(each, py.Assign) and each.annotation
        ]
        return list(dict.fromkeys(dotted(each.targets[0]) for each in declared))

    def is_protocol(self, cls: Class) -> bool:
        return any(head(base)[0] == "Protocol" for base in _bases(cls))

    def inherits(self, cls: Class, base: Class) -> bool:
        return any(isinstance(each, Class) and each.code is base.code for each in self.ancestors(cls))

    def holds(self, kind: Value, value: Value) -> bool | None:
        """`isinstance(value, kind)`, where that is certain."""
        if isinstance(value, NativeValue) and value.native.kind != "instance":
            return None
        match kind:
            case Class() if isinstance(value, Instance) and self.inherits(value.cls, kind):
                return True
            case Class() if self._is_plain(kind):
                is_open = isinstance(value, Instance) and not value.arguments and self.inherits(kind, value.cls)
                return None if is_open or not self._is_closed(value) or isinstance(value, NativeValue) else False
            case NativeValue() if isinstance(value, Const | Container | Function):
                return False
            case Foreign(name) if name in _BUILT_IN_KINDS:
                if isinstance(value, Const) and value.value is not None:
                    return name == "builtins.str" if isinstance(value.value, str) else None
                if isinstance(value, Container):
                    return None if name in (("builtins.dict",) if value.keyed else _CONTAINERS) else False
                return False if self._is_closed(value) else None
        return None

    @memoised("fact", False)
    def _is_plain(self, cls: Class) -> bool:
        """Whether only its subclasses are its instances: a metaclass, an ABC or a protocol can claim any object."""
        bases = [each for base in _bases(cls) for each in self.value(base, cls.closure)]
        return not self.metaclass(cls) and not any(map(_is_foreign, bases)) and self._is_closed(Instance(cls))

    def _is_closed(self, value: Value) -> bool:
        """Whether all of an object's ancestors are known."""
        ancestors = self.ancestors(value.cls) if isinstance(value, Instance) else ()
        return all(isinstance(each, Class | NativeValue) for each in ancestors)

    def _base(self, expression: py.Expression, cls: Class) -> Value:
        found = self.value(expression, cls.closure)
        return next(
            (each for kind in (Class, NativeValue, Foreign) for each in found if isinstance(each, kind)), ANYTHING
        )


def _bases(cls: Class) -> list[py.Expression]:
    return [each.value for each in _arguments(cls) if each.keyword in ("", "*")]


def _arguments(cls: Class) -> list[py.Argument]:
    """What stands in the brackets of a `class` statement, with the old `with_metaclass(...)` spelt out."""
    assert isinstance(cls.code.node, py.ClassDef)
    match cls.code.node.bases:
        case [py.Argument(py.Call(function, [meta, *bases]))] if head(function)[0] == "with_metaclass":
            return [*bases, py.Argument(meta.value, "metaclass")]
    return cls.code.node.bases


def _is_foreign(value: Value) -> bool:
    return isinstance(value, Foreign) and value.name != "builtins.object"
