"""What a call does to the block: release it, keep it, or only look at it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.flow.ownership import closures, library, listed, objects, transitions
from valhalla_audit.flow.ownership.formats import format_of
from valhalla_audit.flow.ownership.state import RELEASED, is_local
from valhalla_audit.flow.ownership.summaries import Argument, EvaluatedCall, enter, lend
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.errors import asked_error
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import is_among
from valhalla_audit.flow.paths.routines import lambda_of
from valhalla_audit.flow.paths.values import (
    BUNDLED,
    INSIDE,
    THIS,
    UNKNOWN_STATUS,
    WATCHED,
    Address,
    Copy,
    Held,
    Interior,
    Location,
    ScopeGuard,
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
from valhalla_audit.link.cpp.writes import changes_to

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution

_NUMBERS = frozenset({"float", "double", "int", "int8_t", "int16_t", "int32_t", "int64_t", "size_t"})


def evaluate_call(run: BlockExecution, node: ir.Call) -> Value:
    """Apply one call to the path's state, and give its value."""
    if isinstance(node.callee, ir.Member) and _dismisses(run, node, node.callee):
        return None
    if run.quiet:
        return _pass_by(run, node)
    format_ = format_of(run.analysis, run.reading, node)
    if format_ or _is_listed(run, node):
        call = EvaluatedCall(node, ir.called_name(node), objects.operands(run, node.arguments))
        return listed.call(run, node, call, format_)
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


def _is_listed(run: BlockExecution, node: ir.Call) -> bool:
    """Whether a call is left to `listed.py`. C++'s algorithms and the tree's own namesakes of borrowers are not."""
    outside, reading = run.outside, run.reading
    if any(table.of(reading, node) for table in (outside.releasers, outside.allocators, outside.accessors)):
        return True
    if not isinstance(node.callee, ir.Name) or node.callee.local or not outside.is_listed(node.callee.text):
        return False
    is_defined = reading.select(node).owner or run.analysis.definitions(reading, node)
    return not is_defined and node.callee.last not in library.COPYING and not any(map(lambda_of, node.arguments))


def _ordinary(run: BlockExecution, node: ir.Call, selection: Selection) -> Value:
    call = invocation(run, node)
    state = run.state
    if any(each.value is Interior.POINTER for each in call.arguments):
        transitions.use(run, node.line, f"what it held is given to `{call.name}`")
        if state.phase != RELEASED and run.query.counting and _may_hold_on(run, call):
            listed.forget_interiors(run)
    if state.phase == RELEASED and not state.shared:
        _refill(run, node)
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
        return _pass_by(run, node) or (
            UNKNOWN_STATUS if any(is_telling(each.value) for each in call.arguments) else None
        )
    if any(each.value is Held.OWNER for each in call.arguments):
        run.keep(node.line, "a smart pointer")
    is_owner = run.outside.is_owner(selection.receiver)
    if is_owner or (not selection.functions and not selection.pointer):
        return library.call(run, call, selection)
    if not is_receiver and _only_reads_numbers(run, call, selection):
        return None
    callees = _through_pointer(run, node, selection) if selection.pointer else _callees(run, node, selection)
    if callees is None:
        is_outside = bool(selection.pointer) or not run.analysis.callees(run.reading, selection).callees
        return None if _only_reads(run, call, selection) else library.unlisted(run, call, selection, is_outside)
    if any(each.function.has(Trait.KERNEL) for each in callees):
        return None
    if not is_given and call.receiver in ((INSIDE,), (BUNDLED,)):
        callees = [each for each in callees if objects.gives_itself_away(run, each.function)]

    if any(_is_in_pack(run, call, each.function) for each in callees):
        return lend(run, call)
    run.forget_arguments(node)
    return enter(run, call, callees) if callees else None


def _is_linkable(run: BlockExecution, node: ir.Call, position: int, argument: Argument) -> bool:
    """Whether the callee may link the block into an intrusive list, by a node inside it."""
    if (
        argument.at[0] != INSIDE
        or len(argument.at) != 2
        or of_argument(node, position, run.reading) is not Access.WRITES
    ):
        return False
    of = run.reading.type_of(argument.node)
    return of is not None and of.cls is not None and not of.pointers


def _is_within_reach(run: BlockExecution, value: Value) -> bool:
    """Whether a callee that gets this value must be read.

    A field of an object that outlives the call is left to the search for that field's release.
    """
    if not run.state.carries(value):
        return False
    if run.query.thorough or not isinstance(value, Copy | Address):
        return True
    held = run.state.holders(value.location)
    return (
        not held
        or not all(map(is_remote, held))
        or (run.query.depth > 0 and not run.query.inline)
        or value.location in held
    )


def invocation(run: BlockExecution, node: ir.Call) -> EvaluatedCall:
    """A call with its object and its arguments evaluated."""
    callee = ir.bare(node.callee)
    receiver: Location | None = None
    if isinstance(callee, ir.Member):
        receiver = run.pointee(callee.base) if callee.arrow else run.place(callee.base)
    elif run.reading.this and (selection := run.reading.select(node)).receiver and selection.functions:
        is_functor = selection.functions[0].name == "operator()"
        receiver = run.place(callee) if is_functor else run.state.target(run.state.read((THIS,)))
    return EvaluatedCall(node, ir.called_name(node) or "a function", objects.operands(run, node.arguments), receiver)


def _forwarded_to(run: BlockExecution, selection: Selection) -> Type | None:
    """The class that a tree's own `make_shared<T>(arguments...)` builds."""
    declared = parameters(selection.functions[0].parameters) if selection.functions else ()
    result = selection.result
    if len(declared) != 1 or not declared[0].variadic or not result or not run.outside.is_owner(result):
        return None
    return next((each for each in result.arguments[:1] if each.cls and each in dict(selection.bindings).values()), None)


