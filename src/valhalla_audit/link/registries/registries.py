"""`Registries`, the index of every registration in a tree: by key, by file, and as frames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct, structs

from valhalla_audit.index.derived import StoredTable
from valhalla_audit.index.memo import memoised
from valhalla_audit.index.reads import Input
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.frames import Device, Expansion, Frame, FrameEdge, FrameStop, Identity, Traits
from valhalla_audit.link.python.library_calls import LibraryCall
from valhalla_audit.link.python.operators import GeneratedName
from valhalla_audit.link.registries.backends import Backends
from valhalla_audit.link.registries.entries import Join, RegistryEntry, SiteMatcher, Unjoined, loosely
from valhalla_audit.link.registries.function_sites import FunctionMatcher
from valhalla_audit.link.registries.keyed import KeyedMatcher
from valhalla_audit.link.registries.keys import Key, Keys
from valhalla_audit.link.registries.library_sites import LibraryMatcher, stored_calls
from valhalla_audit.link.registries.macro_sites import MacroMatcher, Wrappers
from valhalla_audit.link.registries.object_sites import ObjectMatcher
from valhalla_audit.link.registries.python_sites import PythonMatcher, PythonSide
from valhalla_audit.link.registries.schemas import SchemaMatcher
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.operators import Purpose
from valhalla_audit.model.text import counted
from valhalla_audit.templates.registries import OPERATORS, Registry
from valhalla_audit.templates.schema import Template
from valhalla_audit.templates.schemas import Schema

RUNNING: frozenset[Purpose] = frozenset({"definition", "host", "kernel"})


class RegistrationFrame(Struct, frozen=True, cache_hash=True):
    """The frame of a registration or a schema entry."""

    symbol: Symbol
    entry: RegistryEntry
    purpose: Purpose
    device: Device
    registries: Registries

    @property
    def traits(self) -> Traits:
        return Traits(self.purpose, self.device)

    def identity(self) -> Identity:
        entry = self.entry
        key = self.symbol.name, entry.unplaced(), self.registries.rank(entry)
        return Identity(key, f"{entry.path} registering", is_definition=True, inputs=(Input.TEXT.of(entry.path),))

    def expand(self) -> Expansion:
        return self.registries.expansion(self)


class Registries:
    """Looks registrations up and expands them. It is also the `Operators` that the Python front end asks.

    `python` gives the Python resolver lazily. That itself asks for operators, and so can only be made after this.
    """

    def __init__(
        self,
        cpp: CppResolver,
        settings: Template,
        library_calls: Callable[[], list[LibraryCall]],
        python: Callable[[], PythonSide],
    ) -> None:
        self.python = python
        self.memo = cpp.memo
        self.cpp = cpp
        self.backends = Backends(settings.backend)
        self.keys = Keys(cpp, settings.key_constant, self._generated_key)
        self.schemas = [SchemaMatcher(cpp, schema, self.in_table) for schema in settings.schema if schema.signature]
        self.keyed = [KeyedMatcher(self, schema) for schema in settings.schema if not schema.signature]
        self.generating = tuple(dict.fromkeys(each.owner for schema in settings.schema for each in schema.python))
        self.tables: dict[str, Registry | Schema] = {each.id: each for each in settings.schema}
        self.tables.update((each.id, each) for each in settings.registry)
        self._gradient_schemas = [each for each in settings.schema if each.purpose == "gradient"]
        wrappers = Wrappers(cpp)
        self._calls = stored_calls(cpp, library_calls)
        self._matchers: dict[str, SiteMatcher] = {each.schema.id: each for each in self.schemas}
        self._matchers.update((each.schema.id, each) for each in self.keyed)
        self._matchers.update((each.id, self._matcher(each, wrappers)) for each in settings.registry)
        self._paths: dict[str, dict[str, list[RegistryEntry]]] = {}
        self._spellings: dict[str, dict[str, str]] = {}
        self._stored = {
            id_: StoredTable(
                cpp.index.derived, f"registry {id_}", dict[str, list[RegistryEntry]], partial(self._by_key, id_), _parts
            )
            for id_ in self.tables
        }

    def _matcher(self, registry: Registry, wrappers: Wrappers) -> SiteMatcher:
        if registry.python:
            return PythonMatcher(self.cpp.index, registry, self.python)
        if registry.library:
            return LibraryMatcher(self.cpp, registry, self._calls, self.python)
        if registry.object:
            return ObjectMatcher(self.cpp, registry, self.keys)
        if registry.function:
            return FunctionMatcher(self.cpp, registry, self.keys)
        return MacroMatcher(self.cpp, registry, self.keys, wrappers)

    def _generated_key(self, constant: str) -> Key | None:
        return next(filter(None, (each.constant(constant) for each in self.keyed)), None)

    # What the Python resolver asks

    def enter(self, key: str) -> Sequence[Frame | FrameStop]:
        frames = self.running(key)
        plain = [each for each in frames if not self._writes_output(each.entry)]
        passes = self.of_key(key, {"pass"})
        if not passes:
            return plain or frames
        named = tuple(Step(each.entry.path, each.entry.line, each.entry.target) for each in passes)
        detail = f"{counted(len(named), 'pass', 'passes')} may fuse or rewrite it"
        return [*(plain or frames), FrameStop(key, "dynamic", named[0].path, named[0].line, detail, named)]

    def declares(self, key: str, where: Mapping[str, str]) -> bool:
        if not where:
            return any(self._has(table.id, key) for table in self._tables_for(RUNNING, OPERATORS))
        declared = (each for matcher, entry in self._schema_entries(key) for each in [matcher.declared(entry)])
        return any(all(each.lists(*pair) for pair in where.items()) for each in declared)

    def results(self, key: str) -> list[str]:
        listed = {matcher.declared(entry).signature.result for matcher, entry in self._schema_entries(key)}
        return sorted(listed.union(*(each.results(key) for each in self.keyed)))

    def generated(self, dotted: str) -> GeneratedName | None:
        for matcher in self.keyed:
            if made := matcher.made(dotted):
                is_class = matcher.schema.python[made.table].kind == "class"
                return GeneratedName(matcher.frame(dotted, made), matcher.operator(made), is_class)
        return None

    def generated_in(self, owner: str) -> list[str]:
        return [name for each in self.keyed for name in each.names(owner)]

    # Lookup

    def running(self, key: str, origin: str = "", tables: Collection[str] = ()) -> list[RegistrationFrame]:
        """What running an operator leads to, seen from a file; with `tables`, only in those."""
        found = self.of_key(key, RUNNING, origin)
        return [each for each in found if not tables or each.entry.table in tables]

    def _gradients(self, frame: RegistrationFrame) -> list[RegistrationFrame]:
        """What builds the backward step of the operator that a frame registers."""
        if self._space(frame.entry.table) != OPERATORS:
            return []
        suffixes = ("", *(suffix for schema in self._gradient_schemas for suffix in schema.suffixes))
        for key in dict.fromkeys(map(frame.symbol.name.removesuffix, suffixes)):
            found = self.of_key(key, {"gradient"}, frame.entry.path)
            if found := [each for each in found if each.entry.overload == frame.entry.overload]:
                return found
        return []

    def _is_composite(self, frame: RegistrationFrame) -> bool:
        """Whether, on some back end, the gradient comes from the operators that this one is written with."""
        labels = {label for schema in self._gradient_schemas for label in schema.composite}
        edges = self._resolve(frame.entry).edges if labels else ()
        return any(isinstance(edge, Join) and labels.intersection(edge.labels) for edge in edges)

    def of_key(
        self, key: str, purposes: Collection[Purpose], origin: str = "", space: str = OPERATORS
    ) -> list[RegistrationFrame]:
        """A key's registrations for some purposes, as seen from a file. Fallback tables count only as a last resort."""
        tables = self._tables_for(purposes, space)
        found = [frame for table in tables if not _is_fallback(table) for frame in self.in_table(table.id, key)]
        found = found or [frame for table in tables if _is_fallback(table) for frame in self.in_table(table.id, key)]
        return self.cpp.nearness.preferred(origin, found, lambda frame: frame.entry.path)

    def _tables_for(self, purposes: Collection[Purpose], space: str) -> list[Registry | Schema]:
        return [each for each in self.tables.values() if each.purpose in purposes and self._space(each.id) == space]

    def _has(self, table: str, key: str) -> bool:
        """Whether a table has a key. A value that depends only on this survives when the key gains a registration."""
        spelled = loosely(key) if self._is_loose(table) else key
        return spelled in self._stored[table].read(f"has {spelled}")

    def in_table(self, table: str, key: str) -> list[RegistrationFrame]:
        spelled = loosely(key) if self._is_loose(table) else key
        return [self.frame(entry, key) for entry in self._entries(table, spelled)]

    def by_key(self, table: str) -> dict[str, list[RegistryEntry]]:
        """All of a table's entries."""
        return self._stored[table].read()

    def _entries(self, table: str, key: str) -> list[RegistryEntry]:
        return self._stored[table].read(key).get(key, []) if table in self._stored else []

    def _by_key(self, table: str) -> dict[str, list[RegistryEntry]]:
        """Find a table's entries. Those that differ only in their line, say for each element type, count once."""
        distinct: dict[RegistryEntry, RegistryEntry] = {}
        for entry in sorted(self._matchers[table].entries(), key=lambda entry: (entry.path, entry.line)):
            distinct.setdefault(entry.unplaced() if entry.target else entry, entry)
        found = defaultdict(list)
        for entry in distinct.values():
            found[loosely(entry.key) if self._is_loose(table) else entry.key].append(entry)
        return dict(found)

    def coverage(self) -> list[Coverage]:
        """A row for each schema file that was read."""
        tables = [each.gaps for each in self.schemas] + [each.gaps for each in self.keyed]
        gaps = {path: found for table in tables for path, found in table.items()}
        reasons = {
            path: "; ".join(f"from line {gap.line}: {gap.reason}" for gap in found) for path, found in gaps.items()
        }
        return [Coverage(path, "partial" if reason else "parsed", reason) for path, reason in reasons.items()]

    def labels(self) -> set[str]:
        """Every name that a registration gives to a back end."""
        found = {entry.label for table in self.tables for same in self.by_key(table).values() for entry in same}
        found.discard("")
        found.update(*(each.labels() for each in self.keyed))
        return found.union(*(each.labels() for each in self.schemas if each.schema.purpose == "kernel"))

    def paths(self) -> list[str]:
        """The files that have entries."""
        return sorted({entry.path for table in self.tables for same in self.by_key(table).values() for entry in same})

    def in_file(self, path: str) -> list[RegistrationFrame]:
        """A file's entries, each under the key that other registries know it by."""
        found = []
        for table, stored in self._stored.items():
            stored.read(f"in {path}")
            for entry in self._by_path(table).get(path, ()):
                key = self._spelling(loosely(entry.key)) if self._is_loose(table) else None
                found.append(self.frame(entry, key or entry.key))
        return found

    def _by_path(self, table: str) -> dict[str, list[RegistryEntry]]:
        if table not in self._paths:
            self._paths[table] = _grouped(self._stored[table].read(""), lambda entry: entry.path)
        return self._paths[table]

    @memoised("fact", None)
    def frame(self, entry: RegistryEntry, key: str) -> RegistrationFrame:
        table = self.tables[entry.table]
        device = self.backends.labelled(entry.label) if entry.label else self.backends.holding(entry.path)
        note = ", ".join(filter(None, (table.id, entry.overload, device.variant)))
        symbol = Symbol(key, "registry", entry.path, entry.line, entry.end_line, entry.condition, device.backend, note)
        return RegistrationFrame(symbol, entry, table.purpose, device, self)

    @memoised("fact", Expansion())
    def _resolve(self, entry: RegistryEntry) -> Expansion:
        return self._matchers[entry.table].resolve(entry)

    @memoised("fact", Expansion())
    def expansion(self, frame: RegistrationFrame) -> Expansion:
        def devices(way: FrameEdge | FrameStop) -> tuple[Device, ...]:
            labels = way.labels if isinstance(way, Join | Unjoined) else ()
            return tuple(map(self.backends.labelled, labels)) or (frame.device,)

        self.rank(frame.entry)  # whoever gave the entry read its table, but a stored summary must do so itself
        found = self._resolve(frame.entry)
        gradients = self._gradients(frame) if frame.purpose in RUNNING else []
        stops = found.stops or ([] if found.edges else list(self._unimplemented(frame)))
        return Expansion(
            [
                *(structs.replace(edge, devices=devices(edge)) for edge in found.edges),
                *self._backward(frame, gradients),
            ],
            [structs.replace(stop, devices=devices(stop)) for stop in stops],
            found.throws,
            list(gradients),
            self._is_composite(frame),
        )

    def _unimplemented(self, frame: RegistrationFrame) -> Iterator[FrameStop]:
        entry, space = frame.entry, self._space(frame.entry.table)
        if frame.purpose != "definition" and not isinstance(self._matchers[entry.table], KeyedMatcher):
            return
        others = [each for each in self.of_key(frame.symbol.name, RUNNING, entry.path, space) if each.entry != entry]
        if not entry.target and not any(each.purpose != "definition" or each.entry.target for each in others):
            yield FrameStop(
                entry.key, "generated", entry.path, entry.line, "no implementation of this operator was found"
            )

    def _backward(self, frame: RegistrationFrame, gradients: list[RegistrationFrame]) -> Iterator[FrameEdge]:
        """The edges to gradients that Python registers through a library.

        A gradient that a project gives to one of its own operators belongs to the APIs that run the operator.
        """
        here = Step(frame.entry.path, frame.entry.line, "the operator")
        for each in (each for each in gradients if isinstance(self._matchers[each.entry.table], LibraryMatcher)):
            entry = each.entry
            written = self.cpp.words_on(entry.path, entry.line)
            token = entry.short_key if entry.short_key in written else "".join(written[:1])
            yield FrameEdge(each, "registry", "exact", entry.path, entry.line, token, via=(here,), turn="backward")

    def rank(self, entry: RegistryEntry) -> int:
        """An entry's place among those that differ from it in their lines alone."""
        same = self._entries(entry.table, loosely(entry.key) if self._is_loose(entry.table) else entry.key)
        return sum(each.line < entry.line and each.unplaced() == entry.unplaced() for each in same)

    def named(self, key: str) -> list[Frame]:
        """The registrations of a key that is spelled in full, such as `blas::gemm`."""
        return list(self.running(key))

    def at(self, path: str, line: int) -> list[Frame]:
        here = (each for each in self.in_file(path) if each.purpose != "pass")
        return [each for each in here if each.symbol.line <= line <= each.symbol.end_line]

    def keys_starting(self, prefix: str) -> list[str]:
        tables = [each.id for each in self.tables.values() if each.purpose in RUNNING and not self._is_loose(each.id)]
        return sorted(
            {key for table in tables for key in self._stored[table].read("all keys") if key.startswith(prefix)}
        )

    def _space(self, table: str) -> str:
        found = self.tables[table]
        return found.keys if isinstance(found, Registry) else OPERATORS

    def _is_loose(self, table: str) -> bool:
        """Whether a table's keys are function names, spelt in the language's own style: `log_add` for `LogAdd`."""
        found = self.tables.get(table)
        return isinstance(found, Registry) and bool(found.function) and not found.mentions

    def _spelling(self, loose: str) -> str | None:
        for table in reversed([table for table in self.tables if not self._is_loose(table)]):
            entries = self._stored[table].read(f"like {loose}")
            if table not in self._spellings:
                self._spellings[table] = {loosely(key): key for key in entries}
            if key := self._spellings[table].get(loose):
                return key
        return None

    def _schema_entries(self, key: str) -> Iterator[tuple[SchemaMatcher, RegistryEntry]]:
        for matcher in self.schemas:
            if matcher.schema.purpose == "kernel":
                yield from ((matcher, entry) for entry in self._entries(matcher.schema.id, key))

    def _writes_output(self, entry: RegistryEntry) -> bool:
        matcher = self._matchers[entry.table]
        return isinstance(matcher, SchemaMatcher) and matcher.declared(entry).writes_output


def _grouped(
    table: dict[str, list[RegistryEntry]], key: Callable[[RegistryEntry], str]
) -> dict[str, list[RegistryEntry]]:
    found = defaultdict(list)
    for entry in (entry for same in table.values() for entry in same):
        found[key(entry)].append(entry)
    return found


def _parts(table: dict[str, list[RegistryEntry]]) -> dict[str, object]:
    parts: dict[str, object] = {key: [entry.unplaced() for entry in entries] for key, entries in table.items()}
    parts |= {f"like {loosely(key)}": key for key in table}
    parts |= {f"has {key}": True for key in table}
    parts["all keys"] = sorted(table)
    return parts | _grouped(table, lambda entry: f"in {entry.path}")


def _is_fallback(table: Registry | Schema) -> bool:
    return isinstance(table, Registry) and table.fallback
