"""What a call does to the block: allocate it, release it, keep it, or only look at it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.ownership import closures, library, objects
from valhalla_audit.flow.ownership.evaluation import Evaluation, PathEndError
from valhalla_audit.flow.ownership.families import NEW
from valhalla_audit.flow.ownership.routines import lambda_of
from valhalla_audit.flow.ownership.state import Release
from valhalla_audit.flow.ownership.summaries import Argument, Crossing, Invocation, enter, lend, resume, telling
from valhalla_audit.flow.ownership.values import (
    BUNDLED,
    INSIDE,
    MURKY,
    NONZERO,
    SUCCESS,
    TARGET,
    TESTED,
    THIS,
    ZERO,
    Address,
    Copy,
    Guard,
    Held,
    Known,
    Location,
    Value,
    is_remote,
    is_telling,
    name_of,
)
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.passing import Access, of_argument
from valhalla_audit.link.cpp.pointers import Pointers
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.targets import Callee
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.cpp.writes import Write, changes_to, variable_name, writes_in
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.templates.allocators import Allocator

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.exploration import Origin


_NUMBERS = frozenset({"float", "double", "int", "int8_t", "int16_t", "int32_t", "int64_t", "size_t"})


def allocate(run: Evaluation, node: ir.Call | ir.New, origin: Origin) -> Value:
    """The allocation that is being followed. It succeeds: where it fails there is nothing to follow."""
    if isinstance(node, ir.Call) and origin.wrapper:
        call = _invocation(run, node)
        outcome = origin.handed[run.choose(len(origin.handed))]
        if not satisfiable(conjoin(run.state.condition, outcome.state.condition)):
            raise PathEndError
        crossing = Crossing(run.state, origin.wrapper, call)
        try:
            return telling(resume(run, call, crossing, outcome))
        finally:
            run.note(node.line, "{} hands it to this function", node)
    run.state.phase = "live"
    run.note(node.line, "{} allocates", node)
    if isinstance(node, ir.New):
        objects.construct_block(run, node)
        return Held.BLOCK
    allocator = run.analysis.families.allocators.of(run.reading, node)
    position = allocator.out if allocator and allocator.out is not None else allocator.acquires if allocator else None
    if allocator is None or position is None:
        return Held.BLOCK
    given = node.arguments[position]
    if allocator.acquires is None:
        at = run.pointee(given)
        inner = ir.bare(given)
        run.note(
            node.line, "it is stored in {}", inner.operand if isinstance(inner, ir.Unary) else ir.Unary(0, "*", inner)
        )
        run.store(at, Held.BLOCK, node.line)
        return SUCCESS
    at, cells = run.place(given), run.state.cells
    counted = run.state.read(at)
    sources = [counted.location] if isinstance(counted, Copy) else []
    cells.update(dict.fromkeys([at, *sources, *(each for each in cells if cells[each] == counted)], Held.BLOCK))
    return Held.BLOCK


def release(run: Evaluation, node: ir.Expression, operand: ir.Expression, api: str, family: str) -> None:
    value = run.value(operand)
    state = run.state
    if isinstance(value, Copy) and state.holders(at := (*value.location, TARGET)):
        if family == NEW:
            objects.destroy(run, node, run.reading.type_of(operand), at)
        return
    is_vague = value is Held.BUNDLE or run.quest.family in run.analysis.families.counted
    if not isinstance(value, Held) or (is_vague and family != run.quest.family):
        return
    done = Release(run.routine.path, node.line, api, family)
    if state.phase == "released":
        if not state.exposed:
            state.again = done
            run.note(node.line, "{} releases it again", node)
        raise PathEndError
    run.note(node.line, "{} releases it", node, "disposal")
    state.phase, state.release, state.exposed = "released", done, False
    if is_vague:
        state.cells = {at: each for at, each in state.cells.items() if not isinstance(each, Held)}


def evaluate_call(run: Evaluation, node: ir.Call) -> Value:
    if isinstance(node.callee, ir.Name) and node.callee.text.removeprefix("std::") in library.NEVER_RETURN:
        raise PathEndError
    if isinstance(node.callee, ir.Member) and _dismisses(run, node, node.callee):
        return None
    if run.quiet:
        return _pass_by(run, node)
    families = run.analysis.families
    if (releaser := families.releasers.of(run.reading, node)) and releaser.argument < len(node.arguments):
        operand = node.arguments[releaser.argument]
        if not releaser.later:
            release(run, node, operand, ir.called_name(node), releaser.family)
        elif isinstance(run.value(operand), Held):
            run.keep(node.line, f"`{ir.called_name(node)}`")
        return None
    if allocator := families.allocators.of(run.reading, node):
        return _other_allocation(run, node, allocator)
    if action := lambda_of(node.callee):
        return closures.run_inline(run, action, objects.operands(run, node.arguments))
    selection = run.reading.select(node)
    if selection.name.rpartition("::")[2] in standard.MAKERS and (made := selection.constructs):
        return objects.build_on_heap(run, node, made, node.arguments)
    if made := _forwarded_to(run, selection):
        return objects.build_on_heap(run, node, made, node.arguments)
    if made := selection.constructs or _external_type(run, node, selection):
        return objects.build(run, node, made, node.arguments)
    return _ordinary(run, node, selection)


def _ordinary(run: Evaluation, node: ir.Call, selection: Selection) -> Value:
    call = _invocation(run, node)
    state = run.state
    is_given = any(_is_within_reach(run, each.value) for each in call.arguments)
    for each in call.arguments:
        if action := lambda_of(each.node):
            closures.hand_over(run, action, is_given)
    if selection.pointer:
        call.receiver = None
    if any(_is_linkable(run, node, position, each) for position, each in enumerate(call.arguments)):
        lend(run, call)
    is_receiver = call.receiver is not None and (
        call.receiver == (INSIDE,) or _is_within_reach(run, Address(call.receiver))
    )
    is_receiver = is_receiver or (call.receiver is not None and state.read(call.receiver) is Held.BUNDLE)
    if not (is_given or is_receiver) or node.launch:
        return _pass_by(run, node) or (MURKY if any(is_telling(each.value) for each in call.arguments) else None)
    if any(each.value is Held.OWNER for each in call.arguments):
        run.keep(node.line, "a smart pointer")
    is_owner = run.analysis.families.is_owner(selection.receiver)
    if is_owner or (not selection.functions and not selection.pointer):
        return library.call(run, call, selection)
    if not is_receiver and _only_reads_numbers(run, call, selection):
        return None
    callees = _through_pointer(run, node, selection) if selection.pointer else _callees(run, node, selection)
    if callees is None:
        return None if _only_reads(run, call, selection) else lend(run, call)
    if any(each.function.has(Trait.KERNEL) for each in callees):
        return None
    if not is_given and call.receiver in ((INSIDE,), (BUNDLED,)):
        callees = [each for each in callees if objects.gives_itself_away(run, each.function)]

    if any(_is_in_pack(run, call, each.function) for each in callees):
        return lend(run, call)
    _forget_arguments(run, node)
    return enter(run, call, callees) if callees else None


def _is_linkable(run: Evaluation, node: ir.Call, position: int, argument: Argument) -> bool:
    """An intrusive list holds an object by a node inside it."""
    if (
        argument.at[0] != INSIDE
        or len(argument.at) != 2
        or of_argument(node, position, run.reading) is not Access.WRITES
    ):
        return False
    of = run.reading.type_of(argument.node)
    return of is not None and of.cls is not None and not of.pointers


def _is_within_reach(run: Evaluation, value: Value) -> bool:
    """A field of an object that outlives the call is left to the search for that field's release."""
    if not run.state.carries(value):
        return False
    if run.quest.thorough or not isinstance(value, Copy | Address):
        return True
    held = run.state.holders(value.location)
    return (
        not held
        or not all(map(is_remote, held))
        or (run.quest.depth > 0 and not run.quest.inline)
        or value.location in held
    )


