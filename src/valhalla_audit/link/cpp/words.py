"""Which code spells a word, itself or through macros. Comments and strings are not code.

The index knows which files have a word anywhere. That only narrows a search: no answer may turn on it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar

from valhalla_audit.facts.cpp.schema import Function, MacroUse, Span, Variable
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.source.selection import is_header
from valhalla_audit.syntax.directives import Define
from valhalla_audit.syntax.lexical import blank_comments_and_literals
from valhalla_audit.syntax.snippet import unmarked

Holder = Function | Variable
F = TypeVar("F", bound=Holder | MacroUse)

_WORD = re.compile(rb"[A-Za-z_]\w*")


@lru_cache(maxsize=1024)
def any_of(*words: str) -> re.Pattern[bytes]:
    """A pattern for any of these whole words. Each precedes its look-behind, so that a search can skip ahead."""
    escaped = (re.escape(word.encode()) for word in words)
    return re.compile(b"|".join(rb"%s\b(?<!\w%s)" % (word, word) for word in escaped) or b"(?!)")


def code_of(cpp: Program, fact: Holder | MacroUse) -> bytes:
    """The text of a body, an initialiser or a macro's use, with comments and literals blanked and no macro expanded."""
    if type(fact) is Function and fact.code:
        return unmarked(fact.code).encode()
    span = _span(fact)
    return blank_comments_and_literals(cpp.bodies.text(fact.path, span)) if span else b""


def spells(cpp: Program, fact: Holder | MacroUse, pattern: re.Pattern[bytes]) -> bool:
    """Whether a fact's code matches a pattern. What a macro declares has no text of its own, and matches anything."""
    span = _span(fact)
    if span is None or fact in cpp.bodies.made_by:
        return span is not None
    is_in_text = pattern.search(cpp.index.snapshot.text(fact.path), span.start, span.end)
    return bool(is_in_text and pattern.search(code_of(cpp, fact)))


def file_code(cpp: Program, path: str) -> bytes:
    return blank_comments_and_literals(cpp.index.snapshot.text(path))


def file_spells(cpp: Program, path: str, pattern: re.Pattern[bytes]) -> bool:
    return bool(pattern.search(cpp.index.snapshot.text(path)) and pattern.search(file_code(cpp, path)))


def line_spells(cpp: Program, path: str, line: int, pattern: re.Pattern[bytes]) -> bool:
    return bool(pattern.search(blank_comments_and_literals(cpp.index.snapshot.line(path, line).encode())))


def holders_in(cpp: Program, path: str, pattern: re.Pattern[bytes]) -> list[Holder]:
    """The functions of a file whose bodies spell something, then the variables whose initialisers do."""
    facts = cpp.index.cpp(path)
    holders: list[Holder] = [*facts.functions, *facts.variables]
    return spelling(cpp, path, holders, pattern)


def spelling(cpp: Program, path: str, facts: Sequence[F], pattern: re.Pattern[bytes]) -> list[F]:
    """Those of one file's facts whose code matches a pattern, and that `-D` and `-U` leave."""
    text = cpp.index.snapshot.text(path)
    likely = (each for each in facts if (span := _span(each)) and pattern.search(text, span.start, span.end))
    return cpp.catalogue.active([each for each in likely if pattern.search(code_of(cpp, each))])


def unread_lines(cpp: Program, path: str, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, str]]:
    """In each stretch that indexing did not understand, the first line that spells something, with the reason."""
    gaps = cpp.index.gaps(path)
    written = cpp.index.snapshot.text(path).split(b"\n") if gaps else []
    gaps = [gap for gap in gaps if not gap.line or any(map(pattern.search, written[gap.line - 1 : gap.end_line]))]
    lines = file_code(cpp, path).split(b"\n") if gaps else []
    for gap in gaps:
        rows = range(gap.line, min(gap.end_line, len(lines)) + 1) if gap.line else range(1, len(lines) + 1)
        if line := next((row for row in rows if pattern.search(lines[row - 1])), 0):
            yield line, gap.reason


def macro_code(define: Define) -> bytes:
    return blank_comments_and_literals(define.body.encode())


def macros_in(cpp: Program, path: str, word: str) -> list[Define]:
    """A file's macros that spell a word. Not those that a template gives a meaning to, which are never expanded."""
    return [
        each
        for each in cpp.index.cpp(path).defines
        if word in each.body and word not in (each.parameters or ()) and any_of(word).search(macro_code(each))
        if not cpp.bodies.meanings.of(each.name)
    ]


@memoised("fact", [])
def macros_spelling(cpp: Program, word: str, shared_only: bool) -> list[Define]:
    """The tree's macros that spell a word. `shared_only` leaves out the source files that nothing includes."""
    paths = cpp.catalogue.mentioning(word)
    paths = [path for path in paths if not shared_only or is_header(path) or cpp.index.includers(path)]
    return [each for path in paths for each in macros_in(cpp, path, word)]


@memoised("fact", {})
def macros_used(cpp: Program, path: str) -> dict[str, frozenset[str]]:
    """The macros that a file names, each with the words that it leads to, directly or not."""
    named = {word.decode() for word in _WORD.findall(cpp.index.snapshot.text(path))}
    return {name: _brought_by(cpp, name) for name in sorted(named) if cpp.index.defining(f"#{name}")}


@memoised("fact", frozenset())
def _brought_by(cpp: Program, macro: str) -> frozenset[str]:
    found: set[str] = set()
    pending = [macro]
    for name in pending:
        is_expanded = cpp.index.defining(f"#{name}") and not cpp.bodies.meanings.of(name)
        for define in cpp.bodies.defines(name) if is_expanded else ():
            spelled = {word.decode() for word in _WORD.findall(macro_code(define))}
            fresh = spelled - found - set(define.parameters or ())
            found |= fresh
            pending += fresh
    return frozenset(found)


def with_macros(cpp: Program, words: Iterable[str]) -> list[str]:
    """The words, and the macros that lead to one of them, directly or not."""
    found = dict.fromkeys(words)
    pending = list(found)
    for word in pending:
        fresh = dict.fromkeys(each.name for each in macros_spelling(cpp, word, False) if each.name not in found)
        found |= fresh
        pending += fresh
    return pending


def _span(fact: Holder | MacroUse) -> Span | None:
    return fact.body if isinstance(fact, Function) else fact.value if isinstance(fact, Variable) else fact.span
