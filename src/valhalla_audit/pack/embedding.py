"""`sources/`: the cited files, with the git objects that tie each to the commit.

A git object is stored under its id, which is the hash of its content. So whoever trusts the commit's id can walk from
it to each file, with no clone and no git. A file that the commit lacks is stored under its digest.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from valhalla_audit.model.encoding import digest_of
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.manifest import Files
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.source.tree import SIZE_LIMIT

SOURCES = "sources/"
OBJECTS = "sources/objects/"
UNCOMMITTED = "sources/uncommitted/"

_FOLDER, _SUBMODULE = b"40000", b"160000"


class NotInCommitError(InputError):
    """The objects do not lead from the commit to a file."""


class Commit:
    """Finds files by walking from a commit, and checks the hash of every object on the way."""

    def __init__(self, revision: Revision, load: Callable[[str], bytes | None]) -> None:
        self.used: Files = {}
        self._revision = revision
        self._load = load
        self._entries = cache(lambda tree: dict(self._parse(self._object("tree", tree))))

    def read(self, path: str) -> bytes:
        mode, name = _SUBMODULE, self._revision.commit
        for part in (self._revision.prefix + path).encode(errors="surrogateescape").split(b"/"):
            if mode == _SUBMODULE:
                mode, name = _FOLDER, self._object("commit", name)[5:].partition(b"\n")[0].decode("latin-1")
            if mode != _FOLDER or part not in self._entries(name):
                raise NotInCommitError(f"commit {self._revision.commit[:12]} has no file {path}")
            mode, name = self._entries(name)[part]
        return self._object("blob", name)

    def _object(self, kind: str, name: str) -> bytes:
        data = self._load(name)
        if data is None:
            raise NotInCommitError(f"the git {kind} {name} is missing")
        algorithm = "sha1" if len(name) == 40 else "sha256"
        if hashlib.new(algorithm, b"%s %d\0%s" % (kind.encode(), len(data), data)).hexdigest() != name:
            raise NotInCommitError(f"the git {kind} {name} does not match its id")
        self.used[OBJECTS + name] = data
        return data

    def _parse(self, tree: bytes) -> Iterator[tuple[bytes, tuple[bytes, str]]]:
        width, start = len(self._revision.commit) // 2, 0
        while (end := tree.find(b"\0", start)) >= 0:
            mode, _, name = tree[start:end].partition(b" ")
            start = end + 1 + width
            yield name, (mode.lstrip(b"0"), tree[end + 1 : start].hex())


def embed(paths: Iterable[str], revision: Revision, snapshot: Snapshot) -> Files:
    """The files of `sources/` for these cited paths."""
    committed = snapshot.committed
    repositories = list(dict.fromkeys(blob.repository for blob in committed.blobs.values())) if committed else []

    @cache
    def load(name: str) -> bytes | None:
        found = (repository.blob(name, SIZE_LIMIT) for repository in repositories)
        return next((data for data in found if data is not None), None)

    commit = Commit(revision, load)
    differing = set(revision.differing)
    copies = {}
    for path in paths:
        if not revision.commit or path in differing:
            copies[UNCOMMITTED + snapshot.digest(path)] = snapshot.raw(path)
        elif digest_of(commit.read(path)) != snapshot.digest(path):
            raise NotInCommitError(f"cannot embed {path}: git stores other bytes for it than the checkout has")
    return copies | commit.used
