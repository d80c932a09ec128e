"""What a call of a function that the templates list does to the block: release, resize, steal or borrow it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.cpython import TYPE_TESTS
from valhalla_audit.flow.ownership import formats, transitions
from valhalla_audit.flow.ownership.state import LIVE
from valhalla_audit.flow.ownership.summaries import Argument, EvaluatedCall, lend
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.values import NONZERO, ZERO, Address, Held, Interior, Known, Value
from valhalla_audit.templates.allocators import Accessor, Allocator, Format, Releaser

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution

_GIVE_BACK_FIRST = frozenset({"memcpy", "memmove", "memset", "strcpy", "strncpy", "strcat", "strncat"})
_COPYING_UNITS = frozenset("syzuUD#")  # of `Py_BuildValue`; any other may carry a pointer or a handle into Python
_FAILURE = Known(-1, telling=True)


def call(run: BlockExecution, node: ir.Call, made: EvaluatedCall, format_: Format | None = None) -> Value:
    outside, reading, given = run.outside, run.reading, made.arguments
    releaser, allocator = outside.releasers.of(reading, node), outside.allocators.of(reading, node)
    accessor = outside.accessors.of(reading, node)
    special = {releaser.argument, *releaser.others, releaser.replaces} if releaser else set()
    special |= {allocator.resizes, allocator.acquires, allocator.out} if allocator else set()
    described = dict(formats.units(reading, node, format_)) if format_ else {}
    for position, argument in enumerate(given):
        if format_ and position in described:
            _format(run, made, argument, format_, described[position])
        elif position not in special:
            _borrow(run, node, made, argument, may_retain=bool(allocator) or made.name in outside.retainers)
    run.forget_arguments(node)
    result = _release(run, node, made, releaser) if releaser and releaser.argument < len(given) else None
    if allocator:
        return _allocate(run, node, made, allocator)
    if accessor:
        return _access(run, node, made, accessor)
    return given[0].value if made.name in _GIVE_BACK_FIRST and given else result


def _borrow(run: BlockExecution, node: ir.Call, made: EvaluatedCall, argument: Argument, may_retain: bool) -> None:
    state, value = run.state, argument.value
    if (
        isinstance(value, Address)
        and run.query.family not in run.outside.by_address
        and run.is_inside(state.read(value.location))
    ):
        lend(run, made)  # given the pointer's own address, even `memcpy` can keep it
        if state.phase != LIVE:
            state.forget(value.location)
    if value is not Held.BLOCK and value is not Interior.POINTER:
        return
    # The type of an object that has just been made is settled, but is not known here.
    origin = run.query.origin
    if (
        made.name.endswith(TYPE_TESTS)
        and origin
        and origin.allocator
        and origin.allocator.names
        and not origin.allocator.shared
    ):
        state.reasons |= (
            {Reason.UNDER_CONDITION} if origin.allocator.acquires is None and value is Held.BLOCK else set()
        )
    if not _is_only_printed(node, argument):
        transitions.use(run, node.line, f"{{}} is given to `{made.name}`", argument.node)
    if may_retain and run.query.counting and value is Held.BLOCK:
        state.shared = True
    elif may_retain and made.name in run.outside.retainers:
        forget_interiors(run)


def _is_only_printed(node: ir.Call, argument: Argument) -> bool:
    """A format string may show a pointer, or a handle, without following it."""
    before = node.arguments[: node.arguments.index(argument.node)]
    texts = [each.value for each in before if isinstance(each, ir.Constant) and each.kind == "string"]
    return any("%" in each for each in texts) and not any("%s" in each and "%p" not in each for each in texts)


def forget_interiors(run: BlockExecution) -> None:
    """Stop following the pointers into the block, since what they point to has got another owner."""
    for at in run.state.interiors():
        del run.state.cells[at]


def _format(run: BlockExecution, made: EvaluatedCall, argument: Argument, table: Format, unit: str | None) -> None:
    line, value = made.node.line, argument.value
    if table.style == "parse":
        if isinstance(value, Address) and run.state.holders(value.location):
            run.doubt(line, f"`{made.name}` may replace it")
            run.store(value.location, None, line)
        return
    if value is Held.BLOCK or value is Interior.POINTER:
        transitions.use(run, line, f"{{}} is given to `{made.name}`", argument.node)
    if value is Interior.POINTER and unit not in _COPYING_UNITS:
        forget_interiors(run)
    if not isinstance(value, Held) or (unit in _COPYING_UNITS and not run.query.counting):
        return
    if run.query.counting and unit == "N":
        transitions.give(run, made.node, f"the `N` of `{made.name}`", value)
    elif run.query.counting and unit in ("O", "S"):
        run.note(line, f"the `{unit}` of `{made.name}` takes a reference of its own")
        run.state.shared = True
    else:
        lend(run, made)


def _release(run: BlockExecution, node: ir.Call, made: EvaluatedCall, releaser: Releaser) -> Value:
    given, state = made.arguments, run.state
    first = given[releaser.argument]
    if releaser.later:
        taken = [given[at].value for at in (releaser.argument, *releaser.others) if at < len(given)]
        is_tested = releaser.on_success and not _is_ignored(run, node)
        if is_tested and Held.BLOCK in taken and run.choose(2):
            run.note(node.line, "{} fails, and so does not take it over", node)
            return _FAILURE
        if Interior.POINTER in taken:
            forget_interiors(run)
        for held in (each for each in taken if isinstance(each, Held)):
            transitions.give(run, node, f"`{made.name}`", held)
        return ZERO if is_tested and Held.BLOCK in taken else None
    if (
        releaser.family != run.query.family
        and state.carries(first.value)
        and run.analysis.definitions(run.reading, node)
    ):
        return lend(run, made)  # the tree's own stand-in for a function that some systems lack
    at = state.target(first.value) if releaser.by_address else first.at
    value = (state.read(at) if at else None) if releaser.by_address else first.value
    transitions.release(run, node, value, made.name, releaser.family)
    if releaser.replaces is not None and releaser.replaces < len(given):
        run.initialise(first.at, first.node, given[releaser.replaces].value)
    elif releaser.clears and at:
        run.store(at, ZERO, node.line)
    return None


def _is_ignored(run: BlockExecution, node: ir.Call) -> bool:
    """Code that does not test a status has no path of its own for a failure."""
    statement = run.point.node
    return isinstance(statement, ir.Evaluate) and ir.bare(statement.expression) is node


def _allocate(run: BlockExecution, node: ir.Call, made: EvaluatedCall, allocator: Allocator) -> Value:
    """An allocation that is not the one being followed may still displace it."""

    def argument(position: int | None) -> Argument | None:
        return made.arguments[position] if position is not None and position < len(made.arguments) else None

    if counted := argument(allocator.acquires):
        if counted.value is Held.BLOCK and run.query.counting:
            transitions.take(run, node)
        elif counted.value is Interior.POINTER:
            transitions.use(run, node.line, "{} takes a reference to what it held", node)
            forget_interiors(run)
            return None
        elif isinstance(counted.value, Held):
            run.doubt(node.line, "another reference to it is taken")
        return counted.value
    if (out := argument(allocator.out)) and (at := run.state.target(out.value)):
        run.store(at, None, node.line)
    resized = argument(allocator.resizes)
    if resized is None or not isinstance(resized.value, Held):
        return None
    if run.state.phase == LIVE and run.choose(2):
        run.state.reasons |= {Reason.FAILED_RESIZE}
        run.note(node.line, "{} fails, and leaves it allocated", node)
        return ZERO
    transitions.release(run, node, resized.value, made.name, allocator.family)
    return NONZERO


def _access(run: BlockExecution, node: ir.Call, made: EvaluatedCall, accessor: Accessor) -> Value:
    given = made.arguments
    owner = given[accessor.owner].value if accessor.owner is not None and accessor.owner < len(given) else None
    lent = Interior.POINTER if owner is Held.BLOCK and run.query.counting == "exact" else None
    if lent and not run.state.shared:
        run.note(node.line, "{} lasts only as long as it does", node)
    if accessor.out is None:
        return lent
    if accessor.out < len(given) and (at := run.state.target(given[accessor.out].value)):
        run.store(at, lent, node.line)
    return None
