"""What each statement does to the block."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Scoped
from valhalla_audit.flow.outside import NEW, NEW_ARRAY, family_of
from valhalla_audit.flow.ownership import closures, objects, origins, transitions
from valhalla_audit.flow.ownership.calls import evaluate_call
from valhalla_audit.flow.ownership.state import KEPT, LIVE, RELEASED, TAKES, BlockState, is_local
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.evaluation import PathEndError
from valhalla_audit.flow.paths.execution import Execution
from valhalla_audit.flow.paths.routines import lambda_of
from valhalla_audit.flow.paths.values import (
    ELEMENT,
    INSIDE,
    NONZERO,
    TARGET,
    WATCHED,
    Address,
    Copy,
    Held,
    Interior,
    Known,
    Location,
    ScopeGuard,
    Value,
    compare,
)
from valhalla_audit.link.cpp.users import is_same

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.query import BlockQuery

_SET_IN_A_VIEW = ("buf", "obj")  # code tests these to learn whether a `Py_buffer` was filled


class BlockExecution(Execution[BlockState]):
    """The transfer function of ownership."""

    query: BlockQuery

    def keep(self, line: int, owner: str) -> NoReturn:
        """End the path: an owner, such as a smart pointer, takes the block over."""
        if self.state.phase == LIVE:
            self.note(line, f"{owner} {TAKES}", kind="disposal")
            self.state.owner = owner
        self.state.phase = KEPT if self.state.phase == LIVE else self.state.phase
        raise PathEndError

    # Expressions

    def call(self, node: ir.Call) -> Value:
        return origins.begin(self, node) if self._is_origin(node) else evaluate_call(self, node)

    def _is_origin(self, node: ir.Node) -> bool:
        return not self.state.phase and node in self.query.origins

    def other(self, node: ir.Expression) -> Value:
        if isinstance(node, ir.New | ir.Delete) and self._is_origin(node):
            return origins.begin(self, node)
        if self.quiet:
            return super().other(node)
        match node:
            case ir.Lambda():
                closures.hand_over(self, node)
            case ir.New():
                if not family_of(node) and isinstance(placed := self.value(node.placement[0]), Held):
                    return placed
                made = objects.build_on_heap(self, node, self.reading.type(node.type), node.arguments)
                return made if isinstance(made, Copy) else None
            case ir.Braces():
                return objects.build(self, node, self.reading.type(node.type) if node.type else None, node.items)
            case ir.Delete():
                self._delete(node, self.value(node.operand))
        return super().other(node)

    def _delete(self, node: ir.Delete, value: Value) -> None:
        if isinstance(value, Copy) and self.state.holders(at := (*value.location, TARGET)) and not node.array:
            objects.destroy(self, node, self.reading.type_of(node.operand), at)
        else:
            transitions.release(self, node, value, *(("delete[]", NEW_ARRAY) if node.array else ("delete", NEW)))

    def value(self, node: ir.Expression) -> Value:
        if type(node) is ir.Name and node.text == self.query.singleton:
            return Held.BLOCK
        value = super().value(node)
        if type(node) is ir.Member and node.name in _SET_IN_A_VIEW and self.query.family in self.outside.by_address:
            return NONZERO if isinstance(value, Copy) and self.state.holders(value.location[:-1]) else value
        return value

    def decide(self, op: str, left: Value, right: Value) -> bool | None:
        """Take the block to differ from the function's other pointers. A path on which it does not is not followed."""
        other = right if left is Held.BLOCK else left if right is Held.BLOCK else None
        is_named = isinstance(other, Copy) and (is_local(other.location) or bool(self.query.counting))
        if op in ("==", "!=") and (is_named or isinstance(other, Address)) and not self.query.watched:
            return op == "!="
        if self.query.singleton and isinstance(other, Known) and other.name == self.query.singleton:
            return compare(op, Held.BLOCK, Held.BLOCK)
        return super().decide(op, left, right)

    def dereference(self, pointer: ir.Expression) -> None:
        transitions.use(self, pointer.line, "{} is dereferenced", pointer)

    # Locations

    def variable(self, node: ir.Name) -> Location:
        if node.text == self.query.singleton:
            return (node.text,)
        return (WATCHED,) if self._is_watched(node, node.last) else super().variable(node)

    def member(self, node: ir.Member) -> Location:
        return (WATCHED,) if self._is_watched(node, node.name) else super().member(node)

    def _is_watched(self, node: ir.Expression, name: str) -> bool:
        watched: Variable | None = self.query.watched
        if watched is None or watched.name != name:
            return False
        return any(is_same(self.reading.cpp, each, watched) for each in self.reading.find(node).variables)

    def initialise(self, at: Location, target: ir.Expression, value: Value) -> None:
        if value is Held.BLOCK:
            value = objects.converted(self, target)
        objects.reassign(self, at, target)
        if isinstance(value, Held) and (len(at) > 1 or not isinstance(at[0], ir.Declare)):
            self.note(target.line, "it is stored in {}", target)
        self.store(at, value, target.line)

    def store(self, at: Location, value: Value, line: int) -> None:
        state = self.state
        if value is Held.OWNER and not (len(at) == 1 and isinstance(at[0], ir.Declare)):
            self.keep(line, "a smart pointer")
        if at[0] == WATCHED and at[-1] != ELEMENT:  # the search goes on, to see what is done with the next value
            state.displaced = state.displaced or state.phase == LIVE
            return
        if self.query.counting and (value is Held.BUNDLE or (ELEMENT in at and self.is_inside(value))):
            state.reasons |= {Reason.IN_CONTAINER}
        was_held = bool(state.holders(at))
        super().store(
            at, None if value is Interior.POINTER and not is_local(at) and at != self.routine.result else value, line
        )
        if was_held and state.phase == LIVE and not state.holders():
            self.note(line, "the last pointer to it is overwritten", kind="overwrite")

    # Statements

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Initialise) and not self.quiet:
            objects.initialise_part(self, node)
        super().statement(node)

    def give_back(self, node: ir.Return, value: Value) -> None:
        if value == Copy((INSIDE,)) and self._returns_reference():
            value = Held.BLOCK
        is_pointer = value is Interior.POINTER or (value is Held.BLOCK and self.query.family in self.outside.pointers)
        if is_pointer and node.value and not self.query.depth and self._result_type().count("*"):
            transitions.use(self, node.line, "{} is returned", node.value)
        super().give_back(node, value)

    def _returns_reference(self) -> bool:
        return type_name(self._result_type()).reference

    def _result_type(self) -> str:
        closure, cpp = self.routine.closure, self.reading.cpp
        function = closure or cpp.function_at(self.routine.path, self.routine.block.line)
        return function.returns if function else ""

    def declare(self, local: ir.Declare) -> None:
        phase = self.state.phase
        if lambda_of(ir.Name(local.line, local.name, local.name, local)) and not closures.is_guard_type(self, local):
            return
        if action := closures.guard_action(self, local):
            self.state.cells[self.routine.twin(local),] = ScopeGuard(action)
        else:
            super().declare(local)
        if local.static and not phase and self.state.phase == LIVE:
            self.keep(local.line, f"the static variable `{local.name}`")

    def construct(self, local: ir.Declare, given: tuple[ir.Expression, ...]) -> Value:
        return objects.build(self, local, self.reading.type_of(local), given)

    def end(self, scoped: Scoped) -> None:
        if isinstance(scoped, ir.Defer):
            closures.run_guard(self, lambda_of(scoped.action))
            return
        scoped = self.routine.twin(scoped)
        at = (scoped,)
        value = self.state.cells.get(at)
        if isinstance(value, ScopeGuard):
            del self.state.cells[at]
            closures.run_guard(self, value.action)
        elif isinstance(value, Address) and isinstance(value.location[0], ir.Expression):
            self.end_temporary(value.location[0])
        was_held = bool(self.state.holders(at))
        if was_held and scoped.cleanup:
            self._clean_up(scoped)
        elif was_held and self.state.phase != RELEASED:
            objects.end_local(self, scoped)
        self.state.forget(at)
        if was_held and not self.state.holders() and self.state.phase == LIVE:
            self.note(self.point.line, f"`{scoped.name}`, the last pointer to it, goes out of scope")

    def _clean_up(self, local: ir.Declare) -> None:
        line = self.point.line
        address = ir.Unary(line, "&", ir.Name(line, local.name, local.name, local))
        quiet, self.quiet = self.quiet, False
        evaluate_call(self, ir.Call(line, ir.Name(line, local.cleanup, local.cleanup), (address,)))
        self.quiet = quiet

    def end_temporary(self, node: ir.Node) -> None:
        objects.end_temporary(self, node)
