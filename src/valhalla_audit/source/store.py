"""The cache: bytes by key, in SQLite. It may be damaged, read-only, full or shared; none of that changes a result."""

import contextlib
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from weakref import WeakSet

from valhalla_audit.model.errors import InputError

FILE_NAME = "facts-1.sqlite"
LIMIT_VARIABLE = "VALHALLA_CACHE_LIMIT_MB"
DEFAULT_LIMIT_MB = 2048

_BATCH = 500
_LONG_AGO = 1000  # a day as wide as any other when stored, so that SQLite changes the row in place
_PATIENCE = 30  # seconds
_PAUSES = (0.01, 0.05, 0.25, 1.0)  # seconds
_SETUP = """
    PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, used INTEGER, checksum INTEGER, data BLOB);
"""


def size_limit() -> int:
    """The cache's limit, in bytes."""
    given = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_MB)
    if not given.isdecimal():
        raise InputError(f"${LIMIT_VARIABLE} must be a whole number of megabytes, not '{given}'")
    return int(given) * 2**20


def _checksum(key: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key.encode()))


def _set_up(database: sqlite3.Connection) -> None:
    """Create the table, with retries: when two runs make the file at once, SQLite refuses one without waiting."""
    for pause in _PAUSES:
        started = time.monotonic()
        try:
            database.executescript(_SETUP)
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() - started > _PATIENCE / 2:
                raise
            time.sleep(pause)
    database.executescript(_SETUP)


class Store:
    """A connection to the cache. What cannot be written is kept in memory for this run, and `trouble` says why."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / FILE_NAME
        self.trouble = ""
        self._limit = size_limit()
        self._today = int(time.time() // 86400)
        self._unwritten: dict[str, bytes] = {}
        self._stale: list[str] = []
        self._grown = False
        self._is_suspended = False
        self._database = self._open()
        _stores.add(self)

    def _open(self, again: bool = True) -> sqlite3.Connection | None:
        database = None
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self.file, timeout=_PATIENCE)
            _set_up(database)
        except (OSError, sqlite3.Error) as error:
            if database:
                database.close()
            if again and _is_damage(error):
                return self._start_afresh()
            self.trouble = str(error)
            with contextlib.suppress(sqlite3.Error):
                return sqlite3.connect(f"{self.file.as_uri()}?immutable=1", uri=True) if self.file.exists() else None
            return None
        return database

    def _start_afresh(self) -> sqlite3.Connection | None:
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(OSError):
                Path(f"{self.file}{suffix}").unlink()
        return self._open(again=False)

    @contextlib.contextmanager
    def _tolerating_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _is_damage(error) and self._database and not self.trouble:
                self._database.close()
                self._database = self._start_afresh()
            else:
                self.trouble = str(error)

    @staticmethod
    @contextlib.contextmanager
    def disconnected() -> Iterator[None]:
        """Close every store round a fork, which no connection to SQLite survives. A child calls `reconnect`."""
        for store in _stores:
            if store._database:
                store._database.close()
                store._database, store._is_suspended = None, True
        try:
            yield
        finally:
            Store.reconnect()

    @staticmethod
    def reconnect() -> None:
        for store in _stores:
            if store._is_suspended:
                store._database, store._is_suspended = store._open(), False

    @staticmethod
    def note_all_uses() -> None:
        """Record now which entries were used. This is for a worker, which may be ended before it closes anything."""
        for store in _stores:
            store._note_uses()

    def get(self, key: str) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        found = {key: self._unwritten[key] for key in keys if key in self._unwritten} if self._unwritten else {}
        with self._tolerating_faults():
            for start in range(0, len(keys) if self._database else 0, _BATCH):
                assert self._database
                batch = keys[start : start + _BATCH]
                query = f"SELECT key, used, checksum, data FROM entries WHERE key IN ({','.join('?' * len(batch))})"
                for key, used, checksum, data in self._database.execute(query, batch):
                    if isinstance(key, str) and isinstance(data, bytes) and checksum == _checksum(key, data):
                        found[key] = data
                        if used != self._today:
                            self._stale.append(key)
        return found

    def put_many(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, self._today, _checksum(key, data), data) for key, data in entries.items()]
        with self._tolerating_faults():
            if self._database and not self.trouble:
                with self._database:
                    self._database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                self._grown = True
                return
        self._unwritten.update(entries)

    def demote(self, keys: Sequence[str]) -> None:
        """Make these the first to be dropped, unless they are used again."""
        with self._tolerating_faults():
            if keys and self._database and not self.trouble:
                with self._database:
                    self._database.executemany(
                        "UPDATE entries SET used = ? WHERE key = ?", [(_LONG_AGO, k) for k in keys]
                    )

    def _note_uses(self) -> None:
        with self._tolerating_faults():
            if self._database and not self.trouble and self._stale:
                with self._database:
                    touched = [(self._today, key) for key in self._stale]
                    self._database.executemany("UPDATE entries SET used = ? WHERE key = ?", touched)
                self._stale, self._grown = [], True

    def close(self) -> None:
        """Note what was used today, and drop what has gone unused longest until the cache fits its limit."""
        self._note_uses()
        with self._tolerating_faults():
            if self._database and not self.trouble and self._grown:
                self._shrink(self._database)
                self._grown = False
        if self._database:
            self._database.close()
            self._database = None

    def _shrink(self, database: sqlite3.Connection) -> None:
        def size() -> int:
            return int(
                database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
            )

        while size() > self._limit:
            count = database.execute("SELECT count(*) FROM entries").fetchone()[0]
            if not count:
                return
            with database:
                oldest = "SELECT rowid FROM entries ORDER BY used, rowid LIMIT ?"
                database.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})", (count // 4 + 1,))
            database.executescript("PRAGMA incremental_vacuum;")


_stores: WeakSet[Store] = WeakSet()


def _is_damage(error: Exception) -> bool:
    return type(error) is sqlite3.DatabaseError or any(
        word in str(error) for word in ("no such", "decode", "malformed")
    )
