"""List a tree's public Python API: what each module and class of its packages offers to users."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.python import schema as py
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.entries import with_fallbacks
from valhalla_audit.link.python.expansion import Tracer
from valhalla_audit.link.python.frames import CodeFrame
from valhalla_audit.link.python.interpreter.part import GLANCED_CALLS
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    Class,
    Decorated,
    Function,
    Instance,
    Module,
    NativeValue,
    Value,
    Values,
    one,
)

_TEST = r"tests?|tests?_\w+|\w+_tests?|conftest"
_TESTS = re.compile(_TEST, re.IGNORECASE)
_SCRIPT = r"setup|conf|noxfile|docs?|examples?|samples?|demos?|tutorials?|bench(marks?)?"
_SCRIPTS = re.compile(rf"{_TEST}|{_SCRIPT}", re.IGNORECASE)
_HELPERS = re.compile(r"tools?|scripts?|ci|build|cmake|\w*codegen\w*", re.IGNORECASE)
_CONSTRUCTION = frozenset({"__init__", "__new__", "__init_subclass__", "__class_getitem__", "__post_init__"})

Bond = Literal["module", "class", "result"]
"""A sub-module, a class, or a class whose objects a function returns."""


class Offer(Struct):
    """The public members of one module or class.

    `owners` are the modules and classes to look into next, each with its name here, its relation and its key.
    """

    callables: list[tuple[str, Frame]] = []
    holding_data: list[str] = []  # the properties among them
    owners: list[tuple[str, Bond, str]] = []


class PublicNames:
    """Lists the public API one module or class at a time.

    Each has a string key, such as `module pkg/nn`, from which it can be found again.
    """

    def __init__(self, world: Tracer) -> None:
        self._world = world

    def roots(self) -> list[tuple[str, str]]:
        """The name and the key of each package, or of each loose module if there is no package."""
        layout = self._world.layout
        stems = [stem for stem in layout.packages() if not layout.is_secondary(layout.path(stem))]
        stems = [stem for stem in stems if not stem or is_public(layout.name(stem))]
        stems = [stem for stem in stems if not any(map(_SCRIPTS.fullmatch, re.split("[/-]", stem)))]
        stems = [stem for stem in stems if not any(map(_HELPERS.fullmatch, stem.split("/")))]
        stems = [stem for stem in stems if layout.is_package(stem)] or stems
        return [(layout.name(stem), f"module {stem}") for stem in sorted(stems, key=lambda s: (s.count("/"), s))]

    def offer(self, key: str, with_owners: bool = False) -> Offer:
        """The public callables of the module or class with this key; `with_owners`, also where to look next."""
        entries, owner, found = self._world.entries, self._owner(key), Offer()
        for name in self._names(owner) if owner else ():
            assert owner
            values = self._offered(owner, name)
            for value in values if with_owners else ():
                found.owners += self._inside(name, value)
            frames = with_fallbacks(entries.frames(values.where(lambda each: not _is_module(each))))[:1]
            for frame in (each for each in frames if not each.traits.compiled_for):  # a kernel is no way to itself
                found.callables.append((name, frame))
                found.holding_data += [name] * _is_property(frame)
        return found

    def _owner(self, key: str) -> Value | None:
        world, (kind, _, name) = self._world, key.partition(" ")
        if kind == "module":
            return world.imports.at(name)
        if kind == "class":
            line, _, path = name.partition(" ")
            code = world.entries.code_at(path, int(line))
            return Class.of(code) if code.is_class else None
        native = world.natives.named(name)
        return NativeValue(native) if native else None

    def _names(self, owner: Value) -> list[str]:
        """The public names of a module or class. A class also offers what it inherits from a private base."""
        world = self._world
        holders = [owner]
        for base in world.classes.ancestors(owner)[1:] if isinstance(owner, Class) else ():
            if isinstance(base, Class) and is_public(base.code.short_name):
                break
            holders.append(base)
        names = [name for each in holders for name in world.entries.members(each)]
        names += self._generated(holders)
        names += _own_names(owner) if isinstance(owner, Module) else ()
        is_class = not _is_module(owner)
        return [name for name in dict.fromkeys(names) if is_public(name) or (is_class and _is_operator(name))]

    def _generated(self, holders: Sequence[Value]) -> Iterator[str]:
        """The operators that the build adds to a namespace, or that a module copies from one."""
        world = self._world
        for holder in holders:
            yield from (
                name for each in world.framework.generating(holder) for name in world.operators.generated_in(each)
            )
            origins = world.imports.star_origins(holder) if isinstance(holder, Module) else []
            for namespace in (each for origin in (holder, *origins) for each in world.framework.namespaces(origin)):
                prefix = namespace.key.partition("{}")[0]
                yield from (key.removeprefix(prefix) for key in world.operators.keys_starting(prefix))
                yield from namespace.renames

    def _offered(self, owner: Value, name: str) -> Values:
        """A member, unless it is only there for the owner's own use."""
        is_plain = isinstance(owner, Module) and not self._world.layout.is_package(owner.stem)

        def belongs(value: Value) -> bool:
            match value:
                case Module():
                    is_below = isinstance(owner, Module) and value.stem == f"{owner.stem}/{name}".lstrip("/")
                    return is_below and not _TESTS.fullmatch(name)
                case NativeValue() if _is_module(value):
                    return not is_plain
                case Class(code) | Function(code) | Decorated(Function(code)) if is_plain:
                    assert isinstance(owner, Module)
                    return code.source.name == owner.name or code.in_function or not is_public(code.name)
            return True

        return self._world.entries.member(one(owner), name).where(belongs)

    def _inside(self, name: str, value: Value) -> Iterator[tuple[str, Bond, str]]:
        world = self._world
        match value:
            case Module(stem=stem):
                yield name, "module", f"module {stem}"
            case Class(code):
                yield name, "class", _class_key(code)
            case NativeValue(native) if native.kind in ("module", "class"):
                yield name, "module" if _is_module(value) else "class", f"native {native.name}"
            case Function() | Decorated():
                made = world.memo.within(GLANCED_CALLS, lambda: world.calls.result(one(value), ANY_ARGUMENTS))
                classes = (each.cls.code for each in made if isinstance(each, Instance))
                yield from ((code.name, "result", _class_key(code)) for code in classes if not code.in_function)


def _own_names(module: Module) -> Iterator[str]:
    """The names that a module defines, or a package imports from inside itself. `__all__` often omits some."""
    for name in module.source.top.visible if module.source else ():
        assert module.source
        points = module.source.top.scope.binders[name]
        imports = [each.statement for each in points if isinstance(each.statement, py.Import)]
        if not imports or any(each.level == 1 or each.module.startswith(f"{module.name}.") for each in imports):
            yield name


def is_public(dotted: str) -> bool:
    return all(part.isidentifier() and part[0] != "_" for part in dotted.split("."))


def _is_operator(name: str) -> bool:
    """Whether a name is that of a special method. Constructors are not counted: they belong to their class's row."""
    return name.startswith("__") and name.endswith("__") and name not in _CONSTRUCTION


def _class_key(code: Code) -> str:
    return f"class {code.symbol.line} {code.source.path}"


def _is_module(value: Value) -> bool:
    return isinstance(value, Module) or (isinstance(value, NativeValue) and value.native.kind == "module")


def _is_property(frame: Frame) -> bool:
    code = frame.activation.code if isinstance(frame, CodeFrame) else None
    return code is not None and (code.decorated_with("property") or code.decorated_with("cached_property"))
