"""Read an interface file as SWIG does: in order, with all that it includes and with its macros written out."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import count

from msgspec import Struct

from valhalla_audit.facts.cpp import swig
from valhalla_audit.facts.cpp.schema import Class, Fact, Function
from valhalla_audit.facts.cpp.spelling import parameters, split, type_name
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type, qualified
from valhalla_audit.link.cpp.words import file_code
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.condition import conjoin
from valhalla_audit.model.coverage import Gap
from valhalla_audit.source.selection import is_swig
from valhalla_audit.syntax.lexical import Lines

MAX_MACRO_USES = 5000

_MAX_DEPTH = 40  # of includes and macros
_DEFINITION = re.compile(r"(%?\w+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
_PACKAGE = re.compile(r"""package\s*=\s*["']([\w.]+)""")
_ACCESS = re.compile(rb"\b(public|protected|private)\s*:(?!:)")


class Wrapped(Struct, frozen=True):
    """A declaration that SWIG reads. `order` places it among the instructions."""

    fact: Fact
    order: int
    condition: str


class Instruction(Struct, frozen=True):
    """A directive where it takes effect."""

    options: str
    subject: str
    place: Place
    order: int
    condition: str


class Interface:
    """One interface file, read whole: its module's name, the declarations to wrap, and the directives."""

    def __init__(self, cpp: CppResolver, path: str) -> None:
        self.module = ""
        self.place = Place(path, 1)
        self.wrapped: list[Wrapped] = []
        self.gaps: list[tuple[str, Gap]] = []
        self._cpp = cpp
        self._instructions: dict[str, list[Instruction]] = defaultdict(list)
        self._renaming: dict[str, list[Instruction]] = defaultdict(list)  # by the last name; "" applies to all
        self._macros: dict[str, tuple[list[str], str]] = {}
        self._seen: set[str] = set()
        self._order = count()
        self._uses = 0
        self._file(path, "", 0)

    def given(self, directive: str) -> list[Instruction]:
        return self._instructions[directive]

    def name_of(self, fact: Fact, order: int, owner: Type | None) -> tuple[str, Place] | None:
        """What Python calls a declaration, and the line that says so; None for one that is ignored."""
        whole = f"{owner.name}::{fact.name}" if owner else qualified(fact)
        earlier = [
            each
            for name in ("", fact.name)
            for each in self._renaming[name]
            if each.order < order or is_swig(fact.path)
        ]
        fitting = [each for each in earlier if _names(each.subject, whole, fact)]
        chosen = max(fitting, key=lambda each: (len(each.subject.strip('"')), each.order), default=None)
        name = split(chosen.options)[0].strip('"') if chosen and chosen.options else "$ignore" if chosen else "%s"
        if name == "$ignore":
            return None
        return (name, chosen.place) if chosen and name.isidentifier() else (fact.name, Place(fact.path, fact.line))

    def _file(self, path: str, condition: str, depth: int) -> None:
        if path in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(path)
        self._cpp.includes.direct(path)  # what it includes is an input
        cpp, text = self._cpp, self._cpp.index.snapshot.text(path)
        found, lines = list(swig.directives(text)) if b"%" in text and is_swig(path) else [], Lines(text)
        copied = [
            (lines.at(each.start), lines.at(min(each.end, len(text)) - 1))
            for each in found
            if each.body and each.name not in ("inline", "extend")
        ]
        facts = cpp.index.cpp(path)
        items: list[tuple[int, swig.Directive | Fact]] = [(lines.at(each.start), each) for each in found]
        items += (
            (each.line, each)
            for each in cpp.catalogue.active([*facts.declared(), *facts.uses])
            if not any(first <= each.line <= last for first, last in copied)
        )
        for line, item in sorted(items, key=lambda pair: pair[0]):
            here = conjoin(condition, cpp.catalogue.condition(path, line))
            if isinstance(item, swig.Directive):
                self._directive(item, Place(path, line), here, depth)
            elif item in facts.uses and item.name in self._macros:
                self._expand(item.name, list(getattr(item, "arguments", ())), Place(path, line), here, depth)
            else:
                self.wrapped.append(Wrapped(item, next(self._order), condition))

    def _directive(self, directive: swig.Directive, place: Place, condition: str, depth: int) -> None:
        name, subject = directive.name, directive.subject
        given = Instruction(directive.options, subject, place, next(self._order), condition)
        if not self._cpp.catalogue.configuration.allows(condition):
            return
        if name == "module" and not self.module and not depth:
            package = _PACKAGE.search(directive.options)
            own = "".join(re.findall(r"[\w.]+", subject)[:1])
            self.module, self.place = f"{package[1]}.{own}" if package else own, place
        elif name == "include":
            for path in self._cpp.includes.find(place.path, directive.file, False)[:1]:
                self._file(path, condition, depth + 1)
        elif name == "define" and (found := _DEFINITION.match(subject)):
            self._macros[found[1].lstrip("%")] = split(found[2] or ""), found[3]
        elif name in self._macros:
            self._expand(name, split(directive.options), place, condition, depth)
        elif name in ("rename", "ignore") and not directive.is_pattern:
            self._renaming[_bare(subject)[0].rpartition("::")[2]].append(given)
        else:
            self._instructions[name].append(given)

    def _expand(self, macro: str, arguments: list[str], place: Place, condition: str, depth: int) -> None:
        """Apply a use of a SWIG macro. Only the directives in it are followed."""
        self._uses += 1
        names, body = self._macros[macro]
        if self._uses > MAX_MACRO_USES or depth > _MAX_DEPTH or sum(map(len, arguments)) > len(body) + 2000:
            self.gaps.append((place.path, Gap(place.line, place.line, "bindings may be missing: too many macros")))
            return
        given = dict(zip(names, arguments, strict=False))
        text = re.sub(r"\s*##\s*", "", re.sub(r"\w+", lambda word: given.get(word[0], word[0]), body))
        for each in swig.directives(text.encode()):
            if each.name != "define":
                self._directive(each, place, condition, depth + 1)


