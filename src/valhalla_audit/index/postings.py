"""Which files have each word, offer each key, and include a file of each name.

Turning a large tree's files inside out takes seconds, so the tables are stored in shards that load as they are needed.
They name files by content. Any tree that shares nearly all its contents can use them, with its other files on top.
"""

import hashlib
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

import msgspec

from valhalla_audit.index.extraction import FileSummary
from valhalla_audit.index.latest import Latest
from valhalla_audit.model.coverage import Gap
from valhalla_audit.source.store import Store

Table = Literal["words", "keys", "includes"]
# Each path's summary and words, in any order.
Outlines = Callable[[Sequence[str]], Iterable[tuple[str, FileSummary, bytes]]]

_TABLES: tuple[Table, ...] = ("words", "keys", "includes")
_SHARDS = 512
_WORTH_STORING = 200  # files
_SHARE_ON_TOP = 0.03  # with more of the files outside the stored tables, those are made again
_NUMBERS = "I"
_SHARD = msgspec.msgpack.Decoder(dict[bytes, bytes])


class _Stored(msgspec.Struct):
    """A file's number is its place in `contents`."""

    name: str = ""
    contents: list[str] = []
    gaps: dict[int, list[Gap]] = {}


class Postings:
    """`content_keys` gives the key of each path's content."""

    def __init__(self, store: Store, latest: Latest, content_keys: Mapping[str, str], outlines: Outlines) -> None:
        self._store = store
        self._latest = latest
        self._outlines = outlines
        self._holders: dict[str, list[str]] = defaultdict(list)
        for path, key in content_keys.items():
            self._holders[key].append(path)
        data = latest.load() if len(content_keys) >= _WORTH_STORING else None
        self._build(msgspec.msgpack.decode(data, type=_Stored) if data else _Stored())
        if not self._name and len(self._contents) >= _WORTH_STORING:
            self._save()

    def having(self, table: Table, term: str) -> list[str]:
        """In path order."""
        encoded = term.encode(errors="replace")
        (shard,) = self._load(table, [zlib.crc32(encoded) % _SHARDS])
        numbers = shard.get(encoded, b"") + self._on_top[table].get(encoded, b"")
        return sorted([path for number in array(_NUMBERS, numbers) for path in self._paths[number]]) if numbers else []

    def terms(self, table: Table, prefix: str = "", piece: str = "") -> set[str]:
        """Those that start with `prefix`, and have `piece` somewhere in them."""
        start, inside = prefix.encode(), piece.encode(errors="replace")
        shards: list[Mapping[bytes, bytes | bytearray]] = [*self._load(table, range(_SHARDS)), self._on_top[table]]
        is_present = self._paths.__getitem__
        return {
            term.decode(errors="replace")
            for each in shards
            for term, numbers in each.items()
            if inside in term
            and term.startswith(start)
            and (not self._lacks_some or any(map(is_present, array(_NUMBERS, numbers))))
        }

    def _build(self, stored: _Stored) -> None:
        known = set(stored.contents)
        fresh = [key for key in self._holders if key not in known]
        if len(fresh) > _SHARE_ON_TOP * len(self._holders):
            stored, fresh = _Stored(), list(self._holders)
        contents = self._contents = stored.contents + fresh
        self._name = stored.name
        self._shards: dict[tuple[Table, int], dict[bytes, bytes]] = {}
        self._paths = [self._holders.get(key, []) for key in contents]
        self._lacks_some = not all(self._paths)
        self._on_top: dict[Table, dict[bytes, bytearray]] = {table: defaultdict(bytearray) for table in _TABLES}
        gaps = self._gaps = stored.gaps | dict(self._add(range(len(stored.contents), len(contents))))
        self.gaps = {path: found for number, found in gaps.items() for path in self._paths[number]}

    def _add(self, numbers: range) -> Iterator[tuple[int, list[Gap]]]:
        words, keys, includes = (self._on_top[table] for table in _TABLES)
        number_of = {self._paths[number][0]: number for number in numbers}
        for path, summary, text in self._outlines(list(number_of)):
            number = array(_NUMBERS, [number_of[path]]).tobytes()
            for word in text.split():
                words[word] += number
            for key in summary.keys:
                keys[key.encode()] += number
            for name in {each[1:].rpartition("/")[2].lower() for each in summary.includes}:
                includes[name.encode()] += number
            if summary.gaps:
                yield number_of[path], summary.gaps

    def _save(self) -> None:
        # A file that could not be read is left out, so that the next run tries it again.
        contents = ["" if is_unread(self._gaps.get(n, [])) else key for n, key in enumerate(self._contents)]
        self._name = hashlib.sha256(" ".join([*_TABLES, *contents]).encode()).hexdigest()[:32]
        for table in _TABLES:
            shards: list[dict[bytes, bytearray]] = [{} for _ in range(_SHARDS)]
            for term, numbers in self._on_top[table].items():
                shards[zlib.crc32(term) % _SHARDS][term] = numbers
            self._on_top[table] = {}
            self._store.put_many({self._key(table, n): msgspec.msgpack.encode(each) for n, each in enumerate(shards)})
        self._latest.save(msgspec.msgpack.encode(_Stored(self._name, contents, self._gaps)))

    def _load(self, table: Table, numbers: Sequence[int]) -> list[dict[bytes, bytes]]:
        for number in numbers if self._name else ():
            if (table, number) not in self._shards:
                data = self._store.get(self._key(table, number))
                if data is None:  # dropped or damaged: do without, and have the next run store the tables afresh
                    self._latest.save(msgspec.msgpack.encode(_Stored()))
                    self._build(_Stored())
                    break
                self._shards[table, number] = _SHARD.decode(data)
        return [self._shards.get((table, number), {}) for number in numbers]

    def _key(self, table: Table, number: int) -> str:
        return f"p{self._name}{table}{number}"


def is_unread(gaps: list[Gap]) -> bool:
    return bool(gaps) and gaps[0].line == 0
