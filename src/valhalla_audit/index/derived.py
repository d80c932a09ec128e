"""Values worked out from a snapshot, kept for as long as nothing that they rest on changes.

A value rests on the questions that were put to the index while it was worked out, and on the remembered values that it
used. Resolvers remember their answers and do not ask twice, so each value must be worked out with resolvers of its own.
Reading a file's declarations does not make a value rest on their line numbers: naming the file in the value does.
"""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, Protocol, TypeVar

import msgspec

from valhalla_audit.index.changes import Reads, Version, difference, version
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.source.selection import DATA_SUFFIXES, suffix_of
from valhalla_audit.source.snapshot import BUILD_SCRIPTS, Snapshot
from valhalla_audit.source.store import Store
from valhalla_audit.source.tree import UnreadableError
from valhalla_audit.templates.plan import Plan

T = TypeVar("T")

_MAX_CHANGED_FILES = 200


class _Record(msgspec.Struct):
    """What tells whether a stored value still holds. `reads` is large, and needed only once the code has changed."""

    gist: str
    values: dict[str, str]
    others: dict[str, str]  # the digests of the files read that are not code
    reads: msgspec.Raw


class Contents(Protocol):
    """The index, as far as telling what a change to a file did."""

    snapshot: Snapshot
    store: Store
    reads: Reads
    content_keys: dict[str, str]

    def is_whole(self) -> bool: ...


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:40]


class Derived:
    """With `trusting` off, nothing is taken from an earlier run."""

    def __init__(self, index: Contents, plan: Plan, trusting: bool) -> None:
        self._index = index
        self._plan = plan
        self.trusting = trusting
        self._data: dict[str, bytes] = {}
        self._gists: dict[str, str] = {}  # of the values that are known to hold
        self._states: dict[str, str] = {}  # that those were stored under
        self._change_since = cache(self._compare)
        self._has_stored = False

    def remember(
        self,
        name: str,
        kind: Any,
        compute: Callable[[], T],
        *,
        gist: Callable[[T], object] | None = None,
        refresh: Callable[[], object] | None = None,
    ) -> T:
        """A value of type `kind`, computed again only when the plan, or something that it read, has changed.

        Other values that use this one hold for as long as its `gist` stays the same, which by default is all of it.
        `refresh` brings the values that this one may use up to date, which is worth it when they come out as they were.
        """
        if name not in self._data and self.trusting and self._holds(name, refresh):
            self._data[name] = self._index.store.get(self._key("d", name, self._states[name])) or b""
        if not self._data.get(name):
            with self._apart():
                found = compute()
                self.keep(name, found, gist(found) if gist else None)
        self._index.reads.values[name] = self._gists[name]
        value: T = msgspec.msgpack.decode(self._data[name], type=kind)
        return value

    def keep(self, name: str, value: object, gist: object = None) -> None:
        """Store a value that rests on what has been read so far."""
        index, snapshot, reads = self._index, self._index.snapshot, self._index.reads
        data = self._data[name] = msgspec.msgpack.encode(value)
        self._gists[name] = _digest(data if gist is None else gist)
        reads.files |= snapshot.read
        if index.is_whole():
            others = {path: self._digest_of(path) for path in reads.files if path not in snapshot.files}
            record = _Record(self._gists[name], reads.values, others, msgspec.Raw(msgspec.msgpack.encode(reads)))
            entries = {
                self._key("d", name, self._state): data,
                self._key("r", name, self._state): msgspec.msgpack.encode(record),
                self._key("l", name, ""): self._state.encode(),
            }
            if not self._has_stored:
                entries[f"k{self._state}"] = " ".join(index.content_keys.values()).encode()
            self._has_stored = True
            index.store.put_many(entries)

    @contextmanager
    def _apart(self) -> Iterator[None]:
        index, snapshot = self._index, self._index.snapshot
        outer = index.reads, snapshot.read
        index.reads, snapshot.read = Reads(), set()
        try:
            yield
        finally:
            index.reads, snapshot.read = outer

    def _holds(self, name: str, refresh: Callable[[], object] | None = None) -> bool:
        """Whether a value that was stored for this very snapshot holds, or else the latest for the same paths."""
        if name in self._gists:
            return True
        store = self._index.store
        for state in dict.fromkeys((self._state, (store.get(self._key("l", name, "")) or b"").decode())):
            encoded = store.get(self._key("r", name, state))
            record = msgspec.msgpack.decode(encoded, type=_Record) if encoded else None
            if record is None or not self._is_untouched(name, record, state):
                continue
            if refresh and not all(map(self._holds, record.values)):
                with self._apart():
                    refresh()
            if all(self._holds(other) and self._gists[other] == gist for other, gist in record.values.items()):
                self._gists[name], self._states[name] = record.gist, state
                return True
        return False

    def _is_untouched(self, name: str, record: _Record, state: str) -> bool:
        with self._apart():
            if any(self._digest_of(path) != digest for path, digest in record.others.items()):
                return False
        if state == self._state:
            return True
        change = self._change_since(state)
        if change is None or msgspec.msgpack.decode(record.reads, type=Reads).meets(change):
            return False
        data = self._index.store.get(self._key("d", name, state))
        return data is not None and not any(path.encode() in data for path in change.files)

    def _digest_of(self, path: str) -> str:
        try:
            return self._index.snapshot.digest(path)
        except UnreadableError:
            return ""

    def _compare(self, state: str) -> Reads | None:
        """None when the change is large, or the cache has lost what it would take to tell."""
        index = self._index
        edits: list[tuple[str, Version, Version]] = []
        before = (index.store.get(f"k{state}") or b"").decode().split()
        if len(before) != len(index.content_keys) or not index.is_whole():
            return None
        for old, (path, new) in zip(before, index.content_keys.items(), strict=True):
            if old != new:
                is_cpp = index.snapshot.files[path].language == "cpp"
                was, now = (version(index.store, key, is_cpp) for key in (old, new))
                if not was or not now or len(edits) == _MAX_CHANGED_FILES:
                    return None
                edits.append((path, was, now))
        return difference(edits)

    def _key(self, part: str, name: str, state: str) -> str:
        return part + _digest(self._terms, name, state)

    @cached_property
    def _terms(self) -> str:
        """All that must be the same for an earlier value to be considered at all."""
        snapshot, plan = self._index.snapshot, self._plan
        data = [snapshot.digest(path) for path in snapshot.others if suffix_of(path) in DATA_SUFFIXES]
        settings = msgspec.structs.replace(plan.settings, entries=())
        scripts = [path for path in snapshot.tree.paths if path.endswith(BUILD_SCRIPTS)]  # read even when left out
        paths = list(snapshot.files), snapshot.others, [row.path for row in snapshot.skipped], scripts
        # A source that is itself a package answers to its folder's name.
        package = os.fsencode(snapshot.root.name) if "__init__.py" in snapshot.files else b""
        return _digest(analysis_digest(), settings, plan.defines, plan.undefines, paths, data, package)

    @cached_property
    def _state(self) -> str:
        return _digest(list(self._index.content_keys.values()))
