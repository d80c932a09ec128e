"""Objects that are built from the block's pointer, and what their ends do to it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.outside import NEW, NEW_ARRAY
from valhalla_audit.flow.ownership.state import LIVE, RELEASED, Release
from valhalla_audit.flow.ownership.summaries import Argument, EvaluatedCall, enter, lend
from valhalla_audit.flow.ownership.transitions import forget_pointers
from valhalla_audit.flow.paths.values import HEAP, INSIDE, NONZERO, TARGET, THIS, Copy, Held, Location, Selector, Value
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.targets import destructors
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.cpp.words import spells

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution

_BARE_THIS = re.compile(rb"this\b(?<!\wthis)(?!\s*->)")


def operands(run: BlockExecution, given: Sequence[ir.Expression]) -> list[Argument]:
    arguments = []
    for node in given:
        inner = ir.bare(node)
        is_global = isinstance(inner, ir.Name) and not inner.local and inner.text not in ("this", run.query.singleton)
        is_constant = is_global and isinstance(inner, ir.Name) and run.analysis.fixed.name(run.reading, inner)
        at = run.temporary(node, run.value(node)) if is_constant else run.place(node)
        arguments.append(
            Argument(node, at, Held.BLOCK if at == (INSIDE,) and _is_object(run, node) else run.state.read(at))
        )
    return arguments


def _is_object(run: BlockExecution, node: ir.Expression) -> bool:
    of = run.reading.type_of(node)
    return of is not None and of.cls is not None and not of.pointers


def gives_itself_away(run: BlockExecution, function: Function) -> bool:
    """Whether a method uses `this` as a value, as one must that registers or deletes its own object."""
    return spells(run.analysis.cpp, function, _BARE_THIS)


def build(run: BlockExecution, node: ir.Node, of: Type | None, given: Sequence[ir.Expression]) -> Value:
    """The value of `T(a, b)` or `T{a, b}`, as a temporary."""
    if of and run.outside.is_owner(of) and len(given) == 2:
        first = run.value(given[0])  # the deleter is taken at its word
        return own(run, node, of, has_deleter=True) if first is Held.BLOCK else None
    return build_from(run, EvaluatedCall(node, of.last if of else "", operands(run, given), (node,)), of)


def build_on_heap(run: BlockExecution, node: ir.Expression, of: Type, given: Sequence[ir.Expression]) -> Value:
    made = build_from(run, EvaluatedCall(node, of.last, operands(run, given), (node, TARGET)), of)
    if isinstance(made, Held):
        run.store((node, TARGET), made, node.line)
    run.temporaries.append(node)
    run.state.cells[node,] = structs.replace(NONZERO, assumed=True)
    return Copy((node,))


def build_from(run: BlockExecution, call: EvaluatedCall, of: Type | None) -> Value:
    values = [each.value for each in call.arguments]
    is_scalar = of is None or of.pointers or of.kind == "enum" or standard.category(of) in ("bool", "integer")
    is_scalar = is_scalar or (of is not None and not of.cls and of.last.endswith("_t"))  # a handle
    if len(values) == 1 and is_scalar and not (isinstance(call.node, ir.Declare) and "[" in call.node.type):
        return Held.BUNDLE if of is None and isinstance(values[0], Held) else values[0]
    if not any(map(run.state.carries, values)):
        return None
    if Held.OWNER in values:
        run.keep(call.node.line, "a smart pointer")
    if of and any(map(run.outside.is_owner, run.reading.cpp.names.ancestors(of) if of.cls else [of])):
        return own(run, call.node, of, has_deleter=values != [Held.BLOCK]) if isinstance(values[0], Held) else None
    if of is None or of.pointers or standard.is_standard(of):
        is_text = of is not None and (standard.category(of) == "string" or "stream" in of.last)
        return Held.BUNDLE if not is_text and any(map(run.is_inside, values)) else None
    if of.cls is None:
        return None if run.outside.is_listed(of.name) else lend(run, call)
    return _construct(run, call, of)


def _construct(run: BlockExecution, call: EvaluatedCall, of: Type) -> Value:
    assert of.cls is not None
    assert call.receiver is not None
    catalogue = run.reading.cpp.catalogue
    selection = run.reading.construct(of, [each.node for each in call.arguments])
    if [each.value for each in call.arguments] == [Held.BLOCK] and call.arguments[0].at != (INSIDE,):
        taking = tuple(each for each in selection.functions if "*" in each.parameters)  # whatever its type is called
        selection = structs.replace(selection, functions=taking or selection.functions)
    found = run.analysis.callees(run.reading, selection)
    run.temporaries.append(call.node)
    first = call.arguments[0]
    if found.callees and not found.reason:
        enter(run, call, found.callees)
    elif len(call.arguments) == 1 and (source := run.reading.type_of(first.node)) and source.plain() == of.plain():
        return None if first.at == (INSIDE,) else first.value
    elif selection.functions or of.cls.bases or catalogue.members(of.cls, of.cls.name):
        return lend(run, call)
    else:
        fields = [
            f.name
            for f in catalogue.inside(of.cls, catalogue.index.cpp(of.cls.path).variables)
            if not f.has(Trait.STATIC)
        ]
        if len(fields) < len(call.arguments):
            return Held.BUNDLE
        whole = ir.Braces(call.node.line, of.name, ())
        for field, argument in zip(fields, call.arguments, strict=False):
            name = argument.node.name if isinstance(argument.node, ir.Designated) else field
            member = ir.Member(whole.line, whole, name, name, False)
            run.initialise((*call.receiver, Selector(name, run.reading, member)), member, argument.value)
    return Copy(call.receiver)


def construct_block(run: BlockExecution, node: ir.New) -> None:
    """Account for the constructor of the block itself, which may give `this` to others."""
    of = run.reading.type(node.type)
    if of.cls is None or of.pointers:
        return
    cpp = run.reading.cpp
    for each in cpp.names.ancestors(of):
        declared = cpp.catalogue.members(each.cls, each.cls.name) if each.cls else []
        for constructor in (fact for fact in declared if isinstance(fact, Function)):
            for definition in cpp.definitions.of(constructor):
                if gives_itself_away(run, definition):
                    step = EvaluatedCall(node, f"{each.last}::{each.last}", ())
                    lend(run, step)
                    return


def own(run: BlockExecution, node: ir.Node, of: Type, has_deleter: bool) -> Value:
    """A smart pointer takes the block. Only `release()` can get it out again."""
    is_default = of.name.startswith("std::") and len(of.arguments) == 1 and not has_deleter
    if is_default and run.state.phase == LIVE and not run.query.counting and of.arguments[0].kind != "dependent":
        is_array = bool(of.arguments[0].pointers)
        family = run.query.family if is_array and run.query.family == NEW else NEW_ARRAY if is_array else NEW
        run.state.release = Release(run.routine.path, node.line, f"{of.name}'s delete{'[]' * is_array}", family)
    if not run.routine.mentions("release"):
        run.keep(node.line, f"a {of.name}")
    return Held.OWNER


def converted(run: BlockExecution, target: ir.Expression) -> Value:
    """The block's pointer as the value of a variable, which may be an object that is built from it."""
    local = target.local if isinstance(target, ir.Name) else None
    if local and ("*" in local.type.rpartition(">")[2] or type_name(local.type).plain == "auto"):
        return Held.BLOCK
    of = run.reading.type_of(target)
    if of is None or of.pointers or (of.kind != "class" and not of.arguments and not standard.is_standard(of)):
        return Held.BLOCK
    if standard.category(of) == "string":
        return None
    if run.outside.is_owner(of):
        return own(run, target, of, has_deleter=False)
    if not standard.is_standard(of):
        lend(run, EvaluatedCall(target, of.name, ()))
    return Held.BLOCK


