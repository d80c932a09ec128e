"""Evaluate expressions on one path. Where a path forks, a script says which way this run goes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NoReturn

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.ownership.routines import words_of
from valhalla_audit.flow.ownership.state import TAKES, Event, EventKind, State, quoted
from valhalla_audit.flow.ownership.values import (
    BUNDLED,
    ELEMENT,
    INSIDE,
    MURKY,
    NONZERO,
    TARGET,
    TESTED,
    THIS,
    WATCHED,
    ZERO,
    Address,
    Copy,
    Held,
    Known,
    Location,
    Part,
    Value,
    compare,
    is_exact,
    is_telling,
)
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import apply, combine, constant
from valhalla_audit.link.cpp.passing import Access, of_extraction
from valhalla_audit.link.cpp.users import is_same
from valhalla_audit.link.cpp.words import any_of, line_spells
from valhalla_audit.model.anchors import Step

if TYPE_CHECKING:
    from valhalla_audit.flow.ownership.exploration import Exploration

MAX_STEPS = 8  # of a location; a list that is walked in a loop would add one each round

_OPPOSITES = {"!=": "==", ">=": "<", "<=": ">"}
_COMPARISONS = frozenset({*_OPPOSITES, *_OPPOSITES.values()})


class PathEndError(Exception):
    """The path goes no further: the program ends, the path cannot be taken, or the block's fate is settled."""


