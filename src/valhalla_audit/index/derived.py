"""Values worked out from a snapshot, stored for as long as none of their inputs (see `reads.py`) changes.

Three shapes share one mechanism:

- A `Family` holds a value for each of many units, such as files, and each rests on its own inputs.
- `remember` keeps one value, and passes its inputs on to whatever uses it.
- A `StoredTable` is one value that other answers look things up in. They rest on the parts that they read, so a change
  spreads no further when the table is worked out again and those parts come out as they were.

Reading a file's declarations does not make a value rest on their line numbers: naming the file in the value does.
"""

from __future__ import annotations

import hashlib
import os
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar
from zlib import crc32

import msgspec
from msgspec import msgpack

from valhalla_audit.index.changes import Change, change_between
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.latest import Latest
from valhalla_audit.index.reads import Input, Read
from valhalla_audit.templates.plan import Plan

if TYPE_CHECKING:
    from valhalla_audit.index.index import Index

T = TypeVar("T")

_BUCKETS = 128  # of a family's units, so that an edit rewrites little
_BUCKET = msgpack.Decoder(dict[str, bytes])
_UNWATCHED = Input.UNWATCHED.of()


class Unit(msgspec.Struct, array_like=True, gc=False):
    """An encoded value with its inputs, as an array. `tables` has the version of each table that it read."""

    value: bytes
    inputs: bytes
    tables: dict[str, str]
    is_storable: bool


class _Manifest(msgspec.Struct):
    """A family as it held in one state. Each bucket has the keys of its values and of their inputs."""

    state: str = ""
    tables: dict[str, str] = {}
    buckets: dict[int, tuple[str, str]] = {}


def digest(*parts: object) -> str:
    return hashlib.sha256(msgpack.encode(parts)).hexdigest()[:40]


