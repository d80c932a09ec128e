"""Memoise recursive questions, with what each answer read, so that no answer depends on what was asked before.

A resolver keeps its answers here and nowhere else. A hit passes the answer's inputs on to the asker, so a value that
`derived.py` stores rests on all that it would have read had nothing been remembered. A plain dictionary hides them.

An answer is what plain recursion would give if it fell back on meeting a question that is already open, and on
following too many nested calls. A kept answer is reused only where working it out again would give the same.

The limits do not depend on it either. An answer keeps its height, so depth counts what was kept as well. Work is
counted since the memo was last empty: when it runs out, the memo is emptied, and only a question that runs out of it
alone is given up.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple, cast

from msgspec import Struct

from valhalla_audit.index.reads import Accrued, Deferred, Read, Recorder, inputs_of

MAX_OPEN = 1000  # past this a whole question is given up; code that people write stays far below it
_CYCLIC_WORK = 20  # an answer in a cycle is seldom reused, so many of them are the first sign of a search without end
_NEVER = sys.maxsize

Kind = Literal["step", "call", "fact"]
"""A `call` uses up one of the nested calls. A `fact` is the same wherever it is asked, so it starts with all."""

_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


class _Rule(Struct, frozen=True):
    kind: Kind
    circular: object
    too_deep: object


class _Entry(Read):
    """An answer, and what it depends on besides its question and its inputs.

    It followed `calls` nested calls, and was `cut` if it wanted more. `rests_on` is the position of the outermost
    open question that it met, and `cycles` are the questions under it that met one. The longest chain of questions
    under it has `height` links. With `needs` calls left it can be reused without a further look.
    """

    memo: Memo | None = None
    answer: Any = None
    calls: int = 0
    cut: bool = False
    rests_on: int = MAX_OPEN
    cycles: frozenset[Hashable] = frozenset()
    height: int = 0
    needs: int = _NEVER


class _OverworkedError(Exception):
    pass


class _TooHighError(_OverworkedError):
    """The chain of questions under one is too long, whatever else is open and however much work is left."""


class Memo:
    """`max_calls` bounds nested calls, and `max_work` the questions under any one.

    An answer that goes unused while a whole `generation` of others is kept is dropped. That suits only answers which
    equal those that would be worked out again.
    """

    def __init__(
        self, recorder: Recorder, max_calls: int = MAX_OPEN, max_work: int = _NEVER, generation: int = _NEVER
    ) -> None:
        self.recorder = recorder
        self.settled: dict[Hashable, _Entry] = {}
        self.calls_left = self._max_calls = max_calls
        self._max_work = max_work
        self.empties_itself = max_work != _NEVER
        self._generation = generation
        self._older: dict[Hashable, _Entry] = {}
        self._provisional: dict[Hashable, _Entry] = {}
        self._given_up: dict[Hashable, Read] = {}
        self._too_high: dict[Hashable, Read] = {}  # or each later link of a long chain would walk all of it again
        self._open: dict[Hashable, int] = {}
        self._work = 0

    def ask(self, question: tuple[Any, ...], rule: _Rule) -> Any:
        """The answer to `(function, *arguments)`."""
        entry = self._entry(question, rule) if self._open else self._outermost(question, rule)
        self.recorder.current.add(entry)
        return entry.answer

    def within(self, calls: int, find: Callable[[*_Arguments], _Answer], *arguments: *_Arguments) -> _Answer:
        """An answer found with fewer nested calls, for a use where a vaguer one will do."""
        left, self.calls_left = self.calls_left, min(self.calls_left, calls)
        try:
            return find(*arguments)
        finally:
            self.calls_left = left

    def forget(self) -> None:
        """Give the memory back. For use between questions."""
        self.settled.clear()
        self._older.clear()
        self._work = 0

    def _outermost(self, question: tuple[Any, ...], rule: _Rule) -> _Entry:
        if self._given_up and question in self._given_up:
            return _Entry(self._given_up[question].inputs, self, rule.too_deep)
        if len(self.settled) > self._generation:
            self._older, self.settled = self.settled, {}
        was_empty, outer = not self._work, self.recorder.current
        abandoned = self.recorder.current = set()
        try:
            return self._entry(question, rule)
        except (_OverworkedError, RecursionError):
            self._provisional.clear()
            if self._work > self._max_work:
                self.forget()
                if not was_empty:
                    return self._outermost(question, rule)
            self._given_up[question] = Read(tuple(inputs_of(abandoned)))
            return self._outermost(question, rule)
        finally:
            self._provisional.clear()
            self.recorder.current = outer

    def _entry(self, question: tuple[Any, ...], rule: _Rule) -> _Entry:
        left = self._max_calls if rule.kind == "fact" else self.calls_left
        known = self.settled.get(question)
        if known is None and self._older and (known := self._older.pop(question, None)):
            self.settled[question] = known
        if known and known.calls <= left and self._holds(known):
            return known
        if question in self._open:
            return _Entry((), self, rule.circular, rests_on=self._open[question])
        if rule.kind == "call" and not left:
            return _Entry((), self, rule.too_deep, cut=True)
        if self._provisional and (known := self._provisional.get((question, left))):
            return known
        known = self.settled.get((question, left))
        return known if known and self._holds(known) else self._computed(question, rule, left)

    def _holds(self, entry: _Entry) -> bool:
        return not entry.cycles or self._open.keys().isdisjoint(entry.cycles)

    def _computed(self, question: tuple[Any, ...], rule: _Rule, left: int) -> _Entry:
        position, provisional, outer_left = len(self._open), len(self._provisional), self.calls_left
        self._work += 1
        if position == MAX_OPEN or self._work > self._max_work:
            raise _OverworkedError
        recorder, is_call = self.recorder, rule.kind == "call"
        if self._too_high and (read := self._too_high.get((question, left))):
            recorder.current.add(read)
            raise _TooHighError
        outer = recorder.current
        reads = recorder.current = set()
        self._open[question] = position
        self.calls_left = left - is_call
        try:
            entry = self._summed(question[0](*question[1:]), reads)
        except (_OverworkedError, RecursionError) as error:
            outer |= reads
            if type(error) is not _TooHighError:
                raise
            if any(type(each) is _Entry and (each.cycles or each.rests_on < MAX_OPEN) for each in reads):
                raise _OverworkedError from None  # with other questions open, it might have been shorter
            self._too_high[question, left] = Read(tuple(inputs_of(reads)))
            raise
        finally:
            self.calls_left, recorder.current = outer_left, outer
            del self._open[question]
        entry.calls += is_call
        if rule.kind == "fact":
            entry.calls, entry.cut = 0, False
        if entry.rests_on <= position:
            entry.cycles |= {question}
        if entry.cycles:
            self._work += _CYCLIC_WORK
        if entry.rests_on < position:
            self._provisional[question, left] = entry
            return entry
        while len(self._provisional) > provisional:
            self._provisional.popitem()
        entry.rests_on, entry.needs = MAX_OPEN, _NEVER if entry.cycles else entry.calls
        self.settled[(question, left) if entry.cut else question] = entry
        return entry

    def _summed(self, answer: object, reads: set[Read | Deferred | Accrued]) -> _Entry:
        entry, height = _Entry((), self, answer), -1
        largest: tuple[int, ...] = ()
        is_one = True  # whether `largest` has all the inputs, as it often does, so that the tuple can be shared
        for each in reads:
            if type(each) is _Entry:
                if each.memo is self:
                    if each.height > height:
                        height = each.height
                    if each.needs:
                        entry.calls = max(entry.calls, each.calls)
                        entry.rests_on = min(entry.rests_on, each.rests_on)
                        entry.cycles = entry.cycles | each.cycles if each.cycles else entry.cycles
                    if each.cut:
                        entry.cut = True
            elif type(each) is not Read:
                is_one = False
                continue
            if (inputs := each.inputs) and inputs is not largest:
                is_one = is_one and not largest
                if len(inputs) > len(largest):
                    largest = inputs
        entry.height = height + 1
        if entry.height >= MAX_OPEN:
            raise _TooHighError
        every = largest if is_one else inputs_of(reads)
        entry.inputs = largest if len(every) == len(largest) else tuple(every)
        return entry


class _Remembers(Protocol):
    @property
    def memo(self) -> Memo: ...


_Owner = TypeVar("_Owner", bound=_Remembers)


def memoised(
    kind: Kind, circular: object, too_deep: object = None
) -> Callable[[Callable[[_Owner, *_Arguments], _Answer]], Callable[[_Owner, *_Arguments], _Answer]]:
    """Send a method's calls through its owner's `memo`. The arguments are positional and hashable.

    `circular` answers a question that is asked while it is open, and `too_deep`, by default the same, one past a limit.
    """
    rule = _Rule(kind, circular, circular if too_deep is None else too_deep)

    def decorate(method: Callable[[_Owner, *_Arguments], _Answer]) -> Callable[[_Owner, *_Arguments], _Answer]:
        @wraps(method)
        def asking(*arguments: Any) -> Any:
            memo, question = arguments[0].memo, (method, *arguments)
            known = memo.settled.get(question)
            if known is None or known.needs > memo.calls_left:
                return memo.ask(question, rule)
            memo.recorder.current.add(known)
            return known.answer

        return cast("Callable[[_Owner, *_Arguments], _Answer]", asking)

    return decorate
