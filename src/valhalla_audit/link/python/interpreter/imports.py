"""Modules: what an import gives, and what a module's attributes and star import hold."""

from __future__ import annotations

import posixpath
import sys
from collections.abc import Callable, Iterator
from operator import itemgetter

from valhalla_audit.facts.python import schema as py
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input
from valhalla_audit.link.python.code import Code, Source
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.layout import relative_stem, stem_of
from valhalla_audit.link.python.scopes import STAR, copied_namespace
from valhalla_audit.link.python.values import (
    GUESS,
    NOTHING,
    TOO_DEEP,
    UNKNOWN,
    Activation,
    Const,
    Container,
    Env,
    Foreign,
    Module,
    NativeValue,
    Pending,
    Value,
    Values,
    one,
    passing,
    union,
)
from valhalla_audit.source.selection import code_suffix, is_cython, kind_of

_CIMPORTS = "cython.cimports."


_Ranked = tuple[int, Module]


class Imports(Part):
    def _set_up(self) -> None:
        self._layout = self.world.layout
        self._sources: dict[str, Source] = {}

    def source(self, path: str) -> Source:
        self.world.index.reads.note(Input.TEXT, path)
        module = self._layout.units.modules(path)[0] if is_cython(path) else path
        built = self.world.natives.cython_name(module) if code_suffix(module) == ".pyx" else ""
        name = built or self._layout.name(stem_of(module))
        if path not in self._sources:  # kept for good, since code compares by identity
            self._sources[path] = Source(self.world.index, path, name)
        return self._sources[path]

    def at(self, stem: str) -> Module:
        path = self._layout.path(stem)
        source = self.source(path) if path else None
        return Module(source.name if source else self._layout.name(stem), stem, source)

    def of_source(self, source: Source) -> Values:
        if source.is_cython:
            source = self.source(self._layout.units.modules(source.path)[0])
        return one(self.at(stem_of(source.path)))

    def mentioning(self, *words: str) -> list[str]:
        """The modules whose text has all of the words."""
        found = set.intersection(*(set(self.world.index.mentioning(word)) for word in words))
        return sorted(path for path in found if kind_of(path) == "python")

    def marked(self, key: str) -> list[Source]:
        """The modules that the extractor indexed under a key, such as `CALLS + name`."""
        return [self.source(path) for path in self.world.index.defining(key) if kind_of(path) == "python"]

    def defining(self, name: str) -> Iterator[Code]:
        """The functions, classes and methods of that name; those in secondary folders come last."""

        def search(code: Code) -> Iterator[Code]:
            for child in code.children:
                if child.short_name == name:
                    yield child
                if child.is_class:
                    yield from search(child)

        paths = [path for path in self.world.index.defining(name) if kind_of(path) == "python"]
        paths.sort(key=lambda path: (self._layout.is_secondary(path), path.count("/"), path))
        for path in paths:
            yield from search(self.source(path).top)

    @memoised("fact", UNKNOWN, TOO_DEEP)
    def named(self, dotted: str) -> Values:
        """What a dotted name gives to someone who imports it from outside the tree."""
        owner, _, name = dotted.rpartition(".")
        if not owner or f"{self._layout.prefix}.".startswith(f"{dotted}."):
            return one(self.absolute(dotted, ""))
        return self.world.attributes.get(self.named(owner), name)

    @memoised("fact", Foreign("?"))
    def absolute(self, dotted: str, importer: str) -> Value:
        """The module that `import dotted` finds from the file `importer`: of the tree, native or foreign."""
        if dotted == self._layout.prefix:
            return self.at("")
        if dotted.startswith(_CIMPORTS):  # how a `.py` file that Cython compiles says `cimport`
            return self.absolute(dotted.removeprefix(_CIMPORTS), f"{importer}.pyx")
        package, _, name = dotted.rpartition(".")
        if package:
            return self._inside(self.absolute(package, importer), name)
        stem = self._layout.top_level(name, importer)
        if stem is not None and self._is_found(stem, importer):
            return self.at(stem)
        return self._built(name) or (Foreign(name) if stem is None else self.at(stem))

    def _is_found(self, stem: str, importer: str) -> bool:
        """Whether the importer can import the stem. A lone `.pxd` file is a module only to Cython."""
        return bool(self._layout.path(stem)) and (self._layout.is_importable(stem) or is_cython(importer))

    def bound(self, statement: py.Import, env: Env) -> Values:
        """What an import statement binds to its name."""
        if not statement.name:
            return one(self.absolute(statement.module if statement.alias else env.point.binds[0], env.path))
        module = self._origin(statement, env.path)
        if isinstance(module, Module) and module.source is env.code.source and not env.code.is_function:
            return one(self._inside(module, statement.name))
        return self.world.attributes.get(one(module), statement.name).spelt(statement.name, env.path, statement.line)

    def attribute(self, module: Module, name: str) -> Values:
        """A module's variable or sub-module, or else what its `__getattr__` gives."""
        if name == "__name__":
            return one(Const(module.name))
        if module.source and (found := self.world.variables.of_module(module.source, name)):
            return found | self._plugged_in(module, name) if module.source.takes_plug_ins else found
        if module.source and not module.source.is_cython and (found := self.world.cython.shared(module.source, name)):
            return found  # its `.pxd` file has it
        if inner := self._submodule(module, name) or self.world.framework.generated(module, name):
            return one(inner)
        if module.source and (found := self.world.variables.for_checkers(module.source, name)):
            return found
        if module.source and name in module.source.top.scope.binders:
            return NOTHING  # it is bound by an import that leads back here
        if module.source and (hook := self.world.variables.of_module(module.source, "__getattr__")):
            return hook.replaced(lambda callee: Pending(callee, passing(one(Const(name)))))
        unbound = _unbound(module.name, name)
        return (
            self.world.heap.attached(module, name)
            or self._gathered(module, name)
            or one(unbound if module.source else Foreign(unbound.name))
        )

    def _gathered(self, package: Module, name: str) -> Values:
        """Guess a name from a package's own modules, where the package fills its namespace dynamically."""
        source = package.source
        if not source or not self._layout.is_package(package.stem) or not source.fills_itself:
            return NOTHING
        return self._defined_in(name, lambda path: posixpath.dirname(path) == package.stem) or self._plugged_in(
            package, name
        )

    def _plugged_in(self, package: Module, name: str) -> Values:
        """Guess a name from any sub-package, where the package copies names from a module chosen at run time."""
        if not package.source or not package.source.takes_plug_ins:
            return NOTHING
        return self._defined_in(name, lambda path: posixpath.dirname(path).startswith(f"{package.stem}/"))

    def _defined_in(self, name: str, is_wanted: Callable[[str], bool]) -> Values:
        paths = filter(is_wanted, self.world.index.defining(name))
        found = union(
            [self.world.variables.of_module(self.source(path), name) for path in paths if kind_of(path) == "python"]
        )
        return found and found | GUESS

    @memoised("fact", NOTHING, TOO_DEEP)
    def starred(self, name: str, env: Env) -> Values:
        """What the star import at `env` binds to a name; nothing when it is not known to bind it."""

        def offered(origin: Value) -> Values:
            if isinstance(origin, Module) and getattr(env.point.statement, "is_static", False):
                return self.world.variables.of_module(origin.source, name) if origin.source else NOTHING
            if isinstance(origin, Module):
                found = self.attribute(self._provider(origin, name), name) if name in self.exports(origin) else NOTHING
                # `f = decorate(package.f)` in a module that the package then imports from: an earlier binding holds.
                return found.where(lambda each: each != _unbound(env.code.source.name, name))
            if isinstance(origin, NativeValue) and (member := origin.native.attribute(name)):
                hidden = name.startswith("_") and isinstance(env.point.statement, py.Import)
                return NOTHING if hidden else one(NativeValue(member))
            operator = self.world.framework.generated(origin, name)
            return one(operator) if operator else NOTHING

        return self._star_origin(env).each(offered)

    def copied(self, module: Foreign, name: str) -> Values:
        """A name of a module that the build writes, where a template says which others it copies."""
        for table in (each for each in self.world.rules.module if each.name == module.name):
            for origin in (self.absolute(each, "") for each in reversed(table.copies)):
                if isinstance(origin, Module) and name in self.exports(origin):
                    return self.attribute(origin, name)
                if operator := self.world.framework.generated(origin, name):
                    return one(operator)
        return NOTHING

    def unlisted(self, name: str, source: Source) -> Values:
        """The value of a name that nothing binds: it can only come from a star import of an unknown module."""
        top = Activation(source.top)
        origins = [
            each for point in source.top.scope.binders.get(STAR, ()) for each in self._star_origin(Env(top, point))
        ]
        unknown = [each for each in origins if isinstance(each, Foreign)]
        return self.world.attributes.get(one(unknown[-1]), name) if unknown else NOTHING

    def _provider(self, module: Module, name: str) -> Module:
        """Where modules star-import each other in a ring, the first of them that does more than pass the name on.

        Asking each in turn would go round the ring for every name in every module.
        """
        ranks, deciding = self._ring(module)
        spelling = [ranks[path] for path in self.world.index.mentioning(name) if path in ranks] if ranks else []
        candidates = (each for _, each in sorted([*spelling, *deciding], key=itemgetter(0)))
        return next((each for each in candidates if name in self.exports(each)), module)

    @memoised("fact", ({}, []))
    def _ring(self, module: Module) -> tuple[dict[str, _Ranked], list[_Ranked]]:
        """The modules that its star imports lead to, by path; and those that may not pass every name on.

        The later import has the lower rank, since it wins. Both are empty unless the imports lead back to the module.
        """
        ranks: dict[str, _Ranked] = {}
        deciding, pending, is_ring = [], [module], False
        while pending:
            each = pending.pop()
            if each.source and each.source.path not in ranks:
                ranks[each.source.path] = ranked = len(ranks), each
                if (origins := self._passed_on(each)) is None:
                    deciding.append(ranked)
                else:
                    pending += origins
                    is_ring = is_ring or module in origins
        return (ranks, deciding) if is_ring else ({}, [])

    @memoised("fact", None)
    def _passed_on(self, module: Module) -> list[Module] | None:
        """The modules that a module star-imports, if it does so unconditionally and exports all their names."""
        source = module.source
        if not source or source.is_cython or "__all__" in source.top.scope.binders:
            return None
        points = source.top.scope.binders.get(STAR, ())
        if not all(isinstance(each.statement, py.Import) and each.block.parent is None for each in points):
            return None
        origins = self.star_origins(module)
        modules = [each for each in origins if isinstance(each, Module)]
        return modules if len(modules) == len(origins) else None

    @memoised("fact", ())
    def exports(self, module: Module) -> dict[str, None]:
        """The names that a star import takes from a module, in order."""
        found: dict[str, None] = {}
        seen: set[Value] = set()
        pending: list[Value] = [module]
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                names, origins = self._own_exports(each)
                found |= dict.fromkeys(name for name in names if each is module or not name.startswith("_"))
                pending += reversed(origins)
        return found

    @memoised("fact", ([], []))
    def _own_exports(self, module: Value) -> tuple[list[str], list[Value]]:
        """The names that a module exports itself, and the modules whose public names it exports as well."""
        if isinstance(module, NativeValue):
            return list(module.native.names()), []
        if not isinstance(module, Module) or module.source is None:
            return [], []
        has_list = "__all__" in module.source.top.scope.binders
        listed = self.world.variables.of_module(module.source, "__all__") if has_list else UNKNOWN
        entries = [values for table in listed if isinstance(table, Container) for _, values in table.entries]
        names = [name for values in entries for name in values.strings()]
        if all(isinstance(each, Container) for each in listed) and all(values.constants() for values in entries):
            return names, []
        parts = self.world.cython.parts(module.source) if module.source.is_cython else [module.source]
        names += (name for part in parts for name in part.top.visible if name != STAR and not name.startswith("_"))
        return names, self.star_origins(module)

    def star_origins(self, module: Module) -> list[Value]:
        """The namespaces that a module copies whole."""
        top = Activation(module.source.top) if module.source else None
        points = top.code.scope.binders.get(STAR, ()) if top else ()
        return [each for point in points if top for each in self._star_origin(Env(top, point))]

    def _star_origin(self, env: Env) -> Values:
        statement = env.point.statement
        if isinstance(statement, py.Import):
            return one(self._origin(statement, env.path))
        copied = copied_namespace(statement) if statement else None
        return self.value(copied, env) if copied else NOTHING

    def _origin(self, statement: py.Import, importer: str) -> Value:
        if not statement.level:
            return self.absolute(statement.module, importer)
        stem = relative_stem(importer, statement.level)
        module: Value = (
            Foreign("." * (statement.level - 1), detail="above the source") if stem is None else self.at(stem)
        )
        for name in filter(None, statement.module.split(".")):
            module = self._inside(module, name)
        return module

    def _inside(self, package: Value, name: str) -> Value:
        """The sub-module that an import statement names."""
        match package:
            case Module():
                missing = Foreign(
                    f"{package.name}.{name}", "generated", "the tree lacks this module, so the build may make it"
                )
                return self._submodule(package, name) or (missing if package.source else Foreign(missing.name))
            case NativeValue(native):
                member = native.attribute(name) or self.world.natives.module(f"{native.name}.{name}")
                return NativeValue(member) if member else self.world.attributes.unbound(native, name)
        assert isinstance(package, Foreign)
        dotted = f"{package.name}.{name}"
        if dotted == self._layout.prefix:
            return self.at("")
        return self._built(dotted) or Foreign(dotted, package.reason, package.detail)

    def _submodule(self, package: Module, name: str) -> Value | None:
        if not self._layout.is_folder(package.stem):
            return None
        stem = posixpath.join(package.stem, name)
        if not self._layout.exists(stem):
            stem = self.world.index.folder_link(stem) or stem
        if self._is_found(stem, ""):
            return self.at(stem)
        dotted = f"{package.name}.{name}" if package.stem or self._layout.prefix else name
        return self._built(dotted) or (self.at(stem) if self._layout.exists(stem) else None)

    def _built(self, dotted: str) -> Value | None:
        """An extension module: by its bindings, or else by the file that the build makes it from."""
        if dotted.partition(".")[0] in sys.stdlib_module_names:
            return None
        natives = self.world.natives
        if path := natives.cython_source(dotted):
            return self.at(stem_of(path))
        if native := natives.module(dotted):
            return NativeValue(native)
        if language := natives.unread(dotted):
            return Foreign(dotted, detail=f"the extension {dotted} is written in {language}, which is not read")
        stub = self._layout.declaring(dotted)
        return Foreign(dotted, detail=f"declared in {stub}, but no binding was found") if stub else None


def _unbound(module: str, name: str) -> Foreign:
    return Foreign(f"{module}.{name}", "dynamic", f"no statement of {module} binds this name")