class Derived:
    """With `trusting` off, nothing is taken from an earlier run, and nothing is stored."""

    def __init__(self, index: Index, plan: Plan, trusting: bool) -> None:
        self.index = index
        self.trusting = trusting
        self.tables: dict[str, StoredTable[Any]] = {}
        self._plan = plan
        self._families: dict[str, Family] = {}
        self._change_since = cache(self._compare)
        self._is_state_stored = False

    def family(self, name: str) -> Family:
        if name not in self._families:
            self._families[name] = Family(self, name)
        return self._families[name]

    def remember(self, name: str, kind: Any, compute: Callable[[], T]) -> T:
        """A value of type `kind`, worked out again only when the plan, or something that it read, has changed."""
        family = self.family(name)
        if (data := family.get("")) is None or (inputs := family.inputs("")) is None:
            unit = self.work_out(compute)
            family.put("", unit)
            family.save()
            data, inputs = unit.value, array("I", unit.inputs)
        self.index.reads.current.add(Read(tuple(inputs)))
        value: T = msgpack.decode(data, type=kind)
        return value

    def each(self, name: str, kind: Any, units: Sequence[str], compute: Callable[[str], T]) -> dict[str, T]:
        """A value of type `kind` for each unit, in their order. Those that do not hold are worked out on all cores.

        A unit that is about one file has its path as the first line of its name. A value that is made from these holds
        only until anything at all changes.
        """
        from valhalla_audit.index.workers import batched, in_shards

        def work(batch: Sequence[str]) -> list[Unit]:
            self.index.make_room()
            return [self.work_out(partial(compute, unit)) for unit in batch]

        self.index.reads.note(Input.EVERYTHING)
        family = self.family(name)
        missing = [unit for unit in units if family.get(unit) is None]
        if is_shared := self.index.is_worth_workers([unit.partition("\n")[0] for unit in missing]):
            self.read_tables()
        done = 0
        for batch, results in in_shards(work, batched(missing), is_shared):
            for unit, result in zip(batch, results, strict=True):
                family.put(unit, result)
            done += len(batch)
            self.index.progress(name, done, len(missing))
        family.save()
        if not family.is_all_storable:
            self.index.reads.note(Input.UNWATCHED)
        decode = msgpack.Decoder(kind).decode
        return {unit: decode(family.get(unit) or b"") for unit in units}

    def is_current(self, name: str) -> bool:
        """Whether a value was stored for this very state of the tree."""
        return self.trusting and self.index.store.get(self._key(name)) is not None

    def read_tables(self) -> None:
        """Bring every table up to date, so that workers need not each do so."""
        from valhalla_audit.index.workers import in_shards

        tables = [table for table in self.tables.values() if not table.is_loaded]
        stale = [table for name, table in self.tables.items() if table in tables and not self.is_current(name)]
        if self.trusting and not self.index.store.trouble and self.index.is_worth_workers(self.index.snapshot.files):
            for done, _ in enumerate(in_shards(lambda table: table.version, stale), 1):
                self.index.progress("tables", done, len(stale))
        for table in tables:
            _ = table.version

    def work_out(self, compute: Callable[[], object]) -> Unit:
        value, inputs = self.index.reads.apart(compute)
        return self.unit(msgpack.encode(value), inputs)

    def unit(self, value: bytes, inputs: Collection[int]) -> Unit:
        tables = {name: table.version for name, table in self.tables.items() if table.mark in inputs}
        return Unit(value, array("I", inputs).tobytes(), tables, _UNWATCHED not in inputs)

    def put_blobs(self, blobs: Iterable[bytes]) -> list[str]:
        """Store each under a key that is made from it."""
        keyed = [("b" + hashlib.sha256(blob).hexdigest()[:32], blob) for blob in blobs]
        self.index.store.put_many(dict(keyed))
        return [key for key, _ in keyed]

    def manifest(self, name: str) -> tuple[_Manifest, Change | None]:
        """That of this very state, with no change; or else the latest, with what has changed since."""
        store = self.index.store
        data = (store.get(self._key(name)) or self._latest(name).load()) if self.trusting else None
        found = msgpack.decode(data, type=_Manifest) if data else _Manifest()
        if found.state in ("", self.state):
            return found, None
        change = self._change_since(found.state)
        parts = [self._parts_changed(table, version) for table, version in found.tables.items()] if change else []
        if change is None or None in parts:
            return _Manifest(), None
        return found, Change(change.inputs.union(*filter(None, parts)), change.moved)

    def put_manifest(self, name: str, manifest: _Manifest) -> None:
        data = msgpack.encode(manifest)
        state = {} if self._is_state_stored else {f"k{self.state}": msgpack.encode(self.index.state)}
        self.index.store.put_many({self._key(name): data, **state})
        self._latest(name).save(data)
        self._is_state_stored = True

    @cached_property
    def state(self) -> str:
        return digest(self.index.state)

    def _parts_changed(self, name: str, version: str) -> set[int] | None:
        table = self.tables.get(name)
        if table is None or table.version == version:
            return None if table is None else set()
        before, after = map(self.index.store.get, (version, table.version))
        if before is None or after is None:
            return None
        return {part for part, _ in msgpack.decode(before).items() ^ msgpack.decode(after).items()}

    def _compare(self, state: str) -> Change | None:
        index = self.index
        before = index.store.get(f"k{state}")
        return change_between(msgpack.decode(before), index.state, index.store, index) if before else None

    def _key(self, name: str) -> str:
        return "m" + digest(self.terms, name, self.state)

    def _latest(self, name: str) -> Latest:
        return Latest(self.index.store, self.index.snapshot, f"{self.terms} {name}".encode(errors="replace"))

    @cached_property
    def terms(self) -> str:
        """All that must be the same for an earlier value to be considered at all."""
        snapshot, plan = self.index.snapshot, self._plan
        settings = msgspec.structs.replace(plan.settings, entries=())
        # A source that is itself a package answers to its folder's name.
        package = os.fsencode(snapshot.root.name) if "__init__.py" in snapshot.files else b""
        return digest(analysis_digest(), settings, plan.defines, plan.undefines, package)


