"""Resolve what a registration names (a class, a function, a lambda or a factory) to the code that runs."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp.pointers import named_function
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type, outer_scope
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, FrameStop
from valhalla_audit.link.registries.entries import RegistryEntry
from valhalla_audit.model.anchors import Step

_HEAD_LINES = 6  # over which a class's list of bases may be spread


def line_naming(cpp: CppResolver, word: str, path: str, first: int, last: int) -> int | None:
    return next((line for line in range(first, last + 1) if word in cpp.words_on(path, line)), None)


def methods(cpp: CppResolver, of: Type, name: str, key: str = "") -> Iterator[tuple[Frame, tuple[Step, ...]]]:
    """What a method's name means on an object of exactly this class, with the lines that show any inheritance."""
    found = cpp.names.member(of, name)
    if not found.functions or found.owner is None:
        return
    via = tuple(_descent(cpp, of, found.owner))
    this = structs.replace(of.plain(), exact=True)
    for declared in found.functions:
        for definition in () if declared.has(Trait.PURE) else cpp.definitions.linked(declared, declared.path)[0]:
            yield cpp.frame(definition, this, (), key), via


def _descent(cpp: CppResolver, subclass: Type, base: Type) -> Iterator[Step]:
    seen = set()
    while subclass.cls and base.cls and subclass.cls is not base.cls and subclass.cls not in seen:
        cls = subclass.cls
        seen.add(cls)
        subclass = next((each for each in cpp.names.bases(subclass) if cpp.names.derives(each, base.cls)), base)
        line = line_naming(cpp, subclass.last, cls.path, cls.line, cls.line + _HEAD_LINES)
        yield Step(cls.path, line or cls.line, f"derives from {subclass.last}")


class Registered:
    """Collects the edges from one entry to what it registers.

    `runs` are the methods that the framework calls on a registered class. `wrappers` are the lines of the macros that
    the entry was written through.
    """

    def __init__(
        self,
        cpp: CppResolver,
        entry: RegistryEntry,
        runs: Sequence[str],
        token: str,
        wrappers: Sequence[Step] = (),
    ) -> None:
        self._cpp = cpp
        self._entry = entry
        self._runs = runs
        self._token = token
        self._wrappers = tuple(wrappers)
        self._edges: list[FrameEdge] = []
        self._missing: list[str] = []

    def result(self) -> Expansion:
        entry = self._entry
        edges = list(dict.fromkeys(self._edges))
        if len({edge.target.symbol.name for edge in edges}) < len(edges):
            edges = [structs.replace(edge, confidence="possible") for edge in edges]
        missing = [entry.target] if entry.target and not edges else self._missing
        names = [f"{name}::{self._runs[0]}" if self._runs else name for name in missing]
        detail = "no definition in the audited files"
        return Expansion(edges, [FrameStop(name, "external", entry.path, entry.line, detail) for name in names])

    def add_class(self, of: Type, word: str) -> None:
        for name in self._runs or (of.last,):
            for frame, via in methods(self._cpp, of, name, self._entry.short_key):
                self.add(frame, word, (*self._alias(of, word), *via))

    def add_expression(self, reading: Reading, node: ir.Expression) -> None:
        """Add edges to whatever the expression names, behind any casts and wrapping calls."""
        node = ir.bare(node)
        node = node.operand if isinstance(node, ir.Unary) and node.op == "&" else node
        if isinstance(node, ir.Lambda) and self._runs:
            self._add_built(reading, node.body)
        elif isinstance(node, ir.Lambda):
            frame = self._cpp.lambda_frame(reading, node, f"{self._entry.short_key}::<lambda>")
            self._edges.append(self._edge(frame, self._entry.line, self._token, ()))
        elif isinstance(node, ir.Name):
            self._add_named(reading, node)
        elif isinstance(node, ir.Call):
            is_labelled = len(node.arguments) == 2 and self._is_label(node.arguments[0])
            for argument in node.arguments[is_labelled:]:
                self.add_expression(reading, argument)

    def _is_label(self, node: ir.Expression) -> bool:
        return isinstance(node, ir.Name) and self._entry.label in (node.last, node.last[1:])

    def add(self, frame: Frame, word: str, via: tuple[Step, ...] = ()) -> None:
        """Add an edge to a frame. `word` is how the registration, or a wrapper of it, names the frame."""
        entry = self._entry
        if line := line_naming(self._cpp, word, entry.path, entry.line, entry.end_line):
            self._edges.append(self._edge(frame, line, word, via))
        else:
            naming = [step for step in self._wrappers if word in self._cpp.words_on(step.path, step.line)]
            self._edges.append(self._edge(frame, entry.line, self._token, (*(naming or self._wrappers)[:1], *via)))

    def _edge(self, frame: Frame, line: int, token: str, via: tuple[Step, ...]) -> FrameEdge:
        return FrameEdge(frame, "registry", "exact", self._entry.path, line, token, self._entry.condition, via)

    def _alias(self, of: Type, word: str) -> list[Step]:
        aliases = self._cpp.catalogue.named(word) if word != of.last else []
        nearest = self._cpp.nearness.nearest(self._entry.path, aliases, lambda fact: fact.path)
        return [Step(fact.path, fact.line, f"another name of {of.last}") for fact in nearest[:1]]

    def _add_built(self, reading: Reading, creator: ir.Block) -> None:
        for node in ir.walk(creator):
            made = reading.select(node).constructs if isinstance(node, ir.Call) else None
            made = reading.type(node.type) if isinstance(node, ir.New) else made
            if made and made.cls:
                self.add_class(made, made.last)

    def _add_named(self, reading: Reading, name: ir.Name) -> None:
        cpp = self._cpp
        selection = named_function(reading, name)
        linked = (
            (cpp.definitions.linked(each, reading.body.path)[0] for each in selection.functions) if selection else ()
        )
        functions = [function for definitions in linked for function in definitions]
        if not functions and (named := reading.type(name.spelled)).cls:
            self.add_class(named, name.last)
            return
        functions = functions or defined_in(cpp, self._entry.path, name.last)
        if not functions and self._add_adapted(reading, name):
            return
        if not functions and not reading.find(name).variables:
            self._missing.append(name.text)
        for function in functions:
            if self._runs:
                creator = cpp.reading(function)
                self._add_built(creator, creator.body.block)
            else:
                self.add(cpp.frame(function), name.last)

    def _add_adapted(self, reading: Reading, name: ir.Name) -> bool:
        """Add the function of `adapter<&function>`, where the adapter is no function of the tree's."""
        given = (each.strip().lstrip("&") for each in type_name(name.spelled).last.arguments)
        names = [ir.Name(name.line, type_name(each).plain, each) for each in given]
        names = [each for each in names if reading.find(each).functions]
        for each in names:
            self._add_named(reading, each)
        return bool(names)


def defined_in(cpp: CppResolver, path: str, name: str) -> list[Function]:
    """A file's definitions of a name; failing those, what its macros make from one of their arguments."""
    if written := [each for each in cpp.catalogue.definitions(path) if each.name == name]:
        return written
    uses = (use for use in cpp.catalogue.active(cpp.index.cpp(path).uses) if any(a in name for a in use.arguments if a))
    return [each for use in uses for each in cpp.bodies.generated(use).functions if each.name == name and each.body]


def defined_in_scope(cpp: CppResolver, name: str, scope: tuple[str, ...]) -> list[Function]:
    """A namespace's definitions of a name, in any file."""
    found = (each for each in cpp.catalogue.named(name) if isinstance(each, Function) and each.body)
    return [each for each in found if outer_scope(each) == scope]
