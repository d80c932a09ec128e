"""What Cython adds to Python's rules: one namespace for the files of a module, declared types, and C's names."""

from __future__ import annotations

from collections.abc import Iterator

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.scopes import STAR
from valhalla_audit.link.python.values import (
    GUESSED,
    NONE,
    NOTHING,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Class,
    Env,
    Foreign,
    Function,
    Instance,
    Mark,
    NativeValue,
    Partial,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.source.selection import code_suffix

_LIBRARIES = ("libc.", "libcpp.", "cpython.", "posix.")


class Cython(Part):
    def parts(self, source: Source) -> list[Source]:
        """The files of the modules that a file belongs to, or is."""
        units = self.world.layout.units
        modules = units.modules(source.path) if source.is_cython else [source.path]
        paths = dict.fromkeys(each for path in modules for each in units.parts(path))
        return list(map(self.world.imports.source, paths))

    @memoised("fact", NOTHING, TOO_DEEP)
    def shared(self, source: Source, name: str) -> Values:
        """What another file of the same module binds to a name."""
        for part in (each for each in self.parts(source) if each is not source):
            binders = part.top.scope.binders
            if (name in binders or STAR in binders) and (found := self.world.variables.of_file(part, name)):
                return found
        return NOTHING

    def defined(self, code: Code, env: Env) -> Values:
        """What a class that a `.pxd` file declares stands for: the one that its module defines, if that is here."""
        is_declaration = code.is_class and code_suffix(env.path) == ".pxd"
        found = (each for each in self._namesakes(code) if code_suffix(each.source.path) != ".pxd")
        return union([one(Class.of(each)) for each in found]) if is_declaration else NOTHING

    def declarations(self, cls: Class) -> list[Class]:
        """Where a `.pxd` file gives the attributes and the inline methods of a class."""
        is_defined = cls.code.source.is_cython and code_suffix(cls.code.source.path) != ".pxd"
        found = self._namesakes(cls.code) if is_defined else ()
        return [Class.of(each) for each in found if code_suffix(each.source.path) == ".pxd"]

    def _namesakes(self, cls: Code) -> Iterator[Code]:
        for part in self.parts(cls.source) if cls.parent is cls.source.top else ():
            if cls.short_name in part.top.scope.binders:
                yield from (each for each in part.top.children if each.is_class and each.short_name == cls.short_name)

    def external(self, node: py.Extern, env: Env) -> Values:
        native = self.world.natives.declared(env.path, node.header, node.name)
        return one(NativeValue(native), (Step(env.path, node.line, "declared here"),)) if native else UNKNOWN

    def cast(self, node: py.Cast, env: Env) -> Values:
        given = self.value(node.value, env) if node.value else UNKNOWN
        return self.typed(given, node.to, env)

    def typed(self, given: Values, annotation: py.Expression, env: Env) -> Values:
        """Values narrowed to their declared Cython type. The compiler enforces that, so the result is no guess."""
        objects = self._objects(annotation, env.code.source)
        if not objects:
            return given
        known = given.where(lambda each: isinstance(each, Instance) and self._fits(each, objects))
        is_whole = all(each in known or each in NONE or each is GUESSED for each in given)
        return known if known and is_whole else known | objects

    def _fits(self, given: Instance, objects: Values) -> bool:
        return any(isinstance(each, Instance) and self.world.classes.inherits(given.cls, each.cls) for each in objects)

    @memoised("fact", NOTHING, NOTHING)
    def _objects(self, annotation: py.Expression, source: Source) -> Values:
        """Any object of a type that Cython knows at compile time; nothing for one that it does not."""

        def instance(of: Value) -> Values:
            match of:
                case Class(code) if code.is_extension_type:
                    return one(Instance(of))
                case NativeValue(native) if native.kind == "class" and (made := native.result()):
                    return one(NativeValue(made))
                case NativeValue(native):
                    return one(Foreign(f"{native.name}()"))
                case Foreign(name) if name.startswith(_LIBRARIES):
                    return one(Foreign(f"{name}()"))
            return NOTHING

        is_named = isinstance(annotation, py.Name | py.Attribute)
        types = self.value(annotation, Activation(source.top).end()) if is_named else NOTHING
        return types.where(lambda each: not isinstance(each, Mark)).each(instance)

    def indexed(self, owners: Values) -> Values:
        """The owners, if `owner[...]` leaves them as they are: a fused function, a template, or a pointer."""

        def is_kept(each: Value) -> bool:
            if isinstance(each, NativeValue):
                return each.native.kind != "instance" or each.native.attribute("__getitem__") is None
            return isinstance(each, Function | Partial) or (
                isinstance(each, Foreign) and not each.name.endswith("()") and each.name.startswith(_LIBRARIES)
            )

        return owners if owners and all(map(is_kept, owners)) else NOTHING

    def initialisers(self, instance: Instance) -> Values:
        """The `__cinit__` of each of an instance's classes, which all run when it is made."""
        classes = (each for each in self.world.classes.ancestors(instance.cls) if isinstance(each, Class))
        found = union(
            [self.world.variables.final(cls.body, "__cinit__") for cls in classes if cls.code.is_extension_type]
        )
        return found.replaced(lambda each: Partial(each, passing(one(instance))))