class Family:
    """The encoded values of units. One that no longer holds, or that the cache has lost, is absent."""

    def __init__(self, derived: Derived, name: str) -> None:
        self._derived = derived
        self._name = name
        self._store = derived.index.store
        self._values: dict[int, dict[str, bytes]] = {}
        self._inputs: dict[int, dict[str, bytes]] = {}
        self._unstorable: dict[str, bytes] = {}
        self._changed: set[int] = set()
        self._manifest, change = derived.index.reads.apart(lambda: derived.manifest(name))[0]
        if change:
            self._manifest.tables = {table: derived.tables[table].version for table in self._manifest.tables}
            self._drop(change)

    @property
    def is_all_storable(self) -> bool:
        return not self._unstorable

    def get(self, unit: str) -> bytes | None:
        found = self._loaded(self._values, _bucket_of(unit), 0).get(unit)
        return self._unstorable.get(unit) if found is None else found

    def inputs(self, unit: str) -> Sequence[int] | None:
        found = self._loaded(self._inputs, _bucket_of(unit), 1).get(unit)
        return [_UNWATCHED] if unit in self._unstorable else None if found is None else array("I", found)

    def items(self) -> Iterable[tuple[str, bytes]]:
        for bucket in {*self._manifest.buckets, *self._values}:
            yield from self._loaded(self._values, bucket, 0).items()
        yield from self._unstorable.items()

    def put(self, name: str, unit: Unit) -> None:
        self.discard(name)
        if unit.is_storable:
            bucket = _bucket_of(name)
            self._values[bucket][name], self._inputs[bucket][name] = unit.value, unit.inputs
            self._manifest.tables |= unit.tables
        else:
            self._unstorable[name] = unit.value

    def extend(self, name: str, unit: Unit) -> bool:
        """Replace a value with one that also rests on all that the old one did. False if that is not known."""
        known = self.inputs(name) if self.get(name) else ()
        if known:
            inputs = {*known, *array("I", unit.inputs)}
            unit = Unit(unit.value, array("I", inputs).tobytes(), unit.tables, _UNWATCHED not in inputs)
        if known is not None:
            self.put(name, unit)
        return known is not None

    def discard(self, name: str) -> None:
        bucket = _bucket_of(name)
        for part, buckets in enumerate((self._values, self._inputs)):
            self._loaded(buckets, bucket, part).pop(name, None)
        self._unstorable.pop(name, None)
        self._changed.add(bucket)

    def save(self) -> None:
        derived, manifest = self._derived, self._manifest
        if derived.trusting and (self._changed or manifest.state != derived.state):
            parts = (self._values, self._inputs)
            derived.index.store.demote([key for bucket in self._changed for key in manifest.buckets.get(bucket, ())])
            keys = iter(derived.put_blobs(msgpack.encode(each[bucket]) for bucket in self._changed for each in parts))
            manifest.buckets |= {bucket: (next(keys), next(keys)) for bucket in self._changed}
            manifest.state, self._changed = derived.state, set()
            derived.put_manifest(self._name, manifest)
            self._inputs.clear()  # large, and seldom wanted again

    def _loaded(self, buckets: dict[int, dict[str, bytes]], bucket: int, part: int) -> dict[str, bytes]:
        if bucket not in buckets:
            data = self._store.get(self._manifest.buckets[bucket][part]) if bucket in self._manifest.buckets else None
            buckets[bucket] = _BUCKET.decode(data) if data else {}
        return buckets[bucket]

    def _drop(self, change: Change) -> None:
        for bucket in self._manifest.buckets:
            values, inputs = self._loaded(self._values, bucket, 0), self._loaded(self._inputs, bucket, 1)
            for name, value in list(values.items()):
                is_untouched = name in inputs and not change.touches(inputs[name])
                if not is_untouched or any(path in value for path in change.moved):
                    self.discard(name)
            if bucket not in self._changed:
                del self._inputs[bucket]


class StoredTable(Generic[T]):
    """`parts` says what a reader of each part can see of the value, in a form that can be encoded.

    A part that leaves out line numbers does not change when lines move; a reader that passes them on names their file.
    """

    def __init__(
        self,
        derived: Derived,
        name: str,
        kind: Any,
        compute: Callable[[], T],
        parts: Callable[[T], Mapping[str, object]],
    ) -> None:
        derived.tables[name] = self
        self.mark = Input.TABLE.of(name) + 2**31  # unlike any other input, and read with every part
        self._derived = derived
        self._name = name
        self._kind = kind
        self._compute = compute
        self._parts = parts
        self._reads: dict[str | None, Read] = {}

    def read(self, part: str | None = None) -> T:
        """The whole value, for a caller that will look at one part alone; with no part, at any."""
        if part not in self._reads:
            self._reads[part] = Read((self.mark, self._input(part), *self._stored[2]))
        self._derived.index.reads.current.add(self._reads[part])
        return self._value

    @property
    def is_loaded(self) -> bool:
        return "_stored" in vars(self)

    @property
    def version(self) -> str:
        return self._stored[0]

    def _input(self, part: str | None) -> int:
        return Input.TABLE.of(f"{self._name} *" if part is None else f"{self._name}: {part}")

    @cached_property
    def _value(self) -> T:
        value: T = msgpack.decode(self._stored[1], type=self._kind)
        return value

    @cached_property
    def _stored(self) -> tuple[str, msgspec.Raw, list[int]]:
        """Its version, its value, and the input that keeps its readers from being stored when it cannot be."""
        derived, kind = self._derived, tuple[str, msgspec.Raw]
        found, inputs = derived.index.reads.apart(lambda: derived.remember(self._name, kind, self._versioned))
        return *found, [_UNWATCHED] * (_UNWATCHED in inputs)

    def _versioned(self) -> tuple[str, msgspec.Raw]:
        value = self._compute()
        data = msgpack.encode(value)
        prints = {self._input(None): crc32(data)}
        for part, seen in self._parts(value).items():
            key = self._input(part)
            prints[key] = crc32(msgpack.encode(seen), prints.get(key, 0))
        return self._derived.put_blobs([msgpack.encode(prints)])[0], msgspec.Raw(data)


def _bucket_of(unit: str) -> int:
    return crc32(unit.encode(errors="replace")) % _BUCKETS
