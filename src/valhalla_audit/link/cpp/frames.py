"""The frames of C++: a function in a calling context. The top layer of the resolver makes them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.extract import key_of
from valhalla_audit.facts.cpp.schema import Class, Function, Trait, Variable
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.consulting import ClassConsulting
from valhalla_audit.link.cpp.dtypes import Dtypes
from valhalla_audit.link.cpp.identity import classes_in, lasting_declaration, lasting_type
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.link.cpp.kernel_names import KernelNames
from valhalla_audit.link.cpp.launches import Launches
from valhalla_audit.link.cpp.reading import Hook, Reader, Reading
from valhalla_audit.link.cpp.subobjects import Subobjects
from valhalla_audit.link.cpp.types import PACK, Bindings, Type
from valhalla_audit.link.frames import SHORT_LINES, Expansion, FixedFrame, FrameEdge, Identity, Traits
from valhalla_audit.model.chain import Role, Symbol
from valhalla_audit.templates.plan import Plan

_DIALECTS = ((Trait.METAL, "metal"), (Trait.CUDA, "cuda"))


class Expanded(Struct, frozen=True):
    """An expansion, with the node of the body behind each of its edges."""

    result: Expansion
    sites: list[tuple[ir.Node, FrameEdge]]


class CppFrame(Struct, frozen=True, cache_hash=True):
    """A C++ function, or a field's initialiser, in a calling context: a node of the call graph.

    The context is the object's class (`this`), the template arguments (`bindings`), and the operator on whose behalf it
    runs (`key`), which narrows tables of functions. Code that is no declaration, such as a lambda, has a `part` in
    place of a `fact`.
    """

    symbol: Symbol
    cpp: Framer
    fact: Function | Variable | None = None
    this: Type | None = None
    bindings: Bindings = ()
    key: str = ""
    part: Reading | None = None
    root: ir.Node | None = None  # of the part, when that is not its whole body

    @property
    def function(self) -> Function | None:
        return self.fact if isinstance(self.fact, Function) else None

    @property
    def reading(self) -> Reading:
        if self.part:
            return self.part
        assert self.fact
        return self.cpp.reading(self.fact, self.this, self.bindings)

    @property
    def traits(self) -> Traits:
        function, symbol = self.function, self.symbol
        is_short = (function.length if function else symbol.end_line - symbol.line) < SHORT_LINES
        dialects = (label for trait, label in _DIALECTS if function and function.has(trait))
        return Traits(is_short=is_short, compiled_for=next(dialects, "") if symbol.role == "kernel" else "")

    def identity(self) -> Identity:
        return _identify(self)

    def expand(self) -> Expansion:
        return self.expanded().result

    def expanded(self) -> Expanded:
        return self.cpp.expanded(self)


class Framer(Reader, ABC):
    """The third layer of the resolver: it makes frames, each with only the context that can change its calls."""

    def __init__(
        self,
        index: Index,
        plan: Plan,
        builds: Builds,
        catalogue: Catalogue | None = None,
        includes: Includes | None = None,
        hook: Callable[[], Hook] | None = None,
    ) -> None:
        """`hook` is called on first use, since what it makes needs this resolver."""
        super().__init__(index, plan, builds, catalogue, includes)
        self._make_hook = hook
        self.dtypes = Dtypes(plan.settings.dtype, plan.settings.dtype_switch)
        self.launches = Launches(self, plan.settings.launcher)
        self.kernel_names = None if catalogue else KernelNames(self, self.launches, self.dtypes)
        self._consulting = ClassConsulting(self)
        self.subobjects = Subobjects(self)

    @cached_property
    def hook(self) -> Hook | None:
        return self._make_hook() if self._make_hook else None

    @abstractmethod
    def expanded(self, frame: CppFrame) -> Expanded: ...

    def frame(self, function: Function, this: Type | None = None, bindings: Bindings = (), key: str = "") -> CppFrame:
        # Only arguments that are the tree's classes change what a template calls.
        bindings = tuple((name, value) for name, value in bindings if _has_class(value) or value.name == PACK)
        if this and this.cls and not this.arguments and not self._is_polymorphic(this):
            this = None
        if this and not any(map(_has_class, this.arguments)):
            this = structs.replace(this, arguments=())
        this, bindings = self._context(function, this, bindings)
        if this and not key and not self._is_generic(this) and not self._consulting.consults_class(function):
            this = None
        return CppFrame(self.symbol(function), self, function, this, bindings, key)

    def _is_generic(self, of: Type) -> bool:
        return any(each.arguments for each in self.names.ancestors(of))

    @memoised("fact", False)
    def _is_polymorphic(self, of: Type) -> bool:
        """Whether knowing an object's class can change what the methods that it inherits call."""
        ancestors = self.names.ancestors(of)
        return any(each.arguments or (each.cls and self._has_virtual(each.cls)) for each in ancestors)

    @memoised("fact", False)
    def _has_virtual(self, cls: Class) -> bool:
        return any(each.has(Trait.VIRTUAL) for each in self.catalogue.inside(cls, self.index.cpp(cls.path).functions))

    def lambda_frame(
        self, reading: Reading, node: ir.Lambda, name: str = "", role: Role = "cpp", key: str = ""
    ) -> CppFrame:
        name = name or "::".join((*reading.where.scope, "<lambda>"))
        symbol = Symbol(
            name, role, reading.body.path, node.line, max(node.body.end_line, node.line), reading.condition(node)
        )
        return CppFrame(symbol, self, key=key, part=reading, root=node.body)

    def initialiser_frame(self, field: Variable, owner: Type) -> CppFrame:
        return CppFrame(self.symbol(field), self, field, *self._context(field, owner if owner.arguments else None, ()))

    def class_frame(self, cls: Class) -> FixedFrame:
        return FixedFrame(self.symbol(cls))


def _identify(frame: CppFrame) -> Identity:
    """A frame's identity. A definition goes by its signature, which survives moved lines; a lambda by its line."""
    cpp, path, this, bindings = frame.cpp, frame.symbol.path, frame.this, frame.bindings
    if frame.part:
        this, bindings = frame.part.this, frame.part.where.names
        words = [getattr(node, "spelled", "") for node in ir.walk(frame.root or frame.part.body.block)]
        own: object = frame.symbol, frame.part.where.scope, words, frame.part.lambda_number(frame.root)
    else:
        assert frame.fact
        own = lasting_declaration(cpp, frame.fact)
    classes = list(classes_in(this, bindings))
    inputs = [Input.TEXT.of(path), *(Input.DECLARED.of(key_of(each)) for each in classes)]
    context = this and lasting_type(cpp, this), [(name, lasting_type(cpp, each)) for name, each in bindings], frame.key
    is_plain = not (this or bindings or frame.key or frame.part)
    is_written = bool(frame.function) and frame.fact not in cpp.bodies.made_by
    return Identity(
        (own, context),
        home=path if is_plain else f"{classes[0].path if classes else path} in context",
        subject=f"{classes[0].name if classes else ''} {frame.key}",
        is_definition=is_plain and is_written,
        inputs=tuple(inputs),
        cites=(path,) * bool(frame.part),
    )


def _has_class(of: Type) -> bool:
    return of.cls is not None or any(map(_has_class, of.arguments))
