"""Inheritance: the order in which a class's ancestors are searched."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.python import schema as py
from valhalla_audit.facts.python.extract import EXTENDS
from valhalla_audit.facts.python.walk import head
from valhalla_audit.link.python.memo import memoised
from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.values import (
    ANYTHING,
    Class,
    Const,
    Foreign,
    Instance,
    NativeValue,
    Table,
    Value,
)

_MAX_FILES = 40
_EMPTY_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"})
_CONTAINERS = frozenset(f"builtins.{name}" for name in ("list", "tuple", "set", "frozenset"))


class Classes(Part):
    @memoised("fact", ())
    def ancestry(self, cls: Class) -> Sequence[Value]:
        """The class and its ancestors in C3 order. A base outside the tree's Python is one entry."""
        bases = [self._base(each.value, cls) for each in _bases(cls) if each.keyword in ("", "*")]
        bases = [base for base in bases if not (isinstance(base, Foreign) and base.name in _EMPTY_BASES)]
        lines = [list(self.ancestry(base)) if isinstance(base, Class) else [base] for base in bases]
        order: list[Value] = [cls]
        lines.append(bases)
        while lines := [line for line in lines if line]:
            heads = [line[0] for line in lines]
            chosen = next((head for head in heads if not any(head in line[1:] for line in lines)), heads[0])
            order.append(chosen)
            lines = [[each for each in line if each != chosen] for line in lines]
        return list(dict.fromkeys(order))

    @memoised("fact", None)
    def metaclass(self, cls: Class) -> Class | None:
        for ancestor in self.ancestry(cls):
            if isinstance(ancestor, Class):
                for base in _bases(ancestor):
                    if base.keyword == "metaclass":
                        meta = self._base(base.value, ancestor)
                        return meta if isinstance(meta, Class) else None
        return None

    @memoised("fact", None)
    def overriding(self, cls: Class, name: str) -> list[Class] | None:
        """The heirs that define a method of this name; None when too many files would have to be read."""
        if sum(path.endswith(".py") for path in self.world.index.defining(name)) > _MAX_FILES:
            return None
        owners = [code.parent for code in self.world.imports.defining(name) if code.parent and code.parent.is_class]
        heirs = [Class.of(code) for code in dict.fromkeys(owners) if code is not cls.code]
        return [heir for heir in heirs if self.inherits(heir, cls)]

    def heirs(self, base: Class) -> Iterator[Class]:
        """The classes at the top of modules that inherit from it, nearest first. A base under an alias is missed."""
        found = {base: None}
        pending = [base.code.short_name]
        for word in pending:
            for source in self.world.imports.marked(EXTENDS + word):
                for cls in (Class.of(code) for code in source.top.children if code.is_class):
                    if (
                        cls not in found
                        and any(head(each.value)[0] == word for each in _bases(cls))
                        and self.inherits(cls, base)
                    ):
                        found[cls] = None
                        pending.append(cls.code.short_name)
                        yield cls

    def inherits(self, cls: Class, base: Class) -> bool:
        return any(isinstance(each, Class) and each.code is base.code for each in self.ancestry(cls))

    def holds(self, kind: Value, value: Value) -> bool | None:
        """`isinstance(value, kind)`, where that is certain."""
        if isinstance(kind, Class):
            if isinstance(value, Instance) and self.inherits(value.cls, kind):
                return True
            if self.metaclass(kind) or not all(isinstance(each, Class | NativeValue) for each in self.ancestry(kind)):
                return None
            if any(self.value(base.value, kind.closure).where(_is_foreign) for base in _bases(kind)):
                return None  # an abstract base or a protocol can claim any object
            if isinstance(value, Instance):
                unsure = ANYTHING in self.ancestry(value.cls) or (
                    not value.arguments and self.inherits(kind, value.cls)
                )
                return None if unsure else False
            return False
        if not isinstance(kind, Foreign) or not kind.name.startswith("builtins.") or kind.name == "builtins.object":
            return None
        match value:
            case Const(str()):
                return kind.name == "builtins.str"
            case Const(None):
                return False
            case Table(keyed=keyed):
                return None if kind.name in (("builtins.dict",) if keyed else _CONTAINERS) else False
            case Instance(cls) if all(isinstance(each, Class | NativeValue) for each in self.ancestry(cls)):
                return False
        return None

    def _base(self, expression: py.Expression, cls: Class) -> Value:
        found = self.value(expression, cls.closure)
        return next(
            (each for kind in (Class, NativeValue, Foreign) for each in found if isinstance(each, kind)), ANYTHING
        )


def _bases(cls: Class) -> list[py.Argument]:
    assert isinstance(cls.code.node, py.ClassDef)
    return cls.code.node.bases


def _is_foreign(value: Value) -> bool:
    return isinstance(value, Foreign) and value.name != "builtins.object"
