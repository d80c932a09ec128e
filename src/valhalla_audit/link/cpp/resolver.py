"""The C++ side of the linker."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from functools import lru_cache
from typing import Protocol

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import CYTHON, Class, Fact, Function, MacroUse, Trait, Variable
from valhalla_audit.index.index import Index
from valhalla_audit.index.memo import Memo, memoised
from valhalla_audit.link.builds.builds import Builds
from valhalla_audit.link.cpp.bodies import Bodies, Body
from valhalla_audit.link.cpp.catalogue import Catalogue
from valhalla_audit.link.cpp.consulting import Consulting
from valhalla_audit.link.cpp.definitions import Definitions
from valhalla_audit.link.cpp.dtypes import Dtypes
from valhalla_audit.link.cpp.expansion import Expander
from valhalla_audit.link.cpp.identity import identify
from valhalla_audit.link.cpp.includes import Includes
from valhalla_audit.link.cpp.kernel_names import KernelNames
from valhalla_audit.link.cpp.launches import Launches
from valhalla_audit.link.cpp.made import Made
from valhalla_audit.link.cpp.names import MAX_DEPTH, Names
from valhalla_audit.link.cpp.reading import Reading, Selection
from valhalla_audit.link.cpp.subobjects import Subobjects
from valhalla_audit.link.cpp.types import PACK, Bindings, Type, Where, as_written, qualified
from valhalla_audit.link.frames import SHORT_LINES, Expansion, Fixed, Identity, Traits
from valhalla_audit.link.nearness import Nearness
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Role, Symbol
from valhalla_audit.model.condition import Configuration, conjoin
from valhalla_audit.syntax.directives import Define
from valhalla_audit.templates.plan import Plan

MAX_TYPE_DEPTH = 4  # deeper template arguments are dropped from a context, so that recursion ends

_DIALECTS = ((Trait.METAL, "metal"), (Trait.CUDA, "cuda"))
_WORD = re.compile(r"\w+")


@lru_cache(maxsize=512)
def _words(line: str) -> tuple[str, ...]:
    """Remembered, since one long line may be asked about for each call on it."""
    return tuple(dict.fromkeys(_WORD.findall(line)))


class Hook(Protocol):
    """Lets bridges and registries give meaning to calls that the language alone does not explain."""

    def call(self, reading: Reading, call: ir.Call, selection: Selection, key: str) -> Expansion | None:
        """What to put in place of a call's own hops and halts; None leaves them. `key` is the frame's."""

    def result(self, reading: Reading, call: ir.Call, selection: Selection) -> Type | None:
        """The type of a call whose result is not known."""

    def constructed(self, reading: Reading, node: ir.Node, made: Type) -> Expansion | None:
        """What else follows from building an object of one of the tree's classes."""


class CppFrame(Struct, frozen=True, cache_hash=True):
    """A function or a field's initialiser in a context; or else code that `part` reads, such as a lambda.

    `key` is the operator on whose behalf it runs, and narrows tables of functions.
    """

    symbol: Symbol
    cpp: CppResolver
    fact: Function | Variable | None = None
    this: Type | None = None
    bindings: Bindings = ()
    key: str = ""
    part: Reading | None = None
    root: ir.Node | None = None  # of the part, when that is not its whole body

    @property
    def function(self) -> Function | None:
        return self.fact if isinstance(self.fact, Function) else None

    @property
    def reading(self) -> Reading:
        if self.part:
            return self.part
        assert self.fact
        return self.cpp.reading(self.fact, self.this, self.bindings)

    @property
    def traits(self) -> Traits:
        function, symbol = self.function, self.symbol
        is_short = (function.length if function else symbol.end_line - symbol.line) < SHORT_LINES
        dialects = (label for trait, label in _DIALECTS if function and function.has(trait))
        return Traits(is_short=is_short, compiled_for=next(dialects, "") if symbol.role == "kernel" else "")

    def identity(self) -> Identity:
        return identify(self)

    def expand(self) -> Expansion:
        return self.expander().result

    def expander(self) -> Expander:
        """The expansion, with the node of the body behind each hop."""
        return self.cpp.expander(self)