class Evaluation(ABC):
    """A point is `quiet` when none of its identifiers leads to the block, so that its calls need not be resolved."""

    def __init__(self, exploration: Exploration, point: Point, state: State, script: list[int]) -> None:
        self.analysis = exploration.analysis
        self.routine = exploration.routine
        self.reading = exploration.routine.reading
        self.quest = exploration.quest
        self.point = point
        self.state = state
        self.untried: list[list[int]] = []
        self.temporaries: list[ir.Node] = []
        self.has_called = False
        self.quiet = point not in exploration.origins and not self.reaches_block(self.routine.words[point.number])
        self._script = script
        self._chosen: list[int] = []

    @abstractmethod
    def call(self, node: ir.Call | ir.New) -> Value: ...

    @abstractmethod
    def closure(self, node: ir.Lambda) -> None: ...

    @abstractmethod
    def initialise(self, at: Location, target: ir.Expression, value: Value) -> None: ...

    # The path

    def choose(self, ways: int) -> int:
        position = len(self._chosen)
        if position < len(self._script):
            self._chosen.append(self._script[position])
        else:
            self.untried += [[*self._chosen, way] for way in range(1, ways)]
            self._chosen.append(0)
        return self._chosen[-1]

    @property
    def has_chosen(self) -> bool:
        return bool(self._chosen)

    def note(self, line: int, note: str, about: ir.Expression | None = None, kind: EventKind = "step") -> None:
        if self.state.phase != "before":
            self.state.trail = Event(self.state.trail, self.routine.path, line, note, about, kind)

    def doubt(self, line: int, why: str) -> None:
        self.state.doubt = self.state.doubt or Step(self.routine.path, line, why)

    def keep(self, line: int, owner: str) -> NoReturn:
        if self.state.phase == "live":
            self.note(line, f"{owner} {TAKES}", kind="disposal")
            self.state.phase, self.state.owner = "kept", owner
        raise PathEndError

    def reaches_block(self, words: set[str]) -> bool:
        state, watched = self.state, self.quest.watched
        if state.phase == "before":
            return False
        if state.cells.get((THIS,)) or self.quest.thorough or (watched and watched.name in words):
            return True
        return not words.isdisjoint(state.words())

    # Locations

    def place(self, node: ir.Expression) -> Location:
        """Where an expression's value is. One that is nowhere is put in a temporary."""
        found: Location | None = None
        match node:
            case ir.Name(local=ir.Declare() as local):
                local = self.routine.twin(local)
                is_reference = "&" in local.type and type_name(local.type).reference
                found = self.state.target(self.state.read((local,))) if is_reference else (local,)
            case ir.Name():
                found = (THIS,) if node.text == "this" else self._variable(node)
            case ir.Member():
                found = self._member(node)
            case ir.Unary(op="*"):
                found = self.pointee(node.operand)
            case ir.Index():
                base = self.place(node.base)
                is_block = self.state.cells.get(base) in (Held.BLOCK, Held.OWNER)
                found = (INSIDE, ELEMENT) if is_block else (*base, Part(ELEMENT, self.reading, node.base))
            case ir.Cast():
                return self.place(node.operand)
            case ir.Call(callee=ir.Name() as name, arguments=(only,)) if name.last in self.analysis.families.casts:
                return self.place(only)
            case _:
                return self.temporary(node, self.value(node))
        return found if found and len(found) <= MAX_STEPS else self.temporary(node, None)

    def pointee(self, node: ir.Expression) -> Location:
        return self.state.target(self.value(node)) or self.temporary(node, None)

    def temporary(self, node: ir.Node, value: Value) -> Location:
        """An unknown result may be a reference, so what is stored in it is not lost with it."""
        self.temporaries.append(node)
        if isinstance(value, Copy):
            return value.location
        if value is None:
            return node, TARGET
        self.state.cells[node,] = value
        return (node,)

    def _variable(self, node: ir.Name) -> Location:
        found = self.reading.find(node)
        variable = next(iter(found.variables), None)
        if variable and self._is_watched(variable):
            return (WATCHED,)
        if variable and (not found.owner or variable.has(Trait.STATIC)):
            return (self.analysis.fixed.canonical(variable),)
        this = self.state.target(self.state.read((THIS,))) or (THIS, TARGET)
        return (*this, Part(node.last, self.reading, node))

    def _member(self, node: ir.Member) -> Location:
        watched = self.quest.watched
        if watched and watched.name == node.name and any(map(self._is_watched, self.reading.find(node).variables)):
            return (WATCHED,)
        base = self.pointee(node.base) if node.arrow else self.place(node.base)
        siblings = [at for at in self.state.holders(base) if len(at) == len(base) + 1 and at[-1] != node.name]
        return siblings[0] if siblings and self._is_union(node) else (*base, Part(node.name, self.reading, node))

    def _is_watched(self, variable: Variable) -> bool:
        watched = self.quest.watched
        return watched is not None and is_same(self.reading.cpp, variable, watched)

    def _is_union(self, node: ir.Member) -> bool:
        of = self.reading.receiver(node)
        if of is None or of.cls is None:
            return False
        return line_spells(self.reading.cpp, of.cls.path, of.cls.line, any_of("union"))

    def store(self, at: Location, value: Value, line: int) -> None:
        state = self.state
        if value is Held.OWNER and not (len(at) == 1 and isinstance(at[0], ir.Declare)):
            self.keep(line, "a smart pointer")
        if at[-1] == ELEMENT and at[0] not in (INSIDE, BUNDLED):
            if self.is_inside(value):
                state.cells[self._container(at)] = Held.BUNDLE
            return
        if at[0] == WATCHED:  # the search goes on, to see what is done with the field's next value
            state.weak = state.weak or state.phase == "live"
            return
        was_held = bool(state.holders(at))
        state.write(at, value)
        if was_held and state.phase == "live" and not state.holders():
            self.note(line, "the last pointer to it is overwritten", kind="overwrite")

    def is_inside(self, value: Value) -> bool:
        """Whether the pointer is the value, or part of it, and not only behind it."""
        if isinstance(value, Copy):
            return any(TARGET not in at[len(value.location) :] for at in self.state.holders(value.location))
        return isinstance(value, Held)

    def _container(self, at: Location) -> Location:
        while isinstance(element := at[-1], Part) and element == ELEMENT:
            at, base = at[:-1], element.node
            local = base.local if isinstance(base, ir.Name) else None
            of = element.reading.type_of(base)
            is_array = local is not None and "[" in local.type and local.parameter is None
            if not is_array and not (of and standard.is_container(of)):
                return self.state.target(self.state.read(at)) or at
        return at

    # Values

    def value(self, node: ir.Expression) -> Value:
        match node:
            case ir.Name() if not node.local and node.text != "this":
                return self.analysis.fixed.name(self.reading, node) or self.state.read(self.place(node))
            case ir.Name() | ir.Member() | ir.Index() | ir.Unary(op="*"):
                return self.state.read(self.place(node))
            case ir.Constant():
                number = constant(self.reading, node)
                return Known(number) if isinstance(number, int) else NONZERO if node.kind == "string" else None
            case ir.Cast():
                return self.value(node.operand)
            case ir.Call(callee=ir.Name() as name, arguments=(only,)) if name.last in self.analysis.families.casts:
                return self.value(only)
            case ir.Call() | ir.New():
                return self.call(node)
            case ir.Assign():
                return self._assign(node)
            case ir.Unary():
                return self._unary(node)
            case ir.Binary():
                return self._binary(node)
            case ir.Conditional():
                return self.value(node.then if self.truth(node.test) else node.otherwise)
            case ir.Designated():
                return self.value(node.value)
            case ir.Lambda():
                self.closure(node)
                return NONZERO
            case ir.Inline() | ir.Unparsed() if not self.quiet:
                self.doubt(node.line, "the code here is not understood")
        return self.other(node)

    @abstractmethod
    def other(self, node: ir.Expression) -> Value: ...

    def _assign(self, node: ir.Assign) -> Value:
        value = self.value(node.value)
        at = self.place(node.target)
        if node.op != "=":
            old = self.state.read(at)
            value = old if isinstance(old, Held) else MURKY if is_telling(value) or is_telling(old) else None
        self.initialise(at, node.target, value)
        return value

    def _unary(self, node: ir.Unary) -> Value:
        if node.op == "!":
            return self._logical(node)
        if node.op == "&":
            at = self.place(node.operand)
            return Held.BLOCK if at[0] == INSIDE else Held.BUNDLE if at[0] == BUNDLED else Address(at)
        value = self.value(node.operand)
        number = value.value if isinstance(value, Known) and value.equal else None
        if node.op in ("++", "--") and not isinstance(value, Held):
            # Counting to one is enough to see that a loop of one round has no second.
            is_first = (node.op, number) == ("++", 0) and self.quest.origin
            self.store(self.place(node.operand), Known(1) if is_first else None, node.line)
            return None
        folded = apply(node.op, number)
        return value if isinstance(value, Held) else Known(folded) if isinstance(folded, int) else None

    def _binary(self, node: ir.Binary) -> Value:
        if node.op in _COMPARISONS or node.op in ("&&", "||"):
            return self._logical(node)
        left, right = self.value(node.left), self.value(node.right)
        if node.op == ">>" and of_extraction(node, self.reading) is Access.WRITES:
            self.store(self.place(node.right), None, node.line)
        if node.op == ",":
            return right
        if isinstance(left, Held) != isinstance(right, Held) and node.op in ("+", "-", "&", "|"):
            return left if isinstance(left, Held) else right if node.op == "+" else None
        if isinstance(left, Known) and isinstance(right, Known) and left.equal and right.equal:
            number = combine(node.op, left.value, right.value)
            if isinstance(number, int) and number in (0, 1):
                return Known(number, telling=left.telling or right.telling)
        return MURKY if is_telling(left) or is_telling(right) else None

    def _logical(self, node: ir.Expression) -> Value:
        return Known(int(self.truth(node)))

    # Tests

    def truth(self, node: ir.Expression) -> bool:
        node = ir.bare(node)
        match node:
            case ir.Unary(op="!"):
                return not self.truth(node.operand)
            case ir.Binary(op="&&"):
                return self.truth(node.left) and self.truth(node.right)
            case ir.Binary(op="||"):
                return self.truth(node.left) or self.truth(node.right)
            case ir.Call(callee=ir.Name() as name, arguments=(tested, *_)) if name.text == "bool" or ir.is_hint(name):
                return self.truth(tested)
            case ir.Binary(op=op) if op in _COMPARISONS:
                left, right = self._operand(node.left), self._operand(node.right)
                text = (node.left, _OPPOSITES.get(op, op), node.right)
            case _:
                op, left, right = "!=", self._operand(node), ZERO
                text = (node, "==", ir.Constant(node.line, "number", "0"))
        answer = compare(op, self.state.resolved(left), self.state.resolved(right))
        if answer is None:
            answer = self._assume(ir.Binary(node.line, text[1], text[0], text[2]), left, right) != (op in _OPPOSITES)
            self.note(node.line, "{} is true" if answer else "{} is false", node, kind="branch")
        return answer

    def _operand(self, node: ir.Expression) -> Value:
        value = self.value(node)
        if self.state.phase == "before":
            return value
        if isinstance(value, Copy) and len(value.location) == 1 and isinstance(value.location[0], Variable):
            return self.analysis.fixed.never_written(value.location[0]) or value
        return self.analysis.fixed.result(self.reading, node) if value is None and isinstance(node, ir.Call) else value

    def _assume(self, test: ir.Binary, left: Value, right: Value) -> bool:
        """Take a test that cannot be decided one way, and the same way when it comes again."""
        cells = self.state.cells
        if is_telling(left) or is_telling(right):
            self.doubt(test.line, f"it cannot be told whether {quoted(test)} holds after the call")
        varying, fixed = (left, right) if isinstance(left, Copy) else (right, left)
        is_simple = test.op == "==" and isinstance(varying, Copy) and ELEMENT not in varying.location
        if is_simple and isinstance(varying, Copy) and isinstance(fixed, Known) and is_exact(fixed):
            answer = not self.choose(2)
            at = varying.location
            # What decides a loop is there to change, and may do so out of sight.
            if (answer or at not in cells) and (not self.point.repeats or at[1:] == ()) and not self.state.holders(at):
                cells[at] = structs.replace(fixed, equal=answer, assumed=True, telling=False)
            return answer
        if self.point.repeats or any(isinstance(each, ir.Call) and each.arguments for each in ir.walk(test)):
            return not self.choose(2)
        key = (TESTED, spell(test), *sorted(words_of(test) - {THIS}))
        if key not in cells:
            cells[key] = Known(int(not self.choose(2)))
        return cells[key] != ZERO
