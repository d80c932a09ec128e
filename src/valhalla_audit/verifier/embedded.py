"""Reads cited files from a pack's own `sources/`, proving on the way that each belongs to the commit."""

from collections.abc import Iterator

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.mounts import prefix_of, split_path
from valhalla_audit.pack.embedding import OBJECTS, SOURCES, UNCOMMITTED, Commit
from valhalla_audit.verifier.outcome import Problem
from valhalla_audit.verifier.received import Received
from valhalla_audit.verifier.trees import readings


def has_sources(pack: Received) -> bool:
    return any(path.startswith(SOURCES) for path in pack.files)


class EmbeddedSources:
    """A pack's own copies of the cited files.

    `uncommitted` holds the paths that were read from a plain copy, which no commit vouches for.
    """

    def __init__(self, pack: Received) -> None:
        self.uncommitted: dict[str, str] = {}
        self._pack = pack
        self._digests = {anchor.path: anchor.digest for anchor in pack.anchors}
        self._revisions = {name: each.revision for name, each in readings(pack.manifest).items()}
        self._commits = {name: Commit(each, self._object) for name, each in self._revisions.items()}
        self._differing = {prefix_of(name) + path for name, each in self._revisions.items() for path in each.differing}

    def _object(self, name: str) -> bytes | None:
        return self._pack.files.get(OBJECTS + name)

    def read(self, path: str) -> bytes:
        tree, inner = split_path(path, self._revisions)
        if self._revisions[tree].commit and path not in self._differing:
            return self._commits[tree].read(inner)
        copy = UNCOMMITTED + self._digests.get(path, "")
        if copy not in self._pack.files:
            raise InputError(f"{path} is not among the embedded sources")
        self.uncommitted[path] = copy
        return self._pack.files[copy]

    def unused(self) -> Iterator[Problem]:
        """A problem for each embedded file that nothing cites. Call this after reading every cited file."""
        used = set(self.uncommitted.values()).union(*(each.used for each in self._commits.values()))
        for path in self._pack.files:
            if path.startswith(SOURCES) and path not in used:
                yield Problem(path, "leads to no cited file")
