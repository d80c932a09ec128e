"""The code that may refer to a function or a variable, found without lowering any.

A body counts when it spells the name, or a macro that does, in a way and a place that could mean the declaration.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from enum import Flag, auto
from functools import reduce
from operator import or_

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import words
from valhalla_audit.link.cpp.audience import Audience, is_private
from valhalla_audit.link.cpp.reading import Reader, Reading
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.link.cpp.words import Holder, any_of
from valhalla_audit.link.nearness import shared_folders
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.source.selection import is_header
from valhalla_audit.syntax.directives import Define

_COMMON = 64  # files that have a word; this chooses a way to search, and never what is found

_PASTED = re.compile(r"\w+(?:\s*##\s*\w+)+")
_MACRO_CALL = re.compile(rb"\b([A-Z][A-Z0-9_]+)\s*\(")
_CALLED = re.compile(rb"\s*\(")


class _Form(Flag):
    """How a name is written: `x`, `A::x` or `a.x`."""

    BARE = auto()
    SCOPED = auto()
    SELECTED = auto()


_NOT_AT_ALL = _Form(0)
_ANYHOW = ~_NOT_AT_ALL


def users(
    cpp: Reader, declared: Holder, bases: tuple[Class, ...] = (), having: Sequence[str] = ()
) -> Iterator[Holder | Step]:
    """The functions and variables whose code may refer to a declaration, nearest file first.

    A `Step` is a gap: a place that may refer to it and cannot be read. `bases` are further classes through which a
    member may be named. With `having`, only the code that also spells one of those words is given.
    """
    return _Search(cpp, declared, bases, having).run()


def is_same(cpp: Reader, one: Variable, other: Variable) -> bool:
    """Whether two declarations are of one variable."""
    if one is other or one.name != other.name:
        return one is other
    owner, rival = cpp.names.owner(one), cpp.names.owner(other)
    if owner and rival:
        return owner.cls is rival.cls
    is_hidden = (is_private(one) or is_private(other)) and not (
        cpp.includes.sees(one.path, other.path) or cpp.includes.sees(other.path, one.path)
    )
    return qualified(one) == qualified(other) and not is_hidden


def means(reading: Reading, node: ir.Name | ir.Member, variable: Variable) -> bool | None:
    """Whether a name, spelled as the variable is, means it. None when that cannot be told."""
    if isinstance(node, ir.Name) and node.local:
        return False
    cpp, found = reading.cpp, reading.find(node)
    if found.facts:
        return any(is_same(cpp, each, variable) for each in found.variables)
    owner = cpp.names.owner(variable)
    if isinstance(node, ir.Name) and not owner:
        return False if is_private(variable) and not cpp.includes.sees(reading.body.path, variable.path) else None
    of = reading.receiver(node) if isinstance(node, ir.Member) else reading.this
    is_open = any(each.kind == "dependent" for each in cpp.names.ancestors(of)) if of else isinstance(node, ir.Member)
    return None if owner and is_open else False


class _Search:
    def __init__(self, cpp: Reader, declared: Holder, bases: tuple[Class, ...], having: Sequence[str]) -> None:
        self._cpp = cpp
        self._declared = declared
        self._having = having
        self._word = declared.name.lstrip("~")
        owner = cpp.names.owner(declared)
        self._classes = (owner.cls, *bases) if owner and owner.cls else ()
        self._is_class_name = any(cls.name == self._word for cls in self._classes[:1])
        self._audience = Audience(cpp, declared, self._classes)
        self._macros: dict[str, _Form] = defaultdict(lambda: _NOT_AT_ALL)
        self._spelled: dict[str, list[str]] = defaultdict(list)  # by file: the words there that lead to it

    def run(self) -> Iterator[Holder | Step]:
        cpp, own = self._cpp, self._declared.path
        is_common = len(cpp.index.reads.apart(lambda: cpp.index.mentioning(self._word))[0]) > _COMMON
        listed = self._audience.listed() if is_common else None
        paths = self._by_words(is_common) if listed is None else self._among(listed)
        for path in sorted(paths, key=lambda path: (path != own, -shared_folders(own, path), path)):
            if path in self._audience:
                yield from self._read(path)

    # Files. Both ways find the same code; they differ in cost, and in what the answer then rests on.

    def _by_words(self, is_common: bool) -> Iterable[str]:
        mentioning = self._cpp.catalogue.mentioning
        for define in words.macros_spelling(self._cpp, self._word, True):
            self._add_macro(define)
        for define in self._pasting():
            self._add_macro(define, _ANYHOW)
        for word in (self._word, *self._macros):
            for path in mentioning(word):
                self._spelled[path].append(word)
        if is_common and self._having:
            return self._spelled.keys() & {path for word in self._having for path in mentioning(word)}
        return list(self._spelled)

    def _among(self, paths: list[str]) -> Iterable[str]:
        pasting = {define.name for define in self._pasting()}
        for path in paths:
            used = words.macros_used(self._cpp, path)
            for name, led in used.items():
                if name in pasting or not pasting.isdisjoint(led):
                    self._macros[name] = _ANYHOW
                elif self._word in led and name not in self._macros:
                    self._macros[name] = self._brought_by(led | {name})
            self._spelled[path] = [self._word, *(name for name in used if self._macros.get(name))]
        return paths

    def _read(self, path: str) -> Iterator[Holder | Step]:
        cpp = self._cpp
        own = [] if is_header(path) else words.macros_in(cpp, path, self._word)
        pattern = any_of(*self._spelled[path], *(name for define in own for name in self._add_macro(define)))
        if not pattern.search(cpp.index.snapshot.text(path)):
            return
        holders = words.holders_in(cpp, path, pattern)
        chosen = (each for each in holders if not self._having or words.spells(cpp, each, any_of(*self._having)))
        yield from (each for each in chosen if self._may_mean(each, self._all_forms(each)))
        if self._having:
            return
        for use in words.spelling(cpp, path, cpp.index.cpp(path).uses, pattern):
            yield from self._read_use(use)
        for line, reason in words.unread_lines(cpp, path, pattern):
            known = (each for each in cpp.index.cpp(path).declared() if each in holders or each.name == self._word)
            if not any(each.line <= line <= each.end_line for each in known):
                yield Step(path, line, f"`{self._word}` is on a line that was not read: {reason}")

    def _read_use(self, use: MacroUse) -> Iterator[Holder | Step]:
        bodies = self._cpp.bodies
        made = bodies.generated(use)
        holders: list[Holder] = [*made.functions, *made.variables]
        yield from (each for each in holders if bodies.mentions(each, self._word))
        is_lost = not made.declared() or any(self._word in " ".join(each.arguments) for each in made.uses)
        if is_lost and use.function is None and any_of(self._word).search(words.code_of(self._cpp, use)):
            yield Step(use.path, use.line, f"`{self._word}` is given to `{use.name}`, which was not read")

    # Macros

    def _add_macro(self, define: Define, forms: _Form = _NOT_AT_ALL) -> list[str]:
        """Note how a macro spells the name. Gives that macro, and the macros that lead to it."""
        forms = forms or self._forms(words.macro_code(define))
        names = words.with_macros(self._cpp, [define.name]) if forms else []
        for name in names:
            self._macros[name] |= forms
        return names

    def _brought_by(self, names: Set[str]) -> _Form:
        paths = {
            define.path for name in names for define in self._cpp.bodies.defines(name) if self._word in define.body
        }
        spelling = (
            each for path in paths for each in words.macros_in(self._cpp, path, self._word) if each.name in names
        )
        return reduce(or_, (self._forms(words.macro_code(each)) for each in spelling), _NOT_AT_ALL)

    def _pasting(self) -> Iterator[Define]:
        """The macros beside the declaration that may put its name together from an argument."""
        for define in self._cpp.index.cpp(self._declared.path).defines:
            for pasted in _PASTED.findall(define.body) if "##" in define.body else ():
                pieces = [each.strip() for each in pasted.split("##")]
                fixed = ["*" if each in (define.parameters or ()) else each for each in pieces]
                if set(fixed) != {"*"} and self._word in Patterns(["".join(fixed)]):
                    yield define

    def _selects_argument(self, macro: str) -> bool:
        for define in self._cpp.bodies.defines(macro):
            given = "|".join(map(re.escape, define.parameters or ()))
            if given and re.search(rf"(?:\.|->|::)\s*(?:{given})\b", define.body):
                return True
        return False

    # Bodies

    def _forms(self, code: bytes) -> _Form:
        forms = _NOT_AT_ALL
        for match in any_of(self._word).finditer(code):
            before = code[max(match.start() - 200, 0) : match.start()].rstrip().removesuffix(b"template").rstrip()
            if not before.endswith((b".", b"->", b"~")):
                forms |= _Form.SCOPED if before.endswith(b"::") else _Form.BARE
            elif self._classes and not (isinstance(self._declared, Variable) and _CALLED.match(code, match.end())):
                forms |= _Form.SELECTED  # to call what a field holds is only to read it
        return forms

    def _all_forms(self, holder: Holder) -> _Form:
        code = words.code_of(self._cpp, holder)
        forms = self._forms(code)
        for macro, brought in self._macros.items():
            if macro.encode() in code and any_of(macro).search(code):
                forms |= brought
        if forms is _Form.BARE and self._classes:
            statements = filter(any_of(self._word).search, code.split(b";"))
            macros = {name.decode() for each in statements for name in _MACRO_CALL.findall(each)}
            forms |= _Form.SELECTED if any(map(self._selects_argument, macros)) else _NOT_AT_ALL
        return forms | (_Form.SCOPED if forms and b"using" in code else _NOT_AT_ALL)

    def _may_mean(self, holder: Holder, forms: _Form) -> bool:
        if forms is not _Form.BARE or self._is_class_name:
            return bool(forms)
        names = self._cpp.names
        owner = names.owner(holder)
        if not self._classes:
            return not (owner and names.lookup(type_name(self._word), names.where(holder)).owner)
        is_unplaced = owner is None and (bool(holder.qualifier) or holder.has(Trait.MACRO))
        while owner and owner.cls:
            if any(each.kind == "dependent" or each.cls in self._classes for each in names.ancestors(owner)):
                return True
            owner = names.owner(owner.cls)
        return is_unplaced
