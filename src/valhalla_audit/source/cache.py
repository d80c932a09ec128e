"""Where Valhalla keeps what it can work out again."""

import contextlib
import hashlib
import os
import tempfile
import zlib
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

_RECORDS_OF_A_KIND = 32


def cache_folder() -> Path:
    """`$VALHALLA_CACHE`, or the user's cache folder. It may not exist yet, and may be read-only."""
    if chosen := os.environ.get("VALHALLA_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("valhalla", appauthor=False)


class Record(Generic[T]):
    """One value in the cache. Damage, a full disk or a read-only cache only cost time; the oldest of a kind go."""

    def __init__(self, kind: str, key: str, shape: type[T]) -> None:
        self._file = cache_folder() / kind / hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
        self._shape = shape

    def load(self) -> T | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            stored = self._file.read_bytes()
            if stored[:4] == _checksum(stored[4:]):
                return msgspec.msgpack.decode(stored[4:], type=self._shape)
        return None

    def save(self, value: T) -> None:
        body = msgspec.msgpack.encode(value)
        folder = self._file.parent
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for stale in sorted(folder.iterdir(), key=os.path.getmtime)[:-_RECORDS_OF_A_KIND]:
                stale.unlink()
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(_checksum(body) + body)
            Path(draft.name).replace(self._file)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
