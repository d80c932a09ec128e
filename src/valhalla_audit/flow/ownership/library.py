"""What the standard library, and other code outside the tree, does with the block's pointer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership import objects, transitions
from valhalla_audit.flow.ownership.summaries import EvaluatedCall, lend
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.routines import lambda_of
from valhalla_audit.flow.paths.values import BUNDLED, INSIDE, NONZERO, ZERO, Address, Held, Location, Value
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.writes import INSERTING
from valhalla_audit.source.selection import is_c

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution

COPYING = frozenset({"copy", "copy_n", "transform"})  # from one container to another

_STORING = INSERTING | {"resize", "store", "exchange"}
_BUNDLING = frozenset({"make_pair", "make_tuple", "make_optional", "forward_as_tuple", "get", "begin", "end", "find"})
_GIVE_BACK_FIRST = frozenset({"launder", "assume_aligned", "__builtin_assume_aligned"})
_SEARCHING = frozenset({"for_each", "find_if", "any_of", "all_of", "none_of", "count", "count_if", "remove_if"})


def call(run: BlockExecution, call: EvaluatedCall, selection: Selection) -> Value:
    """A call, with the pointer, of a function that the tree does not declare."""
    if call.receiver is not None:
        return _method(run, call, call.receiver, selection)
    name, given = selection.name.removeprefix("std::"), call.arguments
    if name in ("swap", "exchange") and len(given) == 2:
        first, second = (each.value if isinstance(each.value, Held) else None for each in given)
        run.store(given[1].at if name == "swap" else (call.node,), first, call.node.line)
        run.store(given[0].at, second, call.node.line)
        return first
    if name in _BUNDLING:
        return Held.BUNDLE if any(run.is_inside(each.value) for each in given) else None
    if name in _SEARCHING and any(lambda_of(each.node) for each in given):
        return Held.BUNDLE
    if name in _GIVE_BACK_FIRST and given:
        return given[0].value
    if name in COPYING and any(each.value is Held.BUNDLE for each in given):
        return lend(run, call)
    return None if run.outside.is_listed(name) else unlisted(run, call, selection, is_outside=True)


def unlisted(run: BlockExecution, call: EvaluatedCall, selection: Selection, is_outside: bool) -> Value:
    """A call, with the pointer, of code that can neither be read nor is listed by its name."""
    state = run.state
    is_direct = any(each.value is Held.BLOCK for each in call.arguments)
    is_guessed = not selection.owner and not selection.pointer and run.outside.may_borrow(selection.name)
    if state.is_gone and is_direct and (is_guessed or run.query.counting or is_c(run.routine.path)):
        state.reasons |= {Reason.PATTERN if is_guessed else Reason.UNLISTED}
        transitions.use(run, call.node.line, f"it is given to `{call.name}`")
    if not is_guessed or any(isinstance(each.value, Address) and state.carries(each.value) for each in call.arguments):
        return lend(run, call, is_outside and is_direct)
    run.note(call.node.line, f"it is given to `{call.name}`, which by its name only borrows it")
    state.reasons |= {Reason.PATTERN}
    state.shared = bool(run.query.counting)
    return None


def _method(run: BlockExecution, call: EvaluatedCall, at: Location, selection: Selection) -> Value:
    state, of, line = run.state, selection.receiver, call.node.line
    held = state.read(at)
    values = [each.value for each in call.arguments]
    if held is Held.OWNER or run.outside.is_owner(of):
        return _smart_pointer(run, call, at, selection)
    if of and (standard.category(of) == "string" or "stream" in of.last):
        return None
    is_standard = of is not None and standard.is_standard(of)
    if any(map(state.carries, values)) and (call.name in _STORING or not is_standard):
        if not is_standard or of is None or not (standard.is_container(of) or standard.held(of)):
            return lend(run, call, is_outside=not is_standard and Held.BLOCK in values)
        item = standard.held(of) or standard.subscript(of)
        if item and (item.cls or run.outside.is_owner(item)) and not item.pointers and Held.BLOCK in values:
            built = EvaluatedCall(call.node, item.last, call.arguments[standard.is_map(of) :], (call.node,))
            values = [objects.build_from(run, built, item)]
        if Held.OWNER in values:
            run.keep(line, "a smart pointer")
        if any(map(run.is_inside, values)) and at[0] not in (INSIDE, BUNDLED):
            callee = call.node.callee if isinstance(call.node, ir.Call) else None
            run.note(line, "it is put in {}", callee.base if isinstance(callee, ir.Member) else None)
            state.cells[at] = Held.BUNDLE
        return None
    if call.name == "swap" and call.arguments:
        state.cells.update(dict.fromkeys((at, call.arguments[0].at), Held.BUNDLE))
    if at == (INSIDE,):
        return None if is_standard else lend(run, call)
    if held is Held.BLOCK:  # an atomic or an optional
        return held
    return {"empty": ZERO, "size": NONZERO}.get(call.name, Held.BUNDLE) if held is Held.BUNDLE else None


def _smart_pointer(run: BlockExecution, call: EvaluatedCall, at: Location, selection: Selection) -> Value:
    state = run.state
    if call.name == "reset" and call.arguments and isinstance(call.arguments[0].value, Held) and selection.receiver:
        has_deleter = [each.value for each in call.arguments] != [Held.BLOCK]
        run.store(at, objects.own(run, call.node, selection.receiver, has_deleter), call.node.line)
        return None
    if state.read(at) is not Held.OWNER:
        return None
    if call.name == "release":
        state.cells[at], state.release = ZERO, None
        run.note(call.node.line, "the smart pointer gives it up")
    elif call.name != "get":
        run.keep(call.node.line, "a smart pointer")
    return Held.BLOCK
