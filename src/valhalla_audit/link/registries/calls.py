"""The C++ calls that a template gives a meaning to: into registries, into generated code, and into stops."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.functors import pointees
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.targets import targets
from valhalla_audit.link.cpp.types import Type, Where
from valhalla_audit.link.frames import Expansion, FixedFrame, Frame, FrameEdge, FrameStop
from valhalla_audit.link.registries.registries import RUNNING, Registries
from valhalla_audit.link.registries.schemas import SchemaEntry, SchemaMatcher
from valhalla_audit.link.registries.targets import defined_in_scope, line_naming, methods
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.patterns import GLOB_OF_END, Patterns
from valhalla_audit.templates.registries import Boundary, Dispatch
from valhalla_audit.templates.schema import Template

_WRAPPED_LINES = 2  # below a construction's first line, on which its class may be named


class RegistryHook:
    """The hook that the C++ front end offers each call and construction to.

    A method returns None where no template applies, and the call is then resolved as usual.
    """

    def __init__(self, registries: Registries, settings: Template) -> None:
        self._registries = registries
        self._cpp = registries.cpp
        self._stops = [(Patterns(table.call, GLOB_OF_END), table) for table in settings.stop]
        self._dispatches = [(Patterns(table.call, GLOB_OF_END), table) for table in settings.dispatch]
        tables: list[Boundary | Dispatch] = [*settings.stop, *settings.dispatch]
        self._either = Patterns([name for table in tables for name in table.call], GLOB_OF_END)
        self._handovers = [(Patterns([table.base], GLOB_OF_END), table) for table in settings.handover]
        self._applying = {table.call for table in settings.handover} - {""}
        self._callable = [table for table in settings.registry if table.called_by_key]

    def call(self, reading: Reading, call: ir.Call, selection: Selection, key: str) -> Expansion | None:
        if selection.name in self._either:
            for names, stop in reversed(self._stops):
                if selection.name in names:
                    return self._stop(reading, call, selection, stop)
            dispatch = next(table for names, table in reversed(self._dispatches) if selection.name in names)
            return self._dispatch(reading, call, dispatch)
        if selection.functions and selection.functions[0].name != "operator()":
            if applied := self._applied(reading, call):
                return applied
            return self._through_field(reading, call, selection, key) if key and selection.dispatched else None
        return self._by_key(reading, call) or self._generated(reading, call, selection) or self._applied(reading, call)

    def result(self, reading: Reading, call: ir.Call, selection: Selection) -> Type | None:
        """The type that a call of a generated function returns, if its schema entries agree on one."""
        for matcher in self._generating if not selection.functions else ():
            declared = _entries(matcher, reading, call, selection) or matcher.named(_own(matcher, reading, call))
            results = {matcher.schema.types.get(each.signature.result) for each in declared}
            if len(results) == 1 and (spelled := results.pop()):
                return self._cpp.names.type(spelled, Where(reading.body.path))
        return None

    def constructed(self, reading: Reading, node: ir.Node, made: Type) -> Expansion | None:
        """The edges to the methods that a framework later runs on an object built here, by a `[[handover]]`."""
        return (
            self._handed_over(reading, node, made, "") if self._handovers and type(node) is not ir.Initialise else None
        )

    def _applied(self, reading: Reading, call: ir.Call) -> Expansion | None:
        """The edges of `Derived::apply(...)`, where a template says what that runs."""
        callee = call.callee
        if type(callee) is not ir.Name or callee.last not in self._applying or "::" not in callee.text:
            return None
        subclass = reading.type(callee.spelled.rpartition("::")[0])
        return self._handed_over(reading, callee, subclass, callee.last) if subclass.cls else None

    def _handed_over(self, reading: Reading, node: ir.Node, made: Type, called: str) -> Expansion | None:
        ancestors, path = self._cpp.names.ancestors(made), reading.body.path
        edges: list[FrameEdge] = []
        for base, table in self._handovers:
            if table.call != called or not any(each.name in base for each in ancestors):
                continue
            line = line_naming(self._cpp, made.last, path, node.line, node.line + _WRAPPED_LINES) or node.line
            forward, backward = (
                [each for name in names for each in methods(self._cpp, made, name)]
                for names in (table.runs, table.gradient)
            )
            # What the base does for every subclass, such as refusing, is no gradient of this one.
            backward = [each for each in backward if each[0].symbol.name.rpartition("::")[0] not in base]
            for frame, via in (*forward, *backward):
                edge = self._edge(reading, line, made.last, frame, "protocol", bool(called), via)
                if (frame, via) in backward:
                    edges.append(structs.replace(edge, handed="method", turn="backward"))
                else:
                    turn: Literal["", "forward"] = "forward" if backward else ""
                    edges.append(structs.replace(edge, handed="kernel" if table.kernel else "method", turn=turn))
        return Expansion(edges) if edges else None

    @cached_property
    def _generating(self) -> list[SchemaMatcher]:
        return [each for each in self._registries.schemas if each.schema.purpose == "kernel"]

    def _stop(self, reading: Reading, call: ir.Call, selection: Selection, stop: Boundary) -> Expansion | None:
        """Apply a `[[stop]]` table to a call.

        A virtual call stops where it is made, unless the object's class is known. Any other stops inside the callee.
        """
        cpp, line = self._cpp, call.callee.line
        if stop.continues_in and (paired := self._paired(reading, line, stop)):
            return paired
        if not selection.functions or cpp.definitions.is_virtual(selection.functions[0]):
            if selection.functions and (not selection.dispatched or (selection.receiver and selection.receiver.exact)):
                return None
            return Expansion([], [FrameStop(selection.name, stop.reason, reading.body.path, line, stop.detail)])
        linked = (cpp.definitions.linked(each, reading.body.path)[0] for each in selection.functions)
        symbols = [cpp.symbol(definition) for definitions in linked for definition in definitions]
        frames = [FixedFrame(s, (), (FrameStop(s.name, stop.reason, s.path, s.line, stop.detail),)) for s in symbols]
        return self._edges(reading, call, frames, "call")

    def _paired(self, reading: Reading, line: int, stop: Boundary) -> Expansion | None:
        """The edges to the function in which a stop `continues_in`: the one that prepared the work that is run here."""
        cpp, caller = self._cpp, self._cpp.function_at(reading.body.path, line)
        if caller is None:
            return None
        named = defined_in_scope(cpp, stop.continues_in.replace("{caller}", caller.name), caller.scope)
        frames = [cpp.frame(each) for each in cpp.nearness.nearest(caller.path, named, lambda each: each.path)]
        via = (Step(caller.path, line, stop.detail),)
        confidence: Confidence = "exact" if len(frames) == 1 else "possible"
        edges = [
            FrameEdge(each, "protocol", confidence, caller.path, caller.line, caller.name, via=via) for each in frames
        ]
        return Expansion(edges) if edges else None

    def _dispatch(self, reading: Reading, call: ir.Call, dispatch: Dispatch) -> Expansion:
        keys, path, line = self._registries.keys, reading.body.path, call.callee.line
        read = keys.value if dispatch.key_is == "value" else keys.word
        key = read(reading, call.arguments[dispatch.key]) if 0 <= dispatch.key < len(call.arguments) else None
        if key is None:
            detail = "the operator's name is computed at run time"
            return Expansion([], [FrameStop(ir.called_name(call), "dynamic", path, line, detail)])
        frames = self._registries.running(key.text, path, dispatch.registries)
        via = () if (key.written.path, key.written.line) == (path, line) else (key.written,)
        token, through, _ = self._cpp.origin(reading.body, line, ir.called_name(call))
        detail = "the audited files register no such operator"
        missing = FrameStop(key.text, "external", path, line, detail, token=token, via=through + via)
        return self._edges(reading, call, frames, "registry", via) or Expansion([], [missing])

    def _through_field(self, reading: Reading, call: ir.Call, selection: Selection, key: str) -> Expansion | None:
        """Resolve a virtual call on a kernel's field, by the classes that the field may hold for the operator's key."""
        callee, receiver, method = call.callee, selection.receiver, selection.functions[0]
        if not (isinstance(callee, ir.Member) and isinstance(callee.base, ir.Name) and receiver and receiver.cls):
            return None
        if receiver.exact or not self._cpp.definitions.is_virtual(method) or not reading.find(callee.base).owner:
            return None
        edges = []
        for made, step in pointees(reading, callee.base, key).items():
            if not self._cpp.names.derives(made, receiver.cls):
                return None
            for each in targets(
                reading, structs.replace(selection, receiver=structs.replace(made, exact=True))
            ).callees:
                frame = self._cpp.frame(each.function, each.this, each.bindings, key)
                edges.append(self._edge(reading, callee.line, callee.name, frame, "virtual", False, (step,)))
        return Expansion(edges) if edges else None

    def _by_key(self, reading: Reading, call: ir.Call) -> Expansion | None:
        callee = call.callee
        if isinstance(callee, ir.Name) and not callee.local:
            for space in dict.fromkeys(table.keys for table in self._callable):
                if frames := self._registries.of_key(callee.last, RUNNING, reading.body.path, space):
                    return self._edges(reading, call, frames, "registry")
        return None

    def _generated(self, reading: Reading, call: ir.Call, selection: Selection) -> Expansion | None:
        for matcher in self._generating if not selection.pointer else ():
            if name := _own(matcher, reading, call):
                functions = overloads.by_count(matcher.functions(name), len(call.arguments)) or matcher.functions(name)
                if functions:
                    return self._edges(reading, call, list(map(self._cpp.frame, functions)), "call")
            if declared := _entries(matcher, reading, call, selection):
                frames = [self._registries.frame(each.entry, each.entry.key) for each in declared]
                return self._edges(reading, call, frames, "generated")
        return None

    def _edges(
        self, reading: Reading, call: ir.Call, frames: Sequence[Frame], kind: EdgeKind, via: tuple[Step, ...] = ()
    ) -> Expansion | None:
        line, word = call.callee.line, ir.called_name(call)
        edges = [self._edge(reading, line, word, frame, kind, len(frames) == 1, via) for frame in frames]
        return Expansion(edges) if edges else None

    def _edge(
        self, reading: Reading, line: int, word: str, frame: Frame, kind: EdgeKind, sure: bool, via: tuple[Step, ...]
    ) -> FrameEdge:
        path = reading.body.path
        token, through, in_macro = self._cpp.origin(reading.body, line, word)
        condition = conjoin(self._cpp.catalogue.condition(path, line), in_macro)
        return FrameEdge(frame, kind, "exact" if sure else "possible", path, line, token, condition, through + via)


def _namespaces(reading: Reading, callee: ir.Name) -> Iterator[str]:
    """The namespaces in which a name may be meant, innermost first."""
    written = callee.text.removeprefix("::").split("::")[:-1]
    scope = () if callee.spelled.lstrip().startswith("::") else reading.where.scope
    return ("::".join((*scope[:length], *written)) for length in range(len(scope), -1, -1))


def _own(matcher: SchemaMatcher, reading: Reading, call: ir.Call) -> str:
    """The callee's name, if it is one of the functions that implement a schema's entries; otherwise empty."""
    callee = call.callee
    if not isinstance(callee, ir.Name) or not matcher.implements(callee.last):
        return ""
    return callee.last if matcher.schema.scope in _namespaces(reading, callee) else ""


def _entries(matcher: SchemaMatcher, reading: Reading, call: ir.Call, selection: Selection) -> list[SchemaEntry]:
    """The schema entries from which the function or method that a call names is generated."""
    schema, callee, name = matcher.schema, call.callee, ir.called_name(call)
    suffixes = [each for each in ("", *schema.suffixes, *schema.out_suffixes) if name.endswith(each)]
    named = [
        declared
        for suffix in suffixes
        for declared in matcher.named(name.removesuffix(suffix))
        if declared.writes_output == (suffix in schema.out_suffixes)
    ]
    if not named:
        return []

    def is_generated_class(of: Type | None) -> bool:
        return of is not None and any(each.name in schema.methods_of for each in reading.cpp.names.ancestors(of))

    given = [reading.type_of(each) for each in call.arguments]
    if isinstance(callee, ir.Member):
        if not is_generated_class(receiver := reading.receiver(callee)):
            return []
        given.insert(0, receiver)
    elif not isinstance(callee, ir.Name) or callee.local:
        return []
    elif not any(each in schema.called_in for each in _namespaces(reading, callee)):
        # Argument-dependent lookup finds an unqualified name in the namespace of its arguments.
        is_beside_arguments = "::" not in callee.text and any(map(is_generated_class, given))
        if not is_beside_arguments:
            return []
    named = [each for each in named if each.takes(len(given))] or named
    if (
        isinstance(callee, ir.Name)
        and "::" not in callee.text
        and given
        and all(_is_scalar(reading, of) for of in given)
    ):
        # The C library has functions of the same names. An operator that takes an object is not called with numbers.
        named = [each for each in named if _agrees(each, matcher, [False] * len(given))]
    classes = [None if of is None or of.kind == "dependent" else is_generated_class(of) for of in given]
    return [each for each in named if each.writes_output or _agrees(each, matcher, classes)] or named


def _is_scalar(reading: Reading, of: Type | None) -> bool:
    return of is not None and (reading.cpp.names.is_open(of) or bool(standard.category(of)))


def _agrees(declared: SchemaEntry, matcher: SchemaMatcher, classes: Sequence[bool | None]) -> bool:
    """Whether the entry takes the schema's own class wherever the call gives one, and nowhere else."""
    schema = matcher.schema
    pairs = zip(declared.signature.parameters, classes, strict=False)
    return all(
        given is None
        or each.optional
        or each.type.endswith("?")
        or given == (schema.types.get(each.type) in schema.methods_of)
        for each, given in pairs
    )
