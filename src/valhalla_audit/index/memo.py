"""Memoise recursive questions, with what each answer read, so that no answer depends on what was asked before.

A resolver keeps its answers here and nowhere else. A hit passes the answer's inputs on to the asker, so a value that
`derived.py` stores rests on all that it would have read had nothing been remembered. A plain dictionary hides them.

An answer is what plain recursion would give if it fell back on meeting a question that is already open, and on
following too many nested calls. A kept answer is reused only where working it out again would give the same. One
exception keeps cycles cheap: until the head of a cycle is answered, its members share their provisional answers.

A memo with efforts makes a *search* of each call or field that is asked outside any other. A search heeds no question
that is open round it, so every asker shares its answer, however tangled the code under it. If it follows too many
functions it starts again, less deep.

The limits do not depend on it either. An answer keeps its height, so depth counts what was kept as well. Work is
counted since the memo was last empty: when it runs out, the memo is emptied, and only a question that runs out of it
alone is given up.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import wraps
from itertools import count
from typing import Any, Literal, Protocol, TypeVar, TypeVarTuple, cast

from msgspec import Struct

from valhalla_audit.index.reads import Accrued, Deferred, Read, Recorder, inputs_of

MAX_OPEN = 1000  # past this a whole question is given up; code that people write stays far below it
_CYCLIC_WORK = 20  # an answer in a cycle is seldom reused, so many of them are the first sign of a search without end
_NEVER = sys.maxsize
_OUTSIDE = MAX_OPEN  # the fields that are left outside any search, and that an answer needs if a search gave it
_FUNCTION_BITS = 1024  # functions are counted by a checksum of their names, so two may count as one

Kind = Literal["step", "call", "fact", "field"]
"""A `call` uses up one of the nested calls. A `fact` starts with all of them, so that many askers can share its answer.

