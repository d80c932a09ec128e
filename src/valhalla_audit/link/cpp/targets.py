"""From a selected declaration to the definitions that a call can run."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct, structs

from valhalla_audit.facts.cpp.schema import Fact, Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters
from valhalla_audit.link.cpp import overloads, specialisations
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.specialisations import Fit
from valhalla_audit.link.cpp.types import PACK, Bindings, Type, class_type, qualified
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, EdgeKind, StopReason
from valhalla_audit.source.selection import is_c

MAX_OVERRIDERS = 16  # past this many, a virtual call is a stop that lists them
MAX_LAUNCHING = 96  # up to this many overriders, those that launch a kernel are followed all the same
MAX_SPECIALISED = 8  # past this many specialisations of one class template, a call of a member is a stop
MAX_TWINS = 16  # past this many definitions of one function, one for each platform or build, a call is a stop


class Callee(Struct, frozen=True):
    """A definition, with what the call tells it: its object's class and its template arguments."""

    function: Function
    this: Type | None = None
    bindings: Bindings = ()
    kind: EdgeKind = "call"
    confidence: Confidence = "exact"
    via: tuple[Step, ...] = ()


class Targets(Struct):
    """The definitions that one call may run.

    With a `reason`, the call also makes a stop: it may run something that is not among the callees.
    """

    callees: list[Callee] = []
    reason: StopReason | None = None
    detail: str = ""
    candidates: tuple[Step, ...] = ()


def steps(facts: Sequence[Fact]) -> tuple[Step, ...]:
    return tuple(Step(fact.path, fact.line, qualified(fact)) for fact in facts)


def targets(reading: Reading, selection: Selection, most: int = MAX_OVERRIDERS) -> Targets:
    """The definitions that a selected call may run, with up to `most` overriders of a virtual method.

    For a call through a value, see `pointers.Pointers` instead.
    """
    owner = selection.owner or selection.receiver
    fits = specialisations.fitting(reading.cpp, owner.plain()) if owner and owner.arguments else []
    return _among_specialisations(reading, selection, fits, most) if fits else _targets(reading, selection, most)


def _among_specialisations(reading: Reading, selection: Selection, fits: Sequence[Fit], most: int) -> Targets:
    """A member of a class template is also that of each specialisation that its arguments may choose."""
    cpp, name = reading.cpp, selection.name.rpartition("::")[2]
    counts = {len(parameters(each.parameters)) for each in selection.functions}
    chosen: list[Callee] = []
    for fit in fits:
        members = [each for each in cpp.catalogue.members(fit.cls, name) if type(each) is Function]
        members = [each for each in members if len(parameters(each.parameters)) in counts] or members
        chosen += (Callee(each, class_type(fit.cls), (*selection.bindings, *fit.bindings)) for each in members)
    if not chosen or selection.constructs:
        return _targets(reading, selection, most)
    is_general = not any(fit.is_sure for fit in fits) and not any(
        (owner := cpp.names.owner(each)) and owner.cls and owner.cls.has(Trait.SPECIALISED)
        for each in selection.functions
    )
    result = _targets(reading, selection, most) if is_general and selection.functions else Targets()
    if not result.callees:
        result = Targets()
    if len(chosen) > MAX_SPECIALISED:
        result.reason, result.detail = "dynamic", "a template argument chooses among the class's specialisations"
        result.candidates = steps([each.function for each in chosen])
    else:
        for each in chosen:
            _add_definitions(reading, each, result)
    if len(chosen) > 1 or (is_general and len(result.callees) > 1):
        result.callees = [structs.replace(each, confidence="possible") for each in result.callees]
    return result


def _targets(reading: Reading, selection: Selection, most: int) -> Targets:
    cpp, functions = reading.cpp, selection.functions
    if not functions:
        return _undeclared(reading, selection)
    is_generic = any(each.template for each in functions) or any(
        of.kind == "dependent" or of.name == PACK for _, of in reading.where.names
    )
    is_tied = overloads.distinct(functions) > 1 and not cpp.definitions.exclusive(functions)
    if is_tied and not is_generic and not cpp.definitions.are_c(functions):
        found = [each for function in functions for each in cpp.definitions.of(function) or [function]]
        return Targets(
            [], "ambiguous", "the arguments' types do not settle the overload", steps(list(dict.fromkeys(found)))
        )
    result = Targets()
    # Whether an argument is const, or a temporary, is not worked out.
    is_tied = is_tied or overloads.differ_in_passing(functions, cpp.definitions)
    # A definition that the caller can see is the one that its declarations mean.
    defined = [each for each in functions if each.body]
    is_shadowed = not is_tied and defined and any(not cpp.catalogue.condition(f.path, f.line) for f in defined)
    for function in defined if is_shadowed else functions:
        receiver = selection.receiver
        if selection.dispatched and receiver and receiver.cls and cpp.definitions.is_virtual(function):
            _dispatch(reading, function, receiver, result, most)
        else:
            _add_definitions(reading, Callee(function, receiver or selection.owner, selection.bindings), result)
    if is_tied or (len(functions) > 1 and _are_twins(cpp, result.callees)):
        result.callees = [structs.replace(each, confidence="possible") for each in result.callees]
    result.callees = list(dict.fromkeys(result.callees))
    if result.callees and result.reason == "external" and not selection.dispatched:
        result.reason = None
    return result


