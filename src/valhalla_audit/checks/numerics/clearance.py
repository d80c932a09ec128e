"""Show that a kernel has no hazard: read all that it runs, for each set of its listed types, and type all arithmetic.

The search for hazards reads only what may show one. A rule holds for a kernel only if nothing was passed over.
"""

from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.checks.numerics.hazards import suspects
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Function, Trait
from valhalla_audit.flow.values.cpp import CppValues
from valhalla_audit.flow.values.elements import Elements
from valhalla_audit.flow.values.formats import BITS, HALVES
from valhalla_audit.flow.values.graph import UNCHANGING, DataNode
from valhalla_audit.flow.values.live import LiveCode
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Bindings, Type
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.flow import Hazard

MAX_INSTANCES = 400  # under one kernel

_NO_ARITHMETIC = frozenset({"constant", "input", "merge", "carried", "call", "other", "copy", "load"})

_Instance = tuple[Function, Type | None, Bindings]


class Cleared(Struct, array_like=True):
    """What reading a kernel in full has shown. `formats` are those that it computes in.

    `gap` is the first thing that was not typed. `doubts` are the places that a rule could not pass.
    """

    formats: list[str] = []
    gap: Step | None = None
    doubts: list[tuple[Hazard, Step]] = []


class Clearing:
    """Reads one kernel in full. `cpp` knows the files of the kernel's translation unit alone."""

    def __init__(self, cpp: CppResolver, vocabulary: Vocabulary) -> None:
        self._cpp = cpp
        self._vocabulary = vocabulary
        self._inert = Patterns(vocabulary.settings.inert, GLOB)
        self._found = Cleared()

    def run(self, kernel: Function, choices: list[Bindings]) -> Cleared:
        """Read the kernel with each choice of types. A gap ends this after the choice at hand: no rule can hold."""
        count = 0
        for supplied in choices:
            pending: deque[_Instance] = deque([(kernel, None, ())])
            seen = set(pending)
            while pending and (count := count + 1) <= MAX_INSTANCES:
                new = [each for each in dict.fromkeys(self._read(*pending.popleft(), supplied)) if each not in seen]
                seen.update(new)
                pending += new
            if pending:
                self._gap(kernel.path, kernel.line, f"it has more than {MAX_INSTANCES} instances of functions")
            if self._found.gap:
                break
        return self._found

    def _gap(self, path: str, line: int, why: str) -> None:
        self._found.gap = self._found.gap or Step(path, line, why)

    def _read(self, function: Function, this: Type | None, given: Bindings, supplied: Bindings) -> Iterator[_Instance]:
        reading = self._cpp.reading(function, this, (*supplied, *given))
        if not reading.body.whole:
            self._gap(function.path, function.line, f"{function.name} was read only in part")
        live = LiveCode(Elements(reading, self._vocabulary, supplied), self._vocabulary)
        values = CppValues(live, self._vocabulary)
        self._judge(function, values)
        typed = {node for value, node in values.nodes.items() if value.operation not in ("call", "other")}
        for node in live.nodes:
            if isinstance(node, ir.Call) and node not in typed:
                yield from self._callees(reading, node)
            elif isinstance(node, ir.Declare | ir.New | ir.Braces) and node.type:
                yield from self._constructors(reading.type(node.type))

    def _judge(self, function: Function, values: CppValues) -> None:
        found, path = self._found, function.path
        for suspect in suspects(values.values, self._vocabulary.settings, ""):
            found.doubts.append((suspect.hazard, Step(path, suspect.value.line, suspect.message)))
        for value in (each for each in values.values if each.operation not in _NO_ARITHMETIC and each.number is None):
            is_typed = value.format and all(each.format for each in value.operands if value.operation == "cast")
            if value.format in BITS and value.operation != "cast":
                found.formats = sorted({*found.formats, value.format})
            elif not is_typed and self._touches_data(value, values):
                self._gap(path, value.line, f"the type of `{value.name}` is not known")
            if value.format in HALVES and value.operation == "add" and _is_in_place(value):
                note = f"it adds to {value.variable} in {value.format}, which a caller's loop may repeat"
                found.doubts.append(("half-accumulation", Step(path, value.line, note)))

    def _touches_data(self, value: DataNode, values: CppValues) -> bool:
        """Whether arithmetic may be on a tensor's data, and not on indices or the host's tiling fields.

        The types of those are often generated, and so not known.
        """
        if isinstance(values.nodes.get(value), ir.Call):
            return True
        for source in value.sources(lambda each: each.operation != "call"):
            node = values.nodes.get(source)
            of = values.elements.reading.type_of(node) if isinstance(node, ir.Name) else None
            is_element = isinstance(node, ir.Index) and not isinstance(node.base, ir.Member)
            is_result = source.operation == "load" or (isinstance(node, ir.Call) and not self._is_harmless(node))
            is_open = is_result or is_element or (of is not None and of.kind == "dependent")
            if source.format in HALVES or (is_open and not source.format):
                return True
        return False

    def _callees(self, reading: Reading, call: ir.Call) -> Iterator[_Instance]:
        name, selection = ir.called_name(call), reading.select(call)
        this = selection.receiver or selection.owner
        yield from self._constructors(selection.constructs)
        definitions = [(each, body) for each in selection.functions for body in self._cpp.definitions.of(each)]
        if not definitions and not selection.constructs and not self._is_harmless(call):
            called = f"{this.last}::{name}" if this else name
            self._gap(reading.body.path, call.line, f"{called} was not found in the tree, and no template describes it")
        if definitions and (self._is_specialised(name) or (this and self._is_specialised(this.last))):
            self._gap(reading.body.path, call.line, f"which specialisation of {name} runs is not known")
        for declared, body in definitions:
            # A definition may name its template's parameters differently from the declaration.
            names = dict(zip(declared.template[::-1], body.template[::-1], strict=False))
            yield body, this and this.plain(), tuple((names.get(key, key), value) for key, value in selection.bindings)

    def _is_harmless(self, call: ir.Call) -> bool:
        """Whether a call hides no arithmetic. A local lambda does not, since its body is read where it is written."""
        name, local = ir.called_name(call), call.callee.local if isinstance(call.callee, ir.Name) else None
        known = self._vocabulary.call("cpp", name)
        is_load = known is not None and known.means == "load"
        return name in self._inert or is_load or (local is not None and isinstance(local.value, ir.Lambda))

    def _constructors(self, of: Type | None) -> Iterator[_Instance]:
        if of and of.cls and not of.pointers:
            declared = self._cpp.names.member(of, of.cls.name).functions
            yield from ((body, of.plain(), ()) for each in declared for body in self._cpp.definitions.of(each))

    def _is_specialised(self, name: str) -> bool:
        named = self._cpp.catalogue.named(name)
        return any(isinstance(each, Function | Class) and each.has(Trait.SPECIALISED) for each in named)


def _is_in_place(value: DataNode) -> bool:
    behind = (each for operand in value.operands for each in operand.sources(lambda v: v.operation in UNCHANGING))
    return bool(value.variable) and any(each.variable == value.variable for each in behind)
