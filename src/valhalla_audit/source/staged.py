"""The files that the next commit would hold, read from git's index."""

import os
from collections.abc import Iterator

from valhalla_audit.model.errors import InputError
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.git import Repository


class StagedTree(CommitTree):
    """The staged files, on top of HEAD. Under `git commit -a` a hook has its own index, and that one is read."""

    def __init__(self, repository: Repository) -> None:
        self._own = repository
        super().__init__(repository, repository.commit_of("HEAD"))

    def _entries(self, repository: Repository, commit: str) -> Iterator[tuple[str, str, str]]:
        if repository is not self._own:
            yield from super()._entries(repository, commit)
            return
        index = os.environ.get("GIT_INDEX_FILE", "")
        listing = repository.run("ls-files", "-z", "--stage", index=index and os.path.realpath(index))
        for entry in os.fsdecode(listing).split("\0")[:-1]:
            header, _, path = entry.partition("\t")
            mode, name, stage = header.split(" ")
            if stage != "0":
                raise InputError(
                    f"{path} has a merge conflict, so nothing is staged for it", "resolve it, and git add it"
                )
            yield mode, name, path