def _invocation(run: Evaluation, node: ir.Call) -> Invocation:
    callee = ir.bare(node.callee)
    receiver: Location | None = None
    if isinstance(callee, ir.Member):
        receiver = run.pointee(callee.base) if callee.arrow else run.place(callee.base)
    elif run.reading.this and (selection := run.reading.select(node)).receiver and selection.functions:
        is_functor = selection.functions[0].name == "operator()"
        receiver = run.place(callee) if is_functor else run.state.target(run.state.read((THIS,)))
    return Invocation(node, ir.called_name(node) or "a function", objects.operands(run, node.arguments), receiver)


def _forwarded_to(run: Evaluation, selection: Selection) -> Type | None:
    """The class that a tree's own `make_shared<T>(arguments...)` builds."""
    declared = parameters(selection.functions[0].parameters) if selection.functions else ()
    result = selection.result
    if len(declared) != 1 or not declared[0].variadic or not result or not run.analysis.families.is_owner(result):
        return None
    return next((each for each in result.arguments[:1] if each.cls and each in dict(selection.bindings).values()), None)


def _external_type(run: Evaluation, node: ir.Call, selection: Selection) -> Type | None:
    """The type of `std::vector<T>(...)` and the like."""
    if selection.functions or not isinstance(node.callee, ir.Name) or node.callee.local:
        return None
    named = run.reading.type(node.callee.spelled)
    is_type = run.analysis.families.is_owner(named) or standard.category(named) or standard.is_container(named)
    return named if is_type or named.pointers or named.last in ("pair", "tuple") else None


