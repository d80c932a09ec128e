"""The values of one function, each linked to those that it is made from and to those made from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from valhalla_audit.templates.numerics import Meaning

# An `input` was set before the function ran. A `merge` is one of several, by the path taken. A `carried` value may
# be left from a loop's last round. What a `call` or any `other` operation makes of its operands is not known.
Operation = Meaning | Literal["constant", "input", "merge", "carried", "call", "other"]
OPERATORS: dict[str, Operation] = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power",
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), "compare"),
}  # fmt: skip
UNCHANGING = frozenset({"copy", "cast", "merge", "carried"})


class DataNode(Struct, eq=False):
    """One value in a function: an input, a constant, or the result of an operation on other values.

    `name` is the call, operator or variable as written, and `variable` the first that the value is stored in.

    An array and its elements are one value. `format` is empty when it is not known. A value is not `certain` when a
    test that could not be decided may keep these types from it.
    """

    operation: Operation
    name: str
    line: int
    operands: tuple[DataNode, ...] = ()
    format: str = ""
    number: float | None = None
    variable: str = ""
    rounding: str = ""  # of a cast
    dropped_axis: int | None = None  # of a reduction whose result has one axis fewer
    accumulates: bool = False  # an addition to its own result of the last round
    certain: bool = True
    users: list[DataNode] = []

    def __repr__(self) -> str:
        return f"<{self.operation} {self.name} at {self.line}>"

    def sources(self, through: Callable[[DataNode], bool] | None = None) -> Iterator[DataNode]:
        """This value and all that it is made from, nearest first, looking only behind those that `through` allows."""
        found, seen = [self], {self}
        for value in found:
            yield value
            if through is None or through(value):
                found += [each for each in dict.fromkeys(value.operands) if each not in seen]
                seen.update(value.operands)

    def origins(self) -> list[DataNode]:
        """What this may be, once copies, casts and joined paths are seen through."""
        found = self.sources(lambda value: value.operation in UNCHANGING)
        return [value for value in found if value.operation not in UNCHANGING]


class ValueTracer:
    """Runs through a function once, keeping the value of each variable. A language supplies the walk."""

    def __init__(self) -> None:
        self.values: list[DataNode] = []
        self._held: dict[str, DataNode] = {}
        self._inputs: dict[str, DataNode] = {}
        self._has_left = False
        self._certain = True

    def _make(
        self, operation: Operation, name: str, line: int, operands: Sequence[DataNode] = (), format: str = ""
    ) -> DataNode:
        value = DataNode(operation, name, line, tuple(operands), format, certain=self._certain)
        if operation in ("copy", "cast") and len(operands) == 1:
            value.number = operands[0].number
        for operand in operands:
            operand.users.append(value)
        self.values.append(value)
        return value

    def _constant(self, number: float, name: str, line: int, format: str = "") -> DataNode:
        value = self._make("constant", name, line, (), format)
        value.number = number
        return value

    def _input(self, place: str, line: int) -> DataNode:
        if place not in self._inputs:
            self._inputs[place] = self._make("input", place, line)
            self._inputs[place].variable = place
        return self._inputs[place]

    def _store(self, place: str, value: DataNode) -> None:
        value.variable = value.variable or place
        self._held[place] = value

    def _branches(self, arms: Iterable[Callable[[], object]], line: int) -> None:
        """Run alternatives from the same state, and join those that come to their end."""
        before, ends = self._held, []
        for arm in arms:
            self._held, self._has_left = dict(before), False
            arm()
            if not self._has_left:
                ends.append(self._held)
        self._held, self._has_left = self._joined(ends, line) if ends else before, not ends

    def _joined(self, states: Sequence[dict[str, DataNode]], line: int) -> dict[str, DataNode]:
        joined = dict(states[0])
        for place in dict.fromkeys(place for state in states for place in state) if states[1:] else ():
            if any(state.get(place) is not joined.get(place) for state in states):
                options = dict.fromkeys(state.get(place) or self._input(place, line) for state in states)
                joined[place] = self._make("merge", place, line, list(options))
        return joined

    def _repeat(self, changed: Iterable[str], body: Callable[[], object], line: int) -> None:
        """Run a loop's body once, for any round. `changed` are the variables that it writes."""
        before = dict(self._held)
        for place in changed:
            self._held[place] = self._make("carried", place, line, [before.get(place) or self._input(place, line)])
        body()
        self._held, self._has_left = self._joined([before, self._held], line), False
