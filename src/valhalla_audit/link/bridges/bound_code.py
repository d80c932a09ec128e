"""Resolve what a binding names, such as `&Tensor::add` or a lambda, to the definitions that it runs."""

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Fact, Function, Trait
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.bridges.records import BoundTarget, Twin, fact_key, type_key
from valhalla_audit.link.bridges.values import CodeValue, Declaration, Marker, Opaque, Value
from valhalla_audit.link.cpp import overloads
from valhalla_audit.link.cpp.definitions import passing
from valhalla_audit.link.cpp.pointers import named_function
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.targets import steps, targets
from valhalla_audit.link.cpp.types import Bindings, Type, Where
from valhalla_audit.model.anchors import Place, Step

LAMBDA = "<lambda>"
_CLASS_LINES = 400


class Bound(Struct):
    """The native side of one binding. `place` is that of the function named, not of its overriders."""

    symbol: str = ""
    place: Place | None = None
    targets: list[BoundTarget] = []
    candidates: tuple[Step, ...] = ()
    twins: tuple[Twin, ...] = ()


def bound(cpp: CppResolver, value: Value, cls: Type | None, at: Place) -> Bound:
    """Resolve the value that a binding at `at` was given. `cls` is the class being bound, if any."""
    if isinstance(value, Marker) and cls and cls.cls:
        return _special(cpp, value, cls, at)
    if isinstance(value, Declaration):
        return _declared(cpp, value, at)
    if not isinstance(value, CodeValue):
        return Bound(value.spelled if isinstance(value, Opaque) else "")
    reading, node = value.reading, value.node
    if isinstance(node, ir.Lambda):
        inner = reading.lambda_number(node.body)
        origin = value.origin
        target = _target(cpp, origin.fact, origin.this, origin.bindings, inner, not value.wrapped)
        return Bound(LAMBDA, Place(reading.body.path, node.line), [target])
    via = (Step(reading.body.path, node.line, "named here"), *cpp.origin(reading.body, node.line, node.last)[1])
    found = reading.find(node)
    if found.variables:
        field = found.variables[0]
        return Bound(cpp.symbol(field).name, Place(field.path, field.line), [_target(cpp, field, None, ())])
    selection = named_function(reading, node)
    if selection is None:
        qualifier = (
            node.spelled.rpartition("::")[0] if not node.spelled.endswith(">") else node.text.rpartition("::")[0]
        )
        return Bound(f"{reading.type(qualifier).name}::{node.last}" if qualifier else node.text)
    functions = list(selection.functions)
    explicit = cpp.names.arguments(type_name(node.spelled).last, reading.where)
    if explicit:
        functions = overloads.instantiated(cpp.names, functions, explicit, found.owner)
    if value.signature is not None and len(functions) > 1:
        functions = _picked(cpp, functions, value.signature, found.owner, bool(value.const))
    if overloads.distinct(functions) > 1 and cpp.definitions.are_c(functions):
        functions = [each for each in functions if type_name(each.returns).plain == "PyObject"] or functions
    bindings = tuple(overloads.deduce(functions[0], found.owner, explicit, ()).items())
    is_subclass = cls and cls.cls and found.owner and found.owner.cls and cpp.names.derives(cls, found.owner.cls)
    receiver = cls if is_subclass and selection.receiver else selection.receiver
    chosen = Selection(selection.name, tuple(functions), found.owner, bindings, receiver, dispatched=True)
    return _of_selection(reading, chosen, via, not value.wrapped)


def _declared(cpp: CppResolver, value: Declaration, at: Place) -> Bound:
    """Resolve a binding that is made from declarations. Of several functions, any may run."""
    first, reading = value.facts[0], cpp.read_text("", Where(at.path), at.line)
    if not isinstance(first, Function):
        return Bound(cpp.symbol(first).name, Place(first.path, first.line), [_target(cpp, first, None, ())])
    via = (Step(first.path, first.line, "declared here"),)
    found = [
        _of_selection(
            reading,
            Selection(each.name, (each,), value.owner, value.bindings, value.owner, True),
            via,
            not value.facts[1:],
        )
        for each in value.facts
        if isinstance(each, Function)
    ]
    found[0].targets += (target for each in found[1:] for target in each.targets)
    return found[0]


