"""What C and C++ headers declare, as objects for code that names it directly, as Cython's `cdef extern` does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import Function
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.bridges.foreign import c_functions
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.expansion import CppExpander
from valhalla_audit.link.cpp.names import Found
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import steps, targets
from valhalla_audit.link.cpp.types import Type, Where, qualified
from valhalla_audit.link.frames import Frame, FrameEdge, FrameStop
from valhalla_audit.model.anchors import Step

_SAME_OBJECT = ("get", "release")  # of a smart pointer, which stands for what it points to


class ExternDeclaration(Struct, frozen=True, cache_hash=True):
    """A C or C++ name as a `Native`, resolved on demand.

    `symbol` is looked up from the file `origin`; with `member`, it is the class that has that member. `header` is the
    one that was said to declare it, and `count` the number of arguments where that is known.
    """

    cpp: CppResolver
    origin: str
    header: str
    symbol: str
    is_object: bool = False
    member: str = ""
    count: int | None = None

    @property
    def name(self) -> str:
        return ".".join(filter(None, (*(part.name for part in type_name(self.symbol).parts), self.member)))

    @property
    def sources(self) -> tuple[str, ...]:
        return self.origin, self.symbol

    @property
    def kind(self) -> Literal["class", "instance", "function"]:
        return "function" if self.member or not self._type.cls else "instance" if self.is_object else "class"

    @property
    def _type(self) -> Type:
        names, where = self.cpp.names, Where(self.origin)
        return Type("") if names.lookup(type_name(self.symbol), where).functions else names.type(self.symbol, where)

    def _found(self) -> Found:
        if self.member or self._type.cls:
            return self.cpp.names.member(self._type, self.member or self._type.last)
        return self.cpp.names.lookup(type_name(self.symbol), Where(self.origin))

    def attribute(self, name: str) -> ExternDeclaration | None:
        if self.kind == "function" or name.startswith("__"):
            return None
        found = self.cpp.names.member(self._type, name)
        for field in found.variables[:1]:
            if held := self._object(self.cpp.names.type(field.type, self.cpp.names.where(field, found.owner))):
                return held
        return structs.replace(self, member=name) if found.facts or name in _SAME_OBJECT else None

    def names(self) -> Sequence[str]:
        return ()

    def taking(self, count: int) -> ExternDeclaration:
        return structs.replace(self, count=count)

    def enter(self, store: bool = False) -> Sequence[Frame | FrameEdge | FrameStop]:
        found = self._found()
        functions = overloads.by_count(found.functions, self.count) or found.functions
        if functions:
            return [each for function in functions for each in self._run(function, found.owner)]
        if self.member:
            pointer = FrameStop(self.name, "dynamic", "", 0, "it is called through a pointer", through_value=True)
            return [pointer] * bool(found.variables)
        return [] if self._type.cls else self._through_value(found) or self._by_linkage()

    def result(self) -> ExternDeclaration | None:
        found = self._found()
        if self.kind == "class" or (self.member and not found.facts):
            return ExternDeclaration(self.cpp, self.origin, self.header, self.symbol, True)
        names = self.cpp.names
        results = {self._object(names.type(each.returns, names.where(each, found.owner))) for each in found.functions}
        return results.pop() if len(results) == 1 else None

    def _object(self, of: Type) -> ExternDeclaration | None:
        of = (standard.held(of) if not of.cls and not of.pointers else None) or of
        made = ExternDeclaration(self.cpp, self.origin, self.header, qualified(of.cls), True) if of.cls else None
        return made if made and made._type.cls is of.cls else None

    def _run(self, function: Function, owner: Type | None) -> Sequence[Frame | FrameStop]:
        receiver = self._type if self.member else None
        selection = Selection(qualified(function), (function,), owner, receiver=receiver, dispatched=self.is_object)
        found = targets(self.cpp.read_text("", Where(self.origin), 1), selection)
        frames = [self.cpp.frame(each.function, each.this, each.bindings) for each in found.callees]
        stops = [FrameStop(selection.name, found.reason, "", 0, found.detail, found.candidates)] if found.reason else []
        return [*frames, *stops]

    def _through_value(self, found: Found) -> Sequence[FrameEdge | FrameStop]:
        """What a macro or a pointer runs: the calls of `symbol(...)`, were that written where it is defined."""
        cpp, define = self.cpp, self.cpp.bodies.define(self.symbol, self.origin, 1)
        place = define or next(iter(found.variables), None)
        if place is None:
            return []
        count = len(define.parameters) if define and define.parameters is not None else self.count or 0
        given = ", ".join(f"argument{number}" for number in range(count))
        listed = given.replace("argument", "auto argument")
        reading = cpp.read_text(f"{self.symbol}({given});", Where(place.path), place.line, f"({listed})")
        expander = CppExpander(cpp, reading)
        expander.expand(reading.body.block)
        here = Step(place.path, place.line, f"defines {self.symbol}")
        edges = (structs.replace(each, via=(here, *each.via)) for each in expander.result.edges)
        stops = [structs.replace(each, path="", line=0) for each in expander.result.stops]
        return [*edges, *stops] or [FrameStop(self.symbol, "external", "", 0)]

    def _by_linkage(self) -> Sequence[Frame | FrameStop]:
        """Resolve a name that no declaration was found for.

        Without a header, it is linked as C would link it. With one, a namesake in the tree proves nothing.
        """
        functions = c_functions(self.cpp, self.symbol)
        if functions and not self.header:
            return list(map(self.cpp.frame, functions))
        detail = f"no declaration in {self.header} was read" * bool(functions)
        return [FrameStop(self.symbol, "external", "", 0, detail, steps(functions))]