def _callees(run: Evaluation, node: ir.Call, selection: Selection) -> list[Callee] | None:
    """None when the call may run code that is not in the tree."""
    base = ir.bare(node.callee.base) if isinstance(node.callee, ir.Member) else None
    local = base.local if isinstance(base, ir.Name) else None
    made = ir.bare(local.value) if local and local.value and selection.dispatched else None
    if local and (isinstance(made, ir.New) or (isinstance(made, ir.Call) and run.reading.select(made).constructs)):
        is_fixed = not any(not write.steps for write in changes_to(run.reading, local))
        if is_fixed and (of := run.reading.type_of(made)) and of.cls:
            selection = structs.replace(selection, receiver=structs.replace(of.plain(), exact=True))
    found = run.analysis.callees(run.reading, selection)
    return found.callees if found.callees and not found.reason else None


def _through_pointer(run: Evaluation, node: ir.Call, selection: Selection) -> list[Callee] | None:
    """Only a local is followed: what is stored in a field or a global may be set anywhere."""
    pointer = selection.pointer
    while isinstance(pointer, ir.Unary):
        pointer = pointer.operand
    local = pointer.local if isinstance(pointer, ir.Name) else None
    if pointer is None or local is None or not isinstance(local.value, ir.Name | ir.Unary):
        return None
    search = Pointers(count=len(node.arguments))
    found = [
        run.analysis.callees(h.reading, h.selection) if h.selection else None for h in search.held(run.reading, pointer)
    ]
    if search.open or not found or not all(each and each.callees and not each.reason for each in found):
        return None
    return [callee for each in found if each for callee in each.callees]


def _only_reads(run: Evaluation, call: Invocation, selection: Selection) -> bool:
    """For a function that is declared but not defined."""
    if not selection.functions or any(
        isinstance(each.value, Address) and run.state.carries(each.value) for each in call.arguments
    ):
        return False
    if not selection.owner and run.analysis.families.borrows(selection.name):
        return True
    function = selection.functions[0]
    declared = parameters(function.parameters)
    return (call.receiver != (INSIDE,) or function.has(Trait.CONST)) and all(
        position >= len(declared) or declared[position].type == "..." or _is_text(declared[position].type)
        for position, each in enumerate(call.arguments)
        if run.state.carries(each.value)
    )


def _only_reads_numbers(run: Evaluation, call: Invocation, selection: Selection) -> bool:
    """A `const float *` parameter and its like own nothing, and the kernels that take them are long."""
    declared = parameters(selection.functions[0].parameters) if selection.functions else ()
    given = [position for position, each in enumerate(call.arguments) if run.state.carries(each.value)]
    spelled = [type_name(declared[position].type) for position in given if position < len(declared)]
    return len(spelled) == len(given) and all(
        each.const and each.pointers == 1 and each.last.name in _NUMBERS for each in spelled
    )