class CppResolver:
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
        self.hook: Hook | None = None
        self.catalogue = catalogue or Catalogue(index, Configuration(plan.defines, plan.undefines))
        self.includes = includes or Includes(index, Nearness(plan.settings.secondary), builds)
        self.nearness = self.includes.nearness
        self.memo = Memo(index.reads, MAX_DEPTH) if catalogue else index.memo(max_calls=MAX_DEPTH)
        self.bodies = Bodies(self.memo, self.catalogue, self.includes, plan.settings.macro)
        self.made = Made(self.memo, self.catalogue, self.bodies)
        switched = {each.binds for each in plan.settings.dtype_switch}
        self.names = Names(
            self.memo, self.catalogue, self.includes, self.nearness, self._generated_members, self.made, switched
        )
        self.definitions = Definitions(self.catalogue, self.includes, self.nearness, self.names, self.made)
        self.dtypes = Dtypes(plan.settings.dtype, plan.settings.dtype_switch)
        self.launches = Launches(self, plan.settings.launcher)
        self.kernel_names = None if catalogue else KernelNames(self)
        self._consulting = Consulting(self)
        self.subobjects = Subobjects(self)

    def within(self, unit: Set[str]) -> CppResolver:
        """The same, knowing only these files, so that its answers depend on nothing else."""
        return CppResolver(self.index, self.plan, self.includes.builds, self.catalogue.within(unit), self.includes)

    def reading(
        self, fact: Function | Variable | MacroUse, this: Type | None = None, bindings: Bindings = ()
    ) -> Reading:
        """A body or an initialiser in a context. It is lowered when it is first looked at."""
        return self._reading(fact, *self._context(fact, this, bindings))

    def _context(self, fact: Fact, this: Type | None, bindings: Bindings) -> tuple[Type | None, Bindings]:
        owner = self.names.owner(fact) if this else None
        this = structs.replace(_shallow(this), pointers=0, const=False) if this and this.cls and owner else None
        bindings = tuple((name, _shallow(value)) for name, value in bindings if value.kind != "dependent")
        return None if this == owner else this, bindings

    @memoised("fact", None)
    def _reading(self, fact: Function | Variable | MacroUse, this: Type | None, bindings: Bindings) -> Reading:
        owner = self.names.owner(fact)
        if this and owner:
            owner = next((each for each in self.names.lineage(this) if each.cls is owner.cls), owner)
        if fact.has(Trait.CONST) and (this := this or owner):
            this = structs.replace(this, const=True)
        lower = self._cython_body if fact.scope[:1] == (CYTHON,) else self.bodies.of
        return Reading(self, lambda: lower(fact), self.names.where(fact, owner, bindings), this)

    @memoised("fact", None)
    def _cython_body(self, fact: Function | Variable | MacroUse) -> Body:
        """Cython writes `.` for `->` too, so only types can tell which is meant."""
        body = self.bodies.of(fact)
        reading = Reading(self, lambda: body, self.names.where(fact))
        for node in reversed(reading.nodes):
            if type(node) is ir.Member and (of := reading.type_of(node.base)):
                node.arrow = bool(of.pointers) or (not of.cls and not of.arguments)
        return body

    @memoised("fact", None)
    def expander(self, frame: CppFrame) -> Expander:
        expander = Expander(frame.reading, frame.key, frame.function)
        expander.expand(frame.root or frame.reading.body.block)
        if frame.function:
            expander.implied(frame.function)
        return expander

    def read_text(self, statements: str, where: Where, line: int, parameters: str = "()") -> Reading:
        """Statements taken to stand at a line of any file: a formula in a schema, a macro's argument."""
        return Reading(self, lambda: self.bodies.from_text(statements, where.path, line, parameters), where)

    def frame(self, function: Function, this: Type | None = None, bindings: Bindings = (), key: str = "") -> CppFrame:
        # Only arguments that are the tree's classes change what a template calls.
        bindings = tuple((name, value) for name, value in bindings if _has_class(value) or value.name == PACK)
        if this and this.cls and not this.arguments and not self._is_polymorphic(this):
            this = None
        if this and not any(map(_has_class, this.arguments)):
            this = structs.replace(this, arguments=())
        this, bindings = self._context(function, this, bindings)
        if this and not key and not self._is_generic(this) and not self._consulting.consults_class(function):
            this = None
        return CppFrame(self.symbol(function), self, function, this, bindings, key)

    def _is_generic(self, of: Type) -> bool:
        return any(each.arguments for each in self.names.lineage(of))

    @memoised("fact", False)
    def _is_polymorphic(self, of: Type) -> bool:
        """Whether knowing an object's class can change what the methods that it inherits call."""
        lineage = self.names.lineage(of)
        return any(each.arguments or (each.cls and self._has_virtual(each.cls)) for each in lineage)

    @memoised("fact", False)
    def _has_virtual(self, cls: Class) -> bool:
        return any(each.has(Trait.VIRTUAL) for each in self.catalogue.inside(cls, self.index.cpp(cls.path).functions))

    def lambda_frame(
        self, reading: Reading, node: ir.Lambda, name: str = "", role: Role = "cpp", key: str = ""
    ) -> CppFrame:
        name = name or "::".join((*reading.where.scope, "<lambda>"))
        symbol = Symbol(
            name, role, reading.body.path, node.line, max(node.body.end_line, node.line), reading.condition(node)
        )
        return CppFrame(symbol, self, key=key, part=reading, root=node.body)

    def initialiser_frame(self, field: Variable, owner: Type) -> CppFrame:
        return CppFrame(self.symbol(field), self, field, *self._context(field, owner if owner.arguments else None, ()))

    def class_frame(self, cls: Class) -> Fixed:
        return Fixed(self.symbol(cls))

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


def _has_class(of: Type) -> bool:
    return of.cls is not None or any(map(_has_class, of.arguments))


def _shallow(of: Type, depth: int = MAX_TYPE_DEPTH) -> Type:
    if not of.arguments:
        return of
    return structs.replace(of, arguments=tuple(_shallow(each, depth - 1) for each in of.arguments) if depth else ())
