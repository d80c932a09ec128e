"""The first level: every file is as its manifest lists it, and the manifest is from whom it should be."""

from collections.abc import Iterator
from pathlib import Path

from valhalla_audit.model.encoding import with_lf
from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.analyser import this_analyser
from valhalla_audit.pack.levels import INTACT
from valhalla_audit.pack.manifest import MANIFEST, OBSERVATIONS, SIGNATURE, Files, is_as_written, is_sealed, sha256
from valhalla_audit.pack.observations import decode_observations, observations_in
from valhalla_audit.pack.render import render_runnable
from valhalla_audit.pack.signing import OBSERVATIONS_NAMESPACE, PACK_NAMESPACE, names_a_signer, signer
from valhalla_audit.verifier.outcome import Level, Problem, judged
from valhalla_audit.verifier.received import Received

_RUNNABLE = ("scripts/", "docker/")
_RESPACED = "was changed: its spacing is not as Valhalla writes it"
_CONVERTED = "was changed: its line ends were converted"
_CONVERTED_NOTE = (
    "git converts line ends as it commits and checks out; pass a pack on as a .zip or .tar.gz, "
    "or write it again and commit it with `PACK/** -text` in .gitattributes"
)


def check_integrity(pack: Received, allowed_signers: Path | None, notes: list[str]) -> Level:
    sealed = {path: data for path, data in pack.files.items() if is_sealed(path)}
    problems = [
        *_against_list(sealed, pack.manifest.files, ""),
        *_terms(pack),
        *_runnable(pack, notes),
        *_signature(pack, allowed_signers, notes),
        *_observations(pack, allowed_signers, notes),
    ]
    if any(problem.message.startswith(_CONVERTED) for problem in problems):
        notes.append(_CONVERTED_NOTE)
    return judged("integrity", problems, INTACT)


def _against_list(files: Files, listed: dict[str, str], folder: str) -> Iterator[Problem]:
    for path in sorted(files.keys() | listed.keys()):
        if path not in listed:
            yield Problem(folder + path, "was added: the manifest does not list it")
        elif path not in files:
            yield Problem(folder + path, "is missing")
        elif sha256(files[path]) != listed[path]:
            converted = sha256(_with_written_line_ends(path, files[path])) == listed[path]
            now = "CRLF" if b"\r\n" in files[path] else "LF"
            yield Problem(folder + path, f"{_CONVERTED} to {now}" if converted else "was changed")


def _with_written_line_ends(path: str, data: bytes) -> bytes:
    """A pack is written with LF, but for the CRLF that ends a row of CSV, outside its quotes."""
    parts = with_lf(data).split(b'"')
    if path.endswith(".csv"):
        parts[::2] = [part.replace(b"\n", b"\r\n") for part in parts[::2]]
    return b'"'.join(parts)


def _terms(pack: Received) -> Iterator[Problem]:
    manifest, analyser = pack.manifest, this_analyser()
    if manifest.checksum != manifest.fingerprint():
        yield Problem(MANIFEST, "was changed: its commit, plan or versions do not match its checksum")
    elif pack.same_analyser and manifest.libraries != analyser.libraries:
        yield Problem(MANIFEST, "names other libraries than its analyser has")
    elif not is_as_written(pack.files[MANIFEST]):
        yield Problem(MANIFEST, _RESPACED)


def _runnable(pack: Received, notes: list[str]) -> Iterator[Problem]:
    """A manifest can be rewritten, so whatever a receiver might run is compared with a fresh copy."""
    fresh = render_runnable(pack.manifest)
    held = {path for path in pack.files if path.startswith(_RUNNABLE)}
    unlike = [path for path in sorted(held | fresh.keys()) if pack.files.get(path) != fresh.get(path)]
    if pack.same_analyser:
        for path in unlike:
            if path not in held or _with_written_line_ends(path, pack.files[path]) != fresh.get(path):
                yield Problem(path, "is not what Valhalla generates; do not run it")
            elif sha256(pack.files[path]) == pack.manifest.files.get(path):  # or else the manifest's list tells
                yield Problem(path, f"{_CONVERTED} to CRLF")
    elif unchecked := [path for path in unlike if path in held]:
        notes.append(f"not what this release generates, so read before running: {', '.join(unchecked)}")


def _signature(pack: Received, allowed_signers: Path | None, notes: list[str]) -> Iterator[Problem]:
    signature = pack.files.get(SIGNATURE)
    if not allowed_signers:
        if signature is not None:
            notes.append("signature: not checked; pass --allowed-signers FILE")
    elif signature is None:
        yield Problem(SIGNATURE, "is missing: the pack is not signed")
    elif name := signer(pack.files[MANIFEST], signature, allowed_signers, PACK_NAMESPACE):
        notes.append(f"signature: the manifest was signed by {name}")
    elif not names_a_signer(allowed_signers):
        yield Problem(SIGNATURE, f"has no allowed signer: no line of {allowed_signers} reads `NAME ssh-ed25519 KEY`")
    else:
        cause = ", whose line ends were converted to CRLF" if b"\r\n" in pack.files[MANIFEST] else ""
        yield Problem(SIGNATURE, f"is not an allowed signer's signature of this manifest{cause}")


def _observations(pack: Received, allowed_signers: Path | None, notes: list[str]) -> Iterator[Problem]:
    files = observations_in(pack.files)
    if not files:
        return
    signature, data = files.pop(SIGNATURE, None), files.pop(MANIFEST, b"")
    try:
        manifest = decode_observations(data)
    except InputError:
        yield Problem(OBSERVATIONS + MANIFEST, "is damaged" if data else "is missing")
        return
    if not is_as_written(data):
        yield Problem(OBSERVATIONS + MANIFEST, _RESPACED)
    yield from _against_list(files, manifest.files, OBSERVATIONS)
    remarks = ["observations: recorded, not re-checked"]
    if manifest.pack != sha256(pack.files[MANIFEST]):
        remarks.append("they were recorded for another pack")
    if allowed_signers and signature is not None:
        if name := signer(data, signature, allowed_signers, OBSERVATIONS_NAMESPACE):
            remarks.append(f"signed by {name}")
        else:
            yield Problem(OBSERVATIONS + SIGNATURE, "is not an allowed signer's signature of the observations")
    elif allowed_signers:
        remarks.append("not signed")
    notes.append("; ".join(remarks))