def reassign(run: BlockExecution, at: Location, target: ir.Expression) -> None:
    """An object that has the pointer in a field is assigned. Its own operator for that is not followed."""
    is_holding = run.state.phase == LIVE and any(
        each[len(at) :][:1] not in ((), (TARGET,)) for each in run.state.holders(at)
    )
    of = run.reading.type_of(target) if is_holding else None
    if of and of.cls and not of.pointers and run.reading.cpp.names.member(of, "operator=").functions:
        run.doubt(target.line, f"the assignment of a `{of.last}` may release it")


def initialise_part(run: BlockExecution, node: ir.Initialise) -> None:
    """A constructor's initialiser of a field, of a base, or of the object by another constructor."""
    name = ir.Name(node.line, type_name(node.name).plain, node.name)
    if run.reading.find(name).variables:
        made = build(run, node, run.reading.type_of(name), node.arguments)
        if not isinstance(made, Held) and len(node.arguments) == 1 and run.state.lent:
            return
        run.initialise(run.place(name), name, made)
    else:
        this = run.state.target(run.state.read((THIS,)))
        build_from(
            run, EvaluatedCall(node, name.last, operands(run, node.arguments), this), run.reading.type(node.name)
        )


def end_local(run: BlockExecution, local: ir.Declare) -> None:
    """A local that holds the pointer goes out of scope."""
    at = (local,)
    if run.state.cells.get(at) is Held.OWNER:
        run.keep(run.point.line, f"the smart pointer `{local.name}`")
    if any(len(each) > 1 and each[1] != TARGET for each in run.state.holders(at)):
        destroy(run, local, run.reading.type_of(local), at)


def destroy(run: BlockExecution, node: ir.Node, of: Type | None, at: Location) -> None:
    """Run the destructor of an object that has the pointer in a field."""
    if of is None or of.cls is None or run.state.phase != LIVE:
        return
    owners = [of.plain() if of.pointers else of]
    for part in dict.fromkeys(step for each in run.state.holders(at) for step in each[len(at) : -1]):
        if (
            isinstance(part, Selector)
            and (inner := part.reading.type_of(part.node))
            and inner.cls
            and not inner.pointers
        ):
            lend(run, EvaluatedCall(node, f"~{inner.last}", ())) if destructors(run.reading, inner).callees else None
    for each in run.reading.cpp.names.ancestors(owners[0]):
        declared = run.reading.cpp.catalogue.members(each.cls, f"~{each.last}") if each.cls else []
        callees = destructors(run.reading, structs.replace(each, exact=True)).callees if declared else []
        if callees and run.state.phase == LIVE:
            query, run.query = run.query, structs.replace(run.query, thorough=True)
            stage = run.state.stage
            enter(run, EvaluatedCall(node, f"~{each.last}", (), at), callees)
            if query.counting and run.state.stage == stage:  # such a class is most often there to drop it
                run.doubt(node.line, f"`~{each.last}` may drop it")
            run.query = query
            if run.state.phase == RELEASED:  # a copy of the object may share the pointer
                forget_pointers(run)


def end_temporary(run: BlockExecution, node: ir.Node) -> None:
    """A temporary object that has the pointer in a field, and was not copied anywhere, is left to its class."""
    state = run.state
    held = state.holders((node,))
    if state.cells.get((node,)) is Held.OWNER and list(state.cells.values()).count(Held.OWNER) == 1:
        run.keep(node.line, "a smart pointer")
    fields = {(HEAP, *at[1:]): state.cells[at] for at in held if len(at) > 1}
    state.forget((node,))
    if held and not state.holders():
        state.cells.update(fields)
        if not fields and state.phase == LIVE:
            run.note(node.line, "the pointer is not stored anywhere", kind="discard")