A `field` is a fact that uses up one of the nested fields. Nothing gives those back, so facts cannot nest without end.
It starts with no more calls than there are fields left.
"""

_BY_CALLS, _BY_FIELDS = 1, 2  # the limits that may cut an answer short

_Limited = tuple[tuple[Any, ...], int, int]  # a question, with the calls and the fields that are left for it
_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


class _Rule(Struct, frozen=True):
    kind: Kind
    circular: object
    too_deep: object


class _Entry(Read):
    """An answer, and what it depends on besides its question and its inputs.

    It followed `calls` nested calls and `fields` nested fields, and `cut` has a bit for each that it wanted more of.
    `rests_on` is the position of the outermost open question that it met. `cycles` are the questions under it that met
    an open one or a limit: while one of those is open, the answer might differ. The longest chain of questions under it
    has `height` links. With `needs` calls and its fields left, it can be reused without a further look. `followed` has
    a bit for each function that it followed, and above those, another for each that lies in a recursion.
    """

    memo: Memo | None = None
    answer: Any = None
    calls: int = 0
    fields: int = 0
    cut: int = 0
    followed: int = 0
    rests_on: int = _NEVER
    cycles: frozenset[Hashable] = frozenset()
    height: int = 0
    needs: int = _NEVER


class _OverworkedError(Exception):
    pass


class _TooHighError(_OverworkedError):
    """The chain of questions under one is too long, whatever else is open and however much work is left."""


class _TooBroadError(_OverworkedError):
    """The open search follows too many functions."""


class Effort(Struct, frozen=True):
    """How far one try at a search goes: its nested calls and fields, and the functions that it follows in all.

    What lies in a recursion is worked out anew by each search, so fewer of the functions may be `recursive`.
    """

    calls: int
    fields: int
    functions: int = _NEVER
    recursive: int = _NEVER


class Memo:
    """`max_calls` bounds nested calls, and `max_work` the questions under any one.

    A search tries the `efforts` in turn, so the last one must take any number of functions.

    An answer that goes unused while a whole `generation` of others is kept is dropped. That suits only answers which
    equal those that would be worked out again.
    """

    def __init__(
        self,
        recorder: Recorder,
        max_calls: int = MAX_OPEN,
        efforts: Sequence[Effort] = (),
        max_work: int = _NEVER,
        generation: int = _NEVER,
    ) -> None:
        self.recorder = recorder
        self.settled: dict[Hashable, _Entry] = {}
        self._efforts = efforts
        self.calls_left = self._max_calls = max_calls
        self.fields_left = _OUTSIDE
        self._effort = Effort(max_calls, _OUTSIDE)
        self._followed = 0  # by the open search, so far
        self._max_work = max_work
        self.empties_itself = max_work != _NEVER
        self._generation = generation
        self._older: dict[Hashable, _Entry] = {}
        self._provisional: dict[Hashable, _Entry] = {}
        self._given_up: dict[Hashable, Read] = {}
        self._too_high: dict[Hashable, Read] = {}  # or each later link of a long chain would walk all of it again
        self._open: dict[Hashable, int] = {}
        self._positions = count()  # never used twice, as in Tarjan's search: a provisional answer may name a closed one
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

    def follow(self, function: str) -> None:
        """Count a function as one that the open search follows."""
        bit = 1 << zlib.crc32(function.encode(errors="replace")) % _FUNCTION_BITS
        self.recorder.current.add(_Entry((), self, followed=bit, height=-1, needs=0))
        self._count(bit)

    def _count(self, followed: int) -> None:
        self._followed |= followed
        recursive = (self._followed >> _FUNCTION_BITS).bit_count()
        if recursive > self._effort.recursive or self._followed.bit_count() - recursive > self._effort.functions:
            raise _TooBroadError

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
        kind, fields = rule.kind, self.fields_left
        calls = self.calls_left if kind == "step" or kind == "call" else self._max_calls
        if kind == "field":
            calls = max(0, min(calls, fields - 1))
        known = self.settled.get(question)
        if known is None and self._older and (known := self._older.pop(question, None)):
            self.settled[question] = known
        if fields < _OUTSIDE and (known is None or known.fields == _OUTSIDE):
            known = self.settled.get((question,))
        if known and known.calls <= calls and known.fields <= fields and self._holds(known):
            return known
        if question in self._open:
            return _Entry((), self, rule.circular, rests_on=self._open[question])
        if kind == "call" and not calls:
            return _Entry((), self, rule.too_deep, cut=_BY_CALLS, cycles=frozenset({question}))
        if kind == "field" and not fields:
            return _Entry((), self, rule.too_deep, cut=_BY_FIELDS, cycles=frozenset({question}))
        limited = question, calls, fields
        if self._provisional and (known := self._provisional.get(limited)):
            return known
        known = self.settled.get(limited)
        if known and self._holds(known):
            return known
        if fields == _OUTSIDE and self._efforts and (kind == "call" or kind == "field"):
            return self._searched(limited, rule)
        return self._computed(limited, rule)

    def _searched(self, limited: _Limited, rule: _Rule) -> _Entry:
        """The answer of a search, from the first effort that is enough. It rests also on what the others read."""
        question, calls, _ = limited
        outer = self._open, self._provisional, self.calls_left, self.recorder.current
        reads = self.recorder.current = set()
        try:
            for effort in self._efforts:
                self._open, self._provisional, self._followed = {}, {}, 0
                self.calls_left, self.fields_left = min(calls, effort.calls), effort.fields
                self._effort = effort
                with suppress(_TooBroadError):
                    found = self._entry(question, rule)
                    self._count(found.followed)
                    break
        except (_OverworkedError, RecursionError):
            outer[-1].update(reads)
            raise
        finally:
            self._open, self._provisional, self.calls_left, self.recorder.current = outer
            self.fields_left = _OUTSIDE
        inputs = tuple(inputs_of({found, *reads})) if reads else found.inputs
        is_cut = rule.kind == "call" and bool(found.cut & _BY_CALLS or effort is not self._efforts[0])
        entry = _Entry(inputs, self, found.answer, found.calls, _OUTSIDE, _BY_CALLS * is_cut, needs=found.calls)
        self.settled[limited if is_cut else question] = entry
        return entry

    def _holds(self, entry: _Entry) -> bool:
        return not entry.cycles or self._open.keys().isdisjoint(entry.cycles)

    def _computed(self, limited: _Limited, rule: _Rule) -> _Entry:
        """Work out a question with so many calls and fields left."""
        question, calls, fields = limited
        position, provisional, outer_calls = next(self._positions), len(self._provisional), self.calls_left
        self._work += 1
        if len(self._open) == MAX_OPEN or self._work > self._max_work:
            raise _OverworkedError
        recorder, is_call, is_field = self.recorder, rule.kind == "call", rule.kind == "field"
        if self._too_high and (read := self._too_high.get(limited)):
            recorder.current.add(read)
            raise _TooHighError
        outer = recorder.current
        reads = recorder.current = set()
        self._open[question] = position
        self.calls_left, self.fields_left = calls - is_call, fields - is_field
        try:
            entry = self._summed(question[0](*question[1:]), reads)
        except (_OverworkedError, RecursionError) as error:
            outer |= reads
            if type(error) is not _TooHighError:
                raise
            if any(type(each) is _Entry and (each.cycles or each.rests_on < _NEVER) for each in reads):
                raise _OverworkedError from None  # with other questions open, it might have been shorter
            self._too_high[limited] = Read(tuple(inputs_of(reads)))
            raise
        finally:
            self.calls_left, self.fields_left, recorder.current = outer_calls, fields, outer
            del self._open[question]
        entry.calls += is_call
        if is_field:
            entry.fields = max(entry.fields, entry.calls) + 1
            entry.cut |= _BY_FIELDS if entry.cut and calls < self._max_calls else 0
        if is_field or rule.kind == "fact":
            entry.calls, entry.cut = 0, entry.cut & _BY_FIELDS
        if entry.cycles or entry.rests_on <= position:
            entry.cycles |= {question}
        if entry.rests_on <= position:
            self._work += _CYCLIC_WORK
        if entry.rests_on < position:
            if is_call:
                own = sum(each.followed for each in reads if type(each) is _Entry and each.height < 0)
                entry.followed |= own << _FUNCTION_BITS
            self._provisional[limited] = entry
            return entry
        while len(self._provisional) > provisional:
            self._provisional.popitem()
        entry.rests_on, entry.needs = _NEVER, _NEVER if entry.cycles else entry.calls
        is_inner = fields < _OUTSIDE and (entry.fields or entry.followed)  # outside a search, it would start one
        self.settled[limited if entry.cut else (question,) if is_inner else question] = entry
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
                    if each.fields > entry.fields:
                        entry.fields = each.fields
                    if each.cut:
                        entry.cut |= each.cut
                    if each.followed:
                        entry.followed = entry.followed | each.followed if entry.followed else each.followed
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
        if entry.followed:
            self._count(entry.followed)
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
            if known is None or known.needs > memo.calls_left or known.fields > memo.fields_left:
                return memo.ask(question, rule)
            memo.recorder.current.add(known)
            return known.answer

        return cast("Callable[[_Owner, *_Arguments], _Answer]", asking)

    return decorate
