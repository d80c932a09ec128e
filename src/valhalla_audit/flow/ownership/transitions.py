"""The steps of a block's state machine: it is released, given away, counted once more, or used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NoReturn

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.ownership.state import KEPT, LIVE, RELEASED, TAKES, Misuse, Release
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.values import TARGET, Copy, Held, Value

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.execution import BlockExecution

MAX_COUNT = 3  # of the references that one function holds, or owes; a loop could add one each round


def release(run: BlockExecution, node: ir.Expression, value: Value, api: str, family: str) -> None:
    """A value is released by a function of some family."""
    state, query = run.state, run.query
    if isinstance(value, Copy) and state.holders((*value.location, TARGET)):
        _release_holder(run, node, value, family)
        return
    is_foreign = family != query.family
    if not isinstance(value, Held) or (is_foreign and value is Held.BUNDLE):
        return
    if is_foreign and (query.counting or family in run.outside.counted):  # an object in memory of its own making
        run.doubt(node.line, f"`{api}` may release it")
        return
    if is_foreign and run.routine.has_rival_macro(node.line):
        family = query.family
    done = Release(run.routine.path, node.line, api, family)
    if query.counting and value is Held.BLOCK:
        if not state.is_gone and state.count > 0:
            state.release = done
        drop(run, node)
        return
    if state.phase == RELEASED:
        if value is Held.BLOCK:
            _misuse(run, "release", node.line, "{} releases it again", node)
        return
    run.note(node.line, "{} releases it", node, "disposal")
    state.phase, state.release = RELEASED, done
    if value is Held.BUNDLE:
        forget_pointers(run)


def _release_holder(run: BlockExecution, node: ir.Expression, value: Copy, family: str) -> None:
    """An object is freed that has the pointer in a field. A dropped reference leaves that to the object's own code."""
    state, at = run.state, (*value.location, TARGET)
    releaser = run.outside.releasers.of(run.reading, node) if isinstance(node, ir.Call) else None
    if releaser and family in run.outside.pointers and (releaser.destroys or family not in run.outside.counted):
        fields = [each for each in state.holders(at) if state.cells[each] is Held.BLOCK]
        for each in fields:
            del state.cells[each]
        if fields and state.phase == LIVE and not state.holders():
            state.abrupt = True
            run.note(node.line, "{} frees the object that has the last pointer to it", node)


def drop(run: BlockExecution, node: ir.Expression) -> None:
    """A reference to a counted object is dropped."""
    state = run.state
    if state.is_gone or (run.query.counting == "exact" and state.count <= 0):
        note = "{} drops a reference that the function does not own" if state.shared else "{} releases it again"
        _misuse(run, "release", node.line, note, node)
    run.note(node.line, "{} releases it" if state.count == 1 else "{} drops one reference to it", node, "disposal")
    recount(run, state.count - 1)


def give(run: BlockExecution, node: ir.Node, taker: str, value: Value) -> None:
    """Other code takes the block over. Of a counted object it takes one reference, and the path goes on."""
    state = run.state
    if value is Held.BLOCK:
        use(run, node.line, f"it is given to {taker}")
    if not run.query.counting or value is not Held.BLOCK:
        run.keep(node.line, taker)
    run.note(node.line, f"{taker} {TAKES}", kind="disposal")
    state.shared, state.owner = True, taker
    recount(run, state.count - 1)


def take(run: BlockExecution, node: ir.Expression) -> None:
    """One more reference to a counted object is taken."""
    use(run, node.line, "{} takes a reference to it", node)
    run.note(node.line, "{} takes another reference to it" if run.state.count > 0 else "{} takes a reference", node)
    recount(run, run.state.count + 1)


def recount(run: BlockExecution, count: int) -> None:
    """Set the count of references that the function owns, and the phase that follows from it."""
    state, counting = run.state, run.query.counting
    state.count = count
    if abs(count) > MAX_COUNT:
        run.doubt(run.point.line, "too many references to it are taken or dropped here")
        state.count, state.phase = 1, LIVE
        forget_pointers(run)
    elif counting == "least" and not count:
        state.phase = KEPT if state.owner else RELEASED
        forget_pointers(run)
    elif counting == "exact":
        state.phase = LIVE if count > 0 else RELEASED


def use(run: BlockExecution, line: int, note: str, about: ir.Expression | None = None) -> None:
    """The block is used, which is a misuse if it is gone."""
    if run.state.is_gone:
        _misuse(run, "use", line, note, about)


def forget_pointers(run: BlockExecution) -> None:
    state = run.state
    for at in state.holders() + state.interiors():
        del state.cells[at]


def _misuse(
    run: BlockExecution, kind: Literal["release", "use"], line: int, note: str, about: ir.Expression | None
) -> NoReturn:
    run.note(line, note, about)
    run.state.misuse = Misuse(kind, line)
    raise PathEndError
