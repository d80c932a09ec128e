"""Digests of files, remembered between runs so that an unchanged file is not read again."""

import hashlib
from collections.abc import Iterable

import msgspec

from valhalla_audit.model.encoding import digest_of, is_binary, with_lf
from valhalla_audit.source.cache import Record
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.folder import FolderTree
from valhalla_audit.source.tree import Stamp, Tree, UnreadableError

_WORTH_REMEMBERING = 200  # fewer files than this are read faster than their record is kept
_RULES = 2  # raised when the same bytes would give another `Content`


class Content(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What reading a file showed, while it bore `stamp`. `blob_id` is the id that git would give its bytes."""

    stamp: Stamp | None
    digest: str
    blob_id: str
    binary: bool


def survey(tree: Tree, paths: Iterable[str], reread: bool) -> tuple[dict[str, Content], dict[str, str]]:
    """The content of each path that can be read, and the reason for each that cannot."""
    record = _record(type(tree), tree)
    known = (None if reread else record.load()) or {}
    if not known and not reread and isinstance(tree, CommitTree):
        known = _as_checked_out(tree)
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
            content = known[path] = Content(stamp, digest_of(raw), blob_id(raw, tree.commit), is_binary(raw))
            learnt = learnt or stamp is not None
        found[path] = content
    if learnt and not reread and len(known) >= _WORTH_REMEMBERING:
        record.save({path: content for path, content in known.items() if path in tree})
    return found, unreadable


def _record(kind: type[Tree], tree: Tree) -> Record[dict[str, Content]]:
    return Record("digests", f"{_RULES} {kind.__name__} {len(tree.commit)} {tree.root}", dict[str, Content])


def _as_checked_out(tree: CommitTree) -> dict[str, Content]:
    """What reading the work tree showed of its blobs. Git gives them many times more slowly."""
    known = _record(FolderTree, tree).load() or {}
    return {path: msgspec.structs.replace(content, stamp=content.blob_id) for path, content in known.items()}


def blob_id(raw: bytes, commit: str) -> str:
    """The id that the repository of `commit` would give these bytes; empty with no commit."""
    if not commit:
        return ""
    # With LF, as nearly every repository stores its text, whatever the checkout has.
    stored = with_lf(raw)
    hasher = hashlib.new("sha1" if len(commit) == 40 else "sha256", b"blob %d\0" % len(stored), usedforsecurity=False)
    hasher.update(stored)
    return hasher.hexdigest()
