"""Packs as `.zip` and `.tar.gz`, with no time, owner or name of the machine in them."""

import gzip
import io
import stat
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from valhalla_audit.pack.manifest import Files

_EPOCH = 315_532_800  # 1980, the first year that a zip can hold
_UNIX = 3


def file_mode(path: str) -> int:
    return 0o755 if path.endswith(".sh") else 0o644


def archiver(pack: Path) -> Callable[[Files], bytes] | None:
    """What packs the files under this name; None for a folder."""
    name = pack.name.lower()
    if name.endswith(".zip"):
        return _zip
    return _tar if name.endswith((".tar.gz", ".tgz")) else None


def _zip(files: Files) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path in sorted(files):
            info = zipfile.ZipInfo(path)
            info.create_system = _UNIX
            info.external_attr = (stat.S_IFREG | file_mode(path)) << 16
            archive.writestr(info, files[path], zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _tar(files: Files) -> bytes:
    stream = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=stream, mode="wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for path in sorted(files):
            info = tarfile.TarInfo(path)
            info.size, info.mode, info.mtime = len(files[path]), file_mode(path), _EPOCH
            archive.addfile(info, io.BytesIO(files[path]))
    return stream.getvalue()
