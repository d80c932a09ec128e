"""The code that may refer to a function or a variable, found without lowering any.

A body counts when it spells the name, or a macro that does, in a way and a place that could mean the declaration.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Flag, auto
from typing import TYPE_CHECKING

from msgspec import Struct

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Fact, Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp import words
from valhalla_audit.link.cpp.definitions import spelled_signature
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import qualified
from valhalla_audit.link.cpp.words import Holder, any_of
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.source.selection import is_header
from valhalla_audit.syntax.directives import Define

if TYPE_CHECKING:
    from valhalla_audit.link.cpp.resolver import CppResolver

_PASTED = re.compile(r"\w+(?:\s*##\s*\w+)+")
_MACRO_CALL = re.compile(rb"\b([A-Z][A-Z0-9_]+)\s*\(")
_CALLED = re.compile(rb"\s*\(")


class Users(Struct, frozen=True):
    """Those of the declaration's own file come first. `gaps` are the places that may refer to it and cannot be read."""

    holders: tuple[Holder, ...] = ()
    gaps: tuple[Step, ...] = ()


class _Form(Flag):
    """How a name is written: `x`, `A::x` or `a.x`."""

    BARE = auto()
    SCOPED = auto()
    SELECTED = auto()


_NOT_AT_ALL = _Form(0)
_ANYHOW = ~_NOT_AT_ALL


@memoised("fact", Users())
def users(cpp: CppResolver, declared: Holder, bases: tuple[Class, ...]) -> Users:
    """`bases` are further classes through which a member may be named."""
    return _Search(cpp, declared, bases).run()


def is_private(fact: Fact) -> bool:
    return fact.has(Trait.LOCAL) and not is_header(fact.path)


def is_same(cpp: CppResolver, one: Variable, other: Variable) -> bool:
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
    is_open = any(each.kind == "dependent" for each in cpp.names.lineage(of)) if of else isinstance(node, ir.Member)
    return None if owner and is_open else False


class _Search:
    def __init__(self, cpp: CppResolver, declared: Holder, bases: tuple[Class, ...]) -> None:
        self._cpp = cpp
        self._declared = declared
        self._word = declared.name.lstrip("~")
        owner = cpp.names.owner(declared)
        self._classes = (owner.cls, *bases) if owner and owner.cls else ()
        self._is_class_name = any(cls.name == self._word for cls in self._classes[:1])
        self._macros: dict[str, _Form] = defaultdict(lambda: _NOT_AT_ALL)
        self._holders: list[Holder] = []
        self._gaps: list[Step] = []

    def run(self) -> Users:
        cpp, own = self._cpp, self._declared.path
        naming = self._audience(cpp.catalogue.mentioning(self._word))
        for define in words.macros_spelling(cpp, self._word):
            self._add_macro(define, self._forms(words.macro_code(define)))
        for define in self._pasting():
            self._add_macro(define, _ANYHOW)
        spelled = {path: [self._word] for path in naming}
        for macro in self._macros:
            for path in self._audience(cpp.catalogue.mentioning(macro)):
                spelled.setdefault(path, []).append(macro)
        for path in sorted(spelled, key=lambda path: (path != own, path)):
            self._read(path, any_of(*spelled[path]))
        return Users(tuple(self._holders), tuple(self._gaps))

    # Files

    def _audience(self, paths: list[str]) -> list[str]:
        """The files that can mean the declaration by its name."""
        cpp, declared = self._cpp, self._declared
        if self._classes:
            naming = {path for cls in self._classes for path in cpp.catalogue.mentioning(cls.name)}
            return [path for path in paths if self._knows_class(path, path in naming)]
        if is_private(declared):
            return [path for path in paths if cpp.includes.sees(path, declared.path)]
        rivals = {each.path for each in cpp.catalogue.named(declared.name) if self._is_rival(each)}
        return [path for path in paths if path not in rivals]

    def _knows_class(self, path: str, may_name_it: bool) -> bool:
        """A header may count on its includer, and any file on a header that the build generates."""
        sees = self._cpp.includes.sees
        for cls in self._classes:
            if sees(path, cls.path) or (is_header(path) and sees(cls.path, path)):
                return True
        shared = (cls.name for cls in self._classes if is_header(cls.path))
        return may_name_it and words.file_spells(self._cpp, path, any_of(*shared))

    def _is_rival(self, other: Fact) -> bool:
        """Whether another source file has a definition of its own, which is then what it means by the name."""
        declared = self._declared
        if other.path == declared.path or other.scope != declared.scope or is_header(other.path):
            return False
        if isinstance(other, Function) and isinstance(declared, Function):
            is_alike = other.parameters == declared.parameters or spelled_signature(other) == spelled_signature(
                declared
            )
            return bool(other.body) and is_alike and not self._cpp.catalogue.condition(other.path, other.line)
        return isinstance(other, Variable) and other.has(Trait.LOCAL)

    def _read(self, path: str, pattern: re.Pattern[bytes]) -> None:
        cpp = self._cpp
        holders = words.holders_in(cpp, path, pattern)
        self._holders += (each for each in holders if self._may_mean(each, self._all_forms(each)))
        for use in words.spelling(cpp, path, cpp.index.cpp(path).uses, pattern):
            self._read_use(use)
        for line, reason in words.unread_lines(cpp, path, pattern):
            known = (each for each in cpp.index.cpp(path).declared() if each in holders or each.name == self._word)
            if not any(each.line <= line <= each.end_line for each in known):
                self._gaps.append(Step(path, line, f"`{self._word}` is on a line that was not read: {reason}"))

    def _read_use(self, use: MacroUse) -> None:
        bodies = self._cpp.bodies
        made = bodies.generated(use)
        holders: list[Holder] = [*made.functions, *made.variables]
        self._holders += (each for each in holders if bodies.mentions(each, self._word))
        is_lost = not made.declared() or any(self._word in " ".join(each.arguments) for each in made.uses)
        if is_lost and use.function is None and any_of(self._word).search(words.code_of(self._cpp, use)):
            self._gaps.append(Step(use.path, use.line, f"`{self._word}` is given to `{use.name}`, which was not read"))

    # Macros

    def _add_macro(self, define: Define, forms: _Form) -> None:
        for name in words.with_macros(self._cpp, [define.name]) if forms else ():
            self._macros[name] |= forms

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
            if any(each.kind == "dependent" or each.cls in self._classes for each in names.lineage(owner)):
                return True
            owner = names.owner(owner.cls)
        return is_unplaced
