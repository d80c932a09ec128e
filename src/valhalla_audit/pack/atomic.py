"""Puts a file or a folder in place whole or not at all."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.archives import file_mode
from valhalla_audit.pack.manifest import MANIFEST, Files

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Take turns with other writers in the target's folder, and turn a failure to write into one sentence."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            yield
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}", "it was left as it was") from error


def put(target: Path, content: Files | bytes, keep_old_as: Path | None = None) -> None:
    """Call this inside `writing`: the lock is what makes any staged copy found here the remains of a killed run."""
    staged = target.with_name(f".{target.name}.partial")
    _remove(staged)
    try:
        if isinstance(content, bytes):
            _write(staged, content)
        else:
            # The manifest goes first, so that an audit of the surrounding tree knows the folder for a pack.
            for path in sorted(content, key=lambda path: path != MANIFEST):
                _write(staged / path, content[path])
        if keep_old_as:
            target.rename(keep_old_as)
        if target.is_dir():
            _exchange(staged, target)
        else:
            staged.replace(target)
    finally:
        _remove(staged)


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, file_mode(file.name))) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _exchange(staged: Path, target: Path) -> None:
    """Swap two folders: in one step on Linux, and elsewhere with a moment in which the target is absent."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and swap(_AT_FDCWD, bytes(staged), _AT_FDCWD, bytes(target), _RENAME_EXCHANGE) == 0:
        return
    aside = target.with_name(f".{target.name}.replaced")
    _remove(aside)
    target.rename(aside)
    try:
        staged.rename(target)
    except BaseException:
        aside.rename(target)
        raise
    _remove(aside)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
