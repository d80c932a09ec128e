"""The files of a commit, read from git's objects with no checkout."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from valhalla_audit.source.git import GitError, Repository
from valhalla_audit.source.tree import LINK, NO_SUBMODULE, NOT_FETCHED, SIZE_LIMIT, Tree, UnreadableError


class Blob(NamedTuple):
    """Where a committed file is kept: in a submodule, `path` is relative to that, and `commit` is its own."""

    repository: Repository
    commit: str
    path: str
    id: str


class CommitTree(Tree):
    """A commit, with those of its submodules that this checkout holds."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self.blobs: dict[str, Blob] = {}
        self.commits: dict[Repository, str] = {}
        self._absent: dict[Repository, set[str]] = {}
        gaps: dict[str, str] = {}
        self._list(repository, commit, "", gaps)
        super().__init__(repository.folder, repository, commit, self.blobs, gaps)

    def stamp(self, path: str) -> str:
        return self.blobs[path].id

    def close(self) -> None:
        for repository in self.commits:
            repository.close()

    def _list(self, repository: Repository, commit: str, prefix: str, gaps: dict[str, str]) -> None:
        self.commits[repository] = commit
        for mode, name, path in self._entries(repository, commit):
            if mode != "160000":
                self.blobs[prefix + path] = Blob(repository, commit, path, name)
                if mode == "120000":
                    gaps[prefix + path] = LINK
            elif (submodule := nested_repository(repository, path)) and submodule.commit_of(name):
                self._list(submodule, name, f"{prefix}{path}/", gaps)
            else:
                gaps[f"{prefix}{path}/"] = NO_SUBMODULE

    def _entries(self, repository: Repository, commit: str) -> Iterator[tuple[str, str, str]]:
        """The mode, the object and the path of each file and submodule."""
        for entry in os.fsdecode(repository.run("ls-tree", "-r", "-z", commit)).split("\0")[:-1]:
            header, _, path = entry.partition("\t")
            mode, _, name = header.split(" ")
            yield mode, name, path

    def _read(self, path: str) -> bytes:
        blob = self.blobs[path]
        if blob.id not in self._absent.get(blob.repository, ()):
            content = blob.repository.blob(blob.id, SIZE_LIMIT + 1)
            if content is not None:
                return content
            # Each miss costs a new git process, so after the first the others are found in one go.
            if blob.repository not in self._absent:
                self._absent[blob.repository] = _absent_objects(blob.repository, blob.commit)
        raise UnreadableError(path, NOT_FETCHED)

    def _link_target(self, path: str) -> str:
        return os.fsdecode(self._read(path))


def nested_repository(parent: Repository, path: str) -> Repository | None:
    """The repository checked out at `path` within another, if there is one."""
    folder = parent.folder / path
    if not os.path.lexists(folder / ".git") or folder.resolve() != folder:
        return None
    nested = Repository.around(folder)
    # Git searches upwards from a `.git` that is not a repository, and would answer with the parent.
    return nested if nested and nested.has_work_tree and not nested.prefix else None


def _absent_objects(repository: Repository, commit: str) -> set[str]:
    try:
        listed = repository.run("rev-list", "--objects", "--no-object-names", "--no-walk", "--missing=print", commit)
    except GitError:
        return set()
    return {name[1:] for name in listed.decode().split() if name.startswith("?")}
