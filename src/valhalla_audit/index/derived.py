"""Values worked out from a snapshot, kept for as long as nothing that they rest on changes.

A value is taken to rest on everything that the process had read by the time it was done. That is more than it needs,
but resolvers remember their answers, so what one computation alone would have read cannot be told.
"""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol, TypeVar

import msgspec

from valhalla_audit.index.extraction import Summary
from valhalla_audit.index.identity import analysis_digest
from valhalla_audit.index.store import Store
from valhalla_audit.source.selection import DATA_SUFFIXES, suffix_of
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.templates.plan import Plan

T = TypeVar("T")

_MAX_CHANGED_FILES = 200


class Reads(msgspec.Struct):
    """The questions put to an index. `everything` stands for any that cannot be listed."""

    files: set[str] = set()
    keys: set[str] = set()
    prefixes: set[str] = set()  # of keys
    words: set[str] = set()
    everything: bool = False
    others: dict[str, str] = {}  # the digests of those `files` that are not code

    def update(self, other: "Reads") -> None:
        self.files |= other.files
        self.keys |= other.keys
        self.prefixes |= other.prefixes
        self.words |= other.words
        self.everything |= other.everything


class Contents(Protocol):
    """The index, as far as telling what a change to a file did."""

    snapshot: Snapshot
    store: Store
    reads: Reads
    content_keys: dict[str, str]

    def is_whole(self) -> bool: ...

    def outline(self, content_key: str) -> tuple[Summary, bytes] | None: ...


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).hexdigest()[:40]


class Derived:
    """With `trusting` off, nothing is taken from an earlier run."""

    def __init__(self, index: Contents, plan: Plan, trusting: bool) -> None:
        self._index = index
        self._plan = plan
        self.trusting = trusting
        self._kept: dict[str, bytes] = {}

    def remember(self, name: str, kind: Any, compute: Callable[[], T], whole: bool) -> T:
        data = self._kept.get(name) or (self._recall(name) if self.trusting else None)
        if data is None:
            data = self.keep(name, compute(), whole)
        value: T = msgspec.msgpack.decode(data, type=kind)
        return value

    def keep(self, name: str, value: object, whole: bool = False) -> bytes:
        index, snapshot = self._index, self._index.snapshot
        data = self._kept[name] = msgspec.msgpack.encode(value)
        index.reads.everything |= whole
        index.reads.files |= snapshot.read
        if index.is_whole():
            others = {path: snapshot.digest(path) for path in index.reads.files if path not in snapshot.files}
            reads = msgspec.msgpack.encode(msgspec.structs.replace(index.reads, others=others))
            entries = {self._key("d", name, self._state): data, self._key("r", name, self._state): reads}
            if len(self._kept) == 1:
                entries[f"k{self._state}"] = " ".join(index.content_keys.values()).encode()
            index.store.put_many(entries | {self._key("l", name, ""): self._state.encode()})
        return data

    def _recall(self, name: str) -> bytes | None:
        """From this very snapshot, or else from the latest one with the same paths."""
        store, snapshot = self._index.store, self._index.snapshot
        for state in (self._state, (store.get(self._key("l", name, "")) or b"").decode()):
            if encoded := store.get(self._key("r", name, state)):
                reads = msgspec.msgpack.decode(encoded, type=Reads)
                is_same = all(path in snapshot.tree and snapshot.digest(path) == d for path, d in reads.others.items())
                if is_same and (state == self._state or self._is_untouched(reads, state)):
                    self._index.reads.update(reads)
                    return store.get(self._key("d", name, state))
        return None

    def _is_untouched(self, reads: Reads, state: str) -> bool:
        index = self._index
        before = (index.store.get(f"k{state}") or b"").decode().split()
        if reads.everything or len(before) != len(index.content_keys):
            return False
        changed = [
            (path, old, new) for old, (path, new) in zip(before, index.content_keys.items(), strict=True) if old != new
        ]
        if len(changed) > _MAX_CHANGED_FILES or any(path in reads.files for path, _, _ in changed):
            return False
        for _, old, new in changed:
            was, now = index.outline(old), index.outline(new)
            if not was or not now or was[0].includes != now[0].includes:
                return False
            keys = set(was[0].keys) ^ set(now[0].keys)
            words = (word.decode(errors="replace") for word in set(was[1].split()) ^ set(now[1].split()))
            is_listed = any(key.startswith(tuple(reads.prefixes)) for key in keys)
            if is_listed or not reads.keys.isdisjoint(keys) or not reads.words.isdisjoint(words):
                return False
        return True

    def _key(self, part: str, name: str, state: str) -> str:
        return part + _digest(self._terms, name, state)

    @cached_property
    def _terms(self) -> str:
        """All that must be the same for an earlier value to be considered at all."""
        snapshot, plan = self._index.snapshot, self._plan
        data = [snapshot.digest(path) for path in snapshot.others if suffix_of(path) in DATA_SUFFIXES]
        settings = msgspec.structs.replace(plan.settings, entries=())
        return _digest(
            analysis_digest(), settings, plan.defines, plan.undefines, list(snapshot.files), snapshot.others, data
        )

    @cached_property
    def _state(self) -> str:
        return _digest(list(self._index.content_keys.values()))
