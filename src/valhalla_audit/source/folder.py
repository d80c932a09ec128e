"""The files on disk: those that git lists in a checkout, or all of a plain folder."""

import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.source.committed import nested_repository
from valhalla_audit.source.git import Repository
from valhalla_audit.source.tree import LINK, NO_SUBMODULE, SIZE_LIMIT, SPARSE, Stamp, Tree, UnreadableError

HISTORY_FOLDERS = frozenset({".git", ".hg", ".svn"})
# Some file systems keep times to two seconds, so a younger file could change again and keep its times.
SETTLED_NS = 2_500_000_000
_NO_SURPRISES = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class FolderTree(Tree):
    """A work tree or a plain folder."""

    def __init__(self, root: Path, repository: Repository | None) -> None:
        self._base = os.path.join(root, "")  # noqa: PTH118 - pathlib would double the cost of a warm listing
        self._settled_before = time.time_ns() - SETTLED_NS
        self._stamps: dict[str, Stamp | None] = {}
        self._real_folders = {"": True}
        gaps: dict[str, str] = {}
        listed = dict(_ask_git(repository, "", gaps)) if repository else {}
        if not listed and not gaps and (repository is None or repository.prefix):
            # A folder that its checkout ignores, such as an unpacked archive, is a plain folder.
            repository = None
            listed = dict.fromkeys(self._walk(gaps), "")
        for path, tag in listed.items():
            if reason := self._examine(path, sparse=tag == "S"):
                gaps[path] = reason
        links = [path for path, reason in gaps.items() if reason == LINK]
        commit = repository.commit_of("HEAD") if repository else ""
        super().__init__(root, repository, commit, [*self._stamps, *links], gaps)
        if commit:
            self.untracked = {path for path, tag in listed.items() if tag == "?"}
            self.deleted = set(filter(str.isprintable, listed.keys() - self._stamps.keys() - gaps.keys()))

    def stamp(self, path: str) -> Stamp | None:
        return self._stamps[path]

    def _examine(self, path: str, sparse: bool) -> str:
        """Stamps a regular file. Of anything else, gives the reason to report, if there is one."""
        try:
            folder = path.rpartition("/")[0]
            if not (self._real_folders.get(folder) or self._is_real_folder(folder)):
                raise FileNotFoundError
            status = os.lstat(self._base + path)
        except (FileNotFoundError, NotADirectoryError):
            return SPARSE if sparse else ""
        except OSError as error:
            return _cause(error)
        if stat.S_ISREG(status.st_mode):
            self._stamps[path] = stamp_of(status) if status.st_ctime_ns < self._settled_before else None
            return ""
        if stat.S_ISLNK(status.st_mode):
            return LINK
        return "" if stat.S_ISDIR(status.st_mode) else "not a regular file"

    def _is_real_folder(self, folder: str) -> bool:
        """Whether no link leads to a folder. Git still lists a file after its folder has been replaced by one."""
        known = self._real_folders.get(folder)
        if known is None:
            known = self._is_real_folder(folder.rpartition("/")[0]) and not os.path.islink(self._base + folder)  # noqa: PTH114
            self._real_folders[folder] = known
        return known

    def _walk(self, gaps: dict[str, str]) -> Iterator[str]:
        pending = [""]
        while pending:
            folder = pending.pop()
            try:
                with os.scandir(self._base + folder) as entries:
                    for entry in entries:
                        if entry.name in HISTORY_FOLDERS:
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(f"{folder}{entry.name}/")
                        else:
                            yield folder + entry.name
            except OSError as error:
                if not folder:
                    raise UnreadableError(str(self._base), _cause(error)) from None
                gaps[folder] = _cause(error)

    def _read(self, path: str) -> bytes:
        try:
            # The file may have become a link or a FIFO since it was listed.
            file = os.open(self._base + path, os.O_RDONLY | _NO_SURPRISES)
            try:
                status = os.fstat(file)
                if not stat.S_ISREG(status.st_mode):
                    raise UnreadableError(path, "not a regular file")
                content = os.read(file, min(status.st_size, SIZE_LIMIT) + 1)
                while len(content) != status.st_size and len(content) <= SIZE_LIMIT and (more := os.read(file, 2**20)):
                    content += more
                return content
            finally:
                os.close(file)
        except OSError as error:
            raise UnreadableError(path, _cause(error)) from None

    def _link_target(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(self._base + path), (self.root / path).parent).replace(os.sep, "/")


def stamp_of(status: os.stat_result) -> Stamp:
    """A token for a file's state. No program can set ctime, so an edit shows even if it restores size and mtime."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def _ask_git(repository: Repository, prefix: str, gaps: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each tracked or unignored path with git's tag: "?" if untracked, "S" if a sparse checkout may lack it."""
    listing = repository.run("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        path = entry[2:] if entry[0] == "?" else entry.partition("\t")[2]
        if path[-1] != "/" and (entry[2:8] != "160000" or entry[0] == "?"):
            yield prefix + path, entry[0]
        elif path != "./":  # which is how git lists a submodule that is not checked out, from inside it
            folder = path.removesuffix("/")
            if nested := nested_repository(repository, folder):
                for inner, tag in _ask_git(nested, f"{prefix}{folder}/", gaps):
                    yield inner, "?" if entry[0] == "?" else tag
            else:
                gaps[f"{prefix}{folder}/"] = NO_SUBMODULE


def _cause(error: OSError) -> str:
    return (error.strerror or "unreadable").lower()
