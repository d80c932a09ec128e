"""Reads a folder, `.zip` or `.tar.gz` into memory. A pack is untrusted: nothing is unpacked or followed."""

import gzip
import io
import os
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.manifest import MANIFEST, Files

MAX_BYTES = 1 << 30
MAX_FILES = 100_000

_UNSAFE = re.compile(r"(^|/)\.{0,2}(/|$)|^[A-Za-z]:|[\\\x00-\x1f\x7f]")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


class _Member(NamedTuple):
    """`open` is None for a link, a device or a pipe."""

    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None


def is_safe_path(path: str) -> bool:
    """Whether a path stays inside its folder, and names one file in one way on every system."""
    return not _UNSAFE.search(path)


def read_pack(pack: Path) -> Files:
    """All files of a pack, by their paths in it. An archive may wrap them in one folder."""
    if not pack.exists():
        raise InputError(f"there is no pack at {pack}")
    if not (pack / MANIFEST).exists() and not pack.is_file():
        raise InputError(f"{pack} is not a pack: it has no {MANIFEST}")
    try:
        files = _load(pack, _walk(pack, "") if pack.is_dir() else _archive(pack))
    except (OSError, *_DAMAGE) as error:
        raise InputError(f"{pack} cannot be read as a pack: {str(error) or 'it is cut short'}") from error
    tops = {name.partition("/")[0] for name in files}
    if len(tops) == 1 and f"{min(tops)}/{MANIFEST}" in files:
        files = {name.partition("/")[2]: data for name, data in files.items()}
    if MANIFEST not in files:
        raise InputError(f"{pack} is not a pack: it has no {MANIFEST}")
    return dict(sorted(files.items()))


def _load(pack: Path, members: Iterator[_Member]) -> Files:
    files: Files = {}
    room = MAX_BYTES
    for name, size, opener in members:
        room -= size
        if room < 0 or len(files) >= MAX_FILES:
            raise InputError(f"{pack} is past the limit for a pack: {MAX_BYTES >> 20:,} MiB or {MAX_FILES:,} files")
        if not is_safe_path(name):
            raise InputError(f"{pack} holds the path {name!r}, which could lead out of it")
        if name in files:
            raise InputError(f"{pack} holds {name!r} twice")
        if not (stream := opener and opener()):
            raise InputError(f"{pack} holds {name!r}, which is a link or a special file")
        with stream:
            files[name] = stream.read(size)
    return files


def _walk(folder: Path, prefix: str) -> Iterator[_Member]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(Path(entry), f"{prefix}{entry.name}/")
        elif entry.is_file(follow_symlinks=False):
            yield _Member(prefix + entry.name, entry.stat().st_size, partial(_open, Path(entry)))
        else:
            yield _Member(prefix + entry.name, 0, None)


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _archive(pack: Path) -> Iterator[_Member]:
    with pack.open("rb") as stream:
        magic = stream.read(2)
    if magic not in (b"PK", b"\x1f\x8b"):
        raise InputError(f"{pack} is not a pack: it is not a folder, a .zip or a .tar.gz")
    return _zip(pack) if magic == b"PK" else _tar(pack)


def _zip(pack: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(pack) as archive:
        for info in archive.infolist():
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("only stored and deflated members can be read within a limit")
            if not info.is_dir():
                plain = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG)
                yield _Member(info.orig_filename, info.file_size, partial(archive.open, info) if plain else None)


def _tar(pack: Path) -> Iterator[_Member]:
    with _Inflated(pack) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for number, info in enumerate(archive):
            if number > 2 * MAX_FILES:
                raise ValueError("it has too many folders")
            if not info.isdir():
                opener = partial(archive.extractfile, info) if info.isfile() else None
                yield _Member(info.name.removeprefix("./"), info.size, opener)
        # Reading to the end checks the CRC, and shows members that another tar might find past a damaged header.
        while tail := stream.read(io.DEFAULT_BUFFER_SIZE):
            if tail.strip(b"\0"):
                raise ValueError("it has data after its last member")


class _Inflated(gzip.GzipFile):
    """Holds tar's own headers, which may claim any size, to the limit as well."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= MAX_BYTES + MAX_FILES * 4 * tarfile.BLOCKSIZE - self.tell():
            raise ValueError("it is past the size limit for a pack")
        return super().read(size)
