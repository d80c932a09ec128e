"""Tell compiled code from other files."""

from valhalla_audit.source.selection import suffix_of

ARCHIVE = "static library"
ELF = "ELF binary"

_SUFFIXES = frozenset(
    [
        ".a",
        ".so",
        ".o",
        ".ko",
        ".dll",
        ".lib",
        ".obj",
        ".exe",
        ".pyd",
        ".dylib",
        ".jar",
        ".aar",
        ".whl",
        ".wasm",
        ".cubin",
        ".fatbin",
        ".pyc",
    ]
)
_MARKS = {
    b"!<arch>\n": ARCHIVE,
    b"\x7fELF": ELF,
    b"MZ": "Windows binary",
    b"\xcf\xfa\xed\xfe": "Mach-O binary",
    b"\xca\xfe\xba\xbe": "Mach-O binary",
    b"\0asm": "WebAssembly module",
    b"PK\3\4": "zipped package",
}
_LFS_POINTER = b"version https://git-lfs"


def is_named_as_binary(path: str) -> bool:
    return suffix_of(path) in _SUFFIXES or (".so." in path and suffix_of(path)[1:].isdecimal())


def binary_format(path: str, raw: bytes) -> str:
    """The format of a compiled file, such as "ELF binary"; empty for any other file."""
    is_named = is_named_as_binary(path)
    if is_named and raw.startswith(_LFS_POINTER):
        return "Git LFS pointer"
    marked = next((name for mark, name in _MARKS.items() if raw.startswith(mark)), "")
    if b"\0" not in raw and marked != ARCHIVE:
        return ""
    return marked or ("binary" if is_named else "")