def _are_twins(cpp: Program, callees: Sequence[Callee]) -> bool:
    """Whether the callees are in several files with no `#if` to choose: each platform may have its own function."""
    functions = list(dict.fromkeys(each.function for each in callees))
    return len({each.path for each in functions}) > 1 and not cpp.definitions.exclusive(functions)


def _undeclared(reading: Reading, selection: Selection) -> Targets:
    cpp, path = reading.cpp, reading.body.path
    receiver, last = selection.receiver, selection.name.rpartition("::")[2]
    if selection.constructs:
        return Targets() if selection.constructs.cls else Targets([], "external")
    if receiver and receiver.kind == "dependent":
        return Targets([], "dynamic", "it depends on a template argument")
    if receiver and receiver.cls:
        return Targets([], "generated", "no declaration in the class fits: a macro or the build may add one")
    named = [] if receiver else [f for f in cpp.catalogue.named(last) if isinstance(f, Function) and f.body]
    # A header that the build makes may declare it. In C, one program has only one function of a name.
    linked = [each for each in named if is_c(each.path) and is_c(path) and not each.has(Trait.LOCAL)]
    if (
        len(linked) == 1
        and not selection.pointer
        and set(cpp.includes.builds.of(path)) & set(cpp.includes.builds.of(linked[0].path))
    ):
        return Targets([Callee(linked[0], confidence="possible")])
    return Targets([], "external", "no declaration that this file can see fits" if named else "", steps(named[:8]))


def _add_definitions(reading: Reading, call: Callee, result: Targets) -> None:
    declared = call.function
    found, is_settled = reading.cpp.definitions.linked(declared, reading.body.path)
    is_specialised = declared.template and len({each.has(Trait.SPECIALISED) for each in found} - {False}) > 0
    if not found and not declared.has(Trait.PURE) and not reading.cpp.definitions.defaulted(declared):
        result.reason, result.detail = result.reason or "external", result.detail or "declared here, defined elsewhere"
        result.candidates += steps([declared])
    elif not is_settled and not is_specialised and not _may_be_twins(reading.cpp, found):
        result.reason, result.detail = "ambiguous", "defined more than once: the build chooses"
        result.candidates += steps(found)
    else:
        confidence = call.confidence if is_settled else "possible"
        result.callees += [Callee(each, call.this, call.bindings, call.kind, confidence) for each in found]


def _may_be_twins(cpp: Program, definitions: Sequence[Function]) -> bool:
    """Whether definitions may be one for each build. Two that a build must hold together are overloads instead."""
    homes = {(each.path, cpp.catalogue.condition(each.path, each.line)) for each in definitions}
    return len(homes) == len(definitions) <= MAX_TWINS


def _dispatch(reading: Reading, method: Function, receiver: Type, result: Targets, most: int) -> None:
    assert receiver.cls
    definitions, nearness = reading.cpp.definitions, reading.cpp.nearness
    own, _ = definitions.final_overrider(receiver, method)
    is_final = receiver.exact or receiver.cls.has(Trait.FINAL) or any(each.has(Trait.FINAL) for each in own)
    overriders = {} if is_final else definitions.overriders(receiver.cls, method)
    subclasses = nearness.preferred(reading.body.path, list(overriders), lambda cls: cls.path)
    own = [each for each in own if not each.has(Trait.PURE)]
    confidence: Confidence = "possible" if subclasses else "exact"
    for each in own:
        _add_definitions(
            reading, Callee(each, receiver, (), "call" if each is method else "virtual", confidence), result
        )
    if len(subclasses) > most:
        result.reason, result.detail = "dynamic", f"a virtual call with {len(subclasses)} overriders"
        result.candidates = steps([overriders[cls][0] for cls in subclasses])
        is_followed = most == MAX_OVERRIDERS and len(subclasses) <= MAX_LAUNCHING
        subclasses = [cls for cls in subclasses if is_followed and _launches(reading.cpp, overriders[cls])]
        if not subclasses:
            return
    for cls in subclasses:
        for each in overriders[cls]:
            _add_definitions(reading, Callee(each, class_type(cls), (), "virtual", "possible"), result)
    if not own and not subclasses:
        result.reason, result.detail = "dynamic", "pure virtual, with no overrider in the tree"


def _launches(cpp: Program, methods: Sequence[Function]) -> bool:
    defined = (each for method in methods for each in cpp.definitions.of(method))
    return any(each.path.endswith((".cu", ".hip")) and cpp.bodies.mentions(each, "<<<") for each in defined)


def destructors(reading: Reading, of: Type) -> Targets:
    """What destroying an object runs first: its class's destructor, or that of the nearest base that has one."""
    for each in reading.cpp.names.ancestors(of):
        declared = reading.cpp.catalogue.members(each.cls, f"~{each.cls.name}") if each.cls else []
        functions = tuple(f for f in declared if isinstance(f, Function))
        found = targets(reading, Selection("", functions, each, receiver=of, dispatched=True)) if functions else None
        if found and (found.callees or found.reason):
            return found
    return Targets()
