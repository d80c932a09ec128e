"""The bindings of a tree, as objects for the Python resolver and as frames for a chain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Function, MacroUse, Variable
from valhalla_audit.index import derived
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input
from valhalla_audit.link.bridges.declared import ExternDeclaration
from valhalla_audit.link.bridges.foreign import c_functions
from valhalla_audit.link.bridges.records import (
    GENERATED,
    BindingRecord,
    BindingTable,
    BoundTarget,
    Owner,
    Translator,
    bindings_of,
    fact_of,
    type_of,
)
from valhalla_audit.link.bridges.translators import as_handlers
from valhalla_audit.link.bridges.unread import Unread
from valhalla_audit.link.builds.targets import matcher
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.frames import CppFrame
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type, Where
from valhalla_audit.link.cython.modules import Modules
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, FrameStop, Identity, Traits
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.chain import EdgeKind, Symbol

Kind = Literal["module", "class", "instance", "function", "property", "constant"]


class Bindings:
    """The cached table of bindings, and the `Natives` that the Python front end asks.

    `survey` is called when a binding is first asked for, unless its table is stored.
    """

    def __init__(self, cpp: CppResolver, survey: Callable[[], BindingTable]) -> None:
        self.cpp = cpp
        self.memo = cpp.memo
        self.cython = Modules(cpp.index, cpp.includes.builds)
        self._unread = Unread(cpp.index, cpp.includes.builds)
        self._stored = derived.StoredTable(cpp.index.derived, "bindings", BindingTable, survey, _parts)

    @property
    def table(self) -> BindingTable:
        """The whole table. Whatever reads this is worked out again when any binding changes."""
        return self._stored.read()

    @property
    def translators(self) -> list[Translator]:
        return self._stored.read("translators").translators

    def owner(self, name: str) -> Owner | None:
        self._stored.read(f"owner {name}")
        return self._owners.get(name)

    def member(self, owner: str, name: str) -> list[BindingRecord]:
        self._stored.read(f"member {owner}.{name}")
        return self._members.get(owner, {}).get(name, [])

    def names(self, owner: str) -> list[str]:
        self._stored.read(f"names {owner}")
        return list(self._members.get(owner, ()))

    @cached_property
    def _owners(self) -> dict[str, Owner]:
        return {owner.name: owner for owner in self._stored.read("").owners}

    @cached_property
    def _members(self) -> dict[str, dict[str, list[BindingRecord]]]:
        return _by_owner(self._stored.read(""))

    def rows(self) -> list[Binding]:
        """The bindings as rows. A sub-module has none: its name is in those of its members."""
        listed = (each for each in self.table.entries if each.row.kind == "constant" or not self._is_module(each.holds))
        return list(dict.fromkeys(row for entry in listed for row in entry.rows()))

    def _is_module(self, name: str) -> bool:
        owner = self.owner(name)
        return owner is not None and owner.kind == "module"

    def module(self, dotted: str) -> NativeObject | None:
        parts = dotted.split(".")
        for length in range(len(parts), 0, -1):
            if extension := self._stored.read("extensions").extensions.get(".".join(parts[:length])):
                found: NativeObject | None = NativeObject(extension, "module", self)
                for part in parts[length:]:
                    found = found.attribute(part) if found else None
                return found if found and found.kind == "module" else None
        return None

    def loaded(self, owner: str, method: str) -> list[NativeObject]:
        builds = self.cpp.includes.builds
        targets = builds.loaded_by(owner, method) if builds.is_loader(method) else []
        modules = ((self.module(each.module), each.sources) for each in targets)
        return [structs.replace(module, sources=sources) for module, sources in modules if module]

    def named(self, dotted: str) -> NativeObject | None:
        owner = self.owner(dotted)
        return NativeObject(dotted, "module" if owner.kind == "module" else "class", self) if owner else None

    def extensions(self) -> list[str]:
        return sorted(set(self._stored.read("extensions").extensions.values()))

    def frames(self) -> list[Frame]:
        """The frames of every binding, setters included."""
        entries = self.table.entries
        return [*map(self.frame, entries), *(self.frame(each, True) for each in entries if each.setters)]

    def c_function(self, name: str) -> Sequence[Frame]:
        return list(map(self.cpp.frame, c_functions(self.cpp, name)))

    def declared(self, path: str, header: str, name: str) -> ExternDeclaration:
        return ExternDeclaration(self.cpp, path, header, name)

    def cython_source(self, dotted: str) -> str:
        return self.cython.source(dotted)

    def cython_name(self, path: str) -> str:
        return self.cython.name(path)

    def unread(self, dotted: str) -> str:
        return self._unread.language(dotted)

    def classes_of(self, of: Type) -> list[str]:
        """The dotted names under which a C++ class is bound."""
        return [
            name
            for name, bound in self._bound_as(of.name)
            if not (of.arguments and bound.arguments) or bound.plain() == of.plain()
        ]

    @memoised("fact", [])
    def _bound_as(self, name: str) -> list[tuple[str, Type]]:
        owners = self._stored.read("types").owners
        return [(each.name, type_of(self.cpp, each.type)) for each in owners if each.type and each.type.name == name]

    def ancestors(self, name: str) -> list[str]:
        found = [name]
        for owner in map(self.owner, found):
            found += [base for base in (owner.bases if owner else ()) if base not in found]
        return found

    def frame(self, entry: BindingRecord, store: bool = False) -> BindingFrame:
        row = entry.row
        inline = [self.code(each) for each in (entry.setters if store else entry.targets) if each.inner is not None]
        own = [
            each
            for each in inline
            if each and each.symbol.path == row.binding_path and 0 <= each.symbol.line - row.binding_line < 12
        ]
        end_line = own[0].symbol.end_line if own else row.binding_line
        note = f"{row.mechanism} {'setter' if store else row.kind.replace('_', ' ')}"
        symbol = Symbol(row.python_name, "glue", row.binding_path, row.binding_line, end_line, row.condition, note=note)
        return BindingFrame(symbol, entry, store, self)

    def code(self, target: BoundTarget) -> CppFrame | None:
        """The frame of a bound function or lambda; None for a field."""
        cpp = self.cpp
        fact, this = fact_of(cpp, target.fact), type_of(cpp, target.this) if target.this else None
        if target.inner is None:
            return cpp.frame(fact, this, bindings_of(cpp, target)) if isinstance(fact, Function) else None
        assert isinstance(fact, Function | Variable | MacroUse)
        reading = cpp.reading(fact, this, bindings_of(cpp, target))
        return cpp.lambda_frame(reading, reading.lambdas[target.inner])


def _by_owner(table: BindingTable) -> dict[str, dict[str, list[BindingRecord]]]:
    found: dict[str, dict[str, list[BindingRecord]]] = defaultdict(dict)
    for entry in table.entries:
        owner, _, name = entry.row.python_name.rpartition(".")
        found[owner].setdefault(name, []).append(entry)
    return found


def _parts(table: BindingTable) -> dict[str, object]:
    parts: dict[str, object] = {"translators": table.translators, "extensions": table.extensions}
    parts |= {f"owner {owner.name}": owner for owner in table.owners}
    parts["types"] = [(owner.name, owner.type) for owner in table.owners]
    for owner, members in _by_owner(table).items():
        parts[f"names {owner}"] = list(members)
        parts |= {f"member {owner}.{name}": entries for name, entries in members.items()}
    return parts


class BindingFrame(Struct, frozen=True, cache_hash=True):
    """The frame of one binding, with an edge to what it binds. A lambda's calls count as the binding's own."""

    symbol: Symbol
    entry: BindingRecord
    store: bool
    bindings: Bindings

    @property
    def traits(self) -> Traits:
        return Traits()

    def identity(self) -> Identity:
        row = self.entry.row
        key = row.python_name, self._rank(), self.store
        return Identity(key, f"{row.binding_path} binding", inputs=(Input.TEXT.of(row.binding_path),))

    def _rank(self) -> int:
        return self.bindings.member(*self.entry.row.python_name.rpartition(".")[::2]).index(self.entry)

    def expand(self) -> Expansion:
        self._rank()  # whoever gave the entry read its table, but a stored summary must do so itself
        if self.entry.row.kind in ("class", "enum"):
            return self._construction()
        inner, around = self._call(), as_handlers(self.bindings.translators, self.entry.row.mechanism)
        edges = [structs.replace(edge, catches=edge.catches + around) for edge in inner.edges]
        return Expansion(edges, inner.stops, [structs.replace(t, catches=t.catches + around) for t in inner.throws])

    def _call(self) -> Expansion:
        row, result = self.entry.row, Expansion()
        for target in self.entry.setters if self.store else self.entry.targets:
            frame = self.bindings.code(target)
            if frame is None:
                continue
            symbol = frame.symbol
            if (
                frame.function is None
                and symbol.path == row.binding_path
                and self.symbol.line <= symbol.line
                and symbol.end_line == self.symbol.end_line
            ):
                inner = frame.expand()
                result = Expansion(result.edges + inner.edges, result.stops + inner.stops, result.throws + inner.throws)
            else:
                via = target.via if frame.function else (Step(symbol.path, symbol.line, "written here"),)
                result.edges.append(self._edge(frame, target.exact, via))
        if self.entry.candidates and not self.store:
            reason: Literal["ambiguous", "dynamic"] = "dynamic" if row.native_path else "ambiguous"
            result.stops.append(
                FrameStop(row.native_symbol, reason, row.binding_path, row.binding_line, "", self.entry.candidates[:20])
            )
        elif row.mechanism == GENERATED:
            detail = "the build writes it, and may have it run other functions"
            result.stops.append(FrameStop(row.python_name, "generated", row.binding_path, row.binding_line, detail))
        elif not self.entry.targets and row.kind != "property" and not (row.kind == "constructor" and row.native_path):
            result.stops.append(
                FrameStop(row.native_symbol or row.python_name, "external", row.binding_path, row.binding_line)
            )
        cpp, owner = self.bindings.cpp, self.bindings.owner(row.python_name.rpartition(".")[0])
        if row.kind == "constructor" and cpp.hook and owner and owner.type and owner.type.cls:
            reading = cpp.read_text("", Where(row.binding_path), row.binding_line)
            extra = cpp.hook.constructed(reading, ir.Node(row.binding_line), type_of(cpp, owner.type))
            result.edges += (
                edge for edge in (extra.edges if extra else ()) if all(edge.target != h.target for h in result.edges)
            )
        return result

    def _construction(self) -> Expansion:
        holder = NativeObject(self.entry.holds, "class", self.bindings)
        made = [
            each
            for name in ("__new__", "__init__")
            for each in holder.entries(name)
            if each.module_path == self.entry.module_path
        ]
        frames = [self.bindings.frame(entry) for entry in made]
        is_exact = len({entry.row.python_name for entry in made}) == len(made)
        return Expansion([structs.replace(self._edge(frame, is_exact, ()), kind="construct") for frame in frames])

    def _edge(self, target: Frame, exact: bool, via: tuple[Step, ...]) -> FrameEdge:
        row, cpp = self.entry.row, self.bindings.cpp
        written = cpp.words_on(row.binding_path, row.binding_line)
        names = (target.symbol.name.rpartition("::")[2], row.python_name.rpartition(".")[2])
        token = next((name for name in (*names, "init") if name in written), "".join(written[:1]))
        via = () if names[0] == token else via
        kind: EdgeKind = "generated" if row.mechanism == GENERATED else "binding"
        return FrameEdge(
            target, kind, "exact" if exact else "possible", row.binding_path, row.binding_line, token, "", via
        )


class NativeObject(Struct, frozen=True, cache_hash=True):
    """A bound module, class, instance or member, as a `Native`.

    Where several modules have one name, `sources` are the patterns of this one's files.
    """

    name: str
    kind: Kind
    bindings: Bindings
    sources: tuple[str, ...] = ()

    def entries(self, name: str) -> list[BindingRecord]:
        owner = (
            next((each.holds for each in self._own() if each.holds), self.name)
            if self.kind == "function"
            else self.name
        )
        found = (self.bindings.member(each, name) for each in self.bindings.ancestors(owner))
        return next(filter(None, found), [])

    def attribute(self, name: str) -> NativeObject | None:
        for entry in self.entries(name)[:1]:
            row, held = entry.row, self.bindings.owner(entry.holds)
            if row.mechanism == GENERATED:
                return NativeObject(row.python_name, "function", self.bindings)
            if held:
                kind: Kind = "instance" if row.kind == "constant" else "module" if held.kind == "module" else "class"
                return NativeObject(held.name, kind, self.bindings)
            kind = row.kind if row.kind in ("property", "constant") else "function"
            return NativeObject(row.python_name, kind, self.bindings, self.sources)
        return None

    def names(self) -> Sequence[str]:
        return self.bindings.names(self.name)

    def _own(self) -> list[BindingRecord]:
        owner, _, name = self.name.rpartition(".")
        found = self.bindings.member(owner, name) if self.kind in ("class", "function", "property") else []
        return [each for each in found if any(matcher(s).fullmatch(each.module_path) for s in self.sources)] or found

    def taking(self, count: int) -> NativeObject:
        return self

    def enter(self, store: bool = False) -> Sequence[Frame | FrameStop]:
        entries = self.bindings.cpp.nearness.preferred("", self._own(), lambda entry: entry.module_path)
        if len({entry.module_path for entry in entries}) > 1:
            entries = self.bindings.cpp.includes.builds.in_use(entries, lambda entry: entry.module_path)
        return [self.bindings.frame(entry, store) for entry in {entry.row: entry for entry in entries}.values()]

    def result(self) -> NativeObject | None:
        if self.kind == "class":
            return NativeObject(self.name, "instance", self.bindings)
        types = [self._result(target) for entry in self._own() for target in entry.targets[:1]]
        names = {name for of in types if of for name in self.bindings.classes_of(standard.held(of) or of)[:1]}
        return NativeObject(names.pop(), "instance", self.bindings) if len(names) == 1 else None

    def _result(self, target: BoundTarget) -> Type | None:
        cpp, frame = self.bindings.cpp, self.bindings.code(target)
        fact = fact_of(cpp, target.fact)
        if frame is None:
            return cpp.names.type(fact.type, cpp.names.where(fact)) if isinstance(fact, Variable) else None
        if frame.function and "auto" not in frame.function.returns:
            return cpp.names.type(
                frame.function.returns, cpp.names.where(frame.function, None, bindings_of(cpp, target))
            )
        return frame.reading.returned(frame.root if isinstance(frame.root, ir.Block) else frame.reading.body.block)
