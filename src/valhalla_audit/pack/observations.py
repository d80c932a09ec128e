"""`observations/`: what was seen on one machine. It has its own manifest, page and signature, so the pack's hold."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from valhalla_audit.model.errors import InputError
from valhalla_audit.pack import atomic
from valhalla_audit.pack.archives import archiver
from valhalla_audit.pack.manifest import FORMAT, MANIFEST, OBSERVATIONS, SIGNATURE, Files, digests, pretty_json, sha256
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.pack.signing import OBSERVATIONS_NAMESPACE, sign

PAGE = "index.html"

_HEAD = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Observations</title>
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
pre { overflow-x: auto }
</style>
<h1>Observations</h1>
<p>Recorded on one machine, and not re-checked. The evidence that anyone can derive again is in
<a href="../report.html">the report</a>.</p>
"""


class Observation(Struct, frozen=True):
    """One thing that was seen. `summary` is plain text; `files` go by their paths within `observations/`.

    A later observation with the same title takes the place of an earlier one.
    """

    title: str
    summary: str
    files: Files


class ObservationRecord(Struct, frozen=True):
    """An observation as its manifest lists it."""

    title: str
    summary: str
    paths: list[str]


class ObservationManifest(Struct, frozen=True, forbid_unknown_fields=True):
    """`pack` is the digest of the pack's own manifest, so that observations cannot be moved to another pack."""

    format: int
    pack: str
    records: list[ObservationRecord]
    files: dict[str, str]
    checksum: str

    def with_checksum(self) -> "ObservationManifest":
        return replace(self, checksum=sha256(pretty_json(replace(self, checksum=""))))


def observations_in(files: Files) -> Files:
    return {path.removeprefix(OBSERVATIONS): data for path, data in files.items() if path.startswith(OBSERVATIONS)}


def decode_observations(data: bytes) -> ObservationManifest:
    try:
        manifest = msgspec.json.decode(data, type=ObservationManifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{OBSERVATIONS}{MANIFEST} is damaged: {error}") from error
    if manifest != manifest.with_checksum():
        raise InputError(f"{OBSERVATIONS}{MANIFEST} is damaged: it does not match its checksum")
    return manifest


def with_observations(files: Files, new: Sequence[Observation], key: Path | None = None) -> Files:
    """A pack's files with more observations. Earlier files keep their recorded digests, so an edit still shows."""
    if not new:
        return files
    folder = observations_in(files)
    old = decode_observations(folder[MANIFEST]) if MANIFEST in folder else None
    records = {record.title: record for record in old.records} if old else {}
    listed = dict(old.files) if old else {}
    for observation in new:
        for path in records[observation.title].paths if observation.title in records else ():
            folder.pop(path, None)
            listed.pop(path, None)
        records[observation.title] = ObservationRecord(
            observation.title, observation.summary, sorted(observation.files)
        )
        folder |= observation.files
        listed |= digests(observation.files)
    folder[PAGE] = _page(list(records.values()))
    listed[PAGE] = sha256(folder[PAGE])
    pack = old.pack if old else sha256(files[MANIFEST])
    manifest = ObservationManifest(FORMAT, pack, [*records.values()], dict(sorted(listed.items())), "")
    folder[MANIFEST] = pretty_json(manifest.with_checksum())
    folder.pop(SIGNATURE, None)
    if key:
        folder[SIGNATURE] = sign(folder[MANIFEST], key, OBSERVATIONS_NAMESPACE)
    sealed = {path: data for path, data in files.items() if not path.startswith(OBSERVATIONS)}
    return sealed | {OBSERVATIONS + path: data for path, data in folder.items()}


def add_observations(pack: Path, new: Sequence[Observation], key: Path | None = None) -> list[str]:
    """Record observations in a pack on disk, and return what the user should be told."""
    pack = pack.resolve()
    archive = archiver(pack) if pack.is_file() else None
    if pack.is_file() and not archive:
        raise InputError(f"cannot add to {pack}: its name ends in neither .zip nor .tar.gz")
    with atomic.writing(target := pack if archive else pack / OBSERVATIONS):
        before = read_pack(pack)
        after = with_observations(before, new, key)
        atomic.put(target, archive(after) if archive else observations_in(after))
    if OBSERVATIONS + SIGNATURE in before.keys() - after.keys():
        return ["the observations changed, so their signature was removed; the pack's own still holds"]
    return []


def _page(records: list[ObservationRecord]) -> bytes:
    parts = [_HEAD]
    for record in records:
        links = "".join(f'<li><a href="./{quote(path)}">{escape(path)}</a></li>' for path in record.paths)
        parts.append(f"<h2>{escape(record.title)}</h2>\n<pre>{escape(record.summary)}</pre>\n<ul>{links}</ul>\n")
    return "".join(parts).encode(errors="backslashreplace")
