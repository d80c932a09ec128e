"""Where Valhalla keeps what it can work out again."""

import hashlib
import os
from contextlib import closing
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from valhalla_audit.source.store import Store

T = TypeVar("T")


def cache_folder() -> Path:
    """`$VALHALLA_CACHE`, or the user's cache folder. It may not exist yet, and may be read-only."""
    if chosen := os.environ.get("VALHALLA_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("valhalla", appauthor=False)


class Record(Generic[T]):
    """One typed value in the cache, for callers that have no `Store` open."""

    def __init__(self, kind: str, key: str, shape: type[T]) -> None:
        self._key = f"{kind} {hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}"
        self._shape = shape

    def load(self) -> T | None:
        with closing(Store(cache_folder())) as store:
            try:
                return msgspec.msgpack.decode(store.get(self._key) or b"", type=self._shape)
            except msgspec.DecodeError:  # there is none, or another release wrote it
                return None

    def save(self, value: T) -> None:
        with closing(Store(cache_folder())) as store:
            store.put_many({self._key: msgspec.msgpack.encode(value)})
