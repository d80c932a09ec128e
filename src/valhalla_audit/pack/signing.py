"""Signatures over manifests, made and checked by `ssh-keygen -Y`."""

import re
import subprocess
import tempfile
from pathlib import Path

from valhalla_audit.model.encoding import to_text
from valhalla_audit.model.errors import CannotCheckError, InputError

# Separate namespaces keep one kind of manifest from passing as the other.
PACK_NAMESPACE = "valhalla-pack"
OBSERVATIONS_NAMESPACE = "valhalla-observations"

_SIGNER = re.compile(rb"^[ \t]*[^#\s].*[ \t](?:ssh|ecdsa|sk)-\S+[ \t]+AAAA", re.MULTILINE)


def sign(manifest: bytes, key: Path, namespace: str) -> bytes:
    done = _ssh_keygen("sign", "-f", key.absolute(), "-n", namespace, data=manifest)
    if done.returncode or not done.stdout:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"cannot sign with {key}: {cause}", "give a private SSH key, as `ssh-keygen -t ed25519` makes")
    return done.stdout


def signer(manifest: bytes, signature: bytes, allowed_signers: Path, namespace: str) -> str | None:
    """Who among the allowed signers made this signature over this manifest, if anyone did."""
    with tempfile.TemporaryDirectory() as scratch:
        file, allowed = Path(scratch, "signature"), Path(scratch, "allowed")
        allowed.write_bytes(_signers(allowed_signers))
        file.write_bytes(signature)
        common = ("-f", allowed, "-s", file)
        for name in _ssh_keygen("find-principals", *common).stdout.decode(errors="replace").splitlines():
            if _ssh_keygen("verify", *common, "-I", name, "-n", namespace, data=manifest).returncode == 0:
                return name
    return None


def names_a_signer(allowed_signers: Path) -> bool:
    """Not so for an empty file, or a public key with no name before it."""
    return _SIGNER.search(_signers(allowed_signers)) is not None


def _signers(file: Path) -> bytes:
    try:
        return to_text(file.read_bytes())  # ssh-keygen reads neither a BOM nor UTF-16
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error


def _ssh_keygen(*arguments: str | Path, data: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", "-Y", *arguments], input=data, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise CannotCheckError("signatures need ssh-keygen, which is not installed", "install OpenSSH") from error
