"""From changed lines of C++ to the functions that hold them, or that use the macros, constants and fields on them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, CppFacts, Enum, Fact, Function, Trait, Variable
from valhalla_audit.graph.arrays import NOWHERE
from valhalla_audit.impact.mentions import TextMentions
from valhalla_audit.impact.seeds import Seeds
from valhalla_audit.index.changes import signature
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.source.selection import is_cython, is_header
from valhalla_audit.syntax.directives import Define

Span = tuple[int, int]

_WORD = re.compile(r"\w+")
_SIZE_OF_NAME = re.compile(r"sizeof\b[ (]*(?:this ?-> ?)?([\w:]+)[ )]*")


class _Word(Struct, frozen=True):
    """A name that a file declares, and that means something else since the thing called `cause` changed."""

    text: str
    path: str
    cause: str
    is_private: bool  # only the files that include `path` can use it
    variable: str = ""  # the qualified name of a variable or an enumeration, which tells it from its namesakes
    is_exact: bool = True


class NativeChanges:
    """Adds seeds for C++. A changed name is followed to its users, and on through the names that they declare."""

    def __init__(self, seeds: Seeds, mentions: TextMentions) -> None:
        self._seeds = seeds
        self._mentions = mentions
        self._cpp = seeds.graph.linker.cpp
        self._is_included = cache(lambda path: bool(self._cpp.index.includers(path)))
        self._followed: set[tuple[str, str, str]] = set()

    def add_lines(self, path: str, spans: Sequence[Span]) -> None:
        seeds, facts = self._seeds, self._cpp.index.cpp(path)
        for first, last in spans:
            seeds.add_code(seeds.calls.at(path, first, last))
            for word in self._declared(path, facts, first, last):
                self.follow(word)
        directives = {each.line for each in facts.includes}.union(
            line - n for line in facts.layout.lines for n in (0, 1)
        )
        code, bodies = self._mentions.code(path).split(b"\n"), self._cpp.catalogue.definitions(path)
        for line in (n for n in sorted(directives) if any(min(span) <= n <= max(span) for span in spans)):
            is_outside = not any(each.line <= line <= each.end_line for each in bodies)
            if is_outside and b"".join(code[line - 1 : line]).lstrip().startswith(b"#"):
                seeds.add_users(f"{path}:{line}", seeds.calls.in_file(path), False)  # it may change what any name means

    def add_removed(self, path: str, before: CppFacts) -> None:
        """What a file declared, and no longer does: its users now mean something else, or nothing."""
        now = self._cpp.index.cpp(path) if path in self._cpp.index.snapshot.files else None
        kept = {repr(signature(each)[:2]) + getattr(each, "parameters", "") for each in (now.declared() if now else ())}
        gone: list[Fact | Define] = [
            each
            for each in before.declared()
            if repr(signature(each)[:2]) + getattr(each, "parameters", "") not in kept
        ]
        gone += [each for each in before.defines if not now or all(each.name != other.name for other in now.defines)]
        for each in gone:
            for word in _words(each, path, "", 0):
                is_private = word.is_private and now is not None
                self.follow(_Word(word.text, path, word.cause, is_private, is_exact=False))

    def add_declaration(self, declared: Fact | Define, member: str = "") -> None:
        for word in _words(declared, declared.path, "", 0):
            if word.text == (member or word.text):
                self.follow(word)

    def follow(self, first: _Word) -> None:
        seeds, cpp, pending = self._seeds, self._cpp, [first]
        seeds.named.setdefault(first.cause, set())
        for word in pending:
            if (word.text, word.path, word.variable) in self._followed or not word.text.isidentifier():
                continue
            self._followed.add((word.text, word.path, word.variable))
            for path in filter(lambda path: self._can_see(path, word), cpp.catalogue.mentioning(word.text)):
                for line in self._mentions.lines(path, word.text):
                    frames = seeds.calls.at(path, line, line)
                    if len(frames):
                        is_reached = bool((seeds.calls.depths[frames] != NOWHERE).any())
                        if (is_it := self._means(path, line, word, is_reached)) is not False:
                            seeds.add_users(word.cause, frames, word.is_exact and bool(is_it))
                    if not cpp.function_at(path, line):
                        found = self._declared(path, cpp.index.cpp(path), line, line, word)
                        pending += (each for each in found if each.text != word.text)

    def _can_see(self, path: str, word: _Word) -> bool:
        """Whether a file can use a name. A header may rely on the file that includes it."""
        if not word.is_private or self._sees(path, word.path):
            return True
        return is_header(path) and any(self._sees(each, word.path) for each in self._cpp.index.includers(path))

    def _sees(self, path: str, other: str) -> bool:
        """Most private names are in files that nothing includes, and that is quick to tell."""
        may_include = is_cython(path) or self._is_included(other)
        return self._cpp.includes.sees(path, other) if may_include else path == other

    def _means(self, path: str, line: int, word: _Word, is_worth_asking: bool) -> bool | None:
        """Whether the word on a line of a function is the one that changed; None when that is not known."""
        function = self._cpp.function_at(path, line)
        if not word.variable or not function or not is_worth_asking:
            return None if word.variable else True
        reading, meanings = self._cpp.reading(function), set[bool | None]()
        for node in (node for node in reading.nodes if node.line == line):
            if isinstance(node, ir.Initialise) and node.name == word.text:
                node = ir.Name(line, node.name, node.name)
            if isinstance(node, ir.Unevaluated) and word.text in _WORD.findall(node.spelled):
                operand = _SIZE_OF_NAME.fullmatch(node.spelled)
                if not operand or any(
                    _declares(each, word.text) for each in (*reading.body.parameters, *reading.nodes)
                ):
                    meanings.add(None)
                    continue
                node = ir.Name(line, operand[1], operand[1])
            if _declares(node, word.text):
                meanings.add(False)
            elif (isinstance(node, ir.Name) and node.last == word.text) or getattr(node, "name", "") == word.text:
                facts = reading.find(node).facts if isinstance(node, ir.Expression) else ()
                is_local = isinstance(node, ir.Name) and node.local is not None
                meanings.add(word.variable in map(qualified, facts) if facts or is_local else None)
        return True if True in meanings else False if meanings == {False} else None

    def _declared(self, path: str, facts: CppFacts, first: int, last: int, by: _Word | None = None) -> Iterator[_Word]:
        """The names that these lines declare. With `by`, they change only because they use that."""
        hit: list[Fact | Define] = [each for each in facts.defines if each.line <= last and first <= each.end_line]
        for fact in (each for each in facts.declared() if each.line <= last and first <= each.end_line):
            if isinstance(fact, Class):
                hit += [fact] * (by.text in " ".join(fact.bases) if by else first <= fact.line <= last)
            elif isinstance(fact, Variable) and by and by.text not in fact.type and not fact.value:
                continue
            elif not isinstance(fact, Function) or not (fact.body or (by and "=" not in fact.parameters)):
                hit.append(fact)
        for use in (each for each in facts.uses if each.line <= last and first <= each.end_line):
            hit += (each for each in self._cpp.bodies.generated(use).declared() if not isinstance(each, Function))
        for each in hit:
            if isinstance(each, Function):
                for frame in map(self._cpp.symbol, self._cpp.definitions.of(each)):
                    frames = self._seeds.calls.at(frame.path, frame.line, frame.line)
                    self._seeds.add_users(by.cause if by else frame.name, frames, not by or by.is_exact)
            else:
                yield from _words(
                    each, path, by.cause if by else "", first, not by or (by.is_exact and not by.variable)
                )


def _declares(node: ir.Node, name: str) -> bool:
    return isinstance(node, ir.Declare) and node.name == name


def _words(declared: Fact | Define, path: str, cause: str, first: int, is_exact: bool = True) -> Iterator[_Word]:
    if isinstance(declared, Define):
        yield _Word(declared.name, path, cause or declared.name, True, "", is_exact)
        return
    name = qualified(declared)
    if isinstance(declared, Enum):  # a member's value counts on from those before it
        members = [each for each in declared.members if each.line >= first]
        causes = [cause or "::".join((*declared.scope, *[declared.name] * declared.scoped, m.name)) for m in members]
        yield from (_Word(m.name, path, cause, True, name, is_exact) for m, cause in zip(members, causes, strict=True))
        if first > declared.line:
            return
    is_linked = isinstance(declared, Variable | Function) and not is_header(path)
    is_linked = is_linked and not declared.has(Trait.LOCAL) and not declared.has(Trait.MEMBER)
    variable = name if isinstance(declared, Variable) else ""
    yield _Word(declared.name, path, cause or name, not is_linked, variable, is_exact)
