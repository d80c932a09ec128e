"""Memoise recursive questions so that no answer depends on what was asked before.

An answer is what plain recursion would give if it fell back on meeting a question that is already open, and on
following more than `MAX_CALLS` nested calls. A stored answer is reused only where recomputing it would give the same.

The limits do not depend on it either. An answer keeps its height, so depth counts what was stored as well. Work is
counted since the memo was last empty: when it runs out, the memo is emptied, and only a question that runs out of it
alone is given up.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple, cast

from msgspec import Struct

MAX_CALLS = 5
GLANCED_CALLS = 1

# Past these a whole question is given up. Code that people write stays far below them.
MAX_OPEN = 1000
MAX_WORK = 250_000
_FRAMES_PER_QUESTION = 50

Kind = Literal["step", "call", "fact"]
"""A `call` uses up one of the nested calls. A `fact` is the same wherever it is asked, so it starts with all."""

_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


class _Rule(Struct, frozen=True):
    kind: Kind
    circular: object
    too_deep: object


class _Entry(Struct):
    """An answer, and what it depends on besides its question.

    It followed `calls` nested calls, and was `cut` if it wanted more. `rests_on` is the position of the outermost
    open question that it met, and `cycles` are the questions under it that met one. The longest chain of questions
    under it has `height` links.
    """

    answer: Any = None
    calls: int = 0
    cut: bool = False
    rests_on: int = MAX_OPEN
    cycles: frozenset[Hashable] = frozenset()
    height: int = 0


class _OverworkedError(Exception):
    pass


class Memo:
    def __init__(self) -> None:
        self._settled: dict[Hashable, _Entry] = {}
        self._provisional: dict[Hashable, _Entry] = {}
        self._given_up: set[Hashable] = set()
        self._open: dict[Hashable, int] = {}
        self._stack: list[_Entry] = []
        self._calls_left = MAX_CALLS
        self._work = 0

    def ask(self, question: tuple[Any, ...], rule: _Rule) -> Any:
        """The answer to `(function, *arguments)`."""
        known = self._settled.get(question)
        if known and not known.cycles and not known.calls:
            if self._stack and self._stack[-1].height <= known.height:
                self._stack[-1].height = known.height + 1
            return known.answer
        if not self._stack:
            return self._outermost(question, rule)
        entry, asker = self._entry(question, rule), self._stack[-1]
        asker.calls = max(asker.calls, entry.calls)
        asker.height = max(asker.height, entry.height + 1)
        asker.cut |= entry.cut
        if entry.cycles or entry.rests_on < MAX_OPEN:
            asker.rests_on = min(asker.rests_on, entry.rests_on)
            asker.cycles |= entry.cycles
        return entry.answer

    def glancing(self, find: Callable[[], _Answer]) -> _Answer:
        """An answer found with fewer nested calls, for a use where a vaguer one will do."""
        left, self._calls_left = self._calls_left, min(self._calls_left, GLANCED_CALLS)
        try:
            return find()
        finally:
            self._calls_left = left

    def _outermost(self, question: tuple[Any, ...], rule: _Rule) -> Any:
        was_empty, limit = not self._work, sys.getrecursionlimit()
        sys.setrecursionlimit(limit + MAX_OPEN * _FRAMES_PER_QUESTION)
        try:
            if not self._given_up or question not in self._given_up:
                return self._entry(question, rule).answer
        except (_OverworkedError, RecursionError):
            self._provisional.clear()
            if self._work > MAX_WORK:
                self._settled.clear()
                self._work = 0
                if not was_empty:
                    return self._outermost(question, rule)
            self._given_up.add(question)
        finally:
            sys.setrecursionlimit(limit)
        return rule.too_deep

    def _entry(self, question: tuple[Any, ...], rule: _Rule) -> _Entry:
        left = MAX_CALLS if rule.kind == "fact" else self._calls_left
        known = self._settled.get(question)
        if known and known.calls <= left and self._holds(known):
            return known
        if question in self._open:
            return _Entry(rule.circular, rests_on=self._open[question])
        if rule.kind == "call" and not left:
            return _Entry(rule.too_deep, cut=True)
        if known := self._provisional.get((question, left)):
            return known
        known = self._settled.get((question, left))
        return known if known and self._holds(known) else self._computed(question, rule, left)

    def _holds(self, entry: _Entry) -> bool:
        return not entry.cycles or self._open.keys().isdisjoint(entry.cycles)

    def _computed(self, question: tuple[Any, ...], rule: _Rule, left: int) -> _Entry:
        position, provisional, outer_left = len(self._stack), len(self._provisional), self._calls_left
        self._work += 1
        if position == MAX_OPEN or self._work > MAX_WORK:
            raise _OverworkedError
        entry = _Entry()
        self._open[question] = position
        self._stack.append(entry)
        self._calls_left = left - (rule.kind == "call")
        try:
            entry.answer = question[0](*question[1:])
        finally:
            self._calls_left = outer_left
            self._stack.pop()
            del self._open[question]

        if entry.height >= MAX_OPEN:
            raise _OverworkedError
        entry.calls += rule.kind == "call"
        if rule.kind == "fact":
            entry.calls, entry.cut = 0, False
        if entry.rests_on <= position:
            entry.cycles |= {question}
        if entry.rests_on < position:
            self._provisional[question, left] = entry
            return entry
        while len(self._provisional) > provisional:
            self._provisional.popitem()
        entry.rests_on = MAX_OPEN
        self._settled[(question, left) if entry.cut else question] = entry
        return entry


class _Remembers(Protocol):
    memo: Memo


_Owner = TypeVar("_Owner", bound=_Remembers)


def memoised(
    kind: Kind, circular: object, too_deep: object = None
) -> Callable[[Callable[[_Owner, *_Arguments], _Answer]], Callable[[_Owner, *_Arguments], _Answer]]:
    """Send a method's calls through its owner's memo. `too_deep` defaults to `circular`."""
    rule = _Rule(kind, circular, circular if too_deep is None else too_deep)

    def decorate(method: Callable[[_Owner, *_Arguments], _Answer]) -> Callable[[_Owner, *_Arguments], _Answer]:
        @wraps(method)
        def asking(owner: _Owner, *arguments: *_Arguments) -> _Answer:
            return cast("_Answer", owner.memo.ask((method, owner, *arguments), rule))

        return asking

    return decorate
