"""The value that the last run on a project left, as a starting point for this one."""

import hashlib
import os

from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.source.store import Store


class Latest:
    """That of this folder or, failing that, of another checkout. It may be of any version, or of another project."""

    def __init__(self, store: Store, snapshot: Snapshot, terms: bytes) -> None:
        self._store = store
        places = (b"folder " + os.fsencode(snapshot.root), b"project " + snapshot.project_mark)
        self._keys = ["l" + hashlib.sha256(terms + place).hexdigest()[:40] for place in places]

    def load(self) -> bytes | None:
        return self._store.get(self._keys[0]) or self._store.get(self._keys[1])

    def save(self, data: bytes) -> None:
        self._store.put_many(dict.fromkeys(self._keys, data))
