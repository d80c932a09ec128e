"""`manifest.json`: what was audited, how, and the digest of every file."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.model.revision import Revision

FORMAT = 2
TOOL = "valhalla"
MANIFEST = "manifest.json"
SIGNATURE = "manifest.json.sig"
OBSERVATIONS = "observations/"

Files = dict[str, bytes]


# These reach generated scripts, so a received manifest may put nothing else in them.
_Word = Annotated[str, Meta(pattern=r"\A[\w.+!-]{1,80}\Z")]
_Commit = Annotated[str, Meta(pattern=r"\A([0-9a-f]{40}|[0-9a-f]{64})?\Z")]


class TreeRead(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Which tree was read, and how. The audited tree has no name."""

    name: Annotated[str, Meta(pattern=r"\A[^/\x00-\x1f]{1,255}\Z")]
    commit: _Commit
    prefix: str
    differing: tuple[str, ...]
    read_from: Literal["folder", "commit"]
    plan: dict[str, Any]

    @property
    def revision(self) -> Revision:
        return Revision(commit=self.commit, prefix=self.prefix, differing=self.differing)


class Terms(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A manifest without its files. The plan stays plain data, since another release may have written it."""

    tool: str
    format: int
    version: _Word
    analyser: _Word
    libraries: dict[_Word, _Word]
    commit: _Commit
    prefix: str
    differing: tuple[str, ...]
    read_from: Literal["folder", "commit"]
    plan: dict[str, Any]
    mounts: tuple[TreeRead, ...] = ()

    @property
    def reading(self) -> TreeRead:
        return TreeRead(name="", **{name: getattr(self, name) for name in TreeRead.__struct_fields__ if name != "name"})

    @property
    def revision(self) -> Revision:
        return self.reading.revision

    @property
    def quick(self) -> bool:
        return self.plan.get("quick") is True

    def fingerprint(self) -> str:
        """Shows damage to the terms. A damaged analyser digest shows by itself, as another analyser."""
        terms = [self.version, self.libraries, self.commit, self.prefix, self.differing, self.read_from, self.plan]
        return sha256(json.dumps([*terms, *msgspec.to_builtins(self.mounts)], sort_keys=True).encode())


class Manifest(Terms, frozen=True, kw_only=True):
    checksum: str
    files: dict[str, str]


class _Heading(Struct):
    tool: str
    format: int


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: sha256(files[path]) for path in sorted(files)}


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def is_as_written(document: bytes) -> bool:
    """Whether valid JSON still has the spacing that `pretty_json` gave it, which no digest covers in a manifest."""
    written = msgspec.json.format(document, indent=2) + b"\n"
    return document in (written, written.replace(b"\n", b"\r\n"))


def encode_manifest(terms: Terms, files: Mapping[str, bytes]) -> bytes:
    fields = {name: getattr(terms, name) for name in Terms.__struct_fields__}
    return pretty_json(Manifest(**fields, checksum=terms.fingerprint(), files=digests(files)))


def decode_manifest(data: bytes) -> Manifest:
    try:
        heading = msgspec.json.decode(data, type=_Heading)
        if heading.tool != TOOL or heading.format < 1:
            raise InputError(f"{MANIFEST} was not written by Valhalla")
        if heading.format > FORMAT:
            raise CannotCheckError(
                f"the pack has format {heading.format}, and this release reads up to format {FORMAT}",
                "upgrade valhalla-audit",
            )
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{MANIFEST} is damaged: {error}", "ask the sender for the pack again") from error


def is_sealed(path: str) -> bool:
    """Whether the manifest must list a file: all but itself, its signature and the observations."""
    return path not in (MANIFEST, SIGNATURE) and not path.startswith(OBSERVATIONS)
