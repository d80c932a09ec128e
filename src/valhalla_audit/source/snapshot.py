"""The files under audit, as they stood at one moment."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.revision import Revision

Language = Literal["python", "stub", "cpp"]

_CPP = ".c .cc .cpp .cxx .c++ .h .hh .hpp .hxx .cu .cuh .hip .inc .inl .ipp .tpp .tcc .def .asc .cce"
LANGUAGES: dict[str, Language] = {".py": "python", ".pyi": "stub", **dict.fromkeys(_CPP.split(), "cpp")}
LEFT_OUT = frozenset({"test", "tests", "third_party", "3rdparty", "thirdparty", "vendor", "extern", ".git"})


class SourceFile(Struct, frozen=True):
    """A file of code. `digest` is the SHA-256 of its bytes with CRLF read as LF."""

    path: str
    language: Language
    digest: str


class Snapshot:
    """`files` is the code under audit, in path order; `others` holds the remaining paths that are not left out."""

    def __init__(self, root: Path, include: Sequence[str] = (), exclude: Sequence[str] = ()) -> None:
        self.root = root
        self.revision = Revision()
        self.files: dict[str, SourceFile] = {}
        self.others: list[str] = []
        self.skipped: list[Coverage] = []
        for path in sorted(file.relative_to(root).as_posix() for file in root.rglob("*") if file.is_file()):
            language = LANGUAGES.get(Path(path).suffix)
            if LEFT_OUT.intersection(path.split("/")[:-1]):
                if language:
                    self.skipped.append(Coverage(path, "skipped", "left out by default"))
            elif language:
                self.files[path] = SourceFile(path, language, self.digest(path))
            else:
                self.others.append(path)

    def raw(self, path: str) -> bytes:
        """The bytes of any listed file, as stored."""
        return (self.root / path).read_bytes()

    def digest(self, path: str) -> str:
        """The SHA-256 of any listed file, with CRLF read as LF."""
        return hashlib.sha256(self.raw(path).replace(b"\r\n", b"\n")).hexdigest()

    def text(self, path: str) -> bytes:
        """Any listed file as valid UTF-8, with LF line ends and no byte order mark. Offsets in facts count these."""
        raw = self.raw(path).replace(b"\r\n", b"\n")
        try:
            return raw.decode("utf-8-sig").encode()
        except UnicodeDecodeError:
            return raw.decode("gbk", "replace").encode()

    def line(self, path: str, number: int) -> str:
        """One line of a file, without its end; empty when there is no such line."""
        lines = self.text(path).split(b"\n")
        return lines[number - 1].decode() if 0 < number <= len(lines) else ""
