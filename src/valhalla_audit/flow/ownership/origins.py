"""The first step of a followed block: its allocation, the loan of a reference to it, or its release."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership import objects
from valhalla_audit.flow.ownership.calls import invocation
from valhalla_audit.flow.ownership.state import LIVE, RELEASED, Release, is_local
from valhalla_audit.flow.ownership.summaries import Handover, resume, telling
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.routines import Routine
from valhalla_audit.flow.paths.values import ELEMENT, RAISED, ZERO, Copy, Held, Known, Value
from valhalla_audit.flow.sources import local_of, sources_of
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.templates.allocators import Allocator

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution
    from valhalla_audit.flow.ownership.query import Origin


def begin(run: BlockExecution, node: ir.Call | ir.New | ir.Delete) -> Value:
    """Run the node at which a query starts. An allocation is taken to succeed: a failure leaves nothing to follow."""
    origin, state = run.query.origin, run.state
    assert origin is not None
    if isinstance(node, ir.Delete) or (isinstance(node, ir.Call) and origin.kind == "release"):
        _bind(run, node.operand if isinstance(node, ir.Delete) else node.arguments[origin.argument])
        api = "delete" if isinstance(node, ir.Delete) else ir.called_name(node)
        state.phase, state.release = RELEASED, Release(run.routine.path, node.line, api, run.query.family)
        run.note(node.line, "{} releases it", node, "disposal")
        return None
    if isinstance(node, ir.New):
        state.phase = LIVE
        run.note(node.line, "{} allocates", node)
        objects.construct_block(run, node)
        return Held.BLOCK
    if origin.wrapper:
        return _from_wrapper(run, node, origin)
    assert origin.allocator is not None
    if origin.kind == "loan":
        state.phase, state.count, state.shared = RELEASED, 0, True
        run.note(node.line, "{} gives a borrowed reference", node)
    else:
        state.phase = LIVE
        is_new = run.query.counting == "exact"
        run.note(
            node.line,
            "{} gives a new reference" if is_new else "{} takes a reference" if run.query.counting else "{} allocates",
            node,
        )
    if run.query.counting == "exact" or origin.allocator.family in run.outside.by_address:
        state.cells[RAISED,] = ZERO
    return _received(run, node, origin.allocator)


def _from_wrapper(run: BlockExecution, node: ir.Call, origin: Origin) -> Value:
    assert origin.wrapper is not None
    call, sources = invocation(run, node), sources_of(run.analysis, origin.wrapper.reading)
    # One that may give back its argument instead allocates under a condition, which its caller may test again.
    if any(local_of(each) in origin.wrapper.parameters for each in sources.of(sources.results)):
        run.state.reasons |= {Reason.WRAPPED}
    outcome = origin.handed[run.choose(len(origin.handed))]
    if not satisfiable(conjoin(run.state.condition, outcome.state.condition)):
        raise PathEndError
    try:
        value = resume(run, call, Handover(run.state, origin.wrapper, call), outcome)
        run.state.cells[RAISED,] = ZERO
        return telling(value or _success(run, origin.wrapper))
    finally:
        run.note(node.line, "{} hands it to this function", node)


def _success(run: BlockExecution, wrapper: Routine) -> Value:
    """What a wrapper returns on success: if it has one constant result and one computed, not that constant."""
    results = sources_of(run.analysis, wrapper.reading).results
    numbers = [run.analysis.fixed.expression(wrapper.reading, each) for each in results]
    failures = set(filter(None, numbers))
    if len(failures) != 1 or numbers.count(None) != 1:
        return None
    run.state.reasons |= {Reason.WRAPPED}
    return structs.replace(failures.pop(), equal=False)


def _received(run: BlockExecution, node: ir.Call, allocator: Allocator) -> Value:
    if allocator.acquires is not None:
        _bind(run, node.arguments[allocator.acquires])
    if allocator.out is None:
        return Held.BLOCK
    given = node.arguments[allocator.out]
    at, inner = run.pointee(given), ir.bare(given)
    run.note(node.line, "it is stored in {}", inner.operand if isinstance(inner, ir.Unary) else ir.Unary(0, "*", inner))
    run.store(at, Held.BLOCK, node.line)
    return Known(allocator.status, telling=True)


def _bind(run: BlockExecution, operand: ir.Expression) -> None:
    """What an expression holds is the block, and so is every copy of it that the function can still name."""
    at, cells = run.place(operand), run.state.cells
    value = run.state.read(at)
    if isinstance(known := run.state.resolved(value), Known) and known.equal:  # a null pointer
        raise PathEndError
    same = [each for each in cells if cells[each] == value] if isinstance(value, Copy) else []
    if isinstance(value, Copy) and (is_local(value.location) or run.routine.is_wanted(value.location, run.point)):
        same.append(value.location)
    cells.update(dict.fromkeys((each for each in (at, *same) if each is at or ELEMENT not in each), Held.BLOCK))