def _picked(
    cpp: CppResolver, functions: list[Function], given: tuple[Type, ...], owner: Type | None, const: bool
) -> list[Function]:
    fitting = [each for each in functions if len(parameters(each.parameters)) == len(given)] or functions
    best = overloads.best(cpp.names, fitting, given, owner, const)
    wanted = [each.const for each in given]
    return [each for each in best if [how.startswith("const") for how in passing(each)] == wanted] or best


def _special(cpp: CppResolver, marker: Marker, cls: Type, at: Place) -> Bound:
    """A constructor picked by its parameters' types, or an operator that is a member."""
    assert cls.cls
    reading = cpp.read_text("", Where(at.path), at.line)
    is_operator = marker.name == "operator" and isinstance(marker.values[0], Opaque)
    name = f"operator{getattr(marker.values[0], 'spelled', '')}" if is_operator else cls.cls.name
    found = cpp.names.member(cls, name)
    functions = overloads.by_count(found.functions, 1 if is_operator else len(marker.types))
    if overloads.distinct(functions) > 1:
        functions = overloads.best(
            cpp.names, functions, [cls] if is_operator else marker.types, found.owner, is_operator
        )
    if not functions:
        return Bound() if is_operator else Bound(f"{cls.name}::{name}", Place(cls.cls.path, cls.cls.line))
    selection = Selection(f"{cls.name}::{name}", tuple(functions), found.owner, receiver=cls)
    return _of_selection(reading, selection, _naming(cpp, cls.last, at), True)


def _naming(cpp: CppResolver, word: str, at: Place) -> tuple[Step, ...]:
    """The nearest line above a binding that names its class."""
    lines = range(at.line, max(at.line - _CLASS_LINES, 0), -1)
    line = next((each for each in lines if word in cpp.words_on(at.path, each)), None)
    return (Step(at.path, line, "the class being bound"),) if line else ()


def _of_selection(reading: Reading, selection: Selection, via: tuple[Step, ...], exact: bool) -> Bound:
    cpp, found = reading.cpp, targets(reading, selection)
    own = [each for declared in selection.functions for each in cpp.definitions.linked(declared, reading.body.path)[0]]
    defined = list(dict.fromkeys(own))
    own = defined or list(selection.functions)
    is_clear = found.reason != "ambiguous" and (
        overloads.distinct(selection.functions) == 1 or cpp.definitions.exclusive(own) or cpp.definitions.are_c(own)
    )
    result = Bound(cpp.symbol(own[0]).name, Place(own[0].path, own[0].line) if is_clear else None)
    if is_clear and len({each.path for each in defined}) > 1:
        result.twins = tuple(Twin(each.path, each.line, cpp.symbol(each).condition) for each in defined)
    for callee in found.callees:
        is_exact = exact and callee.confidence == "exact"
        result.targets.append(_target(cpp, callee.function, callee.this, callee.bindings, None, is_exact, via))
    result.candidates = found.candidates if found.reason in ("ambiguous", "dynamic") else ()
    if not result.targets and not result.candidates and selection.functions[0].has(Trait.PURE):
        result.candidates = steps(selection.functions)
    return result


def _target(
    cpp: Program,
    fact: Fact,
    this: Type | None,
    bindings: Bindings,
    inner: int | None = None,
    exact: bool = True,
    via: tuple[Step, ...] = (),
) -> BoundTarget:
    keys = tuple((name, type_key(cpp, of)) for name, of in bindings)
    return BoundTarget(fact_key(cpp, fact), type_key(cpp, this) if this else None, keys, inner, exact, via)