def _external_type(run: BlockExecution, node: ir.Call, selection: Selection) -> Type | None:
    """The type of `std::vector<T>(...)` and the like."""
    if selection.functions or not isinstance(node.callee, ir.Name) or node.callee.local:
        return None
    named = run.reading.type(node.callee.spelled)
    is_type = run.outside.is_owner(named) or standard.category(named) or standard.is_container(named)
    return named if is_type or named.pointers or named.last in ("pair", "tuple") else None


def _callees(run: BlockExecution, node: ir.Call, selection: Selection) -> list[Callee] | None:
    """The definitions that a call may run; None when it may run code that is not in the tree."""
    base = ir.bare(node.callee.base) if isinstance(node.callee, ir.Member) else None
    local = base.local if isinstance(base, ir.Name) else None
    made = ir.bare(local.value) if local and local.value and selection.dispatched else None
    if local and (isinstance(made, ir.New) or (isinstance(made, ir.Call) and run.reading.select(made).constructs)):
        is_fixed = not any(not write.steps for write in changes_to(run.reading, local))
        if is_fixed and (of := run.reading.type_of(made)) and of.cls:
            selection = structs.replace(selection, receiver=structs.replace(of.plain(), exact=True))
    found = run.analysis.callees(run.reading, selection)
    return found.callees if found.callees and not found.reason else None


def _through_pointer(run: BlockExecution, node: ir.Call, selection: Selection) -> list[Callee] | None:
    """The callees of a call through a local pointer. A field or a global may be set anywhere, and gives None."""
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


def _only_reads(run: BlockExecution, call: EvaluatedCall, selection: Selection) -> bool:
    """Whether a function that is declared but not defined can only read the block, going by its declaration."""
    if not selection.functions or any(
        isinstance(each.value, Address) and run.state.carries(each.value) for each in call.arguments
    ):
        return False
    if run.state.is_gone:
        return False
    function = selection.functions[0]
    declared = parameters(function.parameters)
    is_in_object = call.receiver is not None and (call.receiver == (INSIDE,) or run.state.holders(call.receiver))
    return (not is_in_object or function.has(Trait.CONST)) and all(
        position >= len(declared) or declared[position].type == "..." or _is_text(declared[position].type)
        for position, each in enumerate(call.arguments)
        if run.state.carries(each.value)
    )


def _only_reads_numbers(run: BlockExecution, call: EvaluatedCall, selection: Selection) -> bool:
    """Whether the block goes only to `const float *` and its like, which own nothing. Kernels are long to read."""
    declared = parameters(selection.functions[0].parameters) if selection.functions else ()
    given = [position for position, each in enumerate(call.arguments) if run.state.carries(each.value)]
    spelled = [type_name(declared[position].type) for position in given if position < len(declared)]
    return len(spelled) == len(given) and all(
        each.const and each.pointers == 1 and each.last.name in _NUMBERS for each in spelled
    )


def _is_text(spelled: str) -> bool:
    name = type_name(spelled)
    return name.const and (name.reference or name.last.name != "void")


def _is_in_pack(run: BlockExecution, call: EvaluatedCall, function: Function) -> bool:
    declared = parameters(function.parameters)
    is_pack = bool(declared) and declared[-1].variadic and declared[-1].type != "..."
    return is_pack and any(run.state.carries(each.value) for each in call.arguments[len(declared) - 1 :])


def _dismisses(run: BlockExecution, node: ir.Call, callee: ir.Member) -> bool:
    """Whether a method call is on a scope guard. Such a call is taken to turn the guard off."""
    local = callee.base.local if isinstance(callee.base, ir.Name) else None
    if local is None or not isinstance(run.state.cells.get((local,)), ScopeGuard):
        return False
    if callee.name == "reset" and node.arguments:  # it was a smart pointer that started empty
        del run.state.cells[local,]
        return False
    if callee.name == "release" or run.reading.select(node).functions:
        del run.state.cells[local,]
        run.note(node.line, "{} turns the guard off", node)
    return True


def _pass_by(run: BlockExecution, node: ir.Call) -> Value:
    """A call that is not given the pointer may still reach it through a field or a global."""
    state = run.state
    is_listed = isinstance(node.callee, ir.Name) and run.outside.is_listed(node.callee.text)
    if state.phase == RELEASED and not is_listed:
        _refill(run, node)
    elif not is_listed and any(is_remote(at) or isinstance(at[0], Variable) for at in state.holders()):
        state.exposed = True
    return asked_error(run, node) or run.pass_by(node)


def _refill(run: BlockExecution, node: ir.Call) -> None:
    """After a release, a callee may put something else in any pointer that it can reach, or may never come back."""
    state = run.state
    held = [at for at in state.holders() if at[0] not in (run.query.singleton, WATCHED)]
    written = {each.local or each.name for each in run.writes(node, {name_of(at[0]) for at in held})}
    for at in held:
        if is_among(at, written) or not (is_local(at) or state.release is None or at == (THIS,)):
            del state.cells[at]
    statement = run.point.node
    if state.is_gone and not run.query.coarse and isinstance(statement, ir.Evaluate):
        returns = ir.bare(statement.expression) is not node or run.analysis.may_return(run.reading, node)
        if returns is False:
            raise PathEndError
        if returns is None and isinstance(node.callee, ir.Name):
            state.reasons |= {Reason.MAY_NOT_RETURN}


def _may_hold_on(run: BlockExecution, call: EvaluatedCall) -> bool:
    """Whether a callee may take a reference to what the block holds. Text and numbers are not counted."""
    lent = (run.reading.type_of(each.node) for each in call.arguments if each.value is Interior.POINTER)
    return any(of is None or not standard.category(of.plain()) for of in lent)
