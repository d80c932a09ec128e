"""The identity of this analyser: a digest of its code, grammars and templates."""

from functools import cache
from importlib import metadata
from pathlib import Path

from msgspec import Struct

from valhalla_audit.model.encoding import with_lf
from valhalla_audit.pack.manifest import digests, pretty_json, sha256

# Compiled parts differ by platform, so their versions stand for them.
_LIBRARIES = ("tree-sitter", "tree-sitter-cpp", "tree-sitter-python")
_PACKAGE = Path(__file__).resolve().parent.parent
_TEMPLATES = "evidence_templates"


class Analyser(Struct, frozen=True, kw_only=True):
    """`libraries` gives the version of each one that can change the evidence."""

    version: str
    digest: str
    libraries: dict[str, str]


@cache
def this_analyser() -> Analyser:
    """The same from a wheel, an editable install and a CRLF checkout."""
    parts = _contents(_PACKAGE, "")
    if not (_PACKAGE / _TEMPLATES).is_dir():
        parts |= _contents(_PACKAGE.parent.parent / _TEMPLATES, f"{_TEMPLATES}/")
    libraries = {name: _version(name) for name in _LIBRARIES}
    digest = sha256(pretty_json([digests(parts), libraries]))
    return Analyser(version=_version("valhalla-audit"), digest=digest, libraries=libraries)


def _contents(folder: Path, prefix: str) -> dict[str, bytes]:
    return {
        prefix + file.relative_to(folder).as_posix(): with_lf(file.read_bytes())
        for file in folder.rglob("*")
        if file.is_file() and file.parent.name != "__pycache__" and not file.name.startswith(".")
    }


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "0"
