"""Evaluate expressions on one path. Where a path forks, a script says which way this run goes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Generic

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.graph import Point
from valhalla_audit.flow.paths.confidence import Reason
from valhalla_audit.flow.paths.routines import words_of
from valhalla_audit.flow.paths.state import Event, EventKind, S, quoted
from valhalla_audit.flow.paths.values import (
    BUNDLED,
    ELEMENT,
    INSIDE,
    NONZERO,
    RAISED,
    TARGET,
    TESTED,
    THIS,
    UNKNOWN_STATUS,
    ZERO,
    Address,
    Copy,
    Held,
    Interior,
    Known,
    Location,
    Selector,
    Value,
    compare,
    is_exact,
    is_telling,
)
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import apply, combine, constant
from valhalla_audit.link.cpp.passing import Access, of_extraction
from valhalla_audit.link.cpp.words import any_of, line_spells
from valhalla_audit.model.anchors import Step

if TYPE_CHECKING:
    from valhalla_audit.flow.paths.exploration import Exploration

MAX_STEPS = 8  # of a location; a list that is walked in a loop would add one each round

_OPPOSITES = {"!=": "==", ">=": "<", "<=": ">"}
_COMPARISONS = frozenset({*_OPPOSITES, *_OPPOSITES.values()})


class PathEndError(Exception):
    """The path goes no further: the program ends, the path cannot be taken, or the query is settled on it."""


class ThrownError(Exception):
    """A callee leaves by an exception."""


class PathEvaluation(Generic[S]):
    """Evaluates the expressions of one point on one path, changing `state` as it goes.

    Where the path forks, `choose` follows `script`, and adds the scripts of the other ways to `untried`. The point is
    `quiet` when none of its identifiers leads to the followed pointer, so that its calls need not be resolved.
    """

    def __init__(self, exploration: Exploration[S], point: Point, state: S, script: list[int]) -> None:
        self.analysis = exploration.analysis
        self.outside = exploration.analysis.outside
        self.routine = exploration.routine
        self.reading = exploration.routine.reading
        self.query = exploration.query
        self.summary = exploration.summary
        self.point = point
        self.state = state
        self.untried: list[list[int]] = []
        self.temporaries: list[ir.Node] = []
        self.has_called = False
        self.quiet = point not in exploration.origins and not self.concerns(self.routine.words[point.number])
        self._script = script
        self._chosen: list[int] = []
        self._addressed: ir.Expression | None = None  # the dereference that stands under `&`, and so reads nothing

    # What a kind of bug may override

    def call(self, node: ir.Call) -> Value:
        raise NotImplementedError

    def dereference(self, pointer: ir.Expression) -> None:
        """The block is read or written through an expression."""

    def initialise(self, at: Location, target: ir.Expression, value: Value) -> None:
        self.store(at, value, target.line)

    def other(self, node: ir.Expression) -> Value:
        """The value of a kind of expression that is not worked out here."""
        if isinstance(node, ir.New):
            return None if node.placement else NONZERO
        is_size = isinstance(node, ir.Unevaluated) and node.spelled.startswith("sizeof")
        return NONZERO if is_size or isinstance(node, ir.Lambda) else None

    def decide(self, op: str, left: Value, right: Value) -> bool | None:
        """A comparison; None when it cannot be told."""
        return compare(op, self.state.resolved(left), self.state.resolved(right))

    # The path

    def choose(self, ways: int) -> int:
        """Fork the path: gives which of `ways` this run takes. The point is run again for each of the others."""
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
        """Add a step to the path as it is shown. A `{}` in `note` stands for `about`."""
        if self.state.phase:
            self.state.trail = Event(self.state.trail, self.routine.path, line, note, about, kind)

    def doubt(self, line: int, why: str) -> None:
        """Mark the path as one that proves nothing. The first reason is kept."""
        self.state.doubt = self.state.doubt or Step(self.routine.path, line, why)

    def concerns(self, words: set[str]) -> bool:
        """Whether code that has these identifiers can affect what is followed."""
        wanted = self.query.words(self.state) if self.state.phase else set()
        return wanted is None or not words.isdisjoint(wanted)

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
                found = (THIS,) if node.text == "this" else self.variable(node)
            case ir.Member():
                found = self.member(node)
            case ir.Unary(op="*"):
                found = self.pointee(node.operand)
            case ir.Index():
                base = self.place(node.base)
                if not self.quiet and not isinstance(node.index, ir.Name | ir.Constant | ir.Unary):
                    self.value(node.index)
                self._go_through(node.base, self.state.cells.get(base))
                is_block = self.state.cells.get(base) in (Held.BLOCK, Held.OWNER)
                found = (INSIDE, ELEMENT) if is_block else (*base, Selector(ELEMENT, self.reading, node.base))
            case ir.Cast():
                return self.place(node.operand)
            case ir.Call(callee=ir.Name() as name, arguments=(only,)) if name.last in self.outside.casts:
                return self.place(only)
            case _:
                return self.temporary(node, self.value(node))
        return found if found and len(found) <= MAX_STEPS else self.temporary(node, None)

    def pointee(self, node: ir.Expression) -> Location:
        value = self.value(node)
        self._go_through(node, value)
        return self.state.target(value) or self.temporary(node, None)

    def _go_through(self, pointer: ir.Expression, value: Value) -> None:
        if (value is Held.BLOCK or value is Interior.POINTER) and pointer is not self._addressed:
            self.dereference(pointer)

    def temporary(self, node: ir.Node, value: Value) -> Location:
        """An unknown result may be a reference, so what is stored in it is not lost with it."""
        self.temporaries.append(node)
        if isinstance(value, Copy):
            return value.location
        if value is None:
            return node, TARGET
        self.state.cells[node,] = value
        return (node,)

    def variable(self, node: ir.Name) -> Location:
        found = self.reading.find(node)
        variable = next(iter(found.variables), None)
        if variable and (not found.owner or variable.has(Trait.STATIC)):
            return (self.analysis.fixed.canonical(variable),)
        this = self.state.target(self.state.read((THIS,))) or (THIS, TARGET)
        return (*this, Selector(node.last, self.reading, node))

    def member(self, node: ir.Member) -> Location:
        base = self.pointee(node.base) if node.arrow else self.place(node.base)
        siblings = [at for at in self.state.holders(base) if len(at) == len(base) + 1 and at[-1] != node.name]
        return siblings[0] if siblings and self._is_union(node) else (*base, Selector(node.name, self.reading, node))

    def _is_union(self, node: ir.Member) -> bool:
        of = self.reading.receiver(node)
        if of is None or of.cls is None:
            return False
        return line_spells(self.reading.cpp, of.cls.path, of.cls.line, any_of("union"))

    def store(self, at: Location, value: Value, line: int) -> None:
        if at[-1] != ELEMENT or at[0] in (INSIDE, BUNDLED):
            self.state.write(at, value)
        elif self.is_inside(value):
            self.state.cells[self._container(at)] = Held.BUNDLE

    def is_inside(self, value: Value) -> bool:
        """Whether the pointer is the value, or part of it, and not only behind it."""
        if isinstance(value, Copy):
            return any(TARGET not in at[len(value.location) :] for at in self.state.holders(value.location))
        return isinstance(value, Held)

    def _container(self, at: Location) -> Location:
        while isinstance(element := at[-1], Selector) and element == ELEMENT:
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
            case ir.Call(callee=ir.Name() as name, arguments=(only,)) if name.last in self.outside.casts:
                return self.value(only)
            case ir.Call():
                return self._call(node)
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
            case ir.Inline() | ir.Unparsed() if not self.quiet:
                self.doubt(node.line, "the code here is not understood")
        self.has_called = self.has_called or isinstance(node, ir.New)
        return self.other(node)

    def folded(self, node: ir.Expression) -> Value:
        """As `value`, for one that is stored or tested: it is then worth asking if a call always gives one number."""
        value = self.value(node)
        is_open = value is None and self.state.phase and not self.query.coarse and not isinstance(node, ir.Name)
        return self.analysis.fixed.expression(self.reading, node) if is_open else value

    def _call(self, node: ir.Call) -> Value:
        name = node.callee.text.removeprefix("std::") if isinstance(node.callee, ir.Name) else ""
        if name in self.outside.exits and not (isinstance(node.callee, ir.Name) and node.callee.local):
            raise PathEndError
        if name in self.outside.error_tests and (RAISED,) in self.state.cells:
            return self.state.cells[RAISED,]
        self.has_called = True
        value = self.call(node)
        return ZERO if name in self.outside.raisers else value

    def _assign(self, node: ir.Assign) -> Value:
        value = self.folded(node.value)
        at = self.place(node.target)
        if node.op != "=":
            old = self.state.read(at)
            value = (
                old
                if isinstance(old, Held | Interior)
                else UNKNOWN_STATUS
                if is_telling(value) or is_telling(old)
                else None
            )
        self.initialise(at, node.target, value)
        return value

    def _unary(self, node: ir.Unary) -> Value:
        if node.op == "!":
            return self._logical(node)
        if node.op == "&":
            self._addressed = _pointer_under(node.operand)
            at = self.place(node.operand)
            return Held.BLOCK if at[0] == INSIDE else Held.BUNDLE if at[0] == BUNDLED else Address(at)
        value = self.value(node.operand)
        number = value.value if isinstance(value, Known) and value.equal else None
        if node.op in ("++", "--") and not isinstance(value, Held):
            # Counting to one is enough to see that a loop of one round has no second, and that no other is the first.
            is_counted = node.op == "++" and (number in (0, 1) or value == NONZERO) and self.query.origins
            self.store(
                self.place(node.operand), (NONZERO if number != 0 else Known(1)) if is_counted else None, node.line
            )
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
        if left is Interior.POINTER and right is not Interior.POINTER and node.op == "+":
            return left
        if isinstance(left, Known) and isinstance(right, Known) and left.equal and right.equal:
            number = combine(node.op, left.value, right.value)
            if isinstance(number, int) and number in (0, 1):
                return Known(number, telling=left.telling or right.telling)
        return UNKNOWN_STATUS if is_telling(left) or is_telling(right) else None

    def _logical(self, node: ir.Expression) -> Value:
        return Known(int(self.truth(node)))

    # Tests

    def truth(self, node: ir.Expression) -> bool:
        """Whether a test holds on this path. One that cannot be decided forks the path."""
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
        answer = self.decide(op, left, right)
        if answer is None:
            answer = self._assume(ir.Binary(node.line, text[1], text[0], text[2]), left, right) != (op in _OPPOSITES)
            self.note(node.line, "{} is true" if answer else "{} is false", node, kind="branch")
        return answer

    def _operand(self, node: ir.Expression) -> Value:
        value = self.folded(node)
        if isinstance(value, Copy) and self.state.phase and isinstance(root := value.location[0], Variable):
            return (len(value.location) == 1 and self.analysis.fixed.never_written(root)) or value
        return value

    def _assume(self, test: ir.Binary, left: Value, right: Value) -> bool:
        """Take a test that cannot be decided one way, and the same way when it comes again."""
        state, cells = self.state, self.state.cells
        state.abrupt = False  # what follows a jump is no longer sure to run
        if any(isinstance(each, Copy) and each.location in state.forgotten for each in (left, right)):
            state.reasons |= {Reason.UNDER_CONDITION} if state.phase else set()
        if is_telling(left) or is_telling(right):
            self.doubt(test.line, f"it cannot be told whether {quoted(test)} holds after the call")
        if self.query.coarse:  # it keeps no value from one point to the next
            return not self.choose(2)
        varying, fixed = (left, right) if isinstance(left, Copy) else (right, left)
        is_simple = test.op == "==" and isinstance(varying, Copy) and ELEMENT not in varying.location
        is_simple = is_simple and isinstance(varying, Copy) and not isinstance(varying.location[0], ir.Expression)
        if is_simple and isinstance(varying, Copy) and isinstance(fixed, Known) and is_exact(fixed):
            answer = not self.choose(2)
            at = varying.location
            # What decides a loop is there to change, and may do so out of sight.
            if (answer or at not in cells) and (not self.point.repeats or at[1:] == ()) and not self.state.holders(at):
                cells[at] = structs.replace(fixed, equal=answer, assumed=True, telling=False)
            return answer
        if self.point.repeats or any(map(self._may_vary, ir.walk(test))):
            return not self.choose(2)
        key = (TESTED, spell(test), *sorted(words_of(test) - {THIS}))
        if key not in cells:
            if key in state.forgotten and state.phase:
                state.reasons |= {Reason.UNDER_CONDITION}
            cells[key] = Known(int(not self.choose(2)))
            # What is below or above 0 is not 0.
            is_signed = cells[key] != ZERO and test.op != "==" and fixed == ZERO
            if is_signed and isinstance(varying, Copy) and len(varying.location) == 1:
                cells.setdefault(varying.location, structs.replace(NONZERO, assumed=True))
        return cells[key] != ZERO

    def _may_vary(self, node: ir.Node) -> bool:
        """A call without arguments is taken to ask for a setting, unless it is a listed one of the system."""
        return isinstance(node, ir.Call) and bool(node.arguments or self.outside.is_listed(ir.called_name(node)))


def _pointer_under(node: ir.Expression) -> ir.Expression | None:
    """The `p` of `p->a.b`, `p[i].a` or `*p`."""
    while isinstance(node, ir.Member) and not node.arrow:
        node = node.base
    return node.base if isinstance(node, ir.Member | ir.Index) else node.operand if isinstance(node, ir.Unary) else None
