"""Every path of a folder or a commit, before any is chosen for audit."""

import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from functools import cached_property
from pathlib import Path

from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.source.git import Repository

Stamp = int | str

SIZE_LIMIT = 32 * 2**20
LINK = "symbolic link, not followed"
NO_SUBMODULE = "submodule that is not checked out"
NOT_FETCHED = "content is missing from this clone"
SPARSE = "outside the sparse checkout"

_LINK_HOPS = 8
_MANIFEST = "/manifest.json"
_MANIFEST_START = re.compile(rb'\s*\{\s*"tool":\s*"valhalla"')
# Control characters, bytes that are not UTF-8, and steps that lead out of the tree.
_UNFIT_NAME = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]|(?:^|/)\.{0,2}/")


class UnreadableError(InputError):
    """A file cannot be read; `reason` is fit for `coverage.csv`."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"cannot read {path}: {reason}")
        self.path = path
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.path, self.reason)


class Tree(ABC):
    """A listing of files that can be read, whether from disk or from git.

    `paths` lists the files and links in order. `gaps` gives the reason for each path that cannot be audited; one that
    ends in "/" is a folder. Packs are no part of a tree.
    """

    # How a work tree departs from what git tracks.
    untracked: Set[str] = frozenset()
    deleted: Set[str] = frozenset()

    def __init__(
        self, root: Path, repository: Repository | None, commit: str, files: Iterable[str], gaps: dict[str, str]
    ) -> None:
        self.root = root
        self.repository = repository
        self.commit = commit
        paths = sorted(files)
        manifests = (path for path in paths if path.endswith(_MANIFEST) and path not in gaps)
        packs = tuple(path.removesuffix(_MANIFEST[1:]) for path in manifests if self._opens_a_pack(path))
        if packs:
            paths = [path for path in paths if not path.startswith(packs)]
            gaps = {path: reason for path, reason in gaps.items() if not path.startswith(packs)}
        if unfit := _unfit([*paths, *gaps]):
            paths = [path for path in paths if path not in unfit]
            gaps = {path: reason for path, reason in gaps.items() if path not in unfit}
            gaps |= {_spelt_out(path): "name that is not printable UTF-8" for path in unfit}
        self.paths = paths
        self.gaps = gaps

    @property
    def remote(self) -> str:
        """The URL that the repository was cloned from, without credentials; empty when there is none."""
        return self.repository.remote if self.repository else ""

    def __contains__(self, path: str) -> bool:
        return path in self._listed

    def raw(self, path: str) -> bytes:
        """The bytes of a listed file, as stored. A link is followed only to another listed file."""
        target = path
        for _ in range(_LINK_HOPS):
            if target not in self:
                missing = self.gaps.get(path, "no such file in the source")
                raise UnreadableError(path, missing if target == path else "link that leads out of the source")
            if self.gaps.get(target) != LINK:
                content = self._read(target)
                if len(content) > SIZE_LIMIT:
                    raise UnreadableError(path, f"larger than {SIZE_LIMIT >> 20} MiB")
                return content
            target = self.linked(target)
        raise UnreadableError(path, "loop of links")

    def linked(self, link: str) -> str:
        """The path that a link names, which need not be in the tree."""
        return posixpath.normpath(posixpath.join(posixpath.dirname(link), self._link_target(link)))

    def text(self, path: str) -> bytes:
        """A listed file as valid UTF-8, with LF line ends and no byte order mark."""
        return to_text(self.raw(path))

    def close(self) -> None:
        """Ends any git process that was started for reading."""
        if self.repository:
            self.repository.close()

    @abstractmethod
    def stamp(self, path: str) -> Stamp | None:
        """A token that is sure to change when the file's content does; None when there is none to be had."""

    @abstractmethod
    def _read(self, path: str) -> bytes:
        """A file's bytes, cut off just past the size limit."""

    @abstractmethod
    def _link_target(self, path: str) -> str: ...

    def _opens_a_pack(self, path: str) -> bool:
        try:
            return _MANIFEST_START.match(to_text(self._read(path))) is not None
        except UnreadableError:
            return False

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.paths)


def _unfit(paths: list[str]) -> set[str]:
    together = "/" + "/".join(path.removesuffix("/") for path in paths)
    if together.isprintable() and "./" not in together and "//" not in together:
        return set()  # the usual case, many times faster than the pattern
    return set(filter(_UNFIT_NAME.search, paths))


def _spelt_out(path: str) -> str:
    return ascii(path.encode(errors="surrogateescape"))[2:-1]
