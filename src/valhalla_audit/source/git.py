"""The one way that git is run. A checkout is untrusted: its config starts no program, and nothing is fetched."""

import os
import re
import subprocess
import threading
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from valhalla_audit.model.errors import InputError

_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.untrackedCache=false")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
# Git sets these for its hooks; inherited, they would point every command at the hook's repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
# The commands that may run, with the flags that disarm them. `status` and `diff` are absent because they pass
# work-tree files through the checkout's filters; so would `blame`, were it not always given a commit.
_COMMANDS: dict[str, tuple[str, ...]] = {
    "blame": ("--no-textconv", "--no-ignore-revs-file", "--no-root"),
    "cat-file": (),
    "config": (),
    "diff-tree": ("--no-ext-diff", "--no-textconv"),
    "ls-files": (),
    "ls-tree": (),
    "merge-base": (),
    "rev-list": (),
    "rev-parse": (),
}
_SCP_ADDRESS = re.compile(r"(?:[^/]*@)?([\w.-]{2,}):(?!//)/?(.+)")


class GitError(InputError):
    """Git refused a command."""


class OutOfTimeError(GitError):
    """Git was stopped when its time was up."""


class Repository:
    """A git repository, seen from `folder`: the paths that its commands take and give are relative to that."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        found = self.run("rev-parse", "--is-inside-work-tree", "--is-shallow-repository", "--show-prefix")
        inside, shallow, prefix = os.fsdecode(found).split("\n", 2)
        self.has_work_tree = inside == "true"
        self.shallow = shallow == "true"
        self.prefix = prefix.removesuffix("\n")
        self._readers: dict[int, _ObjectReader] = {}

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """The repository that holds `folder`, or is `folder` when bare; None for a plain folder."""
        if not is_in_repository(folder):
            return None
        try:
            return cls(folder)
        except GitError as error:
            if "not a git repository" in str(error) or "invalid gitfile" in str(error):
                return None
            raise

    def run(self, command: str, *arguments: str, seconds: float | None = None, index: str = "") -> bytes:
        """The output of a read-only git command. `index` is a file to read in place of the repository's index."""
        late = OutOfTimeError(f"git {command} took too long in {self.folder}")
        if seconds is not None and seconds <= 0:
            raise late
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        inherited = {name: value for name, value in os.environ.items() if name not in _INHERITED}
        try:
            done = subprocess.run(
                ["git", "-C", self.folder, *settings, command, *_COMMANDS[command], *arguments],
                env=inherited | _ENVIRONMENT | ({"GIT_INDEX_FILE": index} if index else {}),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise late from None
        except FileNotFoundError:
            raise InputError(f"{self.folder} is in a git repository, but git is not installed") from None
        if done.returncode:
            raise self._refusal(command, done.stderr.decode(errors="replace"))
        return done.stdout

    def commit_of(self, revision: str) -> str:
        """The full id of the commit that `revision` names; empty when it names none."""
        try:
            found = self.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        except GitError:
            return ""
        commit = found.decode().strip()
        return commit if commit.isalnum() else ""  # `^main` passes --verify

    def blob(self, name: str, limit: int) -> bytes | None:
        """Up to `limit` bytes of the object with that id; None when this clone lacks it."""
        # One for each process: a forked worker must not talk over its parent's pipe.
        if os.getpid() not in self._readers:
            self._readers.setdefault(os.getpid(), _ObjectReader(self))
        return self._readers[os.getpid()].read(name, limit)

    @cached_property
    def remote(self) -> str:
        """The address of `origin`, or else of the first remote, without credentials. Empty when it is a local path."""
        try:
            listed = self.run("config", "-z", "--get-regexp", r"^remote\..*\.url$").decode(errors="replace")
        except GitError:
            return ""
        addresses = dict(entry.partition("\n")[::2] for entry in listed.split("\0") if entry)
        return public_address(addresses.get("remote.origin.url") or next(iter(addresses.values())))

    def close(self) -> None:
        """Ends the git process that serves blobs; it starts again when needed."""
        if os.getpid() in self._readers:
            self._readers.pop(os.getpid()).stop()

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_readers": {}}

    def _refusal(self, command: str, complaint: str) -> GitError:
        if "dubious ownership" in complaint:
            return GitError(
                f"git will not read {self.folder}, because another user owns its repository",
                "if you trust that user, add the repository to git's safe.directory setting",
            )
        cause = complaint.strip().rpartition("\n")[2].removeprefix("fatal: ")
        return GitError(f"git {command} failed in {self.folder}: {cause}")


class _ObjectReader:
    """A running `git cat-file --batch`. Its answers are parsed here, since GitPython refuses SHA-256 ids."""

    def __init__(self, repository: Repository) -> None:
        from git.cmd import Git  # slow to import, and a clean checkout never needs it

        git_folder = os.fsdecode(repository.run("rev-parse", "--absolute-git-dir")).removesuffix("\n")
        self._git = Git(repository.folder)
        self._git.set_persistent_git_options(c=list(_SETTINGS))
        self._git.update_environment(GIT_DIR=git_folder, **_ENVIRONMENT)
        self._lock = threading.Lock()
        self._batch: Any = None

    def read(self, name: str, limit: int) -> bytes | None:
        if not name.isalnum():
            return None
        with self._lock:
            self._batch = self._batch or self._git.cat_file("--batch", istream=subprocess.PIPE, as_process=True)
            try:
                self._batch.stdin.write(f"{name}\n".encode())
                self._batch.stdin.flush()
                size = int(self._batch.stdout.readline().rpartition(b" ")[2])
                content: bytes = self._batch.stdout.read(min(size, limit))
            except (ValueError, OSError):  # git said "missing", or died because it may not fetch
                self.stop()
                return None
            if size > limit or self._batch.stdout.read(1) != b"\n":
                self.stop()
        return content if len(content) == min(size, limit) else None

    def stop(self) -> None:
        self._batch = None  # GitPython ends a process when its handle is dropped


def is_in_repository(folder: Path) -> bool:
    """Whether a folder looks to be in a checkout, or to be a bare repository. Needs no git."""
    bare = os.path.lexists(folder / "HEAD") and os.path.lexists(folder / "objects")
    return bare or any(os.path.lexists(parent / ".git") for parent in (folder, *folder.parents))


def public_address(address: str) -> str:
    """A remote's address as a URL with no user, password or query; empty unless it names a host."""
    if "://" not in address and (short := _SCP_ADDRESS.fullmatch(address)):
        address = f"ssh://{short[1]}/{short[2]}"
    scheme, _, rest = address.partition("://")
    try:
        # Cut at the last "@" by hand: a password with an unescaped "/" or "#" would pass for part of the path.
        parts = urlsplit(f"{scheme}://{rest.rpartition('@')[2]}")
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.netloc}{parts.path}" if parts.netloc and parts.scheme != "file" else ""
