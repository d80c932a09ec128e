"""What a tree declares in C and C++: the lowest layer of the resolver, which looks into no body's types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from valhalla_audit.facts.cpp.schema import CYTHON, Class, Fact, Function, Trait
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.cpp.bodies import Bodies, Body
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.definitions import Definitions
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.link.cpp.made import MacroMade
from valhalla_audit.link.cpp.names import MAX_DEPTH, Names
from valhalla_audit.link.cpp.types import as_written, qualified
from valhalla_audit.link.nearness import Nearness
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Role, Symbol
from valhalla_audit.model.condition import Configuration, conjoin
from valhalla_audit.syntax.directives import Define
from valhalla_audit.templates.plan import Plan

_WORD = re.compile(r"\w+")


@lru_cache(maxsize=512)
def _words(line: str) -> tuple[str, ...]:
    """Remembered, since one long line may be asked about for each call on it."""
    return tuple(dict.fromkeys(_WORD.findall(line)))


class Program:
    """The declarations of a tree, and the parts that look them up.

    Given a `catalogue` and `includes`, it knows only the files of that catalogue.
    """

    def __init__(
        self,
        index: Index,
        plan: Plan,
        builds: Builds,
        catalogue: Catalogue | None = None,
        includes: Includes | None = None,
    ) -> None:
        self.index = index
        self.plan = plan
        self.catalogue = catalogue or Catalogue(index, Configuration(plan.defines, plan.undefines))
        self.includes = includes or Includes(index, Nearness(plan.settings.secondary), builds)
        self.nearness = self.includes.nearness
        self.memo = Memo(index.reads, MAX_DEPTH) if catalogue else index.memo(max_calls=MAX_DEPTH)
        self.bodies = Bodies(self.memo, self.catalogue, self.includes, plan.settings.macro)
        self.made = MacroMade(self.memo, self.catalogue, self.bodies)
        switched = {each.binds for each in plan.settings.dtype_switch}
        self.names = Names(
            self.memo, self.catalogue, self.includes, self.nearness, self._generated_members, self.made, switched
        )
        self.definitions = Definitions(self.catalogue, self.includes, self.nearness, self.names, self.made)

    @memoised("fact", None)
    def symbol(self, fact: Fact) -> Symbol:
        owner = self.names.owner(fact)
        name = f"{owner.name}::{fact.name}" if owner else qualified(fact)
        if name.startswith(CYTHON):
            name = as_written(name)
        condition = self.catalogue.condition(fact.path, fact.line)
        role: Role = "kernel" if fact.has(Trait.KERNEL) else "cpp"
        return Symbol(name, role, fact.path, fact.line, fact.end_line, condition)

    def function_at(self, path: str, line: int) -> Function | None:
        around = [each for each in self.catalogue.definitions(path) if each.line <= line <= each.end_line]
        return around[-1] if around else None

    def mentioning(self, word: str) -> Iterator[Function]:
        """The definitions whose bodies have this text in them, before macros are expanded."""
        for path in self.catalogue.mentioning(word):
            yield from (each for each in self.catalogue.definitions(path) if self.bodies.mentions(each, word))

    def words_on(self, path: str, line: int) -> Sequence[str]:
        return _words(self.index.snapshot.line(path, line))

    def origin(self, body: Body, line: int, word: str) -> tuple[str, tuple[Step, ...], str]:
        """How a word of lowered code got to its line: the token that stands there, the macro line that has the word,
        and that macro's condition. For a word that the line itself has, that is the word and nothing else."""
        used = body.macros.get(line)
        if not used or word in (written := self.words_on(body.path, line)):
            return word, (), ""
        token = next((define.name for define in used if define.name in written), word)
        for define in used:
            if word in define.body and not define.line:  # the build defines it, and no line shows that
                return token, (), ""
            if word in define.body and (row := self._lines_of(define).get(word)):
                condition = conjoin(*dict.fromkeys(map(self.bodies.condition, (used[0], define))))
                return token, (Step(define.path, row, f"in the macro {define.name}"),), condition
        pasting = [define for define in used if "##" in define.body] or used
        return token, (Step(pasting[-1].path, pasting[-1].line, f"the macro {pasting[-1].name} builds the name"),), ""

    @memoised("fact", {})
    def _lines_of(self, define: Define) -> dict[str, int]:
        """The first line that has each word of a macro's body."""
        rows = range(define.end_line, define.line - 1, -1)
        lines = {word: row for row in rows for word in self.words_on(define.path, row)}
        return {word: lines.get(word, define.line) for word in _WORD.findall(define.body)}

    def _generated_members(self, cls: Class, name: str) -> list[Fact]:
        return [fact for fact in self._made_by_macros(cls) if fact.name == name]

    @memoised("step", [])
    def _made_by_macros(self, cls: Class) -> list[Fact]:
        uses = self.catalogue.inside(cls, self.index.cpp(cls.path).uses)
        made = ((use, fact) for use in uses for fact in self.bodies.generated(use).declared())
        return [fact for use, fact in made if fact.scope == use.scope and fact.has(Trait.MEMBER)]
