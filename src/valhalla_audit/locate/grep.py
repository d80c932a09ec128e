"""Find definitions by name or by pattern, in the facts and so never in a comment or a string."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cpp.schema import Alias, Class, Enum, Fact, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.facts.python.walk import definitions
from valhalla_audit.index.index import Index
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.patterns import GLOB, LITERAL, SEARCH, Patterns, split_name


class Query:
    """A name, a trailing part of one, or a pattern with `*`, `?` or `[...]`. `.` and `::` are alike."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_pattern = "operator" not in text and any(character in text for character in "*?[")
        self.parts = split_name(text) or [""]
        self.last = self.parts[-1]
        self._patterns = Patterns([text.removeprefix("::")], SEARCH) if self.is_pattern else Patterns([text], LITERAL)

    def matches(self, name: str) -> bool:
        return (self.is_pattern or name.endswith(self.last)) and name in self._patterns

    def files(self, index: Index) -> list[str]:
        """The files that may define a match."""
        last, scope = self.last.lstrip("~"), "".join(self.parts[-2:-1])
        if not self.is_pattern:
            paths = index.mentioning("operator" if last.startswith("operator") and not last.isidentifier() else last)
            if not scope.isidentifier():
                return paths
            # A C++ file spells the scopes of what it declares, but a Python module need not spell its own name.
            scoped, files = set(index.mentioning(scope)), index.snapshot.files
            return [path for path in paths if path in scoped or files[path].language != "cpp"]
        if not last.strip("*"):
            if scope.isidentifier():
                return index.mentioning(scope)
            return sorted([*index.listed("cpp"), *index.listed("python"), *index.listed("stub")])
        literal = max(re.split(r"[*?]", last.partition("[")[0]), key=len)
        words = filter(Patterns([last], GLOB).matches, index.words_having(literal))
        return sorted({path for word in words for path in index.mentioning(word)})


class Definition(Struct, frozen=True):
    """A match in C or C++. `fact` is None for a macro and for an enumerator."""

    kind: str
    name: str
    path: str
    line: int
    fact: Fact | None = None


_KINDS: dict[type[Fact], str] = {
    Function: "function",
    Class: "class",
    Variable: "variable",
    Alias: "alias",
    Enum: "enum",
}


def cpp_definitions(index: Index, query: Query) -> Iterator[Definition]:
    """What C-family files define, or merely declare, under a matching name. In path order."""
    for path in query.files(index):
        if index.snapshot.files[path].language == "cpp":
            found = [each for each in _in_file(index, path, query) if query.matches(each.name)]
            yield from sorted(found, key=lambda each: each.line)


def _in_file(index: Index, path: str, query: Query) -> Iterator[Definition]:
    facts = index.cpp(path)
    for fact in facts.declared():
        is_using = isinstance(fact, Alias) and type_name(fact.target).last.name == fact.name
        if (query.is_pattern or fact.name == query.last) and not fact.has(Trait.MACRO) and not is_using:
            kind = "declaration" if isinstance(fact, Function) and not fact.body else _KINDS[type(fact)]
            name = "::".join((*fact.scope, *getattr(fact, "qualifier", ()), fact.name))
            yield Definition(kind, name, path, fact.line, fact)
    for enum in facts.enums:
        for member in enum.members:
            scopes = [(*enum.scope, enum.name)] + [enum.scope] * (not enum.scoped)
            names = ["::".join(filter(None, (*scope, member.name))) for scope in scopes]
            if query.is_pattern or member.name == query.last:
                yield Definition("enumerator", next(filter(query.matches, names), names[0]), path, member.line)
    for define in facts.defines:
        yield Definition("macro", define.name, path, define.line)


def python_definitions(index: Index, query: Query) -> Iterator[Place]:
    """The functions and classes whose own name matches the end of the query."""
    last = Query(query.last)
    for path in query.files(index) if query.is_pattern else index.defining(query.last):
        if index.snapshot.files[path].language == "python":
            found = (each for _, each in definitions(index.python(path).body))
            yield from (Place(path, each.line) for each in found if last.matches(each.name))
