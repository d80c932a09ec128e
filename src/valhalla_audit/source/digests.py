"""Digests of files, remembered between runs so that an unchanged file is not read again."""

import contextlib
import hashlib
import os
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from valhalla_audit.model.encoding import digest_of, is_binary
from valhalla_audit.source.cache import cache_folder
from valhalla_audit.source.tree import Stamp, Tree, UnreadableError

_WORTH_REMEMBERING = 200  # fewer files than this are read faster than their record is kept
_TREES_REMEMBERED = 32


class Content(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What reading a file showed, while it bore `stamp`. `blob_id` is the id that git would give its bytes."""

    stamp: Stamp | None
    digest: str
    blob_id: str
    binary: bool


def survey(tree: Tree, paths: Iterable[str], reread: bool) -> tuple[dict[str, Content], dict[str, str]]:
    """The content of each path that can be read, and the reason for each that cannot."""
    record = _record_of(tree)
    known = {} if reread else _load(record)
    found: dict[str, Content] = {}
    unreadable: dict[str, str] = {}
    learnt = False
    for path in paths:
        stamp = tree.stamp(path)
        content = known.get(path)
        if content is None or stamp is None or content.stamp != stamp:
            try:
                raw = tree.raw(path)
            except UnreadableError as error:
                unreadable[path] = error.reason
                continue
            content = known[path] = Content(stamp, digest_of(raw), _blob_id(raw, tree.commit), is_binary(raw))
            learnt = learnt or stamp is not None
        found[path] = content
    if learnt and not reread and len(known) >= _WORTH_REMEMBERING:
        _save(record, {path: content for path, content in known.items() if path in tree})
    return found, unreadable


def _blob_id(raw: bytes, commit: str) -> str:
    if not commit:
        return ""
    # With LF, as nearly every repository stores its text, whatever the checkout has.
    stored = raw.replace(b"\r\n", b"\n")
    hasher = hashlib.new("sha1" if len(commit) == 40 else "sha256", b"blob %d\0" % len(stored), usedforsecurity=False)
    hasher.update(stored)
    return hasher.hexdigest()


def _record_of(tree: Tree) -> Path:
    key = os.fsencode(f"{type(tree).__name__} {len(tree.commit)} {tree.root}")
    return cache_folder() / "digests-1" / hashlib.sha256(key).hexdigest()[:32]


def _load(record: Path) -> dict[str, Content]:
    try:
        stored = record.read_bytes()
        if stored[:4] == _checksum(stored[4:]):
            return msgspec.msgpack.decode(stored[4:], type=dict[str, Content])
    except (OSError, msgspec.DecodeError):
        pass
    return {}


def _save(record: Path, known: dict[str, Content]) -> None:
    """Best effort: a cache that is full or read-only only costs time."""
    body = msgspec.msgpack.encode(known)
    with contextlib.suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        for stale in sorted(record.parent.iterdir(), key=os.path.getmtime)[:-_TREES_REMEMBERED]:
            stale.unlink()
        with tempfile.NamedTemporaryFile(dir=record.parent, delete=False) as draft:
            draft.write(_checksum(body) + body)
        Path(draft.name).replace(record)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
