"""What the standard library, and other code outside the tree, does with the block's pointer."""

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership import objects
from valhalla_audit.flow.ownership.evaluation import Evaluation
from valhalla_audit.flow.ownership.routines import lambda_of
from valhalla_audit.flow.ownership.summaries import Invocation, lend
from valhalla_audit.flow.ownership.values import BUNDLED, INSIDE, NONZERO, ZERO, Address, Held, Location, Value
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.reading import Selection
from valhalla_audit.link.cpp.writes import INSERTING

NEVER_RETURN = frozenset({
    "exit", "_exit", "_Exit", "quick_exit", "abort", "terminate", "unreachable", "longjmp", "__builtin_unreachable",
    "__builtin_trap", "__assert_fail",
})  # fmt: skip

_STORING = INSERTING | {"resize", "store", "exchange"}
_BUNDLING = frozenset({"make_pair", "make_tuple", "make_optional", "forward_as_tuple", "get", "begin", "end", "find"})
_GIVE_BACK_FIRST = frozenset({"memcpy", "memmove", "memset", "strcpy", "strncpy", "strcat", "strncat", "launder"})
_SEARCHING = frozenset({"for_each", "find_if", "any_of", "all_of", "none_of", "count", "count_if", "remove_if"})


def call(run: Evaluation, call: Invocation, selection: Selection) -> Value:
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
    # Given the pointer's own address, even `memcpy` can keep it.
    is_copied = any(isinstance(each.value, Address) and each.value.location in run.state.holders() for each in given)
    is_moved = name in ("copy", "copy_n", "transform") and any(each.value is Held.BUNDLE for each in given)
    if is_copied or is_moved or not (name in _GIVE_BACK_FIRST or run.analysis.families.borrows(name)):
        return lend(run, call)
    return given[0].value if name in _GIVE_BACK_FIRST else None


def _method(run: Evaluation, call: Invocation, at: Location, selection: Selection) -> Value:
    state, of, line = run.state, selection.receiver, call.node.line
    held = state.read(at)
    values = [each.value for each in call.arguments]
    if held is Held.OWNER or run.analysis.families.is_owner(of):
        return _smart_pointer(run, call, at, selection)
    if of and (standard.category(of) == "string" or "stream" in of.last):
        return None
    is_standard = of is not None and standard.is_standard(of)
    if any(map(state.carries, values)) and (call.name in _STORING or not is_standard):
        if not is_standard or of is None or not (standard.is_container(of) or standard.held(of)):
            return lend(run, call)
        item = standard.subscript(of)
        if item and (item.cls or run.analysis.families.is_owner(item)) and not item.pointers and Held.BLOCK in values:
            built = Invocation(call.node, item.last, call.arguments[item != standard.element(of) :], (call.node,))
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


def _smart_pointer(run: Evaluation, call: Invocation, at: Location, selection: Selection) -> Value:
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
