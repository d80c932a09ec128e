"""Keyed schemas: the operators and the Python that a build generates from them, and what each of those runs.

A keyed schema's files map each name to nested fields. `keyed_entries.py` reads them.
Schemas that list signatures are in `schemas.py`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct

from valhalla_audit.facts.schema_files import Field
from valhalla_audit.index.derived import StoredTable
from valhalla_audit.index.reads import Input
from valhalla_audit.link.frames import Expansion, Frame, FrameEdge, FrameStop, Identity, Traits
from valhalla_audit.link.registries import keyed_entries
from valhalla_audit.link.registries.entries import Join, RegistryEntry, Unjoined, loosely
from valhalla_audit.link.registries.keyed_entries import (
    MadeName,
    ParsedSchema,
    SchemaItem,
    Spelled,
    fields_at,
    overloads_for,
    satisfies,
)
from valhalla_audit.link.registries.keys import Key
from valhalla_audit.link.registries.targets import defined_in_scope
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Confidence, Symbol
from valhalla_audit.model.coverage import Gap
from valhalla_audit.templates.schemas import Runs, Schema

if TYPE_CHECKING:
    from valhalla_audit.link.registries.registries import Registries


class GeneratedFrame(Struct, frozen=True, cache_hash=True):
    """A generated Python class, function or method, at its line of the schema."""

    symbol: Symbol
    matcher: KeyedMatcher

    @property
    def traits(self) -> Traits:
        return Traits(is_short=True)

    def identity(self) -> Identity:
        return Identity(self.symbol.name, self.symbol.path, inputs=(Input.TEXT.of(self.symbol.path),))

    def expand(self) -> Expansion:
        return self.matcher.expand(self.symbol)


class KeyedMatcher:
    """The `SiteMatcher` of a keyed schema. It also gives the frames of the Python names generated from it."""

    def __init__(self, registries: Registries, schema: Schema) -> None:
        self.schema = schema
        self._registries = registries
        self._cpp = registries.cpp
        index = self._cpp.index
        reader = partial(keyed_entries.read, index, schema)
        self._stored = StoredTable(index.derived, f"schema {schema.id}", ParsedSchema, reader, ParsedSchema.parts)

    @property
    def gaps(self) -> dict[str, list[Gap]]:
        return self._stored.read("#gaps").gaps

    def labels(self) -> set[str]:
        return {each.backend for each in self.schema.runs if each.backend} if self.gaps else set()

    # Operators

    def entries(self) -> Iterator[RegistryEntry]:
        for item in (each for same in self._stored.read().by_key.values() for each in same):
            yield RegistryEntry(self.schema.id, item.key, item.path, self._key_of(item).line, item.field.end_line)

    def resolve(self, entry: RegistryEntry) -> Expansion:
        items = (each for each in self._items(entry.key) if each.path == entry.path)
        item = next(each for each in items if self._key_of(each).line == entry.line)
        return _gathered(self._runs(item, item.overloads, entry.line))

    def results(self, key: str) -> Iterator[str]:
        for item in self._items(key) if self.schema.returns else ():
            types = [each.value for each in fields_at(item.field, self.schema.returns)]
            yield types[0] if len(types) == 1 else f"({', '.join(types)})"

    def constant(self, name: str) -> Key | None:
        """The key that a generated C++ constant of this name holds."""
        item = self._stored.read(f"constant {name}").by_constant.get(name) if self.schema.constants else None
        return Key(item.key, Step(item.path, self._key_of(item).line, "the key")) if item else None

    def defined_in(self, file: str) -> list[SchemaItem]:
        return self._stored.read(f"file {file}").by_file.get(file, []) if self.schema.key else []

    def _items(self, key: str) -> list[SchemaItem]:
        return self._stored.read(f"key {key}").by_key.get(key, [])

    def _key_of(self, item: SchemaItem) -> Spelled:
        """Where an item spells its key: at its own line, unless that does not show the key in any spelling."""
        name = item.field.name
        is_own = loosely(name) == loosely(item.key)
        return (None if is_own else item.spelled(self.schema.key)) or Spelled(item.key, item.field.line, name)

    # Python

    def names(self, owner: str) -> list[str]:
        split = (name.rpartition(".") for name in self._stored.read("#made").made)
        return [name for each, _, name in split if each == owner]

    def made(self, dotted: str) -> MadeName | None:
        return self._stored.read(f"made {dotted}").made.get(dotted)

    def operator(self, made: MadeName) -> str:
        """The key of the first operator that a generated name runs; empty if there is none."""
        made = self._aliased(made) or made
        files = (made.item.spelled([each.operator_in], o) for each in self.schema.runs for o in made.item.overloads)
        keys = (item.key for file in files if file for item in self._operators_in(file.text))
        return made.item.key or next(keys, "")

    def frame(self, dotted: str, made: MadeName) -> Frame:
        return GeneratedFrame(
            Symbol(dotted, "python", made.item.path, made.line, made.item.field.end_line, note="generated"), self
        )

    def expand(self, symbol: Symbol) -> Expansion:
        made = self.made(symbol.name)
        assert made
        item, table = made.item, self.schema.python[made.table]
        if item.key:
            return _gathered(self._entered(item, self._key_of(item), made.line, item.key))
        if (other := self._aliased(made)) and (alias := item.spelled([f"{{{self.schema.alias}}}"])):
            return _gathered([_edge(self.frame(f"{table.owner}.{alias.text}", other), item, alias, made.line, "exact")])
        return _gathered(self._runs(item, overloads_for(item, table), made.line))

    def _aliased(self, made: MadeName) -> MadeName | None:
        alias = made.item.field.get(self.schema.alias) if self.schema.alias else None
        return self.made(f"{self.schema.python[made.table].owner}.{alias.value}") if alias else None

    # What an entry runs. `start` is the line of the node that the edges leave.

    def _runs(self, item: SchemaItem, overloads: Sequence[Field], start: int) -> Iterator[FrameEdge | FrameStop]:
        for overload in overloads:
            for table in (each for each in self.schema.runs if satisfies(overload, each.where)):
                if name := item.spelled(
                    [table.function or table.operator_in or table.python or table.outside], overload
                ):
                    yield from self._run(table, item, name, start)

    def _run(self, table: Runs, item: SchemaItem, name: Spelled, start: int) -> Iterator[FrameEdge | FrameStop]:
        labels = (table.backend,) if table.backend else ()
        if table.outside:
            renamed = self._stored.read("#renamed").renamed.get(table.renamed_in, {}).get(item.key)
            called, via = (renamed.note, (renamed,)) if renamed else (name.text, ())
            detail, word = "the generated code calls it", self._key_of(item).word
            yield Unjoined(called, "external", item.path, start, detail, token=word, via=via, labels=labels)
            return
        found: list[FrameEdge | FrameStop] = []
        if table.operator_in:
            for other in self._operators_in(name.text):
                shown = Step(other.path, self._key_of(other).line, "the operator")
                found += self._entered(item, name, start, other.key, (shown,))
        else:
            python = self._registries.python()
            frames = self._functions(name.text) if table.function else python.entries(name.text)
            found += (_edge(frame, item, name, start, "possible", labels=labels) for frame in frames)
        missing = Unjoined(
            name.text, "external", item.path, name.line, "no definition in the audited files", labels=labels
        )
        yield from found or [missing]

    def _operators_in(self, file: str) -> list[SchemaItem]:
        return [each for matcher in self._registries.keyed for each in matcher.defined_in(file)]

    def _entered(
        self, item: SchemaItem, at: Spelled, start: int, key: str, via: tuple[Step, ...] = ()
    ) -> list[FrameEdge | FrameStop]:
        found = self._registries.enter(key)
        confidence: Confidence = "exact" if len(found) == 1 and not via else "possible"
        return [
            each if isinstance(each, FrameStop) else _edge(each, item, at, start, confidence, via) for each in found
        ]

    def _functions(self, name: str) -> list[Frame]:
        scope = tuple(filter(None, self.schema.scope.split("::")))
        return list(map(self._cpp.frame, defined_in_scope(self._cpp, name, scope)))


def _edge(
    frame: Frame,
    item: SchemaItem,
    at: Spelled,
    start: int,
    confidence: Confidence,
    via: tuple[Step, ...] = (),
    labels: tuple[str, ...] = (),
) -> FrameEdge:
    via = (*via, Step(item.path, start, "in the same entry")) if at.line < start else via
    return Join(frame, "generated", confidence, item.path, at.line, at.word, via=via, labels=labels)


def _gathered(ways: Iterator[FrameEdge | FrameStop] | Sequence[FrameEdge | FrameStop]) -> Expansion:
    found = list(dict.fromkeys(ways))
    edges = {each.target: each for each in reversed(found) if isinstance(each, FrameEdge)}
    return Expansion(list(edges.values())[::-1], [each for each in found if isinstance(each, FrameStop)])
