"""The files under audit, as they stood at one moment."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.encoding import digest_of, to_text
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.revision import Revision
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.digests import survey
from valhalla_audit.source.folder import FolderTree
from valhalla_audit.source.git import Repository
from valhalla_audit.source.selection import DATA_SUFFIXES, LANGUAGES, UNREAD_LANGUAGES, Language, Selection, suffix_of
from valhalla_audit.source.tree import LINK, Tree, UnreadableError

__all__ = ["BUILD_SCRIPTS", "LANGUAGES", "Language", "Snapshot", "SourceFile", "Tree", "open_tree"]

# They may say what an extension is called, so one that cannot be read is a gap.
BUILD_SCRIPTS = ("CMakeLists.txt", "meson.build", "setup.py", "pyproject.toml", ".cmake")

_RECENT_BYTES = 16 * 2**20
_SPLIT_FILES = 64
_CODE = frozenset({*LANGUAGES, *UNREAD_LANGUAGES})
_WATCHED = frozenset({*LANGUAGES, *DATA_SUFFIXES})


class SourceFile(Struct, frozen=True, gc=False):
    """A file of code. `digest` is the SHA-256 of its bytes with CRLF read as LF."""

    path: str
    language: Language
    digest: str


def open_tree(root: Path, rev: str | None = None) -> Tree:
    """Lists a checkout, a folder inside one or a plain folder; with `rev`, or in a bare repository, a commit."""
    try:
        folder = root.resolve(strict=True)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"no such folder: {root}") from None
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot open {root}: {error}") from None
    if not folder.is_dir():
        raise InputError(f"{root} is a file, not a folder", "give the folder that holds the project")
    repository = Repository.around(folder)
    if rev is None and (repository is None or repository.has_work_tree):
        return FolderTree(folder, repository)
    if repository is None:
        raise InputError(f"{root} is not in a git repository, so it has no revision '{rev}'")
    wanted = "HEAD" if rev is None else rev
    if commit := repository.commit_of(wanted):
        return CommitTree(repository, commit)
    hint = "this clone is shallow: fetch that commit first" if repository.shallow else ""
    raise InputError(f"no commit named '{wanted}' in {root}", hint)


class Snapshot:
    """`files` is the code under audit, in path order; `others` holds the remaining paths that are not left out.

    `tree` may be given as a folder. With `reread`, no digest is taken from the cache: every file is really read.
    """

    def __init__(
        self, tree: Tree | Path, include: Sequence[str] = (), exclude: Sequence[str] = (), *, reread: bool = False
    ) -> None:
        self.tree = tree = open_tree(tree) if isinstance(tree, Path) else tree
        self.root = tree.root
        self.files: dict[str, SourceFile] = {}
        self.others: list[str] = []
        self._selection = Selection(tree.paths, include, exclude)
        self._start_reading()

        chosen, skipped = self._choose()
        needed = (path for path in chosen if chosen[path] in _WATCHED or path.endswith(BUILD_SCRIPTS))
        self._contents, unreadable = survey(tree, needed, reread)
        self._digests = {path: content.digest for path, content in self._contents.items()}
        skipped |= unreadable
        for path, suffix in chosen.items():
            if path in unreadable:
                continue
            if suffix not in LANGUAGES:
                self.others.append(path)
            elif self._contents[path].binary:
                skipped[path] = "binary file"
            else:
                self.files[path] = SourceFile(path, LANGUAGES[suffix], self._digests[path])
        self.skipped = [Coverage(path, "skipped", skipped[path]) for path in sorted(skipped)]

    def _start_reading(self) -> None:
        self._recent: dict[str, bytes] = {}
        self._recent_size = 0
        self.on_read: Callable[[str], None] = lambda path: None  # told whenever a file's bytes are asked for
        self._lines = lru_cache(_SPLIT_FILES)(lambda path: self.text(path).split(b"\n"))

    def __getstate__(self) -> dict[str, object]:
        """For a worker that is spawned, and not forked."""
        return {name: value for name, value in vars(self).items() if name not in ("_recent", "on_read", "_lines")}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._start_reading()

    @cached_property
    def revision(self) -> Revision:
        """The commit, and how the audited files differ from it. `tree.commit` is the cheaper way to the id alone."""
        if self.tree.repository is None or not self.tree.commit:
            return Revision()
        differing = () if self.committed is self.tree else self._differing()
        return Revision(commit=self.tree.commit, prefix=self.tree.repository.prefix, differing=differing)

    @cached_property
    def committed(self) -> CommitTree | None:
        """The files of the commit that this snapshot stands on."""
        if isinstance(self.tree, CommitTree):
            return self.tree
        return CommitTree(self.tree.repository, self.tree.commit) if self.tree.repository and self.tree.commit else None

    def is_committed(self, path: str) -> bool:
        """Whether a listed file is as the commit has it, line ends apart."""
        committed = self.committed
        if committed is None or path not in committed:
            return False
        if path in self._contents and self._contents[path].blob_id == committed.blobs[path].id:
            return True
        try:
            return digest_of(committed.raw(path)) == self.digest(path)
        except UnreadableError:
            return False

    def own_files(self, *names: str) -> list[str]:
        """Those with one of the names, which may start with `*`, outside the folders that are left out by default."""
        endings = tuple(name[1:] if name[0] == "*" else f"/{name}" for name in names)
        named = [path for path in self.tree.paths if path.endswith(endings) or path in names]
        return sorted(path for path in named if not self._selection.default_reason(path))

    def watched(self) -> dict[str, str]:
        """The digests of the files that analysis may read: code, data, and build scripts even if they are left out."""
        found = {path: content.digest for path, content in self._contents.items()}
        for path in self.tree.paths:
            if path.endswith(BUILD_SCRIPTS) and path not in found:
                with suppress(UnreadableError):
                    found[path] = self.digest(path)
        return found

    def raw(self, path: str) -> bytes:
        """The bytes of any listed file, as stored. They never differ between two calls: that is an error."""
        raw = self.tree.raw(path)
        self.on_read(path)
        digest = digest_of(raw)
        if self._digests.setdefault(path, digest) != digest:
            raise InputError(f"{path} changed while it was being audited", "run the command again")
        return raw

    def digest(self, path: str) -> str:
        """The SHA-256 of any listed file, with CRLF read as LF."""
        if path not in self._digests:
            self.raw(path)
        self.on_read(path)
        return self._digests[path]

    def text(self, path: str) -> bytes:
        """Any listed file as valid UTF-8, with LF line ends and no byte order mark. Offsets in facts count these."""
        self.on_read(path)
        text = self._recent.pop(path, None)
        if text is None:
            text = to_text(self.raw(path))
            self._recent_size += len(text)
            while self._recent and self._recent_size > _RECENT_BYTES:
                self._recent_size -= len(self._recent.pop(next(iter(self._recent))))
        self._recent[path] = text
        return text

    def line(self, path: str, number: int) -> str:
        """One line of a file, without its end; empty when there is no such line."""
        self.on_read(path)
        lines = self._lines(path)
        return lines[number - 1].decode() if 0 < number <= len(lines) else ""

    def close(self) -> None:
        """Ends any git process that was started for reading."""
        self.tree.close()
        if committed := self.__dict__.get("committed"):
            committed.close()

    def _choose(self) -> tuple[dict[str, str], dict[str, str]]:
        """The suffix of each path that is not left out, and the reason for each piece of code that is not read."""
        chosen: dict[str, str] = {}
        skipped: dict[str, str] = {}
        for path, reason in self.tree.gaps.items():
            suffix = suffix_of(path)
            # A link with no suffix may stand for a folder of code.
            if suffix in _CODE or path.endswith("/") or (reason == LINK and not suffix):
                skipped[path] = self._selection.reason_to_skip(path) or reason
        for path in self.tree.paths:
            if path in self.tree.gaps:
                continue
            suffix = suffix_of(path)
            reason = self._selection.reason_to_skip(path)
            if not reason:
                chosen[path] = suffix
            if suffix in UNREAD_LANGUAGES:
                skipped[path] = reason or f"{UNREAD_LANGUAGES[suffix]} is not analysed"
            elif reason and suffix in LANGUAGES:
                skipped[path] = reason
        # What is left out is named as git tracks it, so that a clean clone of the commit gives the same rows.
        for path in self.tree.deleted:
            if suffix_of(path) in _CODE and (reason := self._selection.reason_to_skip(path)):
                skipped[path] = reason
        for path in self.tree.untracked & skipped.keys():
            if self._selection.reason_to_skip(path):
                del skipped[path]
        return chosen, skipped

    def _differing(self) -> tuple[str, ...]:
        # Compared here and not by `git status`, which would run the checkout's filters and trust its index.
        committed = self.committed
        assert committed is not None
        changed = [path for path in self._contents if not self.is_committed(path) and suffix_of(path) in _WATCHED]
        absent = tuple(path for path in self.tree.gaps if path.endswith("/"))
        missing = [
            path
            for path in committed.paths
            if path not in self.tree and path not in self.tree.gaps and not path.startswith(absent)
            if suffix_of(path) in _WATCHED and not self._selection.reason_to_skip(path)
        ]
        committed.close()
        return tuple(sorted(changed + missing))
