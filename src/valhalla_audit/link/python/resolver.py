"""The Python front end's interface: all that the `Linker` and later stages ask about Python code."""

from itertools import islice

from valhalla_audit.index.index import Index
from valhalla_audit.link.frames import Frame, Natives
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.expansion import Tracer
from valhalla_audit.link.python.exports import exported
from valhalla_audit.link.python.frames import ClassFrame, CodeFrame
from valhalla_audit.link.python.interpreter.core import bare_interpreter
from valhalla_audit.link.python.library_calls import LibraryCall, LibraryCalls
from valhalla_audit.link.python.mentions import ForeignCall
from valhalla_audit.link.python.operators import Operators
from valhalla_audit.link.python.public import PublicNames
from valhalla_audit.link.python.values import (
    ANY_ARGUMENTS,
    Class,
    Decorated,
    Function,
    Instance,
    Module,
    NativeValue,
    one,
)
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.source.selection import kind_of
from valhalla_audit.templates.plan import Plan

_SUGGESTIONS = 5
_LIKENESS = 75


def library_calls(index: Index, plan: Plan) -> list[LibraryCall]:
    """The registrations that Python makes. The registries are built from these, so they are found without them."""
    with bare_interpreter(index, plan) as world:
        return LibraryCalls(world).all()


class PythonResolver:
    """The `FrontEnd` for Python and Cython."""

    def __init__(self, index: Index, plan: Plan, natives: Natives, operators: Operators) -> None:
        self._world = Tracer(index, plan, natives, operators)
        self.public = PublicNames(self._world)

    def entries(self, name: str) -> list[Frame]:
        """What a dotted name, or a suffix of one, means. Several frames mean that it is ambiguous."""
        return self._world.entries.named(name)

    def exported(self, name: str) -> list[Frame]:
        """What runs when another tree calls an absolute name, in which `()` stands for the result of a call."""
        return exported(self._world, name)

    def at(self, path: str, line: int) -> Frame | None:
        """The innermost function or class round a line of a module, or else the module's body."""
        file = self._world.index.snapshot.files.get(path)
        if file is None or file.language != "python" or not 0 < line <= self._world.index.python(path).lines:
            return None
        return self._world.entries.of_code(self._world.entries.code_at(path, line))

    def names_like(self, name: str) -> list[str]:
        """Names that `entries` knows and that are spelt nearly like this one, nearest first."""
        from rapidfuzz import fuzz, process

        def nearest(choices: list[str]) -> list[str]:
            ranked = process.extract(
                last,
                sorted(choices),
                scorer=fuzz.ratio,
                processor=str.lower,
                limit=_SUGGESTIONS,
                score_cutoff=_LIKENESS,
            )
            return [choice for choice, _, _ in ranked]

        world = self._world
        owner, _, last = name.rpartition(".")
        owners = world.entries.owners(owner) if all(map(str.isidentifier, owner.split("."))) else []
        found = [f"{dotted}.{each}" for dotted, value in owners for each in nearest(list(world.entries.members(value)))]
        keys = [
            key
            for key in world.index.all_keys()
            if any(kind_of(path) == "python" for path in world.index.defining(key))
        ]
        found += [code.name for key in nearest(keys) for code in islice(world.imports.defining(key), _SUGGESTIONS)]
        return list(dict.fromkeys(found))[:_SUGGESTIONS]

    def definitions(self, path: str) -> list[Frame]:
        """The module's body, and each function and class in it at any depth. A stub has none."""
        world = self._world
        codes = [world.imports.source(path).top] if kind_of(path) == "python" else []
        for code in codes:
            codes += code.children
        return [frame for code in codes for frame in self._as_defined(code)]

    def _as_defined(self, code: Code) -> list[Frame]:
        """The frames that a definition's name gives, or the bare definition if the name is rebound to another."""
        found = self._world.entries.defined(code)
        return found if any(frame.symbol == code.symbol for frame in found) else [self._world.entries.of_code(code)]

    def variable(self, name: str) -> tuple[str, bool] | None:
        """The file that binds a dotted name to something other than code, and whether a class there does."""
        owner, _, last = name.rpartition(".")
        for _, value in self._world.entries.owners(owner) if all(map(str.isidentifier, owner.split("."))) else ():
            if isinstance(value, Module) and value.source and last in value.source.top.scope.binders:
                return value.source.path, False
            if isinstance(value, Class) and (
                last in value.code.scope.binders or self._world.heap.is_stored(value, last)
            ):
                return value.code.source.path, True
        return None

    def module_name(self, stem: str) -> str:
        return self._world.layout.name(stem)

    def is_dynamic(self, path: str) -> bool:
        """Whether a module may have globals that none of its statements names."""
        source = self._world.imports.source(path)
        return source.fills_itself or "__getattr__" in source.top.scope.binders

    def may_have_kernels(self) -> bool:
        return self._world.devices.are_mentioned()

    def foreign_calls(self) -> list[ForeignCall]:
        """The symbols that the tree uses through ctypes or cffi."""
        return list(self._world.mentions.foreign_calls())

    def uses_of(self, native_name: str) -> list[Step]:
        """The places that need the native object of this dotted name; those that test for it first are left out."""
        return sorted(set(self._world.mentions.uses(native_name)))

    def overrides(self, native_class: str, method: str) -> list[Frame]:
        """The Python methods that override one of the bound class with this dotted name."""
        world = self._world
        found: list[Frame] = []
        for code in world.imports.defining(method):
            if code.parent and code.parent.is_class:
                cls = Class.of(code.parent)
                bases = [each.native for each in world.classes.ancestors(cls) if isinstance(each, NativeValue)]
                if any(base.name == native_class for base in bases):
                    found += world.entries.frames(world.attributes.special(one(Instance(cls)), method))
        return list(dict.fromkeys(found))

    def returned_by(self, frame: Frame) -> list[Frame]:
        """The functions that a function returns, each with what its closure holds."""
        if not isinstance(frame, CodeFrame) or not (closure := frame.activation.closure):
            return []
        made = self._world.calls.result(one(Function(frame.activation.code, closure)), ANY_ARGUMENTS)
        return self._world.entries.frames(made.where(lambda each: isinstance(each, Function | Decorated)))

    def operator_classes(self) -> list[tuple[str, Symbol]]:
        """The subclasses of the templates' operator bases, each under its name."""
        return [(cls.code.short_name, cls.code.symbol) for cls in self._world.framework.operator_classes()]

    def signature(self, frame: Frame) -> str:
        """A function's name, parameters and return annotation; for a class, those of its `__init__`."""
        code: Code | None = None
        if isinstance(frame, CodeFrame) and frame.activation.code.is_function:
            code = frame.activation.code
        elif isinstance(frame, ClassFrame):
            ancestors = self._world.classes.ancestors(frame.instance.cls)
            methods = [each for cls in ancestors if isinstance(cls, Class) for each in reversed(cls.code.children)]
            code = next((each for each in methods if each.short_name == "__init__"), None)
        return frame.symbol.name + (code.function.header if code else "")
