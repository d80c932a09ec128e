"""Tell whether a folder still is as it was read, many times faster than by listing it again."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from valhalla_audit.model.encoding import digest_of
from valhalla_audit.model.errors import InputError
from valhalla_audit.source.folder import HISTORY_FOLDERS, SETTLED_NS, FolderTree, stamp_of
from valhalla_audit.source.snapshot import Snapshot


class Watch:
    """The times of a folder's sub-folders. Make it before the listing, so that no change falls between the two."""

    def __init__(self, folder: Path) -> None:
        self._times: dict[str, int] = {}
        self._young: dict[str, list[str]] = {}  # the names in folders whose time may not show a further change
        settled = time.time_ns() - SETTLED_NS
        for path in _folders(str(folder)):
            with suppress(OSError):
                self._times[path] = os.lstat(path).st_mtime_ns
                if self._times[path] >= settled:
                    self._young[path] = sorted(os.listdir(path))  # noqa: PTH208
        self._files: dict[str, str] = {}

    def holds(self, snapshot: Snapshot) -> bool:
        """Whether no file has come or gone, and none that the snapshot may read has changed."""
        tree, base = snapshot.tree, f"{snapshot.root}{os.sep}"
        if not isinstance(tree, FolderTree):
            return True
        if not self._files:
            ignoring = (path for path in tree.paths if path.endswith(".gitignore") and path not in tree.gaps)
            self._files = snapshot.watched() | {path: snapshot.digest(path) for path in ignoring}
        try:
            return (
                all(os.lstat(path).st_mtime_ns == then for path, then in self._times.items())
                and all(sorted(os.listdir(path)) == names for path, names in self._young.items())  # noqa: PTH208
                and all(
                    stamp_of(os.lstat(base + path)) == tree.stamp(path) or digest_of(tree.raw(path)) == digest
                    for path, digest in self._files.items()
                    if path not in tree.gaps
                )
            )
        except (OSError, InputError):
            return False


def _folders(root: str) -> Iterator[str]:
    pending = [root]
    while pending:
        yield (folder := pending.pop())
        with suppress(OSError), os.scandir(folder) as entries:
            pending += (e.path for e in entries if e.name not in HISTORY_FOLDERS and e.is_dir(follow_symlinks=False))
