"""Find the frames that a search starts from, given a dotted name, the end of one, or a file and line."""

from __future__ import annotations

from collections.abc import Sequence

from valhalla_audit.link.frames import Frame, FrameEdge, FrameStop, frames_among, gathered
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.frames import ClassFrame, CodeFrame, Tracing
from valhalla_audit.link.python.interpreter.core import Interpreter
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    Activation,
    Arguments,
    Class,
    Conventional,
    Decorated,
    Function,
    Instance,
    Module,
    NativeValue,
    Operator,
    Partial,
    Pending,
    Value,
    Values,
    one,
)
from valhalla_audit.source.selection import is_cython


class Entries(Part):
    """Looks up entry points, and turns the values that it finds into frames."""

    def __init__(self, world: Interpreter, tracer: Tracing) -> None:
        super().__init__(world)
        self._tracer = tracer

    def named(self, name: str) -> list[Frame]:
        """The frames for a dotted name or a suffix of one. Those in secondary folders count only if all are."""
        parts = name.split(".")
        if not all(part.isidentifier() for part in parts):
            return []
        found = with_fallbacks(self._imported(parts))
        if not found or (len(parts) == 1 and not self.world.layout.top_level(name)):
            found = self._by_suffix(parts) or self._nested(parts)
        unique = list({frame.symbol: frame for frame in reversed(found)}.values())[::-1]
        return [each for each in unique if not self.world.layout.is_secondary(each.symbol.path)] or unique

    def code_at(self, path: str, line: int) -> Code:
        """The innermost definition round a line, or else the module."""
        code = self.world.imports.source(path).top
        while inner := next((each for each in code.children if each.symbol.line <= line <= each.symbol.end_line), None):
            code = inner
        return code

    def of_code(self, code: Code) -> Frame:
        if code.is_class:
            return ClassFrame(self._tracer, Instance(Class.of(code), ANY_ARGUMENTS))
        return CodeFrame(self._tracer, Activation.of(code), True)

    def frames(self, values: Values, arguments: Arguments = ANY_ARGUMENTS) -> list[Frame]:
        """The frames that run when the values are called; for a module, its body."""
        return [frame for value in values for frame in self._frames(value, arguments)]

    def owners(self, name: str) -> list[tuple[str, Value]]:
        """What a dotted name means, as an absolute one or inside any of the tree's packages, with its full name."""
        layout = self.world.layout
        names = [name, *(f"{layout.name(stem)}.{name}" for stem in layout.packages() if layout.is_package(stem))]
        return [(each, value) for each in names for value in self.world.imports.named(each)]

    def members(self, owner: Value) -> Sequence[str]:
        match owner:
            case Module(stem=stem):
                return list(dict.fromkeys([*self.world.imports.exports(owner), *self.world.layout.inside(stem)]))
            case Class(code):
                return code.visible
            case NativeValue(native) if native.kind in ("module", "class"):
                return native.names()
        return []

    def _imported(self, parts: Sequence[str]) -> list[Frame]:
        """The frames for the name taken as an absolute one.

        Each prefix is tried as the module, since a function may hide a module of the same name.
        """
        for length in range(1, len(parts) + 1):
            values = one(self.world.imports.absolute(".".join(parts[:length]), ""))
            if found := self._below(values, parts[length:]):
                return found
        return []

    def _by_suffix(self, parts: Sequence[str]) -> list[Frame]:
        layout, imports = self.world.layout, self.world.imports
        suffix = "." + ".".join(parts)
        packages = [stem for stem in layout.packages() if layout.is_package(stem)]
        mentions = {path.removesuffix("__init__.py").rstrip("/") for path in imports.mentioning(parts[0])}
        likely = [stem for stem in packages if len(packages) == 1 or stem in mentions or len(parts) > 1]
        found = [frame for stem in likely for frame in self._below(one(imports.at(stem)), parts)]
        if found and len(parts) > 1:
            return found
        found += [
            each
            for code in imports.defining(parts[-1])
            if f".{code.name}".endswith(suffix)
            for each in self.defined(code)
        ]
        if not found and len(parts) > 1:
            owners = [code for code in imports.defining(parts[-2]) if code.is_class]
            owners = [code for code in owners if f".{code.name}.{parts[-1]}".endswith(suffix)]
            found = [frame for code in owners for frame in self._below(one(Class.of(code)), parts[-1:])]
        stems = [
            stem for stem in layout.stems() if stem.endswith(parts[-1]) and f".{layout.name(stem)}".endswith(suffix)
        ]
        return (
            found or self._inside_source(parts) or self.frames(Values(tuple((imports.at(stem), ()) for stem in stems)))
        )

    def _nested(self, parts: Sequence[str]) -> list[Frame]:
        """What a function defines, by the name that chains give it. Only outer definitions are indexed."""
        for length in range(len(parts) - 1, 0, -1):
            outer = "." + ".".join(parts[:length])
            codes = [each for each in self.world.imports.defining(parts[length - 1]) if f".{each.name}".endswith(outer)]
            for part in parts[length:]:
                codes = [child for each in codes for child in each.children if child.short_name == part]
            if codes:
                return list(map(self.of_code, codes))
        return []

    def _inside_source(self, parts: Sequence[str]) -> list[Frame]:
        """A name that starts with that of the source's folder, where the source is itself a package."""
        if self.world.layout.is_package("") and parts[0] == self.world.index.snapshot.root.name:
            return self._below(one(self.world.imports.at("")), parts[1:])
        return []

    def defined(self, code: Code) -> list[Frame]:
        """The frames for what a definition's name is finally bound to in its scope: of several overloads, the last."""
        if code.parent is None or code.in_function:
            return [self.of_code(code)]
        owner = one(Class.of(code.parent)) if code.parent.is_class else self.world.imports.of_source(code.source)
        found = [frame for frame in self._below(owner, [code.short_name]) if frame.symbol.name == code.name]
        return found or [self.of_code(code)]

    def _below(self, values: Values, parts: Sequence[str]) -> list[Frame]:
        for at, part in enumerate(parts):
            values = self.member(values, part) if at == len(parts) - 1 else self.world.attributes.get(values, part)
        return self.frames(values)

    def member(self, owners: Values, name: str) -> Values:
        """An attribute, looked up as an entry point: a method is bound to an instance of the class that was named."""

        def look(owner: Value) -> Values:
            is_class = isinstance(owner, Class) or (isinstance(owner, NativeValue) and owner.native.kind == "class")
            receivers = self.world.annotations.instances(one(owner)) if is_class else one(owner)
            found = receivers.each(lambda each: self.world.attributes.look(each, name))
            hooks = found.where(lambda each: isinstance(each, Pending) and each.callee.spelling() == "__getattr__")
            return self.world.attributes.get(one(owner), name) if hooks else found

        return owners.each(look)

    def _frames(self, value: Value, arguments: Arguments) -> list[Frame]:
        world = self.world
        match value:
            case Module(source=source) if source:
                return [self.of_code(source.top)]
            case Class():
                return [ClassFrame(self._tracer, Instance(value, ANY_ARGUMENTS))]
            case Conventional(cls, name):
                return [ClassFrame(self._tracer, Instance(cls, ANY_ARGUMENTS), built=False, called=False, through=name)]
            case Instance() if world.attributes.special(one(value), "__call__") or world.framework.operator_keys(value):
                return [ClassFrame(self._tracer, value, built=False)]
            case Function():
                return [CodeFrame(self._tracer, world.contexts.coarse(world.calls.activation(value, arguments)), True)]
            case Partial(callee, given) | Pending(callee, given):
                return self._frames(callee, given.then(arguments))
            case Decorated(function, wrapper, trail):
                runs = world.calls.wrapped(value, arguments) or [world.calls.activation(function, arguments)]
                bound = one(Partial(wrapper, Arguments(arguments.positional)), trail)
                return [CodeFrame(self._tracer, world.contexts.coarse(runs[0]), True, bound)]
            case NativeValue(native) if native.kind != "module":
                return _as_one(native.enter())
            case Operator():
                return _as_one(world.framework.entered(value))
        return []


def with_fallbacks(frames: list[Frame]) -> list[Frame]:
    """Merge a Cython definition and its pure-Python fallback of the same name into one entry that leads to both."""
    distinct = list({each.symbol: each for each in frames}.values())
    compiled = [each for each in distinct if is_cython(each.symbol.path)]
    if not compiled or len({each.symbol.name.rpartition(".")[2] for each in distinct}) > 1:
        return frames
    return [gathered([*compiled, *(each for each in distinct if each not in compiled)])]


def _as_one(targets: Sequence[Frame | FrameEdge | FrameStop]) -> list[Frame]:
    frames = frames_among(targets)
    return [gathered(frames)] if frames else []