def _bare(subject: str) -> tuple[str, str]:
    """The name in `ns::Box<int>::get(int) const`, without template arguments; and its parameters, if any."""
    text = " ".join(subject.strip('"').split())
    if operator := re.match(r"(.*\boperator) ?(\(\)|[^(]*)(.*)", text):
        return operator[1] + operator[2].strip(), operator[3]
    name, bracket, rest = text.partition("(")
    found = type_name(name)
    return ("::" if found.rooted and "*" not in name else "") + found.plain, bracket + rest


def _names(subject: str, whole: str, fact: Fact) -> bool:
    name, listed = _bare(subject)
    if name and not (
        f"::{whole}" == name if name.startswith("::") else f"::{whole}".endswith(f"::{name.lstrip('*:')}")
    ):
        return False
    if not listed or not isinstance(fact, Function):
        return not listed
    wanted, own = (parameters(each) for each in (listed[: listed.rfind(")") + 1], fact.parameters))
    return [_shape(each.type) for each in wanted] == [_shape(each.type) for each in own]


def _shape(spelled: str) -> tuple[str, int]:
    return type_name(spelled).last.name, type_name(spelled).pointers


def is_public(cpp: CppResolver, cls: Class, member: Fact) -> bool:
    return next((word for line, word in reversed(_labels(cpp, cls)) if line <= member.line), "") == "public"


@memoised("fact", [])
def _labels(cpp: CppResolver, cls: Class) -> list[tuple[int, str]]:
    """The lines at which the access to a class's members changes. They are read from the text, as facts lack them."""
    rows = file_code(cpp, cls.path).split(b"\n")
    inner = [each for each in cpp.index.cpp(cls.path).classes if cls.line < each.line and each.end_line < cls.end_line]
    is_class = re.search(
        rb"\bclass\b[^<>{]*\b%s\b" % re.escape(cls.name.encode()), b" ".join(rows[max(cls.line - 2, 0) : cls.line])
    )
    found = [(cls.line, "private" if is_class else "public")]
    for line in range(cls.line, min(cls.end_line, len(rows)) + 1):
        if not any(each.line <= line <= each.end_line for each in inner):
            found += ((line, word.decode()) for word in _ACCESS.findall(rows[line - 1]))
    return found