def _is_text(spelled: str) -> bool:
    name = type_name(spelled)
    return name.const and (name.reference or name.last.name != "void")


def _is_in_pack(run: Evaluation, call: Invocation, function: Function) -> bool:
    declared = parameters(function.parameters)
    is_pack = bool(declared) and declared[-1].variadic and declared[-1].type != "..."
    return is_pack and any(run.state.carries(each.value) for each in call.arguments[len(declared) - 1 :])


def _other_allocation(run: Evaluation, node: ir.Call, allocator: Allocator) -> Value:
    """An allocation that is not the one being followed may still displace it."""
    given = node.arguments
    if allocator.acquires is not None and any(isinstance(run.value(each), Held) for each in given):
        run.doubt(node.line, "another reference to it is taken")
    if allocator.out is not None and allocator.out < len(given):
        run.store(run.pointee(given[allocator.out]), None, node.line)
    resized = given[allocator.resizes] if allocator.resizes is not None and allocator.resizes < len(given) else None
    if resized is None or not isinstance(run.value(resized), Held):
        return None
    if run.state.phase == "live" and run.choose(2):
        run.state.weak = True
        run.note(node.line, "{} fails, and leaves it allocated", node)
        return ZERO
    release(run, node, resized, ir.called_name(node), allocator.family)
    return NONZERO


def _dismisses(run: Evaluation, node: ir.Call, callee: ir.Member) -> bool:
    """A guard has one thing that can be asked of it: not to run."""
    local = callee.base.local if isinstance(callee.base, ir.Name) else None
    if local is None or not isinstance(run.state.cells.get((local,)), Guard):
        return False
    if callee.name == "release" or run.reading.select(node).functions:
        del run.state.cells[local,]
        run.note(node.line, "{} turns the guard off", node)
    return True


def _pass_by(run: Evaluation, node: ir.Call) -> Value:
    """A call that is not given the pointer."""
    state = run.state
    if state.phase == "released" or any(is_remote(at) or isinstance(at[0], Variable) for at in state.holders()):
        state.exposed = True
    operands = (*node.arguments, node.callee.base) if isinstance(node.callee, ir.Member) else node.arguments
    locals_ = [each.local for each in map(ir.bare, operands) if isinstance(each, ir.Name) and each.local]
    is_murky = any(is_telling(state.cells.get((each,))) for each in locals_)
    _forget_arguments(run, node)
    return MURKY if is_murky else NONZERO if ir.called_name(node) in standard.MAKERS and _is_standard(node) else None


def _is_standard(node: ir.Call) -> bool:
    return isinstance(node.callee, ir.Name) and node.callee.text.startswith("std::")


def _forget_arguments(run: Evaluation, node: ir.Call) -> None:
    """A callee may set the flags that it can reach.

    A write that is only presumed is passed over: to forget a flag opens paths, and so could show a leak that is none.
    """
    cells = run.state.cells
    known = [(at, value) for at, value in cells.items() if isinstance(value, Known)]
    if not known:
        return
    names = {name_of(step) for at, _ in known for step in at}
    written = {
        write.local or write.name
        for write in writes_in(run.reading, node, lambda variable: variable_name(variable) in names)
        if write.kind != "presume" and write.changes_variable and (run.quiet or not _is_evaluated(write, node))
    }
    spelled = set(map(name_of, written))
    for at, value in known:
        is_written = not spelled.isdisjoint(at[2:]) if at[0] == TESTED else _is_among(at, written)
        if is_written or (not value.assumed and TARGET in at):
            del cells[at]


def _is_evaluated(write: Write, call: ir.Call) -> bool:
    """Whether working out a call's arguments has made the write already."""
    is_operator = isinstance(write.node, ir.Assign | ir.Unary) and write.kind != "expose"
    return is_operator and write.node in ir.walk(call, lambdas=False)


def _is_among(at: Location, written: set[ir.Declare | str]) -> bool:
    """A local is known by its declaration; a global or a field, by its name."""
    return at[0] in written or (not isinstance(at[-1], ir.Declare) and name_of(at[-1]) in written)
